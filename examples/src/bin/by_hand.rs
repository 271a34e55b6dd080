//! A pipeline without the attribute, fed from a client that Relayer knows nothing of.
//!
//! ```sh
//! cargo run -p relayer-examples --bin by_hand
//! ```

use relayer_runtime::prelude::*;
use relayer_runtime::testing::TestDatabase;
use relayer_runtime::{Disposition, Envelope};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.placed")]
struct OrderPlaced {
    cents: i64,
}

#[derive(DbContext)]
struct OrdersDb;

/// Stands for the message type of some broker's client.
struct Native {
    tag: usize,
    id: Uuid,
    body: &'static str,
}

async fn bill(order: OrderPlaced, tx: &mut Tx<OrdersDb>) -> anyhow::Result<()> {
    sqlx::query("insert into invoices values ($1)").bind(order.cents).execute(tx.conn()).await?;
    println!("billing {} cents", order.cents);
    Ok(())
}

async fn settle(native: Native, disposition: Disposition) -> Result<(), BoxError> {
    match disposition {
        Disposition::Complete => println!("acknowledge {}", native.tag),
        Disposition::Retry { delay, .. } => println!("deliver {} again in {delay:?}", native.tag),
        Disposition::DeadLetter { cause } => println!("move {} to the dead-letter queue: {cause}", native.tag),
    }
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let database = TestDatabase::new().await?;
    sqlx::query("create table invoices (cents bigint)").execute(database.pool()).await?;
    let pipeline = Pipeline::builder("orders.billing")
        .handler(bill)
        .boundary(Boundary::of::<OrdersDb>().inbox())
        .settle(settle)
        .context::<OrdersDb>(database.pool())
        .migrate()
        .build()
        .await?;

    let (id, body) = (Uuid::now_v7(), r#"{"cents": 4200}"#);
    let broken = Native { tag: 3, id: Uuid::now_v7(), body: "{}" };
    for native in [Native { tag: 1, id, body }, Native { tag: 2, id, body }, broken] {
        let delivery = Delivery::new(Envelope::new("orders.placed", native.body).with_id(native.id));
        pipeline.deliver(delivery, native).await?;
    }
    Ok(())
}
