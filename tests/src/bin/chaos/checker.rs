//! Judges a run by plain SQL and the broker's own counts. It uses nothing of the runtime.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use sqlx::{PgConnection, PgPool};
use tokio::time::{Instant, sleep};

use crate::broker::Broker;

/// Longer than a lease, so that a delivery that is still held somewhere has come again.
const QUIET: Duration = Duration::from_secs(3);
/// After this long without an effect, what is left counts as stuck.
const STANDSTILL: Duration = Duration::from_secs(45);
const LONGEST_DRAIN: Duration = Duration::from_secs(180);

pub struct Rule {
    /// What must not exist.
    pub name: String,
    pub violations: i32,
    pub examples: Vec<String>,
}

impl Rule {
    pub fn with_cases(name: &str, cases: Vec<String>) -> Self {
        Self { name: name.into(), violations: cases.len() as i32, examples: cases }
    }
}

/// Closes the bank, and waits until its work is done or has come to a standstill.
pub async fn drain(pool: &PgPool) -> Result<()> {
    let started = Instant::now();
    sqlx::raw_sql(include_str!("sql/close.sql")).execute(pool).await?;
    let (mut effects, mut last_effect, mut last_row) = (0, Instant::now(), Instant::now());
    while started.elapsed() < LONGEST_DRAIN && last_effect.elapsed() < STANDSTILL {
        let (count, has_rows): (i64, bool) = sqlx::query_as(include_str!("sql/progress.sql")).fetch_one(pool).await?;
        if count != effects {
            (effects, last_effect) = (count, Instant::now());
        }
        if has_rows {
            last_row = Instant::now();
        }
        if last_effect.max(last_row).elapsed() > QUIET {
            if sqlx::query("select from missing_effects limit 1").fetch_optional(pool).await?.is_none() {
                break;
            }
            sleep(QUIET).await;
        }
        sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

/// Waits for the broker to empty, and says what it still holds.
pub async fn stuck_on(broker: &Broker) -> Result<Rule> {
    let started = Instant::now();
    loop {
        let backlogs = broker.backlogs().await?;
        ensure!(!backlogs.is_empty(), "the checker cannot see the broker's subscriptions");
        let stuck = backlogs.iter().filter(|(_, messages)| *messages > 0);
        let stuck: Vec<_> = stuck.map(|(name, messages)| format!("{messages} in {name}")).collect();
        if stuck.is_empty() || started.elapsed() > STANDSTILL {
            return Ok(Rule::with_cases("subscriptions with stuck messages", stuck));
        }
        sleep(QUIET).await;
    }
}

/// Returns the counts of the run, and how each rule fared.
pub async fn check(pool: &PgPool, receipts: &Path) -> Result<(Vec<(String, i64)>, Vec<Rule>)> {
    sqlx::query(include_str!("sql/receipts.sql")).bind(std::fs::read_to_string(receipts)?).execute(pool).await?;
    let mut tx = pool.begin().await?;
    sqlx::raw_sql("analyze; set local work_mem = '128MB'; set local jit = off").execute(&mut *tx).await?;
    let counts = sqlx::query_as(include_str!("sql/counts.sql")).fetch_all(&mut *tx).await?;
    let verdict = rules(&mut tx).await?;

    // A pass means something only if there were effects, and every rule can see a fault in them.
    if verdict.iter().all(|rule| rule.violations == 0) {
        sqlx::raw_sql(include_str!("sql/sabotage.sql")).execute(&mut *tx).await?;
        for Rule { name, violations, .. } in rules(&mut tx).await? {
            ensure!(violations > 0, "the checker cannot see {name} in these tables");
        }
    }
    tx.rollback().await?;
    Ok((counts, verdict))
}

async fn rules(conn: &mut PgConnection) -> Result<Vec<Rule>> {
    let rows = sqlx::query_as(include_str!("sql/check.sql")).fetch_all(conn).await?;
    Ok(rows.into_iter().map(|(name, violations, examples)| Rule { name, violations, examples }).collect())
}
