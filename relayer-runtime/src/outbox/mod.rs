//! Sending: a message is checked, buffered, and written by its sender's own transaction.

mod options;
mod routes;
mod sends;

use std::sync::Arc;

pub use options::SendOptions;
pub(crate) use routes::{NamedTransport, QUEUE, Routes};
pub(crate) use sends::{Sends, Written, cancel};

use crate::message::Limits;
use crate::store::Store;

/// What all outboxes of an app have in common.
#[derive(Default)]
pub(crate) struct Sending {
    pub(crate) limits: Limits,
    pub(crate) source: Option<String>,
    /// Set once composition has found the built-in queue. A pipeline built by hand has none.
    pub(crate) routes: std::sync::OnceLock<Arc<Routes>>,
}

/// One outbox table, and how its rows leave.
pub(crate) struct Outbox {
    pub(crate) store: Arc<Store>,
    pub(crate) sending: Arc<Sending>,
    pub(crate) dispatch: bool,
}

impl Outbox {
    fn count_queued(&self, messages: u64) {
        if let Some(metrics) =
            self.sending.routes.get().and_then(|routes| routes.direct.as_ref()).filter(|_| messages > 0)
        {
            metrics.queued(messages);
        }
    }
}
