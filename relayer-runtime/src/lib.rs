//! Exactly-once effects from an at-least-once broker.

pub mod admin;
mod boundary;
#[cfg(feature = "testing")]
pub mod conformance;
mod context;
#[cfg(feature = "dashboard")]
pub mod dashboard;
mod error;
pub mod map;
mod message;
mod outbox;
pub mod pipeline;
mod store;
mod telemetry;
#[cfg(feature = "testing")]
pub mod testing;
mod text;
pub mod transport;

#[doc(hidden)]
#[path = "expansion/mod.rs"]
pub mod __expansion;

pub use boundary::{
    Attempt, Middleware, Needs, Next, OwnedTx, Permanent, PermanentExt, Request, Scope, Scoped, ScopedService,
    Settlement, SettlementError, State, Tx,
};
pub use context::{ContextOptions, DbContext, HasOutbox, InboxOnly, PostgresPool};
pub use error::{BoxError, Error, Problems, SendError};
pub use message::{Codec, Delivery, Envelope, Headers, Json, Limits, Message, Raw, identity};
pub use outbox::SendOptions;
pub use pipeline::{Boundary, Consumer, Order, Pipeline, PipelineBuilder, RetryPolicy};
pub use relayer_macros::*;
pub use relayer_migrations as migrations;

/// The traits that decide what a handler may take and return.
pub mod handler {
    pub use crate::boundary::{
        Argument, Arguments, Beside, Call, FitsContext, Handler, HandlerResult, NoTx, Parts, UsesTx,
    };
}

/// What most programs need: `use relayer_runtime::prelude::*;`.
pub mod prelude {
    pub use relayer_macros::*;

    pub use crate::{
        Attempt, Boundary, BoxError, Consumer, ContextOptions, DbContext, Delivery, Message, Middleware, Needs, Next,
        Order, OwnedTx, Permanent, PermanentExt, Pipeline, RetryPolicy, Scope, Scoped, ScopedService, SendOptions,
        Settlement, State, Tx,
    };
}
