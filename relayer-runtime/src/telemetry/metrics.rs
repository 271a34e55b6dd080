//! Attribute values come only from the app's own declarations, so their number is bounded.

use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Histogram, Meter};

pub(crate) const METER: &str = "Relayer";

/// The bounds that the messaging conventions advise, and finer ones below them.
const SECONDS: [f64; 17] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0];

pub(crate) struct ConsumerMetrics {
    consumer: [KeyValue; 1],
    process: [KeyValue; 4],
    consumed: Counter<u64>,
    duration: Histogram<f64>,
    duplicates: Counter<u64>,
    retries: Counter<u64>,
    dead_letters: Counter<u64>,
}

impl ConsumerMetrics {
    pub(crate) fn new(meter: &Meter, name: &str, system: &'static str) -> Self {
        let name: std::sync::Arc<str> = name.into();
        let consumer = KeyValue::new("relayer.consumer", name.clone());
        Self {
            process: [
                consumer.clone(),
                KeyValue::new("messaging.consumer.group.name", name),
                KeyValue::new("messaging.operation.name", "process"),
                KeyValue::new("messaging.system", system),
            ],
            consumer: [consumer],
            consumed: counter(meter, "messaging.client.consumed.messages", "Deliveries handed to a consumer"),
            duration: seconds(meter, "messaging.process.duration", "Duration of an attempt"),
            duplicates: counter(meter, "relayer.inbox.duplicates", "Deliveries that the inbox suppressed"),
            retries: counter(meter, "relayer.retries", "Failed attempts that will be followed by another"),
            dead_letters: counter(meter, "relayer.dead_letters", "Messages that a consumer gave up on"),
        }
    }

    pub(crate) fn delivered(&self) {
        self.consumed.add(1, &self.process);
    }

    pub(crate) fn attempted(&self, took: Duration, error_type: Option<&'static str>) {
        match error_type {
            None => self.duration.record(took.as_secs_f64(), &self.process),
            Some(kind) => self.duration.record(took.as_secs_f64(), &with_error(&self.process, kind)),
        }
    }

    pub(crate) fn duplicate(&self) {
        self.duplicates.add(1, &self.consumer);
    }

    pub(crate) fn retry(&self) {
        self.retries.add(1, &self.consumer);
    }

    pub(crate) fn dead_letter(&self) {
        self.dead_letters.add(1, &self.consumer);
    }
}

pub(crate) struct DispatchMetrics {
    attributes: [KeyValue; 3],
    sent: Counter<u64>,
    duration: Histogram<f64>,
    lag: Histogram<f64>,
}

impl DispatchMetrics {
    pub(crate) fn new(meter: &Meter, context: &'static str, system: &'static str) -> Self {
        Self {
            attributes: [
                KeyValue::new("relayer.context", context),
                KeyValue::new("messaging.operation.name", "send"),
                KeyValue::new("messaging.system", system),
            ],
            sent: counter(meter, "messaging.client.sent.messages", "Messages offered to a transport"),
            duration: seconds(meter, "messaging.client.operation.duration", "Duration of publishing a batch"),
            lag: seconds(meter, "relayer.dispatch.lag", "From a message's due time to the transport's confirmation"),
        }
    }

    pub(crate) fn batch(&self, took: Duration) {
        self.duration.record(took.as_secs_f64(), &self.attributes);
    }

    pub(crate) fn sent(&self, lag: Duration) {
        self.sent.add(1, &self.attributes);
        self.lag.record(lag.as_secs_f64(), &self.attributes);
    }

    /// Counts messages that needed no dispatcher.
    pub(crate) fn queued(&self, messages: u64) {
        self.sent.add(messages, &self.attributes);
    }

    pub(crate) fn failed(&self, error_type: &'static str) {
        self.sent.add(1, &with_error(&self.attributes, error_type));
    }
}

fn with_error(attributes: &[KeyValue], error_type: &'static str) -> Vec<KeyValue> {
    [attributes, &[KeyValue::new("error.type", error_type)]].concat()
}

fn counter(meter: &Meter, name: &'static str, description: &'static str) -> Counter<u64> {
    meter.u64_counter(name).with_unit("{message}").with_description(description).build()
}

fn seconds(meter: &Meter, name: &'static str, description: &'static str) -> Histogram<f64> {
    meter.f64_histogram(name).with_unit("s").with_description(description).with_boundaries(SECONDS.to_vec()).build()
}
