//! The JSON Schemas of one document, in which each Rust type is defined once.

pub(super) use implementation::Schemas;

#[cfg(feature = "schemars")]
mod implementation {
    use std::collections::HashMap;

    use percent_encoding::percent_decode_str;
    use schemars::SchemaGenerator;
    use schemars::generate::SchemaSettings;
    use schemars::transform::{RecursiveTransform, Transform};
    use serde_json::Value;

    use crate::map::keys::Keys;
    use crate::message::Schema;

    const DEFINITIONS: &str = "#/components/schemas/";

    pub(in crate::map) struct Schemas(SchemaGenerator);

    impl Schemas {
        pub(in crate::map) fn new() -> Self {
            // AsyncAPI's own schema format extends draft 7.
            let settings = SchemaSettings::draft07().with(|settings| settings.definitions_path = DEFINITIONS.into());
            Self(settings.into_generator())
        }

        /// What a message's `payload` holds.
        pub(in crate::map) fn add(&mut self, schema: Schema) -> Option<Value> {
            let mut payload = schema.generate(&mut self.0)?;
            self.0.transforms_mut().for_each(|transform| transform.transform(&mut payload));
            Some(payload.into())
        }

        /// The definitions, under keys that AsyncAPI allows. References to them are changed to match.
        pub(in crate::map) fn finish<'a>(mut self, payloads: impl Iterator<Item = &'a mut Value>) -> Value {
            let (mut definitions, mut keys) = (self.0.take_definitions(true), Keys::default());
            let renamed: HashMap<_, _> = definitions.keys().map(|name| (name.clone(), keys.claim(name))).collect();
            let mut rename = RecursiveTransform(|schema: &mut schemars::Schema| {
                if let Some(key) = referenced(schema).and_then(|name| renamed.get(&name)) {
                    schema.insert("$ref".to_owned(), format!("{DEFINITIONS}{key}").into());
                }
            });
            let mut rename_in =
                |value: &mut Value| value.try_into().map(|schema| rename.transform(schema)).unwrap_or(());
            payloads.for_each(&mut rename_in);
            definitions.values_mut().for_each(rename_in);
            definitions.into_iter().map(|(name, schema)| (renamed[&name].clone(), schema)).collect()
        }
    }

    /// The name of the definition that `schema` refers to. A reference is a JSON Pointer in a URI.
    fn referenced(schema: &schemars::Schema) -> Option<String> {
        let pointer = schema.get("$ref")?.as_str()?.strip_prefix(DEFINITIONS)?;
        Some(percent_decode_str(pointer).decode_utf8_lossy().replace("~1", "/").replace("~0", "~"))
    }
}

#[cfg(not(feature = "schemars"))]
mod implementation {
    use serde_json::{Value, json};

    use crate::message::Schema;

    pub(in crate::map) struct Schemas;

    impl Schemas {
        pub(in crate::map) fn new() -> Self {
            Self
        }

        pub(in crate::map) fn add(&mut self, _: Schema) -> Option<Value> {
            None
        }

        pub(in crate::map) fn finish<'a>(self, _: impl Iterator<Item = &'a mut Value>) -> Value {
            json!({})
        }
    }
}
