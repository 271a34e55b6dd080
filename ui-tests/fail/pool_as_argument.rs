use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn bill(_: OrderPlaced, _: sqlx::PgPool) -> Result<()> {
    Ok(())
}

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn ship(_: OrderPlaced, _: &mut sqlx::PgConnection) -> Result<()> {
    Ok(())
}

fn main() {}
