use std::sync::Arc;

use bytes::Bytes;
use uuid::Uuid;

use super::{Envelope, Headers, header};

/// A message arriving once. A handler can take it as `&Delivery`.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub(crate) envelope: Arc<Envelope>,
    pub(crate) id: Uuid,
    pub(crate) attempt: u32,
}

impl Delivery {
    /// A first delivery of `envelope`, for a pipeline built by hand.
    pub fn new(envelope: Envelope) -> Self {
        let envelope = envelope.into_storable();
        Self { id: envelope.uuid().unwrap_or_default(), envelope: Arc::new(envelope), attempt: 1 }
    }

    /// Sets the number of the next attempt, for a broker that counts them.
    pub fn with_attempt(mut self, attempt: u32) -> Self {
        self.attempt = attempt.max(1);
        self
    }

    /// The id that the inbox goes by. It is the same on every attempt and redelivery, so it makes
    /// a good idempotency key for calls that leave the transaction.
    ///
    /// Inside an `identity` function it is the original id, or nil if that is no UUID.
    pub fn id(&self) -> Uuid {
        self.id
    }

    /// The id as it came.
    pub fn raw_id(&self) -> Option<&str> {
        self.envelope.id.as_deref()
    }

    /// The wire name that the message came under.
    pub fn message_type(&self) -> &str {
        &self.envelope.message_type
    }

    /// The key that orders the message.
    pub fn key(&self) -> Option<&str> {
        self.envelope.key.as_deref()
    }

    /// All headers.
    pub fn headers(&self) -> &Headers {
        &self.envelope.headers
    }

    /// One header, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers().get(name)
    }

    /// The undecoded body.
    pub fn body(&self) -> &Bytes {
        &self.envelope.body
    }

    /// The number of this attempt, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The id that a whole conversation shares: by default, that of its first message.
    pub fn correlation_id(&self) -> Option<&str> {
        self.header(header::CORRELATION_ID).or(self.raw_id())
    }

    /// The id of the message whose handler sent this one.
    pub fn causation_id(&self) -> Option<&str> {
        self.header(header::CAUSATION_ID)
    }
}
