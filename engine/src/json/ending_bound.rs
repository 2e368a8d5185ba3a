//! How long the ending of any JSON state can be: the most that each open container can still owe, and the rest of one
//! key and one value.

use rustc_hash::FxHashMap;

use super::array::ArrayShape;
use super::gaps::GapKind;
use super::object::{Member, ObjectShape};
use super::program::{IMPOSSIBLE, Node, NodeId};
use super::scan::digits_reader;
use super::state::{InString, Kind, Phase, State, Thread};
use super::{Json, Store};
use crate::automata::ending_bound::{EndingBound, LONGEST_ESCAPE, PathWeights, SoleLexeme};
use crate::automata::length_bounded::LengthBoundedDfa;
use crate::automata::names::Names;
use crate::automata::number::DIGITS;
use crate::automata::reader::{Encoding, Reader, ReaderState};
use crate::util::bits::{self, ByteSet};

/// The shortest values of nodes are written out to be measured, up to this many bytes in all. The rest are estimated.
const MAX_MEASURED_BYTES: u64 = 1 << 20;

/// Works out the [`EndingBound`] of one program.
struct Analysis<'a> {
    json: Json<'a>,
    /// The most whitespace that the style demands between two JSON tokens.
    gap: u64,
    /// The length of each node's shortest value, where it has been measured.
    shortest: Vec<Option<u64>>,
    measured_bytes: u64,
    /// The longest of each set of names, by its address. Many nodes may share one set.
    longest_names: FxHashMap<usize, u64>,
    longest_key: u64,
    /// The most items or keys in one container that an ending may have to make differ from earlier ones.
    distinct: u64,
}

impl<'a> Json<'a> {
    pub fn ending_bound(self) -> EndingBound {
        let program = self.program;
        let gaps = [GapKind::AfterSeparator, GapKind::Elsewhere].map(|kind| self.gaps.get(kind).reader());
        let demanded = |gap: Reader<'_>| u64::from(gap.automaton.min) + u64::from(gap.automaton.dfa.farthest());
        let mut analysis = Analysis {
            json: self,
            gap: demanded(gaps[0]).max(demanded(gaps[1])),
            shortest: vec![None; program.nodes.len()],
            measured_bytes: 0,
            longest_names: FxHashMap::default(),
            longest_key: 0,
            distinct: 0,
        };
        let (mut edges, mut longest_value) = (vec![Vec::new(); program.nodes.len()], 0);
        for (node, edges) in program.nodes.iter().zip(&mut edges) {
            longest_value = analysis.longest_scalar(node).max(longest_value);
            node.objects.iter().for_each(|&shape| analysis.object(&program.objects[shape as usize], edges));
            node.arrays.iter().for_each(|&shape| analysis.array(&program.arrays[shape as usize], edges));
        }
        let paths = PathWeights::new(&edges);
        // A comma promises one more member, whose value may be one more container.
        let member = analysis.longest_key + longest_value + 4 * analysis.gap + 2;
        let plain = paths.acyclic.saturating_add(paths.cyclic_max).saturating_add(member);
        // A value that has to be new follows an earlier one for some way, and then ends as any other could.
        let distinct = analysis.distinct;
        EndingBound {
            fixed: plain.saturating_mul(distinct.saturating_mul(distinct).saturating_add(1)),
            per_level: paths.cyclic_max,
            per_used_byte: distinct,
            ..EndingBound::default()
        }
    }

    /// The string or number that `state` is in, if its alternatives cannot be told apart before it ends.
    pub fn sole_lexeme(self, store: &Store, state: &State) -> Option<SoleLexeme<'a>> {
        let threads = || store.json.threads[state.threads.range()].iter();
        match state.phase {
            Phase::String(InString { decoder, is_key, seen: None, item_string }) => {
                (item_string.is_none() || !state.may_repeat_item).then_some(())?;
                let track = |thread: &Thread| {
                    let automaton = self.names_and_automaton(&store.json, is_key, thread).1?;
                    thread.name.is_none().then_some((automaton, thread.at))
                };
                let (automaton, at) = track(threads().next()?)?;
                let language = |it: &LengthBoundedDfa| (it.dfa.identity(), it.min, it.max);
                let is_same = |thread| track(thread).is_some_and(|other| language(other.0) == language(automaton));
                let (reader, state) = (Reader { automaton, encoding: Encoding::Json }, ReaderState { at, decoder });
                threads().all(is_same).then(|| reader.sole_lexeme(state, ByteSet::of(b"\""), self.alphabet))
            }
            Phase::Number(_) if !state.may_repeat_item && state.container.kind != Kind::Document => {
                let number = self.number(threads().next()?);
                let (rest, follow) = (number.longest_ending(), ByteSet::ALL.without(DIGITS));
                let (reader, state) = (digits_reader(), ReaderState::default());
                let is_same = |thread| self.number(thread).identity() == number.identity();
                threads().all(is_same).then_some(SoleLexeme { reader, state, follow, extra: rest, replaced: rest })
            }
            _ => None,
        }
    }
}

