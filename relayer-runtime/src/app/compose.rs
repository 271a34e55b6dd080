//! Turns a builder into an app, or into the list of all that is wrong with it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{App, Relayer, RelayerBuilder, Subscriber, routing, subscribing};
use crate::admin::Admin;
use crate::error::{Error, Problems};
use crate::pipeline::{Assembly, Declaration, Declared};
use crate::store::Watching;

impl RelayerBuilder {
    /// Checks the wiring, the servers and the tables, and creates the subscriptions.
    ///
    /// From here on, messages are kept for the app's consumers. They are handled once it
    /// [runs](Relayer::run).
    pub async fn build(self) -> Result<Relayer, Error> {
        let app = self.compose().await?;
        let mut problems = Problems::default();
        subscribing::subscribe_all(&app.0.routes, &app.0.consumers, &mut problems).await;
        problems.check().map(|()| app)
    }

    /// All of `build` but the subscriptions, which wrong wiring must not leave behind.
    pub(crate) async fn compose(mut self) -> Result<Relayer, Error> {
        let mut problems = Problems::default();
        self.consult_catalogue(&mut problems);
        self.check_registrations(&mut problems);
        let tuning = self.tuning;
        let assembly = self.supplies.open(&self.declarations, tuning.network_timeout, &mut problems).await;

        let watching = Watching { poll_interval: tuning.poll_interval, vitals: Arc::default() };
        let routes = self.transports.into_routes(&assembly, &self.declarations, &watching, &mut problems);
        let routes = Arc::new(routes);
        subscribing::connect_all(&routes, tuning.network_timeout, &mut problems).await;

        let mut by_name: BTreeMap<String, Vec<Declaration>> = BTreeMap::new();
        self.declarations.into_iter().for_each(|one| by_name.entry(one.name.clone()).or_default().push(one));
        let mut consumers = Vec::new();
        for handlers in by_name.into_values() {
            let subscriptions = routing::subscriptions(&handlers, &routes, &tuning, &mut problems);
            let first_transport = subscriptions.first().and_then(|(place, _)| routes.transports.get(*place));
            let system = first_transport.map_or("", |named| named.transport.system());
            let processor = assembly.processor(handlers, system, &mut problems).await;
            consumers.extend(processor.map(|processor| Subscriber { processor: Arc::new(processor), subscriptions }));
        }
        problems.check()?;

        let Assembly { contexts, sending, meter, .. } = assembly;
        sending.routes.get_or_init(|| routes.clone());
        let admins = contexts.iter().map(|context| Admin::new(context.clone())).collect();
        let (phase, sampler) = Default::default();
        let app = Arc::new(App { contexts, admins, consumers, routes, tuning, meter, watching, phase, sampler });
        app.observe_backlog();
        Ok(Relayer(app))
    }

    fn consult_catalogue(&mut self, problems: &mut Problems) {
        let catalogue = Declared::all();
        if self.all_consumers && catalogue.is_empty() {
            problems.add(
                "`.all_consumers()` found no `#[consumer]`: if they are in a library crate, write \
                 `use that_crate as _;` in the binary, or register them with `.consumer::<name>()`",
            );
        }
        let unregistered = catalogue.iter().filter(|declared| !self.registered.contains(declared.path));
        let paths: Vec<_> = unregistered.clone().map(|declared| declared.path).collect();
        if self.all_consumers {
            tracing::info!(consumers = ?paths, "registering all consumers");
            self.declarations.extend(unregistered.map(|declared| (declared.pipeline)().finish()));
        } else if !paths.is_empty() {
            tracing::warn!(consumers = ?paths, "declared but not registered, so they will get no messages");
        }
    }

    fn check_registrations(&self, problems: &mut Problems) {
        self.tuning.problems().for_each(|problem| problems.add(problem));
        if self.supplies.contexts.is_empty() && self.declarations.is_empty() {
            problems.add("no context is registered: add `.context::<YourDb>(pool)`");
        }
        let is_reference = |source: &String| !source.is_empty() && source.chars().all(|c| c.is_ascii_graphic());
        if let Some(source) = self.supplies.source.as_ref().filter(|source| !is_reference(source)) {
            problems.add(format!("the source {source:?} is not a URI reference: write one such as `/shop/billing`"));
        }
    }
}
