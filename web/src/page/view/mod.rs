//! Draws the state. The inputs are on the left; the path, the selected step and the tabs about them are on the right.

mod automaton;
mod branches;
mod candidates;
mod chart;
mod chips;
mod code;
mod compare;
mod confidence;
mod constraint;
mod diagnosis;
mod dialogs;
mod documents;
mod editor;
mod header;
mod icons;
mod lesson;
mod mask;
mod path;
mod prompt;
mod reasons;
mod sampling;
mod step;
mod style;
mod tabs;
mod task;
mod tests;
mod tokens;
mod toolbar;
mod tools;
mod vocabularies;
mod widgets;

use icons::Icon;
use leptos::ev;
use leptos::prelude::*;
use railmask_web::history::Direction;
use wasm_bindgen::JsCast;
use widgets::{Button, group, keyed, live, nothing, span, when};

use crate::app::{App, Notice, Offer};
use crate::effect::effect;
use crate::host;
use crate::runs::{self, FirstStep};

pub fn page(app: App) -> AnyView {
    window_event_listener(ev::keydown, move |event| shortcut(app, &event));
    effect(move || host::mark_page("data-view", app.view.get().name()));
    let dialog = RwSignal::new(None);
    let workspace = move || {
        let inputs = group(
            "inputs",
            [
                lesson::view(app),
                documents::bar(app, dialog),
                constraint::view(app),
                prompt::view(app, dialog),
                sampling::view(app),
            ],
        );
        // Each step of a lesson starts with empty search boxes.
        let staged = move || app.sitting.read().is_some().then(|| app.document.get().id);
        let details = keyed(staged, move |_| group("details", [step::view(app), tabs::view(app)]));
        view! { <main>{inputs}{group("outputs", [toolbar::view(app, dialog), path::view(app), details])}</main> }
            .into_any()
    };
    view! {
        {header::view(app, dialog)}
        {when(move || app.ready.get(), workspace)}
        <div class="notices" role="status">{live(move || app.notice.get().map_or_else(nothing, |shown| notice(app, shown)))}</div>
        {dialogs::view(app, dialog)}
    }
    .into_any()
}

fn notice(app: App, Notice { text, error, offer }: Notice) -> AnyView {
    let offer =
        offer.map_or_else(nothing, |Offer(label, act)| Button::new(label).class("button small").does(move || act(app)));
    let dismiss = Button::icon(Icon::Close, "Dismiss").does(move || app.notice.set(None));
    group(if error { "notice error" } else { "notice" }, [span("", text), offer, dismiss])
}

fn shortcut(app: App, event: &ev::KeyboardEvent) {
    let target = event.target().and_then(|target| target.dyn_into::<web_sys::Element>().ok());
    let within = |selector| target.as_ref().is_some_and(|target| matches!(target.closest(selector), Ok(Some(_))));
    let command = event.ctrl_key() || event.meta_key();
    let typing = within("input:not([type=checkbox], [type=file]), textarea, select, .editor");
    let plain = !(command || typing || event.alt_key() || event.shift_key());
    match event.key().as_str() {
        _ if event.default_prevented() || within("dialog") => return,
        "z" | "Z" if command && !typing => app.go(if event.shift_key() { Direction::Redo } else { Direction::Undo }),
        "y" if command && !typing => app.go(Direction::Redo),
        "ArrowLeft" | "ArrowUp" if plain && within(".choices") => host::move_focus(-1),
        "ArrowRight" | "ArrowDown" if plain && within(".choices") => host::move_focus(1),
        "Enter" if command && app.is_runnable() && !event.repeat() => runs::run(app, FirstStep::default()),
        "Escape" => runs::stop(app),
        "ArrowLeft" if plain => app.step_by(-1),
        "ArrowRight" if plain => app.step_by(1),
        "Home" if plain && within(".chips") => app.step.set(Some(0)),
        "End" if plain && within(".chips") => app.step.set(None),
        _ => return,
    }
    event.prevent_default();
}
