//! What operators ask and do: backlog, dead letters, finding and sending messages, and consumers.
//!
//! The `relayer` command and the dashboard are built on [`Admin`]. Texts come back as they are
//! stored, so pass them through [`display`] before showing them.

mod backlog;
mod columns;
mod consumers;
mod dead_letters;
pub mod display;
mod filter;
mod find;
mod lanes;
mod mending;
mod sending;
mod status;
mod throughput;
mod unsent;

use std::sync::Arc;
use std::time::Duration;

pub use backlog::Backlog;
pub(crate) use columns::seconds;
pub use consumers::{ConsumerRecord, Removal};
pub use dead_letters::{BlockedKey, Cause, DeadLetter, DeadLetterDetail, Matches, Page};
pub use filter::DeadLetterFilter;
pub use find::{Processed, Stage, WaitingCopy, Whereabouts};
pub use lanes::{Counts, TypeCounts};
pub use mending::Progress;
use relayer_migrations::Location;
pub use sending::SendBatch;
use sqlx::PgPool;
use sqlx::postgres::PgRow;
pub use status::{ConsumerStatus, OutboxStatus, Status};
pub use throughput::Throughput;
use tokio::sync::Mutex;
pub use unsent::FailingSend;

use crate::context::Context;
use crate::error::Error;
pub use crate::store::FailedAttempt;
use crate::store::{Database, NETWORK_TIMEOUT, Query, Store};

/// Operators' statements read whole tables, so silence means less than it does elsewhere.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(120);

/// One context's queue, outbox and dead letters, as an operator sees them. Clones are cheap.
///
/// Get one from a running app, or with [`Admin::open`].
#[derive(Clone)]
pub struct Admin(Arc<Shared>);

struct Shared {
    home: Arc<Store>,
    origin: Origin,
    /// Leases are renewed on the same few connections, so operators take one at a time.
    turn: Mutex<()>,
    counter: backlog::Counter,
}

enum Origin {
    /// An app's context, whose outbox can change with a reload.
    App(Arc<Context>),
    /// The tables that it was opened at, on connections that no app shares.
    Opened(Arc<Store>),
}

impl Admin {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        Self::over(context.home.clone(), Origin::App(context))
    }

    fn over(home: Arc<Store>, origin: Origin) -> Self {
        Self(Arc::new(Shared { home, origin, turn: Mutex::default(), counter: Default::default() }))
    }

    /// Opens the context whose tables are at `location`, with no app running in this process.
    /// Fails if the tables are missing or of another version.
    pub async fn open(pool: PgPool, location: Location) -> Result<Self, Error> {
        let database = Database::new(pool, NETWORK_TIMEOUT, false);
        database.prepare(&location, false).await?;
        let outbox = Store::new(database.clone(), location);
        let home = Store::new(database, outbox.home().await?);
        Ok(Self::over(home, Origin::Opened(outbox)))
    }

    /// Where the queue and the dead letters are.
    pub fn location(&self) -> &Location {
        &self.0.home.location
    }

    /// Waits until running apps have been told of every change, and closes the connections that
    /// [`open`](Self::open) made. Without it, a program that exits at once leaves its changes to be
    /// found by their next poll. It does nothing for an app's own `Admin`.
    pub async fn close(self) {
        let Shared { home, origin: Origin::Opened(outbox), .. } = &*self.0 else { return };
        let _ =
            tokio::time::timeout(NETWORK_TIMEOUT, async { tokio::join!(home.announced(), outbox.announced()) }).await;
        home.database.close().await;
    }

    fn query(&self, template: &str) -> Query<'static> {
        self.0.home.query(template)
    }

    async fn fetch(&self, query: Query<'_>) -> Result<Vec<PgRow>, Error> {
        let _turn = self.0.turn.lock().await;
        Ok(self.0.home.database.fetch_within(STATEMENT_TIMEOUT, query).await?)
    }

    async fn fetch_as<T>(&self, query: Query<'_>, read: fn(&PgRow) -> sqlx::Result<T>) -> Result<Vec<T>, Error> {
        Ok(self.fetch(query).await?.iter().map(read).collect::<Result<_, _>>()?)
    }

    async fn fetch_one(&self, query: Query<'_>) -> Result<PgRow, Error> {
        Ok(self.fetch(query).await?.pop().ok_or(sqlx::Error::RowNotFound)?)
    }
}

impl std::fmt::Debug for Admin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Admin").field(self.location()).finish()
    }
}
