use std::time::{Duration, SystemTime};

use uuid::Uuid;

use super::Admin;
use super::columns::epoch_seconds;
use crate::message::identity;
use crate::store::{LONGEST_SPAN, Query, sql_file};
use crate::text::storable;

/// Chooses dead letters. A letter must meet every condition, and have one of the ids if any is given.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct DeadLetterFilter {
    ids: Option<Vec<i64>>,
    message_ids: MessageIds,
    consumer: Option<String>,
    message_type: Option<String>,
    key: Option<String>,
    error: Option<String>,
    cause_group: Option<String>,
    pub(super) as_of: Option<SystemTime>,
    older_than: Option<Duration>,
    newer_than: Option<Duration>,
}

/// Message ids, in the forms that the SQL function `has_id` takes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct MessageIds {
    pub(super) uuids: Vec<Uuid>,
    pub(super) texts: Vec<String>,
}

impl MessageIds {
    pub(super) fn add(&mut self, id: &str) {
        self.texts.push(storable(id.trim().to_owned()));
        if let Some(uuid) = identity::parse(id) {
            // Nil stands for every row whose identity is unknown.
            self.uuids.extend((!uuid.is_nil()).then_some(uuid));
        }
    }
}

impl DeadLetterFilter {
    /// Every dead letter.
    pub fn all() -> Self {
        Self {
            ids: None,
            message_ids: MessageIds::default(),
            consumer: None,
            message_type: None,
            key: None,
            error: None,
            cause_group: None,
            as_of: None,
            older_than: None,
            newer_than: None,
        }
    }

    /// The letters with these [ids](super::DeadLetter::id). An empty list matches none.
    pub fn ids(mut self, ids: impl IntoIterator<Item = i64>) -> Self {
        self.ids.get_or_insert_default().extend(ids);
        self
    }

    /// The letters of this message. A UUID may be in any usual spelling.
    pub fn message_id(mut self, id: impl ToString) -> Self {
        self.message_ids.add(&id.to_string());
        self.ids([])
    }

    /// The letters of this consumer.
    pub fn consumer(self, name: impl Into<String>) -> Self {
        Self { consumer: Some(storable(name.into())), ..self }
    }

    /// The letters with this wire name.
    pub fn message_type(self, name: impl Into<String>) -> Self {
        Self { message_type: Some(storable(name.into())), ..self }
    }

    /// The letters with this key.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(storable(key.into())), ..self }
    }

    /// The letters whose cause holds this text, in any letter case. No character is a wildcard.
    pub fn error_contains(self, text: impl Into<String>) -> Self {
        Self { error: Some(storable(text.into())), ..self }
    }

    /// The letters of one [group of causes](super::Cause::group).
    pub fn cause_group(self, group: impl Into<String>) -> Self {
        Self { cause_group: Some(storable(group.into())), ..self }
    }

    /// The letters that failed at least this long ago.
    pub fn older_than(self, age: Duration) -> Self {
        Self { older_than: Some(age.min(LONGEST_SPAN)), ..self }
    }

    /// The letters that failed at most this long ago.
    pub fn newer_than(self, age: Duration) -> Self {
        Self { newer_than: Some(age.min(LONGEST_SPAN)), ..self }
    }

    /// Leaves out the letters that failed later, and counts ages from this time. With
    /// [`Matches::as_of`](super::Matches::as_of), a change stays within what someone confirmed.
    pub fn as_of(self, time: SystemTime) -> Self {
        Self { as_of: Some(time), ..self }
    }
}

impl Admin {
    /// Fills in a statement's `<columns>` and `<filter>`. The filter takes the first 11 parameters.
    pub(super) fn filtered(&self, template: &str, filter: &DeadLetterFilter) -> Query<'static> {
        self.query(&with_columns(template).replace("<filter>", sql_file!("admin/dead_filter")))
            .bind(&filter.ids)
            .bind(&filter.message_ids.uuids)
            .bind(&filter.message_ids.texts)
            .bind(&filter.consumer)
            .bind(&filter.message_type)
            .bind(&filter.key)
            .bind(&filter.error)
            .bind(&filter.cause_group)
            .bind(filter.as_of.map(epoch_seconds))
            .bind(filter.older_than.map(|age| age.as_secs_f64()))
            .bind(filter.newer_than.map(|age| age.as_secs_f64()))
    }
}

pub(super) fn with_columns(template: &str) -> String {
    template.replace("<columns>", sql_file!("admin/dead_columns"))
}
