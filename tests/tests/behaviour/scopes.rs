//! Scoped services, and the order of commit, disposal and settlement.

use sqlx::PgPool;

use crate::support::*;

/// Notes what another connection sees when it is disposed of.
struct Unit {
    number: usize,
}

impl ScopedService for Unit {
    async fn create(scope: &mut Scope) -> Result<Self, BoxError> {
        tokio::task::yield_now().await;
        Ok(Self { number: scope.state::<Probe>()?.note("create") })
    }

    async fn dispose(&self, scope: &Scope) -> Result<(), BoxError> {
        let (probe, pool) = (scope.state::<Probe>()?, scope.state::<PgPool>()?);
        let effects: i64 = sqlx::query_scalar("select count(*) from effects").fetch_one(&*pool).await?;
        probe.note(format!("dispose {} sees {effects}", self.number));
        if scope.settlement().retry(millis(1)).is_ok() || scope.settlement().dead_letter("late").is_ok() {
            probe.note("a late request was taken");
        }
        if probe.count("spoil disposal") > 0 && self.number == 1 { Err("cannot dispose".into()) } else { Ok(()) }
    }
}

struct UsesUnit;

impl Middleware for UsesUnit {
    async fn call(&self, attempt: &mut Attempt, next: Next<'_>) -> Result<(), BoxError> {
        let number = attempt.scoped::<Unit>().await?.number;
        attempt.state::<Probe>()?.note(format!("middleware has {number}"));
        next.run(attempt).await
    }
}

#[consumer(name = "scoped", context = Db, middleware(UsesUnit), retry(attempts = 2, delay = "1ms"))]
async fn handle(order: Placed, tx: &mut Tx<Db>, unit: Scoped<Unit>, probe: State<Probe>) -> Result<()> {
    probe.note(format!("handler has {}", unit.number));
    write(tx, order.0).await?;
    tx.send(&Issued(order.0))?;
    ensure!(unit.number as i32 >= order.0);
    Ok(())
}

async fn pipeline(world: &World) -> Pipeline {
    world.by_hand::<Db>(handle::pipeline()).scoped::<Unit>().state(world.pool.clone()).build().await.unwrap()
}

#[tokio::test]
async fn commit_comes_first_then_disposal_which_takes_no_request_then_settlement() {
    let world = World::new().await;
    pipeline(&world).await.deliver(delivery(&Placed(1)), ()).await.unwrap();
    let expected = ["create", "middleware has 1", "handler has 1", "dispose 1 sees 1", "settle Complete"];
    assert_eq!(world.probe.events(), expected);
}

#[tokio::test]
async fn a_retry_gets_a_fresh_scope_transaction_and_send_buffer() {
    let world = World::new().await;
    pipeline(&world).await.deliver(delivery(&Placed(2)), ()).await.unwrap();
    let first = ["create", "middleware has 1", "handler has 1", "dispose 1 sees 0"];
    let second = ["create", "middleware has 2", "handler has 2", "dispose 2 sees 1", "settle Complete"];
    assert_eq!(world.probe.events(), [&first[..], &second].concat());
    assert_eq!(world.committed().await, [1, 1, 1]);
}

#[tokio::test]
async fn a_disposal_error_prevents_settlement_and_bypasses_the_policy() {
    for order in [Placed(1), Placed(2)] {
        let world = World::new().await;
        world.probe.note("spoil disposal");
        let result = pipeline(&world).await.deliver(delivery(&order), ()).await;
        assert!(matches!(result, Err(Error::Unsettled(_))), "{result:?}");
        assert_eq!(world.probe.count("create"), 1);
        assert!(!world.probe.events().iter().any(|event| event.starts_with("settle")));
    }
}

#[tokio::test]
async fn after_a_disposal_error_the_delivery_comes_again_and_is_acknowledged_as_a_duplicate() {
    let (world, metrics) = (World::new().await, Metrics::new());
    world.probe.note("spoil disposal");
    let builder = world.app().consumer::<handle>().scoped::<Unit>().state(world.pool.clone());
    let app = start(builder.meter_provider(&metrics.provider)).await;
    send(&app, [Placed(1)]).await;
    world.drained().await;
    assert_eq!((world.committed().await, dead_letters(&app).await.len()), ([1, 1, 1], 0));
    assert_eq!((metrics.total("relayer.inbox.duplicates"), metrics.total("relayer.retries")), (1.0, 0.0));
}

#[tokio::test]
async fn a_service_that_only_the_handler_takes_is_created_for_it() {
    #[consumer(name = "alone", context = Db, retry(attempts = 1))]
    async fn handle(_: Placed, tx: &mut Tx<Db>, unit: Scoped<Unit>) -> Result<()> {
        Ok(write(tx, unit.number as i32).await?)
    }
    let world = World::new().await;
    let pipeline = world.by_hand::<Db>(handle::pipeline()).scoped::<Unit>().state(world.pool.clone());
    pipeline.build().await.unwrap().deliver(delivery(&Placed(1)), ()).await.unwrap();
    assert_eq!(world.probe.events(), ["create", "dispose 1 sees 1", "settle Complete"]);
}
