//! The app: composition, running, and the handle that users hold.

mod builder;
mod compose;
mod consuming;
mod health;
mod options;
mod routing;
mod run;
mod sending;
mod subscribing;

use std::sync::Arc;

pub use builder::RelayerBuilder;
pub use health::Health;
use opentelemetry::metrics::Meter;
pub use options::{ConsumerOptions, Tuning};
use parking_lot::Mutex;

use crate::admin::{Admin, Removal};
use crate::context::{Context, ContextId, ContextOptions, DbContext, HasOutbox};
use crate::error::Error;
use crate::outbox::Routes;
use crate::pipeline::{Dispatcher, Processor};
use crate::store::Watching;
use crate::transport::{Subscription, Transport};

/// A composed app. It is a cheap handle: clone it into routes and tasks.
#[derive(Clone)]
pub struct Relayer(pub(crate) Arc<App>);

pub(crate) struct App {
    contexts: Vec<Arc<Context>>,
    /// One for each context.
    admins: Vec<Admin>,
    pub(crate) consumers: Vec<Subscriber>,
    routes: Arc<Routes>,
    tuning: Tuning,
    meter: Meter,
    watching: Watching,
    phase: Mutex<Phase>,
    sampler: health::Sampler,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Built,
    Running,
    Stopping,
    Stopped,
}

/// A consumer, and what it reads from which of the app's transports.
pub(crate) struct Subscriber {
    pub(crate) processor: Arc<Processor>,
    subscriptions: Vec<(usize, Subscription)>,
}

impl Relayer {
    /// Starts to compose an app.
    pub fn builder() -> RelayerBuilder {
        RelayerBuilder::default()
    }

    /// Lists, replays and discards the dead letters of the context `C`, and shows what waits in it.
    pub fn admin<C: DbContext>(&self) -> Result<Admin, Error> {
        Ok(self.0.admins[self.place_of::<C>()?].clone())
    }

    /// Changes the schema, prefix or retention of `C` while the app runs.
    ///
    /// New attempts use the new options, and running ones keep theirs. The tables must exist. The
    /// old outbox is still drained, also after a restart, and the queue and the dead letters stay
    /// where they are.
    ///
    /// **A new inbox does not know the old one's messages.** One that was processed before the
    /// reload and is delivered again after it runs twice.
    pub async fn reload<C: DbContext>(&self, options: ContextOptions) -> Result<(), Error> {
        self.context::<C>()?.reload(&options).await
    }

    /// Direct dispatch for a [`Pipeline`](crate::Pipeline) that is fed by hand, while this app runs.
    pub fn dispatcher<C: HasOutbox>(&self) -> Result<Dispatcher, Error> {
        self.context::<C>().cloned().map(Dispatcher)
    }

    /// A transport by its name. The built-in queue is `"postgres"`, and the default one is also
    /// `"default"`.
    pub fn transport(&self, name: &str) -> Option<Arc<dyn Transport>> {
        self.0.routes.find(name).map(|place| self.0.routes.transports[place].transport.clone())
    }

    /// Retires a consumer of the context `C`: deletes its subscriptions on every transport, and the
    /// messages that wait for it. Its dead letters stay. Stop every replica that runs it first.
    pub async fn remove_consumer<C: DbContext>(&self, name: &str) -> Result<Removal, Error> {
        let refuse = |why: String| Error::Refused(format!("cannot remove the consumer {name:?}: {why}"));
        if self.0.consumers.iter().any(|consumer| consumer.processor.name() == name) {
            return Err(refuse("this app runs it: take it off the builder first".into()));
        }
        let (admin, home) = (self.admin::<C>()?, &self.context::<C>()?.home);
        for record in admin.consumers().await?.into_iter().filter(|record| record.name == name) {
            let subscription =
                Subscription { ordered: record.ordered, ..Subscription::new(name, record.message_types) };
            for transport in record.transports {
                let missing = || refuse(format!("it read from `{transport}`, which this app does not have"));
                let named = &self.0.routes.transports[self.0.routes.find(&transport).ok_or_else(missing)?];
                if !named.is_queue_in(home) {
                    named.transport.unsubscribe(&subscription).await.map_err(Error::Transport)?;
                }
            }
        }
        Ok(Removal { brokers: Vec::new(), ..admin.remove_consumer(name).await? })
    }

    pub(crate) fn context<C: DbContext>(&self) -> Result<&Arc<Context>, Error> {
        Ok(&self.0.contexts[self.place_of::<C>()?])
    }

    fn place_of<C: DbContext>(&self) -> Result<usize, Error> {
        let id = ContextId::of::<C>();
        self.0
            .contexts
            .iter()
            .position(|context| context.id == id)
            .ok_or_else(|| Error::Unregistered(id.unregistered()))
    }
}

impl std::fmt::Debug for Relayer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let consumers: Vec<_> = self.0.consumers.iter().map(|consumer| consumer.processor.name()).collect();
        f.debug_struct("Relayer").field("consumers", &consumers).finish_non_exhaustive()
    }
}
