use relayer_runtime::conformance::{Harness, Setup};
use relayer_runtime::prelude::*;
use relayer_runtime::{RelayerBuilder, conformance_tests};
use relayer_servers::Postgres;
use sqlx::PgPool;

#[derive(DbContext)]
struct QueueDb;

/// The queue is in the consumers' own database, unless it is on a server of its own.
struct Queue<const ALWAYS_APART: bool>(Option<Postgres>);

impl<const ALWAYS_APART: bool> Harness for Queue<ALWAYS_APART> {
    fn start(setup: &Setup) -> Self {
        Self((ALWAYS_APART || setup.crashes_broker).then(|| Postgres::start().unwrap()))
    }

    fn configure(&self, builder: RelayerBuilder) -> RelayerBuilder {
        let Some(server) = &self.0 else { return builder };
        builder.context::<QueueDb>(PgPool::connect_lazy(&server.url()).unwrap()).queue_in::<QueueDb>()
    }

    fn crash(&self) {
        self.0.as_ref().unwrap().crash().unwrap();
    }

    fn resume(&self) {
        self.0.as_ref().unwrap().resume().unwrap();
    }
}

conformance_tests!(Queue<false>);
conformance_tests!(Queue<false>: a_removed_consumer_gets_no_more_copies,);

mod in_another_database {
    use super::*;

    conformance_tests!(Queue<true>:
        each_consumer_gets_its_own_copy,
        a_slow_handler_keeps_its_delivery,
        a_message_waits_for_its_first_subscriber,
        shutdown_finishes_running_work_and_releases_the_rest,
        order_holds_across_types_replicas_failures_and_suspension,
        a_removed_consumer_gets_no_more_copies,
    );
}
