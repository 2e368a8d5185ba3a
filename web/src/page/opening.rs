//! Examples and links: opening what an address names, and making an address for what is open.

use leptos::ev;
use leptos::prelude::*;
use leptos::task::spawn_local;
use railmask_protocol::site::{Example, Test};
use railmask_protocol::{ClientMessage, Trace};
use railmask_web::address::{Target, View};
use railmask_web::inspector::{RecordedStyle, Rules, Scene, Slot};
use railmask_web::paths::{Branch, Origin, Paths};
use railmask_web::permalink::{COMFORTABLE_LENGTH, PREFIX, Shared};
use railmask_web::setup::{Kind, Setup};

use crate::app::App;
use crate::documents::{self, Ticket};
use crate::effect::effect;
use crate::engine::Watch;
use crate::runner::Runner;
use crate::{host, lesson, runs, site, vocabulary};

/// Opens what the address names. A visitor with no work of their own gets the first example.
pub async fn start(app: App) {
    open_fragment(app).await;
    if app.document.read().id.is_empty() && app.sitting.read().is_none() {
        open_first(app).await;
    }
}

pub async fn open_first(app: App) {
    let first = app.catalogue.read().examples.first().map(|first| first.id.clone());
    if !open_example(app, first.unwrap_or_default(), None).await {
        open_blank(app);
    }
}

pub fn open_blank(app: App) {
    let mut setup = Setup::default();
    setup.switch(Kind::Schema);
    documents::create(app, "Untitled", false, setup, Paths::default(), None);
}

/// Returns `false` if it has failed.
pub async fn open_example(app: App, id: String, step: Option<usize>) -> bool {
    let Some(Example { title, tests, .. }) =
        app.catalogue.read().examples.iter().find(|listed| listed.id == id).cloned()
    else {
        app.fail(format!("This site has no example “{id}”."));
        return false;
    };
    let ticket = Ticket::new();
    match site::trace(&Example::file(&id)).await {
        _ if !ticket.is_latest() => {}
        Ok(trace) => open_trace(app, &title, trace, Some(tests), step),
        Err(cause) => {
            app.fail(format!("“{title}” could not be opened: {cause}."));
            return false;
        }
    }
    true
}

/// Opens a trace at a step, or else at its worst. Only an example comes with tests.
pub fn open_trace(app: App, name: &str, trace: Trace, tests: Option<Vec<Test>>, step: Option<usize>) {
    let (is_work, mut paths) = (tests.is_none(), Paths::default());
    let mut setup = Setup { tests: tests.unwrap_or_default(), ..Setup::default() };
    setup.adopt(trace.header.request.clone());
    let id = paths.open(trace);
    let step = step.or(paths.get(id).and_then(Branch::worst));
    documents::create(app, name, is_work, setup, paths, step);
}

/// Opens links from now on.
pub fn listen(app: App) {
    window_event_listener(ev::hashchange, move |_| spawn_local(start(app)));
    keep_recordings_whole(app);
    // The link on an API reply has to wait for the runner, and perhaps for its key. Until then it stays in the address.
    effect(move || {
        let Some(id) = app.linked_request.get() else { return };
        match app.runner.get() {
            _ if app.is_standalone.get() => {
                app.fail("This link opens a request on the runner that answered it, and there is none here.")
            }
            Runner::Connected(_) if app.ready.get() => {
                untrack(|| runs::replay(app, |run| ClientMessage::ReplayRecent { run, id }))
            }
            _ => return,
        }
        app.linked_request.set(None);
        untrack(|| forget_fragment(app));
    });
}

/// Gives the selected path the style that it was recorded under, wherever it came from. See [`RecordedStyle`].
fn keep_recordings_whole(app: App) {
    let question = move || {
        app.branch(|branch| {
            let is_recording = branch.origin != Origin::Manual
                && app.run_state(branch.id).is_none()
                && branch.trace.header.report.is_none();
            is_recording.then(|| {
                RecordedStyle(Scene { rules: Rules::of(&branch.trace.header), output: branch.output(usize::MAX) })
            })
        })
    };
    let recorded = Watch::new(app.vocabulary_hash, question);
    effect(move || {
        let answer = recorded.with(|asked, style| style.clone().filter(|_| question().as_ref() == Some(asked)));
        let Some(style) = answer.flatten() else { return };
        let (id, old) = app.branch(|branch| (branch.id, Rules::of(&branch.trace.header)));
        if app.request(|request| Rules::new(request, old.composition.clone()) == old) {
            app.edit(|request| request.style = style.clone());
        }
        if let Some(branch) = app.paths.write().get_mut(id) {
            branch.trace.header.request.style = style;
        }
    });
}

