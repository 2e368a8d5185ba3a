//! The mask near the limit of a budget: of the tokens that the constraint allows, those that leave an ending that fits.
//!
//! The *cost* of a token is the number of tokens in the ending after it. The token trie is walked with a lazy DFA whose
//! states are [signatures](crate::json::Signatures), so an ending is worked out once for all the tokens that lead to one
//! state. Four shortcuts avoid most of the walk: tokens that are too short to open much, tokens that stay inside a
//! lexeme or free text whose every ending fits, tokens that a string tells apart only by their length, and the costs that
//! were found in the same state before.

use std::cell::OnceCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::budget::Budget;
use super::{Guide, GuideError};
use crate::TokenId;
use crate::automata::decode::Decoder;
use crate::automata::ending_bound::SoleLexeme;
use crate::automata::reader::Encoding;
use crate::json::Signature;
use crate::mask::words::{self, add, is_set, set};
use crate::mask::{MaskBuilder, PlainTokens};
use crate::matcher::earley::WholeTokens;
use crate::matcher::{Ending, Mark, State};
use crate::util::bits::ByteSet;
use crate::vocabulary::trie::TrieNode;

/// The most [work](crate::util::work) of one walk.
const MAX_WALK_WORK: u64 = 1_000_000;
/// The most work of trying one by one the tokens that a walk did not reach. Those that are still untried are masked.
const MAX_TRIAL_WORK: u64 = 400_000;
/// The work that computing one transition counts as, besides what the machine itself counts.
const WORK_PER_TRANSITION: usize = 10;
/// A walk lists the costs that come within this many tokens of the room, so that it serves the following steps too.
const LOOKAHEAD: u64 = 32;
/// A longer list of costs is not kept.
const MAX_KEPT_COSTS: usize = 16_384;
/// Looking at this many tokens one by one is cheaper than looking for a shortcut.
const FEW_TOKENS: usize = 64;

/// What a budget has learnt about the states that it has met.
#[derive(Clone, Default)]
pub(super) struct TokenCosts {
    transitions: FxHashMap<(Signature, u8), Transition>,
    /// The tokens in the ending of each signature, or [`UNKNOWN`].
    ending_lengths: Vec<u32>,
    by_state: FxHashMap<Signature, Arc<Costs>>,
    listed: usize,
}

const UNKNOWN: u32 = u32::MAX;

#[derive(Clone, Copy)]
enum Transition {
    Dead,
    /// To a state with this signature, or with none.
    To(Option<Signature>),
}

/// The costs of the tokens in one state.
#[derive(Default)]
struct Costs {
    /// No token that is not listed costs more than this.
    floor: u64,
    listed: Vec<(TokenId, u32)>,
}

impl TokenCosts {
    pub fn heap_bytes(&self) -> usize {
        24 * self.transitions.len() + 4 * self.ending_lengths.len() + 64 * self.by_state.len() + 8 * self.listed
    }
}

/// Fills `mask` with the tokens that fit, and returns whether the constraint allows others too.
pub(super) fn fill_mask(guide: &mut Guide, budget: &mut Budget, mask: &mut [u32]) -> Result<bool, GuideError> {
    guide.scan(mask, false)?;
    let whole = guide.machine.whole_token_sets(&mut guide.store, &guide.state);
    let mut unbudgeted = mask.to_vec();
    whole.masks.iter().for_each(|other| add(&mut unbudgeted, other));
    whole.listed.iter().for_each(|&token| set(&mut unbudgeted, token, true));

    let completion = budget.completion(guide);
    match budget.room(guide) {
        Some(room) => {
            narrow_spelt(guide, budget, room, mask);
            allow_whole(guide, budget, room, &whole, mask);
        }
        None => mask.fill(0),
    }
    let next = budget.endings.split_first(completion).map(|first| first.0);
    let ends = if guide.is_complete() { guide.vocabulary.end_tokens() } else { &[] };
    ends.iter().chain(&next).for_each(|&token| set(mask, token, true));
    Ok(*mask != *unbudgeted)
}

fn fits(guide: &mut Guide, budget: &mut Budget, token: TokenId, as_whole: bool, room: u64) -> bool {
    budget.ending_after(guide, token, as_whole).is_some_and(|ending| u64::from(budget.endings.len(ending)) <= room)
}

