use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;

use crate::error::BoxError;
use crate::text::describe;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Which background tasks are failing now, and why.
#[derive(Default)]
pub(crate) struct Vitals {
    failing: Mutex<BTreeMap<String, Failing>>,
}

struct Failing {
    error: String,
    next_pause: Duration,
}

impl Vitals {
    /// Runs one step of a background task, which its caller repeats. After an error or a panic it
    /// records the cause and returns how long to pause.
    pub(crate) async fn supervise<T, E: Into<BoxError>>(
        &self,
        task: &str,
        step: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Duration> {
        match AssertUnwindSafe(step).catch_unwind().await {
            Ok(Ok(value)) => {
                self.recovered(task);
                Ok(value)
            }
            Ok(Err(error)) => Err(self.failed(task, describe(&*error.into()))),
            Err(_) => Err(self.failed(task, "it panicked".to_owned())),
        }
    }

    /// Logs when the cause changes, so that an outage is not a flood.
    pub(crate) fn failed(&self, task: &str, error: String) -> Duration {
        let mut failing = self.failing.lock();
        let entry = failing.entry(task.to_owned()).or_insert(Failing { error: String::new(), next_pause: FIRST_PAUSE });
        if entry.error != error {
            tracing::warn!(task, error, "failing, and will keep trying");
            entry.error = error;
        }
        let pause = entry.next_pause;
        entry.next_pause = (pause * 2).min(LONGEST_PAUSE);
        pause
    }

    pub(crate) fn recovered(&self, task: &str) {
        if self.failing.lock().remove(task).is_some() {
            tracing::info!(task, "recovered");
        }
    }

    pub(crate) fn problems(&self) -> Vec<String> {
        self.failing.lock().iter().map(|(task, failing)| format!("{task}: {}", failing.error)).collect()
    }

    /// Names a task that can end while it is failing.
    pub(crate) fn task(&self, name: String) -> Task<'_> {
        Task { vitals: self, name }
    }

    pub(crate) fn clear(&self) {
        self.failing.lock().clear();
    }
}

/// A task's name. Its failure is forgotten when this is dropped.
pub(crate) struct Task<'a> {
    vitals: &'a Vitals,
    name: String,
}

impl std::ops::Deref for Task<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.name
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        self.vitals.failing.lock().remove(&self.name);
    }
}
