//! The loop that one writes by hand: take a connection from the pool, begin, claim, work, write the
//! outbox row, commit, acknowledge, publish, delete the row. Nothing sweeps up after a crash.

use std::sync::Arc;

use anyhow::Result;
use futures_util::FutureExt;
use sqlx::PgPool;

use crate::broker::{self, Client, Delivery};
use crate::{Order, Prepared, Setup, sql};

pub async fn prepare(setup: &Setup, client: Arc<dyn Client>) -> Result<Prepared> {
    let pool = setup.pool(setup.connections()).await?;
    sqlx::raw_sql(sql!("plain/tables")).execute(&pool).await?;
    let (read, deliveries) = broker::reader(client.clone());
    let mut loops = vec![read];
    for _ in 0..setup.workers {
        let (pool, client, deliveries) = (pool.clone(), client.clone(), deliveries.clone());
        let progress = setup.progress.clone();
        let work = async move {
            loop {
                handle(deliveries.recv().await?, &pool, &*client).await?;
                progress.tick();
            }
        };
        loops.push(work.boxed());
    }
    Ok(Prepared { run: setup.spawn_all(loops), pending: sql!("plain/pending"), arrived: None })
}

async fn handle(Delivery { body, acknowledge }: Delivery, pool: &PgPool, client: &dyn Client) -> Result<()> {
    let order: Order = serde_json::from_slice(&body)?;
    let mut tx = pool.begin().await?;
    if !order.claim(&mut tx).await? {
        return acknowledge.await;
    }
    order.invoice(&mut tx).await?;
    let reply = order.reply();
    let body = serde_json::to_vec(&reply)?;
    sqlx::query(sql!("plain/stage")).bind(reply.id).bind(&body).execute(&mut *tx).await?;
    tx.commit().await?;
    acknowledge.await?;
    client.publish(body).await?;
    sqlx::query(sql!("plain/delete")).bind(reply.id).execute(pool).await?;
    Ok(())
}
