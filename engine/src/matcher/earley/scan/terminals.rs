//! What a terminal does with the tokens below a trie node.
//!
//! A token that can end inside a terminal is allowed already, so only those that cannot are followed beyond it.

use super::Env;
use super::symbols::Outcome;
use super::tables::{Place, Tables};
use super::token_groups::NO_TOKENS;
use crate::automata::decode::lead_byte;
use crate::automata::dfa::{Dfa, StateId};
use crate::automata::reader::{Encoding, Reader, ReaderState};
use crate::mask::{self, Crossings, MachineExits, MaskBuilder, MaskCache, TokenSet};
use crate::matcher::earley::table::SymbolId;
use crate::util::bits::ByteSet;
use crate::vocabulary::trie::TrieNode;

/// A lexeme that takes more trie nodes than this is left to the compiler's cache, which has tables for that.
const MAX_WALKED_NODES: usize = 160;
/// A terminal whose texts are at most this long takes too few tokens for its stopping bytes to matter.
const MAX_SHORT_TERMINAL: u32 = 16;
/// The search for a terminal's stopping bytes gives up after this many states and terminals.
const MAX_SEARCHED: usize = 20_000;
const NON_ASCII: ByteSet = ByteSet::range(0x80, 0xFF);

/// A walk of the trie in step with a lexeme, which gives up after [`MAX_WALKED_NODES`].
struct Walk<'w> {
    reader: Reader<'w>,
    follow: ByteSet,
    stops: ByteSet,
    start: Place,
    nodes: usize,
    outcome: &'w mut Outcome,
}

impl Walk<'_> {
    /// Reads the tokens below `node`, and returns whether the lexeme stops at a stopping byte in one of them.
    fn below(&mut self, node: TrieNode<'_>, state: ReaderState) -> bool {
        let filter = if node.child_count() > 4 { self.reader.next_bytes(state) } else { ByteSet::ALL };
        // The bytes that the lexeme takes here, and those of them after which it stops in some token.
        let (mut taken, mut stopping) = (ByteSet::EMPTY, ByteSet::EMPTY);
        for (byte, child) in node.children(filter) {
            let Some(next) = self.reader.step(state, byte) else { continue };
            self.nodes += 1;
            if self.nodes > MAX_WALKED_NODES {
                return false;
            }
            taken.insert(byte);
            self.outcome.tokens.extend(child.tokens());
            if !child.is_leaf() && self.below(child, next) {
                stopping.insert(byte);
            }
        }
        if node.index() != self.start.node
            && self.reader.accepts(state)
            && node.has_child_in(self.follow.without(taken.without(stopping)))
        {
            self.outcome.exits.push(self.start.moved_to(node.index()));
        }
        !stopping.is_empty() || node.has_child_in(self.stops.without(taken))
    }
}

impl Tables {
    /// Fills `outcome`, which is empty, for a terminal that starts at a place.
    pub(super) fn match_terminal(&mut self, env: &mut Env<'_>, id: SymbolId, at: Place, outcome: &mut Outcome) {
        let terminal = env.grammar.terminal(id);
        if let Some(reader) = terminal.reader() {
            return self.match_text(env, id, reader, ReaderState::default(), at, outcome);
        }
        let Some(machine) = terminal.machine() else { return };
        let (mut words, mut cache) = (vec![0; env.vocabulary.mask_words()], MaskCache::default());
        let mut builder = MaskBuilder::new(env.vocabulary, env.pool, &mut cache, &mut words);
        let node = self.tries.node(builder.root(), at);
        let mut leaving = MachineExits { follow: env.follow_of(id), ..MachineExits::default() };
        env.store.try_out(|store| {
            let start = machine.start(store);
            machine.scan(store, &start, node, &mut builder, &mut leaving);
        });
        let MachineExits { follow, nodes, held } = leaving;
        let (own, others): (Vec<_>, Vec<_>) = nodes.into_iter().partition(|exit| exit.is_in_trie_of(node));
        outcome.exits.extend(own.iter().filter(|exit| exit.has_child_in(follow)).map(|exit| at.moved_to(exit.index())));
        let rests = mask::merged_rests(&others, follow).map(|rests| (rests, 0));
        drop(builder);
        outcome.exits.extend(held.into_iter().chain(rests).map(|(trie, node)| self.tries.add(&trie).moved_to(node)));
        self.add_set(&TokenSet::from_mask(&words), outcome);
    }

