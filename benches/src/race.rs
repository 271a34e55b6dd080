//! One timed run of one contender: load, drain, check.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use relayer_bench_peers::broker::{BILLING, SHIPPING};
use relayer_bench_peers::{self as peers, Order, Prepared, Progress, Setup, sql};
use relayer_runtime::Envelope;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Executor};
use tokio_util::sync::CancellationToken;

use crate::lab::{Broker, Database, Lab, Topics, usage};
use crate::relayer::{self, Placed};

/// A run fails when nothing happens for this long.
pub const STALL: Duration = Duration::from_secs(60);
/// How often the servers are asked, once the last handler has ended.
const LAST_POLLS: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug)]
pub enum Entrant {
    /// On a broker, or else on the built-in queue.
    Relayer(Option<Broker>),
    Ruststream,
    Pgmq,
    Backbone(Broker),
    Plain(Broker),
    Floor,
}

/// Peers go by `messages`, `workers` and `delay` alone.
#[derive(Clone, Copy)]
pub struct Job {
    pub messages: u64,
    /// For each consumer and replica. It is also the size of a replica's pool.
    pub workers: usize,
    /// What a proxy adds to each database round trip. With none, there is no proxy.
    pub delay: Option<Duration>,
    pub replicas: usize,
    /// Each gets every message.
    pub consumers: u64,
    pub body: usize,
    pub sends: u64,
    /// How often each message is in the queue.
    pub copies: u64,
    /// Whether every tenth message fails its first attempt.
    pub failing: bool,
    /// With any, the consumer is ordered.
    pub keys: u64,
    /// Rows that are there from the start, and have no part in the job.
    pub scheduled: u64,
    pub inbox_rows: u64,
}

impl Job {
    /// The reference job.
    pub const fn of(messages: u64) -> Self {
        Self {
            messages,
            workers: 16,
            delay: None,
            replicas: 1,
            consumers: 1,
            body: 256,
            sends: 1,
            copies: 1,
            failing: false,
            keys: 0,
            scheduled: 0,
            inbox_rows: 0,
        }
    }

    pub fn orders(&self, first: u64) -> impl Iterator<Item = Order> {
        (first..self.messages).map(|place| Order::new(place, self.body))
    }

    fn effects(&self) -> u64 {
        self.messages * self.consumers
    }

    pub fn deliveries(&self) -> u64 {
        self.effects() * self.copies
    }

    pub fn setup(&self, lab: &Lab, database: &Database) -> Setup {
        let (progress, stop) = (Progress::new(self.effects()), CancellationToken::new());
        Setup { url: database.url.to_string(), workers: self.workers, ping: !lab.options.no_ping, progress, stop }
    }
}

/// Costs are for each delivery.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Figures {
    /// Deliveries a second.
    pub rate: f64,
    pub client_cpu_us: f64,
    /// Known when PostgreSQL runs on this machine.
    pub server_cpu_us: Option<f64>,
    pub wal_bytes: f64,
    /// The benchmark's whole process.
    pub peak_mib: f64,
    /// Known behind a proxy.
    pub round_trips: Option<f64>,
    /// How long the proxy held a request, on average.
    pub held_ms: Option<f64>,
}

pub async fn run(lab: &Lab, entrant: Entrant, job: &Job) -> Result<Figures> {
    let mut database = lab.database(job.delay).await?;
    let setup = job.setup(lab, &database);
    let (Prepared { run, pending, arrived }, topics) = prepare(lab, entrant, job, &setup).await?;
    // Loading must not leave a checkpoint to fall into the run.
    database.observer.execute("checkpoint").await?;
    if lab.options.statements {
        database.observer.execute(sql!("statements_reset")).await?;
    }

    usage::reset_peak()?;
    let _ = database.proxy.as_ref().map(|proxy| proxy.take());
    let before = Costs::so_far(lab, &mut database).await?;
    let started = Instant::now();
    let mut running = tokio::spawn(run);
    let finished = tokio::select! {
        finished = finish(&mut database, &setup.progress, job, pending, topics.as_ref()) => finished,
        ended = &mut running => bail!("{entrant:?} ended early: {:?}", ended?),
    };
    let proxied = database.proxy.as_ref().map(|proxy| proxy.take());
    let (after, peak_mib) = (Costs::so_far(lab, &mut database).await?, usage::peak_mib()?);
    setup.stop.cancel();
    running.await??;
    let joined = setup.progress.first.get().filter(|_| topics.as_ref().is_some_and(|topics| topics.joins_group));
    let elapsed = finished.with_context(|| format!("{entrant:?} did not finish"))? - *joined.unwrap_or(&started);

    let deliveries = job.deliveries() as f64;
    if lab.options.statements {
        print_statements(&mut database, deliveries).await?;
    }
    check(&mut database, job, arrived, topics.as_ref()).await.with_context(|| format!("{entrant:?} went wrong"))?;
    if let Some(topics) = topics {
        topics.client.remove().await?;
    }
    let micros = |from: Duration, to: Duration| to.saturating_sub(from).as_secs_f64() * 1e6 / deliveries;
    Ok(Figures {
        rate: deliveries / elapsed.as_secs_f64(),
        client_cpu_us: micros(before.client, after.client),
        server_cpu_us: before.server.zip(after.server).map(|(from, to)| micros(from, to)),
        wal_bytes: (after.wal - before.wal) as f64 / deliveries,
        peak_mib,
        round_trips: proxied.map(|(round_trips, _)| round_trips as f64 / deliveries),
        held_ms: proxied.map(|(round_trips, held)| held.as_secs_f64() * 1e3 / round_trips as f64),
    })
}

