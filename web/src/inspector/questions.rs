//! The questions that the page asks, each with its answer.

use railmask_engine::{Diagnostic, Position, TokenId};
use railmask_protocol::{Bytes, Composition, Token};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Inspector, Probe, Reason, Rules, Scene, message};
use crate::automaton::{self, Picture};
use crate::text::without_final_line_breaks;

/// A message from the page to the worker.
pub trait Question: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Its name on the way.
    const NAME: &'static str;
    type Answer: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static;

    /// The error is for the user to read.
    fn answer(self, inspector: &mut Inspector) -> Result<Self::Answer, String>;
}

/// The name of the one message that is not a [`Question`]: it carries the end tokens, then a file or none for the
/// single bytes, and whether it is for the second slot.
pub const LOAD_VOCABULARY: &str = "vocabulary";

/// Does it compile? The answer is the warnings and the advice, or the error.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Compile(pub Rules);

impl Question for Compile {
    const NAME: &'static str = "compile";
    type Answer = Result<(Vec<Diagnostic>, Vec<Diagnostic>), Diagnostic>;

    fn answer(self, inspector: &mut Inspector) -> Result<Self::Answer, String> {
        let Self(rules) = self;
        let error = match inspector.compile(&rules) {
            Ok(compiled) => return Ok(Ok((compiled.answer.warnings(), compiled.answer.advice()))),
            Err(error) => error,
        };
        // The places in a tool's schema are none in the editor.
        let alone = Rules { composition: Composition::default(), ..rules.clone() };
        if rules.composition.calls.is_some() && inspector.compile(&alone).is_ok() {
            return Err(format!("a tool's parameters cannot be used: {error}"));
        }
        Ok(Err(error.diagnostic().clone()))
    }
}

/// Does the whole path match?
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub scene: Scene,
    /// Also find the forced tokens, which a path made by hand does not know.
    pub find_forced: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// Where the path leaves the constraint.
    pub failure: Option<Reason>,
    pub complete: bool,
    /// It fails, but would be whole and valid without the line breaks at its end.
    pub matches_trimmed: bool,
    /// The steps that the constraint forces.
    pub forced: Vec<usize>,
}

impl Question for Check {
    const NAME: &'static str = "check";
    type Answer = Verdict;

    fn answer(self, inspector: &mut Inspector) -> Result<Verdict, String> {
        let Scene { rules, output } = &self.scene;
        let constraint = inspector.constraint(rules)?;
        let position = inspector.position(&self.scene)?;
        let trimmed = str::from_utf8(&output.text.0).map(without_final_line_breaks);
        let matches_trimmed = position.is_err() && trimmed.is_ok_and(|text| constraint.matches(text.as_bytes()));
        let mut forced = Vec::new();
        if self.find_forced && output.vocabulary == inspector.hash {
            let guide = inspector.guide(rules, &[])?;
            let mut coming = Vec::new();
            for (step, &id) in output.ids.iter().enumerate() {
                if coming.is_empty() {
                    coming = guide.forced_tokens();
                    coming.reverse();
                }
                if coming.pop() == Some(id) {
                    forced.push(step)
                } else {
                    coming.clear()
                }
                if guide.advance(id).is_err() {
                    break;
                }
            }
        }
        let complete = position.as_ref().is_ok_and(|position| position.complete);
        Ok(Verdict { failure: position.err().map(Reason::from), complete, matches_trimmed, forced })
    }
}

/// Where does the output stand, and may these tokens follow?
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Inspect {
    pub scene: Scene,
    pub probes: Vec<Probe>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    pub position: Position,
    /// How many tokens of the loaded vocabulary are allowed, or why it cannot get here.
    pub allowed: Result<usize, String>,
    /// The probes that are masked.
    pub masked: Vec<(TokenId, Reason)>,
}

impl Question for Inspect {
    const NAME: &'static str = "inspect";
    type Answer = Inspection;

    fn answer(self, inspector: &mut Inspector) -> Result<Inspection, String> {
        let output = &self.scene.output;
        let position = inspector.position(&self.scene)?.map_err(message)?;
        let allowed = inspector.allowed(&self.scene);
        let mut masked = Vec::new();
        for probe in &self.probes {
            let reason = inspector.judge(&self.scene, output.ids.len(), output.text.0.len(), probe)?;
            masked.extend(reason.map(|reason| (probe.token.id, reason)));
        }
        Ok(Inspection { position, allowed, masked })
    }
}

/// Why were these tokens masked, each at its own step?
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Explain {
    pub scene: Scene,
    pub moments: Vec<Moment>,
}

/// A token that the model wanted and did not get.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub step: usize,
    /// The length of the output before the step.
    pub offset: usize,
    pub probe: Probe,
    pub probability: f32,
}

impl Question for Explain {
    const NAME: &'static str = "explain";
    type Answer = Vec<(Moment, Reason)>;

    fn answer(self, inspector: &mut Inspector) -> Result<Self::Answer, String> {
        let mut explained = Vec::new();
        for moment in self.moments {
            let reason = inspector.judge(&self.scene, moment.step, moment.offset, &moment.probe)?;
            explained.extend(reason.map(|reason| (moment, reason)));
        }
        Ok(explained)
    }
}

/// Why may this text not follow?
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct WhyNot {
    pub scene: Scene,
    pub text: String,
}

