//! The failure policy: what follows from an attempt's outcome.

use std::time::Duration;

use uuid::Uuid;

use crate::boundary::{Failure, Outcome};
use crate::retry::RetryPolicy;
use crate::store::Tally;
use crate::telemetry::ConsumerMetrics;

/// How many failures of the database one delivery meets before they count against its message,
/// which may be their cause after all.
const EXCUSES: u32 = 10;

/// How far one delivery has come.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    pub(crate) tally: Tally,
    /// The id that the inbox goes by, or nil while that is unknown.
    pub(crate) identity: Uuid,
    excuses: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Committed,
    Duplicate,
    /// Another attempt after a short pause in memory.
    Again(Duration),
    /// Another delivery after a pause that holds nothing.
    Later(Duration),
    Dead,
    /// Nothing is spent, and the delivery comes again.
    LetGo,
}

impl Progress {
    pub(crate) fn new(tally: Tally) -> Self {
        Self { tally, ..Self::default() }
    }

    /// Every failure is then written to the tally.
    #[cfg(feature = "testing")]
    pub(crate) fn without_excuses() -> Self {
        Self { excuses: EXCUSES, ..Self::default() }
    }
}

pub(super) struct Policy<'a> {
    pub(super) consumer: &'a str,
    pub(super) retry: &'a RetryPolicy,
    pub(super) metrics: &'a ConsumerMetrics,
    /// Whether a handler has an `identity` function.
    pub(super) derives_ids: bool,
}

impl Policy<'_> {
    pub(super) fn judge(&self, outcome: Outcome, progress: &mut Progress) -> Decision {
        let (failure, requested) = match outcome {
            Outcome::Committed => return Decision::Committed,
            Outcome::Duplicate => return Decision::Duplicate,
            Outcome::Cancelled | Outcome::Unavailable(_) => return Decision::LetGo,
            // The claim has waited already.
            Outcome::Contended => return Decision::Again(Duration::ZERO),
            Outcome::RetryRequested(delay) => {
                (Failure::new("retry_requested", "a retry was requested".into()), Some(delay))
            }
            Outcome::Failed(failure) => (failure, None),
        };
        // The error of a decoder or an `identity` function can quote the body.
        let error = match failure.kind {
            Failure::UNDECODABLE => "the body cannot be decoded",
            Failure::INVALID_ID if self.derives_ids => "the `identity` function failed, or the id is not valid",
            _ => &failure.cause,
        };
        let (consumer, message_id) = (self.consumer, tracing::field::display(progress.identity));
        if failure.blameless && !failure.permanent && progress.excuses < EXCUSES {
            tracing::info!(consumer, message_id, error, "the database failed an attempt, which does not count");
            self.metrics.retry();
            progress.excuses += 1;
            return Decision::Again(Duration::from_micros(fastrand::u64(..1000 << progress.excuses)));
        }

        let attempt = progress.tally.attempts.saturating_add(1);
        let decision = if failure.permanent || attempt >= self.retry.attempts {
            tracing::error!(consumer, message_id, attempt, error, "giving up on a message, as a dead letter");
            self.metrics.dead_letter();
            Decision::Dead
        } else {
            let pause = requested.unwrap_or_else(|| self.retry.pause(attempt));
            tracing::warn!(consumer, message_id, attempt, error, ?pause, "an attempt failed, and another will follow");
            self.metrics.retry();
            let stays_here = requested.is_none() && failure.kind != Failure::UNKNOWN_TYPE;
            if stays_here && self.retry.is_quick(attempt, pause) {
                Decision::Again(pause)
            } else {
                Decision::Later(pause)
            }
        };
        progress.tally.spend(failure.cause);
        decision
    }
}
