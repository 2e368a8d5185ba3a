//! What opens over the page.

use leptos::html;
use leptos::prelude::*;
use leptos::task::spawn_local;
use railmask_protocol::site::{Example, ListedLesson};
use railmask_protocol::{ClientMessage, FinishReason, RecentRequest};
use railmask_web::address::View;
use railmask_web::history::Change;
use railmask_web::json::pretty_json;
use railmask_web::text::{counted, sentence};

use super::icons::Icon;
use super::widgets::{
    Button, Entry, all, copy_button, entry, field, group, heading, keyed, listing, live, nothing, paragraph, span,
    subheading,
};
use super::{documents, vocabularies};
use crate::app::App;
use crate::effect::effect;
use crate::{host, lesson, opening, runner, runs};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialog {
    Documents,
    Request,
    Lessons,
    Gallery,
    Vocabulary,
    Share,
    Recent,
    Replay,
}

impl Dialog {
    fn title(self) -> &'static str {
        match self {
            Self::Documents => "Documents",
            Self::Request => "The whole request",
            Self::Lessons => "Lessons",
            Self::Gallery => "Examples",
            Self::Vocabulary => "Vocabulary",
            Self::Share => "Share",
            Self::Recent => "Recent requests",
            Self::Replay => "Replay from another server",
        }
    }
}

type Open = RwSignal<Option<Dialog>>;

pub fn view(app: App, open: Open) -> AnyView {
    let element = NodeRef::<html::Dialog>::new();
    effect(move || match (element.get(), open.get()) {
        (Some(element), Some(_)) => drop(element.show_modal()),
        (Some(element), None) => element.close(),
        _ => {}
    });
    // These outlive the dialog, so that a refused replay can be corrected.
    let pasted = (RwSignal::new(String::new()), RwSignal::new(String::new()));
    let content = move |which| match which {
        Some(Dialog::Documents) => documents::list(app, open),
        Some(Dialog::Request) => request(app, open),
        Some(Dialog::Lessons) => lessons(app, open),
        Some(Dialog::Gallery) => gallery(app, open),
        Some(Dialog::Vocabulary) => vocabularies::view(app, move || open.set(None)),
        Some(Dialog::Share) => share(app),
        Some(Dialog::Recent) => recent(app, open),
        Some(Dialog::Replay) => replay(app, open, pasted),
        None => nothing(),
    };
    let title = move || open.get().map(Dialog::title).unwrap_or_default();
    view! {
        <dialog node_ref=element aria-label=title on:close=move |_| open.set(None)>
            {group("title", [live(move || heading(title())), Button::icon(Icon::Close, "Close").does(move || open.set(None))])}
            {keyed(move || open.get(), content)}
        </dialog>
    }
    .into_any()
}

/// A button that closes the dialog, and then opens something.
fn tile(open: Open, parts: impl IntoIterator<Item = AnyView>, then: impl Fn() + 'static) -> AnyView {
    Button::with(all(parts)).class("tile").does(move || {
        open.set(None);
        then();
    })
}

fn lessons(app: App, open: Open) -> AnyView {
    let tile = move |(index, ListedLesson { id, title, summary }): (usize, ListedLesson)| {
        let done = if lesson::is_finished(&id) { span("good", "✓ Finished") } else { nothing() };
        let parts = [span("strong", format!("{}. {title}", index + 1)), span("faint", summary), done];
        tile(open, parts, move || spawn_local(lesson::start(app, id.clone(), 0)))
    };
    all([
        paragraph("faint", "Each takes a few minutes. Your documents stay as they are."),
        group("tiles", app.catalogue.get().lessons.into_iter().enumerate().map(tile)),
    ])
}

fn gallery(app: App, open: Open) -> AnyView {
    let tile = move |Example { id, title, summary, .. }| {
        let parts = [span("strong", title), span("faint", summary)];
        tile(open, parts, move || {
            let id = id.clone();
            spawn_local(async move { _ = opening::open_example(app, id, None).await })
        })
    };
    all([
        paragraph("faint", "Each opens as a new document: a constraint, a prompt and a recorded run."),
        group("tiles", app.catalogue.get().examples.into_iter().map(tile)),
    ])
}

