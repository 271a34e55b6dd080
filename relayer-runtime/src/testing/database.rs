use std::sync::LazyLock;

use relayer_servers::Postgres;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, PgPool};
use uuid::Uuid;

use crate::error::Error;

/// One server for the whole process. Its watchdog removes it when the process ends.
static THROWAWAY: LazyLock<Result<Postgres, String>> =
    LazyLock::new(|| Postgres::start_with(&["fsync=off", "max_connections=500"]).map_err(|error| error.to_string()));

/// An empty database that no other test sees. It is dropped with this handle.
#[derive(Debug)]
pub struct TestDatabase {
    server: PgConnectOptions,
    name: String,
    pool: PgPool,
}

impl TestDatabase {
    /// Creates a database on the server in `DATABASE_URL`, or else on a throwaway server that is
    /// started from local PostgreSQL binaries.
    pub async fn new() -> Result<Self, Error> {
        match std::env::var("DATABASE_URL") {
            Ok(url) if !url.trim().is_empty() => Self::on_server(url.trim()).await,
            _ => Self::throwaway().await,
        }
    }

    /// Creates a database on the throwaway server, whatever `DATABASE_URL` says.
    pub async fn throwaway() -> Result<Self, Error> {
        let url = tokio::task::spawn_blocking(|| THROWAWAY.as_ref().map(Postgres::url).map_err(String::clone)).await;
        Self::on_server(&url.map_err(|error| error.to_string()).flatten().map_err(Error::Refused)?).await
    }

    /// Creates a database on the server at `url`, whose user needs the `CREATEDB` privilege.
    pub async fn on_server(url: &str) -> Result<Self, Error> {
        let server: PgConnectOptions = url.parse()?;
        let name = format!("relayer_test_{}", Uuid::now_v7().simple());
        server.connect().await?.execute(AssertSqlSafe(format!("create database {name} template template0"))).await?;
        let pool = PgPoolOptions::new().connect_lazy_with(server.clone().database(&name));
        Ok(Self { server, name, pool })
    }

    /// A pool of up to 10 connections to the database.
    pub fn pool(&self) -> &PgPool {
        &self.pool
    }

    /// The database's URL, password included.
    pub fn url(&self) -> String {
        self.pool.connect_options().to_url_lossy().into()
    }
}

impl Drop for TestDatabase {
    /// Blocks, on a runtime of its own, because the test's runtime is about to end.
    fn drop(&mut self) {
        let drop_database = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let statement = AssertSqlSafe(format!("drop database {} with (force)", self.name));
            runtime.block_on(async { self.server.connect().await?.execute(statement).await })
        };
        if let Ok(Err(error)) = std::thread::scope(|scope| scope.spawn(drop_database).join()) {
            tracing::warn!(%error, database = self.name, "could not drop a test database");
        }
    }
}
