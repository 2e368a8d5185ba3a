//! The model's likeliest tokens at the selected step, before and after the mask.

use leptos::html;
use leptos::prelude::*;
use railmask_protocol::{Candidate, Step};
use railmask_web::inspector::Reason;
use railmask_web::text::{percent, visible};

use super::reasons::{pointing, reason};
use super::widgets::{
    Button, all, bar, chip, group, keyed, live_text, named_group, nothing, paragraph, span, subheading,
};
use crate::app::App;
use crate::runs;

#[derive(Clone, PartialEq)]
struct Row {
    candidate: Candidate,
    taken: bool,
    reason: Option<Reason>,
    /// Whether a row above has said the same.
    repeated: bool,
}

pub fn view(app: App) -> AnyView {
    let hint = live_text(move || {
        let live = runs::picks_are_live(app, &vocabulary(app));
        format!("Pick a token to branch off here{}.", if live { " and let the model go on" } else { " by hand" })
    });
    let after = move |rows: Option<Vec<Row>>| match rows {
        Some(rows) => list(app, rows),
        None => paragraph("faint", "The model has not been run under this constraint, so there are no figures."),
    };
    all([group(
        "candidates",
        [
            named_group(
                "before",
                "Before the mask",
                all([subheading("Before the mask"), keyed(move || rows(app, true), move |rows| list(app, rows))]),
            ),
            named_group(
                "after",
                "After the mask",
                all([
                    subheading("After the mask"),
                    keyed(move || (!app.edited.get()).then(|| rows(app, false)), after),
                    html::p().class("hint").child(hint).into_any(),
                ]),
            ),
        ],
    )])
}

fn vocabulary(app: App) -> String {
    app.branch(|branch| branch.trace.header.model.vocabulary_hash.clone())
}

fn rows(app: App, before: bool) -> Vec<Row> {
    let Some(Step { token, odds: Some(odds), .. }) = app.current.get() else { return Vec::new() };
    // Reasons for the step that was selected a moment ago would be wrong here.
    let masked = app
        .inspection
        .with(|asked, inspection| (Some(&asked.scene) == app.scene.read().as_ref()).then(|| inspection.masked.clone()))
        .flatten();
    let mut said = Vec::new();
    let row = |mut candidate: Candidate| {
        let reason =
            masked.iter().flatten().find(|(id, _)| *id == candidate.token.id).map(|(_, reason)| reason.clone());
        if app.edited.get() && masked.is_some() {
            candidate.masked = reason.is_some();
        }
        let reason = reason.filter(|_| candidate.masked);
        let repeated = reason.as_ref().is_some_and(|reason| said.last() == Some(&reason.message));
        said.extend(reason.iter().map(|reason| reason.message.clone()));
        Row { taken: candidate.token.id == token.id, reason, repeated, candidate }
    };
    if before { odds.before } else { odds.after }.into_iter().map(row).collect()
}

fn list(app: App, rows: Vec<Row>) -> AnyView {
    html::ol().child(all(rows.into_iter().map(|shown| html::li().child(row(app, shown)).into_any()))).into_any()
}

fn row(
    app: App,
    Row { candidate: Candidate { token, logprob, masked }, taken, reason: why, repeated }: Row,
) -> AnyView {
    let probability = logprob.exp();
    let state = match &why {
        Some(why) if repeated => format!(", masked: {}", why.message),
        _ if masked => ", masked".into(),
        _ if taken => ", taken".into(),
        _ => String::new(),
    };
    let name = format!("{} {}{state}", visible(&token.bytes.0), percent(probability));
    let note = match &why {
        Some(why) if repeated => {
            span("reason", why.keyword.as_ref().map_or("as above".into(), |keyword| format!("{keyword}, as above")))
        }
        _ if taken => span("tick", "✓"),
        _ => nothing(),
    };
    let spelt = group("spelt", [chip("chip", &token), note]);
    let pick = Button::with(all([spelt, bar(probability), span("figure", percent(probability))]))
        .class("candidate")
        .name(name)
        .enabled(move || !masked && app.inspection.error().is_none())
        .does(move || runs::pick(app, &token, &vocabulary(app)));
    let location = why.as_ref().and_then(|why| why.location.clone());
    pointing(
        app,
        if masked { "row masked" } else { "row" },
        location,
        [pick, why.filter(|_| !repeated).map_or_else(nothing, |why| reason(app, &why))],
    )
}