/// From here on the work is the visitor's own, and a reload must not open the link again. A frame keeps no work, so
/// there it must.
pub fn forget_fragment(app: App) {
    if app.view.get() != View::Embed {
        host::rewrite_address(app.view.get(), "");
    }
}

async fn open_fragment(app: App) {
    let fragment = host::fragment();
    let target = Target::of(&fragment);
    app.linked_request.set(None);
    if !matches!(target, Target::Lesson(..)) && app.sitting.read().is_some() {
        documents::come_back(app).await;
    }
    match target {
        Target::Nothing => return,
        Target::Request(id) => return app.linked_request.set(Some(id.into())),
        Target::Lesson(id, step) => return lesson::start(app, id.into(), step.unwrap_or(0)).await,
        Target::Permalink(payload) => open_shared(app, payload).await.unwrap_or_else(|cause| app.fail(cause)),
        Target::Example(id, step) => _ = open_example(app, id.into(), step).await,
        Target::Unknown => app.fail("This link is damaged, or a newer Railmask made it."),
    }
    if host::fragment() == fragment {
        forget_fragment(app);
    }
}

async fn open_shared(app: App, payload: &str) -> Result<(), String> {
    let json = host::text(host::decode_link(payload)).await;
    let json = json.map_err(|_| "This link is damaged: it may have been cut short when it was copied.")?;
    let Shared { name, mut setup, trace, step, model, vocabulary } = serde_json::from_str(&json)
        .map_err(|error| format!("This link is damaged, or a newer Railmask made it: {error}."))?;
    let (mut paths, request) = (Paths::default(), std::mem::take(&mut setup.request));
    setup.adopt(request);
    trace.map(|trace| paths.open(trace));
    documents::create(app, if name.is_empty() { "Shared link" } else { &name }, true, setup, paths, Some(step));
    spawn_local(compare_with_sender(app, model, vocabulary));
    Ok(())
}

/// Says so if this page has another model or vocabulary than the one that a link was made on.
async fn compare_with_sender(app: App, model: Option<String>, vocabulary: Option<(String, String)>) {
    let id = app.document.read().id.clone();
    while !vocabulary::is_settled(app, Slot::First) && app.document.read().id == id {
        host::sleep(std::time::Duration::from_millis(200)).await;
    }
    let (ours, loaded) = (app.runner.read().model().map(|model| model.name.clone()), app.vocabulary.get());
    let models = model.zip(ours).filter(|(theirs, ours)| theirs != ours);
    let models =
        models.map(|(theirs, ours)| format!("This link was made with the model {theirs}, and this runner has {ours}."));
    let vocabularies = vocabulary.filter(|(_, hash)| *hash != loaded.info.vocabulary_hash).map(|(theirs, _)| {
        format!(
            "This link was made with the vocabulary of {theirs}, and the masks here are for that of {}.",
            loaded.name
        )
    });
    let differences = Vec::from_iter(models.into_iter().chain(vocabularies));
    if !differences.is_empty() && app.document.read().id == id {
        app.say(differences.join(" "), None);
    }
}

/// The fragment of a link to the page as it stands, and whether it holds everything.
pub async fn permalink(app: App) -> Result<(String, bool), String> {
    let loaded = app.vocabulary.get();
    let mut shared = Shared {
        name: app.document.get().name,
        setup: Setup { drafts: Vec::new(), ..app.setup.get() },
        trace: Some(app.selected_trace()).filter(|trace| !trace.steps.is_empty() || trace.end.is_some()),
        step: app.cursor.get(),
        model: app.runner.read().model().map(|model| model.name.clone()),
        vocabulary: Some((loaded.name, loaded.info.vocabulary_hash)),
    };
    let mut is_whole = true;
    loop {
        let payload = host::text(host::encode_link(&serde_json::to_string(&shared).unwrap_or_default())).await?;
        if PREFIX.len() + payload.len() <= COMFORTABLE_LENGTH || !shared.drop_odds() {
            return Ok((format!("{PREFIX}{payload}"), is_whole));
        }
        is_whole = false;
    }
}
