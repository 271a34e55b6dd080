use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

fn subject(_: &Delivery) -> String {
    String::new()
}

#[consumer(name = "orders.billing", context = OrdersDb, identity = subject)]
async fn bill(_: OrderPlaced, _: &mut Tx<OrdersDb>) -> Result<()> {
    Ok(())
}

fn main() {
    let _ = bill::pipeline();
}
