//! Exactly-once effects from an at-least-once broker.

pub mod admin;
mod app;
mod boundary;
mod cleanup;
#[cfg(feature = "testing")]
pub mod conformance;
mod context;
#[cfg(feature = "dashboard")]
pub mod dashboard;
mod dispatch;
mod error;
mod intake;
mod lifecycle;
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
mod worker;

#[doc(hidden)]
#[path = "expansion/mod.rs"]
pub mod __expansion;

pub use app::{ConsumerOptions, Health, Relayer, RelayerBuilder, Tuning};
pub use boundary::{
    Attempt, Middleware, Needs, Next, OwnedTx, Permanent, PermanentExt, Request, Scope, Scoped, ScopedService,
    Settlement, SettlementError, State, Tx,
};
pub use context::{ContextOptions, DbContext, HasOutbox, InboxOnly, PostgresPool};
pub use error::{BoxError, Error, Problems, SendError};
pub use message::{Codec, Delivery, Envelope, Headers, Json, Limits, Message, Raw, identity};
pub use outbox::SendOptions;
pub use pipeline::{Boundary, Consumer, Disposition, Order, Pipeline, PipelineBuilder, RetryPolicy};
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
        Attempt, Boundary, BoxError, Consumer, ConsumerOptions, ContextOptions, DbContext, Delivery, Message,
        Middleware, Needs, Next, Order, OwnedTx, Permanent, PermanentExt, Pipeline, Relayer, RetryPolicy, Scope,
        Scoped, ScopedService, SendOptions, Settlement, State, Tuning, Tx,
    };
}
