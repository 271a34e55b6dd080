//! Declarations that must compile, and then do what they say.

mod arguments;
mod catalogue;
mod conditional;
mod derives;
mod forbidden_lints;
mod from_macro_rules;
mod instrumented;
mod options;
mod renamed_crate;
mod shadowed_names;

use relayer_runtime::RelayerBuilder;
use relayer_runtime::prelude::*;
use relayer_runtime::testing::{Delivered, Outcome, TestDatabase};
use relayer_ui_tests::{OrderPlaced, OrdersDb};

/// Runs `F` on the order 7, against a real database.
async fn deliver<F: Consumer>(builder: RelayerBuilder) -> Delivered {
    let database = TestDatabase::throwaway().await.unwrap();
    let app = builder.context::<OrdersDb>(database.pool()).consumer::<F>().build_for_test().await.unwrap();
    app.deliver::<F>(&OrderPlaced { id: 7 }).await.unwrap()
}

/// `F` must send the order on, which shows that its body ran and committed.
async fn assert_runs<F: Consumer>() {
    let delivered = deliver::<F>(Relayer::builder()).await;
    assert_eq!(delivered.outcome, Outcome::Committed);
    assert_eq!(delivered.sent::<OrderPlaced>().iter().map(|order| order.id).collect::<Vec<_>>(), [7]);
}
