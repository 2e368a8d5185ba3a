//! The prompt.

use leptos::prelude::*;
use railmask_protocol::{Message, Prompt, Request, Role};
use railmask_web::history::Change;
use railmask_web::setup::parts_without_controls;
use railmask_web::text::counted;

use super::dialogs::Dialog;
use super::icons::Icon;
use super::tools;
use super::widgets::{
    Button, Entry, all, checkbox, entry, field, group, heading, keyed, listing, nothing, paragraph, region,
};
use crate::app::App;

/// What decides which text boxes there are.
#[derive(Clone, PartialEq)]
enum Shape {
    Chat(Vec<Role>),
    Raw,
    Tokens(usize),
}

pub fn view(app: App, dialog: RwSignal<Option<Dialog>>) -> AnyView {
    let shape = move || {
        app.request(|request| match &request.prompt {
            Prompt::Chat(chat) => Shape::Chat(chat.messages.iter().map(|message| message.role).collect()),
            Prompt::Raw(_) => Shape::Raw,
            Prompt::Tokens(tokens) => Shape::Tokens(tokens.len()),
        })
    };
    let raw = Signal::derive(move || !matches!(shape(), Shape::Chat(_)));
    let title =
        group("title", [heading("Prompt"), checkbox("Raw, with no chat template", raw, move |raw| set_raw(app, raw))]);
    let shows = Signal::derive(move || app.request(Request::shows_constraint));
    let switch = checkbox("Show the model the constraint", shows, move |on| {
        app.edit(|request| request.settings.schema_in_prompt = Some(on))
    });
    let rest = keyed(
        move || app.request(parts_without_controls),
        |parts| match parts.is_empty() {
            true => nothing(),
            false => paragraph("hint", format!("The whole request also has {}.", parts.join(", "))),
        },
    );
    let whole = Button::new("The whole request").class("link").does(move || dialog.set(Some(Dialog::Request)));
    let messages = keyed(shape, move |shape| messages(app, shape));
    region("pane prompt", "Prompt", [title, messages, group("title", [switch, whole]), rest, added(app)])
}

/// What the runner added to the prompt of the selected path.
fn added(app: App) -> AnyView {
    const NAME: &str = "Added to the prompt of this path";
    let added = move || app.branch(|branch| branch.trace.header.added_to_prompt.clone());
    keyed(added, |added| {
        added.map_or_else(nothing, |text| group("added", [paragraph("faint", NAME), listing(NAME, text.into_any())]))
    })
}

fn set_raw(app: App, raw: bool) {
    let old = app.request(|request| request.prompt.clone());
    let (text, simple) = match &old {
        Prompt::Chat(chat) => {
            let texts: Vec<_> = chat.messages.iter().map(|message| message.content.as_str()).collect();
            (texts.join("\n\n"), texts.len() < 2 && chat.tools.is_empty())
        }
        Prompt::Raw(text) => (text.clone(), true),
        Prompt::Tokens(_) => (String::new(), false),
    };
    let prompt = if raw { Prompt::Raw(text) } else { Prompt::user(None, &text) };
    if simple {
        app.edit(|request| request.prompt = prompt);
    } else {
        app.act_and_say("make the prompt one text", "The prompt is now one text.", Change::Prompt(prompt));
    }
}

fn chat(request: &mut Request) -> Option<&mut Vec<Message>> {
    match &mut request.prompt {
        Prompt::Chat(chat) => Some(&mut chat.messages),
        _ => None,
    }
}

fn messages(app: App, shape: Shape) -> AnyView {
    let text = move |index: usize| {
        Signal::derive(move || {
            app.request(|request| match &request.prompt {
                Prompt::Chat(chat) => {
                    chat.messages.get(index).map(|message| message.content.clone()).unwrap_or_default()
                }
                Prompt::Raw(text) => text.clone(),
                Prompt::Tokens(_) => String::new(),
            })
        })
    };
    let roles = match shape {
        Shape::Chat(roles) => roles,
        Shape::Raw => {
            return entry(Entry::Lines("mono"), "Raw prompt", "", text(0), move |text| {
                app.edit(|request| request.prompt = Prompt::Raw(text))
            });
        }
        Shape::Tokens(count) => {
            return paragraph("faint", format!("The prompt was given as {}.", counted(count, "token id")));
        }
    };
    let change = move |change: &dyn Fn(&mut Vec<Message>)| app.edit(|request| chat(request).map_or((), change));
    let message = |(index, role): (usize, &Role)| {
        let name = format!("{role:?} message");
        let write = move |text: String| {
            change(&|messages| messages.get_mut(index).map_or((), |message| message.content.clone_from(&text)))
        };
        let control = entry(Entry::Lines(""), name.as_str(), "What to ask the model", text(index), write);
        if roles.len() == 1 {
            return control;
        }
        let remove = Button::icon(Icon::Close, format!("Remove the {}", name.to_lowercase()))
            .does(move || app.act_and_say("remove the message", "Removed the message.", Change::Message(index, None)));
        group("message", [field(format!("{role:?}"), control), remove])
    };
    let add = |role, text| {
        let at = if role == Role::System { 0 } else { roles.len() };
        Button::new(text)
            .class("link")
            .does(move || app.act("add a message", Change::Message(at, Some(Message::new(role, "")))))
    };
    let missing = match (roles.contains(&Role::User), roles.contains(&Role::System)) {
        (false, _) => add(Role::User, "Add a user message"),
        (_, false) => add(Role::System, "Add a system message"),
        _ => nothing(),
    };
    let add_tool = Button::new("Add a tool").class("link").does(move || tools::add(app));
    all([all(roles.iter().enumerate().map(message)), group("actions", [missing, add_tool])])
}
