//! What waits, and where one message is.

use relayer_runtime::migrations::{Location, migrate};

use crate::support::*;

#[derive(serde::Serialize, serde::Deserialize, Message)]
#[message(name = "nobody.listens")]
struct Unheard;

#[consumer(name = "patient", context = Db, retry(quick = 1, delay = "1h"))]
async fn wait(_: Placed) -> anyhow::Result<()> {
    anyhow::bail!("the mail server is down")
}

#[tokio::test(flavor = "multi_thread")]
async fn status_and_find_tell_apart_every_way_to_be_stuck() {
    let world = World::with(|app| app.consumer::<bill>().consumer::<post>().consumer::<wait>()).await;
    world.fail(10, "the account is frozen").await;
    let placed = world.place(1).await;
    let posted = [world.post("a", 10).await, world.post("a", 11).await, world.post("a", 12).await];
    let later = world.send(Placed { n: 2 }, SendOptions::new().delay(Duration::from_secs(7200))).await;
    let unheard = world.send(Unheard, SendOptions::new()).await;
    world.start();
    world.until("relayer.dead_letters", 1).await;
    world.until("relayer.messages where lane = 'ledger' and state = 'queued'", 2).await;
    world.until("relayer.messages where attempts = 1 and lease is null", 1).await;
    world.until("relayer.messages where lane = 'billing'", 0).await;

    let status = world.json(&["status"]);
    let figures = |of: &Value, names: &[&str]| Value::from_iter(names.iter().map(|name| of[name].clone()));
    let consumer =
        |n: usize| figures(&status["consumers"][n], &["name", "pending", "retrying", "dead_letters", "blocked_keys"]);
    assert_eq!(
        [0, 1, 2].map(consumer),
        [json!(["billing", 0, 0, 0, 0]), json!(["ledger", 2, 0, 1, 1]), json!(["patient", 1, 1, 0, 0])]
    );
    assert_eq!(figures(&status["outbox"], &["pending", "scheduled", "unroutable"]), json!([0, 1, 1]));
    assert_eq!(figures(&status["blocked_keys"][0], &["consumer", "key", "waiting"]), json!(["ledger", "a", 2]));
    let text = world.run(&["status"]).ok();
    assert_shows(&text, "patient the mail server is down");
    assert_shows(&text, "2 1 the account is frozen");
    world.run(&["status", "--check"]).fails(5, "1 dead letter");

    let find = |id: Uuid| world.run(&["find", &id.to_string()]).ok();
    assert_shows(&find(placed), "billing processed");
    assert_shows(&find(placed), "patient retrying");
    assert_shows(&find(posted[0]), "ledger dead letter 1");
    assert_shows(&find(posted[2]), "ledger blocked by a dead letter");
    assert_shows(&find(later), "(outbox) scheduled");
    assert_shows(&find(unheard), "(outbox) unroutable");
    for spelling in [format!(" {:X} ", placed.simple()), placed.urn().to_string(), placed.braced().to_string()] {
        assert_eq!(world.json(&["find", &spelling])["processed"][0]["consumer"], "billing");
    }
    world.run(&["find", &Uuid::now_v7().to_string()]).fails(3, "no trace");
}

#[tokio::test]
async fn a_message_is_found_by_the_id_that_it_came_with_when_its_identity_differs() {
    let world = World::new().await;
    let id = world.place(1).await;
    let foreign = "update relayer.messages set inbox_id = md5('')::uuid, message_id = 'urn:UUID:' || upper(message_id)";
    world.execute(foreign).await;
    assert_eq!(world.admin.find(id).await.unwrap().waiting.len(), 1);
    world.execute("update relayer.messages set message_id = 'order-7', inbox_id = repeat('0', 32)::uuid").await;
    assert_eq!(world.admin.find("order-7").await.unwrap().waiting.len(), 1);
    assert!(world.admin.find(Uuid::nil()).await.unwrap().is_empty());
}

#[tokio::test]
async fn age_counts_from_the_send_and_leaves_out_what_is_scheduled() {
    let world = World::new().await;
    world.place(1).await;
    world.send(Placed { n: 2 }, SendOptions::new().delay(Duration::from_secs(7200))).await;
    world.run(&["status", "--check"]).ok();
    world.execute("update relayer.messages set created_at = now() - interval '1 hour'").await;
    let backlog = world.admin.backlog().await.unwrap();
    let hours = |age: Duration| age.as_secs() / 3600;
    let figures = backlog.iter().map(|lane| (lane.consumer.as_deref(), lane.waiting, lane.oldest.map(hours)));
    assert_eq!(Vec::from_iter(figures), [(None, 0, None), (Some("billing"), 1, Some(1))]);
    world.run(&["status", "--check"]).fails(5, "waited for 1h");
    world.run(&["status", "--check", "--max-age", "2 Hours"]).ok();
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_reload_either_schema_leads_to_all_rows() {
    let world = World::new().await;
    let mut conn = world.database.pool().acquire().await.unwrap();
    migrate(&mut conn, &Location::new("next", "").unwrap()).await.unwrap();
    let later = || SendOptions::new().delay(Duration::from_secs(7200));
    world.send(Placed { n: 1 }, later()).await;
    world.add_dead_letters(1, "billing", "declined", "0").await;
    world.app.reload::<Db>(ContextOptions::new().schema("next")).await.unwrap();
    world.send(Placed { n: 2 }, later()).await;
    world.start();
    let sent = world.json(&["send", "orders.placed", r#"{"n":3}"#, "--schema", "next"]);
    world.until("next.inbox", 1).await;
    for schema in ["relayer", "next"] {
        let status = world.json(&["status", "--schema", schema]);
        assert_eq!([&status["outbox"]["scheduled"], &status["consumers"][0]["dead_letters"]], [2, 1]);
        assert_shows(&world.run(&["find", sent["first_id"].as_str().unwrap(), "--schema", schema]).ok(), "processed");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn throughput_counts_each_message_once_across_a_change_of_retention() {
    let world = World::new().await;
    world.fail(0, "declined").await;
    world.start();
    for (round, retention) in [(1, 7200), (2, 7201), (3, 3600)] {
        world.app.reload::<Db>(ContextOptions::new().retention(Duration::from_secs(retention))).await.unwrap();
        for n in 0..4 {
            world.place(n).await;
        }
        world.until("relayer.inbox", 3 * round).await;
    }
    world.until("relayer.dead_letters", 3).await;
    world.add_dead_letters(5, "billing", "long ago", "1 day").await;
    let steps = world.admin.throughput(Duration::from_secs(10), 60).await.unwrap();
    let totals =
        steps.iter().fold((0, 0), |(processed, dead), step| (processed + step.processed, dead + step.dead_letters));
    assert_eq!((steps.len(), totals), (60, (9, 3)));
}

#[tokio::test]
async fn a_large_backlog_is_not_counted_for_every_probe_and_an_outage_still_shows() {
    let world = World::new().await;
    let fill = "insert into relayer.messages (inbox_id, due_at, lane, state, message_type, headers, body)
        select md5('')::uuid, now(), 'billing', 'ready', 't', '{}', '' from generate_series(1, 100000)";
    world.execute(fill).await;
    assert_eq!(world.admin.backlog().await.unwrap()[0].waiting, 100_000);
    let mut holder = world.database.pool().begin().await.unwrap();
    sqlx::query("lock table relayer.messages").execute(&mut *holder).await.unwrap();
    assert_eq!(world.admin.backlog().await.unwrap()[0].waiting, 100_000);
    holder.rollback().await.unwrap();
    world.execute("drop table relayer.locations").await;
    world.admin.backlog().await.unwrap_err();
}
