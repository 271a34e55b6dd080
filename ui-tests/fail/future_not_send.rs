use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn bill(_: OrderPlaced, _: &mut Tx<OrdersDb>) -> Result<()> {
    let shared = std::rc::Rc::new(1);
    async {}.await;
    drop(shared);
    Ok(())
}

fn main() {
    let _ = bill::pipeline();
}