/// Allows the tokens that are read as a whole and fit.
fn allow_whole(guide: &mut Guide, budget: &mut Budget, room: u64, whole: &WholeTokens, mask: &mut [u32]) {
    let deadline = guide.store.output.work.done() + MAX_TRIAL_WORK;
    let mut fits = |token| {
        guide.store.output.work.charge(WORK_PER_TRANSITION + whole.listed.len() + whole.masks.len());
        (guide.store.output.work.done() < deadline).then(|| fits(guide, budget, token, true, room))
    };
    for &token in &whole.listed {
        set(mask, token, is_set(mask, token) || fits(token) == Some(true));
    }
    let Some((first, others)) = whole.masks.split_first() else { return };
    let mut untried = first.to_vec();
    others.iter().for_each(|other| add(&mut untried, other));
    whole.listed.iter().for_each(|&token| set(&mut untried, token, false));
    // Tokens that belong to the same large sets lead to the same state.
    let first_token = |mask: &[u32]| words::tokens(mask).next();
    while let Some((token, fits)) = first_token(&untried).and_then(|token| Some((token, fits(token)?))) {
        let mut class = untried.clone();
        for other in &whole.masks {
            if is_set(other, token) { words::intersect(&mut class, other) } else { words::remove(&mut class, other) }
        }
        words::remove(&mut untried, &class);
        if fits {
            add(mask, &class);
        }
    }
}

/// Clears from `mask`, which has the tokens that are viable by their bytes, those that cost more than `room`.
fn narrow_spelt(guide: &mut Guide, budget: &mut Budget, room: u64, mask: &mut [u32]) {
    let signature = guide.machine.signature(&guide.store, &guide.state, &mut budget.endings.signatures);
    let known = signature.and_then(|signature| budget.costs.by_state.get(&signature));
    let (costs, unreached) = match known.filter(|costs| costs.floor <= room) {
        Some(costs) => (costs.clone(), Vec::new()),
        None => {
            let (costs, unreached, is_reusable) = match costs_in_free_text(guide, budget, room, mask) {
                Some(costs) => (costs, Vec::new(), true),
                None => Walk::run(guide, budget, signature, room),
            };
            let costs = Arc::new(costs);
            if let Some(signature) = signature.filter(|_| is_reusable && costs.listed.len() <= MAX_KEPT_COSTS) {
                budget.costs.listed += costs.listed.len();
                budget.costs.by_state.insert(signature, costs.clone());
            }
            (costs, unreached)
        }
    };
    costs.listed.iter().filter(|listed| u64::from(listed.1) > room).for_each(|listed| set(mask, listed.0, false));
    // Low ids are the frequent tokens, so they are tried first.
    let deadline = guide.store.output.work.done() + MAX_TRIAL_WORK;
    for token in words::tokens(&unreached) {
        if is_set(mask, token) {
            guide.store.output.work.charge(WORK_PER_TRANSITION);
            set(mask, token, guide.store.output.work.done() < deadline && fits(guide, budget, token, false, room));
        }
    }
}

/// The costs of the tokens of `mask`, if nearly all of them stay inside a grammar's text terminals whose every ending fits.
fn costs_in_free_text(guide: &mut Guide, budget: &mut Budget, room: u64, mask: &[u32]) -> Option<Costs> {
    let Guide { machine, store, state: state @ State::Grammar(_), vocabulary, constraint, masks, .. } = guide else {
        return None;
    };
    let (mut others, mut floor) = (vec![0; mask.len()], None);
    let mut inside = MaskBuilder::new(vocabulary, constraint.mask_pool(), masks.get(), &mut others);
    store.try_out(|store| {
        machine.text_bounds(store, state, 0, &mut |reader, at, bound| {
            if bound <= room {
                floor = floor.max(Some(bound));
                inside.allow_inside(reader, at, inside.root(), ByteSet::EMPTY);
            }
        });
    });
    drop(inside);
    others.iter_mut().zip(mask).for_each(|(word, allowed)| *word = allowed & !*word);
    let mut costs =
        Costs { floor: floor.filter(|_| words::tokens(&others).nth(FEW_TOKENS).is_none())?, listed: Vec::new() };
    let deadline = guide.store.output.work.done() + MAX_TRIAL_WORK;
    for token in words::tokens(&others) {
        costs.listed.extend(budget.ending_after(guide, token, false).map(|ending| (token, budget.endings.len(ending))));
        (guide.store.output.work.done() < deadline).then_some(())?;
    }
    Some(costs)
}

/// A depth-first walk of the token trie that finds the [`Costs`] of the guide's state.
struct Walk<'w, 'a> {
    guide: &'w mut Guide,
    budget: &'w mut Budget,
    splits: &'w MaskBuilder<'a>,
    plain_tokens: &'a OnceCell<Arc<PlainTokens>>,
    /// The bytes from the root to the current node.
    path: Vec<u8>,
    /// The state after each prefix of `path`, as far as it has been needed, with the size of the store there.
    states: Vec<(State, Mark)>,
    costs: Costs,
    /// Costs above this are listed.
    threshold: u64,
    room: u64,
    /// Tokens of at most this many bytes need not be looked at.
    safe_len: u64,
    deadline: u64,
    /// A mask of the tokens that were left when the work ran out. It is empty if there are none.
    unreached: Vec<u32>,
    /// Whether the costs hold for every state with the same signature.
    is_reusable: bool,
}

