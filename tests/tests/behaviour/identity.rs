//! Which ids are accepted.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use relayer_runtime::identity::any_uuid;

use crate::support::*;

fn with_id(id: Option<&str>) -> Envelope {
    let mut envelope = Envelope::encode(&Placed(1)).unwrap();
    envelope.id = id.map(String::from);
    envelope
}

#[tokio::test]
async fn an_id_that_is_not_version_7_is_dead_lettered_before_anything_runs() {
    let world = World::new().await;
    let app = start(world.app().consumer::<bill>()).await;
    let (nil, other) = (Uuid::nil().to_string(), Uuid::new_v4().to_string());
    let wrong_variant = "01890a5d-ac96-774b-0cce-b302099a8057";
    let ids = [None, Some(""), Some(&*nil), Some("order-1"), Some(&*other), Some(wrong_variant)];
    for id in ids {
        world.enqueue("billing", with_id(id)).await;
    }
    world.drained().await;
    let letters = dead_letters(&app).await;
    assert!(ids.iter().all(|id| letters.iter().any(|letter| letter.message_id.as_deref() == *id)), "{letters:?}");
    assert!(letters.iter().all(|letter| letter.attempts == 1 && letter.cause.contains("id")), "{letters:?}");
    assert_eq!((world.committed().await, world.probe.count("bill")), ([0, 0, 0], 0));
}

#[tokio::test]
async fn every_usual_spelling_of_a_uuid_is_the_same_id() {
    let world = World::new().await;
    let pipeline = world.by_hand::<Db>(bill::pipeline()).build().await.unwrap();
    let id = Uuid::now_v7();
    let spellings = [id.to_string(), id.simple().to_string(), id.braced().to_string(), id.urn().to_string()];
    for spelling in spellings.iter().flat_map(|one| [one.clone(), one.to_uppercase(), format!(" {one}\r\n")]) {
        let disposition = pipeline.deliver(Delivery::new(with_id(Some(&spelling))), ()).await.unwrap();
        assert_eq!(disposition, Disposition::Complete, "{spelling}");
    }
    assert_eq!(world.committed().await, [1, 1, 1]);
}

fn order_number(delivery: &Delivery) -> Result<Uuid> {
    match delivery.header("Order-Number") {
        None => bail!("no order number"),
        Some("0") => Ok(Uuid::nil()),
        Some("!") => panic!("an odd order number"),
        Some(number) => Ok(Uuid::new_v5(&Uuid::NAMESPACE_OID, number.as_bytes())),
    }
}

#[tokio::test]
async fn an_identity_function_deduplicates_foreign_messages_and_its_failure_dead_letters() {
    let world = World::new().await;
    let pipeline = world.by_hand::<Db>(bill::pipeline().identity(order_number)).build().await.unwrap();
    let deliver = async |number: Option<&str>| {
        let envelope = number.into_iter().fold(with_id(None), |envelope, n| envelope.with_header("order-number", n));
        format!("{:?}", pipeline.deliver(Delivery::new(envelope), ()).await.unwrap())
    };
    for number in ["7", "7", "8"] {
        assert_eq!(deliver(Some(number)).await, "Complete");
    }
    assert_says(deliver(None).await, &["DeadLetter", "no order number"]);
    assert_says(deliver(Some("0")).await, &["DeadLetter", "nil"]);
    assert_says(deliver(Some("!")).await, &["DeadLetter", "an odd order number"]);
    assert_eq!(world.committed().await, [2, 2, 2]);
}

#[test]
fn no_text_panics_the_id_parser_and_what_it_accepts_holds_the_same_digits() {
    let config = Config { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let near_misses =
        "[ é]?(urn:uuid:|URN:UUID:|urn:uuié|\\{)?[0-9a-fA-F]{8}(-?[0-9a-f]{4}){3}-?[0-9a-fé]{11,13}\\}? ?";
    let check = |text: String| {
        if let Ok(id) = any_uuid(&Delivery::new(with_id(Some(&text)))) {
            prop_assert!(text.to_lowercase().replace('-', "").contains(&id.simple().to_string()));
        }
        Ok(())
    };
    TestRunner::new(config).run(&prop_oneof![any::<String>(), near_misses], check).unwrap();
}
