//! The account of what a feed holds. It decides when to fetch more and when to settle.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::{Arrival, Handle, Held, Settling, Verdict};
use crate::transport::Demand;

/// A feed holds what it finished in about this long, beside what is running.
const LOOKAHEAD: Duration = Duration::from_millis(500);
/// How long a verdict waits for others to share its round trip, with and without work in hand.
const BUSY_LINGER: Duration = Duration::from_millis(200);
const IDLE_LINGER: Duration = Duration::from_millis(10);
const SMALLEST_FULL_BATCH: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct Capacity {
    /// How many deliveries are worked on at once.
    pub(crate) workers: usize,
    pub(crate) messages: usize,
    pub(crate) bytes: usize,
    pub(crate) lease: Duration,
}

pub(crate) struct Ledger {
    pub(crate) capacity: Capacity,
    books: Mutex<Books>,
    pub(super) room: Notify,
    pub(super) verdicts: Notify,
}

struct Books {
    /// Everything that is not settled at the source yet.
    entries: HashMap<u64, Entry>,
    next_ticket: u64,
    bytes: usize,
    /// Entries with no verdict.
    active: usize,
    pending: Vec<Settling>,
    pending_bytes: usize,
    first_pending: Instant,
    urgent: bool,
    /// Verdicts in the current and in the previous period of [`LOOKAHEAD`].
    pace: [usize; 2],
    period_start: Instant,
}

struct Entry {
    handle: Handle,
    bytes: usize,
    held_until: Instant,
    /// Dropped when the verdict is durable, or has failed to become so.
    _keepsake: Option<Box<dyn Send>>,
}

/// The duty to give one delivery a verdict. Dropping it releases the delivery.
pub(crate) struct Ticket {
    number: u64,
    pub(crate) handle: Handle,
    ledger: Option<Arc<Ledger>>,
}

impl Ledger {
    pub(crate) fn new(capacity: Capacity) -> Arc<Self> {
        let now = Instant::now();
        let books = Books {
            entries: HashMap::new(),
            next_ticket: 0,
            bytes: 0,
            active: 0,
            pending: Vec::new(),
            pending_bytes: 0,
            first_pending: now,
            urgent: false,
            pace: [0; 2],
            period_start: now,
        };
        Arc::new(Self { capacity, books: Mutex::new(books), room: Notify::new(), verdicts: Notify::new() })
    }

    pub(crate) fn admit(self: &Arc<Self>, arrivals: Vec<Arrival>) -> Vec<Held> {
        let held_until = Instant::now() + self.capacity.lease;
        let mut books = self.books.lock();
        let admit = |Arrival { handle, envelope, state }| {
            let (number, bytes) = (books.next_ticket, envelope.size());
            books.next_ticket += 1;
            books.active += 1;
            books.bytes += bytes;
            books.entries.insert(number, Entry { handle, bytes, held_until, _keepsake: None });
            Held { ticket: Ticket { number, handle, ledger: Some(self.clone()) }, envelope: Arc::new(envelope), state }
        };
        arrivals.into_iter().map(admit).collect()
    }

    pub(crate) fn has_room(&self, messages: usize, bytes: usize) -> bool {
        let books = self.books.lock();
        books.entries.len() + messages <= self.capacity.messages && books.bytes + bytes <= self.capacity.bytes
    }

    /// What to fetch, if it is worth a round trip now.
    pub(super) fn demand(&self) -> Option<Demand> {
        self.books.lock().demand(&self.capacity)
    }

    /// When the pending verdicts should be settled, if there are any.
    pub(super) fn flush_time(&self) -> Option<Instant> {
        self.books.lock().flush_time(&self.capacity)
    }

    pub(super) fn take_verdicts(&self, batch: &mut Vec<Settling>) {
        let mut books = self.books.lock();
        batch.append(&mut books.pending);
        books.pending_bytes = 0;
        books.urgent = false;
    }

    pub(super) fn forget(&self, tickets: impl IntoIterator<Item = u64>) {
        let mut books = self.books.lock();
        for ticket in tickets {
            books.bytes -= books.entries.remove(&ticket).map_or(0, |entry| entry.bytes);
        }
        self.room.notify_one();
    }

    /// An outage of this source must not hold up what others wait for.
    pub(super) fn drop_keepsakes(&self) {
        self.books.lock().entries.values_mut().for_each(|entry| entry._keepsake = None);
    }

    pub(super) fn unsettled(&self) -> (Vec<u64>, Vec<Handle>) {
        self.books.lock().entries.iter().map(|(ticket, entry)| (*ticket, entry.handle)).unzip()
    }

