//! Examples and links: opening what an address names, and making an address for what is open.

use leptos::ev;
use leptos::prelude::*;
use leptos::task::spawn_local;
use railmask_protocol::site::{Example, Test};
use railmask_protocol::{ClientMessage, Trace};
use railmask_web::address::{Target, View};
use railmask_web::inspector::{RecordedStyle, Rules, Scene};
use railmask_web::paths::{Branch, Origin};
use railmask_web::permalink::Shared;
use railmask_web::setup::{Kind, Setup};

use crate::app::App;
use crate::effect::effect;
use crate::engine::Watch;
use crate::runner::Runner;
use crate::{host, lesson, runs, site};

/// Opens what the address names.
pub async fn start(app: App) {
    open_fragment(app).await;
    fill_if_empty(app).await;
}

/// A visitor with no work of their own gets the first example.
pub async fn fill_if_empty(app: App) {
    if *app.setup.read() != Setup::default() || app.sitting.read().is_some() {
        return;
    }
    let (complaint, first) = (app.notice.get(), app.catalogue.read().examples.first().map(|first| first.id.clone()));
    match first {
        Some(id) => open_example(app, id, None).await,
        None => app.setup.write().switch(Kind::Schema),
    }
    if complaint.is_some() {
        app.notice.set(complaint);
    }
}

pub async fn open_example(app: App, id: String, step: Option<usize>) {
    let Some(Example { title, tests, .. }) =
        app.catalogue.read().examples.iter().find(|listed| listed.id == id).cloned()
    else {
        return app.fail(format!("This site has no example “{id}”."));
    };
    match site::trace(&Example::file(&id)).await {
        Ok(trace) => {
            open_trace(app, &format!("Opened “{title}”."), trace, Some(tests));
            app.step.update(|worst| *worst = step.or(*worst));
        }
        Err(cause) => app.fail(format!("“{title}” could not be opened: {cause}.")),
    }
}

pub fn open_trace(app: App, announcement: &str, trace: Trace, tests: Option<Vec<Test>>) {
    lesson::leave(app);
    app.replace_setup(announcement, |setup| {
        setup.adopt(trace.header.request.clone());
        if let Some(tests) = tests {
            setup.tests = tests;
        }
    });
    let id = app.paths.write().open(trace);
    let worst = app.paths.read().get(id).and_then(Branch::worst);
    app.select(id, worst);
}

/// Opens links from now on.
pub fn listen(app: App) {
    window_event_listener(ev::hashchange, move |_| spawn_local(start(app)));
    keep_recordings_whole(app);
    // The link on an API reply has to wait for the runner, and perhaps for its key.
    effect(move || {
        let Some(id) = app.linked_request.get() else { return };
        match app.runner.get() {
            Runner::Connected(_) => untrack(|| runs::replay(app, |run| ClientMessage::ReplayRecent { run, id })),
            Runner::Absent => {
                app.fail("This link opens a request on the runner that answered it, and there is none here.")
            }
            _ => return,
        }
        app.linked_request.set(None);
    });
}

/// Gives the selected path the style that it was recorded under, wherever it came from. See [`RecordedStyle`].
fn keep_recordings_whole(app: App) {
    let question = move || {
        app.branch(|branch| {
            let is_recording = branch.origin != Origin::Manual && app.run_state(branch.id).is_none();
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

async fn open_fragment(app: App) {
    let fragment = host::fragment();
    let target = Target::of(&fragment);
    if !matches!(target, Target::Lesson(..)) {
        lesson::leave(app);
    }
    // From here on the work is the visitor's own, and a reload must not put the link's state back. A frame keeps no
    // work, so there it must.
    let view = app.view.get();
    host::rewrite_address(view, if view == View::Embed { &fragment } else { "" });
    match target {
        Target::Nothing => {}
        Target::Request(id) => app.linked_request.set(Some(id.into())),
        Target::Permalink(payload) => match Shared::from_payload(payload) {
            Ok(shared) => open_shared(app, shared),
            Err(cause) => app.fail(cause),
        },
        Target::Example(id, step) => open_example(app, id.into(), step).await,
        Target::Lesson(id, step) => lesson::start(app, id.into(), step.unwrap_or(0)).await,
        Target::Unknown => app.fail("This link is damaged, or a newer Railmask made it."),
    }
}

fn open_shared(app: App, Shared { setup, trace, step }: Shared) {
    app.replace_setup("Opened the link.", |old| {
        old.adopt(setup.request);
        old.tests = setup.tests;
    });
    let id = trace.map(|trace| app.paths.write().open(trace));
    app.select(id.unwrap_or_default(), Some(step));
}

/// The fragment of a link to the page as it stands, and whether it holds everything.
pub fn permalink(app: App) -> (String, bool) {
    let setup = Setup { drafts: Vec::new(), ..app.setup.get() };
    let trace = Some(app.selected_trace()).filter(|trace| !trace.steps.is_empty() || trace.end.is_some());
    Shared { setup, trace, step: app.cursor.get() }.to_fragment()
}
