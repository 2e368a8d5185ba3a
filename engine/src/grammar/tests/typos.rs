//! A missing quote or bracket is reported on the line where it is missing.

use crate::{Constraint, Source, Style};

#[test]
fn each_quote_and_bracket_of_the_example_grammars_is_missed_on_its_own_line() {
    let examples =
        ["arithmetic.gbnf", "chess.gbnf", "csv.lark", "sql.lark"].map(|it| format!("examples/grammars/{it}"));
    let (mut misplaced, mut reported) = (Vec::new(), 0);
    for name in examples.iter().map(String::as_str).chain(["web/gallery/sql.gbnf"]) {
        let source = std::fs::read_to_string(format!("../{name}")).unwrap();
        for (at, removed) in source.match_indices(['"', '(', ')', '[', ']', '{', '}']) {
            let line = source[..at].matches('\n').count() + 1;
            let broken = Source::Grammar([&source[..at], &source[at + 1..]].concat());
            // Inside a comment or a literal, what is left is another good grammar.
            let diagnostic = match Constraint::compile(&broken, &Style::default()) {
                Ok(constraint) => constraint.warnings().into_iter().next(),
                Err(error) => Some(error.diagnostic().clone()),
            };
            let Some(diagnostic) = diagnostic else { continue };
            reported += 1;
            let named = diagnostic.labels[0].location.line;
            if named != line {
                misplaced.push(format!("{name}:{line} without {removed}: line {named}: {}", diagnostic.message));
            }
        }
    }
    assert!(misplaced.is_empty(), "{}", misplaced.join("\n"));
    assert!(reported > 300, "{reported}");
}
