//! The one leased-rows mechanism: rows fall due, are leased with a token, and are deleted or put
//! back. The statements call functions of the schema, which hold the logic.

use std::sync::Arc;
use std::time::Duration;

use sqlx::Row;
use sqlx::postgres::{PgBindIterExt, PgRow};
use sqlx::types::Json;
use uuid::Uuid;

use super::{FailedAttempt, Hint, LONGEST_SPAN, OUTBOX, Query, Store, Tally, sql_file};
use crate::message::{Envelope, Headers};

/// A row, and the token of its lease. Under a stale token, nothing changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RowRef {
    pub(crate) inbox_id: Uuid,
    pub(crate) seq: i64,
    pub(crate) lease: i64,
}

pub(crate) struct LeasedRow {
    pub(crate) row: RowRef,
    pub(crate) envelope: Envelope,
    pub(crate) state: RowState,
    pub(crate) is_head: bool,
    /// The latest due time in its batch, in microseconds since 1970.
    pub(crate) batch_due: i64,
}

/// What a row remembers of its message. A delivery that was never a row has the default.
#[derive(Default)]
pub(crate) struct RowState {
    pub(crate) tally: Tally,
    /// The transport that an outbox row was sent for, if its sender knew.
    pub(crate) transport: Option<String>,
    pub(crate) awaited_subscriber: bool,
    /// Whether it was handed over by a sender that is working through a backlog.
    pub(crate) more_follow: bool,
    pub(crate) abandoned: u32,
    pub(crate) crashes: u32,
    /// How long ago the row was written, or fell due if it was scheduled.
    pub(crate) age: Duration,
}

pub(crate) struct PutBack<'a> {
    pub(crate) row: RowRef,
    pub(crate) delay: Duration,
    pub(crate) identity: Option<Uuid>,
    pub(crate) tally: Option<&'a Tally>,
    /// The message was worked on and the process lives, which clears it of suspicion.
    pub(crate) survived: bool,
}

/// A broker's delivery that becomes a row.
pub(crate) struct NewRow<'a> {
    pub(crate) identity: Uuid,
    pub(crate) envelope: &'a Envelope,
    pub(crate) tally: &'a Tally,
    pub(crate) delay: Duration,
    pub(crate) in_line: bool,
    pub(crate) abandoned: bool,
}

pub(crate) struct NewDeadLetter<'a> {
    pub(crate) row: Option<RowRef>,
    pub(crate) identity: Uuid,
    pub(crate) envelope: &'a Envelope,
    pub(crate) tally: &'a Tally,
}

impl Store {
    /// Leases due rows, oldest first. Rows that fell due before `from` are passed over.
    pub(crate) async fn lease(
        &self,
        lane: &str,
        from: i64,
        rows: usize,
        bytes: usize,
        duration: Duration,
    ) -> sqlx::Result<Vec<LeasedRow>> {
        let token = fastrand::i64(..);
        let query = self.query(sql_file!("lease")).bind(lane).bind(from).bind(rows as i32).bind(bytes as i64);
        let leased = self.database.fetch(query.bind(token).bind(seconds(duration))).await?;
        leased.iter().map(|row| leased_row(row, token)).collect()
    }

    /// Extends leases, and returns the sequence numbers and tokens of those still held.
    pub(crate) async fn renew(&self, rows: &[RowRef], duration: Duration) -> sqlx::Result<Vec<(i64, i64)>> {
        let query = bind_refs(self.query(sql_file!("renew")), rows).bind(seconds(duration));
        self.database.fetch(query).await?.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
    }

    /// Deletes rows that are in no line.
    pub(crate) async fn finish(&self, rows: &[RowRef]) -> sqlx::Result<()> {
        self.run_unless_empty(rows, || bind_refs(self.query(sql_file!("finish")), rows)).await
    }

    /// Deletes finished heads, admits arrivals to their lines, and returns how many it admitted.
    pub(crate) async fn advance(&self, lane: &str, finished: &[RowRef], admit: usize) -> sqlx::Result<usize> {
        let query = bind_refs(self.query(sql_file!("advance")).bind(lane), finished).bind(admit as i32);
        Ok(self.database.fetch_one(query).await?.try_get::<i32, _>(0)? as usize)
    }

