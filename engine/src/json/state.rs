//! The state of the JSON machine, and the arena that holds its stack, its frames and its threads.

use rustc_hash::FxHashMap;

use super::gaps::GapKind;
use super::object::{ObjectShape, Progress};
use super::program::{NodeId, ShapeId};
use crate::automata::decode::Decoder;
use crate::automata::length_bounded::LengthBoundedState;
use crate::automata::names::NameCursor;
use crate::automata::number::Numeral;
use crate::automata::string_set::{StringSet, StringSetArena};
use crate::util::memo::Identity;
use crate::util::span::Span;

/// Where the machine stands after some text. It refers into an [`Arena`], and is valid only with that one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct State {
    pub(super) phase: Phase,
    /// The innermost open array or object, or the document.
    pub(super) container: Container,
    /// Inside a string, number or literal: the ways in which it can still be right.
    pub(super) threads: Span,
    /// Where that string, number or literal starts in the text.
    pub(super) start: u32,
    /// Every string that has been written inside an array of unique items.
    pub(super) item_strings: StringSet,
    /// Whether an open item of such an array could still turn out equal to an earlier one. While it could, a byte is
    /// viable only if a search finds an ending that does not.
    pub(super) may_repeat_item: bool,
}

/// Which kind of JSON token is being read, and how far it has got.
#[derive(Clone, Copy, Debug)]
pub(super) enum Phase {
    /// Between two JSON tokens.
    Gap {
        expect: Expect,
        kind: GapKind,
        space: LengthBoundedState,
    },
    String(InString),
    Number(Numeral),
    /// After `read` bytes of one of the literals.
    Literal {
        word: u8,
        read: u8,
    },
    Done,
}

/// What JSON's syntax allows after a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Expect {
    /// A value for which the frames are waiting.
    Value,
    ItemOrEnd,
    Item,
    KeyOrEnd,
    Key,
    Colon,
    CommaOrEnd,
}

/// How far a key or a string value has got, apart from its threads.
#[derive(Clone, Copy, Debug)]
pub(super) struct InString {
    pub decoder: Decoder,
    pub is_key: bool,
    /// The endings that would make this a key that the object already has.
    pub seen: StringSet,
    /// The endings that would make this one of the [`State::item_strings`].
    pub item_string: StringSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Document,
    Array,
    Object,
}

/// One level of the stack: an open array or object, or the document itself.
#[derive(Clone, Copy, Debug)]
pub(super) struct Container {
    pub kind: Kind,
    /// The shapes that it can still have. Never empty.
    pub frames: Span,
    /// The members or items that have been started.
    pub count: u32,
    /// An object's keys that some frame has no name for; or the canonical texts of unique items.
    pub seen: StringSet,
    /// Where the current item starts in the text.
    pub item_start: u32,
    /// The container around it, in [`Arena::containers`].
    pub parent: u32,
    /// How many containers are around it. The count stops at `u16::MAX`.
    pub depth: u16,
    /// Whether it is an array of which some frame asks if its items are unique.
    pub unique: bool,
    /// Whether such an array has a repeated item.
    pub has_repeat: bool,
    /// Whether it is, or is inside, such an array.
    pub in_unique: bool,
    /// Whether it is inside an item of such an array other than the first.
    pub in_later_item: bool,
    /// Whether, once this container has ended, the innermost such item around it can go on in infinitely many ways.
    pub has_endless_outside: bool,
}

/// One shape that a container can have, with its registers.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Frame {
    pub shape: ShapeId,
    /// An array's state in its automaton; an object's [`Progress::position`].
    pub at: u32,
    /// Where an object's [`Progress::words`] start in [`Arena::words`].
    pub words: u32,
    /// The node that the value being written has to satisfy.
    pub waiting: NodeId,
}

impl Frame {
    /// An array frame's state in its automaton.
    pub fn array_state(self, container: &Container) -> LengthBoundedState {
        LengthBoundedState { state: self.at, length: container.count }
    }

