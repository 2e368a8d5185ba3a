//! Reads one byte of JSON: the structure, numbers and literals. Strings are in [`super::string`].

use smallvec::SmallVec;

use super::Json;
use super::canonical::canonical;
use super::gaps::{GapKind, SPACE};
use super::object::Member;
use super::program::{IMPOSSIBLE, LITERALS, NodeId, Program};
use super::state::{Arena, Container, Expect, Frame, Kind, OptionsKey, Phase, State, Thread};
use crate::automata::number::{NumberLexeme, Numeral};
use crate::json::Store;
use crate::util::bits::ByteSet;
use crate::util::span::Span;

/// Nodes in order, without repeats.
pub(super) type Nodes = SmallVec<[NodeId; 8]>;

pub(super) fn sorted(nodes: impl Iterator<Item = NodeId>) -> Nodes {
    let mut nodes: Nodes = nodes.collect();
    if nodes.len() > 1 {
        nodes.sort_unstable();
        nodes.dedup();
    }
    nodes
}

/// When [`Arena::options`] has more entries than this, it is emptied.
const MAX_CACHED_OPTIONS: usize = 1024;

impl<'a> Json<'a> {
    pub fn start(self, store: &mut Store) -> State {
        self.start_at(store, Program::ROOT)
    }

    /// The state before a document whose value has to satisfy `node`.
    pub(super) fn start_at(self, store: &mut Store, node: NodeId) -> State {
        let frames = Span::only(store.json.frames.len());
        store.json.frames.push(Frame { waiting: node, ..Frame::default() });
        let container = Container {
            kind: Kind::Document,
            frames,
            count: 0,
            seen: None,
            item_start: 0,
            parent: 0,
            depth: 0,
            unique: false,
            has_repeat: false,
            in_unique: false,
            in_later_item: false,
            has_endless_outside: false,
        };
        let state = State {
            phase: Phase::Done,
            container,
            threads: Span::default(),
            start: 0,
            item_strings: None,
            may_repeat_item: false,
        };
        state.expecting(Expect::Value, GapKind::BeforeDocument)
    }

    pub fn accepts(self, store: &Store, state: &State) -> bool {
        match state.phase {
            Phase::Done => true,
            Phase::Number(numeral) if state.container.kind == Kind::Document => {
                let text = &store.text[state.start as usize..];
                store.json.threads[state.threads.range()]
                    .iter()
                    .any(|thread| self.number(thread).accepts(numeral, text))
            }
            _ => false,
        }
    }

    /// Reads `byte`, the last of the store's text.
    #[inline]
    pub fn step(self, store: &mut Store, state: &State, byte: u8) -> Option<State> {
        let next = self.advance(store, state, byte)?;
        let only_spacing = matches!(state.phase, Phase::Gap { .. }) && SPACE.contains(byte);
        if only_spacing { Some(next) } else { self.unless_must_repeat(store, next) }
    }

    /// The state after `bytes`, which are added to the store's text.
    pub fn read(self, store: &mut Store, state: &State, bytes: &[u8]) -> Option<State> {
        bytes.iter().try_fold(*state, |state, &byte| {
            store.text.push(byte);
            self.step(store, &state, byte)
        })
    }

    /// Like [`Self::step`], but notices a repeated item only when it ends.
    #[inline]
    pub(super) fn advance(self, store: &mut Store, state: &State, byte: u8) -> Option<State> {
        match state.phase {
            Phase::Gap { expect, kind, space } => {
                let automaton = self.gaps.get(kind).automaton();
                if SPACE.contains(byte) {
                    return Some(State {
                        phase: Phase::Gap { expect, kind, space: automaton.next(space, byte.into())? },
                        ..*state
                    });
                }
                automaton.accepts(space).then_some(())?;
                self.after_gap(store, state, expect, byte)
            }
            Phase::String(string) => self.string_byte(store, state, string, byte),
            Phase::Number(numeral) => self.number_byte(store, state, numeral, byte),
            Phase::Literal { word, read } => {
                let literal = LITERALS[word as usize];
                (literal[read as usize] == byte).then_some(())?;
                if read as usize + 1 < literal.len() {
                    return Some(State { phase: Phase::Literal { word, read: read + 1 }, ..*state });
                }
                let satisfied = sorted(store.json.threads[state.threads.range()].iter().map(|thread| thread.owner));
                self.end_value(store, state, &satisfied, store.text.len())
            }
            Phase::Done => None,
        }
    }

