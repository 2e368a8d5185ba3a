//! Paths that the runner's model makes: live runs, forks and replays.

use std::cell::Cell;

use leptos::prelude::*;
use railmask_engine::TokenId;
use railmask_protocol::{ClientMessage, End, FinishReason, Header, Request, RunId, ServerMessage, Token, Trace};
use railmask_web::paths::{Branch, BranchId, Link, Origin, Paths};
use railmask_web::setup::{Setup, spread_out};
use railmask_web::text::sentence;

use crate::app::App;
use crate::{documents, manual, runner};

/// One unfinished run.
#[derive(Clone, Copy)]
pub struct Run {
    /// Its number on the websocket. None is used twice, so a late message never reaches another branch.
    id: RunId,
    /// A replay has no branch until it has been accepted.
    pub branch: Option<BranchId>,
    pub state: RunState,
    /// Whether the last command was to go on. A pause that is reported after that is an earlier command's.
    is_resumed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunState {
    /// Asked for, and not yet accepted. If it is refused, the selection goes back to this branch.
    Starting(BranchId),
    Running,
    Paused,
}

thread_local! {
    static LAST_ID: Cell<RunId> = const { Cell::new(0) };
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

/// Whether the selected path is a live one of this model that was stopped or cut off.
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
        Some(RunState::Paused) if single_step => command(app, false, |run| ClientMessage::Step { run }),
        Some(RunState::Paused) => command(app, true, |run| ClientMessage::Resume { run }),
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
        command(app, false, |run| ClientMessage::Force { run, token: token.id });
    } else {
        fork(app, Some(token.id));
    }
}

pub fn pause(app: App) {
    command(app, false, |run| ClientMessage::Pause { run });
}

/// Sends a command to the selected path's run.
fn command(app: App, resumes: bool, message: impl FnOnce(RunId) -> ClientMessage) {
    if let Some(run) = app.runs.write().iter_mut().find(|run| run.branch == Some(app.selected.get())) {
        run.is_resumed = resumes;
        run.state = if resumes { RunState::Running } else { run.state };
        runner::send(&message(run.id));
    }
}

/// Stops every run.
pub fn stop(app: App) {
    app.runs.read().iter().for_each(|run| runner::send(&ClientMessage::Cancel { run: run.id }));
}

/// Stops every run, and waits for none: their document is being closed.
pub fn abandon(app: App) {
    stop(app);
    let end = End { reason: FinishReason::Cancelled, steered: false, fault: None, timings: Default::default() };
    app.runs.get().into_iter().for_each(|run| finish(app, run, Some(end.clone())));
}

/// Stops the runs whose branches have been removed.
pub fn stop_orphans(app: App) {
    let is_orphan = |run: &mut Run| run.branch.is_some_and(|id| app.paths.read().get(id).is_none());
    app.runs.write().extract_if(.., is_orphan).for_each(|run| runner::send(&ClientMessage::Cancel { run: run.id }));
}

fn add(app: App, branch: Option<BranchId>) -> RunId {
    LAST_ID.set(LAST_ID.get() + 1);
    app.notice.update(|notice| drop(notice.take_if(|notice| notice.error)));
    let state = RunState::Starting(app.selected.get());
    app.runs.write().push(Run { id: LAST_ID.get(), branch, state, is_resumed: false });
    LAST_ID.get()
}

/// Asks the runner to recompute the trace of an output. Once it has agreed, that opens as a document.
pub fn replay(app: App, message: impl FnOnce(RunId) -> ClientMessage) {
    runner::send(&message(add(app, None)));
}

fn start(app: App, branch: BranchId, FirstStep { token, single_step }: FirstStep) {
    let Some((request, prefix)) = app.paths.write().get_mut(branch).map(|branch| {
        branch.trace.end = None;
        (Box::new(branch.trace.header.request.clone()), branch.output(usize::MAX).ids)
    }) else {
        return;
    };
    let run = add(app, Some(branch));
    runner::send(&ClientMessage::Start { run, request, prefix, token, paused: single_step, trace: true });
    if single_step {
        runner::send(&ClientMessage::Step { run });
    }
}

/// Takes in what the runner says about a run.
pub fn receive(app: App, message: ServerMessage) {
    let find = |id| app.runs.read().iter().find(|run| run.id == id).copied();
    let pause = |id, holds: fn(&Run) -> bool| {
        app.runs
            .write()
            .iter_mut()
            .filter(|run| run.id == id && holds(run))
            .for_each(|run| run.state = RunState::Paused);
    };
    match message {
        ServerMessage::Hello { .. } => {}
        ServerMessage::Started { run, header } => find(run).map_or((), |run| begin(app, run, *header)),
        ServerMessage::Step { run, step, .. } => {
            if let Some(branch) = app.paths.write().get_mut(find(run).and_then(|run| run.branch).unwrap_or_default()) {
                branch.trace.steps.push(step);
            }
        }
        ServerMessage::Paused { run, .. } => pause(run, |run| !run.is_resumed),
        ServerMessage::Finished { run, end } => find(run).map_or((), |run| finish(app, run, Some(end))),
        ServerMessage::Error { run, fault } => {
            app.fail(sentence(&fault.message));
            match run.and_then(find) {
                Some(run @ Run { state: RunState::Starting(_), .. }) => finish(app, run, None),
                run => run.map_or((), |run| pause(run.id, |run| run.is_resumed)),
            }
        }
    }
}

fn begin(app: App, mut run: Run, mut header: Header) {
    app.runs.write().retain(|other| other.id != run.id);
    match run.branch {
        Some(id) => app.paths.write().get_mut(id).map_or((), |branch| branch.begin(header)),
        None => {
            spread_out(&mut header.request);
            let (mut setup, mut paths) = (Setup::default(), Paths::default());
            let name = if header.report.is_some() { "Another server's reply" } else { "A request to the runner" };
            setup.adopt(header.request.clone());
            run.branch = Some(paths.add(Origin::Recorded, None, Trace::new(header)));
            documents::create(app, name, true, setup, paths, None);
        }
    }
    app.runs.write().push(Run { state: RunState::Running, ..run });
}

/// Ends a run. Without an end, it was cut off.
pub fn finish(app: App, run: Run, end: Option<End>) {
    app.runs.write().retain(|other| other.id != run.id);
    let id = run.branch.unwrap_or_default();
    if let RunState::Starting(before) = run.state {
        if let Some(fault) = end.and_then(|end| end.fault) {
            app.fail(format!("The runner refused this. {}", sentence(&fault.message)));
        }
        // A run that never began leaves no branch behind. One that was to be resumed stays as it was.
        if before != id && app.paths.write().remove(id).is_some() && app.selected.get() == id {
            app.selected.set(before);
        }
    } else if let Some(branch) = app.paths.write().get_mut(id) {
        branch.finish(end);
    }
}
