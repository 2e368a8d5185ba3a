//! What each rest of a rule does with the tokens that get to it, for all guides of one grammar.
//!
//! The tokens that are partly read at some point of a mask are a [`Frontier`]. A [`Passage`] takes one through the rest
//! of a rule, or of a terminal, to the tokens that end on the way and the frontier of the others. Equal frontiers are
//! one, so the passages are the transitions of an automaton that reads the open rules, built as far as it is used.

use std::ops::Deref;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Env;
use super::symbols::{Matches, Outcome};
use super::token_groups::{NO_SET, SetId, TokenGroups};
use crate::automata::decode::Decoder;
use crate::automata::dfa::StateId;
use crate::automata::reader::ReaderState;
use crate::matcher::earley::adjacency::ClassId;
use crate::matcher::earley::table::{DotId, SymbolId, Table};
use crate::util::bits::ByteSet;
use crate::util::memo::Identity;
use crate::util::memory::{ALLOCATION_BYTES, Charge};
use crate::util::sort::CompactSort;
use crate::vocabulary::trie::{Trie, TrieNode};

/// The class of a place at which any terminal may start.
const NO_CLASS: ClassId = ClassId::MAX;

/// The tokens below one trie node, right after a terminal of some [class](crate::matcher::earley::adjacency).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Place {
    /// Zero for the vocabulary's trie, or else one more than its index in [`Tries`].
    trie: u32,
    pub node: u32,
    class: ClassId,
}

/// The tries into which the rests of tokens have been merged.
#[derive(Default)]
pub(super) struct Tries {
    all: Vec<Arc<Trie>>,
    numbers: FxHashMap<(Identity, u32), u32>,
    bytes: usize,
}

pub(super) type FrontierId = u32;

/// The frontier with no tokens.
pub(super) const NO_FRONTIER: FrontierId = 0;
/// The frontier of all tokens, with none of their bytes read.
pub(super) const ALL_TOKENS: FrontierId = 1;

/// Tokens that are partly read, as the places that they have got to.
pub(super) struct Frontier {
    /// In order.
    pub places: Arc<[Place]>,
    /// The bytes that they go on with.
    pub bytes: ByteSet,
    /// The most bytes that one of them has left.
    pub height: u32,
}

/// The rest of a rule, and the tokens that get to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub dot: DotId,
    pub count: u32,
    pub from: FrontierId,
}

/// The rest of a terminal of text, as far as a token can tell, and the tokens that get to it.
#[derive(PartialEq, Eq, Hash)]
struct InsideKey {
    terminal: SymbolId,
    state: StateId,
    decoder: Decoder,
    window: (u32, u32),
    from: FrontierId,
}

/// What becomes of the tokens of a frontier in the rest of a rule or of a terminal.
#[derive(Clone, Copy)]
pub(super) struct Passage {
    /// The tokens that end in it.
    pub sets: [SetId; 2],
    /// The tokens that go on after it, but for those that skip it because it may be empty.
    pub next: FrontierId,
    /// Whether working that out was given up, so that the tokens have to be read one by one.
    pub is_unanswered: bool,
}

#[derive(Default)]
pub(super) struct Tables {
    passages: FxHashMap<Key, Passage>,
    from_inside: FxHashMap<InsideKey, Passage>,
    frontiers: Vec<Frontier>,
    frontier_ids: FxHashMap<Arc<[Place]>, FrontierId>,
    frontier_bytes: usize,
    pub tries: Tries,
    pub groups: TokenGroups,
    pub matches: Matches,
    /// Tells these tables from those that take their place. `None` until they are first written.
    pub identity: Option<Identity>,
    /// The [`Env::follow`] that they hold for. A machine has one place in its constraint, so that is always the same.
    pub follow: ByteSet,
    pub charge: Charge,
}

