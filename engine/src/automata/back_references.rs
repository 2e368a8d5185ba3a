//! Writes out back-references to groups that have few values, as `([ab])-\1` becomes `a-a|b-b`.

use std::ops::Range;

use super::ecma::PatternError;
use super::pattern::{Pattern, class};
use crate::CompileErrorKind;
use crate::util::context::Meter;
use crate::util::limits;

/// The most values of a group, and the most bytes in one.
const MAX_VALUES: usize = 1024;
/// The most memory that writing out may add to one pattern.
const MAX_ADDED_BYTES: usize = 64 << 20;

/// Where a back-reference is written. `group` is 0 if it names none.
pub(crate) struct Reference {
    pub group: u32,
    pub span: Range<usize>,
}

/// `pattern` without its `references`. `meter` counts the memory that it gains.
pub(crate) fn expand(
    mut pattern: Pattern,
    references: &[Reference],
    meter: &Meter<'_>,
) -> Result<Pattern, PatternError> {
    if references.is_empty() {
        return Ok(pattern);
    }
    // A group may hold references to those that end before it, so it comes after them.
    let mut groups = Vec::new();
    pattern.visit(&mut |part| groups.extend(if let Pattern::Group(number, _) = part { Some(*number) } else { None }));
    let mut expander = Expander { group: 0, work: 0, added_bytes: 0, is_too_large: false, meter };
    let mut pending: Vec<_> = references.iter().collect();
    let mut failed = None;
    for group in groups {
        expander.group = group;
        let first = pending.iter().copied().find(|reference| reference.group == group);
        let is_done = expander.spend(pending.len(), 0).is_some()
            && (first.is_none() || (expander.bind(&mut pattern).is_some() && !expander.holds(&pattern, true)));
        if !is_done {
            failed = first;
            break;
        }
        pending.retain(|reference| reference.group != group);
    }
    let Some(Reference { span, .. }) = failed.or(pending.first().copied()) else { return Ok(pattern) };
    let (kind, reason) = match expander.is_too_large {
        true => (CompileErrorKind::TooLarge, "with this back-reference written out, it is too large".into()),
        false => (
            CompileErrorKind::Unenforceable,
            format!("a back-reference needs a group before it that matches once and has at most {MAX_VALUES} values"),
        ),
    };
    Err(PatternError { kind, span: span.clone(), reason, help: "narrow the group, or list the alternatives instead" })
}

/// Writes out the references to one group. Its methods give `None` where that cannot be done.
struct Expander<'a> {
    group: u32,
    work: usize,
    added_bytes: usize,
    is_too_large: bool,
    meter: &'a Meter<'a>,
}

