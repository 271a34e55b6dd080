use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn bill(_: String, _: u32, _: &mut Tx<OrdersDb>, _: bool) -> bool {
    true
}

fn main() {
    let _ = bill::pipeline();
}