    /// Reads the first byte of a JSON token.
    pub(super) fn after_gap(self, store: &mut Store, state: &State, expect: Expect, byte: u8) -> Option<State> {
        match (expect, byte, state.container.kind) {
            (Expect::ItemOrEnd | Expect::CommaOrEnd, b']', Kind::Array)
            | (Expect::KeyOrEnd | Expect::CommaOrEnd, b'}', Kind::Object) => self.close(store, state),
            (Expect::Value, ..) => self.start_value(store, state, byte),
            (Expect::ItemOrEnd | Expect::Item, ..) => {
                let state = self.start_item(&mut store.json, state)?;
                self.start_value(store, &state, byte)
            }
            (Expect::KeyOrEnd | Expect::Key, b'"', _) => self.start_key(store, state),
            (Expect::Colon, b':', _) => Some(state.expecting(Expect::Value, GapKind::AfterSeparator)),
            (Expect::CommaOrEnd, b',', _) => self.comma(&mut store.json, state),
            _ => None,
        }
    }

    fn comma(self, arena: &mut Arena, state: &State) -> Option<State> {
        let container = &state.container;
        let frames = arena.filter_frames(container.frames, |arena, frame| self.can_grow(arena, container, frame))?;
        let wants_new = |frame: &Frame| self.program.arrays[frame.shape as usize].unique;
        let expect = if container.kind == Kind::Array { Expect::Item } else { Expect::Key };
        Some(State {
            may_repeat_item: state.may_repeat_item
                || (container.unique && arena.frames[frames.range()].iter().any(wants_new)),
            ..state.with_frames(frames).expecting(expect, GapKind::AfterSeparator)
        })
    }

    /// Whether the frame allows one more item or member.
    pub(super) fn can_grow(self, arena: &mut Arena, container: &Container, frame: Frame) -> bool {
        if container.kind == Kind::Array {
            return self.program.arrays[frame.shape as usize].next_items(frame.array_state(container)).next().is_some();
        }
        let start = self.push_options(arena, frame, container.count);
        let any = arena.words[start..].iter().any(|&word| word != 0);
        arena.words.truncate(start);
        any
    }

    /// Appends an object frame's options to the arena's words, and returns where they start.
    pub(super) fn push_options(self, arena: &mut Arena, frame: Frame, count: u32) -> usize {
        let shape = &self.program.objects[frame.shape as usize];
        let start = arena.words.len();
        arena.words.resize(start + shape.option_words(), 0);
        let (before, out) = arena.words.split_at_mut(start);
        let progress = frame.progress(shape, before, count);
        if shape.is_plain(progress) {
            shape.options(&self.program.costs, progress, out);
            return start;
        }
        if arena.options.len() > MAX_CACHED_OPTIONS {
            arena.options.clear();
        }
        let mut key = OptionsKey::from_slice(&[u64::from(frame.shape) << 32 | u64::from(frame.at), count.into()]);
        key.extend_from_slice(progress.words);
        let known = arena.options.entry((self.program.identity, key)).or_insert_with(|| {
            shape.options(&self.program.costs, progress, out);
            (*out).into()
        });
        out.copy_from_slice(known);
        start
    }

    /// Adds to the arena a frame for each case that the value of `member` can have.
    pub(super) fn push_member(self, arena: &mut Arena, frame: Frame, count: u32, member: Member) {
        let (shape, costs) = (&self.program.objects[frame.shape as usize], &self.program.costs);
        let cases = &shape.cases(member).nodes;
        for (case, &waiting) in cases.iter().enumerate() {
            let is_open = || shape.is_feasible_after(costs, frame.progress(shape, &arena.words, count), member, case);
            if costs[waiting as usize] != IMPOSSIBLE && (cases.len() == 1 || is_open()) {
                let words = arena.words.len();
                arena.words.extend_from_within(frame.words as usize..frame.words as usize + shape.progress_words());
                let at = shape.record(&mut arena.words[words..], frame.at, member, case);
                arena.frames.push(Frame { shape: frame.shape, at, words: words as u32, waiting });
            }
        }
    }

    /// Divides the frames of an array by the case of its next item.
    pub(super) fn start_item(self, arena: &mut Arena, state: &State) -> Option<State> {
        let start = arena.frames.len();
        for index in state.container.frames.range() {
            let frame = arena.frames[index];
            let items = self.program.arrays[frame.shape as usize].next_items(frame.array_state(&state.container));
            arena.frames.extend(items.map(|(waiting, next)| Frame { at: next.state, waiting, ..frame }));
        }
        let frames = Span::since(start, &arena.frames)?;
        Some(State { container: Container { frames, count: state.container.count + 1, ..state.container }, ..*state })
    }

