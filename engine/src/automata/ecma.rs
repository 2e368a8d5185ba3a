//! Parses the ECMA-262 regexes of `pattern` and `patternProperties`.
//!
//! The meaning is that of the `u` flag: a pattern sees code points and knows `\p{…}`. The syntax is the lenient one of
//! Annex B, which real schemas rely on: `\-` and `\:` are themselves, and so is a `{` or `]` that cannot be an
//! operator. What the `u` flag forbids and has one meaning in other syntaxes, such as `(?i)` and `\A`, has that
//! meaning.

use std::ops::Range;

use regex_syntax::hir::ClassUnicode;

use super::back_references::Reference;
use super::dfa::UNBOUNDED;
use super::pattern::{Pattern, ascii_word, class, code_points, negate, parse_class};
use super::weight;
use crate::CompileErrorKind;
use crate::util::limits;

/// A pattern that cannot be used. The span is in bytes of the pattern.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PatternError {
    pub kind: CompileErrorKind,
    pub span: Range<usize>,
    pub reason: String,
    /// A way out, unless it is empty.
    pub help: &'static str,
}

pub(crate) struct Parsed {
    pub pattern: Pattern,
    /// The back-references, which are still to be [written out](super::back_references::expand).
    pub references: Vec<Reference>,
    /// The first piece that was probably written for another syntax, which reads it differently, and what to write.
    pub foreign: Option<(Range<usize>, &'static str)>,
}

pub(crate) fn parse(source: &str) -> Result<Parsed, PatternError> {
    // Groups are of use only to back-references, and would hide the form of other patterns.
    let parsed = parse_with(Parser { source, ..Parser::default() })?;
    if parsed.references.is_empty() {
        Ok(parsed)
    } else {
        parse_with(Parser { source, keeps_groups: true, ..Parser::default() })
    }
}

fn parse_with(mut parser: Parser<'_>) -> Result<Parsed, PatternError> {
    if weight::parts(parser.source, false) > limits::MAX_PARTS {
        return Err(parser.error(
            CompileErrorKind::TooLarge,
            0,
            &format!("it has more than {} parts", limits::MAX_PARTS),
        ));
    }
    let pattern = parser.choice()?;
    match parser.peek() {
        None => Ok(Parsed { pattern, references: parser.references, foreign: parser.foreign }),
        Some(_) => Err(parser.error(CompileErrorKind::Malformed, parser.at, "this `)` closes no group")),
    }
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    multiline: bool,
    dot_all: bool,
}

#[derive(Default)]
struct Parser<'a> {
    source: &'a str,
    at: usize,
    depth: usize,
    in_lookbehind: bool,
    flags: Flags,
    keeps_groups: bool,
    /// The name of each group that captures, or an empty one.
    names: Vec<&'a str>,
    references: Vec<Reference>,
    foreign: Option<(Range<usize>, &'static str)>,
}

/// What a character or an escape stands for. A code point may be a lone surrogate, which no text holds.
enum Atom {
    CodePoint(u32),
    Class(ClassUnicode),
}

fn line_breaks() -> ClassUnicode {
    class(&[('\n', '\n'), ('\r', '\r'), ('\u{2028}', '\u{2029}')])
}

fn spaces() -> ClassUnicode {
    let single = [' ', '\u{A0}', '\u{1680}', '\u{202F}', '\u{205F}', '\u{3000}', '\u{FEFF}'].map(|char| (char, char));
    class(&[&single[..], &[('\t', '\r'), ('\u{2000}', '\u{200A}'), ('\u{2028}', '\u{2029}')]].concat())
}

impl Atom {
    fn into_class(self) -> ClassUnicode {
        match self {
            Self::CodePoint(point) => ClassUnicode::new(code_points(point, point)),
            Self::Class(class) => class,
        }
    }
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    fn bump(&mut self) -> Option<char> {
        self.peek().inspect(|char| self.at += char.len_utf8())
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    fn error(&self, kind: CompileErrorKind, start: usize, reason: &str) -> PatternError {
        let span = start..self.at.max(start + 1).min(self.source.len());
        PatternError { kind, span, reason: reason.to_owned(), help: "" }
    }

    fn malformed<T>(&self, start: usize, reason: &str) -> Result<T, PatternError> {
        Err(self.error(CompileErrorKind::Malformed, start, reason))
    }

    /// Notes that the text from `start` to here is not read as its author is likely to have meant it.
    fn note_foreign_syntax(&mut self, start: usize, help: &'static str) {
        self.foreign.get_or_insert((start..self.at, help));
    }

    fn choice(&mut self) -> Result<Pattern, PatternError> {
        let mut options = Vec::new();
        loop {
            let mut parts = Vec::new();
            while self.peek().is_some_and(|char| char != '|' && char != ')') {
                parts.push(self.repeated()?);
            }
            options.push(Pattern::sequence(parts));
            if !self.eat("|") {
                return Ok(<[Pattern; 1]>::try_from(options).map_or_else(Pattern::Choice, |[only]| only));
            }
        }
    }

    fn repeated(&mut self) -> Result<Pattern, PatternError> {
        let start = self.at;
        if self.quantifier().is_some() {
            return self.malformed(start, "there is nothing before this to repeat");
        }
        let body = self.single()?;
        let start = self.at;
        let Some((min, max)) = self.quantifier() else { return Ok(body) };
        if min > max {
            return self.malformed(start, "the least count is above the greatest");
        }
        // Laziness decides which match is found, not whether there is one.
        self.eat("?");
        Ok(body.repeat(min, max))
    }

    fn quantifier(&mut self) -> Option<(u32, u32)> {
        let (counts, length) = match self.peek()? {
            '*' => ((0, UNBOUNDED), 1),
            '+' => ((1, UNBOUNDED), 1),
            '?' => ((0, 1), 1),
            '{' => {
                let after = &self.rest()[1..];
                let inside = &after[..after.find(|char: char| !char.is_ascii_digit() && char != ',')?];
                after[inside.len()..].starts_with('}').then_some(())?;
                let number = |digits: &str| {
                    let valid = !digits.is_empty() && !digits.contains(',');
                    valid.then(|| digits.parse().unwrap_or(UNBOUNDED).min(UNBOUNDED - 1))
                };
                let counts = match inside.split_once(',') {
                    None => (number(inside)?, number(inside)?),
                    Some((min, "")) => (number(min)?, UNBOUNDED),
                    Some((min, max)) => (number(min)?, number(max)?),
                };
                (counts, inside.len() + 2)
            }
            _ => return None,
        };
        self.at += length;
        Some(counts)
    }

    fn single(&mut self) -> Result<Pattern, PatternError> {
        let start = self.at;
        let breaks = || Box::new(Pattern::Class(line_breaks()));
        let assertion = if self.eat("^") {
            let after_break = Pattern::Behind { body: breaks(), negated: false };
            return Ok(if self.flags.multiline {
                Pattern::Choice(vec![Pattern::Start, after_break])
            } else {
                Pattern::Start
            });
        } else if self.eat("$") {
            let before_break = Pattern::Ahead { body: breaks(), negated: false };
            if self.flags.multiline { Pattern::Choice(vec![Pattern::End, before_break]) } else { Pattern::End }
        } else if self.eat("\\A") {
            return Ok(Pattern::Start);
        } else if self.eat("\\Z") || self.eat("\\z") {
            Pattern::End
        } else if self.eat("\\b") {
            Pattern::word_boundary(&self.word(), false)
        } else if self.eat("\\B") {
            Pattern::word_boundary(&self.word(), true)
        } else if let Some(group) = self.back_reference() {
            self.references.push(Reference { group, span: start..self.at });
            return Ok(Pattern::BackReference { group, ignores_case: self.flags.ignore_case });
        } else if self.eat("(") {
            return self.group(start);
        } else if self.eat("[") {
            return self.bracket(start).map(Pattern::Class);
        } else if self.eat(".") {
            return Ok(Pattern::Class(negate(if self.flags.dot_all { ClassUnicode::empty() } else { line_breaks() })));
        } else {
            let atom = self.atom(false)?;
            if self.source[start..].starts_with("{,")
                && self.rest()[1..].starts_with(|char: char| char.is_ascii_digit())
            {
                self.note_foreign_syntax(start, "a count needs its least number: write `{0,`");
            }
            let is_folded = matches!(self.source.as_bytes()[start..self.at], [b'\\', b'S' | b'D' | b'W']);
            return Ok(Pattern::Class(if is_folded { atom.into_class() } else { self.folded(atom.into_class()) }));
        };
        self.check_looking_ahead(start)?;
        Ok(assertion)
    }

    /// Steps over `\1` or `\k<name>`, if one comes next, and gives the number of its group.
    fn back_reference(&mut self) -> Option<u32> {
        if self.eat("\\k<") {
            let (rest, name) = (self.rest(), self.rest().split_once('>').map_or("", |split| split.0));
            let group = self.names.iter().rposition(|it| !name.is_empty() && *it == name);
            // What names no group may be unclosed, and must not swallow the brackets after it.
            let word = rest.len() - rest.trim_start_matches(|char: char| char.is_alphanumeric() || char == '_').len();
            self.at += if group.is_some() { name.len() } else { word };
            self.eat(">");
            return Some(group.map_or(0, |index| index as u32 + 1));
        }
        let rest = self.rest().strip_prefix('\\').filter(|rest| rest.starts_with(|char| matches!(char, '1'..='9')))?;
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        self.at += 1 + digits;
        Some(rest[..digits].parse().unwrap_or(0))
    }

    fn check_looking_ahead(&self, start: usize) -> Result<(), PatternError> {
        if self.in_lookbehind {
            return Err(self.error(
                CompileErrorKind::Unenforceable,
                start,
                "this looks ahead from inside a lookbehind",
            ));
        }
        Ok(())
    }

    fn folded(&self, mut class: ClassUnicode) -> ClassUnicode {
        if self.flags.ignore_case {
            class.case_fold_simple();
        }
        class
    }

    /// The class `\w`. Ignoring case adds `ſ` and the Kelvin sign, so that `\W` does not come to hold `s` and `k`
    /// through them.
    fn word(&self) -> ClassUnicode {
        self.folded(ascii_word())
    }

    fn group(&mut self, start: usize) -> Result<Pattern, PatternError> {
        if self.depth == limits::MAX_PATTERN_NESTING {
            let reason = format!("groups are nested more than {} deep", limits::MAX_PATTERN_NESTING);
            return Err(self.error(CompileErrorKind::TooLarge, start, &reason));
        }
        let outer = (self.flags, self.in_lookbehind);
        let look = ["?=", "?!", "?<=", "?<!"].into_iter().find(|opening| self.eat(opening));
        let mut name = None;
        match look {
            Some("?=" | "?!") => self.check_looking_ahead(start)?,
            Some(_) => self.in_lookbehind = true,
            None if self.eat("?<") || self.eat("?P<") => match self.rest().find('>') {
                Some(end) => {
                    name = Some(&self.rest()[..end]);
                    self.at += end + 1;
                }
                None => return self.malformed(start, "this group's name is not closed with `>`"),
            },
            None if !self.eat("?") => name = Some(""),
            // `(?i)` is not ECMA-262, but Pydantic and Go pass it on, and it has one reading: to the end of the group.
            None if self.modifiers(start)? == ')' => return Ok(Pattern::EMPTY),
            None => {}
        }
        self.names.extend(name);
        let number = self.names.len() as u32;
        self.depth += 1;
        let body = self.choice()?;
        self.depth -= 1;
        if !self.eat(")") {
            self.at = start + 1;
            return self.malformed(start, "this group is not closed");
        }
        (self.flags, self.in_lookbehind) = outer;
        Ok(match look {
            Some(look @ ("?=" | "?!")) => Pattern::Ahead { body: Box::new(body), negated: look == "?!" },
            Some(look) => Pattern::Behind { body: Box::new(body), negated: look == "?<!" },
            None if self.keeps_groups && name.is_some() => Pattern::Group(number, Box::new(body)),
            None => body,
        })
    }

    /// Reads the flags after `(?`, and returns the `:` or `)` that ends them.
    fn modifiers(&mut self, start: usize) -> Result<char, PatternError> {
        let mut on = true;
        loop {
            match self.bump() {
                Some('i') => self.flags.ignore_case = on,
                Some('m') => self.flags.multiline = on,
                Some('s') => self.flags.dot_all = on,
                Some('-') if on => on = false,
                Some(end @ (':' | ')')) => return Ok(end),
                _ => return self.malformed(start, "ECMA-262 has no group of this kind"),
            }
        }
    }

    fn bracket(&mut self, start: usize) -> Result<ClassUnicode, PatternError> {
        let negated = self.eat("^");
        let mut ranges = Vec::new();
        while !self.eat("]") {
            let item = self.at;
            if self.peek().is_none() {
                self.at = start + 1;
                return self.malformed(start, "this class is not closed with `]`");
            }
            let posix = self.rest().strip_prefix("[:").map(|rest| rest.trim_start_matches(char::is_alphabetic));
            let is_posix = posix.is_some_and(|rest| rest.starts_with(":]"));
            let first = self.atom(true)?;
            if is_posix {
                self.note_foreign_syntax(
                    item,
                    "there are no classes such as [:alpha:]; write the ranges, as in [a-zA-Z]",
                );
            }
            if self.rest().len() < 2 || self.rest().starts_with("-]") || !self.eat("-") {
                ranges.extend(first.into_class().iter());
                continue;
            }
            match (first, self.atom(true)?) {
                (Atom::CodePoint(lo), Atom::CodePoint(hi)) if lo > hi => {
                    return self.malformed(item, "this range runs backwards");
                }
                (Atom::CodePoint(lo), Atom::CodePoint(hi)) => ranges.extend(code_points(lo, hi)),
                // In `[\w-.]` the hyphen is itself.
                (first, last) => {
                    for atom in [first, Atom::CodePoint('-'.into()), last] {
                        ranges.extend(atom.into_class().iter());
                    }
                }
            }
        }
        let members = self.folded(ClassUnicode::new(ranges));
        Ok(if negated { negate(members) } else { members })
    }

    fn atom(&mut self, in_class: bool) -> Result<Atom, PatternError> {
        let start = self.at;
        let escaped = self.eat("\\");
        let Some(char) = self.bump() else { return self.malformed(start, "the pattern ends in a backslash") };
        if !escaped {
            return Ok(Atom::CodePoint(char.into()));
        }
        let shorthand = |class| Ok(Atom::Class(if char.is_ascii_uppercase() { negate(class) } else { class }));
        Ok(Atom::CodePoint(match char {
            'd' | 'D' => return shorthand(class(&[('0', '9')])),
            'w' | 'W' => return shorthand(self.word()),
            's' | 'S' => return shorthand(spaces()),
            'p' | 'P' if self.peek() == Some('{') => return shorthand(self.property(start)?),
            'b' => 8,
            't' => 9,
            'n' => 10,
            'v' => 11,
            'f' => 12,
            'r' => 13,
            'c' => match self.bump().filter(char::is_ascii_alphabetic) {
                Some(letter) => u32::from(letter) % 32,
                None => return self.malformed(start, "`\\c` needs a letter after it"),
            },
            'x' => self.hex(2).unwrap_or_else(|| {
                self.note_foreign_syntax(
                    start,
                    "`\\x` takes two hexadecimal digits; for any code point, write `\\u{…}`",
                );
                char.into()
            }),
            'u' => self.unicode_escape(start)?,
            '0'..='7' if char == '0' || in_class => self.octal(char),
            'a'..='z' | 'A'..='Z' => {
                self.note_foreign_syntax(
                    start,
                    "this escape is just its letter; write the characters that it was to stand for",
                );
                char.into()
            }
            _ => char.into(),
        }))
    }

    fn hex(&mut self, digits: usize) -> Option<u32> {
        let text = self.rest().get(..digits).filter(|text| text.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        u32::from_str_radix(text, 16).ok().inspect(|_| self.at += digits)
    }

    fn octal(&mut self, first: char) -> u32 {
        let mut value = u32::from(first) - u32::from('0');
        for _ in 0..2 {
            let Some(digit) = self.peek().and_then(|char| char.to_digit(8)).filter(|_| value < 32) else { break };
            value = value * 8 + digit;
            self.at += 1;
        }
        value
    }

    fn unicode_escape(&mut self, start: usize) -> Result<u32, PatternError> {
        if self.eat("{") {
            let point = self.rest().find('}').and_then(|digits| self.hex(digits));
            return match point.filter(|&point| point <= char::MAX.into() && self.eat("}")) {
                Some(point) => Ok(point),
                None => self.malformed(start, "`\\u{…}` needs a code point in hexadecimal"),
            };
        }
        let Some(unit) = self.hex(4) else { return Ok('u'.into()) };
        let after = self.at;
        if (0xD800..0xDC00).contains(&unit)
            && self.eat("\\u")
            && let Some(low @ 0xDC00..0xE000) = self.hex(4)
        {
            return Ok(super::decode::join_surrogates(unit, low));
        }
        self.at = after;
        Ok(unit)
    }

    fn property(&mut self, start: usize) -> Result<ClassUnicode, PatternError> {
        let Some(end) = self.rest().find('}') else { return self.malformed(start, "`\\p{` is not closed") };
        let class = match self.rest()[..end].rsplit(['{', '=']).next() {
            Some("Cs" | "Surrogate") => Some(ClassUnicode::empty()),
            _ => parse_class(&format!("\\p{}", &self.rest()[..=end])),
        };
        self.at += end + 1;
        class.map_or_else(|| self.malformed(start, "Unicode has no property of this name"), Ok)
    }
}
