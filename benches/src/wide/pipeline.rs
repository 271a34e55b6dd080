//! The pipeline's own cost, apart from I/O.
//!
//! A whole app runs on one thread: intake, decoding, the boundary, an empty handler, settlement. Its
//! transport is in memory, and a proxy answers its simple queries with replies that it learned from
//! PostgreSQL. Bare sqlx then decodes as many bodies and sends as many of the same queries. The
//! figure is the difference in the thread's CPU time.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use relayer_bench_peers::{Order, Progress, Setup};
use relayer_runtime::Envelope;
use relayer_runtime::prelude::*;
use relayer_runtime::transport::{Demand, PublishError, Received, Receiver, Subscription, Transport, async_trait};
use sqlx::{AssertSqlSafe, Executor};
use tokio::task::JoinSet;

use super::{Running, Scale};
use crate::lab::proxy::{Listener, Tap};
use crate::lab::{Lab, usage};
use crate::race::{Job, STALL};
use crate::relayer::{self, Db, Placed};
use crate::table::{self, Spread};

#[consumer(name = "billing", context = Db, inbox)]
async fn do_nothing(_: Placed, _: &mut Tx<Db>, handled: State<Arc<Progress>>) -> Result<()> {
    handled.tick();
    Ok(())
}

pub async fn run(lab: &Lab, scale: Scale) -> Result<()> {
    let (mut database, script) = (lab.database(None).await?, Arc::<Script>::default());
    let shared = script.clone();
    let listener =
        Listener::start(database.address()?, move || Prompter { script: shared.clone(), asked: Mutex::default() })?;
    database.reach_through(listener.port)?;
    let job = Job::of(scale.of(20_000));
    let setup = job.setup(lab, &database);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let rounds = tokio::task::spawn_blocking(move || runtime.block_on(rounds(setup, job, &script))).await??;

    table::start("CPU time for each message, with no server behind the socket", "Case | µs");
    let row =
        |label, figure: fn(&(f64, f64)) -> f64| println!("| {label} | {:.1} |", Spread::of(rounds.iter().map(figure)));
    row("Relayer", |round| round.0);
    row("Bare sqlx and serde", |round| round.1);
    row("The pipeline's own cost", |round| round.0 - round.1);
    Ok(())
}

/// The microseconds a message of Relayer and of bare sqlx, in each round.
async fn rounds(setup: Setup, job: Job, script: &Script) -> Result<Vec<(f64, f64)>> {
    let pool = setup.pool(job.workers).await?;
    let (transport, handled) = (InMemory::default(), Progress::new(u64::MAX));
    let builder = relayer::builder(pool.clone()).transport(transport.clone()).state(handled.clone());
    let app = builder.consumer_with::<do_nothing>(ConsumerOptions::new().concurrency(job.workers)).build().await?;
    let with_relayer = async |job: Job| {
        let envelopes = job.orders(0).map(|order| Envelope::encode(&Placed { order })).collect::<Result<_, _>>()?;
        let (acknowledged, handled_before) = (Progress::new(job.messages), handled.count());
        *lock(&transport.0) = Round { envelopes, acknowledged: Some(acknowledged.clone()) };
        let (before, running) = (usage::thread_cpu()?, Running::start(&app));
        tokio::time::timeout(STALL, acknowledged.reached.cancelled()).await.context("the app stalled")?;
        let spent = usage::thread_cpu()? - before;
        running.stop().await?;
        let attempts = handled.count() - handled_before;
        ensure!(attempts == job.messages, "{attempts} attempts ran for {} messages", job.messages);
        Ok(spent)
    };
    with_relayer(Job::of(2000)).await?;
    script.replaying.store(true, SeqCst);
    let query: Arc<str> = script.commonest_query()?.into();

    let with_sqlx = async || {
        let bodies = job.orders(0).map(|order| serde_json::to_vec(&order)).collect::<Result<Vec<_>, _>>()?;
        let (before, mut workers) = (usage::thread_cpu()?, JoinSet::new());
        let bodies = Arc::new(Mutex::new(bodies));
        for _ in 0..job.workers {
            let (mut conn, bodies, query) = (pool.acquire().await?, bodies.clone(), query.clone());
            workers.spawn(async move {
                for body in std::iter::from_fn(|| lock(&bodies).pop()) {
                    std::hint::black_box(serde_json::from_slice::<Order>(&body)?);
                    conn.execute(AssertSqlSafe(query.clone())).await?;
                }
                anyhow::Ok(())
            });
        }
        workers.join_all().await.into_iter().collect::<Result<()>>()?;
        anyhow::Ok(usage::thread_cpu()? - before)
    };
    let micros = |spent: Duration| spent.as_secs_f64() * 1e6 / job.messages as f64;
    let mut rounds = Vec::new();
    for _ in 0..7 {
        rounds.push((micros(with_relayer(job).await?), micros(with_sqlx().await?)));
    }
    Ok(rounds)
}

