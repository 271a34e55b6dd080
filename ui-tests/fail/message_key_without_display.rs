use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.paid")]
struct Paid {
    #[message(key)]
    order: Vec<u8>,
}

fn main() {}