impl Analysis<'_> {
    /// The most bytes that finish a literal, a number or a string of `node`, from before its first.
    fn longest_scalar(&mut self, node: &Node) -> u64 {
        let numbers = node.numbers.iter().map(|number| number.longest_ending());
        let string =
            node.strings.as_ref().map(|strings| self.longest_string(&strings.names, &mut strings.automata.iter()));
        numbers.chain(string).fold("false".len() as u64, u64::max)
    }

    /// The most bytes that finish one of the names, or a string of the automata that is none of them, with both quotes.
    fn longest_string(&mut self, names: &Names, automata: &mut dyn Iterator<Item = &LengthBoundedDfa>) -> u64 {
        let json = self.json;
        let name = *self
            .longest_names
            .entry(std::ptr::from_ref(names).addr())
            .or_insert_with(|| (0..names.len()).map(|rank| json.spelt_len(names.name(rank))).max().unwrap_or(0));
        let other = automata.map(|automaton| {
            let ending = Reader { automaton, encoding: Encoding::Json }.longest_ending(0, json.alphabet);
            // To avoid the names, an ending may follow one to its end. Free text can leave them with one character.
            ending + if automaton.dfa.is_any() { 0 } else { name }
        });
        other.fold(name, u64::max) + LONGEST_ESCAPE + 2
    }

    /// The bytes of the value that an ending writes for `node`.
    fn shortest_value(&mut self, node: NodeId) -> u64 {
        let cost = self.json.program.costs[node as usize];
        *self.shortest[node as usize].get_or_insert_with(|| match cost {
            IMPOSSIBLE => 0,
            _ if self.measured_bytes.saturating_add(cost) > MAX_MEASURED_BYTES => {
                cost.saturating_mul(LONGEST_ESCAPE + 2 * self.gap)
            }
            _ => {
                self.measured_bytes += cost;
                let store = &mut Store::default();
                let start = self.json.start_at(store, node);
                self.json.finish(store, &start).len() as u64
            }
        })
    }

    /// Adds an edge to each node that a member can have, with the most that the object can owe after that member.
    fn object(&mut self, shape: &ObjectShape, edges: &mut Vec<(NodeId, u64)>) {
        let automata = if shape.closed { &[][..] } else { &shape.automata };
        let longest_key = self.longest_string(&shape.names, &mut automata.iter().map(|automaton| &automaton.0));
        self.longest_key = self.longest_key.max(longest_key);
        let mut member_bytes = |member: Member| {
            let key = match member {
                Member::Named(rank) => self.json.spelt_len(shape.names.name(rank as usize)) + 2,
                Member::Other(_) => longest_key,
            };
            let value = shape.cases(member).nodes.iter().map(|&node| self.shortest_value(node)).max().unwrap_or(0);
            value.saturating_add(key + 4 * self.gap + 2)
        };
        let layers = shape.diagram.as_ref().map_or(&[][..], |diagram| &diagram.layers);
        let required = bits::ones(&shape.required).map(|rank| Member::Named(rank as u32));
        let needed = required.chain(layers.iter().map(|layer| layer.member));
        let mut owed = needed.map(&mut member_bytes).fold(0, u64::saturating_add);
        if shape.min > 0 {
            let filler = shape.members().map(member_bytes).max().unwrap_or(0);
            owed = owed.saturating_add(filler.saturating_mul(shape.min.into()));
        }
        if automata.iter().any(|automaton| !automaton.0.dfa.is_any()) {
            self.distinct = self.distinct.max(u64::from(shape.min) + layers.len() as u64).max(1);
        }
        let members = shape.members().filter(|member| !shape.closed || matches!(member, Member::Named(_)));
        self.add_edges(&mut members.flat_map(|member| shape.cases(member).nodes.iter().copied()), owed, edges);
    }

    /// Like [`Self::object`], for an array.
    fn array(&mut self, shape: &ArrayShape, edges: &mut Vec<(NodeId, u64)>) {
        let LengthBoundedDfa { dfa, min, .. } = &shape.automaton;
        // An ending takes the cheapest items, not the fewest, so it may pass through every state.
        let states = if dfa.farthest() == 0 { 0 } else { dfa.state_count() as u64 };
        let items = u64::from(*min) + states + if shape.repeats { 2 } else { 0 };
        let item = shape.cases.iter().filter(|_| items > 0).map(|&node| self.shortest_value(node)).max().unwrap_or(0);
        if shape.unique || shape.repeats {
            self.distinct = self.distinct.max(items).max(1);
        }
        let owed = item.saturating_add(2 * self.gap + 1).saturating_mul(items);
        self.add_edges(&mut shape.cases.iter().copied(), owed, edges);
    }

    fn add_edges(&self, children: &mut dyn Iterator<Item = NodeId>, owed: u64, edges: &mut Vec<(NodeId, u64)>) {
        // Both brackets count, since a comma or a colon in the container around this one promises the opening one.
        let weight = owed.saturating_add(self.gap + 2);
        edges.extend(children.map(|child| (child, weight)));
    }
}

impl Json<'_> {
    /// An upper bound on the bytes in which an ending writes this name.
    fn spelt_len(self, name: &str) -> u64 {
        let bytes = |char: char| if self.needs_escape(char.into()) { LONGEST_ESCAPE } else { char.len_utf8() as u64 };
        name.chars().map(bytes).sum()
    }
}
