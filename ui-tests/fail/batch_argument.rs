use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn bill(_: Vec<OrderPlaced>) -> Result<()> {
    Ok(())
}

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn ship(_: &[OrderPlaced]) -> Result<()> {
    Ok(())
}

fn main() {}
