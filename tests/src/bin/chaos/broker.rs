//! All that differs between the transports.

use std::io;
use std::path::PathBuf;

use anyhow::{Result, bail};
use relayer_runtime::RelayerBuilder;
use relayer_servers::{Nats, RabbitMq};

pub enum Broker {
    Nats(Nats),
    RabbitMq(RabbitMq),
}

macro_rules! on_server {
    ($broker:expr, $($call:tt)*) => {
        match $broker {
            Broker::Nats(server) => server.$($call)*,
            Broker::RabbitMq(server) => server.$($call)*,
        }
    };
}

impl Broker {
    /// Starts the server of a transport. The built-in queue has none.
    pub fn start(transport: &str) -> Result<Option<Self>> {
        Ok(match transport {
            "postgres" => None,
            "nats" => Some(Self::Nats(Nats::start()?)),
            "rabbitmq" => Some(Self::RabbitMq(RabbitMq::start()?)),
            _ => bail!("there is no transport {transport:?}: use postgres, nats or rabbitmq"),
        })
    }

    pub fn port(&self) -> u16 {
        on_server!(self, port())
    }

    pub fn url_at(&self, port: u16) -> String {
        on_server!(self, url_at(port))
    }

    pub fn log(&self) -> PathBuf {
        on_server!(self, log())
    }

    pub fn crash(&self) -> io::Result<()> {
        on_server!(self, crash())
    }

    pub fn resume(&self) -> io::Result<()> {
        on_server!(self, resume())
    }

    /// Each subscription, with its number of messages that are not acknowledged.
    pub async fn backlogs(&self) -> Result<Vec<(String, u64)>> {
        match self {
            Self::Nats(server) => nats_backlogs(server).await,
            Self::RabbitMq(server) => {
                let list = ["list_queues", "name", "messages", "--quiet", "--no-table-headers"];
                let table = tokio::task::block_in_place(|| server.control(&list))?;
                let rows = table.lines().filter_map(|line| line.split_once('\t'));
                rows.map(|(queue, messages)| Ok((queue.into(), messages.parse()?))).collect()
            }
        }
    }
}

#[cfg(feature = "nats")]
async fn nats_backlogs(server: &Nats) -> Result<Vec<(String, u64)>> {
    use futures_util::TryStreamExt;
    let jetstream = async_nats::jetstream::new(async_nats::connect(server.url()).await?);
    let consumers = jetstream.get_stream("relayer").await?.consumers();
    Ok(consumers.map_ok(|one| (one.name, one.num_pending + one.num_ack_pending as u64)).try_collect().await?)
}

#[cfg(not(feature = "nats"))]
async fn nats_backlogs(_: &Nats) -> Result<Vec<(String, u64)>> {
    bail!("this build lacks the transport: turn on its cargo feature")
}

/// Makes the broker at `url` the app's default transport.
pub fn attach(app: RelayerBuilder, url: Option<&str>) -> Result<RelayerBuilder> {
    match url {
        None => Ok(app),
        #[cfg(feature = "nats")]
        Some(url) if url.starts_with("nats:") => Ok(app.transport(relayer_runtime::transport::Nats::new(url))),
        #[cfg(feature = "rabbitmq")]
        Some(url) if url.starts_with("amqp:") => Ok(app.transport(relayer_runtime::transport::RabbitMq::new(url))),
        Some(_) => bail!("this build lacks the transport: turn on its cargo feature"),
    }
}
