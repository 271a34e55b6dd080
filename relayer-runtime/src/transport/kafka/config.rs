//! librdkafka's settings. Several of its defaults would lose messages or their order.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::FromClientConfig;
use rdkafka::error::KafkaError;

use crate::error::BoxError;
use crate::transport::Subscription;

/// What brokers accept by default.
const SHORTEST_SESSION: Duration = Duration::from_secs(6);
const LONGEST_SESSION: Duration = Duration::from_secs(300);

/// Topics that a broker makes by itself have one partition.
const COMMON: [(&str, &str); 2] = [("allow.auto.create.topics", "false"), ("reconnect.backoff.max.ms", "2000")];

pub(super) fn producer(user: &ClientConfig) -> ClientConfig {
    let defaults = [
        // The Java client's, so that other producers put a key in the same partition.
        ("partitioner", "murmur2_random"),
        // Or a whole batch without keys would go to one partition, and so to one replica.
        ("sticky.partitioning.linger.ms", "0"),
        // Below the deadline of a batch, so that one partition that is away fails only its own records.
        ("message.timeout.ms", "5000"),
    ];
    let mut config = with_defaults(user, &defaults);
    if user.get("linger.ms").or(user.get("queue.buffering.max.ms")).is_none() {
        // The outbox has batched already.
        config.set("linger.ms", "0.5");
    }
    if user.get("partitioner") == Some("random") {
        config.set("partitioner", "murmur2_random");
    }
    config.remove("request.required.acks").set("acks", "all").set("enable.idempotence", "true");
    config
}

pub(super) fn consumer(user: &ClientConfig, group: &str, subscription: &Subscription) -> ClientConfig {
    let session = subscription.lease.clamp(SHORTEST_SESSION, LONGEST_SESSION).as_millis();
    let session = user.get("session.timeout.ms").and_then(|text| text.parse().ok()).unwrap_or(session);
    let defaults = [
        ("session.timeout.ms", &*session.to_string()),
        ("heartbeat.interval.ms", &(session / 4).clamp(1, 3000).to_string()),
        ("queued.max.messages.kbytes", &(subscription.prefetch_bytes / 1024).clamp(1, 2_000_000).to_string()),
        ("queued.min.messages", &subscription.prefetch.clamp(1, 1_000_000).to_string()),
        // The default second would leave the handlers idle each time the client's queue has filled.
        ("fetch.queue.backoff.ms", "10"),
        ("fetch.wait.max.ms", "100"),
    ];
    let mut config = with_defaults(user, &defaults);
    config.set("group.id", group).set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
    config.set("enable.partition.eof", "false").set("auto.offset.reset", "earliest");
    config
}

pub(super) fn max_message_bytes(user: &ClientConfig) -> usize {
    user.get("message.max.bytes").and_then(|text| text.parse().ok()).unwrap_or(1_000_000)
}

pub(super) fn create<Client: FromClientConfig>(config: &ClientConfig) -> Result<Client, BoxError> {
    let servers = config.get("bootstrap.servers").or(config.get("metadata.broker.list")).unwrap_or_default();
    // The client would log them as a host's name.
    if servers.contains('@') {
        return Err("Kafka's addresses cannot hold credentials: set them with `Kafka::from_config`".into());
    }
    config.create().map_err(without_value)
}

/// The client's own error shows the value, which may be a password under a misspelt name.
pub(super) fn without_value(error: KafkaError) -> BoxError {
    match error {
        KafkaError::ClientConfig(_, cause, name, value) if !value.is_empty() => {
            format!("the Kafka setting `{name}` is refused: {}", cause.replace(&format!("\"{value}\""), "…")).into()
        }
        other => other.into(),
    }
}

fn with_defaults(user: &ClientConfig, defaults: &[(&str, &str)]) -> ClientConfig {
    let mut config = user.clone();
    for (name, value) in COMMON.iter().chain(defaults).filter(|(name, _)| user.get(name).is_none()) {
        config.set(*name, *value);
    }
    config
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_that_would_lose_messages_are_overridden() {
        let mut user = ClientConfig::new();
        user.set("acks", "0").set("enable.idempotence", "false").set("enable.auto.commit", "true");
        user.set("auto.offset.reset", "latest").set("partitioner", "random");
        let producer = producer(&user).create_native_config().unwrap();
        assert_eq!(producer.get("acks").unwrap(), "-1");
        assert_eq!(producer.get("enable.idempotence").unwrap(), "true");
        let consumer = consumer(&user, "g", &Subscription::new("g", Vec::new())).create_native_config().unwrap();
        assert_eq!(consumer.get("enable.auto.commit").unwrap(), "false");
        assert_eq!(consumer.get("auto.offset.reset").unwrap(), "smallest");
        assert_eq!(producer.get("partitioner").unwrap(), "murmur2_random");
    }
}
