use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

async fn start(pool: sqlx::AnyPool) -> Result<()> {
    Relayer::builder().context::<OrdersDb>(pool).build().await?;
    Ok(())
}

fn main() {}