fn request(app: App, open: Open) -> AnyView {
    let text = RwSignal::new(app.request(|request| pretty_json(&serde_json::to_string(request).unwrap_or_default())));
    let error = RwSignal::new(None);
    let apply = Button::new("Apply").class("button primary").does(move || match serde_json::from_str(&text.get()) {
        Ok(request) => {
            let change = Change::request(&app.setup.read(), request);
            app.act("edit the whole request", change);
            open.set(None);
        }
        Err(cause) => error.set(Some(format!("This is not a request: {cause}."))),
    });
    all([
        paragraph("faint", "All that a run depends on, as the websocket and “railmask generate --request” take it."),
        entry(Entry::Lines("mono whole"), "The request as JSON", "", text.into(), move |typed| text.set(typed)),
        live(move || error.get().map_or_else(nothing, |error| paragraph("remark bad", error))),
        group("actions", [apply]),
    ])
}

fn share(app: App) -> AnyView {
    let link = RwSignal::new(None);
    spawn_local(async move { drop(link.try_set(Some(opening::permalink(app).await))) });
    keyed(
        move || link.get(),
        move |link| match link {
            None => paragraph("empty", "Loading…"),
            Some(Err(cause)) => paragraph("remark bad", sentence(&cause)),
            Some(Ok((fragment, whole))) => links(app, &fragment, whole),
        },
    )
}

fn links(app: App, fragment: &str, whole: bool) -> AnyView {
    let copyable = |name, text: String| {
        all([
            group(
                "title",
                [
                    subheading(name),
                    copy_button({
                        let text = text.clone();
                        move || text.clone()
                    }),
                ],
            ),
            listing(name, text.into_any()),
        ])
    };
    let link = |view: View| format!("{}{}{fragment}", host::address(), view.query());
    let frame = || {
        let source = link(View::Embed).replace('&', "&amp;");
        format!(r#"<iframe src="{source}" title="Railmask" width="100%" height="640"></iframe>"#)
    };
    all([
        paragraph(
            "faint",
            "The link holds the constraint, the prompt, the tools, the settings, the tests and this path, and names the model and the vocabulary. Nothing is stored on a server, and opening it starts no model.",
        ),
        if whole {
            nothing()
        } else {
            paragraph(
                "remark",
                "This path is too long for its probabilities to fit, so the link has only its tokens. Save the trace to share them all.",
            )
        },
        copyable("Link", link(View::Full)),
        // The runner forbids frames around its page.
        if app.catalogue.read().exported { copyable("In a course page", frame()) } else { nothing() },
    ])
}

fn recent(app: App, open: Open) -> AnyView {
    let tile = move |RecentRequest { id, created, prompt, output, tokens, constrained, finish_reason }| {
        let time = js_sys::Date::new(&(created as f64 * 1000.0).into()).to_locale_time_string("default");
        let facts = format!(
            "{} · {} · {} · {}",
            String::from(time),
            counted(tokens as usize, "token"),
            if constrained { "constrained" } else { "unconstrained" },
            match finish_reason {
                FinishReason::Stop => "finished",
                FinishReason::Length => "reached the token limit",
                FinishReason::Cancelled => "stopped",
                FinishReason::Error => "failed",
            }
        );
        let parts = [span("strong", prompt), span("mono", output), span("faint", facts)];
        tile(open, parts, move || runs::replay(app, |run| ClientMessage::ReplayRecent { run, id: id.clone() }))
    };
    let list = RwSignal::new(None);
    spawn_local(async move { drop(list.try_set(Some(runner::recent_requests().await))) });
    live(move || match list.get() {
        None => paragraph("empty", "Loading…"),
        Some(Err(cause)) => paragraph("remark bad", sentence(&cause)),
        Some(Ok(requests)) if requests.is_empty() => {
            paragraph("empty", "The runner's HTTP API has answered no request yet.")
        }
        Some(Ok(requests)) => group("tiles", requests.into_iter().map(tile)),
    })
}

fn replay(app: App, open: Open, (body, output): (RwSignal<String>, RwSignal<String>)) -> AnyView {
    let text = |name: &'static str, hint, text: RwSignal<String>| {
        field(name, entry(Entry::Lines("mono tall"), name, hint, text.into(), move |typed| text.set(typed)))
    };
    let start = Button::new("Replay")
        .class("button primary")
        .enabled(move || !body.read().is_empty() && !output.read().is_empty())
        .does(move || {
            open.set(None);
            runs::replay(app, |run| ClientMessage::ReplayHttp { run, body: body.get(), output: output.get() });
        });
    all([
        paragraph(
            "faint",
            "The output is judged by its request, and by what the reply says. The probabilities are those of this runner's model: load the one that wrote it to see what that model saw.",
        ),
        text("Request body", "The JSON sent to OpenAI, vLLM, llama-server or Ollama", body),
        text("Output", "The whole reply, streamed or not; or only its text", output),
        group("actions", [start]),
    ])
}
