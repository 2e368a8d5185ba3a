//! Speculative decoding: guess the next tokens, and have one forward pass give the logits after each of them.
//!
//! **Invariant: a draft never decides a token.** Each token is sampled from the model's own logits, with the random
//! number of its step, exactly as without drafts. Where it equals the draft's, the logits after it are there already;
//! where it does not, the rest of the draft is cut from the slot. So a draft can change only the time.
//!
//! | file | job |
//! |---|---|
//! | `drafter.rs` | One sequence's draft: guesses, each with the tokens that the constraint forces after it |
//! | `lookup.rs`, `layout.rs`, `model.rs` | Guesses from the prompt and the output, from the constraint, from a draft model |
//! | `acceptance.rs` | How likely a guess is to be right |
//! | `costs.rs` | What a longer batch costs, and so how many guesses are worth verifying |
//! | `speculator.rs` | The scheduler's part: drafts into a batch, and out of the slots again |

mod acceptance;
mod costs;
mod drafter;
mod layout;
mod lookup;
mod model;
mod speculator;

pub(super) use drafter::{DraftToken, Drafter};
pub(super) use model::Turn;
pub use model::{DraftModel, DraftModelError};
pub(super) use speculator::Speculator;

/// Where draft tokens come from.
#[derive(Default)]
pub enum Drafting {
    /// There are none.
    #[default]
    Off,
    /// From the prompt, the output so far and the constraint.
    Lookup,
    /// From those, and from a smaller model where they have no likely guess.
    Model(Box<DraftModel>),
}
