use std::time::SystemTime;

use serde::{Deserialize, Serialize};

const KEPT_FAILURES: usize = 20;

/// One entry of a message's attempt history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FailedAttempt {
    /// The attempt's number, from 1. It starts again after a replay.
    pub attempt: u32,
    /// When it failed, in RFC 3339.
    pub at: String,
    /// Why it failed.
    pub error: String,
}

/// The attempts that a message has spent.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) attempts: u32,
    pub(crate) history: Vec<FailedAttempt>,
}

impl Tally {
    /// Spends an attempt. The history keeps the first failure and the latest ones.
    pub(crate) fn spend(&mut self, error: String) {
        self.attempts = self.attempts.saturating_add(1);
        if self.history.len() >= KEPT_FAILURES {
            self.history.remove(1);
        }
        let at = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        self.history.push(FailedAttempt { attempt: self.attempts, at, error });
    }

    pub(super) fn attempts_column(&self) -> i32 {
        self.attempts.try_into().unwrap_or(i32::MAX)
    }

    pub(crate) fn last_error(&self) -> Option<&str> {
        self.history.last().map(|failure| &*failure.error)
    }

    pub(super) fn history_json(&self) -> String {
        serde_json::to_string(&self.history).expect("numbers and strings are valid JSON")
    }
}
