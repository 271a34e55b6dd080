//! After an attempt: disposal, the failure policy, and the delivery's verdict.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::crashes::Pass;
use super::{Crew, Job};
use crate::boundary::{Ended, Failure, Outcome};
use crate::intake::Verdict;
use crate::pipeline::Decision;
use crate::text::describe;

/// Keeps a disposal that always fails from spinning.
const PAUSE_AFTER_FAILED_DISPOSAL: Duration = Duration::from_secs(1);

impl Crew {
    /// Disposal goes on beside the worker's next attempt.
    pub(super) fn conclude(self: &Arc<Self>, job: Job, pass: Pass, Ended { outcome, scope }: Ended) {
        let Some(scope) = scope.filter(|scope| scope.needs_disposal()) else { return self.decide(job, pass, outcome) };
        let crew = self.clone();
        self.tasks.spawn(async move {
            let Err(error) = scope.dispose(crew.processor.settings.timeout).await else {
                return crew.decide(job, pass, outcome);
            };
            // Another attempt would repeat what such a handler committed by itself.
            if matches!(&outcome, Outcome::Failed(failure) if failure.kind == Failure::LOST_TRANSACTION) {
                return crew.decide(job, pass, outcome);
            }
            let (consumer, error) = (crew.processor.name(), describe(&*error));
            tracing::error!(consumer, error, "disposal failed, so the delivery is not settled and will come again");
            crew.tasks.stop.run_until_cancelled(sleep(PAUSE_AFTER_FAILED_DISPOSAL)).await;
            crew.let_go(job, pass);
        });
    }

    pub(super) fn decide(self: &Arc<Self>, mut job: Job, pass: Pass, outcome: Outcome) {
        match (self.processor.judge(outcome, &mut job.progress), &pass) {
            (Decision::Committed | Decision::Duplicate, _) => job.settle(Some(pass), |_| Verdict::Done),
            (Decision::Dead, _) => job.settle(Some(pass), Verdict::Dead),
            (Decision::LetGo, _) => self.let_go(job, pass),
            // A suspect's row must record that the process survived it.
            (Decision::Later(pause), _) | (Decision::Again(pause), Pass::Alone { .. }) => {
                job.settle(Some(pass), |failed| Verdict::Later(pause, failed));
            }
            (Decision::Again(pause), Pass::Together { .. }) => {
                job.is_retried = true;
                let (crew, due) = (self.clone(), Instant::now() + pause);
                self.tasks.spawn(async move {
                    match crew.tasks.stop.run_until_cancelled(sleep_until(due)).await {
                        Some(()) => crew.resume(job),
                        None => job.settle(None, |failed| Verdict::Later(due - Instant::now(), failed)),
                    }
                });
            }
        }
    }

    /// The delivery comes again, here or elsewhere, and nothing is spent.
    pub(super) fn let_go(&self, job: Job, pass: Pass) {
        self.vitals.recovered(&self.task);
        job.release(Some(pass));
    }
}
