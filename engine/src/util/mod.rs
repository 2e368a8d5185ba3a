//! What every layer needs and none owns: bit sets, vector instructions, graph passes, sorting, diagnostics, and the
//! limits, caches and memory accounts of a compiler.

pub(crate) mod bits;
pub(crate) mod context;
pub(crate) mod diagnostic;
pub(crate) mod digraph;
pub(crate) mod limits;
pub(crate) mod memo;
pub(crate) mod memory;
pub(crate) mod simd;
pub(crate) mod sort;
pub(crate) mod span;
pub(crate) mod work;
