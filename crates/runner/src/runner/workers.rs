//! The threads on which guides run, so that a slow mask holds up only its own sequence.
//!
//! Nothing tells in advance how long a guide will take, and a call cannot be interrupted. So a step must not be left
//! waiting behind another. Threads are started on demand and used again; the caller bounds their number by bounding the
//! steps that it has running.
//!
//! Beside a model on the CPU, each step gets a thread at once. Beside a GPU, waking a thread takes longer than a usual
//! step. So only one for each spare core is woken, they share a queue, and they spin for a moment before they sleep.
//! If they get stuck, [`WorkerPool::unblock`] gives each of the steps behind them a thread.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, RwLock, TryLockError};
use std::thread::{self, Thread};
use std::time::Duration;

use web_time::Instant;

use super::STACK_BYTES;
use crate::lock;

/// How long a thread on a spare core looks for work before it sleeps. It spans the reading of a row of logits.
const SPIN_TIME: Duration = Duration::from_micros(300);

/// Work that has no answer, and for which no thread is added.
pub(super) type Chore = Box<dyn FnOnce() + Send>;

enum Job<T> {
    /// It gives an answer, and perhaps a chore for the end of the queue.
    Step(Box<dyn FnOnce() -> (T, Option<Chore>) + Send>),
    Chore(Chore),
}

impl<T> Job<T> {
    fn run(self) -> (Option<T>, Option<Chore>) {
        match self {
            Self::Step(step) => {
                let (answer, chore) = step();
                (Some(answer), chore)
            }
            Self::Chore(chore) => {
                chore();
                (None, None)
            }
        }
    }
}

/// Threads whose steps answer with a `T`. Dropping the pool ends them once the queue is empty.
pub(super) struct WorkerPool<T>(Arc<Shared<T>>);

struct Shared<T> {
    state: Mutex<State<T>>,
    /// The length of the queue, for threads that spin.
    queued: AtomicUsize,
    spare_cores: usize,
    answers: Sender<T>,
}

struct State<T> {
    /// Jobs start in this order, so a step may wait for the chore of an earlier one.
    queue: VecDeque<Job<T>>,
    /// The threads that are awake, or have been woken, and have no job.
    ready: usize,
    /// The most recently used is last.
    asleep: Vec<Thread>,
    /// The threads that have a job, but for those whose priority has been lowered.
    busy: Vec<priority::ThreadId>,
    is_closed: bool,
}

