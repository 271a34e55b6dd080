//! What the tests share.

use std::time::Duration;

/// Generous, because it only matters when a test is about to fail.
pub const DEADLINE: Duration = Duration::from_secs(60);

/// Waits until `condition` holds, and panics with `what` at the deadline.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(DEADLINE, wait).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"));
}
