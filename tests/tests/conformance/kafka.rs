//! Against librdkafka's mock cluster, or the broker in `RELAYER_KAFKA_BROKERS`. Cases that break the
//! broker always use the mock.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{DefaultProducerContext, FutureProducer, FutureRecord};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use rdkafka::{ClientConfig, Message};
use relayer_runtime::conformance::{Harness, ORDERED_TYPES, Setup};
use relayer_runtime::transport::{Kafka, PublishError, Transport};
use relayer_runtime::{RelayerBuilder, conformance_tests};
use relayer_tests::DEADLINE;
use tokio::time::timeout;
use uuid::Uuid;

use crate::support::*;

struct Broker {
    mock: Option<MockCluster<'static, DefaultProducerContext>>,
    config: ClientConfig,
    prefix: String,
}

impl Broker {
    fn any() -> Self {
        let Ok(servers) = std::env::var("RELAYER_KAFKA_BROKERS") else { return Self::mock() };
        Self {
            mock: None,
            config: ClientConfig::from_iter([("bootstrap.servers".into(), servers)]),
            prefix: namespace(),
        }
    }

    fn mock() -> Self {
        let (mock, mut config) = (MockCluster::new(1).unwrap(), ClientConfig::new());
        // The mock has no request to create a topic, and waits out a session at each rebalance.
        config.set("bootstrap.servers", mock.bootstrap_servers()).set("allow.auto.create.topics", "true");
        config.set("session.timeout.ms", "3000");
        Self { mock: Some(mock), config, prefix: namespace() }
    }

    fn transport(&self) -> Kafka {
        Kafka::from_config(self.config.clone()).prefix(&self.prefix)
    }

    /// A transport whose topic for `orders.placed` has one partition.
    fn narrow(&self) -> Kafka {
        self.mock.iter().for_each(|mock| mock.create_topic(&self.topic(PLACED), 1, 1).unwrap());
        self.transport().partitions(1)
    }

    fn topic(&self, message_type: &str) -> String {
        format!("{}{message_type}", self.prefix)
    }

    fn plain_consumer(&self, topic: &str) -> StreamConsumer {
        let mut config = self.config.clone();
        let consumer: StreamConsumer =
            config.set("group.id", namespace()).set("auto.offset.reset", "earliest").create().unwrap();
        consumer.subscribe(&[topic]).unwrap();
        consumer
    }
}

impl Harness for Broker {
    const KEEPS_UNSUBSCRIBED: bool = true;
    const MAX_MESSAGE_BYTES: usize = 1_000_000;

    fn start(setup: &Setup) -> Self {
        if setup.crashes_broker { Self::mock() } else { Self::any() }
    }

    fn configure(&self, builder: RelayerBuilder) -> RelayerBuilder {
        builder.transport(self.transport().topic(&self.topic("ledger"), ORDERED_TYPES))
    }

    fn crash(&self) {
        self.mock.as_ref().unwrap().broker_down(1).unwrap();
    }

    fn resume(&self) {
        self.mock.as_ref().unwrap().broker_up(1).unwrap();
    }
}

conformance_tests!(Broker);