    /// Fills `outcome`, which is empty, for a terminal of text that is in `state` at a place.
    pub(super) fn match_text(
        &mut self,
        env: &mut Env<'_>,
        id: SymbolId,
        reader: Reader<'_>,
        state: ReaderState,
        at: Place,
        outcome: &mut Outcome,
    ) {
        let (follow, node) = (env.follow_of(id), self.tries.node(env.vocabulary.usable().root(), at));
        let stops = match reader.automaton.dfa.longest(Dfa::START) {
            ..=MAX_SHORT_TERMINAL => ByteSet::ALL,
            _ => *self.matches.stopping_bytes.entry(id).or_insert_with(|| env.stopping_bytes(reader, follow)),
        };
        let mut walk = Walk { reader, follow, stops, start: at, nodes: 0, outcome };
        walk.below(node, state);
        env.store.output.work.charge(walk.nodes / 4);
        if walk.nodes > MAX_WALKED_NODES {
            outcome.tokens.clear();
            outcome.exits.clear();
            let crossings = Crossings::shared(env.vocabulary, env.pool, reader, state, node, follow, stops);
            outcome.exits.extend(crossings.nodes.iter().map(|&node| at.moved_to(node)));
            outcome.exits.extend(crossings.rests.as_ref().map(|rests| self.tries.add(rests)));
            self.add_set(&crossings.inside, outcome);
        }
    }

    fn add_set(&mut self, set: &TokenSet, outcome: &mut Outcome) {
        outcome.tokens.extend(Some(self.groups.add_set(set)).filter(|&set| set != NO_TOKENS));
    }
}

impl Env<'_> {
    /// The *stopping bytes* of a lexeme: a superset of those that can be the first that it does not take, in a token
    /// that the grammar allows. Even where a name may touch another, `café` cannot cross the end of `[a-z]+`, unless
    /// letters alone can lead to a terminal that takes `é`.
    fn stopping_bytes(&self, reader: Reader<'_>, follow: ByteSet) -> ByteSet {
        let (dfa, mut budget) = (&reader.automaton.dfa, MAX_SEARCHED);
        let accepting = (0..dfa.state_count() as StateId).filter(|&state| dfa.accepts(state)).collect();
        // What a token can have between an earlier end of the lexeme and the byte at which it stops.
        let between = match explore(dfa, accepting, ByteSet::ALL, &mut budget) {
            Some((between, _)) if reader.encoding == Encoding::Utf8 => between,
            _ => return ByteSet::ALL,
        };
        if between.intersection(follow).is_empty() {
            return follow;
        }
        if !between.intersection(NON_ASCII.union(self.follow)).is_empty() {
            return ByteSet::ALL;
        }
        // Any terminal that can begin with such bytes is taken to come next, and so are those after it.
        let (mut starts, mut stops, mut searched) = (follow, follow, ByteSet::EMPTY);
        loop {
            let new = starts.intersection(between).without(searched);
            if new.is_empty() {
                return stops;
            }
            for (id, symbol) in (0..).zip(&self.grammar.table.symbols) {
                let Some(terminal) = symbol.terminal.as_ref().filter(|it| !it.first.intersection(new).is_empty())
                else {
                    continue;
                };
                let Some(reader) = terminal.reader().filter(|it| it.encoding == Encoding::Utf8) else {
                    return ByteSet::ALL;
                };
                let dfa = &reader.automaton.dfa;
                let first = dfa.edges(Dfa::START).iter().filter(|edge| bytes_of(edge.lo, edge.hi, new).1);
                let Some((bytes, can_end)) = explore(dfa, first.map(|it| it.to).collect(), between, &mut budget) else {
                    return ByteSet::ALL;
                };
                let after = if can_end { self.follow_of(id) } else { ByteSet::EMPTY };
                (starts, stops) = (starts.union(after), stops.union(bytes).union(after));
            }
            searched = searched.union(new);
        }
    }
}

/// The first bytes of the characters `lo..=hi`, and whether one of them is in `among`.
fn bytes_of(lo: u32, hi: u32, among: ByteSet) -> (ByteSet, bool) {
    let bytes = ByteSet::range(lead_byte(lo), lead_byte(hi));
    (bytes, !bytes.intersection(among).is_empty())
}

/// The first bytes of what can come next in the `pending` states and in those that `along` leads to, and whether one
/// of them accepts. `None` if that is more states than `budget` has left.
fn explore(dfa: &Dfa, mut pending: Vec<StateId>, along: ByteSet, budget: &mut usize) -> Option<(ByteSet, bool)> {
    *budget = budget.checked_sub(dfa.state_count()).filter(|_| !dfa.is_lazy())?;
    let (mut seen, mut all, mut can_end) = (vec![false; dfa.state_count()], ByteSet::EMPTY, false);
    while let Some(state) = pending.pop() {
        if !std::mem::replace(&mut seen[state as usize], true) {
            can_end |= dfa.accepts(state);
            for edge in dfa.edges(state) {
                let (bytes, is_along) = bytes_of(edge.lo, edge.hi, along);
                all = all.union(bytes);
                pending.extend(is_along.then_some(edge.to));
            }
        }
    }
    Some((all, can_end))
}
