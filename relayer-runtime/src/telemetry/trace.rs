//! Spans, and the W3C trace context that links them across the outbox.

use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::field::Empty;
use tracing::{Span, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::message::{Delivery, Envelope, Headers, header};

/// Records a send under the current span, and writes its trace context into the headers.
pub(crate) fn create(envelope: &mut Envelope) {
    let span = info_span!(
        "create",
        otel.name = format!("create {}", envelope.message_type),
        otel.kind = "producer",
        messaging.operation.name = "create",
        messaging.destination.name = envelope.message_type,
        messaging.message.id = envelope.id,
    );
    // With Relayer's spans filtered out, the caller's own still carries the trace.
    let span = span.or_current();
    if !span.is_disabled() {
        TraceContextPropagator::new().inject_context(&span.context(), &mut Carrier(&mut envelope.headers));
    }
}

pub(crate) fn send(system: &'static str, envelope: &Envelope) -> Span {
    let span = info_span!(
        parent: None,
        "send",
        otel.name = format!("send {}", envelope.message_type),
        otel.kind = "client",
        otel.status_code = Empty,
        messaging.system = system,
        messaging.operation.name = "send",
        messaging.destination.name = envelope.message_type,
        messaging.message.id = envelope.id,
    );
    continuing(span, &envelope.headers)
}

/// `message_type` is the declared name, and the id is parsed, so no outside text reaches the span.
pub(crate) fn process(system: &'static str, consumer: &str, message_type: &str, delivery: &Delivery) -> Span {
    let span = info_span!(
        parent: None,
        "process",
        otel.name = format!("process {message_type}"),
        otel.kind = "consumer",
        otel.status_code = Empty,
        error.type = Empty,
        messaging.system = system,
        messaging.operation.name = "process",
        messaging.destination.name = message_type,
        messaging.consumer.group.name = consumer,
        messaging.message.id = %delivery.id(),
        relayer.attempt = delivery.attempt(),
    );
    continuing(span, delivery.headers())
}

fn continuing(span: Span, headers: &Headers) -> Span {
    if !span.is_disabled() && headers.get(header::TRACEPARENT).is_some() {
        // Fails only when no OpenTelemetry layer is installed, and then there is nothing to link.
        let _ = span.set_parent(TraceContextPropagator::new().extract(&Carrier(headers)));
    }
    span
}

struct Carrier<H>(H);

impl Injector for Carrier<&mut Headers> {
    fn set(&mut self, key: &str, value: String) {
        if value.is_empty() {
            self.0.remove(key);
        } else {
            self.0.insert(key, value);
        }
    }
}

impl Extractor for Carrier<&Headers> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)
    }

    fn keys(&self) -> Vec<&str> {
        self.0.iter().map(|(name, _)| name).collect()
    }
}
