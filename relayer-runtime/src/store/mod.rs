//! Relayer's own tables, and the connections that it reaches them through.

mod database;
mod hints;
mod locations;
mod rows;
mod subscriptions;
mod tally;
mod watch;
mod writing;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

pub(crate) use database::{Database, NETWORK_TIMEOUT, Permit, sqlstate, within};
pub(crate) use hints::{Hint, Hints};
pub(crate) use locations::Role;
use parking_lot::{Mutex, RwLock};
use relayer_migrations::Location;
pub(crate) use rows::{LeasedRow, NewDeadLetter, NewRow, PutBack, RowRef, RowState, envelope_of, history_of};
use sqlx::{AssertSqlSafe, SqlStr};
pub use tally::FailedAttempt;
pub(crate) use tally::Tally;
pub(crate) use watch::{LaneWatch, Watching};
pub(crate) use writing::{Due, Guard, Outgoing, Receipt, Route};

use crate::message::Envelope;

/// The lane of outbox rows. Every other lane is a consumer's name.
pub(crate) const OUTBOX: &str = "";
/// Keeps a time that is worked out from now inside PostgreSQL's range.
pub(crate) const LONGEST_SPAN: Duration = Duration::from_secs(1000 * 365 * 24 * 3600);

/// One set of tables in one database.
pub(crate) struct Store {
    pub(crate) database: Arc<Database>,
    pub(crate) location: Location,
    pub(crate) hints: Hints,
    /// The dispatcher of this outbox, while one runs in this process.
    pub(crate) handoff: RwLock<Option<Arc<dyn Handoff>>>,
    watcher: Mutex<Weak<watch::Watcher>>,
    write_statements: Mutex<HashMap<writing::Shape, SqlStr>>,
}

impl Store {
    pub(crate) fn new(database: Arc<Database>, location: Location) -> Arc<Self> {
        Arc::new(Self {
            database,
            hints: Hints::new(&location),
            handoff: RwLock::default(),
            watcher: Mutex::default(),
            write_statements: Mutex::default(),
            location,
        })
    }

    pub(crate) fn query(&self, template: &str) -> Query<'static> {
        query_at(&self.location, template)
    }
}

/// Takes outbox rows that were leased as they were written, so that nothing is read back.
pub(crate) trait Handoff: Send + Sync {
    /// The lease to write such rows with, or `None` if there is no room for them.
    fn offer(&self, rows: usize, bytes: usize) -> Option<Duration>;

    /// `more_follow` says that the sender is working through a backlog.
    fn take(&self, rows: Vec<(RowRef, Envelope)>, more_follow: bool);
}

pub(crate) type Query<'q> = sqlx::query::Query<'q, sqlx::Postgres, sqlx::postgres::PgArguments>;

/// A statement on the tables at `location`, whose names are validated and quoted.
pub(crate) fn query_at(location: &Location, template: &str) -> Query<'static> {
    sqlx::query(AssertSqlSafe(location.render(template)))
}

/// The text of `sql/NAME.sql`.
macro_rules! sql_file {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/sql/", $name, ".sql"))
    };
}
pub(crate) use sql_file;
