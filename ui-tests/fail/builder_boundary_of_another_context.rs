use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

fn main() {
    let _ = Pipeline::builder("orders.billing")
        .handler(handle)
        .boundary(Boundary::of::<ReportsDb>());
}
