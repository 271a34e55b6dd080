//! A pipeline that is fed by hand, from any client.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use opentelemetry::metrics::MeterProvider;
use tokio_util::task::AbortOnDropHandle;

use super::{Decision, Declaration, NeedsHandler, Order, PipelineBuilder, Processor, Progress, Supplies};
use crate::boundary::{Faults, Runner, ScopedService};
use crate::cleanup::Cleanup;
use crate::context::{Context, ContextId, ContextOptions, DbContext, PostgresPool, Registration};
use crate::error::{BoxError, Error, Problems};
use crate::message::{Delivery, Limits};
use crate::store::{NETWORK_TIMEOUT, Tally};
use crate::telemetry::METER;

/// A consumer that you feed with deliveries yourself. `Native` is your client's own message.
///
/// It stores no retries and no dead letters: it tells its settle function what should become of
/// each message. In the background, it only deletes its own expired inbox rows. Start one with
/// [`Pipeline::builder`].
pub struct Pipeline<Native = ()> {
    processor: Processor,
    settle: Settle<Native>,
    _cleanup: Option<AbortOnDropHandle<()>>,
}

type Settle<Native> = Box<dyn Fn(Native, Disposition) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>;

/// What should become of a native message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// Its effects are committed, now or earlier. Acknowledge it.
    Complete,
    /// Nothing was committed, or the outcome is unknown. Deliver it again.
    Retry {
        /// How long to wait.
        delay: Duration,
        /// What to pass to [`Delivery::with_attempt`] then.
        next_attempt: u32,
    },
    /// It failed, and no attempt is left. Keep it somewhere, and acknowledge it.
    DeadLetter {
        /// The last error.
        cause: String,
    },
}

/// Lends a running app's context to a [`Pipeline`], so that what it sends is dispatched right after
/// the commit. Get one from [`Relayer::dispatcher`](crate::Relayer::dispatcher).
#[derive(Clone)]
pub struct Dispatcher(pub(crate) Arc<Context>);

/// Gives a [`Pipeline`] what an app would give it.
#[must_use]
pub struct StandaloneBuilder<Native> {
    declaration: Declaration,
    settle: Settle<Native>,
    supplies: Supplies,
}

impl PipelineBuilder {
    /// Makes this a pipeline that is fed by hand. `settle` runs last for each delivery, after the
    /// commit or rollback and after disposal.
    pub fn settle<Native, Settled>(
        self,
        settle: impl Fn(Native, Disposition) -> Settled + Send + Sync + 'static,
    ) -> StandaloneBuilder<Native>
    where
        Settled: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        StandaloneBuilder {
            declaration: self.finish(),
            settle: Box::new(move |native, disposition| Box::pin(settle(native, disposition))),
            supplies: Supplies::default(),
        }
    }
}

impl<Native> StandaloneBuilder<Native> {
    /// The pool of the boundary's context. What is sent stays pending until some app dispatches it.
    pub fn context<C: DbContext>(self, pool: impl PostgresPool) -> Self {
        self.context_with::<C>(pool, ContextOptions::new())
    }

    /// Like [`context`](Self::context), with options.
    pub fn context_with<C: DbContext>(mut self, pool: impl PostgresPool, options: ContextOptions) -> Self {
        let options = options.dispatch(false);
        self.supplies.contexts.push(Registration { id: ContextId::of::<C>(), pool: pool.into_pool(), options });
        self
    }

    /// Uses an app's context, limits and direct dispatch, in place of [`context`](Self::context).
    pub fn dispatcher(mut self, dispatcher: Dispatcher) -> Self {
        self.supplies.lent = Some(dispatcher.0);
        self
    }

    /// Registers a value that the handler can take as `State<T>`.
    pub fn state<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.supplies.services.add_state(value);
        self
    }

    /// Registers a service that the handler can take as `Scoped<T>`.
    pub fn scoped<T: ScopedService>(mut self) -> Self {
        self.supplies.services.add_scoped::<T>();
        self
    }

    /// Sets the size limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.supplies.limits = limits;
        self
    }

    /// Records metrics here, in place of the global provider.
    pub fn meter_provider(mut self, provider: &impl MeterProvider) -> Self {
        self.supplies.meter = Some(provider.meter(METER));
        self
    }

    /// Creates or upgrades Relayer's tables in [`build`](Self::build).
    pub fn migrate(mut self) -> Self {
        self.supplies.migrate = true;
        self
    }

    /// Checks the wiring, the server and the tables, and reports all problems at once.
    pub async fn build(self) -> Result<Pipeline<Native>, Error> {
        let Self { declaration, settle, supplies } = self;
        let mut problems = Problems::default();
        if declaration.settings.order != Order::Any {
            let advice = "register it on an app, with `.pipeline(…)`";
            problems.add(format!("{}: order needs stored rows: {advice}", declaration.subject()));
        }
        let has_app = supplies.lent.is_some();
        let assembly = supplies.open(std::slice::from_ref(&declaration), NETWORK_TIMEOUT, &mut problems).await;
        let Some(processor) = assembly.processor(vec![declaration], "custom", &mut problems).await else {
            return Err(problems.into());
        };
        problems.check()?;
        let Runner { context, consumer, has_inbox, .. } = &processor.runner;
        let cleans = *has_inbox && context.cleanup && !has_app;
        let _cleanup =
            cleans.then(|| AbortOnDropHandle::new(tokio::spawn(Cleanup::alone(context.clone(), consumer.clone()))));
        Ok(Pipeline { processor, settle, _cleanup })
    }
}

impl Pipeline {
    /// Starts the declaration of a consumer. The name is its identity across restarts and replicas.
    pub fn builder(name: impl Into<String>) -> PipelineBuilder<NeedsHandler> {
        PipelineBuilder::named(name.into())
    }
}

impl<Native> Pipeline<Native> {
    /// Runs a delivery's quick attempts, and then settles `native`.
    ///
    /// After [`Error::Unsettled`], let the broker deliver the message again. Dropping the future
    /// rolls the attempt back.
    pub async fn deliver(&self, delivery: Delivery, native: Native) -> Result<Disposition, Error> {
        self.processor.metrics.delivered();
        let mut progress = Progress::new(Tally { attempts: delivery.attempt() - 1, history: Vec::new() });
        let disposition = loop {
            let decision = self.processor.attempt_alone(&delivery.envelope, &mut progress, Faults::default()).await?;
            let next_attempt = progress.tally.attempts.saturating_add(1);
            match decision {
                Decision::Committed | Decision::Duplicate => break Disposition::Complete,
                Decision::Again(pause) => tokio::time::sleep(pause).await,
                Decision::Later(delay) => break Disposition::Retry { delay, next_attempt },
                Decision::LetGo => break Disposition::Retry { delay: Duration::ZERO, next_attempt },
                Decision::Dead => {
                    break Disposition::DeadLetter { cause: progress.tally.last_error().unwrap_or_default().into() };
                }
            }
        };
        (self.settle)(native, disposition.clone()).await.map_err(Error::Unsettled)?;
        Ok(disposition)
    }
}

impl<Native> fmt::Debug for Pipeline<Native> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pipeline").field(&self.processor.name()).finish()
    }
}

impl fmt::Debug for Dispatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Dispatcher").field(&self.0.id.name).finish()
    }
}
