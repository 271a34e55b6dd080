use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use crate::intake::{Failed, Held, Verdict};
use crate::lifecycle::TaskGroup;
use crate::message::Envelope;
use crate::outbox::Routes;
use crate::retry::RetryPolicy;
use crate::store::Store;
use crate::telemetry::{DispatchMetrics, Vitals, trace};
use crate::text::printable;
use crate::transport::{PublishError, Transport};

const BATCH: usize = 512;
/// Lets messages gather when they come densely.
const GATHERING: Duration = Duration::from_millis(2);
/// The same behind a backlog, where throughput counts for more than latency.
const UNHURRIED_GATHERING: Duration = Duration::from_millis(10);
/// A row must not stay away for long once its broker is back.
pub(super) const SHORT_BACKOFF: Duration = Duration::from_secs(5);
const LONG_BACKOFF: Duration = Duration::from_secs(300);

/// Publishes one outbox's rows to one transport.
pub(super) struct Publisher {
    pub(super) task: String,
    pub(super) store: Arc<Store>,
    pub(super) transport: Arc<dyn Transport>,
    pub(super) routes: Arc<Routes>,
    pub(super) metrics: DispatchMetrics,
    pub(super) vitals: Arc<Vitals>,
    pub(super) tasks: TaskGroup,
}

impl Publisher {
    /// Ends when the dispatcher has, and all that it took is published.
    pub(super) async fn run(self, mut rows: UnboundedReceiver<Held>) {
        let (mut batch, mut outage, mut keyed_at) = (Vec::new(), None, None);
        loop {
            let patience = if outage.is_some() { 2 * SHORT_BACKOFF } else { Duration::MAX };
            match timeout(patience, rows.recv_many(&mut batch, BATCH)).await {
                Ok(0) => return,
                Ok(_) => {}
                // The rows that failed did not come back, so another replica has published them.
                Err(_) => {
                    self.vitals.recovered(&self.task);
                    outage = None;
                    continue;
                }
            }
            let gathering = gathering_after(&batch, &mut keyed_at);
            outage = tokio::select! {
                outage = self.publish(&mut batch) => outage,
                () = self.turn_away(&mut rows, outage.as_ref()) => return,
                () = self.tasks.abort.cancelled() => return,
            };
            match &outage {
                None => {
                    self.vitals.recovered(&self.task);
                    if let Some(gathering) = gathering {
                        sleep(gathering).await;
                    }
                }
                Some(error) => tokio::select! {
                    () = sleep(self.vitals.failed(&self.task, error.to_string())) => {}
                    () = self.turn_away(&mut rows, Some(error)) => return,
                    () = self.tasks.stop.cancelled() => return,
                },
            }
        }
    }

    /// Rows that wait out an outage here fill the dispatcher, so with other transports they cannot.
    async fn turn_away(&self, rows: &mut UnboundedReceiver<Held>, outage: Option<&PublishError>) {
        let Some(outage) = outage.filter(|_| self.routes.is_split) else { return std::future::pending().await };
        while let Some(row) = rows.recv().await {
            back_off(row, outage.to_string(), SHORT_BACKOFF);
        }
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
                    back_off(row, error.to_string(), LONG_BACKOFF);
                }
                PublishError::Unavailable(_) => {
                    self.metrics.failed("unavailable");
                    back_off(row, error.to_string(), SHORT_BACKOFF);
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

/// How long to let the next batch grow. While rows have keys, a wait holds up their whole lines.
fn gathering_after(batch: &[Held], keyed_at: &mut Option<Instant>) -> Option<Duration> {
    if batch.iter().any(|row| row.envelope.key.is_some()) {
        *keyed_at = Some(Instant::now());
        None
    } else if batch.len() >= BATCH / 4 {
        None
    } else if batch.iter().all(|row| row.state.more_follow) && keyed_at.is_none_or(|at| at.elapsed().as_secs() > 0) {
        Some(UNHURRIED_GATHERING)
    } else {
        (batch.len() > 1).then_some(GATHERING)
    }
}

/// No outbox row is ever given up.
pub(super) fn back_off(Held { ticket, envelope, state }: Held, error: String, longest: Duration) {
    let mut tally = state.tally;
    tally.history.clear();
    tally.spend(printable(&error));
    let pause = RetryPolicy::new().max_delay(longest).pause(tally.attempts);
    ticket.settle(Verdict::Later(pause, Failed { identity: Uuid::nil(), envelope, tally }));
}
