//! Checks the declarations under one name, and joins them into a [`Processor`].

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use opentelemetry::metrics::Meter;
use relayer_migrations::Location;

use super::{Declaration, Order, Processor};
use crate::boundary::{Runner, Services};
use crate::context::{Context, Registration, open_all};
use crate::error::Problems;
use crate::message::Limits;
use crate::outbox::Sending;
use crate::telemetry::{ConsumerMetrics, METER};

/// What a builder has collected for its consumers.
#[derive(Default)]
pub(crate) struct Supplies {
    pub(crate) contexts: Vec<Registration>,
    /// A running app's context, which is open already.
    pub(crate) lent: Option<Arc<Context>>,
    pub(crate) services: Services,
    pub(crate) limits: Limits,
    /// The CloudEvents `source`.
    pub(crate) source: Option<String>,
    pub(crate) meter: Option<Meter>,
    pub(crate) migrate: bool,
}

/// What all consumers of one app are checked against and built with.
pub(crate) struct Assembly {
    pub(crate) registrations: Vec<Registration>,
    /// Those that could be opened.
    pub(crate) contexts: Vec<Arc<Context>>,
    pub(crate) sending: Arc<Sending>,
    pub(crate) meter: Meter,
    services: Arc<Services>,
    migrate: bool,
}

impl Supplies {
    /// Checks that `declarations` have their contexts, and opens them.
    pub(crate) async fn open(
        self,
        declarations: &[Declaration],
        network_timeout: Duration,
        problems: &mut Problems,
    ) -> Assembly {
        let Self { contexts: registrations, lent, services, limits, source, meter, migrate } = self;
        problems.note("limits", limits.validate());
        services.problems().for_each(|problem| problems.add(problem));
        let known: Vec<_> = registrations.iter().map(|one| one.id).chain(lent.iter().map(|one| one.id)).collect();
        for declaration in declarations.iter().filter(|declaration| !known.contains(&declaration.context)) {
            problems.add(format!("{}: {}", declaration.subject(), declaration.context.unregistered()));
        }

        let sending = Arc::new(Sending { limits, source, ..Sending::default() });
        let mut contexts = Vec::from_iter(lent);
        contexts.extend(open_all(&registrations, &sending, migrate, network_timeout, problems).await);
        let meter = meter.unwrap_or_else(|| opentelemetry::global::meter(METER));
        Assembly { registrations, contexts, sending, meter, services: Arc::new(services), migrate }
    }
}

impl Assembly {
    /// `handlers` all have the same name. A context that is missing has been reported already.
    pub(crate) async fn processor(
        &self,
        handlers: Vec<Declaration>,
        system: &'static str,
        problems: &mut Problems,
    ) -> Option<Processor> {
        let first = handlers.first()?;
        let subject = first.subject();
        for problem in self.check(first, &handlers) {
            problems.add(format!("{subject}: {problem}"));
        }
        let context = self.contexts.iter().find(|context| context.id == first.context)?.clone();
        let own_inbox = problems.note(&subject, own_inbox(first, &context))?;
        if let Some(location) = &own_inbox {
            problems.note(&subject, context.add_inbox(location, self.migrate).await)?;
        }

        let (name, settings) = (first.name.clone(), first.settings.clone());
        let runner = Runner {
            consumer: name.clone(),
            context,
            services: self.services.clone(),
            has_inbox: settings.inbox,
            own_inbox,
            timeout: settings.timeout,
            within_share: settings.concurrency.is_none(),
            typed: first.typed,
            plan: Default::default(),
        };
        let endpoints: Vec<_> = handlers.into_iter().map(|handler| handler.endpoint).collect();
        let places = endpoints.iter().enumerate();
        let by_type = places.flat_map(|(place, endpoint)| endpoint.message.names().map(move |name| (name, place)));
        let metrics = ConsumerMetrics::new(&self.meter, &name, system);
        Some(Processor { runner, settings, by_type: by_type.collect(), endpoints, metrics, system })
    }

    fn check(&self, first: &Declaration, handlers: &[Declaration]) -> Vec<String> {
        let settings = &first.settings;
        let mut problems = Vec::from_iter(self.sending.limits.check_name(&first.name).err());
        let zeroes = [
            ("`retry(attempts)`", settings.retry.attempts == 0),
            ("`timeout`", settings.timeout.is_zero()),
            ("`concurrency`", settings.concurrency == Some(0)),
        ];
        let zeroes = zeroes.into_iter().filter(|(_, is_zero)| *is_zero);
        problems.extend(zeroes.map(|(setting, _)| format!("{setting} is zero, so nothing could run: make it larger")));
        if settings.concurrency > Some(u16::MAX.into()) {
            problems.push("`concurrency` must be at most 65,535".into());
        }

        let mut types = HashMap::new();
        let mut sources = HashSet::new();
        for Declaration { context, settings: own, endpoint, .. } in handlers {
            let mut differences = settings.differences(own);
            differences.extend((*context != first.context).then_some("context"));
            if !differences.is_empty() {
                problems.push(format!(
                    "`{}` and `{}` differ on `{}`: make them agree, or give each its own name",
                    first.endpoint.handler,
                    endpoint.handler,
                    differences.join("`, `")
                ));
            }
            for name in endpoint.message.names() {
                problems.extend(self.sending.limits.check_name(name).err());
                if let Some(other) = types.insert(name, endpoint.handler) {
                    problems.push(format!(
                        "it takes `{name}` twice, in `{other}` and in `{}`: keep one, or give each its own name",
                        endpoint.handler
                    ));
                }
            }
            let repeated = endpoint.sources.iter().filter(|source| !sources.insert(*source));
            problems.extend(repeated.map(|source| format!("it reads the source {source:?} twice: keep one")));
            if own.order != Order::Any && !endpoint.message.keyed {
                let name = endpoint.message.name;
                problems.push(format!("it is `ordered`, and `{name}` has no key: put `#[message(key)]` on a field"));
            }
            problems.extend(self.services.missing(&endpoint.chain.all_needs));
        }
        problems
    }
}

fn own_inbox(declaration: &Declaration, context: &Context) -> Result<Option<Location>, String> {
    let (schema, prefix) = (declaration.settings.inbox_schema.as_deref(), declaration.settings.inbox_prefix.as_deref());
    if schema.is_none() && prefix.is_none() {
        return Ok(None);
    } else if context.id.has_outbox {
        let name = context.id.name;
        return Err(format!("`{name}` has an outbox, so its options place the inbox: set them with `.context_with`"));
    }
    let usual = &context.current().location;
    let location = Location::new(schema.unwrap_or(usual.schema()), prefix.unwrap_or(usual.prefix()));
    location.map(Some).map_err(|error| error.to_string())
}