impl<'a> Walk<'_, 'a> {
    /// The costs, a mask of the tokens that the walk did not reach, and whether the costs hold for the signature.
    fn run(guide: &mut Guide, budget: &mut Budget, signature: Option<Signature>, room: u64) -> (Costs, Vec<u32>, bool) {
        let (vocabulary, mut cache) = (guide.vocabulary.clone(), std::mem::take(guide.masks.get()));
        let (constraint, plain_tokens) = (guide.constraint.clone(), OnceCell::new());
        let splits = MaskBuilder::new(&vocabulary, constraint.mask_pool(), &mut cache, &mut []);
        let own = budget.ending(guide, &guide.state.clone());
        let threshold = room.saturating_sub(LOOKAHEAD).max(budget.endings.len(own).into()).min(room);
        let (base, per_byte) = budget.ending_bound(guide);
        let safe_len = threshold.saturating_sub(base).checked_div(per_byte).unwrap_or(0);
        let mut walk = Walk {
            splits: &splits,
            plain_tokens: &plain_tokens,
            path: Vec::new(),
            states: vec![(guide.state, guide.store.mark())],
            costs: Costs { floor: if safe_len > 0 { base + per_byte * safe_len } else { 0 }, listed: Vec::new() },
            threshold,
            room,
            safe_len,
            deadline: guide.store.output.work.done() + MAX_WALK_WORK,
            unreached: Vec::new(),
            is_reusable: true,
            guide,
            budget,
        };
        walk.below(splits.root(), signature, true);
        let Walk { costs, unreached, is_reusable, .. } = walk;
        drop(splits);
        *guide.masks.get() = cache;
        (costs, unreached, is_reusable)
    }

    /// Finds the costs of the tokens that go on from `node`, where the state has this signature.
    fn below(&mut self, node: TrieNode<'a>, signature: Option<Signature>, may_skip_lexeme: bool) {
        self.is_reusable &= signature.is_some();
        let mut filter = ByteSet::ALL;
        if node.all_tokens().len() > FEW_TOKENS {
            let Some(state) = self.state() else { return };
            let machine = self.guide.machine.clone();
            if let Some(lexeme) = machine.sole_lexeme(&self.guide.store, &state).filter(|_| may_skip_lexeme) {
                if let Some(cost) = self.inside_cost(&lexeme, signature) {
                    self.costs.floor = self.costs.floor.max(cost);
                    let exits = self.splits.exits(lexeme.reader, lexeme.state, node, lexeme.follow);
                    self.children(exits.whole(node), ByteSet::ALL, signature, false);
                    return self.children(node, lexeme.follow, signature, true);
                } else if signature.is_none() {
                    // Each token would need an ending of its own, so the order of ids is the better one.
                    return node.children(ByteSet::ALL).for_each(|(_, child)| self.leave_unreached(child.all_tokens()));
                } else if let Some(byte) = self.stand_in_for_plain_text(&lexeme) {
                    return self.by_length(byte, signature);
                }
            }
            filter = machine.next_bytes(&self.guide.store, &state);
        }
        self.children(node, filter, signature, may_skip_lexeme);
    }

    /// A character that has the same effect as any other, if the walk is at the root and in a string with no pattern.
    fn stand_in_for_plain_text(&self, lexeme: &SoleLexeme<'_>) -> Option<u8> {
        let SoleLexeme { reader, state, .. } = *lexeme;
        let only_counts = reader.encoding == Encoding::Json && reader.automaton.dfa.state_count() == 1;
        let is_at_start = self.path.is_empty() && state.decoder == Decoder::Idle;
        (only_counts && is_at_start && reader.step(state, b'a').is_some()).then_some(b'a')
    }

    /// Finds the cost of the plain tokens of each length from a run of `byte`, and walks only the other tokens.
    fn by_length(&mut self, byte: u8, signature: Option<Signature>) {
        let Guide { vocabulary, constraint, .. } = &*self.guide;
        let tokens = self.plain_tokens.get_or_init(|| PlainTokens::shared(vocabulary, constraint.mask_pool()));
        let mut reached = signature;
        for plain in &tokens.by_length {
            self.path.push(byte);
            let Transition::To(next) = self.transition(reached, byte) else { break };
            if self.guide.store.output.work.done() > self.deadline {
                self.leave_unreached(plain);
            } else {
                self.note_cost(plain, next);
            }
            reached = next;
        }
        self.path.clear();
        self.states.truncate(1);
        self.guide.store.truncate(self.states[0].1);
        self.children(tokens.others.root(), ByteSet::ALL, signature, false);
    }

    fn children(&mut self, node: TrieNode<'a>, filter: ByteSet, signature: Option<Signature>, may_skip_lexeme: bool) {
        for (byte, child) in node.children(filter) {
            if self.path.len() as u64 + u64::from(child.height()) < self.safe_len {
                continue;
            }
            if self.guide.store.output.work.done() > self.deadline {
                self.leave_unreached(child.all_tokens());
                continue;
            }
            self.path.push(byte);
            if let Transition::To(next) = self.transition(signature, byte) {
                self.note_cost(child.tokens(), next);
                if !child.is_leaf() {
                    self.below(child, next, may_skip_lexeme);
                }
            }
            self.path.pop();
            if self.states.len() > self.path.len() + 1 {
                self.states.pop();
                self.guide.store.truncate(self.states[self.path.len()].1);
            }
        }
    }

    fn leave_unreached(&mut self, tokens: &[TokenId]) {
        self.unreached.resize(self.guide.vocabulary.mask_words(), 0);
        tokens.iter().for_each(|&token| set(&mut self.unreached, token, true));
        self.is_reusable = false;
    }

    /// The state after the path. The machine reads only those bytes that it has not read yet.
    fn state(&mut self) -> Option<State> {
        let Guide { machine, store, .. } = &mut *self.guide;
        loop {
            let (state, mark) = self.states[self.states.len() - 1];
            let Some(&byte) = self.path.get(self.states.len() - 1) else { return Some(state) };
            let next = machine.read(store, &state, &[byte]).map_err(|_| store.truncate(mark)).ok()?;
            self.states.push((next, store.mark()));
        }
    }

    /// Where `byte`, the last of the path, leads from a state with this signature.
    fn transition(&mut self, from: Option<Signature>, byte: u8) -> Transition {
        if let Some(&known) = from.and_then(|from| self.budget.costs.transitions.get(&(from, byte))) {
            return known;
        }
        self.guide.store.output.work.charge(WORK_PER_TRANSITION);
        let transition = self.state().map_or(Transition::Dead, |state| {
            Transition::To(self.guide.machine.signature(&self.guide.store, &state, &mut self.budget.endings.signatures))
        });
        // Whether unique items have run out depends on the text, which a signature does not hold.
        let depends_on_text = byte == b',' && matches!(transition, Transition::Dead);
        if let Some(from) = from.filter(|_| !depends_on_text) {
            self.budget.costs.transitions.insert((from, byte), transition);
        }
        transition
    }

    fn ending(&mut self) -> Option<Ending> {
        let state = self.state()?;
        Some(self.budget.ending(self.guide, &state))
    }

    /// Notes the cost of the tokens that the path spells, after which the state has this signature.
    fn note_cost(&mut self, tokens: &[TokenId], signature: Option<Signature>) {
        if tokens.is_empty() {
            return;
        }
        self.is_reusable &= signature.is_some();
        let index = signature.map(|signature| signature as usize);
        let mut cost = index.and_then(|index| self.budget.costs.ending_lengths.get(index).copied()).unwrap_or(UNKNOWN);
        if cost == UNKNOWN {
            let Some(ending) = self.ending() else { return };
            cost = self.budget.endings.len(ending);
            if let (Some(index), lengths) = (index, &mut self.budget.costs.ending_lengths) {
                lengths.resize(lengths.len().max(index + 1), UNKNOWN);
                lengths[index] = cost;
            }
        }
        if u64::from(cost) > self.threshold {
            self.costs.listed.extend(tokens.iter().map(|&token| (token, cost)));
        } else {
            self.costs.floor = self.costs.floor.max(cost.into());
        }
    }

    /// A bound on the cost of the tokens that stay inside the current lexeme, if there is one within the room.
    fn inside_cost(&mut self, lexeme: &SoleLexeme<'_>, signature: Option<Signature>) -> Option<u64> {
        (lexeme.extra <= self.room).then_some(())?;
        let (ending, endings) = (self.ending()?, &self.budget.endings);
        let tail = if signature.is_some() {
            let tails = endings.tails(ending).take(lexeme.replaced as usize + 1);
            tails.map(|tail| endings.len(tail)).filter(|&len| len != u32::MAX).max()?.into()
        } else {
            // A later item or key has to differ from this text. It can do so in no more bytes than the whole ending has
            // now, and the rest of one lexeme.
            2 * endings.tails(ending).take(self.room as usize).count() as u64 + lexeme.replaced
        };
        Some(lexeme.extra + tail).filter(|&cost| cost <= self.room)
    }
}
