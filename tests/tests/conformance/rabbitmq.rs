use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::StreamExt;
use lapin::options::{ConfirmSelectOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Channel, Connection};
use relayer_runtime::admin::{DeadLetterFilter, Page};
use relayer_runtime::conformance::{Harness, Setup};
use relayer_runtime::pipeline::Order;
use relayer_runtime::testing::TestDatabase;
use relayer_runtime::transport::{Demand, PublishError, RabbitMq, Transport};
use relayer_runtime::{PipelineBuilder, Relayer, RelayerBuilder, RetryPolicy, conformance_tests};
use relayer_servers::{Proxy, RabbitMq as Server};
use relayer_tests::{DEADLINE, eventually};
use tokio::time::timeout;
use uuid::Uuid;

use crate::support::*;

static SHARED: LazyLock<Arc<Server>> = LazyLock::new(|| Arc::new(Server::start().unwrap()));
static STRICT: LazyLock<Server> =
    LazyLock::new(|| Server::start_with(&["max_message_size = 4096", "consumer_timeout = 1000"]).unwrap());

struct Broker {
    server: Arc<Server>,
    exchange: String,
}

impl Harness for Broker {
    fn start(setup: &Setup) -> Self {
        let server = if setup.crashes_broker { Arc::new(Server::start().unwrap()) } else { SHARED.clone() };
        Self { server, exchange: setup.namespace.clone() }
    }

    fn configure(&self, builder: RelayerBuilder) -> RelayerBuilder {
        builder.transport(RabbitMq::new(self.server.url()).exchange(&self.exchange))
    }

    fn crash(&self) {
        self.server.crash().unwrap();
    }

    fn resume(&self) {
        self.server.resume().unwrap();
    }
}

conformance_tests!(Broker);
conformance_tests!(Broker: a_removed_consumer_gets_no_more_copies, a_deleted_subscription_is_made_again,);

fn transport(server: &Server) -> RabbitMq {
    RabbitMq::new(server.url()).exchange(namespace())
}

async fn plain_channel() -> Channel {
    let connection = Connection::connect(&SHARED.url(), Default::default()).await.unwrap();
    let channel = connection.create_channel().await.unwrap();
    channel.confirm_select(ConfirmSelectOptions::default()).await.unwrap();
    channel
}

async fn declare_classic_queue(channel: &Channel) -> String {
    let (name, options) = (namespace(), QueueDeclareOptions { durable: true, ..Default::default() });
    channel.queue_declare(name.as_str().into(), options, FieldTable::default()).await.unwrap();
    name
}

fn short(bytes: &[u8]) -> Vec<u8> {
    [&[bytes.len() as u8], bytes].concat()
}

