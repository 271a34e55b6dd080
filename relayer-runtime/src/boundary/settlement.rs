use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::text::printable;

/// Lets an attempt ask how it should end. A handler can take it as `&Settlement`.
///
/// An attempt takes one request. The boundary carries it out after the handler has returned.
#[derive(Clone, Debug)]
pub struct Settlement(Arc<Mutex<Pending>>);

#[derive(Debug, Default)]
struct Pending {
    request: Option<Request>,
    ended: bool,
}

/// How an attempt asked to end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Commit and acknowledge.
    Complete,
    /// Roll back, and deliver again after the delay.
    Retry(Duration),
    /// Roll back, and keep the message as a dead letter with this reason.
    DeadLetter(String),
}

/// Why a request was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SettlementError {
    /// The attempt has made its request already.
    #[error("this attempt has already requested {0:?}")]
    AlreadyRequested(Request),
    /// The transaction has been committed or rolled back.
    #[error("this attempt has ended, so its outcome cannot change")]
    Ended,
}

impl Settlement {
    pub(super) fn new() -> Self {
        Self(Arc::default())
    }

    /// Asks to commit, as returning `Ok` does. A later error or a failed commit cancels it.
    pub fn complete(&self) -> Result<(), SettlementError> {
        self.request(Request::Complete)
    }

    /// Asks to roll back and try again after `delay`. It spends an attempt of the retry policy.
    pub fn retry(&self, delay: Duration) -> Result<(), SettlementError> {
        self.request(Request::Retry(delay))
    }

    /// Asks to roll back and keep the message as a dead letter.
    pub fn dead_letter(&self, reason: impl fmt::Display) -> Result<(), SettlementError> {
        self.request(Request::DeadLetter(printable(&reason.to_string())))
    }

    /// The pending request.
    pub fn requested(&self) -> Option<Request> {
        self.0.lock().request.clone()
    }

    fn request(&self, request: Request) -> Result<(), SettlementError> {
        match &mut *self.0.lock() {
            Pending { ended: true, .. } => Err(SettlementError::Ended),
            Pending { request: Some(first), .. } => Err(SettlementError::AlreadyRequested(first.clone())),
            Pending { request: slot, .. } => {
                *slot = Some(request);
                Ok(())
            }
        }
    }

    /// Requests complete unless something is pending, and returns what stands.
    pub(super) fn decide(&self) -> Request {
        self.0.lock().request.get_or_insert(Request::Complete).clone()
    }

    /// Refuses further requests. Without a commit, a requested complete is cancelled.
    pub(super) fn end(&self, committed: bool) {
        let mut pending = self.0.lock();
        pending.ended = true;
        pending.request.take_if(|request| !committed && *request == Request::Complete);
    }
}
