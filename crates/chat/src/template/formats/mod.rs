//! How a model writes its reasoning, its answer and its calls, worked out from its chat template.
//!
//! A template writes the assistant's earlier turns as the model wrote them. So turns with known words in them are
//! rendered (`probe`), and what stands around those words is the format (`calls`, `arguments`). `families` describes
//! the models whose templates do not show all of it.

mod arguments;
mod calls;
mod families;
mod probe;

use railmask_engine::Vocabulary;
use railmask_protocol::{CallFormat, Wrapper};

use super::jinja::Jinja;
use super::shape::Shape;
use probe::Probe;

/// The name of the format for a template that knows nothing of tools.
const FALLBACK: &str = "fallback";

pub(super) struct Formats {
    /// The name of the family whose calls these are.
    pub name: &'static str,
    pub think_markers: Option<(String, String)>,
    pub wrapper: Option<Wrapper>,
    pub calls: CallFormat,
}

impl Formats {
    pub fn probe(source: &str, jinja: &Jinja, shape: &Shape, vocabulary: &Vocabulary) -> Self {
        if let Some(harmony) = families::harmony(source) {
            return harmony;
        }
        let mut probe = Probe::new(jinja, shape, vocabulary);
        probe.think_markers = families::think_markers(source).or_else(|| probe.find_think_markers());
        let derived = shape.shows_calls.then(|| calls::derive(&probe)).flatten();
        let found = derived.or_else(|| Some((families::described(source, &probe.question()?)?, None)));
        let (name, calls, wrapper) = match found {
            Some((mut calls, wrapper)) => (families::recognise(source, &mut calls), calls, wrapper),
            None => (FALLBACK, CallFormat::default(), None),
        };
        Self { name, think_markers: probe.think_markers, wrapper, calls }
    }

    /// Whether the calls are in a form that the model was trained on.
    pub fn is_native(&self) -> bool {
        self.name != FALLBACK
    }

    pub fn think_markers(&self) -> Option<(&str, &str)> {
        self.think_markers.as_ref().map(|(open, close)| (open.as_str(), close.as_str()))
    }
}
