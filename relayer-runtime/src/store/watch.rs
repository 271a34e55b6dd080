//! Finds work for a store's lanes: by polling, which is sure, and by listening, which is quick.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::PgListener;
use sqlx::{Executor, Row};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::hints::LaneSignal;
use super::{Store, sql_file, within};
use crate::telemetry::Vitals;

/// The least time between two polls, however densely rows fall due.
const POLL_PACE: Duration = Duration::from_millis(20);
const LISTENER_PAUSE: Duration = Duration::from_secs(1);

/// How an app watches its stores.
#[derive(Clone)]
pub(crate) struct Watching {
    pub(crate) poll_interval: Duration,
    pub(crate) vitals: Arc<Vitals>,
}

/// A store is polled and listened to for as long as one of these lives.
pub(crate) struct LaneWatch {
    pub(crate) signal: Arc<LaneSignal>,
    _watcher: Arc<Watcher>,
}

pub(super) type Watcher = AbortOnDropHandle<()>;

impl Store {
    pub(crate) fn watch(self: &Arc<Self>, lane: &str, watching: &Watching) -> LaneWatch {
        let signal = self.hints.watch(lane);
        let mut shared = self.watcher.lock();
        let watcher = shared.upgrade().unwrap_or_else(|| {
            let (store, watching) = (self.clone(), watching.clone());
            Arc::new(AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::join!(store.keep_polling(&watching), store.keep_listening());
            })))
        });
        *shared = Arc::downgrade(&watcher);
        LaneWatch { signal, _watcher: watcher }
    }

    async fn keep_polling(&self, Watching { poll_interval, vitals }: &Watching) {
        let task = vitals.task(format!("polling {}", self.location));
        loop {
            match vitals.supervise(&task, self.poll(*poll_interval)).await {
                Ok(pause) => {
                    sleep(POLL_PACE).await;
                    let _ = timeout(pause.saturating_sub(POLL_PACE), self.hints.poll_now.notified()).await;
                }
                Err(pause) => sleep(pause).await,
            }
        }
    }

    /// A listener that fails is no fault in health, because polling does its job.
    async fn keep_listening(&self) {
        if self.database.behind_pooler {
            return;
        }
        loop {
            let Err(error) = self.listen().await;
            tracing::debug!(%error, "the listener stopped, and will start again");
            sleep(LISTENER_PAUSE).await;
        }
    }

    /// One query covers all lanes. Wakes those with due rows, and says when to poll again.
    async fn poll(&self, interval: Duration) -> sqlx::Result<Duration> {
        let mut pause = interval;
        let lanes = self.hints.watched_lanes();
        for lane in self.database.fetch(self.query(sql_file!("poll")).bind(lanes)).await? {
            let (oldest_due, arrivals): (Option<i64>, bool) = (lane.try_get(1)?, lane.try_get(2)?);
            if let Some(seconds) = lane.try_get::<Option<f64>, _>(3)? {
                pause = pause.min(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(pause));
            }
            if let Some(signal) = self.hints.signal(lane.try_get(0)?).filter(|_| arrivals || oldest_due.is_some()) {
                let mut news = signal.news.lock();
                news.arrivals |= arrivals;
                news.oldest_due = oldest_due;
                signal.wake.notify_one();
            }
        }
        Ok(pause)
    }

    /// Hears other processes' hints until the connection fails or goes silent.
    async fn listen(&self) -> sqlx::Result<Infallible> {
        let deadline = self.database.network_timeout;
        let mut listener = within(deadline, PgListener::connect_with(&self.database.side_pool())).await?;
        listener.eager_reconnect(false);
        within(deadline, listener.listen(&self.hints.channel)).await?;
        // Rows may have come while nobody listened.
        self.hints.poll_now.notify_one();
        loop {
            let Ok(heard) = timeout(deadline, listener.try_recv()).await else {
                within(deadline, listener.execute("")).await?;
                continue;
            };
            let notification = heard?.ok_or_else(|| std::io::Error::from(std::io::ErrorKind::ConnectionAborted))?;
            let payload = notification.payload();
            if let Some((_, hint)) = payload.split_once(' ').filter(|_| !payload.starts_with(&self.hints.sender)) {
                self.hints.hear(hint);
            }
        }
    }
}
