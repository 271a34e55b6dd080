use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

struct Clock;

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn bill(_: OrderPlaced, _: Scoped<Clock>) -> Result<()> {
    Ok(())
}

fn main() {
    let _ = bill::pipeline();
}
