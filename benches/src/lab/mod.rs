//! The servers, and a fresh database for each run.

mod brokers;
pub mod proxy;
pub mod usage;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
pub use brokers::{Broker, Brokers, Topics};
use proxy::Proxy;
use relayer_bench_peers::sql;
use relayer_servers::Postgres;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use url::Url;
use uuid::Uuid;

#[derive(clap::Args, Clone)]
#[group(id = "lab")]
pub struct Options {
    /// Use this PostgreSQL server, as a superuser. Each run creates and drops a database of its own
    #[arg(long, value_name = "URL")]
    database_url: Option<Url>,
    /// A setting for the PostgreSQL server that is started, such as shared_buffers=1GB
    #[arg(long, value_name = "NAME=VALUE", conflicts_with = "database_url")]
    setting: Vec<String>,
    /// Print pg_stat_statements after each run. Collecting them slows the server
    #[arg(long)]
    pub statements: bool,
    /// Turn off sqlx's ping before a pool lends a connection, for every contender
    #[arg(long)]
    pub no_ping: bool,
}

impl Options {
    /// The same options, for another process.
    pub fn arguments(&self) -> Vec<String> {
        let url = self.database_url.iter().map(|url| format!("--database-url={url}"));
        let settings = self.setting.iter().map(|setting| format!("--setting={setting}"));
        let flags = [self.statements.then_some("--statements"), self.no_ping.then_some("--no-ping")];
        url.chain(settings).chain(flags.into_iter().flatten().map(String::from)).collect()
    }
}

pub struct Lab {
    pub options: Options,
    pub brokers: Brokers,
    pub postgres_version: String,
    /// The server's first process, if it runs on this machine.
    pub postmaster: Option<u32>,
    url: Url,
    _postgres: Option<Postgres>,
}

impl Lab {
    pub async fn start(options: Options) -> Result<Self> {
        let mut settings = vec!["max_connections=300"];
        if options.statements {
            settings.extend([
                "shared_preload_libraries=pg_stat_statements",
                "pg_stat_statements.track=all",
                "pg_stat_statements.track_planning=on",
            ]);
        }
        settings.extend(options.setting.iter().map(String::as_str));
        let (url, postgres) = match options.database_url.clone() {
            Some(url) => (url, None),
            None => {
                let postgres = Postgres::start_with(&settings)?;
                (postgres.url().parse()?, Some(postgres))
            }
        };
        let mut conn = PgConnection::connect(url.as_str()).await?;
        let (backend, postgres_version, fsync, synchronous): (i32, String, String, String) =
            sqlx::query_as(sql!("server")).fetch_one(&mut conn).await?;
        ensure!(fsync == "on" && synchronous == "on", "the server must have fsync and synchronous_commit on");
        let postmaster = usage::postmaster_of(backend as u32);
        Ok(Self { options, brokers: Brokers::default(), postgres_version, postmaster, url, _postgres: postgres })
    }

    /// An empty database with the business table. With a `delay`, contenders reach it through a proxy.
    pub async fn database(&self, delay: Option<Duration>) -> Result<Database> {
        let name = format!("relayer_bench_{}", Uuid::now_v7().simple());
        execute(self.url.as_str(), format!("create database {name}")).await?;
        let mut direct = self.url.clone();
        direct.set_path(&name);
        let mut observer = PgConnection::connect(direct.as_str()).await?;
        observer.execute(sql!("tables")).await?;
        let mut database = Database { name, server: self.url.clone(), url: direct, observer, proxy: None };
        if let Some(delay) = delay {
            let proxy = Proxy::start(database.address()?, delay)?;
            database.reach_through(proxy.listener.port)?;
            database.proxy = Some(proxy);
        }
        Ok(database)
    }
}

/// It is dropped with this value.
pub struct Database {
    name: String,
    server: Url,
    /// For contenders.
    pub url: Url,
    /// For the benchmark's own questions. It never goes through a proxy.
    pub observer: PgConnection,
    pub proxy: Option<Proxy>,
}

impl Database {
    pub fn address(&self) -> Result<SocketAddr> {
        self.server.socket_addrs(|| Some(5432))?.into_iter().next().context("the database's host has no address")
    }

    pub fn reach_through(&mut self, loopback_port: u16) -> Result<()> {
        self.url.set_host(Some("127.0.0.1"))?;
        self.url.set_port(Some(loopback_port)).ok().context("the database's URL takes no port")
    }

    pub async fn count(&mut self, query: &'static str) -> Result<u64> {
        Ok(sqlx::query_scalar::<_, i64>(query).fetch_one(&mut self.observer).await? as u64)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let dropped = execute(self.server.as_str(), format!("drop database {} with (force)", self.name));
        if let Err(error) = tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(dropped)) {
            eprintln!("could not drop the database {}: {error}", self.name);
        }
    }
}

async fn execute(url: &str, statement: String) -> sqlx::Result<()> {
    let mut conn = PgConnection::connect(url).await?;
    conn.execute(AssertSqlSafe(statement)).await?;
    conn.close().await
}
