//! GBNF, the grammar format of llama.cpp, with what XGrammar's EBNF adds to it.
//!
//! What llama.cpp accepts is accepted, and means the same, except that a large upper count is kept where llama.cpp
//! drops it. So are the usual near misses: `_` in a name, a rule that goes on over a line break, `{,n}`, `//` comments,
//! and a backslash before any punctuation.

mod macros;
mod runaway;

use regex_syntax::hir::{Class, ClassUnicode, Dot, Hir};
use rustc_hash::FxHashSet;

use self::macros::MACROS;
use self::runaway::Runaways;
use super::attributes::{self, Dialect};
use super::lint::check_start_can_end;
use super::rule_table::RuleTable;
use super::scanner::{Parsed, Scanner, Warnings, is_line_break, is_name_character};
use super::syntax::{Expr, ExprKind, Grammar, Rule, Span};
use crate::automata::pattern::{code_points, negate};

pub(super) fn parse(scanner: Scanner<'_>) -> Parsed<'_, Grammar> {
    let heads = scanner.source.split("::=").map(|before| {
        let head = before.trim_end().strip_suffix(']').and_then(|it| it.rsplit_once('[')).map_or(before, |it| it.0);
        head.trim_end().rsplit(|character| !is_dotted_name_character(character)).next().unwrap_or_default()
    });
    let defined = heads.take(scanner.source.matches("::=").count());
    let defined = defined.filter(|head| head.contains('.') || MACROS.iter().any(|known| known.0 == *head)).collect();
    let (source, (rules, warnings, runaways)) = (scanner.source, Default::default());
    let mut parser = Parser { scanner, defined, rules, warnings, runaways };
    while parser.scanner.peek().is_some() {
        parser.rule().map_err(|error| parser.runaways.blame(source, error))?;
    }
    let grammar = parser.rules.finish(source, "root", Vec::new(), parser.warnings, |_| None);
    // The rules that an open piece has swallowed may have been the only way for another to end.
    let can_end =
        |grammar: &Grammar| if parser.runaways.holds_grammar { check_start_can_end(grammar, source) } else { Ok(()) };
    grammar
        .and_then(|grammar| can_end(&grammar).map(|()| grammar))
        .map_err(|error| parser.runaways.blame(source, error))
}

/// Steps over a name that may have dots, or as much of it as such a name can be long.
fn dotted_name<'a>(scanner: &mut Scanner<'a>) -> &'a str {
    const MAX_BYTES: usize = 256;
    let rest = scanner.rest();
    let length = rest.chars().take(MAX_BYTES).take_while(|&character| is_dotted_name_character(character)).count();
    scanner.at += length;
    &rest[..length]
}

fn is_dotted_name_character(character: char) -> bool {
    is_name_character(character) || character == '.'
}

/// Whether the name that `scanner` has just read is being defined.
pub(super) fn starts_definition(mut scanner: Scanner<'_>) -> bool {
    dotted_name(&mut scanner);
    scanner.skip_blank_lines();
    if scanner.eat("[") {
        scanner.eat_while(|character| !matches!(character, '[' | ']'));
        scanner.eat("]");
        scanner.skip_blank_lines();
    }
    scanner.looking_at("::=")
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    /// The names that rules are given and that could be read otherwise: those with a dot, and those of macros.
    defined: FxHashSet<&'a str>,
    rules: RuleTable,
    warnings: Warnings,
    runaways: Runaways,
}

impl<'a> Dialect<'a> for Parser<'a> {
    fn state(&mut self) -> (&mut Scanner<'a>, &mut Warnings) {
        (&mut self.scanner, &mut self.warnings)
    }

    fn value(&mut self) -> Parsed<'a, Expr> {
        let (start, literal) = (self.scanner.at, self.literal()?);
        Ok(Expr::new(ExprKind::Regular(literal), start..self.scanner.at))
    }
}

/// What has been read of a group, or of a rule's body.
struct Group {
    options: Vec<Expr>,
    /// The alternative that is being read, and its offset.
    parts: Vec<Expr>,
    start: usize,
}

impl Group {
    fn at(start: usize) -> Self {
        Self { options: Vec::new(), parts: Vec::new(), start }
    }
}

impl<'a> Parser<'a> {
    /// In XGrammar a name may have dots. In llama.cpp `a.b` is `a`, any character and `b`.
    fn name(&mut self) -> Option<(&'a str, Span)> {
        let mut ahead = self.scanner.clone();
        let (name, start) = (dotted_name(&mut ahead), self.scanner.at);
        if !self.defined.contains(name) {
            return self.scanner.name();
        }
        self.scanner = ahead;
        Some((name, start..self.scanner.at))
    }

    fn rule(&mut self) -> Parsed<'a, ()> {
        let Some((name, span)) = self.name() else {
            return Err(self.scanner.expected("a literal, a class, a name or a new rule"));
        };
        self.rules.id(name, span.clone());
        self.scanner.skip_blank_lines();
        let attributes = attributes::parse(self)?;
        self.scanner.skip_blank_lines();
        self.scanner.expect("::=")?;
        let body = self.choice()?;
        let body = self.scanner.within_depth(attributes.apply(body))?;
        // A lookahead hint tells XGrammar what follows the rule, to speed up its masks. It leaves the language alone.
        if self.scanner.looking_at("(=") {
            let opened_at = self.scanner.open()?;
            self.scanner.bump();
            self.choice()?;
            self.scanner.close(opened_at, ")")?;
            self.scanner.skip_blank_lines();
        }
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

