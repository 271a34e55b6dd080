use relayer_runtime::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(DbContext)]
#[context(outbox)]
struct Db;

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.placed")]
struct Placed {
    cents: i64,
}

#[consumer(name = "billing", context = Db, inbox)]
async fn bill(order: Placed, tx: &mut Tx<Db>) -> anyhow::Result<()> {
    sqlx::query("insert into invoices (cents) values ($1)").bind(order.cents).execute(tx.conn()).await?;
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let pool = sqlx::PgPool::connect(&std::env::var("DATABASE_URL")?).await?;
    Ok(Relayer::builder().context::<Db>(pool).all_consumers().migrate().build().await?.run().await?)
}