    /// The nodes that the next value may satisfy.
    pub(super) fn awaited(self, arena: &Arena, state: &State, expect: Expect) -> Nodes {
        let frames = arena.frames[state.container.frames.range()].iter();
        match expect {
            Expect::Value => sorted(frames.map(|frame| frame.waiting)),
            Expect::Item | Expect::ItemOrEnd => sorted(frames.flat_map(|frame| {
                self.program.arrays[frame.shape as usize]
                    .next_items(frame.array_state(&state.container))
                    .map(|item| item.0)
            })),
            _ => Nodes::new(),
        }
    }

    fn start_value(self, store: &mut Store, state: &State, byte: u8) -> Option<State> {
        let (arena, start) = (&mut store.json, store.text.len() as u32 - 1);
        let state = State { start, container: Container { item_start: start, ..state.container }, ..*state };
        let awaited = self.awaited(arena, &state, Expect::Value);
        let nodes = awaited.iter().map(|&id| (id, &self.program.nodes[id as usize]));
        let first = arena.threads.len();
        let phase = match byte {
            b'{' | b'[' => {
                return self.open(arena, &state, &awaited, if byte == b'{' { Kind::Object } else { Kind::Array });
            }
            b'"' => return self.start_string(arena, &state, &awaited),
            b'-' | b'0'..=b'9' => {
                let numeral = Numeral::default().next(byte)?;
                for (owner, node) in nodes {
                    let viable = (0..).zip(&node.numbers).filter(|(_, number)| number.is_viable(numeral, &[byte]));
                    arena.threads.extend(viable.map(|(track, _)| Thread { owner, track, ..Thread::default() }));
                }
                Phase::Number(numeral)
            }
            _ => {
                let word = LITERALS.iter().position(|literal| literal[0] == byte)?;
                let allowing = nodes.filter(|(_, node)| node.literals[word]);
                arena.threads.extend(allowing.map(|(owner, _)| Thread { owner, ..Thread::default() }));
                Phase::Literal { word: word as u8, read: 1 }
            }
        };
        Some(State { phase, threads: Span::since(first, &arena.threads)?, ..state })
    }

    /// Opens an array or object, with a frame for each shape of that kind among the `awaited` nodes.
    fn open(self, arena: &mut Arena, state: &State, awaited: &[NodeId], kind: Kind) -> Option<State> {
        let (start, words) = (arena.frames.len(), arena.words.len());
        let mut unique = false;
        for node in awaited.iter().map(|&id| &self.program.nodes[id as usize]) {
            for &shape in if kind == Kind::Object { &node.objects } else { &node.arrays } {
                if kind == Kind::Object {
                    // All frames share the same zeros.
                    let end = words + self.program.objects[shape as usize].progress_words();
                    arena.words.resize(end.max(arena.words.len()), 0);
                } else {
                    let shape = &self.program.arrays[shape as usize];
                    unique |= shape.unique || shape.repeats;
                }
                arena.frames.push(Frame { shape, words: words as u32, ..Frame::default() });
            }
        }
        let outer = state.container;
        let container = Container {
            kind,
            frames: Span::since(start, &arena.frames)?,
            count: 0,
            seen: None,
            item_start: 0,
            parent: arena.containers.len() as u32,
            depth: outer.depth.saturating_add(1),
            unique,
            has_repeat: false,
            in_unique: unique || outer.in_unique,
            in_later_item: outer.in_later_item || (outer.unique && outer.count > 1),
            has_endless_outside: outer.in_unique && self.has_endless_rest(arena, &outer),
        };
        arena.containers.push(outer);
        arena.max_depth = arena.max_depth.max(container.depth);
        let expect = if kind == Kind::Object { Expect::KeyOrEnd } else { Expect::ItemOrEnd };
        Some(State { container, ..*state }.expecting(expect, GapKind::Elsewhere))
    }

    /// The node that the container satisfies by this frame if it ends here.
    #[inline]
    pub(super) fn satisfied_by(self, arena: &Arena, container: &Container, frame: Frame) -> Option<NodeId> {
        if container.kind == Kind::Array {
            let shape = &self.program.arrays[frame.shape as usize];
            let is_whole =
                shape.automaton.accepts(frame.array_state(container)) && (container.has_repeat || !shape.repeats);
            return is_whole.then_some(shape.node);
        }
        let shape = &self.program.objects[frame.shape as usize];
        shape.can_close(frame.progress(shape, &arena.words, container.count)).then_some(shape.node)
    }

