//! A context: one database, with the options of its inbox and outbox.

mod open;
mod options;
mod reload;
mod traits;

use std::any::{TypeId, type_name};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use open::{Registration, open_all};
pub use options::ContextOptions;
use parking_lot::{Mutex, RwLock};
use relayer_migrations::Location;
use tokio::sync::watch;
pub use traits::{DbContext, HasOutbox, InboxOnly, PostgresPool};

use crate::outbox::{Outbox, Sending};
use crate::store::{Database, Store};

/// A context's type, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ContextId {
    type_id: TypeId,
    pub(crate) name: &'static str,
    pub(crate) has_outbox: bool,
}

impl ContextId {
    pub(crate) fn of<C: DbContext>() -> Self {
        let name = type_name::<C>().rsplit("::").next().unwrap_or_default();
        Self { type_id: TypeId::of::<C>(), name, has_outbox: C::OUTBOX }
    }

    pub(crate) fn unregistered(&self) -> String {
        format!("the context `{0}` is not registered: add `.context::<{0}>(pool)`", self.name)
    }
}

/// A context that composition has checked.
pub(crate) struct Context {
    pub(crate) id: ContextId,
    pub(crate) database: Arc<Database>,
    /// Holds the dead letters and the rows that wait for this context's consumers.
    pub(crate) home: Arc<Store>,
    pub(crate) sending: Arc<Sending>,
    pub(crate) dispatch: bool,
    pub(crate) cleanup: bool,
    /// Every outbox that this context has written to.
    pub(crate) outboxes: watch::Sender<Vec<Arc<Outbox>>>,
    current: RwLock<Arc<Current>>,
    stores: Arc<Stores>,
}

/// The options that an attempt starts with and keeps.
pub(crate) struct Current {
    pub(crate) location: Location,
    pub(crate) retention: Duration,
    pub(crate) outbox: Option<Arc<Outbox>>,
}

impl Context {
    pub(crate) fn current(&self) -> Arc<Current> {
        self.current.read().clone()
    }
}

/// The stores of one database. Contexts that lead to the same tables share one.
struct Stores {
    database: Arc<Database>,
    by_location: Mutex<HashMap<Location, Arc<Store>>>,
}

impl Stores {
    fn at(&self, location: &Location) -> Arc<Store> {
        let new = || Store::new(self.database.clone(), location.clone());
        self.by_location.lock().entry(location.clone()).or_insert_with(new).clone()
    }
}
