use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.paid")]
struct Paid {
    #[message(key)]
    shop: u32,
    #[message(key)]
    order: u32,
}

fn main() {}
