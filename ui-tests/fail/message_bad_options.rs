use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders/paid", alais = "paid", key)]
struct Paid;

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn bill(_: Paid) -> Result<()> {
    Ok(())
}

fn main() {}
