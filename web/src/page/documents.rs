//! The open document: showing one, and saving each change to it. `host/documents.ts` keeps them.
//!
//! Whatever comes from elsewhere opens as a document of its own, through [`create`]. A lesson has one that is not kept.

use std::cell::{Cell, OnceCell, RefCell};

use js_sys::{Array, Promise};
use leptos::ev;
use leptos::prelude::*;
use leptos::task::spawn_local;
use railmask_protocol::site::Tab;
use railmask_web::history::History;
use railmask_web::paths::{BranchId, Origin, Paths};
use railmask_web::setup::Setup;
use serde::{Deserialize, Serialize};
use wasm_bindgen::JsCast;

use crate::app::{App, Offer};
use crate::effect::effect;
use crate::host::{self, Debounced, documents as store};
use crate::{lesson, opening, runs};

#[derive(Clone, Default)]
pub struct Document {
    /// It is empty until one has been opened.
    pub id: String,
    pub name: String,
    /// Whether changes to it are saved.
    is_kept: bool,
}

/// All of a document but its paths, which are large and change at other times.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Desk {
    setup: Setup,
    selected: BranchId,
    step: Option<usize>,
    mode: Origin,
    tab: Tab,
}

thread_local! {
    static SAVER: OnceCell<Debounced> = const { OnceCell::new() };
    static PATHS_CHANGED: Cell<bool> = const { Cell::new(false) };
    /// The histories of the documents that have been open, by their ids.
    static HISTORIES: RefCell<Vec<(String, History)>> = const { RefCell::new(Vec::new()) };
    static LATEST_TICKET: Cell<u32> = const { Cell::new(0) };
}

/// A wish to open something that takes a while to come. Only the latest is granted.
pub struct Ticket(u32);

impl Ticket {
    pub fn new() -> Self {
        LATEST_TICKET.set(LATEST_TICKET.get() + 1);
        Self(LATEST_TICKET.get())
    }

    pub fn is_latest(&self) -> bool {
        self.0 == LATEST_TICKET.get()
    }
}

/// Saves every change from now on.
pub fn listen(app: App) {
    let saver = SAVER.with(|saver| saver.get_or_init(|| Debounced::new(move || save(app))).clone());
    window_event_listener(ev::pagehide, |_| flush());
    let for_paths = saver.clone();
    effect(move || {
        app.setup.track();
        app.selected.track();
        app.step.track();
        app.mode.track();
        app.tab.track();
        saver.call();
    });
    effect(move || {
        app.paths.track();
        PATHS_CHANGED.set(true);
        for_paths.call();
    });
}

/// Saves what is waiting to be saved.
pub fn flush() {
    SAVER.with(|saver| saver.get().map(Debounced::flush));
}

fn save(app: App) {
    if !app.document.read().is_kept {
        return;
    }
    let desk = Desk {
        setup: app.setup.get(),
        selected: app.selected.get(),
        step: app.step.get(),
        mode: app.mode.get(),
        tab: app.tab.get(),
    };
    let paths = PATHS_CHANGED.take().then(|| serde_json::to_string(&*app.paths.read()).unwrap_or_default());
    let inputs = serde_json::to_string(&desk.setup).unwrap_or_default();
    let saved = store::save(&serde_json::to_string(&desk).unwrap_or_default(), &inputs, paths);
    spawn_local(async move {
        if let Err(cause) = host::outcome(saved).await {
            app.fail(format!("The browser will not keep your work ({cause}). Save what you need as a trace."));
        }
    });
}

fn save_whole(app: App) {
    PATHS_CHANGED.set(true);
    save(app);
}

/// Stops the open document's runs, saves it, and lets go of it.
fn close(app: App) {
    runs::abandon(app);
    save_whole(app);
    app.document.write().is_kept = false;
}

