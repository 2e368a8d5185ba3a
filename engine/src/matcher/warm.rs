//! Computes the splits of a machine's lexemes, and fills a grammar's tables, with no output to follow.

use rustc_hash::FxHashSet;

use super::Machine;
use crate::automata::decode::Decoder;
use crate::automata::length_bounded::LengthBoundedState;
use crate::automata::reader::{Encoding, Reader, ReaderState};
use crate::json::JsonMachine;
use crate::mask::{MaskBuilder, TextDependence};
use crate::util::bits::ByteSet;

/// The most splits that warming computes for one constraint, and for one of a schema's strings.
const MAX_SPLITS: usize = 256;
const MAX_STRING_SPLITS: usize = 32;
/// The most [work](crate::util::work) that goes into the tables of one constraint.
const MAX_GRAMMAR_WORK: u64 = 4_000_000;

/// What is left to spend on one constraint.
struct Warming<'m, 'a> {
    mask: &'m MaskBuilder<'a>,
    splits: usize,
    grammar_work: u64,
    has_json: bool,
}

impl Machine {
    /// Does a bounded amount of the work that masks would otherwise do when they first need it. Returns whether it
    /// reads any JSON, whose whole masks only an output can lead to.
    pub fn warm(&self, mask: &MaskBuilder<'_>) -> bool {
        let mut warming = Warming { mask, splits: MAX_SPLITS, grammar_work: MAX_GRAMMAR_WORK, has_json: false };
        warming.machine(self, ByteSet::EMPTY);
        warming.has_json
    }
}

impl Warming<'_, '_> {
    /// A byte of `follow` can come after the machine.
    fn machine(&mut self, machine: &Machine, follow: ByteSet) {
        match machine {
            Machine::Text(lexeme, _) => {
                for state in self.states(lexeme.reader(), MAX_SPLITS) {
                    self.mask.exits(lexeme.reader(), state, self.mask.root(), ByteSet::EMPTY);
                }
            }
            Machine::Json(json) => self.strings(json),
            Machine::Markup(_) => self.has_json = true,
            Machine::Grammar(grammar) => {
                let spent = grammar.warm(self.mask.vocabulary(), self.mask.pool(), follow, self.grammar_work);
                self.grammar_work = self.grammar_work.saturating_sub(spent);
                grammar.nested_machines(follow).for_each(|(nested, follow)| self.machine(nested, follow));
            }
        }
    }

    fn strings(&mut self, json: &JsonMachine) {
        let (root, mut known) = (self.mask.root(), FxHashSet::default());
        let strings = json.view().program.nodes.iter().filter_map(|node| node.strings.as_deref());
        self.has_json = true;
        for automaton in strings.flat_map(|strings| &strings.automata) {
            if known.insert((automaton.dfa.identity(), automaton.min, automaton.max)) {
                let reader = Reader { automaton, encoding: Encoding::Json };
                for state in self.states(reader, MAX_STRING_SPLITS) {
                    let exits = self.mask.exits(reader, state, root, const { ByteSet::of(b"\"") });
                    if !exits.is_empty() {
                        exits.merged(root, reader.accepts(state), TextDependence::None);
                    }
                }
            }
        }
    }

    /// Up to `limit` states of a lexeme, from its start on, which are counted as spent.
    fn states(&mut self, reader: Reader<'_>, limit: usize) -> Vec<ReaderState> {
        let limit = limit.min(self.splits);
        let later = reader.automaton.first_states(self.mask.root().height(), limit);
        let states = [LengthBoundedState::default()].into_iter().chain(later).take(limit);
        let states: Vec<_> = states.map(|at| ReaderState { at, decoder: Decoder::Idle }).collect();
        self.splits -= states.len();
        states
    }
}
