//! The threads on which guides run, so that a slow mask holds up only its own sequence.
//!
//! Nothing tells in advance how long a guide will take, and a call cannot be interrupted. So each job gets a thread to
//! itself and never waits behind another. Threads are started on demand and used again; the caller bounds their number
//! by bounding the jobs that it has running.

use std::sync::mpsc::{self, SendError, Sender};
use std::sync::{Arc, OnceLock};

use super::STACK_BYTES;

type Job = Box<dyn FnOnce() + Send>;

/// The threads that have no job, the most recently used last.
#[derive(Default)]
pub(super) struct WorkerPool {
    idle: Vec<Worker>,
}

/// The handle of one thread. Dropping it ends the thread once its job is done.
pub(super) struct Worker {
    jobs: Sender<Job>,
    /// Set by the thread itself when it starts.
    thread: Arc<OnceLock<priority::ThreadId>>,
    has_low_priority: bool,
}

impl WorkerPool {
    /// Starts `job` on an idle or a new thread. If the system has no thread to give, runs it on the caller's.
    pub fn run(&mut self, job: impl FnOnce() + Send + 'static) -> Worker {
        let worker = self.idle.pop().unwrap_or_else(Worker::spawn);
        if let Err(SendError(job)) = worker.jobs.send(Box::new(job)) {
            job();
        }
        worker
    }

    /// Takes back a worker whose job is done.
    pub fn release(&mut self, worker: Worker) {
        // A thread needs privileges to raise its priority again, so one that was lowered is not used again. Nor is
        // one that could not be started.
        if !worker.has_low_priority && worker.thread.get().is_some() {
            self.idle.push(worker);
        }
    }
}

impl Worker {
    fn spawn() -> Self {
        let ((jobs, inbox), thread) = (mpsc::channel::<Job>(), Arc::new(OnceLock::new()));
        let own_id = Arc::clone(&thread);
        // On a failure `inbox` is dropped, which `WorkerPool::run` sees when it sends.
        let _ = std::thread::Builder::new().name("guide".into()).stack_size(STACK_BYTES).spawn(move || {
            own_id.get_or_init(priority::current_thread);
            inbox.into_iter().for_each(|job| job());
        });
        Self { jobs, thread, has_low_priority: false }
    }

    /// Makes the thread yield its core to the model's threads. Those wait for each other after every operation, so one
    /// that has to share a core stalls the whole forward pass.
    pub fn lower_priority(&mut self) {
        if let Some(&thread) = self.thread.get().filter(|_| !self.has_low_priority) {
            priority::lower(thread);
            self.has_low_priority = true;
        }
    }
}

#[cfg(target_os = "linux")]
mod priority {
    pub use rustix::process::Pid as ThreadId;
    use rustix::process::{getpriority_process, setpriority_process};
    pub use rustix::thread::gettid as current_thread;

    /// At this much more niceness, a thread gets about a tenth of a core that another thread also wants.
    const ADDED_NICENESS: i32 = 10;

    /// Linux keeps a niceness for each thread. If it refuses, the thread merely keeps its share of a core.
    pub fn lower(thread: ThreadId) {
        let niceness = getpriority_process(Some(thread));
        let _ = niceness.and_then(|niceness| setpriority_process(Some(thread), niceness + ADDED_NICENESS));
    }
}

/// Elsewhere niceness belongs to the whole process, so workers keep their priority.
#[cfg(not(target_os = "linux"))]
mod priority {
    pub use std::thread::ThreadId;

    pub fn current_thread() -> ThreadId {
        std::thread::current().id()
    }

    pub fn lower(_: ThreadId) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a job that tells which thread it is on.
    fn run(pool: &mut WorkerPool) -> (Worker, priority::ThreadId) {
        let (sender, thread) = mpsc::channel();
        (pool.run(move || sender.send(priority::current_thread()).unwrap()), thread.recv().unwrap())
    }

    #[test]
    fn a_thread_is_used_again_unless_it_is_busy_or_has_a_low_priority() {
        let mut pool = WorkerPool::default();
        let ((worker, first), (_busy, second)) = (run(&mut pool), run(&mut pool));
        assert_ne!(first, second);
        pool.release(worker);
        let (mut worker, again) = run(&mut pool);
        assert_eq!(again, first);
        worker.lower_priority();
        #[cfg(target_os = "linux")]
        {
            let niceness = |thread| rustix::process::getpriority_process(Some(thread)).unwrap();
            assert_eq!(niceness(first), (niceness(second) + 10).min(19));
        }
        pool.release(worker);
        assert_ne!(run(&mut pool).1, first);
    }
}
