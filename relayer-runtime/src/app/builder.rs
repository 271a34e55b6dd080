use std::any::type_name;
use std::collections::HashSet;
use std::sync::Arc;

use opentelemetry::metrics::MeterProvider;

use super::{ConsumerOptions, Tuning};
use crate::boundary::ScopedService;
use crate::context::{ContextId, ContextOptions, DbContext, PostgresPool, Registration};
use crate::message::{Limits, Message, MessageType};
use crate::pipeline::{Consumer, Declaration, PipelineBuilder, Supplies};
use crate::telemetry::METER;
use crate::transport::Transport;

/// Composes an app. [`build`](Self::build) checks all of it, and reports every problem at once.
#[derive(Default)]
#[must_use]
pub struct RelayerBuilder {
    pub(super) supplies: Supplies,
    pub(crate) declarations: Vec<Declaration>,
    /// The handles of the consumers that were named.
    pub(super) registered: HashSet<&'static str>,
    pub(crate) all_consumers: bool,
    pub(super) transports: Transports,
    pub(super) tuning: Tuning,
}

/// What was said about transports.
#[derive(Default)]
pub(super) struct Transports {
    pub(super) defaults: Vec<Arc<dyn Transport>>,
    pub(super) named: Vec<(String, Arc<dyn Transport>)>,
    pub(super) routes: Vec<(MessageType, String)>,
    pub(super) reroutes: Vec<(String, String)>,
    pub(super) droppable: Vec<MessageType>,
    pub(super) queue_in: Option<ContextId>,
}

impl RelayerBuilder {
    /// Registers the pool of the context `C`.
    pub fn context<C: DbContext>(self, pool: impl PostgresPool) -> Self {
        self.context_with::<C>(pool, ContextOptions::new())
    }

    /// Like [`context`](Self::context), with a schema, a retention or other options.
    pub fn context_with<C: DbContext>(mut self, pool: impl PostgresPool, options: ContextOptions) -> Self {
        self.supplies.contexts.push(Registration { id: ContextId::of::<C>(), pool: pool.into_pool(), options });
        self
    }

    /// Registers a function that has [`#[consumer]`](macro@crate::consumer).
    pub fn consumer<F: Consumer>(self) -> Self {
        self.consumer_with::<F>(ConsumerOptions::new())
    }

    /// Like [`consumer`](Self::consumer), with some of the attribute's settings overridden.
    pub fn consumer_with<F: Consumer>(mut self, options: ConsumerOptions) -> Self {
        self.registered.insert(type_name::<F>());
        self.pipeline_with(F::pipeline(), options)
    }

    /// Registers a consumer that is declared by hand.
    pub fn pipeline(self, pipeline: PipelineBuilder) -> Self {
        self.pipeline_with(pipeline, ConsumerOptions::new())
    }

    /// Like [`pipeline`](Self::pipeline), with options such as the transport to read from.
    pub fn pipeline_with(mut self, pipeline: PipelineBuilder, options: ConsumerOptions) -> Self {
        let declaration = pipeline.finish();
        self.declarations.push(Declaration { settings: options.over(declaration.settings), ..declaration });
        self
    }

    /// Registers every `#[consumer]` in the binary that is not registered by name. `build` logs the
    /// list, and refuses an empty one.
    ///
    /// The linker leaves out a library crate that the binary never names, and its consumers with
    /// it. Write `use that_crate as _;` in the binary, or register them by name.
    pub fn all_consumers(self) -> Self {
        Self { all_consumers: true, ..self }
    }

    /// Registers a value that handlers can take as [`State<T>`](crate::State).
    pub fn state<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.supplies.services.add_state(value);
        self
    }

    /// Registers a service that handlers can take as [`Scoped<T>`](crate::Scoped).
    pub fn scoped<T: ScopedService>(mut self) -> Self {
        self.supplies.services.add_scoped::<T>();
        self
    }

    /// Creates or upgrades Relayer's tables in [`build`](Self::build). Replicas may race.
    pub fn migrate(mut self) -> Self {
        self.supplies.migrate = true;
        self
    }

    /// The transport of every message type that has no route. Without it, that is the built-in
    /// queue. Its name is its [`system`](Transport::system), such as `"nats"`.
    pub fn transport(mut self, transport: impl Transport) -> Self {
        self.transports.defaults.push(Arc::new(transport));
        self
    }

    /// A further transport, for [`route`](Self::route) and [`ConsumerOptions::transport`].
    pub fn named_transport(mut self, name: impl Into<String>, transport: impl Transport) -> Self {
        self.transports.named.push((name.into(), Arc::new(transport)));
        self
    }

    /// Sends and reads `M` by a named transport. The built-in queue is `"postgres"`.
    pub fn route<M: Message>(mut self, transport: impl Into<String>) -> Self {
        self.transports.routes.push((MessageType::of::<M>(), transport.into()));
        self
    }

    /// Publishes to the transport `new` what waits in the outbox for `old`.
    ///
    /// A message remembers the transport that it was sent for, because apps that share their tables
    /// may route differently. So after a change of transport, older rows still go the old way.
    pub fn reroute(mut self, old: impl Into<String>, new: impl Into<String>) -> Self {
        self.transports.reroutes.push((old.into(), new.into()));
        self
    }

    /// Says which context holds the built-in queue, where there are several.
    pub fn queue_in<C: DbContext>(mut self) -> Self {
        self.transports.queue_in = Some(ContextId::of::<C>());
        self
    }

    /// Drops a sent `M` that nobody subscribes to. Without this, it waits for the first subscriber.
    pub fn drop_unroutable<M: Message>(mut self) -> Self {
        self.transports.droppable.push(MessageType::of::<M>());
        self
    }

    /// The CloudEvents `source` of what this app sends: a URI reference such as `/shop/billing`.
    pub fn source(mut self, source: impl Into<String>) -> Self {
        self.supplies.source = Some(source.into());
        self
    }

    /// Sets the size limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.supplies.limits = limits;
        self
    }

    /// Sets leases, timeouts and prefetch.
    pub fn tuning(self, tuning: Tuning) -> Self {
        Self { tuning, ..self }
    }

    /// Records metrics here, in place of the provider that is global when the app is built.
    pub fn meter_provider(mut self, provider: &impl MeterProvider) -> Self {
        self.supplies.meter = Some(provider.meter(METER));
        self
    }

    /// Leaves the built-in queue alone in the first context, with nothing dispatched into it.
    #[cfg(feature = "testing")]
    pub(crate) fn without_transports(mut self) -> Self {
        self.transports =
            Transports { queue_in: self.supplies.contexts.first().map(|first| first.id), ..Transports::default() };
        self.supplies.contexts.iter_mut().for_each(|context| context.options.dispatch = false);
        for declaration in &mut self.declarations {
            declaration.settings.transport = None;
        }
        self
    }
}

impl std::fmt::Debug for RelayerBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RelayerBuilder").finish_non_exhaustive()
    }
}
