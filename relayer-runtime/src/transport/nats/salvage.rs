//! Messages that the client cannot read.
//!
//! A header or subject that it cannot parse makes the client drop its connection, on every
//! delivery. After a reconnect, such messages are fetched through the API, where headers are Base64.

use std::time::{Duration, Instant};

use async_nats::{HeaderName, StatusCode, Subject};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::api::{Api, ConsumerInfo};
use super::durable::Durable;
use super::wire;
use crate::error::BoxError;
use crate::transport::Received;

/// Bounds the search. Messages ahead of a bad one are acknowledged in time, which brings it in reach.
const LONGEST_SEARCH: Duration = Duration::from_secs(1);
const MOST_BYTES: usize = 32 * 1024 * 1024;

/// The unreadable ones among the messages that are out, each with the subject that acknowledges it.
pub(super) async fn unreadable(
    api: &Api,
    durable: &Durable,
    info: &ConsumerInfo,
) -> Result<Vec<(Subject, Received)>, BoxError> {
    let mut found = Vec::new();
    let (mut seq, mut bytes) = (info.ack_floor.stream_seq, 0);
    let started = Instant::now();
    while info.num_ack_pending > 0 && bytes < MOST_BYTES && started.elapsed() < LONGEST_SEARCH {
        let next = api.message(&durable.stream, info.filter(), seq + 1).await?;
        let Some(message) = next.filter(|next| next.seq <= info.delivered.stream_seq) else {
            break;
        };
        seq = message.seq;
        bytes += message.hdrs.len() + message.data.len();
        let block = BASE64_STANDARD.decode(&message.hdrs)?;
        if is_readable(&message.subject, &block) {
            continue;
        }
        let reply = Subject::from(format!("$JS.ACK.{}.{}.1.{seq}.1.0.0", durable.stream, durable.name));
        if !info.wants(&message.subject) {
            api.client.publish(reply, "".into()).await?;
            continue;
        }
        let block = String::from_utf8_lossy(&block);
        let headers = block.lines().skip(1).filter_map(|line| line.split_once(':'));
        let headers = headers.map(|(name, value)| (name, value.trim())).collect();
        let body = BASE64_STANDARD.decode(&message.data)?.into();
        found.push((reply, Received { redelivered: true, ..wire::read(durable, 0, &message.subject, headers, body) }));
    }
    Ok(found)
}

/// Errs towards `false`, which costs no more than a duplicate.
fn is_readable(subject: &str, block: &[u8]) -> bool {
    // The client splits the line that has the subject at every kind of space, not only at ASCII's.
    if subject.contains(|c: char| c == char::REPLACEMENT_CHARACTER || c.is_whitespace()) {
        return false;
    }
    let Ok(text) = str::from_utf8(block) else { return false };
    let mut lines = text.lines();
    let Some(first) = lines.next() else { return true };
    let is_code = |code: &str| code.is_empty() || code.parse::<StatusCode>().is_ok();
    let is_status = |rest: &str| rest.trim().split(' ').next().is_none_or(is_code);
    let is_header = |line: &str| line.split_once(':').is_some_and(|(name, _)| name.parse::<HeaderName>().is_ok());
    first.strip_prefix("NATS/1.0").is_some_and(is_status) && lines.all(|line| line.is_empty() || is_header(line))
}
