//! Rewrites a regex in Python's syntax as one that `regex-syntax` parses.
//!
//! That crate has no lookaround and no back-references. Each becomes a plain group here, and is noted with its
//! [`Role`], so that [`super::regex`] can mark it in the syntax tree.

use std::ops::Range;

use super::back_references::Reference;
use super::ecma::PatternError;
use crate::CompileErrorKind;

const MAX_LOOKAROUNDS: usize = 100;

/// What a group of the rewritten regex stands for.
#[derive(Clone, Copy)]
pub(super) enum Role {
    /// The user's group with this number.
    Group(u32),
    /// A lookaround with this operator, such as `<!`.
    Lookaround(&'static str),
    Reference {
        group: u32,
        ignores_case: bool,
    },
}

#[derive(Clone, Copy, Default)]
struct Flags {
    is_ascii: bool,
    /// Whether the regex itself has set the flag a, after which Python would fold the case of ASCII alone.
    folds_only_ascii: bool,
    ignores_case: bool,
    is_verbose: bool,
}

/// A regex in the syntax of `regex-syntax`.
#[derive(Default)]
pub(crate) struct Translation<'a> {
    pub pattern: String,
    /// For each byte of the pattern and for its end, the offset in the source.
    origins: Vec<usize>,
    /// The groups that capture, by their offsets in the pattern.
    pub(super) roles: Vec<(usize, Role)>,
    pub(super) references: Vec<Reference>,
    pub lookarounds: usize,
    pub lazy_repeats: usize,
    /// The offset in the source of the first `+` that makes a repeat possessive. Rust reads it as another repeat.
    pub possessive: Option<usize>,

    rest: &'a str,
    /// Whether classes nest and counts may hold spaces, as in Rust.
    is_rust: bool,
    flags: Flags,
    /// The flags outside each open group.
    outer_flags: Vec<Flags>,
    class_depth: usize,
    /// The name of each of the user's groups, or an empty one.
    names: Vec<&'a str>,
}

impl<'a> Translation<'a> {
    /// `flags` are the letters of those that are set from outside the regex.
    pub(super) fn new(source: &'a str, flags: &str, is_rust: bool) -> Result<Self, PatternError> {
        let [is_ascii, ignores_case, is_verbose] = ['a', 'i', 'x'].map(|flag| flags.contains(flag));
        let flags = Flags { is_ascii, ignores_case, is_verbose, folds_only_ascii: false };
        let mut this = Self { rest: source, is_rust, flags, ..Self::default() };
        let mut after_repeat = false;
        while let (start, Some(char)) = (source.len() - this.rest.len(), this.bump()) {
            let (in_class, was_after_repeat) = (this.class_depth > 0, std::mem::take(&mut after_repeat));
            let (known_roles, mut refusal) = (this.roles.len(), None);
            let rewritten = match char {
                '\\' => this.escape(),
                '#' if this.flags.is_verbose && (is_rust || !in_class) => {
                    this.eat_while(|char| char != '\n');
                    None
                }
                '[' if in_class && this.eat_posix_class() => None,
                '[' if is_rust || !in_class => {
                    this.class_depth += 1;
                    this.eat("^");
                    this.eat("]");
                    None
                }
                ']' if in_class => {
                    this.class_depth -= 1;
                    None
                }
                // Python has no nested classes and no set operations, and keeps the spaces in a class.
                '[' | '&' | '~' | '#' | ' ' if in_class && !is_rust => Some(format!("\\{char}")),
                '-' if in_class && !is_rust && this.eat("-") => {
                    let is_first = this.pattern.ends_with('[') || this.pattern.ends_with("[^");
                    Some(if is_first { r"\--" } else { r"-\-" }.into())
                }
                _ if in_class => None,
                '*' | '+' | '?' => {
                    this.lazy_repeats += usize::from(was_after_repeat && char == '?');
                    this.possessive = this.possessive.or((was_after_repeat && char == '+').then_some(start));
                    after_repeat = true;
                    None
                }
                '{' => {
                    let counts = this.counts();
                    after_repeat = counts.is_some();
                    Some(counts.unwrap_or_else(|| r"\{".into()))
                }
                '(' => this.group().map_err(|reason| refusal = Some(reason)).unwrap_or_default(),
                ')' => {
                    this.flags = this.outer_flags.pop().unwrap_or(this.flags);
                    None
                }
                _ => None,
            };
            let span = start..source.len() - this.rest.len();
            if let Some((reason, help)) = refusal {
                return Err(PatternError { kind: CompileErrorKind::Unenforceable, span, reason: reason.into(), help });
            } else if this.lookarounds > MAX_LOOKAROUNDS {
                let reason = format!("more than {MAX_LOOKAROUNDS} lookarounds");
                return Err(PatternError { kind: CompileErrorKind::TooLarge, span, reason, help: "" });
            } else if let Some(&(_, Role::Reference { group, .. })) = this.roles.get(known_roles) {
                this.references.push(Reference { group, span: span.clone() });
            }
            this.pattern += rewritten.as_deref().unwrap_or(&source[span]);
            this.origins.resize(this.pattern.len(), start);
        }
        this.origins.push(source.len());
        Ok(this)
    }

