//! Subscriptions that come, change and go.

use super::Harness;
use super::scene::{eventually, play};
use super::workload::{Blob, Db, Job, NAMES, Report, Script, recorder};

/// It holds up no other message meanwhile.
pub fn a_message_waits_for_its_first_subscriber<H: Harness>() {
    play::<H>(async |scene| {
        let others = [recorder::<Report, Db, 1>(), recorder::<Blob, Db, 1>()];
        let _bystander = scene.replica(Script::new(1), others).await.run();
        let mut tx = scene.sender.begin::<Db>().await.expect("a transaction");
        for number in 0..20 {
            tx.send(&Job(number)).and_then(|_| tx.send(&Report(number))).expect("the messages are accepted");
        }
        tx.commit().await.expect("the commit");
        scene.expect(1, 0..20).await;
        let waiting = if H::KEEPS_UNSUBSCRIBED { 0 } else { 20 };
        eventually("the outbox has settled", async || scene.unroutable().await == waiting).await;

        let _first = scene.replica(Script::new(2), [recorder::<Job, Db, 0>()]).await.run();
        scene.expect(0, 0..20).await;
    });
}

/// As in a rolling deploy, where the old version starts again after the new one.
pub fn an_older_replica_loses_no_type_that_a_newer_one_added<H: Harness>() {
    play::<H>(async |scene| {
        let old = scene.replica(Script::new(1), [recorder::<Job, Db, 0>()]).await.run();
        scene.send([Job(0)]).await;
        scene.expect(0, [0]).await;
        let new = scene.replica(Script::new(2), [recorder::<Job, Db, 0>(), recorder::<Report, Db, 0>()]).await;
        scene.replica(Script::new(3), [recorder::<Job, Db, 0>()]).await;

        scene.send((1..10).map(Report)).await;
        scene.send([Job(10)]).await;
        scene.expect(0, [0, 10]).await;
        old.stop().await;
        let _new = new.run();
        scene.expect(0, 0..=10).await;
    });
}

/// For a broker that can delete a subscription. It is not part of
/// [`conformance_tests!`](crate::conformance_tests).
pub fn a_removed_consumer_gets_no_more_copies<H: Harness>() {
    play::<H>(async |scene| {
        let replica = scene.replica(Script::new(1), [recorder::<Job, Db, 0>()]).await.run();
        scene.send([Job(0)]).await;
        scene.expect(0, [0]).await;
        replica.stop().await;
        for _ in 0..2 {
            scene.sender.remove_consumer::<Db>(NAMES[0]).await.expect("the consumer is removed");
        }
        scene.send([Job(1)]).await;
        eventually("the message waits in the outbox", async || scene.unroutable().await == 1).await;
    });
}

/// For a broker whose subscriptions can be deleted under a running replica. It is not part of
/// [`conformance_tests!`](crate::conformance_tests).
pub fn a_deleted_subscription_is_made_again<H: Harness>() {
    play::<H>(async |scene| {
        let _replica = scene.replica(Script::new(1), [recorder::<Job, Db, 0>()]).await.run();
        scene.send([Job(0)]).await;
        scene.expect(0, [0]).await;
        let subscription = crate::transport::Subscription::new(NAMES[0], Vec::new());
        let transport = scene.sender.transport("default").expect("a default transport");
        transport.unsubscribe(&subscription).await.expect("the subscription is deleted");
        scene.send((1..20).map(Job)).await;
        scene.expect(0, 0..20).await;
    });
}
