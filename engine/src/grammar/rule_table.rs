//! The table of rules while a grammar is being parsed. A name gets its id when it is first seen, defined or not.

use rustc_hash::FxHashMap;

use super::scanner::{DiagnosticBuilder, Parsed, Warnings};
use super::syntax::{Expr, Grammar, Rule, RuleId, Span};

#[derive(Default)]
pub(super) struct RuleTable {
    ids: FxHashMap<String, RuleId>,
    entries: Vec<Entry>,
}

/// A name that has been seen, with its definition if it has one yet.
struct Entry {
    name: String,
    first_seen: Span,
    rule: Option<Rule>,
}

impl RuleTable {
    pub fn id(&mut self, name: &str, span: Span) -> RuleId {
        self.ids.get(name).copied().unwrap_or_else(|| {
            let id = RuleId(self.entries.len());
            self.ids.insert(name.into(), id);
            self.entries.push(Entry { name: name.into(), first_seen: span, rule: None });
            id
        })
    }

    pub fn is_seen(&self, name: &str) -> bool {
        self.ids.contains_key(name)
    }

    /// How many names have been seen.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Forgets all names but the first `len`.
    pub fn truncate(&mut self, len: usize) {
        for entry in self.entries.drain(len..) {
            self.ids.remove(&entry.name);
        }
    }

    /// Defines a rule, and returns the definition that it replaces.
    pub fn define(&mut self, rule: Rule) -> Option<Rule> {
        let id = self.id(&rule.name, rule.span.clone());
        self.entries[id.0].rule.replace(rule)
    }

    pub fn definition(&mut self, name: &str) -> Option<&mut Rule> {
        self.entries[self.ids.get(name)?.0].rule.as_mut()
    }

    /// The finished grammar, or an error if a name is not defined. `advice` can give the help for such a name, which is
    /// otherwise a guess at a misspelling.
    pub fn finish<'a>(
        self,
        source: &'a str,
        start: &str,
        ignored: Vec<Expr>,
        warnings: Warnings,
        advice: impl Fn(&str) -> Option<String>,
    ) -> Parsed<'a, Grammar> {
        let defined = || self.entries.iter().filter_map(|entry| entry.rule.as_ref());
        let mut undefined = self.entries.iter().filter(|entry| entry.rule.is_none());
        if let Some(Entry { name, first_seen, .. }) = undefined.next() {
            let mut diagnostic = DiagnosticBuilder::new(source, first_seen.clone(), format!("`{name}` is not defined"));
            for other in undefined.take(4) {
                diagnostic = diagnostic.also(other.first_seen.clone(), format!("nor is `{}`", other.name));
            }
            let guess = || {
                defined().find(|rule| is_near(name, &rule.name)).map(|rule| format!("did you mean `{}`?", rule.name))
            };
            let help = advice(name).or_else(guess);
            return Err(
                diagnostic.help(help.unwrap_or_else(|| format!("define it, or write \"{name}\" for the text itself")))
            );
        }
        let Some(&start) = self.ids.get(start) else {
            let first = defined().next().map_or(0..0, |rule| rule.span.clone());
            return Err(DiagnosticBuilder::new(source, first, format!("the grammar has no rule named `{start}`"))
                .help(format!("give the name `{start}` to the rule that the whole output must match")));
        };
        let rules = self.entries.into_iter().filter_map(|entry| entry.rule).collect();
        Ok(Grammar { rules, start, ignored, gaps: Default::default(), parser_warnings: warnings.kept })
    }
}

/// Whether two names differ only in case, in `-` for `_`, and by one slip of the fingers.
fn is_near(one: &str, other: &str) -> bool {
    let same = |(a, b): &(u8, u8)| a.eq_ignore_ascii_case(b) || (b"-_".contains(a) && b"-_".contains(b));
    let head = one.bytes().zip(other.bytes()).take_while(same).count();
    let (one, other) = (&one.as_bytes()[head..], &other.as_bytes()[head..]);
    let tail = one.iter().copied().rev().zip(other.iter().copied().rev()).take_while(same).count();
    match (&one[..one.len() - tail], &other[..other.len() - tail]) {
        ([], []) => true,
        ([] | [_], [] | [_]) => head + tail >= 2,
        ([a, b], [c, d]) => (a, b) == (d, c),
        _ => false,
    }
}
