//! Sends that fall due later.

use std::time::SystemTime;

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn a_scheduled_send_goes_when_it_falls_due_and_not_before_without_waiting_for_a_poll() {
    let world = World::new().await;
    world.execute("alter table effects add at timestamptz default clock_timestamp()").await;
    let app = start(world.app().consumer::<bill>().tuning(Tuning::new().poll_interval(HOUR))).await;
    let mut tx = app.begin::<Db>().await.unwrap();
    write(&mut tx, 0).await.unwrap();
    tx.send_with(&Placed(300), SendOptions::new().delay(millis(300))).unwrap();
    tx.send_with(&Placed(600), SendOptions::new().at(SystemTime::now() + millis(600))).unwrap();
    tx.send_with(&Placed(-1), SendOptions::new().at(SystemTime::UNIX_EPOCH)).unwrap();
    tx.send_with(&Placed(1), SendOptions::new().delay(Duration::MAX)).unwrap();
    tx.commit().await.unwrap();
    world.until_count("effects", 4).await;
    assert_eq!(world.sorted_effects().await, [-1, 0, 300, 600]);
    assert_eq!(world.count("effects where at < (select at from effects where n = 0) + n * interval '1 ms'").await, 0);
}

#[tokio::test]
async fn a_scheduled_send_is_transactional_and_survives_a_restart() {
    let world = World::new().await;
    let app = start(world.app().consumer::<bill>()).await;
    app.begin::<Db>().await.unwrap().send_with(&Placed(1), SendOptions::new().delay(millis(1))).unwrap();
    send_with(&app, Placed(2), SendOptions::new().delay(HOUR)).await;
    app.stop().await;
    world.execute("update relayer.messages set due_at = due_at - interval '1 hour'").await;
    let _app = start(world.app().consumer::<bill>()).await;
    world.drained().await;
    assert_eq!(world.effects().await, [2]);
}

#[tokio::test]
async fn a_scheduled_send_is_cancelled_by_id_only_if_the_cancelling_transaction_commits() {
    let world = World::new().await;
    let app = start(world.app().consumer::<bill>()).await;
    let later = || SendOptions::new().delay(HOUR);
    let (plain, keyed) = (send_with(&app, Placed(1), later()).await, send_with(&app, step("a", 1), later()).await);
    let mut undone = app.begin::<Db>().await.unwrap();
    assert!(undone.cancel(plain).await.unwrap());
    undone.rollback().await;
    assert_eq!(world.count("relayer.messages").await, 2);

    let mut tx = app.begin::<Db>().await.unwrap();
    let buffered = tx.send_with(&Placed(3), later()).unwrap();
    assert!(tx.cancel(plain).await.unwrap() && tx.cancel(buffered).await.unwrap());
    assert!(!tx.cancel(plain).await.unwrap());
    tx.commit().await.unwrap();
    let mut own = world.pool.begin().await.unwrap();
    assert!(app.cancel_in::<Db>(&mut own, keyed).await.unwrap());
    own.commit().await.unwrap();
    assert_eq!(world.count("relayer.messages").await, 0);
}

#[tokio::test]
async fn a_cancel_that_races_the_due_time_tells_the_truth() {
    let world = World::new().await;
    let app = start(world.app().consumer::<bill>()).await;
    let mut too_late = Vec::new();
    for n in 0..40 {
        let id = send_with(&app, Placed(n), SendOptions::new().delay(millis(1))).await;
        let mut tx = app.begin::<Db>().await.unwrap();
        sqlx::query("select pg_sleep($1 / 1000.0)").bind(n).execute(tx.conn()).await.unwrap();
        if !tx.cancel(id).await.unwrap() {
            too_late.push(n);
        }
        tx.commit().await.unwrap();
    }
    world.drained().await;
    assert_eq!(world.sorted_effects().await, too_late);
}
