//! The style options that apply to a kind of constraint.

use leptos::prelude::*;
use railmask_engine::{Style, UnknownStyleValue, Whitespace};
use railmask_web::setup::Kind;

use super::widgets::{Entry, all, entry, menu, named_group, nothing, when};
use crate::app::App;

pub fn view(app: App, kind: Kind, has_tools: bool) -> AnyView {
    // A grammar or a tag can hold schemas, so all options apply to it.
    let skipped = match kind {
        _ if has_tools => 0,
        Kind::Schema | Kind::Grammar | Kind::StructuralTag => 0,
        Kind::Regex => 3,
        Kind::Choice | Kind::Free => return nothing(),
    };
    type Set = fn(&mut Style, &str) -> Result<(), UnknownStyleValue>;
    let option = move |name, values: &'static [&'static str], get: fn(&Style) -> String, set: Set| {
        let word = |value: &str| value.split(':').next().unwrap_or_default().to_owned();
        let choose = move |chosen: String| {
            let value = values.iter().find(|value| word(value) == chosen).copied().unwrap_or_default();
            app.edit(|request| drop(set(&mut request.style, value)));
        };
        let current = Signal::derive(move || app.request(|request| word(&get(&request.style))));
        menu(name, values.iter().copied().map(word).collect(), current, Box::new(choose))
    };
    let regex = move || {
        app.request(|request| match &request.style.whitespace {
            Whitespace::Regex(regex) => Some(regex.clone()),
            _ => None,
        })
    };
    let regex_entry = move || {
        let change = move |regex| app.edit(|request| request.style.whitespace = Whitespace::Regex(regex));
        entry(
            Entry::Line("mono wide"),
            "Whitespace regex",
            "",
            Signal::derive(move || regex().unwrap_or_default()),
            change,
        )
    };
    named_group(
        "fields style",
        "Style",
        all([
            option(
                "Whitespace",
                &["bounded", "compact", "spaced", "any", "regex:[ ]?"],
                |style| style.whitespace.to_string(),
                |style, word| word.parse().map(|value| style.whitespace = value),
            ),
            option(
                "Key order",
                &["declared", "any"],
                |style| style.key_order.to_string(),
                |style, word| word.parse().map(|value| style.key_order = value),
            ),
            option(
                "Extra keys",
                &["auto", "allow"],
                |style| style.extra_keys.to_string(),
                |style, word| word.parse().map(|value| style.extra_keys = value),
            ),
            option(
                "Spelling",
                &["plain", "any"],
                |style| style.spelling.to_string(),
                |style, word| word.parse().map(|value| style.spelling = value),
            ),
            when(move || skipped == 0 && regex().is_some(), regex_entry),
        ]
        .into_iter()
        .skip(skipped)),
    )
}
