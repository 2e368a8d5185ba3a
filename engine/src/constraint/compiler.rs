//! The [`Compiler`]: the owner of the caches and the limits.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::{Constraint, compile_part, compile_source, compose};
use crate::matcher::Compiled;
use crate::source::spec::Node;
use crate::util::context::{CompileContext, NEVER_STOPPED};
use crate::util::memo::Key;
use crate::util::memory::Memory;
use crate::{CompileError, ConstraintSpec, Description, Limits, Source, TokenId, Vocabulary, schema};

/// Compiles constraints within one memory limit, and caches them. Make one for a process and share it: clones are
/// cheap.
///
/// The limit covers compiles in flight, every constraint of this compiler that is alive, whoever holds it, and the
/// masks that their guides cache. When memory is short, what has not been used lately is evicted. A compile that still
/// does not fit is refused: as [`TooLarge`] if it needs more than half of the limit, and otherwise as [`OutOfMemory`].
/// A guide counts too once its parses or its ending grow large. All is freed once the compiler, its constraints and their guides are dropped.
///
/// ```
/// use railmask_engine::{CompileErrorKind, Compiler, ConstraintSpec, Source, Style};
///
/// let regex = |regex: &str| ConstraintSpec::new(Source::Regex(regex.into()), Style::default());
/// let compiler = Compiler::with_memory_limit(16 << 20);
/// assert!(compiler.compile(&regex("[0-9]{4}"))?.matches(b"2024"));
///
/// let refusal = compiler.compile(&regex(r"(\p{L}{1,20} ){1,290}")).unwrap_err();
/// assert_eq!(refusal.kind(), CompileErrorKind::TooLarge);
///
/// compiler.clear();
/// assert_eq!(compiler.memory_use().total(), 0);
/// # Ok::<(), railmask_engine::CompileError>(())
/// ```
///
/// [`TooLarge`]: crate::CompileErrorKind::TooLarge
/// [`OutOfMemory`]: crate::CompileErrorKind::OutOfMemory
#[derive(Clone)]
pub struct Compiler(pub(crate) Arc<Memory>);

/// What a [`Compiler`] holds at one moment. The bytes are estimates, which err on the high side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// The bytes of constraints and their parts, cached or in use, and of compiles in flight.
    pub constraints: usize,
    /// The bytes of cached masks.
    pub masks: usize,
    /// The number of whole constraints in the cache.
    pub cached_constraints: usize,
}

impl MemoryUse {
    /// The bytes that count against [`Limits::memory`].
    pub fn total(&self) -> usize {
        self.constraints + self.masks
    }
}

impl Compiler {
    /// A compiler with these limits and empty caches.
    pub fn new(limits: Limits) -> Self {
        Self(Memory::new(limits.capped()))
    }

    /// A compiler with this limit on its memory, and the other limits at their defaults.
    pub fn with_memory_limit(bytes: usize) -> Self {
        Self::new(Limits { memory: bytes, ..Limits::default() })
    }

    /// The compiler behind [`Constraint::compile`], of which a process has one. Its memory limit is not
    /// [strict](Limits::is_memory_strict). It caches automata and masks, but no whole constraints.
    pub fn shared() -> Self {
        Self(Memory::shared().clone())
    }

    /// The constraint for `spec`, from the cache if it is there. Whatever cannot be enforced exactly is refused here.
    pub fn compile(&self, spec: &ConstraintSpec) -> Result<Constraint, CompileError> {
        self.compile_until(spec, &NEVER_STOPPED)
    }

    /// Like [`Self::compile`], but gives up soon after another thread sets `stop`.
    pub fn compile_until(&self, spec: &ConstraintSpec, stop: &AtomicBool) -> Result<Constraint, CompileError> {
        let (cache, capacity) = (&self.0.compiled.constraints, self.0.limits.cached_constraints);
        if capacity == 0 {
            return self.compile_uncached(spec, stop);
        }
        let shrink_to = |len| while cache.len() > len && cache.advance_hand() {};
        let cx = CompileContext::new(&self.0, stop);
        // Room is made before the new entry is added, so that it is not the one to go.
        let compiled = cx.cached_in(cache, Key::new(spec), || compile(&cx, spec).inspect(|_| shrink_to(capacity - 1)));
        shrink_to(capacity);
        cx.finish(compiled).map(|compiled| Constraint(compiled, self.0.clone()))
    }

    pub(crate) fn compile_uncached(
        &self,
        spec: &ConstraintSpec,
        stop: &AtomicBool,
    ) -> Result<Constraint, CompileError> {
        let cx = CompileContext::new(&self.0, stop);
        cx.finish(compile(&cx, spec)).map(|compiled| Constraint(compiled, self.0.clone()))
    }

    /// The constraint for `spec` if it is in the cache. A host that queues its compiles can let such a request pass.
    pub fn cached(&self, spec: &ConstraintSpec) -> Option<Constraint> {
        let entry = self.0.compiled.constraints.get(&Key::new(spec))?;
        Some(Constraint(entry.value(), self.0.clone()))
    }

    /// Its limits.
    pub fn limits(&self) -> Limits {
        self.0.limits
    }

    /// What it holds now.
    pub fn memory_use(&self) -> MemoryUse {
        let Memory { compiled, masks, .. } = &*self.0;
        MemoryUse { constraints: compiled.used(), masks: masks.used(), cached_constraints: compiled.constraints.len() }
    }

    /// Empties the caches. Constraints and guides go on working, and what they hold still counts.
    pub fn clear(&self) {
        self.0.compiled.clear();
        self.0.masks.clear();
    }

    /// [`Source::describe`], within the memory limit.
    pub fn describe(
        &self,
        source: &Source,
        documents: &BTreeMap<String, String>,
        max_bytes: usize,
    ) -> Result<Option<Description>, CompileError> {
        self.within_limits(|cx| Ok(source.describe_within(cx, documents, max_bytes)))
    }

    /// [`Source::to_json`], within the memory limit.
    pub fn to_json(&self, source: &Source) -> Result<Option<String>, CompileError> {
        self.within_limits(|cx| Ok(schema::to_json(cx, source)))
    }

    /// [`Vocabulary::with_end_tokens`], within the memory limit. Where an ordinary token makes it a new vocabulary,
    /// that is cached, and counts for as long as it lives. An unknown token is refused as malformed.
    pub fn with_end_tokens(&self, vocabulary: &Vocabulary, tokens: &[TokenId]) -> Result<Vocabulary, CompileError> {
        self.within_limits(|cx| vocabulary.with_end_tokens_within(cx, tokens))
    }

    fn within_limits<T>(
        &self,
        work: impl FnOnce(&CompileContext<'_>) -> Result<T, CompileError>,
    ) -> Result<T, CompileError> {
        let cx = CompileContext::new(&self.0, &NEVER_STOPPED);
        cx.finish(work(&cx))
    }
}

/// Compiles one source, or each source of a composition and then the whole.
fn compile(cx: &CompileContext<'_>, spec: &ConstraintSpec) -> Result<Arc<Compiled>, CompileError> {
    if let [Node::Compile(input)] = spec.nodes() {
        return compile_source(cx, input);
    }
    let sources =
        spec.inputs().enumerate().map(|(index, input)| compile_part(cx, input).map_err(|error| error.in_source(index)));
    compose::compile(cx, spec, sources.collect::<Result<_, _>>()?)
}

impl Default for Compiler {
    /// A new compiler with the default [`Limits`].
    fn default() -> Self {
        Self::new(Limits::default())
    }
}

impl fmt::Debug for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiler").field("limits", &self.limits()).field("memory_use", &self.memory_use()).finish()
    }
}
