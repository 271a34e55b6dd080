//! Carries committed outbox rows to their transports, and deletes them once those confirm.

mod publisher;

use std::sync::Arc;
use std::time::Duration;

use opentelemetry::metrics::Meter;
use publisher::{Publisher, SHORT_BACKOFF, back_off};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::intake::{Arrival, Capacity, Feed, Handle, Held, Ledger, RowReader};
use crate::lifecycle::TaskGroup;
use crate::message::{Envelope, Order};
use crate::outbox::Routes;
use crate::store::{Handoff, OUTBOX, RowRef, RowState, Store, Watching};
use crate::telemetry::{DispatchMetrics, Vitals};
use crate::text::printable;

/// How often one waiting row of each type tries again for a subscriber.
const PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// By then, an app that shares the tables would have taken its row.
const ATTEMPTS_BEFORE_WARNING: u32 = 10;

/// What all dispatchers of a running app share.
pub(crate) struct Dispatching {
    pub(crate) routes: Arc<Routes>,
    pub(crate) capacity: Capacity,
    pub(crate) watching: Watching,
    pub(crate) meter: Meter,
    /// Reads and publishes.
    pub(crate) tasks: TaskGroup,
    /// Deletes rows and puts them back, and so ends later.
    pub(crate) settling: TaskGroup,
}

/// Passes one outbox's rows to the publishers of their transports.
struct Router {
    ledger: Arc<Ledger>,
    routes: Arc<Routes>,
    /// One for each transport, so that a broker that is down holds up no other.
    publishers: Vec<mpsc::UnboundedSender<Held>>,
}

impl Dispatching {
    /// Starts to dispatch an outbox, unless that is already being done.
    pub(crate) fn start(&self, context: &'static str, store: &Arc<Store>) {
        let mut handoff = store.handoff.write();
        if handoff.is_some() {
            return;
        }
        let name = format!("dispatch of `{context}` in {}", store.location);
        let vitals = &self.watching.vitals;
        let publishers = self.routes.transports.iter().map(|named| {
            let (sender, rows) = mpsc::unbounded_channel();
            let publisher = Publisher {
                task: format!("{name}: publishing to `{}`", named.name),
                store: store.clone(),
                transport: named.transport.clone(),
                routes: self.routes.clone(),
                metrics: DispatchMetrics::new(&self.meter, context, named.transport.system()),
                vitals: vitals.clone(),
                tasks: self.tasks.clone(),
            };
            self.tasks.spawn(publisher.run(rows));
            sender
        });
        let ledger = Ledger::new(self.capacity);
        let router =
            Arc::new(Router { ledger: ledger.clone(), routes: self.routes.clone(), publishers: publishers.collect() });
        *handoff = Some(router.clone());
        drop(handoff);

        let watch = store.watch(OUTBOX, &self.watching);
        let rows = RowReader::new(store.clone(), OUTBOX, self.capacity.lease, Order::Any, watch);
        let feed = Feed::start(name, rows, ledger, vitals.clone(), &self.settling);
        let vitals = vitals.clone();
        let (store, stop) = (Dispatched(store.clone()), self.tasks.stop.clone());
        self.tasks.spawn(async move {
            let probing = stop.run_until_cancelled(probe(&store.0, &feed.name, &vitals));
            tokio::join!(feed.read(&stop, |rows| router.route(rows)), probing);
        });
    }
}

/// Ends direct dispatch when the dispatcher's task ends, however it does.
struct Dispatched(Arc<Store>);

impl Drop for Dispatched {
    fn drop(&mut self) {
        *self.0.handoff.write() = None;
    }
}

/// A broker does not say when a subscriber appears, so a row has to try.
async fn probe(store: &Store, name: &str, vitals: &Vitals) {
    let task = format!("{name}: looking for subscribers");
    loop {
        let _ = vitals.supervise(&task, store.retry_unroutable(None, 1)).await;
        let _ = timeout(PROBE_INTERVAL, store.hints.new_subscriber.notified()).await;
    }
}

impl Router {
    fn route(&self, rows: Vec<Held>) {
        for row in rows {
            match self.routes.for_row(&row.envelope.message_type, row.state.transport.as_deref()) {
                // A publisher that has ended drops the row, which releases it.
                Some(place) => drop(self.publishers[place].send(row)),
                None => {
                    let name = printable(row.state.transport.as_deref().unwrap_or_default());
                    let advice = "if no other app has it, add it by that name, or call `.reroute`";
                    let error =
                        format!("it was sent for the transport `{name}`, which this app does not have: {advice}");
                    if row.state.tally.attempts == ATTEMPTS_BEFORE_WARNING {
                        tracing::warn!(error, "a message cannot be dispatched");
                    }
                    back_off(row, error, SHORT_BACKOFF);
                }
            }
        }
    }
}

impl Handoff for Router {
    fn offer(&self, rows: usize, bytes: usize) -> Option<Duration> {
        self.ledger.has_room(rows, bytes).then_some(self.ledger.capacity.lease)
    }

    fn take(&self, rows: Vec<(RowRef, Envelope)>, more_follow: bool) {
        let arrivals = rows.into_iter().map(|(row, envelope)| Arrival {
            handle: Handle::Row { row, is_head: false },
            envelope,
            state: RowState { more_follow, ..RowState::default() },
        });
        self.route(self.ledger.admit(arrivals.collect()));
    }
}
