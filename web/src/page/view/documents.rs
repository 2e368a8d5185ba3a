//! The open document's name with Undo and Redo, and the list of all documents.

use js_sys::Promise;
use leptos::prelude::*;
use leptos::task::spawn_local;
use leptos::{ev, html};
use railmask_web::history::Direction;

use super::dialogs::Dialog;
use super::icons::{Icon, icon};
use super::widgets::{Button, Entry, all, entry, group, keyed, live_text, named_group, nothing, paragraph, span};
use crate::app::App;
use crate::host::{self, documents as store};
use crate::{documents, opening};

pub fn bar(app: App, dialog: RwSignal<Option<Dialog>>) -> AnyView {
    let name = group("name", [live_text(move || app.document.get().name)]);
    let list = Button::with(all([icon(Icon::Open), span("unseen", "Documents: "), name]))
        .class("button quiet")
        .does(move || dialog.set(Some(Dialog::Documents)));
    let way = move |direction, shown, word: &'static str| {
        let next = move || app.history.read().next(direction).map(str::to_owned);
        keyed(next, move |action| {
            let is_there = action.is_some();
            let name = action
                .map_or(format!("Nothing to {}", word.to_ascii_lowercase()), |action| format!("{word}: {action}"));
            Button::icon(shown, name).enabled(move || is_there).does(move || app.go(direction))
        })
    };
    named_group(
        "document",
        "Document",
        all([list, way(Direction::Undo, Icon::Undo, "Undo"), way(Direction::Redo, Icon::Redo, "Redo")]),
    )
}

/// A document's key, its name, when it was changed, and whether it is the open one.
type Row = (String, String, String, bool);
type Rows = RwSignal<Option<Result<Vec<Row>, String>>>;

async fn refresh(rows: Rows) {
    documents::flush();
    rows.try_set(Some(host::text(store::list()).await.map(|list| serde_json::from_str(&list).unwrap_or_default())));
}

/// The dialog's content.
pub fn list(app: App, dialog: RwSignal<Option<Dialog>>) -> AnyView {
    let rows = Rows::default();
    spawn_local(refresh(rows));
    let new = Button::new("New document").after(Icon::Plus).does(move || {
        dialog.set(None);
        opening::open_blank(app);
    });
    let list = keyed(
        move || rows.get(),
        move |listed| match listed {
            None => paragraph("empty", "Loading…"),
            Some(Err(cause)) => paragraph("remark bad", format!("The browser's storage cannot be read: {cause}.")),
            Some(Ok(listed)) => html::ul()
                .class("documents")
                .child(all(listed.into_iter().map(|it| row(app, dialog, rows, it))))
                .into_any(),
        },
    );
    let about = "They are kept in this browser. A link, a request, a trace or an example opens as a new one.";
    all([paragraph("faint", about), list, group("actions", [new])])
}

fn row(app: App, dialog: RwSignal<Option<Dialog>>, rows: Rows, (key, name, when, is_open): Row) -> AnyView {
    let (key, name) = (StoredValue::new(if is_open { String::new() } else { key }), RwSignal::new(name));
    let report = move |done: Promise, relist: bool| {
        spawn_local(async move {
            match host::outcome(done).await {
                Ok(_) if relist => refresh(rows).await,
                Ok(_) => {}
                Err(cause) => _ = rows.try_set(Some(Err(cause))),
            }
        });
    };
    let rename = move |_| {
        let name = Some(name.get().trim().to_owned()).filter(|name| !name.is_empty()).unwrap_or("Untitled".into());
        report(store::rename(&key.get_value(), &name), false);
        if is_open {
            app.document.write().name = name;
        }
    };
    let control = entry(Entry::Line(""), "Name", "Untitled", name.into(), move |typed| name.set(typed));
    let open = Button::new("Open").class("button small").does(move || {
        let key = key.get_value();
        dialog.set(None);
        spawn_local(async move {
            if !documents::open(app, || store::open(&key)).await {
                documents::come_back(app).await;
            }
        });
    });
    let duplicate =
        Button::new("Duplicate").class("button small").does(move || report(store::duplicate(&key.get_value()), true));
    let delete = Button::new("Delete").class("button small").once().does(move || {
        let (key, name) = (key.get_value(), name.get());
        dialog.set(None);
        spawn_local(async move { documents::remove(app, &key, &name).await });
    });
    let is_shown = is_open && app.sitting.read().is_none();
    let actions = [
        if is_shown { span("badge", "open now") } else { nothing() },
        span("hint", when),
        if is_open { nothing() } else { open },
        duplicate,
        delete,
    ];
    html::li().on(ev::change, rename).child(all([control, group("actions", actions)])).into_any()
}
