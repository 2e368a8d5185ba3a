//! What the worker does: it holds the engine and the vocabulary, and answers the page's [`Question`]s.
//!
//! A question carries all that it is about, and the inspector keeps nothing but caches and the vocabularies. That is
//! why the page can end a runaway compile by replacing the worker.

mod attempt;
mod compare;
mod language;
mod questions;
mod quiz;
mod recorded_style;

use std::collections::BTreeMap;

pub use attempt::{Attempt, Condition};
pub use compare::{Compare, Side};
pub use questions::*;
pub use quiz::{Choice, Form, Predict, Quiz};
use railmask_engine::{
    Cause, CompileError, Constraint, Guide, Location, Position, Rejection, Source, Style, StyleOption, TokenId,
    TokenKind, Vocabulary,
};
use railmask_protocol::{Bytes, Composition, Header, ModelInfo, Prompt, Request, Token};
pub use recorded_style::RecordedStyle;
use serde::{Deserialize, Serialize};

/// All that goes into a compiled constraint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    pub source: Option<Source>,
    pub documents: BTreeMap<String, String>,
    pub style: Style,
    pub composition: Composition,
}

impl Rules {
    pub fn new(request: &Request, composition: Composition) -> Self {
        let Request { constraint, documents, style, .. } = request;
        Self { source: constraint.clone(), documents: documents.clone(), style: style.clone(), composition }
    }

    /// Those of the editor's request, beside a path with this header. The path gives the think block and the format of
    /// calls, which only a runner knows.
    pub fn beside(request: &Request, header: &Header) -> Self {
        let mut composition = header.composition.clone();
        let format = composition.calls.as_ref().map(|calls| calls.format.clone()).unwrap_or_default();
        let calls = |request: &Request| match &request.prompt {
            Prompt::Chat(chat) => railmask_chat::allowed_calls(chat, &format),
            _ => None,
        };
        if header.model.name.is_empty() || calls(request) != calls(&header.request) {
            composition.calls = calls(request);
        }
        Self::new(request, composition)
    }

    /// Those that a trace was made under.
    pub fn of(header: &Header) -> Self {
        Self::new(&header.request, header.composition.clone())
    }

    fn compile(&self) -> Result<Compiled, CompileError> {
        let compile = |source| Constraint::compile_with_documents(source, &self.style, &self.documents);
        let answer = self.source.as_ref().map(compile).transpose()?;
        let whole =
            railmask_chat::compose(&self.composition, answer.clone(), &self.style)?.unwrap_or_else(Constraint::text);
        Ok(Compiled { rules: self.clone(), answer: answer.unwrap_or_else(Constraint::text), whole, guide: None })
    }
}

/// The tokens written so far. Their ids count only if the vocabulary is the one loaded; the text always does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// The hash of the vocabulary that the ids belong to.
    pub vocabulary: String,
    pub ids: Vec<TokenId>,
    pub text: Bytes,
}

impl Output {
    pub fn new<'a>(vocabulary: &str, tokens: impl Iterator<Item = &'a Token>) -> Self {
        let mut output = Self { vocabulary: vocabulary.into(), ..Self::default() };
        for token in tokens {
            output.ids.push(token.id);
            output.text.0.extend(&token.bytes.0);
        }
        output
    }
}

/// An output under a constraint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scene {
    pub rules: Rules,
    pub output: Output,
}

/// A token of an [`Output`]'s vocabulary that might come next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub token: Token,
    /// Whether it ends generation.
    pub ends: bool,
}

/// Why a token or a text is not allowed: a [`Rejection`], flattened for drawing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    pub message: String,
    /// The first offending byte of the output.
    pub offset: usize,
    /// The place in the output, as a JSON pointer.
    pub path: Option<String>,
    /// The place in the editor that says so.
    pub location: Option<Location>,
    pub keyword: Option<String>,
    /// The style option that says so.
    pub option: Option<StyleOption>,
}

