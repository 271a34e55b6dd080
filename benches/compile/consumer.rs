#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.placed000")]
struct Placed000 {
    cents: i64,
}

#[consumer(name = "billing000", context = Db, inbox)]
async fn bill000(order: Placed000, tx: &mut Tx<Db>) -> anyhow::Result<()> {
    sqlx::query("insert into invoices (cents) values ($1)").bind(order.cents).execute(tx.conn()).await?;
    tx.send(&Placed { cents: order.cents })?;
    Ok(())
}
