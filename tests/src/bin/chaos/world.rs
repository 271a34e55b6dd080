//! The servers, and the replicas with a proxy on each of their ways to them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use relayer_runtime::Relayer;
use relayer_servers::{Postgres, Proxy};
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;
use tokio::sync::Mutex;

use crate::bank;
use crate::broker::Broker;
use crate::options::Options;
use crate::replica::{Replica, Setup};
use crate::schedule::REPLICAS;

/// A fault holds the lock of what it breaks. Faults on different things overlap.
pub struct World {
    pub sites: Vec<Site>,
    /// The test's own way to the database, past the proxies.
    pub pool: PgPool,
    /// Sends the duplicates. It never runs.
    pub app: Relayer,
    pub receipts: PathBuf,
    pub broker: Option<Mutex<Broker>>,
    pub postgres: Mutex<Postgres>,
}

pub struct Site {
    pub replica: Mutex<Replica>,
    pub to_database: Mutex<Proxy>,
    pub to_broker: Option<Mutex<Proxy>>,
}

impl World {
    pub async fn start(options: &Options, rng: &mut Rng, logs: &Path) -> Result<Self> {
        // A stalled connection keeps its slot. Frequent checkpoints keep crash recovery short.
        let postgres = Postgres::start_with(&[
            "max_connections=400",
            "checkpoint_timeout=30s",
            "shared_preload_libraries=pg_stat_statements",
        ])?;
        let broker = Broker::start(&options.transport)?;
        let pool = PgPoolOptions::new().acquire_timeout(Duration::from_secs(60)).connect(&postgres.url()).await?;
        sqlx::raw_sql(include_str!("sql/schema.sql")).execute(&pool).await?;
        let app = bank::open(&postgres.url(), broker.as_ref().map(|it| it.url_at(it.port())).as_deref()).await?;
        if !options.inbox {
            sqlx::raw_sql(include_str!("sql/inbox_off.sql")).execute(&pool).await?;
        }

        let receipts = logs.join("receipts");
        let mut sites = Vec::new();
        for number in 0..REPLICAS {
            let to_database = Proxy::start(postgres.port())?;
            let to_broker = broker.as_ref().map(|broker| Proxy::start(broker.port())).transpose()?;
            let replica = Replica::start(Setup {
                database_url: format!("{}&application_name=replica", postgres.url_at(to_database.port(), "postgres")),
                broker_url: broker.as_ref().zip(to_broker.as_ref()).map(|(broker, proxy)| broker.url_at(proxy.port())),
                receipts: receipts.clone(),
                log: logs.join(format!("replica-{number}.log")),
                seed: rng.u64(..),
            })?;
            sites.push(Site {
                replica: replica.into(),
                to_database: to_database.into(),
                to_broker: to_broker.map(Mutex::new),
            });
        }
        Ok(Self { sites, pool, app, receipts, broker: broker.map(Mutex::new), postgres: postgres.into() })
    }

    /// The servers' own directories go away with them.
    pub async fn copy_server_logs(&self, logs: &Path) -> Result<()> {
        std::fs::copy(self.postgres.lock().await.log(), logs.join("postgres.log"))?;
        if let Some(broker) = &self.broker {
            std::fs::copy(broker.lock().await.log(), logs.join("broker.log"))?;
        }
        Ok(())
    }
}
