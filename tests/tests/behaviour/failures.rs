//! Every way that an attempt can fail rolls back, and the policy then judges it.

use sqlx::{Connection, PgPool};

use crate::support::*;

const OPEN_TRANSACTIONS: &str =
    "pg_stat_activity where datname = current_database() and pid <> pg_backend_pid() and backend_xid is not null";

#[consumer(name = "failing", context = Db, retry(attempts = 1), timeout = "1s")]
async fn fail(how: Step, tx: &mut Tx<Db>, probe: State<Probe>) -> Result<()> {
    write(tx, 1).await?;
    tx.send(&Issued(1))?;
    probe.note("written");
    match &*how.key {
        "error" => bail!("an error"),
        "panic" => panic!("a panic"),
        "statement" => sqlx::query("select 1 / 0").execute(tx.conn()).await.map(drop)?,
        "hang" => std::future::pending().await,
        "sleep" => sqlx::query("select pg_sleep(600)").execute(tx.conn()).await.map(drop)?,
        _ => {}
    }
    Ok(())
}

#[tokio::test]
async fn every_failure_has_rolled_back_before_failure_handling_starts() {
    let world = World::new().await;
    let settle = |pool: PgPool, _| async move {
        // Each needs the attempt's locks to be gone.
        sqlx::raw_sql("begin; lock effects, relayer.inbox nowait; commit").execute(&pool).await?;
        Ok(())
    };
    let pipeline = fail::pipeline().settle(settle).context::<Db>(world.pool_of(2)).state(world.probe.clone());
    let pipeline = pipeline.migrate().build().await.unwrap();
    world.execute("alter table relayer.messages add constraint outbox_is_full check (lane <> '')").await;
    let causes = [
        ("error", "an error"),
        ("panic", "panicked: a panic"),
        ("statement", "division by zero"),
        ("outbox", "outbox_is_full"),
        ("hang", "timed out after 1s"),
        ("sleep", "timed out after 1s"),
    ];
    for (how, cause) in causes {
        let disposition = pipeline.deliver(delivery(&step(how, 0)), world.pool.clone()).await.unwrap();
        assert_says(format!("{disposition:?}"), &["DeadLetter", cause]);
        assert_eq!(world.committed().await, [0, 0, 0], "{how}");
    }
}

#[tokio::test]
async fn a_stuck_statement_is_stopped_and_the_retry_does_not_queue_behind_it() {
    #[consumer(name = "stuck", context = Db, timeout = "1s", retry(attempts = 2))]
    async fn handle(_: Placed, tx: &mut Tx<Db>, delivery: &Delivery) -> Result<()> {
        sqlx::query("lock effects").execute(tx.conn()).await?;
        let seconds = if delivery.attempt() == 1 { 600.0 } else { 0.0 };
        sqlx::query("select pg_sleep($1)").bind(seconds).execute(tx.conn()).await?;
        Ok(write(tx, delivery.attempt() as i32).await?)
    }
    let world = World::new().await;
    let app = start(world.app().consumer::<handle>()).await;
    send(&app, [Placed(1)]).await;
    world.drained().await;
    assert_eq!(world.effects().await, [2]);
    assert_eq!(world.count("pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'").await, 0);
}

#[tokio::test]
async fn dropping_a_delivery_rolls_back_even_in_a_running_statement() {
    let world = World::new().await;
    let pipeline = world.by_hand::<Db>(fail::pipeline().timeout(DEADLINE * 2)).build().await.unwrap();
    tokio::select! {
        result = pipeline.deliver(delivery(&step("sleep", 0)), ()) => panic!("{result:?}"),
        () = world.until_count("pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'", 1) => {}
    }
    world.until_count(OPEN_TRANSACTIONS, 0).await;
    assert_eq!((world.committed().await, world.probe.events()), ([0, 0, 0], vec!["written".to_owned()]));
}

/// Polls a future until it has waited `waits` times, and drops it. Says whether it ended first.
async fn drop_after(mut waits: usize, future: impl Future) -> bool {
    let mut future = std::pin::pin!(future);
    std::future::poll_fn(|context| match future.as_mut().poll(context) {
        std::task::Poll::Ready(_) => true.into(),
        std::task::Poll::Pending if waits == 0 => false.into(),
        std::task::Poll::Pending => {
            waits -= 1;
            std::task::Poll::Pending
        }
    })
    .await
}

