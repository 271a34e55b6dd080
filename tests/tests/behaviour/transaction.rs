//! One attempt, one transaction.

use std::collections::HashSet;

use crate::support::*;

#[tokio::test]
async fn a_message_goes_through_a_chain_of_consumers_once() {
    #[consumer(name = "mailing", context = Db)]
    async fn mail(invoice: Issued, tx: &mut Tx<Db>) -> sqlx::Result<()> {
        write(tx, -invoice.0).await
    }
    let world = World::new().await;
    let app = start(world.app().consumer::<bill>().consumer::<mail>()).await;
    send(&app, (1..=300).map(Placed)).await;
    world.until_count("effects", 600).await;
    world.drained().await;
    app.stop().await;
    assert_eq!(world.sorted_effects().await, Vec::from_iter((-300..=300).filter(|n| *n != 0)));
    assert_eq!(world.committed().await, [600, 600, 0]);
}

#[tokio::test]
async fn attempts_never_share_a_transaction_even_on_one_connection() {
    #[consumer(name = "single", context = Db, concurrency = 1, retry(delay = "1ms"))]
    async fn handle(order: Placed, tx: &mut Tx<Db>, delivery: &Delivery, probe: State<Probe>) -> Result<()> {
        probe.note(sqlx::query_scalar::<_, i64>("select txid_current()").fetch_one(tx.conn()).await?);
        write(tx, order.0).await?;
        ensure!(order.0 % 5 != 0 || delivery.attempt() > 1);
        Ok(())
    }
    let world = World::new().await;
    let app = world.app().consumer::<handle>().build().await.unwrap();
    send(&app, (0..50).map(Placed)).await;
    let _app = run(app);
    world.drained().await;
    assert_eq!(HashSet::<_>::from_iter(world.probe.events()).len(), 60);
    assert_eq!(world.sorted_effects().await, Vec::from_iter(0..50));
}

struct Pause;

impl Middleware for Pause {
    async fn call(&self, attempt: &mut Attempt, next: Next<'_>) -> Result<(), BoxError> {
        let probe = attempt.state::<Probe>()?;
        let claims =
            sqlx::query_scalar("select count(*) from relayer.inbox where consumer = 'paused' and message_id = $1");
        let claims: i64 = claims.bind(attempt.delivery().id()).fetch_one(attempt.conn()).await?;
        probe.note(format!("claims {claims}"));
        next.run(attempt).await?;
        write(attempt.conn(), 100).await?;
        attempt.tx::<Db>()?.send(&Issued(100))?;
        probe.note("returned");
        probe.until("go").await;
        Ok(())
    }
}

#[tokio::test]
async fn the_claim_comes_first_and_everything_commits_together_after_the_middleware() {
    let world = World::new().await;
    let declared = Pipeline::builder("paused").handler(bill).boundary(Boundary::of::<Db>()).middleware(Pause);
    let pipeline = world.by_hand::<Db>(declared).build().await.unwrap();
    let look = async {
        world.probe.until("returned").await;
        assert_eq!(world.committed().await, [0, 0, 0]);
        world.probe.note("go");
    };
    assert_eq!(tokio::join!(pipeline.deliver(delivery(&Placed(1)), ()), look).0.unwrap(), Disposition::Complete);
    assert_eq!(world.probe.events(), ["claims 1", "bill", "returned", "go", "settle Complete"]);
    assert_eq!(world.committed().await, [2, 1, 2]);
}

#[tokio::test]
async fn many_statements_commit_in_one_transaction_when_nothing_is_sent() {
    #[consumer(name = "quiet", context = Db)]
    async fn handle(_: Placed, tx: &mut Tx<Db>) -> Result<()> {
        for n in 0..20 {
            write(tx, n).await?;
        }
        Ok(())
    }
    let world = World::new().await;
    let pipeline = world.by_hand::<Db>(handle::pipeline()).build().await.unwrap();
    pipeline.deliver(delivery(&Placed(1)), ()).await.unwrap();
    assert_eq!(world.committed().await, [20, 1, 0]);
    assert_eq!(
        world.count("(select distinct xmin::text from effects union select xmin::text from relayer.inbox) t").await,
        1
    );
}

