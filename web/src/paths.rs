//! The tree of token paths.
//!
//! Each branch is a whole trace, with its own copy of the steps that it shares. So any branch can be saved, linked or
//! removed by itself, and the runner needs to remember nothing for a fork.

use railmask_protocol::{End, Fault, FaultKind, Header, Prompt, Request, Step, StepKind, Token, Trace};
use serde::{Deserialize, Serialize};

use crate::inspector::{Output, Probe};

/// A branch's number within its document. 0 is none.
pub type BranchId = u32;

/// How a path was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// By hand. It has no probabilities.
    Manual,
    /// By the model, from this page.
    Live,
    /// By a model, earlier or elsewhere.
    #[default]
    Recorded,
}

/// How a branch hangs on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    /// It shares the steps before this one.
    Fork(usize),
    /// It has the same prompt and seed, and no constraint.
    Unconstrained,
}

/// One path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    pub id: BranchId,
    pub origin: Origin,
    pub parent: Option<(BranchId, Link)>,
    pub trace: Trace,
    /// The request of a live path as the editor had it, before the runner filled in its defaults.
    #[serde(default)]
    pub asked: Option<Request>,
}

impl Branch {
    pub fn new(id: BranchId, origin: Origin, parent: Option<(BranchId, Link)>, trace: Trace) -> Self {
        let asked = (origin == Origin::Live).then(|| trace.header.request.clone());
        Self { id, origin, parent, trace, asked }
    }

    /// Ends the branch's run. The model reads another server's output only as far as that is valid, and the rest is
    /// added here.
    pub fn finish(&mut self, end: Option<End>) {
        let Trace { header, steps, .. } = &mut self.trace;
        let whole = header.report.as_mut().map(|report| std::mem::take(&mut report.tokens)).unwrap_or_default();
        steps.extend(whole.into_iter().skip(steps.len()).map(|token| Step { chosen: false, ..by_hand(token) }));
        self.trace.end = end;
    }

    /// Whether a token of this branch's vocabulary ends generation.
    pub fn ends(&self, token: &Token) -> bool {
        let header = &self.trace.header;
        header.model.end_tokens.contains(&token.id) || header.request.settings.stop_tokens.contains(&token.id)
    }

    /// Whether the last step is an end token.
    pub fn has_ended(&self) -> bool {
        self.trace.steps.last().is_some_and(|step| self.ends(&step.token))
    }

    /// Why the run failed, if it did. A fault of another server's output is a finding, and no failure of the replay.
    pub fn fault(&self) -> Option<&Fault> {
        let fault = self.trace.end.as_ref()?.fault.as_ref();
        fault.filter(|fault| fault.kind != FaultKind::Rejected || self.trace.header.report.is_none())
    }

    /// The last place that can be selected: the end token, or else the place after the last token.
    pub fn tip(&self) -> usize {
        self.trace.steps.len() - usize::from(self.has_ended())
    }

    /// What was written before a step.
    pub fn output(&self, before: usize) -> Output {
        let steps = &self.trace.steps[..before.min(self.tip())];
        Output::new(&self.trace.header.model.vocabulary_hash, steps.iter().map(|step| &step.token))
    }

