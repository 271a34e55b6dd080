use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn bill(_: OrderPlaced, tx: &mut Tx<OrdersDb>, app: State<Relayer>) -> Result<()> {
    *tx = app.begin::<OrdersDb>().await?;
    Ok(())
}

fn main() {}
