//! The constraint's pane: its kind, its editor, and what the engine says of it.

use leptos::html;
use leptos::prelude::*;
use railmask_engine::Diagnostic;
use railmask_web::setup::Kind;
use railmask_web::text::{counted, sentence};

use super::reasons::{place, pointing};
use super::widgets::{all, group, heading, keyed, live, nothing, paragraph, region, span, switch};
use super::{editor, style, tools};
use crate::app::App;

/// More warnings than this are underlined, but not listed.
const LISTED: usize = 20;

pub fn view(app: App) -> AnyView {
    let kind = Memo::new(move |_| app.setup.read().kind());
    let kinds = [
        (Kind::Schema, "JSON Schema"),
        (Kind::Regex, "Regex"),
        (Kind::Grammar, "Grammar"),
        (Kind::Choice, "Choice"),
        (Kind::StructuralTag, "Tag"),
        (Kind::Free, "None"),
    ];
    let parent = NodeRef::<html::Div>::new();
    parent.on_load(move |parent| editor::attach(app, &parent));
    region(
        "pane constraint",
        "Constraint",
        [
            group(
                "title",
                [
                    heading("Constraint"),
                    switch(
                        ("switch", "Kind of constraint"),
                        &kinds,
                        move || kind.get(),
                        move |kind| app.setup.write().switch(kind),
                    ),
                ],
            ),
            view! { <div class="editor" node_ref=parent hidden=move || kind.get() == Kind::Free /> }.into_any(),
            tools::view(app),
            view! { <div class="problems" role="status">{live(move || problems(app, kind.get()))}</div> }.into_any(),
            keyed(
                move || (kind.get(), tools::count(app) > 0),
                move |(kind, has_tools)| style::view(app, kind, has_tools),
            ),
        ],
    )
}

fn problems(app: App, kind: Kind) -> AnyView {
    if let Some(cause) = app.compiled.error() {
        return group("problem error", [span("severity", "Error"), span("", sentence(&cause))]);
    }
    let Some(outcome) = app.compiled.get() else { return paragraph("compiles faint", "Compiling…") };
    let summary = match (kind, &outcome) {
        (Kind::Free, _) if app.rules.read().composition.calls.is_some() => {
            paragraph("compiles", "Compiles: a call is held to its tool's parameters")
        }
        (Kind::Free, _) => paragraph("compiles", "No constraint: any text is allowed"),
        (Kind::Choice, Ok(_)) => paragraph("compiles", "Compiles, with one option on each line"),
        (_, Ok((warnings, _))) if warnings.is_empty() => paragraph("compiles", "Compiles"),
        (_, Ok((warnings, _))) => {
            paragraph("compiles", format!("Compiles, with {}", counted(warnings.len(), "warning")))
        }
        (_, Err(_)) => nothing(),
    };
    let problem = |(severity, diagnostic): (&str, &Diagnostic)| {
        let (class, word) = match severity {
            "error" => ("problem error", "Error"),
            "warning" => ("problem warning", "Warning"),
            _ => ("problem advice", "Advice"),
        };
        let places = diagnostic.labels.iter().filter(|label| label.location.document.is_none()).map(|label| {
            let pointer = label.location.pointer.as_deref().unwrap_or_default();
            group("where", [place(app, &label.location), span("pointer", pointer), span("", label.note.as_str())])
        });
        let help = diagnostic.help.as_deref().map_or_else(nothing, |help| paragraph("help", sentence(help)));
        let location = diagnostic.labels.first().map(|label| label.location.clone());
        pointing(
            app,
            class,
            location,
            [span("severity", word), span("", sentence(&diagnostic.message)), all(places), help],
        )
    };
    all([summary, all(editor::sorted(&outcome).into_iter().take(LISTED).map(problem))])
}
