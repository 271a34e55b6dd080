use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn bill(_: OrderPlaced, _: Delivery, _: &mut Tx<OrdersDb>) -> Result<()> {
    Ok(())
}

#[consumer(name = "orders.billing", context = OrdersDb)]
async fn ship(_: OrderPlaced, _: &mut Tx<OrdersDb>, _: State<std::rc::Rc<u8>>) -> Result<()> {
    Ok(())
}

fn main() {}
