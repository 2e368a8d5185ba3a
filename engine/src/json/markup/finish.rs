//! The endings of a markup's state, which are those of the JSON machine written in the markup; the signatures under
//! which they are remembered; and a bound on their length.

use super::table::{END, Move, Piece};
use super::{Arena, MAX_REPEATED_KEY, MarkupMachine, Run, State, Thread};
use crate::automata::decode::{Decoded, Decoder};
use crate::automata::ending_bound::{EndingBound, SoleLexeme};
use crate::automata::reader::{Encoding, ReaderState};
use crate::json::program::Program;
use crate::json::state::{InString, Phase};
use crate::json::{Signature, Signatures, Store, Subject};
use crate::source::markup::{GAP, KEY, PAD};
use crate::util::bits;

/// The units of [work](crate::util::work) that writing a byte of JSON or a delimiter counts as.
const WORK_PER_PART: usize = 4;

/// The parts of an ending, each with whether it is a delimiter. None is empty.
type Parts = Vec<(Vec<u8>, bool)>;

fn append(parts: &mut Parts, text: Vec<u8>, is_delimiter: bool) {
    match parts.last_mut() {
        Some(last) if last.1 == is_delimiter => last.0.extend(text),
        _ => parts.extend((!text.is_empty()).then_some((text, is_delimiter))),
    }
}

impl Run<'_> {
    /// A short ending.
    pub fn finish(&mut self, state: &State) -> Parts {
        let endings =
            state.0.range().filter_map(|index| self.try_out(|run| run.finish_thread(run.arena.threads[index])));
        endings.min_by_key(|parts| parts.iter().map(|part| part.0.len()).sum::<usize>()).unwrap_or_default()
    }

    fn finish_thread(&mut self, mut thread: Thread) -> Option<Parts> {
        let (machine, mut parts) = (self.machine, Vec::new());
        let json = self.with_text(&thread, |store| machine.json.view().finish(store, &thread.json));
        let mut rest = &json[..];
        loop {
            self.store.work.charge(WORK_PER_PART);
            append(&mut parts, self.finish_delimiter(&mut thread), true);
            let mut out = Vec::new();
            let length = match (thread.json.phase, rest) {
                (Phase::Done, _) => return Some(parts),
                (_, []) => return None,
                (Phase::String(InString { decoder: Decoder::Idle, .. }), [b'"' | b'\'', ..])
                    if thread.is_single_quoted =>
                {
                    0
                }
                _ if !machine.is_in_markup(&thread.json) => 1,
                (Phase::String(_), [b'\\', ..]) => unescape(rest, &mut out)?,
                (Phase::String(_), [b'"', ..]) | (Phase::Gap { .. }, _) => 0,
                (Phase::Number(numeral), [byte, ..]) => numeral.next(*byte).is_some().into(),
                _ => 1,
            };
            if length == 0 {
                let one;
                (one, rest) = machine.moves(&thread).all.iter().find_map(|one| Some((one, after_move(one, rest)?)))?;
                thread = self.make(&thread, one)?;
            } else {
                out.extend((length == 1).then_some(rest[0]));
                append(&mut parts, out, false);
                (thread, rest) = (self.pass(&thread, &rest[..length])?, &rest[length..]);
            }
        }
    }

    /// Reads and returns the rest of the delimiter that the thread is in.
    fn finish_delimiter(&self, thread: &mut Thread) -> Vec<u8> {
        let (MarkupMachine { json, table, gap, .. }, mut out) = (self.machine, Vec::new());
        loop {
            let at = std::mem::take(&mut thread.within);
            match table.rest(thread.piece)[0] {
                END => return out,
                GAP => gap.finish(ReaderState { at, decoder: Decoder::Idle }, &json.alphabet, &mut out),
                PAD => out.push(b'\n'),
                KEY => {
                    let key = self.arena.key(thread);
                    out.extend(&key[at.length as usize..]);
                    thread.keys.end -= key.len() as u32 + 1;
                }
                byte => out.push(byte),
            }
            thread.piece = table.after(thread.piece);
        }
    }
}

/// What is left of `json` after a move, if it begins with that. The style may have put whitespace between its tokens.
fn after_move<'j>(one: &Move, json: &'j [u8]) -> Option<&'j [u8]> {
    one.json.bytes().try_fold(json, |rest, byte| rest.trim_ascii_start().strip_prefix(&[byte]))
}

