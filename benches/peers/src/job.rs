//! What all contenders share.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::Result;
use futures_util::future::{BoxFuture, try_join_all};
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgPoolOptions;
use sqlx::{PgConnection, PgPool};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::sql;

/// The bytes of an order's JSON besides its note.
const FRAME_BYTES: usize = 68;

/// The message, in and out.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub id: Uuid,
    /// Its place in the input.
    pub cents: i64,
    note: String,
}

impl Order {
    /// An order of about `bytes` as JSON. The note is random, so that compression gains little.
    pub fn new(place: u64, bytes: usize) -> Self {
        let note = std::iter::repeat_with(fastrand::alphanumeric).take(bytes.saturating_sub(FRAME_BYTES)).collect();
        Self { id: Uuid::now_v7(), cents: place as i64, note }
    }

    /// An outgoing message of the same size.
    pub fn reply(&self) -> Self {
        Self { id: Uuid::now_v7(), ..self.clone() }
    }

    /// Inserts the business row.
    pub async fn invoice(&self, conn: &mut PgConnection) -> sqlx::Result<()> {
        sqlx::query(sql!("invoice")).bind(self.id).bind(self.cents).execute(conn).await.map(drop)
    }

    /// Inserts the inbox row, for peers that have none of their own. False for a duplicate.
    pub(crate) async fn claim(&self, conn: &mut PgConnection) -> sqlx::Result<bool> {
        Ok(sqlx::query(sql!("claim")).bind(self.id).execute(conn).await?.rows_affected() == 1)
    }
}

/// Counts messages in memory, so that no server is asked how far a run is until it is nearly over.
pub struct Progress {
    count: AtomicU64,
    goal: u64,
    /// When the first message was counted.
    pub first: OnceLock<Instant>,
    pub reached: CancellationToken,
}

impl Progress {
    pub fn new(goal: u64) -> Arc<Self> {
        Arc::new(Self { count: AtomicU64::new(0), goal, first: OnceLock::new(), reached: CancellationToken::new() })
    }

    /// Call it at the last step of a message that the contender's own code sees.
    pub fn tick(&self) {
        self.first.get_or_init(Instant::now);
        if self.count.fetch_add(1, Relaxed) + 1 == self.goal {
            self.reached.cancel();
        }
    }

    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }
}

/// What a contender is given for one run.
#[derive(Clone)]
pub struct Setup {
    pub url: String,
    pub workers: usize,
    /// Whether pools ping a connection before they lend it, which is sqlx's default.
    pub ping: bool,
    pub progress: Arc<Progress>,
    pub stop: CancellationToken,
}

impl Setup {
    /// Relayer has three control connections and a listener beside its pool, so peers get four more.
    pub(crate) fn connections(&self) -> usize {
        self.workers + 4
    }

    /// A pool with all its connections open.
    pub async fn pool(&self, connections: usize) -> Result<PgPool> {
        let options = PgPoolOptions::new().max_connections(connections as u32).test_before_acquire(self.ping);
        let pool = options.connect(&self.url).await?;
        try_join_all((0..connections).map(|_| pool.acquire())).await?;
        Ok(pool)
    }

    /// Runs each loop as a task, until one fails or the run stops.
    pub(crate) fn spawn_all(&self, loops: Vec<BoxFuture<'static, Result<()>>>) -> BoxFuture<'static, Result<()>> {
        let stop = self.stop.clone();
        Box::pin(async move {
            let mut tasks = JoinSet::from_iter(loops);
            while let Some(Some(ended)) = stop.run_until_cancelled(tasks.join_next()).await {
                ended??;
            }
            stop.cancelled().await;
            tasks.shutdown().await;
            Ok(())
        })
    }
}

/// A contender at the starting line.
pub struct Prepared {
    /// Consumes from its first poll until [`Setup::stop`].
    pub run: BoxFuture<'static, Result<()>>,
    /// A query that has a row while a message is unacknowledged or undispatched.
    pub pending: &'static str,
    /// A query that counts the outgoing messages, if their destination is a table.
    pub arrived: Option<&'static str>,
}
