//! `ruststream-sqlx` in transactional mode and the lease form. Its "inbox" is a queue table, so the
//! handler inserts its own row to deduplicate. The acknowledgement commits with the handler's writes.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use ruststream_sqlx::prelude::*;
use sqlx::{PgConnection, Postgres};

use crate::{Order, Prepared, Progress, Setup, sql};

#[derive(Inbox, sqlx::FromRow)]
#[inbox(table = "order_jobs")]
struct OrderJob {
    #[field(id, generated)]
    id: i64,
    #[field(locked_until)]
    locked_until: Option<DateTime<Utc>>,
    #[field(payload)]
    payload: Vec<u8>,
}

#[derive(Inbox, sqlx::FromRow)]
#[inbox(table = "issued_jobs")]
struct IssuedJob {
    #[field(id, generated)]
    id: i64,
    #[field(locked_until)]
    locked_until: Option<DateTime<Utc>>,
    #[field(payload)]
    payload: Vec<u8>,
}

#[derive(FromRef)]
struct Shared {
    progress: Arc<Progress>,
}

#[subscriber(InboxQueue::<OrderJob>::new("orders"))]
async fn bill(
    order: &Order,
    Ctx(mut tx): Ctx<keys::Tx<Postgres>>,
    State(progress): State<Arc<Progress>>,
) -> HandlerOutcome {
    if let Err(error) = write(order, &mut tx).await {
        eprintln!("ruststream-sqlx: {error:#}");
        return HandlerOutcome::retry();
    }
    progress.tick();
    HandlerOutcome::ack()
}

async fn write(order: &Order, conn: &mut PgConnection) -> anyhow::Result<()> {
    if order.claim(conn).await? {
        order.invoice(conn).await?;
        IssuedJob { id: 0, locked_until: None, payload: serde_json::to_vec(&order.reply())? }.insert(conn).await?;
    }
    Ok(())
}

pub async fn prepare(setup: &Setup, orders: Vec<Order>) -> anyhow::Result<Prepared> {
    let pool = setup.pool(setup.connections()).await?;
    sqlx::raw_sql(sql!("ruststream/tables")).execute(&pool).await?;
    let payloads = orders.iter().map(serde_json::to_vec).collect::<Result<Vec<_>, _>>()?;
    sqlx::query(sql!("ruststream/load")).bind(payloads).execute(&pool).await?;
    sqlx::raw_sql(sql!("ruststream/analyze")).execute(&pool).await?;

    let (workers, progress, stop) =
        (NonZeroUsize::try_from(setup.workers)?, setup.progress.clone(), setup.stop.clone());
    let app = RustStream::new(AppInfo::new("billing", "0.1.0"))
        .on_startup(async move |()| Ok::<_, Infallible>(Shared { progress }))
        .with_broker(SqlxBroker::new(pool), |broker| {
            broker.include(bill.transactional().workers(workers));
        });
    let run = Box::pin(async move { Ok(app.run_until(stop.cancelled_owned()).await?) });
    Ok(Prepared { run, pending: sql!("ruststream/pending"), arrived: Some(sql!("ruststream/arrived")) })
}
