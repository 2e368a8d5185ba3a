//! The machine that reads JSON under a compiled schema.
//!
//! JSON's syntax is deterministic, so all alternatives that the text has not yet told apart open and close their
//! containers together. The state is therefore one stack, and each of its levels holds a small set of *frames*: the
//! shapes that this array or object may still have, each with its registers. Likewise a string or number is read once,
//! by a set of *threads*. When a value ends, the frames that were waiting for a node that it satisfied go on. The work
//! for a byte is bounded by the schema, however ambiguous it is and however deep the output.
//!
//! Nothing here knows about keywords: [`crate::schema`] has already reduced them to a [`Program`]. [`markup`] puts
//! other syntaxes in front of the machine.

pub(crate) mod array;
mod bounds;
pub(crate) mod canonical;
mod ending_bound;
mod finish;
mod gaps;
pub(crate) mod inspect;
pub(crate) mod markup;
mod moves;
pub(crate) mod object;
pub(crate) mod plan;
pub(crate) mod program;
mod scan;
mod signature;
mod state;
mod step;
mod store;
mod string;
pub(crate) mod syntax;
mod uniqueness;

use std::sync::{Arc, OnceLock};

pub(crate) use gaps::Gaps;
use program::Program;
pub(crate) use signature::{Signature, Signatures, Subject};
pub(crate) use state::State;
pub(crate) use store::{Mark, Store};

use crate::automata::alphabet::Alphabet;
use crate::automata::ending_bound::EndingBound;
use crate::mask::MasksByKey;
use crate::util::bits::ByteSet;
use crate::util::context::CompileContext;

/// A compiled schema, with the whitespace that its style allows.
#[derive(Clone, Debug)]
pub(crate) struct JsonMachine {
    program: Arc<Program>,
    gaps: Gaps,
    alphabet: Arc<Alphabet>,
    /// The cached masks, which hold for the one vocabulary that this machine is bound to.
    masks: Arc<MasksByKey>,
    pub measures: Arc<Measures>,
}

/// What is worked out for a machine when it is first needed. Its copies share this, so a schema that many constraints
/// hold is measured once.
#[derive(Debug, Default)]
pub(crate) struct Measures {
    ending_bound: OnceLock<EndingBound>,
    /// The bytes of the text that an ending writes from the start, in the markup if there is one.
    pub shortest_text: OnceLock<u64>,
}

/// A [`JsonMachine`], borrowed. The compiler also runs one on a program that it has not finished.
#[derive(Clone, Copy)]
pub(crate) struct Json<'a> {
    pub program: &'a Program,
    pub gaps: &'a Gaps,
    pub alphabet: &'a Alphabet,
}

impl JsonMachine {
    pub fn new(program: Program, gaps: Gaps) -> Self {
        Self {
            program: Arc::new(program),
            gaps,
            alphabet: Alphabet::complete().clone(),
            masks: Arc::default(),
            measures: Arc::default(),
        }
    }

    /// This machine for a vocabulary with this alphabet, or the reason why that vocabulary cannot write JSON. A few
    /// ASCII characters are enough for any value, since an escape can stand for any character.
    pub fn bind(&self, cx: &CompileContext<'_>, alphabet: &Arc<Alphabet>) -> Result<Self, String> {
        const NEEDED: ByteSet = ByteSet::of(b"{}[],:\"\\-.0123456789abcdeflnrstu");
        let lacking: String = alphabet.lacks(NEEDED).iter().map(char::from).collect();
        if !lacking.is_empty() {
            return Err(format!("JSON needs a token for each of these characters by itself: {lacking}"));
        }
        let gaps =
            self.gaps.restricted(cx, alphabet).ok_or("it has no tokens for the whitespace that the style demands")?;
        Ok(Self {
            program: self.program.clone(),
            gaps,
            alphabet: alphabet.clone(),
            masks: Arc::default(),
            measures: Arc::default(),
        })
    }

    pub fn ending_bound(&self) -> EndingBound {
        *self.measures.ending_bound.get_or_init(|| self.view().ending_bound())
    }

    #[inline]
    pub fn view(&self) -> Json<'_> {
        Json { program: &self.program, gaps: &self.gaps, alphabet: &self.alphabet }
    }
}
