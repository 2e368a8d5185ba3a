//! A cursor over a grammar's source, with the pieces of syntax that both dialects share.

use std::ops::RangeInclusive;

use super::syntax::{Expr, ExprKind, MAX_DEPTH, Span, TokenSet};
use crate::automata::decode::join_surrogates;
use crate::automata::weight::PART_BYTES;
use crate::util::context::{CompileContext, Meter};
use crate::util::limits::{self, TooLarge};
use crate::{CompileError, CompileErrorKind, Diagnostic, Location, TokenId};

/// An error or a warning that is being put together.
pub(super) struct DiagnosticBuilder<'a> {
    source: &'a str,
    kind: CompileErrorKind,
    diagnostic: Box<Diagnostic>,
}

/// The result of a step of parsing.
pub(super) type Parsed<'a, T> = Result<T, DiagnosticBuilder<'a>>;

impl<'a> DiagnosticBuilder<'a> {
    pub fn new(source: &'a str, span: Span, message: impl Into<String>) -> Self {
        let diagnostic = Box::new(Diagnostic::new(message).at(Location::new(source, span), ""));
        Self { source, kind: CompileErrorKind::Malformed, diagnostic }
    }

    pub fn kind(self, kind: CompileErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub fn also(mut self, span: Span, note: impl Into<String>) -> Self {
        *self.diagnostic = self.diagnostic.at(Location::new(self.source, span), note);
        self
    }

    /// The offset that it points to first.
    pub fn offset(&self) -> usize {
        self.diagnostic.labels.first().map_or(0, |label| label.location.span.start)
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        *self.diagnostic = self.diagnostic.help(help);
        self
    }
}

impl From<DiagnosticBuilder<'_>> for CompileError {
    fn from(builder: DiagnosticBuilder<'_>) -> Self {
        Self::new(builder.kind, *builder.diagnostic)
    }
}

/// The warnings of a parser. Finding the line of one reads the source from its start, so only the first few are kept.
#[derive(Default)]
pub(super) struct Warnings {
    pub kept: Vec<Diagnostic>,
    placed: usize,
}

impl Warnings {
    const MAX: usize = 100;

    pub fn add<'a>(&mut self, warning: impl FnOnce() -> DiagnosticBuilder<'a>) {
        if self.placed < Self::MAX {
            self.placed += 1;
            let warning = *warning().diagnostic;
            // A template's body is parsed once for each use, so the same warning can come several times.
            if !self.kept.contains(&warning) {
                self.kept.push(warning);
            }
        }
    }
}

/// An offset in the source, with the counts of nesting and of parts that are held against the limits.
#[derive(Clone)]
pub(super) struct Scanner<'a> {
    pub source: &'a str,
    pub at: usize,
    /// How many brackets are open.
    pub nesting: usize,
    parts: usize,
    /// Counts the memory of the parts.
    meter: &'a Meter<'a>,
}

impl<'a> Scanner<'a> {
    pub fn new(source: &'a str, meter: &'a Meter<'a>) -> Self {
        Self { source, at: 0, nesting: 0, parts: 0, meter }
    }

    pub fn cx(&self) -> &'a CompileContext<'a> {
        self.meter.cx
    }

    pub fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    pub fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    pub fn looking_at(&self, text: &str) -> bool {
        self.rest().starts_with(text)
    }

    pub fn bump(&mut self) -> Option<char> {
        self.peek().inspect(|character| self.at += character.len_utf8())
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.looking_at(text);
        if found {
            self.at += text.len();
        }
        found
    }