/// The server's replies to simple queries, by the query without its ids and numbers.
#[derive(Default)]
struct Script {
    lines: Mutex<HashMap<Vec<u8>, Line>>,
    replaying: AtomicBool,
}

struct Line {
    request: Vec<u8>,
    reply: Arc<[u8]>,
    times: u64,
}

impl Script {
    fn commonest_query(&self) -> Result<String> {
        let lines = lock(&self.lines);
        let Line { request, .. } = lines.values().max_by_key(|line| line.times).context("no simple query was seen")?;
        Ok(String::from_utf8(request[5..request.len() - 1].to_vec())?)
    }
}

/// What a simple query has in common with its repeats. The text follows a tag and a length.
fn shape(request: &[u8]) -> Option<Vec<u8>> {
    let text = request.strip_prefix(b"Q")?.get(4..)?;
    Some(text.iter().copied().filter(|byte| !byte.is_ascii_hexdigit()).collect())
}

struct Prompter {
    script: Arc<Script>,
    /// The request that the server is answering, and its reply so far.
    asked: Mutex<(Vec<u8>, Vec<u8>)>,
}

impl Tap for Prompter {
    fn request(&self, bytes: &[u8]) -> Option<Arc<[u8]>> {
        if !self.script.replaying.load(SeqCst) {
            *lock(&self.asked) = (bytes.to_vec(), Vec::new());
            return None;
        }
        let shape = shape(bytes)?;
        Some(lock(&self.script.lines).get(&shape)?.reply.clone())
    }

    fn reply(&self, bytes: &[u8]) {
        let mut asked = lock(&self.asked);
        asked.1.extend(bytes);
        // ReadyForQuery ends a reply.
        if matches!(asked.1[..], [.., b'Z', 0, 0, 0, 5, _]) {
            let (request, reply) = std::mem::take(&mut *asked);
            if let Some(shape) = shape(&request) {
                lock(&self.script.lines)
                    .entry(shape)
                    .or_insert(Line { request, reply: reply.into(), times: 0 })
                    .times += 1;
            }
        }
    }
}

#[derive(Clone, Default)]
struct InMemory(Arc<Mutex<Round>>);

#[derive(Default)]
struct Round {
    envelopes: Vec<Envelope>,
    acknowledged: Option<Arc<Progress>>,
}

#[async_trait]
impl Transport for InMemory {
    fn system(&self) -> &'static str {
        "memory"
    }

    async fn subscribe(&self, _: &Subscription) -> Result<(), BoxError> {
        Ok(())
    }

    async fn unsubscribe(&self, _: &Subscription) -> Result<(), BoxError> {
        Ok(())
    }

    async fn receiver(&self, _: &Subscription) -> Result<Box<dyn Receiver>, BoxError> {
        Ok(Box::new(self.clone()))
    }

    async fn publish(&self, batch: &[&Envelope]) -> Vec<Result<(), PublishError>> {
        vec![Err(PublishError::NoSubscriber); batch.len()]
    }
}

#[async_trait]
impl Receiver for InMemory {
    async fn receive(&self, demand: &Demand) -> Result<Vec<Received>, BoxError> {
        let received = demand.take(|| {
            let envelopes = &mut lock(&self.0).envelopes;
            Some(Received::new(envelopes.len() as u64, envelopes.pop()?))
        });
        if received.is_empty() {
            demand.stop.cancelled().await;
        }
        Ok(received)
    }

    async fn keep_alive(&self, _: &[u64]) -> Result<(), BoxError> {
        Ok(())
    }

    async fn settle(&self, acknowledge: &[u64], _: &[u64]) -> Result<(), BoxError> {
        if let Some(acknowledged) = &lock(&self.0).acknowledged {
            acknowledge.iter().for_each(|_| acknowledged.tick());
        }
        Ok(())
    }

    async fn close(&self) {}
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under the lock")
}
