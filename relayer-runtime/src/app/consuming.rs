//! Joins each consumer's feeds to its workers.

use std::sync::Arc;

use super::{App, Subscriber};
use crate::intake::{BrokerReader, Feed, Held, Ledger, RowReader};
use crate::lifecycle::TaskGroup;
use crate::message::Envelope;
use crate::worker::{Crew, Gate};

impl App {
    pub(super) fn start_consumers(self: &Arc<Self>, consuming: &TaskGroup, acknowledging: &TaskGroup) {
        let (gate, vitals) = (Gate::default(), &self.watching.vitals);
        for (place, Subscriber { processor, subscriptions }) in self.consumers.iter().enumerate() {
            let (name, context) = (processor.name(), &processor.runner.context);
            let concurrency = processor.settings.concurrency.unwrap_or(context.database.default_concurrency());
            let crew = Crew::new(processor.clone(), concurrency, consuming.clone(), gate.clone(), vitals.clone());
            let ledger = || Ledger::new(self.tuning.capacity(concurrency, self.tuning.prefetch));
            let home = &context.home;

            for (transport, subscription) in subscriptions {
                let named = &self.routes.transports[*transport];
                if named.is_queue_in(home) {
                    continue;
                }
                let processor = processor.clone();
                let complete = Box::new(move |envelope, source: Option<&str>| processor.complete(envelope, source));
                let broker = BrokerReader::new(named.transport.clone(), subscription.clone(), home.clone(), complete);
                let task = format!("{} `{}`", broker_task(name), named.name);
                let feed = Feed::start(task, broker, ledger(), vitals.clone(), acknowledging);
                let (crew, stop) = (crew.clone(), consuming.stop.clone());
                consuming.spawn(async move {
                    feed.read(&stop, |deliveries| deliveries.into_iter().for_each(|one| crew.accept(one))).await;
                    feed.end_deliveries(stop).await;
                    crew.release_waiting();
                });
            }

            let watch = home.watch(name, &self.watching);
            let rows = RowReader::new(home.clone(), name, self.tuning.lease, processor.settings.order, watch);
            let feed = Feed::start(format!("consumer `{name}`"), rows, ledger(), vitals.clone(), acknowledging);
            let (app, stop) = (self.clone(), consuming.stop.clone());
            consuming.spawn(async move {
                let accept = |row| crew.accept(app.with_source(&app.consumers[place], row));
                feed.read(&stop, |rows| rows.into_iter().for_each(accept)).await;
                crew.release_waiting();
            });
        }
    }

    /// A replica that did not have a source yet may have stored its messages, under a type that nobody takes.
    fn with_source(&self, Subscriber { processor, subscriptions }: &Subscriber, row: Held) -> Held {
        if processor.takes(&row.envelope.message_type) {
            return row;
        }
        let source = subscriptions.iter().find_map(|(transport, subscription)| {
            self.routes.transports[*transport].transport.source_of(subscription, &row.envelope)
        });
        let Some(source) = source else { return row };
        let untyped = Envelope { message_type: String::new(), ..Arc::unwrap_or_clone(row.envelope) };
        Held { envelope: Arc::new(processor.complete(untyped, Some(&source))), ..row }
    }
}

/// How the name of every task starts that reads from a broker for this consumer.
pub(super) fn broker_task(consumer: &str) -> String {
    format!("consumer `{consumer}` on")
}
