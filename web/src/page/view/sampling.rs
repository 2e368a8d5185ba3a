//! The sampling settings. Each one that is set is on the screen.

use leptos::prelude::*;
use railmask_protocol::Settings;
use railmask_web::settings::{Form, MAIN, MORE, Setting, to_value};
use serde_json::Value;

use super::icons::Icon;
use super::widgets::{
    Button, all, checkbox, field, group, heading, keyed, live, live_text, menu, nothing, paragraph, region,
};
use crate::app::App;
use crate::host;

pub fn view(app: App) -> AnyView {
    let values = Memo::new(move |_| app.request(|request| to_value(&request.settings)));
    let shows_all = RwSignal::new(false);
    let (numbers, flags) = MAIN.split_at(6);
    let dice =
        Button::icon(Icon::Dice, "Another seed").does(move || write(app, numbers[5], host::random_seed().to_string()));
    let fields = all(numbers[..5].iter().map(|&setting| control(app, setting, values)));
    let more = MORE.into_iter().map(move |setting| {
        let default = setting.text(&to_value(&Settings::default()));
        // A box does not vanish while it is being emptied.
        let is_shown = Memo::new(move |before: Option<&(String, bool)>| {
            let document = app.document.read().id.clone();
            let was_set = before.is_some_and(|before| before.1 && before.0 == document);
            (document, was_set || setting.text(&values.read()) != default)
        });
        keyed(
            move || is_shown.read().1 || shows_all.get(),
            move |shown| if shown { control(app, setting, values) } else { nothing() },
        )
    });
    let toggle =
        Button::with(live_text(move || if shows_all.get() { "Fewer settings" } else { "More settings" }.into()))
            .class("link")
            .does(move || shows_all.set(!shows_all.get()));
    let errors = live(move || all(app.mistyped.get().into_iter().map(|(_, _, error)| paragraph("remark bad", error))));
    region(
        "pane sampling",
        "Sampling",
        [
            group("title", [heading("Sampling"), toggle]),
            group("fields", [fields, group("seed", [control(app, numbers[5], values), dice])]),
            group("fields more", more),
            group("flags", flags.iter().map(|&setting| control(app, setting, values))),
            view! { <div class="errors" role="alert">{errors}</div> }.into_any(),
        ],
    )
}

/// Sets a setting. A text that is no value of it stays in its box, with the reason, and nothing runs until it is mended.
fn write(app: App, setting: Setting, text: String) {
    let error = setting.set(&mut app.setup.write().request.settings, &text).err();
    let mut mistyped = app.mistyped.write();
    mistyped.retain(|(key, ..)| *key != setting.key);
    mistyped.extend(error.map(|error| (setting.key, text, error)));
}

fn control(app: App, setting: Setting, values: Memo<Value>) -> AnyView {
    let Setting { key, label, hint, form } = setting;
    let text = move || setting.text(&values.read());
    if form == Form::Flag {
        let set = move |on| write(app, setting, if on { "on" } else { "off" }.into());
        return checkbox(label, Signal::derive(move || text() == "on"), set);
    } else if form == Form::Switch {
        let current = Signal::derive(move || Some(text()).filter(|text| !text.is_empty()).unwrap_or("auto".into()));
        let choose = move |word: String| write(app, setting, word.replace("auto", ""));
        return menu(label, ["auto", "on", "off"].map(String::from).into(), current, Box::new(choose));
    }
    let typing = RwSignal::new(None);
    let input = move |event| {
        typing.set(Some(event_target_value(&event)));
        write(app, setting, event_target_value(&event));
    };
    let wrong = move || app.mistyped.get().into_iter().find(|wrong| wrong.0 == key).map(|wrong| wrong.1);
    let value = Signal::derive(move || typing.get().or_else(wrong).unwrap_or_else(text));
    let invalid = Signal::derive(move || wrong().map(|_| "true"));
    let hint = Signal::derive(move || {
        let defaults = app.runner.read().model().map(|model| model.sampling).unwrap_or_default();
        // Under a constraint the temperature depends on whether the model thinks, which only the runner knows.
        let is_known = key != "temperature" || app.request(|request| request.constraint.is_none());
        Some(setting.text(&to_value(&defaults))).filter(|text| is_known && !text.is_empty()).unwrap_or(hint.into())
    });
    let leave = move |_| drop(typing.try_set(None));
    match form {
        Form::Whole(_) | Form::Amount(..) | Form::Word => field(
            label,
            view! { <input placeholder=hint prop:value=value aria-invalid=invalid on:input=input on:blur=leave /> }
                .into_any(),
        ),
        _ => {
            let lines = view! { <textarea class="mono" rows="1" placeholder=hint prop:value=value aria-invalid=invalid on:input=input on:blur=leave /> };
            group("wide", [field(label, lines.into_any())])
        }
    }
}
