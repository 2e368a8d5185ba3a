//! Lark, the grammar format of the Python library, with what llguidance adds to it.
//!
//! A terminal matches wherever the rules allow it, so priorities have no effect. Nor have aliases, `?` and `!`, which
//! only shape Lark's parse trees.

mod directives;
mod expression;
pub(super) mod lazy;
mod library;
mod parameter;
mod regex;

use rustc_hash::FxHashMap;

use self::parameter::PARAMETER;
use super::MAX_SOURCE_BYTES;
use super::attributes::{self, Dialect};
use super::rule_table::RuleTable;
use super::scanner::{DiagnosticBuilder, Parsed, Scanner, Warnings, is_line_break};
use super::syntax::{Expr, ExprKind, GapOptions, Grammar, Rule, Span};
use crate::{CompileErrorKind, Spelling};

/// The rule that the whole output must match.
pub(super) const START: &str = "start";

pub(super) fn parse(scanner: Scanner<'_>, spelling: Spelling) -> Parsed<'_, Grammar> {
    let mut parser = Parser::new(scanner, spelling);
    parser.statements()?;
    while let Some(template_use) = parser.uses.pop() {
        parser.expand(template_use)?;
    }
    let Parser { scanner, rules, ignored, gaps, warnings, templates, .. } = parser;
    let grammar = rules.finish(scanner.source, START, ignored, warnings, |name| match templates.get(name) {
        Some(template) if template.parameters[0] == PARAMETER => Some(format!("it needs its parameter: `{name}::0`")),
        Some(_) => Some(format!("it is a template, and needs arguments: `{name}{{…}}`")),
        None => library::pattern("common", name).map(|_| format!("add the line `%import common.{name}`")),
    })?;
    Ok(Grammar { gaps, ..grammar })
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    spelling: Spelling,
    rules: RuleTable,
    warnings: Warnings,
    ignored: Vec<Expr>,
    gaps: GapOptions,
    /// Whether a `%llguidance` line has been read.
    is_llguidance: bool,
    /// How many brackets were open where this grammar began.
    outer_nesting: usize,
    /// The pattern behind each imported name. Importing it again is harmless.
    imports: FxHashMap<&'a str, &'static str>,
    templates: FxHashMap<&'a str, Template<'a>>,
    /// Uses of templates that are still to be made into rules.
    uses: Vec<TemplateUse>,
    /// While a template is expanded, each parameter and the name that it stands for.
    arguments: Vec<(&'a str, String)>,
    expanded_bytes: usize,
}

/// A template is expanded by parsing its source again, with its parameters standing for the arguments' names.
#[derive(Clone)]
struct Template<'a> {
    span: Span,
    parameters: Vec<&'a str>,
    /// Where the body is written. There is more than one after `%extend`.
    bodies: Vec<Span>,
}

struct TemplateUse {
    /// The name of the rule to be made.
    name: String,
    template: String,
    arguments: Vec<String>,
    span: Span,
}

/// Whether a definition stands by itself, after `%override`, or after `%extend`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum DefinitionKind {
    New,
    Override,
    Extend,
}

const MAX_PARAMETERS: usize = 64;

fn is_terminal(name: &str) -> bool {
    !name.contains(|character: char| character.is_ascii_lowercase())
}

impl<'a> Dialect<'a> for Parser<'a> {
    fn state(&mut self) -> (&mut Scanner<'a>, &mut Warnings) {
        (&mut self.scanner, &mut self.warnings)
    }

    fn value(&mut self) -> Parsed<'a, Expr> {
        self.leaf(true)?.ok_or_else(|| self.scanner.expected("a literal, a regex or a terminal"))
    }
}

impl<'a> Parser<'a> {
    fn new(scanner: Scanner<'a>, spelling: Spelling) -> Self {
        Self {
            outer_nesting: scanner.nesting,
            scanner,
            spelling,
            rules: RuleTable::default(),
            warnings: Warnings::default(),
            ignored: Vec::new(),
            gaps: GapOptions::default(),
            is_llguidance: false,
            imports: FxHashMap::default(),
            templates: FxHashMap::default(),
            uses: Vec::new(),
            arguments: Vec::new(),
            expanded_bytes: 0,
        }
    }

