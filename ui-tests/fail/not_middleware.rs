use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

struct Timing;

#[consumer(name = "orders.billing", context = OrdersDb, middleware(Audit, Timing))]
async fn bill(_: OrderPlaced, _: &mut Tx<OrdersDb>) -> Result<()> {
    Ok(())
}

fn main() {
    let _ = bill::pipeline();
}