    pub fn eat_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let eaten = &rest[..rest.find(|character| !wanted(character)).unwrap_or(rest.len())];
        self.at += eaten.len();
        eaten
    }

    pub fn expect(&mut self, text: &str) -> Parsed<'a, ()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn diagnostic(&self, span: Span, message: impl Into<String>) -> DiagnosticBuilder<'a> {
        DiagnosticBuilder::new(self.source, span, message)
    }

    pub fn expected(&self, what: &str) -> DiagnosticBuilder<'a> {
        let found = match self.peek() {
            None => "the end of the grammar".into(),
            Some('\n' | '\r') => "the end of the line".into(),
            Some(character) if character.is_control() => format!("U+{:04X}", u32::from(character)),
            Some(character) => format!("`{character}`"),
        };
        let diagnostic = self.diagnostic(self.at..self.at + 1, format!("expected {what}, found {found}"));
        match self.peek() {
            Some('\'' | '‘' | '’' | '“' | '”') => diagnostic.help("write literals in straight double quotes"),
            Some(';') => diagnostic.help("a rule needs no `;` at its end"),
            _ => diagnostic,
        }
    }

    /// Skips spaces and a comment, up to the end of the line.
    pub fn skip_spaces(&mut self) {
        self.eat_while(|character| character.is_whitespace() && !is_line_break(character));
        if self.looking_at("#") || self.looking_at("//") {
            self.eat_while(|character| !is_line_break(character));
        }
    }

    pub fn skip_blank_lines(&mut self) {
        self.skip_spaces();
        while !self.eat_while(is_line_break).is_empty() {
            self.skip_spaces();
        }
    }

    /// Letters, digits, `_` and `-`, stopping before an arrow.
    pub fn name(&mut self) -> Option<(&'a str, Span)> {
        let start = self.at;
        if self.eat_while(is_name_character).ends_with('-') && self.looking_at(">") {
            self.at -= 1;
        }
        (self.at > start).then(|| (&self.source[start..self.at], start..self.at))
    }

    pub fn number(&mut self) -> Parsed<'a, u32> {
        let start = self.at;
        match self.eat_while(|character| character.is_ascii_digit()) {
            "" => Err(self.expected("a number")),
            digits => digits.parse().map_err(|_| {
                let message = format!("this number is past the limit of {}", u32::MAX);
                self.diagnostic(start..self.at, message).kind(CompileErrorKind::TooLarge)
            }),
        }
    }

    /// After a backslash, the code point of `xHH`, `uHHHH` or `UHHHHHHHH`, if one of these letters comes next.
    pub fn hex_escape(&mut self) -> Parsed<'a, Option<u32>> {
        let length = match self.peek() {
            Some('x') => 2,
            Some('u') => 4,
            Some('U') => 8,
            _ => return Ok(None),
        };
        let digits = self.rest().get(1..=length).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let Some(code) = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok()) else {
            return Err(
                self.diagnostic(self.at - 1..self.at + 1, format!("this escape needs {length} hexadecimal digits"))
            );
        };
        self.at += 1 + length;
        // People who are used to JSON write a character beyond U+FFFF as a surrogate pair.
        let low = self.rest().strip_prefix("\\u").and_then(|rest| u32::from_str_radix(rest.get(..4)?, 16).ok());
        if let (0xD800..0xDC00, Some(low @ 0xDC00..0xE000)) = (code, low) {
            self.at += 6;
            return Ok(Some(join_surrogates(code, low)));
        }
        Ok(Some(code))
    }

    /// `*`, `+`, `?`, `{n}`, `{n,}`, `{n,m}` or `{,m}`, if one comes next.
    pub fn counts(&mut self) -> Parsed<'a, Option<(u32, Option<u32>)>> {
        for (operator, counts) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(operator) {
                return Ok(Some(counts));
            }
        }
        let opened_at = self.at;
        if !self.eat("{") {
            return Ok(None);
        }
        self.skip_blank_lines();
        let min = if self.looking_at(",") { 0 } else { self.number()? };
        self.skip_blank_lines();
        let mut max = Some(min);
        if self.eat(",") {
            self.skip_blank_lines();
            max = if self.looking_at("}") { None } else { Some(self.number()?) };
            self.skip_blank_lines();
        }
        if self.eat("}") { Ok(Some((min, max))) } else { Err(self.unclosed(opened_at, "}")) }
    }

    /// `item` under the counts that have just been read.
    pub fn repeat(&mut self, item: Expr, (min, max): (u32, Option<u32>)) -> Parsed<'a, Expr> {
        let span = item.span.start..self.at;
        self.count_parts(1, &span)?;
        if let Some(max) = max.filter(|&max| max < min) {
            return Err(self.diagnostic(span, format!("this asks for at least {min} repeats, but at most {max}")));
        }
        self.within_depth(Expr::new(ExprKind::Repeat { item: Box::new(item), min, max }, span))
    }

    /// Adds to the size of the grammar, and fails at `span` if that passes the limit.
    pub fn count_parts(&mut self, parts: usize, span: &Span) -> Parsed<'a, ()> {
        self.parts = self.parts.saturating_add(parts);
        if self.parts > limits::MAX_PARTS {
            return Err(self
                .diagnostic(span.clone(), format!("here the grammar passes the limit of {} parts", limits::MAX_PARTS))
                .kind(CompileErrorKind::TooLarge)
                .help("give a name to what is repeated; Unicode classes such as \\w count as many parts"));
        }
        self.meter.add(parts * PART_BYTES).map_err(|limit| self.too_large(0..0, limit))
    }

    pub fn too_large(&self, span: Span, limit: TooLarge) -> DiagnosticBuilder<'a> {
        self.diagnostic(span, format!("this needs {limit}")).kind(CompileErrorKind::TooLarge)
    }

    pub fn within_depth(&self, expr: Expr) -> Parsed<'a, Expr> {
        if expr.depth() > MAX_DEPTH { Err(self.too_deep(expr.span)) } else { Ok(expr) }
    }

    fn too_deep(&self, span: Span) -> DiagnosticBuilder<'a> {
        self.diagnostic(span, format!("expressions are nested deeper than the limit of {MAX_DEPTH}"))
            .kind(CompileErrorKind::TooLarge)
            .help("move the inner parts into rules of their own")
    }

    /// Steps over an opening bracket, and returns its offset.
    pub fn open(&mut self) -> Parsed<'a, usize> {
        self.at += 1;
        self.nesting += 1;
        if self.nesting > MAX_DEPTH { Err(self.too_deep(self.at - 1..self.at)) } else { Ok(self.at - 1) }
    }

    pub fn close(&mut self, opened_at: usize, bracket: &str) -> Parsed<'a, ()> {
        self.nesting -= 1;
        if self.eat(bracket) { Ok(()) } else { Err(self.unclosed(opened_at, bracket)) }
    }

    /// The error for a missing `bracket`. Where reading has gone on to another line, the mistake is more likely on the
    /// line that opened it.
    fn unclosed(&self, opened_at: usize, bracket: &str) -> DiagnosticBuilder<'a> {
        let opening = opened_at..opened_at + 1;
        if self.source[opened_at..self.at].contains(is_line_break) {
            let diagnostic = self.diagnostic(opening, format!("this bracket is never closed by `{bracket}`"));
            diagnostic.also(self.at..self.at + 1, "it has to be closed before here")
        } else {
            self.expected(&format!("`{bracket}`")).also(opening, "opened here")
        }
    }

    /// `<name>` or `<[id]>`, negated by a `!` before it. Also llguidance's `<[1-5,9]>`, `<[^1-5]>` and `<[*]>`.
    pub fn token(&mut self) -> Parsed<'a, ExprKind> {
        let mut negated = self.eat("!");
        let start = self.at;
        self.expect("<")?;
        if !self.eat("[") {
            if self.eat_while(|character| character != '>' && !is_line_break(character)).is_empty() || !self.eat(">") {
                let diagnostic = self.diagnostic(start..self.at, "expected a token's name and `>` after this `<`");
                return Err(diagnostic.help("for the character itself, write \"<\""));
            }
            return Ok(ExprKind::Token { set: TokenSet::Named(self.source[start..self.at].into()), negated });
        }
        let mut ids = Vec::new();
        if self.eat("*") {
            negated = !negated;
        } else {
            negated ^= self.eat("^");
            while ids.is_empty() || self.eat(",") {
                ids.push(self.token_ids()?);
            }
        }
        self.expect("]>")?;
        Ok(ExprKind::Token { set: TokenSet::Ids(ids), negated })
    }

    fn token_ids(&mut self) -> Parsed<'a, RangeInclusive<TokenId>> {
        self.skip_spaces();
        let start = self.at;
        let first = self.number()?;
        let last = if self.eat("-") { self.number()? } else { first };
        if last < first {
            Err(self.diagnostic(start..self.at, "this range of token ids is backwards"))
        } else {
            Ok(first..=last)
        }
    }
}

pub(super) fn is_line_break(character: char) -> bool {
    matches!(character, '\n' | '\r')
}

pub(super) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}
