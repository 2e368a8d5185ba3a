//! Files that the user drops or picks, and the trace that they save.

use leptos::ev;
use leptos::prelude::*;
use leptos::task::spawn_local;
use railmask_protocol::Trace;
use railmask_web::files::{Content, SNIFFED, decode, has_weights, sniff};
use railmask_web::history::Change;
use railmask_web::inspector::Slot;
use railmask_web::setup::spread_out;
use web_sys::File;

use crate::app::{App, Offer};
use crate::vocabulary::Supply;
use crate::{host, opening, vocabulary};

const LARGEST_TEXT: f64 = (256 << 20) as f64;

/// Opens dropped files from now on.
pub fn listen(app: App) {
    let dropped =
        |event: &ev::DragEvent| event.data_transfer().filter(|transfer| transfer.types().includes(&"Files".into(), 0));
    window_event_listener(ev::dragover, move |event| {
        if dropped(&event).is_some() {
            event.prevent_default();
        }
    });
    window_event_listener(ev::drop, move |event| {
        if let Some(files) = dropped(&event).and_then(|transfer| transfer.files()) {
            event.prevent_default();
            (0..files.length()).filter_map(|index| files.get(index)).for_each(|file| open(app, file));
        }
    });
}

/// Opens a trace, a vocabulary or a constraint, whichever the file holds.
pub fn open(app: App, file: File) {
    start(app, file, None);
}

/// Opens a file that has to be a vocabulary.
pub fn open_vocabulary(app: App, slot: Slot, file: File) {
    start(app, file, Some(slot));
}

fn start(app: App, file: File, slot: Option<Slot>) {
    spawn_local(async move {
        let name = file.name();
        if let Err(cause) = try_open(app, &name, file, slot).await {
            app.fail(format!("{name} could not be opened: {cause}."));
        }
    });
}

async fn try_open(app: App, name: &str, file: File, slot: Option<Slot>) -> Result<(), String> {
    let (given, file) = (file.clone(), host::unpacked(file.into()).await?);
    let start = host::bytes_of(&file.slice_with_i32_and_i32(0, SNIFFED).map_err(host::describe)?).await?;
    let kind = match (sniff(name, &start), slot) {
        (Content::BesideVocabulary, _) => {
            return Err(
                "the vocabulary is in the model's tokenizer.json, which lies beside this file, or in its GGUF file"
                    .into(),
            );
        }
        (Content::Vocabulary, _) | (_, Some(_)) => {
            if slot.is_none() && app.is_standalone.get() && has_weights(&start) {
                host::model::offer(&given);
                app.say(format!("{name} can also run in this page."), Some(Offer("Run it", |_| host::model::open())));
            }
            vocabulary::choose(app, slot.unwrap_or(Slot::First), Some(Supply::File(name.into(), file)));
            return Ok(());
        }
        (Content::Lesson, _) => return Err("it is a lesson, which “railmask export-site” puts on a site".into()),
        (Content::Constraint(kind), _) => Some(kind),
        (Content::Trace, _) => None,
    };
    if file.size() > LARGEST_TEXT {
        return Err("it is not a GGUF file, and a trace or a constraint can have 256 MiB at most".into());
    }
    let text = decode(host::bytes_of(&file).await?)?;
    match kind {
        Some(kind) => {
            let change = Change::constraint(&app.setup.read(), kind.source(&text));
            app.act_and_say(format!("open {name}"), format!("Opened {name}."), change);
        }
        None => {
            let mut trace = Trace::from_json(&text).map_err(|error| error.to_string())?;
            spread_out(&mut trace.header.request);
            opening::open_trace(app, name, trace, None, None);
        }
    }
    Ok(())
}

pub fn save_trace(app: App) {
    let text = serde_json::to_string(&app.selected_trace()).unwrap_or_default();
    host::download("railmask.trace.json", "application/json", &text);
}
