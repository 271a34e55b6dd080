//! A map of the system, from its declarations alone: an AsyncAPI document or a Mermaid diagram.

mod asyncapi;
mod keys;
mod mermaid;
mod schemas;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use crate::app::RelayerBuilder;
pub use crate::message::Schema;
use crate::message::{Message, MessageType};
use crate::pipeline::{Consumer, Declaration, Declared, Order, PipelineBuilder};

/// Which consumers take and send which messages. It needs no database and no broker.
///
/// The order in which things are added does not matter, and neither does adding one twice.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Map {
    messages: BTreeMap<&'static str, MessageType>,
    consumers: BTreeMap<String, Node>,
    /// What the app sends from outside its consumers.
    sends: BTreeSet<&'static str>,
}

/// All handlers of one consumer name.
#[derive(Clone, Debug)]
struct Node {
    context: &'static str,
    inbox: bool,
    ordered: bool,
    receives: BTreeSet<&'static str>,
    /// Foreign sources, each with the message that it carries.
    sources: BTreeSet<(String, &'static str)>,
    sends: BTreeSet<&'static str>,
}

impl Map {
    /// An empty map.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a function that has [`#[consumer]`](macro@crate::consumer).
    pub fn consumer<F: Consumer>(self) -> Self {
        self.pipeline(F::pipeline())
    }

    /// Adds a consumer that is declared by hand.
    pub fn pipeline(self, pipeline: PipelineBuilder) -> Self {
        self.declaration(&pipeline.finish())
    }

    /// Adds every `#[consumer]` in the binary. For those in a library crate, see
    /// [`RelayerBuilder::all_consumers`].
    pub fn all_consumers(self) -> Self {
        Declared::all().into_iter().fold(self, |map, listed| map.pipeline((listed.pipeline)()))
    }

    /// Says that the app sends `M` from outside its consumers, as an HTTP route does.
    pub fn sends<M: Message>(mut self) -> Self {
        self.add_message(MessageType::of::<M>());
        self.sends.insert(M::NAME);
        self
    }

    /// An AsyncAPI 3 document. Print it with `{:#}` for indented JSON.
    pub fn asyncapi(&self, title: &str, version: &str) -> serde_json::Value {
        asyncapi::document(self, title, version)
    }

    /// A Mermaid flowchart.
    pub fn mermaid(&self) -> String {
        mermaid::flowchart(self)
    }

    fn declaration(mut self, Declaration { name, context, settings, endpoint, .. }: &Declaration) -> Self {
        endpoint.sends.iter().chain([&endpoint.message]).for_each(|message| self.add_message(*message));
        let node = self.consumers.entry(name.clone()).or_insert_with(|| Node {
            context: context.name,
            inbox: settings.inbox,
            ordered: settings.order != Order::Any,
            receives: BTreeSet::new(),
            sources: BTreeSet::new(),
            sends: BTreeSet::new(),
        });
        node.receives.insert(endpoint.message.name);
        node.sources.extend(endpoint.sources.iter().map(|source| (source.clone(), endpoint.message.name)));
        node.sends.extend(endpoint.sends.iter().map(|message| message.name));
        self
    }

    /// Several Rust types can share a wire name. The one that sorts first stands for all.
    fn add_message(&mut self, message: MessageType) {
        let rank = |message: &MessageType| (!(message.schema)().is_known(), message.rust_type);
        let kept = self.messages.entry(message.name).or_insert(message);
        *kept = std::cmp::min_by_key(*kept, message, rank);
    }

    /// Each foreign source, with the messages that it carries.
    fn sources(&self) -> BTreeMap<&str, BTreeSet<&'static str>> {
        let mut sources = BTreeMap::<_, BTreeSet<_>>::new();
        for (source, message) in self.consumers.values().flat_map(|node| &node.sources) {
            sources.entry(source.as_str()).or_default().insert(*message);
        }
        sources
    }
}

impl RelayerBuilder {
    /// The map of the consumers that are registered so far. No context is needed.
    pub fn map(&self) -> Map {
        let map = self.declarations.iter().fold(Map::new(), Map::declaration);
        if self.all_consumers { map.all_consumers() } else { map }
    }
}
