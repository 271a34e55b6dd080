//! Testing a consumer. In your crate, put `#[tokio::test]` on the function, and turn on the feature
//! `testing` in `[dev-dependencies]`.
//!
//! ```sh
//! cargo run -p relayer-examples --bin testing
//! ```

use relayer_runtime::prelude::*;
use relayer_runtime::testing::{Outcome, TestDatabase};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.placed")]
struct OrderPlaced {
    cents: i64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Message)]
#[message(name = "invoices.issued")]
struct InvoiceIssued {
    cents: i64,
}

#[derive(DbContext)]
#[context(outbox)]
struct OrdersDb;

#[consumer(name = "orders.billing", context = OrdersDb, inbox)]
async fn bill(order: OrderPlaced, tx: &mut Tx<OrdersDb>) -> anyhow::Result<()> {
    if order.cents <= 0 {
        return Err(Permanent::new("nothing to bill").into());
    }
    sqlx::query("insert into invoices values ($1)").bind(order.cents).execute(tx.conn()).await?;
    tx.send(&InvoiceIssued { cents: order.cents })?;
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let database = TestDatabase::new().await?;
    sqlx::query("create table invoices (cents bigint)").execute(database.pool()).await?;
    let app = Relayer::builder().context::<OrdersDb>(database.pool()).consumer::<bill>().build_for_test().await?;

    let billed = app.deliver::<bill>(&OrderPlaced { cents: 4200 }).await?;
    assert_eq!(billed.outcome, Outcome::Committed);
    assert_eq!(billed.sent::<InvoiceIssued>(), [InvoiceIssued { cents: 4200 }]);

    let refused = app.deliver::<bill>(&OrderPlaced { cents: 0 }).await?;
    assert_eq!(refused.outcome, Outcome::DeadLetter { cause: "nothing to bill".into() });

    app.check_redelivery::<bill>(&OrderPlaced { cents: 100 }).await?;
    println!("`bill` does what it should, and is safe to redeliver");
    Ok(())
}
