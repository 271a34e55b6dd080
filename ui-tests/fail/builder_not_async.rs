use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

fn bill(_: OrderPlaced) -> Result<()> {
    Ok(())
}

fn main() {
    let _ = Pipeline::builder("orders.billing")
        .handler(bill)
        .boundary(Boundary::of::<OrdersDb>());
}
