//! The application under test. A transfer is debited, cleared and credited, and audited on the side.

use std::time::Duration;

use anyhow::Result;
use relayer_runtime::prelude::*;
use serde::{Deserialize, Serialize};
use sqlx::postgres::{PgPoolOptions, PgRow};
use sqlx::{PgConnection, Row};
use uuid::Uuid;

use crate::broker;

/// Short, like the other limits here, so that a fault is over in seconds.
pub const LEASE: Duration = Duration::from_secs(2);
const NETWORK_TIMEOUT: Duration = Duration::from_millis(1500);
const HANDLER_TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(DbContext)]
#[context(outbox)]
pub struct BankDb;

/// A second context, to which even the built-in queue is a broker.
#[derive(DbContext)]
struct AuditDb;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Transfer {
    id: Uuid,
    source: i32,
    target: i32,
    cents: i64,
    /// Its place in the line of the account that is booked next. An express transfer has none.
    turn: Option<i64>,
    suspicious: bool,
}

#[derive(Serialize, Deserialize, Message)]
#[message(name = "transfers.placed")]
struct Placed {
    #[message(key)]
    source: i32,
    transfer: Transfer,
}

#[derive(Serialize, Deserialize, Message)]
#[message(name = "transfers.debited")]
struct Debited {
    transfer: Transfer,
}

#[derive(Serialize, Deserialize, Message)]
#[message(name = "transfers.cleared")]
struct Cleared {
    #[message(key)]
    target: i32,
    transfer: Transfer,
}

#[derive(Serialize, Deserialize, Message)]
#[message(name = "express.placed")]
struct ExpressPlaced {
    transfer: Transfer,
}

#[derive(Serialize, Deserialize, Message)]
#[message(name = "express.cleared")]
struct ExpressCleared {
    transfer: Transfer,
}

/// Sends the first message for a row of `transfers`, under the transfer's id.
pub fn place(tx: &mut Tx<BankDb>, row: &PgRow) -> Result<()> {
    let transfer = Transfer {
        id: row.get("id"),
        source: row.get("source"),
        target: row.get("target"),
        cents: row.get("cents"),
        turn: row.get("turn"),
        suspicious: row.get("suspicious"),
    };
    let options = SendOptions::new().id(transfer.id);
    match transfer.turn {
        Some(_) => tx.send_with(&Placed { source: transfer.source, transfer }, options)?,
        None => tx.send_with(&ExpressPlaced { transfer }, options)?,
    };
    Ok(())
}

#[consumer(name = "bank.debits", context = BankDb, ordered, middleware(Stumble))]
async fn debit(Placed { transfer, .. }: Placed, tx: &mut Tx<BankDb>, delivery: &Delivery) -> Result<()> {
    book(tx.conn(), "debit", transfer.source, -transfer.cents, transfer, delivery).await?;
    send(tx, &Debited { transfer })
}

#[consumer(name = "bank.clearing", context = BankDb, middleware(Stumble))]
async fn clear(Debited { transfer }: Debited, tx: &mut Tx<BankDb>, delivery: &Delivery) -> Result<()> {
    note(tx.conn(), "clear", transfer, delivery).await?;
    if transfer.turn.is_none() {
        return send(tx, &ExpressCleared { transfer });
    }
    let turn = sqlx::query_scalar(include_str!("sql/take_turn.sql")).bind(transfer.target).fetch_one(tx.conn()).await?;
    send(tx, &Cleared { target: transfer.target, transfer: Transfer { turn, ..transfer } })
}

#[consumer(name = "bank.credits", context = BankDb, ordered, middleware(Stumble))]
async fn credit(Cleared { transfer, .. }: Cleared, tx: &mut Tx<BankDb>, delivery: &Delivery) -> Result<()> {
    book(tx.conn(), "credit", transfer.target, transfer.cents, transfer, delivery).await
}

