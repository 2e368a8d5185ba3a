//! Reads the strings of JSON: keys and values.

use super::Json;
use super::gaps::GapKind;
use super::object::Member;
use super::program::NodeId;
use super::state::{Arena, Container, Expect, InString, Phase, State, Thread};
use super::step::sorted;
use crate::automata::decode::{Decoded, Decoder, json_chars, lead_byte, must_escape, short_escape};
use crate::automata::excluding::{ExcludingDfa, Prefix};
use crate::automata::length_bounded::LengthBoundedDfa;
use crate::automata::names::{NameCursor, Names};
use crate::automata::reader::{Encoding, Reader, ReaderState};
use crate::automata::string_set::StringSet;
use crate::json::Store;
use crate::util::bits::{self, ByteSet};
use crate::util::span::Span;

/// What a thread follows.
#[derive(Clone, Copy)]
pub(super) enum Track<'a> {
    /// Those names whose rank has its bit set.
    Names(&'a Names, &'a [u64]),
    /// The strings of an automaton, without the owner's names and the keys that were used.
    Automaton(ExcludingDfa<'a>),
}

impl Thread {
    pub(super) fn prefix(&self, string: InString) -> Prefix {
        Prefix { at: self.at, name: self.name, seen: string.seen }
    }
}

/// Whether an available name starts with the prefix `at`.
fn leads_to_any(names: &Names, available: &[u64], at: NameCursor) -> bool {
    let ranks = names.ranks(at);
    bits::any_in(available, ranks.start, ranks.end)
}

impl<'a> Json<'a> {
    /// The names of a thread's owner, and the automaton that the thread follows unless it follows those names.
    #[inline]
    pub(super) fn names_and_automaton(
        self,
        arena: &Arena,
        is_key: bool,
        thread: &Thread,
    ) -> (&'a Names, Option<&'a LengthBoundedDfa>) {
        if is_key {
            let shape = &self.program.objects[arena.frames[thread.owner as usize].shape as usize];
            return (&shape.names, shape.automata.get(thread.track as usize).map(|automaton| &automaton.0));
        }
        let strings =
            self.program.nodes[thread.owner as usize].strings.as_deref().expect("a thread's node has strings");
        (&strings.names, strings.automata.get(thread.track as usize))
    }

