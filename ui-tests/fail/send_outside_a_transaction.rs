use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

async fn place(app: Relayer, pool: sqlx::PgPool, connection: &mut sqlx::PgConnection) -> Result<()> {
    app.send_in::<OrdersDb>(&pool, &OrderPlaced { id: 1 }).await?;
    app.send_in::<OrdersDb>(connection, &OrderPlaced { id: 1 }).await?;
    Ok(())
}

fn main() {}
