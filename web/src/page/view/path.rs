//! The token path: how it was made, its tokens, and what became of the output.

use leptos::prelude::*;
use leptos::{ev, html};
use railmask_protocol::FinishReason;
use railmask_web::history::Change;
use railmask_web::inspector::Slot;
use railmask_web::paths::{Branch, Link, Origin};
use railmask_web::text::{counted, sentence, without_final_line_breaks};

use super::reasons::reason;
use super::widgets::{Button, Entry, all, entry, group, heading, keyed, live, nothing, paragraph, region, span, when};
use super::{branches, chart, chips, vocabularies};
use crate::app::App;
use crate::effect::effect;
use crate::runs::{self, RunState};
use crate::{manual, vocabulary};

pub fn view(app: App) -> AnyView {
    let has_odds = Memo::new(move |_| app.branch(|branch| branch.trace.steps.iter().any(|step| step.odds.is_some())));
    let twin = move || app.paths.read().twin(app.selected.get()).map(|twin| twin.id);
    let title = group(
        "title",
        [heading("Token path"), live(move || app.branch(|branch| summary(app, branch))), legend(has_odds)],
    );
    let path = region(
        "path",
        "Token path",
        [
            title,
            when(move || app.mode.get() == Origin::Manual, move || text_box(app)),
            when(move || has_odds.get(), move || chart::view(app)),
            group(
                "outputs-beside",
                [chips::view(app), keyed(twin, move |twin| twin.map_or_else(nothing, |twin| chips::beside(app, twin)))],
            ),
            remarks(app),
        ],
    );
    group("card paths", [path, branches::view(app)])
}

fn summary(app: App, branch: &Branch) -> AnyView {
    let (header, end) = (&branch.trace.header, branch.trace.end.as_ref());
    let state = match (app.run_state(branch.id), end.map(|end| (end.reason, end.steered))) {
        (Some(_), _) if app.is_silent.get() => "waiting for the runner, which is not answering",
        (Some(RunState::Starting(_)), _) => "starting",
        (Some(RunState::Running), _) if branch.trace.steps.is_empty() => "reading the prompt",
        (Some(RunState::Running), _) => "running",
        (Some(RunState::Paused), _) => "paused",
        _ if header.report.as_ref().is_some_and(|report| report.valid) => "valid",
        _ if header.report.is_some() => "not valid",
        _ if header.ongoing => "still being written when it was opened",
        (_, Some((_, true))) => "closed by the budget",
        (_, Some((FinishReason::Stop, _))) => "finished",
        (_, Some((FinishReason::Length, _))) if branch.tip() < header.token_limit as usize => "unfinished",
        (_, Some((FinishReason::Length, _))) => "cut at the token limit",
        (_, Some((FinishReason::Cancelled, _))) => "stopped",
        (_, Some((FinishReason::Error, _))) => "failed",
        _ if branch.origin != Origin::Manual => "interrupted",
        _ => match app.verdict.with(|_, verdict| (verdict.failure.is_some(), verdict.complete)) {
            Some((true, _)) => "does not match",
            Some((_, true)) => "matches",
            _ => "unfinished",
        },
    };
    let model = header.model.name.rsplit('/').next().unwrap_or_default();
    let tokens = counted(branch.tip(), "token");
    let facts: Vec<_> = [model, &tokens, state].into_iter().filter(|fact| !fact.is_empty()).collect();
    group("summary", [branches::badge(branch), span("", facts.join(" · "))])
}

fn legend(has_odds: Memo<bool>) -> AnyView {
    let kinds = [
        ("chip free", "free", "The model's first choice was allowed"),
        ("chip forced", "forced", "The constraint left one way on"),
        ("chip overruled", "overruled", "The model's first choice was masked"),
        ("chip steered", "steered", "The token budget turned the output towards its end"),
    ];
    let key = |&(class, word, meaning): &(&'static str, &'static str, &'static str)| {
        html::span().class(class).title(meaning).child(word).into_any()
    };
    live(move || group("legend", kinds[..if has_odds.get() { 4 } else { 2 }].iter().map(key)))
}

