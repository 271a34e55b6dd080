//! Reading dead letters.

use std::time::{Duration, SystemTime};

use serde::Serialize;
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::columns::{Columns, rfc3339, seconds};
use super::filter::with_columns;
use super::{Admin, DeadLetterFilter, FailedAttempt};
use crate::error::Error;
use crate::message::Envelope;
use crate::store::{envelope_of, history_of, sql_file};
use crate::text::storable;

/// A message that one consumer gave up on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The letter's own number. A message that fails again after a replay gets a new one.
    pub id: i64,
    /// The consumer that gave up.
    pub consumer: String,
    /// The message id, as it came.
    pub message_id: Option<String>,
    /// The message's wire name.
    pub message_type: String,
    /// The message's key.
    pub key: Option<String>,
    /// Whether later messages with that key wait until this one is replayed or discarded.
    pub blocks_key: bool,
    /// How many attempts were made.
    pub attempts: u32,
    /// Why the last one failed.
    pub cause: String,
    /// The [group](Cause::group) of that cause.
    pub cause_group: String,
    /// When it became a dead letter.
    #[serde(serialize_with = "rfc3339")]
    pub failed_at: SystemTime,
    /// How long ago that was, by the database's clock.
    #[serde(rename = "age_seconds", serialize_with = "seconds")]
    pub age: Duration,
    /// The size of the body.
    pub body_bytes: u64,
}

/// A dead letter with all that it holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetterDetail {
    /// What a list shows of it.
    pub letter: DeadLetter,
    /// The message, with its headers and its original bytes.
    pub envelope: Envelope,
    /// The first failure and the latest ones, oldest first.
    pub history: Vec<FailedAttempt>,
}

/// A part of a list of dead letters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Page {
    limit: u32,
    before: i64,
}

impl Page {
    /// The newest `limit` letters.
    pub fn first(limit: u32) -> Self {
        Self { limit, before: i64::MAX }
    }

    /// Only letters with a lower id. Pass the last id of one page to get the next.
    pub fn before(self, id: i64) -> Self {
        Self { before: id, ..self }
    }
}

/// How many dead letters a filter matched at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Matches {
    /// The number of letters.
    pub letters: u64,
    /// The moment, by the database's clock. See [`DeadLetterFilter::as_of`].
    pub as_of: SystemTime,
    pub(super) last_id: i64,
}

/// One consumer's dead letters whose causes differ only in ids and numbers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Cause {
    /// Names the group in [`DeadLetterFilter::cause_group`].
    pub group: String,
    /// The consumer that gave up.
    pub consumer: String,
    /// The cause of the newest letter.
    pub cause: String,
    /// Whether the oldest letter's cause has other ids or numbers.
    pub varies: bool,
    /// The number of letters.
    pub letters: u64,
    /// How many of them hold up a key.
    pub blocked_keys: u64,
    /// The age of the oldest.
    #[serde(rename = "oldest_seconds", serialize_with = "seconds")]
    pub oldest: Duration,
    /// The age of the newest.
    #[serde(rename = "newest_seconds", serialize_with = "seconds")]
    pub newest: Duration,
}

/// A key whose messages wait behind a dead letter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BlockedKey {
    /// The ordered consumer.
    pub consumer: String,
    /// The key.
    pub key: String,
    /// The id of the letter to replay or discard.
    pub dead_letter: i64,
    /// That letter's cause.
    pub cause: String,
    /// How long the key has been blocked.
    #[serde(rename = "age_seconds", serialize_with = "seconds")]
    pub age: Duration,
    /// The messages behind it, counted up to [`MOST_COUNTED`](Self::MOST_COUNTED).
    pub waiting: u64,
}

impl BlockedKey {
    /// Where the count of one key's waiting messages stops.
    pub const MOST_COUNTED: u64 = 1000;
}

impl Admin {
    /// One page of the matching dead letters, newest first. Ids, types and keys are cut to 2,048
    /// characters.
    pub async fn dead_letters(&self, filter: &DeadLetterFilter, page: Page) -> Result<Vec<DeadLetter>, Error> {
        let query = self.filtered(sql_file!("admin/dead_list"), filter).bind(page.before).bind(i64::from(page.limit));
        self.fetch_as(query, dead_letter).await
    }

    /// One dead letter with its body, headers and history, or `None` if it is gone.
    pub async fn dead_letter(&self, id: i64) -> Result<Option<DeadLetterDetail>, Error> {
        let found = self.fetch_as(self.query(&with_columns(sql_file!("admin/dead_show"))).bind(id), |row| {
            Ok(DeadLetterDetail { letter: dead_letter(row)?, envelope: envelope_of(row)?, history: history_of(row) })
        });
        Ok(found.await?.pop())
    }

    /// Counts the matching dead letters.
    pub async fn count_dead_letters(&self, filter: &DeadLetterFilter) -> Result<Matches, Error> {
        let row = self.fetch_one(self.filtered(sql_file!("admin/dead_count"), filter)).await?;
        let as_of = filter.as_of.unwrap_or(row.time("now")?);
        Ok(Matches { letters: row.count("letters")?, as_of, last_id: row.try_get("last_id")? })
    }

    /// The matching dead letters by consumer and cause, largest group first.
    pub async fn causes(&self, filter: &DeadLetterFilter, skip: u32, limit: u32) -> Result<Vec<Cause>, Error> {
        let query = self.filtered(sql_file!("admin/dead_causes"), filter).bind(i64::from(skip)).bind(i64::from(limit));
        self.fetch_as(query, |row| {
            Ok(Cause {
                group: row.try_get("cause_group")?,
                consumer: row.try_get("consumer")?,
                cause: row.try_get("cause")?,
                varies: row.try_get("varies")?,
                letters: row.count("letters")?,
                blocked_keys: row.count("blocked_keys")?,
                oldest: row.span("oldest")?,
                newest: row.span("newest")?,
            })
        })
        .await
    }

    /// The keys that have been blocked longest, for one consumer or for all.
    pub async fn blocked_keys(&self, consumer: Option<&str>, limit: u32) -> Result<Vec<BlockedKey>, Error> {
        let query = self.query(sql_file!("admin/blocked_keys")).bind(consumer.map(|name| storable(name.into())));
        self.fetch_as(query.bind(i64::from(limit)).bind(BlockedKey::MOST_COUNTED as i64), |row| {
            Ok(BlockedKey {
                consumer: row.try_get("consumer")?,
                key: row.try_get::<Option<_>, _>("key")?.unwrap_or_default(),
                dead_letter: row.try_get("id")?,
                cause: row.try_get("cause")?,
                age: row.span("age")?,
                waiting: row.count("waiting")?,
            })
        })
        .await
    }
}

fn dead_letter(row: &PgRow) -> sqlx::Result<DeadLetter> {
    Ok(DeadLetter {
        id: row.try_get("id")?,
        consumer: row.try_get("consumer")?,
        message_id: row.try_get("message_id")?,
        message_type: row.try_get("message_type")?,
        key: row.try_get("key")?,
        blocks_key: row.try_get("blocks_key")?,
        attempts: row.try_get("attempts").map(i32::unsigned_abs)?,
        cause: row.try_get("cause")?,
        cause_group: row.try_get("cause_group")?,
        failed_at: row.time("failed_at")?,
        age: row.span("age")?,
        body_bytes: row.count("body_bytes")?,
    })
}
