//! Deterministic automata whose states are made when a text reaches them, as in the lazy DFA of `regex-automata`.
//!
//! `.{1,256}:.{1,1024}` has a state for each pair of its counts, a quarter of a million, but only 1,281
//! [threads](super::nfa). The threads are built and measured while compiling, and a state is a set of them. Its
//! distances to acceptance are the least and the greatest of theirs, so no state is a dead end and lengths stay exact.
//!
//! States are never dropped, since guides and cached masks hold their ids. They count against the compiler's memory
//! until the automaton is freed, and a guide that has made many sees to it that it will be ([`has_grown`]).

use std::cell::Cell;
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

use super::dfa::{self, Dfa, Edge, LAST_CHAR, Language, SetOp, StateId, UNBOUNDED};
use super::nfa::{Nfa, Threads, successors};
use crate::util::context::CompileContext;
use crate::util::limits::TooLarge;
use crate::util::memo::lock;
use crate::util::memory::{ALLOCATION_BYTES, Charge};
use crate::util::sort::CompactSort;

/// An automaton with at most this many states is built whole.
const MAX_WHOLE_STATES: usize = 400;
/// The states of the first block. Each further block has twice as many as the one before.
const FIRST_BLOCK: usize = 64;
/// A union remembers its operands only to this depth, since operations recurse into them.
const MAX_UNION_DEPTH: u32 = 32;

/// [`has_grown`] tells each time that an automaton has grown by the compiler's memory limit divided by this.
const GROWTH_DIVISOR: usize = 16;

