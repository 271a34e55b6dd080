//! Makes an async function into a handler, whatever its arguments.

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
pub trait Call<Inputs> {
    /// What the future returns.
    type Output;
    /// The function's future.
    type Future: Future<Output = Self::Output> + Send;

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
        impl<F: Fn(M, $($A),*) -> Fut, Fut: Future + Send, M, $($A),*> Call<(M, $($A),*)> for F {
            type Output = Fut::Output;
            type Future = Fut;

            #[allow(non_snake_case)]
            fn call_with(&self, (message, $($A),*): (M, $($A),*)) -> Fut {
                self(message, $($A),*)
            }
        }

        impl<F, Fut, M, R, Kind, $($A),*> Handler<(Fut, M, R, Kind, ($($A,)*))> for F
        where
            // The first bound lets the compiler infer the types, and the second is the one in use.
            F: Fn(M, $($A),*) -> Fut + Clone + Send + Sync + 'static,
            F: for<'a> Call<(M, $($A::Item<'a>),*), Output = R>,
            M: Message,
            R: HandlerResult<Kind>,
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
                let running: Result<_, BoxError> = inputs().map(|inputs| self.call_with(inputs));
                Box::pin(async { running?.await.into_result() })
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