impl Question for WhyNot {
    const NAME: &'static str = "why-not";
    type Answer = Option<Reason>;

    fn answer(self, inspector: &mut Inspector) -> Result<Self::Answer, String> {
        let Self { mut scene, text } = self;
        if let Ok(guide) = inspector.guide_at(&scene) {
            return Ok(guide.why_not_text(text.as_bytes()).map(Reason::from));
        }
        scene.output.text.0.extend(text.bytes());
        Ok(inspector.constraint(&scene.rules)?.position(&scene.output.text.0).err().map(Reason::from))
    }
}

/// Why does each of these whole texts not match?
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RunTests {
    pub rules: Rules,
    pub texts: Vec<String>,
}

impl Question for RunTests {
    const NAME: &'static str = "tests";
    type Answer = Vec<Option<Reason>>;

    fn answer(self, inspector: &mut Inspector) -> Result<Self::Answer, String> {
        let constraint = inspector.compile(&self.rules).map_err(message)?.answer.clone();
        self.texts.iter().map(|text| Ok(inspector.check(&constraint, text.as_bytes())?.map(Reason::from))).collect()
    }
}

/// The mask, as the engine fills it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Mask(pub Scene);

impl Question for Mask {
    const NAME: &'static str = "mask";
    type Answer = Vec<u32>;

    fn answer(self, inspector: &mut Inspector) -> Result<Vec<u32>, String> {
        inspector.mask(&self.0)
    }
}

/// The allowed or the masked tokens that contain a text, whatever its case.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Search {
    pub scene: Scene,
    pub text: String,
    pub allowed: bool,
    pub limit: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Found {
    /// The first of them; with a text, the shortest first.
    pub tokens: Vec<Token>,
    pub total: usize,
    /// Whether these are allowed tokens.
    pub allowed: bool,
}

impl Question for Search {
    const NAME: &'static str = "search";
    type Answer = Found;

    fn answer(self, inspector: &mut Inspector) -> Result<Found, String> {
        let mask = inspector.mask(&self.scene)?;
        let (wanted, vocabulary) = (self.text.as_bytes(), &inspector.vocabulary);
        let bytes = |id| vocabulary.bytes(id).unwrap_or_default();
        let ids: Vec<_> = (0..vocabulary.len() as TokenId)
            .filter(|&id| (mask[id as usize / 32] >> (id % 32) & 1 == 1) == self.allowed)
            .filter(|&id| {
                wanted.is_empty() || bytes(id).windows(wanted.len()).any(|part| part.eq_ignore_ascii_case(wanted))
            })
            .collect();
        // Dozens of runs of whitespace are allowed between any two parts of JSON, and would hide the tokens that
        // matter.
        let key = |id: TokenId| match wanted {
            [] => (0, bytes(id).trim_ascii().is_empty()),
            _ => (bytes(id).len(), bytes(id) != wanted),
        };
        let mut order = Vec::from_iter(0..ids.len());
        crate::sort::sort_indices(&mut order, &|a, b| key(ids[a]).cmp(&key(ids[b])));
        let tokens = order.iter().take(self.limit).map(|&at| inspector.token(ids[at])).collect();
        Ok(Found { tokens, total: ids.len(), allowed: self.allowed })
    }
}

/// Why may this token of the loaded vocabulary not follow?
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct WhyMasked(pub Scene, pub TokenId);

impl Question for WhyMasked {
    const NAME: &'static str = "why-masked";
    type Answer = Option<Reason>;

    fn answer(self, inspector: &mut Inspector) -> Result<Self::Answer, String> {
        Ok(inspector.guide_at(&self.0)?.why_not(self.1).map(Reason::from))
    }
}

/// The automaton around the output's state.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Draw(pub Scene);

impl Question for Draw {
    const NAME: &'static str = "draw";
    type Answer = Picture;

    fn answer(self, inspector: &mut Inspector) -> Result<Picture, String> {
        let graph = inspector.constraint(&self.0.rules)?.graph(&self.0.output.text.0);
        // A token that a grammar names is not its text.
        let graph = graph.or_else(|_| inspector.guide_at(&self.0).map(|guide| guide.graph()))?;
        Ok(automaton::draw(&graph))
    }
}

/// The output with more after it, all in the loaded vocabulary.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Extend(pub Scene, pub Extension);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Extension {
    /// A token of the loaded vocabulary.
    Token(TokenId),
    /// Any text, allowed or not.
    Text(Bytes),
    /// A random walk with this seed.
    Walk(u32),
    /// The shortest way to a whole output.
    Finish,
}

impl Question for Extend {
    const NAME: &'static str = "extend";
    type Answer = Vec<Token>;

    fn answer(self, inspector: &mut Inspector) -> Result<Vec<Token>, String> {
        let Self(Scene { rules, output }, extension) = self;
        let ids = inspector.ids(&output)?;
        let more = match extension {
            Extension::Token(id) => vec![id],
            Extension::Text(text) => inspector.vocabulary.tokenize(&text.0).map_err(message)?,
            Extension::Walk(seed) => inspector.guide(&rules, &ids)?.random_walk(seed.into()).map_err(message)?,
            Extension::Finish => inspector.guide(&rules, &ids)?.finishing_tokens(),
        };
        Ok(ids.into_iter().chain(more).map(|id| inspector.token(id)).collect())
    }
}
