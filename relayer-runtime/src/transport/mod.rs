//! How messages travel between services.
//!
//! A transport only moves bytes. Retry timing, dead letters, order across replicas, deduplication
//! and metrics are written once, above it.

pub mod cloudevents;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "nats")]
mod nats;
#[cfg(any(feature = "nats", feature = "rabbitmq"))]
mod pattern;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;

use std::time::Duration;

/// Put this attribute on an `impl` of [`Transport`] or [`Receiver`].
pub use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

#[cfg(feature = "kafka")]
pub use self::kafka::Kafka;
#[cfg(feature = "nats")]
pub use self::nats::Nats;
#[cfg(feature = "rabbitmq")]
pub use self::rabbitmq::RabbitMq;
use crate::error::BoxError;
use crate::message::Envelope;

/// A broker, as Relayer sees it. It reconnects by itself, or on the next call after a failure.
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    /// The kind of broker, such as `"nats"`. It is the `messaging.system` of spans and metrics.
    fn system(&self) -> &'static str;

    /// Says why this message could never be published, so that `send` can refuse it. Does no I/O.
    fn check(&self, _envelope: &Envelope) -> Result<(), String> {
        Ok(())
    }

    /// Connects, and learns the broker's limits. `build()` calls it once, before anything else.
    async fn connect(&self) -> Result<(), BoxError> {
        Ok(())
    }

    /// Creates a subscription, or adds types to it. From then on the broker keeps a copy of each
    /// such message for that consumer. Types that an earlier call added stay, because a rolling
    /// deploy runs two versions at once.
    ///
    /// An error fails `build()`. Return one if the subscription cannot be honoured, such as an
    /// ordered one on a queue that has several active readers.
    async fn subscribe(&self, subscription: &Subscription) -> Result<(), BoxError>;

    /// Deletes a subscription and the messages that wait in it. Succeeds if there is none.
    async fn unsubscribe(&self, subscription: &Subscription) -> Result<(), BoxError>;

    /// Starts reading a subscription, in competition with other replicas. After any error from a
    /// receiver, Relayer closes it and calls `subscribe` and this again.
    async fn receiver(&self, subscription: &Subscription) -> Result<Box<dyn Receiver>, BoxError>;

    /// Which of [`Subscription::sources`] brought a message that another replica received with no
    /// [`source`](Received::source). Only a broker that puts a consumer's sources in one queue needs
    /// it: in a rolling deploy, an old replica there gets the messages of a new source. Does no I/O.
    fn source_of(&self, _subscription: &Subscription, _envelope: &Envelope) -> Option<String> {
        None
    }

    /// Publishes a batch, and returns one result for each message, in order. `Ok` means that the
    /// broker has confirmed a durable copy, because the outbox row is then deleted.
    ///
    /// A batch never holds two messages with the same key. The future is dropped at a deadline.
    async fn publish(&self, batch: &[&Envelope]) -> Vec<Result<(), PublishError>>;
}

/// One replica's reading of one subscription.
///
/// `receive` runs at the same time as `keep_alive` and `settle`, but never twice at once.
#[async_trait]
pub trait Receiver: Send + Sync + 'static {
    /// Waits for deliveries. It may return none, and must return soon after `demand.stop` fires.
    /// It should return an error when the broker or the subscription is gone. At a graceful stop
    /// the last call comes after `demand.stop` has fired, and should end what the broker sends.
    ///
    /// For an ordered subscription, the first delivery of each message must come in the broker's
    /// order across all replicas: a message may be returned only when every earlier one with its
    /// key is acknowledged, or was returned before it by this same receiver.
    async fn receive(&self, demand: &Demand) -> Result<Vec<Received>, BoxError>;

    /// Keeps the broker from redelivering these, for at least [`Subscription::lease`].
    async fn keep_alive(&self, tags: &[u64]) -> Result<(), BoxError>;

    /// Acknowledges some deliveries, and lets others go so that they come again. Tags come in any
    /// order.
    async fn settle(&self, acknowledge: &[u64], release: &[u64]) -> Result<(), BoxError>;

    /// Flushes acknowledgements, and lets go of every delivery that is not settled.
    async fn close(&self);
}

