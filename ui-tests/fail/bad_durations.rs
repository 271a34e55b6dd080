use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(name = "words", context = OrdersDb, timeout = "soon")]
async fn words(_: OrderPlaced) -> Result<()> {
    Ok(())
}

#[consumer(name = "zero", context = OrdersDb, timeout = "0s")]
async fn zero(_: OrderPlaced) -> Result<()> {
    Ok(())
}

#[consumer(name = "number", context = OrdersDb, timeout = 30)]
async fn number(_: OrderPlaced) -> Result<()> {
    Ok(())
}

#[consumer(name = "crossed", context = OrdersDb, retry(delay = "1m", max_delay = "1s"))]
async fn crossed(_: OrderPlaced) -> Result<()> {
    Ok(())
}

fn main() {}
