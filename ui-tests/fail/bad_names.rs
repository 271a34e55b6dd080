use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(name = "", context = OrdersDb)]
async fn empty(_: OrderPlaced) -> Result<()> {
    Ok(())
}

#[consumer(name = "orders billing", context = OrdersDb)]
async fn spaced(_: OrderPlaced) -> Result<()> {
    Ok(())
}

#[consumer(name = "orders..billing", context = OrdersDb)]
async fn dotted(_: OrderPlaced) -> Result<()> {
    Ok(())
}

#[consumer(name = billing, context = OrdersDb)]
async fn unquoted(_: OrderPlaced) -> Result<()> {
    Ok(())
}

fn main() {}