/// Appends the character whose escape `json` begins with, and gives the length of that escape.
fn unescape(json: &[u8], out: &mut Vec<u8>) -> Option<usize> {
    let mut decoder = Decoder::Idle;
    for (length, &byte) in (1..).zip(json) {
        match decoder.json(byte)? {
            Decoded::Partial(partial) => decoder = partial,
            Decoded::Char(char) => {
                Decoder::Idle.finish_utf8(char, out);
                return Some(length);
            }
        }
    }
    None
}

impl MarkupMachine {
    pub fn signature(
        &self,
        store: &Store,
        arena: &Arena,
        state: &State,
        signatures: &mut Signatures,
    ) -> Option<Signature> {
        signatures.intern(Subject::Markup, &mut |signatures| {
            for thread in arena.threads(state) {
                let text = &arena.bytes[thread.text.range()];
                let json = self.json.view().signature_within(&store.json, text, &thread.json, signatures)?;
                let within = match self.table.rest(thread.piece)[0] {
                    GAP => self.gap.automaton().state_number(thread.within),
                    _ => thread.within.length.into(),
                };
                let flags = u64::from(thread.is_after_break) | u64::from(thread.is_single_quoted) << 1;
                signatures.words.extend([json.into(), thread.piece.0.into(), within, flags]);
                if self.table.item_key.is_some() {
                    let is_key = matches!(thread.json.phase, Phase::String(string) if string.is_key);
                    let key = if is_key { &text[thread.json.start as usize..] } else { &[] };
                    signatures
                        .words
                        .extend(arena.bytes[thread.keys.range()].iter().chain(key).map(|&it| u64::from(it)));
                    signatures.words.push(u64::MAX);
                }
            }
            Some(())
        })
    }

    pub fn ending_bound(&self) -> EndingBound {
        let (mut json, program) = (self.json.ending_bound(), &*self.json.program);
        if self.table.has_python_literals {
            // Between single quotes, a quote takes two bytes.
            json = json.zip(json, u64::saturating_add);
        }
        let names = program.objects.iter().flat_map(|it| (0..it.names.len()).map(|rank| it.names.name(rank).len()));
        let key = names.fold(MAX_REPEATED_KEY as usize * char::MAX_LEN_UTF8, usize::max);
        let widest = self.table.widest(self.gap.reader().longest_ending(0, &self.json.alphabet), key as u64);
        // A move opens its container ahead of the text.
        let fixed = json.fixed.saturating_add(json.per_level);
        if self.table.is_nested {
            // There is at most one delimiter for each byte of JSON, and any byte of a token may open a container.
            let json = EndingBound { fixed: fixed.saturating_add(2), per_further_byte: json.per_level, ..json };
            let factor = widest + 1;
            let [fixed, per_level, per_used_byte, per_item_cost, per_further_byte] = [factor; 5];
            return json.zip(
                EndingBound { fixed, per_level, per_used_byte, per_item_cost, per_further_byte },
                u64::saturating_mul,
            );
        }
        let shapes = program.nodes[Program::ROOT as usize].objects.iter().map(|&it| &program.objects[it as usize]);
        let owed = shapes.map(|shape| {
            let conditions = shape.diagram.as_ref().map_or(0, |diagram| diagram.layers.len());
            (bits::ones(&shape.required).count() + conditions) as u64 + u64::from(shape.min)
        });
        // A member has three delimiters, and one that is not owed may be begun.
        EndingBound { fixed: fixed.saturating_add((3 * owed.max().unwrap_or(0) + 4) * widest), ..json }
    }

    /// The string that the only thread is in, if that alone decides its ending.
    pub fn sole_lexeme(&self, store: &Store, arena: &Arena, state: &State) -> Option<SoleLexeme<'_>> {
        let [Thread { json, piece: Piece::NONE, is_single_quoted: false, .. }] = arena.threads(state) else {
            return None;
        };
        matches!(json.phase, Phase::String(string) if !string.is_key).then_some(())?;
        let mut lexeme = self.json.view().sole_lexeme(store, json)?;
        if self.is_in_markup(json) {
            (lexeme.reader.encoding, lexeme.follow) = (Encoding::Utf8, self.table.after_string.first);
        }
        Some(lexeme)
    }
}
