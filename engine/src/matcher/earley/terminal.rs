//! The leaves of a grammar: other machines, which read bytes, and sets of whole tokens.

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use super::table::Definition;
use super::utf8::{self, Transition};
use crate::automata::reader::Reader;
use crate::automata::text::TextLexeme;
use crate::mask::MaskBuilder;
use crate::matcher::Compiled;
use crate::matcher::Store;
use crate::matcher::{Machine, Segment};
use crate::util::bits::ByteSet;
use crate::util::context::CompileContext;
use crate::util::memory::Charge;
use crate::{Spelling, TokenId, TokenKind, Vocabulary};

/// A terminal as it was written, before a vocabulary is known.
#[derive(Clone, Debug)]
pub(crate) enum Leaf {
    Machine(Machine),
    /// A terminal of a grammar that goes to its end by a shortest way after this many tokens.
    Limited(Machine, u32),
    /// A part of a composition that has a source of its own.
    Part(Arc<Compiled>),
    /// Free text. With `(marker, true)` it ends with its first marker, and with `(marker, false)` it holds none.
    FreeText(Machine, Option<(Arc<str>, bool)>),
    /// A fixed text of a structural tag, in which the name of a special token may be that token.
    FixedText(Machine),
    /// The free text of a structural tag.
    AnyText(Machine, Arc<TextLimits>),
    /// The marker that opens a think block, spelt in ordinary tokens. Once it is written, no other parse goes on.
    OpeningMarker(Machine),
    /// The inside of a think block, up to and including the closing marker that is named.
    ThinkBlock(Machine, Arc<str>),
    /// One token that is in the set or, if `negated`, is not, and whose bytes make this transition.
    Token {
        set: Arc<TokenSet>,
        negated: bool,
        transition: Transition,
    },
    /// The special token of this name, if the vocabulary has one.
    Marker(Arc<str>),
}

/// What bounds the free text of a structural tag.
#[derive(Debug)]
pub(crate) struct TextLimits {
    /// The texts that its machine keeps out of it.
    pub excluded: Vec<String>,
    pub max_tokens: Option<u32>,
}

/// Tokens as a grammar names them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum TokenSet {
    /// The token with this text, angle brackets included. It may be special, or ordinary as `<think>` often is.
    Named(String),
    Ids(Vec<RangeInclusive<TokenId>>),
    /// The tokens that a structural tag lists, each by its text or its id.
    Several(Vec<TokenSet>),
}

impl TokenSet {
    fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Named(name) => name.len(),
                Self::Ids(ids) => size_of_val(&ids[..]),
                Self::Several(sets) => sets.iter().map(Self::bytes).sum(),
            }
    }

    /// Appends the ids of its tokens. The error is a name that the vocabulary does not have.
    fn find_ids(&self, vocabulary: &Vocabulary, ids: &mut Vec<RangeInclusive<TokenId>>) -> Result<(), &str> {
        match self {
            Self::Ids(own) => ids.extend_from_slice(own),
            Self::Several(sets) => return sets.iter().try_for_each(|set| set.find_ids(vocabulary, ids)),
            Self::Named(name) => {
                let node = name.bytes().try_fold(vocabulary.usable().root(), |node, byte| node.child(byte));
                let (ordinary, known) = (node.map_or(&[][..], |node| node.tokens()).iter().copied(), ids.len());
                ids.extend(ordinary.chain(vocabulary.special_token(name)).map(|token| token..=token));
                if ids.len() == known {
                    return Err(name);
                }
            }
        }
        Ok(())
    }

    /// The name of its only token.
    fn name(&self) -> Option<&str> {
        match self {
            Self::Named(name) => Some(name),
            Self::Several(sets) if sets.len() == 1 => sets[0].name(),
            _ => None,
        }
    }
}

/// A [`Leaf`] as the recogniser runs it.
#[derive(Debug)]
pub(super) struct Terminal {
    pub kind: TerminalKind,
    /// The length of a short text. A whole token counts as one byte.
    pub cost: u64,
    /// A superset of the bytes that it can start with.
    pub first: ByteSet,
    /// Whether it may read the name of a special token: see [`super::markers`].
    pub takes_markers: bool,
}

#[derive(Debug)]
pub(super) enum TerminalKind {
    Machine(Machine),
    Tokens(Tokens),
    /// Tokens that are known only by id, where there is no vocabulary.
    Unknown,
}

