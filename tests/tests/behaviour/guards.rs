//! What a handler may not do to its transaction.

use futures_util::FutureExt;
use sqlx::{AssertSqlSafe, Connection, Executor};

use crate::support::*;

/// Writes and sends, runs the statements in the key while ignoring their errors, and returns `Ok`.
#[consumer(name = "meddling", context = Db, retry(attempts = 2, delay = "1ms"), concurrency = 1)]
async fn meddle(statements: Step, tx: &mut Tx<Db>, probe: State<Probe>) -> Result<()> {
    probe.note(sqlx::query_scalar::<_, i32>("select pg_backend_pid()").fetch_one(tx.conn()).await?);
    write(tx, statements.n).await?;
    if statements.n > 0 {
        tx.send(&Issued(1))?;
    }
    for statement in statements.key.split('|') {
        let _ = tx.conn().execute(AssertSqlSafe(statement)).await;
    }
    Ok(())
}

#[tokio::test]
async fn a_lost_transaction_commits_nothing_is_dead_lettered_at_once_and_costs_its_connection() {
    let ways =
        ["commit", "end", "commit|begin", "commit and chain", "rollback", "rollback|begin", "rollback and chain"];
    let world = World::new().await;
    let app = start(world.app().consumer::<meddle>()).await;
    // With a send the outbox write finds the loss, and without one the commit does.
    send(&app, ways.iter().flat_map(|way| [step(way, 0), step(way, 1)])).await;
    world.drained().await;

    assert_eq!(world.committed().await, [0, 0, 0]);
    let letters = dead_letters(&app).await;
    assert_eq!(letters.len(), 2 * ways.len());
    assert!(letters.iter().all(|letter| letter.attempts == 1 && letter.cause.contains("was lost")), "{letters:?}");
    let backends = world.probe.events();
    assert_eq!(std::collections::HashSet::<_>::from_iter(&backends).len(), letters.len());
    world.until_count(&format!("pg_stat_activity where pid in ({})", backends.join(",")), 0).await;
}

#[tokio::test]
async fn a_swallowed_sql_error_fails_the_attempt() {
    let world = World::new().await;
    let app = start(world.app().consumer::<meddle>()).await;
    send(&app, [step("select 1 / 0", 0), step("select 1 / 0", 1), step("select 1", -1)]).await;
    world.drained().await;
    assert_eq!((world.effects().await, world.committed().await), (vec![-1], [1, 1, 0]));
    let letters = dead_letters(&app).await;
    assert!(letters.len() == 2 && letters.iter().all(|letter| letter.attempts == 2), "{letters:?}");
    assert_says(&letters[0].cause, &["aborted"]);
}

#[tokio::test]
async fn begin_on_the_handlers_connection_makes_a_savepoint() {
    #[consumer(name = "nested", context = Db, retry(attempts = 1), concurrency = 1)]
    async fn handle(order: Placed, tx: &mut Tx<Db>) -> Result<()> {
        let mut kept = tx.begin().await?;
        write(&mut kept, order.0).await?;
        kept.commit().await?;
        let mut undone = tx.begin().await?;
        write(&mut undone, -1).await?;
        assert!(undone.execute("select 1 / 0").await.is_err());
        drop(undone);
        ensure!(order.0 % 2 == 0, "odd");
        Ok(())
    }
    let world = World::new().await;
    let app = start(world.app().consumer::<handle>()).await;
    send(&app, (0..8).map(Placed)).await;
    world.drained().await;
    assert_eq!(world.sorted_effects().await, [0, 2, 4, 6]);
    assert!(dead_letters(&app).await.iter().all(|letter| letter.cause == "odd"));
}

#[tokio::test]
async fn a_nested_begin_that_is_cancelled_or_fails_stops_the_statements_after_it() {
    #[consumer(name = "unwound", context = Db)]
    async fn handle(how: Step, tx: &mut Tx<Db>) -> Result<()> {
        write(tx, 1).await?;
        tx.send(&Issued(1))?;
        if how.key == "cancelled" {
            // The server is kept busy, so that the reply cannot be there at the first poll.
            assert!(tx.conn().execute("select pg_sleep(0.2)").now_or_never().is_none());
            assert!(tx.begin().now_or_never().is_none());
        } else {
            assert!(tx.conn().execute("select 1 / 0").await.is_err());
            assert!(tx.begin().await.is_err());
        }
        let _ = write(tx.conn(), 2).await;
        Ok(())
    }
    let world = World::new().await;
    let app = start(world.app().consumer::<handle>()).await;
    send(&app, [step("cancelled", 0), step("aborted", 0)]).await;
    world.drained().await;
    assert_eq!(world.committed().await, [0, 0, 0]);
    let letters = dead_letters(&app).await;
    assert!(letters.len() == 2 && letters.iter().all(|letter| letter.cause.contains("was lost")), "{letters:?}");
}

