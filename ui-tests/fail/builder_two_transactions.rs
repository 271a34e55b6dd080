use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

async fn bill(_: OrderPlaced, _: &mut Tx<OrdersDb>, _: &mut Tx<OrdersDb>) -> Result<()> {
    Ok(())
}

fn main() {
    let _ = Pipeline::builder("orders.billing")
        .handler(bill)
        .boundary(Boundary::of::<OrdersDb>());
}