    pub(crate) async fn set_key(&self, row: RowRef, key: Option<&str>) -> sqlx::Result<()> {
        let query = self.query(sql_file!("set_key")).bind(row.inbox_id).bind(row.seq).bind(row.lease);
        self.database.fetch(query.bind(key)).await.map(drop)
    }

    /// Gives up leased rows that must wait for their key's turn.
    pub(crate) async fn line_up(&self, lane: &str, rows: &[RowRef]) -> sqlx::Result<()> {
        self.run_unless_empty(rows, || bind_refs(self.query(sql_file!("line_up")).bind(lane), rows)).await
    }

    pub(crate) async fn put_back(&self, rows: &[PutBack<'_>]) -> sqlx::Result<()> {
        let query = || {
            bind_refs(self.query(sql_file!("put_back")), &rows.iter().map(|put| put.row).collect::<Vec<_>>())
                .bind(rows.iter().map(|put| seconds(put.delay)).bind_iter())
                .bind(rows.iter().map(|put| put.identity).bind_iter())
                .bind(rows.iter().map(|put| put.tally.map(Tally::attempts_column)).bind_iter())
                .bind(rows.iter().map(|put| put.tally.and_then(Tally::last_error)).bind_iter())
                .bind(rows.iter().map(|put| put.tally.map(Tally::history_json)).bind_iter())
                .bind(rows.iter().map(|put| put.survived).bind_iter())
        };
        self.run_unless_empty(rows, query).await
    }

    /// Keeps outbox rows until their type has a subscriber.
    pub(crate) async fn set_aside(&self, rows: &[RowRef]) -> sqlx::Result<()> {
        self.run_unless_empty(rows, || bind_refs(self.query(sql_file!("set_aside")), rows)).await
    }

    /// Makes up to `limit` set-aside rows due again, for each of `types` or else for every type.
    pub(crate) async fn retry_unroutable(&self, types: Option<&[String]>, limit: i32) -> sqlx::Result<()> {
        let tried = self.database.fetch(self.query(sql_file!("retry_unroutable")).bind(types).bind(limit)).await?;
        if !tried.is_empty() {
            self.hints.hear(&Hint::Due.on(OUTBOX));
        }
        Ok(())
    }

    /// Counts a crash in advance, because after one there is nobody left to count it.
    pub(crate) async fn presume_crash(&self, row: RowRef) -> sqlx::Result<()> {
        let query = self.query(sql_file!("presume_crash")).bind(row.inbox_id).bind(row.seq).bind(row.lease);
        self.database.fetch(query).await.map(drop)
    }

    /// Writes a broker's deliveries into a consumer's lane, in the order given.
    pub(crate) async fn insert(self: &Arc<Self>, lane: &str, rows: &[NewRow<'_>]) -> sqlx::Result<()> {
        let query = || {
            let query =
                self.query(sql_file!("insert")).bind(lane).bind(rows.iter().map(|row| row.identity).bind_iter());
            bind_envelopes(query, &rows.iter().map(|row| row.envelope).collect::<Vec<_>>())
                .bind(rows.iter().map(|row| row.tally.attempts_column()).bind_iter())
                .bind(rows.iter().map(|row| row.tally.last_error()).bind_iter())
                .bind(rows.iter().map(|row| row.tally.last_error().map(|_| row.tally.history_json())).bind_iter())
                .bind(rows.iter().map(|row| seconds(row.delay)).bind_iter())
                .bind(rows.iter().map(|row| row.in_line).bind_iter())
                .bind(rows.iter().map(|row| row.abandoned).bind_iter())
        };
        self.run_unless_empty(rows, query).await?;
        let hint = |row: &NewRow<'_>| match row {
            NewRow { in_line: true, .. } => Hint::Arrival,
            NewRow { delay: Duration::ZERO, .. } => Hint::Due,
            _ => Hint::Later,
        };
        let hints = Hint::ALL.into_iter().filter(|&one| rows.iter().any(|row| hint(row) == one));
        self.announce(hints.map(|hint| hint.on(lane)));
        Ok(())
    }

    /// Writes dead letters, and deletes the rows that they replace.
    pub(crate) async fn dead_letter(
        &self,
        lane: &str,
        block_keys: bool,
        letters: &[NewDeadLetter<'_>],
    ) -> sqlx::Result<()> {
        let query = || {
            let query = self.query(sql_file!("dead_letter")).bind(lane).bind(block_keys);
            let query = query
                .bind(letters.iter().map(|letter| letter.row.map(|row| row.inbox_id)).bind_iter())
                .bind(letters.iter().map(|letter| letter.row.map(|row| row.seq)).bind_iter())
                .bind(letters.iter().map(|letter| letter.row.map(|row| row.lease)).bind_iter())
                .bind(letters.iter().map(|letter| letter.identity).bind_iter());
            bind_envelopes(query, &letters.iter().map(|letter| letter.envelope).collect::<Vec<_>>())
                .bind(letters.iter().map(|letter| letter.tally.attempts_column()).bind_iter())
                .bind(letters.iter().map(|letter| letter.tally.last_error().unwrap_or_default()).bind_iter())
                .bind(letters.iter().map(|letter| letter.tally.history_json()).bind_iter())
        };
        self.run_unless_empty(letters, query).await
    }

    async fn run_unless_empty<T>(&self, rows: &[T], query: impl FnOnce() -> Query<'static>) -> sqlx::Result<()> {
        if rows.is_empty() { Ok(()) } else { self.database.fetch(query()).await.map(drop) }
    }
}

fn seconds(duration: Duration) -> f64 {
    duration.min(LONGEST_SPAN).as_secs_f64()
}

fn bind_refs<'q>(query: Query<'q>, rows: &[RowRef]) -> Query<'q> {
    query
        .bind(rows.iter().map(|row| row.inbox_id).bind_iter())
        .bind(rows.iter().map(|row| row.seq).bind_iter())
        .bind(rows.iter().map(|row| row.lease).bind_iter())
}