    /// Reads up to the end of the source, or to the brace that ends a grammar inside another.
    fn statements(&mut self) -> Parsed<'a, ()> {
        let is_nested = self.outer_nesting > 0;
        let next = |scanner: &Scanner<'_>| scanner.peek().filter(|&next| !(is_nested && next == '}'));
        self.scanner.skip_blank_lines();
        while next(&self.scanner).is_some() {
            self.statement()?;
            self.skip();
            if !next(&self.scanner).is_none_or(is_line_break) {
                return Err(self.scanner.expected("the end of the line"));
            }
            self.scanner.skip_blank_lines();
        }
        Ok(())
    }

    /// Skips to the next thing in this statement. It goes on over a line break inside brackets, after a backslash,
    /// and before a `|`.
    fn skip(&mut self) {
        loop {
            self.scanner.skip_spaces();
            let mut ahead = self.scanner.clone();
            let continued = ahead.eat("\\");
            ahead.skip_spaces();
            if !ahead.peek().is_some_and(is_line_break) {
                return;
            }
            ahead.skip_blank_lines();
            if !(continued || ahead.nesting > self.outer_nesting || ahead.looking_at("|")) {
                return;
            }
            self.scanner = ahead;
        }
    }

    fn eat(&mut self, text: &str) -> bool {
        self.skip();
        self.scanner.eat(text)
    }

    fn expect(&mut self, text: &str) -> Parsed<'a, ()> {
        self.skip();
        self.scanner.expect(text)
    }

    fn name(&mut self) -> Parsed<'a, (&'a str, Span)> {
        self.skip();
        self.scanner.name().ok_or_else(|| self.scanner.expected("a name"))
    }

    /// Items with commas between them, up to and including `close`.
    fn list<T>(&mut self, close: &str, item: fn(&mut Self) -> Parsed<'a, T>) -> Parsed<'a, Vec<T>> {
        let opened_at = self.scanner.open()?;
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        self.scanner.close(opened_at, close)?;
        Ok(items)
    }

    fn unsupported(&self, span: Span, message: impl Into<String>, help: &str) -> DiagnosticBuilder<'a> {
        self.scanner.diagnostic(span, message).kind(CompileErrorKind::Unenforceable).help(help)
    }

    fn statement(&mut self) -> Parsed<'a, ()> {
        let start = self.scanner.at;
        if !self.scanner.eat("%") {
            return self.definition(DefinitionKind::New);
        }
        let (directive, span) = self.name()?;
        match directive {
            "override" => self.definition(DefinitionKind::Override),
            "extend" => self.definition(DefinitionKind::Extend),
            "import" => self.import(),
            "ignore" => {
                let ignored = self.terminal_body()?;
                if ignored.span.is_empty() {
                    return Err(self.scanner.expected("a terminal to ignore"));
                }
                self.ignored.push(ignored);
                Ok(())
            }
            "declare" => Err(self.unsupported(
                start..span.end,
                "a declared terminal is made by a program, so no text is known for it",
                "define the terminal with a literal or a regex",
            )),
            // The second is XGrammar's name for it.
            "llguidance" | "grammar_options" => self.options(),
            _ => Err(self
                .scanner
                .diagnostic(start..span.end, format!("`%{directive}` is not a directive"))
                .help("the directives are %ignore, %import, %override, %extend and %llguidance")),
        }
    }

    fn definition(&mut self, how: DefinitionKind) -> Parsed<'a, ()> {
        self.skip();
        self.scanner.eat_while(|character| matches!(character, '?' | '!'));
        let (name, span) = self.scanner.name().ok_or_else(|| {
            self.scanner.expected("a rule's name").help("a rule goes on only if its next line starts with `|`")
        })?;
        self.skip();
        let parameters = match self.scanner.looking_at("{") {
            true => self.parameters()?,
            false => Vec::from_iter(self.eat("::_").then_some(PARAMETER)),
        };
        if self.eat(".") {
            let _sign = self.eat("-") || self.eat("+");
            self.scanner.number()?;
        }
        self.skip();
        let attributes = attributes::parse(self)?;
        if attributes.is_terminal() && (is_terminal(name) || !parameters.is_empty()) {
            let diagnostic = self.scanner.diagnostic(span, "only a rule with no parameters can have these attributes");
            return Err(diagnostic.help("move them to a rule of their own, with a name in lower case"));
        }
        if self.scanner.looking_at("::=") {
            let diagnostic =
                self.scanner.diagnostic(self.scanner.at..self.scanner.at + 3, "this is GBNF, in a Lark grammar");
            return Err(diagnostic.help("in Lark every rule is written `name: …`"));
        }
        self.expect(":")?;
        self.check_definition(how, name, &span, parameters.len())?;
        if !parameters.is_empty() {
            return self.template(how, name, Template { span, parameters, bodies: Vec::new() });
        }

        self.rules.id(name, span.clone());
        let body =
            if is_terminal(name) || attributes.is_terminal() { self.terminal_body()? } else { self.rule_body()? };
        let body = self.scanner.within_depth(attributes.apply(body))?;
        match self.rules.definition(name) {
            Some(rule) if how == DefinitionKind::Extend => {
                let earlier = std::mem::replace(&mut rule.body, Expr::new(ExprKind::Choice(Vec::new()), 0..0));
                let span = earlier.span.clone();
                rule.body = self.scanner.within_depth(Expr::new(ExprKind::Choice(vec![earlier, body]), span))?;
            }
            _ => drop(self.rules.define(Rule { name: name.into(), span, is_terminal: is_terminal(name), body })),
        }
        Ok(())
    }

    fn check_definition(&mut self, how: DefinitionKind, name: &str, span: &Span, parameters: usize) -> Parsed<'a, ()> {
        let earlier = match self.templates.get(name) {
            Some(template) => Some((template.span.clone(), template.parameters.len())),
            None => self.rules.definition(name).map(|rule| (rule.span.clone(), 0)),
        };
        let diagnostic = |what: &str| self.scanner.diagnostic(span.clone(), format!("`{name}` {what}"));
        match (how, earlier) {
            (DefinitionKind::New, None) => Ok(()),
            (DefinitionKind::New, Some((earlier, _))) => Err(diagnostic("is defined twice")
                .also(earlier, "first defined here")
                .help("join the two with `|`, or put %extend or %override before the second")),
            (_, None) => Err(diagnostic("must be defined before it is extended or overridden")),
            (_, Some((earlier, count))) if count != parameters => {
                Err(diagnostic("must keep its number of parameters").also(earlier, format!("it has {count} here")))
            }
            (_, Some(_)) => Ok(()),
        }
    }

    fn import(&mut self) -> Parsed<'a, ()> {
        self.skip();
        let start = self.scanner.at;
        let module = if self.scanner.looking_at(".") { "" } else { self.name()?.0 };
        if !library::MODULES.contains(&module) {
            self.scanner.eat_while(|character| !character.is_whitespace());
            let message = "only `common` and `unicode` can be imported";
            return Err(self.unsupported(start..self.scanner.at, message, "copy the definitions into this grammar"));
        }
        self.skip();
        if self.scanner.looking_at("(") {
            return self
                .list(")", Self::name)?
                .into_iter()
                .try_for_each(|name| self.import_terminal(module, name.clone(), name));
        }
        self.expect(".")?;
        let original = self.name()?;
        let alias = if self.eat("->") { self.name()? } else { original.clone() };
        self.import_terminal(module, original, alias)
    }

    /// Defines `name` as the terminal that is called `original` in a module of the library.
    fn import_terminal(
        &mut self,
        module: &str,
        original: (&str, Span),
        (name, span): (&'a str, Span),
    ) -> Parsed<'a, ()> {
        let Some(pattern) = library::pattern(module, original.0) else {
            let diagnostic =
                self.scanner.diagnostic(original.1, format!("`{module}` has no terminal `{}`", original.0));
            return Err(diagnostic.help(format!("it has {}", library::names(module).join(", "))));
        };
        if self.imports.insert(name, pattern) != Some(pattern) {
            self.check_definition(DefinitionKind::New, name, &span, 0)?;
            let hir = regex_syntax::parse(pattern)
                .map_err(|error| self.scanner.diagnostic(span.clone(), error.to_string()))?;
            let body = Expr::new(ExprKind::Regular(hir), span.clone());
            self.rules.define(Rule { name: name.into(), span, is_terminal: true, body });
        }
        Ok(())
    }

    fn parameters(&mut self) -> Parsed<'a, Vec<&'a str>> {
        let mut parameters = Vec::new();
        for (name, span) in self.list("}", Self::name)? {
            if parameters.contains(&name) {
                return Err(self.scanner.diagnostic(span, format!("the parameter `{name}` is named twice")));
            } else if parameters.len() == MAX_PARAMETERS {
                let message = format!("this template is past the limit of {MAX_PARAMETERS} parameters");
                return Err(self.scanner.diagnostic(span, message).kind(CompileErrorKind::TooLarge));
            }
            parameters.push(name);
        }
        Ok(parameters)
    }

    fn template(&mut self, how: DefinitionKind, name: &'a str, mut template: Template<'a>) -> Parsed<'a, ()> {
        // This pass finds the body's end and checks its syntax. Its names mean nothing until it is used.
        let (start, rules, uses) = (self.scanner.at, std::mem::take(&mut self.rules), self.uses.len());
        self.rule_body()?;
        self.rules = rules;
        self.uses.truncate(uses);
        if let Some(earlier) = self.templates.remove(name).filter(|_| how == DefinitionKind::Extend) {
            if earlier.parameters != template.parameters {
                let diagnostic =
                    self.scanner.diagnostic(template.span, format!("`{name}` must keep its parameters' names"));
                return Err(diagnostic.also(earlier.span, "defined here"));
            }
            template = earlier;
        }
        template.bodies.push(start..self.scanner.at);
        self.templates.insert(name, template);
        Ok(())
    }

    /// Makes a rule of one use of a template.
    fn expand(&mut self, TemplateUse { name, template, arguments, span }: TemplateUse) -> Parsed<'a, ()> {
        let Some(Template { span: defined_at, parameters, bodies }) = self.templates.get(template.as_str()).cloned()
        else {
            return Err(self.scanner.diagnostic(span, format!("there is no template `{template}`")));
        };
        if parameters.len() != arguments.len()
            || (parameters[0] == PARAMETER) != name.starts_with(&format!("{template}::"))
        {
            let message = format!("`{template}` is given {} arguments", arguments.len());
            return Err(self
                .scanner
                .diagnostic(span, message)
                .also(defined_at, format!("it takes {}", parameters.len())));
        }
        self.arguments = parameters.into_iter().zip(arguments).collect();
        let mut options = Vec::new();
        for body in bodies {
            // A short parametric rule counts as more, so that one that counts for ever is told so.
            self.charge(body.len() + if self.arguments[0].0 == PARAMETER { 100 } else { 1 }, &span)?;
            self.scanner.at = body.start;
            options.push(self.rule_body()?);
        }
        let body = self.scanner.within_depth(Expr::join(ExprKind::Choice, options, span.start))?;
        self.rules.define(Rule { name, span, is_terminal: false, body });
        Ok(())
    }

    /// Counts text that templates add to the grammar. One that passes itself ever longer arguments would never stop.
    fn charge(&mut self, bytes: usize, span: &Span) -> Parsed<'a, ()> {
        self.expanded_bytes += bytes;
        if self.expanded_bytes > MAX_SOURCE_BYTES {
            let message = format!("templates expand past the limit of {} MiB", MAX_SOURCE_BYTES >> 20);
            let diagnostic = self.scanner.diagnostic(span.clone(), message).kind(CompileErrorKind::TooLarge);
            let help = "a template that uses itself must pass on its arguments unchanged, and a parameter must have few values";
            return Err(diagnostic.help(help));
        }
        Ok(())
    }
}
