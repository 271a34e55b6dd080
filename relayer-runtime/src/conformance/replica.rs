//! An app on a runtime of its own, so that it can be killed and suspended like a process.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::workload::Script;
use crate::{Error, Relayer, RelayerBuilder};

/// Dropping it kills it: its tasks end wherever they are.
pub(super) struct Replica {
    pub(super) app: Relayer,
    pub(super) script: Arc<Script>,
    runtime: Handle,
    stop: CancellationToken,
    running: Option<JoinHandle<Result<(), Error>>>,
    /// The runtime lasts until it is closed and `running` has ended.
    alive: TaskTracker,
}

impl Replica {
    /// Composes the app, and so subscribes, without running it.
    pub(super) async fn build(script: Script, compose: impl FnOnce() -> RelayerBuilder) -> Self {
        let owned = Builder::new_current_thread().enable_all().build().expect("a runtime");
        let (runtime, alive) = (owned.handle().clone(), TaskTracker::new());
        let ended = alive.clone();
        thread::spawn(move || owned.block_on(ended.wait()));

        let script = Arc::new(script);
        let builder = {
            let _inside = runtime.enter();
            compose().state(script.clone())
        };
        let app = runtime.spawn(builder.build()).await.expect("no panic").expect("the app builds");
        Self { app, script, runtime, stop: CancellationToken::new(), running: None, alive }
    }

    pub(super) fn run(mut self) -> Self {
        let (app, stop) = (self.app.clone(), self.stop.clone());
        self.running = Some(self.alive.spawn_on(async move { app.run_until(stop.cancelled()).await }, &self.runtime));
        self
    }

    /// Runs a call on the replica's runtime, where its connections live.
    pub(super) async fn call<T: Send + 'static, Call: Future<Output = T> + Send + 'static>(
        &self,
        call: impl FnOnce(Relayer) -> Call,
    ) -> T {
        self.runtime.spawn(call(self.app.clone())).await.expect("no panic")
    }

    /// Freezes all its tasks for a while, and returns once they are frozen.
    pub(super) async fn suspend(&self, duration: Duration) {
        let (frozen, is_frozen) = oneshot::channel();
        self.runtime.spawn(async move {
            let _ = frozen.send(());
            thread::sleep(duration);
        });
        is_frozen.await.expect("the replica is alive");
    }

    /// Asks for a graceful shutdown.
    pub(super) fn signal(&self) {
        self.stop.cancel();
    }

    /// Shuts down gracefully.
    pub(super) async fn stop(mut self) {
        self.signal();
        self.running.take().expect("it runs").await.expect("no panic").expect("a clean shutdown");
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.running.iter().for_each(JoinHandle::abort);
        self.alive.close();
    }
}
