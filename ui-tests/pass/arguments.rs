use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

struct Clock(u32);

impl ScopedService for Clock {
    async fn create(_: &mut Scope) -> Result<Self, BoxError> {
        Ok(Self(20))
    }
}

type Transaction<'a> = &'a mut Tx<OrdersDb>;

#[consumer(name = "patterns", context = OrdersDb)]
async fn patterns(
    OrderPlaced { mut id }: OrderPlaced,
    State(step): State<u32>,
    _: &Settlement,
    tx: Transaction<'_>,
    Scoped(clock): Scoped<Clock>,
    _: &Delivery,
) -> Result<(), Box<dyn std::error::Error>> {
    id += *step + clock.0;
    tx.send(&OrderPlaced { id })?;
    Ok(())
}

#[consumer(name = "plain", context = OrdersDb)]
async fn plain(order: OrderPlaced) -> Result<(), impl std::error::Error + Send + Sync + 'static> {
    u8::try_from(order.id).map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn arguments_come_in_any_order_as_patterns_and_under_aliases() {
    let delivered = super::deliver::<patterns>(Relayer::builder().state(100_u32).scoped::<Clock>()).await;
    assert_eq!(delivered.sent::<OrderPlaced>()[0].id, 127);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_function_can_still_be_called() {
    assert!(plain(OrderPlaced { id: 255 }).await.is_ok() && plain(OrderPlaced { id: 256 }).await.is_err());
}
