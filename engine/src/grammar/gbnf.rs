//! GBNF, the grammar format of llama.cpp.
//!
//! What llama.cpp accepts is accepted, and means the same, except that a large upper count is kept where llama.cpp
//! drops it. So are the usual near misses: `_` in a name, a rule that goes on over a line break, `{,n}`, `//` comments,
//! and a backslash before any punctuation.

use regex_syntax::hir::{Class, ClassUnicode, Dot, Hir};

use super::rule_table::RuleTable;
use super::scanner::{Parsed, Scanner, Warnings, is_line_break};
use super::syntax::{Expr, ExprKind, Grammar, Rule};
use crate::automata::pattern::{code_points, negate};

pub(super) fn parse(scanner: Scanner<'_>) -> Parsed<'_, Grammar> {
    let mut parser = Parser { scanner, rules: RuleTable::default(), warnings: Warnings::default() };
    while parser.scanner.peek().is_some() {
        parser.rule()?;
    }
    parser.rules.finish(parser.scanner.source, "root", Vec::new(), parser.warnings, |_| None)
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    rules: RuleTable,
    warnings: Warnings,
}

impl<'a> Parser<'a> {
    fn rule(&mut self) -> Parsed<'a, ()> {
        let Some((name, span)) = self.scanner.name() else {
            return Err(self.scanner.expected("a literal, a class, a name or a new rule"));
        };
        self.rules.id(name, span.clone());
        self.scanner.skip_blank_lines();
        self.scanner.expect("::=")?;
        let body = self.choice()?;
        if let Some(earlier) =
            self.rules.define(Rule { name: name.into(), span: span.clone(), is_terminal: false, body })
        {
            self.warnings.add(|| {
                self.scanner
                    .diagnostic(span, format!("`{name}` is defined again, and only the last definition counts"))
                    .also(earlier.span, "this one is dropped")
                    .help("to allow both, join them with `|`")
            });
        }
        Ok(())
    }

    fn choice(&mut self) -> Parsed<'a, Expr> {
        let mut options = vec![self.sequence()?];
        while self.scanner.eat("|") {
            options.push(self.sequence()?);
        }
        self.scanner.within_depth(Expr::join(ExprKind::Choice, options, self.scanner.at))
    }

    fn sequence(&mut self) -> Parsed<'a, Expr> {
        let (start, mut parts) = (self.scanner.at, Vec::new());
        self.scanner.skip_blank_lines();
        while let Some(mut part) = self.atom()? {
            self.scanner.skip_blank_lines();
            while let Some(counts) = self.scanner.counts()? {
                part = self.scanner.repeat(part, counts)?;
                self.scanner.skip_blank_lines();
            }
            parts.push(part);
        }
        self.scanner.count_parts(1, &(start..start))?;
        Ok(Expr::join(ExprKind::Sequence, parts, start))
    }

    fn atom(&mut self) -> Parsed<'a, Option<Expr>> {
        if self.scanner.peek() != Some('(') {
            return self.leaf();
        }
        let start = self.scanner.at;
        let opened_at = self.scanner.open()?;
        let mut inner = self.choice()?;
        self.scanner.close(opened_at, ")")?;
        inner.span = start..self.scanner.at;
        Ok(Some(inner))
    }

    /// An atom that is no group. Inlined, its locals would take stack space at every level of nested groups.
    #[inline(never)]
    fn leaf(&mut self) -> Parsed<'a, Option<Expr>> {
        let start = self.scanner.at;
        let kind = match self.scanner.peek() {
            Some('"') => ExprKind::Regular(self.literal()?),
            Some('[') => ExprKind::Regular(self.class()?),
            Some('<' | '!') => self.scanner.token()?,
            Some('.') => {
                self.scanner.bump();
                ExprKind::Regular(Hir::dot(Dot::AnyChar))
            }
            _ => {
                let mut ahead = self.scanner.clone();
                let Some((name, span)) = ahead.name() else { return Ok(None) };
                ahead.skip_blank_lines();
                if ahead.looking_at("::=") {
                    return Ok(None);
                }
                if ahead.looking_at(":") || ahead.looking_at("=") {
                    return Err(ahead.expected("`::=`").help("in GBNF every rule is written `name ::= …`"));
                }
                self.scanner.at = span.end;
                ExprKind::Rule(self.rules.id(name, span))
            }
        };
        let span = start..self.scanner.at;
        self.scanner.count_parts(1, &span)?;
        Ok(Some(Expr::new(kind, span)))
    }

    fn literal(&mut self) -> Parsed<'a, Hir> {
        let start = self.scanner.at;
        self.scanner.bump();
        let (mut text, mut is_text) = (String::new(), true);
        while !self.scanner.eat("\"") {
            match char::from_u32(self.code_point(start, "literal")?) {
                Some(character) => text.push(character),
                None => is_text = false,
            }
        }
        if !is_text {
            let message = "this literal matches nothing: an escape in it is not a Unicode character";
            self.warnings.add(|| self.scanner.diagnostic(start..self.scanner.at, message));
            return Ok(Hir::fail());
        }
        Ok(Hir::literal(text.into_bytes()))
    }

    fn class(&mut self) -> Parsed<'a, Hir> {
        let start = self.scanner.at;
        self.scanner.bump();
        let negated = self.scanner.eat("^");
        if self.scanner.eat("]") {
            self.warnings.add(|| {
                self.scanner
                    .diagnostic(start..self.scanner.at, "an empty class matches the empty text, as in llama.cpp")
                    .help("write `.` for any character, and `\\]` for a bracket inside a class")
            });
            return Ok(Hir::empty());
        }
        let mut ranges = Vec::new();
        while !self.scanner.eat("]") {
            let range_start = self.scanner.at;
            let first = self.code_point(start, "class")?;
            let is_range = !self.scanner.looking_at("-]") && self.scanner.eat("-");
            let last = if is_range { self.code_point(start, "class")? } else { first };
            if last < first {
                self.warnings.add(|| {
                    self.scanner
                        .diagnostic(range_start..self.scanner.at, "this range is backwards, so it holds no character")
                        .help("write `\\-` for a hyphen")
                });
            }
            ranges.extend(code_points(first, last));
        }
        let class = ClassUnicode::new(ranges);
        Ok(Hir::class(Class::Unicode(if negated { negate(class) } else { class })))
    }

    /// One character or escape inside the literal or class that was opened at `opened_at`.
    fn code_point(&mut self, opened_at: usize, what: &str) -> Parsed<'a, u32> {
        let start = self.scanner.at;
        let escaped = self.scanner.eat("\\");
        if escaped && let Some(code) = self.scanner.hex_escape()? {
            return Ok(code);
        }
        let character = match self.scanner.bump() {
            None => {
                let length = self.scanner.source[opened_at..].find(is_line_break).unwrap_or(start - opened_at);
                return Err(self
                    .scanner
                    .diagnostic(opened_at..opened_at + length, format!("this {what} is never closed")));
            }
            Some(character) if !escaped || character.is_ascii_punctuation() => character,
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some(other) => {
                let help = match other {
                    'd' => r"GBNF has no `\d`; write the class [0-9]",
                    'w' => r"GBNF has no `\w`; write the class [a-zA-Z0-9_]",
                    's' => r"GBNF has no `\s`; write the class [ \t\r\n]",
                    _ => r"the escapes are \n, \r, \t, \xHH, \uHHHH and \UHHHHHHHH; write \\ for a backslash",
                };
                return Err(self.scanner.diagnostic(start..self.scanner.at, "this escape is not known").help(help));
            }
        };
        Ok(character.into())
    }
}
