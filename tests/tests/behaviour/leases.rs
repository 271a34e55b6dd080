//! Leases, and the cost of taking them.

use sqlx::{Executor, Row};

use crate::support::*;

#[consumer(name = "slow", context = PlainDb)]
async fn slow(order: Placed, tx: &mut Tx<PlainDb>, probe: State<Probe>) -> Result<()> {
    probe.note("running");
    probe.until("go").await;
    Ok(write(tx, order.0).await?)
}

#[tokio::test]
async fn with_the_whole_pool_in_slow_handlers_leases_are_renewed_and_dispatch_goes_on() {
    let world = World::new().await;
    let replica = || {
        let pool = world.pool_of(4);
        let builder = world.bare().context::<Db>(&pool).context::<PlainDb>(&pool);
        start(builder.consumer_with::<slow>(ConsumerOptions::new().concurrency(4)).tuning(brisk().lease(millis(1500))))
    };
    let busy = replica().await;
    send(&busy, (0..4).map(Placed)).await;
    world.probe.until_times("running", 4).await;
    world.enqueue("", Envelope::encode(&Issued(1)).unwrap()).await;
    world.until_count("relayer.messages where state = 'unroutable'", 1).await;

    let _idle = replica().await;
    world.until_count("relayer.messages where lane = 'slow' and due_at > created_at + '6 s'", 4).await;
    world.probe.note("go");
    world.drained().await;
    // The consumer has no inbox, so a lost lease would show.
    assert_eq!((world.sorted_effects().await, world.probe.count("running")), (vec![0, 1, 2, 3], 4));
}

#[tokio::test]
async fn default_concurrency_leaves_connections_for_the_app_however_many_consumers_share_the_pool() {
    let world = World::new().await;
    let pool = world.pool_of(4);
    let named = |name| Pipeline::builder(name).handler(slow).boundary(Boundary::of::<PlainDb>());
    let builder = world.bare().context::<Db>(&pool).context::<PlainDb>(&pool);
    let app = start(builder.pipeline(named("one")).pipeline(named("two")).pipeline(named("three"))).await;
    send(&app, (0..10).map(Placed)).await;
    world.probe.until_times("running", 3).await;
    world.until_count("relayer.messages where lease is not null", 9).await;
    send(&app, [Placed(10)]).await;
    assert_eq!(world.probe.count("running"), 3);
    world.probe.note("go");
    world.until_count("effects", 33).await;
}

#[tokio::test]
async fn a_worker_that_was_suspended_past_its_lease_changes_nothing_with_its_stale_token() {
    #[consumer(name = "paused", context = PlainDb, retry(attempts = 2, quick = 1))]
    async fn handle(order: Placed, probe: State<Probe>, settlement: &Settlement) -> Result<()> {
        probe.note("running");
        probe.until("go").await;
        match order.0 {
            0 => settlement.complete()?,
            1 => settlement.retry(millis(1))?,
            _ => settlement.dead_letter("stale")?,
        }
        Ok(())
    }
    let world = World::new().await;
    let app = start(world.app().context::<PlainDb>(&world.pool).consumer::<handle>()).await;
    send(&app, (0..3).map(Placed)).await;
    world.probe.until_times("running", 3).await;
    // What another replica's claim does to the rows.
    world.execute("update relayer.messages set lease = 7, due_at = 'infinity'").await;
    world.probe.note("go");
    app.stop().await;
    assert_eq!(world.count("relayer.messages where lease = 7 and due_at = 'infinity' and attempts = 0").await, 3);
    assert_eq!(world.count("relayer.dead_letters").await, 0);
}

#[tokio::test]
async fn a_claim_that_was_planned_on_an_empty_table_costs_only_its_batch_on_a_full_one() {
    let world = World::new().await;
    world.app().build().await.unwrap();
    let mut conn = world.pool.acquire().await.unwrap();
    let claim = "select count(*) from relayer.advance('lane', '{}', '{}', '{}', 10), relayer.poll('{lane}'),
        relayer.lease('lane', '-infinity', 10, 1000000, 1, 30)";
    world.execute("analyze relayer.messages").await;
    for _ in 0..10 {
        conn.execute(claim).await.unwrap();
    }
    world
        .execute(
            "insert into relayer.messages (inbox_id, lane, state, due_at, message_type, key, headers, body)
            select lpad(to_hex(n), 32, '0')::uuid, 'lane', (array['ready', 'arriving', 'queued', 'ready'])[kind + 1],
                case when kind < 2 then now() + '1 day' else now() end, 'type', 'one key', '{}', ''
            from generate_series(1, 500000) as n, lateral (select case when n > 499000 then 3 else n % 3 end) as k (kind)",
        )
        .await;

    conn.execute("begin").await.unwrap();
    let touched =
        "select seq_tup_read + idx_tup_fetch + (select sum(pg_stat_get_xact_tuples_returned(indexrelid))::bigint
        from pg_index where indrelid = relid) from pg_stat_xact_user_tables where relname = 'messages'";
    let before: i64 = conn.fetch_one(touched).await.unwrap().get(0);
    assert_eq!(conn.fetch_one(claim).await.unwrap().get::<i64, _>(0), 10);
    let after: i64 = conn.fetch_one(touched).await.unwrap().get(0);
    assert!((10..200).contains(&(after - before)), "the claim touched {} rows", after - before);
}

#[tokio::test]
async fn traffic_goes_on_beside_an_old_snapshot_and_the_tables_carry_vacuum_settings() {
    let world = World::new().await;
    let app = start(world.app().consumer::<bill>().drop_unroutable::<Issued>()).await;
    let mut snapshot = world.pool.begin_with("begin isolation level repeatable read").await.unwrap();
    snapshot.execute("select from relayer.messages").await.unwrap();
    for _ in 0..5 {
        send(&app, (0..200).map(Placed)).await;
        world.drained().await;
    }
    assert_eq!(world.count("effects").await, 1000);
    let tuned = "pg_class where relname in ('messages', 'inbox') and reloptions::text like '%vacuum_scale_factor%'";
    assert_eq!(world.count(tuned).await, 2);
}
