//! Paths that the runner's model makes: live runs, forks and replays.

use leptos::prelude::*;
use railmask_engine::TokenId;
use railmask_protocol::{ClientMessage, End, FinishReason, Header, Request, ServerMessage, Token, Trace};
use railmask_web::paths::{Branch, BranchId, Link, Origin};
use railmask_web::setup::spread_out;
use railmask_web::text::sentence;

use crate::app::App;
use crate::{manual, runner};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunState {
    /// Asked for, and not yet accepted. If it is refused, the selection goes back to this branch.
    Starting(BranchId),
    Running,
    Paused,
}

/// How a run begins.
#[derive(Clone, Copy, Default)]
pub struct FirstStep {
    /// The first token, in place of the sampler's.
    pub token: Option<TokenId>,
    /// Take one step and wait.
    pub single_step: bool,
}

fn header(app: App, request: Request) -> Option<Header> {
    Some(Header { model: app.runner.read().model()?.clone(), request, ..Header::default() })
}

/// Runs the editor's request from its first token.
pub fn run(app: App, first: FirstStep) {
    if let Some(header) = header(app, app.request(Clone::clone)) {
        let id = app.paths.write().add(Origin::Live, None, Trace::new(header));
        start(app, id, first);
        app.select(id, None);
    }
}

/// Runs the selected path's prompt and seed without its constraint, beside it.
pub fn run_unconstrained(app: App) {
    if let Some(header) = header(app, app.branch(Branch::unconstrained)) {
        let id =
            app.paths.write().add(Origin::Live, Some((app.selected.get(), Link::Unconstrained)), Trace::new(header));
        start(app, id, FirstStep::default());
    }
}

/// Whether the model can go on from the selected step: the tokens before it must be its own.
pub fn can_go_on(app: App) -> bool {
    app.runner.read().model().is_some_and(|model| {
        app.cursor.get() == 0 || app.branch(|branch| branch.trace.header.model.vocabulary_hash == model.vocabulary_hash)
    })
}

/// Whether the selected path is a live one that was stopped or cut off, and that the editor still describes.
pub fn can_resume(app: App) -> bool {
    app.branch(|Branch { id, origin, trace, .. }| {
        let stopped = trace.end.as_ref().is_none_or(|end| end.reason == FinishReason::Cancelled);
        let same_model = app.runner.read().model().is_some_and(|model| model.name == trace.header.model.name);
        *origin == Origin::Live && stopped && same_model && app.run_state(*id).is_none()
    })
}

/// Lets the selected path go on where it was paused, stopped or cut off.
pub fn resume(app: App, single_step: bool) {
    let run = app.selected.get();
    app.step.set(None);
    match app.run_state(run) {
        Some(RunState::Paused) if single_step => runner::send(&ClientMessage::Step { run }),
        Some(RunState::Paused) => {
            set_state(app, run, Some(RunState::Running));
            runner::send(&ClientMessage::Resume { run });
        }
        None if can_resume(app) => start(app, run, FirstStep { token: None, single_step }),
        None => self::run(app, FirstStep { token: None, single_step }),
        Some(_) => {}
    }
}

/// Lets the model go on from the selected step, in a new branch, under the editor's request.
pub fn fork(app: App, token: Option<TokenId>) {
    let Some(header) = header(app, app.request(Clone::clone)) else { return };
    let at = app.cursor.get();
    let (parent, trace) =
        app.branch(|branch| ((branch.id != 0).then_some((branch.id, Link::Fork(at))), branch.fork(at, header)));
    let id = app.paths.write().add(Origin::Live, parent, trace);
    start(app, id, FirstStep { token, single_step: false });
    app.select(id, None);
}

/// Whether a picked token of this vocabulary is followed by the model, not by hand.
pub fn picks_are_live(app: App, vocabulary: &str) -> bool {
    let same = app.runner.read().model().is_some_and(|model| model.vocabulary_hash == vocabulary);
    app.mode.get() != Origin::Manual && same && can_go_on(app)
}

/// Takes a token at the selected step.
pub fn pick(app: App, token: &Token, vocabulary: &str) {
    let run = app.selected.get();
    if !picks_are_live(app, vocabulary) {
        manual::pick(app, token, vocabulary);
    } else if app.run_state(run) == Some(RunState::Paused) && app.current.read().is_none() && !app.edited.get() {
        app.step.set(None);
        runner::send(&ClientMessage::Force { run, token: token.id });
    } else {
        fork(app, Some(token.id));
    }
}

pub fn pause(app: App) {
    runner::send(&ClientMessage::Pause { run: app.selected.get() });
}

/// Stops every run.
pub fn stop(app: App) {
    for &(run, _) in app.runs.read().iter() {
        runner::send(&ClientMessage::Cancel { run });
    }
}

/// Asks the runner to recompute the trace of an output.
pub fn replay(app: App, message: impl FnOnce(BranchId) -> ClientMessage) {
    let id = app.paths.write().add(Origin::Recorded, None, Trace::new(Header::default()));
    set_state(app, id, Some(RunState::Starting(app.selected.get())));
    runner::send(&message(id));
}

fn start(app: App, run: BranchId, FirstStep { token, single_step }: FirstStep) {
    let Some((request, prefix)) = app.paths.write().get_mut(run).map(|branch| {
        branch.trace.end = None;
        (Box::new(branch.trace.header.request.clone()), branch.output(usize::MAX).ids)
    }) else {
        return;
    };
    app.notice.update(|notice| drop(notice.take_if(|notice| notice.error)));
    set_state(app, run, Some(RunState::Starting(app.selected.get())));
    runner::send(&ClientMessage::Start { run, request, prefix, token, paused: single_step, trace: true });
    if single_step {
        runner::send(&ClientMessage::Step { run });
    }
}

fn set_state(app: App, run: BranchId, state: Option<RunState>) {
    let mut runs = app.runs.write();
    runs.retain(|(other, _)| *other != run);
    runs.extend(state.map(|state| (run, state)));
}

/// Takes in what the runner says about a run.
pub fn receive(app: App, message: ServerMessage) {
    match message {
        ServerMessage::Hello { .. } => {}
        ServerMessage::Started { run, mut header } => {
            set_state(app, run, Some(RunState::Running));
            if header.replayed {
                spread_out(&mut header.request);
            }
            if let Some(branch) = app.paths.write().get_mut(run) {
                branch.begin((*header).clone());
            }
            if header.replayed {
                app.replace_setup("Opened the request.", |setup| setup.adopt(header.request));
                app.select(run, None);
            }
        }
        ServerMessage::Step { run, step, .. } => {
            if let Some(branch) = app.paths.write().get_mut(run) {
                branch.trace.steps.push(step);
            }
        }
        ServerMessage::Paused { run, .. } => set_state(app, run, Some(RunState::Paused)),
        ServerMessage::Finished { run, end } => finish(app, run, Some(end)),
        ServerMessage::Error { fault, .. } => app.fail(sentence(&fault.message)),
    }
}

/// Ends a run. Without an end, it was cut off.
pub fn finish(app: App, run: BranchId, end: Option<End>) {
    let state = app.run_state(run);
    set_state(app, run, None);
    if let Some(RunState::Starting(before)) = state {
        if let Some(fault) = end.and_then(|end| end.fault) {
            app.fail(format!("The runner refused this: {}", fault.message));
        }
        // A run that never began leaves no branch behind. One that was to be resumed stays as it was.
        if before != run {
            app.paths.write().remove(run);
            if app.selected.get() == run {
                app.selected.set(before);
            }
        }
    } else if let Some(branch) = app.paths.write().get_mut(run) {
        branch.trace.end = end;
    }
}
