//! The formats with free text: by itself, or with triggers after which another format must follow.

use std::rc::Rc;
use std::sync::Arc;

use super::fields::Field;
use super::formats::{Branch, Ends, delimiter, repeat, reuse, token};
use super::{Builder, Result};
use crate::automata::dfa::{Language, UNBOUNDED};
use crate::automata::length_bounded::COUNTED_ONLY;
use crate::automata::pattern::BoundedLanguage;
use crate::automata::search::Search;
use crate::automata::text::TextLexeme;
use crate::grammar::syntax::{Expr, ExprKind, TokenSet};
use crate::matcher::Machine;
use crate::matcher::earley::{Leaf, TextLimits};
use crate::util::limits::{self, TooLarge};

/// How the formats in free text follow one another.
#[derive(Clone, Copy)]
struct Rounds {
    /// Whether the output starts with a format, and not with text.
    at_least_one: bool,
    /// Whether the first format ends it all.
    stop_after_first: bool,
}

impl Rounds {
    fn of(format: Field<'_>) -> Result<Self> {
        let stop_after_first = format.flag("stop_after_first", false)? || !format.flag("loop", true)?;
        Ok(Self { at_least_one: format.flag("at_least_one", false)?, stop_after_first })
    }
}

/// Adds `branch` to the group of `key`.
fn add_to_group<K: PartialEq>(groups: &mut Vec<(K, Vec<Branch>)>, key: K, branch: Branch) {
    match groups.iter_mut().find(|group| group.0 == key) {
        Some(group) => group.1.push(branch),
        None => groups.push((key, vec![branch])),
    }
}

impl<'a> Builder<'a> {
    pub(super) fn any_text(&mut self, format: Field<'a>, ends: &Ends) -> Result<ExprKind> {
        let excluded = searched(format, "excludes", ends.texts.clone())?;
        let language = Search::avoiding(self.meter.cx, &excluded);
        Ok(self.free_text(format, language, &excluded)?.kind)
    }

