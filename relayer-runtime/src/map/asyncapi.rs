//! The map as an AsyncAPI 3 document. Names never go into a `description`, which is Markdown.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::keys::Keys;
use super::schemas::Schemas;
use super::{Map, Node};
use crate::message::MessageType;

type Object = serde_json::Map<String, Value>;

pub(super) fn document(map: &Map, title: &str, version: &str) -> Value {
    let mut schemas = Schemas::new();
    let (mut keys, mut messages, mut channels) = (Keys::default(), Object::new(), Object::new());

    // A message and its own channel have the same key.
    let message_keys: BTreeMap<_, _> = map.messages.keys().map(|name| (*name, keys.claim(name))).collect();
    for (name, key) in &message_keys {
        messages.insert(key.clone(), message(&map.messages[name], &mut schemas));
        channels.insert(key.clone(), channel(name, [key]));
    }
    let mut source_keys = BTreeMap::new();
    for (source, carried) in map.sources() {
        let key = keys.claim(&format!("source.{source}"));
        channels.insert(key.clone(), channel(source, carried.iter().map(|name| &message_keys[name])));
        source_keys.insert(source, key);
    }

    let mut operations = Operations::default();
    for (name, node) in &map.consumers {
        let consumer = Some((name.as_str(), node));
        for key in node.receives.iter().map(|message| &message_keys[message]) {
            operations.add(consumer, "receive", key, key);
        }
        for (source, message) in &node.sources {
            operations.add(consumer, "receive", &source_keys[source.as_str()], &message_keys[message]);
        }
        for key in node.sends.iter().map(|message| &message_keys[message]) {
            operations.add(consumer, "send", key, key);
        }
    }
    for key in map.sends.iter().map(|message| &message_keys[message]) {
        operations.add(None, "send", key, key);
    }

    let schemas = schemas.finish(messages.values_mut().filter_map(|message| message.get_mut("payload")));
    json!({
        "asyncapi": "3.0.0",
        "info": { "title": title, "version": version },
        "channels": channels,
        "operations": operations.all,
        "components": { "messages": messages, "schemas": schemas },
    })
}

fn message(message: &MessageType, schemas: &mut Schemas) -> Value {
    let mut object = json!({
        "name": message.name,
        "contentType": message.content_type,
        "x-relayer": { "aliases": message.aliases, "keyed": message.keyed },
    });
    // A JSON Schema would say nothing true about another encoding.
    if message.content_type.contains("json")
        && let Some(payload) = schemas.add((message.schema)())
    {
        object["payload"] = payload;
    }
    object
}

fn channel<'a>(address: &str, messages: impl IntoIterator<Item = &'a String>) -> Value {
    let reference = |key: &String| (key.clone(), json!({ "$ref": format!("#/components/messages/{key}") }));
    // In an address, these would be read as a parameter, a query or a fragment.
    let is_plain = !address.contains(['{', '}', '?', '#']);
    json!({
        "title": address,
        "address": is_plain.then_some(address),
        "messages": messages.into_iter().map(reference).collect::<Object>(),
    })
}

#[derive(Default)]
struct Operations {
    keys: Keys,
    all: Object,
}

impl Operations {
    fn add(&mut self, consumer: Option<(&str, &Node)>, action: &str, channel: &str, message: &str) {
        let mut operation = json!({
            "action": action,
            "channel": { "$ref": format!("#/channels/{channel}") },
            "messages": [{ "$ref": format!("#/channels/{channel}/messages/{message}") }],
        });
        if let Some((name, Node { context, inbox, ordered, .. })) = consumer {
            operation["tags"] = json!([{ "name": name }]);
            operation["x-relayer"] =
                json!({ "consumer": name, "context": context, "inbox": inbox, "ordered": ordered });
        }
        let owner = consumer.map_or("app", |(name, _)| name);
        self.all.insert(self.keys.claim(&format!("{owner}.{action}s.{channel}")), operation);
    }
}
