use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.changed")]
enum Changed {
    Paid(#[message(key)] u32),
    Shipped(u32),
}

fn main() {}
