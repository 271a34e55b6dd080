use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use relayer_servers::Postgres;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, PgPool};
use uuid::Uuid;

use crate::error::Error;

/// One server for the whole process. Its watchdog removes it when the process ends.
static THROWAWAY: LazyLock<Result<Postgres, String>> =
    LazyLock::new(|| Postgres::start_with(&["fsync=off", "max_connections=500"]).map_err(|error| error.to_string()));

/// An empty database that no other test sees. It is dropped with this handle.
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
    /// Works on a thread of its own, because the test's runtime is about to end.
    fn drop(&mut self) {
        let (server, name, (done, finished)) = (self.server.clone(), self.name.clone(), mpsc::channel::<()>());
        std::thread::spawn(move || {
            let statement = AssertSqlSafe(format!("drop database {name} with (force)"));
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let drop_database = async { server.connect().await?.execute(statement).await };
            if let Err(error) = runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(drop_database)) {
                tracing::warn!(%error, database = name, "could not drop a test database");
            }
            drop(done);
        });
        // The server waits for half-open connections, which cannot go on while this thread blocks.
        let _ = finished.recv_timeout(Duration::from_secs(1));
    }
}

/// Leaves out the password.
impl std::fmt::Debug for TestDatabase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("TestDatabase").field(&self.name).finish()
    }
}
