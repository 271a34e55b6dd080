use std::fmt;
use std::time::Duration;

use anyhow::Result;
use sqlx::PgPool;

/// What the database says of the run.
pub struct Report {
    deliveries: i64,
    duplicates: i64,
    retries: i64,
    pub invoices: i64,
    pub outgoing: i64,
    pub billed_once: i64,
}

impl Report {
    pub async fn read(pool: &PgPool) -> Result<Self> {
        let (deliveries, duplicates, retries, invoices, outgoing, billed_once) =
            sqlx::query_as(include_str!("report.sql")).fetch_one(pool).await?;
        Ok(Self { deliveries, duplicates, retries, invoices, outgoing, billed_once })
    }

    pub async fn wait_for(pool: &PgPool, deliveries: i64, outgoing: i64) -> Result<()> {
        loop {
            let report = Self::read(pool).await?;
            if report.deliveries >= deliveries && report.outgoing >= outgoing {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let figures = [
            ("deliveries", self.deliveries),
            ("duplicates suppressed", self.duplicates),
            ("retries", self.retries),
            ("invoices", self.invoices),
            ("outgoing messages", self.outgoing),
        ];
        figures.iter().try_for_each(|(name, figure)| writeln!(f, "  {name:<22}{figure:>6}"))
    }
}