    /// Reads alternatives. The groups that are open wait in a list, so deep nesting takes no stack.
    fn choice(&mut self) -> Parsed<'a, Expr> {
        let (mut open, mut group) = (Vec::new(), Group::at(self.scanner.at));
        loop {
            self.scanner.skip_blank_lines();
            let is_hint = self.scanner.nesting == 0 && self.scanner.looking_at("(=");
            let mut part = if self.scanner.peek() == Some('(') && !is_hint {
                let opened_at = self.scanner.open()?;
                open.push((opened_at, std::mem::replace(&mut group, Group::at(self.scanner.at))));
                continue;
            } else if let Some(leaf) = self.leaf()? {
                leaf
            } else {
                self.scanner.count_parts(1, &(group.start..group.start))?;
                group.options.push(Expr::join(ExprKind::Sequence, std::mem::take(&mut group.parts), group.start));
                if self.scanner.eat("|") {
                    group.start = self.scanner.at;
                    continue;
                }
                let mut whole =
                    self.scanner.within_depth(Expr::join(ExprKind::Choice, group.options, self.scanner.at))?;
                let Some((opened_at, outer)) = open.pop() else { return Ok(whole) };
                self.scanner.close(opened_at, ")")?;
                (whole.span, group) = (opened_at..self.scanner.at, outer);
                whole
            };
            self.scanner.skip_blank_lines();
            while let Some(counts) = self.scanner.counts()? {
                part = self.scanner.repeat(part, counts)?;
                self.scanner.skip_blank_lines();
            }
            group.parts.push(part);
        }
    }

    /// An atom that is no group.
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
                let Some((name, span)) = self.name() else { return Ok(None) };
                let mut ahead = self.scanner.clone();
                if starts_definition(ahead.clone()) {
                    self.scanner.at = start;
                    return Ok(None);
                }
                ahead.skip_blank_lines();
                if ahead.looking_at(":") || ahead.looking_at("=") {
                    return Err(ahead.expected("`::=`").help("in GBNF every rule is written `name ::= …`"));
                }
                match MACROS.into_iter().find(|known| known.0 == name && !self.defined.contains(name)) {
                    Some(known) if ahead.looking_at("(") => {
                        self.scanner = ahead;
                        self.call(known, start)?
                    }
                    _ => ExprKind::Rule(self.rules.id(name, span)),
                }
            }
        };
        let span = start..self.scanner.at;
        self.scanner.count_parts(1, &span)?;
        Ok(Some(Expr::new(kind, span)))
    }

    fn literal(&mut self) -> Parsed<'a, Hir> {
        Ok(self.text()?.map_or_else(Hir::fail, |text| Hir::literal(text.into_bytes())))
    }

    /// The text of a literal. `None` if an escape in it is no character.
    fn text(&mut self) -> Parsed<'a, Option<String>> {
        let start = self.scanner.at;
        self.scanner.expect("\"")?;
        let (mut text, mut is_text) = (String::new(), true);
        while !self.scanner.eat("\"") {
            match char::from_u32(self.code_point(start, "literal")?) {
                Some(character) => text.push(character),
                None => is_text = false,
            }
        }
        self.note_piece(start);
        if !is_text {
            let message = "this literal matches nothing: an escape in it is not a Unicode character";
            self.warnings.add(|| self.scanner.diagnostic(start..self.scanner.at, message));
        }
        Ok(is_text.then_some(text))
    }

    fn class(&mut self) -> Parsed<'a, Hir> {
        let start = self.scanner.at;
        self.scanner.bump();
        let negated = self.scanner.eat("^");
        if !negated && self.scanner.eat("]") {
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
        self.note_piece(start);
        let written = &self.scanner.source[start..self.scanner.at];
        if written.find(" [").is_some_and(|at| at > 2 && at + 4 < written.len()) && !written.contains(is_line_break) {
            self.warnings.add(|| {
                self.scanner
                    .diagnostic(start..self.scanner.at, "this class runs on into what looks like another")
                    .help("close the first with `]`; for a bracket inside a class, write `\\[`")
            });
        }
        let class = ClassUnicode::new(ranges);
        Ok(Hir::class(Class::Unicode(if negated { negate(class) } else { class })))
    }

    /// Notes the literal or class that has just been read from `start` on.
    fn note_piece(&mut self, start: usize) {
        let source = self.scanner.source;
        if self.runaways.note(source, start..self.scanner.at)
            && let Some(warning) = self.runaways.diagnostic(source)
        {
            self.warnings.add(|| warning);
        }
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
                self.runaways.note(self.scanner.source, opened_at..start);
                let length = self.scanner.source[opened_at..].find(is_line_break).unwrap_or(start - opened_at);
                return Err(self
                    .scanner
                    .diagnostic(opened_at..opened_at + length, format!("this {what} is never closed")));
            }
            Some(character) if !escaped || character.is_ascii_punctuation() => character,
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some('0') => '\0',
            Some('a') => '\x07',
            Some('b') => '\x08',
            Some('v') => '\x0B',
            Some('f') => '\x0C',
            Some('e') => '\x1B',
            Some(other) => {
                let help = match other {
                    'd' => r"GBNF has no `\d`; write the class [0-9]",
                    'w' => r"GBNF has no `\w`; write the class [a-zA-Z0-9_]",
                    's' => r"GBNF has no `\s`; write the class [ \t\r\n]",
                    _ => r"the escapes are \n, \r, \t, \xHH, \uHHHH and \UHHHHHHHH; write \\ for a backslash",
                };
                self.runaways.note(self.scanner.source, opened_at..start);
                return Err(self.scanner.diagnostic(start..self.scanner.at, "this escape is not known").help(help));
            }
        };
        Ok(character.into())
    }
}
