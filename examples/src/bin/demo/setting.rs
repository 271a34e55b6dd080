//! The servers that the demo runs on. Throwaway ones go away with the process, however it ends.

use std::any::Any;

use anyhow::{Result, bail};
use relayer_runtime::RelayerBuilder;
use relayer_servers::Postgres;
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, PgPool};
use uuid::Uuid;

pub struct Setting {
    pub pool: PgPool,
    /// Holds Relayer's tables and the demo's own.
    pub schema: String,
    servers: Vec<Box<dyn Any>>,
}

impl Setting {
    pub async fn start() -> Result<Self> {
        let schema = format!("relayer_demo_{}", Uuid::now_v7().simple());
        let mut servers: Vec<Box<dyn Any>> = Vec::new();
        let url = match std::env::var("DATABASE_URL") {
            Ok(url) if !url.trim().is_empty() => {
                println!("Using DATABASE_URL, in the schema {schema}.");
                url
            }
            _ => {
                let server = Postgres::start()?;
                println!("Started a throwaway PostgreSQL on port {}.", server.port());
                let url = server.url();
                servers.push(Box::new(server));
                url
            }
        };
        let options = url.trim().parse::<PgConnectOptions>()?.options([("search_path", &schema)]);
        Ok(Self { pool: PgPool::connect_with(options).await?, schema, servers })
    }

    /// The one line that differs between transports.
    pub fn choose_transport(&mut self, builder: RelayerBuilder) -> Result<RelayerBuilder> {
        match std::env::args().nth(1).as_deref() {
            None | Some("postgres") => Ok(builder),
            #[cfg(feature = "nats")]
            Some("nats") => {
                let server = relayer_servers::Nats::start()?;
                let builder = builder.transport(relayer_runtime::transport::Nats::new(server.url()));
                println!("Started a throwaway NATS on port {}.", server.port());
                self.servers.push(Box::new(server));
                Ok(builder)
            }
            #[cfg(feature = "rabbitmq")]
            Some("rabbitmq") => {
                let server = relayer_servers::RabbitMq::start()?;
                let builder = builder.transport(relayer_runtime::transport::RabbitMq::new(server.url()));
                println!("Started a throwaway RabbitMQ on port {}.", server.port());
                self.servers.push(Box::new(server));
                Ok(builder)
            }
            Some(other) => {
                bail!("this build has no transport {other:?}: use `scripts/demo nats` or `scripts/demo rabbitmq`")
            }
        }
    }

    pub async fn remove(self) -> Result<()> {
        sqlx::raw_sql(AssertSqlSafe(format!("drop schema if exists {} cascade", self.schema)))
            .execute(&self.pool)
            .await?;
        self.pool.close().await;
        drop(self.servers);
        Ok(())
    }
}