/// A set of tokens, each of which matches only as a whole. Never empty.
#[derive(Debug)]
pub(super) struct Tokens {
    vocabulary: Vocabulary,
    ids: Vec<RangeInclusive<TokenId>>,
    /// Whether the set is the ordinary tokens that are not in `ids`.
    negated: bool,
    transition: Transition,
    /// The first few members: all, if there are fewer than [`MAX_LISTED_TOKENS`].
    pub few: Vec<TokenId>,
    /// Unless the transition is that of whole characters: the tokens that are listed and make it.
    fragments: Vec<TokenId>,
    mask: OnceLock<Arc<[u32]>>,
    charge: Charge,
}

/// The union of several [`Tokens`]: the members of the small sets, and a mask for each large one.
#[derive(Default)]
pub(crate) struct WholeTokens {
    pub listed: Vec<TokenId>,
    pub masks: Vec<Arc<[u32]>>,
}

/// The most members that [`Tokens::few`] lists. A set with this many or more is allowed through a mask of its own.
const MAX_LISTED_TOKENS: usize = 8;

const NOTHING: Definition<Terminal> = Definition::Choice(Vec::new());

impl Leaf {
    pub fn text(lexeme: TextLexeme, max_tokens: Option<u32>) -> Self {
        match max_tokens {
            Some(max_tokens) => Self::Limited(Machine::text(lexeme), max_tokens),
            None => Self::Machine(Machine::text(lexeme)),
        }
    }

    /// An estimate of the memory that it refers to, without what counts itself.
    pub(super) fn heap_bytes(&self) -> usize {
        match self {
            Self::FreeText(_, Some((name, _))) | Self::ThinkBlock(_, name) | Self::Marker(name) => name.len(),
            Self::AnyText(_, limits) => limits.excluded.iter().map(|text| size_of::<String>() + text.len()).sum(),
            Self::Token { set, .. } => set.bytes(),
            _ => 0,
        }
    }

    pub(super) fn max_tokens(&self) -> Option<u32> {
        match self {
            Self::AnyText(_, limits) => limits.max_tokens,
            Self::Limited(_, max_tokens) => Some(*max_tokens),
            _ => None,
        }
    }

    /// The terminal for checking texts with no vocabulary. A token is then known only by its name.
    pub(super) fn unbound(&self, cx: &CompileContext<'_>) -> Definition<Terminal> {
        let text = |lexeme: Option<TextLexeme>| lexeme.map_or(NOTHING, |lexeme| Terminal::of(Machine::text(lexeme)));
        match self {
            Self::Machine(machine)
            | Self::Limited(machine, _)
            | Self::FreeText(machine, _)
            | Self::FixedText(machine)
            | Self::AnyText(machine, _)
            | Self::OpeningMarker(machine)
            | Self::ThinkBlock(machine, _) => Terminal::of(machine.clone()),
            Self::Part(part) => Terminal::of(part.machine().clone()),
            Self::Token { transition, .. } if *transition != Transition::WHOLE => NOTHING,
            Self::Token { negated: true, .. } => text(cx.or_abort(TextLexeme::from_regex(cx, "(?s).+", Spelling::Any))),
            Self::Token { set, .. } => match set.name() {
                Some(name) => text(cx.or_abort(TextLexeme::from_choice(cx, &[name])).flatten()),
                None => Definition::Terminal(Terminal::whole(TerminalKind::Unknown)),
            },
            Self::Marker(_) => NOTHING,
        }
    }

