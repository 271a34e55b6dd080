use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn bill(_: OrderPlaced, _: &mut Tx<OrdersDb>) -> Result<u32> {
    Ok(1)
}

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn ship(_: OrderPlaced, _: &mut Tx<OrdersDb>) {
    println!("shipped");
}

fn main() {}
