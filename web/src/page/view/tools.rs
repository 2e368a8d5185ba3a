//! The request's tools, whose parameters are the constraint on a call.

use leptos::prelude::*;
use railmask_engine::Source;
use railmask_protocol::{Chat, Prompt, Tool, ToolChoice};
use railmask_web::history::Change;

use super::icons::Icon;
use super::widgets::{Button, Entry, all, checkbox, entry, field, group, keyed, menu, named_group, nothing};
use crate::app::App;

const FIRST_PARAMETERS: &str =
    "{\n  \"type\": \"object\",\n  \"properties\": {\"city\": {\"type\": \"string\"}},\n  \"required\": [\"city\"]\n}";

fn read<T: Default>(app: App, look: impl FnOnce(&Chat) -> T) -> T {
    app.request(|request| if let Prompt::Chat(chat) = &request.prompt { look(chat) } else { T::default() })
}

fn edit(app: App, change: impl FnOnce(&mut Chat)) {
    app.edit(|request| {
        if let Prompt::Chat(chat) = &mut request.prompt {
            change(chat);
        }
    });
}

pub fn count(app: App) -> usize {
    read(app, |chat| chat.tools.len())
}

pub fn add(app: App) {
    let at = count(app);
    let tool = Tool { name: format!("tool_{}", at + 1), parameters: FIRST_PARAMETERS.into(), ..Tool::default() };
    app.act("add a tool", Change::Tool(at, Some(tool)));
}

pub fn view(app: App) -> AnyView {
    let list = move |count| match count {
        0 => nothing(),
        _ => named_group("tool-list", "Tools to call", all((0..count).map(|at| tool(app, at)).chain([choice(app)]))),
    };
    keyed(move || count(app), list)
}

fn tool(app: App, at: usize) -> AnyView {
    let part = move |name, kind, get: fn(&Tool) -> String, set: fn(&mut Tool, String)| {
        let text = Signal::derive(move || read(app, |chat| chat.tools.get(at).map(get).unwrap_or_default()));
        let write = move |text| edit(app, |chat| chat.tools.get_mut(at).map_or((), |tool| set(tool, text)));
        field(name, entry(kind, format!("{name} of tool {}", at + 1), "", text, write))
    };
    let remove = Button::icon(Icon::Close, format!("Remove tool {}", at + 1))
        .does(move || app.act_and_say("remove the tool", "Removed the tool.", Change::Tool(at, None)));
    let name = part("Name", Entry::Line("mono"), |tool| tool.name.clone(), |tool, text| tool.name = text);
    let description = part(
        "Description",
        Entry::Line(""),
        |tool| tool.description.clone().unwrap_or_default(),
        |tool, text| tool.description = Some(text).filter(|text| !text.is_empty()),
    );
    let constraint = part(
        "Parameters",
        Entry::Lines("mono"),
        |tool| tool.grammar.as_ref().map_or_else(|| tool.parameters.clone(), |grammar| grammar.text().into()),
        |tool, text| match &mut tool.grammar {
            Some(Source::Regex(source) | Source::Grammar(source)) => *source = text,
            _ => tool.parameters = text,
        },
    );
    all([group("about-tool", [name, description, remove]), constraint])
}

fn choice(app: App) -> AnyView {
    const MODES: [(&str, ToolChoice); 3] =
        [("if the model wants", ToolChoice::Auto), ("any tool", ToolChoice::Required), ("none", ToolChoice::None)];
    let current = Signal::derive(move || match read(app, |chat| chat.tool_choice.clone()) {
        ToolChoice::Named(name) => name,
        mode => MODES.into_iter().find(|known| known.1 == mode).map_or("", |known| known.0).into(),
    });
    let choose = move |word: String| {
        let mode = MODES.into_iter().find(|known| known.0 == word).map(|known| known.1);
        edit(app, |chat| chat.tool_choice = mode.unwrap_or(ToolChoice::Named(word)));
    };
    let names = move || read(app, |chat| Vec::from_iter(chat.tools.iter().map(|tool| tool.name.clone())));
    let call = keyed(names, move |names| {
        menu("Call", MODES.into_iter().map(|mode| mode.0.into()).chain(names).collect(), current, Box::new(choose))
    });
    let is_parallel = Signal::derive(move || read(app, |chat| chat.parallel_tool_calls));
    group(
        "message",
        [call, checkbox("Several calls", is_parallel, move |on| edit(app, |chat| chat.parallel_tool_calls = on))],
    )
}
