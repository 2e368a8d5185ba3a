//! Keeps CodeMirror and the state in step: the text, and the places that are marked in it.

use leptos::prelude::*;
use railmask_engine::{Diagnostic, Location};
use railmask_web::inspector::{Compile, Question};
use railmask_web::setup::Kind;
use railmask_web::text::{sentence, utf16_offset};
use serde::Serialize;
use wasm_bindgen::prelude::*;

use super::reasons;
use crate::app::App;
use crate::effect::effect;
use crate::host::Editor;

/// A piece of the text as the editor counts, in the shape of CodeMirror's `Diagnostic`.
#[derive(Serialize)]
struct Mark {
    from: usize,
    to: usize,
    severity: &'static str,
    message: String,
}

fn mark(text: &str, Location { span, .. }: &Location) -> Mark {
    Mark {
        from: utf16_offset(text, span.start),
        to: utf16_offset(text, span.end),
        severity: "",
        message: String::new(),
    }
}

fn to_json(marks: &[Mark]) -> String {
    serde_json::to_string(marks).unwrap_or_default()
}

pub fn attach(app: App, parent: &web_sys::HtmlElement) {
    let typed = StoredValue::new(String::new());
    let on_edit = Closure::<dyn Fn(String)>::new(move |text: String| {
        let kind = app.setup.read_untracked().kind();
        app.edit(|request| request.constraint = kind.source(&text));
        typed.set_value(text);
    });
    let editor: &'static Editor = Box::leak(Box::new(Editor::new(parent, &on_edit.into_js_value())));
    let text = Memo::new(move |_| {
        app.rules.read().source.as_ref().map(|source| source.text().into_owned()).unwrap_or_default()
    });
    // Places refer to the source that compiled. They mean nothing in a text that has since been edited.
    let marks = move |location: Option<Location>| {
        let current = app.accepted.read().as_ref().is_some_and(|accepted| accepted.source == app.rules.read().source);
        let location = location.filter(|location| current && reasons::is_in_editor(app) && location.document.is_none());
        to_json(&Vec::from_iter(location.map(|location| mark(&text.read(), &location))))
    };

    effect(move || {
        let (kind, source) = (app.setup.read().kind(), app.rules.read().source.clone());
        let name = match kind {
            Kind::Schema | Kind::StructuralTag => "schema",
            Kind::Regex => "regex",
            Kind::Grammar => "grammar",
            Kind::Choice | Kind::Free => "choice",
        };
        // Two texts can stand for one constraint, as a choice with and without a last line break: keep the user's.
        let typed = typed.get_value();
        editor.show(
            &format!("{} {}", app.document.read().id, kind as u8),
            name,
            &if kind.source(&typed) == source { typed } else { text.get() },
        );
    });
    effect(move || {
        app.compiled.with(|Compile(rules), outcome| {
            let text = rules.source.as_ref().map(|source| source.text()).unwrap_or_default();
            let mut marks = Vec::new();
            for (severity, diagnostic) in sorted(outcome) {
                let here = diagnostic.labels.iter().filter(|label| label.location.document.is_none());
                marks.extend(here.map(|label| Mark {
                    severity,
                    message: sentence(&diagnostic.message),
                    ..mark(&text, &label.location)
                }));
            }
            editor.underline(&to_json(&marks));
        });
    });
    effect(move || {
        // A tint over the whole source would say nothing.
        let part = |location: &Location| location.span.len() < text.read().trim().len();
        editor.tint(&marks(
            app.inspection.with(|_, inspection| inspection.position.active.first().cloned()).flatten().filter(part),
        ));
    });
    effect(move || editor.highlight(&marks(app.pointed.get())));
    // What was pointed at may be gone from under the pointer, and then no event says that it has left.
    effect(move || {
        app.scene.track();
        app.pointed.set(None);
    });
    effect(move || {
        if let Some(location) = app.revealed.get() {
            editor.reveal(mark(&text.read_untracked(), &location).from);
        }
    });
}

/// The diagnostics of a compile, the gravest first, each with its severity as CodeMirror names it. Advice is `info`.
pub fn sorted(outcome: &<Compile as Question>::Answer) -> Vec<(&'static str, &Diagnostic)> {
    match outcome {
        Ok((warnings, advice)) => {
            warnings.iter().map(|it| ("warning", it)).chain(advice.iter().map(|it| ("info", it))).collect()
        }
        Err(error) => vec![("error", error)],
    }
}
