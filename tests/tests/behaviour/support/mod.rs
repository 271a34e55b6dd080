//! The messages, contexts and helpers that most tests use.

mod metrics;
mod pooler;

use std::sync::Arc;
pub use std::time::Duration;

pub use anyhow::{Result, bail, ensure};
pub use metrics::Metrics;
pub use pooler::start_pooler;
pub use relayer_runtime::admin::{DeadLetter, DeadLetterFilter, Page};
pub use relayer_runtime::prelude::*;
use relayer_runtime::testing::TestDatabase;
pub use relayer_runtime::{Disposition, Envelope, Error, RelayerBuilder};
use relayer_servers::{Postgres, Proxy};
pub use relayer_tests::{DEADLINE, eventually};
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgPoolOptions;
use sqlx::{AssertSqlSafe, PgConnection, PgPool};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
pub use uuid::Uuid;

#[derive(Debug, PartialEq, Serialize, Deserialize, Message)]
#[message(name = "orders.placed")]
pub struct Placed(pub i32);

#[derive(Debug, PartialEq, Serialize, Deserialize, Message)]
#[message(name = "invoices.issued")]
pub struct Issued(pub i32);

#[derive(Debug, PartialEq, Serialize, Deserialize, Message)]
#[message(name = "accounts.step")]
pub struct Step {
    #[message(key)]
    pub key: String,
    pub n: i32,
}

pub fn step(key: impl ToString, n: i32) -> Step {
    Step { key: key.to_string(), n }
}

#[derive(DbContext)]
#[context(outbox)]
pub struct Db;

#[derive(DbContext)]
#[context(outbox)]
pub struct OtherDb;

#[derive(DbContext)]
pub struct PlainDb;

/// Writes one effect and sends one message.
#[consumer(name = "billing", context = Db)]
pub async fn bill(order: Placed, tx: &mut Tx<Db>, probe: State<Probe>) -> Result<()> {
    probe.note("bill");
    write(tx, order.0).await?;
    tx.send(&Issued(order.0))?;
    Ok(())
}

pub async fn write(conn: &mut PgConnection, n: i32) -> sqlx::Result<()> {
    sqlx::query("insert into effects (n) values ($1)").bind(n).execute(conn).await.map(drop)
}

pub fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// A log of events that handlers and tests both write to and wait on.
#[derive(Clone, Default)]
pub struct Probe(Arc<watch::Sender<Vec<String>>>);

impl Probe {
    /// Returns how often the event has happened, this time included.
    pub fn note(&self, event: impl ToString) -> usize {
        let (event, mut count) = (event.to_string(), 0);
        self.0.send_modify(|events| {
            count = events.iter().filter(|seen| **seen == event).count() + 1;
            events.push(event);
        });
        count
    }

    pub fn events(&self) -> Vec<String> {
        self.0.borrow().clone()
    }

    pub fn count(&self, event: &str) -> usize {
        self.0.borrow().iter().filter(|seen| *seen == event).count()
    }

    pub async fn until(&self, event: &str) {
        self.until_times(event, 1).await;
    }

    pub async fn until_times(&self, event: &str, times: usize) {
        let mut events = self.0.subscribe();
        let seen = events.wait_for(|events| events.iter().filter(|seen| *seen == event).count() >= times);
        let in_time = tokio::time::timeout(DEADLINE, seen).await.is_ok();
        assert!(in_time, "gave up waiting for {times} of {event:?} in {:?}", self.events());
    }
}

const PARENT_URL: &str = "RELAYER_TEST_PARENT_URL";

/// A database with a table `effects`, and a probe.
pub struct World {
    pub pool: PgPool,
    pub probe: Probe,
    pub url: String,
    _database: Option<TestDatabase>,
}

impl World {
    pub async fn new() -> Self {
        let database = TestDatabase::throwaway().await.unwrap();
        Self::at(database.url(), Some(database)).await
    }

    /// On a server of its own, which the test may stop.
    pub async fn private(settings: &'static [&str]) -> (Self, Postgres) {
        let server = blocking(|| Postgres::start_with(settings)).unwrap();
        (Self::at(server.url(), None).await, server)
    }

    async fn at(url: String, database: Option<TestDatabase>) -> Self {
        let pool = PgPoolOptions::new().connect_lazy(&url).unwrap();
        let world = Self { pool, probe: Probe::default(), url, _database: database };
        world.execute("create table effects (id serial, n integer, key text)").await;
        world
    }

