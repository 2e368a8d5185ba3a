//! The list of what a site offers. A page and its catalogue are always written together, so it needs no version.

use railmask_engine::TokenId;
use serde::{Deserialize, Serialize};

/// The catalogue's file, beside `index.html`.
pub const CATALOGUE: &str = "site.json";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Catalogue {
    /// The site was exported, so there is no runner to look for.
    pub exported: bool,
    /// The gallery. A first visit to the site opens its first example.
    pub examples: Vec<Example>,
    pub lessons: Vec<ListedLesson>,
    pub vocabularies: Vec<ListedVocabulary>,
    /// Only `web/model/sources.ts` reads these.
    #[serde(skip_deserializing)]
    pub models: Vec<ListedModel>,
}

/// A GGUF file that the page can run.
#[derive(Clone, Debug, Serialize)]
pub struct ListedModel {
    pub name: String,
    /// What `railmask -m` takes for the same model.
    pub source: String,
    pub bytes: usize,
    /// The paths of its parts, in order.
    pub parts: Vec<String>,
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
    /// The path of the trace of the example with this id.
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
    /// The path of the lesson with this id.
    pub fn file(id: &str) -> String {
        Self::beside(&format!("{id}.lesson.json"))
    }

    /// The path of a file beside the lessons, such as a trace that one of them names.
    pub fn beside(name: &str) -> String {
        format!("lessons/{name}")
    }
}

/// A `tokenizer.json` or the header of a GGUF file, gzipped, since a plain file server would not compress it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListedVocabulary {
    pub name: String,
    /// The vocabulary's fingerprint, as in a trace's `vocabulary_hash`.
    pub hash: String,
    pub tokens: usize,
    pub end_tokens: Vec<TokenId>,
    /// The size of its file.
    pub bytes: usize,
}

impl ListedVocabulary {
    /// The path of the vocabulary's file. It does not end in `.gz`, because some servers would then have the browser
    /// unpack it and others would not.
    pub fn file(&self) -> String {
        format!("vocabularies/{}.bin", self.hash)
    }
}
