//! An axum service that writes and sends in one transaction, with health and Prometheus routes.
//!
//! ```sh
//! cargo run -p relayer-examples --features web --bin web_service
//! curl --json '{"cents": 4200}' localhost:3000/orders
//! curl localhost:3000/health
//! curl localhost:3000/metrics
//! ```

use axum::extract::State as RouteState;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use relayer_runtime::prelude::*;
use relayer_runtime::testing::TestDatabase;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Serialize, Deserialize, Message)]
#[message(name = "orders.placed")]
struct OrderPlaced {
    order_id: Uuid,
    cents: i64,
}

#[derive(DbContext)]
#[context(outbox)]
struct OrdersDb;

#[consumer(name = "orders.billing", context = OrdersDb, inbox)]
async fn bill(order: OrderPlaced, tx: &mut Tx<OrdersDb>) -> anyhow::Result<()> {
    sqlx::query("update orders set billed = true where id = $1").bind(order.order_id).execute(tx.conn()).await?;
    println!("billed {} cents for {}", order.cents, order.order_id);
    Ok(())
}

#[derive(Deserialize)]
struct NewOrder {
    cents: i64,
}

/// The order and its message are committed together, or neither is.
async fn place(app: &Relayer, cents: i64) -> anyhow::Result<Uuid> {
    let order_id = Uuid::now_v7();
    let mut tx = app.begin::<OrdersDb>().await?;
    sqlx::query("insert into orders (id, cents) values ($1, $2)").bind(order_id).bind(cents).execute(tx.conn()).await?;
    tx.send(&OrderPlaced { order_id, cents })?;
    tx.commit().await?;
    Ok(order_id)
}

async fn post_order(app: RouteState<Relayer>, order: Json<NewOrder>) -> Result<Json<Uuid>, StatusCode> {
    place(&app, order.cents).await.map(Json).map_err(|error| {
        eprintln!("could not place an order: {error:#}");
        StatusCode::INTERNAL_SERVER_ERROR
    })
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let database = TestDatabase::new().await?;
    sqlx::query("create table orders (id uuid primary key, cents bigint, billed boolean)")
        .execute(database.pool())
        .await?;

    let registry = prometheus::Registry::new();
    let exporter = opentelemetry_prometheus::exporter().with_registry(registry.clone()).build()?;
    let meters = SdkMeterProvider::builder().with_reader(exporter).build();
    let app = Relayer::builder()
        .context::<OrdersDb>(database.pool())
        .consumer::<bill>()
        .meter_provider(&meters)
        .migrate()
        .build()
        .await?;

    let metrics = move || async move {
        prometheus::TextEncoder.encode_to_string(&registry.gather()).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let routes = Router::new()
        .route("/orders", post(post_order))
        .route("/health", get(|app: RouteState<Relayer>| async move { app.health().await }))
        .route("/metrics", get(metrics))
        .with_state(app.clone());
    let port = std::env::var("PORT").unwrap_or("3000".into());
    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{port}")).await?;
    println!("listening on {}", listener.local_addr()?);

    // On SIGINT or SIGTERM the routes finish first, and Relayer stops after them.
    let server = axum::serve(listener, routes).with_graceful_shutdown(Relayer::stop_signal()?);
    Ok(app.run_until(server).await?)
}
