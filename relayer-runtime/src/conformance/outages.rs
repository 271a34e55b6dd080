//! Replicas and brokers that stop.

use std::time::Duration;

use super::Harness;
use super::scene::{DEADLINE, Scene, eventually, play, play_with};
use super::workload::{Credited, Db, Debited, Job, Script, recorder};
use crate::{Order, PipelineBuilder, RetryPolicy};

const ACCOUNTS: i32 = 5;

/// Both those that it was handling and those that it had only fetched.
pub fn the_deliveries_of_a_killed_replica_come_again<H: Harness>() {
    play::<H>(async |scene| {
        let doomed = scene.replica(Script::new(1), [recorder::<Job, Db, 0>()]).await.run();
        scene.send((0..40).map(Job)).await;
        scene.expect(0, 0..40).await;
        doomed.script.gate.send_replace(false);
        let started = doomed.script.started();
        scene.send((40..80).map(Job)).await;
        eventually("a handler runs", async || doomed.script.started() > started).await;
        drop(doomed);

        let _heir = scene.replica(Script::new(2), [recorder::<Job, Db, 0>()]).await.run();
        scene.expect(0, 0..80).await;
    });
}

/// The lease is longer than the case may take, so what comes again was released.
pub fn shutdown_finishes_running_work_and_releases_the_rest<H: Harness>() {
    play::<H>(async |scene| {
        let consumer = || [recorder::<Job, Db, 0>().concurrency(2)];
        let leaving = scene.replica_with(2 * DEADLINE, Script::gated(1), consumer()).await.run();
        scene.send((0..40).map(Job)).await;
        eventually("a handler runs", async || leaving.script.started() > 0).await;
        leaving.signal();
        eventually("it is stopping", async || !leaving.call(async |app| app.health().await.ready).await).await;
        let script = leaving.script.clone();
        script.gate.send_replace(true);
        leaving.stop().await;
        assert_eq!(scene.effects(0).await.len(), script.started(), "every running handler has committed");
        assert!(script.started() < 40, "unstarted work was not left");

        let heir = scene.replica_with(2 * DEADLINE, Script::new(2), consumer()).await.run();
        scene.expect(0, 0..40).await;
        assert!(heir.script.deliveries.lock().iter().all(|delivery| delivery.attempt() == 1));
    });
}

/// Each replica is suspended past its lease in turn, and then one is killed.
pub fn order_holds_across_types_replicas_failures_and_suspension<H: Harness>() {
    play::<H>(async |scene| {
        let mut replicas = Vec::new();
        for number in [1, 2] {
            let script = Script { fails: |number, attempt| number % 17 == 0 && attempt == 1, ..Script::new(number) };
            replicas.push(scene.replica(script, bookkeeper()).await.run());
        }
        for round in 0..3 {
            let before = scene.effects(0).await.len();
            send_entries(scene, round * 100..(round + 1) * 100).await;
            eventually("the work goes on", async || scene.effects(0).await.len() > before).await;
            match replicas.get(round as usize) {
                Some(replica) => replica.suspend(H::LEASE * 2).await,
                None => drop(replicas.remove(0)),
            }
            scene.expect(0, 0..(round + 1) * 100).await;
        }
        assert_in_order(scene).await;
    });
}

/// Commits go on meanwhile, the outage shows in health, and work resumes unaided and in order.
pub fn nothing_is_lost_when_the_broker_crashes_under_load<H: Harness>() {
    play_with::<H>(true, async |scene| {
        let consumers = bookkeeper().into_iter().chain([recorder::<Job, Db, 1>()]);
        let replica = scene.replica(Script::new(1), consumers).await.run();
        // RabbitMQ 4.2 does not recover a queue that it made just before it was killed.
        tokio::time::sleep(Duration::from_secs(3)).await;
        let is_ready = async || replica.call(async |app| app.health().await.ready).await;
        send_entries(scene, 0..100).await;
        scene.send((0..500).map(Job)).await;
        eventually("the work has begun", async || scene.effects(1).await.len() > 10).await;

        scene.harness.crash();
        send_entries(scene, 100..200).await;
        scene.send((500..600).map(Job)).await;
        eventually("health shows the outage", async || !is_ready().await).await;
        scene.harness.resume();

        scene.expect(1, 0..600).await;
        scene.expect(0, 0..200).await;
        assert_in_order(scene).await;
        eventually("health has recovered", is_ready).await;
        assert_eq!(scene.dead_letters().await.len(), 0);
    });
}

fn bookkeeper() -> [PipelineBuilder; 2] {
    let retry = RetryPolicy::new().quick(1).delay(Duration::from_millis(10));
    [recorder::<Debited, Db, 0>(), recorder::<Credited, Db, 0>()].map(|one| one.order(Order::ByKey).retry(retry))
}

async fn send_entries<H: Harness>(scene: &Scene<H>, numbers: std::ops::Range<i32>) {
    let mut tx = scene.sender.begin::<Db>().await.expect("a transaction");
    for number in numbers {
        let account = number % ACCOUNTS;
        let sent = if number % 3 == 0 {
            tx.send(&Credited { account, number })
        } else {
            tx.send(&Debited { account, number })
        };
        sent.expect("the message is accepted");
    }
    tx.commit().await.expect("the commit");
}

async fn assert_in_order<H: Harness>(scene: &Scene<H>) {
    let effects = scene.effects(0).await;
    for account in 0..ACCOUNTS {
        let numbers: Vec<i32> = effects.iter().map(|(_, number)| *number).filter(|n| n % ACCOUNTS == account).collect();
        assert!(numbers.is_sorted(), "the order of one key: {numbers:?}");
    }
}