impl From<Rejection> for Reason {
    fn from(Rejection { message, offset, path, cause, .. }: Rejection) -> Self {
        let reason = Self { message, offset, path, ..Self::default() };
        match cause {
            Cause::Source { location, keyword } => {
                Self { location: Some(*location).filter(|location| location.document.is_none()), keyword, ..reason }
            }
            Cause::Style { option } => Self { option: Some(option), ..reason },
            _ => reason,
        }
    }
}

struct Compiled {
    rules: Rules,
    /// The editor's own constraint.
    answer: Constraint,
    /// With the think block and tool calls around it.
    whole: Constraint,
    /// Where the last question left it.
    guide: Option<Guide>,
}

/// The two places for a vocabulary. All is computed with the first; the second is only compared with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    First,
    Second,
}

/// The engine and a vocabulary.
pub struct Inspector {
    vocabulary: Vocabulary,
    hash: String,
    /// The latest last. Two are in use at a time: the editor's, and the one that a trace was made under.
    compiled: Vec<Compiled>,
    second: Option<Box<Inspector>>,
}

impl Inspector {
    pub fn new(vocabulary: Vocabulary) -> Self {
        Self { hash: format!("{:016x}", vocabulary.fingerprint()), vocabulary, compiled: Vec::new(), second: None }
    }

    /// With a token for each byte, which serves until a real vocabulary is loaded.
    pub fn of_bytes() -> Result<Self, String> {
        let bytes = (0..=u8::MAX).map(|byte| (vec![byte], TokenKind::Ordinary));
        Vocabulary::new(bytes.chain([(b"<end>".to_vec(), TokenKind::End)])).map(Self::new).map_err(message)
    }

    /// Puts another inspector's vocabulary in a slot.
    pub fn replace(&mut self, slot: Slot, other: Self) {
        match slot {
            Slot::First => *self = Self { second: self.second.take(), ..other },
            Slot::Second => self.second = Some(Box::new(other)),
        }
    }

    fn second(&mut self) -> Result<&mut Self, String> {
        let second = self.second.take().map_or_else(|| Self::of_bytes().map(Box::new), Ok)?;
        Ok(self.second.insert(second))
    }

    /// The vocabulary, as a trace describes it.
    pub fn describe(&self) -> ModelInfo {
        ModelInfo {
            vocabulary_size: self.vocabulary.len() as u32,
            vocabulary_hash: self.hash.clone(),
            end_tokens: self.vocabulary.end_tokens().to_vec(),
            ..ModelInfo::default()
        }
    }

    fn token(&self, id: TokenId) -> Token {
        let bytes = Bytes(self.vocabulary.bytes(id).unwrap_or_default().to_vec());
        Token { id, bytes, special: self.vocabulary.kind(id) != Some(TokenKind::Ordinary) }
    }

    fn compile(&mut self, rules: &Rules) -> Result<&mut Compiled, CompileError> {
        let compiled = match self.compiled.iter().position(|compiled| compiled.rules == *rules) {
            Some(at) => self.compiled.remove(at),
            None => rules.compile()?,
        };
        self.compiled.drain(..self.compiled.len().saturating_sub(2));
        Ok(self.compiled.push_mut(compiled))
    }

    fn constraint(&mut self, rules: &Rules) -> Result<Constraint, String> {
        Ok(self.compile(rules).map_err(message)?.whole.clone())
    }

    /// The output in the loaded vocabulary.
    fn ids(&self, output: &Output) -> Result<Vec<TokenId>, String> {
        if output.vocabulary == self.hash {
            Ok(output.ids.clone())
        } else {
            self.vocabulary.tokenize(&output.text.0).map_err(message)
        }
    }

    /// A guide that has taken these tokens. Stepping along a path costs only the difference.
    fn guide(&mut self, rules: &Rules, ids: &[TokenId]) -> Result<&mut Guide, String> {
        let vocabulary = self.vocabulary.clone();
        let Compiled { whole, guide, .. } = self.compile(rules).map_err(message)?;
        let guide = match guide {
            Some(guide) => guide,
            None => guide.insert(Guide::new(whole, &vocabulary).map_err(message)?),
        };
        let shared = guide.tokens().iter().zip(ids).take_while(|(a, b)| a == b).count();
        guide.rollback(guide.tokens().len() - shared).map_err(message)?;
        for &id in &ids[shared..] {
            guide.advance(id).map_err(|error| guide.why_not(id).map_or_else(|| message(error), message))?;
        }
        Ok(guide)
    }

