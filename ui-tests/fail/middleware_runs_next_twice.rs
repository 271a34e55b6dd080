use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

struct Again;

impl Middleware for Again {
    async fn call(&self, attempt: &mut Attempt, next: Next<'_>) -> Result<(), BoxError> {
        let _ = next.run(attempt).await;
        next.run(attempt).await
    }
}

fn main() {}
