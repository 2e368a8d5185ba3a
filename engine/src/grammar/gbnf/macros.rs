//! The macros of XGrammar's EBNF: `Regex`, `Substring`, `Token`, `ExcludeToken`, `TagDispatch` and `TokenTagDispatch`.

use std::rc::Rc;

use regex_syntax::hir::Hir;

use super::Parser;
use crate::automata::dfa::{Language, UNBOUNDED};
use crate::automata::pattern::{Pattern, class, negate};
use crate::automata::search::Search;
use crate::automata::substrings;
use crate::grammar::regex::{Written, without_anchors};
use crate::grammar::scanner::Parsed;
use crate::grammar::syntax::{Expr, ExprKind, Operator, Span, TokenSet};
use crate::util::limits::{self, TooLarge};

/// Each macro, and how it is called.
pub(super) const MACROS: [(&str, &str); 6] = [
    ("Regex", r#"write Regex("…"), perhaps with flags="is" or json_string=true"#),
    ("Substring", r#"write Substring("…", "…")"#),
    ("Token", "write Token(1, 2)"),
    ("ExcludeToken", "write ExcludeToken(1, 2)"),
    ("TagDispatch", r#"write TagDispatch(("…", rule)), perhaps with excludes=("…") or loop_after_dispatch=false"#),
    ("TokenTagDispatch", "write TokenTagDispatch((1, rule)), perhaps with excludes=(2) or loop_after_dispatch=false"),
];

enum Value<'a> {
    Text(String),
    Id(u32),
    Name(&'a str),
}

/// A value or a tuple of values, with the key that is written before it or an empty one.
struct Argument<'a> {
    key: &'a str,
    values: Vec<Value<'a>>,
    span: Span,
}

/// The arguments of a call, sorted by what they mean.
#[derive(Default)]
struct Call<'a> {
    /// The texts or the ids that stand by themselves, that begin a branch, or that are excluded.
    texts: Vec<Rc<str>>,
    ids: Vec<u32>,
    /// The branches of a dispatch, each a trigger and a reference to a rule.
    branches: Vec<(Value<'a>, Expr)>,
    flags: Option<String>,
    is_json_string: bool,
    is_once: bool,
}

impl<'a> Parser<'a> {
    /// Reads the arguments of the macro whose name starts at `start`.
    pub(super) fn call(&mut self, (name, usage): (&str, &str), start: usize) -> Parsed<'a, ExprKind> {
        let mut call = Call::default();
        let (is_dispatch, by_id) = (name.ends_with("Dispatch"), name.contains("Token"));
        let is_trigger = |value: &Value<'_>| match value {
            Value::Text(text) => !by_id && (!is_dispatch || !text.is_empty()),
            Value::Id(_) => by_id,
            Value::Name(_) => false,
        };
        for Argument { key, mut values, span } in self.list(Self::argument)? {
            let mut rule = None;
            match (key, &values[..]) {
                ("", [trigger, Value::Name(name)]) if is_dispatch && is_trigger(trigger) => {
                    rule = Some(Expr::new(ExprKind::Rule(self.rules.id(name, span.clone())), span));
                }
                ("", [value]) if !is_dispatch && is_trigger(value) => {}
                ("excludes", values) if is_dispatch && values.iter().all(is_trigger) => {}
                ("loop_after_dispatch", [Value::Name(is_on @ ("true" | "false"))]) if is_dispatch => {
                    call.is_once = *is_on == "false"
                }
                ("json_string", [Value::Name(is_on @ ("true" | "false"))]) if name == "Regex" => {
                    call.is_json_string = *is_on == "true"
                }
                ("flags", [Value::Text(flags)]) if name == "Regex" && flags.chars().all(|it| "isu".contains(it)) => {
                    call.flags = Some(flags.clone());
                    continue;
                }
                _ => return Err(self.scanner.diagnostic(span, format!("`{name}` takes no such argument")).help(usage)),
            }
            for value in &values {
                match value {
                    Value::Text(text) => call.texts.push(text.as_str().into()),
                    Value::Id(id) => call.ids.push(*id),
                    Value::Name(_) => {}
                }
            }
            call.branches.extend(rule.map(|rule| (values.remove(0), rule)));
        }
        let span = start..self.scanner.at;
        match (name, &call.texts[..]) {
            ("Regex", [text]) => self.regex(text, &call, span),
            ("Substring", texts) => {
                let language = substrings::of_chunks(self.scanner.cx(), &Vec::from_iter(texts.iter().map(|it| &**it)));
                Ok(ExprKind::Pattern(Pattern::of(language.map_err(|limit| self.scanner.too_large(span, limit))?)))
            }
            _ if is_dispatch => self.dispatch(call, by_id, &span).map_err(|limit| self.scanner.too_large(span, limit)),
            _ if !call.ids.is_empty() => Ok(tokens(&call.ids, name == "ExcludeToken")),
            _ => Err(self.scanner.diagnostic(span, format!("`{name}` has the wrong number of arguments")).help(usage)),
        }
    }

    /// Items in parentheses, with commas between them and perhaps after the last.
    fn list<T>(&mut self, item: fn(&mut Self) -> Parsed<'a, T>) -> Parsed<'a, Vec<T>> {
        let (opened_at, mut items) = (self.scanner.open()?, Vec::new());
        self.scanner.skip_blank_lines();
        while !self.scanner.looking_at(")") {
            items.push(item(self)?);
            self.scanner.count_parts(4, &(opened_at..self.scanner.at))?;
            self.scanner.skip_blank_lines();
            if !self.scanner.eat(",") {
                break;
            }
            self.scanner.skip_blank_lines();
        }
        self.scanner.close(opened_at, ")").map(|()| items)
    }

    fn argument(&mut self) -> Parsed<'a, Argument<'a>> {
        let (start, mut ahead) = (self.scanner.at, self.scanner.clone());
        let name = ahead.name().map_or("", |name| name.0);
        ahead.skip_blank_lines();
        let key = if ahead.eat("=") { name } else { "" };
        if !key.is_empty() {
            self.scanner = ahead;
            self.scanner.skip_blank_lines();
        }
        let values =
            if self.scanner.looking_at("(") { self.list(Self::macro_value)? } else { vec![self.macro_value()?] };
        Ok(Argument { key, values, span: start..self.scanner.at })
    }

    fn macro_value(&mut self) -> Parsed<'a, Value<'a>> {
        match self.scanner.peek() {
            Some('"') => self
                .text()?
                .map(Value::Text)
                .ok_or_else(|| self.scanner.expected("a literal of Unicode characters before this")),
            Some('0'..='9') => self.scanner.number().map(Value::Id),
            _ => self
                .name()
                .map(|name| Value::Name(name.0))
                .ok_or_else(|| self.scanner.expected("a literal, a number or a name")),
        }
    }

    fn regex(&mut self, text: &str, call: &Call<'_>, span: Span) -> Parsed<'a, ExprKind> {
        // In XGrammar the classes such as `\w` are ASCII, and a dot takes a line break unless flags are given.
        let flags = format!("a{}", call.flags.as_deref().unwrap_or("s"));
        let written =
            Written { text, flags: &flags, is_rust: false, is_plain: false, span: span.clone(), offset: None };
        let regex = written.parse(&mut self.scanner, &mut |hir| Ok(without_anchors(hir)))?;
        if !call.is_json_string {
            return Ok(regex);
        }
        let unescaped = Pattern::Class(negate(class(&[('\0', '\x1F'), ('"', '"'), ('\\', '\\')]))).repeat(0, UNBOUNDED);
        let parts = [regex, ExprKind::Pattern(unescaped)].map(|kind| Expr::new(kind, span.clone()));
        Ok(ExprKind::Operation(Operator::And, parts.into()))
    }

    /// Free text or free tokens, in which each trigger is followed by its rule.
    fn dispatch(&self, call: Call<'a>, by_id: bool, span: &Span) -> Result<ExprKind, TooLarge> {
        let (cx, expr) = (self.scanner.cx(), |kind| Expr::new(kind, span.clone()));
        let star = |item| expr(ExprKind::Repeat { item: Box::new(item), min: 0, max: None });
        let text = |language: Language| expr(ExprKind::Pattern(Pattern::of(language)));
        let free = || {
            if by_id { Ok(star(expr(tokens(&call.ids, true)))) } else { Search::avoiding(cx, &call.texts).map(text) }
        };
        let (search, mut options, mut steps) = (Search::new(cx, &call.texts)?, Vec::new(), 0);
        // The branches that may come after any free text share it.
        let mut after_free = Vec::new();
        for (trigger, rule) in call.branches {
            let (trigger, unsafe_states) = match trigger {
                Value::Id(id) => (tokens(&[id], false), Vec::new()),
                Value::Text(trigger) => {
                    steps += trigger.len() * search.state_count();
                    TooLarge::check(steps, limits::MAX_PATTERN_WORK, "steps to tell its triggers apart")?;
                    (ExprKind::Regular(Hir::literal(trigger.as_bytes())), search.states_that_run_into(&trigger))
                }
                Value::Name(_) => continue,
            };
            // A trigger must be the first that the text holds.
            let branch = expr(ExprKind::Sequence(vec![Expr::new(trigger, rule.span.clone()), rule]));
            match unsafe_states[..] {
                [] => after_free.push(branch),
                _ => options.push(expr(ExprKind::Sequence(vec![text(search.not_ending_in(&unsafe_states)?), branch]))),
            }
        }
        options.push(expr(ExprKind::Sequence(vec![free()?, expr(ExprKind::Choice(after_free))])));
        let round = expr(ExprKind::Choice(options));
        Ok(if call.is_once {
            ExprKind::Choice(vec![free()?, round])
        } else {
            ExprKind::Sequence(vec![star(round), free()?])
        })
    }
}

fn tokens(ids: &[u32], negated: bool) -> ExprKind {
    ExprKind::Token { set: TokenSet::Ids(ids.iter().map(|&id| id..=id).collect()), negated }
}
