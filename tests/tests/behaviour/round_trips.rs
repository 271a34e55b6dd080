//! The statement plan, counted through a proxy.

use crate::support::*;

const MESSAGES: i32 = 3000;

#[consumer(name = "counted", context = Db, concurrency = 4)]
async fn counted(sends: Placed, tx: &mut Tx<Db>) -> Result<()> {
    write(tx, 0).await?;
    for n in 0..sends.0 {
        tx.send(&Issued(n))?;
    }
    Ok(())
}

#[consumer(name = "destination", context = Db)]
async fn destination(_: Issued) -> Result<()> {
    Ok(())
}

/// From the start of the app to its stop, with the handler's one statement taken off.
async fn round_trips_a_message(sends: i32) -> f64 {
    let world = World::new().await;
    world.app().consumer::<destination>().build().await.unwrap();
    let (pool, proxy) = world.proxied();
    let app = Relayer::builder().context::<Db>(pool).consumer::<counted>().build().await.unwrap();
    send(&app, (0..MESSAGES).map(|_| Placed(sends))).await;
    let before = proxy.round_trips();
    let app = run(app);
    world.until_count("effects", MESSAGES.into()).await;
    app.stop().await;
    assert_eq!(world.count("relayer.messages").await, i64::from(MESSAGES * sends));
    assert_eq!(world.count("relayer.messages where lane <> 'destination'").await, 0);
    let added = (proxy.round_trips() - before) as f64 / f64::from(MESSAGES) - 1.0;
    println!("{added:.3} round trips added, with {sends} sends");
    added
}

#[tokio::test]
async fn under_backlog_a_message_that_sends_nothing_adds_at_most_1_2_round_trips() {
    let added = round_trips_a_message(0).await;
    assert!((1.0..=1.2).contains(&added), "{added}");
}

#[tokio::test]
async fn under_backlog_a_message_with_several_sends_adds_at_most_2_2_round_trips() {
    let added = round_trips_a_message(3).await;
    assert!((2.0..=2.2).contains(&added), "{added}");
}
