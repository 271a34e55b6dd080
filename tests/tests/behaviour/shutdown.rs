//! Stopping gracefully.

use crate::support::*;

const FINISHES: i32 = 0;
const WAITS_TO_RETRY: i32 = 1;
const NEVER_FINISHES: i32 = 2;

#[consumer(name = "draining", context = Db, concurrency = 2, retry(attempts = 3, delay = "1s", max_delay = "1s"))]
async fn drain(order: Placed, tx: &mut Tx<Db>, probe: State<Probe>) -> Result<()> {
    write(tx, order.0).await?;
    tx.send(&Issued(order.0))?;
    probe.note(order.0);
    match order.0 {
        FINISHES => probe.until("go").await,
        WAITS_TO_RETRY => bail!("not yet"),
        NEVER_FINISHES => std::future::pending().await,
        _ => {}
    }
    Ok(())
}

#[tokio::test]
async fn a_stop_drains_running_work_releases_the_rest_and_spends_no_attempt() {
    let world = World::new().await;
    let pool = world.pool_of(10);
    let builder = world.bare().context::<Db>(&pool).consumer::<drain>().drop_unroutable::<Issued>();
    let app = builder.tuning(brisk().shutdown_timeout(Duration::from_secs(2))).build().await.unwrap();
    // The first ones widen the prefetch window, and their acknowledgements are still pending.
    send(&app, (100..110).chain([FINISHES, WAITS_TO_RETRY, NEVER_FINISHES]).chain(200..210).map(Placed)).await;
    world.execute("update relayer.messages set attempts = 2 where body = '2'").await;
    let app = run(app);
    world.probe.until("0").await;
    world.probe.until("2").await;
    app.ask_to_stop();
    eventually("the app says that it is stopping", async || !app.health().await.ready).await;
    world.probe.note("go");
    let handle = app.clone();
    app.stop().await;

    assert_eq!(world.sorted_effects().await, Vec::from_iter([FINISHES].into_iter().chain(100..110)));
    assert_eq!(world.count("relayer.messages where lease is null and abandoned = 0").await, 12);
    assert_eq!(world.count("relayer.messages").await, 12);
    assert_eq!(world.count("relayer.messages where body = '2' and attempts = 2 and due_at <= now()").await, 1);
    assert_eq!(world.count("relayer.messages where body = '1' and attempts = 1").await, 1);
    assert_eq!(world.count("relayer.dead_letters").await, 0);
    tokio::time::timeout(DEADLINE, pool.close()).await.expect("no connection should still be held");
    assert!(!handle.health().await.live);
}

#[tokio::test]
async fn a_stop_during_a_quick_retry_keeps_the_record_of_the_failed_attempt() {
    #[consumer(name = "retrying", context = Db, retry(delay = "1ms"))]
    async fn handle(_: Placed, probe: State<Probe>) -> Result<()> {
        ensure!(probe.note("run") > 1, "the first fails");
        std::future::pending().await
    }
    let world = World::new().await;
    let app = start(world.app().consumer::<handle>().tuning(brisk().shutdown_timeout(millis(1)))).await;
    send(&app, [Placed(1)]).await;
    world.probe.until_times("run", 2).await;
    app.stop().await;
    assert_eq!(world.count("relayer.messages where attempts = 1 and lease is null").await, 1);
}

#[tokio::test]
async fn run_stops_gracefully_on_sigterm_and_sigint() {
    if let Some(world) = World::of_parent() {
        return world.app().consumer::<bill>().build().await.unwrap().run().await.unwrap();
    }
    let world = World::new().await;
    let app = world.app().consumer::<bill>().build().await.unwrap();
    for signal in ["-TERM", "-INT"] {
        let mut child = world.rerun_in_child();
        send(&app, [Placed(1)]).await;
        world.drained().await;
        let kill =
            std::process::Command::new("sh").args(["-c", &format!("kill {signal} {}", child.id().unwrap())]).status();
        assert!(kill.unwrap().success());
        assert_eq!(child.wait().await.unwrap().code(), Some(0), "{signal}");
    }
}

#[tokio::test]
async fn an_app_runs_once_at_a_time_and_can_run_again() {
    let world = World::new().await;
    let app = world.app().consumer::<bill>().build().await.unwrap();
    assert!(app.health().await.live && !app.health().await.ready);
    for n in 1..=2 {
        let running = run(app.clone());
        send_with(&app, Placed(n), SendOptions::new().delay(millis(1))).await;
        world.until_count("effects", n.into()).await;
        assert_says(app.run_until(async {}).await.unwrap_err(), &["running already"]);
        running.stop().await;
    }
}

#[test]
fn a_runtime_can_end_under_an_app_that_holds_a_full_prefetch() {
    #[consumer(name = "held", context = Db, concurrency = 2)]
    async fn hold(order: Placed, probe: State<Probe>) -> Result<()> {
        if order.0 > 600 {
            probe.note("holding");
            std::future::pending::<()>().await;
        }
        Ok(())
    }
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (world, app) = runtime.block_on(async {
        let world = World::new().await;
        let app = start(world.app().consumer::<hold>()).await;
        send(&app, (0..1200).map(Placed)).await;
        world.probe.until_times("holding", 2).await;
        (world, app)
    });
    drop(runtime);
    assert_eq!(world.probe.count("holding"), 2);
    drop(app);
}
