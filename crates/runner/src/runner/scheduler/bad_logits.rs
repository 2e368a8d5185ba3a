//! What happens when the model gives NaN or infinite logits: finding the sequence at fault, and the fallback device.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

use railmask_protocol::{Fault, FaultKind};

use super::{Inbox, Scheduler, SchedulerCommand, spawn};
use crate::runner::Fallback;
use crate::runner::draft::Drafting;
use crate::runner::sequence::Sequence;
use crate::sampling::BadLogits;

/// The second scheduler, to which sequences with bad logits go.
pub(super) enum FallbackScheduler {
    None,
    Unloaded(Fallback),
    Running(Sender<SchedulerCommand>, Option<JoinHandle<()>>),
}

impl Scheduler {
    /// Finds the sequence that caused bad logits. Attention multiplies other slots' cells by zero, and zero times NaN
    /// is NaN, so one sequence can corrupt the logits of all. The KV cache is therefore wiped, and unless only one
    /// sequence can be at fault, each takes its next step alone. One that has passed its logits to a worker is no
    /// suspect.
    pub(super) fn isolate_bad_logits(&mut self, bad: &[(usize, BadLogits)], healthy: usize) {
        self.metrics.non_finite_logits.add(bad.len());
        self.slots.wipe();
        let only_suspect = !std::mem::take(&mut self.has_unchecked_cache) && healthy + 1 == self.active.len();
        match *bad {
            [(index, logits)] if only_suspect || self.active[index].isolated => {
                let sequence = self.remove(index);
                self.fall_back_or_fail(sequence, logits);
            }
            _ => self.active.iter_mut().for_each(|active| active.isolated = !active.has_logits()),
        }
    }

    /// Sends a sequence that causes bad logits to the fallback device, or fails it if there is none.
    pub(super) fn fall_back_or_fail(&mut self, mut sequence: Box<Sequence>, logits: BadLogits) {
        let (step, device) = (sequence.output_len(), &self.device);
        let what = format!("the model gave {logits} at step {} on {device}", step + 1);
        if let Some(fallback_scheduler) = self.fallback_scheduler() {
            tracing::warn!("{what}; going on with the fallback device");
            match fallback_scheduler.send(SchedulerCommand::Run(sequence)) {
                Err(mpsc::SendError(SchedulerCommand::Run(returned))) => sequence = returned,
                _ => return,
            }
        }
        let message = format!(
            "{what}; the model or the device is at fault, not the constraint\n\
             help: `railmask doctor -m MODEL --prompt-file FILE`, with this prompt in FILE, tells which"
        );
        sequence.fail(Fault { step: Some(step as u32), ..Fault::new(FaultKind::Logits, message) });
        sequence.hand_over(0);
    }

    /// The channel to the fallback scheduler, which is started if need be and loads its model on its own thread.
    fn fallback_scheduler(&mut self) -> Option<&Sender<SchedulerCommand>> {
        self.fallback_scheduler = match std::mem::replace(&mut self.fallback_scheduler, FallbackScheduler::None) {
            FallbackScheduler::Unloaded(load) => {
                let (pacing, metrics) = (self.pacing, Arc::clone(&self.metrics));
                let (sender, inbox) = Inbox::new();
                let thread = spawn(move || match load() {
                    Ok((decoder, device)) => {
                        Self::new(decoder, device, pacing, Drafting::Lookup, None, metrics, inbox).run()
                    }
                    Err(reason) => {
                        while let Ok(SchedulerCommand::Run(mut sequence)) = inbox.receiver.recv() {
                            let message = format!("the logits were not finite, and the fallback failed: {reason}");
                            sequence.fail(Fault::new(FaultKind::Logits, message));
                            sequence.hand_over(0);
                        }
                    }
                });
                FallbackScheduler::Running(sender, thread)
            }
            other => other,
        };
        if let FallbackScheduler::Running(sender, _) = &self.fallback_scheduler { Some(sender) } else { None }
    }
}
