//! What lives for one attempt, and the app-wide state that it can reach.

use std::any::{Any, TypeId, type_name};
use std::collections::HashMap;
use std::ops::Deref;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Settlement, panic_error};
use crate::error::{BoxError, Error};
use crate::message::Delivery;

/// App-wide state, registered with `.state(value)`. A handler can take it as `State<T>`.
///
/// A pool in here writes outside the attempt's transaction, and the compiler cannot see that.
#[derive(Debug)]
pub struct State<T>(pub Arc<T>);

/// This attempt's instance of a [`ScopedService`]. A handler can take it as `Scoped<T>`.
#[derive(Debug)]
pub struct Scoped<T>(pub Arc<T>);

macro_rules! shared_pointer {
    ($($pointer:ident),*) => {$(
        impl<T> Deref for $pointer<T> {
            type Target = T;

            fn deref(&self) -> &T {
                &self.0
            }
        }

        impl<T> Clone for $pointer<T> {
            fn clone(&self) -> Self {
                Self(self.0.clone())
            }
        }
    )*};
}
shared_pointer!(State, Scoped);

/// A service with one instance for each attempt, which its middleware and handler share.
/// Register it with `.scoped::<T>()`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a scoped service",
    note = "implement `ScopedService` for it, or take it as `State<{Self}>` if the whole app shares one"
)]
pub trait ScopedService: Sized + Send + Sync + 'static {
    /// Makes the instance, when the attempt first asks for it. An error fails the attempt.
    fn create(scope: &mut Scope) -> impl Future<Output = Result<Self, BoxError>> + Send;

    /// Runs after the commit or rollback, and before the broker hears of either.
    /// After an error the delivery is not settled, and comes again.
    fn dispose(&self, _scope: &Scope) -> impl Future<Output = Result<(), BoxError>> + Send {
        async { Ok(()) }
    }

    /// Declares what `create` asks its scope for, so that composition can check it.
    fn needs(_needs: &mut Needs) {}
}

/// The state and scoped services that something depends on.
#[derive(Clone, Debug, Default)]
pub struct Needs(Vec<Need>);

#[derive(Clone, Debug)]
struct Need {
    id: TypeId,
    name: &'static str,
    /// `None` for state.
    create: Option<Create>,
}

type Create = for<'a> fn(&'a mut Scope) -> BoxFuture<'a, Result<(), BoxError>>;

impl Needs {
    /// Needs `State<T>`.
    pub fn state<T: Send + Sync + 'static>(&mut self) -> &mut Self {
        self.0.push(Need { id: TypeId::of::<T>(), name: type_name::<T>(), create: None });
        self
    }

    /// Needs `Scoped<T>`.
    pub fn scoped<T: ScopedService>(&mut self) -> &mut Self {
        let create: Create = |scope| Box::pin(async { scope.scoped::<T>().await.map(drop) });
        self.0.push(Need { id: TypeId::of::<T>(), name: type_name::<T>(), create: Some(create) });
        self
    }

    pub(super) async fn create_in(&self, scope: &mut Scope) -> Result<(), BoxError> {
        for create in self.0.iter().filter_map(|need| need.create) {
            create(scope).await?;
        }
        Ok(())
    }
}

/// What was registered on a builder.
#[derive(Default)]
pub(crate) struct Services {
    states: HashMap<TypeId, Arc<dyn Any + Send + Sync>>,
    scoped: HashMap<TypeId, Needs>,
    twice: Vec<&'static str>,
}

impl Services {
    pub(crate) fn add_state<T: Send + Sync + 'static>(&mut self, value: T) {
        if self.states.insert(TypeId::of::<T>(), Arc::new(value)).is_some() {
            self.twice.push(type_name::<T>());
        }
    }

    pub(crate) fn add_scoped<T: ScopedService>(&mut self) {
        T::needs(self.scoped.entry(TypeId::of::<T>()).or_default());
    }

    /// What is missing for `needs`.
    pub(crate) fn missing(&self, needs: &Needs) -> Vec<String> {
        let is_met = |need: &&Need| match need.create {
            Some(_) => self.scoped.contains_key(&need.id),
            None => self.states.contains_key(&need.id),
        };
        needs.0.iter().filter(|need| !is_met(need)).map(|need| unregistered(need.name, need.create.is_some())).collect()
    }

    /// What is wrong with the registrations themselves.
    pub(crate) fn problems(&self) -> impl Iterator<Item = String> {
        let twice = self
            .twice
            .iter()
            .map(|name| format!("the state `{name}` is registered twice: wrap one in a type of its own"));
        twice.chain(self.scoped.values().flat_map(|needs| self.missing(needs)))
    }
}

