//! Joins each consumer's feeds to its workers.

use std::sync::Arc;

use super::{App, Subscriber};
use crate::intake::{BrokerReader, Feed, Ledger, RowReader};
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
                    feed.read(&stop, |deliveries| crew.accept(deliveries)).await;
                    feed.end_deliveries(stop).await;
                    crew.release_waiting();
                });
            }

            let watch = home.watch(name, &self.watching);
            let rows = RowReader::new(home.clone(), name, self.tuning.lease, processor.settings.order, watch);
            let app = self.clone();
            let rows = rows.mending(move |envelope| app.with_source(&app.consumers[place], envelope));
            let feed = Feed::start(format!("consumer `{name}`"), rows, ledger(), vitals.clone(), acknowledging);
            let stop = consuming.stop.clone();
            consuming.spawn(async move {
                feed.read(&stop, |rows| crew.accept(rows)).await;
                crew.release_waiting();
            });
        }
    }

    /// A replica that did not have a source yet may have stored its messages, under a type that nobody takes.
    fn with_source(&self, Subscriber { processor, subscriptions }: &Subscriber, stored: &Envelope) -> Option<Envelope> {
        if processor.takes(&stored.message_type) {
            return None;
        }
        let source = subscriptions.iter().find_map(|(transport, subscription)| {
            self.routes.transports[*transport].transport.source_of(subscription, stored)
        })?;
        Some(processor.complete(Envelope { message_type: String::new(), ..stored.clone() }, Some(&source)))
    }
}

/// How the name of every task starts that reads from a broker for this consumer.
pub(super) fn broker_task(consumer: &str) -> String {
    format!("consumer `{consumer}` on")
}