fn text_box(app: App) -> AnyView {
    // The path follows the box a moment later, and must not be written back over what has been typed since.
    let typing = RwSignal::new(None);
    let text = Signal::derive(move || typing.get().unwrap_or_else(|| app.branch(Branch::text)));
    let control = entry(
        Entry::Lines("mono"),
        "Output text",
        "Type or paste an output, or pick tokens below",
        text,
        move |text| {
            manual::write(app, text.as_bytes());
            typing.set(Some(text));
        },
    );
    html::div().on(ev::focusout, move |_| drop(typing.try_set(None))).child(control).into_any()
}

fn remarks(app: App) -> AnyView {
    let failure = move |failure: Option<(usize, _)>| {
        failure.map_or_else(nothing, |(step, why)| {
            let jump = Button::new(format!("Fails at step {}", step + 1))
                .class("link strong")
                .does(move || app.step.set(Some(step)));
            group("remark bad failure", [jump, reason(app, &why)])
        })
    };
    let fault = move || app.branch(|branch| Some(branch.fault()?.message.clone()));
    let edited = move || {
        let restore = Button::new("Bring back its own").class("link").does(move || {
            let request = app.branch(|branch| branch.trace.header.request.clone());
            let change = Change::request(&app.setup.read(), request);
            app.act_and_say("bring back the path's request", "Brought back the path's request.", change);
        });
        group(
            "remark",
            [
                span(
                    "",
                    "This path was made under another constraint or style. Masks and reasons are those of the editor's.",
                ),
                restore,
            ],
        )
    };
    let line_break = move || {
        let remove = move || manual::write(app, without_final_line_breaks(&app.branch(Branch::text)).as_bytes());
        group(
            "remark",
            [span("", "It matches without its final line break."), Button::new("Remove it").class("link").does(remove)],
        )
    };
    let matches_trimmed = move || app.verdict.with(|_, verdict| verdict.matches_trimmed) == Some(true);
    all([
        vocabularies::failure(app, Slot::First),
        keyed(move || app.failure.get(), failure),
        other_vocabulary(app),
        other_settings(app),
        when(move || matches_trimmed() && app.branch(|branch| branch.origin == Origin::Manual), line_break),
        keyed(fault, |fault| fault.map_or_else(nothing, |fault| paragraph("remark bad", sentence(&fault)))),
        when(move || app.edited.get(), edited),
        when(
            move || app.is_broken() && app.accepted.read().is_some(),
            || paragraph("remark", "Masks and reasons are those of the last constraint that compiled."),
        ),
    ])
}

/// For a manual path that was not made with the vocabulary in use.
fn other_vocabulary(app: App) -> AnyView {
    let differs = move || {
        let is_other = |branch: &Branch| branch.trace.header.model.vocabulary_hash != app.vocabulary_hash.get();
        let differs = app.branch(|branch| branch.origin == Origin::Manual && branch.tip() > 0 && is_other(branch));
        differs && vocabulary::is_settled(app, Slot::First)
    };
    // In a lesson the text is given, and its tokens are those of the step's vocabulary.
    effect(move || {
        if app.sitting.read().is_some() && differs() {
            untrack(|| manual::retokenize(app));
        }
    });
    when(
        move || differs() && app.sitting.read().is_none(),
        move || {
            let text = "These tokens are of another vocabulary than the one in use, which the masks are for.";
            group(
                "remark",
                [
                    span("", text),
                    Button::new("Split the text anew").class("link").does(move || manual::retokenize(app)),
                ],
            )
        },
    )
}

/// For a path that can be resumed, if the editor's request has changed since it began.
fn other_settings(app: App) -> AnyView {
    let differs = move || {
        let is_resumable = app.run_state(app.selected.get()) == Some(RunState::Paused) || runs::can_resume(app);
        let is_other =
            |branch: &Branch| app.request(|request| branch.asked.as_ref().is_some_and(|asked| asked != request));
        is_resumable
            && app.branch(|branch| is_other(branch) && !matches!(branch.parent, Some((_, Link::Unconstrained))))
    };
    let fork = move || {
        app.step.set(Some(usize::MAX));
        runs::fork(app, None);
    };
    when(differs, move || {
        let text = "Resume and Step keep the prompt and the settings that this run began with.";
        let button = Button::new("Go on with the new ones").class("link").enabled(move || app.is_runnable()).once();
        group("remark", [span("", text), button.does(fork)])
    })
}
