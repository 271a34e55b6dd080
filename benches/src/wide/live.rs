//! An app that consumes while messages are sent to it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use relayer_bench_peers::{Order, sql};
use relayer_runtime::prelude::*;
use tokio::task::JoinSet;

use super::{Running, Scale, until};
use crate::lab::{Database, Lab, usage};
use crate::race::{self, Job};
use crate::relayer::{self, Db, Issued, Placed, ship};
use crate::table::{self, quantile};

const JOB: Job = Job::of(0);
const SENDERS: usize = 8;

/// What has happened to each message so far, and the latencies of those that are through.
#[derive(Default)]
struct Log {
    open: HashMap<i64, Moments>,
    latencies: Vec<Latency>,
    through: u64,
}

#[derive(Default)]
struct Moments {
    /// When the sender called `commit`, and when that returned.
    commit: Option<(Instant, Instant)>,
    handler: Option<Instant>,
}

/// Milliseconds until the handler started.
struct Latency {
    from_call: f64,
    from_return: f64,
}

#[derive(Clone, Default)]
struct SharedLog(Arc<Mutex<Log>>);

impl SharedLog {
    fn lock(&self) -> MutexGuard<'_, Log> {
        self.0.lock().expect("nothing panics under the lock")
    }

    fn note(&self, place: i64, change: impl FnOnce(&mut Moments)) {
        let mut log = self.lock();
        let moments = log.open.entry(place).or_default();
        change(moments);
        if let Moments { commit: Some((called, returned)), handler: Some(started) } = *moments {
            let [from_call, from_return] = [called, returned].map(|moment| (started - moment).as_secs_f64() * 1e3);
            log.open.remove(&place);
            log.latencies.push(Latency { from_call, from_return });
            log.through += 1;
        }
    }
}

#[consumer(name = "billing", context = Db, inbox)]
async fn bill(Placed { order }: Placed, tx: &mut Tx<Db>, log: State<SharedLog>) -> Result<()> {
    let started = Instant::now();
    log.note(order.cents, |moments| moments.handler = Some(started));
    order.invoice(tx.conn()).await?;
    tx.send(&Issued { order: order.reply() })?;
    Ok(())
}

async fn send(app: Relayer, log: SharedLog, place: u64) -> Result<()> {
    let mut tx = app.begin::<Db>().await?;
    tx.send(&Placed { order: Order::new(place, JOB.body) })?;
    let called = Instant::now();
    tx.commit().await?;
    let returned = Instant::now();
    log.note(place as i64, |moments| moments.commit = Some((called, returned)));
    Ok(())
}

/// The reference job, with a second consumer that takes the outgoing messages.
struct Shop {
    app: Relayer,
    running: Running,
    log: SharedLog,
    sent: u64,
    database: Database,
}

impl Shop {
    async fn open(lab: &Lab, options: ContextOptions) -> Result<Self> {
        let (database, log) = (lab.database(None).await?, SharedLog::default());
        let pool = JOB.setup(lab, &database).pool(JOB.workers + 2 * SENDERS).await?;
        let builder = Relayer::builder().context_with::<Db>(pool, options).migrate().state(log.clone());
        let builder = builder.consumer_with::<bill>(ConsumerOptions::new().concurrency(JOB.workers));
        let app = builder.consumer_with::<ship>(ConsumerOptions::new().concurrency(SENDERS)).build().await?;
        Ok(Self { running: Running::start(&app), app, log, sent: 0, database })
    }

    /// The messages a second that can be sent and consumed at the same time.
    async fn capacity(&mut self, messages: u64) -> Result<f64> {
        let started = Instant::now();
        let sends =
            stream::iter(self.sent..self.sent + messages).map(|place| send(self.app.clone(), self.log.clone(), place));
        sends.buffer_unordered(SENDERS).try_collect::<()>().await?;
        self.sent += messages;
        self.drain().await?;
        self.latencies();
        Ok(messages as f64 / started.elapsed().as_secs_f64())
    }

    /// Sends on a fixed schedule, however the app keeps up.
    async fn offer(&mut self, rate: f64, duration: Duration) -> Result<()> {
        let (started, mut sends) = (tokio::time::Instant::now(), JoinSet::new());
        for number in 0..(rate * duration.as_secs_f64()).ceil() as u64 {
            tokio::time::sleep_until(started + Duration::from_secs_f64(number as f64 / rate)).await;
            sends.spawn(send(self.app.clone(), self.log.clone(), self.sent));
            self.sent += 1;
            while let Some(sent) = sends.try_join_next() {
                sent??;
            }
        }
        sends.join_all().await.into_iter().collect()
    }

