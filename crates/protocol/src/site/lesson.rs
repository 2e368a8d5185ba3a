//! A lesson file. It holds questions and no answers: the engine works those out in the learner's browser.

use railmask_engine::{Source, Style};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Request, StepKind};

/// A guided walk through the playground.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a lesson: an object with a version, a title and steps")]
pub struct Lesson {
    pub version: u32,
    pub title: String,
    #[serde(default)]
    pub summary: String,
    pub steps: Vec<LessonStep>,
}

impl Lesson {
    /// The version of the format.
    pub const VERSION: u32 = 1;

    /// What is in the playground at a step: its own `show`, or else the last one before it.
    pub fn stage(&self, step: usize) -> Option<&Stage> {
        self.steps.get(..=step)?.iter().rev().find_map(|step| step.show.as_ref())
    }
}

/// One step of a lesson: a text to read, and a question or a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a step: an object with `highlight`, `say`, `ask`, and `predict` or `goal`")]
pub struct LessonStep {
    pub show: Option<Stage>,
    /// The step of the recording to select, counted from 1 as on the screen.
    pub at: Option<usize>,
    pub tab: Option<Tab>,
    pub highlight: Part,
    pub say: String,
    pub ask: String,
    pub predict: Option<Prediction>,
    pub goal: Option<Goal>,
    pub hint: Option<String>,
    /// What is said once the learner has answered.
    pub then: Option<String>,
}

/// What a step puts in the playground: a recording, or a constraint with a path made by hand.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object that names an example, a trace or a constraint")]
pub struct Stage {
    /// The id of an example in the gallery.
    pub example: Option<String>,
    /// A file, relative to the lesson's.
    pub trace: Option<String>,
    /// Kept as text, because parsing would round numbers that the engine reads exactly.
    pub schema: Option<Box<RawValue>>,
    pub regex: Option<String>,
    pub grammar: Option<String>,
    pub choice: Option<Vec<String>>,
    pub style: Option<Style>,
    /// The output so far. With a recording, it takes the place of the recorded path.
    pub text: Option<String>,
    /// The name of the site's vocabulary that the step needs. Without it, that is the recording's, or the site's first.
    pub vocabulary: Option<String>,
}

impl Stage {
    /// The constraints that the stage gives inline. A valid stage has exactly one, or else a recording.
    pub(crate) fn sources(&self) -> impl Iterator<Item = Source> {
        sources(self.schema.as_deref(), &self.regex, &self.grammar, &self.choice)
    }

    /// What goes into the editor, given the request of its recording.
    pub fn request(&self, recorded: Option<&Request>) -> Request {
        let mut request = recorded.cloned().unwrap_or_default();
        request.constraint = self.sources().next().or(request.constraint);
        request.style = self.style.clone().unwrap_or(request.style);
        request
    }
}

fn sources(
    schema: Option<&RawValue>,
    regex: &Option<String>,
    grammar: &Option<String>,
    choice: &Option<Vec<String>>,
) -> impl Iterator<Item = Source> + use<> {
    let schema = schema.map(|schema| Source::Schema(schema.get().into()));
    let (regex, grammar) = (regex.clone().map(Source::Regex), grammar.clone().map(Source::Grammar));
    [schema, regex, grammar, choice.clone().map(Source::Choice)].into_iter().flatten()
}

/// A constraint that stands for the texts that it allows. It is written like that of a [`Stage`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with one of `schema`, `regex`, `grammar` and `choice`")]
pub struct Language {
    pub schema: Option<Box<RawValue>>,
    pub regex: Option<String>,
    pub grammar: Option<String>,
    pub choice: Option<Vec<String>>,
}

impl Language {
    /// Its constraint, if it has exactly one.
    pub fn source(&self) -> Option<Source> {
        let mut all = sources(self.schema.as_deref(), &self.regex, &self.grammar, &self.choice);
        all.next().filter(|_| all.next().is_none())
    }
}

impl PartialEq for Language {
    fn eq(&self, other: &Self) -> bool {
        self.source() == other.source()
    }
}

/// The tabs beside the selected step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tab {
    #[default]
    Diagnosis,
    Automaton,
    Tokens,
    Compare,
    Tests,
    Text,
    Code,
}

/// A part of the screen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Constraint,
    Style,
    Prompt,
    Sampling,
    Tools,
    Path,
    Chart,
    Step,
    WhyNot,
    /// The open tab.
    Tab,
}

/// What the learner is asked to foresee.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Prediction {
    /// Which of these texts may come next?
    MayFollow(Vec<String>),
    /// Which of these are whole, valid outputs?
    Matches(Vec<String>),
    /// Roughly how many tokens does the mask allow?
    AllowedCount,
    /// How many tokens is the output?
    TokenCount,
    /// How many tokens is the engine's shortest finish?
    FinishCount,
    /// Which of the two vocabularies writes the output in fewer tokens?
    FewerTokens,
    /// Roughly how much probability did the mask remove?
    Removed,
    /// Which token is the likeliest before the mask?
    FirstChoice,
    /// Which token is the likeliest after the mask?
    FirstAllowed,
    /// Is the output whole and valid, or cut short, or did the run fail?
    Ending,
}

/// A state that the learner is to bring the playground into. All of its conditions must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object of conditions")]
pub struct Goal {
    /// A regex for the whole of the selected token; at the end of a path, of its last.
    pub token: Option<String>,
    /// What the constraint had to do with the selected step.
    pub kind: Option<StepKind>,
    /// The tokens that the selected step allows.
    pub allowed: Option<Range>,
    /// The share of the vocabulary that it allows, from 0 to 1.
    pub allowed_share: Option<Range>,
    /// The probability that the mask removed there.
    pub removed: Option<Range>,
    /// A regex for the whole output.
    pub output: Option<String>,
    /// The output is whole and valid.
    pub complete: bool,
    /// Texts that the editor's constraint must accept.
    pub accepts: Vec<String>,
    /// Texts that the editor's constraint must reject.
    pub rejects: Vec<String>,
    /// The editor's constraint must allow the texts that this allows, and no others.
    pub language: Option<Language>,
}

impl Goal {
    /// Whether the goal is reached by editing the constraint. Any other goal must be reached under the lesson's own
    /// constraint.
    pub fn is_edit(&self) -> bool {
        !self.accepts.is_empty() || !self.rejects.is_empty() || self.language.is_some()
    }
}

/// Bounds, both included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `min`, `max` or both")]
pub struct Range {
    pub min: Option<f32>,
    pub max: Option<f32>,
}

impl Range {
    pub fn contains(self, value: f32) -> bool {
        self.min.is_none_or(|min| value >= min) && self.max.is_none_or(|max| value <= max)
    }
}