/// What one consumer reads from one transport.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subscription {
    /// The consumer's name. Each name gets its own copy of a message.
    pub consumer: String,
    /// The wire names to receive, aliases included.
    pub message_types: Vec<String>,
    /// Foreign subjects, routing keys or topics to receive too, in the broker's own spelling.
    pub sources: Vec<String>,
    /// Whether the consumer is `ordered`.
    pub ordered: bool,
    /// Whether a handler has an `identity` function, so that the inbox does not go by message id.
    pub(crate) own_identity: bool,
    /// The most deliveries that one replica holds.
    pub prefetch: usize,
    /// The most bytes that one replica holds.
    pub prefetch_bytes: usize,
    /// How long the broker should wait for a silent replica. Keep-alives come three times as often.
    pub lease: Duration,
}

impl Subscription {
    /// For a broker that keeps no order between two sources, or between a source and other types.
    #[cfg(any(feature = "nats", feature = "kafka"))]
    pub(crate) fn require_one_source(&self) -> Result<(), String> {
        if self.ordered && !self.sources.is_empty() && self.sources.len() + self.message_types.len() > 2 {
            let why = "this broker keeps no order between a source and other messages";
            return Err(format!("`{}` is `ordered`, but {why}: give each source a consumer of its own", self.consumer));
        }
        Ok(())
    }

    /// An unordered subscription with default settings.
    pub fn new(consumer: impl Into<String>, message_types: Vec<String>) -> Self {
        Self {
            consumer: consumer.into(),
            message_types,
            sources: Vec::new(),
            ordered: false,
            own_identity: false,
            prefetch: 256,
            prefetch_bytes: 32 * 1024 * 1024,
            lease: Duration::from_secs(30),
        }
    }
}

/// How much a consumer can take now.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Demand {
    /// The most deliveries to return. At least 1.
    pub messages: usize,
    /// The bytes to return. The last delivery may pass it.
    pub bytes: usize,
    /// How many deliveries this replica should hold in all at its current pace. A broker that
    /// pushes should be given this as its limit, so that slow handlers leave work for other replicas.
    pub window: usize,
    /// Fires when the app shuts down.
    pub stop: CancellationToken,
}

impl Demand {
    /// Room for `messages` deliveries of `bytes` in all.
    pub fn new(messages: usize, bytes: usize) -> Self {
        Self { messages, bytes, window: messages, stop: CancellationToken::new() }
    }

    /// Takes deliveries from `next` until it has no more, or the demand is met.
    pub fn take(&self, mut next: impl FnMut() -> Option<Received>) -> Vec<Received> {
        let (mut taken, mut bytes) = (Vec::new(), 0);
        while let Some(received) = next() {
            bytes += received.envelope.size();
            taken.push(received);
            if taken.len() >= self.messages || bytes >= self.bytes {
                break;
            }
        }
        taken
    }
}

/// One delivery from a [`Receiver`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Received {
    /// Names the delivery in later calls to the same receiver.
    pub tag: u64,
    /// The message. Pass on whatever came, however broken: it becomes a dead letter.
    pub envelope: Envelope,
    /// Which of [`Subscription::sources`] it came by, if any.
    pub source: Option<String>,
    /// Whether a replica may have had it before. Relayer then stores it as a row, where a message
    /// that crashes the process is found out.
    pub redelivered: bool,
}

impl Received {
    /// A first delivery that came by its type.
    pub fn new(tag: u64, envelope: Envelope) -> Self {
        Self { tag, envelope, source: None, redelivered: false }
    }
}

/// Why a message was not published. Its outbox row stays in every case.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PublishError {
    /// Nobody subscribes to the type. The row waits for the first subscriber.
    #[error("no subscriber")]
    NoSubscriber,
    /// The broker refused this message. The row backs off, and others go on.
    #[error("refused by the broker: {0}")]
    Refused(String),
    /// The broker did not confirm. Dispatch backs off. The text must hold no password.
    #[error("the broker is unavailable: {0}")]
    Unavailable(String),
}

impl PublishError {
    /// [`Unavailable`](Self::Unavailable), with the text of an error and its sources.
    pub fn unavailable(error: &(dyn std::error::Error + 'static)) -> Self {
        Self::Unavailable(crate::text::describe(error))
    }
}

/// Gives a call to a transport or a receiver its deadline.
pub(crate) async fn in_time<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    let answer = tokio::time::timeout(limit, call).await;
    answer.unwrap_or_else(|_| Err(format!("the broker gave no answer within {limit:?}").into()))
}

/// Subscribing can take several requests, so it has several network timeouts.
pub(crate) async fn subscribe_in_time(
    transport: &dyn Transport,
    subscription: &Subscription,
    network_timeout: Duration,
) -> Result<(), BoxError> {
    in_time(3 * network_timeout, transport.subscribe(subscription)).await
}
