use std::time::{Duration, SystemTime};

use uuid::Uuid;

use crate::message::{Envelope, header, identity};
use crate::store::{Due, LONGEST_SPAN};

/// AMQP's limit of 255, less room for the CloudEvents prefix.
const MAX_HEADER_NAME_BYTES: usize = 200;

/// How to send one message.
#[derive(Clone, Default)]
#[must_use]
pub struct SendOptions {
    id: Option<Uuid>,
    due: Due,
    headers: Vec<(String, String)>,
}

impl SendOptions {
    /// Send at once, under a new id.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses this id, which must be of version 7. One id may be sent twice, as a retrying producer
    /// does: the consumer's inbox suppresses the repeat.
    pub fn id(self, id: Uuid) -> Self {
        Self { id: Some(id), ..self }
    }

    /// Sends after a delay, which the database's clock counts from just before the commit.
    pub fn delay(self, delay: Duration) -> Self {
        let due = if delay.is_zero() { Due::Now } else { Due::After(delay.min(LONGEST_SPAN).as_secs_f64()) };
        Self { due, ..self }
    }

    /// Sends when the database's clock reaches `time`, or at once if it has.
    pub fn at(self, time: impl Into<SystemTime>) -> Self {
        let since_1970 = time.into().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self { due: Due::At(since_1970.min(LONGEST_SPAN).as_secs_f64()), ..self }
    }

    /// Adds a header. The name may hold letters, digits, `-`, `_` and `.`, and the value anything
    /// but control characters. A name such as `ce-subject` sets a CloudEvents attribute.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Starts or joins a conversation under this id, in place of the inherited one.
    pub fn correlation_id(self, id: impl ToString) -> Self {
        self.header(header::CORRELATION_ID, id.to_string())
    }

    pub(super) fn message_id(&self) -> Result<Uuid, String> {
        match self.id {
            None => Ok(Uuid::now_v7()),
            Some(id) if identity::is_version_7(id) => Ok(id),
            Some(id) => {
                Err(format!("the id {id} is not of version 7, so consumers would refuse it: use `Uuid::now_v7()`"))
            }
        }
    }

    /// Adds the headers, and says when the message is due.
    pub(super) fn apply(self, envelope: &mut Envelope) -> Result<Due, String> {
        for (name, value) in self.headers {
            check_header(&name.to_ascii_lowercase(), &value)?;
            envelope.headers.insert(name, value);
        }
        Ok(self.due)
    }
}

/// Leaves out the headers, which can be credentials.
impl std::fmt::Debug for SendOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SendOptions").field("id", &self.id).field("due", &self.due).finish_non_exhaustive()
    }
}

/// A header must mean the same on every transport, so that changing one breaks no sender.
fn check_header(name: &str, value: &str) -> Result<(), String> {
    let shown = crate::text::printable(name);
    let is_token = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let is_attribute_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric());
    let ours = ["ce-id", "ce-type", "ce-specversion", "ce-partitionkey", "ce-datacontenttype"];
    if name.is_empty() || name.len() > MAX_HEADER_NAME_BYTES || !is_token {
        Err(format!("{shown:?} is not a header name: use 1 to 200 letters, digits, `-`, `_` and `.`"))
    } else if ours.contains(&name) || ["ce_", "cloudevents_", "nats-"].iter().any(|prefix| name.starts_with(prefix)) {
        Err(format!("the header `{name}` is reserved for the envelope or a broker: choose another name"))
    } else if name.strip_prefix("ce-").is_some_and(|attribute| !is_attribute_name(attribute)) {
        Err(format!("`{name}` is not a CloudEvents attribute: use only letters and digits after `ce-`"))
    } else if value.contains(char::is_control) {
        Err(format!("the header `{name}` holds a control character: encode the value first"))
    } else {
        Ok(())
    }
}
