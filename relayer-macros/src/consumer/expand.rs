//! Writes the handle, and the builder calls that a user could write by hand.

use std::time::Duration;

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{ToTokens, quote};

use super::parse::Function;
use super::validate::{Consumer, Retry};

pub(super) fn consumer(consumer: &Consumer<'_>) -> TokenStream {
    let Consumer { options, function, .. } = consumer;
    let runtime = &options.runtime;
    let name = handle_name(function);
    let handle = handle(runtime, function, &pipeline(consumer));
    let path = format!("::{name}");
    quote! {
        #handle
        #runtime::__expansion::inventory::submit! {
            #runtime::__expansion::Declared {
                path: ::core::concat!(::core::module_path!(), #path),
                pipeline: <#name as #runtime::Consumer>::pipeline,
            }
        }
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
    let handler = &function.signature.ident;
    let _ = &consumer.parameters;
    let boundary = boundary(consumer);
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
        #runtime::Pipeline::builder(#name)
            .handler(#handler)
            .boundary(#boundary)
            #(#settings)*
            #(.sends::<#sends>())*
    }
}

fn boundary(Consumer { options, context, .. }: &Consumer<'_>) -> TokenStream {
    let runtime = &options.runtime;
    let inbox = options.inbox.as_ref().map(|inbox| match (&inbox.schema, &inbox.prefix) {
        (None, None) => quote!(.inbox()),
        (schema, prefix) => [calls("inbox_schema", schema), calls("inbox_prefix", prefix)].into_iter().collect(),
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

/// `.method(argument)`, once for each argument.
fn calls(method: &str, arguments: impl IntoIterator<Item: ToTokens>) -> TokenStream {
    let method = Ident::new(method, Span::call_site());
    arguments.into_iter().map(|argument| quote!(.#method(#argument))).collect()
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
