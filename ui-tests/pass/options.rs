use std::time::Duration;

use relayer_runtime::prelude::*;
use relayer_runtime::testing::TestDatabase;
use relayer_runtime::{Envelope, identity};
use relayer_ui_tests::*;

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.paid")]
struct Paid(#[message(key)] u32);

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.shipped")]
struct Shipped(#[message(key)] u32);

#[consumer(
    name = "options.settings",
    context = ReportsDb,
    inbox(schema = "reports", prefix = "app_"),
    retry(attempts = 5, quick = 2, delay = "250 ms", max_delay = "1M"),
    timeout = "1.0005s",
    concurrency = 2,
    ordered(past_dead_letters),
)]
async fn report(_: Paid) -> Result<()> {
    Ok(())
}

/// Handlers that share a name must agree on every setting, so composition compares the two.
#[tokio::test(flavor = "multi_thread")]
async fn each_setting_equals_the_builder_call_of_its_name() {
    let retry = RetryPolicy::new().attempts(5).quick(2);
    let by_hand = Pipeline::builder("options.settings")
        .handler(async |_: Shipped| anyhow::Ok(()))
        .boundary(Boundary::of::<ReportsDb>().inbox_schema("reports").inbox_prefix("app_"))
        .retry(retry.delay(Duration::from_millis(250)).max_delay(Duration::from_secs(60)))
        .timeout(Duration::from_micros(1_000_500))
        .concurrency(2)
        .order(Order::ByKeyPastDeadLetters);
    let database = TestDatabase::throwaway().await.unwrap();
    let builder = Relayer::builder().context::<ReportsDb>(database.pool()).consumer::<report>();
    builder.pipeline(by_hand).build_for_test().await.unwrap();
}

struct Announce(u32);

impl Middleware for Announce {
    async fn call(&self, attempt: &mut Attempt, next: Next<'_>) -> Result<(), BoxError> {
        attempt.tx::<OrdersDb>()?.send(&Paid(self.0))?;
        next.run(attempt).await
    }
}

#[consumer(name = "options.chain", context = OrdersDb, middleware(Announce(1), Announce(1 + 1)), identity = identity::any_uuid)]
async fn chain(_: OrderPlaced) -> Result<()> {
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn middleware_runs_as_listed_and_the_identity_function_is_used() {
    let database = TestDatabase::throwaway().await.unwrap();
    let builder = Relayer::builder().context::<OrdersDb>(database.pool()).consumer::<chain>();
    let version_4 = Envelope::encode(&OrderPlaced { id: 7 }).unwrap().with_id("7c1f0a52-3d0e-4b6a-9c11-5e2f8d4a6b90");
    let delivered = builder.build_for_test().await.unwrap().deliver_envelope::<chain>(version_4).await.unwrap();
    assert_eq!(delivered.sent::<Paid>().iter().map(|paid| paid.0).collect::<Vec<_>>(), [1, 2]);
}

#[consumer(name = "options.many", context = OrdersDb, ordered, source("eu.paid", "us.paid"), sends(Shipped))]
async fn many(_: Paid) -> Result<()> {
    Ok(())
}

#[consumer(name = "options.one", context = ReportsDb, inbox, source = "legacy")]
async fn one(_: Paid) -> Result<()> {
    Ok(())
}

#[test]
fn sources_sends_order_and_inbox_reach_the_map() {
    let document = Relayer::builder().consumer::<many>().consumer::<one>().map().asyncapi("Shop", "1");
    let operations = &document["operations"];
    for key in ["receives.source.eu.paid", "receives.source.us.paid", "sends.orders.shipped"] {
        assert_eq!(operations[format!("options.many.{key}")]["x-relayer"]["ordered"], true, "{key}");
    }
    assert_eq!(operations["options.one.receives.source.legacy"]["x-relayer"]["inbox"], true);
}
