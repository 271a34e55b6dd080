//! Matches one consumer's jobs with its workers.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::crashes::Suspicion;
use super::job::Job;

pub(super) struct Roster {
    concurrency: usize,
    stop: CancellationToken,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Job>,
    /// Workers that have a connection and no job.
    lingering: Vec<oneshot::Sender<Job>>,
    workers: usize,
}

/// Where a job waits if every worker is busy.
pub(super) type Enqueue = fn(&mut VecDeque<Job>, Job);

impl Roster {
    pub(super) fn new(concurrency: usize, stop: CancellationToken) -> Self {
        Self { concurrency, stop, state: Mutex::default() }
    }

    /// Gives the job back if it needs a new worker, which is then on the roster.
    pub(super) fn place(&self, mut job: Job, enqueue: Enqueue) -> Option<Job> {
        let mut state = self.state.lock();
        if self.stop.is_cancelled() {
            job.release(None);
            return None;
        }
        while let Some(worker) = state.lingering.pop() {
            job = worker.send(job).err()?;
        }
        if state.workers < self.concurrency {
            state.workers += 1;
            return Some(job);
        }
        enqueue(&mut state.waiting, job);
        None
    }

    pub(super) fn release_waiting(&self) {
        let mut state = self.state.lock();
        state.waiting.drain(..).for_each(|job| job.release(None));
        state.lingering.clear();
    }

    /// The next job, if it can run beside others.
    pub(super) fn next_unsuspected(&self) -> Option<Job> {
        self.state.lock().waiting.pop_front_if(|job| job.suspicion == Suspicion::None)
    }

    pub(super) async fn next_within(&self, linger: Duration) -> Option<Job> {
        let mut offer = {
            let mut state = self.state.lock();
            if !state.waiting.is_empty() || linger.is_zero() {
                return state.waiting.pop_front();
            }
            let (sender, offer) = oneshot::channel();
            state.lingering.push(sender);
            offer
        };
        match tokio::time::timeout(linger, &mut offer).await {
            Ok(job) => job.ok(),
            Err(_) => {
                offer.close();
                offer.try_recv().ok()
            }
        }
    }

    /// Takes a worker off the roster. Returns a job that came meanwhile, and needs a new place.
    pub(super) fn sign_off(&self) -> Option<Job> {
        let mut state = self.state.lock();
        state.workers -= 1;
        state.waiting.pop_front()
    }
}
