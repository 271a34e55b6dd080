use std::fmt;

use relayer_migrations::{InvalidLocation, SchemaError};

/// Any error that can cross threads.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What can go wrong outside an attempt.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The app or pipeline is wired wrongly. All problems are listed.
    #[error(transparent)]
    Composition(#[from] Problems),
    /// A statement failed, or the database could not be reached.
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    /// The tables are missing or of another version.
    #[error(transparent)]
    Schema(#[from] SchemaError),
    /// A schema or prefix was refused.
    #[error(transparent)]
    Location(#[from] InvalidLocation),
    /// A message was refused.
    #[error(transparent)]
    Send(#[from] SendError),
    /// A context, state or scoped service was asked for and never registered.
    #[error("{0}")]
    Unregistered(String),
    /// The transaction was rolled back, with its sends.
    #[error("the transaction was not committed: {0}")]
    RolledBack(#[source] BoxError),
    /// The connection broke during `COMMIT`. The transaction is committed whole or not at all.
    #[error("the outcome of the commit is unknown: {0}")]
    CommitUnknown(#[source] sqlx::Error),
    /// A delivery was not settled, and its broker should deliver it again.
    #[error("the delivery was not settled: {0}")]
    Unsettled(#[source] BoxError),
    /// A transport failed.
    #[error("the transport failed: {0}")]
    Transport(#[source] BoxError),
    /// The request makes no sense in the current state. The text says why.
    #[error("{0}")]
    Refused(String),
}

/// Why a message cannot be sent. Nothing was added to the transaction.
#[derive(Debug, thiserror::Error)]
#[error("cannot send `{message_type}`: {reason}")]
pub struct SendError {
    message_type: String,
    reason: String,
}

impl SendError {
    pub(crate) fn new(message_type: &str, reason: impl fmt::Display) -> Self {
        Self { message_type: crate::text::printable(message_type), reason: reason.to_string() }
    }
}

/// Everything that composition found wrong.
#[derive(Debug, Default)]
pub struct Problems(Vec<String>);

impl Problems {
    /// One sentence for each problem.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub(crate) fn add(&mut self, problem: impl fmt::Display) {
        let problem = problem.to_string();
        if !self.0.contains(&problem) {
            self.0.push(problem);
        }
    }

    /// Records a failure under `subject`, and passes a success on.
    pub(crate) fn note<T>(&mut self, subject: impl fmt::Display, result: Result<T, impl fmt::Display>) -> Option<T> {
        result.map_err(|problem| self.add(format!("{subject}: {problem}"))).ok()
    }

    /// Fails if there is any problem so far.
    pub(crate) fn check(&mut self) -> Result<(), Error> {
        if self.0.is_empty() { Ok(()) } else { Err(std::mem::take(self).into()) }
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Relayer cannot start:")?;
        self.iter().try_for_each(|problem| write!(f, "\n  - {problem}"))
    }
}

impl std::error::Error for Problems {}
