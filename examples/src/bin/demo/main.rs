//! Places orders, delivers some twice and fails some once, and checks that each is billed once.
//!
//! Run it with `scripts/demo`, `scripts/demo nats` or `scripts/demo rabbitmq`.

mod report;
mod setting;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use relayer_runtime::prelude::*;
use report::Report;
use serde::{Deserialize, Serialize};
use setting::Setting;
use uuid::Uuid;

const ORDERS: i64 = 1000;
const REPEAT_EVERY: i64 = 5;
const FAIL_EVERY: i64 = 8;

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.placed")]
struct OrderPlaced {
    order_id: i64,
    cents: i64,
}

#[derive(Serialize, Deserialize, Message)]
#[message(name = "invoices.issued")]
struct InvoiceIssued {
    order_id: i64,
}

#[derive(DbContext)]
#[context(outbox)]
struct OrdersDb;

#[consumer(name = "orders.billing", context = OrdersDb, inbox)]
async fn bill(order: OrderPlaced, tx: &mut Tx<OrdersDb>, delivery: &Delivery) -> Result<()> {
    sqlx::query("insert into invoices (order_id, cents, attempt) values ($1, $2, $3)")
        .bind(order.order_id)
        .bind(order.cents)
        .bind(i64::from(delivery.attempt()))
        .execute(tx.conn())
        .await?;
    tx.send(&InvoiceIssued { order_id: order.order_id })?;
    // This fails after the write and the send, and both are rolled back.
    ensure!(order.order_id % FAIL_EVERY != 0 || delivery.attempt() > 1, "the tax service is away");
    Ok(())
}

#[consumer(name = "invoices.mailing", context = OrdersDb, inbox)]
async fn mail(invoice: InvoiceIssued, tx: &mut Tx<OrdersDb>) -> Result<()> {
    sqlx::query("insert into letters (order_id) values ($1)").bind(invoice.order_id).execute(tx.conn()).await?;
    Ok(())
}

async fn place_orders(app: &Relayer) -> Result<()> {
    for order_id in 1..=ORDERS {
        let order = OrderPlaced { order_id, cents: 100 * order_id };
        let mut tx = app.begin::<OrdersDb>().await?;
        sqlx::query("insert into orders (id) values ($1)").bind(order_id).execute(tx.conn()).await?;
        let id = Uuid::now_v7();
        tx.send_with(&order, SendOptions::new().id(id))?;
        if order_id % REPEAT_EVERY == 0 {
            tx.send_with(&order, SendOptions::new().id(id))?;
        }
        tx.commit().await?;
    }
    Ok(())
}

async fn run(setting: &mut Setting) -> Result<Report> {
    let builder = Relayer::builder()
        .context_with::<OrdersDb>(&setting.pool, ContextOptions::new().schema(&setting.schema))
        .consumer::<bill>()
        .consumer::<mail>()
        .migrate();
    let app = setting.choose_transport(builder)?.build().await?;
    sqlx::raw_sql(include_str!("tables.sql")).execute(&setting.pool).await?;

    println!("Placing {ORDERS} orders. Every {REPEAT_EVERY}th is sent twice, and every {FAIL_EVERY}th fails once.");
    let mut outcome = Ok(());
    app.run_until(async {
        let work = async {
            place_orders(&app).await?;
            Report::wait_for(&setting.pool, ORDERS + ORDERS / REPEAT_EVERY, ORDERS).await
        };
        outcome = tokio::time::timeout(Duration::from_secs(120), work).await.context("the demo stalled").flatten();
    })
    .await?;
    outcome?;
    Report::read(&setting.pool).await
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut setting = Setting::start().await?;
    let report = tokio::select! {
        report = run(&mut setting) => report,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    };
    setting.remove().await?;
    let report = report?;
    println!("\n{report}");
    ensure!(report.billed_once == ORDERS && report.invoices == ORDERS, "an order was not billed exactly once");
    ensure!(report.outgoing == ORDERS, "an invoice was not announced exactly once");
    println!("Each order was billed exactly once.");
    Ok(())
}
