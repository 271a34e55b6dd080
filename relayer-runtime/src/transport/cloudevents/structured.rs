//! Structured mode: the whole event as one JSON object.

use std::collections::BTreeMap;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use bytes::Bytes;
use serde_json::value::RawValue;

use super::set_attribute;
use crate::message::{Envelope, header};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// The message claims to be a structured event, and is not one that can be read.
pub(super) struct Broken;

type Members<'a> = BTreeMap<String, &'a RawValue>;

/// Replaces a structured event with its attributes and data. Leaves anything else as it is.
pub(super) fn unwrap(envelope: &mut Envelope) -> Result<(), Broken> {
    let content_type = envelope.headers.get(header::CONTENT_TYPE).map(media_type);
    let is_declared = content_type.as_ref().is_some_and(|name| name.starts_with("application/cloudevents"));
    // Some SDKs send an event with no headers at all, or with the content type of its data.
    let may_be_bare = envelope.id.is_none() && content_type.as_deref().is_none_or(is_json);
    if !is_declared && !may_be_bare {
        return Ok(());
    }
    let whole = envelope.body.clone();
    let Some(mut members) = parse(&whole) else { return if is_declared { Err(Broken) } else { Ok(()) } };

    let data_type = members.get("datacontenttype").and_then(|value| text(value));
    let mut take = |name| members.remove(name).filter(|value| name == "data" || value.get() != "null");
    envelope.body = match (take("data_base64"), take("data")) {
        (Some(encoded), _) => decode_base64(encoded).ok_or(Broken)?,
        (None, Some(data)) if data_type.as_deref().is_none_or(is_json) => whole.slice_ref(data.get().as_bytes()),
        (None, data) => data.and_then(text).unwrap_or_default().into(),
    };
    if is_declared {
        envelope.headers.remove(header::CONTENT_TYPE);
    }
    for (name, value) in members {
        if let Some(value) = text(value) {
            set_attribute(envelope, &name, value);
        }
    }
    Ok(())
}

fn parse(json: &[u8]) -> Option<Members<'_>> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    let members: Members = serde_json::from_slice(json).ok()?;
    let members: Members = members.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value)).collect();
    (members.contains_key("specversion") && members.contains_key("type")).then_some(members)
}

/// A string's contents, nothing for `null`, and any other value as it was written.
fn text(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).unwrap_or_else(|_| Some(value.get().into()))
}

fn decode_base64(value: &RawValue) -> Option<Bytes> {
    let mut encoded: String = serde_json::from_str(value.get()).ok()?;
    encoded.retain(|c| !c.is_ascii_whitespace());
    BASE64.decode(encoded).ok().map(Bytes::from)
}

fn media_type(content_type: &str) -> String {
    content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn is_json(content_type: &str) -> bool {
    let name = media_type(content_type);
    name.ends_with("/json") || name.ends_with("+json")
}