fn show(app: App, document: Document, desk: Desk, paths: Paths) {
    HISTORIES.with_borrow_mut(|histories| {
        histories.push((app.document.read().id.clone(), std::mem::take(&mut app.history.write())));
        let kept = histories.iter().position(|(id, _)| *id == document.id).map(|at| histories.remove(at).1);
        app.history.set(kept.filter(|_| document.is_kept).unwrap_or_default());
    });
    // What a notice offers belongs to the document that it was said in.
    app.notice.update(|notice| drop(notice.take_if(|notice| !notice.error)));
    app.mistyped.set(Vec::new());
    app.setup.set(desk.setup);
    app.paths.set(paths);
    app.select(desk.selected, desk.step);
    app.mode.set(desk.mode);
    app.tab.set(desk.tab);
    app.document.set(document);
    app.ready.set(true);
    save_whole(app);
}

fn desk_of(app: App, setup: Setup, paths: &Paths, step: Option<usize>) -> Desk {
    let selected = paths.newest().unwrap_or_default();
    let mode = paths.get(selected).map_or(Origin::Manual, |branch| branch.origin);
    Desk { setup, selected, step, mode, tab: app.tab.get() }
}

/// Opens a new document, at a step of its newest path. Unless `is_work` is set, it is listed only once it is edited.
pub fn create(app: App, name: &str, is_work: bool, setup: Setup, paths: Paths, step: Option<usize>) {
    Ticket::new();
    close(app);
    lesson::end(app);
    let document = Document { id: store::create(name, is_work), name: name.into(), is_kept: true };
    show(app, document, desk_of(app, setup, &paths, step), paths);
}

/// Opens a document that is not kept.
pub fn create_scratch(app: App, setup: Setup, paths: Paths, step: Option<usize>) {
    close(app);
    let document = Document { id: host::random_seed().to_string(), ..Document::default() };
    show(app, document, desk_of(app, setup, &paths, step), paths);
}

/// Opens the document that one of the store's functions gives, and returns whether it gave one.
pub async fn open(app: App, find: impl FnOnce() -> Promise) -> bool {
    let (ticket, was_kept) = (Ticket::new(), app.document.read().is_kept);
    close(app);
    let opened = host::outcome(find()).await;
    if !ticket.is_latest() {
        return true;
    }
    let read = |parts: Array| {
        let [id, name, desk, paths] = [0, 1, 2, 3].map(|at| parts.get(at).as_string().unwrap_or_default());
        let paths = if paths.is_empty() { Ok(Paths::default()) } else { serde_json::from_str(&paths) };
        let both = serde_json::from_str(&desk).and_then(|desk| Ok((desk, paths?)));
        both.map(|both| (Document { id, name, is_kept: true }, both)).map_err(|error| error.to_string())
    };
    // After a failure of the store, the document on the screen is still the one that it writes to.
    app.document.write().is_kept = was_kept && opened.is_err();
    match opened.and_then(|opened| opened.dyn_into().ok().map(read).transpose()) {
        Ok(Some((document, (desk, paths)))) => {
            lesson::end(app);
            show(app, document, desk, paths);
            return true;
        }
        Ok(None) => {}
        Err(cause) => app.fail(format!("The document cannot be opened: {cause}.")),
    }
    app.document.read().is_kept
}

/// Opens the document that was open before a lesson or a deletion, or else another, or else the first example.
pub async fn come_back(app: App) {
    if !open(app, store::come_back).await {
        opening::open_first(app).await;
    }
}

/// Deletes a document. The empty key is the open one's.
pub async fn remove(app: App, key: &str, name: &str) {
    let was_open = key.is_empty() && app.document.read().is_kept;
    if was_open {
        close(app);
    }
    let removed = host::outcome(store::remove(key)).await;
    if was_open {
        come_back(app).await;
    }
    let restore = Offer("Restore", |app| spawn_local(async move { _ = open(app, store::restore).await }));
    match removed {
        Ok(_) => app.say(format!("Deleted “{name}”."), Some(restore)),
        Err(cause) => app.fail(format!("“{name}” cannot be deleted: {cause}.")),
    }
}
