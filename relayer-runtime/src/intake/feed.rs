use std::collections::HashSet;
use std::sync::Arc;

use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{Held, Ledger, Settling, Source};
use crate::error::BoxError;
use crate::telemetry::Vitals;
use crate::transport::Demand;

/// A source with its ledger. [`read`](Self::read) and [`settle`](Self::settle) run side by side.
pub(crate) struct Feed {
    /// Who reads what, for logs and health.
    pub(crate) name: String,
    pub(crate) source: Box<dyn Source>,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) vitals: Arc<Vitals>,
}

impl Feed {
    /// Passes deliveries to `sink` as there is room for them, until `stop`.
    pub(crate) async fn read(&self, stop: &CancellationToken, sink: impl Fn(Vec<Held>)) {
        let task = format!("{}: receiving", self.name);
        while !stop.is_cancelled() {
            let Some(demand) = self.ledger.demand() else {
                stop.run_until_cancelled(self.ledger.room.notified()).await;
                continue;
            };
            let demand = Demand { stop: stop.clone(), ..demand };
            match self.vitals.supervise(&task, self.source.receive(&demand)).await {
                Ok(arrivals) => sink(self.ledger.admit(arrivals)),
                Err(pause) => drop(stop.run_until_cancelled(sleep(pause)).await),
            }
        }
    }

    /// Keeps deliveries alive and carries out verdicts, until `close`. One task does both, so that
    /// their statements never wait for each other's row locks.
    pub(crate) async fn settle(&self, close: &CancellationToken) {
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
        self.source.close().await;
    }

    async fn renew(&self) -> Result<(), BoxError> {
        let (tickets, handles) = self.ledger.unsettled();
        if !handles.is_empty() {
            let asked_at = Instant::now();
            self.ledger.renewed(tickets, self.source.keep_alive(&handles).await?, asked_at);
        }
        Ok(())
    }

    async fn flush(&self, batch: &mut Vec<Settling>) -> Result<(), BoxError> {
        self.ledger.take_verdicts(batch);
        let tickets: Vec<u64> = batch.iter().map(|settling| settling.ticket).collect();
        let result = self.source.settle(batch).await;
        let left: HashSet<u64> = batch.iter().map(|settling| settling.ticket).collect();
        self.ledger.forget(tickets.into_iter().filter(|ticket| !left.contains(ticket)));
        result.inspect_err(|_| self.ledger.drop_keepsakes())
    }
}
