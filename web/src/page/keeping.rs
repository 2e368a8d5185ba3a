//! Work survives a reload.
//!
//! It is kept twice. The tab's own storage is written at once, even as the tab closes, and no other tab can overwrite
//! it, but it is small. The database holds any size, and gives a new tab the latest work.
//!
//! The keys hold the version of the format. Another format gets other keys, and so never overwrites this one.

use leptos::ev;
use leptos::prelude::*;
use leptos::task::spawn_local;
use railmask_web::paths::{BranchId, Origin, Paths};
use railmask_web::setup::Setup;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::app::App;
use crate::effect::effect;
use crate::host::{self, Debounced};

const DESK: &str = "railmask.desk.v1";
const PATHS: &str = "railmask.paths.v1";

/// All but the paths, which are large and change at other times.
#[derive(Clone, Serialize, Deserialize)]
struct Desk {
    setup: Setup,
    selected: BranchId,
    step: Option<usize>,
    mode: Origin,
}

impl Desk {
    fn of(app: App) -> Self {
        Self { setup: app.setup.get(), selected: app.selected.get(), step: app.step.get(), mode: app.mode.get() }
    }

    fn lay_out(self, app: App) {
        app.setup.set(self.setup);
        app.select(self.selected, self.step);
        app.mode.set(self.mode);
    }
}

/// All that is the user's own.
pub struct Work(Desk, Paths);

/// Clears the playground for a lesson. What is kept goes on being the user's work, not the lesson's.
pub fn set_aside(app: App) {
    if app.aside.read().is_none() {
        app.aside.set(Some(Work(Desk::of(app), app.paths.write().take())));
    }
}

pub fn bring_back(app: App) {
    let Some(Work(desk, paths)) = app.aside.write().take() else { return };
    app.paths.write().put_back(paths);
    desk.lay_out(app);
}

/// Brings back the last visit's work.
pub async fn restore(app: App) {
    if let Some(paths) = read(app, PATHS).await {
        app.paths.set(paths);
    }
    if let Some(desk) = read::<Desk>(app, DESK).await {
        desk.lay_out(app);
    }
}

/// Keeps every change, once the page is ready.
pub fn start(app: App) {
    let desk = Debounced::new(move || {
        let desk = app.aside.read().as_ref().map_or_else(|| Desk::of(app), |Work(desk, _)| desk.clone());
        write(app, DESK, serde_json::to_string(&desk).unwrap_or_default());
    });
    let paths = Debounced::new(move || {
        let (aside, shown) = (app.aside.read(), app.paths.read());
        let paths = aside.as_ref().map_or(&*shown, |Work(_, paths)| paths);
        write(app, PATHS, serde_json::to_string(paths).unwrap_or_default());
    });
    let both = [desk.clone(), paths.clone()];
    window_event_listener(ev::pagehide, move |_| both.iter().for_each(Debounced::flush));
    effect(move || {
        if app.ready.get() && app.aside.read().is_none() {
            app.setup.track();
            app.selected.track();
            app.step.track();
            app.mode.track();
            desk.call();
        }
    });
    effect(move || {
        if app.ready.get() && app.aside.read().is_none() {
            app.paths.track();
            paths.call();
        }
    });
}

async fn read<T: DeserializeOwned>(app: App, key: &str) -> Option<T> {
    let text = match window().session_storage().ok().flatten().and_then(|tab| tab.get_item(key).ok()?) {
        Some(text) => text,
        None => host::recall(key).await.ok()?.as_string()?,
    };
    let read = serde_json::from_str(&text);
    read.inspect_err(|error| app.fail(format!("Some of the work kept from your last visit cannot be read: {error}.")))
        .ok()
}

fn write(app: App, key: &'static str, text: String) {
    if let Ok(Some(tab)) = window().session_storage()
        && tab.set_item(key, &text).is_err()
    {
        let _ = tab.remove_item(key);
    }
    spawn_local(async move {
        if let Err(error) = host::keep(key, text.into()).await {
            app.fail(format!(
                "The browser will not keep your work ({}). Save what you need as a trace.",
                host::describe(error)
            ));
        }
    });
}
