//! Sizes, and what `send` refuses.

use relayer_runtime::{Limits, Raw};

use crate::support::*;

#[derive(Message)]
#[message(name = "blobs.stored", codec = Raw)]
struct Blob(Vec<u8>);

impl AsRef<[u8]> for Blob {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}

#[consumer(name = "blobs", context = Db, concurrency = 8)]
async fn measure(blob: Blob, tx: &mut Tx<Db>, probe: State<Probe>) -> Result<()> {
    probe.note("running");
    probe.until("go").await;
    Ok(write(tx, blob.0.len() as i32).await?)
}

const MIB: usize = 1024 * 1024;

#[tokio::test]
async fn send_refuses_what_is_past_a_limit_and_the_rest_of_the_transaction_commits() {
    let world = World::new().await;
    world.probe.note("go");
    let app = start(world.app().consumer::<measure>().limits(Limits::new().sends(17 * MIB))).await;
    let mut tx = app.begin::<Db>().await.unwrap();
    assert_says(tx.send(&Blob(vec![0; 16 * MIB + 1])).unwrap_err(), &["blobs.stored", "the body", "16777216"]);
    assert_says(tx.send(&step("k".repeat(513), 0)).unwrap_err(), &["the key", "512"]);
    assert_says(tx.send(&step("a\0", 0)).unwrap_err(), &["NUL"]);
    let refused = [
        (SendOptions::new().header("big", "x".repeat(64 * 1024)), "the headers"),
        (SendOptions::new().header("two words", "x"), "not a header name"),
        (SendOptions::new().header("CE-ID", "x"), "reserved"),
        (SendOptions::new().header("note", "a\r\nb: c"), "control character"),
        (SendOptions::new().id(Uuid::new_v4()), "version 7"),
    ];
    for (options, reason) in refused {
        assert_says(tx.send_with(&Placed(1), options).unwrap_err(), &[reason]);
    }
    tx.send(&Blob(vec![0; 16 * MIB])).unwrap();
    assert_says(tx.send(&Blob(vec![0; MIB])).unwrap_err(), &["one transaction may send at most"]);
    tx.commit().await.unwrap();
    world.until_count("relayer.messages", 0).await;
    assert_eq!(world.effects().await, [16 * MIB as i32]);
}

#[tokio::test]
async fn an_incoming_message_past_a_limit_is_dead_lettered_whole() {
    let world = World::new().await;
    let app = start(world.app().consumer::<measure>().limits(Limits::new().body(10).headers(100))).await;
    world.enqueue("blobs", Envelope::encode(&Blob(vec![7; 11])).unwrap()).await;
    world.drained().await;
    world.enqueue("blobs", Envelope::encode(&Blob(vec![7])).unwrap().with_header("big", "x".repeat(100))).await;
    world.drained().await;
    let letters = dead_letters(&app).await;
    assert_says(&letters[0].cause, &["the body", "limit is 10"]);
    assert_says(&letters[1].cause, &["the headers", "limit is 100"]);
    assert_eq!(world.count("relayer.dead_letters where length(body) = 11").await, 1);
}

#[tokio::test]
async fn prefetch_is_bounded_in_bytes_and_follows_the_handlers_pace() {
    for (size, held) in [(MIB, 3), (10, 8)] {
        let world = World::new().await;
        let app =
            start(world.app().consumer::<measure>().tuning(brisk().prefetch_bytes(3 * MIB).lease(millis(900)))).await;
        send(&app, (0..12).map(|_| Blob(vec![0; size]))).await;
        world.probe.until_times("running", held).await;
        // By the first renewal, the reader has had every chance to take more.
        world.execute("create table first as select max(due_at) as due_at from relayer.messages").await;
        world.until_count("relayer.messages where due_at > (table first)", held as i64).await;
        assert_eq!(world.count("relayer.messages where lease is not null").await, held as i64);
        world.probe.note("go");
        world.drained().await;
    }
}
