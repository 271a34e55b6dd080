use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn bill() -> Result<()> {
    Ok(())
}

fn main() {
    let _ = bill::pipeline();
}
