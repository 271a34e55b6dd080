//! The test kit: an isolated database, the real pipeline, and no broker or sleeping.
//!
//! ```no_run
//! # use relayer_runtime::prelude::*;
//! # #[derive(serde::Serialize, serde::Deserialize, Message)] #[message(name = "placed")] struct OrderPlaced;
//! # #[derive(DbContext)] #[context(outbox)] struct OrdersDb;
//! # #[consumer(name = "billing", context = OrdersDb)] async fn bill(_: OrderPlaced) -> anyhow::Result<()> { Ok(()) }
//! use relayer_runtime::testing::{Outcome, TestDatabase};
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! let database = TestDatabase::new().await?;
//! let app = Relayer::builder().context::<OrdersDb>(database.pool()).consumer::<bill>().build_for_test().await?;
//!
//! let delivered = app.deliver::<bill>(&OrderPlaced).await?;
//! assert_eq!(delivered.outcome, Outcome::Committed);
//! app.check_redelivery::<bill>(&OrderPlaced).await?;
//! # Ok(()) }
//! ```

mod app;
mod database;
mod redelivery;

pub use app::{Delivered, Outcome, TestApp};
pub use database::TestDatabase;
