//! What arrives, and how often.

use std::time::Duration;

use uuid::Uuid;

use super::Harness;
use super::scene::{eventually, play};
use super::workload::{Blob, Db, Job, Report, Script, UnguardedDb, recorder};
use crate::{RetryPolicy, SendOptions};

/// Consumers get every message of their types, and none of another.
pub fn each_consumer_gets_its_own_copy<H: Harness>() {
    play::<H>(async |scene| {
        let both = [recorder::<Job, Db, 0>(), recorder::<Report, Db, 0>()];
        let consumers = both.into_iter().chain([recorder::<Job, Db, 1>(), recorder::<Blob, Db, 2>()]);
        let consumers = consumers.map(|consumer| consumer.retry(RetryPolicy::new().attempts(1)));
        let replica = scene.replica(Script::new(1), consumers).await.run();
        scene.send([Blob(vec![0; 7])]).await;
        scene.expect(2, [7]).await;
        scene.send((0..50).map(Job)).await;
        scene.send((50..60).map(Report)).await;

        scene.expect(0, 0..60).await;
        scene.expect(1, 0..50).await;
        replica.stop().await;
        scene.expect(2, [7]).await;
        assert_eq!(scene.dead_letters().await.len(), 0);
    });
}

/// Each message goes to one replica, and every replica gets some.
pub fn replicas_share_the_work<H: Harness>() {
    play::<H>(async |scene| {
        let mut replicas = Vec::new();
        for number in [1, 2] {
            let script = Script { pause: Duration::from_millis(5), ..Script::new(number) };
            replicas.push(scene.replica(script, [recorder::<Job, Db, 0>().concurrency(2)]).await);
        }
        let replicas: Vec<_> = replicas.into_iter().map(|replica| replica.run()).collect();
        let mut sent = 0;
        eventually("both replicas have worked", async || {
            scene.send((sent..sent + 100).map(Job)).await;
            sent += 100;
            scene.expect(0, 0..sent).await;
            replicas.iter().all(|replica| replica.script.started() > 0)
        })
        .await;
    });
}

/// Also shows that the broker does not take two messages with one id for duplicates.
pub fn bytes_headers_and_ids_arrive_unchanged<H: Harness>() {
    play::<H>(async |scene| {
        let replica = scene.replica(Script::new(1), [recorder::<Blob, Db, 0>(), recorder::<Job, Db, 1>()]).await.run();
        let headers = [("Tenant", "é: 100% \"x\""), ("ce-subject", " é 100% \"x\" "), ("empty", "")];
        let bodies = [Vec::new(), (0..=255).cycle().take(200_000).collect()];
        let ids = [Uuid::now_v7(), Uuid::now_v7()];
        for (body, id) in bodies.iter().zip(ids) {
            let options = headers.iter().fold(SendOptions::new().id(id), |options, (n, v)| options.header(*n, *v));
            scene.send_with(&Blob(body.clone()), options).await;
        }
        scene.expect(0, [0, 200_000]).await;
        scene.send_with(&Job(1), SendOptions::new().id(ids[0])).await;
        scene.expect(1, [1]).await;

        let deliveries = replica.script.deliveries.lock();
        for (body, id) in bodies.iter().zip(ids) {
            let delivery = deliveries.iter().find(|delivery| delivery.id() == id).expect("the id is unchanged");
            assert!(delivery.body() == body, "the body changed");
            assert_eq!(delivery.key(), Some(Blob::KEY));
            assert_eq!(delivery.header("content-type"), Some("application/octet-stream"));
            for (name, value) in headers {
                assert_eq!(delivery.header(name), Some(value), "the header `{name}`");
            }
        }
    });
}

/// One just below the limit arrives.
pub fn an_oversized_message_is_refused_when_it_is_sent<H: Harness>() {
    play::<H>(async |scene| {
        let _replica = scene.replica(Script::new(1), [recorder::<Blob, Db, 0>()]).await.run();
        let mut tx = scene.sender.begin::<Db>().await.expect("a transaction");
        let refusal = tx.send(&Blob(vec![1; H::MAX_MESSAGE_BYTES + 1])).expect_err("it is too large");
        let refusal = crate::text::describe(&refusal);
        assert!(refusal.contains(&H::MAX_MESSAGE_BYTES.to_string()), "the limit is not named: {refusal}");

        let largest = H::MAX_MESSAGE_BYTES - 4096;
        tx.send(&Blob(vec![1; largest])).expect("it fits");
        tx.commit().await.expect("the commit");
        scene.expect(0, [largest as i32]).await;
    });
}

/// Attempts are counted across durable redeliveries.
pub fn a_failing_message_is_redelivered_and_then_dead_lettered_alone<H: Harness>() {
    play::<H>(async |scene| {
        let script = Script { fails: |number, attempt| number == 7 || number == 8 && attempt < 3, ..Script::new(1) };
        let retry = RetryPolicy::new().attempts(4).quick(1).delay(Duration::from_millis(10));
        let replica = scene.replica(script, [recorder::<Job, Db, 0>().retry(retry)]).await.run();
        scene.send((0..60).map(Job)).await;

        scene.expect(0, (0..60).filter(|number| *number != 7)).await;
        eventually("there is a dead letter", async || !scene.dead_letters().await.is_empty()).await;
        replica.stop().await;
        let attempts: Vec<u32> = scene.dead_letters().await.iter().map(|letter| letter.attempts).collect();
        assert_eq!(attempts, [4]);
    });
}

/// So do the deliveries that wait behind it.
pub fn a_slow_handler_keeps_its_delivery<H: Harness>() {
    play::<H>(async |scene| {
        let consumer = || recorder::<Job, UnguardedDb, 0>().concurrency(2);
        let replica = scene.replica(Script::gated(1), [consumer()]).await.run();
        scene.send((0..6).map(Job)).await;
        eventually("a handler runs", async || replica.script.started() > 0).await;
        tokio::time::sleep(H::LEASE * 5 / 2).await;
        replica.script.gate.send_replace(true);
        scene.expect(0, 0..6).await;

        // Second copies would be ahead of these.
        scene.send((6..20).map(Job)).await;
        scene.expect(0, 0..20).await;
        let script = replica.script.clone();
        replica.stop().await;
        assert_eq!(script.started(), 20);
    });
}
