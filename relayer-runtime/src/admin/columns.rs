//! Counts and times, on their way from rows and into JSON.

use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};
use sqlx::Row;
use sqlx::postgres::PgRow;

/// The end of the year 9999, which is the last that RFC 3339 can write.
const LATEST: Duration = Duration::from_secs(253_402_300_799);

/// Times and spans of time arrive as seconds.
pub(super) trait Columns {
    fn count(&self, column: &str) -> sqlx::Result<u64>;
    fn span(&self, column: &str) -> sqlx::Result<Duration>;
    fn optional_time(&self, column: &str) -> sqlx::Result<Option<SystemTime>>;

    fn time(&self, column: &str) -> sqlx::Result<SystemTime> {
        Ok(self.optional_time(column)?.unwrap_or(SystemTime::UNIX_EPOCH))
    }
}

impl Columns for PgRow {
    fn count(&self, column: &str) -> sqlx::Result<u64> {
        self.try_get(column).map(i64::unsigned_abs)
    }

    fn span(&self, column: &str) -> sqlx::Result<Duration> {
        self.try_get(column).map(span)
    }

    fn optional_time(&self, column: &str) -> sqlx::Result<Option<SystemTime>> {
        Ok(self.try_get::<Option<f64>, _>(column)?.map(time))
    }
}

fn span(seconds: f64) -> Duration {
    Duration::from_micros((seconds * 1e6).round() as u64).min(LATEST)
}

pub(super) fn time(seconds: f64) -> SystemTime {
    SystemTime::UNIX_EPOCH + span(seconds)
}

pub(super) fn epoch_seconds(time: SystemTime) -> f64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().min(LATEST).as_secs_f64()
}

pub(crate) fn seconds<S: Serializer>(span: &(impl Copy + Into<Option<Duration>>), out: S) -> Result<S::Ok, S::Error> {
    (*span).into().map(|span| span.as_millis() as f64 / 1e3).serialize(out)
}

pub(super) fn rfc3339<S: Serializer>(time: &(impl Copy + Into<Option<SystemTime>>), out: S) -> Result<S::Ok, S::Error> {
    (*time).into().map(|time| humantime::format_rfc3339_millis(time).to_string()).serialize(out)
}
