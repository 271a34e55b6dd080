//! The one statement that writes messages: into the outbox, or as a copy for each subscriber of the
//! built-in queue.
//!
//! The server sets a statement up afresh for every run, which costs more than writing a row. So the
//! text has switches, and the planner drops the parts that a batch does not need.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::{PgBindIterExt, PgHasArrayType, PgRow};
use sqlx::{AssertSqlSafe, Encode, Postgres, Row, SqlSafeStr, SqlStr, Type};
use uuid::Uuid;

use super::{Hint, OUTBOX, Query, Store, sql_file};
use crate::message::Envelope;

/// A message to be written.
pub(crate) struct Outgoing<'a> {
    pub(crate) id: Uuid,
    pub(crate) envelope: &'a Envelope,
    pub(crate) route: Route,
    /// The transport that it is sent for, if the sender knows.
    pub(crate) transport: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Route {
    /// A row of the outbox.
    Outbox(Due),
    /// A row of the outbox that is already leased to the sender's own dispatcher.
    Hand { lease: i64, duration: Duration },
    /// Straight into the built-in queue, where that keeps the order and somebody subscribes.
    Queue { droppable: bool },
    /// From a dispatcher into the built-in queue. Without a subscriber, nothing is written.
    Forward,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Due {
    #[default]
    Now,
    /// Seconds from the write, by the database's clock.
    After(f64),
    /// Seconds since 1970.
    At(f64),
}

/// The transaction that Relayer began. The write fails in any other.
pub(crate) enum Guard {
    /// An attempt's, by its id.
    Attempt(String),
    /// A caller's own, which carries a setting.
    Owned,
}

/// What a write has left in the tables.
#[derive(Default)]
pub(crate) struct Receipt {
    pub(crate) hints: BTreeSet<String>,
    /// The sequence numbers of the handed rows, in the order of their sends.
    pub(crate) handed: Vec<i64>,
    /// For each type that reached the queue: one of its subscribers, and how many messages that got.
    queued: HashMap<String, (String, u64)>,
}

/// Which parts of the statement a batch needs.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    many: bool,
    attempt: bool,
    owned: bool,
    keyed: bool,
    scheduled: bool,
    leased: bool,
    queued: bool,
    forwarded: bool,
}

