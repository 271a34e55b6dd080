use crate::support::*;

#[tokio::test]
async fn removing_a_consumer_ends_its_subscription_and_keeps_its_dead_letters() {
    let world = World::new().await;
    world.place(1).await;
    world.post("a", 2).await;
    world.add_dead_letters(2, "billing", "declined", "0").await;
    assert_shows(&world.run(&["consumers", "list"]).ok(), "ledger postgres yes");

    world.run(&["consumers", "remove", "biling", "--yes"]).fails(3, "no consumer `biling`");
    world.run(&["consumers", "remove", "billing"]).fails(6, "delete 1 waiting message");
    assert_shows(&world.run(&["consumers", "remove", "billing", "--dry-run"]).ok(), "Would remove");
    world.admin.remove_consumer("").await.unwrap_err();
    assert_eq!(world.count("relayer.messages").await, 2);

    assert_shows(
        &world.run(&["consumers", "remove", "billing", "--yes"]).ok(),
        "1 waiting message. Kept 2 dead letters",
    );
    world.place(3).await;
    assert_eq!(world.count("relayer.messages where lane = 'billing'").await, 0);
    assert_eq!(world.count("relayer.messages").await, 2);
    assert_eq!(world.json(&["consumers", "list"]).as_array().unwrap().len(), 1);
    assert_shows(&world.run(&["status"]).ok(), "billing (removed) 0 - 0 0 2 0");
}

#[tokio::test]
async fn a_subscription_on_a_broker_is_not_forgotten_by_accident() {
    let world = World::new().await;
    world.execute("update relayer.consumers set transports = array['postgres', 'events']").await;
    world.run(&["consumers", "remove", "billing", "--yes"]).fails(2, "the transport `events`");
    assert_eq!(world.count("relayer.consumers").await, 2);
    assert_eq!(
        world.json(&["consumers", "remove", "billing", "--yes", "--leave-broker"])["brokers"],
        json!(["events"])
    );
}
