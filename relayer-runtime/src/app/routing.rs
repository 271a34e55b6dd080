//! Which transport carries each message type, and what each consumer subscribes to.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Tuning;
use super::builder::Transports;
use crate::context::{Context, Registration};
use crate::error::Problems;
use crate::intake::Queue;
use crate::outbox::{NamedTransport, QUEUE, Routes};
use crate::pipeline::{Assembly, Declaration, Order};
use crate::store::Watching;
use crate::telemetry::DispatchMetrics;
use crate::transport::Subscription;

impl Transports {
    pub(super) fn into_routes(
        self,
        Assembly { registrations, contexts, meter, .. }: &Assembly,
        declarations: &[Declaration],
        watching: &Watching,
        problems: &mut Problems,
    ) -> Routes {
        if self.defaults.len() > 1 {
            problems.add("`.transport` is called twice: keep one, and add others with `.named_transport`");
        }
        let chosen_by_consumers = declarations.iter().filter_map(|one| one.settings.transport.as_ref());
        let rerouted_to = self.reroutes.iter().map(|(_, new)| new);
        let mut chosen = self.routes.iter().map(|(_, name)| name).chain(chosen_by_consumers).chain(rerouted_to);
        let needs_queue = self.defaults.is_empty() || chosen.any(|name| name == QUEUE);
        // An app that has moved to a broker keeps the queue if it can, for the rows that were sent for it.
        let context = self.queue(registrations, contexts).or_else(|why| if needs_queue { Err(why) } else { Ok(None) });
        let context = problems.note("the built-in queue", context).flatten();
        let direct = context.map(|context| DispatchMetrics::new(meter, context.id.name, QUEUE));
        let queue = context.map(|context| context.home.clone()).map(|store| NamedTransport {
            name: QUEUE.to_owned(),
            transport: Arc::new(Queue { store: store.clone(), watching: watching.clone() }),
            queue: Some(store),
        });

        // With no route to it, a named transport still takes the rows that were once sent for it.
        let is_split = !self.named.is_empty();
        let broker = |(name, transport)| NamedTransport { name, transport, queue: None };
        let default = self.defaults.into_iter().take(1).map(|transport| (transport.system().to_owned(), transport));
        let transports: Vec<_> = default.map(broker).chain(queue).chain(self.named.into_iter().map(broker)).collect();
        let droppable = self.droppable.iter().flat_map(|kind| kind.names()).collect();
        let mut routes =
            Routes { transports, by_type: HashMap::new(), droppable, successors: HashMap::new(), is_split, direct };
        for (place, named) in routes.transports.iter().enumerate() {
            if routes.find(&named.name) != Some(place) {
                problems.add(format!("the name `{}` is taken by another transport: choose a new one", named.name));
            }
        }
        for (kind, name) in &self.routes {
            let subject = format!("the route of `{}`", kind.name);
            let Some(place) = find(&routes, name, &subject, problems) else { continue };
            if kind.names().filter_map(|name| routes.by_type.insert(name, place)).any(|earlier| earlier != place) {
                problems.add(format!("{subject}: it is given twice: keep one `.route` call"));
            }
        }
        for (old, new) in self.reroutes {
            let place = find(&routes, &new, &format!("the reroute of `{old}`"), problems);
            routes.successors.extend(place.map(|place| (old, place)));
        }
        routes.is_split |= routes.by_type.values().any(|place| *place != 0);
        routes
    }

    /// `None` if its context could not be opened, which is reported elsewhere.
    fn queue<'a>(
        &self,
        registered: &[Registration],
        opened: &'a [Arc<Context>],
    ) -> Result<Option<&'a Arc<Context>>, String> {
        match self.queue_in {
            Some(id) if !registered.iter().any(|context| context.id == id) => Err(id.unregistered()),
            Some(id) => Ok(opened.iter().find(|context| context.id == id)),
            None if opened.windows(2).all(|pair| Arc::ptr_eq(&pair[0].home, &pair[1].home)) => Ok(opened.first()),
            None => Err(format!("it lives in one context: name it, as in `.queue_in::<{}>()`", opened[0].id.name)),
        }
    }
}

fn find(routes: &Routes, name: &str, subject: &str, problems: &mut Problems) -> Option<usize> {
    let place = routes.find(name);
    // A queue that is missing has been reported already.
    if place.is_none() && name != QUEUE {
        problems.add(format!("{subject}: there is no transport {name:?}: add `.named_transport({name:?}, …)`"));
    }
    place
}

/// What the handlers of one name read, by the place of each transport in `routes`.
pub(super) fn subscriptions(
    handlers: &[Declaration],
    routes: &Routes,
    tuning: &Tuning,
    problems: &mut Problems,
) -> Vec<(usize, Subscription)> {
    let mut by_transport = BTreeMap::new();
    for handler @ Declaration { name, settings, endpoint, .. } in handlers {
        let subject = handler.subject();
        let place = match &settings.transport {
            Some(transport) => find(routes, transport, &subject, problems),
            None => Some(routes.index_of(endpoint.message.name)),
        };
        let Some(place) = place else { continue };
        let subscription = by_transport.entry(place).or_insert_with(|| Subscription {
            ordered: settings.order != Order::Any,
            prefetch: tuning.prefetch.max(settings.concurrency.unwrap_or(0)),
            prefetch_bytes: tuning.prefetch_bytes,
            lease: tuning.lease,
            ..Subscription::new(name, Vec::new())
        });
        subscription.message_types.extend(endpoint.message.names().map(String::from));
        subscription.sources.extend(endpoint.sources.iter().cloned());
        subscription.own_identity |= endpoint.identity.is_some();
        if settings.order != Order::Any && by_transport.len() > 1 {
            problems.add(format!("{subject}: no order holds across transports: route all its types to one"));
        }
    }
    by_transport.into_iter().collect()
}
