//! What a teacher puts on a site: [`Lesson`]s, and the [`Catalogue`] that lists them with the examples and the
//! vocabularies.
//!
//! `railmask export-site` checks and writes these files and the page reads them, so they are defined once, here. The
//! lesson format is kept stable, and `docs/teaching.md` describes it. This Rust interface may change in any release.

mod catalogue;
mod lesson;
mod proofread;

pub use catalogue::{CATALOGUE, Catalogue, Example, ListedLesson, ListedModel, ListedVocabulary, Test};
pub use lesson::{Goal, Language, Lesson, LessonStep, Part, Prediction, Range, Stage, Tab};
pub use proofread::{LessonError, Recording, proofread};
