//! The list of what a site offers. A page and its catalogue are always written together, so it needs no version.

use railmask_engine::TokenId;
use serde::{Deserialize, Serialize};

/// The catalogue's file, beside `index.html`.
pub const CATALOGUE: &str = "site.json";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Catalogue {
    /// The site was exported, so there is no runner to look for.
    pub exported: bool,
    /// A first visit opens the first.
    pub examples: Vec<Example>,
    pub lessons: Vec<ListedLesson>,
    pub vocabularies: Vec<ListedVocabulary>,
}

/// A recorded run in the gallery.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Example {
    pub id: String,
    pub title: String,
    pub summary: String,
    pub tests: Vec<Test>,
}

impl Example {
    /// Where the trace of the example with this id is.
    pub fn file(id: &str) -> String {
        format!("gallery/{id}.trace.json")
    }
}

/// A whole text, and the verdict that it must get.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Test {
    pub text: String,
    /// Whether it must match.
    pub accept: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListedLesson {
    pub id: String,
    pub title: String,
    pub summary: String,
}

impl ListedLesson {
    /// Where the lesson with this id is.
    pub fn file(id: &str) -> String {
        Self::beside(&format!("{id}.lesson.json"))
    }

    /// Where a trace that a lesson names is.
    pub fn beside(name: &str) -> String {
        format!("lessons/{name}")
    }
}

/// A `tokenizer.json` or the header of a GGUF file, gzipped, since a plain file server would not compress it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListedVocabulary {
    pub name: String,
    /// As a trace gives it.
    pub hash: String,
    pub tokens: usize,
    pub end_tokens: Vec<TokenId>,
    /// The size of its file.
    pub bytes: usize,
}

impl ListedVocabulary {
    /// Where it is. With the ending `.gz`, some servers would have the browser unpack it and others would not.
    pub fn file(&self) -> String {
        format!("vocabularies/{}.bin", self.hash)
    }
}
