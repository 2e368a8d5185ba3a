//! The state of the page, and what follows from it.
//!
//! Probabilities come from the selected branch's trace, and never change. Masks, reasons and counters come from the
//! engine, for the constraint as it stands in the editor, so an edit shows at once what it does to the path.

use leptos::prelude::*;
use railmask_engine::Location;
use railmask_protocol::site::{Catalogue, Tab};
use railmask_protocol::{Header, Launch, Request, Step, Trace};
use railmask_web::address::View;
use railmask_web::history::{Change, Direction, History};
use railmask_web::inspector::{Check, Compile, Inspect, Reason, Rules, Scene, Slot};
use railmask_web::paths::{Branch, BranchId, Origin, Paths};
use railmask_web::setup::Setup;

use crate::documents::Document;
use crate::effect::effect;
use crate::engine::{self, Watch};
use crate::lesson::Sitting;
use crate::runner::Runner;
use crate::runs::{self, Run, RunState};
use crate::vocabulary::{Loaded, SlotState, Supply};

/// There is one, and it lives as long as the page.
pub type App = &'static State;

/// What the user and the runner change.
#[derive(Clone, Copy, Default)]
pub struct Signals {
    pub document: RwSignal<Document>,
    /// The open document's.
    pub history: RwSignal<History>,
    pub setup: RwSignal<Setup>,
    /// The settings whose boxes hold no value of theirs: the key, the text, and what is wrong.
    pub mistyped: RwSignal<Vec<(&'static str, String, String)>>,
    pub paths: RwSignal<Paths>,
    pub selected: RwSignal<BranchId>,
    /// The selected step. `None` follows the path as it grows.
    pub step: RwSignal<Option<usize>>,
    /// Which tools are offered.
    pub mode: RwSignal<Origin>,
    pub runs: RwSignal<Vec<Run>>,
    pub runner: RwSignal<Runner>,
    /// Whether the runner is connected and has stopped answering.
    pub is_silent: RwSignal<bool>,
    /// No runner served the page, so it may run a model itself.
    pub is_standalone: RwSignal<bool>,
    pub launch: RwSignal<Launch>,
    /// The vocabulary that all is computed with.
    pub vocabulary: RwSignal<Loaded>,
    /// The one that it is compared with. It has no hash until it is first needed.
    pub second_vocabulary: RwSignal<Loaded>,
    slots: [SlotState; 2],
    /// That of the runner's model. It stays while the runner is away.
    pub runner_vocabulary: RwSignal<Option<Supply>>,
    pub catalogue: RwSignal<Catalogue>,
    pub view: RwSignal<View>,
    pub tab: RwSignal<Tab>,
    /// The lesson that is being taken.
    pub sitting: RwSignal<Option<Sitting>>,
    pub notice: RwSignal<Option<Notice>>,
    /// The keyword under the pointer's reason.
    pub pointed: RwSignal<Option<Location>>,
    /// A place in the source to put the caret at.
    pub revealed: RwSignal<Option<Location>>,
    /// The id in an API reply's link, until the runner can be asked for it.
    pub linked_request: RwSignal<Option<String>>,
    /// Whether the kept work has been read.
    pub ready: RwSignal<bool>,
}

pub struct State {
    signals: Signals,
    pub vocabulary_hash: Memo<String>,
    /// The constraint in the editor.
    pub rules: Memo<Rules>,
    pub compiled: Watch<Compile>,
    /// The last constraint that compiled.
    pub accepted: Memo<Option<Rules>>,
    /// The index of the selected step. One past the last token stands for "what comes next".
    pub cursor: Memo<usize>,
    /// The selected step, if a token was taken there.
    pub current: Memo<Option<Step>>,
    /// The output before the selected step.
    pub scene: Memo<Option<Scene>>,
    pub verdict: Watch<Check>,
    /// The step at which the path leaves the constraint.
    pub failure: Memo<Option<(usize, Reason)>>,
    pub inspection: Watch<Inspect>,
    /// Whether the selected path's masks were those of another constraint than the editor's.
    pub edited: Memo<bool>,
    /// How much of the path can be shown, while a lesson waits for a prediction.
    pub shown_tokens: Memo<Option<usize>>,
}

impl std::ops::Deref for State {
    type Target = Signals;

