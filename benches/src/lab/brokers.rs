//! Brokers, started on first use, and a fresh set of names on one for each run.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use relayer_bench_peers::broker::{self, BILLING, Client, INCOMING, OUTGOING, SHIPPING};
use relayer_runtime::transport::{self, Subscription, Transport};
use relayer_runtime::{Envelope, RelayerBuilder};
use tokio::sync::OnceCell;
use uuid::Uuid;

#[derive(Clone, Copy, Debug)]
pub enum Broker {
    Nats,
    RabbitMq,
    #[cfg(feature = "kafka")]
    Kafka,
}

#[derive(Default)]
pub struct Brokers {
    nats: OnceCell<relayer_servers::Nats>,
    rabbitmq: OnceCell<relayer_servers::RabbitMq>,
    #[cfg(feature = "kafka")]
    kafka: OnceCell<broker::KafkaCluster>,
}

impl Brokers {
    pub async fn topics(&self, broker: Broker) -> Result<Topics> {
        let prefix = format!("bench{}", Uuid::now_v7().simple());
        match broker {
            Broker::Nats => {
                let url = self.nats.get_or_try_init(async || relayer_servers::Nats::start()).await?.url();
                let client = broker::Nats::connect(&url, &prefix);
                let (url, prefix) = (url.clone(), prefix.clone());
                Topics::create(move || transport::Nats::new(&url).prefix(&prefix), client).await
            }
            Broker::RabbitMq => {
                let url = self.rabbitmq.get_or_try_init(async || relayer_servers::RabbitMq::start()).await?.url();
                let client = broker::RabbitMq::connect(&url, &prefix);
                let (url, prefix) = (url.clone(), prefix.clone());
                Topics::create(move || transport::RabbitMq::new(&url).exchange(&prefix), client).await
            }
            #[cfg(feature = "kafka")]
            Broker::Kafka => {
                let cluster = self.kafka.get_or_try_init(async || broker::KafkaCluster::start()).await?;
                let (client, servers) = (std::future::ready(cluster.client(&prefix)), cluster.servers.clone());
                let topics = Topics::create(move || transport::Kafka::new(&servers).prefix(&prefix), client).await?;
                Ok(Topics { joins_group: true, ..topics })
            }
        }
    }
}

/// The subscriptions of both consumers on one broker.
pub struct Topics {
    pub client: Arc<dyn Client>,
    /// Gives an app a transport of its own.
    pub attach: Box<dyn Fn(RelayerBuilder) -> RelayerBuilder + Send + Sync>,
    /// Joining a consumer group takes seconds, so there the clock starts at the first message.
    pub joins_group: bool,
    transport: Box<dyn Transport>,
}

impl Topics {
    async fn create<T: Transport>(
        new_transport: impl Fn() -> T + Send + Sync + 'static,
        client: impl Future<Output = Result<impl Client + 'static>>,
    ) -> Result<Self> {
        let transport = Box::new(new_transport());
        transport.connect().await.map_err(|error| anyhow!(error))?;
        for (consumer, message_type) in [(BILLING, INCOMING), (SHIPPING, OUTGOING)] {
            let subscription = Subscription::new(consumer, vec![message_type.into()]);
            transport.subscribe(&subscription).await.map_err(|error| anyhow!(error))?;
        }
        let attach = Box::new(move |builder: RelayerBuilder| builder.transport(new_transport()));
        Ok(Self { client: Arc::new(client.await?), attach, joins_group: false, transport })
    }

    pub async fn load(&self, envelopes: &[Envelope]) -> Result<()> {
        for batch in envelopes.chunks(500) {
            self.transport.publish(&Vec::from_iter(batch)).await.into_iter().collect::<Result<(), _>>()?;
        }
        Ok(())
    }
}
