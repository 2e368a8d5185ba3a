//! Reads one byte of a markup.

use super::table::{END, Move, Piece};
use super::{Arena, MarkupMachine, State, Thread};
use crate::automata::decode::{Decoder, must_escape};
use crate::automata::length_bounded::LengthBoundedState;
use crate::json::state::{Expect, Frame, InString, Phase};
use crate::json::{self, Store};
use crate::source::markup::{GAP, KEY, PAD};
use crate::util::bits::ByteSet;
use crate::util::span::Span;

/// A machine with the memory of one output.
pub(crate) struct Run<'a> {
    pub machine: &'a MarkupMachine,
    pub store: &'a mut Store,
    pub arena: &'a mut Arena,
    /// Whether the bytes are the name of a special token, which only a delimiter can hold.
    pub is_in_marker: bool,
}

impl MarkupMachine {
    pub fn accepts(&self, store: &Store, arena: &Arena, state: &State) -> bool {
        arena.threads(state).iter().any(|thread| self.can_end(store, thread))
    }

    fn can_end(&self, store: &Store, &Thread { ref json, piece, within, .. }: &Thread) -> bool {
        let is_over = |piece, within| match self.table.rest(piece) {
            [GAP, END, ..] => self.gap.automaton().accepts(within),
            rest => rest[0] == END,
        };
        let (container, closer) = (&json.container, &self.table.in_whole[0].all[0]);
        let can_close = |&frame: &Frame| self.json.view().satisfied_by(&store.json, container, frame).is_some();
        match json.phase {
            Phase::Done => is_over(piece, within),
            Phase::Gap { .. } if container.depth == 1 && piece == Piece::NONE => {
                is_over(closer.piece, within) && store.json.frames[container.frames.range()].iter().any(can_close)
            }
            _ => false,
        }
    }

    /// A superset of the bytes that [`Run::step`] takes.
    pub fn next_bytes(&self, store: &Store, arena: &Arena, state: &State) -> ByteSet {
        let each = arena.threads(state).iter().map(|thread| self.next_bytes_of(store, thread));
        each.fold(ByteSet::EMPTY, ByteSet::union)
    }

    pub(super) fn next_bytes_of(&self, store: &Store, thread: &Thread) -> ByteSet {
        match thread.piece {
            Piece::NONE if self.is_between_values(&thread.json) => self.moves(thread).first,
            Piece::NONE => self.json.view().next_bytes(store, &thread.json).union(self.moves(thread).first),
            piece => self.table.first(piece),
        }
    }

    fn is_between_values(&self, state: &json::State) -> bool {
        matches!(state.phase, Phase::Gap { .. }) && self.is_in_markup(state)
    }

    /// The JSON that `byte` stands for as a part of a key or a value, written into `buffer`. `None` where only a
    /// delimiter can have it.
    pub(super) fn as_json<'b>(&self, thread: &Thread, byte: &'b u8, buffer: &'b mut Vec<u8>) -> Option<&'b [u8]> {
        let state = &thread.json;
        match state.phase {
            Phase::String(InString { decoder: Decoder::Idle, .. }) if thread.is_single_quoted => match byte {
                b'\'' => return None,
                b'"' => return Some(b"\\\""),
                _ => {}
            },
            _ if !self.is_in_markup(state) => {}
            Phase::String(_) if must_escape((*byte).into()) => {
                Decoder::Idle.finish_json((*byte).into(), true, buffer);
                return Some(buffer);
            }
            Phase::String(_) | Phase::Literal { .. } => {}
            Phase::Number(numeral) => drop(numeral.next(*byte)?),
            Phase::Gap { .. } | Phase::Done => return None,
        }
        Some(std::slice::from_ref(byte))
    }
}

