//! Which vocabularies the worker holds.
//!
//! What each slot should hold follows from the state, and is loaded whenever that changes. The first slot has what a
//! lesson's step needs; else the user's choice; else the runner's; else the one of the site's that the selected path was
//! made with; else one token for each byte. The second is only there to be compared with it.

use leptos::prelude::*;
use leptos::task::spawn_local;
use railmask_protocol::site::{ListedVocabulary, Prediction};
use railmask_protocol::{ModelInfo, VOCABULARY_PATH};
use railmask_web::inspector::Slot;
use wasm_bindgen::prelude::*;
use web_sys::Blob;

use crate::app::App;
use crate::effect::effect;
use crate::runner::Runner;
use crate::{engine, host, manual, runner};

/// For each slot, the key of the user's choice: a file's name and header, the hash of one of the site's vocabularies,
/// or the empty text for the single bytes.
const KEPT: [&str; 2] = ["railmask.vocabulary.v1", "railmask.second-vocabulary.v1"];

/// Where a vocabulary comes from.
#[derive(Clone, PartialEq)]
pub enum Supply {
    Bytes,
    Site(ListedVocabulary),
    Runner(ModelInfo),
    /// A file of the user's, with its name.
    File(String, Blob),
}

impl Supply {
    pub fn name(&self) -> &str {
        match self {
            Self::Bytes => "Single bytes",
            Self::Site(ListedVocabulary { name, .. }) | Self::File(name, _) => name,
            Self::Runner(model) => model.name.rsplit('/').next().unwrap_or_default(),
        }
    }
}

#[derive(Clone, Default)]
pub struct Loaded {
    pub supply: Option<Supply>,
    pub name: String,
    /// Its size, hash and end tokens.
    pub info: ModelInfo,
}

impl Loaded {
    pub fn new(supply: Supply, info: ModelInfo) -> Self {
        Self { name: supply.name().into(), supply: Some(supply), info }
    }
}

#[derive(Clone, Copy, Default)]
pub struct SlotState {
    /// What the user chose.
    pub choice: RwSignal<Option<Supply>>,
    /// Whether the second slot is in use.
    pub is_needed: RwSignal<bool>,
    /// What it should hold. `None` while that is not known.
    wanted: RwSignal<Option<Supply>>,
    /// The name of what is on its way into it, and how much of its file has arrived, from 0 to 1.
    pub loading: RwSignal<Option<(String, f32)>>,
    /// Why what it should hold could not be loaded.
    pub failure: RwSignal<Option<String>>,
}

/// Reads what the user chose on an earlier visit.
pub async fn restore(app: App) {
    for slot in [Slot::First, Slot::Second] {
        let kept = host::outcome(host::recall(KEPT[slot as usize])).await.unwrap_or_default();
        let listed = |hash: String| app.catalogue.get().vocabularies.into_iter().find(|listed| listed.hash == hash);
        app.slot(slot).choice.set(match kept.as_string() {
            Some(hash) if hash.is_empty() => Some(Supply::Bytes),
            Some(hash) => listed(hash).map(Supply::Site),
            None => kept
                .dyn_ref::<js_sys::Array>()
                .map(|file| Supply::File(file.get(0).as_string().unwrap_or_default(), file.get(1).unchecked_into())),
        });
    }
}

/// Takes the user's choice, and keeps it for the next visit. `None` leaves the choice to the page again.
pub fn choose(app: App, slot: Slot, choice: Option<Supply>) {
    if slot == Slot::First && app.sitting.read().is_some() {
        return app.say("A lesson uses its own vocabulary. Leave it to choose another.", None);
    }
    match &choice {
        // A file is kept once it has turned out to be a vocabulary.
        Some(Supply::File(..)) => {}
        Some(Supply::Site(listed)) => keep(app, slot, listed.hash.as_str().into()),
        Some(_) => keep(app, slot, "".into()),
        None => keep(app, slot, JsValue::NULL),
    }
    app.slot(slot).choice.set(choice);
}

fn keep(app: App, slot: Slot, choice: JsValue) {
    if app.view.get() == railmask_web::address::View::Embed {
        return;
    }
    let kept = host::keep(KEPT[slot as usize], choice);
    spawn_local(async move {
        if host::outcome(kept).await.is_err() {
            app.say("The browser has no room to keep this vocabulary, so it will be gone after a reload.", None);
        }
    });
}

/// From now on, each slot gets what it should hold.
pub fn follow(app: App) {
    for slot in [Slot::First, Slot::Second] {
        let state = app.slot(slot);
        let should_hold = Memo::new(move |_| if slot == Slot::First { first(app) } else { second(app) });
        effect(move || {
            let wanted = should_hold.get();
            untrack(|| {
                state.wanted.set(wanted);
                retry(app, slot);
            });
        });
    }
}

