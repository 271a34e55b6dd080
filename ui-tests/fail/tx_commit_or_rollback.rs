use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn bill(_: OrderPlaced, tx: &mut Tx<OrdersDb>) -> Result<()> {
    tx.commit().await?;
    tx.rollback().await?;
    Ok(())
}

fn main() {}
