//! The subscriptions to the built-in queue, and the record of each consumer.

use std::sync::Arc;

use serde_json::{Value, json};
use sqlx::Row;

use super::{Hint, OUTBOX, Store, sql_file};
use crate::error::BoxError;
use crate::transport::Subscription;

impl Store {
    /// Creates all or none, in one transaction.
    pub(crate) async fn subscribe(self: &Arc<Self>, subscriptions: &[&Subscription]) -> Result<(), BoxError> {
        if let Some(Subscription { consumer, .. }) = subscriptions.iter().find(|one| !one.sources.is_empty()) {
            let advice = format!("remove `source` from `{consumer}`, or read from a broker");
            return Err(format!("the built-in queue has no foreign sources: {advice}").into());
        }
        let wanted = subscriptions.iter().map(|Subscription { consumer, message_types, ordered, own_identity, .. }| {
            json!({ "consumer": consumer, "types": message_types, "ordered": ordered, "own_identity": own_identity })
        });
        self.database.fetch(self.query(sql_file!("subscribe")).bind(Value::from_iter(wanted))).await?;
        self.announce([Hint::Subscriber.on(OUTBOX)]);
        Ok(())
    }

    /// Those of `wanted` whose consumer has no subscription.
    pub(crate) async fn unsubscribed<'a>(
        &self,
        mut wanted: Vec<&'a Subscription>,
    ) -> sqlx::Result<Vec<&'a Subscription>> {
        let names: Vec<&str> = wanted.iter().map(|one| &*one.consumer).collect();
        let rows = self.database.fetch(self.query(sql_file!("unsubscribed")).bind(names)).await?;
        let lost: Vec<&str> = rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?;
        wanted.retain(|one| lost.contains(&&*one.consumer));
        Ok(wanted)
    }

    pub(crate) async fn record_consumer(
        &self,
        name: &str,
        types: &[&str],
        transports: &[&str],
        ordered: bool,
    ) -> sqlx::Result<()> {
        let record = self.query(sql_file!("record_consumer")).bind(name).bind(types).bind(transports).bind(ordered);
        self.database.fetch(record).await.map(drop)
    }

    /// Notes that a consumer is reading from its brokers, which lets cleanup go on for it.
    pub(crate) async fn record_alive(&self, name: &str) -> sqlx::Result<()> {
        self.database.fetch(self.query(sql_file!("record_alive")).bind(name)).await.map(drop)
    }
}