impl<T: Send + 'static> WorkerPool<T> {
    pub fn new(spare_cores: usize, answers: Sender<T>) -> Self {
        let state = State { queue: VecDeque::new(), ready: 0, asleep: Vec::new(), busy: Vec::new(), is_closed: false };
        Self(Arc::new(Shared { state: Mutex::new(state), queued: AtomicUsize::new(0), spare_cores, answers }))
    }

    /// Starts steps. If the system has no thread to give, they run on the caller's.
    pub fn run(&self, steps: impl IntoIterator<Item = impl FnOnce() -> (T, Option<Chore>) + Send + 'static>) {
        let mut steps: VecDeque<_> = steps.into_iter().map(|step| Job::Step(Box::new(step))).collect();
        let mut state = lock(&self.0.state);
        state.queue.append(&mut steps);
        let threads = state.queue.len().min(if self.0.spare_cores > 0 { self.0.spare_cores } else { usize::MAX });
        self.wake(state, threads);
    }

    /// Wakes threads on spare cores for steps that are about to come, so that they are awake by then.
    pub fn expect(&self, steps: usize) {
        self.wake(lock(&self.0.state), steps.min(self.0.spare_cores));
    }

    /// Sees to it that no step in the queue waits for another job to end.
    pub fn unblock(&self) {
        let state = lock(&self.0.state);
        let threads = state.queue.iter().rposition(|job| matches!(job, Job::Step(_))).map_or(0, |last| last + 1);
        self.wake(state, threads);
    }

    /// Asks again and again for a short while, if there are spare cores, or else once.
    pub fn spin<R>(&self, poll: impl FnMut() -> Option<R>) -> Option<R> {
        self.0.spin(poll)
    }

    /// Does `work` on every item, on this thread and on the spare cores. It must take a bounded time.
    #[allow(unsafe_code, reason = "scoped threads would have to be started for every batch")]
    pub fn for_each<I: Send>(&self, items: Vec<&mut I>, work: impl Fn(&mut I) + Sync) {
        let helpers = items.len().saturating_sub(1).min(self.0.spare_cores);
        if helpers == 0 {
            return items.into_iter().for_each(work);
        }
        let items = Mutex::new(items.into_iter());
        let drain = || std::iter::from_fn(|| lock(&items).next()).for_each(&work);
        // SAFETY: this only makes the lifetime longer. Helpers reach the reference only under the read lock of `loan`,
        // which takes it back under the write lock when it is dropped, before anything that `drain` borrows.
        let task = unsafe { std::mem::transmute::<&(dyn Fn() + Sync + '_), Task>(&drain) };
        let loan = Loan(Arc::new(RwLock::new(Some(task))));
        let mut state = lock(&self.0.state);
        for task in std::iter::repeat_n(Arc::clone(&loan.0), helpers) {
            let help = move || task.try_read().iter().flat_map(|task| task.iter()).for_each(|task| task());
            state.queue.push_front(Job::Chore(Box::new(help)));
        }
        self.wake(state, helpers);
        drain();
    }

    /// Has the threads that are busy now yield their cores to a model on the CPU. Its threads wait for each other after
    /// every operation, so one that has to share a core stalls the whole forward pass.
    pub fn yield_to_model(&self) {
        if self.0.spare_cores == 0 {
            lock(&self.0.state).busy.drain(..).for_each(priority::lower);
        }
    }

    /// Makes at least `threads` ready.
    fn wake(&self, mut state: MutexGuard<State<T>>, threads: usize) {
        self.0.queued.store(state.queue.len(), Ordering::Relaxed);
        let sleepers: Vec<Option<Thread>> = (state.ready..threads).map(|_| state.asleep.pop()).collect();
        state.ready += sleepers.len();
        drop(state);
        for sleeper in sleepers {
            sleeper.map_or_else(|| self.spawn(), |thread| thread.unpark());
        }
    }

    fn spawn(&self) {
        let shared = Arc::clone(&self.0);
        if thread::Builder::new().name("guide".into()).stack_size(STACK_BYTES).spawn(move || shared.work()).is_err() {
            lock(&self.0.state).ready -= 1;
            for job in std::iter::from_fn(|| lock(&self.0.state).queue.pop_front()) {
                let (answer, chore) = job.run();
                chore.into_iter().for_each(|chore| chore());
                let _ = answer.map(|answer| self.0.answers.send(answer));
            }
        }
    }
}

impl<T> Drop for WorkerPool<T> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.is_closed = true;
        state.ready += state.asleep.len();
        state.asleep.drain(..).for_each(|thread| thread.unpark());
    }
}

impl<T> Shared<T> {
    /// The life of one thread, which counts as ready from the start.
    fn work(&self) {
        let id = priority::current_thread();
        while let Some(job) = self.next_job(id) {
            let (answer, chore) = job.run();
            // The thread is free before it answers, so that it does not pass for late when the next pass starts.
            let mut state = lock(&self.state);
            state.queue.extend(chore.map(Job::Chore));
            self.queued.store(state.queue.len(), Ordering::Relaxed);
            let place = state.busy.iter().position(|&busy| busy == id);
            let has_priority = place.map(|place| state.busy.swap_remove(place)).is_some();
            state.ready += usize::from(has_priority);
            drop(state);
            let _ = answer.map(|answer| self.answers.send(answer));
            // A thread needs privileges to raise its priority again, so one that was lowered is not used again.
            if !has_priority {
                return;
            }
        }
    }

    /// Waits for a job. `None` once the pool has been dropped.
    fn next_job(&self, id: priority::ThreadId) -> Option<Job<T>> {
        loop {
            // A thread that slept on the lock would be as slow to wake as one that had not spun.
            let has_job = || (self.queued.load(Ordering::Relaxed) > 0).then(|| self.state.try_lock().ok())?;
            let spun = self.spin(|| has_job().filter(|state| !state.queue.is_empty()));
            let mut state = spun.unwrap_or_else(|| lock(&self.state));
            state.ready -= 1;
            if let Some(job) = state.queue.pop_front() {
                self.queued.store(state.queue.len(), Ordering::Relaxed);
                state.busy.push(id);
                return Some(job);
            } else if state.is_closed {
                return None;
            }
            state.asleep.push(thread::current());
            while state.asleep.iter().any(|asleep| asleep.id() == thread::current().id()) {
                drop(state);
                thread::park();
                state = lock(&self.state);
            }
        }
    }

