//! Relayer's attribute and derives. Depend on `relayer-runtime`, which exports them.
//!
//! Each macro parses, validates and expands. No stage stops at a mistake: it is recorded, and a
//! stub is emitted in place of the real code, so that one mistake gives one message.

mod consumer;
mod context;
mod errors;
mod message;
mod options;
#[cfg(test)]
mod tests;
mod values;

use proc_macro::TokenStream;
use syn::{DeriveInput, parse_macro_input};

/// Makes an async function a consumer: the duplicate check, the function's writes and its outgoing
/// messages commit in one transaction.
///
/// The function stays as it is. A struct of the same name is its handle, for `.consumer::<name>()`.
///
/// | Option | Meaning |
/// |---|---|
/// | `name = "orders.billing"` | Required. The consumer's identity across restarts and replicas. |
/// | `context = OrdersDb` | Required. The database of the transaction. |
/// | `inbox`, `inbox(schema = "…", prefix = "…")` | Skips duplicates. Always on if the context has an outbox. |
/// | `middleware(A, B)` | Expressions, outermost first. It goes after `context`. |
/// | `retry(attempts = 5, quick = 2, delay = "1s", max_delay = "1m")` | Any part of the `RetryPolicy`. |
/// | `timeout = "30s"` | The limit for one attempt. |
/// | `concurrency = 16` | How many attempts one replica runs at once. |
/// | `ordered`, `ordered(past_dead_letters)` | Handles each key's messages one at a time, in order. |
/// | `identity = path` | A function that derives the inbox's id from the `&Delivery`. |
/// | `source = "subject"`, `source("a", "b")` | Foreign subjects, routing keys or topics to read. |
/// | `sends(A, B)` | The messages that the handler sends, for the map. |
/// | `crate = path` | Where `relayer_runtime` is, if it is renamed or re-exported. |
///
/// The function takes the message first. Then, in any order: `&mut Tx<Context>`, `State<T>`,
/// `Scoped<T>`, `&Delivery` and `&Settlement`. It returns `Result<(), E>`.
#[proc_macro_attribute]
pub fn consumer(options: TokenStream, function: TokenStream) -> TokenStream {
    consumer::attribute(options.into(), function.into()).into()
}

/// Gives a struct or an enum a name on the wire.
///
/// | Attribute | Meaning |
/// |---|---|
/// | `#[message(name = "orders.placed")]` | Required. It never depends on the Rust path. |
/// | `#[message(alias = "…")]` | An older name that consumers also accept. It can be repeated. |
/// | `#[message(codec = Type)]` | A `Codec` other than JSON. |
/// | `#[message(crate = path)]` | Where `relayer_runtime` is, if it is renamed or re-exported. |
/// | `#[message(key)]` on a field | Orders messages. The field is `Display`, or an `Option` of that. An enum marks one in each variant. |
#[proc_macro_derive(Message, attributes(message))]
pub fn message(item: TokenStream) -> TokenStream {
    message::derive(&parse_macro_input!(item as DeriveInput)).into()
}

/// Makes a unit struct the name of one database.
///
/// | Attribute | Meaning |
/// |---|---|
/// | `#[context(outbox)]` | Its transactions can send messages, and its consumers have the inbox on. |
/// | `#[context(crate = path)]` | Where `relayer_runtime` is, if it is renamed or re-exported. |
#[proc_macro_derive(DbContext, attributes(context))]
pub fn db_context(item: TokenStream) -> TokenStream {
    context::derive(&parse_macro_input!(item as DeriveInput)).into()
}
