//! The kit that users test their consumers with.

use relayer_runtime::testing::{Outcome, TestDatabase};

use crate::support::*;

#[tokio::test]
async fn a_delivery_shows_its_outcome_and_what_it_sent() {
    #[consumer(name = "checked", context = Db, retry(attempts = 2))]
    async fn handle(order: Placed, tx: &mut Tx<Db>) -> Result<()> {
        tx.send(&Issued(order.0))?;
        tx.send_with(&step("later", 1), SendOptions::new().delay(Duration::from_secs(60)))?;
        ensure!(order.0 > 0, "not positive");
        Ok(())
    }
    let world = World::new().await;
    let app = world.app().consumer::<handle>().build_for_test().await.unwrap();
    let envelope = Envelope::encode(&Placed(1)).unwrap();
    let first = app.deliver_envelope::<handle>(envelope.clone()).await.unwrap();
    assert_eq!(
        (first.sent(), first.sent(), first.outcome),
        (vec![Issued(1)], vec![step("later", 1)], Outcome::Committed)
    );
    let again = app.deliver_envelope::<handle>(envelope).await.unwrap();
    assert_eq!((again.outcome, again.envelopes.len()), (Outcome::Duplicate, 0));

    let failed = app.deliver::<handle>(&Placed(0)).await.unwrap();
    assert!(matches!(&failed.outcome, Outcome::Retry { error, .. } if error == "not positive"), "{failed:?}");
    let last = app.deliver_to("checked", delivery(&Placed(0)).with_attempt(2)).await.unwrap();
    assert_eq!(last.outcome, Outcome::DeadLetter { cause: "not positive".into() });
    send(&app, [Issued(2)]).await;
    assert_eq!(app.sent::<Db, Issued>().await.unwrap(), [Issued(1), Issued(2)]);
    assert_says(app.deliver::<bill>(&Placed(1)).await.unwrap_err(), &["`billing` is not registered"]);
}

#[tokio::test]
async fn the_redelivery_check_passes_a_safe_consumer_and_names_what_is_wrong_with_others() {
    #[consumer(name = "leaky", context = Db)]
    async fn leaky(order: Placed, pool: State<sqlx::PgPool>) -> sqlx::Result<()> {
        write(&mut *pool.acquire().await?, order.0).await
    }
    #[consumer(name = "forgetful", context = PlainDb)]
    async fn forgetful(order: Placed, tx: &mut Tx<PlainDb>) -> Result<()> {
        ensure!(order.0 > 0, "not positive");
        Ok(write(tx, order.0).await?)
    }
    let world = World::new().await;
    let builder = world.app().context::<PlainDb>(&world.pool).state(world.pool.clone());
    let app = builder.consumer::<bill>().consumer::<leaky>().consumer::<forgetful>().build_for_test().await.unwrap();
    app.check_redelivery::<bill>(&Placed(1)).await.unwrap();
    assert_eq!(world.committed().await, [1, 1, 1]);
    assert_says(
        app.check_redelivery::<leaky>(&Placed(1)).await.unwrap_err(),
        &["rolled back", "changed effects", "`Tx`"],
    );
    assert_says(app.check_redelivery::<forgetful>(&Placed(1)).await.unwrap_err(), &["second delivery changed effects"]);
    assert_says(app.check_redelivery::<forgetful>(&Placed(0)).await.unwrap_err(), &["failed by itself: not positive"]);
}

#[tokio::test]
async fn a_test_database_is_isolated_and_goes_with_its_handle() {
    let world = World::new().await;
    let database = TestDatabase::on_server(&world.url).await.unwrap();
    assert!(sqlx::query("select from effects").execute(database.pool()).await.is_err());
    let exists = format!("pg_database where datname = '{}'", database.pool().connect_options().get_database().unwrap());
    assert_eq!(world.count(&exists).await, 1);
    drop(database);
    world.until_count(&exists, 0).await;
}
