//! The options in brackets after a rule's name, as in `field[suffix="</a>", max_tokens=20]`. llguidance's Lark and
//! XGrammar's EBNF write them alike.

use regex_syntax::hir::{Hir, HirKind};

use super::scanner::{Parsed, Scanner, Warnings};
use super::syntax::{Attributes, Expr, ExprKind, Grammar, Operator, RuleId};

/// What the parser of a dialect does for that of the attributes.
pub(super) trait Dialect<'a> {
    fn state(&mut self) -> (&mut Scanner<'a>, &mut Warnings);
    /// A literal or, if the dialect has them, any other terminal.
    fn value(&mut self) -> Parsed<'a, Expr>;
}

/// The attributes of a rule whose body is still to be read.
#[derive(Default)]
pub(super) struct Written {
    attributes: Attributes,
    /// The value of `suffix` or `stop`.
    marker: Option<Expr>,
}

/// Reads the attributes, if there are any.
pub(super) fn parse<'a>(dialect: &mut dyn Dialect<'a>) -> Parsed<'a, Written> {
    let (mut written, mut is_first) = (Written::default(), true);
    let Written { attributes, marker } = &mut written;
    while dialect.state().0.eat(if is_first { "[" } else { "," }) {
        let (scanner, warnings) = dialect.state();
        is_first = false;
        scanner.skip_blank_lines();
        let Some((key, span)) = scanner.name() else { break };
        scanner.skip_blank_lines();
        let has_value = scanner.eat("=");
        scanner.skip_blank_lines();
        match (key, has_value) {
            ("lazy", false) => attributes.is_lazy = true,
            ("max_tokens", true) => attributes.max_tokens = Some(scanner.number()?),
            ("max_chars", true) => attributes.max_chars = Some(scanner.number()?),
            ("suffix" | "stop", true) if marker.is_some() => {
                return Err(scanner.diagnostic(span, "a rule can have only one `suffix` or `stop`"));
            }
            ("suffix" | "stop", true) => {
                let value = marker.insert(dialect.value()?);
                // `stop=""` stands for the end token.
                let is_empty = matches!(&value.kind, ExprKind::Regular(hir) if *hir == Hir::empty());
                attributes.is_lazy |= !is_empty;
                attributes.is_stop = key == "stop" && !is_empty;
            }
            // A capture only names a part of the output.
            ("capture", false) => {}
            ("capture" | "stop_capture", true) => drop(dialect.value()?),
            (_, true) if key.starts_with("capture_hidden_") => drop(scanner.number()?),
            ("temperature", true) => {
                if scanner.eat_while(|next| next.is_ascii_digit() || ".eE+-".contains(next)).is_empty() {
                    return Err(scanner.expected("a number"));
                }
                let message = "a rule's temperature has no effect";
                warnings.add(|| scanner.diagnostic(span, message).help("set the temperature of the whole request"));
            }
            _ => {
                let help = r#"write lazy, suffix="…", stop="…", max_tokens=N, max_chars=N, capture or capture="…""#;
                return Err(scanner.diagnostic(span, "this is not an attribute of a rule").help(help));
            }
        }
        dialect.state().0.skip_blank_lines();
    }
    if !is_first {
        dialect.state().0.expect("]")?;
    }
    Ok(written)
}

impl Written {
    /// Whether they change what the rule matches, which makes one terminal of it.
    pub fn is_terminal(&self) -> bool {
        self.attributes != Attributes::default()
    }

    pub fn apply(self, body: Expr) -> Expr {
        let span = body.span.clone();
        match self.attributes.max_tokens {
            _ if !self.is_terminal() => body,
            Some(0) => Expr::new(ExprKind::Sequence(Vec::new()), span),
            _ => {
                let parts = [body].into_iter().chain(self.marker).collect();
                Expr::new(ExprKind::Operation(Operator::Attributes(self.attributes), parts), span)
            }
        }
    }
}

/// The marker of the rule that `expr` names, if that has `stop`.
pub(super) fn stop_of<'a>(grammar: &'a Grammar, expr: &Expr) -> Option<&'a Expr> {
    let ExprKind::Rule(id) = expr.kind else { return None };
    match &grammar.rule(id).body.kind {
        ExprKind::Operation(Operator::Attributes(Attributes { is_stop: true, .. }), parts) => parts.last(),
        _ => None,
    }
}

/// The text of a literal, or of a terminal that is one.
fn fixed_text<'a>(grammar: &'a Grammar, expr: &'a Expr) -> Option<&'a [u8]> {
    let named = |id: RuleId| &grammar.rule(id).body;
    let ExprKind::Regular(hir) = &(if let ExprKind::Rule(id) = expr.kind { named(id) } else { expr }).kind else {
        return None;
    };
    if let HirKind::Literal(text) = hir.kind() { Some(&text.0) } else { None }
}

/// If `next` repeats the marker of the rule with `stop` that `expr` names, the rest of its text. In llguidance such a
/// rule gives its marker back for what follows to match, so the output has it once.
pub(super) fn after_stop<'a>(grammar: &'a Grammar, expr: &Expr, next: &'a Expr) -> Option<&'a [u8]> {
    let marker = fixed_text(grammar, stop_of(grammar, expr)?)?;
    fixed_text(grammar, next)?.strip_prefix(marker)
}
