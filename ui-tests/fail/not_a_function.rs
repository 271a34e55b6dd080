use relayer_runtime::prelude::*;

#[consumer(name = "orders.billing", context = OrdersDb)]
struct Billing;

fn main() {
    let _ = Billing;
}
