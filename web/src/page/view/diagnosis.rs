//! What went wrong on the selected path.

use leptos::prelude::*;
use railmask_web::diagnosis::{Finding, diagnose, moments};
use railmask_web::inspector::{Explain, Rules, Scene};
use railmask_web::paths::{Branch, Origin};

use super::reasons::{self, fix_button, place, pointing};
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
            let mut findings = diagnose(branch, &explained.unwrap_or_default());
            // The runner's findings do not know the editor's lines.
            if let Some((step, reason)) = app.failure.get().filter(|_| reasons::is_in_editor(app)) {
                let at_failure = findings.iter_mut().filter(|it| it.step == step && it.location.is_none());
                at_failure.for_each(|finding| finding.location.clone_from(&reason.location));
            }
            findings
        })
    })
}

pub fn view(app: App, findings: Memo<Vec<Finding>>) -> AnyView {
    let without_findings = move |branch: &Branch| match branch.origin {
        Origin::Manual => "A diagnosis needs a model's probabilities. Run one live, or open a recording.",
        _ if branch.trace.header.report.is_some() => "The output is valid under its request.",
        _ if branch.fault().is_some() => "The run failed, for the reason that stands under its path.",
        _ => "Nothing stands out on this path.",
    };
    let state = move || (findings.get(), app.edited.get(), app.branch(without_findings));
    keyed(state, move |(findings, edited, otherwise)| match findings.is_empty() {
        true => paragraph("empty", otherwise),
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
