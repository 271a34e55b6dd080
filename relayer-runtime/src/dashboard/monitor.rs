//! The figures behind the live pages. Any number of open tabs costs the database as much as one.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::admin::{Admin, Cause, DeadLetterFilter, Status, Throughput};
use crate::error::Error;

/// How far back the charts go.
pub(super) const WINDOW: Duration = Duration::from_secs(600);
const SAMPLE_PAUSE: Duration = Duration::from_secs(5);
const TOP_CAUSES: u32 = 5;

pub(super) struct Monitor {
    admin: Admin,
    /// Counts the dashboard's own changes, each of which outdates every figure.
    changes: AtomicU64,
    status: Recent<Status>,
    throughput: Recent<Vec<Throughput>>,
    causes: Recent<Vec<Cause>>,
    history: Mutex<History>,
}

/// The database keeps no past backlog, so it is sampled while someone is looking.
#[derive(Default)]
struct History {
    samples: VecDeque<(Instant, u64)>,
    /// `Some` while a task samples.
    last_visit: Option<Instant>,
}

/// An answer, when it goes stale, and the number of changes before it.
struct Recent<T>(tokio::sync::Mutex<Option<(Arc<T>, Instant, u64)>>);

impl<T> Recent<T> {
    fn new() -> Self {
        Self(tokio::sync::Mutex::new(None))
    }

    /// The slower the query, the longer its answer is used.
    async fn get(&self, changes: u64, query: impl Future<Output = Result<T, Error>>) -> Result<Arc<T>, Error> {
        let mut recent = self.0.lock().await;
        if let Some((answer, ..)) = recent.as_ref().filter(|(_, until, at)| *at == changes && Instant::now() < *until) {
            return Ok(answer.clone());
        }
        let started = Instant::now();
        let answer = Arc::new(query.await?);
        *recent = Some((answer.clone(), Instant::now() + (started.elapsed() * 10).min(WINDOW / 10), changes));
        Ok(answer)
    }
}

impl Monitor {
    pub(super) fn new(admin: Admin) -> Arc<Self> {
        let (status, throughput, causes) = (Recent::new(), Recent::new(), Recent::new());
        Arc::new(Self { admin, changes: AtomicU64::new(0), status, throughput, causes, history: Mutex::default() })
    }

    pub(super) async fn status(&self) -> Result<Arc<Status>, Error> {
        let query = async {
            let status = self.admin.status().await?;
            let waiting = status.total(|consumer| consumer.counts.waiting()) + status.outbox.counts.waiting();
            let samples = &mut self.history.lock().samples;
            samples.retain(|(at, _)| at.elapsed() < WINDOW);
            if samples.back().is_some_and(|(at, _)| at.elapsed() < Duration::from_secs(1)) {
                samples.back_mut().into_iter().for_each(|(_, latest)| *latest = waiting);
            } else {
                samples.push_back((Instant::now(), waiting));
            }
            Ok(status)
        };
        self.status.get(self.changes.load(SeqCst), query).await
    }

    pub(super) async fn throughput(&self) -> Result<Arc<Vec<Throughput>>, Error> {
        let by_second = self.admin.throughput(Duration::from_secs(1), WINDOW.as_secs() as u16);
        self.throughput.get(self.changes.load(SeqCst), by_second).await
    }

    pub(super) async fn top_causes(&self) -> Result<Arc<Vec<Cause>>, Error> {
        self.causes.get(self.changes.load(SeqCst), self.admin.causes(&DeadLetterFilter::all(), 0, TOP_CAUSES)).await
    }

    /// How long ago each sample was taken, and how many messages waited then. Oldest first.
    pub(super) fn backlog(&self) -> Vec<(Duration, u64)> {
        self.history.lock().samples.iter().map(|(at, waiting)| (at.elapsed(), *waiting)).collect()
    }

    pub(super) fn note_change(&self) {
        self.changes.fetch_add(1, SeqCst);
    }

    /// Keeps the backlog sampled until one window after the last visit.
    pub(super) fn note_visit(self: &Arc<Self>) {
        if self.history.lock().last_visit.replace(Instant::now()).is_none() {
            tokio::spawn(sample(Arc::downgrade(self)));
        }
    }
}

async fn sample(monitor: Weak<Monitor>) {
    while let Some(monitor) = monitor.upgrade() {
        if monitor.history.lock().last_visit.take_if(|visit| visit.elapsed() > WINDOW).is_some() {
            return;
        }
        if let Err(error) = monitor.status().await {
            tracing::debug!(%error, "the dashboard could not sample the backlog");
        }
        drop(monitor);
        tokio::time::sleep(SAMPLE_PAUSE).await;
    }
}
