use std::time::SystemTime;

use serde::Serialize;
use sqlx::Row;

use super::Admin;
use super::columns::{Columns, rfc3339};
use crate::error::Error;
use crate::outbox::QUEUE;
use crate::store::{OUTBOX, sql_file};
use crate::text::storable;

/// A consumer, as the last app that started with it declared it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ConsumerRecord {
    /// Its name.
    pub name: String,
    /// The wire names that it takes.
    pub message_types: Vec<String>,
    /// The names of its transports. `postgres` is the built-in queue.
    pub transports: Vec<String>,
    /// Whether it handles each key's messages in order.
    pub ordered: bool,
    /// When that app started. `None` for a consumer of another context that reads the queue in this one.
    #[serde(serialize_with = "rfc3339")]
    pub started_at: Option<SystemTime>,
}

/// What [`Admin::remove_consumer`] did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Removal {
    /// False if there was nothing to remove.
    pub found: bool,
    /// How many waiting messages were deleted.
    pub deleted_messages: u64,
    /// How many dead letters it still has.
    pub kept_dead_letters: u64,
    /// The transports on which only an app can delete its subscription.
    pub brokers: Vec<String>,
}

impl Admin {
    /// The consumers that apps have started with, by name.
    pub async fn consumers(&self) -> Result<Vec<ConsumerRecord>, Error> {
        self.fetch_as(self.query(sql_file!("admin/consumers")), |row| {
            Ok(ConsumerRecord {
                name: row.try_get("name")?,
                message_types: row.try_get("message_types")?,
                transports: row.try_get("transports")?,
                ordered: row.try_get("ordered")?,
                started_at: row.optional_time("started_at")?,
            })
        })
        .await
    }

    /// Deletes a retired consumer's subscription to the built-in queue, the messages that wait for
    /// it, and its record, in one transaction. An app that starts with it subscribes it again.
    ///
    /// Its dead letters stay until they are discarded, and its inbox rows until they expire. A
    /// subscription on a broker stays too, and goes on collecting messages: see [`Removal::brokers`].
    /// The app's own `remove_consumer` deletes that as well.
    pub async fn remove_consumer(&self, name: &str) -> Result<Removal, Error> {
        if name == OUTBOX {
            return Err(Error::Refused("a consumer's name cannot be empty".into()));
        }
        let row = self.fetch_one(self.query(sql_file!("admin/remove_consumer")).bind(storable(name.into()))).await?;
        *self.0.counter.last.lock() = None;
        let transports: Option<Vec<String>> = row.try_get("its_transports")?;
        Ok(Removal {
            found: row.try_get("known")?,
            deleted_messages: row.count("deleted")?,
            kept_dead_letters: row.count("letters")?,
            brokers: brokers(&transports.unwrap_or_default()),
        })
    }
}

impl ConsumerRecord {
    /// Its transports other than the built-in queue.
    pub fn brokers(&self) -> Vec<String> {
        brokers(&self.transports)
    }
}

fn brokers(transports: &[String]) -> Vec<String> {
    transports.iter().filter(|transport| *transport != QUEUE).cloned().collect()
}
