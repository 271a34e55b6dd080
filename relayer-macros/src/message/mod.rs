//! `#[derive(Message)]`.

mod expand;
mod parse;
mod validate;

use proc_macro2::TokenStream;
use quote::quote;
use syn::DeriveInput;

use crate::errors::Errors;

pub(crate) fn derive(item: &DeriveInput) -> TokenStream {
    let mut errors = Errors::default();
    let message = parse::message(item, &mut errors);
    validate::message(&message, &mut errors);
    let implementation = if errors.is_empty() { expand::message(&message) } else { expand::stub(&message) };
    quote!(#errors #implementation)
}
