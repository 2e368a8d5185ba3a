//! The ignored text between two terminals, as lexemes.
//!
//! A gap is a run of ignored terminals. Lark takes the longest match of each, so a comment runs to the end of its line.
//! A gap that stops inside such a comment is *open*: only a line break, or the end of the output, can come after it.

use std::sync::{Arc, LazyLock};

use crate::automata::dfa::{Dfa, LAST_CHAR, Language, SetOp, StateId, UNBOUNDED, combine, intervals};
use crate::automata::length_bounded::LengthBoundedDfa;
use crate::automata::pattern::{BoundedLanguage, parse_class};
use crate::automata::text::TextLexeme;
use crate::json;
use crate::util::context::CompileContext;
use crate::util::limits::TooLarge;
use crate::util::memo::Identity;
use crate::util::sort::CompactSort;
use crate::{CompileError, Spelling, Whitespace};

/// The most characters in one gap, comments included, under [`Whitespace::Bounded`].
const MAX_GAP_CHARS: u32 = 200;
/// A run of whitespace in such a gap: indentation, and up to two blank lines.
const BOUNDED_RUN: &str = r"[ \t]{0,40}(\r?\n[ \t]{0,40}){0,3}\r?";
/// [`MAX_GAP_CHARS`] and [`BOUNDED_RUN`] in words, for an explanation.
pub(crate) const BOUNDED_GAP_RULE: &str = "ignored text is never the whole output, and has at most 200 characters \
     between two terminals, with up to 3 line breaks in a row and up to 40 spaces or tabs on a line";
const ONE_SEPARATOR: &str = r"[ \n]";

/// The ranges of `\s`.
static WHITESPACE: LazyLock<Vec<(u32, u32)>> = LazyLock::new(|| {
    let class = parse_class(r"\s");
    class.iter().flat_map(|class| class.iter()).map(|range| (range.start().into(), range.end().into())).collect()
});

/// A kind of gap, by how it ends.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::grammar) enum Gap {
    /// Ends in whitespace or after a whole comment.
    Closed,
    /// Ends in a comment that could go on.
    Open,
    /// The gap after the last terminal, which may end in either way.
    Last,
}

impl Gap {
    pub const ALL: [Self; 3] = [Self::Closed, Self::Open, Self::Last];
}

/// What the style allows of a gap.
#[derive(Clone)]
pub(super) struct GapLimit {
    /// What the whole gap must match. `None` leaves it free.
    whole: Option<TextLexeme>,
    is_bounded: bool,
    /// Whether a gap may stand only between terminals that could run together.
    pub is_only_where_needed: bool,
}

impl GapLimit {
    /// The limits that a style asks for, best first. A later one applies if the grammar ignores no text that those
    /// before it allow.
    pub fn in_order_of_preference(cx: &CompileContext<'_>, whitespace: &Whitespace) -> Result<Vec<Self>, CompileError> {
        let matching = |regex, is_only_where_needed| {
            TextLexeme::from_regex(cx, regex, Spelling::Any).map(|it| Self {
                whole: Some(it),
                is_bounded: false,
                is_only_where_needed,
            })
        };
        let free = |is_bounded, is_only_where_needed| Self { whole: None, is_bounded, is_only_where_needed };
        Ok(match whitespace {
            Whitespace::Any => vec![free(false, false)],
            Whitespace::Bounded => vec![free(true, false)],
            Whitespace::Spaced => vec![matching(ONE_SEPARATOR, false)?, free(true, true)],
            Whitespace::Compact => vec![matching(ONE_SEPARATOR, true)?, free(true, true)],
            Whitespace::Regex(regex) => {
                // This call only checks the regex, so that a bad one gets the same error as under a schema.
                json::Gaps::new(cx, whitespace)?;
                vec![matching(regex, false)?, matching(ONE_SEPARATOR, true)?, free(true, true)]
            }
        })
    }
}

/// An ignored terminal.
pub(super) struct Ignored {
    pub dfa: Arc<Dfa>,
    /// For each state, whether whitespace alone leads to it.
    is_blank: Vec<bool>,
}

impl Ignored {
    pub fn new(cx: &CompileContext<'_>, lexeme: &TextLexeme, gap_limit: &GapLimit) -> Result<Option<Self>, TooLarge> {
        let longest_gap = if gap_limit.is_bounded { MAX_GAP_CHARS } else { UNBOUNDED };
        let Some(dfa) = lexeme.automaton().unrolled(cx, longest_gap)? else { return Ok(None) };
        let (mut is_blank, mut pending) = (vec![false; dfa.state_count()], vec![Dfa::START]);
        while let Some(state) = pending.pop() {
            if !std::mem::replace(&mut is_blank[state as usize], true) {
                pending.extend(WHITESPACE.iter().flat_map(|&(lo, hi)| dfa.edges_within(state, lo, hi)).map(|it| it.to));
            }
        }
        Ok(Some(Self { dfa, is_blank }))
    }

    /// Whether this kind of gap can end in `state`.
    pub fn ends(&self, gap: Gap, state: StateId) -> bool {
        let is_closed = self.is_blank[state as usize] || self.dfa.edges(state).is_empty();
        self.dfa.accepts(state) && (gap == Gap::Last || is_closed == (gap == Gap::Closed))
    }
}

