#![forbid(non_camel_case_types, non_snake_case, unused, unsafe_code, rust_2018_idioms, deprecated)]
#![forbid(missing_debug_implementations, missing_copy_implementations, unused_qualifications, unused_results)]
#![forbid(let_underscore, non_local_definitions, trivial_casts, clippy::pedantic, clippy::shadow_reuse)]

use relayer_runtime::{DbContext, Message, Tx, consumer};
use relayer_ui_tests::{OrderPlaced, OrdersDb, Result};

#[derive(Debug, DbContext)]
struct ArchiveDb;

#[derive(Debug, Message)]
#[message(name = "orders.archived", codec = relayer_runtime::Raw)]
struct Archived(#[message(key)] String);

impl AsRef<[u8]> for Archived {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl From<Vec<u8>> for Archived {
    fn from(bytes: Vec<u8>) -> Self {
        Self(String::from_utf8_lossy(&bytes).into_owned())
    }
}

#[consumer(name = "forbidding.unregistered", context = ArchiveDb, inbox(schema = "archive"), ordered)]
async fn never_named(_: Archived) -> Result<()> {
    Ok(())
}

#[consumer(name = "forbidding", context = OrdersDb, timeout = "1m", retry(delay = "1000ms"))]
async fn bill_order(order: OrderPlaced, tx: &mut Tx<OrdersDb>) -> Result<()> {
    Ok(tx.send(&order).map(drop)?)
}

#[test]
fn forbidden_lints_find_nothing_in_the_expansion() {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().unwrap();
    runtime.block_on(super::assert_runs::<bill_order>());
}
