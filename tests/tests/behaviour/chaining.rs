//! Attempts that follow each other on one connection.

use crate::support::*;

const TIMEOUTS: &str =
    "current_setting('lock_timeout') || ' ' || current_setting('idle_in_transaction_session_timeout')";

/// Notes whether the session has the claim prepared, and its timeouts.
#[consumer(name = "looking", context = Db, concurrency = 1)]
async fn look(order: Placed, tx: &mut Tx<Db>, probe: State<Probe>) -> Result<()> {
    let ours = "from pg_prepared_statements where from_sql";
    let facts = format!("select (select min(name) {ours}), {TIMEOUTS}");
    let (prepared, timeouts): (Option<String>, String) =
        sqlx::query_as(sqlx::AssertSqlSafe(facts)).fetch_one(tx.conn()).await?;
    probe.note(timeouts);
    if let Some(name) = prepared
        && probe.note("prepared") == 3
    {
        sqlx::raw_sql(sqlx::AssertSqlSafe(format!("deallocate {name}"))).execute(tx.conn()).await?;
    }
    Ok(write(tx, order.0).await?)
}

async fn drain(world: &World, builder: RelayerBuilder) {
    let app = builder.consumer::<look>().build().await.unwrap();
    send(&app, (0..200).map(Placed)).await;
    let app = run(app);
    world.drained().await;
    assert_eq!((world.sorted_effects().await, dead_letters(&app).await.len()), (Vec::from_iter(0..200), 0));
}

#[tokio::test]
async fn the_claim_is_prepared_again_when_it_is_gone_and_the_session_gets_its_timeouts_back() {
    for (set, own) in [("set lock_timeout = '7s'", "7s 0"), ("set idle_in_transaction_session_timeout = '9h'", "0 9h")]
    {
        let world = World::new().await;
        let pool = sqlx::postgres::PgPoolOptions::new()
            .max_connections(1)
            .after_connect(move |conn, _| Box::pin(async move { sqlx::raw_sql(set).execute(conn).await.map(drop) }));
        let pool = pool.connect_lazy(&world.url).unwrap();
        let backend = async || sqlx::query_scalar::<_, i32>("select pg_backend_pid()").fetch_one(&pool).await.unwrap();
        let first_backend = backend().await;
        // PostgreSQL 13 and 14 cannot parse this many milliseconds as an interval.
        let options = ContextOptions::new().retention(Duration::from_secs(400 * 24 * 3600));
        drain(&world, world.bare().context_with::<Db>(pool.clone(), options)).await;
        assert_eq!(world.count("relayer.inbox where expires_at - processed_at = '400 days'").await, 200);
        assert!(world.probe.count("prepared") > 3);
        assert_eq!(world.probe.count(&format!("{} 40s", own.split(' ').next().unwrap())), 200);
        let after = sqlx::query_scalar::<_, String>(sqlx::AssertSqlSafe(format!("select {TIMEOUTS}")));
        assert_eq!((&*after.fetch_one(&pool).await.unwrap(), backend().await), (own, first_backend));
    }
}

#[tokio::test]
async fn behind_a_pooler_the_claim_is_never_prepared() {
    let world = World::new().await;
    drain(&world, world.bare().context_with::<Db>(world.pool_of(2), ContextOptions::new().behind_pooler(true))).await;
    assert_eq!((world.probe.count("prepared"), world.probe.count("0 40s")), (0, 200));
}

#[tokio::test]
async fn behind_a_pooler_that_was_not_declared_the_claim_is_never_prepared() {
    let world = World::new().await;
    world.app().build().await.unwrap();
    let (pool, _pooler) = start_pooler(&world, "pool_mode = session").await;
    drain(&world, world.bare().context::<Db>(pool)).await;
    assert_eq!(world.probe.count("prepared"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn with_a_synchronous_standby_every_claim_is_the_one_that_waits_for_it() {
    let (world, _server) = World::private(&["synchronous_standby_names=absent", "synchronous_commit=local"]).await;
    drain(&world, world.app()).await;
    assert_eq!(world.probe.count("prepared"), 0);
}

#[tokio::test]
async fn a_lock_on_the_inbox_does_not_hold_back_the_commit_before_a_chained_claim() {
    #[consumer(name = "waiting", context = Db, concurrency = 1, timeout = "1h")]
    async fn wait(order: Placed, tx: &mut Tx<Db>, probe: State<Probe>) -> Result<()> {
        if probe.note("started") == 10 {
            probe.until("go").await;
        }
        Ok(write(tx, order.0).await?)
    }
    let world = World::new().await;
    let app = world.app().consumer::<wait>().build().await.unwrap();
    send(&app, (0..30).map(Placed)).await;
    let _app = run(app);
    world.probe.until_times("started", 10).await;
    let mut maintenance = world.pool.begin().await.unwrap();
    let (locked, ()) = tokio::join!(sqlx::raw_sql("lock table relayer.inbox").execute(&mut *maintenance), async {
        world.until_count("pg_stat_activity where datname = current_database() and wait_event = 'relation' and query like 'lock%'", 1).await;
        world.probe.note("go");
    });
    locked.unwrap();
    world.until_count("relayer.messages", 20).await;
    maintenance.rollback().await.unwrap();
    world.drained().await;
    assert_eq!(world.sorted_effects().await, Vec::from_iter(0..30));
}
