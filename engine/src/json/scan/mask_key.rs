//! All that the mask of a state depends on, as a list of numbers.
//!
//! Two states with the same mask key must have the same mask, whichever outputs they belong to. So a mask key has no
//! offset into a store, and leaves out what no token can reach: outer containers, counts that are far from any bound,
//! and the keys that were used, as long as no token can spell one of them.

use crate::automata::decode::{Decoder, json_chars};
use crate::automata::length_bounded::{LengthBoundedDfa, LengthBoundedState};
use crate::automata::names::{NameCursor, Names};
use crate::automata::number::{NumberLexeme, Numeral, Part};
use crate::automata::string_set::{StringSet, StringSetArena};
use crate::json::Json;
use crate::json::Store;
use crate::json::object::ObjectShape;
use crate::json::state::{Arena, Container, Frame, InString, Kind, Phase, State};
use crate::mask::TokenReach;
use crate::util::bits::ByteSet;

/// A mask key of more words than this is unlikely to come again, so its mask is not cached.
const MAX_KEY_WORDS: usize = 4096;
/// Where a number's digits matter, the mask is cached only while the number has at most this many bytes.
const MAX_NUMBER_BYTES: usize = 8;

/// Writes the mask key of a state into `out`.
pub(super) struct MaskKey<'a> {
    pub json: Json<'a>,
    pub store: &'a Store,
    pub reach: &'a TokenReach,
    /// The bytes of the longest token.
    pub horizon: u32,
    pub out: &'a mut Vec<u32>,
}