    /// Closes the innermost container, and goes on in the one around it.
    fn close(self, store: &mut Store, state: &State) -> Option<State> {
        let (arena, container) = (&store.json, &state.container);
        let frames = arena.frames[container.frames.range()].iter();
        let satisfied = sorted(frames.filter_map(|&frame| self.satisfied_by(arena, container, frame)));
        let outer = State { container: arena.containers[container.parent as usize], ..*state };
        self.end_value(store, &outer, &satisfied, store.text.len())
    }

    /// The number lexeme that a thread follows.
    #[inline]
    pub(super) fn number(self, thread: &Thread) -> &'a NumberLexeme {
        &self.program.nodes[thread.owner as usize].numbers[thread.track as usize]
    }

    fn number_byte(self, store: &mut Store, state: &State, numeral: Numeral, byte: u8) -> Option<State> {
        let Some(next) = numeral.next(byte) else {
            let ended = self.end_number(store, state, numeral, store.text.len() - 1)?;
            return self.advance(store, &ended, byte);
        };
        let (threads, text) = (&mut store.json.threads, &store.text[state.start as usize..]);
        let first = threads.len();
        for index in state.threads.range() {
            if self.number(&threads[index]).is_viable(next, text) {
                threads.push(threads[index]);
            }
        }
        Some(State { phase: Phase::Number(next), threads: Span::since(first, threads)?, ..*state })
    }

    /// Ends the number whose text stops at `end`.
    pub(super) fn end_number(self, store: &mut Store, state: &State, numeral: Numeral, end: usize) -> Option<State> {
        let text = &store.text[state.start as usize..end];
        let accepting = store.json.threads[state.threads.range()]
            .iter()
            .filter(|thread| self.number(thread).accepts(numeral, text));
        let satisfied = sorted(accepting.map(|thread| thread.owner));
        self.end_value(store, state, &satisfied, end)
    }

    /// Goes on with the frames that were waiting for one of the `satisfied` nodes. The value's text stops at `end`.
    pub(super) fn end_value(self, store: &mut Store, state: &State, satisfied: &[NodeId], end: usize) -> Option<State> {
        let mut state = *state;
        let (arena, container) = (&mut store.json, &mut state.container);
        container.frames =
            arena.filter_frames(container.frames, |_, frame| satisfied.binary_search(&frame.waiting).is_ok())?;
        if container.kind == Kind::Document {
            return Some(State { phase: Phase::Done, ..state });
        }
        if container.unique {
            let item = canonical(&store.text[container.item_start as usize..end]);
            let item = item.bytes().map(u32::from);
            if arena.sets.contains(container.seen, item.clone()) {
                container.has_repeat = true;
                container.frames = arena
                    .filter_frames(container.frames, |_, frame| !self.program.arrays[frame.shape as usize].unique)?;
            }
            container.seen = arena.sets.insert(container.seen, item);
            state.may_repeat_item &= container.in_later_item;
        }
        Some(state.expecting(Expect::CommaOrEnd, GapKind::Elsewhere))
    }

    /// A superset of the bytes that [`Self::step`] takes.
    pub fn next_bytes(self, store: &Store, state: &State) -> ByteSet {
        match state.phase {
            Phase::Gap { expect, .. } => self.token_starts(&store.json, state, expect).union(SPACE),
            Phase::String(string) => self.string_bytes(&store.json, state, string),
            Phase::Number(numeral) => {
                numeral.next_bytes().union(self.token_starts(&store.json, state, Expect::CommaOrEnd)).union(SPACE)
            }
            Phase::Literal { word, read } => ByteSet::of(&[LITERALS[word as usize][read as usize]]),
            Phase::Done => ByteSet::EMPTY,
        }
    }

    /// A superset of the bytes that [`Self::after_gap`] takes.
    #[inline]
    pub(super) fn token_starts(self, arena: &Arena, state: &State, expect: Expect) -> ByteSet {
        let marks = match (expect, state.container.kind) {
            (Expect::Value | Expect::Item, _) => ByteSet::EMPTY,
            (Expect::ItemOrEnd, _) => const { ByteSet::of(b"]") },
            (Expect::KeyOrEnd, _) => return const { ByteSet::of(b"\"}") },
            (Expect::Key, _) => return const { ByteSet::of(b"\"") },
            (Expect::Colon, _) => return const { ByteSet::of(b":") },
            (Expect::CommaOrEnd, Kind::Array) => return const { ByteSet::of(b",]") },
            (Expect::CommaOrEnd, _) => return const { ByteSet::of(b",}") },
        };
        self.awaited(arena, state, expect)
            .iter()
            .fold(marks, |bytes, &node| bytes.union(self.program.nodes[node as usize].first))
    }
}
