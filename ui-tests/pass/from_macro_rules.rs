use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

macro_rules! forward {
    ($visibility:vis $function:ident, $name:literal, $context:ty, $message:ty, $($option:meta),*) => {
        #[consumer(name = $name, context = $context, $($option),*)]
        $visibility async fn $function(message: $message, tx: &mut Tx<$context>) -> Result<()> {
            Ok(tx.send(&message).map(drop)?)
        }
    };
}

macro_rules! decorate {
    ($timeout:expr, $middleware:expr, $function:item) => {
        #[consumer(name = "decorated", context = OrdersDb, timeout = $timeout, middleware($middleware))]
        $function
    };
}

forward!(pub(crate) bill, "forwarded", OrdersDb, OrderPlaced, inbox, timeout = "20s", retry(attempts = 2, quick = 1));

decorate!(
    "20s",
    Audit,
    async fn ship(order: OrderPlaced, tx: &mut Tx<OrdersDb>) -> Result<()> {
        Ok(tx.send(&order).map(drop)?)
    }
);

#[tokio::test(flavor = "multi_thread")]
async fn any_part_can_come_from_macro_rules() {
    super::assert_runs::<bill>().await;
    super::assert_runs::<ship>().await;
}
