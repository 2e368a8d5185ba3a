//! The bar along the top.

use leptos::prelude::*;
use railmask_web::address::View;
use railmask_web::inspector::Slot;
use railmask_web::text::grouped;

use super::dialogs::Dialog;
use super::icons::Icon;
use super::vocabularies;
use super::widgets::{Button, all, group, live, live_text, span};
use crate::app::App;
use crate::runner::Runner;
use crate::{files, host};

const THEME: &str = "railmask.theme";

pub fn view(app: App, dialog: RwSignal<Option<Dialog>>) -> AnyView {
    let title = view! { <h1><img src="icon.svg" alt="" />"Railmask"</h1> };
    if app.view.get_untracked() == View::Embed {
        let link = view! { <a class="link" target="_blank" href=host::address() + &host::fragment()>"Open in the playground"</a> };
        return view! { <header>{title}{group("status", [vocabularies::progress(app, Slot::First), link.into_any()])}</header> }.into_any();
    }
    let presenting = move || app.view.get() == View::Present;
    let present = move || {
        app.view.set(if presenting() { View::Full } else { View::Present });
        host::rewrite_address(app.view.get(), &host::fragment());
    };
    let show = move |which| move || dialog.set(Some(which));
    let vocabulary = live_text(move || match *app.slot(Slot::First).loading.read() {
        Some(_) => "Loading…".into(),
        None => format!("{} tokens", grouped(app.vocabulary.read().info.vocabulary_size as usize)),
    });
    let tool = |icon, text| Button::new(text).after(icon).class("button quiet tool");
    let saveable = move || app.branch(|branch| !branch.trace.steps.is_empty() || branch.trace.end.is_some());
    view! {
        <header>
            {title}
            {tool(Icon::Lessons, "Lessons").does(show(Dialog::Lessons))}
            {tool(Icon::Gallery, "Examples").does(show(Dialog::Gallery))}
            {group("status", [
                live(move || {
                    let state = runner(&app.runner.read(), app.is_silent.get());
                    if app.is_standalone.get() { Button::with(state).class("button quiet own-model").does(host::model::open) } else { state }
                }),
                Button::with(all([span("faint", "Vocabulary "), vocabulary])).class("button quiet vocabulary").does(show(Dialog::Vocabulary)),
                vocabularies::progress(app, Slot::First),
            ])}
            {tool(Icon::Present, "Present").class("button quiet tool present").pressed(presenting).does(present)}
            {tool(Icon::Link, "Share").does(show(Dialog::Share))}
            {tool(Icon::Save, "Save trace").enabled(saveable).does(move || files::save_trace(app))}
            {theme()}
        </header>
    }
    .into_any()
}

fn runner(runner: &Runner, is_silent: bool) -> AnyView {
    let (class, text) = match runner {
        Runner::Unknown => ("runner", "Looking for a runner…"),
        Runner::Absent => ("runner", "Run a model…"),
        Runner::LoadingModel => ("runner waiting", "The model is loading…"),
        Runner::NeedsKey { .. } => ("runner waiting", "The runner needs a key"),
        Runner::Lost => ("runner waiting", "Reconnecting…"),
        Runner::Connected(_) if is_silent => ("runner waiting", "The runner is not answering"),
        Runner::Connected(model) => {
            let name = model.name.rsplit('/').next().unwrap_or_default();
            let details = format!(
                "{}, {}/{} layers offloaded, llama.cpp {}",
                model.device, model.layers_offloaded, model.layers, model.llama_cpp
            );
            return view! { <span class="runner connected">{span("", name)}{span("faint device", details)}</span> }
                .into_any();
        }
    };
    span(class, text)
}

/// The page follows the system until this is pressed.
fn theme() -> AnyView {
    host::mark_page("data-theme", host::local(THEME).as_deref());
    Button::icon(Icon::Theme, "Switch between light and dark").does(move || {
        let dark = match document().document_element().and_then(|root| root.get_attribute("data-theme")) {
            Some(theme) => theme == "dark",
            None => matches!(window().match_media("(prefers-color-scheme: dark)"), Ok(Some(query)) if query.matches()),
        };
        let theme = if dark { "light" } else { "dark" };
        host::mark_page("data-theme", Some(theme));
        host::set_local(THEME, theme);
    })
}
