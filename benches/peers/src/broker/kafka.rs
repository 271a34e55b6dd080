use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context as _, Result};
use async_channel::Sender;
use async_trait::async_trait;
use rdkafka::consumer::{BaseConsumer, Consumer, StreamConsumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{DefaultProducerContext, FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::{BILLING, Client, Delivery, INCOMING, OUTGOING};

/// As many as Relayer gives a topic.
const PARTITIONS: i32 = 8;
const DEADLINE: Duration = Duration::from_secs(10);

/// The brokers in `RELAYER_BENCH_KAFKA`, or else librdkafka's mock, which keeps messages in memory.
pub struct KafkaCluster {
    pub servers: String,
    mock: Option<MockCluster<'static, DefaultProducerContext>>,
}

impl KafkaCluster {
    pub fn start() -> Result<Self> {
        if let Ok(servers) = std::env::var("RELAYER_BENCH_KAFKA") {
            return Ok(Self { servers, mock: None });
        }
        let mock = MockCluster::new(1)?;
        Ok(Self { servers: mock.bootstrap_servers(), mock: Some(mock) })
    }

    pub fn client(&self, prefix: &str) -> Result<Kafka> {
        // The mock does not let a client create topics.
        if let Some(mock) = &self.mock {
            for name in [INCOMING, OUTGOING] {
                mock.create_topic(&format!("{prefix}{name}"), PARTITIONS, 1)?;
            }
        }
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.servers);
        // Each worker waits for its own message, so lingering would only hold it up.
        let producer = config.clone().set("enable.idempotence", "true").set("linger.ms", "0").create()?;
        Ok(Kafka { config, prefix: prefix.into(), producer })
    }
}

pub struct Kafka {
    config: ClientConfig,
    prefix: String,
    producer: FutureProducer,
}

impl Kafka {
    fn group(&self, consumer: &str) -> ClientConfig {
        let mut config = self.config.clone();
        config.set("group.id", format!("{}{consumer}", self.prefix)).set("auto.offset.reset", "earliest");
        config.set("enable.auto.offset.store", "false").set("fetch.queue.backoff.ms", "10");
        config
    }
}

/// One partition's offsets. A commit may not pass a message that is still in work.
#[derive(Default)]
struct Offsets {
    in_work: BTreeSet<i64>,
    next: i64,
}

#[async_trait]
impl Client for Kafka {
    async fn read(&self, feed: Sender<Delivery>) -> Result<()> {
        let consumer: Arc<StreamConsumer> = Arc::new(self.group(BILLING).create()?);
        let topic: Arc<str> = format!("{}{INCOMING}", self.prefix).into();
        consumer.subscribe(&[&topic])?;
        let mut partitions = HashMap::<i32, Arc<Mutex<Offsets>>>::new();
        loop {
            let message = consumer.recv().await?.detach();
            let (partition, offset) = (message.partition(), message.offset());
            let (offsets, consumer, topic) =
                (partitions.entry(partition).or_default().clone(), consumer.clone(), topic.clone());
            {
                let mut offsets = offsets.lock().expect("nothing panics under the lock");
                offsets.in_work.insert(offset);
                offsets.next = offset + 1;
            }
            let acknowledge = Box::pin(async move {
                let mut offsets = offsets.lock().expect("nothing panics under the lock");
                offsets.in_work.remove(&offset);
                let mut list = TopicPartitionList::new();
                list.add_partition_offset(
                    &topic,
                    partition,
                    Offset::Offset(*offsets.in_work.first().unwrap_or(&offsets.next)),
                )?;
                Ok(consumer.store_offsets(&list)?)
            });
            feed.send(Delivery { body: message.payload().unwrap_or_default().to_vec(), acknowledge })
                .await
                .ok()
                .context("the workers have ended")?;
        }
    }

    async fn publish(&self, body: Vec<u8>) -> Result<()> {
        let topic = format!("{}{OUTGOING}", self.prefix);
        let record = FutureRecord::<(), _>::to(&topic).payload(&body);
        Ok(self.producer.send(record, DEADLINE).await.map(drop).map_err(|(error, _)| error)?)
    }

    async fn waiting(&self, consumer: &str) -> Result<u64> {
        let topic = format!("{}{}", self.prefix, if consumer == BILLING { INCOMING } else { OUTGOING });
        let group: BaseConsumer = self.group(consumer).create()?;
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(&topic, 0, PARTITIONS - 1);
        let mut waiting = 0;
        for committed in group.committed_offsets(partitions, DEADLINE)?.elements() {
            let (_, end) = group.fetch_watermarks(&topic, committed.partition(), DEADLINE)?;
            waiting += end - committed.offset().to_raw().unwrap_or(0).max(0);
        }
        Ok(waiting as u64)
    }

    /// The topics stay, until the cluster's retention empties them.
    async fn remove(&self) -> Result<()> {
        Ok(())
    }
}
