use std::collections::BTreeMap;

use serde::Serialize;
use sqlx::Row;

use super::columns::Columns;
use super::{Admin, Counts, TypeCounts};
use crate::error::Error;
use crate::store::{OUTBOX, sql_file};

/// What waits and what has failed, in the whole context.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Every consumer that is recorded or has rows or dead letters, by name.
    pub consumers: Vec<ConsumerStatus>,
    /// The outbox, together with any that a reload left behind.
    pub outbox: OutboxStatus,
}

/// What waits for one consumer. Messages that are still on a broker are not counted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ConsumerStatus {
    /// The consumer's name.
    pub name: String,
    /// False when it was removed, and only its rows or dead letters are left.
    pub registered: bool,
    /// Its rows.
    #[serde(flatten)]
    pub counts: Counts,
    /// Its dead letters.
    pub dead_letters: u64,
    /// The keys that its dead letters hold up.
    pub blocked_keys: u64,
    /// Its rows by message type.
    pub types: Vec<TypeCounts>,
}

/// What is committed and not yet dispatched.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OutboxStatus {
    /// Its rows.
    #[serde(flatten)]
    pub counts: Counts,
    /// Its rows by message type.
    pub types: Vec<TypeCounts>,
}

impl Admin {
    /// Counts every row and dead letter.
    pub async fn status(&self) -> Result<Status, Error> {
        let mut lanes = self.lanes().await?;
        let outbox = lanes.remove(OUTBOX).unwrap_or_default();
        let mut consumers = BTreeMap::<String, ConsumerStatus>::new();
        for (name, lane) in lanes {
            consumers.insert(name, ConsumerStatus { types: lane.types(), counts: lane.total, ..Default::default() });
        }
        for record in self.consumers().await? {
            consumers.entry(record.name).or_default().registered = true;
        }
        for row in self.fetch(self.query(sql_file!("admin/dead_totals"))).await? {
            let consumer = consumers.entry(row.try_get("consumer")?).or_default();
            consumer.dead_letters += row.count("letters")?;
            consumer.blocked_keys += row.count("blocked_keys")?;
        }
        Ok(Status {
            consumers: consumers.into_iter().map(|(name, status)| ConsumerStatus { name, ..status }).collect(),
            outbox: OutboxStatus { types: outbox.types(), counts: outbox.total },
        })
    }
}

impl Status {
    /// One figure, added up over the consumers.
    pub fn total(&self, figure: impl Fn(&ConsumerStatus) -> u64) -> u64 {
        self.consumers.iter().map(figure).sum()
    }
}
