use std::any::type_name;
use std::marker::PhantomData;
use std::time::Duration;

use super::{Declaration, Endpoint, Order, RetryPolicy, Settings};
use crate::boundary::{AnyTx, Arguments, Call, FitsContext, Handler, Middleware, Tx, TxCore, erase};
use crate::context::{ContextId, DbContext, InboxOnly};
use crate::message::identity::IntoIdentity;
use crate::message::{Delivery, Message, MessageType};

/// The registration handle that [`#[consumer]`](macro@crate::consumer) makes for a function.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a consumer",
    label = "not a consumer",
    note = "name a function that has `#[consumer(name = \"…\", context = …)]`"
)]
pub trait Consumer {
    /// The pipeline that the attribute declares.
    fn pipeline() -> PipelineBuilder;
}

/// The transaction around every attempt, on the context `C`.
#[must_use]
pub struct Boundary<C> {
    inbox: bool,
    schema: Option<String>,
    prefix: Option<String>,
    context: (ContextId, Typed),
    of: PhantomData<fn() -> C>,
}

impl Boundary<()> {
    /// A transaction on `C`. The inbox is on if `C` has an outbox.
    pub fn of<C: DbContext>() -> Boundary<C> {
        let typed: Typed = |core| Box::new(Tx::<C>::new(core));
        Boundary {
            inbox: C::OUTBOX,
            schema: None,
            prefix: None,
            context: (ContextId::of::<C>(), typed),
            of: PhantomData,
        }
    }
}

impl<C> Boundary<C> {
    /// Turns the inbox on, so that duplicates skip the handler.
    pub fn inbox(self) -> Self {
        Self { inbox: true, ..self }
    }

    /// Turns the inbox on, in another schema than the context's.
    pub fn inbox_schema(self, schema: impl Into<String>) -> Self
    where
        C: InboxOnly,
    {
        Self { inbox: true, schema: Some(schema.into()), ..self }
    }

    /// Turns the inbox on, under another prefix than the context's.
    pub fn inbox_prefix(self, prefix: impl Into<String>) -> Self
    where
        C: InboxOnly,
    {
        Self { inbox: true, prefix: Some(prefix.into()), ..self }
    }
}

/// Declares a consumer: a handler, then its boundary, then middleware and settings.
///
/// Register it with [`RelayerBuilder::pipeline`](crate::RelayerBuilder::pipeline), or call
/// [`settle`](Self::settle) and feed it deliveries yourself.
#[must_use]
pub struct PipelineBuilder<Stage = Ready> {
    name: String,
    settings: Settings,
    endpoint: Option<Endpoint>,
    context: Option<(ContextId, Typed)>,
    stage: PhantomData<Stage>,
}

type Typed = fn(TxCore) -> Box<dyn AnyTx>;

/// A builder that has only a name.
pub struct NeedsHandler;

/// A builder that has a handler, whose arguments use the transaction as `Uses` says.
pub struct NeedsBoundary<Uses>(PhantomData<Uses>);

/// A builder that has a handler and a boundary.
pub struct Ready;

/// The stage that takes a boundary.
#[diagnostic::on_unimplemented(
    message = "a pipeline takes exactly one boundary, right after its handler",
    label = "no boundary can go here",
    note = "an attempt has one transaction: write `.handler(…).boundary(…)` once, and reach another database by sending it a message"
)]
pub trait AwaitsBoundary {
    /// How the handler uses the transaction.
    type Uses;
}

#[diagnostic::do_not_recommend]
impl<Uses> AwaitsBoundary for NeedsBoundary<Uses> {
    type Uses = Uses;
}

/// The stage that takes middleware.
#[diagnostic::on_unimplemented(
    message = "the boundary must come first, so that it surrounds all middleware",
    label = "before the boundary",
    note = "call `.handler(…).boundary(…)`, and then `.middleware(…)`"
)]
pub trait AfterBoundary {}

#[diagnostic::do_not_recommend]
impl AfterBoundary for Ready {}

impl PipelineBuilder<NeedsHandler> {
    pub(super) fn named(name: String) -> Self {
        Self { name, settings: Settings::default(), endpoint: None, context: None, stage: PhantomData }
    }

    /// The async function that handles each message.
    pub fn handler<H, Inputs, Returns>(
        mut self,
        handler: H,
    ) -> PipelineBuilder<NeedsBoundary<<H::Arguments as Arguments>::Uses>>
    where
        // `Call` settles the number of arguments first, so that an error can say what else is wrong.
        H: Call<Inputs> + Handler<(Inputs, Returns)>,
    {
        self.endpoint = Some(Endpoint::new::<H::Message>(type_name::<H>(), erase(handler)));
        self.advance()
    }
}

impl<Stage> PipelineBuilder<Stage> {
    /// The transaction that surrounds the handler and all middleware.
    pub fn boundary<C>(mut self, boundary: Boundary<C>) -> PipelineBuilder
    where
        Stage: AwaitsBoundary<Uses: FitsContext<C>>,
    {
        let Boundary { inbox, schema: inbox_schema, prefix: inbox_prefix, context, .. } = boundary;
        self.settings = Settings { inbox, inbox_schema, inbox_prefix, ..self.settings };
        self.context = Some(context);
        self.advance()
    }

    /// Adds middleware, inside the boundary and inside all that was added before.
    pub fn middleware(mut self, middleware: impl Middleware) -> Self
    where
        Stage: AfterBoundary,
    {
        self.endpoint().chain.push(middleware);
        self
    }

    fn endpoint(&mut self) -> &mut Endpoint {
        self.endpoint.as_mut().expect("the stage guarantees a handler")
    }

    fn advance<Next>(self) -> PipelineBuilder<Next> {
        let Self { name, settings, endpoint, context, .. } = self;
        PipelineBuilder { name, settings, endpoint, context, stage: PhantomData }
    }
}

impl PipelineBuilder {
    /// What happens after a failed attempt.
    pub fn retry(mut self, policy: RetryPolicy) -> Self {
        self.settings.retry = policy;
        self
    }

    /// How long the middleware and the handler may take. The default is 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// How many attempts one replica runs at once. By default, all consumers of a pool together
    /// use at most three quarters of it.
    pub fn concurrency(mut self, concurrency: usize) -> Self {
        self.settings.concurrency = Some(concurrency);
        self
    }

    /// Whether each key's messages are handled one at a time, in order.
    pub fn order(mut self, order: Order) -> Self {
        self.settings.order = order;
        self
    }

    /// Derives the id that the inbox goes by, for producers that send no UUID of version 7.
    /// The function must give the same id for the same message every time.
    pub fn identity<R: IntoIdentity>(mut self, identity: impl Fn(&Delivery) -> R + Send + Sync + 'static) -> Self {
        self.endpoint().identity = Some(Box::new(move |delivery| identity(delivery).into_identity()));
        self
    }

    /// Also reads a foreign subject, routing key or topic, whose messages with no type go to this handler.
    pub fn source(mut self, source: impl Into<String>) -> Self {
        self.endpoint().sources.push(source.into());
        self
    }

    /// Says that the handler sends `M`, so that the [map](crate::map) can show it.
    pub fn sends<M: Message>(mut self) -> Self {
        self.endpoint().sends.push(MessageType::of::<M>());
        self
    }

    pub(crate) fn finish(self) -> Declaration {
        let (endpoint, (context, typed)) = self.endpoint.zip(self.context).expect("the stage guarantees both");
        Declaration { name: self.name, context, typed, settings: self.settings, endpoint }
    }
}

impl<Stage> std::fmt::Debug for PipelineBuilder<Stage> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PipelineBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}
