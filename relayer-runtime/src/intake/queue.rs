//! The built-in queue as a [`Transport`].
//!
//! A consumer of the queue's own context reads its lane directly. To any other, it is a broker.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{Arrival, Handle, Reader, RowReader, Settling, Verdict};
use crate::error::BoxError;
use crate::message::{Envelope, Order};
use crate::outbox::QUEUE;
use crate::store::{Store, Watching, sql_file};
use crate::text::describe;
use crate::transport::{Demand, PublishError, Received, Receiver, Subscription, Transport, async_trait};

pub(crate) struct Queue {
    pub(crate) store: Arc<Store>,
    pub(crate) watching: Watching,
}

struct QueueReceiver {
    rows: RowReader,
    handles: Mutex<HashMap<u64, Handle>>,
    tags: AtomicU64,
}

#[async_trait]
impl Transport for Queue {
    fn system(&self) -> &'static str {
        QUEUE
    }

    async fn subscribe(&self, subscription: &Subscription) -> Result<(), BoxError> {
        self.store.subscribe(&[subscription]).await
    }

    async fn unsubscribe(&self, subscription: &Subscription) -> Result<(), BoxError> {
        let unsubscribe = self.store.query(sql_file!("admin/remove_consumer")).bind(&subscription.consumer);
        self.store.database.fetch_within(std::time::Duration::MAX, unsubscribe).await?;
        Ok(())
    }

    async fn receiver(&self, subscription: &Subscription) -> Result<Box<dyn Receiver>, BoxError> {
        let Subscription { consumer, lease, ordered, .. } = subscription;
        let order = if *ordered { Order::ByKey } else { Order::Any };
        let watch = self.store.watch(consumer, &self.watching);
        let rows = RowReader::new(self.store.clone(), consumer, *lease, order, watch);
        Ok(Box::new(QueueReceiver { rows, handles: Mutex::default(), tags: AtomicU64::new(0) }))
    }

    async fn publish(&self, batch: &[&Envelope]) -> Vec<Result<(), PublishError>> {
        match self.store.fan_out(batch).await {
            Ok(routed) => routed.into_iter().map(|any| any.then_some(()).ok_or(PublishError::NoSubscriber)).collect(),
            Err(error) => vec![Err(PublishError::Unavailable(describe(&error))); batch.len()],
        }
    }
}

#[async_trait]
impl Receiver for QueueReceiver {
    async fn receive(&self, demand: &Demand) -> Result<Vec<Received>, BoxError> {
        let received = self.rows.receive(demand).await?.into_iter().map(|Arrival { handle, envelope, state }| {
            let tag = self.tags.fetch_add(1, Relaxed);
            self.handles.lock().insert(tag, handle);
            Received { redelivered: state.abandoned > 0, ..Received::new(tag, envelope) }
        });
        Ok(received.collect())
    }

    async fn keep_alive(&self, tags: &[u64]) -> Result<(), BoxError> {
        let handles: Vec<Handle> = tags.iter().filter_map(|tag| self.handles.lock().get(tag).copied()).collect();
        self.rows.keep_alive(&handles).await.map(drop)
    }

    async fn settle(&self, acknowledge: &[u64], release: &[u64]) -> Result<(), BoxError> {
        let acknowledged = acknowledge.iter().map(|tag| (*tag, Verdict::Done));
        let verdicts = acknowledged.chain(release.iter().map(|tag| (*tag, Verdict::Release { survived: false })));
        let settling =
            |(ticket, verdict)| Some(Settling { ticket, handle: self.handles.lock().remove(&ticket)?, verdict });
        self.rows.settle(&mut verdicts.filter_map(settling).collect()).await
    }

    async fn close(&self) {
        let held: Vec<u64> = self.handles.lock().keys().copied().collect();
        // What cannot be released comes again when its lease ends.
        let _ = self.settle(&[], &held).await;
    }
}
