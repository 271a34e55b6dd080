use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use async_nats::jetstream::consumer::pull;
use async_nats::jetstream::{self, stream};
use async_nats::{HeaderMap, connect};
use futures_util::StreamExt;
use relayer_runtime::conformance::{Harness, Setup};
use relayer_runtime::transport::{Demand, Nats, PublishError, Transport};
use relayer_runtime::{RelayerBuilder, conformance_tests};
use relayer_servers::{Nats as Server, Proxy};
use relayer_tests::{DEADLINE, eventually};
use tokio::time::timeout;
use uuid::Uuid;

use crate::support::*;

/// How long to wait for an answer that a crash may have swallowed.
const PATIENCE: Duration = Duration::from_secs(1);

static SHARED: LazyLock<Arc<Server>> = LazyLock::new(|| Arc::new(Server::start().unwrap()));

struct Broker {
    server: Arc<Server>,
    prefix: String,
}

impl Harness for Broker {
    const MAX_MESSAGE_BYTES: usize = 1024 * 1024;

    fn start(setup: &Setup) -> Self {
        let server = if setup.crashes_broker { Arc::new(Server::start().unwrap()) } else { SHARED.clone() };
        Self { server, prefix: setup.namespace.clone() }
    }

    fn configure(&self, builder: RelayerBuilder) -> RelayerBuilder {
        builder.transport(Nats::new(self.server.url()).prefix(&self.prefix))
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

fn transport() -> Nats {
    Nats::new(SHARED.url()).prefix(namespace())
}

async fn has_acknowledged(stream: &stream::Stream, seq: u64) -> bool {
    stream.consumers().any(async |consumer| consumer.unwrap().ack_floor.stream_sequence == seq).await
}

/// Publishes a header block that no client library would.
fn publish_raw(server: &Server, subject: &str, headers: &[u8], body: &str) {
    let mut socket = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
    let start = format!("HPUB {subject} {} {}\r\n", headers.len(), headers.len() + body.len());
    let connect = b"CONNECT {\"headers\":true,\"verbose\":false}\r\n";
    socket.write_all(&[connect, start.as_bytes(), headers, body.as_bytes(), b"\r\nPING\r\n"].concat()).unwrap();
    assert!(BufReader::new(socket).lines().any(|line| line.unwrap() == "PONG"));
}

#[tokio::test]
async fn a_plain_client_publishes_and_reads() {
    let server = Server::start().unwrap();
    let shop = Shop::open(Nats::new(server.url())).await;
    let plain = jetstream::new(connect(server.url()).await.unwrap());
    let config = pull::Config {
        durable_name: Some("plain".into()),
        filter_subject: format!("relayer.{BILLED}"),
        ..Default::default()
    };
    let mut billed = plain.create_consumer_on_stream(config, "relayer").await.unwrap().messages().await.unwrap();

    let (placed, id) = (format!("relayer.{PLACED}"), || Uuid::now_v7().to_string());
    let send = async |subject: &str, pairs: &[(&str, &str)], body: String| {
        let mut headers = HeaderMap::new();
        pairs.iter().for_each(|(name, value)| headers.insert(*name, *value));
        plain.publish_with_headers(subject.to_owned(), headers, body.into()).await.unwrap().await.unwrap();
    };
    send(&placed, &[("Ce-Specversion", "1.0"), ("CE-ID", &id()), ("ce-Type", PLACED)], order(1)).await;
    send(&placed, &[("Content-Type", "application/cloudevents+json")], structured_order(2)).await;
    send(&placed, &[("Nats-Msg-Id", &id())], order(3)).await;
    send(&placed, &[], order(99)).await;
    send(LEGACY, &[], order(4)).await;

    let mut orders = BTreeSet::new();
    while orders.len() < 4 {
        let message = timeout(DEADLINE, billed.next()).await.unwrap().unwrap().unwrap();
        let headers = message.headers.as_ref().unwrap();
        assert_eq!(headers.get("ce-datacontenttype").unwrap().as_str(), "application/json");
        orders.insert(billed_order(|name| headers.get(format!("ce-{name}")).unwrap().to_string(), &message.payload));
    }
    assert_eq!(orders, [1, 2, 3, 4].into());
    assert_eq!(shop.dead_letter().await, order(99).as_bytes());
}

#[tokio::test]
async fn a_header_or_subject_that_the_client_cannot_parse_holds_nothing_up() {
    let placed = format!("relayer.{PLACED}");
    let cases: [(&str, &[u8]); 3] = [
        (&placed, b"NATS/1.0\r\nname: caf\xe9\r\n\r\n"),
        (&placed, b"NATS/1.0 200\tx\r\n\r\n"),
        ("cities.new\u{a0}york", b"NATS/1.0\r\na: b\r\n\r\n"),
    ];
    let cases = cases.map(async |(subject, headers)| {
        let server = Server::start().unwrap();
        let shop = Shop::open_with(Nats::new(server.url()), importing().source("cities.*")).await;
        publish_raw(&server, subject, headers, "bad");
        assert_eq!(shop.dead_letter().await, b"bad");

        let plain = jetstream::new(connect(server.url()).await.unwrap());
        let stream = plain.get_stream(plain.stream_by_subject(subject).await.unwrap()).await.unwrap();
        eventually("it is acknowledged", async || has_acknowledged(&stream, 1).await).await;
    });
    futures_util::future::join_all(cases).await;
}

#[tokio::test]
async fn a_bad_message_is_refused_alone_and_panics_nothing() {
    let nats = transport();
    nats.subscribe(&subscription("a", &[PLACED])).await.unwrap();
    let good = envelope(PLACED, 1);
    let bad = [
        good.clone().with_header("bad name:", "x"),
        good.clone().with_header("Nats-Rollup", "all"),
        good.clone().with_header("big", "x".repeat(70_000)),
        envelope("two words", 1),
        envelope(PLACED, "x".repeat(1 << 20)),
    ];
    for bad in &bad {
        let results = nats.publish(&[bad, &good]).await;
        assert!(matches!(results[..], [Err(PublishError::Refused(_)), Ok(())]), "{results:?}");
    }
}

#[tokio::test]
async fn a_consumer_that_another_process_deleted_is_no_subscriber() {
    let prefix = namespace();
    let [sender, operator] = [(); 2].map(|()| Nats::new(SHARED.url()).prefix(&prefix));
    let subscription = subscription("a", &[PLACED]);
    let receiver = open(&operator, &subscription).await;
    publish(&sender, PLACED, [1]).await;
    take(&*receiver, 1).await;

    operator.unsubscribe(&subscription).await.unwrap();
    assert_eq!(sender.publish(&[&envelope(PLACED, 2)]).await, [Err(PublishError::NoSubscriber)]);
    assert!(timeout(DEADLINE, receiver.receive(&Demand::new(1, 1))).await.unwrap().is_err());
}

#[tokio::test]
async fn a_consumer_of_the_subjects_below_a_type_is_not_its_subscriber() {
    let prefix = namespace();
    let nats = Nats::new(SHARED.url()).prefix(&prefix);
    nats.connect().await.unwrap();
    let (durable_name, filter_subject) = (Some("plain".into()), format!("{prefix}.orders.>"));
    let config = pull::Config { durable_name, filter_subject, ..Default::default() };
    jetstream::new(connect(SHARED.url()).await.unwrap()).create_consumer_on_stream(config, &prefix).await.unwrap();
    let results = nats.publish(&[&envelope("orders", 1), &envelope(PLACED, 2), &envelope("orders.a.b", 3)]).await;
    assert_eq!(results, [Err(PublishError::NoSubscriber), Ok(()), Ok(())]);
}

#[tokio::test]
async fn an_interest_stream_is_read_only_from_2_10_on() {
    let (name, client) = (namespace(), connect(SHARED.url()).await.unwrap());
    let (subjects, retention) = (vec![format!("{name}.>")], stream::RetentionPolicy::Interest);
    let config = stream::Config { name: name.clone(), subjects, retention, ..Default::default() };
    jetstream::new(client.clone()).create_stream(config).await.unwrap();

    let (of_types, mut of_source) = (subscription("a", &[PLACED]), subscription("b", &[PLACED]));
    of_source.sources.push(format!("{name}.legacy"));
    for (nats, subscription) in [(transport().prefix(&name), of_types), (transport(), of_source)] {
        match nats.subscribe(&subscription).await {
            Ok(()) => assert!(client.is_server_compatible(2, 10, 0)),
            Err(refusal) => {
                assert!(!client.is_server_compatible(2, 10, 0));
                assert!(refusal.to_string().contains("has interest retention"), "{refusal}");
            }
        }
    }
}

#[tokio::test]
async fn only_what_is_asked_for_is_fetched() {
    let (nats, subscription) = (transport(), subscription("a", &[PLACED]));
    let (first, second) = (open(&nats, &subscription).await, open(&nats, &subscription).await);
    publish(&nats, PLACED, 0..10).await;
    assert_eq!(numbers(&take(&*first, 2).await), [0, 1]);
    let rest = take(&*second, 8).await;
    assert_eq!(numbers(&rest), Vec::from_iter(2..10));
    assert!(rest.iter().all(|delivery| !delivery.redelivered));
}

#[tokio::test]
async fn an_ordered_reader_gets_nothing_past_what_a_silent_one_holds() {
    let (nats, mut subscription) = (transport(), subscription("a", &[PLACED]));
    subscription.ordered = true;
    let (silent, heir) = (open(&nats, &subscription).await, open(&nats, &subscription).await);
    publish(&nats, PLACED, 0..3).await;
    take(&*silent, 1).await;
    for number in 0..3 {
        let next = take(&*heir, 1).await;
        assert_eq!((numbers(&next), next[0].redelivered), (vec![number], number == 0));
        heir.settle(&tags(&next), &[]).await.unwrap();
    }
}

#[tokio::test]
async fn messages_still_arrive_after_a_crash_with_everything_acknowledged() {
    let server = Server::start().unwrap();
    let (nats, subscription) = (Nats::new(server.url()), subscription("a", &[PLACED]));
    let receiver = open(&nats, &subscription).await;
    publish(&nats, PLACED, 0..50).await;
    receiver.settle(&tags(&take(&*receiver, 50).await), &[]).await.unwrap();
    let stream = jetstream::new(connect(server.url()).await.unwrap()).get_stream("relayer").await.unwrap();
    eventually("all are acknowledged", async || has_acknowledged(&stream, 50).await).await;

    server.crash().unwrap();
    server.resume().unwrap();
    eventually("it is connected again", async || nats.subscribe(&subscription).await.is_ok()).await;
    publish(&nats, PLACED, [50]).await;
    let receiver = open(&nats, &subscription).await;
    eventually("the new message arrives", async || numbers(&take(&*receiver, 1).await) == [50]).await;
}

#[tokio::test]
async fn every_confirmed_message_survives_crashes_in_the_midst_of_traffic() {
    let server = Server::start().unwrap();
    let (nats, subscription) = (Nats::new(server.url()), subscription("a", &[PLACED]));
    nats.subscribe(&subscription).await.unwrap();
    let (confirmed, seen) = (RefCell::new(BTreeSet::new()), RefCell::new(BTreeSet::new()));
    let publishing = async {
        for start in (0_u32..).step_by(20) {
            let batch: Vec<_> = (start..start + 20).map(|number| envelope(PLACED, number)).collect();
            let results = timeout(PATIENCE, nats.publish(&batch.iter().collect::<Vec<_>>())).await.unwrap_or_default();
            confirmed.borrow_mut().extend((start..).zip(results).filter_map(|(n, result)| result.is_ok().then_some(n)));
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    let crashing = async {
        for _ in 0..5 {
            let before = seen.borrow().len();
            eventually("traffic flows", async || seen.borrow().len() > before + 200).await;
            server.crash().unwrap();
            server.resume().unwrap();
        }
    };
    let checking = async {
        tokio::select! { () = publishing => {}, () = crashing => {} }
        eventually("all have arrived", async || confirmed.borrow().is_subset(&seen.borrow())).await;
    };
    let reading = async {
        loop {
            if let Ok(Ok(receiver)) = timeout(2 * PATIENCE, nats.receiver(&subscription)).await {
                while let Ok(deliveries) = receiver.receive(&Demand::new(50, usize::MAX)).await {
                    seen.borrow_mut().extend(numbers(&deliveries));
                    let _ = receiver.settle(&tags(&deliveries), &[]).await;
                }
                receiver.close().await;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! { () = checking => {}, () = reading => {} }
}

#[tokio::test]
async fn a_silent_connection_is_noticed_and_replaced() {
    let proxy = Proxy::start(SHARED.port()).unwrap();
    let options = async_nats::ConnectOptions::new().ping_interval(Duration::from_millis(500));
    let nats = Nats::with_options(SHARED.url_at(proxy.port()), options).prefix(namespace());
    let subscription = subscription("a", &[PLACED]);
    let receiver = open(&nats, &subscription).await;
    proxy.silence_all();
    assert!(timeout(DEADLINE, receiver.receive(&Demand::new(1, 1))).await.unwrap().is_err());
    eventually("it publishes again", async || nats.publish(&[&envelope(PLACED, 1)]).await == [Ok(())]).await;
}

#[tokio::test]
async fn an_existing_stream_is_used_as_it_is() {
    let (name, prefix, client) = (namespace(), namespace(), connect(SHARED.url()).await.unwrap());
    let config = stream::Config { name: name.clone(), subjects: vec![format!("{prefix}.>")], ..Default::default() };
    let stream = jetstream::new(client.clone()).create_stream(config).await.unwrap();

    let nats = Nats::from_client(client.clone()).stream(&name).prefix(&prefix);
    let receiver = open(&nats, &subscription("a", &[PLACED])).await;
    publish(&nats, PLACED, [1]).await;
    assert_eq!(numbers(&take(&*receiver, 1).await), [1]);
    assert_eq!(stream.get_info().await.unwrap().config, stream.cached_info().config);

    let refusal = connection_error(Nats::from_client(client).stream(&name)).await;
    assert!(refusal.contains("does not take the subjects `relayer.>`"), "{refusal}");
}

#[tokio::test]
async fn a_password_in_the_url_is_used_and_never_shown() {
    let server = Server::start_with(&["authorization { user: app, password: \"s3cret/@\" }"]).unwrap();
    let url = |password: &str| format!("nats://app:{password}@127.0.0.1:{}", server.port());
    Nats::new(url("s3cret%2F%40")).connect().await.unwrap();
    for password in ["s3cret", "s3cret/@"] {
        let shown = connection_error(Nats::new(url(password))).await;
        assert!(!shown.contains("s3cret"), "{shown}");
    }
}

#[tokio::test]
async fn a_failure_to_connect_names_the_address_unless_it_may_be_a_password() {
    let server = Server::start_with(&["authorization { token: right }"]).unwrap();
    let address = format!("127.0.0.1:{}", server.port());
    let shown = connection_error(Nats::new(format!("nats://app:s3cret@{address}"))).await;
    assert!(shown.contains(&format!("cannot connect to {address}: ")) && !shown.contains("s3cret"), "{shown}");
    let shown = connection_error(Nats::new(format!("nats://{address},rest@{address}"))).await;
    assert!(!shown.contains(&address), "{shown}");
}

#[tokio::test]
async fn a_type_that_is_added_later_does_not_wait_for_a_request_to_expire() {
    let (nats, mut both) = (transport(), subscription("a", &[PLACED, BILLED]));
    both.lease = DEADLINE;
    nats.subscribe(&subscription("a", &[PLACED])).await.unwrap();
    let receiver = open(&nats, &both).await;
    // At one expiry of 5 s each, these would take twice the deadline.
    let one_by_one = async {
        for number in 0..25 {
            publish(&nats, BILLED, [number]).await;
            assert_eq!(numbers(&receiver.receive(&Demand::new(100, usize::MAX)).await.unwrap()), [number]);
        }
    };
    timeout(DEADLINE, one_by_one).await.unwrap();
}

/// Forwards one connection to the shared server. Its replies wait while the gate is locked.
fn gated_link(gate: Arc<tokio::sync::Mutex<()>>) -> u16 {
    let listener = TcpListener::bind(("127.0.0.1", 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || -> io::Result<()> {
        let (mut client, mut server) = (listener.accept()?.0, TcpStream::connect(("127.0.0.1", SHARED.port()))?);
        let (mut requests, mut to_server) = (client.try_clone()?, server.try_clone()?);
        thread::spawn(move || io::copy(&mut requests, &mut to_server));
        let mut buffer = [0; 4096];
        while let length @ 1.. = server.read(&mut buffer)? {
            drop(gate.blocking_lock());
            client.write_all(&buffer[..length])?;
        }
        Ok(())
    });
    port
}

#[tokio::test]
async fn a_stop_releases_the_messages_that_are_on_their_way() {
    let (prefix, gate, mut subscription) = (namespace(), Arc::default(), subscription("a", &[PLACED]));
    subscription.lease = 10 * DEADLINE;
    let client = connect(SHARED.url_at(gated_link(Arc::clone(&gate)))).await.unwrap();
    let leaving = open(&Nats::from_client(client.clone()).prefix(&prefix), &subscription).await;
    let (direct, demand) = (Nats::new(SHARED.url()).prefix(&prefix), Demand::new(10, usize::MAX));
    publish(&direct, PLACED, [0]).await;
    leaving.settle(&tags(&leaving.receive(&demand).await.unwrap()), &[]).await.unwrap();

    let held = gate.lock().await;
    publish(&direct, PLACED, 1..4).await;
    let stream = jetstream::new(connect(SHARED.url()).await.unwrap()).get_stream(&prefix).await.unwrap();
    eventually("they are sent", async || stream.consumer_info("a").await.unwrap().delivered.stream_sequence == 4).await;
    demand.stop.cancel();
    let (last, ()) = tokio::join!(biased; leaving.receive(&demand), async {
        // The client goes on working for others before the messages reach it.
        for _ in 0..3 {
            client.flush().await.unwrap();
        }
        drop(held);
    });
    assert!(last.unwrap().is_empty());
    leaving.close().await;
    let mut released = numbers(&take(&*open(&direct, &subscription).await, 3).await);
    released.sort_unstable();
    assert_eq!(released, [1, 2, 3]);
}

#[tokio::test]
async fn the_stream_drops_only_what_every_consumer_has_acknowledged() {
    let prefix = namespace();
    let nats = Nats::new(SHARED.url()).prefix(&prefix);
    let (quick, slow) = (subscription("quick", &[PLACED]), subscription("slow", &[PLACED]));
    for subscription in [&quick, &slow, &subscription("idle", &[BILLED])] {
        nats.subscribe(subscription).await.unwrap();
    }
    let batch: Vec<_> = (1..=10).map(|number| envelope(PLACED, number)).collect();
    assert!(nats.publish(&batch.iter().collect::<Vec<_>>()).await.iter().all(Result::is_ok));
    let acknowledge = async |subscription, count: usize| {
        let (receiver, mut taken) = (nats.receiver(subscription).await.unwrap(), Vec::new());
        while taken.len() < count {
            taken.extend(receiver.receive(&Demand::new(count - taken.len(), usize::MAX)).await.unwrap());
        }
        receiver.settle(&tags(&taken), &[]).await.unwrap();
        receiver
    };
    acknowledge(&slow, 4).await.close().await;
    let running = acknowledge(&quick, 10).await;

    let plain = jetstream::new(connect(SHARED.url()).await.unwrap());
    let left = async || plain.get_stream(&prefix).await.unwrap().cached_info().state.messages;
    let demand = Demand::new(1, usize::MAX);
    tokio::select! {
        received = running.receive(&demand) => panic!("{received:?}"),
        () = eventually("the stream shrinks", async || left().await <= 6) => assert_eq!(left().await, 6),
    }
}
