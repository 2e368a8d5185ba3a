//! Which parts of a regex's source are at work after some text.
//!
//! The automaton has forgotten its source. So each letter and class of the source is wrapped in a group that names its
//! span, and the text is matched against that tree, by sets of offsets.

use std::ops::Range;

use regex_syntax::ast::{self, Ast};
use regex_syntax::hir::{Class, Hir, HirKind, Literal, Look};
use rustc_hash::FxHashSet;

use crate::automata::regex::{Regex, Syntax};
use crate::util::sort::CompactSort;

/// The index of the first group that stands for a span. The regex's own groups have lower ones.
const FIRST_MARK: u32 = 1 << 30;
/// The most steps of matching. Past them, the whole regex is named instead of a part.
const MAX_MATCH_STEPS: usize = 2_000_000;

/// The spans that could read the character after `text`; or, if nothing can follow, those that read its last.
pub(super) fn active(source: &str, text: &str) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let parsed = Regex::parse(source, Syntax::WHOLE_OUTPUT).ok().filter(|regex| regex.translation.is_plain());
    let hir = parsed.and_then(|mut regex| {
        mark(&mut regex.tree, None, &mut spans);
        spans.iter_mut().for_each(|span| *span = regex.translation.origin(span.clone()));
        regex.hir().ok()
    });
    let mut matcher = Matcher { text, steps_left: MAX_MATCH_STEPS, waiting: Vec::new(), last: Vec::new() };
    if let Some(hir) = hir {
        matcher.ends(&hir, vec![0]);
    }
    let mut marks = if matcher.waiting.is_empty() { matcher.last } else { matcher.waiting };
    marks.compact_sort();
    let mut active: Vec<_> = marks.into_iter().map(|mark| spans[mark as usize].clone()).collect();
    active.dedup();
    if active.is_empty() || matcher.steps_left == 0 { std::iter::once(0..source.len()).collect() } else { active }
}

/// Wraps each leaf of `ast` in a group whose index names its entry in `spans`. A leaf that is repeated, or is a letter
/// of a word, gets the span of the `whole`.
fn mark(ast: &mut Ast, whole: Option<ast::Span>, spans: &mut Vec<Range<usize>>) {
    match ast {
        Ast::Empty(_) | Ast::Flags(_) | Ast::Assertion(_) => {}
        Ast::Repetition(repetition) => mark(&mut repetition.ast, Some(repetition.span), spans),
        Ast::Group(group) => mark(&mut group.ast, None, spans),
        Ast::Alternation(choice) => choice.asts.iter_mut().for_each(|part| mark(part, None, spans)),
        Ast::Concat(sequence) => {
            // A word is shown whole.
            let is_letter = |part: &Ast| matches!(part, Ast::Literal(_));
            for word in sequence.asts.chunk_by_mut(|a, b| is_letter(a) && is_letter(b)) {
                let span = ast::Span::new(word[0].span().start, word[word.len() - 1].span().end);
                word.iter_mut().for_each(|part| mark(part, Some(span), spans));
            }
        }
        leaf => {
            let span = whole.unwrap_or(*leaf.span());
            let kind = ast::GroupKind::CaptureIndex(FIRST_MARK + spans.len() as u32);
            spans.push(span.start.offset..span.end.offset);
            *leaf = Ast::group(ast::Group { span, kind, ast: Box::new(std::mem::replace(leaf, Ast::empty(span))) });
        }
    }
}

/// Matches a text against a marked regex, and notes the marks at the text's end.
struct Matcher<'a> {
    text: &'a str,
    steps_left: usize,
    /// The marks that are reached at the end of the text.
    waiting: Vec<u32>,
    /// The marks that read its last character.
    last: Vec<u32>,
}

impl Matcher<'_> {
    /// The offsets at which a match of `hir` that begins at one of `starts` can end. Both lists are in order.
    fn ends(&mut self, hir: &Hir, mut starts: Vec<usize>) -> Vec<usize> {
        self.steps_left = self.steps_left.saturating_sub(starts.len());
        if starts.is_empty() || self.steps_left == 0 {
            return Vec::new();
        }
        let text = self.text;
        let mut ends: Vec<usize> = match hir.kind() {
            HirKind::Look(Look::Start) => starts.into_iter().filter(|&start| start == 0).collect(),
            HirKind::Look(Look::End) => starts.into_iter().filter(|&start| start == text.len()).collect(),
            // Other assertions are taken to hold, which can only add to the parts that are named.
            HirKind::Empty | HirKind::Look(_) => starts,
            HirKind::Literal(Literal(bytes)) => {
                starts.retain(|&start| text.as_bytes()[start..].starts_with(bytes));
                starts.into_iter().map(|start| start + bytes.len()).collect()
            }
            HirKind::Class(class) => {
                let has = |char: &char| match class {
                    Class::Unicode(class) => class.iter().any(|range| (range.start()..=range.end()).contains(char)),
                    Class::Bytes(class) => {
                        class.iter().any(|range| (range.start().into()..=range.end().into()).contains(char))
                    }
                };
                let read = |start: usize| Some(start + text.get(start..)?.chars().next().filter(has)?.len_utf8());
                starts.into_iter().filter_map(read).collect()
            }
            HirKind::Capture(capture) => {
                let mark = capture.index.checked_sub(FIRST_MARK);
                self.waiting.extend(mark.filter(|_| starts.last() == Some(&text.len())));
                let ends = self.ends(&capture.sub, starts);
                self.last.extend(mark.filter(|_| ends.last() == Some(&text.len())));
                ends
            }
            HirKind::Concat(parts) => parts.iter().fold(starts, |starts, part| self.ends(part, starts)),
            HirKind::Alternation(parts) => parts.iter().flat_map(|part| self.ends(part, starts.clone())).collect(),
            HirKind::Repetition(repetition) => {
                let (mut reached, mut rounds) = (FxHashSet::default(), 0);
                while !starts.is_empty() {
                    if rounds >= repetition.min {
                        starts.retain(|&start| reached.insert(start));
                    }
                    if Some(rounds) == repetition.max {
                        break;
                    }
                    starts = self.ends(&repetition.sub, starts);
                    rounds += 1;
                }
                reached.into_iter().collect()
            }
        };
        ends.compact_sort();
        ends.dedup();
        ends
    }
}
