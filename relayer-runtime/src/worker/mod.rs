//! Runs a consumer's deliveries, on connections that are kept while there is work for them.

mod crashes;
mod crew;
mod ending;
mod shift;

pub(crate) use crashes::Gate;
pub(crate) use crew::Crew;
use std::sync::Arc;

use crate::intake::Ticket;
use crate::message::Envelope;
use crate::pipeline::Progress;

/// A delivery on its way through a consumer.
struct Job {
    ticket: Ticket,
    envelope: Arc<Envelope>,
    progress: Progress,
    suspicion: crashes::Suspicion,
    /// Whether its tally holds attempts that are not stored yet.
    is_retried: bool,
}
