//! Decides which constraint is compiled next, so that a cheap one never waits behind expensive ones.
//!
//! A source does not tell what it costs: `(\p{L}{1,20} ){1,290}` is short and slow. So the cost is measured, as in a
//! multilevel feedback queue. Every job waits, first come first served, for one of the *main lanes*, where it runs to
//! its end. While it waits it is also tried in the *express lanes*, each of which stops it after a time limit. A job
//! that finishes there leaves the queue; any other keeps its place, and has lost only those short attempts.
//!
//! An express lane takes the newest job first, so that a backlog does not delay the next arrival. That starves no job,
//! because the main lanes keep the order of arrival.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use railmask_protocol::{Fault, FaultKind};
use tokio::sync::{Semaphore, oneshot};

use super::blocking;
use crate::lock;

/// How many jobs run without a time limit at once. More would take cores from the model.
const MAIN_LANES: usize = 2;

/// The time limit of each express lane. The first is enough for nearly every schema or regex that people write.
const EXPRESS_LIMITS: [Duration; 2] = [Duration::from_millis(25), Duration::from_millis(250)];

pub(super) struct CompileQueue {
    main_lanes: Arc<Semaphore>,
    express_lanes: [Arc<ExpressLane>; EXPRESS_LIMITS.len()],
}

impl CompileQueue {
    pub fn new() -> Self {
        Self { main_lanes: Arc::new(Semaphore::new(MAIN_LANES)), express_lanes: Default::default() }
    }

    /// Runs `job` on a blocking thread, as often as it takes.
    ///
    /// The job should fail soon after its flag is set, which happens at a time limit and when this future is dropped.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl Fn(&AtomicBool) -> Result<T, Fault> + Send + Sync + 'static,
    ) -> Result<T, Fault> {
        let job = Arc::new(job);
        let mut main_lane = pin!(Arc::clone(&self.main_lanes).acquire_owned());
        for (lane, limit) in self.express_lanes.iter().zip(EXPRESS_LIMITS) {
            let permit = tokio::select! {
                biased;
                permit = &mut main_lane => return attempt(job, permit, &StopFlag::default()).await,
                permit = lane.acquire() => permit,
            };
            let stop = StopFlag::default();
            let mut running = pin!(attempt(Arc::clone(&job), permit, &stop));
            match crate::tasks::timeout(limit, &mut running).await {
                // The other lanes may have given their memory back by the time that a main one is free.
                Some(Err(fault)) if fault.kind == FaultKind::Busy => break,
                Some(result) => return result,
                None => {}
            }
            stop.set();
            if let Ok(just_in_time) = running.await {
                return Ok(just_in_time);
            }
        }
        attempt(job, main_lane.await, &StopFlag::default()).await
    }
}

/// Runs `job` once. Its thread holds the lane's `permit`, so a job that nobody waits for counts until it has stopped.
async fn attempt<T: Send + 'static>(
    job: Arc<impl Fn(&AtomicBool) -> Result<T, Fault> + Send + Sync + 'static>,
    permit: impl Send + 'static,
    stop: &StopFlag,
) -> Result<T, Fault> {
    let stop = Arc::clone(&stop.0);
    blocking(move || {
        let _permit = permit;
        job(&stop)
    })
    .await
}

/// Tells one attempt to stop. Dropping it does so too.
#[derive(Default)]
struct StopFlag(Arc<AtomicBool>);

