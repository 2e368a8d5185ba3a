//! What every layer needs and none owns: bit sets, graph passes, sorting, a shared cache, limits and diagnostics.

pub(crate) mod bits;
pub(crate) mod diagnostic;
pub(crate) mod digraph;
pub(crate) mod limits;
pub(crate) mod memo;
pub(crate) mod sort;
pub(crate) mod span;
pub(crate) mod work;
