use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(
    name = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\
            aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\
            aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
    context = OrdersDb
)]
async fn bill(_: OrderPlaced, _: &mut Tx<OrdersDb>) -> Result<()> {
    Ok(())
}

fn main() {}
