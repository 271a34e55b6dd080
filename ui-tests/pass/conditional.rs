use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[cfg(false)]
#[consumer(name = "conditional", context = Missing)]
async fn bill(_: Missing) {}

#[consumer(name = "conditional", context = Missing)]
#[cfg(false)]
async fn bill(_: Missing) {}

#[cfg_attr(true, consumer(name = "conditional", context = OrdersDb))]
async fn bill(order: OrderPlaced, #[cfg(false)] tx: &mut Missing, #[cfg(true)] tx: &mut Tx<OrdersDb>) -> Result<()> {
    Ok(tx.send(&order).map(drop)?)
}

#[consumer(name = "conditional.message", context = OrdersDb)]
async fn ship(#[cfg(false)] order: Missing, order: OrderPlaced, tx: &mut Tx<OrdersDb>) -> Result<()> {
    Ok(tx.send(&order).map(drop)?)
}

#[tokio::test(flavor = "multi_thread")]
async fn cfg_works_on_the_function_and_on_its_parameters() {
    super::assert_runs::<bill>().await;
    super::assert_runs::<ship>().await;
}
