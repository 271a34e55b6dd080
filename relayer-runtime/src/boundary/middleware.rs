use std::any::Any;
use std::ops::{Deref, DerefMut};

use futures_util::future::BoxFuture;
use sqlx::PgConnection;

use super::{AnyTx, Failure, Needs, Parts, Scope, Tx};
use crate::context::{ContextId, DbContext};
use crate::error::{BoxError, Error};

/// Code that runs around the handler, inside the attempt's transaction.
///
/// It does not run for a duplicate. Returning `Ok` without calling `next` skips the handler and
/// commits. An error from `next` can be replaced, or answered with a settlement request, but returning
/// `Ok` does not undo it: half of a handler's writes are never committed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not middleware",
    note = "implement `Middleware` for it, with `async fn call(&self, attempt: &mut Attempt, next: Next<'_>) -> Result<(), BoxError>`"
)]
pub trait Middleware: Send + Sync + 'static {
    /// Runs one attempt. Call `next.run(attempt)` to go on.
    fn call(&self, attempt: &mut Attempt, next: Next<'_>) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// Declares what `call` asks the attempt for, so that composition can check it.
    fn needs(&self, _needs: &mut Needs) {}
}

/// One run of the handler, as middleware sees it. It dereferences to the attempt's [`Scope`].
pub struct Attempt {
    pub(super) tx: Box<dyn AnyTx>,
    pub(super) scope: Scope,
    /// The first error that was returned to some middleware.
    inner_failure: Option<Failure>,
    /// The layers that have been entered and have not returned.
    unfinished: usize,
}

impl Attempt {
    pub(super) fn new(tx: Box<dyn AnyTx>, scope: Scope) -> Self {
        Self { tx, scope, inner_failure: None, unfinished: 0 }
    }

    /// Why the attempt must not commit, although the outermost layer returned `Ok`.
    pub(super) fn swallowed_failure(&mut self) -> Option<Failure> {
        let dropped = || Failure::new("error", "middleware dropped the rest of the chain before it finished".into());
        self.inner_failure.take().or_else(|| (self.unfinished > 0).then(dropped))
    }

    /// The connection of the attempt's transaction.
    pub fn conn(&mut self) -> &mut PgConnection {
        self.tx.core().link.conn()
    }

    /// The attempt's transaction, for sending. It fails if `C` is not the consumer's context.
    pub fn tx<C: DbContext>(&mut self) -> Result<&mut Tx<C>, Error> {
        downcast(&mut *self.tx)
    }
}

pub(super) fn downcast<C: DbContext>(tx: &mut dyn AnyTx) -> Result<&mut Tx<C>, Error> {
    let wrong = || Error::Refused(format!("`{}` is not this consumer's context", ContextId::of::<C>().name));
    (tx as &mut dyn Any).downcast_mut().ok_or_else(wrong)
}

impl Deref for Attempt {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.scope
    }
}

impl DerefMut for Attempt {
    fn deref_mut(&mut self) -> &mut Scope {
        &mut self.scope
    }
}

impl std::fmt::Debug for Attempt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Attempt").field(&self.scope).finish()
    }
}

/// The rest of the chain. It can run only once, because a retry needs a fresh transaction.
pub struct Next<'a> {
    chain: &'a Chain,
    place: usize,
    message: AnyMessage,
}

impl Next<'_> {
    /// Runs the remaining middleware and the handler. To retry, return an error.
    pub async fn run(self, attempt: &mut Attempt) -> Result<(), BoxError> {
        let Self { chain, place, message } = self;
        attempt.unfinished += 1;
        let result = match chain.middleware.get(place) {
            Some(middleware) => middleware.call(attempt, Self { chain, place: place + 1, message }).await,
            None => match chain.handler_needs.create_in(&mut attempt.scope).await {
                Ok(()) => (chain.handler)(message, Parts::new(&mut *attempt.tx, &attempt.scope)).await,
                failed => failed,
            },
        };
        attempt.unfinished -= 1;
        if let (Err(error), 1..) = (&result, place) {
            attempt.inner_failure.get_or_insert_with(|| Failure::of(&**error));
        }
        result
    }
}

impl std::fmt::Debug for Next<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Next").finish_non_exhaustive()
    }
}

pub(crate) type AnyMessage = Box<dyn Any + Send>;
type Running<'a> = BoxFuture<'a, Result<(), BoxError>>;
pub(super) type AnyHandler = Box<dyn for<'a> Fn(AnyMessage, Parts<'a>) -> Running<'a> + Send + Sync>;

trait AnyMiddleware: Send + Sync {
    fn call<'a>(&'a self, attempt: &'a mut Attempt, next: Next<'a>) -> Running<'a>;
}

impl<M: Middleware> AnyMiddleware for M {
    fn call<'a>(&'a self, attempt: &'a mut Attempt, next: Next<'a>) -> Running<'a> {
        Box::pin(Middleware::call(self, attempt, next))
    }
}

/// A handler with its middleware, outermost first.
pub(crate) struct Chain {
    handler: AnyHandler,
    handler_needs: Needs,
    middleware: Vec<Box<dyn AnyMiddleware>>,
    pub(crate) all_needs: Needs,
}

impl Chain {
    pub(super) fn new(handler: AnyHandler, needs: Needs) -> Self {
        Self { handler, all_needs: needs.clone(), handler_needs: needs, middleware: Vec::new() }
    }

    pub(crate) fn push(&mut self, middleware: impl Middleware) {
        middleware.needs(&mut self.all_needs);
        self.middleware.push(Box::new(middleware));
    }

    pub(super) fn start(&self, message: AnyMessage) -> Next<'_> {
        Next { chain: self, place: 0, message }
    }
}