thread_local! {
    static HAS_GROWN: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread has taken a lazy automaton past a further share of the memory limit since it last asked. Reading
/// an automaton cannot fail, so the reader asks afterwards.
#[inline]
pub(crate) fn has_grown() -> bool {
    HAS_GROWN.take()
}

/// The subset construction of an [`Nfa`], carried out on demand. Guides on any thread share it.
#[derive(Debug)]
pub(super) struct LazyDfa {
    pub nfa: Arc<Nfa>,
    origin: Origin,
    /// The states by id, in blocks that never move, so that reading one takes no lock.
    blocks: [OnceLock<Box<[OnceLock<State>]>>; 27],
    index: Mutex<Index>,
}

/// How an automaton was made from others. It lets [`combine`] avoid the complement of a lazy one.
#[derive(Clone, Debug)]
enum Origin {
    Threads,
    /// The operands, and how deeply unions are nested in this one.
    Union(Arc<Dfa>, Arc<Dfa>, u32),
    /// This automaton has the threads of that one, and accepts where none of them does.
    Complement(Arc<Dfa>),
}

#[derive(Debug)]
struct Index {
    /// The states that are not one thread alone. Such a state has its thread's id, and these come after them.
    ids: FxHashMap<Threads, StateId>,
    charge: Charge,
    /// The bytes of each share that [`has_grown`] tells of.
    share: usize,
}

impl Index {
    fn grow(&mut self, bytes: usize) {
        if self.charge.bytes() % self.share + bytes >= self.share {
            HAS_GROWN.set(true);
        }
        self.charge.grow(bytes);
    }
}

#[derive(Debug)]
struct State {
    threads: Threads,
    distances: (u32, u32),
    edges: OnceLock<Box<[Edge]>>,
}

impl LazyDfa {
    fn new(cx: &CompileContext<'_>, nfa: Arc<Nfa>, origin: Origin) -> Result<Self, TooLarge> {
        let (charge, share) = (cx.charge(size_of::<Self>())?, cx.limits.memory / GROWTH_DIVISOR + 1);
        let index = Index { ids: FxHashMap::default(), charge, share };
        Ok(Self { nfa, origin, blocks: Default::default(), index: Mutex::new(index) })
    }

    pub fn is_complement(&self) -> bool {
        matches!(self.origin, Origin::Complement(_))
    }

    /// The memory of the states that have been made.
    pub fn grown_bytes(&self) -> usize {
        lock(&self.index).charge.bytes()
    }

    #[inline]
    fn slot(&self, id: StateId) -> &OnceLock<State> {
        let position = id as usize + FIRST_BLOCK;
        let length = 1 << position.ilog2();
        let block = self.blocks[(position.ilog2() - FIRST_BLOCK.ilog2()) as usize].get_or_init(|| {
            lock(&self.index).grow(length * size_of::<OnceLock<State>>());
            std::iter::repeat_with(OnceLock::new).take(length).collect()
        });
        &block[position - length]
    }

    #[inline]
    fn state(&self, id: StateId) -> &State {
        // Any other state is stored before its id is handed out.
        self.slot(id).get_or_init(|| self.measure(Threads::from_slice(&[id])))
    }

    fn measure(&self, threads: Threads) -> State {
        let table = &self.nfa.table;
        let shortest = threads.iter().map(|&thread| table.shortest(thread)).min();
        let distances = match self.is_complement() {
            true => (u32::from(shortest == Some(0)), UNBOUNDED),
            false => (shortest.unwrap_or(0), threads.iter().map(|&thread| table.longest(thread)).max().unwrap_or(0)),
        };
        State { threads, distances, edges: OnceLock::new() }
    }

    /// The fewest and the most characters from a state to acceptance.
    pub fn distances(&self, id: StateId) -> (u32, u32) {
        self.state(id).distances
    }

    /// The least of the values that the threads of a state have.
    pub fn least(&self, id: StateId, by_thread: &[u32]) -> u32 {
        self.state(id).threads.iter().map(|&thread| by_thread[thread as usize]).min().unwrap_or(UNBOUNDED)
    }

    pub fn edges(&self, id: StateId) -> &[Edge] {
        let state = self.state(id);
        state.edges.get_or_init(|| self.expand(&state.threads))
    }

    #[cold]
    fn expand(&self, threads: &[StateId]) -> Box<[Edge]> {
        let table = &self.nfa.table;
        let mut leaving: Vec<Edge> = threads.iter().flat_map(|&thread| table.edges(thread)).copied().collect();
        if self.is_complement() {
            // These edges stand for the characters that no thread takes.
            leaving.extend(Dfa::any().edges(Dfa::START).iter().map(|edge| Edge { to: StateId::MAX, ..*edge }));
        }
        let mut edges: Vec<Edge> = Vec::new();
        successors(&leaving, &mut |lo, hi, targets| {
            targets.retain(|target| *target != StateId::MAX);
            self.nfa.prune(targets);
            if self.is_complement() && targets.first().is_some_and(|&thread| table.is_universal(thread)) {
                return;
            }
            match (self.id_of(targets), edges.last_mut()) {
                (to, Some(last)) if last.to == to && last.hi + 1 == lo => last.hi = hi,
                (to, _) => edges.push(Edge { lo, hi, to }),
            }
        });
        lock(&self.index).grow(size_of_val(&edges[..]) + ALLOCATION_BYTES);
        edges.into()
    }

    fn id_of(&self, threads: &Threads) -> StateId {
        if let [only] = threads[..] {
            return only;
        }
        let id = {
            let mut index = lock(&self.index);
            index.ids.get(threads).copied().unwrap_or_else(|| {
                let id = (self.nfa.table.len() + index.ids.len()) as StateId;
                let spilled = if threads.len() > 4 { size_of_val(&threads[..]) + ALLOCATION_BYTES } else { 0 };
                // The map may be half empty.
                index.grow(3 * size_of::<(Threads, StateId)>() + 2 * spilled);
                index.ids.insert(Threads::from_slice(threads), id);
                id
            })
        };
        self.slot(id).get_or_init(|| self.measure(Threads::from_slice(threads)));
        id
    }

    /// Whether some character leads no thread to acceptance, but for those that accept everything. Any state of the
    /// complement can then be finished with that character, as often repeated as one likes.
    fn has_fatal_character(&self) -> bool {
        let table = &self.nfa.table;
        let edges = table.states().filter(|&thread| !table.is_universal(thread)).flat_map(|thread| table.edges(thread));
        let mut accepting: Vec<_> =
            edges.filter(|edge| table.shortest(edge.to) == 0).map(|it| (it.lo, it.hi)).collect();
        accepting.push((0xD800, 0xDFFF));
        accepting.compact_sort();
        accepting.iter().fold(0, |free, &(lo, hi)| if lo <= free { free.max(hi + 1) } else { free }) <= LAST_CHAR
    }
}

/// The deterministic automaton of `nfa`: whole if that is cheap, and else lazy.
pub(super) fn automaton(cx: &CompileContext<'_>, nfa: Nfa) -> Result<Arc<Dfa>, TooLarge> {
    with_origin(cx, nfa, Origin::Threads)
}

fn with_origin(cx: &CompileContext<'_>, nfa: Nfa, origin: Origin) -> Result<Arc<Dfa>, TooLarge> {
    if nfa.table.is_deterministic() {
        return Ok(Dfa::whole(nfa.table));
    }
    let (lazy, mut states) = (LazyDfa::new(cx, Arc::new(nfa), origin)?, 0);
    let whole = (lazy.nfa.table.len() <= MAX_WHOLE_STATES).then(|| {
        Dfa::explore(cx, Dfa::START, |&state, moves| {
            states += 1;
            TooLarge::check(states, MAX_WHOLE_STATES, "automaton states")?;
            moves.extend(lazy.edges(state).iter().map(|edge| (edge.lo, edge.hi, edge.to)));
            Ok(lazy.distances(state).0 == 0)
        })
    });
    Ok(whole.and_then(Result::ok).flatten().unwrap_or_else(|| Dfa::lazy(lazy)))
}

/// Joins two automata of which at least one is lazy. The result is lazy too, unless it takes the texts of a lazy one
/// away from an automaton that has some of them: only the whole product tells which of its states can be finished.
pub(super) fn combine(cx: &CompileContext<'_>, op: SetOp, a: &Arc<Dfa>, b: &Arc<Dfa>) -> Result<Language, TooLarge> {
    use Origin::{Complement, Union};
    use SetOp::{And, Minus, Or};

    let origin = |dfa: &Dfa| dfa.as_lazy().map_or(Origin::Threads, |lazy| lazy.origin.clone());
    let join = |op, a: &Arc<Dfa>, b: &Arc<Dfa>| dfa::combine(cx, op, &Some(a.clone()), &Some(b.clone()));
    let not = |language: Language| dfa::combine(cx, Minus, &Some(Dfa::any()), &language);
    match (op, origin(a), origin(b)) {
        (Minus, _, Complement(positive)) => join(And, a, &positive),
        (Minus, ..) if a.is_any() => match b.as_lazy().filter(|lazy| lazy.has_fatal_character()) {
            Some(lazy) => Ok(Some(Dfa::lazy(LazyDfa::new(cx, lazy.nfa.clone(), Complement(b.clone()))?))),
            None => whole_product(cx, op, a, b),
        },
        (And, _, Complement(positive)) => join(Minus, a, &positive),
        (And, Complement(positive), _) => join(Minus, b, &positive),
        (Minus, Complement(positive), _) => not(join(Or, &positive, b)?),
        (Or, Complement(positive), _) => not(join(Minus, &positive, b)?),
        (Or, _, Complement(positive)) => not(join(Minus, &positive, a)?),
        (And | Minus, Union(left, right, _), _) => dfa::combine(cx, Or, &join(op, &left, b)?, &join(op, &right, b)?),
        (And, _, Union(..)) => join(And, b, a),
        (Minus, _, Union(left, right, _)) => dfa::combine(cx, Minus, &join(Minus, a, &left)?, &Some(right)),
        (Or, left, right) => {
            let depth = |origin| if let Union(.., depth) = origin { depth } else { 0 };
            let depth = depth(left).max(depth(right)) + 1;
            let origin = if depth > MAX_UNION_DEPTH { Origin::Threads } else { Union(a.clone(), b.clone(), depth) };
            Nfa::union(cx, a, b)?.map(|nfa| with_origin(cx, nfa, origin)).transpose()
        }
        (And, ..) => match if a.is_lazy() { Nfa::intersection(cx, a, b) } else { Nfa::intersection(cx, b, a) } {
            Ok(nfa) => nfa.map(|nfa| automaton(cx, nfa)).transpose(),
            Err(_) => whole_product(cx, op, a, b),
        },
        (Minus, ..) if join(And, a, b)?.is_none() => Ok(Some(a.clone())),
        (Minus, ..) if !b.is_lazy() => dfa::combine(cx, And, &Some(a.clone()), &not(Some(b.clone()))?),
        (Minus, ..) => whole_product(cx, op, a, b),
    }
}

/// The product, built whole. It runs on copies of the lazy automata, so that the states which it makes are freed.
fn whole_product(cx: &CompileContext<'_>, op: SetOp, a: &Arc<Dfa>, b: &Arc<Dfa>) -> Result<Language, TooLarge> {
    let copy = |dfa: &Arc<Dfa>| match dfa.as_lazy() {
        Some(lazy) => LazyDfa::new(cx, lazy.nfa.clone(), Origin::Threads).map(Dfa::lazy),
        None => Ok(dfa.clone()),
    };
    let product = dfa::product(cx, op, &*copy(a)?, &*copy(b)?);
    HAS_GROWN.set(false);
    product
}