    /// Where these bytes of the pattern were written.
    pub fn origin(&self, bytes: Range<usize>) -> Range<usize> {
        self.origins[bytes.start]..self.origins[bytes.end]
    }

    /// Whether the pattern means what the source does, with no group that stands for something else.
    pub fn is_plain(&self) -> bool {
        self.lookarounds == 0 && self.references.is_empty()
    }

    fn bump(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|char| self.rest = &self.rest[char.len_utf8()..])
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).inspect(|rest| self.rest = rest).is_some()
    }

    fn eat_while(&mut self, is_wanted: fn(char) -> bool) -> &'a str {
        let eaten;
        (eaten, self.rest) = self.rest.split_at(self.rest.find(|char| !is_wanted(char)).unwrap_or(self.rest.len()));
        eaten
    }

    /// Steps over a group's name and the bracket that ends it.
    fn name(&mut self) -> &'a str {
        let name = self.eat_while(|char| !matches!(char, '>' | ')'));
        self.bump();
        name
    }

    /// After a `[` inside a class, steps over the rest of something like `[:alpha:]`.
    fn eat_posix_class(&mut self) -> bool {
        let before = self.rest;
        let found = self.eat(":")
            && !self.eat_while(|char| char.is_ascii_lowercase() || char == '^').is_empty()
            && self.eat(":]");
        self.rest = if found { self.rest } else { before };
        found
    }

    /// After a `{`, steps over the rest of a count and gives the whole. `None` if the brace is just a character.
    fn counts(&mut self) -> Option<String> {
        let before = self.rest;
        let counts = self.eat_while(|char| char.is_ascii_digit() || char == ',' || char.is_whitespace());
        let has_spaces = counts.contains(char::is_whitespace);
        let is_count = !counts.trim().is_empty() && counts.matches(',').count() < 2 && (self.is_rust || !has_spaces);
        if is_count && self.eat("}") {
            return Some(format!("{{0{}}}", counts.trim()));
        }
        self.rest = before;
        None
    }

    /// The group that stands for a back-reference. It can match text, since a repeat of one that cannot loses its
    /// counts.
    fn reference(&mut self, group: u32) -> Option<String> {
        self.roles.push((self.pattern.len(), Role::Reference { group, ignores_case: self.flags.ignores_case }));
        Some("(x*)".into())
    }

    fn named_reference(&mut self) -> Option<String> {
        let name = self.name();
        self.reference(
            self.names.iter().rposition(|known| *known == name && !name.is_empty()).map_or(0, |index| index as u32 + 1),
        )
    }

    /// Steps over what follows a `(`. `None` keeps it as it is. The error is a reason and a way out.
    fn group(&mut self) -> Result<Option<String>, (&'static str, &'static str)> {
        if self.eat("?#") {
            self.eat_while(|char| char != ')');
            self.bump();
            return Ok(Some(String::new()));
        } else if self.eat("?P=") {
            return Ok(self.named_reference());
        }
        self.outer_flags.push(self.flags);
        let has_syntax = self.eat("?");
        if has_syntax && let Some(operator) = ["=", "!", "<=", "<!"].into_iter().find(|operator| self.eat(operator)) {
            self.lookarounds += 1;
            self.roles.push((self.pattern.len(), Role::Lookaround(operator)));
            return Ok(Some("(".into()));
        } else if !has_syntax || self.eat("P<") || self.eat("<") {
            let name = if has_syntax { self.name() } else { "" };
            self.names.push(name);
            self.roles.push((self.pattern.len(), Role::Group(self.names.len() as u32)));
            return Ok(None);
        } else if self.eat(">") {
            return Err(("an atomic group is not supported", "write a plain group, `(?:…)`"));
        } else if self.eat("(") {
            return Err(("a conditional group is not supported", "write one alternative for each case"));
        }
        let (letters, mut is_on) = (self.eat_while(|char| char.is_ascii_alphabetic() || char == '-'), true);
        for letter in letters.chars() {
            match letter {
                '-' => is_on = false,
                'a' => (self.flags.is_ascii, self.flags.folds_only_ascii) = (is_on, is_on),
                'i' => self.flags.ignores_case = is_on,
                'x' => self.flags.is_verbose = is_on,
                _ => {}
            }
        }
        if self.flags.folds_only_ascii && self.flags.ignores_case {
            return Err(("the flags a and i are not supported together", "write both cases, as in [a-zA-Z]"));
        }
        // Flags that stand alone hold to the end of the group around them.
        let end = if self.eat(")") { self.outer_flags.pop().map_or("", |_| ")") } else { "" };
        Ok(Some(format!("(?{}{end}", letters.replace('a', "u"))))
    }

    /// Steps over what follows a backslash. `None` keeps it as it is.
    fn escape(&mut self) -> Option<String> {
        let (digits, in_class) = (self.rest, self.class_depth > 0);
        let char = self.bump()?;
        let octal = digits.bytes().take(3).take_while(|digit| matches!(digit, b'0'..=b'7')).count();
        match char {
            'p' | 'P' | 'x' | 'u' | 'U' if self.eat("{") => {
                self.eat_while(|char| char != '}');
                self.bump();
                None
            }
            'b' if in_class => Some(r"\x08".into()),
            'b' if ["{start}", "{end}", "{start-half}", "{end-half}"].into_iter().any(|kind| self.eat(kind)) => None,
            'b' | 'B' if self.flags.is_ascii => Some(format!(r"(?-u:\{char})")),
            'd' | 'D' | 's' | 'S' | 'w' | 'W' if self.flags.is_ascii => {
                let members = match char {
                    'd' | 'D' => "digit",
                    's' | 'S' => "space",
                    _ => "word",
                };
                Some(format!("[{}[:{members}:]]", if char.is_ascii_uppercase() { "^" } else { "" }))
            }
            'Z' => Some(r"\z".into()),
            '0'..='7' if char == '0' || in_class || octal == 3 => {
                self.rest = &digits[octal..];
                Some(format!("\\x{{{:X}}}", u32::from_str_radix(&digits[..octal], 8).ok()?))
            }
            '1'..='9' if !in_class => {
                let length = digits.bytes().take(2).take_while(u8::is_ascii_digit).count();
                self.rest = &digits[length..];
                self.reference(digits[..length].parse().ok()?)
            }
            'k' if !in_class && self.eat("<") => self.named_reference(),
            _ if matches!(char, '<' | '>') || !char.is_ascii() => Some(format!("\\x{{{:X}}}", u32::from(char))),
            _ => None,
        }
    }
}
