//! `backbone-outbox`: its inbox and outbox on held connections, and its own relay with a batch of
//! 1,000. There is one relay, because a second one would publish the same rows again.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use backbone_outbox::runner::{self, RelayConfig};
use backbone_outbox::{OutboxError, OutboxRecord, inbox, outbox};
use futures_util::FutureExt;
use futures_util::future::try_join_all;
use sqlx08::Connection;
use sqlx08::postgres::PgPoolOptions;
use uuid::Uuid;

use crate::broker::{self, Client, Delivery};
use crate::{Order, Prepared, Setup, sql};

const SCHEMA: &str = "billing";

pub async fn prepare(setup: &Setup, client: Arc<dyn Client>) -> Result<Prepared> {
    // The relay goes to the pool for each row, one after another, so a ping would nearly halve its rate.
    let options = PgPoolOptions::new().max_connections(setup.connections() as u32).test_before_acquire(false);
    let pool = options.connect(&setup.url).await?;
    outbox::migrate(&pool, SCHEMA).await?;
    let connections = try_join_all((0..setup.connections()).map(|_| pool.acquire())).await?;

    let (read, deliveries) = broker::reader(client.clone());
    let progress = setup.progress.clone();
    let publish = move |record: OutboxRecord| {
        let (client, progress) = (client.clone(), progress.clone());
        async move {
            let published = client.publish(record.payload.to_string().into_bytes()).await;
            published.map(|()| progress.tick()).map_err(|error| OutboxError::Publish(error.to_string()))
        }
    };
    // The default rest of a second would be most of a short run.
    let config = RelayConfig { batch: 1000, poll_interval: Duration::from_millis(5), ..RelayConfig::new(SCHEMA) };
    let relay = async move { Ok(runner::run(pool, config, publish, std::future::pending()).await?) };

    let mut loops = vec![read, relay.boxed()];
    for mut conn in connections.into_iter().take(setup.workers) {
        let deliveries = deliveries.clone();
        let work = async move {
            loop {
                let Delivery { body, acknowledge } = deliveries.recv().await?;
                let order: Order = serde_json::from_slice(&body)?;
                let mut tx = conn.begin().await?;
                if inbox::once(&mut *tx, SCHEMA, "billing", order.id).await? {
                    sqlx08::query(sql!("invoice")).bind(order.id).bind(order.cents).execute(&mut *tx).await?;
                    outbox::stage(&mut *tx, SCHEMA, &record(order.reply())?).await?;
                }
                tx.commit().await?;
                acknowledge.await?;
            }
        };
        loops.push(work.boxed());
    }
    Ok(Prepared { run: setup.spawn_all(loops), pending: sql!("backbone/pending"), arrived: None })
}

fn record(reply: Order) -> Result<OutboxRecord> {
    let (number, payload) = (reply.cents.to_string(), serde_json::to_value(&reply)?);
    Ok(OutboxRecord::new(broker::OUTGOING, "invoice", number, Uuid::nil(), payload, chrono::Utc::now())
        .with_id(reply.id))
}
