//! Where the test kit makes an attempt fail. Without that feature, nothing is left of it.

use crate::error::BoxError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Claim,
    Handler,
    Outbox,
    CommitReply,
    Disposal,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Faults {
    #[cfg(feature = "testing")]
    pub(crate) after: Option<Step>,
}

impl Faults {
    pub(crate) fn strike_after(self, _step: Step) -> Result<(), BoxError> {
        #[cfg(feature = "testing")]
        if self.after == Some(_step) {
            return Err(INJECTED.into());
        }
        Ok(())
    }
}

#[cfg(feature = "testing")]
pub(crate) const INJECTED: &str = "a failure injected by the test kit";