    /// Runs the calling test again in a process of its own, where [`Self::of_parent`] is this world.
    pub fn rerun_in_child(&self) -> tokio::process::Child {
        let mut command = tokio::process::Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).env(PARENT_URL, &self.url);
        command.stdout(std::process::Stdio::null()).kill_on_drop(true).spawn().unwrap()
    }

    pub fn of_parent() -> Option<Self> {
        let url = std::env::var(PARENT_URL).ok()?;
        Some(Self { pool: PgPool::connect_lazy(&url).unwrap(), probe: Probe::default(), url, _database: None })
    }

    /// Changes a setting for the connections that are opened from now on.
    pub async fn set_default(&self, setting: &str) {
        let options = self.pool.connect_options();
        self.execute(&format!("alter database {} set {setting}", options.get_database().unwrap())).await;
    }

    pub fn pool_of(&self, connections: u32) -> PgPool {
        PgPoolOptions::new().max_connections(connections).connect_lazy(&self.url).unwrap()
    }

    /// A pool whose connections go through a proxy.
    pub fn proxied(&self) -> (PgPool, Proxy) {
        let options = (*self.pool.connect_options()).clone();
        let proxy = Proxy::start(options.get_port()).unwrap();
        (PgPoolOptions::new().connect_lazy_with(options.port(proxy.port())), proxy)
    }

    /// A builder with no context yet.
    pub fn bare(&self) -> RelayerBuilder {
        Relayer::builder().migrate().state(self.probe.clone()).tuning(brisk())
    }

    /// A builder with the context `Db`, on a pool of its own.
    pub fn app(&self) -> RelayerBuilder {
        self.bare().context::<Db>(self.pool_of(10))
    }

    /// A pipeline on `C` that notes each disposition as `settle …`.
    pub fn by_hand<C: DbContext>(&self, pipeline: relayer_runtime::PipelineBuilder) -> ByHand {
        let probe = self.probe.clone();
        let settle = move |(), disposition: Disposition| {
            probe.note(format!("settle {}", format!("{disposition:?}").split(' ').next().unwrap()));
            async { Ok(()) }
        };
        pipeline.settle(settle).context::<C>(self.pool_of(10)).state(self.probe.clone()).migrate()
    }

    pub async fn execute(&self, sql: &str) {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&self.pool).await.unwrap();
    }

    /// Counts the rows of `from`, which may have a `where`.
    pub async fn count(&self, from: &str) -> i64 {
        sqlx::query_scalar(AssertSqlSafe(format!("select count(*) from {from}"))).fetch_one(&self.pool).await.unwrap()
    }

    pub async fn until_count(&self, from: &str, wanted: i64) {
        eventually(&format!("{from} has {wanted} rows"), async || self.count(from).await == wanted).await;
    }

    /// In the order of their writing.
    pub async fn effects(&self) -> Vec<i32> {
        sqlx::query_scalar("select n from effects order by id").fetch_all(&self.pool).await.unwrap()
    }

    pub async fn sorted_effects(&self) -> Vec<i32> {
        let mut effects = self.effects().await;
        effects.sort_unstable();
        effects
    }

    /// The rows of `effects`, the inbox and the outbox.
    pub async fn committed(&self) -> [i64; 3] {
        let outbox = self.count("relayer.messages where lane = ''").await;
        [self.count("effects").await, self.count("relayer.inbox").await, outbox]
    }

    /// Waits until no consumer has a row left.
    pub async fn drained(&self) {
        self.until_count("relayer.messages where lane <> '' or state <> 'unroutable'", 0).await;
    }

    /// Puts a row into a consumer's lane, whatever it holds.
    pub async fn enqueue(&self, lane: &str, envelope: Envelope) {
        let insert =
            "insert into relayer.messages (inbox_id, lane, state, due_at, message_id, message_type, headers, body)
            values ($1, $2, 'ready', now(), $3, $4, $5, $6)";
        let id = envelope.id.as_deref().and_then(|id| Uuid::try_parse(id).ok()).unwrap_or_default();
        let query = sqlx::query(insert).bind(id).bind(lane).bind(&envelope.id).bind(&envelope.message_type);
        query.bind(sqlx::types::Json(&envelope.headers)).bind(&*envelope.body).execute(&self.pool).await.unwrap();
    }
}

pub type ByHand = relayer_runtime::pipeline::StandaloneBuilder<()>;

pub fn brisk() -> Tuning {
    Tuning::new().poll_interval(millis(50))
}

pub fn attempts(attempts: u32) -> RetryPolicy {
    RetryPolicy::new().attempts(attempts).delay(millis(1)).max_delay(millis(5))
}

pub fn delivery(message: &impl Message) -> Delivery {
    Delivery::new(Envelope::encode(message).unwrap())
}

pub async fn send<M: Message>(app: &Relayer, messages: impl IntoIterator<Item = M>) -> Vec<Uuid> {
    let mut tx = app.begin::<Db>().await.unwrap();
    let ids = messages.into_iter().map(|message| tx.send(&message).unwrap()).collect();
    tx.commit().await.unwrap();
    ids
}

pub async fn send_with(app: &Relayer, message: impl Message, options: SendOptions) -> Uuid {
    let mut tx = app.begin::<Db>().await.unwrap();
    let id = tx.send_with(&message, options).unwrap();
    tx.commit().await.unwrap();
    id
}

/// Oldest first.
pub async fn dead_letters(app: &Relayer) -> Vec<DeadLetter> {
    let admin = app.admin::<Db>().unwrap();
    admin.dead_letters(&DeadLetterFilter::all(), Page::first(100)).await.unwrap().into_iter().rev().collect()
}

pub async fn problems(builder: RelayerBuilder) -> Vec<String> {
    match builder.build().await {
        Err(Error::Composition(problems)) => problems.iter().map(String::from).collect(),
        other => panic!("expected problems, and got {other:?}"),
    }
}

#[track_caller]
pub fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in: {text}");
}

/// For starting and stopping servers, in a test with several threads.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    tokio::task::block_in_place(work)
}

/// An app that runs in the background. Dropping it ends the app with no goodbye.
pub struct Running {
    app: Relayer,
    stop: CancellationToken,
    task: JoinHandle<Result<(), Error>>,
}

pub async fn start(builder: RelayerBuilder) -> Running {
    run(builder.build().await.unwrap())
}

pub fn run(app: Relayer) -> Running {
    let stop = CancellationToken::new();
    let (running, stopped) = (app.clone(), stop.clone());
    Running { app, stop, task: tokio::spawn(async move { running.run_until(stopped.cancelled()).await }) }
}

impl Running {
    pub fn ask_to_stop(&self) {
        self.stop.cancel();
    }

    pub async fn stop(mut self) {
        self.ask_to_stop();
        tokio::time::timeout(DEADLINE, &mut self.task).await.expect("the app should stop").unwrap().unwrap();
    }
}

impl std::ops::Deref for Running {
    type Target = Relayer;

    fn deref(&self) -> &Relayer {
        &self.app
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}