    /// `tags` are those of `format`, each with its `begin`.
    pub(super) fn triggered_tags(
        &mut self,
        format: Field<'a>,
        tags: Vec<(Field<'a>, Branch)>,
        ends: &Ends,
    ) -> Result<ExprKind> {
        format.needed("triggers").filled_list()?;
        let (triggers, mut triggered) = (searched(format, "triggers", Vec::new())?, Vec::new());
        self.check_pairs(format, triggers.len(), tags.len())?;
        for (begin, tag) in tags {
            let help = r#"for a tag that begins with a token, use "token_triggered_tags""#;
            let text = begin.string().map_err(|error| error.help(help))?;
            let Some(trigger) = triggers.iter().find(|trigger| text.starts_with(&***trigger)) else {
                let error = begin.error("this tag begins with none of the triggers");
                return Err(error.help(r#"add the start of it to "triggers""#));
            };
            triggered.push((trigger.clone(), tag));
        }
        self.text_with_triggers(format, triggered, [triggers, ends.texts.clone()].concat())
    }

    pub(super) fn token_triggered_tags(&mut self, format: Field<'a>, ends: &Ends) -> Result<ExprKind> {
        let (mut triggers, mut triggered) = (Vec::new(), Vec::new());
        for trigger in format.needed("trigger_tokens").filled_list()? {
            triggers.push(trigger.token()?);
        }
        let tags = Self::tag_fields(format)?;
        self.check_pairs(format, triggers.len(), tags.len())?;
        for tag in tags {
            let begin = delimiter(tag.needed("begin"))?;
            // Only a vocabulary can tell whether a text and an id are the same token.
            let is_named = |set: &TokenSet| matches!(set, TokenSet::Named(_));
            if triggers.iter().all(|trigger| *trigger != begin && is_named(trigger) == is_named(&begin)) {
                return Err(tag.needed("begin").error(r#"this token is not among the "trigger_tokens""#));
            }
            triggered.push((begin, self.after_begin(tag)?));
        }
        triggers.extend(ends.token.clone());
        self.tokens_with_triggers(format, triggered, triggers)
    }

    /// Unlike the other formats, a dispatch does not keep the end of the tag around it out of its text.
    pub(super) fn dispatch(&mut self, format: Field<'a>, by_token: bool, ends: &Ends) -> Result<ExprKind> {
        let (mut by_texts, mut by_tokens) = (Vec::new(), Vec::new());
        for rule in format.needed("rules").filled_list()? {
            let [trigger, content] = rule.list()?[..] else {
                return Err(rule.error("a rule is a list of two: a trigger and a format"));
            };
            let content = self.format(content, ends)?;
            if by_token {
                by_tokens.push((trigger.token()?, content));
            } else {
                by_texts.push((trigger.searched()?, Branch { rest: self.joined(content)?, ..self.text(trigger)? }));
            }
        }
        if by_token {
            return self.tokens_with_triggers(format, by_tokens, Vec::new());
        }
        let triggers = by_texts.iter().map(|rule| rule.0.clone()).collect();
        self.text_with_triggers(format, by_texts, triggers)
    }

    /// Free text without the `excluded` strings and the format's own `excludes`, and the branches in it. Each begins
    /// with its trigger, which is among the `excluded`.
    fn text_with_triggers(
        &mut self,
        format: Field<'a>,
        triggered: Vec<(Rc<str>, Branch)>,
        excluded: Vec<Rc<str>>,
    ) -> Result<ExprKind> {
        let (cx, excluded) = (self.meter.cx, searched(format, "excludes", excluded)?);
        let search = Search::new(cx, &excluded).map_err(|limit| self.too_large(format.id, limit))?;
        // A trigger must be the first that the text holds. Nearly always that is so whatever stands before it, and
        // all branches are then in one group.
        let (mut by_trigger, mut groups, mut steps) = (Vec::new(), Vec::new(), 0);
        self.check_pairs(format, triggered.len(), triggered.len())?;
        triggered.into_iter().for_each(|(trigger, branch)| add_to_group(&mut by_trigger, trigger, branch));
        for (trigger, branches) in by_trigger {
            steps += trigger.len();
            self.check_pairs(format, steps, search.state_count())?;
            let unsafe_states = search.states_that_run_into(&trigger);
            branches.into_iter().for_each(|branch| add_to_group(&mut groups, unsafe_states.clone(), branch));
        }
        let text = self.free_text(format, Search::avoiding(cx, &excluded), &excluded)?;
        let mut rounds = Vec::new();
        for (states, branches) in groups {
            let before = match states[..] {
                [] => reuse(&text),
                _ => self.free_text(format, search.not_ending_in(&states), &excluded)?,
            };
            rounds.push((before, ExprKind::Sequence(vec![self.any_of(branches)?])));
        }
        self.with_rounds(format, text, rounds)
    }

    /// Like [`Self::text_with_triggers`], where each branch follows a token.
    fn tokens_with_triggers(
        &mut self,
        format: Field<'a>,
        triggered: Vec<(TokenSet, Branch)>,
        mut excluded: Vec<TokenSet>,
    ) -> Result<ExprKind> {
        let (mut groups, mut options) = (Vec::new(), Vec::new());
        self.check_pairs(format, triggered.len(), triggered.len())?;
        triggered.into_iter().for_each(|(trigger, branch)| add_to_group(&mut groups, trigger, branch));
        for (trigger, branches) in groups {
            excluded.push(trigger.clone());
            let parts = vec![self.expr(token(trigger), format.id), self.any_of(branches)?];
            options.push(self.expr(ExprKind::Sequence(parts), format.id));
        }
        let free = repeat(self.other_token(format, excluded)?, 0, None);
        let free = self.rule(format.kind()?, format, free)?;
        let before = reuse(&free);
        self.with_rounds(format, free, vec![(before, ExprKind::Choice(options))])
    }

    /// The whole of a format with triggers. `rounds` has the text that may stand before each group of its branches,
    /// and `last` is the text after the last branch.
    fn with_rounds(&mut self, format: Field<'a>, last: Expr, rounds: Vec<(Expr, ExprKind)>) -> Result<ExprKind> {
        let (Rounds { at_least_one, stop_after_first }, id) = (Rounds::of(format)?, format.id);
        let kind = format.kind().unwrap_or("triggered_tags");
        let (mut bare, mut after_text) = (Vec::new(), Vec::new());
        for (before, branches) in rounds {
            let branches = self.rule(kind, format, branches)?;
            bare.push(reuse(&branches));
            after_text.push(self.expr(ExprKind::Sequence(vec![before, branches]), id));
        }
        let (bare, round) = (ExprKind::Choice(bare), self.expr(ExprKind::Choice(after_text), id));
        Ok(match (at_least_one, stop_after_first) {
            (true, true) => bare,
            (false, true) => ExprKind::Choice(vec![last, round]),
            (_, false) => {
                let first = at_least_one.then(|| self.expr(bare, id));
                ExprKind::Sequence(first.into_iter().chain([self.expr(repeat(round, 0, None), id), last]).collect())
            }
        })
    }

    /// A reference to the rule for the texts of `language`, within the format's limits. It holds none of the `excluded`.
    fn free_text(
        &mut self,
        format: Field<'a>,
        language: std::result::Result<Language, TooLarge>,
        excluded: &[Rc<str>],
    ) -> Result<Expr> {
        let max_tokens = format.limit("max_tokens")?;
        let max = match (max_tokens, format.limit("max_chars")?) {
            (Some(0), _) => 0,
            (_, Some(max)) => max,
            (Some(_), None) => COUNTED_ONLY,
            (None, None) => UNBOUNDED,
        };
        let lexeme =
            language.and_then(|language| TextLexeme::new(self.meter.cx, BoundedLanguage { language, min: 0, max }));
        let Some(lexeme) = lexeme.map_err(|limit| self.too_large(format.id, limit))? else {
            return Ok(self.expr(ExprKind::Choice(Vec::new()), format.id));
        };
        let key = (lexeme.automaton().dfa.identity(), max, max_tokens.unwrap_or(UNBOUNDED));
        if !self.texts.contains_key(&key) {
            let limits = TextLimits { excluded: excluded.iter().map(|text| text.to_string()).collect(), max_tokens };
            let leaf = self.expr(ExprKind::Leaf(Leaf::AnyText(Machine::text(lexeme), Arc::new(limits))), format.id);
            let rule = self.add_rule(format.kind().unwrap_or("triggered_tags"), format.id, leaf)?;
            self.texts.insert(key, rule);
        }
        Ok(self.expr(ExprKind::Rule(self.texts[&key]), format.id))
    }

    /// Refuses a format for which each of so many things would be held against each of so many others.
    fn check_pairs(&self, format: Field<'a>, some: usize, others: usize) -> Result<()> {
        TooLarge::check(some.saturating_mul(others), 8 * limits::MAX_PATTERN_WORK, "steps to tell its triggers apart")
            .map_err(|limit| self.too_large(format.id, limit))
    }
}

/// `known`, and then the strings of the format's list of this name.
pub(super) fn searched(format: Field<'_>, key: &str, mut known: Vec<Rc<str>>) -> Result<Vec<Rc<str>>> {
    for entry in format.entries(key)? {
        known.push(entry.searched()?);
    }
    Ok(known)
}