impl Store {
    pub(crate) fn write(&self, batch: &[Outgoing<'_>], guard: Option<Guard>) -> Query<'static> {
        let any = |has: fn(&Outgoing<'_>) -> bool| batch.iter().any(has);
        let shape = Shape {
            many: batch.len() != 1,
            attempt: matches!(guard, Some(Guard::Attempt(_))),
            owned: matches!(guard, Some(Guard::Owned)),
            keyed: any(|send| send.envelope.key.is_some()),
            scheduled: any(|send| send.due() != Due::Now),
            leased: any(|send| send.lease().is_some()),
            queued: any(|send| send.is_queued()),
            forwarded: any(|send| send.route == Route::Forward),
        };
        let sql = self.write_statements.lock().entry(shape).or_insert_with(|| self.render(shape)).clone();
        let lease_duration = batch.iter().find_map(Outgoing::lease).map(|(_, duration)| duration.as_secs_f64());
        Columns { query: sqlx::query(sql), batch }
            .bind(|send| send.id)
            .bind(|send| send.envelope.id.as_deref())
            .bind(|send| &*send.envelope.message_type)
            .bind(|send| send.envelope.key.as_deref())
            .bind(|send| send.envelope.headers.to_json())
            .bind(|send| &*send.envelope.body)
            .bind(|send| send.transport)
            .bind(|send| send.state_in_outbox())
            .bind(|send| send.is_queued())
            .bind(|send| send.lease().map(|(lease, _)| lease))
            .bind(|send| if let Due::After(seconds) = send.due() { Some(seconds) } else { None })
            .bind(|send| if let Due::At(seconds) = send.due() { Some(seconds) } else { None })
            .query
            .bind(lease_duration)
            .bind(if let Some(Guard::Attempt(xid)) = guard { Some(xid) } else { None })
    }

    /// Copies messages to their subscribers in this store's queue. Says which had any.
    pub(crate) async fn fan_out(self: &Arc<Self>, batch: &[&Envelope]) -> sqlx::Result<Vec<bool>> {
        let forward = |&envelope| Outgoing {
            id: Envelope::uuid(envelope).unwrap_or_default(),
            envelope,
            route: Route::Forward,
            transport: None,
        };
        let write = self.write(&batch.iter().map(forward).collect::<Vec<_>>(), None);
        let Receipt { hints, queued, .. } = Receipt::of(&self.database.fetch(write).await?)?;
        self.announce(hints);
        Ok(batch.iter().map(|envelope| queued.contains_key(&envelope.message_type)).collect())
    }

    fn render(&self, shape: Shape) -> SqlStr {
        let Shape { many, attempt, owned, keyed, scheduled, leased, queued, forwarded } = shape;
        let sends = if many { sql_file!("send/many") } else { sql_file!("send/one") };
        let subscribers = if queued { sql_file!("send/subscribers") } else { sql_file!("send/no_subscribers") };
        let template = sql_file!("send/insert").replace("<sends>", sends).replace("<subscribers>", subscribers);
        let switches = [
            ("<attempt>", attempt),
            ("<owned>", owned),
            ("<keyed>", keyed),
            ("<scheduled>", scheduled),
            ("<leased>", leased),
            ("<queued>", queued),
            ("<forwarded>", forwarded),
        ];
        let template = switches.iter().fold(template, |text, (name, is_on)| text.replace(name, &is_on.to_string()));
        AssertSqlSafe(Arc::<str>::from(self.location.render(&template))).into_sql_str()
    }
}

impl Outgoing<'_> {
    fn due(&self) -> Due {
        if let Route::Outbox(due) = self.route { due } else { Due::Now }
    }

    fn lease(&self) -> Option<(i64, Duration)> {
        if let Route::Hand { lease, duration } = self.route { Some((lease, duration)) } else { None }
    }

    fn is_queued(&self) -> bool {
        matches!(self.route, Route::Queue { .. } | Route::Forward)
    }

    /// The state of its row if no subscriber gets a copy, or `None` if no row is kept then.
    fn state_in_outbox(&self) -> Option<&'static str> {
        match self.route {
            Route::Forward => None,
            _ if self.envelope.key.is_some() => Some("arriving"),
            Route::Queue { droppable } => (!droppable).then_some("unroutable"),
            Route::Outbox(_) | Route::Hand { .. } => Some("ready"),
        }
    }
}

impl Receipt {
    pub(crate) fn of(rows: &[PgRow]) -> sqlx::Result<Self> {
        let mut receipt = Self::default();
        for row in rows {
            if row.try_get::<Option<i64>, _>(4)?.is_some() {
                receipt.handed.push(row.try_get(3)?);
                continue;
            }
            let lane: &str = row.try_get(0)?;
            let is_scheduled = row.try_get_unchecked::<Option<i64>, _>(5)?.is_some();
            let kind = match row.try_get(1)? {
                "unroutable" => continue,
                _ if is_scheduled => Hint::Later,
                "arriving" => Hint::Arrival,
                _ => Hint::Due,
            };
            receipt.hints.insert(kind.on(lane));
            if lane != OUTBOX {
                let (subscriber, count) = receipt.queued.entry(row.try_get(2)?).or_insert_with(|| (lane.into(), 0));
                *count += u64::from(subscriber == lane);
            }
        }
        Ok(receipt)
    }

    /// How many messages went straight into the queue.
    pub(crate) fn queued(&self) -> u64 {
        self.queued.values().map(|(_, count)| count).sum()
    }
}

/// Binds a batch by column: as plain values for one message, and otherwise as arrays.
struct Columns<'a> {
    query: Query<'static>,
    batch: &'a [Outgoing<'a>],
}

impl<'a> Columns<'a> {
    fn bind<T>(self, value: impl Fn(&'a Outgoing<'a>) -> T) -> Self
    where
        T: Encode<'a, Postgres> + Type<Postgres> + PgHasArrayType + 'a,
    {
        let query = match self.batch {
            [one] => self.query.bind(value(one)),
            many => self.query.bind(many.iter().map(value).bind_iter()),
        };
        Self { query, ..self }
    }
}
