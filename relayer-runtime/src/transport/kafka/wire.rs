//! Envelopes as Kafka records.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders};
use rdkafka::producer::FutureRecord;

use super::topics::Carries;
use crate::message::Envelope;
use crate::transport::Received;
use crate::transport::cloudevents::{Binding, Native};

/// The most that a batch and a record add, and that a header's two lengths do.
const RECORD_BYTES: usize = 128;
const HEADER_BYTES: usize = 6;

pub(super) fn check(envelope: &Envelope, limit: usize) -> Result<(), String> {
    let headers = Binding::Kafka.write(envelope).map(|(name, value)| name.len() + value.len() + HEADER_BYTES);
    let key = envelope.key.as_ref().map_or(0, String::len);
    let size = RECORD_BYTES + key + headers.sum::<usize>() + envelope.body.len();
    if size <= limit {
        return Ok(());
    }
    Err(format!("the message would take {size} bytes, and Kafka's `message.max.bytes` is {limit}"))
}

pub(super) fn record<'a>(topic: &'a str, envelope: &'a Envelope) -> FutureRecord<'a, str, [u8]> {
    let headers = Binding::Kafka
        .write(envelope)
        .fold(OwnedHeaders::new(), |headers, (key, value)| headers.insert(Header { key: &key, value: Some(&*value) }));
    FutureRecord { key: envelope.key.as_deref(), ..FutureRecord::to(topic).payload(&*envelope.body).headers(headers) }
}

pub(super) fn read(message: &BorrowedMessage<'_>, carries: Option<&Carries>) -> Received {
    let headers = message.headers().into_iter().flat_map(|headers| {
        // The client panics on a name that is not UTF-8, and has no other way to read headers.
        (0..headers.count()).filter_map(move |index| catch_unwind(AssertUnwindSafe(|| headers.try_get(index))).ok()?)
    });
    let key = message.key().map(|key| match str::from_utf8(key) {
        Ok(text) => text.to_owned(),
        // Replacing the bad bytes would make different binary keys equal.
        Err(_) => key.iter().map(|byte| format!("{byte:02x}")).collect(),
    });
    let (message_type, source) = match carries {
        Some(Carries::Type(name)) => (Some(&**name), None),
        Some(Carries::Source) => (None, Some(message.topic().to_owned())),
        Some(Carries::SeveralTypes) | None => (None, None),
    };
    let envelope = Binding::Kafka.read(
        headers.map(|header| (header.key, header.value.unwrap_or_default())),
        Bytes::copy_from_slice(message.payload().unwrap_or_default()),
        Native { id: None, message_type, key: key.as_deref() },
    );
    Received { source, ..Received::new(0, envelope) }
}
