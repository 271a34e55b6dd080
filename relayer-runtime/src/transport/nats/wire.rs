//! Envelopes as NATS messages.

use async_nats::HeaderMap;
use bytes::Bytes;

use super::durable::{Durable, Reads};
use crate::message::Envelope;
use crate::text::printable;
use crate::transport::Received;
use crate::transport::cloudevents::{Binding, Native};

/// JetStream refuses a longer header block.
const MAX_HEADER_BYTES: usize = u16::MAX as usize;

pub(super) fn check(envelope: &Envelope, max_payload: usize) -> Result<(), String> {
    check_subject(&envelope.message_type)?;
    let mut header_bytes = "NATS/1.0\r\n\r\n".len();
    for (name, value) in Binding::Nats.write(envelope) {
        // The client panics on a bad name, and the server obeys a `Nats-` header.
        let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':');
        if !is_name || name.starts_with("nats-") || value.contains(['\r', '\n']) {
            return Err(format!("NATS cannot carry the header {:?}", printable(&name)));
        }
        header_bytes += name.len() + value.len() + ": \r\n".len();
    }
    let size = header_bytes + envelope.body.len();
    if header_bytes > MAX_HEADER_BYTES {
        Err(format!("the headers would take {header_bytes} bytes, and JetStream's limit is {MAX_HEADER_BYTES}"))
    } else if size > max_payload {
        Err(format!("the message would take {size} bytes, and the NATS server's limit is {max_payload}"))
    } else {
        Ok(())
    }
}

pub(super) fn check_subject(subject: &str) -> Result<(), String> {
    let is_word = |word: &str| !["", "*", ">"].contains(&word) && word.bytes().all(|byte| byte.is_ascii_graphic());
    if subject.split('.').all(is_word) {
        Ok(())
    } else {
        Err(format!("{:?} is not a NATS subject", printable(subject)))
    }
}

/// For an envelope that has passed [`check`].
///
/// There is no `Nats-Msg-Id`: the stream would drop another message with the same id, whatever its
/// type and whoever still needs it. Repeats are for the inbox to judge.
pub(super) fn headers(envelope: &Envelope) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for (name, value) in Binding::Nats.write(envelope) {
        headers.insert(name.into_owned(), value.into_owned());
    }
    headers
}

pub(super) fn lines(headers: Option<&HeaderMap>) -> Vec<(&str, &str)> {
    let all = headers.into_iter().flat_map(HeaderMap::iter);
    all.flat_map(|(name, values)| values.iter().map(move |value| (name.as_ref(), value.as_str()))).collect()
}

pub(super) fn read(
    durable: &Durable,
    tag: u64,
    subject: &str,
    mut headers: Vec<(&str, &str)>,
    body: Bytes,
) -> Received {
    // The client's map has another order each time.
    headers.sort_by_key(|(name, _)| *name);
    let id = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("nats-msg-id")).map(|(_, id)| *id);
    let (message_type, source) = match &durable.reads {
        Reads::Types(prefix) => (subject.strip_prefix(prefix), None),
        Reads::Source(source) => (None, Some(source.clone())),
    };
    let envelope = Binding::Nats.read(headers, body, Native { id, message_type, key: None });
    Received { source, ..Received::new(tag, envelope) }
}
