//! Choosing a vocabulary, and watching it load.

use leptos::prelude::*;
use railmask_protocol::site::ListedVocabulary;
use railmask_web::inspector::Slot;
use railmask_web::text::counted;

use super::widgets::{Button, all, file_button, group, live, live_text, named_group, nothing, paragraph, span, when};
use crate::app::App;
use crate::files;
use crate::vocabulary::{self, BYTES, Loading};

/// The dialog's content.
pub fn view(app: App, close: impl Fn() + Copy + Send + Sync + 'static) -> AnyView {
    let loaded = live_text(move || {
        let loaded = app.vocabulary.read();
        format!("{}, {}", loaded.name, counted(loaded.info.vocabulary_size as usize, "token"))
    });
    let back = move || {
        Button::new("Forget this choice").does(move || {
            close();
            vocabulary::forget(app);
        })
    };
    let open = move |file| {
        close();
        files::open(app, file);
    };
    all([
        group("strong", [loaded]),
        paragraph(
            "faint",
            "Masks are computed for this vocabulary. To use another, pick it here, or open or drop a tokenizer.json or a GGUF model. Only the header of a model is read, and the file stays on this computer.",
        ),
        offered(app, Slot::First),
        progress(app, Slot::First),
        group("actions", [file_button("Open a vocabulary", open), when(move || app.own_vocabulary.get(), back)]),
    ])
}

/// A button for each vocabulary that the site has.
pub fn offered(app: App, slot: Slot) -> AnyView {
    let button = move |listed: Option<ListedVocabulary>| {
        let name = listed.as_ref().map_or(BYTES, |listed| &listed.name).to_owned();
        Button::new(name.as_str())
            .class("")
            .pressed(move || app.loaded(slot).read().name == name)
            .does(move || vocabulary::choose(app, slot, listed.clone()))
    };
    let listed = app.catalogue.read().vocabularies.clone();
    named_group("switch offered", "Vocabularies", all(listed.into_iter().map(Some).chain([None]).map(button)))
}

/// While a slot is loading: how far its file has come, and then that the worker is reading it.
pub fn progress(app: App, slot: Slot) -> AnyView {
    live(move || {
        app.loading(slot).get().map_or_else(nothing, |Loading { name, arrived, .. }| {
            let text = if arrived < 1.0 { format!("{}%", (arrived * 100.0) as u32) } else { "indexing".into() };
            let bar = view! { <progress aria-label=format!("Loading {name}") value=arrived.to_string() /> };
            group("progress", [bar.into_any(), span("faint figure", text)])
        })
    })
}
