use std::sync::Arc;
use std::time::Duration;

use super::crashes::{Pass, Suspicion};
use crate::intake::{Failed, Held, Ticket, Verdict};
use crate::message::Envelope;
use crate::pipeline::Progress;

/// A delivery on its way through a consumer.
pub(super) struct Job {
    pub(super) ticket: Ticket,
    pub(super) envelope: Arc<Envelope>,
    pub(super) progress: Progress,
    pub(super) suspicion: Suspicion,
    /// Whether its tally holds attempts that are not stored yet.
    pub(super) is_retried: bool,
}

impl Job {
    pub(super) fn new(Held { ticket, envelope, state }: Held) -> Self {
        let suspicion = Suspicion::of(&state);
        Self { ticket, envelope, progress: Progress::new(state.tally), suspicion, is_retried: false }
    }

    pub(super) fn release(self, pass: Option<Pass>) {
        let survived = matches!(pass, Some(Pass::Alone { .. }));
        if self.is_retried {
            self.settle(pass, |failed| Verdict::Later(Duration::ZERO, failed));
        } else {
            self.settle(pass, |_| Verdict::Release { survived });
        }
    }

    /// Nothing else runs until a suspect's verdict is durable, or it could be blamed for a crash.
    pub(super) fn settle(self, pass: Option<Pass>, verdict: impl FnOnce(Failed) -> Verdict) {
        let failed = Failed { identity: self.progress.identity, envelope: self.envelope, tally: self.progress.tally };
        let keepsake = pass.filter(|pass| matches!(pass, Pass::Alone { .. })).map(|pass| Box::new(pass) as _);
        self.ticket.settle_keeping(verdict(failed), keepsake);
    }
}
