//! Writes `impl Message`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};

use super::parse::{Key, Message};
use crate::errors::stub_generics;

pub(super) fn message(message: &Message<'_>) -> TokenStream {
    let Message { item, runtime, name, aliases, .. } = message;
    let ty = &item.ident;
    let codec = message.codec.as_ref().map_or_else(|| json(runtime, ty.span()), ToTokens::to_token_stream);
    let key = key(message);
    quote! {
        #[automatically_derived]
        impl #runtime::Message for #ty {
            const NAME: &'static ::core::primitive::str = #name;
            const ALIASES: &'static [&'static ::core::primitive::str] = &[#(#aliases),*];
            type Codec = #codec;
            #key

            fn schema() -> #runtime::map::Schema {
                #runtime::__expansion::probe::<Self>().schema()
            }
        }
    }
}

/// Stands in after a mistake, so that no use of the message fails too.
pub(super) fn stub(Message { item, runtime, .. }: &Message<'_>) -> TokenStream {
    let ty = &item.ident;
    let generics = stub_generics(&item.generics);
    let (parameters, arguments, bounds) = generics.split_for_impl();
    quote! {
        impl #parameters #runtime::Message for #ty #arguments #bounds {
            const NAME: &'static ::core::primitive::str = "";
            type Codec = #runtime::__expansion::StubCodec;
        }
    }
}

/// Placed on the type's name, which is then what a missing `Serialize` underlines.
fn json(runtime: &TokenStream, name: Span) -> TokenStream {
    let placed = quote!(#runtime::Json).into_iter().map(|mut token| {
        token.set_span(token.span().located_at(name));
        token
    });
    placed.collect()
}

fn key(Message { runtime, shapes, .. }: &Message<'_>) -> Option<TokenStream> {
    let key = Ident::new("key", Span::mixed_site());
    let arms = shapes.iter().map(|shape| {
        let Key { field, ty, .. } = shape.keys.first()?;
        let variant = shape.variant.map(|variant| quote!(::#variant));
        Some(quote!(Self #variant { #field: #key, .. } => <#ty as #runtime::__expansion::Key<_>>::text(#key),))
    });
    let arms = arms.collect::<Option<Vec<_>>>().filter(|arms| !arms.is_empty())?;
    Some(quote! {
        const KEYED: ::core::primitive::bool = true;

        fn key(&self) -> ::core::option::Option<::std::string::String> {
            match self {
                #(#arms)*
            }
        }
    })
}