#[tokio::test]
async fn a_timeout_in_a_nested_begin_is_retried_unless_a_statement_ran_outside_the_transaction() {
    #[consumer(name = "interrupted", context = Db, timeout = "3s", retry(attempts = 2, delay = "1ms"))]
    async fn handle(how: Step, tx: &mut Tx<Db>, delivery: &Delivery, probe: State<Probe>) -> Result<()> {
        let conn = tx.conn();
        if delivery.attempt() > 1 {
            return Ok(write(conn, how.n).await?);
        } else if how.key == "waits" {
            let _ = conn.execute("select pg_sleep(5)").now_or_never();
            let _ = conn.begin().await;
        } else {
            let _ = conn.execute("select 1 / 0").await;
            let _ = conn.begin().await;
            while conn.execute("select").await.is_err() {}
        }
        probe.note(how.key);
        std::future::pending().await
    }
    let world = World::new().await;
    let app = start(world.app().consumer::<handle>()).await;
    send(&app, [step("waits", 1), step("goes on", 2)]).await;
    world.drained().await;
    assert_eq!((world.effects().await, world.probe.events()), (vec![1], vec!["goes on".to_owned()]));
    assert_says(&dead_letters(&app).await[0].cause, &["was lost", "timed out"]);
}

#[tokio::test]
async fn a_leaked_nested_transaction_fails_its_attempt_and_not_the_next() {
    #[consumer(name = "leaking", context = Db, retry(attempts = 1), concurrency = 1)]
    async fn handle(order: Placed, tx: &mut Tx<Db>) -> Result<()> {
        let mut nested = tx.begin().await?;
        write(&mut nested, order.0).await?;
        if order.0 == 1 {
            std::mem::forget(nested);
            return Ok(());
        }
        Ok(nested.commit().await?)
    }
    let world = World::new().await;
    let app = start(world.bare().context::<Db>(world.pool_of(1)).consumer::<handle>()).await;
    send(&app, (0..4).map(Placed)).await;
    world.drained().await;
    assert_eq!(world.sorted_effects().await, [0, 2, 3]);
    assert_says(&dead_letters(&app).await[0].cause, &["leaked"]);
}

#[tokio::test]
async fn work_on_another_connection_is_outside_the_transaction_and_the_delivery_id_can_key_it() {
    #[consumer(name = "outside", context = Db, retry(delay = "1ms"))]
    async fn handle(_: Placed, pool: State<sqlx::PgPool>, delivery: &Delivery) -> Result<()> {
        sqlx::query("insert into effects (key) values ($1)").bind(delivery.id().to_string()).execute(&*pool).await?;
        ensure!(delivery.attempt() > 1);
        Ok(())
    }
    let world = World::new().await;
    let app = start(world.app().consumer::<handle>().state(world.pool.clone())).await;
    let id = send(&app, [Placed(1)]).await[0];
    world.drained().await;
    assert_eq!(world.count(&format!("effects where key = '{id}'")).await, 2);
}

#[tokio::test]
async fn swapping_in_an_owned_transaction_commits_neither() {
    let world = World::new().await;
    let app = world.app().build().await.unwrap();
    async fn swap(_: Placed, tx: &mut Tx<Db>, app: State<Relayer>) -> Result<()> {
        write(tx, 1).await?;
        let mut owned = app.begin::<Db>().await?;
        std::mem::swap(tx, &mut owned);
        assert!(owned.commit().await.is_err());
        Ok(write(tx, 2).await?)
    }
    let declared = Pipeline::builder("swap").handler(swap).boundary(Boundary::of::<Db>()).retry(attempts(1));
    let pipeline = world.by_hand::<Db>(declared).state(app).build().await.unwrap();
    assert_says(format!("{:?}", pipeline.deliver(delivery(&Placed(1)), ()).await), &["DeadLetter", "swapped"]);
    assert_eq!(world.committed().await, [0, 0, 0]);
}