    /// The terminal for one vocabulary. If the vocabulary cannot write it, it matches nothing and `unspellable` says
    /// why. `is_final` tells that nothing can follow it in the output.
    pub(super) fn bind(
        &self,
        cx: &CompileContext<'_>,
        vocabulary: &Vocabulary,
        is_final: bool,
        unspellable: &mut Option<String>,
    ) -> Result<Definition<Terminal>, String> {
        let machine = match self {
            Self::Machine(machine)
            | Self::Limited(machine, _)
            | Self::FreeText(machine, _)
            | Self::FixedText(machine)
            | Self::AnyText(machine, _)
            | Self::OpeningMarker(machine)
            | Self::ThinkBlock(machine, _) => machine,
            // A schema is narrowed once, and keeps its masks, however many constraints hold it.
            Self::Part(part) if part.machine().json().is_some() => {
                let bound = part.bind_within(cx, vocabulary);
                let bound = bound.map_err(|reason| unspellable.get_or_insert(reason));
                return Ok(bound.map_or(NOTHING, |machine| Terminal::of(Machine::clone(&machine))));
            }
            Self::Part(part) => part.machine(),
            Self::Token { set, negated, transition } => {
                // Most sets have no tokens for most parts of a character, which is no reason to report.
                let unspellable = if *transition == Transition::WHOLE { unspellable } else { &mut None };
                return bind_tokens(cx, vocabulary, set, *negated, *transition, is_final, unspellable);
            }
            Self::Marker(name) => {
                let ids = vocabulary.special_token(name).map(|token| token..=token).into_iter().collect();
                return bind_tokens(cx, vocabulary, &TokenSet::Ids(ids), false, Transition::WHOLE, false, &mut None);
            }
        };
        let bound = match machine {
            Machine::Grammar(grammar) => grammar.narrow(cx, vocabulary, is_final, unspellable)?.map(Machine::Grammar),
            other => other.bind(cx, vocabulary).map_err(|reason| unspellable.get_or_insert(reason)).ok(),
        };
        let mut definition = bound.map_or(NOTHING, Terminal::of);
        if let (Self::FixedText(_), Definition::Terminal(terminal)) = (self, &mut definition) {
            terminal.takes_markers = true;
        }
        Ok(definition)
    }
}

/// [`Leaf::bind`] for a set of tokens. Fails if the set names a token that the vocabulary does not have.
fn bind_tokens(
    cx: &CompileContext<'_>,
    vocabulary: &Vocabulary,
    set: &TokenSet,
    negated: bool,
    transition: Transition,
    is_final: bool,
    unspellable: &mut Option<String>,
) -> Result<Definition<Terminal>, String> {
    let mut ids = Vec::new();
    set.find_ids(vocabulary, &mut ids).map_err(|name| {
        let remedy = if matches!(set, TokenSet::Several(_)) { "write it as a string" } else { "put it in quotes" };
        format!("it has no token {name}; to allow that text, {remedy}")
    })?;
    if let Some(range) = ids.iter().find(|range| *range.start() as usize >= vocabulary.len()) {
        return Err(format!("it has no token with the id {}", range.start()));
    }
    let names_end = !negated && vocabulary.end_tokens().iter().any(|end| ids.iter().any(|ids| ids.contains(end)));
    let (few, fragments, mask, charge) = Default::default();
    let mut tokens = Tokens { vocabulary: vocabulary.clone(), ids, negated, transition, few, fragments, mask, charge };
    if transition != Transition::WHOLE {
        tokens.fragments = utf8::fragments(cx, vocabulary, transition);
        tokens.fragments = tokens.fragments.iter().copied().filter(|&token| tokens.lists(token)).collect();
    }
    tokens.few = tokens.members().take(MAX_LISTED_TOKENS).collect();
    // The mask is built in a step, where nothing can be refused, so it is counted from now on.
    let mask_words = if tokens.few.len() < MAX_LISTED_TOKENS { 0 } else { vocabulary.mask_words() };
    let words = mask_words + tokens.fragments.capacity() + MAX_LISTED_TOKENS;
    tokens.charge = cx.charge(words * size_of::<u32>() + size_of_val(&tokens.ids[..]))?;
    // An end token is no part of the output. As the last thing in a grammar, it only says that the output may end.
    let may_be_empty = names_end && is_final && transition == Transition::WHOLE;
    if tokens.few.is_empty() && may_be_empty {
        return Ok(Definition::Choice(vec![Vec::new()]));
    }
    if tokens.few.is_empty() {
        let is_part = |ids: &RangeInclusive<TokenId>| {
            vocabulary.bytes(*ids.start()).is_some_and(|it| str::from_utf8(it).is_err())
        };
        let what = if names_end {
            "ends generation before the constraint ends"
        } else if tokens.ids.iter().any(is_part) {
            "is only a part of a character, and no token beside it in the grammar is the rest"
        } else {
            "is never generated"
        };
        unspellable.get_or_insert(format!("a token that is needed {what}"));
        return Ok(NOTHING);
    }
    let cost = u64::from(!may_be_empty);
    Ok(Definition::Terminal(Terminal { cost, ..Terminal::whole(TerminalKind::Tokens(tokens)) }))
}