#[tokio::test]
async fn a_plain_client_publishes_and_reads() {
    let broker = Broker::any();
    broker.transport().subscribe(&subscription("topics", &[BILLED])).await.unwrap();
    let shop = Shop::open(broker.transport()).await;
    let (billed, plain) =
        (broker.plain_consumer(&broker.topic(BILLED)), broker.config.create::<FutureProducer>().unwrap());

    let (placed, id) = (broker.topic(PLACED), Uuid::now_v7().to_string());
    let send = async |topic: &str, pairs: &[(&str, &str)], body: String| {
        let headers =
            pairs.iter().fold(OwnedHeaders::new(), |all, &(key, v)| all.insert(Header { key, value: Some(v) }));
        plain.send(FutureRecord::<(), _>::to(topic).payload(&body).headers(headers), DEADLINE).await.unwrap();
    };
    send(&placed, &[("CE_specversion", "1.0"), ("Ce_Id", &id), ("ce_type", PLACED)], order(1)).await;
    send(&placed, &[("Content-Type", "application/cloudevents+json")], structured_order(2)).await;
    send(&placed, &[], order(99)).await;
    send(LEGACY, &[], order(3)).await;

    let mut orders = BTreeSet::new();
    while orders.len() < 3 {
        let message = timeout(DEADLINE, billed.recv()).await.unwrap().unwrap();
        let header = |name: &str| {
            let found = message.headers().unwrap().iter().find(|header| header.key == name).unwrap();
            String::from_utf8(found.value.unwrap().into()).unwrap()
        };
        assert_eq!(header("content-type"), "application/json");
        assert_eq!(message.key().unwrap(), header("ce_partitionkey").as_bytes());
        orders.insert(billed_order(|name| header(&format!("ce_{name}")), message.payload().unwrap()));
    }
    assert_eq!(orders, [1, 2, 3].into());
    assert_eq!(shop.dead_letter().await, order(99).as_bytes());
}

#[tokio::test]
async fn an_unfinished_offset_comes_again_though_later_ones_finished() {
    let (broker, subscription) = (Broker::any(), subscription("a", &[PLACED]));
    let kafka = broker.narrow();
    let first = open(&kafka, &subscription).await;
    publish(&kafka, PLACED, 0..10).await;
    let mut deliveries = take(&*first, 10).await;
    deliveries.remove(5);
    first.settle(&tags(&deliveries), &[]).await.unwrap();
    first.close().await;
    assert_eq!(numbers(&take(&*open(&kafka, &subscription).await, 5).await), [5, 6, 7, 8, 9]);
}

/// The mock has no request to delete a group.
#[tokio::test]
async fn unsubscribing_succeeds_only_if_the_group_is_deleted() {
    let (broker, subscription) = (Broker::any(), subscription("a", &[PLACED]));
    let kafka = broker.narrow();
    let first = open(&kafka, &subscription).await;
    publish(&kafka, PLACED, [1]).await;
    first.settle(&tags(&take(&*first, 1).await), &[]).await.unwrap();
    first.close().await;

    let deleted = kafka.unsubscribe(&subscription).await;
    assert_eq!(deleted.is_ok(), broker.mock.is_none(), "{deleted:?}");
    publish(&kafka, PLACED, [2]).await;
    assert_eq!(numbers(&take(&*open(&kafka, &subscription).await, 1).await), [if deleted.is_ok() { 1 } else { 2 }]);
}

#[tokio::test]
async fn a_saturated_reader_stays_in_its_group() {
    let (mut broker, mut subscription) = (Broker::mock(), subscription("a", &[PLACED]));
    broker.config.set("max.poll.interval.ms", "3000");
    subscription.prefetch = 2;
    let kafka = broker.narrow();
    let receiver = open(&kafka, &subscription).await;
    publish(&kafka, PLACED, 0..50).await;
    let mut deliveries = take(&*receiver, 1).await;
    // The handlers are this slow.
    tokio::time::sleep(Duration::from_secs(5)).await;
    deliveries.extend(take(&*receiver, 49).await);
    assert_eq!(numbers(&deliveries), Vec::from_iter(0..50));
}

#[tokio::test]
async fn keys_go_to_the_partitions_that_the_java_client_chooses() {
    let broker = Broker::mock();
    broker.mock.as_ref().unwrap().create_topic(&broker.topic(PLACED), 16, 1).unwrap();
    let keyed: Vec<_> = (0..20).map(|key| envelope(PLACED, key).with_key(key.to_string())).collect();
    assert_eq!(broker.transport().publish(&keyed.iter().collect::<Vec<_>>()).await, vec![Ok(()); 20]);

    let (topic, mut config) = (broker.topic(PLACED), broker.config.clone());
    let java_like: FutureProducer = config.set("partitioner", "murmur2").create().unwrap();
    for key in (0..20).map(|key| key.to_string()) {
        let sent = java_like.send(FutureRecord::to(&topic).key(&key).payload(""), DEADLINE).await.unwrap();
        assert!(sent.offset > 0, "the key {key} went to a partition that Relayer left empty");
    }
}

