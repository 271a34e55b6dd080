use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn bill<M: Message>(_: M) -> Result<()> {
    Ok(())
}

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn ship(_: impl Message) -> Result<()> {
    Ok(())
}

fn main() {
    let _ = bill::pipeline();
}
