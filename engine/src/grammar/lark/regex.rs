//! Lark's `/regex/flags`. These are Python's regexes, so the few spellings that Rust reads differently are rewritten.

use regex_syntax::ast::ErrorKind;
use regex_syntax::ast::parse::ParserBuilder;
use regex_syntax::hir::translate::TranslatorBuilder;
use regex_syntax::hir::{Dot, Hir, HirKind, Look};

use super::Parser;
use crate::automata::perl_classes::{self, ClassSemantics};
use crate::automata::weight;
use crate::grammar::scanner::{DiagnosticBuilder, Parsed, Scanner, is_line_break};
use crate::grammar::syntax::Span;
use crate::{CompileErrorKind, Spelling};

const MAX_NESTING: u32 = 100;

/// A lazy repeat is rewritten as a much longer regex, so it counts as this many parts of the grammar.
const LAZY_REPEAT_PARTS: usize = 500;

impl<'a> Parser<'a> {
    pub(super) fn regex(&mut self) -> Parsed<'a, Hir> {
        let (body, flags) = self.delimit()?;
        let span = body.start - 1..self.scanner.at;
        self.scanner.count_parts(weight::parts(&self.scanner.source[body.clone()], flags.contains('i')), &span)?;
        let translation = Translation::of(self.scanner.source, body)?;
        self.scanner.count_parts(translation.lazy_repeats * LAZY_REPEAT_PARTS, &span)?;
        let hir = parse(&translation.pattern, flags, self.spelling);
        let hir = hir.map_err(|error| translation.diagnostic(&error, span.clone()))?;
        if hir.properties().look_set().is_empty() {
            return Ok(hir);
        }
        if self.spelling == Spelling::Plain && asks_for_line_break(&hir) {
            let message =
                "under the flag m, `^` and `$` ask for a line break outside the terminal, which is not supported";
            return Err(self.unsupported(span, message, "remove the anchor, and write the line break in the rules"));
        }
        let hir = without_anchors(hir);
        if !hir.properties().look_set().is_empty() {
            let message = "an anchor or a word boundary looks outside its terminal, which is not supported";
            return Err(self.unsupported(
                span,
                message,
                "remove it, and let the rules say what comes before and after",
            ));
        }
        self.warnings.add(|| {
            let message = "`^` and `$` are read as the ends of this terminal, not of the output";
            self.scanner.diagnostic(span, message).help("remove them: a regex always matches the whole terminal")
        });
        Ok(hir)
    }

    /// Steps over the regex, and returns the span between its slashes, and its flags.
    fn delimit(&mut self) -> Parsed<'a, (Span, &'a str)> {
        let start = self.scanner.at;
        self.scanner.bump();
        while self.scanner.peek().is_some_and(|character| character != '/') {
            self.scanner.eat("\\");
            self.scanner.bump();
        }
        let body = start + 1..self.scanner.at;
        let closed = self.scanner.eat("/");
        let flags = self.scanner.eat_while(|character| "imsux".contains(character));
        let line_break = self.scanner.source[body.clone()].find(is_line_break);
        if !closed || (line_break.is_some() && !flags.contains('x')) {
            let end = line_break.map_or(body.end, |at| body.start + at);
            let diagnostic = self.scanner.diagnostic(start..end, "this regex is not closed on its line");
            return Err(diagnostic.help("write \\/ for a slash; only a regex with the flag x may take several lines"));
        }
        if self.scanner.peek().is_some_and(|character| character.is_ascii_lowercase()) {
            return Err(self.scanner.expected("a space or a flag").help("the flags are i, m, s, u and x"));
        }
        Ok((body, flags))
    }
}

fn parse(pattern: &str, flags: &str, spelling: Spelling) -> Result<Hir, Box<regex_syntax::Error>> {
    let mut parser = ParserBuilder::new().nest_limit(MAX_NESTING).ignore_whitespace(flags.contains('x')).build();
    let mut tree = parser.parse(pattern).map_err(|error| Box::new(error.into()))?;
    if spelling == Spelling::Plain {
        perl_classes::narrow(&mut tree, ClassSemantics::Python);
    }
    let mut translator = TranslatorBuilder::new()
        .case_insensitive(flags.contains('i'))
        .dot_matches_new_line(flags.contains('s'))
        .multi_line(flags.contains('m'))
        .build();
    translator.translate(pattern, &tree).map_err(|error| Box::new(error.into()))
}

/// Whether `hir` has a line anchor, other than the `$` of `.*$`, which adds nothing to a greedy `.*`.
fn asks_for_line_break(hir: &Hir) -> bool {
    let takes_line = |hir: &Hir| matches!(hir.kind(), HirKind::Repetition(it) if it.greedy && it.max.is_none() && *it.sub == Hir::dot(Dot::AnyCharExceptLF));
    let looks = hir.properties().look_set();
    looks.contains(Look::StartLF)
        || (looks.contains(Look::EndLF) && !hir.kind().subs().iter().rev().nth(1).is_some_and(takes_line))
}

fn without_anchors(hir: Hir) -> Hir {
    let is = |hir: &Hir, looks: [Look; 2]| matches!(hir.kind(), HirKind::Look(look) if looks.contains(look));
    let HirKind::Concat(parts) = hir.kind() else { return hir };
    let first = usize::from(is(&parts[0], [Look::Start, Look::StartLF]));
    let end = parts.len() - usize::from(is(&parts[parts.len() - 1], [Look::End, Look::EndLF]));
    Hir::concat(parts[first..end].to_vec())
}

