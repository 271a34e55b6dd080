use std::time::Duration;

use relayer_migrations::Location;

use crate::store::LONGEST_SPAN;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// The options of one context.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct ContextOptions {
    schema: String,
    prefix: String,
    pub(super) retention: Duration,
    pub(crate) dispatch: bool,
    pub(super) cleanup: bool,
    pub(super) behind_pooler: bool,
}

impl Default for ContextOptions {
    fn default() -> Self {
        let location = Location::default();
        let (schema, prefix) = (location.schema().to_owned(), location.prefix().to_owned());
        Self { schema, prefix, retention: 7 * DAY, dispatch: true, cleanup: true, behind_pooler: false }
    }
}

impl ContextOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The schema of Relayer's tables. The default is `relayer`.
    pub fn schema(self, schema: impl Into<String>) -> Self {
        Self { schema: schema.into(), ..self }
    }

    /// A prefix for every name in the schema. The default is none.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// How long the inbox remembers a message, from its processing. The default is 7 days.
    /// A change applies to the messages that are processed after it.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention, ..self }
    }

    /// Whether this process dispatches the context's outbox. On by default. With it off, committed
    /// messages stay pending until a process that has it on takes them.
    pub fn dispatch(self, dispatch: bool) -> Self {
        Self { dispatch, ..self }
    }

    /// Whether this process deletes the context's expired inbox rows. On by default.
    pub fn cleanup(self, cleanup: bool) -> Self {
        Self { cleanup, ..self }
    }

    /// Set this when the pool leads to a transaction-mode pooler such as PgBouncer. Relayer then
    /// polls in place of `LISTEN`, and runs each of its statements in an explicit transaction.
    pub fn behind_pooler(self, behind_pooler: bool) -> Self {
        Self { behind_pooler, ..self }
    }

    /// Checks the options, and returns where they put the tables.
    pub(super) fn validate(&self) -> Result<Location, String> {
        if self.retention < Duration::from_millis(1) || self.retention > LONGEST_SPAN {
            return Err(format!("the retention {:?} must be between 1 ms and 1,000 years", self.retention));
        }
        Location::new(&self.schema, &self.prefix).map_err(|error| error.to_string())
    }
}