impl Terminal {
    fn of(machine: Machine) -> Definition<Self> {
        let store = &mut Store::default();
        let start = machine.start(store);
        let cost = match &machine {
            Machine::Text(lexeme, _) => lexeme.automaton().remaining(Default::default()).map_or(u64::MAX, u64::from),
            Machine::Grammar(grammar) => grammar.shortest(),
            other => other.json().map_or(u64::MAX, |json| {
                *json.measures.shortest_text.get_or_init(|| length(&machine.finish(store, &start)))
            }),
        };
        let first = machine.next_bytes(store, &start);
        let takes_markers =
            machine.markup().is_some() || matches!(&machine, Machine::Grammar(it) if it.takes_markers());
        Definition::Terminal(Self { kind: TerminalKind::Machine(machine), cost, first, takes_markers })
    }

    fn whole(kind: TerminalKind) -> Self {
        Self { kind, cost: 1, first: ByteSet::EMPTY, takes_markers: false }
    }

    pub fn machine(&self) -> Option<&Machine> {
        if let TerminalKind::Machine(machine) = &self.kind { Some(machine) } else { None }
    }

    /// Its lexeme, if it is one of text.
    #[inline]
    pub fn reader(&self) -> Option<Reader<'_>> {
        if let Machine::Text(lexeme, _) = self.machine()? { Some(lexeme.reader()) } else { None }
    }

    /// Whether it takes a whole token anywhere.
    pub fn has_tokens(&self) -> bool {
        match &self.kind {
            TerminalKind::Machine(Machine::Grammar(grammar)) => grammar.has_tokens(),
            TerminalKind::Machine(_) | TerminalKind::Unknown => false,
            TerminalKind::Tokens(_) => true,
        }
    }
}

/// The cost of an ending: its bytes, with a whole token counted as one.
pub(super) fn length(segments: &[Segment]) -> u64 {
    segments.iter().map(|segment| segment.text().map_or(1, |text| text.len() as u64)).sum()
}

impl Tokens {
    pub fn contains(&self, token: TokenId) -> bool {
        self.lists(token) && self.is_usable(token)
    }

    /// Whether the set, as it was written, has this id.
    pub fn lists(&self, token: TokenId) -> bool {
        self.ids.iter().any(|ids| ids.contains(&token)) != self.negated
    }

    /// The bytes of the only member.
    pub fn only(&self) -> Option<&[u8]> {
        if let [token] = self.few[..] { self.vocabulary.bytes(token) } else { None }
    }

    /// A superset of the bytes that its ordinary tokens start with.
    pub fn ordinary_starts(&self) -> ByteSet {
        let ordinary = self.few.iter().filter(|&&token| self.vocabulary.kind(token) == Some(TokenKind::Ordinary));
        let starts = ordinary.filter_map(|&token| self.vocabulary.bytes(token)?.first().copied());
        if self.few.len() < MAX_LISTED_TOKENS { starts.collect() } else { ByteSet::ALL }
    }

    /// Whether the token may be generated at all, and makes this set's UTF-8 transition.
    fn is_usable(&self, token: TokenId) -> bool {
        match (self.vocabulary.kind(token), self.vocabulary.bytes(token)) {
            (Some(TokenKind::Ordinary), Some(bytes)) => {
                self.vocabulary.usable().admits(bytes) && self.transition.is_made_by(bytes)
            }
            (kind, _) => kind == Some(TokenKind::Special) && !self.negated && self.transition == Transition::WHOLE,
        }
    }

    fn members(&self) -> impl Iterator<Item = TokenId> {
        let last = self.vocabulary.len() as TokenId - 1;
        let candidates = match self.negated {
            _ if self.transition != Transition::WHOLE => self.fragments.iter().map(|&it| it..=it).collect(),
            true => vec![0..=last],
            false => self.ids.clone(),
        };
        let candidates = candidates.into_iter().flat_map(move |ids| *ids.start()..=last.min(*ids.end()));
        candidates.filter(|&token| if self.negated { self.contains(token) } else { self.is_usable(token) })
    }

    pub fn allow(&self, mask: &mut MaskBuilder<'_>) {
        if self.few.len() < MAX_LISTED_TOKENS {
            return mask.allow(&self.few);
        }
        mask.allow_mask(self.mask());
    }

    pub fn add_to(&self, all: &mut WholeTokens) {
        if self.few.len() < MAX_LISTED_TOKENS {
            all.listed.extend(&self.few)
        } else {
            all.masks.push(self.mask().clone())
        }
    }

    fn mask(&self) -> &Arc<[u32]> {
        self.mask.get_or_init(|| {
            let mut words = vec![0; self.vocabulary.mask_words()];
            self.members().for_each(|token| words[token as usize / 32] |= 1 << (token % 32));
            words.into()
        })
    }
}