    fn spin<R>(&self, mut poll: impl FnMut() -> Option<R>) -> Option<R> {
        let start = Instant::now();
        loop {
            let found = poll();
            if found.is_some() || self.spare_cores == 0 || start.elapsed() > SPIN_TIME {
                return found;
            }
            thread::yield_now();
        }
    }
}

type Task = &'static (dyn Fn() + Sync);

/// A borrowed task that other threads may run until this is dropped, which waits for those that are running it.
struct Loan(Arc<RwLock<Option<Task>>>);

impl Drop for Loan {
    fn drop(&mut self) {
        // The wait is for one item at most, which is shorter than sleeping on the lock and being woken.
        loop {
            match self.0.try_write() {
                Ok(mut task) => return *task = None,
                Err(TryLockError::Poisoned(poisoned)) => return *poisoned.into_inner() = None,
                Err(TryLockError::WouldBlock) => thread::yield_now(),
            }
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
    use std::sync::Barrier;
    use std::sync::mpsc::{self, Receiver};

    use super::*;

    type Pool = WorkerPool<priority::ThreadId>;

    fn pool(spare_cores: usize) -> (Pool, Receiver<priority::ThreadId>) {
        let (sender, answers) = mpsc::channel();
        (WorkerPool::new(spare_cores, sender), answers)
    }

    fn quick_step() -> (priority::ThreadId, Option<Chore>) {
        (priority::current_thread(), None)
    }

    /// Starts a step that lasts until the sender is dropped, and tells which thread it is on.
    fn start_slow_step(pool: &Pool) -> (priority::ThreadId, Sender<()>) {
        let ((started, thread), (release, released)) = (mpsc::channel(), mpsc::channel());
        pool.run([move || {
            started.send(priority::current_thread()).unwrap();
            let _ = released.recv();
            quick_step()
        }]);
        (thread.recv().unwrap(), release)
    }

    #[test]
    fn a_thread_is_used_again_unless_it_is_busy_or_has_a_low_priority() {
        let (pool, answers) = pool(0);
        let (slow, release) = start_slow_step(&pool);
        let run = || {
            pool.run([quick_step]);
            answers.recv().unwrap()
        };
        let quick = run();
        assert_ne!(quick, slow);
        pool.yield_to_model();
        #[cfg(target_os = "linux")]
        {
            let niceness = |thread| rustix::process::getpriority_process(Some(thread)).unwrap();
            assert_eq!(niceness(slow), (niceness(quick) + 10).min(19));
        }
        drop(release);
        assert_eq!([answers.recv().unwrap(), run(), run()], [slow, quick, quick]);
    }

    #[test]
    fn steps_that_are_stuck_behind_others_get_threads_of_their_own() {
        let ((pool, answers), together) = (pool(2), Arc::new(Barrier::new(9)));
        pool.run(std::iter::repeat_n(together, 9).map(|together| move || (together.wait(), quick_step()).1));
        pool.unblock();
        assert_eq!(answers.iter().take(9).collect::<std::collections::HashSet<_>>().len(), 9);
    }

    #[test]
    fn a_step_may_wait_for_the_chore_of_an_earlier_one() {
        let (pool, answers) = pool(1);
        for _ in 0..100 {
            let (done, is_done) = mpsc::channel();
            pool.run([move || (priority::current_thread(), Some(Box::new(move || done.send(()).unwrap()) as Chore))]);
            answers.recv().unwrap();
            pool.run([move || (is_done.recv().unwrap(), quick_step()).1]);
            answers.recv().unwrap();
        }
    }

    #[test]
    fn borrowed_items_are_each_worked_on_once_and_side_by_side() {
        let ((pool, _answers), together) = (pool(3), Barrier::new(4));
        let _slow = start_slow_step(&pool);
        let mut counts = [0; 8];
        for _ in 0..50 {
            pool.for_each(counts.iter_mut().collect(), |count| {
                together.wait();
                *count += 1;
            });
        }
        assert_eq!(counts, [50; 8]);
    }
}
