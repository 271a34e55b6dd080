//! Checks the names and the key.

use std::collections::HashSet;

use super::parse::Message;
use crate::errors::Errors;
use crate::values;

pub(super) fn message(message: &Message<'_>, errors: &mut Errors) {
    let item = message.item;
    if message.written.lacks("name") {
        errors.add(&item.ident, "a message needs a name on the wire: add `#[message(name = \"orders.placed\")]`");
    }
    let mut seen = HashSet::new();
    for name in message.name.iter().chain(&message.aliases) {
        if errors.keep(values::name(name)).is_some() && !seen.insert(name.value()) {
            errors.add(name, "the message already has this name: remove the alias");
        }
    }
    if !item.generics.params.is_empty() {
        errors.add(
            &item.generics,
            "a message cannot be generic, because its name stands for one type: use owned, concrete types",
        );
    }

    for second in message.shapes.iter().filter_map(|shape| shape.keys.get(1)) {
        errors.add(&second.marker, "a message has one key: to order by two values, join them in one field");
    }
    // A variant without a key would silently overtake the others.
    if message.shapes.iter().any(|shape| !shape.keys.is_empty()) {
        for shape in message.shapes.iter().filter(|shape| shape.lacks_key) {
            errors
                .add(shape.variant, "other variants have a key, so this one needs a field with `#[message(key)]` too");
        }
    }
}
