//! What went wrong on the selected path.

use leptos::prelude::*;
use railmask_web::diagnosis::{Finding, diagnose, moments};
use railmask_web::inspector::{Explain, Rules, Scene};
use railmask_web::paths::Origin;

use super::reasons::{fix_button, place, pointing};
use super::widgets::{Button, all, group, keyed, nothing, paragraph, subheading};
use crate::app::App;
use crate::engine::Watch;

/// The findings are about the run as it was, so they use its own constraint and not the editor's.
pub fn findings(app: App) -> Memo<Vec<Finding>> {
    let explained = Watch::new(app.vocabulary_hash, move || {
        app.branch(|branch| {
            let scene = Scene { rules: Rules::of(&branch.trace.header), output: branch.output(usize::MAX) };
            Some(Explain { scene, moments: moments(branch) }).filter(|question| !question.moments.is_empty())
        })
    });
    Memo::new(move |_| {
        app.branch(|branch| {
            let output = branch.output(usize::MAX);
            let of_this_path = |asked: &Explain| output.ids.starts_with(&asked.scene.output.ids);
            let explained = explained.with(|asked, explained| of_this_path(asked).then(|| explained.clone())).flatten();
            diagnose(branch, &explained.unwrap_or_default())
        })
    })
}

pub fn view(app: App, findings: Memo<Vec<Finding>>) -> AnyView {
    let state = move || (findings.get(), app.edited.get(), app.branch(|branch| branch.origin == Origin::Manual));
    keyed(state, move |(findings, edited, manual)| match findings.is_empty() {
        true if manual => {
            paragraph("empty", "A diagnosis needs a model's probabilities. Run one live, or open a recording.")
        }
        true => paragraph("empty", "Nothing stands out on this path."),
        false => all(findings.into_iter().map(|found| finding(app, found, edited))),
    })
}

fn finding(app: App, Finding { title, evidence, advice, step, location, fix }: Finding, edited: bool) -> AnyView {
    let location = location.filter(|_| !edited);
    let actions = group(
        "actions",
        [
            fix.map_or_else(nothing, |fix| fix_button(app, "button small", fix)),
            Button::new(format!("Go to step {}", step + 1)).class("link").does(move || app.step.set(Some(step))),
            location.as_ref().map_or_else(nothing, |location| place(app, location)),
        ],
    );
    pointing(
        app,
        "finding",
        location,
        [subheading(title), paragraph("", evidence), paragraph("faint", advice), actions],
    )
}
