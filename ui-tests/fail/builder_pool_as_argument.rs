use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

async fn bill(_: OrderPlaced, _: sqlx::PgPool) -> Result<()> {
    Ok(())
}

fn main() {
    let _ = Pipeline::builder("orders.billing")
        .handler(bill)
        .boundary(Boundary::of::<OrdersDb>());
}