struct Layer(&'static str);

impl Middleware for Layer {
    async fn call(&self, attempt: &mut Attempt, next: Next<'_>) -> Result<(), BoxError> {
        let probe = attempt.state::<Probe>()?;
        probe.note(format!("enter {}", self.0));
        write(attempt.conn(), 0).await?;
        next.run(attempt).await?;
        ensure_second_time(&probe, self.0)
    }
}

fn ensure_second_time(probe: &Probe, layer: &str) -> Result<(), BoxError> {
    if probe.note(format!("leave {layer}")) == 1 && layer == "outer" { Err("too late?".into()) } else { Ok(()) }
}

#[tokio::test]
async fn the_boundary_surrounds_all_middleware_which_nests_in_order_and_skips_duplicates() {
    #[consumer(name = "layers", context = Db, middleware(Layer("outer"), Layer("inner")), retry(delay = "1ms"))]
    async fn handle(_: Placed, probe: State<Probe>) -> Result<()> {
        probe.note("handler");
        Ok(())
    }
    let world = World::new().await;
    let pipeline = world.by_hand::<Db>(handle::pipeline()).build().await.unwrap();
    let message = delivery(&Placed(1));
    pipeline.deliver(message.clone(), ()).await.unwrap();
    pipeline.deliver(message, ()).await.unwrap();
    let once = ["enter outer", "enter inner", "handler", "leave inner", "leave outer"];
    assert_eq!(world.probe.events(), [&once[..], &once, &["settle Complete"; 2]].concat());
    assert_eq!(
        world.count("effects").await,
        2,
        "the outermost layer's error should have rolled back the first attempt"
    );
}

#[tokio::test]
async fn middleware_that_swallows_an_inner_error_cannot_commit() {
    struct Swallow;
    impl Middleware for Swallow {
        async fn call(&self, attempt: &mut Attempt, next: Next<'_>) -> Result<(), BoxError> {
            let _ = next.run(attempt).await;
            Ok(())
        }
    }
    #[consumer(name = "half", context = Db, middleware(Swallow), retry(attempts = 1))]
    async fn handle(_: Placed, tx: &mut Tx<Db>) -> Result<()> {
        write(tx, 1).await?;
        bail!("half done")
    }
    let world = World::new().await;
    let pipeline = world.by_hand::<Db>(handle::pipeline()).build().await.unwrap();
    let disposition = pipeline.deliver(delivery(&Placed(1)), ()).await.unwrap();
    assert_eq!(disposition, Disposition::DeadLetter { cause: "half done".into() });

    struct Refuse;
    impl Middleware for Refuse {
        async fn call(&self, _: &mut Attempt, _: Next<'_>) -> Result<(), BoxError> {
            Err("not now".into())
        }
    }
    let pipeline = world.by_hand::<Db>(handle::pipeline().middleware(Refuse)).build().await.unwrap();
    let disposition = pipeline.deliver(delivery(&Placed(1)), ()).await.unwrap();
    assert_eq!(disposition, Disposition::DeadLetter { cause: "not now".into() });
    assert_eq!(world.committed().await, [0, 0, 0]);
}

#[tokio::test]
async fn the_declared_context_is_used_whatever_the_handler_depends_on() {
    #[consumer(name = "elsewhere", context = OtherDb)]
    async fn handle(order: Placed, _decoy: State<sqlx::PgPool>, tx: &mut Tx<OtherDb>) -> Result<()> {
        write(tx, order.0).await?;
        tx.send(&Issued(order.0))?;
        Ok(())
    }
    #[consumer(name = "back", context = Db)]
    async fn back(invoice: Issued, tx: &mut Tx<Db>) -> sqlx::Result<()> {
        write(tx, -invoice.0).await
    }
    let (world, other) = (World::new().await, World::new().await);
    let builder = world.app().context::<OtherDb>(&other.pool).queue_in::<Db>().state(world.pool.clone());
    let app = start(builder.consumer::<handle>().consumer::<back>()).await;
    send(&app, [Placed(7)]).await;
    world.until_count("effects", 1).await;
    world.drained().await;
    other.drained().await;
    assert_eq!((world.effects().await, other.effects().await), (vec![-7], vec![7]));
    assert_eq!(other.count("relayer.inbox where consumer = 'elsewhere'").await, 1);
    assert_eq!(world.count("relayer.inbox where consumer = 'elsewhere'").await, 0);
}

#[tokio::test]
async fn a_consumers_identity_is_its_name_across_replicas_and_restarts() {
    let world = World::new().await;
    let named = |name| Pipeline::builder(name).handler(bill).boundary(Boundary::of::<Db>());
    let replica = || start(world.app().pipeline(named("first")).pipeline(named("second")));
    let replicas = [replica().await, replica().await];
    let ids = send(&replicas[0], (0..40).map(Placed)).await;
    world.until_count("effects", 80).await;
    for replica in replicas {
        replica.stop().await;
    }

    let restarted = replica().await;
    send_with(&restarted, Placed(0), SendOptions::new().id(ids[0])).await;
    world.drained().await;
    assert_eq!(world.sorted_effects().await, Vec::from_iter((0..40).flat_map(|n| [n, n])));
}

#[tokio::test]
async fn handlers_of_different_types_share_a_name_and_old_names_are_accepted() {
    #[derive(serde::Serialize, serde::Deserialize, Message)]
    #[message(name = "invoices.sent", alias = "invoices.issued")]
    struct Renamed(i32);
    #[consumer(name = "billing", context = Db)]
    async fn file(invoice: Renamed, tx: &mut Tx<Db>) -> sqlx::Result<()> {
        write(tx, -invoice.0).await
    }
    let world = World::new().await;
    let app = start(world.app().consumer::<bill>().consumer::<file>()).await;
    send(&app, [Placed(3)]).await;
    world.until_count("relayer.inbox where consumer = 'billing'", 2).await;
    assert_eq!(world.effects().await, [3, -3]);
}

#[tokio::test]
async fn middleware_that_drops_the_handler_half_way_cannot_commit() {
    struct Impatient;
    impl Middleware for Impatient {
        async fn call(&self, attempt: &mut Attempt, next: Next<'_>) -> Result<(), BoxError> {
            let probe = attempt.state::<Probe>()?;
            tokio::select! {
                result = next.run(attempt) => result,
                () = probe.until("written") => Ok(()),
            }
        }
    }
    #[consumer(name = "halved", context = Db, middleware(Impatient), retry(attempts = 1))]
    async fn handle(order: Placed, tx: &mut Tx<Db>, probe: State<Probe>) -> Result<()> {
        write(tx, order.0).await?;
        probe.note("written");
        std::future::pending().await
    }
    let world = World::new().await;
    let pipeline = world.by_hand::<Db>(handle::pipeline()).build().await.unwrap();
    assert_says(format!("{:?}", pipeline.deliver(delivery(&Placed(1)), ()).await), &["DeadLetter", "dropped"]);
    assert_eq!(world.committed().await, [0, 0, 0]);
}
