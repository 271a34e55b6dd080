//! Places transfers from outside any consumer, and notes what became of each transaction.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use relayer_runtime::{Error, Relayer};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use crate::bank::{self, BankDb};

/// How many transfers may be under way before the tellers wait.
const BACKLOG: i64 = 2000;
const BATCHES_BETWEEN_LOOKS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Teller {
    pub app: Relayer,
    pub rng: Rng,
    /// Opened for appending. Each line is a transfer's id and the outcome that was reported for it.
    pub receipts: File,
}

impl Teller {
    /// Never returns. Once the bank has closed, it places nothing.
    pub async fn work(mut self) {
        loop {
            if !matches!(timeout(PATIENCE, self.serve()).await, Ok(Ok(true))) {
                sleep(Duration::from_millis(100)).await;
            }
        }
    }

    /// Returns whether there may be more to do at once.
    async fn serve(&mut self) -> Result<bool> {
        let mut tx = self.app.begin::<BankDb>().await?;
        let backlog: i64 = sqlx::query_scalar(include_str!("sql/backlog.sql")).fetch_one(tx.conn()).await?;
        drop(tx);
        for _ in 0..BATCHES_BETWEEN_LOOKS {
            if backlog > BACKLOG || !self.place_batch().await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Places a few transfers from one account in one transaction. Returns whether the bank is open.
    async fn place_batch(&mut self) -> Result<bool> {
        let ids: Vec<Uuid> = (0..self.rng.u8(1..=8)).map(|_| Uuid::now_v7()).collect();
        let place = sqlx::query(include_str!("sql/place.sql"))
            .bind(self.account())
            .bind(&ids)
            .bind(ids.iter().map(|_| self.account()).collect::<Vec<_>>())
            .bind(ids.iter().map(|_| self.rng.i64(1..10_000)).collect::<Vec<_>>())
            .bind(ids.iter().map(|_| self.rng.u8(..200) == 0).collect::<Vec<_>>())
            .bind(self.rng.u8(..4) == 0);
        let mut tx = self.app.begin::<BankDb>().await?;
        let transfers = place.fetch_all(tx.conn()).await?;
        if transfers.is_empty() {
            return Ok(false);
        }
        transfers.iter().try_for_each(|transfer| bank::place(&mut tx, transfer))?;

        let outcome = if self.rng.u8(..10) == 0 {
            tx.rollback().await;
            "rolled_back"
        } else {
            match tx.commit().await {
                Ok(()) => "committed",
                Err(Error::CommitUnknown(_)) => "unknown",
                Err(_) => "rolled_back",
            }
        };
        // The line break comes first, so that a write that a kill cuts short spoils no other line.
        let lines: String = ids.iter().map(|id| format!("\n{id} {outcome}")).collect();
        self.receipts.write_all(lines.as_bytes())?;
        Ok(true)
    }

    /// A few accounts are busy, so that their keys always have a line.
    fn account(&mut self) -> i32 {
        if self.rng.u8(..5) == 0 { self.rng.i32(0..25) } else { self.rng.i32(0..1000) }
    }
}