    fn deref(&self) -> &Signals {
        &self.signals
    }
}

/// A message above the page.
#[derive(Clone)]
pub struct Notice {
    pub text: String,
    pub error: bool,
    pub offer: Option<Offer>,
}

/// What a notice offers to do.
#[derive(Clone, Copy)]
pub struct Offer(pub &'static str, pub fn(App));

impl Signals {
    /// Looks at the selected branch. While there is none, that is an empty manual path.
    pub fn branch<T>(&self, look: impl FnOnce(&Branch) -> T) -> T {
        match self.paths.read().get(self.selected.get()) {
            Some(branch) => look(branch),
            None => look(&Branch::new(0, Origin::Manual, None, Trace::new(Header::default()))),
        }
    }

    /// The selected path, to be saved or linked. A manual one belongs to whatever is in the editor.
    pub fn selected_trace(&self) -> Trace {
        let (origin, mut trace) = self.branch(|branch| (branch.origin, branch.trace.clone()));
        if origin == Origin::Manual {
            trace.header.request = self.request(Clone::clone);
        }
        trace
    }

    pub fn loaded(&self, slot: Slot) -> RwSignal<Loaded> {
        [self.vocabulary, self.second_vocabulary][slot as usize]
    }

    pub fn slot(&self, slot: Slot) -> SlotState {
        self.slots[slot as usize]
    }

    pub fn request<T>(&self, look: impl FnOnce(&Request) -> T) -> T {
        look(&self.setup.read().request)
    }

    pub fn edit(&self, change: impl FnOnce(&mut Request)) {
        change(&mut self.setup.write().request);
    }

    pub fn run_state(&self, id: BranchId) -> Option<RunState> {
        self.runs.read().iter().find(|run| run.branch == Some(id)).map(|run| run.state)
    }

    pub fn select(&self, id: BranchId, step: Option<usize>) {
        self.selected.set(id);
        self.step.set(step);
        self.mode.set(self.branch(|branch| branch.origin));
    }

    pub fn say(&self, text: impl Into<String>, offer: Option<Offer>) {
        self.notice.set(Some(Notice { text: text.into(), error: false, offer }));
    }

    pub fn fail(&self, text: impl Into<String>) {
        self.notice.set(Some(Notice { text: text.into(), error: true, offer: None }));
    }

    /// Makes a change that can be undone. `name` says what it does, as in "remove the test".
    pub fn act(&self, name: impl Into<String>, change: Change) {
        self.notice.set(None);
        self.history.write().act(name.into(), change, &mut self.setup.write(), &mut self.paths.write());
    }

    /// The same for a change that takes something away. A notice says so, and offers it back.
    pub fn act_and_say(&self, name: impl Into<String>, announcement: impl Into<String>, change: Change) {
        self.act(name, change);
        self.say(announcement, Some(Offer("Undo", |app| app.go(Direction::Undo))));
    }
}

impl State {
    pub fn start() -> App {
        let signals: &'static Signals = Box::leak(Box::default());
        engine::start(|bytes| match bytes {
            Ok(info) => signals.vocabulary.set(Loaded::new(Supply::Bytes, info)),
            Err(cause) => signals.fail(railmask_web::text::sentence(&cause)),
        });
        let vocabulary_hash = Memo::new(|_| signals.vocabulary.read().info.vocabulary_hash.clone());

        let rules = Memo::new(|_| {
            signals.branch(|branch| signals.request(|request| Rules::beside(request, &branch.trace.header)))
        });
        effect(move || rules.with(|_| engine::hurry()));
        let compiled = Watch::new(vocabulary_hash, move || signals.ready.get().then(|| Compile(rules.get())));
        let accepted = Memo::new(move |before: Option<&Option<Rules>>| {
            let now = compiled.with(|Compile(rules), outcome| outcome.is_ok().then(|| rules.clone()));
            now.flatten().or_else(|| before?.clone())
        });
        let edited = Memo::new(move |_| {
            signals.branch(|branch| {
                branch.origin != Origin::Manual
                    && accepted.read().as_ref().is_some_and(|now| *now != Rules::of(&branch.trace.header))
            })
        });

        let cursor = Memo::new(|_| {
            signals.branch(|branch| {
                let waiting = branch.origin == Origin::Manual || signals.run_state(branch.id) == Some(RunState::Paused);
                let last = branch.trace.steps.len().saturating_sub(usize::from(!waiting));
                signals.step.get().unwrap_or(last).min(branch.tip())
            })
        });
        let current = Memo::new(move |_| signals.branch(|branch| branch.trace.steps.get(cursor.get()).cloned()));
        let scene_before =
            move |step| Some(Scene { rules: accepted.get()?, output: signals.branch(|branch| branch.output(step)) });
        let scene = Memo::new(move |_| scene_before(cursor.get()));

        let verdict = Watch::new(vocabulary_hash, move || {
            Some(Check {
                scene: scene_before(usize::MAX)?,
                find_forced: signals.branch(|branch| branch.origin == Origin::Manual),
            })
        });
        let failure = Memo::new(move |_| {
            let reason = verdict.with(|_, verdict| verdict.failure.clone())??;
            Some((signals.branch(|branch| branch.step_at(reason.offset)), reason))
        });
        let inspection = Watch::new(vocabulary_hash, move || {
            let step = current.read();
            let odds = step.iter().flat_map(|step| &step.odds);
            let tokens = odds.flat_map(|odds| odds.before.iter().chain(&odds.after)).map(|candidate| &candidate.token);
            let tokens = tokens.chain(step.iter().map(|step| &step.token));
            Some(Inspect {
                scene: scene.get()?,
                probes: signals.branch(|branch| tokens.map(|token| branch.probe(token)).collect()),
            })
        });

        let shown_tokens = Memo::new(|_| signals.sitting.read().as_ref()?.shown_tokens());

        let signals = *signals;
        Box::leak(Box::new(Self {
            signals,
            vocabulary_hash,
            rules,
            compiled,
            accepted,
            cursor,
            current,
            scene,
            verdict,
            failure,
            inspection,
            edited,
            shown_tokens,
        }))
    }

    /// Undoes or redoes one action.
    pub fn go(&'static self, direction: Direction) {
        self.notice.set(None);
        let restored = self.history.write().go(direction, &mut self.setup.write(), &mut self.paths.write());
        runs::stop_orphans(self);
        let newest =
            || self.paths.read().newest().filter(|_| self.selected.get() != 0 && self.branch(|branch| branch.id == 0));
        if let Some(id) = restored.or_else(newest) {
            self.select(id, None);
        }
    }

    /// Moves the selection, unless a lesson's question is about the selected step.
    pub fn step_by(&self, steps: isize) {
        if self.shown_tokens.get().is_some() {
            return;
        }
        self.step.set(Some(self.cursor.get().saturating_add_signed(steps).min(self.branch(Branch::tip))));
    }

    /// Whether the editor's request is what the page shows, and can be run.
    pub fn is_runnable(&self) -> bool {
        !self.is_broken() && self.mistyped.read().is_empty()
    }

    /// Whether the text in the editor is known not to compile.
    pub fn is_broken(&self) -> bool {
        self.compiled.error().is_some() || self.compiled.with(|_, outcome| outcome.is_err()) == Some(true)
    }
}