    fn guide_at(&mut self, scene: &Scene) -> Result<&mut Guide, String> {
        let ids = self.ids(&scene.output)?;
        self.guide(&scene.rules, &ids)
    }

    /// Where an output stands. Its tokens decide, because a grammar may name some. An output of another vocabulary, or
    /// one that this vocabulary cannot follow at all, is judged by its text.
    fn position(&mut self, scene: &Scene) -> Result<Result<Position, Rejection>, String> {
        let Scene { rules, output } = scene;
        let by_text = self.constraint(rules)?.position(&output.text.0);
        let names_tokens = matches!(rules.source, Some(Source::Grammar(_) | Source::StructuralTag(_)));
        if !names_tokens || (output.vocabulary != self.hash && by_text.is_ok()) {
            return Ok(by_text);
        }
        let Ok((ids, guide)) = self.ids(output).and_then(|ids| Ok((ids, self.guide(rules, &[])?))) else {
            return Ok(by_text);
        };
        Ok(follow(guide, &ids).map_or_else(|| Ok(guide.position()), Err))
    }

    /// Why a whole text does not match, token by token, as `railmask test` judges it.
    fn check(&self, constraint: &Constraint, text: &[u8]) -> Result<Option<Rejection>, String> {
        let mut guide = Guide::new(constraint, &self.vocabulary).map_err(message)?;
        let ids = self.vocabulary.tokenize(text).map_err(message)?;
        let rejection = follow(&mut guide, &ids);
        if rejection.is_none() && guide.is_complete() {
            return Ok(None);
        }
        // The whole text gives the better explanation, where it fails at the same place.
        let by_text = constraint.check(text).err();
        let by_tokens = rejection.or_else(|| guide.why_not(*self.vocabulary.end_tokens().first()?));
        Ok(by_text.clone().filter(|it| by_tokens.as_ref().is_none_or(|other| other.offset == it.offset)).or(by_tokens))
    }

    fn mask(&mut self, scene: &Scene) -> Result<Vec<u32>, String> {
        let mut mask = vec![0; self.vocabulary.mask_words()];
        self.guide_at(scene)?.fill_mask(&mut mask).map_err(message)?;
        Ok(mask)
    }

    fn allowed(&mut self, scene: &Scene) -> Result<usize, String> {
        Ok(self.mask(scene)?.iter().map(|word| word.count_ones() as usize).sum())
    }

    /// Why a token may not follow the first `steps` tokens, which are `offset` bytes. A trace of another vocabulary is
    /// judged by its bytes.
    fn judge(&mut self, scene: &Scene, steps: usize, offset: usize, probe: &Probe) -> Result<Option<Reason>, String> {
        let Scene { rules, output } = scene;
        let (ids, text) = output.ids.get(..steps).zip(output.text.0.get(..offset)).ok_or("there is no such step")?;
        let constraint = self.constraint(rules)?;
        let rejection = if output.vocabulary == self.hash
            && (!probe.ends || self.vocabulary.end_tokens().contains(&probe.token.id))
        {
            self.guide(rules, ids)?.why_not(probe.token.id)
        } else if probe.ends {
            constraint.check(text).err()
        } else if probe.token.special && rules.composition == Composition::default() {
            return Ok(Some(Reason {
                message: "this is a control token, not text".into(),
                offset,
                ..Reason::default()
            }));
        } else {
            constraint.position(&[text, &probe.token.bytes.0].concat()).err()
        };
        Ok(rejection.map(Reason::from))
    }
}

/// Takes tokens as far as they are allowed, and says why the next is not.
fn follow(guide: &mut Guide, ids: &[TokenId]) -> Option<Rejection> {
    let refused = *ids.iter().find(|&&id| guide.advance(id).is_err())?;
    guide.why_not(refused)
}

fn message(error: impl ToString) -> String {
    error.to_string()
}