impl Expander<'_> {
    fn spend(&mut self, steps: usize, bytes: usize) -> Option<()> {
        self.work += steps;
        self.added_bytes = self.added_bytes.saturating_add(bytes);
        self.is_too_large |= self.work > limits::MAX_PATTERN_WORK
            || self.added_bytes > MAX_ADDED_BYTES
            || self.meter.add(bytes).is_err();
        (!self.is_too_large).then_some(())
    }

    /// Whether `pattern` holds a reference to the group, or else the group itself.
    fn holds(&mut self, pattern: &Pattern, is_reference: bool) -> bool {
        let mut found = false;
        pattern.visit(&mut |part| {
            self.work += 1;
            found |= match *part {
                Pattern::Group(group, _) => !is_reference && group == self.group,
                Pattern::BackReference { group, .. } => is_reference && group == self.group,
                _ => false,
            };
        });
        found
    }

    /// Turns each stretch from the group to its last reference into a choice among the group's values.
    fn bind(&mut self, pattern: &mut Pattern) -> Option<()> {
        self.spend(1, 0)?;
        if let Pattern::Sequence(parts) = pattern
            && let Some(first) = parts.iter().position(|part| self.holds(part, false))
            && let Some(last) = parts.iter().rposition(|part| self.holds(part, true)).filter(|&last| last > first)
        {
            let cases = self.cases(&Pattern::Sequence(parts.drain(first..=last).collect()))?;
            parts.insert(first, Pattern::Choice(cases.into_iter().map(|case| case.1).collect()));
            return Some(());
        }
        match pattern {
            // JavaScript matches a lookbehind from right to left, so a group in it is not before its references.
            Pattern::Behind { .. } => Some(()),
            _ => pattern.parts_mut().iter_mut().try_for_each(|part| self.bind(part)),
        }
    }

    /// The ways through `pattern`, each with the text that it leaves in the group.
    fn cases(&mut self, pattern: &Pattern) -> Option<Vec<(String, Pattern)>> {
        let mut cases = Vec::new();
        match pattern {
            Pattern::Group(group, body) if *group == self.group => {
                for text in self.texts(body)? {
                    let literal = self.literal(&text, false)?;
                    cases.push((text, literal));
                }
            }
            Pattern::Group(other, body) => {
                cases.extend(self.cases(body)?.into_iter().map(|(text, it)| (text, Pattern::Group(*other, it.into()))));
            }
            Pattern::Choice(options) => {
                for option in options {
                    cases.extend(self.cases(option)?);
                }
            }
            Pattern::Sequence(parts) => {
                let at = parts.iter().position(|part| self.holds(part, false))?;
                let bytes = parts[..at].iter().chain(&parts[at + 1..]).map(Pattern::bytes).sum();
                for (text, case) in self.cases(&parts[at])? {
                    self.spend(0, bytes)?;
                    let mut after = parts[at + 1..].to_vec();
                    after.iter_mut().try_for_each(|part| self.substitute(part, &text))?;
                    cases.push((
                        text,
                        Pattern::Sequence(parts[..at].iter().cloned().chain([case]).chain(after).collect()),
                    ));
                }
            }
            _ => return None,
        }
        Some(cases)
    }

    fn substitute(&mut self, pattern: &mut Pattern, text: &str) -> Option<()> {
        match *pattern {
            Pattern::BackReference { group, ignores_case } if group == self.group => {
                *pattern = self.literal(text, ignores_case)?;
                Some(())
            }
            _ => pattern.parts_mut().iter_mut().try_for_each(|part| self.substitute(part, text)),
        }
    }

    fn literal(&mut self, text: &str, ignores_case: bool) -> Option<Pattern> {
        self.spend(0, (1 + text.len()) * Pattern::char('a').bytes())?;
        let chars = text.chars().map(|char| {
            let mut class = class(&[(char, char)]);
            if ignores_case {
                class.case_fold_simple();
            }
            Pattern::Class(class)
        });
        Some(Pattern::sequence(chars.collect()))
    }

    /// The texts of `pattern`, in the order in which a backtracking matcher tries them.
    fn texts(&mut self, pattern: &Pattern) -> Option<Vec<String>> {
        let mut texts = Vec::new();
        match pattern {
            Pattern::Class(class) => {
                texts.extend(class.iter().flat_map(|it| it.start()..=it.end()).take(MAX_VALUES + 1).map(String::from));
            }
            Pattern::Group(_, body) => return self.texts(body),
            Pattern::Choice(options) => {
                for option in options {
                    texts.extend(self.texts(option)?);
                    (texts.len() <= MAX_VALUES).then_some(())?;
                }
            }
            Pattern::Sequence(parts) => {
                texts.push(String::new());
                for part in parts {
                    let tails = self.texts(part)?;
                    texts = self.product(&texts, &tails)?;
                }
            }
            Pattern::Repeat { body, min, max, is_lazy } if *max as usize <= MAX_VALUES => {
                let heads = self.texts(body)?;
                texts.push(String::new());
                for round in (0..*max).rev() {
                    texts = self.product(&heads, &texts)?;
                    if round >= *min {
                        texts.insert(if *is_lazy { 0 } else { texts.len() }, String::new());
                    }
                }
            }
            _ => return None,
        }
        self.spend(texts.len(), 0)?;
        (texts.len() <= MAX_VALUES).then_some(texts)
    }

    fn product(&mut self, heads: &[String], tails: &[String]) -> Option<Vec<String>> {
        self.spend(4 * heads.len() * tails.len(), 0).filter(|()| heads.len() * tails.len() <= MAX_VALUES)?;
        let texts = heads.iter().flat_map(|head| tails.iter().map(move |tail| [&**head, tail].concat()));
        texts.map(|text| (text.len() <= MAX_VALUES).then_some(text)).collect()
    }
}
