use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(name = "orders.billing", context = ReportsDb)]
async fn bill(order: OrderPlaced, tx: &mut Tx<ReportsDb>) -> Result<()> {
    tx.send(&order)?;
    Ok(())
}

fn main() {
    let _ = bill::pipeline();
}
