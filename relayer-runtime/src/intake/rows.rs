use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

use super::{Arrival, Handle, Reader, Settling, Verdict};
use crate::error::BoxError;
use crate::message::{Envelope, MAX_KEY_BYTES, Order};
use crate::store::{Hint, LaneWatch, LeasedRow, NewDeadLetter, PutBack, RowRef, Store};
use crate::transport::{Demand, async_trait};

/// How many ordered arrivals join their lines in one statement.
const ADMISSIONS: usize = 512;
/// How far behind its newest row a reader looks for rows that committed late, in microseconds.
/// Polling finds the older ones.
const LOOKBACK: i64 = 200_000;
/// Lets rows gather when they come densely.
const GATHERING: Duration = Duration::from_millis(2);

/// Reads one lane of a store.
pub(crate) struct RowReader {
    store: Arc<Store>,
    lane: String,
    lease: Duration,
    order: Order,
    watch: LaneWatch,
    cursor: Mutex<Cursor>,
    mend: Mend,
}

/// Gives a message its type and key, if the replica that stored it could not.
type Mend = Box<dyn Fn(&Envelope) -> Option<Envelope> + Send + Sync>;

/// Only saves work: a claim that starts here passes over the index entries of finished rows.
#[derive(Default)]
struct Cursor {
    /// The due time of the latest row that was leased.
    newest: i64,
    caught_up: bool,
    all_admitted: bool,
    is_dense: bool,
}

impl RowReader {
    pub(crate) fn new(store: Arc<Store>, lane: &str, lease: Duration, order: Order, watch: LaneWatch) -> Self {
        Self { store, lane: lane.to_owned(), lease, order, watch, cursor: Mutex::default(), mend: Box::new(|_| None) }
    }

    pub(crate) fn mending(self, mend: impl Fn(&Envelope) -> Option<Envelope> + Send + Sync + 'static) -> Self {
        Self { mend: Box::new(mend), ..self }
    }

    /// A key that fits no index is past every limit, and is left to become a dead letter.
    fn is_out_of_line(&self, row: &LeasedRow) -> bool {
        let has_line = row.envelope.key.as_ref().is_some_and(|key| key.len() <= MAX_KEY_BYTES);
        self.order != Order::Any && has_line && !row.is_head
    }
}

#[async_trait]
impl Reader for RowReader {
    async fn receive(&self, demand: &Demand) -> Result<Vec<Arrival>, BoxError> {
        let mut cursor = self.cursor.lock().await;
        let signal = &self.watch.signal;
        if cursor.caught_up && cursor.all_admitted {
            if cursor.is_dense {
                tokio::time::sleep(GATHERING).await;
            }
            if demand.stop.run_until_cancelled(signal.wake.notified()).await.is_none() {
                return Ok(Vec::new());
            }
        }
        let news = std::mem::take(&mut *signal.news.lock());
        let lookback = if std::mem::take(&mut cursor.caught_up) { LOOKBACK } else { 0 };
        // Times pass through a float on their way back.
        let from = (cursor.newest - lookback).min(news.oldest_due.unwrap_or(i64::MAX)) - 10;
        cursor.all_admitted &= !news.arrivals;
        if !cursor.all_admitted {
            cursor.all_admitted = self.store.advance(&self.lane, &[], ADMISSIONS).await? < ADMISSIONS;
        }

        let mut rows = self.store.lease(&self.lane, from, demand.messages, demand.bytes, self.lease).await?;
        let bytes: usize = rows.iter().map(|row| row.envelope.size()).sum();
        // The server counts the headers as JSON, which is longer.
        cursor.caught_up = rows.len() < demand.messages && bytes < demand.bytes.div_ceil(2);
        if cursor.caught_up && lookback == 0 {
            // The hints of late rows may have been used up on claims that did not look back.
            signal.wake.notify_one();
        }
        cursor.is_dense = rows.len() > 1 && !rows.iter().any(|row| row.is_head);
        cursor.newest = rows.first().map_or(cursor.newest, |row| row.batch_due);
        for row in &mut rows {
            let Some(mended) = (self.mend)(&row.envelope) else { continue };
            row.envelope = mended;
            if self.is_out_of_line(row) {
                self.store.set_key(row.row, row.envelope.key.as_deref()).await?;
            }
        }
        let out_of_line: Vec<_> = rows.extract_if(.., |row| self.is_out_of_line(row)).map(|row| row.row).collect();
        cursor.all_admitted &= out_of_line.is_empty();
        self.store.line_up(&self.lane, &out_of_line).await?;
        rows.sort_unstable_by_key(|row| row.row.seq);
        let arrivals = rows.into_iter().map(|leased| Arrival {
            handle: Handle::Row { row: leased.row, is_head: leased.is_head },
            envelope: leased.envelope,
            state: leased.state,
        });
        Ok(arrivals.collect())
    }

    async fn keep_alive(&self, handles: &[Handle]) -> Result<Vec<bool>, BoxError> {
        let rows: Vec<RowRef> = handles.iter().filter_map(Handle::row).collect();
        let held: HashSet<_> = self.store.renew(&rows, self.lease).await?.into_iter().collect();
        Ok(rows.iter().map(|row| held.contains(&(row.seq, row.lease))).collect())
    }

    /// Tokens make every step safe to repeat, so the batch is kept whole until all have worked.
    async fn settle(&self, batch: &mut Vec<Settling>) -> Result<(), BoxError> {
        let (mut done, mut heads, mut aside, mut back, mut dead) = (vec![], vec![], vec![], vec![], vec![]);
        let mut frees_keys = false;
        for Settling { handle, verdict, .. } in batch.iter() {
            let Handle::Row { row, is_head } = *handle else { continue };
            frees_keys |= is_head;
            match verdict {
                Verdict::Done if is_head => heads.push(row),
                Verdict::Done => done.push(row),
                Verdict::SetAside => aside.push(row),
                &Verdict::Release { survived } => {
                    back.push(PutBack { row, delay: Duration::ZERO, identity: None, tally: None, survived });
                }
                Verdict::Later(delay, failed) => {
                    let identity = Some(failed.identity).filter(|identity| !identity.is_nil());
                    back.push(PutBack { row, delay: *delay, identity, tally: Some(&failed.tally), survived: true });
                }
                Verdict::Dead(failed) => {
                    let identity = if failed.identity.is_nil() { row.inbox_id } else { failed.identity };
                    dead.push(NewDeadLetter {
                        row: Some(row),
                        identity,
                        envelope: &failed.envelope,
                        tally: &failed.tally,
                    });
                }
            }
        }
        if !heads.is_empty() {
            self.store.advance(&self.lane, &heads, 0).await?;
        }
        self.store.finish(&done).await?;
        self.store.set_aside(&aside).await?;
        self.store.dead_letter(&self.lane, self.order == Order::ByKey, &dead).await?;
        self.store.put_back(&back).await?;

        if frees_keys {
            self.watch.signal.wake.notify_one();
        }
        if back.iter().any(|row| row.delay.is_zero()) {
            self.store.announce([Hint::Due.on(&self.lane)]);
        }
        if back.iter().any(|row| !row.delay.is_zero()) {
            self.store.hints.hear(&Hint::Later.on(&self.lane));
        }
        batch.clear();
        Ok(())
    }
}

impl Handle {
    pub(crate) fn row(&self) -> Option<RowRef> {
        match self {
            Self::Row { row, .. } => Some(*row),
            Self::Broker { .. } => None,
        }
    }
}