    #[inline]
    pub(super) fn track<'s>(self, arena: &'s Arena, is_key: bool, thread: &Thread) -> Track<'s>
    where
        'a: 's,
    {
        match self.names_and_automaton(arena, is_key, thread) {
            (names, Some(automaton)) => Track::Automaton(ExcludingDfa { automaton, names, sets: &arena.sets }),
            (names, None) if is_key => Track::Names(names, &arena.words[thread.options as usize..]),
            (names, None) => {
                let strings = self.program.nodes[thread.owner as usize].strings.as_deref();
                Track::Names(names, strings.map_or(&[], |strings| &strings.included))
            }
        }
    }

    fn in_string(state: &State, is_key: bool, threads: Span) -> State {
        let seen = if is_key { state.container.seen } else { None };
        let item_string = if state.container.in_unique { state.item_strings } else { None };
        State {
            phase: Phase::String(InString { decoder: Decoder::Idle, is_key, seen, item_string }),
            threads,
            ..*state
        }
    }

    pub(super) fn start_string(self, arena: &mut Arena, state: &State, awaited: &[NodeId]) -> Option<State> {
        let first = arena.threads.len();
        for &owner in awaited {
            let Some(strings) = &self.program.nodes[owner as usize].strings else { continue };
            let listed = strings.included.iter().any(|&word| word != 0).then_some(Thread::NAMES);
            let tracks = listed.into_iter().chain(0..strings.automata.len() as u32);
            arena.threads.extend(tracks.map(|track| Thread {
                owner,
                track,
                name: strings.names.root(),
                ..Thread::default()
            }));
        }
        Some(Self::in_string(state, false, Span::since(first, &arena.threads)?))
    }

    pub(super) fn start_key(self, store: &mut Store, state: &State) -> Option<State> {
        let arena = &mut store.json;
        let first = arena.threads.len();
        for owner in state.container.frames.range() {
            let frame = arena.frames[owner];
            let shape = &self.program.objects[frame.shape as usize];
            let options = self.push_options(arena, frame, state.container.count);
            let (keys, regions) = arena.words[options..].split_at(shape.required.len());
            let thread =
                Thread { owner: owner as u32, name: shape.names.root(), options: options as u32, ..Thread::default() };
            if keys.iter().any(|&word| word != 0) {
                arena.threads.push(Thread { track: Thread::NAMES, ..thread });
            }
            for (track, (automaton, region)) in (0..).zip(&shape.automata) {
                let prefix = Prefix { at: thread.at, name: thread.name, seen: state.container.seen };
                if bits::get(regions, *region as usize)
                    && (ExcludingDfa { automaton, names: &shape.names, sets: &arena.sets }).is_viable(prefix)
                {
                    arena.threads.push(Thread { track, ..thread });
                }
            }
        }
        let state = State { start: store.text.len() as u32 - 1, ..*state };
        Some(Self::in_string(&state, true, Span::since(first, &arena.threads)?))
    }

    /// Reads one byte of a string, which may be its closing quote.
    pub(super) fn string_byte(self, store: &mut Store, state: &State, string: InString, byte: u8) -> Option<State> {
        if byte == b'"' && string.decoder == Decoder::Idle {
            return self.end_string(store, state, string);
        }
        let decoded = string.decoder.json(byte)?;
        let arena = &mut store.json;
        let first = arena.threads.len();
        for index in state.threads.range() {
            if let Some(thread) = self.step_thread(arena, string, arena.threads[index], decoded) {
                arena.threads.push(thread);
            }
        }
        let string = match decoded {
            Decoded::Partial(decoder) => InString { decoder, ..string },
            Decoded::Char(char) => {
                let (seen, item_string) =
                    (arena.sets.child(string.seen, char), arena.sets.child(string.item_string, char));
                InString { decoder: Decoder::Idle, seen, item_string, ..string }
            }
        };
        Some(State { phase: Phase::String(string), threads: Span::since(first, &arena.threads)?, ..*state })
    }

    /// Reads at once the first of `bytes` that are ASCII characters of the string that `state` is in, adds them to the
    /// store's text, and returns their number. That is 0 if they are not all viable.
    #[inline]
    pub fn read_characters(self, store: &mut Store, state: &mut State, bytes: &[u8]) -> usize {
        let Phase::String(string @ InString { decoder: Decoder::Idle, .. }) = state.phase else { return 0 };
        let run =
            &bytes[..bytes.iter().take_while(|byte| matches!(byte, b' '..0x80) && !b"\"\\".contains(byte)).count()];
        if run.len() < 2 || state.may_repeat_item {
            return 0;
        }
        let (arena, chars) = (&mut store.json, || run.iter().copied().map(u32::from));
        let first = arena.threads.len();
        for index in state.threads.range() {
            let thread = arena.threads[index];
            let next = match self.track(arena, string.is_key, &thread) {
                Track::Automaton(excluding) => excluding
                    .after_ascii(thread.prefix(string), run)
                    .map(|Prefix { at, name, .. }| Thread { at, name, ..thread }),
                Track::Names(names, available) => (thread.name)
                    .and_then(|name| chars().try_fold(name, |name, char| names.child(name, char)))
                    .filter(|&name| leads_to_any(names, available, name))
                    .map(|name| Thread { name: Some(name), ..thread }),
            };
            arena.threads.extend(next);
        }
        let Some(threads) = Span::since(first, &arena.threads) else { return 0 };
        let after = |set: StringSet| set.and_then(|_| chars().fold(set, |set, char| arena.sets.child(set, char)));
        let string = InString { seen: after(string.seen), item_string: after(string.item_string), ..string };
        (state.phase, state.threads) = (Phase::String(string), threads);
        store.text.extend_from_slice(run);
        run.len()
    }

    #[inline]
    fn step_thread(self, arena: &Arena, string: InString, thread: Thread, decoded: Decoded) -> Option<Thread> {
        match (self.track(arena, string.is_key, &thread), decoded) {
            (Track::Automaton(excluding), Decoded::Char(char)) => {
                let Prefix { at, name, .. } = excluding.next(thread.prefix(string), char)?;
                Some(Thread { at, name, ..thread })
            }
            (Track::Automaton(excluding), Decoded::Partial(decoder)) => {
                excluding.can_continue(thread.prefix(string), decoder.candidates()).then_some(thread)
            }
            (Track::Names(names, available), Decoded::Char(char)) => {
                let name = names.child(thread.name?, char)?;
                let allowed = leads_to_any(names, available, name) && self.may_spell(string.decoder, char);
                allowed.then_some(Thread { name: Some(name), ..thread })
            }
            (Track::Names(names, available), Decoded::Partial(decoder)) => {
                self.names_ahead(names, available, thread.name?, decoder).next().map(|_| thread)
            }
        }
    }

    /// The longer prefixes of available names that the unfinished character can lead to.
    pub(super) fn names_ahead<'s>(
        self,
        names: &'s Names,
        available: &'s [u64],
        at: NameCursor,
        decoder: Decoder,
    ) -> impl Iterator<Item = NameCursor> + use<'a, 's> {
        let candidates = decoder.candidates();
        let fits =
            move |char| candidates.iter().any(|&(lo, hi)| (lo..=hi).contains(&char)) && self.may_spell(decoder, char);
        names
            .children(at)
            .filter(move |&(char, name)| fits(char) && leads_to_any(names, available, name))
            .map(|child| child.1)
    }

    /// Whether a character has no other spelling here than an escape.
    pub(super) fn needs_escape(self, char: u32) -> bool {
        must_escape(char) || !self.alphabet.spells(char)
    }

    /// Whether the style lets a character of a name be written in the way that `decoder` has begun.
    #[inline]
    fn may_spell(self, decoder: Decoder, char: u32) -> bool {
        let is_needed = || self.needs_escape(char) && (!decoder.in_hex_escape() || short_escape(char).is_none());
        !self.program.plain || !decoder.in_escape() || is_needed()
    }

    /// Whether the thread accepts the string so far; and if it does so as a name, that name's rank.
    pub(super) fn ends_thread(self, arena: &Arena, string: InString, thread: &Thread) -> Option<Option<usize>> {
        match self.track(arena, string.is_key, thread) {
            Track::Automaton(excluding) => excluding.accepts(thread.prefix(string)).then_some(None),
            Track::Names(names, available) => {
                names.whole(thread.name?).filter(|&rank| bits::get(available, rank)).map(Some)
            }
        }
    }

    fn end_string(self, store: &mut Store, state: &State, string: InString) -> Option<State> {
        let arena = &mut store.json;
        let content = || json_chars(&store.text[state.start as usize + 1..store.text.len() - 1]);
        let mut state = *state;
        if state.container.in_unique && !arena.sets.is_member(string.item_string) {
            // No earlier item holds this string, so the items around it are new, whatever follows.
            state.item_strings = arena.sets.insert(state.item_strings, content());
            state.may_repeat_item = false;
        }
        if !string.is_key {
            let threads = arena.threads[state.threads.range()].iter();
            let satisfied = sorted(
                threads.filter(|thread| self.ends_thread(arena, string, thread).is_some()).map(|thread| thread.owner),
            );
            return self.end_value(store, &state, &satisfied, store.text.len());
        }
        let (first, mut is_unnamed) = (arena.frames.len(), false);
        for index in state.threads.range() {
            let thread = arena.threads[index];
            if let Some(rank) = self.ends_thread(arena, string, &thread) {
                is_unnamed |= rank.is_none();
                self.push_key(arena, &state, &thread, rank);
            }
        }
        if is_unnamed {
            state.container.seen = arena.sets.insert(state.container.seen, content());
        }
        Self::after_key(arena, &state, first)
    }

    /// Ends the string of a state's only thread, an automaton, as if its text were one that the automaton accepts and
    /// that is not excluded. What comes after is right until the object's next key, and among unique items until the
    /// next string ends.
    pub(super) fn end_some_string(self, store: &mut Store, state: &State, is_key: bool) -> Option<State> {
        let (thread, state) =
            (store.json.threads[state.threads.start as usize], &State { may_repeat_item: false, ..*state });
        if state.container.in_unique {
            // No real text holds this byte, so no item that holds it equals an earlier one.
            store.text.push(0);
        }
        if !is_key {
            return self.end_value(store, state, &[thread.owner], store.text.len());
        }
        let first = store.json.frames.len();
        self.push_key(&mut store.json, state, &thread, None);
        Self::after_key(&store.json, state, first)
    }

    /// Adds the frames that follow from a thread's key: the name of this rank, or else a key of the thread's region.
    fn push_key(self, arena: &mut Arena, state: &State, thread: &Thread, rank: Option<usize>) {
        let frame = arena.frames[thread.owner as usize];
        let region = || Member::Other(self.program.objects[frame.shape as usize].automata[thread.track as usize].1);
        self.push_member(
            arena,
            frame,
            state.container.count,
            rank.map_or_else(region, |rank| Member::Named(rank as u32)),
        );
    }

    fn after_key(arena: &Arena, state: &State, first_frame: usize) -> Option<State> {
        let frames = Span::since(first_frame, &arena.frames)?;
        let container = Container { frames, count: state.container.count + 1, ..state.container };
        Some(State { container, ..*state }.expecting(Expect::Colon, GapKind::Elsewhere))
    }

    /// A superset of the bytes that can go on with the string, its closing quote included.
    pub(super) fn string_bytes(self, arena: &Arena, state: &State, string: InString) -> ByteSet {
        if string.decoder != Decoder::Idle {
            return string.decoder.next_bytes();
        }
        let mut bytes = const { ByteSet::of(b"\"\\") };
        for thread in &arena.threads[state.threads.range()] {
            match self.names_and_automaton(arena, string.is_key, thread) {
                (_, Some(automaton)) => {
                    let reader = Reader { automaton, encoding: Encoding::Json };
                    bytes = bytes.union(reader.next_bytes(ReaderState { at: thread.at, decoder: Decoder::Idle }));
                }
                (names, None) => {
                    thread
                        .name
                        .iter()
                        .flat_map(|&at| names.children(at))
                        .for_each(|(char, _)| bytes.insert(lead_byte(char)));
                }
            }
        }
        bytes
    }
}