impl MaskKey<'_> {
    /// Writes the key, or returns `None` if the mask depends on the text in a way that no mask key says. `follow` is
    /// what may come after the document.
    pub fn write(&mut self, state: &State, follow: ByteSet) -> Option<()> {
        (!state.container.in_unique && !state.may_repeat_item).then_some(())?;
        self.phase(state)?;
        let mut container = &state.container;
        for _ in 0..=self.reach.max_closers {
            self.container(container)?;
            if container.kind == Kind::Document {
                if !follow.is_empty() {
                    self.out.extend(follow.halves());
                }
                break;
            }
            container = &self.store.json.containers[container.parent as usize];
        }
        Some(())
    }

    fn phase(&mut self, state: &State) -> Option<()> {
        let threads = || &self.store.json.threads[state.threads.range()];
        match state.phase {
            Phase::Done => return None,
            Phase::Gap { expect, kind, space } => {
                self.out.push(u32::from_le_bytes([0, expect as u8, kind as u8, 0]));
                self.automaton_state(self.json.gaps.get(kind).automaton(), space, self.horizon);
            }
            Phase::Literal { word, read } => {
                self.out.extend([u32::from_le_bytes([1, word, read, 0]), threads().len() as u32]);
                self.out.extend(threads().iter().map(|thread| thread.owner));
            }
            Phase::Number(numeral) => {
                self.out.extend([u32::from_le_bytes([2, numeral.part as u8, 0, 0]), numeral.digits]);
                self.out.push(threads().len() as u32);
                self.out.extend(threads().iter().flat_map(|thread| [thread.owner, thread.track]));
                // Whether a token that holds a whole exponent is allowed depends on the digits before it.
                let reached = if self.reach.has_long_exponent { Numeral { part: Part::E, digits: 0 } } else { numeral };
                let digits_matter = |number: &NumberLexeme| number.is_constrained() || number.may_overflow(reached);
                if threads().iter().any(|thread| digits_matter(self.json.number(thread))) {
                    let (text, mut padded) = (&self.store.text[state.start as usize..], [0; MAX_NUMBER_BYTES]);
                    padded.get_mut(..text.len())?.copy_from_slice(text);
                    self.out.extend(padded.as_chunks().0.iter().map(|&chunk| u32::from_le_bytes(chunk)));
                }
            }
            Phase::String(string) => self.string(state, string)?,
        }
        Some(())
    }

    fn string(&mut self, state: &State, string: InString) -> Option<()> {
        let arena = &self.store.json;
        let is_escaping = !string.is_key && matches!(string.decoder, Decoder::Escape { read: 1, .. });
        (string.decoder == Decoder::Idle || is_escaping).then_some(())?;
        let phase = u32::from_le_bytes([3, string.is_key.into(), is_escaping.into(), 0]);
        self.out.extend([phase, state.threads.range().len() as u32]);
        for thread in &arena.threads[state.threads.range()] {
            let owner = if string.is_key { thread.owner - state.container.frames.start } else { thread.owner };
            self.out.extend([owner, thread.track, NameCursor::number(thread.name)]);
            if let (_, Some(automaton)) = self.json.names_and_automaton(arena, string.is_key, thread) {
                // Where the keys are finitely many, a used one can also rule out a prefix of the next, which no mask
                // key says.
                (!string.is_key || automaton.is_endless() || thread.name.is_some()).then_some(())?;
                self.automaton_state(automaton, thread.at, self.horizon);
            }
        }
        if string.is_key {
            (!has_any(&arena.sets, string.seen, &self.reach.string_endings)).then_some(())?;
            // One token could end this key and then write the same one again.
            let (whole, mut chars) =
                (&self.reach.whole_strings, json_chars(&self.store.text[state.start as usize + 1..]));
            let repeated = whole.root().and_then(|root| chars.try_fold(root, |at, char| whole.child(at, char)));
            self.out.push(NameCursor::number(repeated));
        }
        Some(())
    }

    #[inline]
    fn automaton_state(&mut self, automaton: &LengthBoundedDfa, at: LengthBoundedState, horizon: u32) {
        let (need, room) = automaton.length_window(at, horizon);
        self.out.extend([at.state, need, room]);
    }

    fn container(&mut self, container: &Container) -> Option<()> {
        let arena = &self.store.json;
        if container.seen.is_some() {
            (self.has_endless_keys(container) && !has_any(&arena.sets, container.seen, &self.reach.whole_strings))
                .then_some(())?;
        }
        self.out.push((container.frames.range().len() as u32) << 2 | container.kind as u32);
        for frame in &arena.frames[container.frames.range()] {
            self.out.extend([frame.shape, frame.waiting]);
            match container.kind {
                Kind::Document => {}
                Kind::Array => self.automaton_state(
                    &self.json.program.arrays[frame.shape as usize].automaton,
                    frame.array_state(container),
                    self.reach.max_items,
                ),
                Kind::Object => self.object(arena, *frame, container.count),
            }
            (self.out.len() <= MAX_KEY_WORDS).then_some(())?;
        }
        Some(())
    }

    #[inline]
    fn object(&mut self, arena: &Arena, frame: Frame, count: u32) {
        let shape = &self.json.program.objects[frame.shape as usize];
        self.out.extend([frame.at, if shape.max == u32::MAX { count.min(shape.min) } else { count }]);
        for &word in frame.progress(shape, &arena.words, count).words {
            self.out.extend([word as u32, (word >> 32) as u32]);
        }
    }

    /// Whether a key that was used rules out only itself, and none of its beginnings.
    fn has_endless_keys(&self, object: &Container) -> bool {
        let is_endless = |shape: &ObjectShape| shape.automata.iter().all(|automaton| automaton.0.is_endless());
        let frames = &self.store.json.frames[object.frames.range()];
        frames.iter().all(|frame| is_endless(&self.json.program.objects[frame.shape as usize]))
    }
}

/// Whether one of the names is in the set.
fn has_any(sets: &StringSetArena, set: StringSet, names: &Names) -> bool {
    /// Whether the set holds the rest of one of the names that start with the prefix `at`.
    fn below(sets: &StringSetArena, set: StringSet, names: &Names, at: NameCursor) -> bool {
        (sets.is_member(set) && names.whole(at).is_some())
            || sets
                .children(set)
                .any(|(char, rest)| names.child(at, char).is_some_and(|at| below(sets, Some(rest), names, at)))
    }
    set.is_some() && names.root().is_some_and(|root| below(sets, set, names, root))
}
