//! The text that opens an attempt's transaction in one round trip.
//!
//! It is a simple query, which takes no parameters. Its only literals are the consumer's name,
//! whose alphabet is checked, a parsed UUID, and numbers.
//!
//! Two guards come with it. The held cursor fails when it is evaluated, which a `COMMIT` does unless
//! the cursor is closed first. The savepoint exists only in this transaction, and can be asked for
//! even after an error.

use std::time::Duration;

use relayer_migrations::Location;
use uuid::Uuid;

use crate::store::sql_file;

/// An opening with holes for the id and the lock timeout.
pub(super) struct Opening {
    before_id: String,
    claim: Option<(String, String)>,
}

impl Opening {
    pub(super) fn new(consumer: &str, inbox: Option<&Location>, retention: Duration, idle_limit: Duration) -> Self {
        let claim = inbox.map_or_else(|| "true".to_owned(), |inbox| inbox.render(sql_file!("claim").trim_end()));
        let text = sql_file!("open")
            .replace("<claim>", &claim)
            .replace("<consumer>", consumer)
            .replace("<retention>", &retention.as_millis().to_string())
            .replace("<idle>", &setting(idle_limit).to_string());
        let holes = text.split_once("<id>").and_then(|(before_id, rest)| Some((before_id, rest.split_once("<wait>")?)));
        match holes {
            Some((before_id, (between, after))) => {
                Self { before_id: before_id.into(), claim: Some((between.into(), after.into())) }
            }
            None => Self { before_id: text, claim: None },
        }
    }

    /// `wait` bounds how long the claim waits for another delivery of the same message.
    pub(super) fn text(&self, first: &str, id: Uuid, wait: Duration) -> String {
        match &self.claim {
            Some((between, after)) => format!("{first}{}{id}{between}{}{after}", self.before_id, setting(wait)),
            None => format!("{first}{}", self.before_id),
        }
    }
}

/// PostgreSQL's timeouts are 32-bit milliseconds, and 0 turns them off.
fn setting(duration: Duration) -> u128 {
    duration.as_millis().clamp(1, i32::MAX as u128)
}
