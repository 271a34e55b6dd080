//! The count behind health probes and gauges, which must stay quick however large it gets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;

use super::Admin;
use super::columns::seconds;
use super::lanes::{Lane, add_rows};
use crate::error::Error;
use crate::store::{OUTBOX, Role, query_at, sql_file};

/// From this many rows on, a count is used again for `REUSE` times as long as it took.
const LARGE: u64 = 100_000;
const REUSE: u32 = 50;
/// How long a caller waits for a new count while there is an earlier one to give.
const PATIENCE: Duration = Duration::from_secs(1);

/// What waits for one consumer, or in the outbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Backlog {
    /// The consumer's name, or `None` for the outbox.
    pub consumer: Option<String>,
    /// The rows that are not scheduled for later.
    pub waiting: u64,
    /// How long the oldest of them has waited.
    #[serde(rename = "oldest_seconds", serialize_with = "seconds")]
    pub oldest: Option<Duration>,
}

#[derive(Default)]
pub(super) struct Counter {
    turn: Arc<tokio::sync::Mutex<()>>,
    /// `None` after a failure.
    pub(super) last: Mutex<Option<Count>>,
}

#[derive(Clone)]
pub(super) struct Count {
    backlog: Vec<Backlog>,
    ended_at: Instant,
    /// Zero unless it was large.
    good_for: Duration,
}

impl Admin {
    /// One entry for each consumer that has rows, and one for the outbox if it has any. Messages
    /// that are still on a broker are not counted.
    ///
    /// It is meant for health probes and gauges, and fails whenever the database does. From 100,000
    /// rows on, a count is given again for a while, so that counting takes 2% of a connection's time.
    pub async fn backlog(&self) -> Result<Vec<Backlog>, Error> {
        // A count that is given again must not hide an outage.
        self.0.home.recorded(Role::Outbox).await?;
        self.recent_backlog(Duration::ZERO).await
    }

    /// For a caller that can do with any count up to `age` old.
    pub(crate) async fn recent_backlog(&self, age: Duration) -> Result<Vec<Backlog>, Error> {
        let count = async {
            let turn = self.0.counter.turn.clone().lock_owned().await;
            let last = self.0.counter.last.lock().clone();
            if let Some(last) = last.filter(|last| last.ended_at.elapsed() < last.good_for.max(age)) {
                return Ok(last.backlog);
            }
            let admin = self.clone();
            // The server would go on counting after a probe gave up, so the answer is kept for the next one.
            let task = tokio::spawn(async move {
                let (count, _turn) = (admin.count_backlog().await, turn);
                *admin.0.counter.last.lock() = count.as_ref().ok().cloned();
                count.map(|count| count.backlog)
            });
            task.await.map_err(|error| sqlx::Error::Io(error.into()))?
        };
        let last = self.0.counter.last.lock().clone();
        match last.filter(|last| !last.good_for.max(age).is_zero()) {
            Some(last) => tokio::time::timeout(PATIENCE, count).await.unwrap_or(Ok(last.backlog)),
            None => count.await,
        }
    }

    async fn count_backlog(&self) -> Result<Count, Error> {
        let started = Instant::now();
        let mut lanes = BTreeMap::new();
        for location in self.0.home.locations(&[Role::Outbox]).await? {
            // A probe does not queue behind operators, and gives up on a silent server as soon as the app does.
            add_rows(&mut lanes, self.0.home.database.fetch(query_at(&location, sql_file!("admin/lanes"))).await?)?;
        }
        let rows: u64 = lanes.values().map(|lane| lane.total.waiting() + lane.total.scheduled).sum();
        let backlog = lanes.into_iter().map(|(name, Lane { total, .. })| Backlog {
            consumer: (name != OUTBOX).then_some(name),
            waiting: total.waiting(),
            oldest: total.oldest,
        });
        let good_for = if rows >= LARGE { started.elapsed() * REUSE } else { Duration::ZERO };
        Ok(Count { backlog: backlog.collect(), ended_at: Instant::now(), good_for })
    }
}
