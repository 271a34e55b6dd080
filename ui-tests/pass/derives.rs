use relayer_runtime::prelude::*;
use relayer_runtime::{Envelope, Raw};
use relayer_ui_tests::*;

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.paid", alias = "orders.settled")]
#[message(alias = "paid")]
struct Paid {
    cents: u32,
    #[message(key)]
    order: Option<u32>,
}

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.changed")]
enum Changed {
    Moved(bool, #[message(key)] u32),
    Renamed {
        #[message(key)]
        key: String,
    },
}

#[derive(Message)]
#[message(name = "scans.made", codec = Raw)]
struct Scan(Vec<u8>);

impl AsRef<[u8]> for Scan {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl From<Vec<u8>> for Scan {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}

#[test]
fn a_message_has_its_name_and_aliases() {
    assert_eq!((Paid::NAME, Paid::ALIASES), ("orders.paid", &["orders.settled", "paid"][..]));
}

#[test]
fn the_key_is_the_text_of_the_marked_field() {
    assert_eq!(Paid { cents: 1, order: Some(7) }.key().as_deref(), Some("7"));
    assert_eq!(Paid { cents: 1, order: None }.key(), None);
    assert_eq!(Changed::Moved(true, 8).key().as_deref(), Some("8"));
    assert_eq!(Changed::Renamed { key: "nine".into() }.key().as_deref(), Some("nine"));
    assert_eq!([Paid::KEYED, Changed::KEYED, OrderPlaced::KEYED], [true, true, false]);
}

#[test]
fn another_codec_needs_no_serde() {
    assert_eq!(Envelope::encode(&Scan(vec![0, 255])).unwrap().body, [0, 255][..]);
}

#[test]
fn only_a_context_that_asks_has_an_outbox() {
    assert_eq!([OrdersDb::OUTBOX, ReportsDb::OUTBOX], [true, false]);
}
