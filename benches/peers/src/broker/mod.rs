//! Each broker's own client. They use the streams, queues and topics that Relayer's transport
//! creates, so that every contender gets the same durability and the same input.

#[cfg(feature = "kafka")]
mod kafka;
mod nats;
mod rabbitmq;

use std::sync::Arc;

use anyhow::Result;
use async_channel::{Receiver, Sender};
use async_trait::async_trait;
use futures_util::future::BoxFuture;
#[cfg(feature = "kafka")]
pub use kafka::KafkaCluster;
pub use nats::Nats;
pub use rabbitmq::RabbitMq;

/// The type of the input, and its consumer.
pub const INCOMING: &str = "orders.placed";
pub const BILLING: &str = "billing";
/// The type of the output, and its consumer, which does not run.
pub const OUTGOING: &str = "invoices.issued";
pub const SHIPPING: &str = "shipping";

/// As much as Relayer holds by default.
const PREFETCH: u16 = 256;

pub struct Delivery {
    pub(crate) body: Vec<u8>,
    /// Does nothing until it is awaited.
    pub(crate) acknowledge: BoxFuture<'static, Result<()>>,
}

#[async_trait]
pub trait Client: Send + Sync {
    /// Passes on the input for ever.
    async fn read(&self, feed: Sender<Delivery>) -> Result<()>;

    /// Publishes an outgoing message, and waits for the broker's confirmation.
    async fn publish(&self, body: Vec<u8>) -> Result<()>;

    /// Whether the broker still waits for an acknowledgement. False where it cannot be asked.
    async fn awaits_acknowledgement(&self) -> Result<bool> {
        Ok(false)
    }

    /// How many messages the broker keeps for a consumer that is not running.
    async fn waiting(&self, consumer: &str) -> Result<u64>;

    /// Clears up after a run.
    async fn remove(&self) -> Result<()>;
}

pub(crate) fn reader(client: Arc<dyn Client>) -> (BoxFuture<'static, Result<()>>, Receiver<Delivery>) {
    let (feed, deliveries) = async_channel::bounded(PREFETCH.into());
    (Box::pin(async move { client.read(feed).await }), deliveries)
}
