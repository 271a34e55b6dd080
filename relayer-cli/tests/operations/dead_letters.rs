use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_message_is_found_shown_replayed_and_handled_once() {
    let world = World::new().await;
    world.fail(7, "the card was declined").await;
    let id = world.send(Placed { n: 7 }, SendOptions::new().header("tenant", "eu")).await.to_string();
    world.start();
    world.until("relayer.dead_letters", 1).await;

    assert_shows(&world.run(&["dead", "list"]).ok(), &format!("billing orders.placed {id} 2 the card was declined"));
    let shown = world.run(&["dead", "show", &id.to_uppercase()]).ok();
    assert_shows(&shown, "tenant eu");
    assert_shows(&shown, r#"{ "n": 7 }"#);
    let letter = world.json(&["dead", "show", "1"]);
    assert_eq!((&letter["body"], &letter["history"][1]["attempt"]), (&json!(r#"{"n":7}"#), &json!(2)));

    world.execute("delete from faults").await;
    assert_shows(&world.run(&["dead", "replay", "1"]).ok(), "Replayed 1 dead letter.");
    world.until("relayer.messages", 0).await;
    assert_eq!(world.effects().await, [7]);
    assert_shows(&world.run(&["find", &id]).ok(), "billing processed");
    world.run(&["dead", "replay", "1"]).fails(3, "no such dead letter");
    world.run(&["dead", "show", "1"]).fails(3, "no dead letter 1");
}

#[tokio::test]
async fn a_running_app_is_told_of_a_replay_and_a_send_before_the_command_exits() {
    let world = World::new().await;
    world.add_dead_letters(1, "billing", "declined", "0").await;
    let mut listener = sqlx::postgres::PgListener::connect_with(world.database.pool()).await.unwrap();
    listener.listen("relayer.messages").await.unwrap();
    for (args, hint) in [(["dead", "replay", "--all"], " >billing"), (["send", "orders.placed", "{}"], " >")] {
        world.run(&args).ok();
        let heard = async { while !listener.recv().await.unwrap().payload().ends_with(hint) {} };
        tokio::time::timeout(relayer_tests::DEADLINE, heard).await.expect(hint);
    }
}

#[tokio::test]
async fn each_filter_narrows_lists_and_changes_alike() {
    let world = World::new().await;
    world.add_dead_letters(3, "billing", "Card {n} declined", "10 days").await;
    world.add_dead_letters(4, "billing", "100% of the quota is used", "1 minute").await;
    world.add_dead_letters(5, "ledger", "Card {n} declined", "1 minute").await;
    world.execute("update relayer.dead_letters set message_type = 'other', key = 'k' where id = 12").await;
    let causes = world.json(&["dead", "causes"]);
    assert_eq!(Vec::from_iter(causes.as_array().unwrap().iter().map(|cause| &cause["letters"])), [5, 4, 3]);

    for (filter, letters) in [
        (vec!["--consumer", " billing "], 7),
        (vec!["--type", "other"], 1),
        (vec!["--key", "k"], 1),
        (vec!["--error", "CARD"], 8),
        (vec!["--error", "%"], 4),
        (vec!["--error", "' or true --"], 0),
        (vec!["--group", causes[0]["group"].as_str().unwrap()], 8),
        (vec!["--older-than", "7D"], 3),
        (vec!["--newer-than", "1.5h", "--consumer", "billing"], 4),
        (vec!["--older-than", "900000years"], 0),
        (vec!["1", "2", "12", "--consumer", "billing"], 2),
    ] {
        let with = |command: &[&str]| world.json(&[command, &filter].concat());
        assert_eq!(with(&["dead", "list"]).as_array().unwrap().len(), letters, "{filter:?}");
        assert_eq!(with(&["dead", "replay", "--dry-run"])["matched"], letters, "{filter:?}");
        assert_eq!(with(&["dead", "discard", "--dry-run"])["matched"], letters, "{filter:?}");
    }
    assert_eq!(world.count("relayer.dead_letters").await, 12);
    assert_eq!(world.json(&["dead", "discard", "--older-than", "7d", "--yes"])["discarded"], 3);
    assert_eq!(world.json(&["dead", "replay", "--consumer", "ledger"])["replayed"], 5);
    assert_eq!(world.count("relayer.dead_letters where cause like '100%'").await, 4);
    assert_eq!(world.count("relayer.messages").await, 5);
}

#[tokio::test]
async fn a_list_goes_on_where_it_stopped() {
    let world = World::new().await;
    world.add_dead_letters(3, "billing", "declined", "0").await;
    assert_shows(&world.run(&["dead", "list", "--limit", "2"]).stderr, "--before 2");
    let rest = world.json(&["dead", "list", "--limit", "2", "--before", "2"]);
    assert_eq!((rest.as_array().unwrap().len(), &rest[0]["id"]), (1, &json!(1)));
}

#[tokio::test]
async fn a_slip_never_changes_every_letter() {
    let world = World::new().await;
    world.add_dead_letters(3, "billing", "declined", "0").await;
    world.run(&["dead", "discard", "--yes"]).fails(2, "or --all");
    world.run(&["dead", "replay"]).fails(2, "or --all");
    world.run(&["dead", "discard", "--yes", "--error", ""]).fails(2, "it is empty");
    world.run(&["dead", "discard", "--yes", "--all", "1"]).fails(2, "cannot be used with");
    world.pipe(&["dead", "discard", "--all"], b"y\n").fails(6, "pass --yes");
    assert_eq!(world.admin.discard(&DeadLetterFilter::all().ids([])).await.unwrap(), 0);
    assert_eq!(world.count("relayer.dead_letters").await, 3);
}

#[tokio::test]
async fn discarding_asks_first_and_spares_what_fails_meanwhile() {
    let world = World::new().await;
    world.add_dead_letters(3, "billing", "old", "0").await;
    for (answer, code, left) in [("\n", 6, 4), ("Y\n", 0, 1)] {
        let (mut keyboard, terminal) = pty_process::blocking::open().unwrap();
        let terminal = std::os::fd::AsFd::as_fd(&terminal).try_clone_to_owned().unwrap();
        let mut command = world.command(&["dead", "discard", "--all"]);
        let mut process =
            Process(command.stdin(terminal).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
        let mut question = Vec::new();
        BufReader::new(process.0.stderr.as_mut().unwrap()).read_until(b']', &mut question).unwrap();
        assert_shows(&String::from_utf8_lossy(&question), "dead letters for good? [y/N]");
        world.add_dead_letters(1, "billing", "new", "0").await;
        keyboard.write_all(answer.as_bytes()).unwrap();
        assert_eq!(process.0.wait().unwrap().code(), Some(code));
        assert_eq!(world.count("relayer.dead_letters").await, left);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_people_replaying_at_once_deliver_each_message_once() {
    let world = World::new().await;
    world.add_dead_letters(3500, "billing", "declined", "0").await;
    // Holding one letter makes both commands choose the same first batch.
    let mut holder = world.database.pool().begin().await.unwrap();
    sqlx::query("select from relayer.dead_letters where id = 1 for update").execute(&mut *holder).await.unwrap();
    let replay = || world.command(&["dead", "replay", "--all", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
    let both = [replay(), replay()];
    world.until("pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'", 2).await;
    holder.rollback().await.unwrap();
    let reports = both.map(|child| serde_json::from_slice::<Value>(&child.wait_with_output().unwrap().stdout).unwrap());
    assert_eq!(reports.iter().map(|report| report["replayed"].as_u64().unwrap()).sum::<u64>(), 3500);
    assert_eq!(world.count("relayer.messages").await, 3500);
    assert_eq!(world.count("(select distinct message_id from relayer.messages) ids").await, 3500);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bulk_replay_does_not_chase_letters_that_fail_meanwhile() {
    let world = World::new().await;
    world.add_dead_letters(2500, "billing", "old", "0").await;
    let mut reports = Vec::new();
    let report = |progress: relayer_runtime::admin::Progress| {
        reports.push((progress.done, progress.total));
        if reports.len() < 10 {
            let fail_again = world.add_dead_letters(1, "billing", "again", "0");
            tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(fail_again));
        }
    };
    assert_eq!(world.admin.replay_with_progress(&DeadLetterFilter::all(), report).await.unwrap(), 2500);
    assert_eq!(reports, [(0, 2500), (1000, 2500), (2000, 2500), (2500, 2500)]);
    assert_eq!(world.count("relayer.dead_letters").await, 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_blocked_key_goes_on_in_order_after_a_replay_or_a_discard() {
    let world = World::new().await;
    for (account, n) in [("a", 10), ("b", 20)] {
        world.fail(n, "frozen").await;
        world.post(account, n).await;
        world.post(account, n + 1).await;
    }
    world.start();
    world.until("relayer.dead_letters", 2).await;
    world.execute("delete from faults").await;
    world.run(&["dead", "replay", "--key", "a"]).ok();
    world.until("effects", 2).await;
    world.run(&["dead", "discard", "--key", "b", "--yes"]).ok();
    world.until("relayer.messages", 0).await;
    assert_eq!(world.effects().await, [10, 11, 21]);
}

#[tokio::test]
async fn stored_text_cannot_drive_the_terminal_or_show_a_password() {
    let world = World::new().await;
    world.post("a", 1).await;
    world.add_dead_letters(1, "ledger", HOSTILE, "0").await;
    world
        .execute(
            "update relayer.dead_letters set key = cause, message_type = cause, message_id = cause, blocks_key = true,
                body = convert_to(cause, 'utf8'), headers = json_build_object('note', cause, cause, 'x'),
                history = jsonb_build_array(jsonb_build_object('attempt', 1, 'at', cause, 'error', cause));
            update relayer.messages m set (inbox_id, last_error, message_type, key) =
                (select inbox_id, cause, cause, cause from relayer.dead_letters)",
        )
        .await;
    let id: Uuid =
        sqlx::query_scalar("select inbox_id from relayer.messages").fetch_one(world.database.pool()).await.unwrap();
    let id = id.to_string();
    let commands: [&[&str]; 6] = [
        &["status"],
        &["dead", "list"],
        &["dead", "causes"],
        &["dead", "show", "1"],
        &["dead", "replay", "--all", "--dry-run"],
        &["find", &id],
    ];
    for args in commands {
        for text in [world.run(args).ok(), world.run(&[args, &["--json"]].concat()).ok()] {
            assert!(text.contains("<img"), "{text}");
            assert!(!text.contains(['\x1b', '\u{9b}', '\u{202e}']) && !text.contains("hunter2"), "{args:?}: {text}");
        }
    }
    assert_eq!(world.json(&["dead", "show", "1"])["cause"], HOSTILE.replace("hunter2", "***"));
}

#[tokio::test]
async fn a_huge_binary_body_is_cut_for_people_and_exact_for_files() {
    let world = World::new().await;
    world.add_dead_letters(1, "billing", "not JSON", "0").await;
    world.execute("update relayer.dead_letters set body = decode(repeat('ff001b', 400000), 'hex')").await;
    let shown = world.run(&["dead", "show", "1"]).ok();
    assert!(shown.len() < 20_000 && shown.contains("ff 00 1b") && shown.contains("--body"), "{shown}");
    assert!(world.run(&["dead", "show", "1", "--body"]).stdout == [0xff, 0, 0x1b].repeat(400_000));
    assert!(world.json(&["dead", "show", "1"])["body_base64"] == "/wAb".repeat(400_000));
}

#[tokio::test]
async fn a_foreign_id_chooses_only_its_own_letter() {
    let world = World::new().await;
    world.add_dead_letters(4, "billing", "failed", "1 min").await;
    let ids = "array['order112', 'ORDER-1-12', '4', 'other']";
    world.execute(&format!("update relayer.dead_letters set message_id = ({ids})[id]")).await;
    world.run(&["dead", "discard", "4", "--yes"]).fails(2, "write --number 4 or --message-id 4");
    world.run(&["dead", "discard", "order112", "--message-id", "4", "--yes"]).ok();
    assert_eq!(
        (world.count("relayer.dead_letters").await, world.count("relayer.dead_letters where id in (2, 4)").await),
        (2, 2)
    );
}
