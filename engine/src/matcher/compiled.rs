//! A machine together with what it was compiled from. It is the inside of a `Constraint`, and a part of a composition.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::Machine;
use crate::source::CompileInput;
use crate::util::memo::Identity;
use crate::{TokenId, Vocabulary};

/// The number of subsets of the four style options.
const STYLE_SUBSETS: usize = 16;

pub(crate) struct Compiled {
    machine: Machine,
    /// The source, style and documents that were compiled. `None` for a composition.
    input: Option<CompileInput>,
    /// The machine as it was narrowed for the last vocabulary.
    bound: Mutex<Option<Bound>>,
    /// The same source under wider styles, by which an explanation tells that the style is what refuses a text.
    wider: OnceLock<Box<[LazilyCompiled; STYLE_SUBSETS]>>,
}

/// A machine that is narrowed to a vocabulary, and what it depends on there.
struct Bound {
    alphabet: Identity,
    end_tokens: Vec<TokenId>,
    machine: Arc<Machine>,
}

/// A constraint that is compiled when it is first needed. It holds `None` if that failed.
type LazilyCompiled = OnceLock<Option<Arc<Compiled>>>;

impl Compiled {
    pub fn new(machine: Machine, input: Option<CompileInput>) -> Arc<Self> {
        Arc::new(Self { machine, input, bound: Mutex::new(None), wider: OnceLock::new() })
    }

    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    pub fn input(&self) -> Option<&CompileInput> {
        self.input.as_ref()
    }

    /// The source under the wider style that the caller numbers `index`, below 16. `compile` makes it on first use.
    pub fn wider(&self, index: usize, compile: impl FnOnce() -> Option<Arc<Self>>) -> Option<&Self> {
        self.wider.get_or_init(Box::default)[index].get_or_init(compile).as_deref()
    }

    /// The machine for one vocabulary, or why that vocabulary cannot write the constraint.
    pub fn bind(&self, vocabulary: &Vocabulary) -> Result<Arc<Machine>, String> {
        let alphabet = vocabulary.usable().alphabet().identity();
        // Only a grammar can name special tokens, and so be changed by which of them end generation.
        let end_tokens = if matches!(self.machine, Machine::Grammar(_)) { vocabulary.end_tokens() } else { &[] };
        let mut bound = self.bound.lock().unwrap_or_else(PoisonError::into_inner);
        match &*bound {
            Some(known) if known.alphabet == alphabet && known.end_tokens == end_tokens => Ok(known.machine.clone()),
            _ => {
                let machine = Arc::new(self.machine.bind(vocabulary)?);
                Ok(bound.insert(Bound { alphabet, end_tokens: end_tokens.to_vec(), machine }).machine.clone())
            }
        }
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Constraint").field("source", &self.input().map(|input| &input.source)).finish_non_exhaustive()
    }
}
