use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

struct ShopDb;

#[consumer(name = "orders.billing", context = ShopDb, inbox)]
async fn bill(_: OrderPlaced, _: &mut Tx<ShopDb>) -> Result<()> {
    Ok(())
}

fn main() {}
