//! `pgmq`: one reader takes 100 at a time, workers hold their connections, and one task deletes in
//! batches. pgmq has no inbox, so the handler inserts its own row.

use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use pgmq::{Message, PGMQueueExt};
use sqlx::Connection;

use crate::{Order, Prepared, Setup, sql};

const BATCH: usize = 100;
const VISIBILITY_SECONDS: i32 = 30;
/// How long a part of a batch waits for the rest, and how long the reader rests at an empty queue.
const PAUSE: Duration = Duration::from_millis(20);

pub async fn prepare(setup: &Setup, orders: Vec<Order>) -> Result<Prepared> {
    let pool = setup.pool(setup.connections()).await?;
    let queues = PGMQueueExt::new_with_pool(pool.clone()).await;
    queues.install_sql_from_embedded().await?;
    queues.create("orders").await?;
    queues.create("issued").await?;
    for batch in orders.chunks(1000) {
        queues.send_batch("orders", batch).await?;
    }
    sqlx::raw_sql(sql!("pgmq/analyze")).execute(&pool).await?;

    let (feed, deliveries) = async_channel::bounded::<Message<Order>>(2 * BATCH);
    let (acknowledge, mut handled) = tokio::sync::mpsc::unbounded_channel();
    let (reader, mut conn) = (queues.clone(), pool.acquire().await?);
    let read = async move {
        loop {
            let batch = reader.read_batch_with_cxn("orders", VISIBILITY_SECONDS, BATCH as i32, &mut *conn).await?;
            if batch.is_empty() {
                tokio::time::sleep(PAUSE).await;
            }
            for message in batch {
                feed.send(message).await?;
            }
        }
    };
    let (deleter, mut conn, progress) = (queues.clone(), pool.acquire().await?, setup.progress.clone());
    let delete = async move {
        let mut ids = Vec::new();
        while handled.recv_many(&mut ids, BATCH).await > 0 {
            if ids.len() < BATCH {
                progress.reached.run_until_cancelled(tokio::time::sleep(PAUSE)).await;
            }
            ids.extend(std::iter::from_fn(|| handled.try_recv().ok()));
            deleter.delete_batch_with_cxn("orders", &ids, &mut *conn).await?;
            ids.clear();
        }
        Ok(())
    };

    let mut loops = vec![read.boxed(), delete.boxed()];
    for _ in 0..setup.workers {
        let (queues, mut conn, progress) = (queues.clone(), pool.acquire().await?, setup.progress.clone());
        let (deliveries, acknowledge) = (deliveries.clone(), acknowledge.clone());
        let work = async move {
            loop {
                let Message { msg_id, message: order, .. } = deliveries.recv().await?;
                let mut tx = conn.begin().await?;
                if order.claim(&mut tx).await? {
                    order.invoice(&mut tx).await?;
                    queues.send_with_cxn("issued", &order.reply(), &mut *tx).await?;
                }
                tx.commit().await?;
                acknowledge.send(msg_id)?;
                progress.tick();
            }
        };
        loops.push(work.boxed());
    }
    Ok(Prepared { run: setup.spawn_all(loops), pending: sql!("pgmq/pending"), arrived: Some(sql!("pgmq/arrived")) })
}
