use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

struct Billing;

impl Billing {
    #[consumer(name = "orders.billing", context = OrdersDb)]
    async fn bill(&self, _: OrderPlaced) -> Result<()> {
        Ok(())
    }
}

fn main() {}
