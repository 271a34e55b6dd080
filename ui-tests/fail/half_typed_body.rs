use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn bill(order: OrderPlaced, tx: &mut Tx<OrdersDb>) -> Result<()> {
    tx.send(&order)?;
    let total = ;
    Ok(())
}

fn main() {
    let _ = bill::pipeline();
}