impl StopFlag {
    fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Drop for StopFlag {
    fn drop(&mut self) {
        self.set();
    }
}

/// A lock that goes to its newest waiter.
#[derive(Default)]
struct ExpressLane {
    /// The oldest first. `None` while the lane is free.
    waiters: Mutex<Option<Vec<oneshot::Sender<ExpressPermit>>>>,
}

impl ExpressLane {
    async fn acquire(self: &Arc<Self>) -> ExpressPermit {
        let (sender, permit) = oneshot::channel();
        match &mut *lock(&self.waiters) {
            Some(waiters) => {
                waiters.retain(|waiter| !waiter.is_closed());
                waiters.push(sender);
            }
            free => {
                *free = Some(Vec::new());
                return ExpressPermit(Arc::clone(self));
            }
        }
        permit.await.expect("a waiter is removed only when it has left or is sent the permit")
    }
}

/// The right to run in an express lane. Dropping it passes the lane on.
struct ExpressPermit(Arc<ExpressLane>);

impl Drop for ExpressPermit {
    fn drop(&mut self) {
        let mut waiters = lock(&self.0.waiters);
        let newest = std::iter::from_fn(|| waiters.as_mut()?.pop()).find(|waiter| !waiter.is_closed());
        let Some(newest) = newest else {
            *waiters = None;
            return;
        };
        drop(waiters);
        // If that waiter has just left, its permit comes back and is dropped, which passes the lane on again.
        let _ = newest.send(Self(Arc::clone(&self.0)));
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use futures_util::future::join_all;
    use tokio::sync::mpsc;

    use super::*;
    use crate::runner::validate::refusal;

    /// Stands for a compile that takes until `finish` is set, however fast the machine is.
    fn heavy(finish: &Arc<AtomicBool>) -> impl Fn(&AtomicBool) -> Result<(), Fault> + Send + Sync + use<> {
        let finish = Arc::clone(finish);
        move |stop| {
            while !finish.load(Ordering::Relaxed) {
                if stop.load(Ordering::Relaxed) {
                    return Err(refusal("stopped"));
                }
                std::thread::yield_now();
            }
            Ok(())
        }
    }

    /// Puts each job into the queue, in order, by polling it once.
    fn enqueue<F: Future>(jobs: impl Iterator<Item = F>) -> Vec<std::pin::Pin<Box<F>>> {
        let mut jobs: Vec<_> = jobs.map(Box::pin).collect();
        jobs.iter_mut().for_each(|job| assert!(job.now_or_never().is_none()));
        jobs
    }

    #[tokio::test]
    async fn a_cheap_job_finishes_before_any_of_64_heavy_ones_and_those_still_finish() {
        let (queue, finish) = (CompileQueue::new(), Arc::default());
        let mut heavy_jobs = join_all(enqueue((0..64).map(|_| queue.run(heavy(&finish)))));
        let cheap_jobs = async { (queue.run(|_| Ok(7)).await, queue.run(|_| Err::<(), _>(refusal("bad"))).await) };
        tokio::select! {
            _ = &mut heavy_jobs => panic!("the heavy jobs ended early"),
            results = cheap_jobs => assert_eq!(results, (Ok(7), Err(refusal("bad")))),
        }
        finish.store(true, Ordering::Relaxed);
        assert!(heavy_jobs.await.iter().all(Result::is_ok));
    }

    #[tokio::test]
    async fn an_express_lane_goes_to_the_newest_job_that_still_waits() {
        let lane = Arc::<ExpressLane>::default();
        let first = lane.acquire().await;
        let mut waiting = enqueue((0..3).map(|_| lane.acquire()));
        waiting.pop();
        drop(first);
        assert!((&mut waiting[0]).now_or_never().is_none());
        drop(waiting.pop().unwrap().now_or_never().unwrap());
        drop(waiting.pop().unwrap().now_or_never().unwrap());
        assert!(lane.acquire().now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_job_that_finds_no_memory_in_an_express_lane_waits_for_a_main_one() {
        let (queue, finish) = (CompileQueue::new(), Arc::<AtomicBool>::default());
        let heavy_jobs = join_all(enqueue((0..MAIN_LANES).map(|_| queue.run(heavy(&finish)))));
        // Its first attempt ends the heavy jobs, and fails.
        let job = queue.run(move |_| match finish.swap(true, Ordering::Relaxed) {
            true => Ok(7),
            false => Err(Fault::new(FaultKind::Busy, "no memory")),
        });
        assert_eq!(tokio::join!(biased; job, heavy_jobs).0, Ok(7));
    }

    #[tokio::test]
    async fn a_job_is_stopped_once_nobody_waits_for_it() {
        let (queue, job) = (CompileQueue::new(), heavy(&Arc::default()));
        let (sender, mut results) = mpsc::unbounded_channel();
        drop(enqueue([queue.run(move |stop| Ok(sender.send(job(stop))))].into_iter()));
        assert_eq!(results.recv().await, Some(Err(refusal("stopped"))));
    }
}
