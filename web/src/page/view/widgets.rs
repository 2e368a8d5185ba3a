//! The small parts that every view uses. Text from a user or a model only ever becomes a text node.

use leptos::prelude::*;
use leptos::task::spawn_local;
use leptos::{ev, html};
use railmask_protocol::Token;
use railmask_web::text::{Piece, literals, pieces};

use super::icons::{Icon, icon};
use crate::host;

/// A part of the page that is drawn again when what it reads changes.
pub fn live(draw: impl Fn() -> AnyView + Send + Sync + 'static) -> AnyView {
    (Box::new(draw) as Box<dyn Fn() -> AnyView + Send + Sync>).into_any()
}

/// The same for a text.
pub fn live_text(text: impl Fn() -> String + Send + Sync + 'static) -> AnyView {
    Signal::derive(text).into_any()
}

/// Draws a part again only when `key` gives another value, so that it keeps the focus otherwise.
pub fn keyed<K: Clone + PartialEq + Send + Sync + 'static>(
    key: impl Fn() -> K + Send + Sync + 'static,
    draw: impl Fn(K) -> AnyView + Send + Sync + 'static,
) -> AnyView {
    let key = Memo::new(move |_| key());
    live(move || {
        let key = key.get();
        untrack(|| draw(key))
    })
}

/// A part that is there while a condition holds.
pub fn when(
    condition: impl Fn() -> bool + Send + Sync + 'static,
    draw: impl Fn() -> AnyView + Send + Sync + 'static,
) -> AnyView {
    keyed(condition, move |holds| if holds { draw() } else { nothing() })
}

pub fn nothing() -> AnyView {
    ().into_any()
}

pub fn all(parts: impl IntoIterator<Item = AnyView>) -> AnyView {
    Vec::from_iter(parts).into_any()
}

pub fn span(class: &'static str, text: impl Into<String>) -> AnyView {
    html::span().class(class).child(text.into()).into_any()
}

pub fn paragraph(class: &'static str, text: impl Into<String>) -> AnyView {
    html::p().class(class).child(text.into()).into_any()
}

/// A lesson's text. An empty line starts a paragraph, and backticks set a piece of output apart. Nothing else is
/// markup.
pub fn prose(class: &'static str, text: &str) -> AnyView {
    let run = |(literal, text): (bool, &str)| if literal { span("literal", text) } else { text.to_owned().into_any() };
    let paragraph = |text| html::p().child(all(literals(text).into_iter().map(run))).into_any();
    group(class, text.split("\n\n").filter(|text| !text.is_empty()).map(paragraph))
}

pub fn group(class: &'static str, parts: impl IntoIterator<Item = AnyView>) -> AnyView {
    html::div().class(class).child(all(parts)).into_any()
}

/// A button, built up part by part.
pub struct Button {
    content: AnyView,
    class: &'static str,
    name: Option<String>,
    enabled: Signal<bool>,
    pressed: Option<Signal<bool>>,
    once: bool,
}

impl Button {
    pub fn new(text: impl Into<String>) -> Self {
        Self::with(span("label", text))
    }

    pub fn with(content: AnyView) -> Self {
        Self { content, class: "button", name: None, enabled: true.into(), pressed: None, once: false }
    }

    /// An icon alone, which needs a name.
    pub fn icon(shown: Icon, name: impl Into<String>) -> Self {
        Self::with(icon(shown)).class("button quiet square").name(name)
    }

    pub fn after(self, shown: Icon) -> Self {
        Self { content: all([icon(shown), self.content]), ..self }
    }

    pub fn class(self, class: &'static str) -> Self {
        Self { class, ..self }
    }

    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    pub fn enabled(self, enabled: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { enabled: Signal::derive(enabled), ..self }
    }

    pub fn pressed(self, pressed: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { pressed: Some(Signal::derive(pressed)), ..self }
    }

    /// A double click counts as one.
    pub fn once(self) -> Self {
        Self { once: true, ..self }
    }

    pub fn does(self, action: impl Fn() + 'static) -> AnyView {
        self.build(Box::new(action))
    }

    /// A disabled button stays focusable, so that the keyboard does not lose its place when one is pressed.
    fn build(self, action: Box<dyn Fn()>) -> AnyView {
        let Self { content, class, name, enabled, pressed, once } = self;
        html::button()
            .r#type("button")
            .class(class)
            .title(name.clone())
            .attr("aria-label", name)
            .attr("aria-disabled", move || (!enabled.get()).then_some("true"))
            .attr("aria-pressed", move || pressed.map(|pressed| truth(pressed.get())))
            .on(ev::click, move |event| {
                if enabled.get() && !(once && event.detail() > 1) {
                    action();
                }
            })
            .child(content)
            .into_any()
    }
}

/// A value for an ARIA attribute.
pub fn truth(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}

