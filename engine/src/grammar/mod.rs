//! Context-free grammars, written in GBNF as llama.cpp and XGrammar have it, or in Lark as Python and llguidance do.
//!
//! Both dialects are parsed into the one tree of `syntax`, so nothing after this stage knows which was used. Then:
//!
//! 1. `whole_terminals` makes one automaton of each terminal with a lookaround, a lazy repeat, an operator or attributes.
//! 2. `tree` folds `%ignore` in and turns direct recursion into repeats.
//! 3. `fuse` and `lower` make lexemes of the regular parts, and numbered symbols of the rest.
//!    Under `%ignore`, `spacing` bounds the ignored text and finds the terminals that would run together.
//!
//! A structural `tag` becomes the same tree. The result runs on the [Earley recogniser](crate::matcher::earley).

mod attributes;
pub(crate) mod embedded;
mod fuse;
mod gbnf;
mod lark;
mod lint;
mod lower;
mod regex;
mod rule_table;
mod scanner;
mod spacing;
mod surroundings;
pub(crate) mod syntax;
pub(crate) mod tag;
#[cfg(test)]
mod tests;
mod tree;
mod whole_terminals;

pub(crate) use self::lower::Input;
use self::lower::{Purpose, lower};
use self::scanner::{DiagnosticBuilder, Scanner};
pub(crate) use self::spacing::BOUNDED_GAP_RULE;
use self::syntax::{ExprKind, Grammar};
use crate::matcher::earley::GrammarMachine;
use crate::util::context::{CompileContext, Meter};
use crate::util::limits;
use crate::{CompileError, CompileErrorKind, Diagnostic, Spelling};

/// The most bytes in a grammar, counting a template once for each use.
const MAX_SOURCE_BYTES: usize = 4 << 20;

/// Compiles a grammar in either dialect.
pub(crate) fn compile(input: Input<'_>, cx: &CompileContext<'_>) -> Result<GrammarMachine, CompileError> {
    let meter = cx.meter();
    let grammar = parse(input.source, input.style.spelling, &meter)?;
    let machine = lower(&grammar, input, Purpose::Masks, cx)?;
    if machine.is_satisfiable() {
        return Ok(machine);
    }
    let message = format!("the shortest text is longer than the limit of {} MiB", limits::MAX_SHORTEST_TEXT >> 20);
    let diagnostic = DiagnosticBuilder::new(input.source, grammar.rule(grammar.start).span.clone(), message);
    Err(diagnostic.kind(CompileErrorKind::TooLarge).help("lower the least counts of its repeats").into())
}

/// The grammar with no terminals fused, so that an explanation can point at each.
pub(crate) fn compile_unfused(input: Input<'_>, cx: &CompileContext<'_>) -> Option<GrammarMachine> {
    let meter = cx.meter();
    let grammar = parse(input.source, input.style.spelling, &meter).ok()?;
    cx.finish(lower(&grammar, input, Purpose::Explanations, cx)).ok()
}

/// The warnings about a grammar that compiles, and about the schemas in it.
pub(crate) fn warnings(input: Input<'_>, cx: &CompileContext<'_>) -> Vec<Diagnostic> {
    let meter = cx.meter();
    let Ok(grammar) = parse(input.source, input.style.spelling, &meter) else { return Vec::new() };
    [grammar.warnings(input.source), embedded::warnings(&grammar, input, cx)].concat()
}

/// What a grammar uses that a style can narrow.
#[derive(Default)]
pub(crate) struct Features {
    /// Whether the grammar is Lark. GBNF has nothing that a style narrows.
    pub is_lark: bool,
    pub has_ignored: bool,
    pub has_lazy_repeats: bool,
    pub has_schemas: bool,
}

