//! `#[derive(DbContext)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput};

use crate::errors::Errors;
use crate::options::{Entry, Grammar};

const OPTIONS: Grammar = Grammar {
    refused: &[
        ("pooled", crate::consumer::NEVER_POOLED),
        (
            "inbox",
            "`inbox` is an option of `#[consumer]`: write it there, or write `outbox` here to turn it on for all",
        ),
        ("schema", LOCATION),
        ("prefix", LOCATION),
    ],
    ..Grammar::new("`#[context]`", &[("outbox", "outbox"), ("crate", "crate = path::to::relayer_runtime")])
};

const LOCATION: &str =
    "a context's tables are placed at registration: write `.context_with::<…>(pool, ContextOptions::new().schema(…))`";

pub(crate) fn derive(item: &DeriveInput) -> TokenStream {
    let mut errors = Errors::default();
    let options = OPTIONS.parse_helpers("context", &item.attrs, &mut errors);
    let runtime = options.runtime(&mut errors);
    let outbox = options.read("outbox", &mut errors, Entry::flag).is_some();
    validate(item, &mut errors);

    let name = &item.ident;
    let generics = crate::errors::stub_generics(&item.generics);
    let (parameters, arguments, bounds) = generics.split_for_impl();
    // After a mistake it is both kinds, so that no use of it fails too.
    let kinds = [(outbox, quote!(HasOutbox)), (!outbox, quote!(InboxOnly))];
    let kinds = kinds.into_iter().filter(|(applies, _)| *applies || !errors.is_empty()).map(|(_, kind)| kind);
    quote! {
        #errors
        #[automatically_derived]
        impl #parameters #runtime::DbContext for #name #arguments #bounds {
            const OUTBOX: ::core::primitive::bool = #outbox;
        }
        #(
            #[automatically_derived]
            impl #parameters #runtime::#kinds for #name #arguments #bounds {}
        )*
    }
}

fn validate(item: &DeriveInput, errors: &mut Errors) {
    let name = &item.ident;
    let message = format!(
        "a context only names a database, and holds nothing: write `struct {name};`, and pass its pool to `.context::<{name}>(pool)`"
    );
    match &item.data {
        Data::Struct(data) if !data.fields.is_empty() => errors.add(&data.fields, message),
        Data::Struct(_) if !item.generics.params.is_empty() => errors.add(&item.generics, message),
        Data::Struct(_) => {}
        Data::Enum(data) => errors.add(data.enum_token, message),
        Data::Union(data) => errors.add(data.union_token, message),
    }
}
