//! *Signatures*: numbers that are equal for states with the same future.
//!
//! Two states with the same signature have the same ending, and each byte takes both to states with the same signature
//! again. So the signatures that one output meets are the states of a lazily built DFA. Unlike a
//! [mask key](super::scan), a signature covers the whole stack, since an ending does.
//!
//! A state whose ending depends on the text, as under `uniqueItems`, has no signature.

use rustc_hash::FxHashMap;

use super::object::{Member, ObjectShape};
use super::state::{Arena, Container, Expect, Kind, Phase, State};
use super::{Json, Store};
use crate::automata::names::NameCursor;

pub(crate) type Signature = u32;

/// A signature holds a bit for each key that an object names. Past this many words, an object has no signatures: those
/// along one ending would take memory in the square of its size.
const MAX_PROGRESS_WORDS: usize = 128;

/// What a list of words describes. It is the list's last word.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    Text,
    Json,
    JsonContainer,
    Markup,
    Grammar,
    GrammarContext,
}

/// The signatures that one output has met. Each stands for a list of words, which may hold other signatures.
#[derive(Clone, Default)]
pub(crate) struct Signatures {
    by_words: FxHashMap<Box<[u64]>, Signature>,
    /// The lists that are being written, innermost last.
    pub words: Vec<u64>,
    /// The signatures of the arena's containers, as far as those are part of the output and not of a trial. The outer
    /// `None` is one that has not been worked out.
    containers: Vec<Option<Option<Signature>>>,
    heap_bytes: usize,
}

impl Signatures {
    /// The signature of the words that `write` appends, or `None` if it gives up.
    pub fn intern(&mut self, subject: Subject, write: &mut dyn FnMut(&mut Self) -> Option<()>) -> Option<Signature> {
        let start = self.words.len();
        let signature = write(self).map(|()| {
            self.words.push(subject as u64);
            let (words, fresh) = (&self.words[start..], self.by_words.len() as Signature);
            self.by_words.get(words).copied().unwrap_or_else(|| {
                self.heap_bytes += size_of_val(words) + 48;
                self.by_words.insert(words.into(), fresh);
                fresh
            })
        });
        self.words.truncate(start);
        signature
    }

    /// Notes that all that `store` holds is part of the output. Call it after the output has grown or shrunk.
    pub fn follow(&mut self, store: &Store) {
        self.containers.resize(store.json.containers.len(), None);
    }

    pub fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }
}