fn long(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// Publishes a key and properties that lapin cannot, and waits for the confirmation.
fn publish_raw(exchange: &str, key: &[u8], properties: &[u8], body: &[u8]) {
    let socket = TcpStream::connect(("127.0.0.1", SHARED.port())).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    let send = |kind: u8, channel: u8, parts: &[&[u8]]| {
        (&socket).write_all(&[&[kind, 0, channel][..], &long(&parts.concat()), &[0xce]].concat()).unwrap();
    };
    let expect = |class: u8, method: u8| {
        let mut start = [0; 7];
        (&socket).read_exact(&mut start).unwrap();
        let mut rest = vec![0; u32::from_be_bytes(*start.last_chunk().unwrap()) as usize + 1];
        (&socket).read_exact(&mut rest).unwrap();
        assert_eq!(rest[..4], [0, class, 0, method], "{}", rest.escape_ascii());
    };
    let user = SHARED.url().parse::<AMQPUri>().unwrap().authority.userinfo;
    let login = format!("\0{}\0{}", user.username, user.password);
    (&socket).write_all(b"AMQP\0\0\x09\x01").unwrap();
    // Start, tune and open the connection, then open a channel and ask for confirmations.
    expect(10, 10);
    send(1, 0, &[&[0, 10, 0, 11], &long(b""), &short(b"PLAIN"), &long(login.as_bytes()), &short(b"en_US")]);
    expect(10, 30);
    send(1, 0, &[&[0, 10, 0, 31], &[0, 1, 0, 2, 0, 0, 0, 0]]);
    send(1, 0, &[&[0, 10, 0, 40], &short(b"/"), &[0, 0]]);
    expect(10, 41);
    send(1, 1, &[&[0, 20, 0, 10, 0]]);
    expect(20, 11);
    send(1, 1, &[&[0, 85, 0, 10, 0]]);
    expect(85, 11);

    send(1, 1, &[&[0, 60, 0, 40, 0, 0], &short(exchange.as_bytes()), &short(key), &[0]]);
    send(2, 1, &[&[0, 60, 0, 0], &(body.len() as u64).to_be_bytes(), properties]);
    send(3, 1, &[body]);
    expect(60, 80);
}

#[tokio::test]
async fn bytes_that_the_client_cannot_parse_hold_nothing_up() {
    let (exchange, mut subscription) = (namespace(), subscription("a", &[PLACED]));
    subscription.sources.push("legacy.*".into());
    let rabbit = RabbitMq::new(SHARED.url()).exchange(&exchange);
    let receiver = open(&rabbit, &subscription).await;

    let entry = |name: &[u8], kind: u8, value: &[u8]| [&short(name)[..], &[kind], &long(value)].concat();
    let deep = (0..100).fold(Vec::new(), |inner, _| entry(b"deep", b'F', &inner));
    let nested = entry(b"nested", b'F', &entry(b"\xff", b'S', b""));
    let table = [entry(b"caf\xe9", b'S', b"x"), entry(&[0xff; 99], b'S', b""), deep, nested, entry(b"z", b'S', b"y")];
    // Headers, a correlation id, `reply_to` and an id.
    let properties = [vec![0x26, 0x80], long(&table.concat()), short(&[0xff; 99]), short(b"\xfe"), short(b"%\xfd")];
    publish_raw(&exchange, b"legacy.\xff", &properties.concat(), b"1");
    publish_raw(&exchange, PLACED.as_bytes(), &[&[0, 0x80][..], &short(&[0xff; 99])].concat(), b"2");
    publish(&rabbit, PLACED, [3]).await;

    let deliveries = take(&*receiver, 2).await;
    assert_eq!(numbers(&deliveries), [1, 2]);
    let (first, second) = (&deliveries[0].envelope, &deliveries[1].envelope);
    assert_eq!(deliveries[0].source.as_deref(), Some("legacy.*"));
    assert_eq!([first.id.as_deref(), second.id.as_deref()], [Some("%25%FD"), None]);
    let headers = first.headers.iter().filter(|(name, _)| !name.starts_with("x-"));
    assert_eq!(Vec::from_iter(headers), [("caf%e9", "x"), ("z", "y")]);
    receiver.settle(&tags(&deliveries), &[]).await.unwrap();
    assert_eq!(numbers(&take(&*receiver, 1).await), [3]);
}

#[tokio::test]
async fn a_queue_that_never_confirms_holds_up_only_its_own_type() {
    let (exchange, healthy) = (namespace(), subscription("healthy", &[PLACED]));
    let rabbit = RabbitMq::new(SHARED.url()).exchange(&exchange);
    rabbit.subscribe(&healthy).await.unwrap();
    rabbit.subscribe(&subscription("stuck", &[BILLED])).await.unwrap();
    let set_queue = |state: &str| SHARED.control(&["eval", &format!("sys:{state}('%2F_{exchange}.stuck').")]).unwrap();
    set_queue("suspend");
    let (billed, placed) = (envelope(BILLED, 1), envelope(PLACED, 2));
    timeout(Duration::from_millis(200), rabbit.publish(&[&billed, &placed])).await.unwrap_err();

    // So many that they would block the connection.
    let batch = [vec![&placed], vec![&billed; 500], vec![&placed]].concat();
    for _ in 0..2 {
        let results = timeout(DEADLINE / 3, rabbit.publish(&batch)).await.expect("an answer");
        let [Ok(()), stuck @ .., Ok(())] = &results[..] else { panic!("{:?}", results.first()) };
        assert_eq!(stuck, vec![Err(PublishError::Unavailable(format!("a queue of `{BILLED}` does not confirm"))); 500]);
    }
    set_queue("resume");
    eventually("all are confirmed", async || rabbit.publish(&batch).await == vec![Ok(()); 502]).await;
}

#[tokio::test]
async fn a_plain_client_publishes_and_reads() {
    let shop = Shop::open(RabbitMq::new(SHARED.url()).source_exchange(LEGACY, "amq.topic")).await;
    let plain = plain_channel().await;
    let queue = declare_classic_queue(&plain).await;
    let (queue, none) = (|| queue.as_str().into(), FieldTable::default);
    plain.queue_bind(queue(), "relayer".into(), BILLED.into(), Default::default(), none()).await.unwrap();
    let mut billed = plain.basic_consume(queue(), "".into(), Default::default(), none()).await.unwrap();

    let send = async |exchange: &str, key: &str, properties, body: String| {
        let sent = plain.basic_publish(exchange.into(), key.into(), Default::default(), body.as_bytes(), properties);
        sent.await.unwrap().await.unwrap();
    };
    let (bare, id) = (BasicProperties::default, || Uuid::now_v7().to_string());
    let mut headers = FieldTable::default();
    headers.insert("cloudEvents:ID".into(), AMQPValue::LongString(id().into()));
    headers.insert("CLOUDEVENTS_type".into(), AMQPValue::LongString(PLACED.into()));
    headers.insert("cloudEvents_time".into(), AMQPValue::Timestamp(u64::MAX));
    headers.insert("binary".into(), AMQPValue::LongString(vec![0, 255].into()));
    send("relayer", PLACED, bare().with_headers(headers), order(1)).await;
    send("relayer", PLACED, bare().with_content_type("application/cloudevents+json".into()), structured_order(2)).await;
    send("relayer", PLACED, bare().with_message_id(id().into()), order(3)).await;
    send("relayer", PLACED, bare(), order(99)).await;
    send("amq.topic", LEGACY, bare(), order(4)).await;

    let mut orders = BTreeSet::new();
    while orders.len() < 4 {
        let message = timeout(DEADLINE, billed.next()).await.unwrap().unwrap().unwrap();
        assert_eq!(message.properties.content_type(), &Some("application/json".into()));
        assert_eq!(message.properties.delivery_mode(), &Some(2));
        let headers = message.properties.headers().as_ref().unwrap().inner();
        let attribute = |name: &str| headers[&*format!("cloudEvents_{name}")].as_long_string().unwrap().to_string();
        orders.insert(billed_order(attribute, &message.data));
    }
    assert_eq!(orders, [1, 2, 3, 4].into());
    assert_eq!(shop.dead_letter().await, order(99).as_bytes());
}

#[tokio::test]
async fn what_an_old_replica_got_from_a_new_source_is_handled_by_the_new_one() {
    let (database, exchange) = (TestDatabase::throwaway().await.unwrap(), namespace());
    let build = async |pipeline: PipelineBuilder| {
        let rabbit = RabbitMq::new(SHARED.url()).exchange(&exchange).source_exchange("#", "amq.fanout");
        let builder = Relayer::builder().context::<ShopDb>(database.pool().clone()).migrate().transport(rabbit);
        builder.pipeline(pipeline.order(Order::ByKey).retry(RetryPolicy::new().attempts(1))).build().await.unwrap()
    };
    let new = build(importing().source("#")).await;
    let plain = plain_channel().await;
    for (exchange, key, number) in [(&*exchange, LEGACY, 1), ("amq.fanout", "", 2), ("amq.fanout", LEGACY, 3)] {
        let body = order(number);
        let sent =
            plain.basic_publish(exchange.into(), key.into(), Default::default(), body.as_bytes(), Default::default());
        sent.await.unwrap().await.unwrap();
    }
    let (admin, all) = (new.admin::<ShopDb>().unwrap(), DeadLetterFilter::all());
    let letters = async || admin.dead_letters(&all, Page::first(10)).await.unwrap().len();
    let imported = async || {
        let count = sqlx::query_scalar::<_, i64>("select count(*) from relayer.inbox where consumer = 'import'");
        count.fetch_one(database.pool()).await.unwrap()
    };

    let old = build(importing()).await;
    let gives_up =
        eventually("the old replica gives up on two", async || (letters().await, imported().await) == (2, 1));
    old.run_until(gives_up).await.unwrap();
    let only_in_line = "create function has_turn() returns boolean language sql as
        $$ select exists (select from relayer.messages where state = 'head' and key in ('2', '3')) $$;
        alter table relayer.inbox add check (has_turn()) not valid";
    sqlx::raw_sql(only_in_line).execute(database.pool()).await.unwrap();
    assert_eq!(admin.replay(&all).await.unwrap(), 2);
    new.run_until(eventually("the new replica handles them", async || imported().await == 3)).await.unwrap();
    assert_eq!(letters().await, 0);
}

#[tokio::test]
async fn each_return_is_matched_to_its_own_message() {
    let rabbit = transport(&SHARED);
    rabbit.subscribe(&subscription("a", &[PLACED])).await.unwrap();
    // Each pair shares an id.
    let pair = |id| [envelope(PLACED, 1).with_id(id), envelope(BILLED, 1).with_id(id)];
    let batch: Vec<_> = (0..200).flat_map(pair).collect();
    let batch: Vec<_> = batch.iter().collect();
    let expected: Vec<_> = (0..200).flat_map(|_| [Ok(()), Err(PublishError::NoSubscriber)]).collect();
    let (first, second) = tokio::join!(rabbit.publish(&batch), rabbit.publish(&batch));
    assert_eq!((first, second), (expected.clone(), expected));
}

#[tokio::test]
async fn a_bad_message_is_refused_alone_and_panics_nothing() {
    let rabbit = transport(&STRICT);
    rabbit.subscribe(&subscription("a", &[PLACED])).await.unwrap();
    let (good, long) = (envelope(PLACED, 1), "x".repeat(256));
    let bad = [
        good.clone().with_header(&long, "x"),
        good.clone().with_header("content-type", &long),
        good.clone().with_header("big", "x".repeat(140_000)),
        good.clone().with_id(&long),
        envelope(&long, 1),
        // Only the server knows this limit.
        envelope(PLACED, "x".repeat(5000)),
    ];
    for bad in &bad {
        let results = rabbit.publish(&[&good, bad, &good]).await;
        assert!(matches!(results[..], [Ok(()), Err(PublishError::Refused(_)), Ok(())]), "{results:?}");
    }
    assert!(rabbit.subscribe(&subscription(&long, &[PLACED])).await.is_err());
}

#[tokio::test]
async fn a_message_survives_more_than_twenty_deliveries() {
    let (rabbit, subscription) = (transport(&SHARED), subscription("a", &[PLACED]));
    rabbit.subscribe(&subscription).await.unwrap();
    publish(&rabbit, PLACED, [1]).await;
    for delivery in 0..25 {
        let receiver = rabbit.receiver(&subscription).await.unwrap();
        assert_eq!(take(&*receiver, 1).await[0].redelivered, delivery > 0);
        receiver.close().await;
    }
}

#[tokio::test]
async fn a_delivery_held_past_the_consumer_timeout_comes_again() {
    let (rabbit, subscription) = (transport(&STRICT), subscription("a", &[PLACED]));
    let stuck = open(&rabbit, &subscription).await;
    publish(&rabbit, PLACED, [1]).await;
    let held = take(&*stuck, 1).await;
    assert!(timeout(DEADLINE, stuck.receive(&Demand::new(1, 1))).await.unwrap().is_err());
    stuck.close().await;
    assert!(stuck.settle(&tags(&held), &[]).await.is_err());
    assert!(take(&*open(&rabbit, &subscription).await, 1).await[0].redelivered);
}

#[tokio::test]
async fn the_window_changes_without_giving_deliveries_back() {
    let (rabbit, subscription) = (transport(&SHARED), subscription("a", &[PLACED]));
    let (first, second) = (open(&rabbit, &subscription).await, open(&rabbit, &subscription).await);
    publish(&rabbit, PLACED, 0..100).await;
    let mut held = take(&*first, 2).await;
    held.extend(take(&*first, 20).await);
    let others = take(&*second, 50).await;
    assert!(held.iter().chain(&others).all(|delivery| !delivery.redelivered));
    assert_eq!(BTreeSet::from_iter([numbers(&held), numbers(&others)].concat()).len(), 72);
    first.settle(&tags(&held), &[]).await.unwrap();
}

#[tokio::test]
async fn an_ordered_reader_gets_nothing_past_what_a_silent_one_holds() {
    let (proxy, exchange) = (Proxy::start(SHARED.port()).unwrap(), namespace());
    let [far, near] = [SHARED.url_at(proxy.port()), SHARED.url()].map(|url| RabbitMq::new(url).exchange(&exchange));
    let mut subscription = subscription("a", &[PLACED]);
    subscription.ordered = true;
    let silent = open(&far, &subscription).await;
    for number in 0..60 {
        publish(&near, PLACED, [number]).await;
    }
    take(&*silent, 1).await;
    proxy.silence_all();

    let (heir, mut seen) = (open(&near, &subscription).await, Vec::new());
    while seen.len() < 60 {
        let next = take(&*heir, 1).await;
        heir.settle(&tags(&next), &[]).await.unwrap();
        seen.extend(numbers(&next));
    }
    assert_eq!(seen, Vec::from_iter(0..60));
    eventually("the silent one notices", async || silent.keep_alive(&[]).await.is_err()).await;
}

#[tokio::test]
async fn an_existing_queue_is_used_unless_it_cannot_keep_order() {
    let queue = declare_classic_queue(&plain_channel().await).await;
    let (rabbit, mut subscription) = (transport(&SHARED).queue("a", queue), subscription("a", &[PLACED]));
    let receiver = open(&rabbit, &subscription).await;
    publish(&rabbit, PLACED, [1]).await;
    assert_eq!(numbers(&take(&*receiver, 1).await), [1]);

    subscription.ordered = true;
    let refusal = rabbit.subscribe(&subscription).await.unwrap_err().to_string();
    assert!(refusal.contains("needs a single active reader"), "{refusal}");
}

#[tokio::test]
async fn consuming_goes_on_while_an_alarm_blocks_publishers() {
    let server = Server::start_with(&["disk_free_limit.absolute = 1000000GB"]).unwrap();
    let (rabbit, subscription) = (transport(&server), subscription("a", &[PLACED]));
    rabbit.subscribe(&subscription).await.unwrap();
    eventually("publishing reports the alarm", async || {
        let results = timeout(Duration::from_millis(200), rabbit.publish(&[&envelope(PLACED, 1)])).await;
        matches!(results.as_deref(), Ok([Err(PublishError::Unavailable(cause))]) if cause.contains("blocks publishers"))
    })
    .await;
    timeout(DEADLINE, open(&rabbit, &subscription)).await.unwrap().keep_alive(&[]).await.unwrap();
}

#[tokio::test]
async fn a_password_is_never_shown() {
    for password in ["s3cret", "s3cret/@"] {
        let url = format!("amqp://relayer:{password}@127.0.0.1:{}", SHARED.port());
        let shown = connection_error(RabbitMq::new(url)).await;
        assert!(!shown.contains("s3cret"), "{shown}");
    }
}

#[tokio::test]
async fn a_failure_to_connect_names_the_address_unless_it_may_be_a_password() {
    let address = format!("127.0.0.1:{}", SHARED.port());
    let shown = connection_error(RabbitMq::new(format!("amqp://relayer:wrong@{address}"))).await;
    assert!(shown.contains(&format!("cannot connect to {address}: ")), "{shown}");
    let shown = connection_error(RabbitMq::new(format!("amqp://relayer:wrong@{address}#rest@{address}"))).await;
    assert!(shown.contains("percent-encode") && !shown.contains(&address), "{shown}");
}
