//! The style options that apply to a kind of constraint.

use leptos::prelude::*;
use railmask_engine::{Style, UnknownStyleValue, Whitespace};
use railmask_web::setup::Kind;

use super::widgets::{Entry, all, entry, field, named_group, nothing, when};
use crate::app::App;

pub fn view(app: App, kind: Kind) -> AnyView {
    // A grammar or a tag can hold schemas, so all options apply to it.
    let skipped = match kind {
        Kind::Schema | Kind::Grammar | Kind::StructuralTag => 0,
        Kind::Regex => 3,
        Kind::Choice | Kind::Free => return nothing(),
    };
    type Set = fn(&mut Style, &str) -> Result<(), UnknownStyleValue>;
    let option = move |name, values: &'static [&'static str], get: fn(&Style) -> String, set: Set| {
        let choose = move |event| app.edit(|request| drop(set(&mut request.style, &event_target_value(&event))));
        let options = values.iter().map(|&value| {
            let selected =
                move || app.request(|request| get(&request.style).split(':').next() == value.split(':').next());
            view! { <option value=value prop:selected=selected>{value.split(':').next()}</option> }.into_any()
        });
        field(name, view! { <select on:change=choose>{all(options)}</select> }.into_any())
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
            when(move || kind != Kind::Regex && regex().is_some(), regex_entry),
        ]
        .into_iter()
        .skip(skipped)),
    )
}
