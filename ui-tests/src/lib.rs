//! What the cases in `pass/` and `fail/` share, so that each shows only its own point.

pub use anyhow::Result;
use relayer_runtime::prelude::*;
pub use serde::{Deserialize, Serialize};

/// A message.
#[derive(Debug, Serialize, Deserialize, Message)]
#[message(name = "orders.placed")]
pub struct OrderPlaced {
    /// The order's number.
    pub id: u32,
}

/// A context with an outbox.
#[derive(Debug, DbContext)]
#[context(outbox)]
pub struct OrdersDb;

/// A context without one.
#[derive(Debug, DbContext)]
pub struct ReportsDb;

/// Middleware that only goes on.
#[derive(Debug)]
pub struct Audit;

impl Middleware for Audit {
    async fn call(&self, attempt: &mut Attempt, next: Next<'_>) -> Result<(), BoxError> {
        next.run(attempt).await
    }
}

/// A handler, for pipelines that are built by hand.
pub async fn handle(_: OrderPlaced, _: &mut Tx<OrdersDb>) -> Result<()> {
    Ok(())
}
