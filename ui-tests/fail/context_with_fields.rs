use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[derive(DbContext)]
struct ShopDb(sqlx::PgPool);

#[consumer(name = "orders.billing", context = ShopDb)]
async fn bill(_: OrderPlaced) -> Result<()> {
    Ok(())
}

fn main() {}
