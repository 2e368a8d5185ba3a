//! Texts that must match or fail, checked again on each edit.

use leptos::html;
use leptos::prelude::*;
use railmask_protocol::site::Test;
use railmask_web::export::case_file;
use railmask_web::history::Change;
use railmask_web::inspector::{Reason, RunTests};
use railmask_web::paths::Branch;
use railmask_web::text::sentence;

use super::icons::Icon;
use super::reasons::reason;
use super::widgets::{Button, Entry, all, entry, group, keyed, live, nothing, paragraph, span, switch};
use crate::app::App;
use crate::engine::Watch;
use crate::host;

pub fn results(app: App) -> Watch<RunTests> {
    Watch::new(app.vocabulary_hash, move || {
        let texts: Vec<_> = app.setup.read().tests.iter().map(|test| test.text.clone()).collect();
        Some(RunTests { rules: app.accepted.get().filter(|_| !texts.is_empty() && !app.is_broken())?, texts })
    })
}

/// Whether a test passes, and why its text does not match.
fn outcome(app: App, results: Watch<RunTests>, index: usize) -> Option<(bool, Option<Reason>)> {
    let why = results.with(|_, reasons| reasons.get(index).cloned())??;
    Some((app.setup.read().tests.get(index)?.accept == why.is_none(), why))
}

pub fn failing(app: App, results: Watch<RunTests>) -> usize {
    (0..app.setup.read().tests.len()).filter(|&index| matches!(outcome(app, results, index), Some((false, _)))).count()
}

pub fn view(app: App, results: Watch<RunTests>) -> AnyView {
    let count = move || app.setup.read().tests.len();
    let list = move |count| match count {
        0 => paragraph("empty", "Add texts that the constraint must accept or refuse. They are checked on every edit."),
        _ => html::ul()
            .class("tests")
            .child(all((0..count).map(|index| html::li().child(test(app, results, index)).into_any())))
            .into_any(),
    };
    let add = move |text| app.act("add a test", Change::Test(count(), Some(Test { text, accept: true })));
    let export = move || {
        if let Some(file) = case_file(&app.setup.read(), &app.vocabulary.read().name) {
            host::download("railmask.cases.jsonl", "application/jsonl", &file);
        }
    };
    let exportable = move || count() > 0 && !app.is_broken() && app.request(|request| request.constraint.is_some());
    all([
        group(
            "actions",
            [
                Button::new("Add a test").class("button small").does(move || add(String::new())),
                Button::new("Add this path")
                    .class("button small")
                    .enabled(move || app.branch(Branch::tip) > 0)
                    .does(move || add(app.branch(Branch::text))),
                Button::new("Export as a case file").class("button small").enabled(exportable).does(export),
            ],
        ),
        live(move || results.error().map_or_else(nothing, |cause| paragraph("remark bad", sentence(&cause)))),
        keyed(count, list),
    ])
}

fn test(app: App, results: Watch<RunTests>, index: usize) -> AnyView {
    let get = move || app.setup.read().tests.get(index).cloned().unwrap_or(Test { text: String::new(), accept: true });
    let set = move |test| app.setup.write().tests.get_mut(index).map_or((), |old| *old = test);
    let verdict = live(move || match outcome(app, results, index) {
        Some((true, _)) => span("verdict good", "✓ Passes"),
        Some((false, _)) => span("verdict bad", "✕ Fails"),
        None => span("verdict faint", "Not run"),
    });
    let remove = Button::icon(Icon::Close, format!("Remove test {}", index + 1))
        .does(move || app.act_and_say("remove the test", "Removed the test.", Change::Test(index, None)));
    let expectation = switch(
        ("switch", "Expectation"),
        &[(true, "Must match"), (false, "Must fail")],
        move || get().accept,
        move |accept| set(Test { accept, ..get() }),
    );
    all([
        group("title", [verdict, expectation, remove]),
        entry(
            Entry::Lines("mono"),
            format!("Test {}", index + 1),
            "A whole output",
            Signal::derive(move || get().text),
            move |text| set(Test { text, ..get() }),
        ),
        keyed(
            move || outcome(app, results, index).and_then(|(_, why)| why),
            move |why| why.map_or_else(nothing, |why| reason(app, &why)),
        ),
    ])
}
