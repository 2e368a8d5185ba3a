//! The mask of a markup's state. The tokens that stay inside a string come from the compiler's cache, and the trie is
//! walked for the others.

use super::table::{END, Piece};
use super::{Run, State, Thread};
use crate::automata::reader::{Encoding, Reader, ReaderState};
use crate::json::state::{InString, Phase};
use crate::mask::{MachineExits, MaskBuilder};
use crate::source::markup::PAD;
use crate::util::bits::ByteSet;
use crate::util::span::Span;
use crate::vocabulary::trie::TrieNode;

const QUOTE: ByteSet = ByteSet::of(b"\"");
const SINGLE_QUOTE: ByteSet = ByteSet::of(b"'");
const LINE_BREAK: ByteSet = ByteSet::of(b"\n");

/// What a walk of the trie reports to.
struct Found<'s, 'a> {
    mask: &'s mut MaskBuilder<'a>,
    leaving: &'s mut MachineExits<'a>,
}

impl Run<'_> {
    /// [`Machine::scan`](crate::matcher::Machine::scan) for a markup.
    pub fn scan<'a>(
        &mut self,
        state: &State,
        node: TrieNode<'a>,
        mask: &mut MaskBuilder<'a>,
        leaving: &mut MachineExits<'a>,
    ) {
        self.below(state, node, true, &mut Found { mask, leaving });
    }

    /// Allows the viable tokens below `node`. Unless `uses_cache`, each of them is read byte by byte.
    fn below<'a>(&mut self, state: &State, node: TrieNode<'a>, uses_cache: bool, found: &mut Found<'_, 'a>) {
        for index in state.0.range() {
            let thread = self.arena.threads[index];
            match (thread.json.phase, self.machine.table.rest(thread.piece)) {
                _ if self.store.work.is_over_limit() => {}
                (Phase::String(string), [END, ..]) if uses_cache && !node.is_small() => {
                    self.try_out(|run| run.string(&thread, string, node, found));
                }
                (Phase::String(string), [PAD, END, ..]) if uses_cache && !node.is_small() => {
                    let (unpadded, Found { mask, leaving }) = (Thread { piece: Piece::NONE, ..thread }, &mut *found);
                    // A line break here is no part of the string, so the tokens that start with one are left to the walk.
                    let mut exits = MachineExits { follow: leaving.follow, ..MachineExits::default() };
                    mask.except(node.child(b'\n').as_slice(), |mask| {
                        self.try_out(|run| {
                            run.string(&unpadded, string, node, &mut Found { mask, leaving: &mut exits })
                        });
                    });
                    // Such a token may have got to the end of the machine, and only a walk tells how.
                    let again = if exits.nodes.is_empty() { LINE_BREAK } else { ByteSet::ALL };
                    self.walk(&thread, node, again, true, found);
                }
                _ => self.walk(&thread, node, ByteSet::ALL, uses_cache, found),
            }
        }
    }

    /// Steps a thread into each child of `node` whose byte is in `filter`, and goes on below those that are viable.
    fn walk<'a>(
        &mut self,
        thread: &Thread,
        node: TrieNode<'a>,
        filter: ByteSet,
        uses_cache: bool,
        found: &mut Found<'_, 'a>,
    ) {
        let filter = if node.child_count() > 2 {
            filter.intersection(self.machine.next_bytes_of(self.store, thread))
        } else {
            filter
        };
        for (byte, child) in node.children(filter) {
            self.try_out(|run| {
                let start = run.arena.threads.len();
                run.step_thread(*thread, byte, start);
                if let Some(threads) = Span::since(start, &run.arena.threads) {
                    run.visit(&State(threads), child, uses_cache, found);
                }
            });
        }
    }

    /// Allows what ends at `node`, which has brought the machine to `state`, and goes on below it.
    fn visit<'a>(&mut self, state: &State, node: TrieNode<'a>, uses_cache: bool, found: &mut Found<'_, 'a>) {
        found.mask.allow(node.tokens());
        if node.is_leaf() {
            return;
        }
        if !found.leaving.follow.is_empty() && self.machine.accepts(self.store, self.arena, state) {
            found.leaving.nodes.push(node);
        }
        self.below(state, node, uses_cache, found);
    }

    /// Allows the tokens below `node` from inside a key or a string, for each of its alternatives in turn.
    fn string<'a>(&mut self, whole: &Thread, string: InString, node: TrieNode<'a>, found: &mut Found<'_, 'a>) {
        let (machine, json) = (self.machine, self.machine.json.view());
        let (moves, is_raw) = (machine.moves(whole), machine.is_in_markup(&whole.json));
        let (encoding, follow) = match (is_raw, whole.is_single_quoted) {
            (true, _) => (Encoding::Utf8, moves.first),
            (false, false) => (Encoding::Json, QUOTE),
            (false, true) => (Encoding::SingleQuoted, SINGLE_QUOTE),
        };
        for index in whole.json.threads.range() {
            let (thread, track) =
                (Thread { json: whole.json.with_thread(index), ..*whole }, self.store.json.threads[index]);
            // The cache knows nothing of the strings that are excluded or used. That matters only where all that begin
            // in some way can be.
            let may_be_taken = track.name.is_some()
                || string.seen.is_some()
                || (string.item_string.is_some() && whole.json.may_repeat_item);
            let automaton = json.names_and_automaton(&self.store.json, string.is_key, &track).1;
            let Some(automaton) = automaton.filter(|automaton| automaton.is_endless() || !may_be_taken) else {
                self.walk(&thread, node, ByteSet::ALL, true, found);
                continue;
            };
            // The tokens that end the string are read whole where its text matters. A last line break is no part of it,
            // but free text of enough characters is as good with one as without.
            let is_free = Some(automaton.dfa.identity()) == machine.free_strings && track.at.length >= automaton.min;
            let read_whole = match string.is_key || track.name.is_some() || whole.json.container.in_unique {
                true => follow,
                false if follow.contains(b'\n') && !is_free => follow.without(LINE_BREAK),
                false => ByteSet::EMPTY,
            };
            let (reader, at) = (Reader { automaton, encoding }, ReaderState { at: track.at, decoder: string.decoder });
            if !read_whole.is_empty() {
                let exits = found.mask.allow_inside(reader, at, node, read_whole);
                if !exits.is_empty() {
                    self.walk(&thread, exits.whole(node), ByteSet::ALL, false, found);
                }
            }
            if read_whole != follow {
                self.cross(&thread, reader, at, node, follow.without(read_whole), found);
            }
            if encoding == Encoding::Json {
                self.walk(&thread, node, QUOTE, true, found);
            }
            for one in moves.all.iter().filter(|_| reader.accepts(at)) {
                if let Some(closing) = self.make(&thread, one) {
                    self.walk(&closing, node, ByteSet::ALL, true, found);
                }
            }
        }
    }

    /// Allows the tokens that stay inside the string of `thread`, and those that end it with a byte of `follow`. What
    /// the string holds must not matter to what comes after it.
    fn cross<'a>(
        &mut self,
        thread: &Thread,
        reader: Reader<'_>,
        at: ReaderState,
        node: TrieNode<'a>,
        follow: ByteSet,
        found: &mut Found<'_, 'a>,
    ) {
        for rests in found.mask.allow_inside_with_crossings(reader, at, node, follow) {
            let Some(json) = self.machine.json.view().end_some_string(self.store, &thread.json, false) else { return };
            let ended = Thread { json, is_after_break: false, is_single_quoted: false, ..*thread };
            let moves =
                if thread.is_single_quoted { &self.machine.table.in_single_quotes } else { self.machine.moves(thread) };
            if let Some(closer) = moves.all.first() {
                self.walk(&Thread { piece: closer.piece, ..ended }, rests, follow, true, found);
            } else if let Some(after_quote) = rests.child(b'"') {
                self.arena.threads.push(ended);
                self.visit(&State(Span::only(self.arena.threads.len() - 1)), after_quote, true, found);
            }
        }
    }
}
