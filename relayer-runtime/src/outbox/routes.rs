use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::store::Store;
use crate::telemetry::DispatchMetrics;
use crate::transport::Transport;

/// The name of the built-in queue among an app's transports.
pub(crate) const QUEUE: &str = "postgres";

pub(crate) struct NamedTransport {
    pub(crate) name: String,
    pub(crate) transport: Arc<dyn Transport>,
    /// The tables of the built-in queue, if this is it.
    pub(crate) queue: Option<Arc<Store>>,
}

impl NamedTransport {
    pub(crate) fn is_queue_in(&self, store: &Arc<Store>) -> bool {
        self.queue.as_ref().is_some_and(|queue| Arc::ptr_eq(queue, store))
    }
}

/// Which transport carries each message type.
pub(crate) struct Routes {
    /// The first is the default.
    pub(crate) transports: Vec<NamedTransport>,
    pub(crate) by_type: HashMap<&'static str, usize>,
    /// Types that are dropped when nobody subscribes.
    pub(crate) droppable: HashSet<&'static str>,
    /// The transports that take over the rows of others, by the old names.
    pub(crate) successors: HashMap<String, usize>,
    /// Whether messages are routed to more than one transport.
    pub(crate) is_split: bool,
    /// Of the sends that are written straight into the built-in queue.
    pub(crate) direct: Option<DispatchMetrics>,
}

impl Routes {
    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.transports.iter().position(|named| named.name == name || name == "default")
    }

    pub(crate) fn index_of(&self, message_type: &str) -> usize {
        self.by_type.get(message_type).copied().unwrap_or(0)
    }

    /// Where an outbox row goes. `None` if it was sent for a transport that this app does not have.
    pub(crate) fn for_row(&self, message_type: &str, sent_for: Option<&str>) -> Option<usize> {
        match sent_for {
            None => Some(self.index_of(message_type)),
            Some(name) => self.successors.get(name).copied().or_else(|| self.find(name)),
        }
    }

    pub(crate) fn transport_of(&self, message_type: &str) -> &NamedTransport {
        &self.transports[self.index_of(message_type)]
    }
}
