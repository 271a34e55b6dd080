//! The wire format: an [`Envelope`] as a CloudEvents 1.0 message, and back.

mod structured;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use bytes::Bytes;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::message::{Envelope, header};

/// The `source` of a message whose sender named none.
const DEFAULT_SOURCE: &str = "urn:relayer";
/// Each is read on every broker, because bridges copy headers as they are.
const PREFIXES: [&str; 4] = ["ce-", "ce_", "cloudevents_", "cloudevents:"];
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%');

/// How a protocol spells CloudEvents attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Binding {
    /// `ce-`, with percent-encoded values.
    Nats,
    /// `cloudEvents_`.
    Amqp,
    /// `ce_`.
    Kafka,
}

/// What the broker itself says about a message. It fills what the headers leave open.
#[derive(Clone, Copy, Debug, Default)]
pub struct Native<'a> {
    /// The broker's own message id.
    pub id: Option<&'a str>,
    /// The type that the subject, routing key or topic stands for.
    pub message_type: Option<&'a str>,
    /// The broker's own key.
    pub key: Option<&'a str>,
}

impl Binding {
    /// The headers that go with `envelope.body` in binary mode, `content-type` included.
    pub fn write(self, envelope: &Envelope) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        let content_type = envelope.headers.get(header::CONTENT_TYPE);
        let attributes = [
            ("specversion", Some("1.0")),
            ("id", envelope.id.as_deref()),
            ("type", Some(&*envelope.message_type)),
            ("source", Some(envelope.headers.get(header::SOURCE).unwrap_or(DEFAULT_SOURCE))),
            ("partitionkey", envelope.key.as_deref()),
            // The other two protocols have a content type of their own.
            ("datacontenttype", content_type.filter(|_| self == Self::Nats)),
        ];
        let others = envelope.headers.iter().filter_map(move |(name, value)| match name.strip_prefix("ce-") {
            Some(name) if attributes.iter().any(|(written, _)| *written == name) => None,
            Some(name) => Some(self.attribute(name, value)),
            None => Some((name.into(), value.into())),
        });
        attributes.into_iter().filter_map(move |(name, value)| Some(self.attribute(name, value?))).chain(others)
    }

    /// Reads a message in binary or structured mode, or one that is no CloudEvent at all.
    ///
    /// It never fails: what cannot be understood is passed on with its bytes. Of two headers with
    /// one name, the later wins, so give them in the same order on every delivery.
    pub fn read<N: AsRef<str>, V: AsRef<[u8]>>(
        self,
        headers: impl IntoIterator<Item = (N, V)>,
        body: Bytes,
        native: Native<'_>,
    ) -> Envelope {
        let mut envelope = Envelope::new("", body);
        for (name, value) in headers {
            let name = name.as_ref().trim().to_ascii_lowercase();
            let value = String::from_utf8_lossy(value.as_ref());
            match PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)) {
                Some(attribute) => set_attribute(&mut envelope, attribute, self.decode(&value)),
                None => envelope.headers.insert(name, value),
            }
        }
        // Without an id, a broken event is dead-lettered and never taken for its own data.
        let is_broken = structured::unwrap(&mut envelope).is_err();
        if is_broken {
            envelope.id = None;
        } else if envelope.id.is_none() {
            envelope.id = native.id.map(String::from);
        }
        if envelope.message_type.is_empty() {
            envelope.message_type = native.message_type.unwrap_or_default().into();
        }
        envelope.key = envelope.key.or_else(|| native.key.map(String::from));
        envelope
    }

    fn attribute<'a>(self, name: &str, value: &'a str) -> (Cow<'a, str>, Cow<'a, str>) {
        let (prefix, value) = match self {
            Self::Nats => ("ce-", utf8_percent_encode(value, ESCAPED).into()),
            Self::Amqp => ("cloudEvents_", value.into()),
            Self::Kafka => ("ce_", value.into()),
        };
        ([prefix, name].concat().into(), value)
    }

    fn decode(self, value: &str) -> String {
        if self != Self::Nats {
            return value.into();
        }
        // Older senders quote a value in place of encoding it.
        let quoted = value.starts_with('"').then(|| serde_json::from_str::<String>(value).ok()).flatten();
        percent_decode_str(quoted.as_deref().unwrap_or(value)).decode_utf8_lossy().into()
    }
}

fn set_attribute(envelope: &mut Envelope, name: &str, value: String) {
    match name {
        "specversion" => {}
        "id" => envelope.id = Some(value),
        "type" => envelope.message_type = value.trim().into(),
        "partitionkey" => envelope.key = Some(value),
        // A plain header is the latest hop's word, so it wins in either order.
        "datacontenttype" | "traceparent" | "tracestate" => {
            let name = if name == "datacontenttype" { header::CONTENT_TYPE } else { name };
            if envelope.headers.get(name).is_none() {
                envelope.headers.insert(name, value);
            }
        }
        _ => envelope.headers.insert(["ce-", name].concat(), value),
    }
}
