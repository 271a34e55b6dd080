use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
pub use std::time::Duration;

use relayer_runtime::RelayerBuilder;
pub use relayer_runtime::admin::{Admin, DeadLetterFilter};
pub use relayer_runtime::prelude::*;
use relayer_runtime::testing::TestDatabase;
pub use relayer_tests::eventually;
use serde::{Deserialize, Serialize};
pub use serde_json::{Value, json};
use sqlx::AssertSqlSafe;
pub use uuid::Uuid;

/// Text that would act if a terminal or a page took it for anything but text.
pub const HOSTILE: &str =
    "<img src=x onerror=\"document.title='run'\"></pre>\x1b[2J\u{9b}\u{202e} amqp://app:hunter2@broker.test";

#[derive(DbContext)]
#[context(outbox)]
pub struct Db;

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.placed")]
pub struct Placed {
    pub n: i64,
}

#[derive(Serialize, Deserialize, Message)]
#[message(name = "entries.posted")]
pub struct Posted {
    #[message(key)]
    pub account: String,
    pub n: i64,
}

/// Fails for the numbers in the table `faults`, with the text that it holds for them.
async fn work(tx: &mut Tx<Db>, n: i64) -> anyhow::Result<()> {
    sqlx::query("insert into effects (n) values ($1)").bind(n).execute(tx.conn()).await?;
    let fault = sqlx::query_scalar::<_, String>("select cause from faults where n = $1").bind(n);
    fault.fetch_optional(tx.conn()).await?.map_or(Ok(()), |cause| Err(anyhow::anyhow!(cause)))
}

#[consumer(name = "billing", context = Db, retry(attempts = 2, delay = "1ms"))]
pub async fn bill(order: Placed, tx: &mut Tx<Db>) -> anyhow::Result<()> {
    work(tx, order.n).await
}

#[consumer(name = "ledger", context = Db, ordered, retry(attempts = 1))]
pub async fn post(entry: Posted, tx: &mut Tx<Db>) -> anyhow::Result<()> {
    work(tx, entry.n).await
}

pub struct World {
    pub database: TestDatabase,
    pub app: Relayer,
    pub admin: Admin,
}

impl World {
    /// An app with `billing` and `ledger` that is built and does not run yet.
    pub async fn new() -> Self {
        Self::with(|builder| builder.consumer::<bill>().consumer::<post>()).await
    }

    pub async fn with(wire: impl FnOnce(RelayerBuilder) -> RelayerBuilder) -> Self {
        let database = TestDatabase::throwaway().await.unwrap();
        let tables = "create table effects (place serial, n bigint); create table faults (n bigint, cause text)";
        sqlx::raw_sql(tables).execute(database.pool()).await.unwrap();
        let builder = Relayer::builder().context::<Db>(database.pool().clone()).migrate();
        let app = wire(builder).build().await.unwrap();
        Self { admin: app.admin::<Db>().unwrap(), database, app }
    }

    pub fn start(&self) {
        let app = self.app.clone();
        tokio::spawn(async move { app.run_until(std::future::pending::<()>()).await });
    }

    pub async fn send<M: Message>(&self, message: M, options: SendOptions) -> Uuid {
        let mut tx = self.app.begin::<Db>().await.unwrap();
        let id = tx.send_with(&message, options).unwrap();
        tx.commit().await.unwrap();
        id
    }

    pub async fn place(&self, n: i64) -> Uuid {
        self.send(Placed { n }, SendOptions::new()).await
    }

    pub async fn post(&self, account: &str, n: i64) -> Uuid {
        self.send(Posted { account: account.into(), n }, SendOptions::new()).await
    }

    pub async fn fail(&self, n: i64, cause: &str) {
        sqlx::query("insert into faults values ($1, $2)")
            .bind(n)
            .bind(cause)
            .execute(self.database.pool())
            .await
            .unwrap();
    }

    /// Writes dead letters for the orders from 1 to `letters`, far faster than failing them would.
    pub async fn add_dead_letters(&self, letters: i64, consumer: &str, cause: &str, age: &str) {
        let insert = "insert into relayer.dead_letters (inbox_id, message_id, failed_at, attempts, ordered, blocks_key, \
                consumer, message_type, headers, body, cause, history) \
            select id, id::text, now() - $4::interval, 2, false, false, $2, 'orders.placed', '{}', \
                json_build_object('n', n)::text::bytea, replace($3, '{n}', n::text), '[]' \
            from unnest($1::uuid[]) with ordinality as letter (id, n)";
        let ids: Vec<_> = (0..letters).map(|_| Uuid::now_v7()).collect();
        sqlx::query(insert).bind(ids).bind(consumer).bind(cause).bind(age).execute(self.database.pool()).await.unwrap();
    }

    pub async fn execute(&self, sql: &str) {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(self.database.pool()).await.unwrap();
    }

    pub async fn count(&self, rows: &str) -> i64 {
        let sql = AssertSqlSafe(format!("select count(*) from {rows}"));
        sqlx::query_scalar(sql).fetch_one(self.database.pool()).await.unwrap()
    }

    pub async fn until(&self, rows: &str, count: i64) {
        eventually(&format!("{rows} has {count} rows"), async || self.count(rows).await == count).await;
    }

    pub async fn effects(&self) -> Vec<i64> {
        sqlx::query_scalar("select n from effects order by place").fetch_all(self.database.pool()).await.unwrap()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = relayer(args);
        command.env("DATABASE_URL", self.database.url());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        run(&mut self.command(args), b"")
    }

    pub fn pipe(&self, args: &[&str], input: &[u8]) -> Ran {
        run(&mut self.command(args), input)
    }

    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&run(self.command(args).arg("--json"), b"").ok()).unwrap()
    }

    /// Starts `relayer dashboard` on a free port.
    pub fn dashboard(&self, args: &[&str]) -> Served {
        let mut command = self.command(&["dashboard", "--listen", "0"]);
        let mut process = Process(command.args(args).stdout(Stdio::piped()).spawn().unwrap());
        let line = BufReader::new(process.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        Served { url: line.rsplit(' ').next().unwrap().to_owned(), _process: process }
    }
}

pub struct Served {
    /// Ends in a slash, unless it signs in.
    pub url: String,
    _process: Process,
}

pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Serves a router on a free loopback port, and returns the port.
pub async fn serve(router: axum::Router) -> u16 {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(axum::serve(listener, router).into_future());
    port
}

pub fn http() -> ureq::Agent {
    let config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None);
    config.timeout_global(Some(relayer_tests::DEADLINE)).build().into()
}

pub fn relayer(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_relayer"));
    command.args(args).env_clear();
    command
}

#[derive(Debug)]
pub struct Ran {
    code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

pub fn run(command: &mut Command, input: &[u8]) -> Ran {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A command that refuses its input stops reading it.
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    Ran { code: output.status.code(), stdout: output.stdout, stderr: String::from_utf8(output.stderr).unwrap() }
}

impl Ran {
    #[track_caller]
    pub fn ok(&self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        String::from_utf8(self.stdout.clone()).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, code: i32, reason: &str) {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        assert!(self.stderr.contains(reason), "{:?} lacks {reason:?}", self.stderr);
    }
}

/// Ignores how wide the columns of a table are.
#[track_caller]
pub fn assert_shows(text: &str, part: &str) {
    assert!(text.split_whitespace().collect::<Vec<_>>().join(" ").contains(part), "{text}\nlacks {part:?}");
}
