//! Scoring a value's options, with the scheduler's ordinary means.
//!
//! Where the next token would begin to decide such a value, the sequence is *suspended* and leaves its slot. Its
//! *probes* take over: sequences without a guide, each of which reads one option after the output so far. They find that
//! prefix in the slot, so they share its cache, and those that get a slot go into one batch. A probe that ends passes its
//! slot on to the next, and the last to the sequence, which goes on with the option that it picked.

use std::sync::{Arc, Mutex};

use railmask_decode::options::{Decision, OptionTree, Picked};
use railmask_engine::TokenId;
use railmask_protocol::FinishReason;

use super::{Origin, Sequence, StepError};
use crate::lock;
use crate::sampling::OddsMeter;

/// What a sequence has to do with scoring at the moment.
#[derive(Default)]
pub(super) enum Scoring {
    #[default]
    None,
    Suspended(Box<Suspension>),
    /// The sequence has its option. The step of the first token is yet to be taken, with these logits. They are kept
    /// since recurrent state could not be rewound to give them again.
    Resumed(Origin, Vec<f32>),
    Probe(Probe),
}

pub(super) struct Suspension {
    tree: OptionTree,
    /// The logits at which the sequence stopped, and what the sampler made of them.
    logits: Vec<f32>,
    sampled: (TokenId, Origin),
}

pub(super) struct Probe {
    family: Arc<Mutex<Family>>,
    /// The nodes of the tree whose logits it has yet to get, the next one last.
    nodes: Vec<usize>,
    /// The length of the prefix that all the family share.
    pub branch_point: [usize; 1],
}

/// A suspended sequence, as its probes share it.
struct Family {
    /// `None` once the last probe has ended.
    parent: Option<(Sequence, Box<Suspension>)>,
    started: usize,
    running: usize,
}

impl Sequence {
    /// Looks at what the next token would decide. True if the sequence is now suspended, and is to take no step.
    pub(super) fn suspend_for_options(&mut self, logits: &[f32], next: (TokenId, Origin)) -> Result<bool, StepError> {
        let (Some(finder), Some(guide)) = (&mut self.finder, &mut self.guide) else { return Ok(false) };
        let decision = match next {
            (token, Origin::Sampled { .. }) if self.pending.is_empty() => finder.inspect(token, false)?,
            (token, Origin::Forced) => finder.inspect(token, true)?,
            _ => Decision::None,
        };
        match decision {
            Decision::None => {}
            Decision::Certain(options) => self.options.push(options),
            Decision::Open(mut tree) => {
                let longest = tree.probes().iter().map(|probe| probe.tokens.len()).max().unwrap_or(0);
                if self.tokens.len() + longest >= self.context {
                    return Ok(false);
                }
                tree.read(OptionTree::ROOT, logits)?;
                tree.apply_budget(|tokens| guide.check_draft(tokens) == tokens.len());
                let suspension = Suspension { tree, logits: logits.to_vec(), sampled: next };
                self.scoring = Scoring::Suspended(Box::new(suspension));
            }
        }
        Ok(matches!(self.scoring, Scoring::Suspended(_)))
    }

    /// Takes the first step of an option that has just been picked.
    pub(super) fn take_kept_step(&mut self) -> Result<(), StepError> {
        match std::mem::take(&mut self.scoring) {
            Scoring::Resumed(origin, logits) if !self.is_over() => {
                self.pending.push_front(origin);
                return self.process_row(&logits);
            }
            other => self.scoring = other,
        }
        Ok(())
    }

    /// Gives a probe's next row to its family's tree. False if this is no probe.
    pub(super) fn read_as_probe(&mut self, logits: &[f32]) -> Result<bool, StepError> {
        let Scoring::Probe(Probe { family, nodes, .. }) = &mut self.scoring else { return Ok(false) };
        if let (Some((_, suspension)), Some(&node)) = (&mut lock(family).parent, nodes.last()) {
            suspension.tree.read(node, logits)?;
        }
        nodes.pop();
        if self.pending.pop_front().is_none() {
            self.ending = Some((FinishReason::Stop, None));
        }
        Ok(true)
    }

