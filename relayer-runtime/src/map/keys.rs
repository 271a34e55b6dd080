//! Keys for one section of an AsyncAPI document, which allows few characters in them.

use std::collections::HashMap;

#[derive(Default)]
pub(super) struct Keys {
    /// Each key that is taken, with the last number that was put after it.
    taken: HashMap<String, usize>,
}

impl Keys {
    /// A key that reads like `name`, and that nothing else has.
    pub(super) fn claim(&mut self, name: &str) -> String {
        let mut base = name.replace(|c: char| !c.is_ascii_alphanumeric() && !".-_".contains(c), "_");
        // Tools take a key that starts with `x-` for an extension.
        if base.is_empty() || base.starts_with("x-") {
            base.insert(0, '_');
        }
        let mut key = base.clone();
        while self.taken.contains_key(&key) {
            let number = self.taken.entry(base.clone()).and_modify(|number| *number += 1).or_default();
            key = format!("{base}-{number}");
        }
        self.taken.insert(key.clone(), 1);
        key
    }
}
