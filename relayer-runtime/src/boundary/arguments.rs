//! What a handler may take after its message.

use std::any::Any;
use std::marker::PhantomData;

use super::{AnyTx, Needs, Scope, Scoped, ScopedService, Settlement, State, Tx};
use crate::error::BoxError;
use crate::message::Delivery;

/// What the arguments of one call are taken from.
pub struct Parts<'a> {
    tx: Option<&'a mut dyn AnyTx>,
    scope: &'a Scope,
}

impl<'a> Parts<'a> {
    pub(super) fn new(tx: &'a mut dyn AnyTx, scope: &'a Scope) -> Self {
        Self { tx: Some(tx), scope }
    }
}

/// A type that a handler can take after its message.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a handler's argument",
    label = "not provided to handlers",
    note = "after its message, a handler takes `&mut Tx<Context>`, `State<T>`, `Scoped<T>`, `&Delivery` and `&Settlement`",
    note = "the `T` of a `State` is `Send + Sync`, and that of a `Scoped` implements `ScopedService`",
    note = "to write to the database, take `&mut Tx<Context>`: a pool, a connection or a `sqlx::Transaction` would commit apart from the inbox"
)]
pub trait Argument: 'static {
    /// The argument with the lifetime of one call.
    type Item<'a>;
    /// [`UsesTx`] or [`NoTx`].
    type Uses;

    /// Declares what must be registered.
    fn needs(_needs: &mut Needs) {}

    /// Takes the argument from the attempt.
    fn extract<'a>(parts: &mut Parts<'a>) -> Result<Self::Item<'a>, BoxError>;
}

#[diagnostic::do_not_recommend]
impl<C: 'static> Argument for &'static mut Tx<C> {
    type Item<'a> = &'a mut Tx<C>;
    type Uses = UsesTx<C>;

    fn extract<'a>(parts: &mut Parts<'a>) -> Result<&'a mut Tx<C>, BoxError> {
        let tx: &mut dyn Any = parts.tx.take().ok_or("the transaction was taken twice")?;
        Ok(tx.downcast_mut().ok_or("the transaction is of another context")?)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static> Argument for State<T> {
    type Item<'a> = Self;
    type Uses = NoTx;

    fn needs(needs: &mut Needs) {
        needs.state::<T>();
    }

    fn extract(parts: &mut Parts<'_>) -> Result<Self, BoxError> {
        Ok(parts.scope.state()?)
    }
}

#[diagnostic::do_not_recommend]
impl<T: ScopedService> Argument for Scoped<T> {
    type Item<'a> = Self;
    type Uses = NoTx;

    fn needs(needs: &mut Needs) {
        needs.scoped::<T>();
    }

    fn extract(parts: &mut Parts<'_>) -> Result<Self, BoxError> {
        Ok(parts.scope.existing().ok_or("the scoped service was not created")?)
    }
}

#[diagnostic::do_not_recommend]
impl Argument for &'static Delivery {
    type Item<'a> = &'a Delivery;
    type Uses = NoTx;

    fn extract<'a>(parts: &mut Parts<'a>) -> Result<&'a Delivery, BoxError> {
        Ok(parts.scope.delivery())
    }
}

#[diagnostic::do_not_recommend]
impl Argument for &'static Settlement {
    type Item<'a> = &'a Settlement;
    type Uses = NoTx;

    fn extract<'a>(parts: &mut Parts<'a>) -> Result<&'a Settlement, BoxError> {
        Ok(parts.scope.settlement())
    }
}

/// No type has this trait.
pub trait Never: 'static {}

// Given two candidates, the compiler rejects a bad `State<T>` or `Scoped<T>` outright. Given one,
// it goes on as if the argument were good, and reports the same mistake at each later use.
macro_rules! second_candidates {
    ($($pointer:ident),*) => {$(
        #[doc(hidden)]
        #[diagnostic::do_not_recommend]
        impl<T> Argument for $pointer<T> where Self: Never {
            type Item<'a> = ();
            type Uses = NoTx;

            fn extract(_: &mut Parts<'_>) -> Result<(), BoxError> {
                Ok(())
            }
        }
    )*};
}
second_candidates!(State, Scoped);

/// Arguments that leave the transaction alone.
pub struct NoTx;

/// Arguments that take the transaction of `C`.
pub struct UsesTx<C>(PhantomData<C>);

/// Joins what two arguments use.
#[diagnostic::on_unimplemented(
    message = "a handler cannot take two transactions",
    label = "a second transaction",
    note = "an attempt has exactly one: keep one `&mut Tx` argument, and reach another database by sending it a message"
)]
pub trait Beside<Others> {
    /// What they use together.
    type Both;
}

#[diagnostic::do_not_recommend]
impl<Others> Beside<Others> for NoTx {
    type Both = Others;
}

#[diagnostic::do_not_recommend]
impl<C, Others: Is<NoTx>> Beside<Others> for UsesTx<C> {
    type Both = Others::Then<Self>;
}

/// Arguments that a boundary on the context `C` can provide.
#[diagnostic::on_unimplemented(
    message = "this consumer's context is `{C}`, but its handler takes the transaction of another",
    label = "two contexts",
    note = "an attempt has exactly one transaction: take `&mut Tx<{C}>`, or change the consumer's context"
)]
pub trait FitsContext<C> {
    /// What they use, now that it is known to fit.
    type Uses;
}

#[diagnostic::do_not_recommend]
impl<C> FitsContext<C> for NoTx {
    type Uses = Self;
}

#[diagnostic::do_not_recommend]
impl<C: Is<Taken>, Taken> FitsContext<C> for UsesTx<Taken> {
    type Uses = C::Then<Self>;
}

/// Equality as a bound, because one in an `impl`'s header would fail as "mismatched types".
pub trait Is<Other> {
    /// `T`, if they are equal.
    type Then<T>;
}

#[diagnostic::do_not_recommend]
impl<Same> Is<Same> for Same {
    type Then<T> = T;
}

/// A handler's arguments, as the nested pairs `(A, (B, ()))`.
pub trait Arguments {
    /// What they use together.
    type Uses;
}

impl Arguments for () {
    type Uses = NoTx;
}

impl<A: Argument<Uses: Beside<Rest::Uses>>, Rest: Arguments> Arguments for (A, Rest) {
    type Uses = <A::Uses as Beside<Rest::Uses>>::Both;
}
