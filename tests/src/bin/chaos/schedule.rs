//! Which fault strikes when. It depends on the seed alone.

use std::time::Duration;

use fastrand::Rng;

pub const REPLICAS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillReplica,
    StopReplica,
    SuspendReplica,
    TerminateBackends,
    CrashPostgres,
    CutDatabase,
    StallDatabase,
    CutBeforeCommit,
    CutCommitReply,
    StallCommitReply,
    SendDuplicates,
    CrashBroker,
    CutBroker,
    StallBroker,
    CutPublishReply,
}

/// Each fault's share of a schedule. One that stops all work is rare, so that others have work to hit.
const FAULTS: [(Fault, usize); 11] = [
    (Fault::KillReplica, 8),
    (Fault::StopReplica, 2),
    (Fault::SuspendReplica, 3),
    (Fault::TerminateBackends, 8),
    (Fault::CrashPostgres, 1),
    (Fault::CutDatabase, 5),
    (Fault::StallDatabase, 2),
    (Fault::CutBeforeCommit, 6),
    (Fault::CutCommitReply, 12),
    (Fault::StallCommitReply, 1),
    (Fault::SendDuplicates, 6),
];
const BROKER_FAULTS: [(Fault, usize); 4] =
    [(Fault::CrashBroker, 1), (Fault::CutBroker, 5), (Fault::StallBroker, 2), (Fault::CutPublishReply, 5)];

#[derive(Clone, Copy, Debug)]
pub struct Strike {
    pub at: Duration,
    pub fault: Fault,
    /// Whose process or connections it hits, if it hits one replica's.
    pub replica: usize,
    /// From 0 to 1: how long it lasts or how much it hits, within that fault's range.
    pub force: f64,
}

/// Starts with one fault of each kind, so that a short run has them all.
pub fn draw(rng: &mut Rng, duration: Duration, gap: Duration, has_broker: bool) -> Vec<Strike> {
    let shares = FAULTS.iter().chain(if has_broker { &BROKER_FAULTS[..] } else { &[] });
    let mut deck: Vec<Fault> = shares.clone().map(|(fault, _)| *fault).collect();
    let mut strikes = Vec::new();
    let mut at = Duration::ZERO;
    loop {
        rng.shuffle(&mut deck);
        for fault in deck {
            at += gap.mul_f64(2.0 * rng.f64());
            if at >= duration {
                return strikes;
            }
            strikes.push(Strike { at, fault, replica: rng.usize(..REPLICAS), force: rng.f64() });
        }
        deck = shares.clone().flat_map(|&(fault, share)| std::iter::repeat_n(fault, share)).collect();
    }
}
