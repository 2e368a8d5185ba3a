//! Cuts: places where a bound, and not the form of the output, kept a model from writing what it wanted.
//!
//! An output that a bound has shortened is as valid as any other, so only whoever sees the logits can tell. Unlike the
//! other explanations, this one runs during ordinary decoding: a quick test on the machine comes first, and the source
//! is read only where that says a bound may be to blame.

use serde::{Deserialize, Serialize};

use super::{json, markup};
use crate::guide::ActivePart;
use crate::matcher::{Machine, State};
use crate::{Guide, TokenId, TokenKind};

/// A value that a bound kept from being what the model wanted. See [`Guide::cut_by`](crate::Guide::cut_by).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cut {
    /// The value, as a JSON pointer into the JSON that holds it. Empty for the whole, and outside JSON.
    pub pointer: String,
    /// The schema's keyword, such as `maxLength`; `spelling` for that style option's bound on digits; `repeat` for a
    /// counted repeat of a regex or a grammar; or `max_tokens` for that attribute of a rule.
    pub keyword: String,
}

impl Cut {
    pub(crate) fn new(pointer: String, keyword: &str) -> Self {
        Self { pointer, keyword: keyword.to_owned() }
    }
}

impl Guide {
    /// The bound that masks `token`; `None` if the token is allowed, or masked for another reason. Ask this of the
    /// model's likeliest token, to learn that a value is not the one that the model meant.
    ///
    /// The bounds are a schema's least and greatest values, lengths and counts; whatever ends a number that the model
    /// would go on with; the top of a range such as `{1,8}` on a character of a `pattern`, a regex or a grammar; and
    /// a rule's `max_tokens`.
    ///
    /// ```
    /// use railmask_engine::{Constraint, Guide, Source, Style, TokenKind, Vocabulary};
    ///
    /// let bytes = (0..=255).map(|byte| (vec![byte], TokenKind::Ordinary));
    /// let vocabulary = Vocabulary::new(bytes.chain([(b"</s>".to_vec(), TokenKind::End)]))?;
    /// let schema = r#"{"properties": {"count": {"type": "integer", "maximum": 100}}}"#;
    /// let mut guide = Guide::new(&Constraint::compile(&Source::Schema(schema.into()), &Style::default())?, &vocabulary)?;
    /// for byte in br#"{"count": 25"# {
    ///     guide.advance(u32::from(*byte))?;
    /// }
    /// let cut = guide.cut_by(u32::from(b'0')).unwrap();
    /// assert_eq!((cut.pointer.as_str(), cut.keyword.as_str()), ("/count", "maximum"));
    /// assert_eq!(guide.cut_by(u32::from(b'x')), None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn cut_by(&mut self, token: TokenId) -> Option<Cut> {
        if self.has_ended() || self.allows(token) {
            return None;
        }
        let vocabulary = self.vocabulary.clone();
        let wanted = match vocabulary.kind(token)? {
            TokenKind::Ordinary => vocabulary.bytes(token)?,
            // A space ends a number as the end of the output does.
            TokenKind::End => b" ",
            TokenKind::Special | TokenKind::Unused => return None,
        };
        let mark = self.store.mark();
        let cut = self.read_to_refusal(wanted).and_then(|(state, rest)| {
            let parts = ActivePart::all(&self.constraint.0, &self.machine, &mut self.store, state);
            let is_ordinary = vocabulary.kind(token) == Some(TokenKind::Ordinary);
            if is_ordinary && parts.iter().any(|part| part.is_out_of_tokens(&mut self.store, Some(rest[0]))) {
                return Some(Cut::new(String::new(), "max_tokens"));
            }
            let next = rest.utf8_chunks().next()?.valid().chars().next();
            let ends_repeat = is_ordinary
                && parts.iter().any(|part| part.has_repeats(&self.store))
                && self.repeat_is_full(&state, next);
            // Inside JSON the schema decides, even where a grammar is around it.
            let mut in_json = parts
                .iter()
                .filter_map(|part| {
                    if part.machine.markup().is_some() {
                        let text = &self.store.output.text[part.start..];
                        return Some(markup::cut(part.constraint, text, &rest[..1], ends_repeat));
                    }
                    let (Machine::Json(machine), State::Json(state)) = (part.machine, &part.state) else { return None };
                    let refusal =
                        json::bound::RefusedByte { machine, state, start: part.start, byte: rest[0], ends_repeat };
                    Some(refusal.cut(part.constraint, &mut self.store.output))
                })
                .peekable();
            match in_json.peek() {
                Some(_) => in_json.flatten().next(),
                None => ends_repeat.then(|| Cut::new(String::new(), "repeat")),
            }
        });
        self.store.truncate(mark);
        cut
    }

    /// Reads `bytes` as far as they are viable. Gives the state there, and the rest if there is any.
    fn read_to_refusal<'b>(&mut self, bytes: &'b [u8]) -> Option<(State, &'b [u8])> {
        let mut state = self.state;
        for at in 0..bytes.len() {
            let mark = self.store.mark();
            match self.machine.read(&mut self.store, &state, &bytes[at..=at]) {
                Ok(next) => state = next,
                Err(_) => {
                    self.store.truncate(mark);
                    return Some((state, &bytes[at..]));
                }
            }
        }
        None
    }
}
