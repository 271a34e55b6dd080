//! The job on Relayer, as a user would write it. Only the concurrency differs from the defaults.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use relayer_bench_peers::{Order, Prepared, Progress, Setup, sql};
use relayer_runtime::RelayerBuilder;
use relayer_runtime::prelude::*;
use serde::{Deserialize, Serialize};
use sqlx::PgPool;

use crate::lab::Topics;
use crate::race::Job;

#[derive(DbContext)]
#[context(outbox)]
pub struct Db;

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.placed")]
#[serde(transparent)]
pub struct Placed {
    pub order: Order,
}

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.posted")]
struct Posted {
    #[message(key)]
    account: String,
    order: Order,
}

#[derive(Serialize, Deserialize, Message)]
#[message(name = "invoices.issued")]
#[serde(transparent)]
pub struct Issued {
    pub order: Order,
}

struct Billing {
    job: Job,
    progress: Arc<Progress>,
}

impl Billing {
    async fn handle(&self, order: &Order, tx: &mut Tx<Db>, delivery: &Delivery) -> Result<()> {
        order.invoice(tx.conn()).await?;
        for _ in 0..self.job.sends {
            tx.send(&Issued { order: order.reply() })?;
        }
        ensure!(!(self.job.failing && order.cents % 10 == 0 && delivery.attempt() == 1), "a planned failure");
        self.progress.tick();
        Ok(())
    }
}

#[consumer(name = "billing", context = Db, inbox)]
async fn bill(placed: Placed, tx: &mut Tx<Db>, billing: State<Billing>, delivery: &Delivery) -> Result<()> {
    billing.handle(&placed.order, tx, delivery).await
}

#[consumer(name = "billing.ordered", context = Db, inbox, ordered)]
async fn bill_in_order(posted: Posted, tx: &mut Tx<Db>, billing: State<Billing>, delivery: &Delivery) -> Result<()> {
    billing.handle(&posted.order, tx, delivery).await
}

#[consumer(name = "shipping", context = Db, inbox)]
pub async fn ship(_: Issued) -> Result<()> {
    Ok(())
}

pub fn builder(pool: PgPool) -> RelayerBuilder {
    Relayer::builder().context::<Db>(pool).migrate()
}

/// Gives outgoing messages a queue to arrive in, which nobody reads.
pub async fn subscribe_shipping(pool: &PgPool) -> Result<()> {
    Ok(builder(pool.clone()).consumer::<ship>().build().await.map(drop)?)
}

pub async fn prepare(setup: &Setup, job: &Job, topics: Option<&Topics>) -> Result<Prepared> {
    let mut apps = Vec::new();
    for replica in 0..job.replicas {
        let pool = setup.pool(setup.workers).await?;
        let builder = billing(pool.clone(), setup, job);
        let app = match topics {
            Some(topics) => (topics.attach)(builder).build().await?,
            None => builder.build().await?,
        };
        if replica == 0 && topics.is_none() {
            subscribe_shipping(&pool).await?;
            load(&app, &Job { messages: job.scheduled, ..*job }, Duration::from_secs(24 * 3600)).await?;
            load(&app, job, Duration::ZERO).await?;
            sqlx::raw_sql(sql!("analyze")).execute(&pool).await?;
        }
        if replica == 0 && job.inbox_rows > 0 {
            fill_inbox(&pool, job.inbox_rows, "7 days").await?;
        }
        apps.push(app);
    }
    let stop = setup.stop.clone();
    let run =
        Box::pin(
            async move { Ok(try_join_all(apps.iter().map(|app| app.run_until(stop.cancelled()))).await.map(drop)?) },
        );
    Ok(Prepared { run, pending: sql!("pending"), arrived: topics.is_none().then_some(sql!("arrived")) })
}

/// An app with the job's consumers.
pub fn billing(pool: PgPool, setup: &Setup, job: &Job) -> RelayerBuilder {
    let builder = builder(pool).state(Billing { job: *job, progress: setup.progress.clone() });
    let options = || ConsumerOptions::new().concurrency(job.workers);
    let builder = match job.keys {
        0 => builder.consumer_with::<bill>(options()),
        _ => builder.consumer_with::<bill_in_order>(options()),
    };
    (1..job.consumers).fold(builder, |builder, number| {
        let pipeline =
            Pipeline::builder(format!("billing{number}")).handler(bill).boundary(Boundary::of::<Db>().inbox());
        builder.pipeline_with(pipeline, options())
    })
}

/// Sends the job's input to the built-in queue. With duplicates, each batch is sent twice.
pub async fn load(app: &Relayer, job: &Job, delay: Duration) -> Result<()> {
    let batch_size = (4_000_000 / job.body).clamp(1, 500);
    let send = async |first: u64| {
        let orders = Vec::from_iter(job.orders(first).take(batch_size));
        let mut tx = app.begin::<Db>().await?;
        for order in orders.iter().cycle().take(orders.len() * job.copies as usize).cloned() {
            let options = SendOptions::new().id(order.id).delay(delay);
            match job.keys {
                0 => tx.send_with(&Placed { order }, options)?,
                keys => tx.send_with(&Posted { account: (order.cents as u64 % keys).to_string(), order }, options)?,
            };
        }
        Ok(tx.commit().await?)
    };
    let at_once = if job.keys == 0 { 2 } else { 1 };
    stream::iter((0..job.messages).step_by(batch_size)).map(send).buffer_unordered(at_once).try_collect().await
}

/// Adds the inbox rows of a day's messages. `expiry` is an interval from each one's processing.
pub async fn fill_inbox(pool: &PgPool, rows: u64, expiry: &str) -> Result<()> {
    sqlx::query(sql!("fill_inbox")).bind(rows as i64).bind(expiry).execute(pool).await?;
    sqlx::raw_sql(sql!("vacuum_inbox")).execute(pool).await?;
    Ok(())
}
