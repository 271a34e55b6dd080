use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn bill(_: OrderPlaced, _: &mut Tx<OrdersDb>, _: &mut Tx<OrdersDb>) -> Result<()> {
    Ok(())
}

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn report(_: OrderPlaced, _: &mut Tx<OrdersDb>, _: &mut Tx<ReportsDb>) -> Result<()> {
    Ok(())
}

fn main() {}
