//! Makes an async function into a handler, whatever its arguments.

use std::future::ready;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Argument, Arguments, Chain, HandlerResult, Needs, Parts};
use crate::error::BoxError;
use crate::message::Message;

/// An async function that takes a message and up to 12 [`Argument`]s. `Shape` is inferred.
#[diagnostic::on_unimplemented(
    message = "this function is not a handler",
    label = "not a handler",
    note = "write `async fn handle(message: M, tx: &mut Tx<Context>) -> Result<(), E>`"
)]
pub trait Handler<Shape>: Clone + Send + Sync + 'static {
    /// The first argument.
    type Message: Message;
    /// The other arguments.
    type Arguments: Arguments;

    /// Declares what must be registered.
    fn needs(needs: &mut Needs);

    /// Calls the function.
    fn handle<'a>(self, message: Self::Message, parts: Parts<'a>) -> BoxFuture<'a, Result<(), BoxError>>;
}

/// A function whose future may borrow from its arguments, which a plain `Fn` bound cannot say.
#[diagnostic::on_unimplemented(
    message = "this function is not a handler",
    label = "not a handler",
    note = "write `async fn handle(message: M, tx: &mut Tx<Context>) -> Result<(), E>`"
)]
pub trait Call<Inputs> {
    /// The function's future.
    type Future;

    /// Calls the function.
    fn call_with(&self, inputs: Inputs) -> Self::Future;
}

macro_rules! nested {
    () => { () };
    ($first:ident $($rest:ident)*) => { ($first, nested!($($rest)*)) };
}

macro_rules! handlers {
    () => { handlers!(@one); };
    ($first:ident $($rest:ident)*) => {
        handlers!(@one $first $($rest)*);
        handlers!($($rest)*);
    };
    (@one $($A:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl<F: Fn(M, $($A),*) -> Fut, Fut, M, $($A),*> Call<(M, $($A),*)> for F {
            type Future = Fut;

            #[allow(non_snake_case)]
            fn call_with(&self, (message, $($A),*): (M, $($A),*)) -> Fut {
                self(message, $($A),*)
            }
        }

        impl<F, M, R, Kind, $($A),*> Handler<((M, $($A),*), (R, Kind))> for F
        where
            F: for<'a> Call<(M, $($A::Item<'a>),*), Future: Future<Output = R> + Send> + Clone + Send + Sync + 'static,
            M: Message,
            R: HandlerResult<Kind>,
            Kind: 'static,
            $($A: Argument,)*
            nested!($($A)*): Arguments,
        {
            type Message = M;
            type Arguments = nested!($($A)*);

            fn needs(_needs: &mut Needs) {
                $($A::needs(_needs);)*
            }

            fn handle<'a>(self, message: M, mut _parts: Parts<'a>) -> BoxFuture<'a, Result<(), BoxError>> {
                let inputs = || Ok((message, $($A::extract(&mut _parts)?),*));
                match inputs() {
                    Ok(inputs) => Box::pin(self.call_with(inputs).map(R::into_result)),
                    Err(error) => Box::pin(ready(Err(error))),
                }
            }
        }
    };
}

handlers!(A1 A2 A3 A4 A5 A6 A7 A8 A9 A10 A11 A12);

pub(crate) fn erase<H: Handler<Shape>, Shape>(handler: H) -> Chain {
    let mut needs = Needs::default();
    H::needs(&mut needs);
    Chain::new(
        Box::new(move |message, parts| match message.downcast() {
            Ok(message) => handler.clone().handle(*message, parts),
            Err(_) => Box::pin(async { Err("the message is of another type than the handler takes".into()) }),
        }),
        needs,
    )
}
