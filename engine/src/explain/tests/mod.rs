//! Each test is its data: a constraint, a text with `»` before the offending byte, and the words for it.

mod graphs;
mod keywords;
mod positions;
mod texts;
mod tokens;

use crate::{Cause, Constraint, Rejection, Source, Style};

fn compile(source: Source, style: &Style) -> Constraint {
    Constraint::compile(&source, style).unwrap_or_else(|error| panic!("{source:?}: {error}"))
}

fn schema(text: &str) -> Constraint {
    compile(Source::Schema(text.into()), &Style::default())
}

fn exact(text: &str) -> Constraint {
    compile(Source::Schema(text.into()), &Style::exact())
}

fn regex(text: &str) -> Constraint {
    compile(Source::Regex(text.into()), &Style::default())
}

fn choice(options: &[&str]) -> Constraint {
    compile(Source::Choice(options.iter().map(|&option| option.into()).collect()), &Style::default())
}

/// The piece of the source that a rejection points at, or the style option's flag.
fn blamed(constraint: &Constraint, rejection: &Rejection) -> String {
    let written = constraint.input().unwrap();
    match &rejection.cause {
        Cause::Source { location, .. } => written.source.text()[location.span.clone()].into(),
        Cause::Style { option } => written.style.flag(*option),
        Cause::Composition => "composition".into(),
        Cause::Vocabulary => "vocabulary".into(),
    }
}

/// A text that ends in `…` is the beginning of an output. Any other is a whole one.
#[track_caller]
fn rejects(constraint: &Constraint, marked: &str, piece: &str, message: &str) -> Rejection {
    let text = marked.replace('»', "");
    let rejection = match text.strip_suffix('…') {
        Some(prefix) => constraint.position(prefix.as_bytes()).map(drop),
        None => constraint.check(text.as_bytes()),
    };
    let rejection = rejection.expect_err(marked);
    let found = (Some(rejection.offset), &*blamed(constraint, &rejection), &*rejection.message);
    assert_eq!(found, (marked.find('»'), piece, message), "{marked}");
    rejection
}
