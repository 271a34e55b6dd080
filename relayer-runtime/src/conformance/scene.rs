//! One case's broker, database and sender.

use std::time::Duration;

use sqlx::postgres::PgPoolOptions;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::replica::Replica;
use super::workload::{Db, NAMES, Script, UnguardedDb};
use super::{Harness, Setup};
use crate::admin::{Admin, DeadLetter, DeadLetterFilter, Page};
use crate::testing::TestDatabase;
use crate::{Message, PipelineBuilder, Relayer, RelayerBuilder, SendOptions, Tuning};

/// Generous, because it only matters when a case is about to fail.
pub(super) const DEADLINE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(25);

pub(super) struct Scene<H> {
    /// An app without consumers, which also dispatches.
    pub(super) sender: Relayer,
    pub(super) admin: Admin,
    pub(super) harness: H,
    database: TestDatabase,
}

/// Runs a case on a broker that may be shared.
pub(super) fn play<H: Harness>(case: impl AsyncFnOnce(&Scene<H>)) {
    play_with(false, case);
}

pub(super) fn play_with<H: Harness>(crashes_broker: bool, case: impl AsyncFnOnce(&Scene<H>)) {
    let harness = H::start(&Setup { namespace: format!("t{}", Uuid::now_v7().simple()), crashes_broker });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    runtime.block_on(async {
        let database = TestDatabase::throwaway().await.expect("a database");
        sqlx::raw_sql(include_str!("effects.sql")).execute(database.pool()).await.expect("the table is made");
        let builder = Relayer::builder().context::<Db>(database.pool().clone()).migrate().tuning(tuning(H::LEASE));
        let sender = harness.configure(builder).build().await.expect("the sender builds");
        let admin = sender.admin::<Db>().expect("the context is registered");
        let running = sender.clone();
        tokio::spawn(async move { running.run_until(std::future::pending::<()>()).await });
        case(&Scene { sender, admin, harness, database }).await;
    });
}

fn tuning(lease: Duration) -> Tuning {
    Tuning::new().lease(lease).poll_interval(Duration::from_millis(250))
}

impl<H: Harness> Scene<H> {
    /// A replica that has subscribed and does not run yet.
    pub(super) async fn replica(
        &self,
        script: Script,
        consumers: impl IntoIterator<Item = PipelineBuilder>,
    ) -> Replica {
        self.replica_with(H::LEASE, script, consumers).await
    }

    pub(super) async fn replica_with(
        &self,
        lease: Duration,
        script: Script,
        consumers: impl IntoIterator<Item = PipelineBuilder>,
    ) -> Replica {
        let compose = || {
            let pool = PgPoolOptions::new().connect_lazy_with((*self.database.pool().connect_options()).clone());
            let builder = Relayer::builder().context::<Db>(pool.clone()).context::<UnguardedDb>(pool);
            let builder = consumers.into_iter().fold(builder.tuning(tuning(lease)), RelayerBuilder::pipeline);
            self.harness.configure(builder)
        };
        Replica::build(script, compose).await
    }

    /// Commits the messages in one transaction.
    pub(super) async fn send<M: Message>(&self, messages: impl IntoIterator<Item = M>) {
        let mut tx = self.sender.begin::<Db>().await.expect("a transaction");
        for message in messages {
            tx.send(&message).expect("the message is accepted");
        }
        tx.commit().await.expect("the commit");
    }

    pub(super) async fn send_with<M: Message>(&self, message: &M, options: SendOptions) {
        let mut tx = self.sender.begin::<Db>().await.expect("a transaction");
        tx.send_with(message, options).expect("the message is accepted");
        tx.commit().await.expect("the commit");
    }

    /// The replica and number of each effect of the consumer `NAMES[consumer]`, in order.
    pub(super) async fn effects(&self, consumer: usize) -> Vec<(i32, i32)> {
        let query = sqlx::query_as(include_str!("list_effects.sql")).bind(NAMES[consumer]);
        query.fetch_all(self.database.pool()).await.expect("the effects")
    }

    /// Waits for as many effects as there are `numbers`, and checks that they are those.
    pub(super) async fn expect(&self, consumer: usize, numbers: impl IntoIterator<Item = i32>) {
        let mut expected: Vec<i32> = numbers.into_iter().collect();
        // The deadline is for each next effect, so that a slow machine is not taken for a loss.
        let mut count = 0;
        while count < expected.len() && wait(async || self.effects(consumer).await.len() > count).await {
            count = self.effects(consumer).await.len();
            sleep(POLL).await;
        }
        let mut found: Vec<i32> = self.effects(consumer).await.into_iter().map(|(_, number)| number).collect();
        found.sort_unstable();
        expected.sort_unstable();
        if count < expected.len() {
            expected.retain(|number| found.binary_search(number).is_err());
            panic!("`{}` never got {expected:?}: {:?}", NAMES[consumer], self.admin.status().await);
        }
        assert_eq!(found, expected, "the effects of `{}`", NAMES[consumer]);
    }

    pub(super) async fn dead_letters(&self) -> Vec<DeadLetter> {
        self.admin.dead_letters(&DeadLetterFilter::all(), Page::first(100)).await.expect("the dead letters")
    }

    /// How many outbox rows wait for a subscriber.
    pub(super) async fn unroutable(&self) -> u64 {
        self.admin.status().await.expect("the status").outbox.counts.unroutable
    }
}

pub(super) async fn eventually(what: &str, condition: impl AsyncFnMut() -> bool) {
    assert!(wait(condition).await, "gave up waiting until {what}");
}

async fn wait(mut condition: impl AsyncFnMut() -> bool) -> bool {
    let poll = async {
        while !condition().await {
            sleep(POLL).await;
        }
    };
    timeout(DEADLINE, poll).await.is_ok()
}
