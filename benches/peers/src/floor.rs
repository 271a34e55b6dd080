//! The business insert in a bare transaction on a held connection. No inbox, outbox or broker.

use anyhow::Result;
use futures_util::FutureExt;
use sqlx::Connection;

use crate::{Order, Prepared, Setup, sql};

pub async fn prepare(setup: &Setup, orders: Vec<Order>) -> Result<Prepared> {
    let pool = setup.pool(setup.workers).await?;
    let (feed, queue) = async_channel::unbounded();
    for order in orders {
        feed.send(order).await?;
    }
    let mut loops = Vec::new();
    for _ in 0..setup.workers {
        let (mut conn, queue, progress) = (pool.acquire().await?, queue.clone(), setup.progress.clone());
        let work = async move {
            while let Ok(order) = queue.recv().await {
                let mut tx = conn.begin().await?;
                order.invoice(&mut tx).await?;
                tx.commit().await?;
                progress.tick();
            }
            Ok(())
        };
        loops.push(work.boxed());
    }
    Ok(Prepared { run: setup.spawn_all(loops), pending: sql!("floor/pending"), arrived: None })
}