    pub(super) fn renewed(&self, tickets: Vec<u64>, still_held: Vec<bool>, asked_at: Instant) {
        let mut books = self.books.lock();
        for (ticket, is_held) in tickets.into_iter().zip(still_held) {
            if let Some(entry) = books.entries.get_mut(&ticket) {
                entry.held_until = if is_held { asked_at + self.capacity.lease } else { asked_at };
            }
        }
    }

    fn record(&self, settling: Settling, keepsake: Option<Box<dyn Send>>) {
        let now = Instant::now();
        let mut books = self.books.lock();
        let flush_before = books.flush_time(&self.capacity);
        books.active -= 1;
        books.turn_period(now);
        books.pace[0] += 1;
        // The next message of a key waits for this verdict, and so does a worker that has no other.
        let frees_key = matches!(settling.handle, Handle::Row { is_head: true, .. });
        let comes_again_soon = matches!(settling.verdict, Verdict::Later(delay, _) if delay < 10 * BUSY_LINGER);
        let is_short_of_work = books.active < 2 * self.capacity.workers;
        books.urgent |= keepsake.is_some() || ((frees_key || comes_again_soon) && is_short_of_work);
        if let Some(entry) = books.entries.get_mut(&settling.ticket) {
            entry._keepsake = keepsake;
            books.pending_bytes += entry.bytes;
        }
        if books.pending.is_empty() {
            books.first_pending = now;
        }
        books.pending.push(settling);
        if books.flush_time(&self.capacity) != flush_before {
            self.verdicts.notify_one();
        }
        if books.demand_size(&self.capacity) > 0 {
            self.room.notify_one();
        }
    }
}

impl Books {
    fn turn_period(&mut self, now: Instant) {
        let age = now - self.period_start;
        if age >= LOOKAHEAD {
            self.pace = [0, if age < 2 * LOOKAHEAD { self.pace[0] } else { 0 }];
            self.period_start = now;
        }
    }

    /// Slow handlers get a small window, which leaves work for other replicas.
    fn window(&self, capacity: &Capacity) -> usize {
        (capacity.workers + self.pace[0].max(self.pace[1])).min(capacity.messages)
    }

    fn demand_size(&self, capacity: &Capacity) -> usize {
        let window = self.window(capacity);
        let room = window.saturating_sub(self.active).min(capacity.messages.saturating_sub(self.entries.len()));
        let is_worthwhile = room >= (window - capacity.workers) / 2 && self.bytes <= capacity.bytes / 2;
        let is_needed = self.active < capacity.workers && self.bytes < capacity.bytes;
        if is_worthwhile || is_needed { room } else { 0 }
    }

    fn demand(&mut self, capacity: &Capacity) -> Option<Demand> {
        self.turn_period(Instant::now());
        let messages = Some(self.demand_size(capacity)).filter(|messages| *messages > 0)?;
        Some(Demand { window: self.window(capacity), ..Demand::new(messages, capacity.bytes - self.bytes) })
    }

    fn flush_time(&self, capacity: &Capacity) -> Option<Instant> {
        let full_batch = (self.window(capacity) / 2).max(SMALLEST_FULL_BATCH).min(capacity.messages.div_ceil(2));
        let blocks_intake = self.entries.len() >= capacity.messages && self.active < capacity.workers;
        let is_full = self.pending.len() >= full_batch || self.pending_bytes >= capacity.bytes / 4;
        let linger = if self.pending.is_empty() {
            return None;
        } else if self.urgent || blocks_intake || is_full {
            Duration::ZERO
        } else if self.active == 0 {
            IDLE_LINGER
        } else {
            BUSY_LINGER
        };
        Some(self.first_pending + linger)
    }
}

impl Ticket {
    /// Whether another replica may have the delivery by now.
    pub(crate) fn is_stale(&self) -> bool {
        let held_until = |ledger: &Arc<Ledger>| Some(ledger.books.lock().entries.get(&self.number)?.held_until);
        self.ledger.as_ref().and_then(held_until).is_none_or(|held_until| held_until <= Instant::now())
    }

    pub(crate) fn settle(self, verdict: Verdict) {
        self.settle_keeping(verdict, None);
    }

    /// Settles at once if there is a keepsake, and drops it only when the verdict is durable.
    pub(crate) fn settle_keeping(mut self, verdict: Verdict, keepsake: Option<Box<dyn Send>>) {
        self.record(verdict, keepsake);
    }

    fn record(&mut self, verdict: Verdict, keepsake: Option<Box<dyn Send>>) {
        if let Some(ledger) = self.ledger.take() {
            ledger.record(Settling { ticket: self.number, handle: self.handle, verdict }, keepsake);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.record(Verdict::Release { survived: false }, None);
    }
}
