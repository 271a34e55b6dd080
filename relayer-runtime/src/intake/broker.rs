use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{Arrival, Handle, Reader, Settling, Verdict};
use crate::error::BoxError;
use crate::message::{Envelope, MAX_KEY_BYTES};
use crate::store::{NewDeadLetter, NewRow, RowState, Store, Tally};
use crate::transport::{Demand, Received, Receiver, Subscription, Transport, async_trait, in_time, subscribe_in_time};

/// How long a new receiver with nothing to deliver must last before it counts as working.
const TRIAL: Duration = Duration::from_secs(3);

/// Fills in what a foreign producer left out of a message that came by a source, or by none.
type Complete = Box<dyn Fn(Envelope, Option<&str>) -> Envelope + Send + Sync>;
type Receiving = BoxFuture<'static, Result<Vec<Received>, BoxError>>;

/// Reads one subscription of a broker.
///
/// A delivery that must wait, keep an order or be given up becomes a row of the consumer's context
/// first. The broker is acknowledged only after that row has committed.
pub(crate) struct BrokerReader {
    transport: Arc<dyn Transport>,
    subscription: Subscription,
    home: Arc<Store>,
    complete: Complete,
    open: Mutex<Option<Arc<Open>>>,
    generations: AtomicU64,
    /// A call that outlasted the trial. A receiver may lose deliveries if its call is dropped.
    begun: Mutex<Option<Receiving>>,
}

struct Open {
    generation: u64,
    receiver: Box<dyn Receiver>,
    /// Why settling or keeping alive failed, for the reading task to act on.
    failure: Mutex<Option<BoxError>>,
    failed: CancellationToken,
    /// Kept through a database outage, so that nothing overtakes them.
    unstored: Mutex<Vec<Received>>,
}

impl BrokerReader {
    pub(crate) fn new(
        transport: Arc<dyn Transport>,
        subscription: Subscription,
        home: Arc<Store>,
        complete: Complete,
    ) -> Self {
        let (open, generations, begun) = Default::default();
        Self { transport, subscription, home, complete, open, generations, begun }
    }

    fn network_timeout(&self) -> Duration {
        self.home.database.network_timeout
    }

    async fn reopen(&self) -> Result<Arc<Open>, BoxError> {
        subscribe_in_time(&*self.transport, &self.subscription, self.network_timeout()).await?;
        let receiver = in_time(self.network_timeout(), self.transport.receiver(&self.subscription)).await?;
        let open = Arc::new(Open {
            generation: self.generations.fetch_add(1, Relaxed),
            receiver,
            failure: Mutex::default(),
            failed: CancellationToken::new(),
            unstored: Mutex::default(),
        });
        Ok(self.open.lock().insert(open).clone())
    }

    /// Returning tells health that reading works, and a new receiver has yet to show that. So it
    /// returns with deliveries, with an error, or with nothing once the trial is over.
    async fn wait(&self, open: &Arc<Open>, is_new: bool, demand: &Demand) -> Result<Vec<Received>, BoxError> {
        let Subscription { ordered, prefetch, .. } = self.subscription;
        // Ordered deliveries become rows at once, so the handlers' pace does not hold them back.
        let demand =
            if ordered { Demand { messages: prefetch, window: prefetch, ..demand.clone() } } else { demand.clone() };
        let mut receiving = self.begun.lock().take().unwrap_or_else(|| Box::pin(open.clone().receive(demand)));
        if !is_new {
            return receiving.await;
        }
        timeout(TRIAL, &mut receiving).await.unwrap_or_else(|_| {
            *self.begun.lock() = Some(receiving);
            Ok(Vec::new())
        })
    }

    /// Runs a call whose failure ends the receiver. Its deliveries then come again.
    async fn tell(&self, open: &Open, call: impl Future<Output = Result<(), BoxError>>) -> bool {
        let Err(error) = in_time(self.network_timeout(), call).await else { return true };
        open.failure.lock().get_or_insert(error);
        open.failed.cancel();
        false
    }

    async fn store(&self, open: &Open, mut deliveries: Vec<Received>) -> Result<(), BoxError> {
        if deliveries.is_empty() {
            return Ok(());
        }
        // A longer key does not fit an index, and is past the limit even when cut.
        for key in deliveries.iter_mut().filter_map(|delivery| delivery.envelope.key.as_mut()) {
            key.truncate(key.ceil_char_boundary(MAX_KEY_BYTES + 1));
        }
        let tally = Tally::default();
        let rows = deliveries.iter().map(|Received { envelope, redelivered, .. }| NewRow {
            identity: envelope.uuid().filter(|_| !self.subscription.own_identity).unwrap_or(Uuid::nil()),
            envelope,
            tally: &tally,
            delay: Duration::ZERO,
            in_line: self.subscription.ordered && envelope.key.is_some(),
            abandoned: *redelivered,
        });
        let stored = self.home.insert(&self.subscription.consumer, &rows.collect::<Vec<_>>()).await;
        let tags: Vec<u64> = deliveries.iter().map(|delivery| delivery.tag).collect();
        if stored.is_ok() {
            self.tell(open, open.receiver.settle(&tags, &[])).await;
        } else {
            self.tell(open, open.receiver.keep_alive(&tags)).await;
            *open.unstored.lock() = deliveries;
        }
        Ok(stored?)
    }