    /// The whole output, as far as it is text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.output(usize::MAX).text.0).into_owned()
    }

    /// A token of this branch's vocabulary, as the engine is asked about it.
    pub fn probe(&self, token: &Token) -> Probe {
        Probe { token: token.clone(), ends: self.ends(token) }
    }

    /// The step that holds a byte of the output.
    pub fn step_at(&self, offset: usize) -> usize {
        let mut end = 0;
        let holds = |step: &Step| {
            end += step.token.bytes.0.len();
            end > offset
        };
        self.trace.steps.iter().position(holds).unwrap_or(self.tip())
    }

    /// The first of the steps where the mask removed the most.
    pub fn worst(&self) -> Option<usize> {
        let removed =
            self.trace.steps.iter().enumerate().filter_map(|(at, step)| Some((at, step.odds.as_ref()?.removed)));
        removed.filter(|&(_, removed)| removed > 0.0).reduce(|a, b| if b.1 > a.1 { b } else { a }).map(|(at, _)| at)
    }

    /// Whether this branch's probabilities hold for a run with this header too, provided that the runner makes the same
    /// prompt of it. Sampling settings do not matter: the probabilities are the model's own.
    pub fn shares_odds_with(&self, other: &Header) -> bool {
        let (ours, theirs) = (&self.trace.header.request, &other.request);
        self.origin != Origin::Manual
            && self.trace.header.model.name == other.model.name
            && (&ours.prompt, &ours.constraint, &ours.style) == (&theirs.prompt, &theirs.constraint, &theirs.style)
            && (&ours.documents, ours.settings.think) == (&theirs.documents, theirs.settings.think)
            && (theirs.settings.schema_in_prompt.is_none() || ours.shows_constraint() == theirs.shows_constraint())
    }

    /// The start of a run that goes on from the steps before `at`.
    pub fn fork(&self, at: usize, header: Header) -> Trace {
        let keep = self.shares_odds_with(&header);
        let shared = self.trace.steps[..at.min(self.tip())].iter();
        let steps = shared.map(|step| if keep { step.clone() } else { without_odds(step) }).collect();
        let prompt = if keep { self.trace.header.prompt.clone() } else { String::new() };
        Trace { steps, ..Trace::new(Header { prompt, ..header }) }
    }

    /// Takes the header with which the runner has accepted this branch's run. If the steps so far were measured after
    /// another prompt, their probabilities no longer hold.
    pub fn begin(&mut self, header: Header) {
        if header.prompt != self.trace.header.prompt {
            self.trace.steps.iter_mut().for_each(|step| *step = without_odds(step));
        }
        self.trace.header = header;
    }

    /// The same prompt and seed without the constraint.
    pub fn unconstrained(&self) -> Request {
        /// Without a constraint nothing promises an end.
        const LIMIT: u32 = 256;
        let header = &self.trace.header;
        let mut request = Request { constraint: None, documents: Default::default(), ..header.request.clone() };
        // The runner wrote the schema or the tools into this prompt, and would not do so again.
        if header.request.shows_constraint() || header.composition.calls.is_some() {
            request.prompt = Prompt::Raw(header.prompt.clone());
            request.settings.schema_in_prompt = None;
        }
        request.settings.max_tokens.get_or_insert(LIMIT);
        request
    }
}

/// A step that no model had a say in.
pub fn by_hand(token: Token) -> Step {
    Step { token, kind: StepKind::Free, chosen: true, odds: None, cut: None }
}

/// A step whose probabilities do not hold here. Who wrote its token stays known.
pub fn without_odds(step: &Step) -> Step {
    Step { chosen: step.chosen, ..by_hand(step.token.clone()) }
}

/// Whether a model wrote a token, and nothing is known of its first choice there.
pub fn is_unmeasured(step: &Step) -> bool {
    step.odds.is_none() && !step.chosen && step.kind == StepKind::Free
}

/// The word for what the constraint had to do with a step.
pub fn word_for(kind: StepKind) -> &'static str {
    match kind {
        StepKind::Free => "free",
        StepKind::Overruled => "overruled",
        StepKind::Forced => "forced",
        StepKind::Steered => "steered",
    }
}

/// A branch that was removed, and how others hung on it.
#[derive(Clone)]
pub struct Removed {
    branch: Branch,
    children: Vec<(BranchId, Link)>,
}

/// All branches, the oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Paths {
    branches: Vec<Branch>,
    last_id: BranchId,
}

impl Paths {
    pub fn get(&self, id: BranchId) -> Option<&Branch> {
        self.branches.iter().find(|branch| branch.id == id)
    }

    pub fn get_mut(&mut self, id: BranchId) -> Option<&mut Branch> {
        self.branches.iter_mut().find(|branch| branch.id == id)
    }

    pub fn newest(&self) -> Option<BranchId> {
        self.branches.last().map(|branch| branch.id)
    }

    pub fn add(&mut self, origin: Origin, parent: Option<(BranchId, Link)>, trace: Trace) -> BranchId {
        self.last_id += 1;
        self.branches.push(Branch::new(self.last_id, origin, parent, trace));
        self.last_id
    }

    /// Adds a trace from a file or a link.
    pub fn open(&mut self, trace: Trace) -> BranchId {
        let manual = trace.header.model.name.is_empty() && trace.steps.iter().all(|step| step.odds.is_none());
        self.add(if manual { Origin::Manual } else { Origin::Recorded }, None, trace)
    }

    /// Removes one branch. Those that hung on it become roots.
    pub fn remove(&mut self, id: BranchId) -> Option<Removed> {
        let branch = self.branches.remove(self.branches.iter().position(|branch| branch.id == id)?);
        let orphan = |child: &mut Branch| Some((child.id, child.parent.take_if(|(parent, _)| *parent == id)?.1));
        Some(Removed { branch, children: self.branches.iter_mut().filter_map(orphan).collect() })
    }