async fn prepare(lab: &Lab, entrant: Entrant, job: &Job, setup: &Setup) -> Result<(Prepared, Option<Topics>)> {
    let orders = || job.orders(0).collect();
    let loaded = async |broker| {
        let topics = lab.brokers.topics(broker).await?;
        let encode = |order: Order| Envelope::encode(&Placed { order });
        topics.load(&job.orders(0).map(encode).collect::<Result<Vec<_>, _>>()?).await?;
        anyhow::Ok(topics)
    };
    Ok(match entrant {
        Entrant::Relayer(None) => (relayer::prepare(setup, job, None).await?, None),
        Entrant::Ruststream => (peers::ruststream::prepare(setup, orders()).await?, None),
        Entrant::Pgmq => (peers::pgmq::prepare(setup, orders()).await?, None),
        Entrant::Floor => (peers::floor::prepare(setup, orders()).await?, None),
        Entrant::Relayer(Some(broker)) => {
            let topics = loaded(broker).await?;
            (relayer::prepare(setup, job, Some(&topics)).await?, Some(topics))
        }
        Entrant::Backbone(broker) => {
            let topics = loaded(broker).await?;
            (peers::backbone::prepare(setup, topics.client.clone()).await?, Some(topics))
        }
        Entrant::Plain(broker) => {
            let topics = loaded(broker).await?;
            (peers::plain::prepare(setup, topics.client.clone()).await?, Some(topics))
        }
    })
}

/// Waits until all is committed, acknowledged and dispatched. It returns when the last question was
/// asked, so that the time to answer it counts for nobody.
async fn finish(
    database: &mut Database,
    progress: &Progress,
    job: &Job,
    pending: &str,
    topics: Option<&Topics>,
) -> Result<Instant> {
    let mut seen = 0;
    while tokio::time::timeout(STALL, progress.reached.cancelled()).await.is_err() {
        ensure!(progress.count() > seen, "it stalled after {seen} messages");
        seen = progress.count();
    }
    let (question, deadline) = (sql!("finished").replace("<pending>", pending), Instant::now() + STALL);
    loop {
        let asked = Instant::now();
        let is_finished = sqlx::query_scalar(AssertSqlSafe(&*question)).bind(job.effects() as i64);
        if is_finished.fetch_one(&mut database.observer).await? {
            match topics {
                Some(topics) if topics.client.awaits_acknowledgement().await? => {}
                _ => return Ok(asked),
            }
        }
        ensure!(asked < deadline, "messages stay uncommitted, unacknowledged or undispatched");
        tokio::time::sleep(LAST_POLLS).await;
    }
}

async fn check(
    database: &mut Database,
    job: &Job,
    arrived: Option<&'static str>,
    topics: Option<&Topics>,
) -> Result<()> {
    check_invoices(database, job).await?;
    let mut outgoing = None;
    if let Some(query) = arrived {
        outgoing = Some(database.count(query).await?);
    } else if let Some(Topics { client, .. }) = topics {
        let left = client.waiting(BILLING).await?;
        ensure!(left == 0, "{left} messages are not acknowledged");
        outgoing = Some(client.waiting(SHIPPING).await?);
    }
    let sent = job.effects() * job.sends;
    ensure!(outgoing.is_none_or(|arrived| arrived == sent), "{outgoing:?} messages arrived, of {sent} sent");
    Ok(())
}

/// Each consumer must have handled each message once, and those of one key in their order.
pub async fn check_invoices(database: &mut Database, job: &Job) -> Result<()> {
    let found: (i64, i64, i64) = sqlx::query_as(sql!("invoices")).fetch_one(&mut database.observer).await?;
    let (rows, orders) = (job.effects() as i64, job.messages as i64);
    let expected = (rows, orders, rows * (orders - 1) / 2);
    ensure!(found == expected, "the invoices, their orders and their sum are {found:?}, and should be {expected:?}");
    if job.keys > 0 {
        let query = sqlx::query_scalar(sql!("out_of_order")).bind(job.keys as i64);
        let misplaced: i64 = query.fetch_one(&mut database.observer).await?;
        ensure!(misplaced == 0, "{misplaced} messages were handled out of order");
    }
    Ok(())
}

struct Costs {
    client: Duration,
    server: Option<Duration>,
    wal: u64,
}

impl Costs {
    async fn so_far(lab: &Lab, database: &mut Database) -> Result<Self> {
        let (client, server) = (usage::client_cpu()?, lab.postmaster.map(usage::server_cpu).transpose()?);
        Ok(Self { client, server, wal: database.count(sql!("wal")).await? })
    }
}

async fn print_statements(database: &mut Database, deliveries: f64) -> Result<()> {
    let query = sqlx::query_as(sql!("statements")).bind(deliveries);
    let rows: Vec<(f64, f64, f64, f64, f64, String)> = query.fetch_all(&mut database.observer).await?;
    eprintln!("   calls  plan µs  exec µs  buffers  WAL bytes  for each delivery; a function includes its statements");
    for (calls, plan, exec, buffers, wal, text) in rows {
        eprintln!("{calls:8.3} {plan:8.1} {exec:8.1} {buffers:8.1} {wal:10.0}  {text}");
    }
    Ok(())
}
