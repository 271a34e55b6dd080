//! What becomes of a transaction's connection, and what is said when that breaks.

use relayer_servers::Cut;
use sqlx::{AssertSqlSafe, Executor, PgConnection, PgPool};

use crate::support::*;

async fn backend(conn: &mut PgConnection) -> sqlx::Result<i32> {
    sqlx::query_scalar("select pg_backend_pid()").fetch_one(conn).await
}

#[tokio::test]
async fn a_connection_outlives_failed_attempts_but_not_a_cancelled_statement() {
    #[consumer(name = "reusing", context = Db, concurrency = 1, retry(attempts = 1), timeout = "3s")]
    async fn handle(how: Step, tx: &mut Tx<Db>) -> Result<()> {
        let backend = backend(tx).await?.to_string();
        sqlx::query("insert into effects (n, key) values ($1, $2)")
            .bind(how.n)
            .bind(backend)
            .execute(tx.conn())
            .await?;
        tx.conn().execute(AssertSqlSafe(how.key)).await?;
        Ok(())
    }
    let world = World::new().await;
    world.execute("alter table effects add unique (n) deferrable initially deferred").await;
    let app = start(world.bare().context::<Db>(world.pool_of(1)).consumer::<handle>()).await;
    let backends = async |steps: Vec<Step>| {
        send(&app, steps).await;
        world.drained().await;
        world.count("(select distinct key from effects) backends").await
    };
    // The second 1 is refused by the commit.
    assert_eq!(backends([1, 2, 3, 1, 4, 5].map(|n| step("", n)).into()).await, 1);
    assert_eq!(backends(vec![step("select 1 / 0", 6), step("", 7)]).await, 1);
    // The cancel could arrive late, and hit the next attempt.
    assert_eq!(backends(vec![step("select pg_sleep(600)", 8), step("", 9)]).await, 2);
    assert_eq!(world.sorted_effects().await, [1, 2, 3, 4, 5, 7, 9]);
}

#[tokio::test]
async fn an_error_after_the_connection_has_ended_spends_no_attempt() {
    #[consumer(name = "cut", context = Db, retry(attempts = 1))]
    async fn handle(_: Placed, tx: &mut Tx<Db>, pool: State<PgPool>, probe: State<Probe>) -> Result<()> {
        if probe.note("run") > 1 {
            return Ok(write(tx, 1).await?);
        }
        let end = sqlx::query_scalar::<_, bool>("select pg_terminate_backend($1)");
        let backend = backend(tx).await?;
        end.bind(backend).fetch_one(&*pool).await?;
        let alive = || sqlx::query("select from pg_stat_activity where pid = $1").bind(backend).fetch_all(&*pool);
        while !alive().await?.is_empty() {}
        bail!("an error that does not name its cause")
    }
    let world = World::new().await;
    let pipeline = world.by_hand::<Db>(handle::pipeline()).state(world.pool.clone()).build().await.unwrap();
    assert_eq!(pipeline.deliver(delivery(&Placed(1)), ()).await.unwrap(), Disposition::Complete);
    assert_eq!(world.effects().await, [1]);
}

#[tokio::test]
async fn a_commit_says_that_it_rolled_back_only_when_that_is_certain() {
    let world = World::new().await;
    let ends_session = "create function hang_up() returns trigger language plpgsql as
        $$ begin perform pg_terminate_backend(pg_backend_pid()); return null; end $$;
        create constraint trigger hang_up after insert on effects deferrable initially deferred
        for each row when (new.n = 0) execute function hang_up();
        alter table effects add unique (n) deferrable initially deferred";
    world.execute(ends_session).await;
    let (pool, proxy) = world.proxied();
    let app = world.bare().context::<Db>(pool).build().await.unwrap();
    let commit = async |n| {
        let mut tx = app.begin::<Db>().await.unwrap();
        write(&mut tx, n).await.unwrap();
        tx.commit().await
    };
    proxy.cut_at("close relayer_guard", Cut::BeforeReply);
    assert!(matches!(commit(1).await, Err(Error::CommitUnknown(_))));
    world.until_count("effects", 1).await;
    assert!(matches!(commit(1).await, Err(Error::RolledBack(_))));
    // A session can also be ended after its commit record is written.
    assert!(matches!(commit(0).await, Err(Error::CommitUnknown(_))));
}

#[tokio::test]
async fn the_locks_of_an_owned_transaction_are_free_when_its_rollback_returns() {
    let world = World::new().await;
    let (pool, proxy) = world.proxied();
    let app = world.bare().context::<Db>(pool).build().await.unwrap();
    let mut tx = app.begin::<Db>().await.unwrap();
    write(&mut tx, 1).await.unwrap();
    let before = proxy.round_trips();
    tx.rollback().await;
    assert!(proxy.round_trips() > before);
    world.execute("begin; lock effects nowait; commit").await;
}
