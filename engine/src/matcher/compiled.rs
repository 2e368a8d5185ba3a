//! A machine together with what it was compiled from. It is the inside of a `Constraint`, and a part of a composition.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::Machine;
use crate::source::CompileInput;
use crate::source::spec::Node;
use crate::util::context::{CompileContext, NEVER_STOPPED};
use crate::util::memo::{Identity, content_bytes, lock};
use crate::util::memory::{ALLOCATION_BYTES, Charge, Memory};
use crate::{CompileError, ConstraintSpec, Diagnostic, TokenId, Vocabulary};

/// The number of subsets of the four style options.
const STYLE_SUBSETS: usize = 16;

pub(crate) struct Compiled {
    machine: Machine,
    origin: Origin,
    /// The memory of its compiler. That caches this value, so a strong reference would be a cycle.
    memory: Weak<Memory>,
    /// The machine as it was narrowed for the last vocabulary.
    bound: Mutex<Option<Bound>>,
    /// The same source under wider styles, by which an explanation tells that the style is what refuses a text.
    wider: OnceLock<Box<[LazilyCompiled; STYLE_SUBSETS]>>,
    warnings: Mutex<Option<(Vec<Diagnostic>, Charge)>>,
    _charge: Charge,
}

/// What a machine was compiled from.
pub(crate) enum Origin {
    Source(Arc<CompileInput>),
    /// A composition, with each of its sources compiled.
    Composition(ConstraintSpec, Vec<Arc<Compiled>>),
}

impl Origin {
    /// An estimate of its memory. The sources of a composition count themselves.
    fn bytes(&self) -> usize {
        let node_bytes = |node: &Node| match node {
            Node::Compile(_) => size_of::<Node>(),
            _ => size_of::<Node>() + ALLOCATION_BYTES + content_bytes(node),
        };
        match self {
            Self::Source(input) => input.bytes(),
            Self::Composition(spec, _) => spec.nodes().iter().map(node_bytes).sum(),
        }
    }
}

/// A machine that is narrowed to a vocabulary, and what it depends on there.
struct Bound {
    alphabet: Identity,
    end_tokens: Vec<TokenId>,
    machine: Arc<Machine>,
    is_warmed: bool,
}

/// A constraint that is compiled when it is first needed. It holds `None` if that failed.
type LazilyCompiled = OnceLock<Option<Arc<Compiled>>>;

impl Compiled {
    pub fn new(cx: &CompileContext<'_>, machine: Machine, origin: Origin) -> Result<Arc<Self>, CompileError> {
        // The bound machine and the list of wider styles take about as much as this value.
        let _charge = cx.charge(3 * size_of::<Self>() + origin.bytes()).map_err(CompileError::too_large)?;
        let (bound, wider, warnings) = Default::default();
        Ok(Arc::new(Self { machine, origin, memory: Arc::downgrade(&cx.memory), bound, wider, warnings, _charge }))
    }

    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The source, style and documents that were compiled. `None` for a composition.
    pub fn input(&self) -> Option<&CompileInput> {
        if let Origin::Source(input) = &self.origin { Some(input) } else { None }
    }

    /// The memory of its compiler. A part of a composition can outlive that, and then uses the shared one.
    pub fn memory(&self) -> Arc<Memory> {
        self.memory.upgrade().unwrap_or_else(|| Memory::shared().clone())
    }

    /// A context for compiling more of this constraint, within its compiler's limits.
    pub fn context(&self) -> CompileContext<'static> {
        CompileContext::new(&self.memory(), &NEVER_STOPPED)
    }

    /// The source under the wider style that the caller numbers `index`, below 16. `compile` makes it on first use.
    pub fn wider(&self, index: usize, compile: impl FnOnce() -> Option<Arc<Self>>) -> Option<&Self> {
        self.wider.get_or_init(Box::default)[index].get_or_init(compile).as_deref()
    }

    /// The warnings that `find` gives. They are kept, unless the search ran out of memory and so may have missed some.
    pub fn warnings(&self, find: impl FnOnce(&CompileContext<'_>) -> Vec<Diagnostic>) -> Vec<Diagnostic> {
        let mut kept = lock(&self.warnings);
        if let Some((warnings, _)) = &*kept {
            return warnings.clone();
        }
        let cx = self.context();
        let warnings = find(&cx);
        let bytes = warnings.iter().map(|warning| 2 * size_of_val(warning) + 2 * warning.to_string().len()).sum();
        *kept = cx.charge(bytes).ok().map(|charge| (warnings.clone(), charge));
        warnings
    }

    /// The machine for one vocabulary, or why that vocabulary cannot write the constraint. The outer error is a refusal
    /// of the memory for it.
    pub fn bind(&self, vocabulary: &Vocabulary) -> Result<Result<Arc<Machine>, String>, CompileError> {
        let cx = self.context();
        let machine = self.bind_within(&cx, vocabulary);
        cx.failure().map(|()| machine)
    }

    /// Whether this is the first call for the machine that was last bound.
    pub fn begin_warming(&self) -> bool {
        lock(&self.bound).as_mut().is_some_and(|bound| !std::mem::replace(&mut bound.is_warmed, true))
    }

    /// [`Self::bind`], as a part of other work. If `cx` has failed afterwards, the result is of no use.
    pub fn bind_within(&self, cx: &CompileContext<'_>, vocabulary: &Vocabulary) -> Result<Arc<Machine>, String> {
        let alphabet = vocabulary.usable().alphabet().identity();
        // Only a grammar can name special tokens, and so be changed by which of them end generation.
        let end_tokens = if matches!(self.machine, Machine::Grammar(_)) { vocabulary.end_tokens() } else { &[] };
        let mut bound = lock(&self.bound);
        if let Some(known) = bound.take().filter(|known| known.alphabet == alphabet && known.end_tokens == end_tokens) {
            return Ok(bound.insert(known).machine.clone());
        }
        let machine = self.machine.bind(cx, vocabulary).map(Arc::new);
        let kept = machine.clone().ok().filter(|_| !cx.is_aborted());
        *bound = kept.map(|machine| Bound { alphabet, end_tokens: end_tokens.to_vec(), machine, is_warmed: false });
        machine
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Constraint").field("source", &self.input().map(|input| &input.source)).finish_non_exhaustive()
    }
}