    /// An object frame's progress. `words` are the arena's.
    #[inline]
    pub fn progress<'a>(self, shape: &ObjectShape, words: &'a [u64], count: u32) -> Progress<'a> {
        Progress { words: &words[self.words as usize..][..shape.progress_words()], position: self.at, count }
    }
}

/// One way in which a string, number or literal can be right.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Thread {
    /// The node that the value would satisfy. For a key: its frame, in [`Arena::frames`].
    pub owner: u32,
    /// Which of the owner's automata or number lexemes it follows, or [`Thread::NAMES`].
    pub track: u32,
    pub at: LengthBoundedState,
    /// Where the string stands among the owner's names.
    pub name: Option<NameCursor>,
    /// For a key: where the frame's options start in [`Arena::words`].
    pub options: u32,
}

impl Thread {
    pub const NAMES: u32 = u32::MAX;
}

/// The lists that states refer into. They only grow, until they are cut back to an [`ArenaMark`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Arena {
    pub(super) containers: Vec<Container>,
    pub(super) frames: Vec<Frame>,
    pub(super) threads: Vec<Thread>,
    pub(super) words: Vec<u64>,
    pub(super) sets: StringSetArena,
    /// The greatest [`Container::depth`] so far. Rollback leaves it alone.
    pub(super) max_depth: u16,
    /// The options of objects with conditions, by program and by progress. A cache: rollback leaves it alone.
    pub(super) options: FxHashMap<(Identity, OptionsKey), Box<[u64]>>,
}

/// The key of [`Arena::options`]: an object's shape and position, its count, and then its progress words.
pub(super) type OptionsKey = smallvec::SmallVec<[u64; 6]>;

/// The lengths of an [`Arena`]'s lists at some moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ArenaMark {
    containers: u32,
    frames: u32,
    threads: u32,
    words: u32,
    sets: u32,
}

impl Arena {
    #[inline]
    pub fn mark(&self) -> ArenaMark {
        let lengths = [self.containers.len(), self.frames.len(), self.threads.len(), self.words.len(), self.sets.len()];
        let [containers, frames, threads, words, sets] = lengths.map(|length| length as u32);
        ArenaMark { containers, frames, threads, words, sets }
    }

    #[inline]
    pub fn truncate(&mut self, ArenaMark { containers, frames, threads, words, sets }: ArenaMark) {
        self.containers.truncate(containers as usize);
        self.frames.truncate(frames as usize);
        self.threads.truncate(threads as usize);
        self.words.truncate(words as usize);
        self.sets.truncate(sets as usize);
    }

    /// Like [`Self::truncate`], but keeps all sets of strings.
    pub(super) fn truncate_but_sets(&mut self, mark: ArenaMark) {
        self.truncate(ArenaMark { sets: self.sets.len() as u32, ..mark });
    }

    /// Those of `frames` that pass `test`. Allocates only if some do and some do not.
    #[inline]
    pub(super) fn filter_frames(
        &mut self,
        frames: Span,
        mut test: impl FnMut(&mut Self, Frame) -> bool,
    ) -> Option<Span> {
        if frames.range().len() == 1 {
            return test(self, self.frames[frames.start as usize]).then_some(frames);
        }
        let start = self.frames.len();
        for index in frames.range() {
            let frame = self.frames[index];
            if test(self, frame) {
                self.frames.push(frame);
            }
        }
        if self.frames.len() - start == frames.range().len() {
            self.frames.truncate(start);
            return Some(frames);
        }
        Span::since(start, &self.frames)
    }
}

impl State {
    /// This state with only one of its threads.
    pub(super) fn with_thread(&self, index: usize) -> Self {
        Self { threads: Span::only(index), ..*self }
    }

    pub(super) fn with_frames(&self, frames: Span) -> Self {
        Self { container: Container { frames, ..self.container }, ..*self }
    }

    /// This state at the start of a gap.
    #[inline]
    pub(super) fn expecting(&self, expect: Expect, kind: GapKind) -> Self {
        Self { phase: Phase::Gap { expect, kind, space: LengthBoundedState::default() }, ..*self }
    }

    pub fn is_after_value(&self) -> bool {
        matches!(self.phase, Phase::Gap { expect: Expect::CommaOrEnd, .. })
    }
}
