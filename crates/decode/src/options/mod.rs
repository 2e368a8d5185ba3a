//! Labels by their whole probability.
//!
//! A mask picks a label by its first token, and so favours one that shares that token with others, or with a text that
//! the constraint forbids. Here each option is scored over all its tokens, and the token that ends it.
//!
//! An [`OptionFinder`] follows an output. Where the next token would begin to decide a value that has few options, it
//! gives an [`OptionTree`]. The host runs the tree's [`Probe`]s through the model, and then asks it for the tokens to
//! take.

mod list;
mod tree;

use railmask_engine::{Guide, GuideError, Source, TokenId, TokenKind, Vocabulary};
use railmask_protocol::Composition;

use crate::answer::{JsonReader, Role, answer_start, is_json};
use list::{Label, MAX_OPTION_BYTES, MAX_OPTIONS};
pub use tree::{OptionTree, Picked, Probe};

/// The options of one value of an output.
#[derive(Clone, Debug, PartialEq)]
pub struct OptionProbabilities {
    /// How many values begin before this one.
    pub value_index: usize,
    /// Each option with its probability, the likeliest first. They sum to 1.
    pub options: Vec<(String, f64)>,
}

impl OptionProbabilities {
    /// The mean of the options, weighted by their probabilities, if all are numbers.
    pub fn expected(&self) -> Option<f64> {
        let term = |(name, probability): &(String, f64)| Some(serde_json::from_str::<f64>(name).ok()? * probability);
        self.options.iter().map(term).sum()
    }
}

/// A warning for a choice that is past the limits, and so is not scored.
pub fn warning(source: &Source) -> Option<String> {
    matches!(source, Source::Choice(choices) if list::distinct_choices(choices).is_none()).then(|| {
        format!("the options are not scored: a choice may have at most {MAX_OPTIONS}, of {MAX_OPTION_BYTES} bytes each")
    })
}

/// What a token would decide.
pub enum Decision {
    /// No value with few options. The token can be taken as it is.
    None,
    /// A value that has one option. The token can be taken as it is.
    Certain(OptionProbabilities),
    /// A value whose options are to be scored first.
    Open(OptionTree),
}

/// Follows one output, and finds the values that have few options.
pub struct OptionFinder {
    /// A guide of its own, without budgets, to try options on.
    guide: Guide,
    vocabulary: Vocabulary,
    mask: Vec<u32>,
    composition: Composition,
    /// The options of a choice. `None` for JSON.
    choices: Option<Vec<String>>,
    /// The bytes of the output so far.
    text: Vec<u8>,
    /// `None` before the answer.
    cursor: Option<Cursor>,
    /// The token that [`OptionFinder::inspect`] has just found to rule out no option.
    harmless: Option<TokenId>,
    /// Where the last token ends that was not harmless. A value that begins before here may have lost options.
    decided: usize,
}

/// A place in the answer.
#[derive(Clone)]
struct Cursor {
    reader: JsonReader,
    at: usize,
    /// How many values have begun, and where the last did.
    values: usize,
    value_start: usize,
}

impl Cursor {
    fn read(&mut self, text: &[u8]) -> Role {
        let role = self.reader.read(text[self.at]);
        if role == Role::Begins {
            (self.values, self.value_start) = (self.values + 1, self.at);
        }
        self.at += 1;
        role
    }
}

/// A value that is about to be decided.
struct NextValue {
    index: usize,
    /// The bytes of the next token that come before it.
    lead: Vec<u8>,
    /// Those of its own bytes that the output already has.
    written: Vec<u8>,
    /// Only whitespace has come, so an array may yet turn out to be empty.
    is_tentative: bool,
}

impl OptionFinder {
    /// A finder for the output that `guide` is at the start of. `None` if no answer under `source` has options.
    pub fn new(guide: &Guide, vocabulary: &Vocabulary, source: &Source, composition: &Composition) -> Option<Self> {
        let choices = match source {
            Source::Choice(choices) => Some(list::distinct_choices(choices)?),
            _ if is_json(Some(source)) => None,
            _ => return None,
        };
        let mut guide = guide.clone();
        guide.set_budget(None).ok()?;
        let Composition { thinking, wrapper, lead_in, calls: _ } = composition;
        let (thinking, wrapper, lead_in) = (thinking.clone(), wrapper.clone(), lead_in.clone());
        Some(Self {
            guide,
            vocabulary: vocabulary.clone(),
            mask: vec![0; vocabulary.mask_words()],
            composition: Composition { thinking, wrapper, lead_in, calls: None },
            choices,
            text: Vec::new(),
            cursor: None,
            harmless: None,
            decided: 0,
        })
    }

    /// Notes a token of the output.
    pub fn advance(&mut self, token: TokenId) -> Result<(), GuideError> {
        self.guide.advance(token)?;
        self.text.extend_from_slice(self.vocabulary.bytes(token).unwrap_or_default());
        if self.harmless.take() != Some(token) {
            self.decided = self.text.len();
        }
        Ok(())
    }

