//! Writes the handle, and the builder calls that a user could write by hand.

use std::time::Duration;

use proc_macro2::{Ident, Literal, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::Type;
use syn::spanned::Spanned;

use super::parse::Function;
use super::validate::{Consumer, Retry};

pub(super) fn consumer(consumer: &Consumer<'_>) -> TokenStream {
    let Consumer { options, function, .. } = consumer;
    let runtime = &options.runtime;
    let name = handle_name(function);
    let handle = handle(runtime, function, &pipeline(consumer));
    quote! {
        #handle
        #runtime::__expansion::inventory::submit!(#runtime::__expansion::Declared::of::<#name>());
    }
}

/// Stands in after a mistake, so that the consumer's registration does not fail too.
pub(super) fn stub(runtime: &TokenStream, function: &Function) -> TokenStream {
    handle(runtime, function, &quote!(::core::unreachable!()))
}

fn handle(runtime: &TokenStream, function: &Function, pipeline: &TokenStream) -> TokenStream {
    let visibility = &function.visibility;
    let name = handle_name(function);
    let doc = format!(" Registers the function `{name}` as a consumer.");
    quote! {
        #[doc = #doc]
        #[derive(::core::fmt::Debug, ::core::clone::Clone, ::core::marker::Copy)]
        #visibility struct #name {}

        impl #runtime::Consumer for #name {
            fn pipeline() -> #runtime::PipelineBuilder {
                #pipeline
            }
        }
    }
}

/// Lints pass over a name that a macro made, and an `#[allow]` would clash with a `#![forbid]`.
fn handle_name(function: &Function) -> Ident {
    let mut name = function.signature.ident.clone();
    name.set_span(name.span().resolved_at(Span::call_site()));
    name
}

fn pipeline(consumer: &Consumer<'_>) -> TokenStream {
    let Consumer { options, function, name, .. } = consumer;
    let runtime = &options.runtime;
    let place = function.signature.ident.span();
    let (boundary, handler) = (local("boundary", place), local("handler", place));
    let (declared, checks) = (declared_boundary(consumer), checked_handler(consumer, &boundary, &handler));
    let order = options.ordered.as_ref().map(|ordered| match ordered.past_dead_letters {
        true => quote!(#runtime::Order::ByKeyPastDeadLetters),
        false => quote!(#runtime::Order::ByKey),
    });
    let sends = &options.sends;
    let settings = [
        calls("middleware", &options.middleware),
        calls("retry", consumer.retry.as_ref().map(|retry| retry_policy(runtime, retry))),
        calls("timeout", consumer.timeout.map(duration)),
        calls("concurrency", consumer.concurrency.map(Literal::u32_unsuffixed)),
        calls("order", order),
        calls("identity", &options.identity),
        calls("source", &options.sources),
    ];
    quote! {
        let #boundary = #declared;
        #checks
        #runtime::Pipeline::builder(#name)
            .handler(#handler)
            .boundary(#boundary)
            #(#settings)*
            #(.sends::<#sends>())*
    }
}

/// A variable that the user's expressions cannot see. An error about it underlines `place`.
fn local(name: &str, place: Span) -> Ident {
    Ident::new(name, Span::mixed_site().located_at(place))
}

/// Binds `handler` to the function, behind checks that do nothing at run time. They give each type
/// an error of its own.
fn checked_handler(consumer: &Consumer<'_>, boundary: &Ident, handler: &Ident) -> TokenStream {
    let Consumer { options, function, parameters, returns, .. } = consumer;
    let (runtime, function) = (&options.runtime, &function.signature.ident);
    let Some((message, arguments)) = parameters.split_first() else {
        return quote!(let #handler = #function;);
    };
    let check = local("check", Span::call_site());
    let step = |method: TokenStream, ty: &Type, inferred: TokenStream| {
        // Some errors underline the receiver or an `_`, and one token is all that they can span.
        let receiver = local("check", last_name(ty));
        quote!(let #check = #receiver.#method::<#ty, #inferred>();)
    };
    let message = step(quote!(message), message, quote!(_));
    let arguments = arguments.iter().map(|ty| step(quote!(argument), ty, quote_spanned!(last_name(ty)=> _, _)));
    let returns = returns.map(|ty| step(quote!(returns), ty, quote!(_)));
    quote! {
        let #check = #runtime::__expansion::signature(&#boundary);
        #message
        #(#arguments)*
        #returns
        let #handler = #check.of(#function);
    }
}

/// The `OrdersDb` of `&mut Tx<OrdersDb>`.
fn last_name(ty: &Type) -> Span {
    let names = ty.to_token_stream().into_iter().filter(|token| matches!(token, TokenTree::Ident(_)));
    names.last().map_or_else(|| ty.span(), |name| name.span())
}

fn declared_boundary(Consumer { options, context, .. }: &Consumer<'_>) -> TokenStream {
    let runtime = &options.runtime;
    let inbox = options.inbox.as_ref().zip(options.written.get("inbox")).map(|(inbox, written)| {
        if inbox.schema.is_none() && inbox.prefix.is_none() {
            return quote!(.inbox());
        }
        // With one span, a context that refuses both calls gives one error.
        let (schema, prefix) = (inbox.schema.iter(), inbox.prefix.iter());
        let span = Span::call_site().located_at(written.key.span());
        quote_spanned!(span=> #(.inbox_schema(#schema))* #(.inbox_prefix(#prefix))*)
    });
    quote!(#runtime::Boundary::of::<#context>() #inbox)
}

fn retry_policy(runtime: &TokenStream, retry: &Retry) -> TokenStream {
    let parts = [
        calls("attempts", retry.attempts.map(Literal::u32_unsuffixed)),
        calls("quick", retry.quick.map(Literal::u32_unsuffixed)),
        calls("delay", retry.delay.map(duration)),
        calls("max_delay", retry.max_delay.map(duration)),
    ];
    quote!(#runtime::RetryPolicy::new() #(#parts)*)
}

/// `.method(argument)`, once for each argument. An error in the call underlines the argument.
fn calls(method: &str, arguments: impl IntoIterator<Item: ToTokens>) -> TokenStream {
    let call = |argument: TokenStream| {
        let method = Ident::new(method, argument.span());
        quote!(.#method(#argument))
    };
    arguments.into_iter().map(ToTokens::into_token_stream).map(call).collect()
}

fn duration(duration: Duration) -> TokenStream {
    let (constructor, count) = match duration.subsec_nanos() {
        0 => (quote!(from_secs), duration.as_secs().into()),
        nanos if nanos % 1_000_000 == 0 => (quote!(from_millis), duration.as_millis()),
        _ => (quote!(from_nanos), duration.as_nanos()),
    };
    let count = Literal::u128_unsuffixed(count);
    quote!(::core::time::Duration::#constructor(#count))
}
