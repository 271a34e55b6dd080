//! What the brokers' own tests share.

use std::time::Duration;

use relayer_runtime::admin::{DeadLetterFilter, Page};
use relayer_runtime::prelude::*;
use relayer_runtime::testing::TestDatabase;
use relayer_runtime::transport::{Demand, Received, Receiver, Subscription, Transport};
use relayer_runtime::{Envelope, PipelineBuilder};
use relayer_tests::{DEADLINE, eventually};
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

pub const PLACED: &str = "orders.placed";
pub const BILLED: &str = "orders.billed";
pub const LEGACY: &str = "legacy.orders";

pub fn namespace() -> String {
    format!("t{}", Uuid::now_v7().simple())
}

pub fn envelope(message_type: &str, body: impl ToString) -> Envelope {
    Envelope::new(message_type, body.to_string()).with_id(Uuid::now_v7())
}

pub fn subscription(consumer: &str, message_types: &[&str]) -> Subscription {
    let mut subscription = Subscription::new(consumer, message_types.iter().map(|&name| name.into()).collect());
    subscription.lease = Duration::from_secs(2);
    subscription
}

pub async fn open(transport: &impl Transport, subscription: &Subscription) -> Box<dyn Receiver> {
    transport.subscribe(subscription).await.unwrap();
    transport.receiver(subscription).await.unwrap()
}

/// Publishes the numbers as bodies.
pub async fn publish(transport: &impl Transport, message_type: &str, numbers: impl IntoIterator<Item = u32>) {
    let envelopes: Vec<_> = numbers.into_iter().map(|number| envelope(message_type, number)).collect();
    for result in transport.publish(&envelopes.iter().collect::<Vec<_>>()).await {
        result.unwrap();
    }
}

/// Receives exactly `count` deliveries.
pub async fn take(receiver: &dyn Receiver, count: usize) -> Vec<Received> {
    let mut all = Vec::new();
    while all.len() < count {
        let mut demand = Demand::new(count - all.len(), usize::MAX);
        demand.window = count;
        all.extend(tokio::time::timeout(DEADLINE, receiver.receive(&demand)).await.expect("a delivery").unwrap());
    }
    all
}

pub fn numbers(deliveries: &[Received]) -> Vec<u32> {
    deliveries.iter().map(|one| str::from_utf8(&one.envelope.body).unwrap().parse().unwrap()).collect()
}

pub fn tags(deliveries: &[Received]) -> Vec<u64> {
    deliveries.iter().map(|one| one.tag).collect()
}

/// All that a user would see of a failure to connect.
pub async fn connection_error(transport: impl Transport + std::fmt::Debug) -> String {
    let error = transport.connect().await.unwrap_err();
    format!("{error} {error:?} {transport:?}")
}

#[derive(DbContext)]
#[context(outbox)]
pub struct ShopDb;

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.placed")]
struct Placed {
    order: u32,
}

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.billed")]
struct Billed {
    #[message(key)]
    order: u32,
}

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.imported")]
struct Imported {
    #[message(key)]
    order: u32,
}

async fn bill(placed: Placed, tx: &mut Tx<ShopDb>) -> anyhow::Result<()> {
    tx.send(&Billed { order: placed.order })?;
    Ok(())
}

async fn import(imported: Imported, tx: &mut Tx<ShopDb>) -> anyhow::Result<()> {
    tx.send(&Billed { order: imported.order })?;
    Ok(())
}

/// Reads the bare messages of `legacy.orders`.
pub fn importing() -> PipelineBuilder {
    let pipeline = Pipeline::builder("import").handler(import).boundary(Boundary::of::<ShopDb>());
    pipeline.source(LEGACY).identity(|delivery| Uuid::new_v5(&Uuid::NAMESPACE_OID, delivery.body()))
}

/// A running app that answers each `orders.placed`, and each bare message from `legacy.orders`,
/// with an `orders.billed`.
pub struct Shop {
    app: Relayer,
    _database: TestDatabase,
}

impl Shop {
    pub async fn open(transport: impl Transport) -> Self {
        Self::open_with(transport, importing()).await
    }

    pub async fn open_with(transport: impl Transport, importing: PipelineBuilder) -> Self {
        let database = TestDatabase::throwaway().await.unwrap();
        let billing = Pipeline::builder("billing").handler(bill).boundary(Boundary::of::<ShopDb>());
        let builder = Relayer::builder().context::<ShopDb>(database.pool().clone()).migrate().source("urn:shop");
        let app = builder.pipeline(billing).pipeline(importing).transport(transport).build().await.unwrap();
        let running = app.clone();
        tokio::spawn(async move { running.run_until(std::future::pending::<()>()).await });
        Self { app, _database: database }
    }

    /// Waits for the only dead letter, and returns its body.
    pub async fn dead_letter(&self) -> Vec<u8> {
        let admin = self.app.admin::<ShopDb>().unwrap();
        let letters = async || admin.dead_letters(&DeadLetterFilter::all(), Page::first(10)).await.unwrap();
        eventually("there is a dead letter", async || !letters().await.is_empty()).await;
        let [letter] = &letters().await[..] else { panic!("more than one dead letter") };
        admin.dead_letter(letter.id).await.unwrap().unwrap().envelope.body.to_vec()
    }
}

pub fn order(number: u32) -> String {
    json!({ "order": number }).to_string()
}

pub fn structured_order(number: u32) -> String {
    json!({ "specversion": "1.0", "id": Uuid::now_v7(), "type": PLACED, "source": "/x", "data": { "order": number } })
        .to_string()
}

/// Checks an `orders.billed` as a plain client sees it, and returns its order.
pub fn billed_order(attribute: impl Fn(&str) -> String, body: &[u8]) -> u32 {
    let billed: Billed = serde_json::from_slice(body).unwrap();
    let expected = ["1.0", BILLED, "urn:shop", &billed.order.to_string()];
    assert_eq!(["specversion", "type", "source", "partitionkey"].map(&attribute), expected);
    assert_eq!(attribute("id").parse::<Uuid>().unwrap().get_version_num(), 7);
    billed.order
}