    /// Ends a sequence that [is over](Self::is_over), and returns those that go on in its place: one for its own slot,
    /// and at most one for each of `spare_slots`. They are to be admitted before any other, while their prefix is cached.
    pub fn hand_over(mut self, spare_slots: usize) -> Vec<Self> {
        let shared = match std::mem::take(&mut self.scoring) {
            Scoring::Suspended(suspension) if !self.is_over() => {
                Arc::new(Mutex::new(Family { parent: Some((self, suspension)), started: 0, running: 0 }))
            }
            Scoring::Probe(Probe { family: shared, .. }) => {
                let mut family = lock(&shared);
                family.running -= 1;
                if let Some((parent, _)) = &mut family.parent {
                    parent.forward_passes = parent.forward_passes.max(self.forward_passes);
                    self.ending.and_then(|(_, fault)| fault).into_iter().for_each(|fault| parent.fail(fault));
                }
                drop(family);
                shared
            }
            _ => {
                self.close();
                return Vec::new();
            }
        };
        let Family { parent, started, running } = &mut *lock(&shared);
        let mut probes = Vec::new();
        if let Some((parent, suspension)) = parent.as_ref().filter(|(parent, _)| !parent.is_over()) {
            let next = suspension.tree.probes()[*started..].iter().take(1 + spare_slots);
            probes.extend(next.map(|probe| parent.probe(&shared, &probe.tokens, &probe.nodes)));
        }
        (*started, *running) = (*started + probes.len(), *running + probes.len());
        match parent.take_if(|_| *running == 0) {
            Some((parent, _)) if parent.is_over() => parent.hand_over(0),
            Some((parent, suspension)) => vec![parent.resume(*suspension)],
            None => probes,
        }
    }

    /// A sequence that reads `tokens` after this one's, for the logits of `nodes`.
    fn probe(&self, family: &Arc<Mutex<Family>>, tokens: &[TokenId], nodes: &[usize]) -> Self {
        let (family, branch_point) = (Arc::clone(family), [self.tokens.len()]);
        Self {
            tokens: [&self.tokens, tokens].concat(),
            pending: std::iter::repeat_n(Origin::Forced, nodes.len() - 1).collect(),
            scoring: Scoring::Probe(Probe { family, nodes: nodes.iter().rev().copied().collect(), branch_point }),
            // With a meter, every row goes to `process_logits`.
            meter: Some(OddsMeter::new(&self.vocabulary, 0)),
            admitted: self.admitted,
            forward_passes: self.forward_passes,
            ..Self::blank(&self.prepared, &self.vocabulary, &self.metrics, self.sender.child().1)
        }
    }

    /// Queues the tokens of the option that the scores pick. If they pick none, the sampler's token stands.
    fn resume(mut self, Suspension { tree, logits, sampled }: Suspension) -> Self {
        self.options.extend(tree.probabilities());
        let (step, min_tokens) = (self.output_len(), self.prepared.request.settings.min_tokens as usize);
        let ends_early = |picked: &Picked| {
            picked.tokens.last().is_some_and(|&last| self.is_end(last)) && step + picked.tokens.len() <= min_tokens
        };
        let (mut tokens, origin) = match tree.pick(&self.sampler, step).filter(|picked| !ends_early(picked)) {
            Some(Picked { tokens, is_steered }) => (tokens, Origin::Sampled { steered: is_steered }),
            None => (vec![sampled.0], sampled.1),
        };
        // Without a budget, an option that is too long is cut like any other text.
        let room = self.prepared.limit - step;
        if tokens.get(room).is_some_and(|&token| !self.is_end(token)) {
            tokens.truncate(room);
        }
        self.pending.extend(tokens[1..].iter().map(|_| Origin::Sampled { steered: false }));
        self.tokens.extend(tokens);
        self.scoring = Scoring::Resumed(origin, logits);
        self
    }
}