impl Run<'_> {
    pub fn start(&mut self) -> State {
        let (json, table) = (self.machine.json.view().start(self.store), &self.machine.table);
        let (text, logged, keys, piece, within) = Default::default();
        let thread = Thread { json, text, logged, keys, piece, within, is_after_break: false, is_single_quoted: false };
        let thread = self.make(&thread, &table.start);
        self.arena.threads.push(thread.expect("the schema allows an object"));
        State(Span::only(self.arena.threads.len() - 1))
    }

    pub fn step(&mut self, state: &State, byte: u8) -> Option<State> {
        let start = self.arena.threads.len();
        for index in state.0.range() {
            self.step_thread(self.arena.threads[index], byte, start);
        }
        Span::since(start, &self.arena.threads).filter(|_| !self.store.work.is_over_limit()).map(State)
    }

    /// Adds to the arena's threads those that follow from this one and `byte`. The new state's begin at `start`.
    pub(super) fn step_thread(&mut self, mut thread: Thread, byte: u8, start: usize) {
        let (machine, table) = (self.machine, &self.machine.table);
        self.store.work.charge(2);
        loop {
            let is_read = match table.rest(thread.piece) {
                [END, ..] | [] => break,
                [GAP, ..] => match machine.gap.automaton().next(thread.within, byte.into()) {
                    Some(within) => return self.keep(Thread { within, ..thread }, start),
                    None if machine.gap.automaton().accepts(thread.within) => false,
                    None => return,
                },
                [PAD, ..] if byte != b'\n' && thread.is_after_break => return,
                [PAD, ..] => byte == b'\n',
                [KEY, ..] => match self.arena.key(&thread)[thread.within.length as usize..] {
                    [last] if last == byte => {
                        thread.keys.end -= thread.within.length + 2;
                        true
                    }
                    [next, ..] if next == byte => {
                        thread.within.length += 1;
                        return self.keep(thread, start);
                    }
                    _ => return,
                },
                [next, ..] if *next == byte => true,
                _ => return,
            };
            (thread.piece, thread.within) = (table.after(thread.piece), LengthBoundedState::default());
            thread.is_after_break = false;
            if is_read {
                return self.keep(thread, start);
            }
        }
        let moves = machine.moves(&thread);
        let count = if moves.first.contains(byte) { moves.all.len() } else { 0 };
        for index in 0..count {
            // A string is the first move among the values, and the last choice among the readings.
            let one = &moves.all[if self.arena.keeps_readings { count - 1 - index } else { index }];
            if one.first.contains(byte)
                && let Some(moved) = self.make(&thread, one)
            {
                self.step_thread(moved, byte, start);
            }
        }
        if !self.is_in_marker
            && let Some(next) =
                machine.as_json(&thread, &byte, &mut Vec::new()).and_then(|json| self.pass(&thread, json))
        {
            let is_after_break = byte == b'\n' && next.piece == Piece::NONE && machine.is_in_markup(&next.json);
            self.keep(Thread { is_after_break, ..next }, start);
        }
    }

    /// Adds a thread to the state that begins at `start`. The readings of one value become one thread after it, or
    /// their number would double with each member.
    fn keep(&mut self, thread: Thread, start: usize) {
        let place = |Thread { json, piece, .. }: &Thread| {
            let can_merge = *piece == Piece::NONE && json.is_after_value() && !json.container.in_unique;
            can_merge.then_some(json.container.parent)
        };
        let (own, view) = (place(&thread), self.machine.json.view());
        if self.arena.keeps_readings {
            let mut others = self.arena.threads[start..].iter().filter(|other| own.is_some() && place(other) == own);
            // It is dropped if the earlier readings go on wherever it does.
            let is_covered = others.next().is_some_and(|first| {
                let mut all = first.json;
                for other in others.chain([first]) {
                    all.container.frames = view.frames_of_both(&mut self.store.json, &all, &other.json);
                }
                view.frames_of_both(&mut self.store.json, &all, &thread.json).range().len()
                    == all.container.frames.range().len()
            });
            return self.arena.threads.extend((!is_covered).then_some(thread));
        }
        let Some(other) = self.arena.threads[start..].iter_mut().find(|other| own.is_some() && place(other) == own)
        else {
            return self.arena.threads.push(thread);
        };
        other.json.container.frames = view.frames_of_both(&mut self.store.json, &other.json, &thread.json);
    }

    /// The thread at the start of a move's delimiter, if the schema allows what the move stands for.
    pub(super) fn make(&mut self, thread: &Thread, one: &Move) -> Option<Thread> {
        let mut next = Thread { piece: one.piece, ..self.feed(thread, one.json.as_bytes())? };
        next.is_single_quoted |= one.is_single_quote;
        if let Some(item_key) = self.machine.table.item_key.as_ref().filter(|_| one.begins_value) {
            let text = &self.arena.bytes[thread.text.range()];
            let key = thread.json.decoder().map_or(item_key.as_bytes(), |_| &text[thread.json.start as usize + 1..]);
            let entry = [&[0], key].concat();
            next.keys = self.arena.extended(thread.keys, &entry);
        }
        Some(next)
    }

    /// The thread after a part of a key or a value. If that ends a value in JSON, its delimiter comes next.
    pub(super) fn pass(&mut self, thread: &Thread, json: &[u8]) -> Option<Thread> {
        let (next, machine) = (self.feed(thread, json)?, self.machine);
        let closer = machine.table.after_number.all[0].piece;
        Some(Thread { piece: if machine.is_between_values(&next.json) { closer } else { Piece::NONE }, ..next })
    }

    /// Has the JSON machine read `bytes`; or, if there are none, end its number.
    fn feed(&mut self, thread: &Thread, bytes: &[u8]) -> Option<Thread> {
        let (machine, view) = (self.machine, self.machine.json.view());
        let mut json = self.with_text(thread, |store| {
            let state = if bytes.is_empty() { view.past_number(store, &thread.json)? } else { thread.json };
            bytes.iter().try_fold(state, |state, &byte| {
                store.text.push(byte);
                match state.phase {
                    // The style's whitespace is the delimiters' affair here.
                    Phase::Gap { expect, .. } if machine.is_in_markup(&state) => view
                        .after_gap(store, &state, expect, byte)
                        .and_then(|next| view.unless_must_repeat(store, next)),
                    _ => view.step(store, &state, byte),
                }
            })
        })?;
        let (container, mut logged) = (&mut json.container, thread.logged);
        let is_between_items = matches!(json.phase, Phase::Gap { expect: Expect::CommaOrEnd, .. })
            && !self.store.json.containers[container.parent as usize].in_unique;
        let text = match json.phase {
            // The earlier items are in a set by now, so the last one only has to lie before the end of the text.
            _ if container.unique && is_between_items => {
                container.item_start = 0;
                self.arena.extended(Span::default(), b" ")
            }
            Phase::Number(_) | Phase::String(InString { is_key: true, .. }) => self.arena.extended(thread.text, bytes),
            _ if container.in_unique => self.arena.extended(thread.text, bytes),
            _ => Span::default(),
        };
        if let Some(log) = &mut self.arena.log {
            for &byte in bytes {
                log.push((byte, logged));
                logged = log.len() as u32;
            }
        }
        let is_single_quoted = thread.is_single_quoted && matches!(json.phase, Phase::String(_));
        Some(Thread { json, text, logged, is_single_quoted, ..*thread })
    }

    /// Calls `work` with a store whose text is the thread's JSON.
    pub(super) fn with_text<T>(&mut self, thread: &Thread, work: impl FnOnce(&mut Store) -> T) -> T {
        let Arena { bytes, scratch, .. } = &mut *self.arena;
        scratch.clear();
        scratch.extend(&bytes[thread.text.range()]);
        std::mem::swap(scratch, &mut self.store.text);
        let result = work(self.store);
        std::mem::swap(scratch, &mut self.store.text);
        result
    }

    /// Runs `trial` and forgets what it stored.
    pub(super) fn try_out<T>(&mut self, trial: impl FnOnce(&mut Self) -> T) -> T {
        let marks = (self.store.mark(), self.arena.mark());
        let result = trial(self);
        self.store.truncate(marks.0);
        self.arena.truncate(marks.1);
        result
    }

    /// Appends the rest of the JSON of a `state` that accepts, from the place `given` in the log on.
    pub fn whole_json(&self, state: &State, given: u32, json: &mut Vec<u8>) {
        if let Some(thread) = self.arena.threads(state).iter().find(|thread| self.machine.can_end(self.store, thread)) {
            json.extend(self.arena.logged(thread, given));
            json.extend((!matches!(thread.json.phase, Phase::Done)).then_some(b'}'));
        }
    }

    /// The JSON texts that the threads of `state` have read, each with what `next` could add to it: the bytes of one
    /// more character, or none for the end. The likeliest meaning comes first. The arena must have a log.
    pub fn meanings(&self, state: &State, next: &[u8]) -> Vec<(Vec<u8>, Vec<u8>)> {
        let (machine, mut all) = (self.machine, Vec::new());
        for thread in self.arena.threads(state) {
            let mut add = |more: &[u8]| all.push((self.arena.logged(thread, 0), more.to_vec()));
            let [byte, rest @ ..] = next else {
                add(if machine.is_between_values(&thread.json) && thread.json.container.depth == 1 {
                    b"}"
                } else {
                    b""
                });
                continue;
            };
            if !matches!(machine.table.rest(thread.piece), [END, ..] | [GAP | PAD, END, ..]) {
                continue;
            }
            let is_begun = |one: &&Move| one.first.contains(*byte) && one.first != ByteSet::ALL;
            // A space ends a number.
            machine
                .moves(thread)
                .all
                .iter()
                .filter(is_begun)
                .for_each(|one| add(if one.json.is_empty() { b" " } else { one.json.as_bytes() }));
            machine.as_json(thread, byte, &mut Vec::new()).inspect(|json| add(&[json, rest].concat()));
        }
        all
    }
}

impl json::Json<'_> {
    /// The frames of two states that are after the same member or item of one container, without repeats.
    fn frames_of_both(self, arena: &mut json::state::Arena, a: &json::State, b: &json::State) -> Span {
        let (start, is_object) = (arena.frames.len(), a.container.kind == json::state::Kind::Object);
        for index in a.container.frames.range().chain(b.container.frames.range()) {
            let key = |frame: &Frame| {
                let shape = is_object.then(|| &self.program.objects[frame.shape as usize]);
                (frame.shape, frame.at, shape.map(|shape| frame.progress(shape, &arena.words, 0).words))
            };
            let frame = arena.frames[index];
            if !arena.frames[start..].iter().any(|known| key(known) == key(&frame)) {
                arena.frames.push(frame);
            }
        }
        Span { start: start as u32, end: arena.frames.len() as u32 }
    }
}
