use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[derive(DbContext)]
#[context(outbx)]
struct ShopDb;

#[consumer(name = "orders.billing", context = ShopDb)]
async fn bill(order: OrderPlaced, tx: &mut Tx<ShopDb>) -> Result<()> {
    tx.send(&order)?;
    Ok(())
}

fn main() {}
