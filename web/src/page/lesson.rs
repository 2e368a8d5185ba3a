//! Taking a lesson: which step is open, what it puts in the playground, and how the learner has done.
//!
//! Each step is a document of its own, which is set up afresh from the lesson's file. It names the vocabulary that it
//! needs, and is not judged until that is there. So no step depends on what the page held before it.

use std::sync::Arc;

use leptos::prelude::*;
use leptos::task::spawn_local;
use railmask_protocol::site::{Example, Lesson, LessonStep, ListedLesson, Prediction, Stage};
use railmask_protocol::{Bytes, Header, Trace};
use railmask_web::address::{Target, lesson_fragment};
use railmask_web::inspector::{Extend, Extension, Output, Rules, Scene};
use railmask_web::paths::{Branch, Origin, Paths, by_hand};
use railmask_web::setup::{Setup, spread_out};
use railmask_web::text::sentence;
use serde::{Deserialize, Serialize};

use crate::app::App;
use crate::documents::{self, Ticket};
use crate::{engine, host, opening, site};

const FINISHED: &str = "railmask.lessons.v1";
/// With a lesson's id, the key under which the tab keeps its answers.
const ANSWERS: &str = "railmask.answers.v1/";

/// A lesson that is being taken.
#[derive(Clone)]
pub struct Sitting {
    pub id: String,
    pub lesson: Arc<Lesson>,
    /// The open step. One past the last is the summary.
    pub step: usize,
    /// What the open step put in the playground, once it is there.
    pub staged: Option<Arc<Staged>>,
    /// The name or the hash of the vocabulary that the open step needs, unless any model's will do.
    pub needed_vocabulary: Option<String>,
    /// For each step, its first answer.
    pub answers: Vec<Option<Answer>>,
    /// Whether the open step has been answered. A goal has to be reached anew each time that it is set up.
    pub answered: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Answer {
    /// The question, by which an answer to an earlier form of the lesson is known.
    asked: String,
    pub right: bool,
    /// The choices that were taken, or the number.
    pub given: Vec<usize>,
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
        let ticket = Ticket::new();
        let Some(lesson) = site::lesson(app, &id).await else { return opening::forget_fragment(app) };
        if !ticket.is_latest() {
            return;
        }
        let kept = host::tab_storage().and_then(|tab| tab.get_item(&format!("{ANSWERS}{id}")).ok()?);
        let mut kept: Vec<Option<Answer>> = serde_json::from_str(&kept.unwrap_or_default()).unwrap_or_default();
        kept.resize(lesson.steps.len(), None);
        let answers =
            kept.into_iter().zip(&lesson.steps).map(|(it, step)| it.filter(|it| it.asked == step.ask)).collect();
        documents::create_scratch(app, Setup::default(), Paths::default(), None);
        let lesson = Arc::new(lesson);
        app.sitting.set(Some(Sitting {
            id,
            lesson,
            step,
            staged: None,
            needed_vocabulary: None,
            answers,
            answered: false,
        }));
    }
    go(app, step).await;
}

/// Opens a step, or sets the open one up again.
pub fn go_to(app: App, step: usize) {
    spawn_local(go(app, step));
}

async fn go(app: App, step: usize) {
    let Some(Sitting { id, lesson, answers, .. }) = app.sitting.get() else { return };
    let step = step.min(lesson.steps.len());
    if step == lesson.steps.len() && answers.iter().all(Option::is_some) && !is_finished(&id) {
        host::set_local(FINISHED, &format!("{} {id}", host::local(FINISHED).unwrap_or_default()));
    }
    host::rewrite_address(app.view.get(), &lesson_fragment(&id, step));
    let answered = answers.get(step).is_some_and(|answer| answer.is_some() && lesson.steps[step].predict.is_some());
    change(app, |sitting| (sitting.step, sitting.staged, sitting.answered) = (step, None, answered));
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
        Ok((origin, trace, needed)) => set_up(app, &lesson.steps[shown], origin, trace, needed),
        Err(cause) => app.fail(format!("This step could not be set up. {}", sentence(&cause))),
    }
}

/// The stage's path, and the vocabulary that it needs.
async fn path_of(app: App, stage: &Stage) -> Result<(Origin, Trace, Option<String>), String> {
    let file = stage.example.as_deref().map(Example::file).or(stage.trace.as_deref().map(ListedLesson::beside));
    let recorded = match file {
        Some(file) => Some(site::trace(&file).await?),
        None => None,
    };
    let mut request = stage.request(recorded.as_ref().map(|trace| &trace.header.request));
    let needed = stage.vocabulary.clone().or(recorded.as_ref().map(|it| it.header.model.vocabulary_hash.clone()));
    if let Some(trace) = recorded.filter(|_| stage.text.is_none()) {
        return Ok((Origin::Recorded, trace, needed));
    }
    spread_out(&mut request);
    let text = Extension::Text(Bytes(stage.text.clone().unwrap_or_default().into()));
    let tokens = engine::answer(Extend(Scene { rules: Rules::default(), output: Output::default() }, text)).await?;
    let header = Header { model: app.vocabulary.get().info, request, ..Header::default() };
    Ok((Origin::Manual, Trace { steps: tokens.into_iter().map(by_hand).collect(), ..Trace::new(header) }, needed))
}

fn set_up(app: App, step: &LessonStep, origin: Origin, trace: Trace, needed_vocabulary: Option<String>) {
    let (rules, mut paths) = (Rules::of(&trace.header), Paths::default());
    let at = (origin == Origin::Recorded).then(|| step.at.unwrap_or(1).saturating_sub(1));
    let setup = Setup { request: trace.header.request.clone(), ..Setup::default() };
    paths.add(origin, None, trace);
    documents::create_scratch(app, setup, paths, at);
    app.tab.set(step.tab.unwrap_or_default());
    let staged = Staged { rules, branch: app.branch(Clone::clone), at: at.unwrap_or(usize::MAX) };
    change(app, |sitting| (sitting.staged, sitting.needed_vocabulary) = (Some(Arc::new(staged)), needed_vocabulary));
}

/// Notes the answer to the open step.
pub fn answer(app: App, right: bool, given: Vec<usize>) {
    change(app, |sitting| {
        let Some(asked) = sitting.current().map(|step| step.ask.clone()) else { return };
        sitting.answered = true;
        sitting.answers[sitting.step].get_or_insert(Answer { asked, right, given });
        keep_answers(sitting);
    });
}

/// Forgets the answers, and opens the first step.
pub fn start_over(app: App) {
    change(app, |sitting| {
        sitting.answers.fill(None);
        keep_answers(sitting);
    });
    go_to(app, 0);
}

fn keep_answers(Sitting { id, answers, .. }: &Sitting) {
    let answers = serde_json::to_string(answers).unwrap_or_default();
    host::tab_storage().map(|tab| tab.set_item(&format!("{ANSWERS}{id}"), &answers));
}

fn change(app: App, change: impl FnOnce(&mut Sitting)) {
    app.sitting.write().as_mut().map(change);
}

/// Ends the lesson, if there is one, as another document opens.
pub fn end(app: App) {
    if app.sitting.write().take().is_some() && matches!(Target::of(&host::fragment()), Target::Lesson(..)) {
        host::rewrite_address(app.view.get(), "");
    }
}

/// Whether every step of this lesson was once answered in this browser.
pub fn is_finished(id: &str) -> bool {
    host::local(FINISHED).is_some_and(|ids| ids.split(' ').any(|finished| finished == id))
}