    /// Puts a branch back where it was, under its parent and over its children.
    pub fn restore(&mut self, Removed { mut branch, children }: Removed) {
        for (child, link) in children {
            self.get_mut(child).into_iter().for_each(|child| child.parent = Some((branch.id, link)));
        }
        branch.parent.take_if(|(parent, _)| self.get(*parent).is_none());
        self.branches.insert(self.branches.partition_point(|other| other.id < branch.id), branch);
    }

    /// The unconstrained run beside a branch.
    pub fn twin(&self, id: BranchId) -> Option<&Branch> {
        self.branches.iter().rfind(|branch| branch.parent == Some((id, Link::Unconstrained)))
    }

    /// Every branch with its depth, each under its parent, the newest root first.
    pub fn tree(&self) -> Vec<(usize, &Branch)> {
        let under = |parent| self.branches.iter().filter(move |branch| branch.parent.map(|(id, _)| id) == parent);
        let mut stack: Vec<_> = under(None).map(|root| (0, root)).collect();
        let mut rows = Vec::new();
        while let Some((depth, branch)) = stack.pop() {
            rows.push((depth, branch));
            stack.extend(under(Some(branch.id)).rev().map(|child| (depth + 1, child)));
        }
        rows
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use railmask_protocol::{Bytes, Odds};

    use super::*;

    pub(crate) fn token(text: &str) -> Token {
        Token { id: 1, bytes: Bytes(text.into()), special: false }
    }

    fn unmeasured(text: &str) -> Step {
        Step { chosen: false, ..by_hand(token(text)) }
    }

    /// A recorded branch, from each step's text and the probability removed.
    pub(crate) fn recorded(steps: &[(&str, f32)]) -> Branch {
        let step = |&(text, removed)| {
            let odds = Odds { logprob: -1.0, removed, allowed: 1, before: Vec::new(), after: Vec::new() };
            Step { odds: Some(odds), chosen: false, ..by_hand(token(text)) }
        };
        let trace = Trace { steps: steps.iter().map(step).collect(), ..Trace::new(Header::default()) };
        Branch::new(1, Origin::Recorded, None, trace)
    }

    #[test]
    fn a_fork_keeps_probabilities_only_where_they_still_hold() {
        let branch = recorded(&[("a", 0.5), ("b", 0.9), ("c", 0.9)]);
        let mut header = Header::default();
        header.request.settings.temperature = Some(0.0);
        assert_eq!(branch.fork(2, header.clone()).steps, branch.trace.steps[..2]);
        header.request.prompt = Prompt::Raw("another".into());
        assert_eq!(branch.fork(2, header).steps, [unmeasured("a"), unmeasured("b")]);
    }

    #[test]
    fn a_fork_loses_its_probabilities_if_the_runner_makes_another_prompt() {
        let mut parent = recorded(&[("a", 0.5)]);
        parent.trace.header.prompt = "then".into();
        for (prompt, expected) in [("then", parent.trace.steps.clone()), ("now", vec![unmeasured("a")])] {
            let mut fork = Branch { trace: parent.fork(1, Header::default()), ..parent.clone() };
            fork.begin(Header { prompt: prompt.into(), ..Header::default() });
            assert_eq!(fork.trace.steps, expected);
        }
    }

    #[test]
    fn steps_are_found_by_offset_and_by_what_was_removed() {
        let branch = recorded(&[("ab", 0.5), ("c", 0.9), ("d", 0.9)]);
        assert_eq!([0, 1, 2, 4].map(|offset| branch.step_at(offset)), [0, 0, 1, 3]);
        assert_eq!(branch.worst(), Some(1));
        assert_eq!(recorded(&[("a", 0.0)]).worst(), None);
    }

    #[test]
    fn branches_outlive_their_parent() {
        let mut paths = Paths::default();
        let mut add =
            |parent: Option<_>| paths.add(Origin::Live, parent.map(|id| (id, Link::Fork(0))), recorded(&[]).trace);
        assert_eq!([None, None, Some(1), Some(3), Some(1)].map(&mut add), [1, 2, 3, 4, 5]);
        let rows = |paths: &Paths| paths.tree().iter().map(|(depth, branch)| (*depth, branch.id)).collect::<Vec<_>>();
        assert_eq!(rows(&paths), [(0, 2), (0, 1), (1, 3), (2, 4), (1, 5)]);
        paths.remove(1);
        assert_eq!(rows(&paths), [(0, 5), (0, 3), (1, 4), (0, 2)]);
    }
}
