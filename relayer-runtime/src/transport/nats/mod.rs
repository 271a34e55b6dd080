//! NATS JetStream.

mod api;
mod connection;
mod durable;
mod publish;
mod pull;
mod receiver;
mod salvage;
mod trim;
mod wire;

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_nats::jetstream::Context;
use async_nats::{Client, ConnectOptions};
use tokio::sync::OnceCell;

use self::api::Api;
use self::connection::Origin;
use self::durable::Durable;
use self::publish::Witnesses;
use self::receiver::NatsReceiver;
use super::{PublishError, Receiver, Subscription, Transport, async_trait};
use crate::error::BoxError;
use crate::message::Envelope;

/// The NATS JetStream transport. It needs the feature `nats`, and a server of version 2.9 or later.
///
/// A message goes to the subject `relayer.<type>` in the stream `relayer`, which keeps it until
/// every consumer has acknowledged it. Each consumer is a durable pull consumer.
pub struct Nats {
    origin: Origin,
    api: OnceCell<Api>,
    prefix: String,
    stream: Option<String>,
    replicas: Option<usize>,
    max_payload: AtomicUsize,
    witnesses: Witnesses,
}

impl Nats {
    /// Connects, on first use, to a `nats://` or `tls://` URL, or to several with commas between.
    /// A URL may hold `user:password@` or `token@`.
    pub fn new(url: impl Into<String>) -> Self {
        Self::with_options(url, ConnectOptions::new().ping_interval(connection::PING_INTERVAL))
    }

    /// Connects with the client's own options, such as a credentials file or certificates.
    pub fn with_options(url: impl Into<String>, options: ConnectOptions) -> Self {
        Self::from_origin(Origin::Url(url.into(), Box::new(options)))
    }

    /// Uses a client that is already connected.
    pub fn from_client(client: Client) -> Self {
        Self::from_origin(Origin::Client(client))
    }

    /// Uses a JetStream context, such as one with a domain.
    pub fn from_context(context: Context) -> Self {
        Self::from_origin(Origin::Context(context))
    }

    /// Puts subjects under another prefix than `relayer`. The stream is named after it.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Names the stream. One that exists is used as it is, and must take the subjects `<prefix>.>`.
    pub fn stream(self, name: impl Into<String>) -> Self {
        Self { stream: Some(name.into()), ..self }
    }

    /// How many servers hold a stream that Relayer creates. The default is 3 in a cluster.
    pub fn replicas(self, replicas: usize) -> Self {
        Self { replicas: Some(replicas), ..self }
    }

    fn from_origin(origin: Origin) -> Self {
        Self {
            origin,
            api: OnceCell::new(),
            prefix: "relayer".into(),
            stream: None,
            replicas: None,
            max_payload: AtomicUsize::new(1024 * 1024),
            witnesses: Witnesses::default(),
        }
    }

    /// Fails at once during an outage, so that nothing piles up in the client's buffer.
    async fn api(&self) -> Result<&Api, BoxError> {
        let api = self.api.get_or_try_init(async || self.origin.connect().await.map(Api::new)).await?;
        api.require_connection()?;
        self.max_payload.store(api.client.max_payload(), Ordering::Relaxed);
        Ok(api)
    }

    fn stream_name(&self) -> String {
        self.stream.clone().unwrap_or_else(|| durable::escape(&self.prefix))
    }

    fn subject(&self, message_type: &str) -> String {
        format!("{}.{message_type}", self.prefix)
    }

    async fn ensure_stream(&self, api: &Api) -> Result<(), BoxError> {
        let (name, subjects) = (self.stream_name(), self.subject(">"));
        wire::check_subject(&self.prefix)?;
        api.ensure_stream(&name, &subjects, self.replicas).await?;
        if api.streams_of(&subjects).await?.contains(&name) {
            return Ok(());
        }
        Err(format!("the stream `{name}` does not take the subjects `{subjects}`: set `Nats::prefix` to match").into())
    }

    /// One durable consumer for the types, and one for each source whose stream exists.
    async fn durables(&self, api: &Api, subscription: &Subscription) -> Result<Vec<Durable>, BoxError> {
        let mut durables = vec![Durable::for_types(self.stream_name(), &self.prefix, subscription)];
        for source in &subscription.sources {
            let streams = api.streams_of(source).await?;
            durables.extend(
                streams.into_iter().map(|stream| Durable::for_source(stream, &self.prefix, source, subscription)),
            );
        }
        Ok(durables)
    }
}

#[async_trait]
impl Transport for Nats {
    fn system(&self) -> &'static str {
        "nats"
    }

    fn check(&self, envelope: &Envelope) -> Result<(), String> {
        wire::check(envelope, self.max_payload.load(Ordering::Relaxed))
    }

    async fn connect(&self) -> Result<(), BoxError> {
        self.ensure_stream(self.api().await?).await
    }

    async fn subscribe(&self, subscription: &Subscription) -> Result<(), BoxError> {
        subscription.require_one_source()?;
        let api = self.api().await?;
        self.ensure_stream(api).await?;
        for source in &subscription.sources {
            if api.streams_of(source).await?.is_empty() {
                let name = durable::escape(&format!("{}:{source}", self.prefix));
                api.ensure_stream(&name, source, self.replicas).await?;
            }
        }
        for durable in self.durables(api, subscription).await? {
            durable.ensure(api, subscription).await?;
        }
        Ok(())
    }

    async fn unsubscribe(&self, subscription: &Subscription) -> Result<(), BoxError> {
        // By name and in every stream, because the caller may no longer know the sources.
        let api = self.api().await?;
        let own = Durable::for_types(self.stream_name(), &self.prefix, subscription);
        api.delete_consumer(&own.stream, &own.name).await?;
        let of_source = durable::source_name(&self.prefix, &subscription.consumer, "");
        for stream in api.streams_of(">").await? {
            for consumer in api.consumers(&stream).await?.iter().filter(|found| found.name.starts_with(&of_source)) {
                api.delete_consumer(&stream, &consumer.name).await?;
            }
        }
        Ok(())
    }

    async fn receiver(&self, subscription: &Subscription) -> Result<Box<dyn Receiver>, BoxError> {
        let api = self.api().await?;
        let durables = self.durables(api, subscription).await?;
        Ok(Box::new(NatsReceiver::start(api.clone(), durables, subscription).await?))
    }

    async fn publish(&self, batch: &[&Envelope]) -> Vec<Result<(), PublishError>> {
        let results = self.publish_batch(batch).await;
        results.unwrap_or_else(|error| vec![Err(PublishError::unavailable(&*error)); batch.len()])
    }
}

/// Leaves out the URL, which can hold a password.
impl fmt::Debug for Nats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Nats").field("prefix", &self.prefix).field("stream", &self.stream).finish_non_exhaustive()
    }
}
