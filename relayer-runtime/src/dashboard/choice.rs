//! The dead letters that a URL or a form stands for.

use std::time::{Duration, SystemTime};

use serde::Deserialize;

use super::view::Text;
use crate::admin::DeadLetterFilter;

/// An unknown field or age is refused, because ignoring it would widen what an action changes.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Choice {
    pub(super) id: Option<i64>,
    pub(super) consumer: String,
    #[serde(rename = "type")]
    pub(super) message_type: String,
    pub(super) error: String,
    pub(super) group: String,
    pub(super) age: Age,
    /// Microseconds since 1970, when the count that someone confirms was made.
    pub(super) as_of: Option<u64>,
    /// Where a list goes on.
    pub(super) before: Option<i64>,
    pub(super) skip: u32,
    /// What the last action did.
    pub(super) replayed: Option<u64>,
    pub(super) discarded: Option<u64>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Age(usize);

const HOUR: Duration = Duration::from_secs(3600);
type Narrow = fn(DeadLetterFilter) -> DeadLetterFilter;
type NarrowBy = fn(DeadLetterFilter, String) -> DeadLetterFilter;

/// Each age's value in a URL, its label, and its meaning.
const AGES: [(&str, &str, Narrow); 6] = [
    ("", "Any time", |filter| filter),
    ("hour", "In the last hour", |filter| filter.newer_than(HOUR)),
    ("day", "In the last day", |filter| filter.newer_than(24 * HOUR)),
    ("week", "In the last week", |filter| filter.newer_than(7 * 24 * HOUR)),
    ("over-day", "Over a day ago", |filter| filter.older_than(24 * HOUR)),
    ("over-week", "Over a week ago", |filter| filter.older_than(7 * 24 * HOUR)),
];

impl TryFrom<String> for Age {
    type Error = &'static str;

    fn try_from(value: String) -> Result<Self, Self::Error> {
        AGES.iter().position(|(name, ..)| *name == value).map(Self).ok_or("not one of the ages in the list")
    }
}

impl Age {
    /// Every age's value and label, and whether it is this one.
    pub(super) fn options(&self) -> Vec<(&'static str, &'static str, bool)> {
        AGES.iter().enumerate().map(|(place, &(value, label, _))| (value, label, place == self.0)).collect()
    }
}

impl Choice {
    pub(super) fn filter(&self) -> DeadLetterFilter {
        let mut filter = AGES[self.age.0].2(DeadLetterFilter::all());
        let texts: [(&str, NarrowBy); 4] = [
            (&self.consumer, DeadLetterFilter::consumer),
            (&self.message_type, DeadLetterFilter::message_type),
            (&self.error, DeadLetterFilter::error_contains),
            (&self.group, DeadLetterFilter::cause_group),
        ];
        for (text, narrow) in texts.into_iter().filter(|(text, _)| !text.trim().is_empty()) {
            filter = narrow(filter, text.trim().to_owned());
        }
        if let Some(id) = self.id {
            filter = filter.ids([id]);
        }
        match self.as_of.and_then(|micros| SystemTime::UNIX_EPOCH.checked_add(Duration::from_micros(micros))) {
            Some(time) => filter.as_of(time),
            None => filter,
        }
    }

    /// The conditions that are set, as the fields of a form.
    pub(super) fn fields(&self) -> Vec<(&'static str, String)> {
        let id = self.id.map(|id| id.to_string()).unwrap_or_default();
        let fields = [
            ("id", &*id),
            ("consumer", &self.consumer),
            ("type", &self.message_type),
            ("error", &self.error),
            ("group", &self.group),
            ("age", AGES[self.age.0].0),
        ];
        let set = fields.into_iter().filter(|(_, value)| !value.trim().is_empty());
        set.map(|(name, value)| (name, value.to_owned())).collect()
    }

    pub(super) fn query(&self) -> String {
        let pairs: Vec<_> = self.fields().iter().map(|(name, value)| format!("{name}={}", value.encoded())).collect();
        pairs.join("&")
    }

    /// The query for one group of causes among these letters.
    pub(super) fn query_for(&self, consumer: &str, group: &str) -> String {
        Self { consumer: consumer.to_owned(), group: group.to_owned(), ..self.clone() }.query()
    }
}
