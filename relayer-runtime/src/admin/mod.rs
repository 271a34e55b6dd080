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

use std::sync::Arc;
use std::time::Duration;

pub use backlog::Backlog;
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

use crate::error::Error;
pub use crate::store::FailedAttempt;
use crate::store::{Database, NETWORK_TIMEOUT, Query, Role, Store};

/// Operators' statements read whole tables, so silence means less than it does elsewhere.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(120);

/// One context's queue, outbox and dead letters, as an operator sees them. Clones are cheap.
///
/// Get one from a running app, or with [`Admin::open`].
#[derive(Clone)]
pub struct Admin(Arc<Shared>);

struct Shared {
    home: Arc<Store>,
    /// Takes what is sent. It differs from `home` after a reload.
    outbox: Arc<Store>,
    /// Whether no app shares the stores.
    standalone: bool,
    /// Leases are renewed on the same few connections, so operators take one at a time.
    turn: Mutex<()>,
    counter: backlog::Counter,
}

impl Admin {
    pub(crate) fn new(home: Arc<Store>) -> Self {
        Self::over(home.clone(), home, false)
    }

    fn over(home: Arc<Store>, outbox: Arc<Store>, standalone: bool) -> Self {
        Self(Arc::new(Shared { home, outbox, standalone, turn: Mutex::default(), counter: Default::default() }))
    }

    /// Opens the context whose tables are at `location`, with no app running in this process.
    /// Fails if the tables are missing or of another version.
    pub async fn open(pool: PgPool, location: Location) -> Result<Self, Error> {
        let mut tx = pool.begin().await?;
        relayer_migrations::check(&mut tx, &location).await?;
        tx.commit().await?;
        let database = Database::new(pool, NETWORK_TIMEOUT, false);
        let outbox = Store::new(database.clone(), location);
        let home = Store::new(database, outbox.home().await?);
        Ok(Self::over(home, outbox, true))
    }

    /// Where the queue and the dead letters are.
    pub fn location(&self) -> &Location {
        &self.0.home.location
    }

    /// Waits until running apps have been told of every change, and closes the connections that
    /// [`open`](Self::open) made. Without it, a program that exits at once leaves its changes to be
    /// found by their next poll. It does nothing for an app's own `Admin`.
    pub async fn close(self) {
        let Shared { home, outbox, standalone: true, .. } = &*self.0 else { return };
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

    /// The home tables, and the others that are recorded in one of these roles.
    async fn locations(&self, roles: &[Role]) -> Result<Vec<Location>, Error> {
        let mut locations = vec![self.location().clone()];
        for &role in roles {
            for location in self.0.home.recorded(role).await? {
                if !locations.contains(&location) {
                    locations.push(location);
                }
            }
        }
        Ok(locations)
    }
}

impl std::fmt::Debug for Admin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Admin").field(self.location()).finish()
    }
}
