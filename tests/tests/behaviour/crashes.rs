//! A message that takes its whole process down.

use crate::support::*;

const FATAL: i32 = 13;

#[consumer(name = "fragile", context = Db, concurrency = 4)]
async fn fragile(order: Placed, tx: &mut Tx<Db>) -> Result<()> {
    write(tx, order.0).await?;
    if order.0 == FATAL {
        std::process::exit(FATAL);
    }
    // Neighbours are still running when the process goes.
    sqlx::query("select pg_sleep(0.05)").execute(tx.conn()).await?;
    Ok(())
}

#[tokio::test]
async fn a_message_that_ends_the_process_becomes_a_dead_letter_and_its_neighbours_do_not() {
    if let Some(world) = World::of_parent() {
        let app = start(world.app().consumer::<fragile>().tuning(brisk().lease(millis(500)))).await;
        world.drained().await;
        return app.stop().await;
    }
    let world = World::new().await;
    let app = world.app().consumer::<fragile>().build().await.unwrap();
    send(&app, (10..22).map(Placed)).await;
    let mut crashes = 0;
    while world.rerun_in_child().wait().await.unwrap().code() == Some(FATAL) {
        crashes += 1;
        assert!(crashes <= 20, "the restart loop does not end");
    }
    assert_eq!(world.sorted_effects().await, Vec::from_iter((10..22).filter(|n| *n != FATAL)));
    let letters = dead_letters(&app).await;
    assert_eq!(letters.len(), 1);
    assert_says(&letters[0].cause, &["the process ended 3 times"]);
}