/// The lexeme for one kind of gap, which may match the empty text. With `takes_longest`, an ignored terminal ends only
/// where it cannot go on. With `is_once`, the gap is just one of them.
pub(super) fn lexeme(
    cx: &CompileContext<'_>,
    ignored: &[Ignored],
    gap: Gap,
    gap_limit: &GapLimit,
    takes_longest: bool,
    is_once: bool,
) -> Result<Option<TextLexeme>, TooLarge> {
    let automata: Vec<Identity> = ignored.iter().map(|it| it.dfa.identity()).collect();
    let key = ("gap", automata, gap as u8, gap_limit.is_bounded, takes_longest, is_once);
    let language = cx.cached(key, || runs(cx, ignored, gap, gap_limit.is_bounded, takes_longest, is_once))?;
    TextLexeme::new(
        cx,
        match gap_limit.whole.as_ref().map(TextLexeme::automaton) {
            Some(LengthBoundedDfa { dfa, min, max, .. }) => {
                let blank = combine(cx, SetOp::And, &language, &super::automaton(cx, r"[ \t\r\n]*"))?;
                BoundedLanguage { language: combine(cx, SetOp::And, &blank, &Some(dfa.clone()))?, min: *min, max: *max }
            }
            None => {
                BoundedLanguage { language, min: 0, max: if gap_limit.is_bounded { MAX_GAP_CHARS } else { UNBOUNDED } }
            }
        },
    )
}

/// The texts that begin with a comment, perhaps after spaces. A comment is ignored text that is not just whitespace.
pub(super) fn beginning_with_comment(cx: &CompileContext<'_>, ignored: &[TextLexeme]) -> Result<Language, TooLarge> {
    #[derive(Clone, PartialEq, Eq, Hash)]
    enum State {
        Before,
        Inside(StateId),
        After,
    }
    let any =
        ignored.iter().try_fold(None, |any, it| combine(cx, SetOp::Or, &any, &Some(it.automaton().dfa.clone())))?;
    let Some(comment) = combine(cx, SetOp::And, &any, &super::automaton(cx, r"(?s)\S.*"))? else { return Ok(None) };
    cx.cached(("comment", comment.identity()), || {
        Dfa::explore(cx, State::Before, |state, moves| {
            let inside = |to| if comment.accepts(to) { State::After } else { State::Inside(to) };
            let edges = |state| comment.edges(state).iter().map(|edge| (edge.lo, edge.hi, inside(edge.to)));
            match *state {
                State::Before => {
                    moves.extend(edges(Dfa::START).chain(['\t', ' '].map(|it| (it.into(), it.into(), State::Before))));
                    moves.compact_sort_by_key(|edge| edge.0);
                }
                State::Inside(state) => moves.extend(edges(state)),
                State::After => moves.push((0, LAST_CHAR, State::After)),
            }
            Ok(*state == State::After)
        })
    })
}

/// One way to have read a gap so far.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Thread {
    /// The ignored terminal that is being read, and its state.
    terminal: usize,
    state: StateId,
    /// The state of [`BOUNDED_RUN`] after the whitespace since the last comment.
    run: StateId,
}

/// The subset construction for runs of ignored terminals.
fn runs(
    cx: &CompileContext<'_>,
    ignored: &[Ignored],
    gap: Gap,
    is_bounded: bool,
    takes_longest: bool,
    is_once: bool,
) -> Result<Language, TooLarge> {
    let whitespace = super::automaton(cx, BOUNDED_RUN).filter(|_| is_bounded).unwrap_or_else(Dfa::any);
    let automata = ignored.iter().map(|it| &it.dfa).chain([&whitespace]);
    // Each edge gives two cuts, in a list that may be half empty.
    let _cuts = cx.charge(2 * automata.clone().map(|dfa| dfa.heap_bytes()).sum::<usize>())?;
    let edges = automata.flat_map(|dfa| (0..dfa.state_count() as StateId).flat_map(|state| dfa.edges(state)));
    let intervals = intervals(edges.map(|edge| (edge.lo, edge.hi)).chain(WHITESPACE.iter().copied()));

    let step = |Thread { terminal, state, run }, char: u32| {
        let state = ignored[terminal].dfa.next(state, char)?;
        let is_space = char::from_u32(char).is_some_and(char::is_whitespace);
        let run = if is_space && ignored[terminal].is_blank[state as usize] {
            whitespace.next(run, char)?
        } else {
            Dfa::START
        };
        Some(Thread { terminal, state, run })
    };
    let fresh = |run| (0..ignored.len()).map(move |terminal| Thread { terminal, state: Dfa::START, run });
    let mut work = 0;
    Dfa::explore(cx, fresh(Dfa::START).collect(), |threads: &Vec<Thread>, moves| {
        work += intervals.len() * threads.len() * ignored.len();
        TooLarge::check(work, cx.limits.pattern_steps, "steps to become an automaton")?;
        for &(lo, hi) in &intervals {
            let mut next = Vec::new();
            for &thread in threads {
                let dfa = &ignored[thread.terminal].dfa;
                next.extend(step(thread, lo));
                if !is_once && dfa.accepts(thread.state) && !(takes_longest && dfa.next(thread.state, lo).is_some()) {
                    next.extend(fresh(thread.run).filter_map(|thread| step(thread, lo)));
                }
            }
            next.compact_sort();
            next.dedup();
            moves.extend((!next.is_empty()).then_some((lo, hi, next)));
        }
        Ok(threads.iter().any(|thread| ignored[thread.terminal].ends(gap, thread.state)))
    })
}
