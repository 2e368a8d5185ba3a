//! All that the mask of a state depends on, as a list of numbers.
//!
//! Two states with the same mask key must have the same mask, whichever outputs they belong to. So a mask key has no
//! offset into a store, and leaves out what no token can reach: outer containers, counts that are far from any bound,
//! and the keys that were used, as long as no token can spell one of them.
//!
//! It also leaves out which of an object's names have come, where no token can tell one name from another. That is the
//! rule with real vocabularies, so members with the same kind of value share their masks, even in the first output.

use crate::automata::decode::{Decoder, json_chars};
use crate::automata::length_bounded::{LengthBoundedDfa, LengthBoundedState};
use crate::automata::names::{NameCursor, Names};
use crate::automata::number::{NumberLexeme, Numeral, Part};
use crate::automata::string_set::{StringSet, StringSetArena};
use crate::json::Json;
use crate::json::Store;
use crate::json::object::{ObjectShape, Progress};
use crate::json::state::{Arena, Container, Expect, Frame, InString, Kind, Phase, State, Thread};
use crate::mask::TokenReach;
use crate::util::bits::ByteSet;

/// A mask key of more words than this is unlikely to come again, so its mask is not cached.
const MAX_KEY_WORDS: usize = 4096;
/// Where a number's digits matter, the mask is cached only while the number has at most this many bytes.
const MAX_NUMBER_BYTES: usize = 8;
/// Stands where a node, a frame or an object's position could, and is none of them.
const NONE: u32 = u32::MAX;

/// Where the output stands in a container, which says how much of its next key a token can reach.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    /// Between a key and the end of its value, or in an item.
    InMember,
    AfterMember,
    /// Before a key or an item; or in a key that no token can end as one of the schema's names.
    BeforeMember,
    /// In a key whose text matters.
    InName,
}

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
        let mut position = self.position(state);
        self.phase(state, position)?;
        let mut container = &state.container;
        for _ in 0..=self.reach.max_closers {
            self.container(container, std::mem::replace(&mut position, Position::InMember))?;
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

    #[inline]
    fn position(&self, state: &State) -> Position {
        match state.phase {
            Phase::Gap { expect: Expect::CommaOrEnd, .. } => Position::AfterMember,
            Phase::Gap { expect: Expect::Value | Expect::Colon, .. } => Position::InMember,
            Phase::Gap { .. } => Position::BeforeMember,
            Phase::String(InString { is_key: true, .. }) => {
                let (arena, endings) = (&self.store.json, &self.reach.string_endings);
                let is_free = |thread: &Thread| {
                    let frame = arena.frames[thread.owner as usize];
                    let shape = &self.json.program.objects[frame.shape as usize];
                    let can_be_named = |(at, root)| shape.names.shares_ending(at, endings, root);
                    self.is_any_key_alike(shape, frame.progress(shape, &arena.words, state.container.count))
                        && !thread.name.zip(endings.root()).is_some_and(can_be_named)
                };
                let are_free = arena.threads[state.threads.range()].iter().all(is_free);
                if are_free { Position::BeforeMember } else { Position::InName }
            }
            _ => Position::InMember,
        }
    }

    /// Whether any key may come next, and no token can spell a whole one that has rules of its own.
    #[inline]
    fn is_any_key_alike(&self, shape: &ObjectShape, progress: Progress<'_>) -> bool {
        shape.takes_any_key
            && shape.is_unlimited
            && shape.due(progress).is_none()
            && shape.name_starts.intersection(self.reach.whole_string_starts).is_empty()
    }

    fn phase(&mut self, state: &State, position: Position) -> Option<()> {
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
            Phase::String(string) => self.string(state, string, position != Position::BeforeMember)?,
        }
        Some(())
    }

    fn string(&mut self, state: &State, string: InString, names_matter: bool) -> Option<()> {
        let arena = &self.store.json;
        let is_escaping = !string.is_key && matches!(string.decoder, Decoder::Escape { read: 1, .. });
        (string.decoder == Decoder::Idle || is_escaping).then_some(())?;
        let phase = u32::from_le_bytes([3, string.is_key.into(), is_escaping.into(), 0]);
        self.out.push(phase);
        for thread in &arena.threads[state.threads.range()] {
            if !names_matter && thread.track == Thread::NAMES {
                continue;
            }
            let owner = if string.is_key { thread.owner - state.container.frames.start } else { thread.owner };
            self.out.extend([owner, thread.track, NameCursor::number(thread.name.filter(|_| names_matter))]);
            if let (_, Some(automaton)) = self.json.names_and_automaton(arena, string.is_key, thread) {
                // Where the keys are finitely many, a used one can also rule out a prefix of the next, which no mask
                // key says.
                (!string.is_key || automaton.is_endless() || thread.name.is_some()).then_some(())?;
                self.automaton_state(automaton, thread.at, self.horizon);
            }
        }
        self.out.push(NONE);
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

    fn container(&mut self, container: &Container, position: Position) -> Option<()> {
        let arena = &self.store.json;
        if container.seen.is_some() {
            (self.has_endless_keys(container) && !has_any(&arena.sets, container.seen, &self.reach.whole_strings))
                .then_some(())?;
        }
        self.out.push((container.frames.range().len() as u32) << 2 | container.kind as u32);
        for frame in &arena.frames[container.frames.range()] {
            self.out.extend([frame.shape, if position == Position::InMember { frame.waiting } else { NONE }]);
            match container.kind {
                Kind::Document => {}
                Kind::Array => self.automaton_state(
                    &self.json.program.arrays[frame.shape as usize].automaton,
                    frame.array_state(container),
                    self.reach.max_items,
                ),
                Kind::Object => self.object(arena, *frame, container.count, position),
            }
            (self.out.len() <= MAX_KEY_WORDS).then_some(())?;
        }
        Some(())
    }

    #[inline]
    fn object(&mut self, arena: &Arena, frame: Frame, count: u32, position: Position) {
        let shape = &self.json.program.objects[frame.shape as usize];
        let progress = frame.progress(shape, &arena.words, count);
        if position != Position::InName && count >= shape.min {
            if self.is_any_key_alike(shape, progress) {
                return self.out.extend([NONE, shape.can_close(progress).into()]);
            }
            let can_tell_names = !shape.name_starts.intersection(self.reach.next_key_starts).is_empty();
            if position != Position::BeforeMember && shape.is_unlimited && !can_tell_names {
                let has_name_left = shape.usable.iter().zip(progress.words).any(|(usable, seen)| usable & !seen != 0);
                let flags = [true, has_name_left, shape.due(progress).is_some(), shape.can_close(progress)];
                return self.out.extend([NONE, flags.into_iter().fold(0, |bits, flag| bits << 1 | u32::from(flag))]);
            }
        }
        self.out.extend([frame.at, if shape.max == u32::MAX { count.min(shape.min) } else { count }]);
        for &word in progress.words {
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
