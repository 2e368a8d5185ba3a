//! The asynchronous runtime of the commands that run a model, and the signals that end them.

use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

use super::Failure;
use crate::runner::STACK_BYTES;

/// A Tokio runtime of two threads. They only pass tokens on, and the cores are left to the model.
pub(super) fn runtime() -> Result<Runtime, Failure> {
    let runtime = Builder::new_multi_thread().worker_threads(2).thread_stack_size(STACK_BYTES).enable_all().build();
    runtime.map_err(|error| Failure::Model(format!("cannot start threads: {error}")))
}

/// Counts Ctrl-C and requests to terminate. Until it is made, they end the process as usual.
pub(super) struct Interrupts(watch::Receiver<u32>);

impl Interrupts {
    /// Installs the signal handlers. They are in place when this returns.
    pub fn catch() -> Self {
        let (count, counted) = watch::channel(0);
        #[cfg(unix)]
        let signals = {
            use tokio::signal::unix::{SignalKind, signal};
            [SignalKind::interrupt(), SignalKind::terminate()].map(signal)
        };
        #[cfg(windows)]
        let signals = [tokio::signal::windows::ctrl_c()];
        for mut signal in signals.into_iter().flatten() {
            let count = count.clone();
            tokio::spawn(async move {
                while signal.recv().await.is_some() {
                    count.send_modify(|count| *count += 1);
                    // The third signal ends the process, since a command that is stuck writing to a full pipe never
                    // reads the count.
                    if *count.borrow() > 2 {
                        crate::model::llama::exit_at_once(130);
                    }
                }
            });
        }
        Self(counted)
    }

    /// Waits until there have been `count` signals.
    pub async fn reach(&mut self, count: u32) {
        if self.0.wait_for(|&seen| seen >= count).await.is_err() {
            std::future::pending().await
        }
    }
}
