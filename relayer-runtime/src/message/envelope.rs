use std::fmt;

use bytes::Bytes;
use uuid::Uuid;

use super::{Codec, Headers, Message, header};
use crate::error::SendError;
use crate::text::storable;

/// A message as bytes, with everything that travels along. Nothing in it is checked yet.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope {
    /// The message id, as it came.
    pub id: Option<String>,
    /// The message's wire name. Empty if it came without one.
    pub message_type: String,
    /// The key that orders it.
    pub key: Option<String>,
    /// All other metadata.
    pub headers: Headers,
    /// The encoded message.
    pub body: Bytes,
}

impl Envelope {
    /// An envelope with no id, key or headers.
    pub fn new(message_type: impl Into<String>, body: impl Into<Bytes>) -> Self {
        Self { message_type: message_type.into(), body: body.into(), ..Self::default() }
    }

    /// Encodes a message under a new id.
    pub fn encode<M: Message>(message: &M) -> Result<Self, SendError> {
        Ok(Self::encode_without_id(message)?.with_id(Uuid::now_v7()))
    }

    pub(crate) fn encode_without_id<M: Message>(message: &M) -> Result<Self, SendError> {
        let body = M::Codec::encode(message).map_err(|error| SendError::new(M::NAME, error))?;
        let envelope = Self { key: message.key(), ..Self::new(M::NAME, body) };
        Ok(envelope.with_header(header::CONTENT_TYPE, M::Codec::CONTENT_TYPE))
    }

    /// Sets the id.
    pub fn with_id(mut self, id: impl ToString) -> Self {
        self.id = Some(id.to_string());
        self
    }

    /// Sets the key.
    pub fn with_key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Sets a header.
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name, value);
        self
    }

    /// The bytes of the body, headers, id, type and key together.
    pub fn size(&self) -> usize {
        let texts = [self.id.as_deref(), self.key.as_deref(), Some(&*self.message_type)];
        self.body.len() + self.headers.size() + texts.into_iter().flatten().map(str::len).sum::<usize>()
    }

    /// The id, if it is a UUID in any usual spelling.
    pub(crate) fn uuid(&self) -> Option<Uuid> {
        parse_id(self.id.as_deref()?)
    }

    /// Replaces what PostgreSQL cannot store as text. The body keeps its bytes.
    pub(crate) fn into_storable(self) -> Self {
        Self {
            id: self.id.map(storable),
            message_type: storable(self.message_type),
            key: self.key.map(storable),
            ..self
        }
    }
}

/// Reads a UUID in any usual spelling, as consumers do.
pub fn parse_id(text: &str) -> Option<Uuid> {
    let id = text.trim();
    let is_urn = id.get(..9).is_some_and(|start| start.eq_ignore_ascii_case("urn:uuid:"));
    let id = if is_urn { &id[9..] } else { id };
    Uuid::try_parse(id.strip_prefix('{').and_then(|id| id.strip_suffix('}')).unwrap_or(id)).ok()
}

/// Leaves out the body, which must not reach a log.
impl fmt::Debug for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Envelope")
            .field("id", &self.id)
            .field("message_type", &self.message_type)
            .field("key", &self.key)
            .field("headers", &self.headers)
            .field("body_bytes", &self.body.len())
            .finish()
    }
}
