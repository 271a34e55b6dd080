//! Wrong wiring is a start-up error.

use sqlx::Executor;
use sqlx::postgres::PgPoolOptions;

use crate::support::*;

struct Session;

impl ScopedService for Session {
    async fn create(_: &mut Scope) -> Result<Self, BoxError> {
        Ok(Self)
    }
}

#[consumer(name = "needy", context = OtherDb)]
async fn needy(_: Placed, _: State<String>, _: Scoped<Session>) -> Result<()> {
    Ok(())
}

#[consumer(name = "billing", context = Db, timeout = "1s", ordered)]
async fn differing(_: Issued) -> Result<()> {
    Ok(())
}

#[tokio::test]
async fn all_problems_are_reported_at_once_and_leave_no_subscription_behind() {
    let world = World::new().await;
    let builder = world.app().consumer::<bill>().consumer::<bill>().consumer::<differing>().consumer::<needy>();
    let found = problems(builder.route::<Step>("nowhere").tuning(Tuning::new().prefetch(0))).await;
    let expected = [
        &["`billing`", "takes `orders.placed` twice"][..],
        &["`billing`", "differ on `timeout`, `ordered`"],
        &["`billing`", "`invoices.issued` has no key"],
        &["`needy`", "`.context::<OtherDb>(pool)`"],
        &["`needy`", "String", "`.state(value)`"],
        &["`needy`", "Session", ".scoped::<"],
        &["`accounts.step`", "no transport \"nowhere\""],
        &["`prefetch` must be"],
    ];
    for parts in expected {
        assert!(found.iter().any(|problem| parts.iter().all(|part| problem.contains(part))), "{parts:?} in {found:#?}");
    }
    assert_eq!((found.len(), world.count("relayer.subscriptions").await), (expected.len(), 0));
}

#[tokio::test]
async fn overrides_and_names_from_run_time_are_checked_again() {
    let world = World::new().await;
    let refused = [
        (ConsumerOptions::new().concurrency(0), "`concurrency` is zero"),
        (ConsumerOptions::new().concurrency(usize::MAX), "`concurrency` must be at most 65,535"),
        (ConsumerOptions::new().timeout(Duration::ZERO), "`timeout` is zero"),
        (ConsumerOptions::new().retry(attempts(0)), "`retry(attempts)` is zero"),
        (ConsumerOptions::new().inbox_schema("own"), "`Db` has an outbox"),
        (ConsumerOptions::new().transport("nowhere"), "no transport"),
    ];
    for (options, reason) in refused {
        assert_says(problems(world.app().consumer_with::<bill>(options)).await.concat(), &["`billing`", reason]);
    }
    for name in ["", "a'b", "a..b", &"n".repeat(201)] {
        let pipeline = Pipeline::builder(name).handler(bill).boundary(Boundary::of::<Db>());
        assert_says(problems(world.app().pipeline(pipeline)).await.concat(), &["name"]);
    }
}

#[tokio::test]
async fn with_two_databases_the_app_must_name_the_queues_context() {
    let (world, other) = (World::new().await, World::new().await);
    assert_says(problems(world.app().context::<OtherDb>(&other.pool)).await.concat(), &["`.queue_in::<Db>()`"]);
    assert_says(problems(world.app().context::<Db>(&other.pool)).await.concat(), &["registered twice"]);
    let app = world.app().build().await.unwrap();
    assert_says(app.begin::<OtherDb>().await.unwrap_err(), &["`OtherDb` is not registered"]);
}

#[tokio::test]
async fn a_server_that_is_read_only_too_old_or_not_postgresql_is_refused() {
    let world = World::new().await;
    // A search path that puts these first makes a real server claim to be another.
    world
        .execute(
            "create schema fork; create function fork.version() returns text as $$ select 'CockroachDB CCL v24' $$ language sql;
            create schema old; create function old.current_setting(text) returns text
            as $$ select case when $1 = 'server_version_num' then '120020' else pg_catalog.current_setting($1) end $$ language sql",
        )
        .await;
    let sessions = [
        ("set default_transaction_read_only = on", "read-only"),
        ("set search_path = fork, pg_catalog", "not PostgreSQL"),
        ("set search_path = old, pg_catalog", "too old"),
        ("begin", "arrive inside a transaction"),
    ];
    for (statement, reason) in sessions {
        let pool = PgPoolOptions::new()
            .after_connect(move |conn, _| Box::pin(async move { conn.execute(statement).await.map(drop) }));
        let builder = world.bare().context::<Db>(pool.connect_lazy(&world.url).unwrap());
        assert_says(problems(builder).await.concat(), &["context `Db`", reason]);
    }
}

#[tokio::test]
async fn a_hand_built_pipeline_is_checked_too() {
    let world = World::new().await;
    let error = world.by_hand::<Db>(needy::pipeline().order(Order::ByKey)).build().await.unwrap_err();
    assert_says(error, &["`OtherDb` is not registered", "String", "Session", "order needs stored rows"]);
}

#[tokio::test]
async fn all_consumers_adds_the_catalogue_without_what_was_registered_by_name() {
    let world = World::new().await;
    let found = problems(world.app().consumer::<needy>().all_consumers()).await;
    assert_says(found.concat(), &["`elsewhere`: the context `OtherDb` is not registered"]);
    assert!(!found.iter().any(|problem| problem.contains("`needy`") && problem.contains("twice")), "{found:?}");
}

#[tokio::test]
async fn a_state_that_is_registered_twice_is_refused() {
    let world = World::new().await;
    assert_says(problems(world.app().state(1_u8).state(2_u8)).await.concat(), &["u8", "twice"]);
}