/// A row of buttons of which one is pressed.
pub fn switch<T: Copy + PartialEq + Send + Sync + 'static>(
    (class, name): (&'static str, &'static str),
    options: &[(T, &'static str)],
    current: impl Fn() -> T + Copy + Send + Sync + 'static,
    choose: impl Fn(T) + Copy + 'static,
) -> AnyView {
    let option = |&(value, text): &(T, &str)| {
        Button::new(text).class("").pressed(move || current() == value).does(move || choose(value))
    };
    named_group(class, name, all(options.iter().map(option)))
}

pub fn named_group(class: &'static str, name: &'static str, content: AnyView) -> AnyView {
    view! { <div class=class role="group" aria-label=name>{content}</div> }.into_any()
}

/// A part of the page that a screen reader can jump to.
pub fn region(class: &'static str, name: &'static str, parts: impl IntoIterator<Item = AnyView>) -> AnyView {
    html::section().class(class).attr("aria-label", name).child(all(parts)).into_any()
}

pub fn heading(text: impl Into<String>) -> AnyView {
    html::h2().child(text.into()).into_any()
}

pub fn subheading(text: impl Into<String>) -> AnyView {
    html::h3().child(text.into()).into_any()
}

/// A control with its name above it.
pub fn field(name: impl Into<String>, control: AnyView) -> AnyView {
    html::label().class("field").child(all([span("name", name), control])).into_any()
}

pub fn checkbox(name: &'static str, checked: Signal<bool>, change: impl Fn(bool) + 'static) -> AnyView {
    let change: Box<dyn Fn(bool)> = Box::new(change);
    view! {
        <label class="checkbox">
            <input type="checkbox" prop:checked=checked on:change=move |event| change(event_target_checked(&event)) />
            {name}
        </label>
    }
    .into_any()
}

/// A menu of words.
pub fn menu(name: &'static str, options: Vec<String>, current: Signal<String>, choose: Box<dyn Fn(String)>) -> AnyView {
    let option = |word: String| {
        let own = word.clone();
        view! { <option prop:selected=move || *current.read() == own>{word}</option> }.into_any()
    };
    let options = all(options.into_iter().map(option));
    field(
        name,
        view! { <select on:change=move |event| choose(event_target_value(&event))>{options}</select> }.into_any(),
    )
}

/// The kinds of text box.
#[derive(Clone, Copy)]
pub enum Entry {
    Line(&'static str),
    Lines(&'static str),
}

/// A text box. `kind` holds its class.
pub fn entry(
    kind: Entry,
    name: impl Into<String>,
    hint: &'static str,
    value: Signal<String>,
    change: impl Fn(String) + 'static,
) -> AnyView {
    fn build(
        kind: Entry,
        name: String,
        hint: &'static str,
        value: Signal<String>,
        change: Box<dyn Fn(String)>,
    ) -> AnyView {
        let change = move |event| change(event_target_value(&event));
        match kind {
            Entry::Line(class) => view! {
                <input class=class aria-label=name placeholder=hint spellcheck="false" autocomplete="off" prop:value=value on:input=change />
            }
            .into_any(),
            Entry::Lines(class) => view! {
                <textarea class=class aria-label=name placeholder=hint spellcheck="false" prop:value=value on:input=change />
            }
            .into_any(),
        }
    }
    build(kind, name.into(), hint, value, Box::new(change))
}

/// A text that can be scrolled by keyboard and selected.
pub fn listing(name: &'static str, text: AnyView) -> AnyView {
    view! { <pre class="listing" role="group" tabindex="0" aria-label=name>{text}</pre> }.into_any()
}

pub fn copy_button(text: impl Fn() -> String + 'static) -> AnyView {
    let said = RwSignal::new("Copy");
    Button::with(live_text(move || said.get().into())).class("button small").does(move || {
        let text = text();
        spawn_local(async move {
            said.try_set(if host::copy(&text).await { "Copied" } else { "Select it and copy" });
            host::sleep(std::time::Duration::from_secs(2)).await;
            said.try_set("Copy");
        });
    })
}

pub fn file_button(text: &'static str, picked: impl Fn(web_sys::File) + 'static) -> AnyView {
    let picked: Box<dyn Fn(web_sys::File)> = Box::new(picked);
    let open = move |event| {
        let input: web_sys::HtmlInputElement = event_target(&event);
        input.files().and_then(|files| files.get(0)).map(&picked);
        input.set_value("");
    };
    view! { <label class="button">{icon(Icon::Open)}{text}<input type="file" class="unseen" on:change=open /></label> }
        .into_any()
}

/// A bar that shows a share. The number is always written beside it.
pub fn bar(share: f32) -> AnyView {
    view! { <span class="bar" aria-hidden="true"><span style:width=format!("{:.1}%", share.clamp(0.0, 1.0) * 100.0) /></span> }.into_any()
}

/// A token's bytes, all of them visible.
pub fn spelling(token: &Token) -> AnyView {
    if token.special || token.bytes.0.is_empty() {
        let name = String::from_utf8_lossy(&token.bytes.0);
        return span("special", if name.is_empty() { format!("#{}", token.id) } else { name.into() });
    }
    all(pieces(&token.bytes.0).into_iter().map(|piece| match piece {
        Piece::Text(text) => text.into_any(),
        Piece::Whitespace(signs) => span("whitespace", signs),
        Piece::Code(code) => span("code", code),
    }))
}

pub fn chip(class: &'static str, token: &Token) -> AnyView {
    html::span().class(class).child(spelling(token)).into_any()
}
