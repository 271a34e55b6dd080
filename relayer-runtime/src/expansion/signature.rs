//! Checks a handler's types one by one, so that an error underlines the type that is wrong.
//!
//! The builder checks the same again, but can only underline the whole function. To keep it quiet,
//! each check that fails leaves a type parameter uninferred, and then the handler's type is unknown
//! as well. The compiler says nothing of unknown types once it has reported an error.

#![expect(clippy::extra_unused_type_parameters, reason = "their bounds are the checks")]

use std::marker::PhantomData;
use std::ops::Deref;

use crate::boundary::{Argument, Beside, FitsContext, HandlerResult, NoTx};
use crate::context::DbContext;
use crate::message::Message;
use crate::pipeline::Boundary;

/// A handler on the context `C`, as far as it has been checked.
#[derive(Debug)]
pub struct Signature<C, Uses, Proof>(PhantomData<(C, Uses, Proof)>);

/// Starts the checks of a handler.
pub fn signature<C>(_: &Boundary<C>) -> Start<C> {
    Start(PhantomData)
}

/// Comes before the message.
#[derive(Debug)]
pub struct Start<C>(PhantomData<C>);

impl<C: DbContext> Start<C> {
    /// Checks the first argument.
    pub fn message<M: Message<Codec = Proof>, Proof>(&self) -> Signature<C, NoTx, Proof> {
        Signature(PhantomData)
    }
}

/// Takes over when `C` is no context, which `Boundary::of` has reported.
#[derive(Debug)]
pub struct NoContext;

impl<C> Deref for Start<C> {
    type Target = NoContext;

    fn deref(&self) -> &NoContext {
        &NoContext
    }
}

impl NoContext {
    /// Checks the first argument, and leaves the rest unknown.
    pub fn message<M: Message, Unknown>(&self) -> Signature<Unknown, NoTx, Unknown> {
        Signature(PhantomData)
    }
}

impl<C, Uses, Proof> Signature<C, Uses, Proof> {
    /// Checks an argument after the message.
    pub fn argument<A, Own, Next>(self) -> Signature<C, Next, Proof>
    where
        A: Argument<Uses = Own>,
        Own: Beside<Uses, Both: FitsContext<C, Uses = Next>>,
    {
        Signature(PhantomData)
    }

    /// Checks the return type.
    pub fn returns<R: HandlerResult<Kind>, Kind: Inferred>(self) -> Signature<C, Uses, Kind::Then<Proof>> {
        Signature(PhantomData)
    }

    /// The handler itself, if every check has passed.
    pub fn of<H>(self, handler: H) -> Uses::Then<Proof::Then<H>>
    where
        Uses: Inferred,
        Proof: Inferred,
    {
        Uses::then(Proof::then(handler))
    }
}

/// Any type. The compiler does not choose even a blanket `impl` for one that it has not inferred.
pub trait Inferred {
    /// `T`, once it has.
    type Then<T>;

    /// Passes the value on.
    fn then<T>(value: T) -> Self::Then<T>;
}

impl<Any> Inferred for Any {
    type Then<T> = T;

    fn then<T>(value: T) -> T {
        value
    }
}
