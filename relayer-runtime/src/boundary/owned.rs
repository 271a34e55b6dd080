use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use super::link::{Commit, Link};
use super::{Tx, TxCore};
use crate::context::Context;
use crate::error::Error;
use crate::outbox::Sends;

/// A transaction for code outside a consumer: a [`Tx`] that can also commit.
///
/// Dropping it rolls back. Get one from [`Relayer::begin`](crate::Relayer::begin).
#[must_use = "a transaction that is not committed rolls back"]
pub struct OwnedTx<C>(Tx<C>);

impl<C> OwnedTx<C> {
    pub(crate) async fn begin(context: &Arc<Context>) -> Result<Self, Error> {
        let sends = context.current().outbox.clone().map(|outbox| Sends::new(outbox, None));
        let link = Link::for_caller(&context.database).await?;
        Ok(Self(Tx::new(TxCore { link, context: context.clone(), sends })))
    }

    /// Commits the writes and the sends together. It fails if any earlier statement failed.
    pub async fn commit(mut self) -> Result<(), Error> {
        let core = &mut self.0.core;
        let written = core.write_sends(false).await.map_err(|error| Error::RolledBack(error.into()))?;
        // How long a caller's commit may take is the caller's to decide.
        match core.link.commit(None, Duration::MAX).await {
            Commit::Done(_) => {
                written.into_iter().for_each(|written| written.committed());
                Ok(())
            }
            Commit::NotReached(error) | Commit::Refused(error) => Err(Error::RolledBack(error.into())),
            Commit::Unknown(error) => Err(Error::CommitUnknown(error)),
        }
    }

    /// Rolls back, and waits until the transaction's locks are free.
    pub async fn rollback(mut self) {
        self.0.core.link.roll_back().await;
    }
}

impl<C> Deref for OwnedTx<C> {
    type Target = Tx<C>;

    fn deref(&self) -> &Tx<C> {
        &self.0
    }
}

impl<C> DerefMut for OwnedTx<C> {
    fn deref_mut(&mut self) -> &mut Tx<C> {
        &mut self.0
    }
}

impl<C> std::fmt::Debug for OwnedTx<C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Owned{:?}", self.0)
    }
}