fn unregistered(name: &str, scoped: bool) -> String {
    if scoped {
        format!("the scoped service `{name}` is not registered: add `.scoped::<{name}>()`")
    } else {
        format!("the state `{name}` is not registered: add `.state(value)` with a value of that type")
    }
}

trait AnyScoped: Any + Send + Sync {
    fn dispose<'a>(&'a self, scope: &'a Scope) -> BoxFuture<'a, Result<(), BoxError>>;
}

impl<T: ScopedService> AnyScoped for T {
    fn dispose<'a>(&'a self, scope: &'a Scope) -> BoxFuture<'a, Result<(), BoxError>> {
        Box::pin(async { ScopedService::dispose(self, scope).await })
    }
}

/// One attempt's delivery, settlement and services.
pub struct Scope {
    delivery: Delivery,
    settlement: Settlement,
    services: Arc<Services>,
    created: Vec<Arc<dyn AnyScoped>>,
    creating: Vec<TypeId>,
}

impl Scope {
    pub(super) fn new(delivery: Delivery, services: Arc<Services>) -> Self {
        Self { delivery, settlement: Settlement::new(), services, created: Vec::new(), creating: Vec::new() }
    }

    /// The message that is being handled.
    pub fn delivery(&self) -> &Delivery {
        &self.delivery
    }

    /// The attempt's settlement request.
    pub fn settlement(&self) -> &Settlement {
        &self.settlement
    }

    /// App-wide state.
    pub fn state<T: Send + Sync + 'static>(&self) -> Result<State<T>, Error> {
        let state = self.services.states.get(&TypeId::of::<T>()).and_then(|state| state.clone().downcast().ok());
        state.map(State).ok_or_else(|| Error::Unregistered(unregistered(type_name::<T>(), false)))
    }

    /// This attempt's instance of a service, which is created on first use.
    pub async fn scoped<T: ScopedService>(&mut self) -> Result<Scoped<T>, BoxError> {
        let id = TypeId::of::<T>();
        if let Some(service) = self.existing() {
            return Ok(service);
        } else if !self.services.scoped.contains_key(&id) {
            return Err(Error::Unregistered(unregistered(type_name::<T>(), true)).into());
        } else if self.creating.contains(&id) {
            return Err(format!("the scoped service `{}` depends on itself", type_name::<T>()).into());
        }
        self.creating.push(id);
        let creation: BoxFuture<'_, _> = Box::pin(T::create(self));
        let service = creation.await;
        self.creating.pop();
        let service = Arc::new(service?);
        self.created.push(service.clone());
        Ok(Scoped(service))
    }

    pub(super) fn existing<T: ScopedService>(&self) -> Option<Scoped<T>> {
        let mut services = self.created.iter().map(|service| service.clone() as Arc<dyn Any + Send + Sync>);
        services.find_map(|service| service.downcast().ok()).map(Scoped)
    }

    pub(crate) fn needs_disposal(&self) -> bool {
        !self.created.is_empty()
    }

    /// Disposes of every service, newest first, and returns the first error.
    pub(crate) async fn dispose(self, limit: Duration) -> Result<(), BoxError> {
        let mut result = Ok(());
        for service in self.created.iter().rev() {
            let disposal = AssertUnwindSafe(AnyScoped::dispose(&**service, &self)).catch_unwind();
            result = result.and(match tokio::time::timeout(limit, disposal).await {
                Ok(Ok(disposed)) => disposed,
                Ok(Err(panic)) => Err(panic_error(panic)),
                Err(_) => Err(format!("disposal took longer than {limit:?}").into()),
            });
        }
        result
    }
}

impl std::fmt::Debug for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scope").field("delivery", &self.delivery).finish_non_exhaustive()
    }
}
