//! Middleware and a scoped service: a tenant for each attempt, and an audit row in its transaction.
//!
//! ```sh
//! cargo run -p relayer-examples --bin middleware
//! ```

use relayer_runtime::prelude::*;
use relayer_runtime::testing::TestDatabase;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.placed")]
struct OrderPlaced {
    cents: i64,
}

#[derive(DbContext)]
#[context(outbox)]
struct OrdersDb;

/// Made once for each attempt, and shared by its middleware and handler.
struct Tenant {
    name: String,
}

impl ScopedService for Tenant {
    async fn create(scope: &mut Scope) -> Result<Self, BoxError> {
        let name = scope.delivery().header("tenant").ok_or("the message names no tenant").permanent()?;
        Ok(Self { name: name.to_owned() })
    }

    async fn dispose(&self, scope: &Scope) -> Result<(), BoxError> {
        println!("{}: disposed of, after the commit", self.name);
        Ok(scope.state::<UnboundedSender<()>>()?.send(())?)
    }

    fn needs(needs: &mut Needs) {
        needs.state::<UnboundedSender<()>>();
    }
}

struct Audit;

impl Middleware for Audit {
    async fn call(&self, attempt: &mut Attempt, next: Next<'_>) -> Result<(), BoxError> {
        let tenant = attempt.scoped::<Tenant>().await?;
        next.run(attempt).await?;
        let insert = sqlx::query("insert into audit values ($1, $2)").bind(&tenant.name).bind(attempt.delivery().id());
        insert.execute(attempt.conn()).await?;
        println!("{}: audited, in the handler's transaction", tenant.name);
        Ok(())
    }

    fn needs(&self, needs: &mut Needs) {
        needs.scoped::<Tenant>();
    }
}

#[consumer(name = "orders.billing", context = OrdersDb, middleware(Audit))]
async fn bill(order: OrderPlaced, tenant: Scoped<Tenant>) -> anyhow::Result<()> {
    println!("{}: billing {} cents", tenant.name, order.cents);
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let database = TestDatabase::new().await?;
    sqlx::query("create table audit (tenant text, message_id uuid)").execute(database.pool()).await?;
    let (disposed, mut done) = unbounded_channel::<()>();
    let app = Relayer::builder()
        .context::<OrdersDb>(database.pool())
        .consumer::<bill>()
        .scoped::<Tenant>()
        .state(disposed)
        .migrate()
        .build()
        .await?;

    let mut tx = app.begin::<OrdersDb>().await?;
    tx.send_with(&OrderPlaced { cents: 4200 }, SendOptions::new().header("tenant", "north"))?;
    tx.commit().await?;
    Ok(app.run_until(done.recv()).await?)
}
