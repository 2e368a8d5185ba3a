//! The sampling settings.

use leptos::prelude::*;
use railmask_protocol::{Sampling, Settings};
use wasm_bindgen::JsValue;

use super::icons::Icon;
use super::widgets::{Button, checkbox, field, group, heading, region};
use crate::app::App;
use crate::host;

pub fn view(app: App) -> AnyView {
    let dice = Button::icon(Icon::Dice, "Another seed")
        .does(move || app.edit(|request| request.settings.seed = Some(host::random_seed().into())));
    let seed = number(
        app,
        "Seed",
        |_, _| "random".into(),
        |s| shown(s.seed),
        |s, text| optional(text).map(|value| s.seed = value),
    );
    let fields = [
        number(
            app,
            "Temperature",
            // Under a constraint it depends on whether the model thinks, which only the runner knows.
            |model, is_constrained| if is_constrained { "auto".into() } else { model.temperature.to_string() },
            |s| shown(s.temperature),
            |s, text| amount(text, f32::MAX).map(|value| s.temperature = value),
        ),
        number(
            app,
            "Top-k",
            |model, _| model.top_k.to_string(),
            |s| shown(s.top_k),
            |s, text| optional(text).map(|value| s.top_k = value),
        ),
        number(
            app,
            "Top-p",
            |model, _| model.top_p.to_string(),
            |s| shown(s.top_p),
            |s, text| amount(text, 1.0).map(|value| s.top_p = value),
        ),
        number(
            app,
            "Min-p",
            |model, _| model.min_p.to_string(),
            |s| shown(s.min_p),
            |s, text| amount(text, 1.0).map(|value| s.min_p = value),
        ),
        number(
            app,
            "Max tokens",
            |_, _| "no limit".into(),
            |s| shown(s.max_tokens),
            |s, text| optional(text).map(|value| s.max_tokens = value),
        ),
        group("seed", [seed, dice]),
    ];
    let flags = [
        flag(app, "Finish within the limit", |settings| &mut settings.budget),
        flag(app, "Write forced tokens at once", |settings| &mut settings.forced_tokens),
    ];
    region(
        "pane sampling",
        "Sampling",
        [group("title", [heading("Sampling")]), group("fields", fields), group("flags", flags)],
    )
}

/// A setting that is on or off.
fn flag(app: App, name: &'static str, field: fn(&mut Settings) -> &mut bool) -> AnyView {
    let checked = Signal::derive(move || app.request(|request| *field(&mut request.settings.clone())));
    checkbox(name, checked, move |on| app.edit(|request| *field(&mut request.settings) = on))
}

/// A number from 0 to `max`, or none for an empty text. The browser reads it, since Rust's own parser of floats would
/// add a table of 10 KB to the download.
fn amount(text: &str, max: f32) -> Option<Option<f32>> {
    let value = (!text.is_empty()).then(|| JsValue::from_str(text).unchecked_into_f64() as f32);
    value.is_none_or(|value| (0.0..=max).contains(&value)).then_some(value)
}

fn optional<T: std::str::FromStr>(text: &str) -> Option<Option<T>> {
    if text.is_empty() { Some(None) } else { text.parse().ok().map(Some) }
}

fn shown(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A setting. An empty box shows its `hint`, given the defaults of the runner's model and whether there is a
/// constraint. What is not a value of it is marked, and put right when the box is left.
fn number(
    app: App,
    name: &'static str,
    hint: fn(&Sampling, bool) -> String,
    get: fn(&Settings) -> String,
    set: fn(&mut Settings, &str) -> Option<()>,
) -> AnyView {
    let (typing, wrong) = (RwSignal::new(None), RwSignal::new(false));
    let input = move |event| {
        let text = event_target_value(&event);
        app.edit(|request| wrong.set(set(&mut request.settings, text.trim()).is_none()));
        typing.set(Some(text));
    };
    let leave = move |_| {
        typing.try_set(None);
        wrong.try_set(false);
    };
    let value = move || typing.get().unwrap_or_else(|| app.request(|request| get(&request.settings)));
    let hint = move || {
        let defaults = app.runner.read().model().map(|model| model.sampling).unwrap_or_default();
        hint(&defaults, app.request(|request| request.constraint.is_some()))
    };
    let invalid = move || wrong.get().then_some("true");
    field(name, view! { <input inputmode="decimal" placeholder=hint prop:value=value aria-invalid=invalid on:input=input on:blur=leave /> }.into_any())
}
