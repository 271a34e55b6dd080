//! Reads the options and the signature, and keeps the user's tokens for their spans.

use proc_macro2::{Span, TokenStream};
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Error, Expr, LitInt, LitStr, Result, Signature, Type, Visibility};

use crate::errors::Errors;
use crate::options::{Entries, Entry, Grammar};

pub(crate) const NEVER_POOLED: &str =
    "a context is never pooled or shared, because each attempt has a transaction of its own: remove `pooled`";

const OPTIONS: Grammar = Grammar {
    owner: "`#[consumer]`",
    known: &[
        ("name", "name = \"orders.billing\""),
        ("context", "context = OrdersDb"),
        ("inbox", "inbox` or `inbox(schema = \"billing\", prefix = \"app_\")"),
        ("middleware", "middleware(Audit, Limit::new(5))"),
        ("retry", "retry(attempts = 5, quick = 2, delay = \"1s\", max_delay = \"1m\")"),
        ("timeout", "timeout = \"30s\""),
        ("concurrency", "concurrency = 16"),
        ("ordered", "ordered` or `ordered(past_dead_letters)"),
        ("identity", "identity = path::to::function"),
        ("source", "source = \"subject\"` or `source(\"a\", \"b\")"),
        ("sends", "sends(InvoiceIssued, OrderRefused)"),
        ("crate", "crate = path::to::relayer_runtime"),
    ],
    repeatable: &[],
    refused: &[
        ("pooled", NEVER_POOLED),
        (
            "batch",
            "a consumer takes one message in each transaction: remove `batch`, and raise `concurrency` for speed",
        ),
        (
            "retry_on_failure",
            "a failed transaction cannot be retried from inside: write `retry(attempts = 5)`, which starts each attempt afresh",
        ),
        ("outbox", "an outbox belongs to the context: write `#[context(outbox)]` on the context's type"),
    ],
    only_once: &[
        ("context", "a consumer has one transaction, so keep one context, and reach the other by sending it a message"),
        ("middleware", "list all in one, outermost first, as in `middleware(A, B)`"),
        ("source", "list all in one, as in `source(\"a\", \"b\")`"),
        ("sends", "list all in one, as in `sends(A, B)`"),
    ],
};

const INBOX: Grammar = Grammar::new("`inbox`", &[("schema", "schema = \"billing\""), ("prefix", "prefix = \"app_\"")]);

const RETRY: Grammar = Grammar::new(
    "`retry`",
    &[
        ("attempts", "attempts = 5"),
        ("quick", "quick = 2"),
        ("delay", "delay = \"1s\""),
        ("max_delay", "max_delay = \"1m\""),
    ],
);

const ORDERED: Grammar = Grammar::new("`ordered`", &[("past_dead_letters", "past_dead_letters")]);

/// An option that was absent or malformed is `None` or empty.
pub(super) struct Options {
    pub(super) written: Entries,
    pub(super) runtime: TokenStream,
    pub(super) name: Option<LitStr>,
    pub(super) context: Option<Type>,
    pub(super) inbox: Option<Inbox>,
    pub(super) middleware: Vec<Expr>,
    pub(super) retry: Option<Retry>,
    pub(super) timeout: Option<LitStr>,
    pub(super) concurrency: Option<LitInt>,
    pub(super) ordered: Option<Ordered>,
    pub(super) identity: Option<Expr>,
    pub(super) sources: Vec<LitStr>,
    pub(super) sends: Vec<Type>,
}

pub(super) struct Inbox {
    pub(super) schema: Option<LitStr>,
    pub(super) prefix: Option<LitStr>,
}

pub(super) struct Retry {
    pub(super) attempts: Option<LitInt>,
    pub(super) quick: Option<LitInt>,
    pub(super) delay: Option<LitStr>,
    pub(super) max_delay: Option<LitStr>,
}

pub(super) struct Ordered {
    pub(super) past_dead_letters: bool,
}

pub(super) fn options(tokens: TokenStream, errors: &mut Errors) -> Options {
    let written = OPTIONS.parse(tokens, errors);
    let nested = |name, grammar: &Grammar, errors: &mut Errors| {
        let inner =
            |entry: &Entry| if entry.is_bare() && name != "retry" { Ok(TokenStream::new()) } else { entry.inner() };
        Some(grammar.parse(written.read(name, errors, inner)?, errors))
    };
    let one_or_more = |entry: &Entry| entry.value().map(|one| vec![one]).or_else(|_| entry.list());
    Options {
        runtime: written.runtime(errors),
        name: written.read("name", errors, Entry::value),
        context: written.read("context", errors, Entry::value),
        inbox: nested("inbox", &INBOX, errors).map(|inbox| Inbox {
            schema: inbox.read("schema", errors, Entry::value),
            prefix: inbox.read("prefix", errors, Entry::value),
        }),
        middleware: written.read("middleware", errors, Entry::list).unwrap_or_default(),
        retry: nested("retry", &RETRY, errors).map(|retry| Retry {
            attempts: retry.read("attempts", errors, Entry::value),
            quick: retry.read("quick", errors, Entry::value),
            delay: retry.read("delay", errors, Entry::value),
            max_delay: retry.read("max_delay", errors, Entry::value),
        }),
        timeout: written.read("timeout", errors, Entry::value),
        concurrency: written.read("concurrency", errors, Entry::value),
        ordered: nested("ordered", &ORDERED, errors).map(|ordered| Ordered {
            past_dead_letters: ordered.read("past_dead_letters", errors, Entry::flag).is_some(),
        }),
        identity: written.read("identity", errors, Entry::value),
        sources: written.read("source", errors, one_or_more).unwrap_or_default(),
        sends: written.read("sends", errors, Entry::list).unwrap_or_default(),
        written,
    }
}

/// A function without its body, which may be half typed and is the compiler's to judge.
pub(super) struct Function {
    attributes: Vec<Attribute>,
    pub(super) visibility: Visibility,
    pub(super) signature: Signature,
}

pub(super) fn function(item: TokenStream) -> Result<Function> {
    let parser = |input: ParseStream<'_>| {
        let attributes = input.call(Attribute::parse_outer)?;
        let function = Function { attributes, visibility: input.parse()?, signature: input.parse()? };
        input.parse::<TokenStream>().map(|_body| function)
    };
    let message =
        "`#[consumer]` goes on a function: `async fn handle(message: M, tx: &mut Tx<Context>) -> Result<(), E>`";
    parser.parse2(item).map_err(|_| Error::new(Span::call_site(), message))
}

impl Function {
    pub(super) fn second_attribute(&self) -> Option<&Attribute> {
        let is_consumer = |attribute: &&Attribute| {
            attribute.path().segments.last().is_some_and(|segment| segment.ident == "consumer")
        };
        self.attributes.iter().find(is_consumer)
    }

    /// An `impl` block cannot hold a struct, and a second attribute makes the handle itself.
    pub(super) fn can_have_handle(&self) -> bool {
        self.signature.receiver().is_none() && self.second_attribute().is_none()
    }
}
