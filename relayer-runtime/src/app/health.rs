//! The health report, and the backlog gauges that share its sample.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use opentelemetry::KeyValue;
use opentelemetry::metrics::AsyncInstrument;
use parking_lot::Mutex;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::{App, Phase, Relayer};
use crate::admin::Backlog;
use crate::context::Context;
use crate::store::within;
use crate::text::describe;

/// However often probes come, the tables are counted at most this often.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// A probe must answer while the database does not.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const METRICS_INTERVAL: Duration = Duration::from_secs(5);

/// How an app is doing. With the feature `axum` it is a response: 200 when ready, or else 503.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Health {
    /// False only once `run` has ended. An outage is no reason for a restart.
    pub live: bool,
    /// The app is running, and nothing in it is failing.
    pub ready: bool,
    /// What is failing now, and why.
    pub problems: Vec<String>,
    /// The rows that wait in all contexts, without those that are scheduled for later.
    pub backlog: u64,
    /// The age of the oldest of them. It is `oldest_seconds` in JSON.
    #[serde(rename = "oldest_seconds", serialize_with = "crate::admin::seconds")]
    pub oldest: Option<Duration>,
}

#[cfg(feature = "axum")]
impl axum::response::IntoResponse for Health {
    fn into_response(self) -> axum::response::Response {
        use axum::http::StatusCode;
        (if self.ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, axum::Json(self)).into_response()
    }
}

#[derive(Default)]
pub(super) struct Sampler {
    latest: Mutex<Arc<Sample>>,
    /// Fires when the gauges are first collected. Until then they cost no query.
    is_collected: CancellationToken,
}

#[derive(Default)]
struct Sample {
    lanes: Vec<(&'static str, Backlog)>,
    is_whole: bool,
}

impl Relayer {
    /// The app's health now. The backlog is counted at most once a second, and when counting takes
    /// long, the last figure is given.
    pub async fn health(&self) -> Health {
        let (sample, unreachable) = tokio::join!(self.0.sample(), self.0.unreachable_databases());
        let phase = *self.0.phase.lock();
        let problems = [self.0.watching.vitals.problems(), unreachable].concat();
        Health {
            live: phase != Phase::Stopped,
            ready: phase == Phase::Running && problems.is_empty(),
            problems,
            backlog: sample.lanes.iter().map(|(_, lane)| lane.waiting).sum(),
            oldest: sample.lanes.iter().filter_map(|(_, lane)| lane.oldest).max(),
        }
    }
}

impl App {
    async fn unreachable_databases(&self) -> Vec<String> {
        let pings = self.contexts.iter().map(|context| async {
            let ping = within(PROBE_TIMEOUT, context.database.fetch(sqlx::query("select"))).await;
            Some(format!("context `{}`: {}", context.id.name, describe(&ping.err()?)))
        });
        join_all(pings).await.into_iter().flatten().collect()
    }

    async fn sample(&self) -> Arc<Sample> {
        let owners = self.contexts.iter().zip(&self.admins).filter(|(one, _)| self.owner_of(one).id == one.id);
        let counts = owners.map(async |(context, admin)| {
            let lanes = tokio::time::timeout(PROBE_TIMEOUT, admin.recent_backlog(FRESH_FOR)).await;
            (context.id.name, lanes.ok().and_then(Result::ok))
        });
        let mut sample = Sample { is_whole: true, lanes: Vec::new() };
        for (name, lanes) in join_all(Vec::from_iter(counts)).await {
            sample.is_whole &= lanes.is_some();
            sample.lanes.extend(lanes.into_iter().flatten().map(|lane| (name, lane)));
        }
        let sample = Arc::new(sample);
        *self.sampler.latest.lock() = sample.clone();
        sample
    }

    /// Tables that several contexts share are counted once, under the first.
    fn owner_of<'a>(&'a self, context: &'a Context) -> &'a Context {
        self.contexts.iter().find(|owner| Arc::ptr_eq(&owner.home, &context.home)).map_or(context, |owner| owner)
    }

    pub(super) async fn sample_for_metrics(&self) {
        self.sampler.is_collected.cancelled().await;
        loop {
            self.sample().await;
            tokio::time::sleep(METRICS_INTERVAL).await;
        }
    }

    pub(super) fn observe_backlog(self: &Arc<Self>) {
        let rows = self.meter.u64_observable_gauge("relayer.backlog").with_unit("{message}");
        let rows = rows.with_description("Rows that wait for a consumer, or in the outbox");
        rows.with_callback(observer(Arc::downgrade(self), |lane| lane.waiting)).build();
        let age = self.meter.f64_observable_gauge("relayer.backlog.age").with_unit("s");
        let age = age.with_description("Age of the oldest waiting row");
        age.with_callback(observer(Arc::downgrade(self), |lane| lane.oldest.unwrap_or_default().as_secs_f64())).build();
    }
}

/// Reports this app's own consumers and outboxes, with a zero for each that has no rows.
fn observer<T: Default>(app: Weak<App>, value: fn(&Backlog) -> T) -> impl Fn(&dyn AsyncInstrument<T>) + Send + Sync {
    move |gauge| {
        let Some(app) = app.upgrade() else { return };
        app.sampler.is_collected.cancel();
        let sample = app.sampler.latest.lock().clone();
        if !sample.is_whole {
            return;
        }
        let outboxes = app.contexts.iter().filter(|context| context.id.has_outbox).map(|context| (context, None));
        let consumers = app.consumers.iter().map(|one| (&one.processor.runner.context, Some(one.processor.name())));
        for (context, consumer) in outboxes.chain(consumers) {
            let owner = app.owner_of(context);
            let mut lanes = sample.lanes.iter().filter(|(name, _)| *name == owner.id.name);
            let lane = lanes.find(|(_, lane)| lane.consumer.as_deref() == consumer);
            let mut attributes = vec![KeyValue::new("relayer.context", context.id.name)];
            attributes.extend(consumer.map(|name| KeyValue::new("relayer.consumer", name.to_owned())));
            gauge.observe(lane.map(|(_, lane)| value(lane)).unwrap_or_default(), &attributes);
        }
    }
}
