//! The three ways to make a path, and the tools of each.

use leptos::prelude::*;
use railmask_web::inspector::Extension;
use railmask_web::paths::Origin;

use super::dialogs::Dialog;
use super::icons::{Icon, icon};
use super::widgets::{Button, all, file_button, group, keyed, live, nothing, paragraph, region, span, switch, when};
use crate::app::App;
use crate::runner::{self, Runner};
use crate::runs::{self, FirstStep, RunState};
use crate::{files, host, manual};

pub fn view(app: App, dialog: RwSignal<Option<Dialog>>) -> AnyView {
    let modes = [(Origin::Manual, "Manual"), (Origin::Live, "Live"), (Origin::Recorded, "Recorded")];
    let choose = move |mode| if mode == Origin::Manual { manual::enter(app) } else { app.mode.set(mode) };
    let tools = move |mode| match mode {
        Origin::Manual => manual_tools(app),
        Origin::Live => live_tools(app),
        Origin::Recorded => recorded_tools(app, dialog),
    };
    region(
        "toolbar",
        "Tools",
        [
            switch(("switch large", "Way to make a path"), &modes, move || app.mode.get(), choose),
            group("tools", [keyed(move || app.mode.get(), tools)]),
            keyed(
                move || (app.runner.get(), app.mode.get() == Origin::Live),
                |(runner, is_live)| trouble(runner, is_live),
            ),
        ],
    )
}

fn connected(app: App) -> bool {
    app.runner.read().model().is_some()
}

fn manual_tools(app: App) -> AnyView {
    let open = move || app.inspection.get().is_some() && !app.is_broken();
    let unfinished = move || open() && app.inspection.with(|_, inspection| inspection.position.complete) == Some(false);
    all([
        Button::new("Random walk").after(Icon::Dice).enabled(open).does(move || manual::walk(app)),
        Button::new("Shortest finish")
            .after(Icon::Step)
            .enabled(unfinished)
            .does(move || manual::extend(app, Extension::Finish)),
        Button::new("Start over")
            .enabled(move || app.branch(|branch| !branch.trace.steps.is_empty()))
            .does(move || app.select(0, None)),
        paragraph("hint", "No model is involved, so there are no probabilities."),
    ])
}

fn live_tools(app: App) -> AnyView {
    let state = move || app.run_state(app.selected.get());
    let ready = move || connected(app) && app.is_runnable();
    let resumable = move || state() == Some(RunState::Paused) || runs::can_resume(app);
    let pause = live(move || {
        if resumable() {
            all([icon(Icon::Play), span("", "Resume")])
        } else {
            all([icon(Icon::Pause), span("", "Pause")])
        }
    });
    let comparable = move || {
        connected(app)
            && app.branch(|branch| branch.origin != Origin::Manual && branch.trace.header.request.constraint.is_some())
    };
    all([
        Button::new("Run")
            .after(Icon::Play)
            .class("button primary")
            .once()
            .enabled(ready)
            .does(move || runs::run(app, FirstStep::default())),
        Button::with(pause)
            .class("button steady")
            .enabled(move || resumable() || state() == Some(RunState::Running))
            .does(move || if resumable() { runs::resume(app, false) } else { runs::pause(app) }),
        Button::new("Step")
            .after(Icon::Step)
            .enabled(move || resumable() || (state().is_none() && ready()))
            .does(move || runs::resume(app, true)),
        stop(app),
        Button::new("Compare unconstrained").enabled(comparable).once().does(move || runs::run_unconstrained(app)),
    ])
}

fn stop(app: App) -> AnyView {
    Button::new("Stop").after(Icon::Stop).enabled(move || !app.runs.read().is_empty()).does(move || runs::stop(app))
}

fn recorded_tools(app: App, dialog: RwSignal<Option<Dialog>>) -> AnyView {
    let opens =
        move |text, which| Button::new(text).enabled(move || connected(app)).does(move || dialog.set(Some(which)));
    all([
        file_button("Open a trace", move |file| files::open(app, file)),
        when(move || !app.is_standalone.get(), move || opens("Recent requests", Dialog::Recent)),
        opens("Replay from another server", Dialog::Replay),
        when(move || !app.runs.read().is_empty(), move || stop(app)),
    ])
}

/// Why the runner cannot be used, and what to do about it.
fn trouble(runner: Runner, is_live: bool) -> AnyView {
    match runner {
        Runner::Absent if is_live => group(
            "actions",
            [
                Button::new("Run a model in this page").does(host::model::open),
                paragraph("hint", "“railmask serve” runs larger ones, with its own page."),
            ],
        ),
        Runner::Lost => paragraph("hint", "The runner does not answer. Your work is safe, and the page keeps trying."),
        Runner::NeedsKey { wrong } => {
            let key = RwSignal::new(String::new());
            let submit = move |event: leptos::ev::SubmitEvent| {
                event.prevent_default();
                runner::set_key(key.read().trim());
            };
            view! {
                <form class="key" on:submit=submit>
                    <input type="password" aria-label="API key" placeholder="API key" on:input=move |event| key.set(event_target_value(&event)) />
                    <button class="button">"Connect"</button>
                    {if wrong { paragraph("hint bad", "The runner refused that key.") } else { nothing() }}
                </form>
            }
            .into_any()
        }
        _ => nothing(),
    }
}
