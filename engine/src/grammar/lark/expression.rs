//! Parses the right-hand side of a Lark definition.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir};

use super::{Parser, TemplateUse, lazy};
use crate::Spelling;
use crate::grammar::scanner::{Parsed, is_line_break, is_name_character};
use crate::grammar::syntax::{Expr, ExprKind, Operator, Rule};

/// A choice that is being read.
#[derive(Default)]
struct OpenChoice {
    options: Vec<Expr>,
    /// The sequences before each `&` of the alternative at hand.
    operands: Vec<Expr>,
    /// The sequence at hand, and where it starts.
    parts: Vec<Expr>,
    start: usize,
    /// How many names and uses of templates were known before this alternative, which a false `%if` takes back.
    known: (usize, usize),
}

impl<'a> Parser<'a> {
    pub(super) fn rule_body(&mut self) -> Parsed<'a, Expr> {
        self.choice(false)
    }

    pub(super) fn terminal_body(&mut self) -> Parsed<'a, Expr> {
        let body = self.choice(true)?;
        Ok(self.rewrite_lazy_repeats(body))
    }

    /// Rewrites the lazy repeats of the usual shape in a whole terminal, named or not, and warns of any other that will
    /// be read as greedy.
    fn rewrite_lazy_repeats(&mut self, mut terminal: Expr) -> Expr {
        lazy::make_exact(&mut terminal);
        if let Some(span) = lazy::find(&terminal).filter(|_| self.spelling == Spelling::Any) {
            self.warnings.add(|| {
                self.scanner
                    .diagnostic(
                        span,
                        "this lazy repeat is read as a greedy one, so it need not stop at the first chance",
                    )
                    .help("use `--spelling plain`, or say what it may not contain, as in /[^\"]*/ before a quote")
            });
        }
        terminal
    }

    /// This and [`Self::atom`] recurse for each bracket. So that they take little of the stack, all else is in functions
    /// that are not inlined.
    fn choice(&mut self, in_terminal: bool) -> Parsed<'a, Expr> {
        let mut choice =
            OpenChoice { start: self.scanner.at, known: (self.rules.len(), self.uses.len()), ..OpenChoice::default() };
        loop {
            match self.atom(in_terminal)? {
                Some(atom) => self.add_part(&mut choice, atom)?,
                None if self.end_sequence(&mut choice)? => {}
                None => return self.end_choice(choice.options),
            }
        }
    }

    #[inline(never)]
    fn add_part(&mut self, choice: &mut OpenChoice, atom: Expr) -> Parsed<'a, ()> {
        self.repeats(atom).map(|part| choice.parts.push(part))
    }

    /// Reads what comes after a sequence, and says whether another follows.
    #[inline(never)]
    fn end_sequence(&mut self, choice: &mut OpenChoice) -> Parsed<'a, bool> {
        let OpenChoice { options, operands, parts, start, known } = choice;
        self.scanner.count_parts(1, &(*start..*start))?;
        operands.push(Expr::join(ExprKind::Sequence, std::mem::take(parts), *start));
        if self.eat("&") {
            *start = self.scanner.at;
            return Ok(true);
        }
        options.push(Expr::join(
            |operands| ExprKind::Operation(Operator::And, operands),
            std::mem::take(operands),
            *start,
        ));
        if self.eat("->") {
            self.name()?;
        }
        if self.eat("%if") && self.evaluate()? == 0 {
            options.pop();
            self.rules.truncate(known.0);
            self.uses.truncate(known.1);
        }
        let has_more = self.eat("|");
        (*start, *known) = (self.scanner.at, (self.rules.len(), self.uses.len()));
        Ok(has_more)
    }

    #[inline(never)]
    fn end_choice(&self, options: Vec<Expr>) -> Parsed<'a, Expr> {
        self.scanner.within_depth(Expr::join(ExprKind::Choice, options, self.scanner.at))
    }

    fn repeats(&mut self, item: Expr) -> Parsed<'a, Expr> {
        self.skip();
        // Before anything but a number, `~` negates what follows it.
        let after_tilde = self.scanner.rest().strip_prefix('~').map(str::trim_start);
        if after_tilde.is_some_and(|rest| rest.starts_with(|next: char| next.is_ascii_digit())) {
            self.scanner.bump();
            self.skip();
            let min = self.scanner.number()?;
            let mut max = min;
            if self.eat_if_next("..") {
                self.skip();
                max = self.scanner.number()?;
            }
            return self.scanner.repeat(item, (min, Some(max)));
        }
        match self.scanner.counts()? {
            Some(counts) => self.scanner.repeat(item, counts),
            None => Ok(item),
        }
    }

    /// Like `eat`, but skips nothing if `text` is not there, so that the span of what came before stays tight.
    fn eat_if_next(&mut self, text: &str) -> bool {
        let before = self.scanner.at;
        let found = self.eat(text);
        if !found {
            self.scanner.at = before;
        }
        found
    }

    fn atom(&mut self, in_terminal: bool) -> Parsed<'a, Option<Expr>> {
        self.skip();
        let start = self.scanner.at;
        let bracket = match self.scanner.peek() {
            Some('(') => ")",
            Some('[') => "]",
            Some('~') => return self.negation().map(Some),
            _ => return self.leaf(in_terminal),
        };
        self.scanner.open()?;
        let inner = self.choice(in_terminal)?;
        self.end_group(inner, start, bracket)
    }

    #[inline(never)]
    fn end_group(&mut self, mut inner: Expr, start: usize, bracket: &str) -> Parsed<'a, Option<Expr>> {
        self.scanner.close(start, bracket).map_err(|diagnostic| match self.scanner.peek() {
            Some('^' | '\\') if bracket == "]" => {
                diagnostic.help("in Lark `[…]` means optional; a class is written /[…]/")
            }
            _ => diagnostic,
        })?;
        inner.span = start..self.scanner.at;
        if bracket == "]" { self.scanner.repeat(inner, (0, Some(1))).map(Some) } else { Ok(Some(inner)) }
    }

    #[inline(never)]
    fn negation(&mut self) -> Parsed<'a, Expr> {
        // It counts as a bracket, since it recurses as one does.
        let start = self.scanner.open()?;
        let operand = self.atom(true)?;
        self.scanner.nesting -= 1;
        let operand = operand.ok_or_else(|| self.scanner.expected("a count, or a terminal to negate"))?;
        self.scanner.within_depth(Expr::new(ExprKind::Operation(Operator::Not, vec![operand]), start..self.scanner.at))
    }

    #[inline(never)]
    pub(super) fn leaf(&mut self, in_terminal: bool) -> Parsed<'a, Option<Expr>> {
        let start = self.scanner.at;
        let kind = match self.scanner.peek() {
            Some('"') => ExprKind::Regular(self.string_or_range()?),
            Some('/') => self.regex()?,
            Some('<' | '!') => self.scanner.token()?,
            Some('%') if !self.scanner.looking_at("%if") => self.embedded()?,
            Some('@') => {
                let help = "write it in place, as `%json {…}` or `%lark {…}`";
                return Err(self.unsupported(start..start + 1, "there is no other grammar that this could name", help));
            }
            Some(character) if is_name_character(character) && character != '-' => {
                let name = self.reference()?;
                ExprKind::Rule(self.rules.id(&name, start..self.scanner.at))
            }
            _ => return Ok(None),
        };
        let leaf = Expr::new(kind, start..self.scanner.at);
        self.scanner.count_parts(1, &leaf.span)?;
        Ok(Some(if in_terminal { leaf } else { self.rewrite_lazy_repeats(leaf) }))
    }

    /// A name or a use of a template, as the name of the rule that it stands for.
    fn reference(&mut self) -> Parsed<'a, String> {
        let (written, span) = self.name()?;
        let argument = self.arguments.iter().find(|(parameter, _)| *parameter == written);
        let name = argument.map_or(written, |(_, argument)| argument).to_owned();
        if argument.is_some() {
            self.charge(name.len(), &span)?;
        }
        let is_count = |rest: &str| rest.trim_start().starts_with(|next: char| next.is_ascii_digit() || next == ',');
        let (full_name, arguments) = if !self.scanner.looking_at("::=") && self.scanner.eat("::") {
            let value = self.evaluate()?;
            (format!("{name}::{value:#x}"), vec![value.to_string()])
        } else if self.eat_if_next("{") && !is_count(self.scanner.rest()) {
            self.scanner.at -= 1;
            let arguments = self.list("}", Self::argument)?;
            (format!("{name}{{{}}}", arguments.join(", ")), arguments)
        } else {
            self.scanner.at = span.end;
            return Ok(name);
        };
        let span = span.start..self.scanner.at;
        self.charge(full_name.len(), &span)?;
        if !self.rules.is_seen(&full_name) {
            self.rules.id(&full_name, span.clone());
            self.uses.push(TemplateUse { name: full_name.clone(), template: name, arguments, span });
        }
        Ok(full_name)
    }

    /// Parses an argument of a template. A literal is given its source as a name, so that every argument is a name.
    fn argument(&mut self) -> Parsed<'a, String> {
        self.skip();
        if matches!(self.scanner.peek(), Some('"' | '/' | '<'))
            && let Some(body) = self.leaf(false)?
        {
            let (name, span) = (&self.scanner.source[body.span.clone()], body.span.clone());
            self.rules.define(Rule { name: name.into(), span, is_terminal: !name.starts_with('<'), body });
            return Ok(name.into());
        }
        self.reference()
    }

    #[inline(never)]
    fn string_or_range(&mut self) -> Parsed<'a, Hir> {
        let start = self.scanner.at;
        let text = self.string()?;
        if self.eat_if_next("..") {
            self.skip();
            let only = |text: &str| text.parse::<char>().ok();
            return match only(&text).zip(only(&self.string()?)) {
                Some((first, last)) if first <= last => Ok(Hir::class(Class::Unicode(range(first, last)))),
                Some(_) => Err(self.scanner.diagnostic(start..self.scanner.at, "this range is backwards")),
                None => {
                    Err(self.scanner.diagnostic(start..self.scanner.at, "each end of a range must be one character"))
                }
            };
        }
        let has_flag = self.scanner.rest().strip_prefix('i').is_some_and(|rest| !rest.starts_with(is_name_character));
        if !has_flag {
            return Ok(Hir::literal(text.into_bytes()));
        }
        self.scanner.bump();
        self.scanner.count_parts(text.len(), &(start..self.scanner.at))?;
        let any_case = text.chars().map(|character| {
            let mut class = range(character, character);
            class.case_fold_simple();
            // Unicode also folds `ſ` to `s` and the kelvin sign to `k`, which no reader of a keyword expects.
            if character.is_ascii() && self.spelling == Spelling::Plain {
                class.intersect(&range('\0', '\x7F'));
            }
            Hir::class(Class::Unicode(class))
        });
        Ok(Hir::concat(any_case.collect()))
    }

    fn string(&mut self) -> Parsed<'a, String> {
        let start = self.scanner.at;
        self.scanner.expect("\"")?;
        let mut text = String::new();
        loop {
            let at = self.scanner.at;
            text.push(match self.scanner.bump().filter(|&character| !is_line_break(character)) {
                None => return Err(self.scanner.diagnostic(start..at, "this literal is not closed on its line")),
                Some('"') => return Ok(text),
                Some('\\') => self.escape()?,
                Some(character) => character,
            });
        }
    }

    /// Reads what follows a backslash in a literal. As in Python, a backslash that starts no escape stands for itself.
    fn escape(&mut self) -> Parsed<'a, char> {
        let start = self.scanner.at - 1;
        if let Some(code) = self.scanner.hex_escape()? {
            let diagnostic =
                || self.scanner.diagnostic(start..self.scanner.at, "this escape is not a Unicode character");
            return char::from_u32(code).ok_or_else(diagnostic);
        }
        let escapes = [("n", '\n'), ("r", '\r'), ("t", '\t'), ("f", '\x0C'), ("\"", '"'), ("\\", '\\')];
        // llguidance's literals are those of JSON.
        let of_json = [("/", '/'), ("b", '\x08')].into_iter().filter(|_| self.is_llguidance);
        Ok(escapes
            .into_iter()
            .chain(of_json)
            .find(|(letter, _)| self.scanner.eat(letter))
            .map_or('\\', |(_, character)| character))
    }
}

pub(super) fn range(first: char, last: char) -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new(first, last)])
}
