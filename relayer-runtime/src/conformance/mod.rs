//! The tests that every transport must pass. They drive real apps, with a throwaway PostgreSQL.
//!
//! Implement [`Harness`], and let [`conformance_tests!`](crate::conformance_tests) make one test
//! for each case.

mod delivery;
mod outages;
mod replica;
mod scene;
mod subscriptions;
mod workload;

use std::time::Duration;

pub use delivery::*;
pub use outages::*;
pub use subscriptions::*;

use crate::RelayerBuilder;

/// The types that the suite's ordered consumer reads, for a transport that must be told.
pub const ORDERED_TYPES: [&str; 2] = ["ledger.debited", "ledger.credited"];

/// What one case needs from a harness.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setup {
    /// Letters and digits that no other case has. Use it as a prefix, to share a broker among cases.
    pub namespace: String,
    /// Whether the case crashes the broker, and so needs one of its own.
    pub crashes_broker: bool,
}

/// A broker for one case. Its methods may block, and report a failure by panicking.
pub trait Harness {
    /// Whether the broker keeps a message that nobody subscribes to, as Kafka does. Otherwise the
    /// message must stay in the outbox.
    const KEEPS_UNSUBSCRIBED: bool = false;
    /// The largest message that the transport takes, envelope included, to within 4 KiB.
    const MAX_MESSAGE_BYTES: usize = 16 * 1024 * 1024;
    /// The shortest lease that the broker honours.
    const LEASE: Duration = Duration::from_secs(2);

    /// Starts a broker, or finds the shared one.
    fn start(setup: &Setup) -> Self;

    /// Gives an app its transport. Each call is another replica, and needs connections of its own.
    fn configure(&self, builder: RelayerBuilder) -> RelayerBuilder;

    /// Ends the broker abruptly, and keeps its data.
    fn crash(&self);

    /// Starts the broker again, at the same address.
    fn resume(&self);
}

/// Makes one `#[test]` for each case of the [conformance suite](crate::conformance), given a type
/// that implements [`Harness`](crate::conformance::Harness).
#[macro_export]
macro_rules! conformance_tests {
    ($harness:ty) => {
        $crate::conformance_tests! { $harness:
            each_consumer_gets_its_own_copy,
            replicas_share_the_work,
            bytes_headers_and_ids_arrive_unchanged,
            an_oversized_message_is_refused_when_it_is_sent,
            a_failing_message_is_redelivered_and_then_dead_lettered_alone,
            a_slow_handler_keeps_its_delivery,
            a_message_waits_for_its_first_subscriber,
            an_older_replica_loses_no_type_that_a_newer_one_added,
            the_deliveries_of_a_killed_replica_come_again,
            shutdown_finishes_running_work_and_releases_the_rest,
            order_holds_across_types_replicas_failures_and_suspension,
            nothing_is_lost_when_the_broker_crashes_under_load,
        }
    };
    ($harness:ty: $($case:ident,)+) => {
        $(
            #[test]
            fn $case() {
                $crate::conformance::$case::<$harness>();
            }
        )+
    };
}
