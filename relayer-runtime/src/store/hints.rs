//! Word that a lane has new rows. A hint only saves time: polling finds every row without it.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use relayer_migrations::Location;
use tokio::sync::Notify;

use super::{Store, sql_file};

/// The least time between two NOTIFY statements, each of which takes a cluster-wide lock.
const NOTIFY_PACE: Duration = Duration::from_millis(40);
/// How many such pauses a hint can wait, when its sender is working through a backlog.
const UNHURRIED_PAUSES: usize = 6;

/// What is new in a lane. It travels as this sign, and then the lane's name.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Hint {
    Due = b'>',
    /// Rows that have yet to join their key's line.
    Arrival = b'+',
    Later = b'@',
    Subscriber = b'?',
}

impl Hint {
    pub(super) const ALL: [Self; 4] = [Self::Due, Self::Arrival, Self::Later, Self::Subscriber];

    pub(crate) fn on(self, lane: &str) -> String {
        format!("{}{lane}", self.sign())
    }

    fn sign(self) -> char {
        char::from(self as u8)
    }
}

/// The hints of one store.
pub(crate) struct Hints {
    pub(super) channel: String,
    /// Lets the listener skip this process's own notifications.
    pub(super) sender: String,
    pub(super) poll_now: Notify,
    pub(crate) new_subscriber: Notify,
    lanes: Mutex<HashMap<String, Weak<LaneSignal>>>,
    /// `Some` while a task is notifying.
    unannounced: Mutex<Option<BTreeSet<String>>>,
    is_hurried: AtomicBool,
    /// How many NOTIFY statements have ended.
    rounds: AtomicU64,
}

/// Wakes the reader of one lane.
#[derive(Default)]
pub(crate) struct LaneSignal {
    pub(crate) wake: Notify,
    pub(crate) news: Mutex<News>,
}

/// What has been heard of a lane since its reader last looked.
#[derive(Default)]
pub(crate) struct News {
    pub(crate) arrivals: bool,
    /// The due time of the oldest due row, in microseconds since 1970.
    pub(crate) oldest_due: Option<i64>,
}

impl Hints {
    pub(super) fn new(location: &Location) -> Self {
        // Two stores that share a cut name only wake each other in vain.
        let channel = format!("{}.{}messages", location.schema(), location.prefix());
        Self {
            channel: channel[..channel.floor_char_boundary(63)].to_owned(),
            sender: format!("{:x} ", fastrand::u64(..)),
            poll_now: Notify::new(),
            new_subscriber: Notify::new(),
            lanes: Mutex::default(),
            unannounced: Mutex::default(),
            is_hurried: AtomicBool::new(false),
            rounds: AtomicU64::new(0),
        }
    }

    /// Watches a lane for as long as the signal lives.
    pub(super) fn watch(&self, lane: &str) -> Arc<LaneSignal> {
        let signal = Arc::<LaneSignal>::default();
        self.lanes.lock().insert(lane.to_owned(), Arc::downgrade(&signal));
        self.poll_now.notify_one();
        signal
    }

    pub(super) fn watched_lanes(&self) -> Vec<String> {
        let mut lanes = self.lanes.lock();
        lanes.retain(|_, signal| signal.strong_count() > 0);
        lanes.keys().cloned().collect()
    }

    pub(super) fn signal(&self, lane: &str) -> Option<Arc<LaneSignal>> {
        self.lanes.lock().get(lane)?.upgrade()
    }

    /// Acts on a hint in this process.
    pub(crate) fn hear(&self, hint: &str) {
        let read = Hint::ALL.into_iter().find_map(|kind| Some((kind, self.signal(hint.strip_prefix(kind.sign())?)?)));
        let Some((kind, signal)) = read else { return };
        match kind {
            Hint::Later => self.poll_now.notify_one(),
            Hint::Subscriber => self.new_subscriber.notify_one(),
            Hint::Due | Hint::Arrival => {
                signal.news.lock().arrivals |= kind == Hint::Arrival;
                signal.wake.notify_one();
            }
        }
    }
}

impl Store {
    /// Passes hints to this process at once, and to the others soon. Call it after the commit.
    pub(crate) fn announce(self: &Arc<Self>, hints: impl IntoIterator<Item = String>) {
        self.announce_unhurried(hints);
        self.hints.is_hurried.store(true, Relaxed);
    }

    /// Like [`announce`](Self::announce), when more will follow at once.
    pub(crate) fn announce_unhurried(self: &Arc<Self>, hints: impl IntoIterator<Item = String>) {
        let mut hints = hints.into_iter().inspect(|hint| self.hints.hear(hint)).peekable();
        if hints.peek().is_none() || self.database.behind_pooler {
            return hints.for_each(drop);
        }
        let mut unannounced = self.hints.unannounced.lock();
        if unannounced.is_none() {
            tokio::spawn(self.clone().notify_until_quiet());
        }
        unannounced.get_or_insert_default().extend(hints);
    }

    /// Waits until every hint so far has been passed on, or has failed to be.
    pub(crate) async fn announced(&self) {
        // The round under way may have missed some. Later hints may never stop coming.
        let enough = self.hints.rounds.load(Relaxed) + 2;
        while self.hints.unannounced.lock().is_some() && self.hints.rounds.load(Relaxed) < enough {
            self.hints.is_hurried.store(true, Relaxed);
            tokio::time::sleep(NOTIFY_PACE / 8).await;
        }
    }

    async fn notify_until_quiet(self: Arc<Self>) {
        loop {
            let payloads: Vec<String> = {
                let mut unannounced = self.hints.unannounced.lock();
                let Some(hints) = unannounced.take().filter(|hints| !hints.is_empty()) else { return };
                *unannounced = Some(BTreeSet::new());
                self.hints.is_hurried.store(false, Relaxed);
                hints.iter().map(|hint| format!("{}{hint}", self.hints.sender)).collect()
            };
            let notify = sqlx::query(sql_file!("notify")).bind(&self.hints.channel).bind(payloads);
            if let Err(error) = self.database.fetch(notify).await {
                tracing::debug!(%error, "could not notify other replicas, which will poll");
            }
            self.hints.rounds.fetch_add(1, Relaxed);
            for _ in 0..UNHURRIED_PAUSES {
                tokio::time::sleep(NOTIFY_PACE).await;
                if self.hints.is_hurried.load(Relaxed) {
                    break;
                }
            }
        }
    }
}
