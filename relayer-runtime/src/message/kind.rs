use std::any::type_name;

use super::{Codec, Message};

/// A message type, as a value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MessageType {
    pub(crate) name: &'static str,
    pub(crate) aliases: &'static [&'static str],
    pub(crate) keyed: bool,
    pub(crate) content_type: &'static str,
    pub(crate) rust_type: &'static str,
    pub(crate) schema: fn() -> Schema,
}

impl MessageType {
    pub(crate) fn of<M: Message>() -> Self {
        Self {
            name: M::NAME,
            aliases: M::ALIASES,
            keyed: M::KEYED,
            content_type: M::Codec::CONTENT_TYPE,
            rust_type: type_name::<M>(),
            schema: M::schema,
        }
    }

    /// The wire name and its aliases.
    pub(crate) fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }
}

/// The JSON Schema of a message, for the [map](crate::map). The default is none.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Schema {
    #[cfg(feature = "schemars")]
    generate: Option<fn(&mut schemars::SchemaGenerator) -> schemars::Schema>,
}

#[cfg(feature = "schemars")]
impl Schema {
    /// The schema of `T`.
    pub fn of<T: schemars::JsonSchema>() -> Self {
        Self { generate: Some(schemars::SchemaGenerator::subschema_for::<T>) }
    }

    pub(crate) fn is_known(self) -> bool {
        self.generate.is_some()
    }

    pub(crate) fn generate(self, generator: &mut schemars::SchemaGenerator) -> Option<schemars::Schema> {
        self.generate.map(|generate| generate(generator))
    }
}

#[cfg(not(feature = "schemars"))]
impl Schema {
    pub(crate) fn is_known(self) -> bool {
        false
    }
}
