//! Choosing a vocabulary, and watching it load.

use leptos::prelude::*;
use railmask_web::inspector::Slot;
use railmask_web::text::counted;

use super::widgets::{Button, all, file_button, group, live, live_text, named_group, nothing, paragraph, span, when};
use crate::app::App;
use crate::files;
use crate::vocabulary::{self, Supply};

/// The dialog's content.
pub fn view(app: App, close: impl Fn() + Copy + Send + Sync + 'static) -> AnyView {
    let loaded = live_text(move || {
        let loaded = app.vocabulary.read();
        format!("{}, {}", loaded.name, counted(loaded.info.vocabulary_size as usize, "token"))
    });
    let back = move || {
        Button::new("Forget this choice").does(move || {
            close();
            vocabulary::choose(app, Slot::First, None);
        })
    };
    let open = move |file| {
        close();
        files::open_vocabulary(app, Slot::First, file);
    };
    all([
        group("strong", [loaded]),
        paragraph(
            "faint",
            "Masks are computed for this vocabulary. To use another, pick it here, or open or drop a tokenizer.json or a GGUF model. Only the header of a model is read, and the file stays on this computer.",
        ),
        offered(app, Slot::First),
        progress(app, Slot::First),
        group(
            "actions",
            [file_button("Open a vocabulary", open), when(move || app.slot(Slot::First).choice.read().is_some(), back)],
        ),
    ])
}

/// A button for each vocabulary that the site has.
pub fn offered(app: App, slot: Slot) -> AnyView {
    let button = move |supply: Supply| {
        let own = Some(supply.clone());
        Button::new(supply.name())
            .class("")
            .pressed(move || app.loaded(slot).read().supply == own)
            .does(move || vocabulary::choose(app, slot, Some(supply.clone())))
    };
    let listed = app.catalogue.get().vocabularies.into_iter().map(Supply::Site);
    named_group("switch offered", "Vocabularies", all(listed.chain([Supply::Bytes]).map(button)))
}

/// Why a slot does not hold what it should, with the way to try again.
pub fn failure(app: App, slot: Slot) -> AnyView {
    live(move || {
        app.slot(slot).failure.get().map_or_else(nothing, |cause| {
            group(
                "remark bad",
                [span("", cause), Button::new("Try again").class("link").does(move || vocabulary::retry(app, slot))],
            )
        })
    })
}

/// While a slot is loading: how far its file has come, and then that the worker is reading it.
pub fn progress(app: App, slot: Slot) -> AnyView {
    live(move || {
        app.slot(slot).loading.get().map_or_else(nothing, |(name, arrived)| {
            let text = if arrived < 1.0 { format!("{}%", (arrived * 100.0) as u32) } else { "indexing".into() };
            let bar = view! { <progress aria-label=format!("Loading {name}") value=arrived.to_string() /> };
            group("progress", [bar.into_any(), span("faint figure", text)])
        })
    })
}
