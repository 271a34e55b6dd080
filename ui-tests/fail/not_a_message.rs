use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

struct Order;

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn bill(_: Order) -> Result<()> {
    Ok(())
}

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn ship(_: &mut Tx<OrdersDb>, _: &Delivery) -> Result<()> {
    Ok(())
}

fn main() {}
