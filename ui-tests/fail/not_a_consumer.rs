use relayer_runtime::prelude::*;

struct Billing;

fn main() {
    let _ = Relayer::builder().consumer::<Billing>();
}
