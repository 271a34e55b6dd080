//! What a handler can request, and when a request holds.

use relayer_runtime::{Request, SettlementError};

use crate::support::*;

type Kept = parking_lot::Mutex<Vec<Settlement>>;

struct Reader;

impl Middleware for Reader {
    async fn call(&self, attempt: &mut Attempt, next: Next<'_>) -> Result<(), BoxError> {
        let result = next.run(attempt).await;
        attempt.state::<Probe>()?.note(format!("{:?}", attempt.settlement().requested()));
        attempt.state::<Kept>()?.lock().push(attempt.settlement().clone());
        result
    }
}

const RETRY: i32 = 1;
const DEAD_LETTER: i32 = 2;
const COMPLETE: i32 = 3;
const COMPLETE_THEN_FAIL: i32 = 4;
const NOTHING: i32 = 5;
const FAIL: i32 = 6;

#[consumer(name = "asking", context = Db, middleware(Reader), retry(attempts = 2, quick = 1))]
async fn ask(order: Placed, tx: &mut Tx<Db>, settlement: &Settlement, delivery: &Delivery) -> Result<()> {
    write(tx, order.0).await?;
    tx.send(&Issued(order.0))?;
    match order.0 {
        RETRY if delivery.attempt() == 1 => settlement.retry(millis(300))?,
        DEAD_LETTER => settlement.dead_letter("no such customer")?,
        COMPLETE | COMPLETE_THEN_FAIL => settlement.complete()?,
        _ => {}
    }
    if let Some(first) = settlement.requested() {
        for second in [settlement.complete(), settlement.retry(millis(1)), settlement.dead_letter("again")] {
            assert_eq!(second, Err(SettlementError::AlreadyRequested(first.clone())));
        }
    }
    ensure!(![COMPLETE_THEN_FAIL, FAIL].contains(&order.0), "a later error");
    Ok(())
}

async fn deliver(world: &World, request: i32) -> Disposition {
    let pipeline = world.by_hand::<Db>(ask::pipeline()).state(Kept::default()).build().await.unwrap();
    pipeline.deliver(delivery(&Placed(request)), ()).await.unwrap()
}

#[tokio::test]
async fn a_requested_retry_or_dead_letter_rolls_everything_back_and_middleware_reads_it() {
    let world = World::new().await;
    assert_eq!(deliver(&world, RETRY).await, Disposition::Retry { delay: millis(300), next_attempt: 2 });
    assert_eq!(deliver(&world, DEAD_LETTER).await, Disposition::DeadLetter { cause: "no such customer".into() });
    assert_eq!(world.committed().await, [0, 0, 0]);
    let expected =
        ["Some(Retry(300ms))", "settle Retry", "Some(DeadLetter(\"no such customer\"))", "settle DeadLetter"];
    assert_eq!(world.probe.events(), expected);
}

#[tokio::test]
async fn a_requested_complete_commits() {
    let world = World::new().await;
    assert_eq!(deliver(&world, COMPLETE).await, Disposition::Complete);
    assert_eq!(world.committed().await, [1, 1, 1]);
}

#[tokio::test]
async fn a_later_error_or_a_failed_commit_cancels_a_requested_complete() {
    let world = World::new().await;
    assert!(matches!(deliver(&world, COMPLETE_THEN_FAIL).await, Disposition::Retry { .. }));
    world
        .execute("alter table effects add unique (n) deferrable initially deferred; insert into effects (n) values (3)")
        .await;
    assert!(matches!(deliver(&world, COMPLETE).await, Disposition::Retry { .. }));
    assert_eq!(world.committed().await, [1, 0, 0]);
}

#[tokio::test]
async fn the_boundary_requests_complete_and_takes_no_request_after_either_ending() {
    struct Inspector;
    impl Middleware for Inspector {
        async fn call(&self, attempt: &mut Attempt, next: Next<'_>) -> Result<(), BoxError> {
            attempt.state::<std::sync::Arc<Kept>>()?.lock().push(attempt.settlement().clone());
            next.run(attempt).await
        }
    }
    let (world, kept) = (World::new().await, std::sync::Arc::new(Kept::default()));
    let pipeline =
        world.by_hand::<Db>(ask::pipeline().middleware(Inspector)).state(Kept::default()).state(kept.clone());
    let pipeline = pipeline.build().await.unwrap();
    for (request, standing) in [(NOTHING, Some(Request::Complete)), (FAIL, None)] {
        pipeline.deliver(delivery(&Placed(request)), ()).await.unwrap();
        let settlement = kept.lock().pop().unwrap();
        assert_eq!(settlement.requested(), standing);
        assert_eq!(settlement.retry(millis(1)), Err(SettlementError::Ended));
        assert_eq!(settlement.complete(), Err(SettlementError::Ended));
    }
}

#[tokio::test]
async fn an_app_carries_out_requests_and_its_middleware_reads_them() {
    let world = World::new().await;
    let app = start(world.app().consumer::<ask>().state(Kept::default())).await;
    send(&app, [Placed(RETRY), Placed(DEAD_LETTER)]).await;
    world.drained().await;
    assert_eq!(world.effects().await, [RETRY]);
    assert_eq!(world.probe.count("Some(Retry(300ms))"), 1);
    let letters = dead_letters(&app).await;
    assert_eq!((letters.len(), &*letters[0].cause, letters[0].attempts), (1, "no such customer", 1));
}