    /// What `token`, which the sampler has drawn or the constraint forces, would decide as the next one.
    pub fn inspect(&mut self, token: TokenId, is_forced: bool) -> Result<Decision, GuideError> {
        self.harmless = is_forced.then_some(token);
        let Some(value) = self.next_value(token) else { return Ok(Decision::None) };
        let labels = match &self.choices {
            Some(choices) => list::of_choice(choices, &value),
            None => self.list_json(&value, if is_forced { 1 } else { MAX_OPTIONS })?,
        };
        let Some(labels) = labels else { return Ok(Decision::None) };
        if let [Label { name, .. }] = &labels[..] {
            self.harmless = None;
            let options = vec![(name.clone(), 1.0)];
            return Ok(Decision::Certain(OptionProbabilities { value_index: value.index, options }));
        }
        let paths = labels.iter().map(|label| self.vocabulary.tokenize(&label.rest).ok());
        let Some(paths) = paths.collect::<Option<Vec<_>>>().filter(|_| !is_forced) else { return Ok(Decision::None) };
        if paths.iter().all(|path| path.first() == Some(&token)) {
            self.harmless = Some(token);
            return Ok(Decision::None);
        }
        Ok(self.build_tree(value.index, labels, &paths)?.map_or(Decision::None, Decision::Open))
    }

    /// The first value with all its options left that `token` would write a part of, or the whitespace before.
    fn next_value(&mut self, token: TokenId) -> Option<NextValue> {
        if self.guide.is_thinking() {
            return None;
        }
        let (taken, is_end) = (self.text.len(), self.vocabulary.kind(token) == Some(TokenKind::End));
        self.text.extend_from_slice(self.vocabulary.bytes(token).filter(|_| !is_end).unwrap_or_default());
        let value = self.locate(taken, is_end).map(|(index, start)| NextValue {
            index,
            lead: self.text[taken..start.max(taken)].to_vec(),
            written: self.text[start.min(taken)..taken].to_vec(),
            is_tentative: start == self.text.len() && !is_end,
        });
        self.text.truncate(taken);
        value
    }

    /// The index and the offset of that value. The text after its first `taken` bytes is the token's.
    fn locate(&mut self, taken: usize, is_end: bool) -> Option<(usize, usize)> {
        let text = &self.text;
        let at_start = |at| Cursor { reader: JsonReader::default(), at, values: 0, value_start: at };
        let mut cursor = self.cursor.take().or_else(|| answer_start(text, &self.composition).map(at_start))?;
        if let Some(choices) = &self.choices {
            let (start, answer) = (cursor.at, &text[cursor.at..]);
            self.cursor = (start < taken).then_some(cursor);
            // A tool call may stand in for the answer.
            let agrees = |choice: &String| choice.bytes().zip(answer).all(|(own, &written)| own == written);
            let is_open = start >= self.decided && (is_end || !answer.is_empty()) && choices.iter().any(agrees);
            return is_open.then_some((0, start));
        }
        let has_begun = cursor.at < taken || cursor.values > 0;
        while cursor.at < taken {
            cursor.read(text);
        }
        self.cursor = has_begun.then(|| cursor.clone());
        let start = cursor.value_start;
        // The token that closes one string often opens the next.
        if cursor.reader.is_in_scalar() && start + usize::from(text[start] == b'"') >= self.decided {
            return Some((cursor.values - 1, start));
        }
        let mut role = Role::Other;
        while cursor.at < text.len() {
            role = cursor.read(text);
            if role == Role::Begins && cursor.reader.is_in_scalar() {
                return Some((cursor.values - 1, cursor.value_start));
            }
        }
        (role == Role::Gap).then_some((cursor.values, text.len()))
    }

    /// Calls `look` with the guide after `tokens`, and takes them back. `None` if they are not allowed.
    fn after<T>(
        &mut self,
        tokens: &[TokenId],
        look: impl FnOnce(&mut Self) -> Result<T, GuideError>,
    ) -> Result<Option<T>, GuideError> {
        match self.guide.advance_all(tokens) {
            Err(GuideError::NotAllowed { .. }) => return Ok(None),
            advanced => advanced?,
        }
        let found = look(self);
        self.guide.rollback(tokens.len())?;
        found.map(Some)
    }

    /// The tokens that the guide allows next, if they are at most `limit`.
    fn allowed(&mut self, limit: usize) -> Result<Option<Vec<TokenId>>, GuideError> {
        self.guide.fill_mask_without_budget(&mut self.mask)?;
        let mut tokens = Vec::new();
        for (first, mut word) in (0..).step_by(32).zip(self.mask.iter().copied()) {
            while word != 0 {
                tokens.push(first + word.trailing_zeros());
                word &= word - 1;
            }
            if tokens.len() > limit {
                return Ok(None);
            }
        }
        Ok(Some(tokens))
    }
}