#[consumer(name = "bank.express", context = BankDb, middleware(Stumble))]
async fn express_debit(placed: ExpressPlaced, tx: &mut Tx<BankDb>, delivery: &Delivery) -> Result<()> {
    debit(Placed { source: placed.transfer.source, transfer: placed.transfer }, tx, delivery).await
}

#[consumer(name = "bank.express", context = BankDb, middleware(Stumble))]
async fn express_credit(cleared: ExpressCleared, tx: &mut Tx<BankDb>, delivery: &Delivery) -> Result<()> {
    credit(Cleared { target: cleared.transfer.target, transfer: cleared.transfer }, tx, delivery).await
}

#[consumer(name = "bank.audit", context = AuditDb, inbox, middleware(Stumble))]
async fn audit(Debited { transfer }: Debited, tx: &mut Tx<AuditDb>, delivery: &Delivery) -> Result<()> {
    note(tx.conn(), "audit", transfer, delivery).await?;
    if transfer.suspicious { Err(Permanent::new("a suspicious transfer").into()) } else { Ok(()) }
}

async fn book(
    conn: &mut PgConnection,
    step: &str,
    account: i32,
    cents: i64,
    transfer: Transfer,
    delivery: &Delivery,
) -> Result<()> {
    let entry = sqlx::query(include_str!("sql/book.sql")).bind(step).bind(transfer.id).bind(delivery.id());
    entry.bind(account).bind(cents).bind(transfer.turn).execute(conn).await?;
    Ok(())
}

async fn note(conn: &mut PgConnection, step: &str, transfer: Transfer, delivery: &Delivery) -> Result<()> {
    sqlx::query(include_str!("sql/note.sql")).bind(step).bind(transfer.id).bind(delivery.id()).execute(conn).await?;
    Ok(())
}

/// Sends one message in a hundred twice, so that two deliveries of it race.
fn send(tx: &mut Tx<BankDb>, message: &impl Message) -> Result<()> {
    let id = tx.send(message)?;
    if fastrand::u8(..100) == 0 {
        tx.send_with(message, SendOptions::new().id(id))?;
    }
    Ok(())
}

/// Spoils one first attempt in a hundred, after its writes and sends.
struct Stumble;

impl Middleware for Stumble {
    async fn call(&self, attempt: &mut Attempt, next: Next<'_>) -> Result<(), BoxError> {
        next.run(attempt).await?;
        match fastrand::u8(..200) {
            _ if attempt.delivery().attempt() > 1 => Ok(()),
            0 => Err("a stumble".into()),
            1 => Ok(attempt.settlement().retry(Duration::from_millis(20))?),
            _ => Ok(()),
        }
    }
}

/// Composes the bank, and creates Relayer's tables and subscriptions if they are missing.
pub async fn open(database_url: &str, broker_url: Option<&str>) -> Result<Relayer> {
    let pool = |size| PgPoolOptions::new().max_connections(size).connect_lazy(database_url);
    let retry = RetryPolicy::new().delay(Duration::from_millis(20)).max_delay(Duration::from_secs(1));
    let options = ConsumerOptions::new().timeout(HANDLER_TIMEOUT).retry(retry);
    let tuning = Tuning::new().lease(LEASE).network_timeout(NETWORK_TIMEOUT).shutdown_timeout(Duration::from_secs(1));
    let bank = Relayer::builder()
        .context::<BankDb>(pool(12)?)
        .context_with::<AuditDb>(pool(3)?, ContextOptions::new().schema("audit"))
        .queue_in::<BankDb>()
        .consumer_with::<debit>(options.clone())
        .consumer_with::<clear>(options.clone())
        .consumer_with::<credit>(options.clone())
        .consumer_with::<express_debit>(options.clone())
        .consumer_with::<express_credit>(options.clone())
        .consumer_with::<audit>(options)
        .tuning(tuning)
        .migrate();
    Ok(broker::attach(bank, broker_url)?.build().await?)
}
