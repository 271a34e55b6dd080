//! Creating the tables.

use relayer_migrations::Location;

use crate::support::*;

#[tokio::test]
async fn ten_replicas_migrate_at_once_and_a_current_schema_gets_no_ddl() {
    let world = World::new().await;
    world.set_default("default_transaction_isolation = 'repeatable read'").await;
    let own_migrations = tempfile::tempdir().unwrap();
    std::fs::write(own_migrations.path().join("1_orders.sql"), "create table orders ()").unwrap();
    let migrator = sqlx::migrate::Migrator::new(own_migrations.path()).await.unwrap();
    let replicas = futures_util::future::try_join_all((0..10).map(|_| world.app().consumer::<bill>().build()));
    let (replicas, own) = tokio::join!(replicas, migrator.run(&world.pool));
    assert_eq!((replicas.unwrap().len(), own.unwrap()), (10, ()));
    assert_eq!((world.count("relayer.migrations").await, world.count("_sqlx_migrations").await), (1, 1));

    world
        .execute(
            "create function no_ddl() returns event_trigger language plpgsql as $$ begin raise 'DDL'; end $$;
            create event trigger no_ddl on ddl_command_start execute function no_ddl()",
        )
        .await;
    world.app().consumer::<bill>().build().await.unwrap();
}

#[tokio::test]
async fn the_plain_sql_makes_a_schema_that_composition_accepts() {
    let world = World::new().await;
    let unmigrated = || Relayer::builder().context::<Db>(&world.pool).state(world.probe.clone()).consumer::<bill>();
    assert_says(problems(unmigrated()).await.concat(), &["`Db`", "missing from schema `relayer`", ".migrate()"]);
    assert_eq!(world.count("pg_namespace where nspname = 'relayer'").await, 0);

    world.execute(&relayer_migrations::script(&Location::default())).await;
    let app = start(unmigrated()).await;
    send(&app, [Placed(1)]).await;
    world.until_count("effects", 1).await;
}

#[tokio::test]
async fn a_newer_schema_is_used_only_if_it_says_that_it_is_compatible() {
    let world = World::new().await;
    world.app().build().await.unwrap();
    world.execute("insert into relayer.migrations values (98, 1)").await;
    world.app().build().await.unwrap();
    world.execute("insert into relayer.migrations values (99, 99)").await;
    assert_says(problems(world.app()).await.concat(), &["version 99", "upgrade Relayer"]);
}

#[tokio::test]
async fn an_unusual_schema_or_prefix_works_or_is_refused_by_name() {
    let world = World::new().await;
    let at = |schema: &str, prefix: &str| {
        world.bare().context_with::<Db>(&world.pool, ContextOptions::new().schema(schema).prefix(prefix))
    };
    let longest = ("é".repeat(31), "P".repeat(42));
    for (n, (schema, prefix)) in (1..).zip([("Événements", "Über-"), ("select", "1"), (&*longest.0, &*longest.1)]) {
        let app = start(at(schema, prefix).consumer::<bill>()).await;
        send(&app, [Placed(1)]).await;
        world.until_count(&format!("\"{schema}\".\"{prefix}inbox\""), 1).await;
        assert_eq!(world.count("effects").await, n);
    }
    assert_says(problems(at("a\"; drop table effects; --", "")).await.concat(), &["schema", "drop table effects"]);
    assert_says(problems(at("s", &"p".repeat(43))).await.concat(), &["prefix", "63 bytes"]);
    assert_says(problems(at(&"é".repeat(32), "")).await.concat(), &["schema", "63 bytes"]);
}