/// A regex in the syntax of `regex-syntax`.
struct Translation<'a> {
    source: &'a str,
    pattern: String,
    /// For each byte of the pattern and for its end, the offset in the source.
    origins: Vec<usize>,
    lazy_repeats: usize,
}

impl<'a> Translation<'a> {
    fn of(source: &'a str, body: Span) -> Parsed<'a, Self> {
        let mut translation = Self { source, pattern: String::new(), origins: Vec::new(), lazy_repeats: 0 };
        let mut scanner = Scanner::new(&source[..body.end]);
        scanner.at = body.start;
        let (mut in_class, mut after_repeat) = (false, false);
        while let Some(character) = scanner.bump() {
            let start = scanner.at - character.len_utf8();
            let mut is_repeat = false;
            translation.lazy_repeats += usize::from(after_repeat && character == '?');
            let rewritten = match character {
                '\\' => translation.escape(&mut scanner, in_class),
                '[' if !in_class => {
                    in_class = true;
                    scanner.eat("^");
                    scanner.eat("]");
                    None
                }
                ']' if in_class => {
                    in_class = false;
                    None
                }
                '[' if eat_posix_class(&mut scanner) => None,
                // Python has no nested classes and no set operations, and keeps the spaces in a class.
                '[' | '&' | '~' | '#' | ' ' if in_class => Some(format!("\\{character}")),
                '-' if in_class && scanner.looking_at("-") => {
                    let is_first = translation.pattern.ends_with('[') || translation.pattern.ends_with("[^");
                    scanner.bump();
                    Some(if is_first { r"\--" } else { r"-\-" }.into())
                }
                _ if in_class => None,
                '+' if after_repeat => {
                    return Err(DiagnosticBuilder::new(
                        source,
                        start..scanner.at,
                        "a possessive repeat is not supported",
                    )
                    .kind(CompileErrorKind::Unenforceable)
                    .help("remove this `+`"));
                }
                '*' | '+' | '?' => {
                    is_repeat = true;
                    None
                }
                '{' => {
                    let counts = scanner.eat_while(|character| character.is_ascii_digit() || character == ',');
                    is_repeat = !counts.is_empty() && counts.matches(',').count() < 2 && scanner.eat("}");
                    Some(if is_repeat { format!("{{0{counts}}}") } else { format!("\\{{{counts}") })
                }
                '(' if scanner.eat("?#") => {
                    scanner.eat_while(|character| character != ')');
                    scanner.bump();
                    Some(String::new())
                }
                _ => None,
            };
            after_repeat = is_repeat;
            translation.pattern += rewritten.as_deref().unwrap_or(&source[start..scanner.at]);
            translation.origins.resize(translation.pattern.len(), start);
        }
        translation.origins.push(body.end);
        Ok(translation)
    }

    /// Steps over what follows a backslash. `None` keeps it as it is.
    fn escape(&mut self, scanner: &mut Scanner, in_class: bool) -> Option<String> {
        let character = scanner.bump()?;
        match character {
            'p' | 'P' | 'x' | 'u' | 'U' if scanner.eat("{") => {
                scanner.eat_while(|character| character != '}');
                scanner.bump();
                None
            }
            'b' if in_class => Some(r"\x08".into()),
            'Z' => Some(r"\z".into()),
            '0' => {
                let digits = scanner.rest().bytes().take(2).take_while(|digit| matches!(digit, b'0'..=b'7'));
                let code = digits.inspect(|_| scanner.at += 1).fold(0, |code, digit| code * 8 + (digit - b'0'));
                Some(format!("\\x{code:02X}"))
            }
            _ if matches!(character, '<' | '>') || !character.is_ascii() => Some(character.into()),
            _ => None,
        }
    }

    fn diagnostic(&self, error: &regex_syntax::Error, whole: Span) -> DiagnosticBuilder<'a> {
        let diagnostic = |span: &regex_syntax::ast::Span, message: String| {
            DiagnosticBuilder::new(self.source, self.origins[span.start.offset]..self.origins[span.end.offset], message)
        };
        match error {
            regex_syntax::Error::Parse(error) => match error.kind() {
                ErrorKind::UnsupportedLookAround => {
                    diagnostic(error.span(), "lookahead and lookbehind are not supported".into())
                        .kind(CompileErrorKind::Unenforceable)
                        .help("say what the text may contain; for a quoted string, `%import common.ESCAPED_STRING`")
                }
                ErrorKind::UnsupportedBackreference => {
                    diagnostic(error.span(), "a back-reference needs unbounded memory".into())
                        .kind(CompileErrorKind::Unenforceable)
                        .help("write one alternative for each text that it can stand for")
                }
                ErrorKind::NestLimitExceeded(_) => {
                    diagnostic(error.span(), format!("this regex is nested deeper than the limit of {MAX_NESTING}"))
                        .kind(CompileErrorKind::TooLarge)
                }
                kind => diagnostic(error.span(), format!("this regex is malformed: {kind}")),
            },
            regex_syntax::Error::Translate(error) => {
                diagnostic(error.span(), format!("this regex is malformed: {}", error.kind()))
            }
            _ => DiagnosticBuilder::new(self.source, whole, "this regex is malformed"),
        }
    }
}

/// After a `[` inside a class, steps over the rest of something like `[:alpha:]`.
fn eat_posix_class(scanner: &mut Scanner) -> bool {
    let mut ahead = scanner.clone();
    let found =
        ahead.eat(":") && !ahead.eat_while(|character| character.is_ascii_lowercase()).is_empty() && ahead.eat(":]");
    if found {
        *scanner = ahead;
    }
    found
}