/// The tables, and whether what they lack can be added.
pub(super) enum Access<'t> {
    Read(&'t Tables),
    Write(&'t mut Tables),
}

impl Place {
    /// A node of the vocabulary's trie.
    pub fn at(node: u32) -> Self {
        Self { trie: 0, node, class: NO_CLASS }
    }

    pub fn class(self) -> Option<ClassId> {
        (self.class != NO_CLASS).then_some(self.class)
    }

    pub fn with_class(self, class: Option<ClassId>) -> Self {
        Self { class: class.unwrap_or(NO_CLASS), ..self }
    }

    /// Another node of the same trie, at which any terminal may start.
    pub fn moved_to(self, node: u32) -> Self {
        Self { node, class: NO_CLASS, ..self }
    }
}

impl Tries {
    /// The trie of `place`, unless that is the vocabulary's.
    #[inline]
    pub fn shared(&self, place: Place) -> Option<&Arc<Trie>> {
        self.all.get((place.trie as usize).wrapping_sub(1))
    }

    #[inline]
    pub fn node<'t>(&'t self, root: TrieNode<'t>, place: Place) -> TrieNode<'t> {
        self.shared(place).map_or(root, |trie| trie.root()).at(place.node)
    }

    /// The root of `trie`, which is added if it is new.
    pub fn add(&mut self, trie: &Arc<Trie>) -> Place {
        let number = *self.numbers.entry(trie.root().key()).or_insert_with(|| {
            self.bytes += trie.heap_bytes() + 8 * ALLOCATION_BYTES;
            self.all.push(trie.clone());
            self.all.len() as u32
        });
        Place { trie: number, ..Place::at(0) }
    }
}

/// The memory of a map, without what its keys and values refer to.
pub(super) fn map_bytes<K, V>(map: &FxHashMap<K, V>) -> usize {
    map.capacity() * (size_of::<(K, V)>() + 1) * 8 / 7
}

impl Tables {
    /// Makes new tables ready for use.
    pub fn initialise(&mut self, env: &Env<'_>) {
        (self.identity, self.follow) = (Some(Identity::fresh()), env.follow);
        self.frontier_of(env, &[]);
        self.frontier_of(env, &[Place::at(0)]);
    }

    pub fn bytes(&self) -> usize {
        let maps = map_bytes(&self.passages) + map_bytes(&self.from_inside) + map_bytes(&self.frontier_ids);
        let frontiers = self.frontiers.capacity() * size_of::<Frontier>() + self.frontier_bytes;
        maps + frontiers + self.tries.bytes + self.groups.bytes() + self.matches.bytes()
    }

    #[inline]
    pub fn frontier(&self, id: FrontierId) -> &Frontier {
        &self.frontiers[id as usize]
    }

    /// The frontier with these places, which are in order.
    fn frontier_of(&mut self, env: &Env<'_>, places: &[Place]) -> FrontierId {
        if let Some(&known) = self.frontier_ids.get(places) {
            return known;
        }
        let mut frontier = Frontier { places: places.into(), bytes: ByteSet::EMPTY, height: 0 };
        for node in places.iter().map(|&place| self.tries.node(env.vocabulary.usable().root(), place)) {
            node.children(ByteSet::ALL).for_each(|(byte, _)| frontier.bytes.insert(byte));
            frontier.height = frontier.height.max(node.height());
        }
        self.frontier_bytes += size_of_val(places) + 2 * ALLOCATION_BYTES;
        self.frontier_ids.insert(frontier.places.clone(), self.frontiers.len() as FrontierId);
        self.frontiers.push(frontier);
        self.frontiers.len() as FrontierId - 1
    }

    fn passage_of(&mut self, env: &mut Env<'_>, Outcome { mut tokens, mut exits }: Outcome) -> Passage {
        exits.compact_sort();
        exits.dedup();
        let sets = self.groups.sets_of(&mut tokens, env.vocabulary.mask_words(), &mut env.store.output.work);
        Passage { sets, next: self.frontier_of(env, &exits), is_unanswered: false }
    }

    fn add_passage(&mut self, env: &mut Env<'_>, key: Key) -> Option<Passage> {
        let places = self.frontier(key.from).places.clone();
        let outcome = if key.dot == Table::AFTER {
            let exits = places.iter().map(|place| place.with_class(Some(key.count))).collect();
            Some(Outcome { tokens: Vec::new(), exits })
        } else {
            self.match_rest(env, key.dot, key.count, &places)
        };
        (!env.store.output.work.is_over_limit()).then_some(())?;
        let unanswered = Passage { sets: [NO_SET; 2], next: NO_FRONTIER, is_unanswered: true };
        let passage = outcome.map_or(unanswered, |outcome| self.passage_of(env, outcome));
        self.passages.insert(key, passage);
        Some(passage)
    }
}

impl Deref for Access<'_> {
    type Target = Tables;

    #[inline]
    fn deref(&self) -> &Tables {
        match self {
            Self::Read(tables) => tables,
            Self::Write(tables) => tables,
        }
    }
}

/// Each method gives `None` if its answer is not in tables that can only be read, or if the limit on work is passed.
impl Access<'_> {
    fn writable(&mut self) -> Option<&mut Tables> {
        if let Self::Write(tables) = self { Some(tables) } else { None }
    }

    /// The frontier of the tokens below one node of the vocabulary's trie.
    #[inline]
    pub fn frontier_at(&mut self, env: &Env<'_>, node: u32) -> Option<FrontierId> {
        if node == 0 {
            return Some(ALL_TOKENS);
        }
        let places = [Place::at(node)];
        self.frontier_ids.get(&places[..]).copied().or_else(|| Some(self.writable()?.frontier_of(env, &places)))
    }

    /// The passage through the rest of a rule. At [`Table::AFTER`], it only gives the tokens their class.
    #[inline]
    pub fn passage(&mut self, env: &mut Env<'_>, key: Key) -> Option<Passage> {
        self.passages.get(&key).copied().or_else(|| self.writable()?.add_passage(env, key))
    }

    /// The passage through the rest of a terminal of text, for the tokens below `node`, whose frontier is `from`.
    #[inline]
    pub fn passage_from_inside(
        &mut self,
        env: &mut Env<'_>,
        terminal: SymbolId,
        at: ReaderState,
        node: TrieNode<'_>,
        from: FrontierId,
    ) -> Option<Passage> {
        let reader = env.grammar.terminal(terminal).reader()?;
        let window = reader.automaton.length_window(at.at, node.height());
        let key = InsideKey { terminal, state: at.at.state, decoder: at.decoder, window, from };
        if let Some(&known) = self.from_inside.get(&key) {
            return Some(known);
        }
        let (tables, mut outcome) = (self.writable()?, Outcome::default());
        tables.match_text(env, terminal, reader, at, Place::at(node.index()), &mut outcome);
        let passage = tables.passage_of(env, outcome);
        tables.from_inside.insert(key, passage);
        Some(passage)
    }
}
