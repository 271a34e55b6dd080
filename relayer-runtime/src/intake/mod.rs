//! Takes deliveries from rows or from a broker, keeps them alive, and settles them in batches.
//!
//! Consumers and the dispatcher both read through a [`Feed`].

mod broker;
mod feed;
mod ledger;
mod queue;
mod rows;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use broker::BrokerReader;
pub(crate) use feed::Feed;
pub(crate) use ledger::{Capacity, Ledger, Ticket};
pub(crate) use queue::Queue;
pub(crate) use rows::RowReader;
use uuid::Uuid;

use crate::error::BoxError;
use crate::message::Envelope;
use crate::store::{RowRef, RowState, Tally};
use crate::transport::{Demand, async_trait};

/// Where a feed's deliveries come from.
#[async_trait]
pub(crate) trait Reader: Send + Sync {
    /// Waits for deliveries. It may return none.
    async fn receive(&self, demand: &Demand) -> Result<Vec<Arrival>, BoxError>;

    /// Extends the hold on deliveries, and says which are still held.
    async fn keep_alive(&self, handles: &[Handle]) -> Result<Vec<bool>, BoxError>;

    /// Carries out verdicts, and removes each from the batch once it needs no further try.
    async fn settle(&self, batch: &mut Vec<Settling>) -> Result<(), BoxError>;

    async fn close(&self) {}
}

/// Names a delivery to its reader.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Handle {
    Row {
        row: RowRef,
        is_head: bool,
    },
    /// A tag is good only for the receiver that gave it.
    Broker {
        generation: u64,
        tag: u64,
    },
}

pub(crate) struct Arrival {
    pub(crate) handle: Handle,
    pub(crate) envelope: Envelope,
    pub(crate) state: RowState,
}

/// A delivery that this process holds.
pub(crate) struct Held {
    pub(crate) ticket: Ticket,
    pub(crate) envelope: Arc<Envelope>,
    pub(crate) state: RowState,
}

/// What becomes of a delivery.
pub(crate) enum Verdict {
    Done,
    /// It comes again at once, as it was. `survived` says that it was worked on.
    Release {
        survived: bool,
    },
    Later(Duration, Failed),
    Dead(Failed),
    /// An outbox row waits for a subscriber.
    SetAside,
}

pub(crate) struct Failed {
    pub(crate) identity: Uuid,
    pub(crate) envelope: Arc<Envelope>,
    pub(crate) tally: Tally,
}

pub(crate) struct Settling {
    ticket: u64,
    handle: Handle,
    verdict: Verdict,
}
