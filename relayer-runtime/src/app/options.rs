use std::time::Duration;

use crate::intake::Capacity;
use crate::pipeline::{RetryPolicy, Settings};
use crate::store::NETWORK_TIMEOUT;
use crate::transport::Subscription;

/// Overrides a consumer's attribute at registration, from run-time configuration.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ConsumerOptions {
    retry: Option<RetryPolicy>,
    timeout: Option<Duration>,
    concurrency: Option<usize>,
    inbox_schema: Option<String>,
    inbox_prefix: Option<String>,
    transport: Option<String>,
}

impl ConsumerOptions {
    /// Overrides nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the whole retry policy.
    pub fn retry(self, policy: RetryPolicy) -> Self {
        Self { retry: Some(policy), ..self }
    }

    /// How long the middleware and the handler may take.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// How many attempts one replica runs at once.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: Some(concurrency), ..self }
    }

    /// Turns the inbox on, in this schema. Only for a context without an outbox.
    pub fn inbox_schema(self, schema: impl Into<String>) -> Self {
        Self { inbox_schema: Some(schema.into()), ..self }
    }

    /// Turns the inbox on, under this prefix. Only for a context without an outbox.
    pub fn inbox_prefix(self, prefix: impl Into<String>) -> Self {
        Self { inbox_prefix: Some(prefix.into()), ..self }
    }

    /// Reads from this transport, in place of the one that the message type is routed to.
    pub fn transport(self, name: impl Into<String>) -> Self {
        Self { transport: Some(name.into()), ..self }
    }

    pub(super) fn over(self, settings: Settings) -> Settings {
        Settings {
            inbox: settings.inbox || self.inbox_schema.is_some() || self.inbox_prefix.is_some(),
            inbox_schema: self.inbox_schema.or(settings.inbox_schema),
            inbox_prefix: self.inbox_prefix.or(settings.inbox_prefix),
            retry: self.retry.unwrap_or(settings.retry),
            timeout: self.timeout.unwrap_or(settings.timeout),
            concurrency: self.concurrency.or(settings.concurrency),
            transport: self.transport.or(settings.transport),
            order: settings.order,
        }
    }
}

/// The timing and buffering of an app. The defaults suit most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Tuning {
    pub(super) lease: Duration,
    pub(super) poll_interval: Duration,
    pub(super) network_timeout: Duration,
    pub(super) shutdown_timeout: Duration,
    pub(super) cleanup_interval: Duration,
    pub(super) prefetch: usize,
    pub(super) prefetch_bytes: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        let Subscription { lease, prefetch, prefetch_bytes, .. } = Subscription::new("", Vec::new());
        Self {
            lease,
            poll_interval: Duration::from_millis(500),
            network_timeout: NETWORK_TIMEOUT,
            shutdown_timeout: Duration::from_secs(25),
            cleanup_interval: Duration::from_secs(60),
            prefetch,
            prefetch_bytes,
        }
    }
}

impl Tuning {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long the deliveries of a replica that has died stay held. A living one renews them.
    /// The default is 30 seconds.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// How often the tables are checked for work that no notification announced. The default is 500 ms.
    pub fn poll_interval(self, poll_interval: Duration) -> Self {
        Self { poll_interval, ..self }
    }

    /// How long Relayer's own statements and publishes wait for an answer. The default is 10 seconds.
    pub fn network_timeout(self, network_timeout: Duration) -> Self {
        Self { network_timeout, ..self }
    }

    /// How long running attempts may go on after a stop, before they are rolled back. The default
    /// is 25 seconds.
    pub fn shutdown_timeout(self, shutdown_timeout: Duration) -> Self {
        Self { shutdown_timeout, ..self }
    }

    /// How often expired inbox rows are deleted. The default is a minute.
    pub fn cleanup_interval(self, cleanup_interval: Duration) -> Self {
        Self { cleanup_interval, ..self }
    }

    /// The most deliveries that a consumer holds from one source, or its concurrency if that is
    /// more. A slow consumer holds fewer. The default is 256.
    pub fn prefetch(self, prefetch: usize) -> Self {
        Self { prefetch, ..self }
    }

    /// The most bytes that a consumer or a dispatcher holds from one source, give or take one
    /// message. The default is 32 MiB.
    pub fn prefetch_bytes(self, prefetch_bytes: usize) -> Self {
        Self { prefetch_bytes, ..self }
    }

    pub(super) fn capacity(&self, workers: usize, messages: usize) -> Capacity {
        Capacity { workers, messages: messages.max(workers), bytes: self.prefetch_bytes, lease: self.lease }
    }

    pub(super) fn problems(&self) -> impl Iterator<Item = String> {
        let millis = |least| Duration::from_millis(least)..=Duration::from_secs(24 * 3600);
        let checks = [
            ("`lease` must be between 100 ms and a day", millis(100).contains(&self.lease)),
            ("`poll_interval` must be between 1 ms and a day", millis(1).contains(&self.poll_interval)),
            ("`network_timeout` must be between 10 ms and a day", millis(10).contains(&self.network_timeout)),
            ("`cleanup_interval` must be between 1 ms and a day", millis(1).contains(&self.cleanup_interval)),
            ("`prefetch` must be between 1 and 65,535", (1..=65_535).contains(&self.prefetch)),
            ("`prefetch_bytes` must be between 1 and 512 MiB", (1..=512 << 20).contains(&self.prefetch_bytes)),
        ];
        checks.into_iter().filter(|(_, holds)| !holds).map(|(rule, _)| format!("tuning: {rule}"))
    }
}
