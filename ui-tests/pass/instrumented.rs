use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[tracing::instrument(skip(tx))]
#[consumer(name = "instrumented.above", context = OrdersDb)]
async fn above(order: OrderPlaced, tx: &mut Tx<OrdersDb>) -> Result<()> {
    Ok(tx.send(&order).map(drop)?)
}

#[consumer(name = "instrumented.below", context = OrdersDb)]
#[tracing::instrument(skip_all, fields(order.id), err)]
async fn below(order: OrderPlaced, tx: &mut Tx<OrdersDb>) -> Result<()> {
    Ok(tx.send(&order).map(drop)?)
}

#[tokio::test(flavor = "multi_thread")]
async fn instrument_works_above_and_below() {
    super::assert_runs::<above>().await;
    super::assert_runs::<below>().await;
}
