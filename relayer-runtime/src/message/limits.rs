use super::Envelope;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// What a broker's short strings and an index entry can hold beside each other.
const MAX_NAME_BYTES: usize = 200;
pub(crate) const MAX_KEY_BYTES: usize = 2000;
/// PostgreSQL takes at most 1 GiB in one statement.
const MAX_STATEMENT_BYTES: usize = 512 * MIB;

/// Size limits, in bytes. Past one, `send` returns an error and an incoming message is
/// dead-lettered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    body: usize,
    headers: usize,
    key: usize,
    name: usize,
    pub(crate) sends: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { body: 16 * MIB, headers: 64 * KIB, key: 512, name: MAX_NAME_BYTES, sends: 64 * MIB }
    }
}

impl Limits {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// One body. The default is 16 MiB. A transport may have a lower limit of its own.
    pub fn body(self, body: usize) -> Self {
        Self { body, ..self }
    }

    /// One message's header names and values together. The default is 64 KiB.
    pub fn headers(self, headers: usize) -> Self {
        Self { headers, ..self }
    }

    /// One key. The default is 512, and the most is 2,000.
    pub fn key(self, key: usize) -> Self {
        Self { key, ..self }
    }

    /// The name of a consumer or a message type. The default, 200, is also the most.
    pub fn name(self, name: usize) -> Self {
        Self { name, ..self }
    }

    /// All that one transaction sends. The default is 64 MiB, and the most is 512 MiB.
    pub fn sends(self, sends: usize) -> Self {
        Self { sends, ..self }
    }

    /// Checks the limits themselves.
    pub(crate) fn validate(&self) -> Result<(), String> {
        within("`key`", self.key, MAX_KEY_BYTES)?;
        within("`name`", self.name, MAX_NAME_BYTES)?;
        within("`body`", self.body, MAX_STATEMENT_BYTES)?;
        within("`sends`", self.sends, MAX_STATEMENT_BYTES)
    }

    pub(crate) fn check(&self, envelope: &Envelope) -> Result<(), String> {
        within("the body", envelope.body.len(), self.body)?;
        within("the headers", envelope.headers.size(), self.headers)?;
        within("the key", envelope.key.as_ref().map_or(0, String::len), self.key)?;
        within("the type's name", envelope.message_type.len(), self.name)
    }

    /// Names reach SQL literals, subjects and topics, so their alphabet is small.
    pub(crate) fn check_name(&self, name: &str) -> Result<(), String> {
        within("the name", name.len(), self.name)?;
        let is_word =
            |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        if name.split('.').all(is_word) {
            return Ok(());
        }
        Err(format!("{name:?} is not a name: use letters, digits, `_` and `-`, with single dots between words"))
    }
}

fn within(what: &str, size: usize, limit: usize) -> Result<(), String> {
    if size <= limit { Ok(()) } else { Err(format!("{what} would take {size} bytes, and the limit is {limit}")) }
}
