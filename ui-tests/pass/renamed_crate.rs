use relayer_ui_tests::{Deserialize, OrderPlaced, OrdersDb, Result, Serialize};

mod platform {
    pub use relayer_runtime as messaging;
}

#[derive(platform::messaging::DbContext)]
#[context(outbox, crate = platform::messaging)]
struct ShopDb;

#[derive(Serialize, Deserialize, platform::messaging::Message)]
#[message(name = "orders.paid", crate = platform::messaging)]
struct Paid(#[message(key)] u32);

#[platform::messaging::consumer(name = "renamed.shop", context = ShopDb, ordered, crate = platform::messaging)]
async fn pay(_: Paid) -> Result<()> {
    Ok(())
}

#[platform::messaging::consumer(name = "renamed", context = OrdersDb, crate = self::platform::messaging)]
async fn bill(order: OrderPlaced, tx: &mut platform::messaging::Tx<OrdersDb>) -> Result<()> {
    Ok(tx.send(&order).map(drop)?)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_runtime_can_be_re_exported_under_another_name() {
    super::assert_runs::<bill>().await;
}
