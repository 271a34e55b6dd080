use std::time::Duration;

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// A group of background tasks that shuts down together, in three steps.
#[derive(Clone)]
pub(crate) struct TaskGroup {
    /// Take no new work.
    pub(crate) stop: CancellationToken,
    /// Roll back what is still running.
    pub(crate) abort: CancellationToken,
    /// Drops the tasks where they stand.
    tear_down: CancellationToken,
    tasks: TaskTracker,
}

impl TaskGroup {
    /// Cancelling `app` ends every task at once.
    pub(crate) fn new(app: &CancellationToken) -> Self {
        let tear_down = app.child_token();
        let abort = tear_down.child_token();
        Self { stop: abort.child_token(), abort, tear_down, tasks: TaskTracker::new() }
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.tear_down.clone().run_until_cancelled_owned(task));
    }

    /// Gives the tasks `patience` to finish, and then `grace` to roll back.
    pub(crate) async fn shut_down(&self, patience: Duration, grace: Duration) {
        self.tasks.close();
        for (step, limit) in [(&self.stop, patience), (&self.abort, grace), (&self.tear_down, Duration::MAX)] {
            step.cancel();
            let _ = timeout(limit, self.tasks.wait()).await;
        }
    }
}
