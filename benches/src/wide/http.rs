//! An axum route that inserts a row and sends a message, beside one that only inserts.

use std::net::SocketAddr;
use std::time::Instant;

use anyhow::{Result, ensure};
use axum::body::Body;
use axum::http::{Request, StatusCode};
use axum::{Json, Router, routing};
use futures_util::future::try_join_all;
use hyper_util::rt::TokioIo;
use relayer_bench_peers::{Order, sql};
use relayer_runtime::Relayer;
use sqlx::PgPool;
use tokio::net::{TcpListener, TcpStream};

use super::{Running, Scale};
use crate::lab::Lab;
use crate::race::{self, Job};
use crate::relayer::{self, Db, Issued};
use crate::table::{self, quantile};

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Bare,
    Begin,
    SendIn,
}

impl Route {
    async fn serve(self, app: &Relayer, pool: &PgPool, order: Order) -> Result<()> {
        if self == Self::Begin {
            let mut tx = app.begin::<Db>().await?;
            order.invoice(tx.conn()).await?;
            tx.send(&Issued { order })?;
            return Ok(tx.commit().await?);
        }
        let mut tx = pool.begin().await?;
        order.invoice(&mut tx).await?;
        if self == Self::SendIn {
            app.send_in::<Db>(&mut tx, &Issued { order }).await?;
        }
        Ok(tx.commit().await?)
    }
}

pub async fn run(lab: &Lab, scale: Scale) -> Result<()> {
    table::start("An HTTP route that inserts a row", "Route | Clients | Requests/s | Median, ms | 99th, ms");
    for (clients, requests) in [(1, 1000), (16, 5000)] {
        for (label, route) in
            [("No send", Route::Bare), ("`app.begin`", Route::Begin), ("`app.send_in`", Route::SendIn)]
        {
            let (rate, times) = measure(lab, route, clients, Job::of(scale.of(requests))).await?;
            let [median, tail] = [0.5, 0.99].map(|share| quantile(times.iter().copied(), share));
            println!("| {label} | {clients} | {rate:.0} | {median:.2} | {tail:.2} |");
        }
    }
    Ok(())
}

/// Returns the requests a second, and each one's milliseconds.
async fn measure(lab: &Lab, route: Route, clients: usize, job: Job) -> Result<(f64, Vec<f64>)> {
    let mut database = lab.database(None).await?;
    let pool = job.setup(lab, &database).pool(job.workers).await?;
    relayer::subscribe_shipping(&pool).await?;
    let app = relayer::builder(pool.clone()).build().await?;
    let running = Running::start(&app);
    let handler = async move |Json(order)| {
        route.serve(&app, &pool, order).await.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let server = tokio::spawn(axum::serve(listener, Router::new().route("/", routing::post(handler))).into_future());

    let started = Instant::now();
    let share = |client: usize| (client as u64..job.messages).step_by(clients).map(|place| Order::new(place, job.body));
    let times = try_join_all((0..clients).map(|client| post_all(address, share(client)))).await?.concat();
    let rate = job.messages as f64 / started.elapsed().as_secs_f64();
    server.abort();
    running.stop().await?;

    race::check_invoices(&mut database, &job).await?;
    let (arrived, sent) = (database.count(sql!("arrived")).await?, if route == Route::Bare { 0 } else { job.messages });
    ensure!(arrived == sent, "{arrived} messages arrived, of {sent} sent");
    Ok((rate, times))
}

async fn post_all(address: SocketAddr, orders: impl Iterator<Item = Order>) -> Result<Vec<f64>> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    let (mut client, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let mut times = Vec::new();
    for order in orders {
        let request = Request::post("/").header("content-type", "application/json");
        let (request, started) = (request.body(Body::from(serde_json::to_vec(&order)?))?, Instant::now());
        client.ready().await?;
        let (head, body) = client.send_request(request).await?.into_parts();
        let body = axum::body::to_bytes(Body::new(body), usize::MAX).await?;
        ensure!(head.status.is_success(), "the route failed: {}", String::from_utf8_lossy(&body));
        times.push(started.elapsed().as_secs_f64() * 1e3);
    }
    Ok(times)
}
