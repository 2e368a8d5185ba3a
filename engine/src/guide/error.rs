//! Why a guide refuses a call.

use crate::{CompileError, TokenId};

/// A call that a [`Guide`](crate::Guide) refused. The guide is as it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GuideError {
    /// The token is masked. [`Guide::why_not`](crate::Guide::why_not) says why.
    #[error("token {token} is not allowed here")]
    NotAllowed {
        /// The token.
        token: TokenId,
    },
    /// The id is not in the vocabulary, as happens when a model has more logits than tokens.
    #[error("token {token} is outside the vocabulary of {len} tokens")]
    UnknownToken {
        /// The id.
        token: TokenId,
        /// The size of the vocabulary.
        len: usize,
    },
    /// There are not so many tokens to take back.
    #[error("cannot roll back {asked} tokens: only {taken} were taken")]
    RollbackTooFar {
        /// The number asked for.
        asked: usize,
        /// The number that there are.
        taken: usize,
    },
    /// The buffer is shorter than [`Vocabulary::mask_words`](crate::Vocabulary::mask_words).
    #[error("the mask has {found} words; the vocabulary needs {needed}")]
    MaskTooSmall {
        /// Its length.
        found: usize,
        /// The least length.
        needed: usize,
    },
    /// No ending that the guide knows of fits the budget.
    #[error("a budget of {budget} tokens is too small: finishing needs {needed}")]
    BudgetTooSmall {
        /// The budget that was asked for.
        budget: usize,
        /// The least that would be accepted.
        needed: usize,
    },
    /// The vocabulary lacks tokens that every matching output needs.
    #[error("this vocabulary cannot write the constraint: {reason}")]
    Unspellable {
        /// What it lacks.
        reason: String,
    },
    /// The [`Compiler`](crate::Compiler)'s memory limit leaves no room for the constraint's tables for this vocabulary,
    /// for a very long ending under a budget, or for the parses that an ambiguous grammar keeps open.
    #[error("{error}")]
    Memory {
        /// The refusal. Its kind tells whether it is worth trying again.
        error: CompileError,
    },
    /// One mask or one token needs more than the guide's [limit](crate::Guide::set_work_limit). Other guides are not
    /// affected.
    #[error(
        "the constraint is too ambiguous at this point of the output: one step needs more than {limit} units of work; \
         rewrite it so that a text can be read in fewer ways"
    )]
    TooMuchWork {
        /// The limit that was passed.
        limit: u64,
    },
    /// A random walk met an empty mask, or could not finish. That is a fault of the engine, which walks exist to find.
    #[error("dead end after {text:?}")]
    DeadEnd {
        /// The output so far.
        text: String,
    },
}
