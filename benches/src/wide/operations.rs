//! Cleanup, replay and status on large tables.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use relayer_bench_peers::sql;
use relayer_runtime::Relayer;
use relayer_runtime::admin::DeadLetterFilter;
use sqlx::PgPool;

use super::{Running, Scale, until};
use crate::lab::{Database, Lab};
use crate::race::Job;
use crate::relayer::{self, Db};
use crate::table::{self, Spread};

async fn open(lab: &Lab) -> Result<(Database, PgPool, Relayer)> {
    let (database, job) = (lab.database(None).await?, Job::of(0));
    let setup = job.setup(lab, &database);
    let pool = setup.pool(job.workers).await?;
    let app = relayer::billing(pool.clone(), &setup, &job).build().await?;
    Ok((database, pool, app))
}

fn print_row(rows: u64, elapsed: Duration) {
    println!("| {rows} | {:.2} | {:.0} |", elapsed.as_secs_f64(), rows as f64 / elapsed.as_secs_f64());
}

pub async fn cleanup(lab: &Lab, scale: Scale) -> Result<()> {
    table::start("Cleanup of expired inbox rows", "Rows | Seconds | Rows/s");
    for rows in [100_000, 1_000_000].map(|rows| scale.of(rows)) {
        let (mut database, pool, app) = open(lab).await?;
        relayer::fill_inbox(&pool, rows, "-1 hour").await?;
        let (started, running) = (Instant::now(), Running::start(&app));
        until("the inbox is empty", async || Ok(database.count(sql!("inbox_left")).await? == 0)).await?;
        print_row(rows, started.elapsed());
        running.stop().await?;
    }
    Ok(())
}

pub async fn replay(lab: &Lab, scale: Scale) -> Result<()> {
    table::start("Replay of dead letters, back into the queue", "Dead letters | Seconds | Rows/s");
    for letters in [10_000, 100_000].map(|letters| scale.of(letters)) {
        let (mut database, pool, app) = open(lab).await?;
        relayer::load(&app, &Job::of(letters), Duration::ZERO).await?;
        sqlx::raw_sql(sql!("dead_letter_all")).execute(&pool).await?;
        let started = Instant::now();
        let replayed = app.admin::<Db>()?.replay(&DeadLetterFilter::all()).await?;
        let (elapsed, queued) = (started.elapsed(), database.count(sql!("rows")).await?);
        ensure!(replayed == letters && queued == letters, "of {letters}, {replayed} were replayed and {queued} queued");
        print_row(letters, elapsed);
    }
    Ok(())
}

pub async fn status(lab: &Lab, scale: Scale) -> Result<()> {
    table::start("`Admin::status`, which `relayer status` prints, in 5 calls", "Queued rows | Milliseconds");
    let (_database, pool, app) = open(lab).await?;
    let mut loaded = 0;
    for rows in [100_000, 1_000_000].map(|rows| scale.of(rows)) {
        relayer::load(&app, &Job::of(rows - loaded), Duration::ZERO).await?;
        sqlx::raw_sql(sql!("analyze")).execute(&pool).await?;
        loaded = rows;
        let mut times = Vec::new();
        for _ in 0..5 {
            let started = Instant::now();
            let pending = app.admin::<Db>()?.status().await?.total(|consumer| consumer.counts.pending);
            times.push(started.elapsed().as_secs_f64() * 1e3);
            ensure!(pending == rows, "the status shows {pending} rows of {rows}");
        }
        println!("| {rows} | {} |", Spread::of(times));
    }
    Ok(())
}