impl Features {
    pub fn of(source: &str, spelling: Spelling, cx: &CompileContext<'_>) -> Self {
        let meter = cx.meter();
        let Ok(grammar) = parse(source, spelling, &meter) else { return Self::default() };
        Self {
            is_lark: grammar.rule(grammar.start).name == lark::START,
            has_ignored: !grammar.ignored.is_empty()
                || grammar.exprs().any(|expr| matches!(expr.kind, ExprKind::Lark(_))),
            has_lazy_repeats: grammar.exprs().any(lark::lazy::has_lazy_repeat),
            has_schemas: grammar.exprs().any(|expr| matches!(expr.kind, ExprKind::Json(_))),
        }
    }
}

/// Parses a grammar in either dialect, and checks that it is well formed and that some text matches it. `meter`
/// counts the memory of the result, and of the tree that is made of it.
fn parse(source: &str, spelling: Spelling, meter: &Meter<'_>) -> Result<Grammar, CompileError> {
    let mut scanner = Scanner::new(source, meter);
    if source.len() > MAX_SOURCE_BYTES {
        let message = format!("the grammar is larger than the limit of {} MiB", MAX_SOURCE_BYTES >> 20);
        return Err(scanner.diagnostic(0..0, message).kind(CompileErrorKind::TooLarge).into());
    }
    // Literals and names are a few copies of their text, however few parts they are.
    meter.add(4 * source.len()).map_err(CompileError::too_large)?;
    scanner.eat("\u{FEFF}");
    scanner.skip_blank_lines();
    let is_gbnf = is_gbnf(scanner.clone())?;
    let mut grammar = if is_gbnf { gbnf::parse(scanner.clone())? } else { lark::parse(scanner.clone(), spelling)? };
    lint::check_terminals_are_regular(&grammar, source)?;
    let is_narrowed = !is_gbnf && spelling == Spelling::Plain;
    let widest = is_narrowed && whole_terminals::has_operations(&grammar);
    let widest = widest.then(|| lark::parse(scanner, Spelling::Any).ok()).flatten();
    // In GBNF, whether a repeat is lazy does not change what matches.
    let reading = if is_narrowed { Spelling::Plain } else { Spelling::Any };
    whole_terminals::compile(&mut grammar, widest.as_ref(), source, reading, meter.cx)?;
    match lint::check_start_can_end(&grammar, source) {
        // If the plain spelling leaves no text, every spelling is allowed.
        Err(_) if is_narrowed => parse(source, Spelling::Any, meter),
        checked => Ok(checked.map(|()| grammar)?),
    }
}

/// Whether the grammar is GBNF rather than Lark. The first definition decides, so a `::=` in a comment or a literal
/// misleads nobody.
fn is_gbnf(mut scanner: Scanner) -> Result<bool, CompileError> {
    let start = scanner.clone();
    let has_name = scanner.name().is_some();
    if has_name && gbnf::starts_definition(scanner.clone()) {
        return Ok(true);
    }
    scanner.skip_blank_lines();
    let help = match scanner.peek() {
        Some(':') if has_name && scanner.looking_at("::_") => return Ok(false),
        Some(':' | '.' | '{' | '[') if has_name && !scanner.looking_at(":=") && !scanner.looking_at("::") => {
            return Ok(false);
        }
        Some('%' | '?' | '!') if !has_name => return Ok(false),
        Some(':' | '=') if has_name => {
            let (start, written) = (scanner.at, scanner.eat_while(|character| matches!(character, ':' | '=')));
            let diagnostic = scanner.diagnostic(start..scanner.at, format!("a rule is not defined with `{written}`"));
            return Err(diagnostic.help("write `::=` for GBNF, or `:` for Lark").into());
        }
        Some('{') => "this looks like a JSON Schema; give it as a schema, not as a grammar",
        Some('<') if !has_name => "GBNF writes names without angle brackets, as in `root ::= digit+`",
        Some('`') if !has_name => "remove the Markdown fence around the grammar",
        _ => "a grammar starts with `root ::= …` (GBNF) or `start: …` (Lark)",
    };
    let diagnostic = if has_name { scanner.expected("`::=` or `:`") } else { start.expected("a rule") };
    Err(diagnostic.help(help).into())
}
