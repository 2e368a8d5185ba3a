//! The directives that are followed by braces: `%llguidance`, `%json`, `%regex` and `%lark`.

use super::{Parser, START};
use crate::automata::pattern::Pattern;
use crate::automata::substrings;
use crate::grammar::scanner::{Parsed, is_line_break};
use crate::grammar::syntax::{ExprKind, Span};
use crate::json::syntax::{self, Content, Value};
use crate::util::limits;

/// A grammar inside another counts as this many open brackets, which keeps the stack of their compiles small.
const GRAMMAR_NESTING: usize = 60;

impl<'a> Parser<'a> {
    /// A directive inside a rule.
    #[inline(never)]
    pub(super) fn embedded(&mut self) -> Parsed<'a, ExprKind> {
        let start = self.scanner.at;
        self.scanner.bump();
        match self.scanner.name().map(|name| name.0) {
            Some("json") => self.braces().map(ExprKind::Json),
            Some("regex") => self.substrings(),
            // Each use of a template would compile it anew.
            Some("lark") if self.arguments.is_empty() => self.grammar(),
            _ => {
                let help = "a rule can hold %json, %regex and, unless it is a template, %lark; the others go on lines of their own";
                Err(self.scanner.diagnostic(start..self.scanner.at, "this directive cannot be used here").help(help))
            }
        }
    }

    /// The options after `%llguidance`.
    pub(super) fn options(&mut self) -> Parsed<'a, ()> {
        // The grammar is not for Python's Lark, so what the two read differently is read as llguidance does.
        self.gaps.is_barred_at_start |= !self.is_llguidance;
        self.is_llguidance = true;
        for member in self.members()? {
            let Some((key, span)) = member.key else { continue };
            match (&*key, member.content) {
                ("allow_initial_skip", Content::Bool(is_on)) => self.gaps.is_barred_at_start = !is_on,
                ("ignore_once", Content::Bool(is_on)) => self.gaps.is_once = is_on,
                // Forced tokens are a setting of the request, and do not change the language.
                ("no_forcing", Content::Bool(_)) | ("allow_invalid_utf8", Content::Bool(false)) => {}
                ("allow_invalid_utf8", Content::Bool(true)) => {
                    return Err(self.unsupported(span, "the output is always valid UTF-8", "remove this option"));
                }
                _ => {
                    let help = "the options are allow_initial_skip, ignore_once and no_forcing, each true or false";
                    return Err(self.scanner.diagnostic(span, "this option is not known").help(help));
                }
            }
        }
        Ok(())
    }

    /// `%regex {"substring_words": "…"}` and its like.
    fn substrings(&mut self) -> Parsed<'a, ExprKind> {
        let (start, values) = (self.scanner.at, self.members()?);
        fn text(value: &Value) -> Option<&str> {
            if let Content::String(text) = &value.content { Some(text) } else { None }
        }
        let chunks =
            values.split_first().and_then(|(member, items)| match (&*member.key.as_ref()?.0, &member.content) {
                ("substring_chunks", Content::Array(own)) if own.len() == items.len() => {
                    items.iter().map(text).collect()
                }
                ("substring_chars", _) if items.is_empty() => Some(text(member)?.split_inclusive(|_| true).collect()),
                ("substring_words", _) if items.is_empty() => Some(words(text(member)?)),
                _ => None,
            });
        let span = start..self.scanner.at;
        let chunks = chunks.ok_or_else(|| {
            let help =
                r#"give a text as "substring_words" or "substring_chars", or a list of texts as "substring_chunks""#;
            self.scanner.diagnostic(span.clone(), "`%regex` takes one of three fields").help(help)
        })?;
        let language = substrings::of_chunks(self.scanner.cx(), &chunks)
            .map_err(|limit| self.scanner.too_large(span.clone(), limit))?;
        // This bounds the work for many of them, as for one in a template.
        self.scanner.count_parts(language.as_ref().map_or(0, |dfa| dfa.state_count() / 4), &span)?;
        Ok(ExprKind::Pattern(Pattern::of(language)))
    }

    /// `%lark {…}`. It is read here to find its end, and compiled from its own text.
    fn grammar(&mut self) -> Parsed<'a, ExprKind> {
        self.scanner.skip_blank_lines();
        if !self.scanner.looking_at("{") {
            return Err(self.scanner.expected("`{`"));
        }
        self.scanner.nesting += GRAMMAR_NESTING;
        let opened_at = self.scanner.open()?;
        let mut inner = Parser::new(self.scanner.clone(), self.spelling);
        inner.statements()?;
        let span = opened_at + 1..inner.scanner.at;
        self.scanner = inner.scanner;
        self.scanner.close(opened_at, "}")?;
        self.scanner.nesting -= GRAMMAR_NESTING;
        match inner.rules.definition(START) {
            Some(_) => Ok(ExprKind::Lark(span)),
            None => Err(self.scanner.diagnostic(opened_at..opened_at + 1, "this grammar has no rule named `start`")),
        }
    }

    /// The values inside a JSON object, in the order in which they are written. Their keys have spans in the grammar.
    fn members(&mut self) -> Parsed<'a, Vec<Value>> {
        let (span, mut values) = (self.braces()?, Vec::new());
        let (text, shift) =
            (&self.scanner.source[span.clone()], |inner: &Span| span.start + inner.start..span.start + inner.end);
        let _values = self
            .scanner
            .cx()
            .charge(text.len() * size_of::<Value>())
            .map_err(|limit| self.scanner.too_large(span.clone(), limit))?;
        syntax::parse(text, 4, limits::MAX_PARTS, &mut values).map_err(|error| {
            self.scanner.diagnostic(shift(&error.span), format!("this JSON cannot be read: {}", error.reason))
        })?;
        values.iter_mut().filter_map(|value| value.key.as_mut()).for_each(|key| key.1 = shift(&key.1));
        Ok(values.split_off(1))
    }

    /// Steps over a JSON object, and returns its span.
    fn braces(&mut self) -> Parsed<'a, Span> {
        self.scanner.skip_blank_lines();
        let start = self.scanner.at;
        self.scanner.expect("{")?;
        let mut depth = 1;
        while depth > 0 {
            match self.scanner.bump() {
                None => return Err(self.scanner.diagnostic(start..start + 1, "this brace is never closed")),
                Some('{') => depth += 1,
                Some('}') => depth -= 1,
                Some('"') => {
                    while let Some(character) = self.scanner.bump().filter(|&character| character != '"') {
                        if character == '\\' {
                            self.scanner.bump();
                        }
                    }
                }
                Some('/') if self.scanner.eat("/") => drop(self.scanner.eat_while(|next| !is_line_break(next))),
                Some('/') if self.scanner.eat("*") => while !self.scanner.eat("*/") && self.scanner.bump().is_some() {},
                Some(_) => {}
            }
        }
        Ok(start..self.scanner.at)
    }
}

/// Cuts `text` into runs of whitespace, of the characters of words, and of all others.
fn words(mut text: &str) -> Vec<&str> {
    let kind = |char: char| (char.is_whitespace(), char.is_alphanumeric() || char == '_');
    let mut chunks = Vec::new();
    while let Some(first) = text.chars().next() {
        let chunk;
        (chunk, text) = text.split_at(text.find(|char| kind(char) != kind(first)).unwrap_or(text.len()));
        chunks.push(chunk);
    }
    chunks
}
