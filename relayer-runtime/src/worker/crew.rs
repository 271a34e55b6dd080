use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::crashes::Suspicion;
use super::shift::Shift;
use super::{Gate, Job};
use crate::intake::Held;
use crate::lifecycle::Stage;
use crate::pipeline::{Processor, Progress};
use crate::telemetry::Vitals;

/// The workers of one consumer. They are started as work comes, and end when it runs out.
pub(crate) struct Crew {
    pub(super) processor: Arc<Processor>,
    pub(super) stage: Stage,
    pub(super) gate: Gate,
    pub(super) vitals: Arc<Vitals>,
    /// Its name in logs and health.
    pub(super) task: String,
    concurrency: usize,
    roster: Mutex<Roster>,
}

#[derive(Default)]
struct Roster {
    waiting: VecDeque<Job>,
    /// Workers that have a connection and no job.
    lingering: Vec<oneshot::Sender<Job>>,
    workers: usize,
}

impl Crew {
    pub(crate) fn new(
        processor: Arc<Processor>,
        concurrency: usize,
        stage: Stage,
        gate: Gate,
        vitals: Arc<Vitals>,
    ) -> Arc<Self> {
        let task = format!("consumer `{}`: starting attempts", processor.name());
        Arc::new(Self { processor, stage, gate, vitals, task, concurrency, roster: Mutex::default() })
    }

    pub(crate) fn accept(self: &Arc<Self>, deliveries: Vec<Held>) {
        for Held { ticket, envelope, state } in deliveries {
            self.processor.metrics.delivered();
            let suspicion = Suspicion::of(&state);
            self.assign(
                Job { ticket, envelope, progress: Progress::new(state.tally), suspicion, is_retried: false },
                VecDeque::push_back,
            );
        }
    }

    /// Puts a job that has been started before ahead of the others.
    pub(super) fn resume(self: &Arc<Self>, job: Job) {
        self.assign(job, VecDeque::push_front);
    }

    fn assign(self: &Arc<Self>, mut job: Job, enqueue: fn(&mut VecDeque<Job>, Job)) {
        let mut roster = self.roster.lock();
        if self.stage.stop.is_cancelled() {
            return job.release(None);
        }
        while let Some(worker) = roster.lingering.pop() {
            match worker.send(job) {
                Ok(()) => return,
                Err(back) => job = back,
            }
        }
        if roster.workers < self.concurrency {
            roster.workers += 1;
            drop(roster);
            self.stage.spawn(Shift::new(self.clone()).work(job));
        } else {
            enqueue(&mut roster.waiting, job);
        }
    }

    /// Lets go of the jobs that have not started.
    pub(crate) fn release_waiting(&self) {
        let mut roster = self.roster.lock();
        roster.waiting.drain(..).for_each(|job| job.release(None));
        roster.lingering.clear();
    }

    /// The next job, if it can run beside others.
    pub(super) fn next_unsuspected(&self) -> Option<Job> {
        self.roster.lock().waiting.pop_front_if(|job| job.suspicion == Suspicion::None)
    }

    pub(super) async fn next_within(&self, linger: Duration) -> Option<Job> {
        let mut offer = {
            let mut roster = self.roster.lock();
            if !roster.waiting.is_empty() || linger.is_zero() {
                return roster.waiting.pop_front();
            }
            let (sender, offer) = oneshot::channel();
            roster.lingering.push(sender);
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

    /// Takes a worker off the roster, however it ended. A job that came meanwhile gets a new one,
    /// unless the app or its runtime is going away.
    pub(super) fn sign_off(self: &Arc<Self>, is_cancelled: bool) {
        let mut roster = self.roster.lock();
        roster.workers -= 1;
        let left = roster.waiting.pop_front();
        drop(roster);
        if let Some(job) = left.filter(|_| !is_cancelled) {
            self.resume(job);
        }
    }
}
