//! RabbitMQ.

mod connection;
mod mend;
mod publish;
mod receiver;
mod socket;
mod suspects;
mod topology;
mod wire;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::time::Duration;

use lapin::options::QueueDeleteOptions;
use lapin::tcp::OwnedTLSConfig;
use lapin::{Channel, ConnectionProperties};
use parking_lot::Mutex;

use self::connection::{Link, Settings};
use self::receiver::RabbitReceiver;
use super::{PublishError, Receiver, Subscription, Transport, async_trait};
use crate::error::BoxError;
use crate::message::Envelope;

const DEFAULT_EXCHANGE: &str = "relayer";
const PUBLISHER_HEARTBEAT: Duration = Duration::from_secs(5);

/// The RabbitMQ transport. It needs the feature `rabbitmq`, and a server of version 3.10 or later.
///
/// A message goes to the topic exchange `relayer`, with its type as the routing key. Each consumer
/// has the quorum queue `relayer.<name>`.
pub struct RabbitMq {
    settings: Settings,
    exchange: String,
    /// By consumer.
    queues: HashMap<String, String>,
    /// By source.
    source_exchanges: HashMap<String, String>,
    max_body: usize,
    /// Apart from `consuming`, because a resource alarm blocks a connection that publishes.
    publishing: Link,
    /// By consumer, because the heartbeat follows the lease, and so that one's fault ends no other's deliveries.
    consuming: Mutex<HashMap<String, std::sync::Arc<Link>>>,
    /// Publishing channels with nothing unconfirmed.
    idle: Mutex<Vec<Channel>>,
    /// The types of a batch that was not confirmed in time, until each has been.
    suspects: Mutex<HashSet<String>>,
}

impl RabbitMq {
    /// Connects, on first use, to an `amqp://` or `amqps://` URL.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            settings: Settings { url: url.into(), properties: Default::default(), tls: Default::default() },
            exchange: DEFAULT_EXCHANGE.into(),
            queues: HashMap::new(),
            source_exchanges: HashMap::new(),
            max_body: 16 * 1024 * 1024,
            publishing: Link::default(),
            consuming: Mutex::default(),
            idle: Mutex::default(),
            suspects: Mutex::default(),
        }
    }

    /// Sets the client's own connection properties, such as a name or an authentication provider.
    /// Leave its automatic recovery off: Relayer reconnects, and knows which deliveries that voids.
    pub fn properties(mut self, properties: ConnectionProperties) -> Self {
        self.settings.properties = properties;
        self
    }

    /// Sets a client certificate or a private certificate authority.
    pub fn tls(mut self, tls: OwnedTLSConfig) -> Self {
        self.settings.tls = tls;
        self
    }

    /// Uses another exchange than `relayer`. One that exists is used as it is. Queues are named
    /// after it.
    pub fn exchange(self, name: impl Into<String>) -> Self {
        Self { exchange: name.into(), ..self }
    }

    /// Names a consumer's queue. One that exists is used as it is, unless the consumer is `ordered`:
    /// then it must have the arguments that Relayer would give it.
    pub fn queue(mut self, consumer: impl Into<String>, queue: impl Into<String>) -> Self {
        self.queues.insert(consumer.into(), queue.into());
        self
    }

    /// Says that a handler's `source` is a routing key of another exchange, which must exist.
    pub fn source_exchange(mut self, source: impl Into<String>, exchange: impl Into<String>) -> Self {
        self.source_exchanges.insert(source.into(), exchange.into());
        self
    }

    /// The server's `max_message_size`, which a client cannot ask for. The default is 16 MiB.
    pub fn max_message_size(self, bytes: usize) -> Self {
        Self { max_body: bytes, ..self }
    }

    /// The server gives up on a replica, and takes its deliveries back, after about two silent heartbeats.
    async fn channel_for(&self, subscription: &Subscription) -> Result<Channel, BoxError> {
        let link = self.consuming.lock().entry(subscription.consumer.clone()).or_default().clone();
        link.channel(&self.settings, subscription.lease / 2).await
    }
}

#[async_trait]
impl Transport for RabbitMq {
    fn system(&self) -> &'static str {
        "rabbitmq"
    }

    fn check(&self, envelope: &Envelope) -> Result<(), String> {
        wire::write(envelope, self.max_body).map(drop)
    }

    async fn connect(&self) -> Result<(), BoxError> {
        let channel = self.publishing_channel().await?;
        self.idle.lock().push(channel);
        Ok(())
    }

    async fn subscribe(&self, subscription: &Subscription) -> Result<(), BoxError> {
        self.declare(subscription).await
    }

    async fn unsubscribe(&self, subscription: &Subscription) -> Result<(), BoxError> {
        let channel = self.channel_for(subscription).await?;
        channel.queue_delete(self.queue_name(subscription)?, QueueDeleteOptions::default()).await?;
        Ok(())
    }

    async fn receiver(&self, subscription: &Subscription) -> Result<Box<dyn Receiver>, BoxError> {
        let (channel, queue) = (self.channel_for(subscription).await?, self.queue_name(subscription)?);
        Ok(Box::new(RabbitReceiver::new(channel, queue, self.bindings(subscription), subscription)))
    }

    fn source_of(&self, subscription: &Subscription, envelope: &Envelope) -> Option<String> {
        wire::stored_source(&self.bindings(subscription), envelope)
    }

    async fn publish(&self, batch: &[&Envelope]) -> Vec<Result<(), PublishError>> {
        self.publish_suspects_apart(batch).await
    }
}

/// Leaves out the URL, which can hold a password.
impl fmt::Debug for RabbitMq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RabbitMq").field("exchange", &self.exchange).finish_non_exhaustive()
    }
}