    async fn write_failures(&self, batch: &mut [Settling]) -> sqlx::Result<()> {
        let later = batch.iter().filter_map(|settling| match &settling.verdict {
            Verdict::Later(delay, failed) => Some(NewRow {
                identity: failed.identity,
                envelope: &failed.envelope,
                tally: &failed.tally,
                delay: *delay,
                in_line: false,
                abandoned: false,
            }),
            _ => None,
        });
        self.home.insert(&self.subscription.consumer, &later.collect::<Vec<_>>()).await?;
        mark_done(batch, |verdict| matches!(verdict, Verdict::Later(..)));

        let dead = batch.iter().filter_map(|settling| match &settling.verdict {
            Verdict::Dead(failed) => Some(NewDeadLetter {
                row: None,
                identity: failed.identity,
                envelope: &failed.envelope,
                tally: &failed.tally,
            }),
            _ => None,
        });
        self.home.dead_letter(&self.subscription.consumer, false, &dead.collect::<Vec<_>>()).await?;
        mark_done(batch, |verdict| matches!(verdict, Verdict::Dead(_)));
        Ok(())
    }
}

#[async_trait]
impl Reader for BrokerReader {
    async fn receive(&self, demand: &Demand) -> Result<Vec<Arrival>, BoxError> {
        let mut open = self.open.lock().clone();
        let is_new = open.is_none();
        if is_new {
            open = demand.stop.run_until_cancelled(self.reopen()).await.transpose()?;
        }
        let Some(open) = open else { return Ok(Vec::new()) };
        let unstored = std::mem::take(&mut *open.unstored.lock());
        if !unstored.is_empty() && !open.failed.is_cancelled() {
            return self.store(&open, unstored).await.map(|()| Vec::new());
        }

        let mut received = match self.wait(&open, is_new, demand).await {
            Ok(received) => received,
            Err(error) => {
                self.close().await;
                return Err(error);
            }
        };
        for delivery in &mut received {
            delivery.envelope = (self.complete)(std::mem::take(&mut delivery.envelope), delivery.source.as_deref());
        }
        let ordered = self.subscription.ordered;
        let (to_store, direct): (Vec<_>, Vec<_>) = received.into_iter().partition(|one| ordered || one.redelivered);
        if let Err(error) = self.store(&open, to_store).await {
            open.unstored.lock().extend(direct);
            return Err(error);
        }
        let arrivals = direct.into_iter().map(|Received { tag, envelope, .. }| Arrival {
            handle: Handle::Broker { generation: open.generation, tag },
            envelope,
            state: RowState::default(),
        });
        Ok(arrivals.collect())
    }

    async fn keep_alive(&self, handles: &[Handle]) -> Result<Vec<bool>, BoxError> {
        let Some(open) = self.open.lock().clone() else { return Ok(vec![false; handles.len()]) };
        let tags: Vec<u64> = handles.iter().filter_map(|handle| open.tag(handle)).collect();
        let is_alive = self.tell(&open, open.receiver.keep_alive(&tags)).await;
        Ok(handles.iter().map(|handle| is_alive && open.tag(handle).is_some()).collect())
    }

    async fn settle(&self, batch: &mut Vec<Settling>) -> Result<(), BoxError> {
        let open = self.open.lock().clone();
        // The broker has taken back what an earlier receiver held.
        batch.retain(|settling| open.as_ref().is_some_and(|open| open.tag(&settling.handle).is_some()));
        let Some(open) = open.filter(|_| !batch.is_empty()) else { return Ok(()) };
        let written = self.write_failures(batch).await;

        let (mut acknowledge, mut release) = (Vec::new(), Vec::new());
        batch.retain(|settling| {
            match settling.verdict {
                Verdict::Done => acknowledge.extend(open.tag(&settling.handle)),
                Verdict::Release { .. } | Verdict::SetAside => release.extend(open.tag(&settling.handle)),
                Verdict::Later(..) | Verdict::Dead(_) => return true,
            }
            false
        });
        self.tell(&open, open.receiver.settle(&acknowledge, &release)).await;
        Ok(written?)
    }

    async fn close(&self) {
        drop(self.begun.lock().take());
        let Some(open) = self.open.lock().take() else { return };
        let _ = timeout(self.network_timeout(), open.receiver.close()).await;
    }
}

impl Open {
    async fn receive(self: Arc<Self>, demand: Demand) -> Result<Vec<Received>, BoxError> {
        let received = self.failed.run_until_cancelled(self.receiver.receive(&demand)).await;
        received.unwrap_or_else(|| Err(self.failure.lock().take().unwrap_or("it failed".into())))
    }

    fn tag(&self, handle: &Handle) -> Option<u64> {
        match *handle {
            Handle::Broker { generation, tag } if generation == self.generation => Some(tag),
            _ => None,
        }
    }
}

fn mark_done(batch: &mut [Settling], is_written: impl Fn(&Verdict) -> bool) {
    batch.iter_mut().filter(|one| is_written(&one.verdict)).for_each(|one| one.verdict = Verdict::Done);
}
