//! Starts the background tasks, and ends them in order.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::consuming::broker_task;
use super::{App, Phase, Relayer, Subscriber, subscribing};
use crate::cleanup::Cleanup;
use crate::dispatch::Dispatching;
use crate::error::Error;
use crate::lifecycle::TaskGroup;

/// Publishing is cheap beside an attempt, so a dispatcher holds more rows than a consumer.
const DISPATCH_PREFETCH_FACTOR: usize = 4;
const POLLS_BETWEEN_SUBSCRIPTION_CHECKS: u32 = 10;
const ALIVE_INTERVAL: Duration = Duration::from_secs(10);

/// Ends every task if the future of `run` is dropped.
struct Running<'a> {
    app: &'a App,
    tear_down: CancellationToken,
}

impl Relayer {
    /// Consumes, dispatches and cleans up until SIGINT or SIGTERM, and then stops gracefully.
    pub async fn run(&self) -> Result<(), Error> {
        self.run_until(Self::stop_signal()?).await
    }

    /// Ends at the first SIGINT or SIGTERM from now on. With it, a web server can stop first:
    /// `app.run_until(server.with_graceful_shutdown(Relayer::stop_signal()?))`.
    pub fn stop_signal() -> Result<impl Future<Output = ()> + Send + 'static, Error> {
        stop_signal().map_err(|error| Error::Refused(format!("cannot listen for signals: {error}")))
    }

    /// Like [`run`](Self::run), until `stop` ends.
    ///
    /// Intake stops first, and unstarted work is released. Running attempts get the
    /// [shutdown timeout](crate::Tuning::shutdown_timeout) to finish. Then acknowledgements are
    /// flushed, and Relayer's own connections close. Outages never make it return.
    pub async fn run_until(&self, stop: impl IntoFuture) -> Result<(), Error> {
        let app = &self.0;
        let running = Running::start(app)?;
        let [consuming, acknowledging, dispatching, deleting, chores] =
            [(); 5].map(|()| TaskGroup::new(&running.tear_down));
        app.start_dispatch(&dispatching, &deleting, &chores);
        app.start_consumers(&consuming, &acknowledging);
        app.start_chores(&chores);

        stop.await;
        consuming.stop.cancel();
        *app.phase.lock() = Phase::Stopping;
        tracing::info!("stopping");
        let (started, grace) = (Instant::now(), app.tuning.network_timeout);
        chores.shut_down(Default::default(), Default::default()).await;
        consuming.shut_down(app.tuning.shutdown_timeout, grace).await;
        let patience = app.tuning.shutdown_timeout.saturating_sub(started.elapsed()).clamp(grace / 10, grace);
        tokio::join!(acknowledging.shut_down(grace, Default::default()), async {
            dispatching.shut_down(patience, grace).await;
            deleting.shut_down(grace, Default::default()).await;
        });
        for context in &app.contexts {
            let _ = tokio::time::timeout(grace / 10, context.home.announced()).await;
            context.database.close().await;
        }
        Ok(())
    }
}

impl<'a> Running<'a> {
    fn start(app: &'a App) -> Result<Self, Error> {
        let mut phase = app.phase.lock();
        if matches!(*phase, Phase::Running | Phase::Stopping) {
            return Err(Error::Refused("this app is running already: call `run` once".into()));
        }
        *phase = Phase::Running;
        Ok(Self { app, tear_down: CancellationToken::new() })
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.tear_down.cancel();
        self.app.watching.vitals.clear();
        *self.app.phase.lock() = Phase::Stopped;
    }
}

impl App {
    fn start_dispatch(&self, tasks: &TaskGroup, settling: &TaskGroup, chores: &TaskGroup) {
        let messages = self.tuning.prefetch * DISPATCH_PREFETCH_FACTOR;
        let dispatching = Arc::new(Dispatching {
            routes: self.routes.clone(),
            capacity: self.tuning.capacity(messages.div_ceil(4), messages),
            watching: self.watching.clone(),
            meter: self.meter.clone(),
            tasks: tasks.clone(),
            settling: settling.clone(),
        });
        for context in self.contexts.iter().filter(|context| context.dispatch) {
            let (dispatching, name, mut outboxes) =
                (dispatching.clone(), context.id.name, context.outboxes.subscribe());
            // A reload adds outboxes.
            chores.spawn(async move {
                loop {
                    outboxes.borrow_and_update().iter().for_each(|outbox| dispatching.start(name, &outbox.store));
                    if outboxes.changed().await.is_err() {
                        return;
                    }
                }
            });
        }
    }

    fn start_chores(self: &Arc<Self>, chores: &TaskGroup) {
        let queue = self.routes.transports.iter().find_map(|named| named.queue.clone());
        for context in self.contexts.iter().filter(|context| context.cleanup) {
            let cleanup = Cleanup {
                context: context.clone(),
                all_contexts: self.contexts.clone(),
                queue: queue.clone(),
                only: None,
            };
            let app = self.clone();
            chores.spawn(async move { cleanup.run(app.tuning.cleanup_interval, &app.watching.vitals).await });
        }
        let app = self.clone();
        chores.spawn(async move { app.keep_recording_alive().await });
        let app = self.clone();
        chores.spawn(async move { app.sample_for_metrics().await });
        let app = self.clone();
        chores.spawn(async move {
            loop {
                tokio::time::sleep(app.tuning.poll_interval * POLLS_BETWEEN_SUBSCRIPTION_CHECKS).await;
                let check = subscribing::keep_subscribed(&app.routes, &app.consumers);
                let _ = app.watching.vitals.supervise("checking the subscriptions", check).await;
            }
        });
    }

    /// A broker keeps a consumer's repeats for as long as it is away, so cleanup must know when it is not.
    async fn keep_recording_alive(&self) {
        let vitals = &self.watching.vitals;
        loop {
            tokio::time::sleep(self.tuning.cleanup_interval.min(ALIVE_INTERVAL)).await;
            let problems = vitals.problems();
            for Subscriber { processor, subscriptions } in &self.consumers {
                let (name, home) = (processor.name(), &processor.runner.context.home);
                let has_broker = subscriptions.iter().any(|(place, _)| self.routes.transports[*place].queue.is_none());
                let is_cut_off = problems.iter().any(|problem| problem.starts_with(&broker_task(name)));
                if has_broker && !is_cut_off {
                    let task = format!("consumer `{name}`: recording that it runs");
                    let _ = vitals.supervise(&task, home.record_alive(name)).await;
                }
            }
        }
    }
}

/// Listens from the call on, so that an early signal is not missed.
#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
