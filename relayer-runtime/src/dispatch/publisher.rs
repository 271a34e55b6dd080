use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use uuid::Uuid;

use crate::intake::{Failed, Held, Verdict};
use crate::lifecycle::Stage;
use crate::message::Envelope;
use crate::outbox::Routes;
use crate::pipeline::RetryPolicy;
use crate::store::Store;
use crate::telemetry::{DispatchMetrics, Vitals, trace};
use crate::text::printable;
use crate::transport::{PublishError, Transport};

const BATCH: usize = 512;
/// Lets messages gather when they come densely.
const GATHERING: Duration = Duration::from_millis(2);
/// A row must not stay away for long once its broker is back.
const LONGEST_OUTAGE_PAUSE: Duration = Duration::from_secs(5);

/// Publishes one outbox's rows to one transport.
pub(super) struct Publisher {
    pub(super) task: String,
    pub(super) store: Arc<Store>,
    pub(super) transport: Arc<dyn Transport>,
    pub(super) routes: Arc<Routes>,
    pub(super) metrics: DispatchMetrics,
    pub(super) vitals: Arc<Vitals>,
    pub(super) stage: Stage,
}

impl Publisher {
    /// Ends when the dispatcher has, and all that it took is published.
    pub(super) async fn run(self, mut rows: UnboundedReceiver<Held>) {
        let mut batch = Vec::new();
        while rows.recv_many(&mut batch, BATCH).await > 0 {
            let is_dense = (2..BATCH / 4).contains(&batch.len()) && batch.iter().all(|row| row.envelope.key.is_none());
            let Some(outage) = self.stage.abort.run_until_cancelled(self.publish(&mut batch)).await else { return };
            let Some(outage) = outage else {
                self.vitals.recovered(&self.task);
                if is_dense {
                    sleep(GATHERING).await;
                }
                continue;
            };
            let pause = self.vitals.failed(&self.task, outage.to_string());
            if self.stage.stop.run_until_cancelled(self.wait_out(&mut rows, pause, &outage)).await.is_none() {
                return;
            }
        }
    }

    /// Rows that wait here fill the dispatcher, which is right only if no other transport needs it.
    async fn wait_out(&self, rows: &mut UnboundedReceiver<Held>, pause: Duration, outage: &PublishError) {
        let until = Instant::now() + pause;
        if self.routes.transports.len() > 1 {
            while let Ok(Some(row)) = timeout_at(until, rows.recv()).await {
                back_off(row, outage);
            }
        }
        tokio::time::sleep_until(until).await;
    }

    /// Gives every row its verdict, and returns the error if the broker was unavailable.
    async fn publish(&self, batch: &mut Vec<Held>) -> Option<PublishError> {
        let envelopes: Vec<&Envelope> = batch.iter().map(|row| &*row.envelope).collect();
        let spans: Vec<_> = envelopes.iter().map(|envelope| trace::send(self.transport.system(), envelope)).collect();
        let (started, limit) = (Instant::now(), self.store.database.network_timeout);
        let results = match timeout(limit, AssertUnwindSafe(self.transport.publish(&envelopes)).catch_unwind()).await {
            Ok(Ok(results)) if results.len() == batch.len() => Ok(results),
            Ok(_) => Err("the transport gave no result for the message".to_owned()),
            Err(_) => Err(format!("no confirmation within {limit:?}")),
        };
        let results = results.unwrap_or_else(|why| vec![Err(PublishError::Unavailable(why)); batch.len()]);
        let took = started.elapsed();
        self.metrics.batch(took);

        let (mut outage, mut subscribed) = (None, BTreeSet::new());
        for ((row, result), span) in batch.drain(..).zip(results).zip(spans) {
            let message_type = &row.envelope.message_type;
            let is_dropped =
                result == Err(PublishError::NoSubscriber) && self.routes.droppable.contains(&**message_type);
            if row.state.awaited_subscriber && (result.is_ok() || is_dropped) {
                subscribed.insert(message_type.clone());
            }
            let Err(error) = result else {
                self.metrics.sent(row.state.age + took);
                row.ticket.settle(Verdict::Done);
                continue;
            };
            span.record("otel.status_code", "error");
            match error {
                PublishError::NoSubscriber => {
                    self.metrics.failed("no_subscriber");
                    row.ticket.settle(if is_dropped { Verdict::Done } else { Verdict::SetAside });
                }
                PublishError::Refused(_) => {
                    self.metrics.failed("refused");
                    tracing::warn!(
                        task = self.task,
                        error = printable(&error.to_string()),
                        "a message will be retried"
                    );
                    back_off(row, &error);
                }
                PublishError::Unavailable(_) => {
                    self.metrics.failed("unavailable");
                    back_off(row, &error);
                    outage = Some(error);
                }
            }
        }
        if !subscribed.is_empty() {
            // Each batch that gets through calls up the next. The probe makes up for a failure here.
            let _ = self.store.retry_unroutable(Some(&Vec::from_iter(subscribed)), BATCH as i32).await;
        }
        outage
    }
}

/// No outbox row is ever given up.
fn back_off(Held { ticket, envelope, state }: Held, error: &PublishError) {
    let mut tally = state.tally;
    tally.history.clear();
    tally.spend(printable(&error.to_string()));
    let policy = match error {
        PublishError::Unavailable(_) => RetryPolicy::new().max_delay(LONGEST_OUTAGE_PAUSE),
        _ => RetryPolicy::new(),
    };
    ticket.settle(Verdict::Later(policy.pause(tally.attempts), Failed { identity: Uuid::nil(), envelope, tally }));
}
