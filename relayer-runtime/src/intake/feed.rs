use std::collections::HashSet;
use std::sync::Arc;

use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{Held, Ledger, Reader, Settling};
use crate::error::BoxError;
use crate::lifecycle::TaskGroup;
use crate::telemetry::Vitals;
use crate::transport::Demand;

/// A reader with its ledger.
pub(crate) struct Feed {
    /// Who reads what, for logs and health.
    pub(crate) name: String,
    reader: Box<dyn Reader>,
    ledger: Arc<Ledger>,
    vitals: Arc<Vitals>,
}

impl Feed {
    /// Settles in `settling`, which must outlast whoever [reads](Self::read).
    pub(crate) fn start(
        name: String,
        reader: impl Reader + 'static,
        ledger: Arc<Ledger>,
        vitals: Arc<Vitals>,
        settling: &TaskGroup,
    ) -> Arc<Self> {
        let feed = Arc::new(Self { name, reader: Box::new(reader), ledger, vitals });
        let (settler, close) = (feed.clone(), settling.stop.clone());
        settling.spawn(async move { settler.settle(&close).await });
        feed
    }

    /// Passes deliveries to `sink` as there is room for them, until `stop`.
    pub(crate) async fn read(&self, stop: &CancellationToken, sink: impl Fn(Vec<Held>)) {
        let task = format!("{}: receiving", self.name);
        while !stop.is_cancelled() {
            let Some(demand) = self.ledger.demand() else {
                stop.run_until_cancelled(self.ledger.room.notified()).await;
                continue;
            };
            let demand = Demand { stop: stop.clone(), ..demand };
            match self.vitals.supervise(&task, self.reader.receive(&demand)).await {
                Ok(arrivals) => sink(self.ledger.admit(arrivals)),
                Err(pause) => drop(stop.run_until_cancelled(sleep(pause)).await),
            }
        }
    }

    /// A feed that was full at the stop has not told its receiver. The broker would go on sending, and
    /// hand what is released back to this replica.
    pub(crate) async fn end_deliveries(&self, stop: CancellationToken) {
        let (task, demand) = (format!("{}: receiving", self.name), Demand { stop, ..Demand::new(1, 1) });
        if let Ok(arrivals) = self.vitals.supervise(&task, self.reader.receive(&demand)).await {
            // Dropping releases them.
            drop(self.ledger.admit(arrivals));
        }
    }

    /// Keeps deliveries alive and carries out verdicts, until `close`. One task does both, so that
    /// their statements never wait for each other's row locks.
    async fn settle(&self, close: &CancellationToken) {
        let (settling, renewing) = (format!("{}: settling", self.name), format!("{}: renewing", self.name));
        let renewal_interval = self.ledger.capacity.lease / 3;
        let mut renew_at = Instant::now() + renewal_interval;
        let mut batch = Vec::new();
        let mut retry_at = None;
        while !close.is_cancelled() {
            let now = Instant::now();
            let flush_at = retry_at.or_else(|| self.ledger.flush_time());
            if renew_at <= now {
                let renewed = self.vitals.supervise(&renewing, self.renew()).await;
                renew_at = now + renewed.err().unwrap_or(renewal_interval).min(renewal_interval);
            }
            if flush_at.is_some_and(|flush_at| flush_at <= now) {
                let flushed = self.vitals.supervise(&settling, self.flush(&mut batch)).await;
                retry_at = flushed.err().map(|pause| Instant::now() + pause);
                continue;
            }
            tokio::select! {
                () = sleep_until(flush_at.map_or(renew_at, |flush_at| flush_at.min(renew_at))) => {}
                () = self.ledger.verdicts.notified() => {}
                () = close.cancelled() => {}
            }
        }
        // What is left unsettled comes again when its lease ends.
        let _ = self.vitals.supervise(&settling, self.flush(&mut batch)).await;
        self.reader.close().await;
    }

    async fn renew(&self) -> Result<(), BoxError> {
        let (tickets, handles) = self.ledger.unsettled();
        if !handles.is_empty() {
            let asked_at = Instant::now();
            self.ledger.renewed(tickets, self.reader.keep_alive(&handles).await?, asked_at);
        }
        Ok(())
    }

    async fn flush(&self, batch: &mut Vec<Settling>) -> Result<(), BoxError> {
        self.ledger.take_verdicts(batch);
        let tickets: Vec<u64> = batch.iter().map(|settling| settling.ticket).collect();
        let result = self.reader.settle(batch).await;
        let left: HashSet<u64> = batch.iter().map(|settling| settling.ticket).collect();
        self.ledger.forget(tickets.into_iter().filter(|ticket| !left.contains(ticket)));
        result.inspect_err(|_| self.ledger.drop_keepsakes())
    }
}
