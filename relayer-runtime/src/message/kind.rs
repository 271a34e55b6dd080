use super::{Codec, Message};

/// A message type, as a value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MessageType {
    pub(crate) name: &'static str,
    pub(crate) aliases: &'static [&'static str],
    pub(crate) keyed: bool,
    pub(crate) content_type: &'static str,
}

impl MessageType {
    pub(crate) fn of<M: Message>() -> Self {
        Self { name: M::NAME, aliases: M::ALIASES, keyed: M::KEYED, content_type: M::Codec::CONTENT_TYPE }
    }

    /// The wire name and its aliases.
    pub(crate) fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }
}
