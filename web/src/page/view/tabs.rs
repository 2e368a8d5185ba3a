//! The tabs beside the step. Only the open one asks the engine anything, apart from the counts on two of them.

use leptos::prelude::*;
use railmask_protocol::site::Tab;
use railmask_web::paths::{Branch, Origin};
use railmask_web::text::counted;

use super::widgets::{
    Button, all, copy_button, group, keyed, listing, live, live_text, named_group, nothing, paragraph, region, span,
    subheading,
};
use super::{automaton, code, compare, confidence, diagnosis, tests, tokens};
use crate::app::App;

pub fn view(app: App) -> AnyView {
    let open = app.tab;
    let (findings, results) = (diagnosis::findings(app), tests::results(app));
    let count = |count: usize, class| if count == 0 { nothing() } else { span(class, count.to_string()) };
    let tab = move |tab, name, count| {
        Button::with(all([span("", name), count]))
            .class("")
            .pressed(move || open.get() == tab)
            .does(move || open.set(tab))
    };
    let tabs = all([
        tab(Tab::Diagnosis, "Diagnosis", live(move || count(findings.read().len(), "count"))),
        tab(Tab::Automaton, "Automaton", nothing()),
        tab(Tab::Tokens, "Tokens", nothing()),
        tab(Tab::Compare, "Compare", nothing()),
        tab(Tab::Tests, "Tests", live(move || count(tests::failing(app, results), "count bad"))),
        tab(Tab::Text, "Text", nothing()),
        tab(Tab::Code, "Code", nothing()),
    ]);
    let panel = move |tab| match tab {
        Tab::Diagnosis => diagnosis::view(app, findings),
        Tab::Automaton => automaton::view(app),
        Tab::Tokens => tokens::tab(app),
        Tab::Compare => compare::view(app),
        Tab::Tests => tests::view(app, results),
        Tab::Text => text(app),
        Tab::Code => code::view(app),
    };
    region(
        "card tabs",
        "Details",
        [named_group("tab-list", "Tabs", tabs), group("scrolls", [keyed(move || open.get(), panel)])],
    )
}

fn text(app: App) -> AnyView {
    let prompt = move || {
        app.branch(|branch| {
            (branch.origin != Origin::Manual)
                .then(|| (branch.trace.header.prompt.clone(), branch.trace.header.prompt_tokens))
        })
    };
    let prompt = keyed(prompt, |prompt| match prompt {
        Some((prompt, tokens)) => all([
            group(
                "title",
                [subheading("The prompt as the model saw it"), span("faint", counted(tokens as usize, "token"))],
            ),
            listing("The prompt as the model saw it", prompt.into_any()),
        ]),
        None => paragraph("faint", "No model has read a prompt for this path."),
    });
    let output = move || app.branch(Branch::text);
    all([
        group("title", [subheading("The output"), copy_button(output)]),
        listing("The output", live_text(output)),
        confidence::view(app),
        prompt,
    ])
}