impl Json<'_> {
    pub fn signature(self, store: &Store, state: &State, signatures: &mut Signatures) -> Option<Signature> {
        self.signature_within(&store.json, &store.text, state, signatures)
    }

    /// [`Self::signature`], for a state whose `text` is not that of the store.
    pub(super) fn signature_within(
        self,
        arena: &Arena,
        text: &[u8],
        state: &State,
        signatures: &mut Signatures,
    ) -> Option<Signature> {
        let outer = self.outer_signature(arena, &state.container, signatures)?;
        signatures.intern(Subject::Json, &mut |Signatures { words, .. }| {
            self.write_phase(arena, text, state, words)?;
            self.write_container(arena, &state.container, outer, words)
        })
    }

    /// The signature of the containers around this one.
    fn outer_signature(self, arena: &Arena, container: &Container, signatures: &mut Signatures) -> Option<Signature> {
        let (mut unknown, mut inner) = (smallvec::SmallVec::<[u32; 8]>::new(), container);
        let mut signature = loop {
            if inner.kind == Kind::Document {
                break Some(0);
            }
            if let Some(&Some(known)) = signatures.containers.get(inner.parent as usize) {
                break known;
            }
            unknown.push(inner.parent);
            inner = &arena.containers[inner.parent as usize];
        };
        for &index in unknown.iter().rev() {
            signature = signature.and_then(|outer| {
                signatures.intern(Subject::JsonContainer, &mut |Signatures { words, .. }| {
                    self.write_container(arena, &arena.containers[index as usize], outer, words)
                })
            });
            if let Some(known) = signatures.containers.get_mut(index as usize) {
                *known = Some(signature);
            }
        }
        signature
    }

    fn write_phase(self, arena: &Arena, text: &[u8], state: &State, words: &mut Vec<u64>) -> Option<()> {
        let threads = || &arena.threads[state.threads.range()];
        // A string that no earlier item holds makes its item new, whatever else that has.
        let is_in_new_string = matches!(state.phase, Phase::String(string) if string.item_string.is_none());
        (!state.may_repeat_item || is_in_new_string).then_some(())?;
        match state.phase {
            Phase::Done => {
                words.push(0);
                return Some(());
            }
            Phase::Gap { expect, kind, space } => {
                (expect != Expect::Key || state.container.seen.is_none()).then_some(())?;
                words.extend([1, expect as u64, kind as u64, self.gaps.get(kind).automaton().state_number(space)]);
                return Some(());
            }
            Phase::Literal { word, read } => words.extend([2, word.into(), read.into()]),
            Phase::Number(numeral) => {
                let numbers = || threads().iter().map(|thread| self.number(thread));
                (!numbers().any(|number| number.may_overflow(numeral))).then_some(())?;
                let digits_matter = numbers().any(|number| number.is_constrained());
                let text = if digits_matter { &text[state.start as usize..] } else { &[] };
                words.extend([3, numeral.part as u64, numeral.digits.into(), text.len() as u64]);
                words.extend(text.iter().map(|&byte| u64::from(byte)));
            }
            Phase::String(string) => {
                string.seen.is_none().then_some(())?;
                words.extend([4, string.is_key.into(), string.decoder.number()]);
            }
        }
        words.push(threads().len() as u64);
        for thread in threads() {
            let mut owner = thread.owner;
            if let Phase::String(string) = state.phase {
                owner -= if string.is_key { state.container.frames.start } else { 0 };
                let automaton = self.names_and_automaton(arena, string.is_key, thread).1;
                words.push(automaton.map_or(0, |automaton| automaton.state_number(thread.at)));
                words.push(NameCursor::number(thread.name).into());
            }
            words.push(u64::from(owner) << 32 | u64::from(thread.track));
        }
        Some(())
    }

    fn write_container(self, arena: &Arena, container: &Container, outer: u32, words: &mut Vec<u64>) -> Option<()> {
        let has_keys = container.kind == Kind::Object && container.seen.is_some();
        words.extend([outer.into(), container.kind as u64, has_keys.into(), container.unique.into()]);
        for frame in &arena.frames[container.frames.range()] {
            words.push(u64::from(frame.shape) << 32 | u64::from(frame.waiting));
            match container.kind {
                // A grammar can hold several programs. The guide keeps them alive, so an address names one.
                Kind::Document => words.push(std::ptr::from_ref(self.program).addr() as u64),
                Kind::Array => {
                    let (shape, at) = (&self.program.arrays[frame.shape as usize], frame.array_state(container));
                    (!shape.repeats && (!shape.unique || shape.automaton.accepts(at))).then_some(())?;
                    words.push(shape.automaton.state_number(at));
                }
                Kind::Object => {
                    let shape = &self.program.objects[frame.shape as usize];
                    (shape.progress_words() <= MAX_PROGRESS_WORDS).then_some(())?;
                    (!may_need_unnamed_key(shape, container.count)).then_some(())?;
                    let count = if shape.max == u32::MAX { container.count.min(shape.min) } else { container.count };
                    words.push(u64::from(frame.at) << 32 | u64::from(count));
                    words.extend(frame.progress(shape, &arena.words, container.count).words);
                }
            }
        }
        Some(())
    }
}

/// Whether an ending may have to add a key that the schema does not name, which has to differ from those written. An
/// object's first key has none to differ from.
fn may_need_unnamed_key(shape: &ObjectShape, count: u32) -> bool {
    let mut layers = shape.diagram.iter().flat_map(|diagram| &diagram.layers);
    !shape.closed
        && !shape.automata.is_empty()
        && (shape.min > count.max(1) || layers.any(|layer| matches!(layer.member, Member::Other(_))))
}
