use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn bill(_: OrderPlaced, delivery: &Delivery) -> Result<()> {
    delivery.ack().await?;
    Ok(())
}

fn main() {}
