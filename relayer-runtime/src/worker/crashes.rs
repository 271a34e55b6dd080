//! Finds the message that kills the process, without blaming its neighbours.
//!
//! A crash abandons every delivery in hand. One that was abandoned twice runs alone, and a crash is
//! written against it beforehand. Only those count.

use std::sync::Arc;

use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use crate::boundary::Failure;
use crate::store::RowState;

const ABANDONED_BEFORE_ISOLATION: u32 = 2;
const CRASHES_BEFORE_DEAD_LETTER: u32 = 3;

/// All attempts of an app pass it together, except for a suspect's.
#[derive(Clone, Default)]
pub(crate) struct Gate(Arc<RwLock<()>>);

pub(super) enum Pass {
    Together { _guard: OwnedRwLockReadGuard<()> },
    Alone { _guard: OwnedRwLockWriteGuard<()> },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Suspicion {
    None,
    Suspect,
    Guilty,
}

impl Suspicion {
    pub(super) fn of(state: &RowState) -> Self {
        if state.crashes >= CRASHES_BEFORE_DEAD_LETTER {
            Self::Guilty
        } else if state.abandoned >= ABANDONED_BEFORE_ISOLATION {
            Self::Suspect
        } else {
            Self::None
        }
    }
}

pub(super) fn failure() -> Failure {
    let cause = format!("the process ended {CRASHES_BEFORE_DEAD_LETTER} times while it handled only this message");
    Failure::permanent("crash", cause)
}

impl Gate {
    pub(super) fn try_together(&self) -> Option<Pass> {
        Some(Pass::Together { _guard: self.0.clone().try_read_owned().ok()? })
    }

    pub(super) async fn enter(&self, suspicion: Suspicion) -> Pass {
        match suspicion {
            Suspicion::Suspect => Pass::Alone { _guard: self.0.clone().write_owned().await },
            _ => Pass::Together { _guard: self.0.clone().read_owned().await },
        }
    }
}
