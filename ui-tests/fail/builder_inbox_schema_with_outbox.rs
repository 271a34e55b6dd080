use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

fn main() {
    let _ = Boundary::of::<OrdersDb>().inbox_schema("billing");
}
