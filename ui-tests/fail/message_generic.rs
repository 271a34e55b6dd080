use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.changed")]
struct Changed<T>(T);

fn main() {}
