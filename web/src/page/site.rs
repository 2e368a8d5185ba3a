//! The files beside the page: its catalogue, the examples and the lessons.

use leptos::prelude::*;
use railmask_protocol::Trace;
use railmask_protocol::site::{CATALOGUE, Lesson, ListedLesson};

use crate::app::App;
use crate::host;

pub async fn read_catalogue(app: App) {
    let text = host::fetch_text(CATALOGUE).await;
    match text.and_then(|text| serde_json::from_str(&text).map_err(|error| error.to_string())) {
        Ok(catalogue) => app.catalogue.set(catalogue),
        Err(cause) => app.fail(format!("The list of examples and lessons, {CATALOGUE}, cannot be read: {cause}.")),
    }
}

pub async fn trace(file: &str) -> Result<Trace, String> {
    let text = host::fetch_text(file).await;
    text.and_then(|text| Trace::from_json(&text).map_err(|error| error.to_string()))
        .map_err(|cause| format!("{file} cannot be read: {cause}"))
}

/// A lesson, or a notice that says why there is none.
pub async fn lesson(app: App, id: &str) -> Option<Lesson> {
    if !app.catalogue.read().lessons.iter().any(|listed| listed.id == id) {
        app.fail(format!("This site has no lesson “{id}”."));
        return None;
    }
    let file = ListedLesson::file(id);
    let text = host::fetch_text(&file).await;
    let lesson = text.and_then(|text| serde_json::from_str(&text).map_err(|error| error.to_string()));
    lesson.inspect_err(|cause| app.fail(format!("{file} cannot be read: {cause}."))).ok()
}