#[tokio::test]
async fn only_a_confirmed_publish_succeeds() {
    let broker = Broker::mock();
    let (kafka, mock) = (broker.narrow(), broker.mock.as_ref().unwrap());
    mock.request_errors(RDKafkaApiKey::Produce, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS]);
    publish(&kafka, PLACED, [1]).await;
    mock.request_errors(RDKafkaApiKey::Produce, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE]);
    let results = kafka.publish(&[&envelope(PLACED, 2)]).await;
    assert!(matches!(results[..], [Err(PublishError::Refused(_))]), "{results:?}");

    mock.topic_error(&broker.topic(BILLED), RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED).unwrap();
    let results = kafka.publish(&[&envelope(BILLED, 3), &envelope("two words", 4), &envelope(PLACED, 5)]).await;
    let refused = |index: usize| matches!(results[index], Err(PublishError::Refused(_)));
    assert!(refused(0) && refused(1) && results[2].is_ok(), "{results:?}");
}

#[tokio::test]
async fn a_header_name_that_is_not_utf8_is_passed_over() {
    let broker = Broker::mock();
    let receiver = open(&broker.narrow(), &subscription("a", &[PLACED])).await;
    // One record with the value "7" and the headers \xff=x and a=b. Its lengths are zigzag varints.
    let record = b"\x1e\0\0\0\x01\x027\x04\x02\xff\x02x\x02a\x02b";
    let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let (one, topic) = (1_u32.to_be_bytes(), broker.topic(PLACED));
    let batch = [&[0; 4][..], &[2], &[0; 26], &[0xff; 14], &one, record].concat();
    let batch = [&[0; 8][..], &sized(&batch)].concat();
    // Produce, version 3, with no client or transaction id and one acknowledgement.
    let start = b"\0\0\0\x03\0\0\0\x01\xff\xff\xff\xff\0\x01\0\0\x27\x10";
    let name = [&(topic.len() as u16).to_be_bytes(), topic.as_bytes()].concat();
    let mut socket = TcpStream::connect(broker.config.get("bootstrap.servers").unwrap()).unwrap();
    socket.write_all(&sized(&[&start[..], &one, &name, &one, &[0; 4], &sized(&batch)].concat())).unwrap();
    socket.read_exact(&mut [0; 4]).unwrap();

    let deliveries = take(&*receiver, 1).await;
    assert_eq!(numbers(&deliveries), [7]);
    assert_eq!(deliveries[0].envelope.headers.iter().collect::<Vec<_>>(), [("a", "b")]);
}

#[tokio::test]
async fn what_kafka_cannot_honour_is_refused() {
    let broker = Broker::mock();
    let mut across_topics = subscription("a", &[PLACED, BILLED]);
    across_topics.ordered = true;
    let refusal = broker.transport().subscribe(&across_topics).await.unwrap_err().to_string();
    assert!(refusal.contains("keeps no order between the topics"), "{refusal}");

    let shared = broker.transport().topic("orders", [PLACED, BILLED]);
    shared.subscribe(&across_topics).await.unwrap();
    let refusal = shared.subscribe(&subscription("b", &[PLACED])).await.unwrap_err().to_string();
    assert!(refusal.contains("has no handler for `orders.billed`"), "{refusal}");
}

#[tokio::test]
async fn a_password_is_never_shown() {
    let mut broker = Broker::mock();
    let in_address = Kafka::new(format!("app:s3cret@{}", broker.config.get("bootstrap.servers").unwrap()));
    broker.config.set("sasl.pasword", "s3cret");
    for kafka in [in_address, broker.transport()] {
        let shown = connection_error(kafka).await;
        assert!(!shown.contains("s3cret"), "{shown}");
    }
}
