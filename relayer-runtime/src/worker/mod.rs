//! Runs a consumer's deliveries, on connections that are kept while there is work for them.
//!
//! A job waits on the `roster`, has its attempt in a `shift`, and gets its verdict in `ending`.

mod crashes;
mod ending;
mod job;
mod roster;
mod shift;

use std::collections::VecDeque;
use std::sync::Arc;

pub(crate) use crashes::Gate;
use job::Job;
use roster::{Enqueue, Roster};
use shift::Shift;

use crate::intake::Held;
use crate::lifecycle::TaskGroup;
use crate::pipeline::Processor;
use crate::telemetry::Vitals;

/// The workers of one consumer. They are started as work comes, and end when it runs out.
pub(crate) struct Crew {
    processor: Arc<Processor>,
    tasks: TaskGroup,
    gate: Gate,
    vitals: Arc<Vitals>,
    /// Its name in logs and health.
    task: String,
    roster: Roster,
}

impl Crew {
    pub(crate) fn new(
        processor: Arc<Processor>,
        concurrency: usize,
        tasks: TaskGroup,
        gate: Gate,
        vitals: Arc<Vitals>,
    ) -> Arc<Self> {
        let task = format!("consumer `{}`: starting attempts", processor.name());
        let roster = Roster::new(concurrency, tasks.stop.clone());
        Arc::new(Self { processor, tasks, gate, vitals, task, roster })
    }

    pub(crate) fn accept(self: &Arc<Self>, deliveries: Vec<Held>) {
        for delivery in deliveries {
            self.processor.metrics.delivered();
            self.assign(Job::new(delivery), VecDeque::push_back);
        }
    }

    /// Lets go of the jobs that have not started.
    pub(crate) fn release_waiting(&self) {
        self.roster.release_waiting();
    }

    /// Puts a job that has been started before ahead of the others.
    fn resume(self: &Arc<Self>, job: Job) {
        self.assign(job, VecDeque::push_front);
    }

    fn assign(self: &Arc<Self>, job: Job, enqueue: Enqueue) {
        if let Some(job) = self.roster.place(job, enqueue) {
            self.tasks.spawn(Shift::new(self.clone()).work(job));
        }
    }
}
