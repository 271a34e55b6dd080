//! `#[consumer]`.

mod expand;
mod parse;
mod validate;

pub(crate) use parse::NEVER_POOLED;
use proc_macro2::TokenStream;
use quote::quote;

use crate::errors::Errors;

pub(crate) fn attribute(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let options = parse::options(options, &mut errors);
    let Some(function) = errors.keep(parse::function(item.clone())) else {
        return quote!(#errors #item);
    };
    let added = match validate::consumer(&options, &function, &mut errors) {
        Some(consumer) => expand::consumer(&consumer),
        None if function.can_have_handle() => expand::stub(&options.runtime, &function),
        None => TokenStream::new(),
    };
    quote!(#errors #item #added)
}
