use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

use std::sync::{Arc, Mutex};

#[consumer(name = "orders.billing", context = Arc<OrdersDb>)]
async fn bill(_: OrderPlaced, _: &mut Tx<OrdersDb>) -> Result<()> {
    Ok(())
}

#[consumer(name = "orders.shipping", context = Mutex<OrdersDb>)]
async fn ship(_: OrderPlaced, _: &mut Tx<OrdersDb>) -> Result<()> {
    Ok(())
}

fn main() {}