fn first(app: App) -> Option<Supply> {
    let (listed, sitting) = (&app.catalogue.read().vocabularies, app.sitting.read());
    let find =
        |is_it: &dyn Fn(&ListedVocabulary) -> bool| listed.iter().find(|it| is_it(it)).cloned().map(Supply::Site);
    let with_hash = |hash: &str| find(&|listed| listed.hash == hash);
    let (choice, of_runner) = (app.slot(Slot::First).choice.get(), app.runner_vocabulary.get());
    let of_site = || listed.first().cloned().map(Supply::Site);
    let bytes = || (*app.runner.read() == Runner::Absent).then_some(Supply::Bytes);
    let Some(sitting) = &*sitting else {
        let of_path = app.branch(|branch| with_hash(&branch.trace.header.model.vocabulary_hash));
        let before = app.slot(Slot::First).wanted.get_untracked().filter(|before| matches!(before, Supply::Site(_)));
        return choice.or(of_runner).or(of_path).or(before).or_else(of_site).or_else(bytes).filter(|_| app.ready.get());
    };
    let needed = sitting.needed_vocabulary.as_deref();
    let needed = needed.and_then(|needed| find(&|listed| listed.name == needed).or_else(|| with_hash(needed)));
    needed.or(of_runner).or_else(of_site).or_else(|| bytes().map(|bytes| choice.unwrap_or(bytes)))
}

fn second(app: App) -> Option<Supply> {
    let (state, first) = (app.slot(Slot::Second), app.slot(Slot::First).wanted.get()?);
    let is_asked_about =
        app.sitting.read().as_ref().and_then(|it| it.current()?.predict.clone()) == Some(Prediction::FewerTokens);
    let other = app.catalogue.get().vocabularies.into_iter().map(Supply::Site).find(|listed| *listed != first);
    let wanted = state.choice.get().filter(|_| !is_asked_about).or(other).unwrap_or(Supply::Bytes);
    (state.is_needed.get() || is_asked_about).then_some(wanted)
}

/// Whether a slot holds what it should, so that what is computed with it will still be true in a moment.
pub fn is_settled(app: App, slot: Slot) -> bool {
    let wanted = app.slot(slot).wanted.read();
    wanted.is_some() && *wanted == app.loaded(slot).read().supply && app.slot(slot).loading.read().is_none()
}

/// Loads what a slot should hold, unless it does.
pub fn retry(app: App, slot: Slot) {
    let state = app.slot(slot);
    state.failure.set(None);
    let Some(supply) = state.wanted.get().filter(|_| !is_settled(app, slot)) else { return state.loading.set(None) };
    let is_fetched = matches!(supply, Supply::Site(_) | Supply::Runner(_));
    state.loading.set(Some((supply.name().into(), if is_fetched { 0.0 } else { 1.0 })));
    spawn_local(async move {
        let is_wanted = || state.wanted.read().as_ref() == Some(&supply);
        let name = supply.name().to_owned();
        let progress = move |arrived| {
            state.loading.write().iter_mut().filter(|loading| loading.0 == name).for_each(|loading| loading.1 = arrived)
        };
        let (file, ends) = match &supply {
            Supply::Bytes => (Ok(None), &[][..]),
            Supply::File(_, file) => (Ok(Some(file.clone())), &[][..]),
            Supply::Site(it) => {
                (host::fetch_file(&it.file(), it.bytes, None, progress).await.map(Some), &it.end_tokens[..])
            }
            Supply::Runner(it) if app.is_standalone.get() => (Ok(host::model::file()), &it.end_tokens[..]),
            Supply::Runner(it) => {
                (host::fetch_file(VOCABULARY_PATH, 0, runner::key(), progress).await.map(Some), &it.end_tokens[..])
            }
        };
        let loaded = match file {
            _ if !is_wanted() => return,
            Ok(file) => engine::load_vocabulary(slot, file, ends).await,
            Err(cause) => Err(cause),
        };
        if is_wanted() {
            state.loading.set(None);
        }
        match loaded {
            Ok((info, header)) => arrive(app, slot, Loaded::new(supply, info), &header),
            Err(cause) if is_wanted() => refuse(app, slot, &supply, &cause),
            Err(_) => {}
        }
    });
}

/// `header` is the part of its file that matters.
fn arrive(app: App, slot: Slot, loaded: Loaded, header: &JsValue) {
    if let Some(Supply::File(name, _)) = &loaded.supply {
        keep(app, slot, js_sys::Array::of2(&name.into(), header).into());
    }
    let before = app.vocabulary.read().info.vocabulary_hash.clone();
    let is_chosen = loaded.supply == *app.slot(slot).choice.read();
    app.loaded(slot).set(loaded);
    // A path that came with a vocabulary of its own stays as it is until the user asks.
    if slot == Slot::First && is_chosen && app.branch(|branch| branch.trace.header.model.vocabulary_hash == before) {
        manual::retokenize(app);
    }
}

fn refuse(app: App, slot: Slot, supply: &Supply, cause: &str) {
    let (state, name) = (app.slot(slot), supply.name());
    if matches!(supply, Supply::File(..)) {
        app.fail(format!("{name} cannot be used as a vocabulary: {cause}."));
        state.choice.set(app.loaded(slot).get().supply.filter(|before| matches!(before, Supply::File(..))));
    } else {
        state.failure.set(Some(format!("The vocabulary of {name} could not be loaded: {cause}.")));
    }
}
