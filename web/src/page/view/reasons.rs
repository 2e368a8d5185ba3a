//! Why something is not allowed, tied to the place in the editor that says so.

use leptos::prelude::*;
use leptos::{ev, html};
use railmask_engine::Location;
use railmask_web::diagnosis::Fix;
use railmask_web::inspector::Reason;
use railmask_web::text::sentence;

use super::widgets::{Button, all, live_text, nothing};
use crate::app::App;

/// While the pointer or the focus is in this part, the editor highlights a place.
pub fn pointing(
    app: App,
    class: &'static str,
    location: Option<Location>,
    parts: impl IntoIterator<Item = AnyView>,
) -> AnyView {
    let point = move |location: &Option<Location>| {
        if *app.pointed.read() != *location {
            app.pointed.set(location.clone());
        }
    };
    let focused = location.clone();
    html::div()
        .class(class)
        .on(ev::pointermove, move |_| point(&location))
        .on(ev::pointerleave, move |_| point(&None))
        .on(ev::focusin, move |_| point(&focused))
        .on(ev::focusout, move |_| point(&None))
        .child(all(parts))
        .into_any()
}

/// Whether the places that reasons name are in the editor. With tools, they may be in a tool's parameters.
pub fn is_in_editor(app: App) -> bool {
    app.rules.read().composition.calls.is_none()
}

/// A link to a place in the editor.
pub fn place(app: App, location: &Location) -> AnyView {
    let location = location.clone();
    Button::new(format!("line {}", location.line)).class("link").does(move || app.revealed.set(Some(location.clone())))
}

pub fn fix_button(app: App, class: &'static str, fix: Fix) -> AnyView {
    let applied = move || app.request(|request| fix.is_applied(request));
    Button::with(live_text(move || if applied() { "Done: run it again".into() } else { fix.label() }))
        .class(class)
        .enabled(move || !applied())
        .does(move || app.edit(|request| fix.apply(request)))
}

/// Why something is not allowed, with the way to its keyword or the switch of its style option.
pub fn reason(app: App, reason: &Reason) -> AnyView {
    let way = match (&reason.location, reason.option) {
        (_, Some(option)) => fix_button(app, "link", Fix::Widen(option)),
        (Some(location), _) if is_in_editor(app) => place(app, location),
        _ => nothing(),
    };
    pointing(app, "reason", reason.location.clone(), [(sentence(&reason.message) + " ").into_any(), way])
}
