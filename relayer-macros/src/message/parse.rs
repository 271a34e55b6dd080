//! Reads `#[message(…)]` on the type and on its fields.

use proc_macro2::{Ident, TokenStream};
use syn::{Data, DeriveInput, Fields, LitStr, Member, Type};

use crate::errors::Errors;
use crate::options::{Entries, Entry, Grammar};

const ON_TYPE: Grammar = Grammar {
    owner: "`#[message]`",
    known: &[
        ("name", "name = \"orders.placed\""),
        ("alias", "alias = \"orders.created\""),
        ("codec", "codec = Protobuf"),
        ("crate", "crate = path::to::relayer_runtime"),
    ],
    repeatable: &["alias"],
    refused: &[("key", "`#[message(key)]` goes on the field that orders the message")],
    only_once: &[("name", "keep the current one, and write older ones as `alias = \"…\"`")],
};

const ON_FIELD: Grammar = Grammar::new("`#[message]` on a field", &[("key", "key")]);

pub(super) struct Message<'a> {
    pub(super) item: &'a DeriveInput,
    pub(super) written: Entries,
    pub(super) runtime: TokenStream,
    pub(super) name: Option<LitStr>,
    pub(super) aliases: Vec<LitStr>,
    pub(super) codec: Option<Type>,
    /// One for a struct, and one for each variant of an enum.
    pub(super) shapes: Vec<Shape<'a>>,
}

pub(super) struct Shape<'a> {
    pub(super) variant: Option<&'a Ident>,
    pub(super) keys: Vec<Key<'a>>,
    /// No field has even a misspelt `key`.
    pub(super) lacks_key: bool,
}

pub(super) struct Key<'a> {
    pub(super) marker: Ident,
    pub(super) field: Member,
    pub(super) ty: &'a Type,
}

pub(super) fn message<'a>(item: &'a DeriveInput, errors: &mut Errors) -> Message<'a> {
    let written = ON_TYPE.parse_helpers("message", &item.attrs, errors);
    let aliases = written.list.iter().filter(|entry| entry.name == "alias");
    Message {
        item,
        runtime: written.runtime(errors),
        name: written.read("name", errors, Entry::value),
        aliases: aliases.filter_map(|alias| errors.keep(alias.value())).collect(),
        codec: written.read("codec", errors, Entry::value),
        shapes: shapes(&item.data, errors),
        written,
    }
}

fn shapes<'a>(data: &'a Data, errors: &mut Errors) -> Vec<Shape<'a>> {
    match data {
        Data::Struct(data) => vec![shape(None, &data.fields, errors)],
        Data::Enum(data) => {
            let attributes = data.variants.iter().flat_map(|variant| &variant.attrs);
            for misplaced in attributes.filter(|attribute| attribute.path().is_ident("message")) {
                errors.add(misplaced, "an enum is one message: put its name on the enum, and `key` on a field");
            }
            data.variants.iter().map(|variant| shape(Some(&variant.ident), &variant.fields, errors)).collect()
        }
        Data::Union(data) => {
            errors.add(data.union_token, "a message cannot be a union: write a struct or an enum");
            Vec::new()
        }
    }
}

fn shape<'a>(variant: Option<&'a Ident>, fields: &'a Fields, errors: &mut Errors) -> Shape<'a> {
    let mut shape = Shape { variant, keys: Vec::new(), lacks_key: true };
    for (field, member) in fields.iter().zip(fields.members()) {
        let written = ON_FIELD.parse_helpers("message", &field.attrs, errors);
        let marker = written.read("key", errors, |entry| entry.flag().map(|()| entry.key.clone()));
        shape.keys.extend(marker.map(|marker| Key { marker, field: member, ty: &field.ty }));
        shape.lacks_key &= written.lacks("key");
    }
    shape
}