fn bind_envelopes<'q>(query: Query<'q>, envelopes: &[&Envelope]) -> Query<'q> {
    query
        .bind(envelopes.iter().map(|envelope| envelope.id.as_deref()).bind_iter())
        .bind(envelopes.iter().map(|envelope| &*envelope.message_type).bind_iter())
        .bind(envelopes.iter().map(|envelope| envelope.key.as_deref()).bind_iter())
        .bind(envelopes.iter().map(|envelope| envelope.headers.to_json()).bind_iter())
        .bind(envelopes.iter().map(|envelope| &*envelope.body).bind_iter())
}

fn leased_row(row: &PgRow, lease: i64) -> sqlx::Result<LeasedRow> {
    let count = |column| row.try_get::<i32, _>(column).map(i32::unsigned_abs);
    Ok(LeasedRow {
        row: RowRef { inbox_id: row.try_get("inbox_id")?, seq: row.try_get("seq")?, lease },
        envelope: envelope_of(row)?,
        state: RowState {
            tally: Tally { attempts: count("attempts")?, history: history_of(row) },
            transport: row.try_get("transport")?,
            awaited_subscriber: row.try_get("awaited_subscriber")?,
            more_follow: false,
            abandoned: count("abandoned")?,
            crashes: count("crashes")?,
            age: Duration::try_from_secs_f64(row.try_get("age")?).unwrap_or_default(),
        },
        is_head: row.try_get("is_head")?,
        batch_due: row.try_get("batch_due")?,
    })
}

/// A row that was edited by hand into another shape must not fail its whole batch.
pub(crate) fn history_of(row: &PgRow) -> Vec<FailedAttempt> {
    row.try_get::<Option<Json<_>>, _>("history").ok().flatten().map(|json| json.0).unwrap_or_default()
}

pub(crate) fn envelope_of(row: &PgRow) -> sqlx::Result<Envelope> {
    Ok(Envelope {
        id: row.try_get("message_id")?,
        message_type: row.try_get("message_type")?,
        key: row.try_get("key")?,
        headers: row.try_get::<Json<Headers>, _>("headers").map(|json| json.0).unwrap_or_default(),
        body: row.try_get::<Vec<u8>, _>("body")?.into(),
    })
}
