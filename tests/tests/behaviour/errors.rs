//! What the policy makes of a handler's error.

use std::error::Error as StdError;

use relayer_runtime::PipelineBuilder;
use sqlx::{AssertSqlSafe, PgConnection};

use crate::support::*;

/// Writes, and then fails with this SQLSTATE.
async fn raise(conn: &mut PgConnection, code: &str) -> sqlx::Result<()> {
    write(conn, 1).await?;
    let raise = format!("do $$ begin raise 'no funds' using errcode = '{code}'; end $$");
    sqlx::raw_sql(AssertSqlSafe(raise)).execute(conn).await.map(drop)
}

/// Delivers one message that has two attempts, the second of them not in memory.
async fn deliver(world: &World, pipeline: PipelineBuilder, key: &str) -> Disposition {
    let pipeline = world.by_hand::<Db>(pipeline.retry(attempts(2).quick(1))).build().await.unwrap();
    pipeline.deliver(delivery(&step(key, 0)), ()).await.unwrap()
}

#[tokio::test]
async fn every_kind_of_error_rolls_back_and_is_retried() {
    let world = World::new().await;
    macro_rules! returning {
        ($($error:ty => $value:expr),*) => {$({
            async fn handle(_: Step, tx: &mut Tx<Db>) -> Result<(), $error> {
                write(tx, 1).await.unwrap();
                Err($value)
            }
            let pipeline = Pipeline::builder("failing").handler(handle).boundary(Boundary::of::<Db>());
            let disposition = deliver(&world, pipeline, "").await;
            assert!(matches!(disposition, Disposition::Retry { .. }), "{}: {disposition:?}", stringify!($error));
        })*};
    }
    returning! {
        sqlx::Error => sqlx::Error::RowNotFound,
        anyhow::Error => anyhow::anyhow!("no funds"),
        BoxError => "no funds".into(),
        Box<dyn StdError> => "no funds".into(),
        String => "no funds".into(),
        &'static str => "no funds"
    }
    assert_eq!(world.committed().await, [0, 0, 0]);
}

#[tokio::test]
async fn a_box_that_cannot_leave_its_thread_is_judged_by_what_it_holds() {
    #[consumer(name = "boxed", context = Db)]
    async fn handle(how: Step, tx: &mut Tx<Db>, probe: State<Probe>) -> Result<(), Box<dyn StdError>> {
        match &*how.key {
            "permanent" => Err(Permanent::new("no such card").into()),
            code if probe.note(code) == 1 => Ok(raise(tx, code).await?),
            _ => Ok(()),
        }
    }
    let world = World::new().await;
    let cause = "no such card".into();
    assert_eq!(deliver(&world, handle::pipeline(), "permanent").await, Disposition::DeadLetter { cause });
    assert_eq!(deliver(&world, handle::pipeline(), "40001").await, Disposition::Complete);
}

#[tokio::test]
async fn the_eleventh_failure_of_the_database_counts_against_the_message() {
    #[consumer(name = "conflicting", context = Db)]
    async fn handle(how: Step, tx: &mut Tx<Db>, probe: State<Probe>) -> Result<()> {
        ensure!(probe.note("run") < 20, Permanent::new("it never ends"));
        Ok(raise(tx, &how.key).await?)
    }
    let world = World::new().await;
    assert!(matches!(deliver(&world, handle::pipeline(), "40001").await, Disposition::Retry { next_attempt: 2, .. }));
    assert_eq!(world.probe.count("run"), 11);
}

#[tokio::test]
async fn a_requested_retry_and_an_unknown_type_leave_the_process_even_with_quick_attempts_left() {
    #[consumer(name = "asking", context = Db, retry(delay = "1ms"))]
    async fn handle(_: Placed, settlement: &Settlement) -> Result<()> {
        Ok(settlement.retry(millis(1))?)
    }
    let world = World::new().await;
    let pipeline = world.by_hand::<Db>(handle::pipeline()).build().await.unwrap();
    for delivery in [delivery(&Placed(1)), delivery(&Issued(1))] {
        let disposition = pipeline.deliver(delivery, ()).await.unwrap();
        assert!(matches!(disposition, Disposition::Retry { next_attempt: 2, .. }), "{disposition:?}");
    }
}

#[tokio::test]
async fn a_quick_retry_never_comes_before_its_pause() {
    #[consumer(name = "pausing", context = Db, retry(delay = "400ms"))]
    async fn handle(_: Placed, tx: &mut Tx<Db>, delivery: &Delivery) -> Result<()> {
        ensure!(delivery.attempt() > 1);
        let is_late = "insert into effects (n) select 1 from relayer.messages where now() >= created_at + '200 ms'";
        Ok(sqlx::query(is_late).execute(tx.conn()).await.map(drop)?)
    }
    let world = World::new().await;
    let app = start(world.app().consumer::<handle>()).await;
    send(&app, [Placed(1)]).await;
    world.drained().await;
    assert_eq!(world.effects().await, [1]);
}