    async fn drain(&mut self) -> Result<()> {
        until("every handler has started", async || Ok(self.log.lock().through >= self.sent)).await?;
        until("the queue is empty", async || Ok(self.database.count(sql!("rows")).await? == 0)).await
    }

    /// Those since the last call.
    fn latencies(&self) -> Vec<Latency> {
        std::mem::take(&mut self.log.lock().latencies)
    }

    async fn close(mut self) -> Result<()> {
        self.drain().await?;
        self.running.stop().await?;
        race::check_invoices(&mut self.database, &Job::of(self.sent)).await
    }
}

/// The cells for the median and the 99th percentile.
fn cells(latencies: &[Latency], figure: fn(&Latency) -> f64) -> String {
    let [median, tail] = [0.5, 0.99].map(|share| quantile(latencies.iter().map(figure), share));
    format!("{median:.2} | {tail:.2}")
}

pub async fn latency(lab: &Lab, scale: Scale) -> Result<()> {
    let mut shop = Shop::open(lab, ContextOptions::new()).await?;
    let capacity = shop.capacity(scale.of(4000)).await?;
    table::start(
        &format!(
            "From `commit` to the next handler's start, in ms. Full load, sending included, is {capacity:.0} msg/s"
        ),
        "Load | msg/s | From the call: median | 99th | From its return: median | 99th",
    );
    // Messages 50 ms apart find every worker gone and its connection back in the pool.
    for (load, rate) in [("Idle", 20.0), ("Half", capacity / 2.0)] {
        shop.offer(rate, scale.seconds(8)).await?;
        shop.drain().await?;
        let all = shop.latencies();
        println!(
            "| {load} | {rate:.0} | {} | {} |",
            cells(&all, |one| one.from_call),
            cells(&all, |one| one.from_return)
        );
    }
    shop.close().await
}

pub async fn soak(lab: &Lab, scale: Scale) -> Result<()> {
    let period = scale.seconds(60);
    let mut shop = Shop::open(lab, ContextOptions::new().retention(period)).await?;
    let rate = shop.capacity(scale.of(10_000)).await? / 2.0;
    table::start(
        &format!("A steady {rate:.0} msg/s, which is half load, with an inbox retention of {period:?}"),
        "Seconds | Handled/s | Latency: median, ms | 99th | Resident MiB | Queued rows | Queue MiB | Inbox rows | Inbox MiB",
    );
    let start = Instant::now();
    for _ in 0..10 {
        let started = Instant::now();
        shop.offer(rate, period).await?;
        let (latencies, elapsed) = (shop.latencies(), started.elapsed().as_secs_f64());
        ensure!(!latencies.is_empty(), "no message was handled for {period:?}");
        let (queued, queue_mib, remembered, inbox_mib): (i64, f64, i64, f64) =
            sqlx::query_as(sql!("sizes")).fetch_one(&mut shop.database.observer).await?;
        println!(
            "| {:.0} | {:.0} | {} | {:.0} | {queued} | {queue_mib:.0} | {remembered} | {inbox_mib:.0} |",
            start.elapsed().as_secs_f64(),
            latencies.len() as f64 / elapsed,
            cells(&latencies, |one| one.from_call),
            usage::resident_mib()?,
        );
    }
    shop.close().await
}

pub async fn idle(lab: &Lab, scale: Scale) -> Result<()> {
    table::start("An idle app", "Consumers | Round trips a second | Client CPU, ms a second");
    for consumers in [1, 100] {
        let (database, job) = (lab.database(Some(Duration::ZERO)).await?, Job { consumers, ..JOB });
        let (setup, proxy) = (job.setup(lab, &database), database.proxy.as_ref().expect("a delay gives a proxy"));
        let running = tokio::spawn(relayer::prepare(&setup, &job, None).await?.run);
        // Each consumer looks for work once at the start.
        tokio::time::sleep(Duration::from_secs(1)).await;
        proxy.take();
        let (before, span) = (usage::client_cpu()?, scale.seconds(5));
        tokio::time::sleep(span).await;
        let ((round_trips, _), cpu) = (proxy.take(), usage::client_cpu()?.saturating_sub(before));
        println!(
            "| {consumers} | {:.1} | {:.2} |",
            round_trips as f64 / span.as_secs_f64(),
            cpu.div_duration_f64(span) * 1e3
        );
        setup.stop.cancel();
        running.await??;
    }
    Ok(())
}
