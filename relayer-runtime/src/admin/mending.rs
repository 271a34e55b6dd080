//! Replaying and discarding dead letters.

use sqlx::Row;

use super::columns::Columns;
use super::{Admin, DeadLetterFilter};
use crate::error::Error;
use crate::store::{Hint, sql_file};

/// A batch holds up its consumers' ordered messages, so it is kept short.
const BATCH_LETTERS: i64 = 1000;
const BATCH_BYTES: i64 = 16 * 1024 * 1024;

/// How far a replay or a discard has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The letters that this call has changed and committed.
    pub done: u64,
    /// The letters that matched at its start. Someone else may take some of them first.
    pub total: u64,
}

impl Admin {
    /// Delivers the matching dead letters again, each to its one consumer, under its original id
    /// and with a fresh retry schedule. Returns how many it took.
    ///
    /// It commits in batches, oldest first, so a call that is cut short can be made again. Calls
    /// that overlap take each letter once, and a message that fails again meanwhile is left alone.
    pub async fn replay(&self, filter: &DeadLetterFilter) -> Result<u64, Error> {
        self.replay_with_progress(filter, |_| {}).await
    }

    /// Deletes the matching dead letters for good, and frees the keys that they block. Returns how
    /// many it took. It works in batches as [`replay`](Self::replay) does.
    pub async fn discard(&self, filter: &DeadLetterFilter) -> Result<u64, Error> {
        self.discard_with_progress(filter, |_| {}).await
    }

    /// Does what [`replay`](Self::replay) does, and reports at the start and after each batch.
    pub async fn replay_with_progress(
        &self,
        filter: &DeadLetterFilter,
        report: impl FnMut(Progress),
    ) -> Result<u64, Error> {
        self.take_dead_letters(filter, true, report).await
    }

    /// Does what [`discard`](Self::discard) does, and reports at the start and after each batch.
    pub async fn discard_with_progress(
        &self,
        filter: &DeadLetterFilter,
        report: impl FnMut(Progress),
    ) -> Result<u64, Error> {
        self.take_dead_letters(filter, false, report).await
    }

    async fn take_dead_letters(
        &self,
        filter: &DeadLetterFilter,
        replay: bool,
        mut report: impl FnMut(Progress),
    ) -> Result<u64, Error> {
        let matches = self.count_dead_letters(filter).await?;
        let filter = filter.clone().as_of(matches.as_of);
        let mut progress = Progress { done: 0, total: matches.letters };
        let mut after = 0;
        report(progress);
        while after < matches.last_id {
            let next = self.filtered(sql_file!("admin/dead_batch"), &filter).bind(after).bind(matches.last_id);
            let ids = self.fetch_as(next.bind(BATCH_LETTERS).bind(BATCH_BYTES), |row| row.try_get::<i64, _>(0)).await?;
            let Some(&last) = ids.last() else { break };
            after = last;
            for row in self.fetch(self.query(sql_file!("admin/take_dead_letters")).bind(ids).bind(replay)).await? {
                let consumer: &str = row.try_get("consumer")?;
                self.0.home.announce([Hint::Due.on(consumer), Hint::Arrival.on(consumer)]);
                progress.done += row.count("letters")?;
            }
            report(progress);
        }
        Ok(progress.done)
    }
}