#[tokio::test]
async fn no_await_point_returns_a_connection_to_the_pool_inside_a_transaction() {
    let world = World::new().await;
    let pool = world.pool_of(1);
    let pipeline = bill::pipeline().settle(|(), _| async { Ok(()) }).context::<Db>(&pool).state(world.probe.clone());
    let pipeline = pipeline.migrate().build().await.unwrap();
    let mut dropped = 0;
    for waits in (0..16).cycle().take(64) {
        dropped += usize::from(!drop_after(waits, pipeline.deliver(delivery(&Placed(1)), ())).await);
        let mut conn = pool.acquire().await.unwrap();
        let inside = sqlx::raw_sql("select where now() <> statement_timestamp()").fetch_all(&mut *conn).await.unwrap();
        assert!(inside.is_empty() && !conn.is_in_transaction(), "after {waits} waits");
    }
    let [effects, inbox, outbox] = world.committed().await;
    assert!(dropped > 0 && effects == inbox && inbox == outbox, "{dropped} {effects} {inbox} {outbox}");
}

#[tokio::test]
async fn a_deferred_constraint_that_fails_at_commit_is_an_ordinary_failed_attempt() {
    let world = World::new().await;
    world.execute("alter table effects add unique (n) deferrable initially deferred").await;
    let options = ConsumerOptions::new().retry(attempts(2)).concurrency(1);
    let app = start(world.app().consumer_with::<bill>(options)).await;
    send(&app, [1, 2, 3, 4, 1, 5, 6].map(Placed)).await;
    world.drained().await;
    let letters = dead_letters(&app).await;
    assert_eq!((letters.len(), letters[0].attempts), (1, 2));
    assert_says(&letters[0].cause, &["duplicate key"]);
    assert_eq!(world.committed().await, [6, 6, 6]);
}

#[tokio::test]
async fn a_deadlock_or_serialization_failure_gets_a_fresh_attempt_but_a_lookalike_text_does_not() {
    #[consumer(name = "conflicts", context = Db, retry(attempts = 1))]
    async fn handle(how: Step, tx: &mut Tx<Db>, probe: State<Probe>) -> Result<()> {
        if probe.note(&how.key) == 1 {
            let raise = format!("do $$ begin raise 'deadlock detected 40001' using errcode = '{}'; end $$", how.key);
            anyhow::Context::context(sqlx::raw_sql(sqlx::AssertSqlSafe(raise)).execute(tx.conn()).await, "wrapped")?;
        }
        Ok(write(tx, how.n).await?)
    }
    let world = World::new().await;
    let app = start(world.app().consumer::<handle>()).await;
    send(&app, [step("40001", 1), step("40P01", 2), step("P0001", 3)]).await;
    world.drained().await;
    assert_eq!(world.sorted_effects().await, [1, 2]);
    assert_eq!(dead_letters(&app).await[0].key.as_deref(), Some("P0001"));
}

#[tokio::test]
async fn real_conflicts_under_serializable_isolation_lose_and_repeat_nothing() {
    #[consumer(name = "counter", context = Db, concurrency = 4)]
    async fn handle(_: Placed, tx: &mut Tx<Db>) -> Result<()> {
        let count: i64 = sqlx::query_scalar("select count(*) from effects").fetch_one(tx.conn()).await?;
        write(tx, count as i32).await?;
        tx.send(&step("key", 0))?;
        Ok(())
    }
    #[consumer(name = "steps", context = Db, ordered)]
    async fn follow(_: Step) -> Result<()> {
        Ok(())
    }
    let world = World::new().await;
    world.set_default("default_transaction_isolation = 'serializable'").await;
    let app = start(world.app().consumer::<handle>().consumer::<follow>()).await;
    send(&app, (0..30).map(Placed)).await;
    world.until_count("relayer.inbox", 60).await;
    assert_eq!(world.sorted_effects().await, Vec::from_iter(0..30));
}

#[tokio::test]
async fn a_permanent_error_is_dead_lettered_at_once_through_any_wrapper() {
    #[consumer(name = "final", context = Db)]
    async fn handle(_: Placed) -> Result<()> {
        anyhow::Context::context("x".parse::<i32>().permanent(), "reading the card")?;
        Ok(())
    }
    let world = World::new().await;
    let pipeline = world.by_hand::<Db>(handle::pipeline()).build().await.unwrap();
    let cause = "reading the card: invalid digit found in string".into();
    assert_eq!(pipeline.deliver(delivery(&Placed(1)), ()).await.unwrap(), Disposition::DeadLetter { cause });
}

#[tokio::test]
async fn attempt_number_ten_thousand_has_a_capped_pause() {
    let world = World::new().await;
    let declared = fail::pipeline().retry(RetryPolicy::new().attempts(u32::MAX));
    let pipeline = world.by_hand::<Db>(declared).build().await.unwrap();
    let disposition = pipeline.deliver(delivery(&step("error", 0)).with_attempt(10_000), ()).await.unwrap();
    let Disposition::Retry { delay, next_attempt: 10_001 } = disposition else { panic!("{disposition:?}") };
    assert!((150..=300).contains(&delay.as_secs()));
}
