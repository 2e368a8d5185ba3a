//! Taking a lesson: which step is open, what it puts in the playground, and how the learner has done.
//!
//! The learner's own work is set aside meanwhile. Each step sets the playground up afresh, so any step can be linked
//! to.

use std::sync::Arc;

use leptos::prelude::*;
use leptos::task::spawn_local;
use railmask_protocol::site::{Example, Lesson, LessonStep, ListedLesson, Prediction, Stage};
use railmask_protocol::{Bytes, Header, Trace};
use railmask_web::address::lesson_fragment;
use railmask_web::inspector::{Extend, Extension, Output, Rules, Scene};
use railmask_web::paths::{Branch, Origin, by_hand};
use railmask_web::setup::{Setup, spread_out};
use railmask_web::text::sentence;

use crate::app::App;
use crate::{engine, host, keeping, runs, site};

const FINISHED: &str = "railmask.lessons.v1";

/// A lesson that is being taken.
#[derive(Clone)]
pub struct Sitting {
    pub id: String,
    pub lesson: Arc<Lesson>,
    /// The open step. One past the last is the summary.
    pub step: usize,
    /// What the open step put in the playground, once it is there.
    pub staged: Option<Arc<Staged>>,
    /// For each step: whether the first answer was right, or the goal reached.
    pub results: Vec<Option<bool>>,
    /// Whether the open step has been answered since it was set up.
    pub answered: bool,
}

/// The playground as a step set it up. Predictions are about this, whatever the learner does to the real one.
pub struct Staged {
    pub rules: Rules,
    pub branch: Branch,
    /// The selected step of the path.
    pub at: usize,
}

impl Sitting {
    pub fn current(&self) -> Option<&LessonStep> {
        self.lesson.steps.get(self.step)
    }

    /// While a prediction is open, the number of tokens that can be shown without giving it away.
    pub fn shown_tokens(&self) -> Option<usize> {
        match self.current()?.predict.as_ref().filter(|_| !self.answered)? {
            Prediction::TokenCount | Prediction::FewerTokens => Some(0),
            _ => Some(self.staged.as_ref().map_or(0, |staged| staged.at)),
        }
    }
}

pub async fn start(app: App, id: String, step: usize) {
    if app.sitting.read().as_ref().is_none_or(|sitting| sitting.id != id) {
        let Some(lesson) = site::lesson(app, &id).await else { return };
        runs::stop(app);
        keeping::set_aside(app);
        let results = vec![None; lesson.steps.len()];
        app.sitting.set(Some(Sitting { id, lesson: Arc::new(lesson), step, staged: None, results, answered: false }));
    }
    go(app, step).await;
}

/// Opens a step, or sets the open one up again.
pub fn go_to(app: App, step: usize) {
    spawn_local(go(app, step));
}

async fn go(app: App, step: usize) {
    let Some(Sitting { id, lesson, results, .. }) = app.sitting.get() else { return };
    let step = step.min(lesson.steps.len());
    if step == lesson.steps.len() && results.iter().all(Option::is_some) && !is_finished(&id) {
        host::set_local(FINISHED, &format!("{} {id}", host::local(FINISHED).unwrap_or_default()));
    }
    host::rewrite_address(app.view.get(), &lesson_fragment(&id, step));
    change(app, |sitting| (sitting.step, sitting.staged, sitting.answered) = (step, None, false));
    // The summary leaves the last step's playground as it is, unless a link led straight to it.
    if step == lesson.steps.len() && app.branch(|branch| branch.id != 0) {
        return;
    }
    let shown = step.min(lesson.steps.len().saturating_sub(1));
    let Some(stage) = lesson.stage(shown) else { return };
    let path = path_of(app, stage).await;
    if app.sitting.read().as_ref().is_none_or(|sitting| sitting.id != id || sitting.step != step) {
        return;
    }
    match path {
        Ok((origin, trace)) => set_up(app, &lesson.steps[shown], origin, trace),
        Err(cause) => app.fail(format!("This step could not be set up. {}", sentence(&cause))),
    }
}

async fn path_of(app: App, stage: &Stage) -> Result<(Origin, Trace), String> {
    let file = stage.example.as_deref().map(Example::file).or(stage.trace.as_deref().map(ListedLesson::beside));
    let recorded = match file {
        Some(file) => Some(site::trace(&file).await?),
        None => None,
    };
    let mut request = stage.request(recorded.as_ref().map(|trace| &trace.header.request));
    if let Some(trace) = recorded.filter(|_| stage.text.is_none()) {
        return Ok((Origin::Recorded, trace));
    }
    spread_out(&mut request);
    let text = Extension::Text(Bytes(stage.text.clone().unwrap_or_default().into()));
    let tokens = engine::answer(Extend(Scene { rules: Rules::default(), output: Output::default() }, text)).await?;
    let header = Header { model: app.vocabulary.get().info, request, ..Header::default() };
    Ok((Origin::Manual, Trace { steps: tokens.into_iter().map(by_hand).collect(), ..Trace::new(header) }))
}

fn set_up(app: App, step: &LessonStep, origin: Origin, trace: Trace) {
    let rules = Rules::of(&trace.header);
    let at = (origin == Origin::Recorded).then(|| step.at.unwrap_or(1).saturating_sub(1));
    runs::stop(app);
    app.notice.set(None);
    app.setup.set(Setup { request: trace.header.request.clone(), ..Setup::default() });
    app.paths.write().take();
    let id = app.paths.write().add(origin, None, trace);
    app.select(id, at);
    app.tab.set(step.tab.unwrap_or_default());
    let staged = Staged { rules, branch: app.branch(Clone::clone), at: at.unwrap_or(usize::MAX) };
    change(app, |sitting| sitting.staged = Some(Arc::new(staged)));
}

/// Notes the answer to the open step.
pub fn answer(app: App, right: bool) {
    change(app, |sitting| {
        sitting.answered = true;
        sitting.results.get_mut(sitting.step).map(|result| result.get_or_insert(right));
    });
}

fn change(app: App, change: impl FnOnce(&mut Sitting)) {
    app.sitting.write().as_mut().map(change);
}

/// Ends the lesson, if there is one, and brings the learner's own work back.
pub fn leave(app: App) {
    if app.sitting.read().is_some() {
        runs::stop(app);
        app.sitting.set(None);
        keeping::bring_back(app);
        host::rewrite_address(app.view.get(), "");
    }
}

/// Whether every step of this lesson was once answered in this browser.
pub fn is_finished(id: &str) -> bool {
    host::local(FINISHED).is_some_and(|ids| ids.split(' ').any(|finished| finished == id))
}
