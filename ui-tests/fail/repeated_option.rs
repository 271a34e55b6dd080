use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(name = "orders.billing", context = OrdersDb, timeout = "1s", timeout = "2s")]
async fn bill(_: OrderPlaced, _: &mut Tx<OrdersDb>) -> Result<()> {
    Ok(())
}

fn main() {
    let _ = bill::pipeline();
}
