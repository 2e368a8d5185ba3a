//! Which vocabularies the worker holds.
//!
//! The first is the user's choice, else the runner's, else the one of the site's that the selected path was made with,
//! else one token for each byte. The second is only there to be compared with it.

use leptos::prelude::*;
use leptos::task::spawn_local;
use railmask_engine::TokenId;
use railmask_protocol::site::ListedVocabulary;
use railmask_protocol::{ModelInfo, VOCABULARY_PATH};
use railmask_web::inspector::Slot;
use wasm_bindgen::prelude::*;
use web_sys::Blob;

use crate::app::App;
use crate::effect::effect;
use crate::runner::Runner;
use crate::{engine, host, manual, runner};

const KEPT: &str = "railmask.vocabulary.v1";
pub const BYTES: &str = "Single bytes";

#[derive(Clone, Default)]
pub struct Loaded {
    pub name: String,
    /// Its size, hash and end tokens.
    pub info: ModelInfo,
}

/// A vocabulary on its way into a slot.
#[derive(Clone, PartialEq)]
pub struct Loading {
    /// Tells this load from one that was asked for later, which wins.
    ticket: u32,
    pub name: String,
    /// How much of its file has arrived, from 0 to 1.
    pub arrived: f32,
}

/// Where a vocabulary comes from.
enum Supply {
    Bytes,
    File(Blob),
    /// A path, the size of its file if that is known, and the key to send.
    Fetch(String, usize, Option<String>),
}

/// Loads the file that the user brought on an earlier visit.
pub async fn restore(app: App) {
    if let Ok(Ok(kept)) = host::recall(KEPT).await.map(JsCast::dyn_into::<js_sys::Array>) {
        app.own_vocabulary.set(true);
        let (name, file) = (kept.get(0).as_string().unwrap_or_default(), kept.get(1).unchecked_into());
        let loaded = load(app, Slot::First, name, Supply::File(file), Vec::new());
        spawn_local(async move { loaded.await.map_or_else(|| forget(app), drop) });
    }
}

/// Loads a file that the user brings. The first vocabulary is kept for the next visit.
pub async fn open(app: App, slot: Slot, name: String, file: Blob) {
    let Some(header) = load(app, slot, name.clone(), Supply::File(file), Vec::new()).await else { return };
    if slot == Slot::First {
        app.own_vocabulary.set(true);
        if host::keep(KEPT, js_sys::Array::of2(&name.into(), &header).into()).await.is_err() {
            app.say("The browser has no room to keep this vocabulary, so it will be gone after a reload.", None);
        }
    }
}

/// Loads one of the site's vocabularies, or the single bytes, at the user's wish.
pub fn choose(app: App, slot: Slot, listed: Option<ListedVocabulary>) {
    if slot == Slot::First {
        app.own_vocabulary.set(true);
        drop_kept();
    }
    fetch_listed(app, slot, listed);
}

/// Leaves the choice to the page again.
pub fn forget(app: App) {
    app.own_vocabulary.set(false);
    drop_kept();
    follow_runner(app);
}

fn drop_kept() {
    spawn_local(async { drop(host::keep(KEPT, JsValue::NULL).await) });
}

pub fn follow_runner(app: App) {
    let Some(model) = app.runner.read().model().cloned() else { return };
    if !app.own_vocabulary.get() && model.vocabulary_hash != app.vocabulary_hash.get() {
        let name = model.name.rsplit('/').next().unwrap_or_default().into();
        start(app, Slot::First, name, Supply::Fetch(VOCABULARY_PATH.into(), 0, runner::key()), model.end_tokens);
    }
}

/// From now on, loads the site's vocabulary that the selected path was made with; failing that, any of them.
pub fn follow_site(app: App) {
    let wanted = Memo::new(move |before: Option<&Option<ListedVocabulary>>| {
        let listed = &app.catalogue.read().vocabularies;
        let hash = app.branch(|branch| branch.trace.header.model.vocabulary_hash.clone());
        let before = before.and_then(Option::as_ref);
        let wanted = listed.iter().find(|listed| listed.hash == hash).or(before).or(listed.first());
        wanted.filter(|_| app.ready.get() && !app.own_vocabulary.get()).cloned()
    });
    effect(move || {
        if let Some(listed) = wanted.get() {
            untrack(|| fetch_listed(app, Slot::First, Some(listed)));
        }
    });
}

/// Fills the second slot, unless it holds something other than the first does.
pub fn need_second(app: App) {
    let first = app.vocabulary_hash.get();
    let second = app.second_vocabulary.get_untracked().info.vocabulary_hash;
    if app.loading(Slot::Second).read_untracked().is_none() && (second.is_empty() || second == first) {
        let other = app.catalogue.read_untracked().vocabularies.iter().find(|listed| listed.hash != first).cloned();
        untrack(|| fetch_listed(app, Slot::Second, other));
    }
}

/// Whether the first vocabulary is there to stay, so that what is computed with it will still be true in a moment.
pub fn is_settled(app: App) -> bool {
    app.loading(Slot::First).read().is_none() && !matches!(*app.runner.read(), Runner::Unknown | Runner::LoadingModel)
}

fn fetch_listed(app: App, slot: Slot, listed: Option<ListedVocabulary>) {
    match listed {
        Some(listed)
            if listed.hash == app.loaded(slot).read().info.vocabulary_hash && app.loading(slot).read().is_none() => {}
        Some(listed) => {
            let supply = Supply::Fetch(listed.file(), listed.bytes, None);
            start(app, slot, listed.name, supply, listed.end_tokens);
        }
        None => start(app, slot, BYTES.into(), Supply::Bytes, Vec::new()),
    }
}

fn start(app: App, slot: Slot, name: String, supply: Supply, ends: Vec<TokenId>) {
    let loaded = load(app, slot, name, supply, ends);
    spawn_local(async { drop(loaded.await) });
}

/// Says at once that the slot is loading. The future gives the part of the file that matters, if it was loaded.
fn load(
    app: App,
    slot: Slot,
    name: String,
    supply: Supply,
    ends: Vec<TokenId>,
) -> impl Future<Output = Option<JsValue>> {
    let (loading, ticket) = (app.loading(slot), host::random_seed());
    let arrived = if matches!(supply, Supply::Fetch(..)) { 0.0 } else { 1.0 };
    loading.set(Some(Loading { ticket, name: name.clone(), arrived }));
    let is_latest = move || loading.read().as_ref().is_some_and(|loading| loading.ticket == ticket);
    let progress = move |arrived| {
        if let Some(loading) = loading.write().as_mut().filter(|loading| loading.ticket == ticket) {
            loading.arrived = arrived;
        }
    };
    async move {
        let file = match supply {
            Supply::Bytes => Ok(None),
            Supply::File(file) => host::unpacked(file).await.map(Some),
            Supply::Fetch(path, size, key) => host::fetch_file(&path, size, key, progress).await.map(Some),
        };
        let loaded = match file {
            _ if !is_latest() => return None,
            Ok(file) => engine::load_vocabulary(slot, file, &ends).await,
            Err(cause) => Err(cause),
        };
        if is_latest() {
            loading.set(None);
        }
        let complain = |cause: &String| app.fail(format!("{name} cannot be used as a vocabulary: {cause}."));
        let (info, header) = loaded.inspect_err(complain).ok()?;
        app.loaded(slot).set(Loaded { name, info });
        manual::retokenize(app);
        Some(header)
    }
}
