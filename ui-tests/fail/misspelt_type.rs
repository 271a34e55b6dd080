use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn bill(_: OrderPlacd, _: &mut Tx<OrdersDb>) -> Result<()> {
    Ok(())
}

fn main() {
    let _ = bill::pipeline();
}
