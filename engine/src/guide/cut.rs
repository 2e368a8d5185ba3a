//! Whether a bound is what masks a token, or what leaves only one way on.

use super::Guide;
use crate::explain::{ActivePart, Cut};
use crate::machine::State;
use crate::store::Store;
use crate::{TokenId, TokenKind};

impl Guide {
    /// The bound that masks `token`; `None` if the token is allowed, or masked for another reason. Ask this of the
    /// model's likeliest token, to learn that a value is not the one that the model meant.
    ///
    /// The bounds are a schema's least and greatest values, lengths and counts, the greatest length of a `pattern` or a
    /// `format`, and the top of a range such as `{1,8}` on a character of a regex or a grammar.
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
            let parts = ActivePart::all(&self.constraint, &self.machine, &mut self.store, state);
            parts.iter().find_map(|part| part.cut(&mut self.store, rest[0])).or_else(|| {
                let next = rest.utf8_chunks().next()?.valid().chars().next();
                let is_repeat = vocabulary.kind(token) == Some(TokenKind::Ordinary)
                    && parts.iter().any(ActivePart::has_repeats)
                    && self.repeat_is_full(&state, next);
                is_repeat.then(|| Cut::new(String::new(), "repeat"))
            })
        });
        self.store.truncate(mark);
        cut
    }

    /// Whether a bound may be why the output [must end](Guide::must_end) here. A caller that reports
    /// [cuts](Guide::cut_by) then asks the model all the same.
    pub fn ends_at_bound(&mut self) -> bool {
        let state = self.state;
        !self.has_ended() && self.bound_may_force(&state, b' ', true)
    }

    /// Whether a bound could be why nothing but `byte` may follow `state`, which the store is at. A repeat leaves a
    /// choice at each round, so it is looked for only where the byte is the first to be forced.
    pub(super) fn bound_may_force(&mut self, state: &State, byte: u8, is_first: bool) -> bool {
        let mark = self.store.mark();
        let parts = ActivePart::all(&self.constraint, &self.machine, &mut self.store, *state);
        let may_force = parts.iter().any(|part| part.bound_may_force(&self.store, byte))
            || (is_first && parts.iter().any(ActivePart::has_repeats) && self.repeat_is_full(state, None));
        self.store.truncate(mark);
        may_force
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

    /// Whether the text ends with a repeat that has reached the top of its range and would otherwise take `next`, by
    /// default its last character again.
    ///
    /// Automata keep no trace of the repeats that they were built from, so this goes by the language: `next` is refused
    /// now, but could have been each of the last two characters, and what may follow now could have come sooner.
    fn repeat_is_full(&self, state: &State, next: Option<char>) -> bool {
        let text = &self.store.text;
        let tail = text[text.len().saturating_sub(2 * char::MAX_LEN_UTF8)..].utf8_chunks().last();
        let mut chars = tail.filter(|tail| tail.invalid().is_empty()).map_or("", |tail| tail.valid()).chars();
        let (Some(last), Some(before)) = (chars.next_back(), chars.next_back()) else { return false };
        let next = next.unwrap_or(last);
        // A run of whitespace that has reached its bound is padding, and no value.
        if [before, last, next].iter().all(|char| char.is_whitespace()) {
            return false;
        }
        let machine = &self.machine;
        let after = |store: &mut Store, state: &State, char: char| {
            machine.read(store, state, char.encode_utf8(&mut [0; char::MAX_LEN_UTF8]).as_bytes()).ok()
        };
        let store = &mut self.store.clone();
        if store.try_out(|store| after(store, state, next).is_some()) {
            return false;
        }
        let (is_complete, following) = (machine.accepts(store, state), machine.viable_bytes(store, state, usize::MAX));
        let Some(earlier) = self.rewind(store, text.len() - last.len_utf8() - before.len_utf8()) else { return false };
        let repeats = store.try_out(|store| after(store, &earlier, next).and_then(|once| after(store, &once, next)));
        repeats.is_some()
            && after(store, &earlier, before).is_some_and(|shorter| {
                let followed = machine.viable_bytes(store, &shorter, usize::MAX);
                (!is_complete || machine.accepts(store, &shorter))
                    && following.iter().all(|byte| followed.contains(byte))
            })
    }

    /// Cuts `store`, a copy of the guide's, back to the first `len` bytes of the text, and gives the state there.
    fn rewind(&self, store: &mut Store, len: usize) -> Option<State> {
        let token = self.history.partition_point(|(_, mark)| mark.text_len() <= len).checked_sub(1);
        let (state, mark) = match token {
            Some(token) => self.history[token],
            None => {
                *store = Store::default();
                (self.machine.start(store), store.mark())
            }
        };
        store.truncate(mark);
        self.machine.read(store, &state, &self.store.text[mark.text_len()..len]).ok()
    }
}
