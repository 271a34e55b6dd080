//! One process of the bank: the program that it runs, and the handle that the test has on it.

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{self, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use relayer_runtime::Relayer;
use serde::{Deserialize, Serialize};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, timeout};
use tracing_subscriber::EnvFilter;

use crate::bank;
use crate::teller::Teller;

/// Holds a [`Setup`] as JSON, and makes the program a replica.
pub const SETUP: &str = "RELAYER_CHAOS_REPLICA";
const RECOVERY_DEADLINE: Duration = Duration::from_secs(20);
const EXIT_DEADLINE: Duration = Duration::from_secs(30);
const SIGKILL: i32 = 9;
const SIGTERM: i32 = 15;

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub database_url: String,
    pub broker_url: Option<String>,
    pub receipts: PathBuf,
    pub log: PathBuf,
    pub seed: u64,
}

/// Runs until SIGTERM. When its input closes instead, it must first show that it is healthy.
pub async fn run(setup: &str) -> Result<()> {
    let setup: Setup = serde_json::from_str(setup)?;
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn".into());
    tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false).init();
    // The runtime survives a panic in its tasks, which would hide it.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("{panic}");
        process::exit(101);
    }));
    let (open_input, mut closed_input) = tokio::sync::mpsc::channel::<()>(1);
    std::thread::spawn(move || {
        let _ = io::stdin().read(&mut [0]);
        drop(open_input);
        std::thread::sleep(EXIT_DEADLINE);
        process::exit(1);
    });

    let app = loop {
        match bank::open(&setup.database_url, setup.broker_url.as_deref()).await {
            Ok(app) => break app,
            Err(error) => tracing::warn!("cannot start yet: {error}"),
        }
        sleep(Duration::from_millis(200)).await;
    };
    let teller = Teller { app: app.clone(), rng: Rng::with_seed(setup.seed), receipts: append_to(&setup.receipts)? };
    tokio::spawn(teller.work());
    tokio::select! {
        stopped = app.run() => Ok(stopped?),
        recovered = async { closed_input.recv().await; recovers(&app).await } => recovered,
    }
}

/// The other replicas would do the work of one that never got over a fault.
async fn recovers(app: &Relayer) -> Result<()> {
    let deadline = Instant::now() + RECOVERY_DEADLINE;
    loop {
        let health = app.health().await;
        if health.ready {
            return Ok(());
        }
        ensure!(Instant::now() < deadline, "still unhealthy after the faults: {:?}", health.problems);
        sleep(Duration::from_millis(100)).await;
    }
}

pub struct Replica {
    setup: Setup,
    child: Child,
}

impl Replica {
    pub fn start(setup: Setup) -> Result<Self> {
        Ok(Self { child: spawn(&setup)?, setup })
    }

    /// Sends a signal such as `STOP`.
    pub async fn signal(&mut self, name: &str) -> Result<()> {
        let status = self.child.try_wait()?;
        let pid = self.child.id().with_context(|| self.complaint(format!("ended by itself ({status:?})")))?;
        let sent = Command::new("sh").arg("-c").arg(format!("kill -s {name} {pid}")).status().await?;
        ensure!(sent.success(), "could not send {name} to the process {pid}");
        Ok(())
    }

    /// Ends the process with `KILL` or `TERM`, and starts another after `pause`.
    pub async fn replace(&mut self, signal: &str, pause: Duration) -> Result<()> {
        self.signal(signal).await?;
        // Waiting would close its input, which is another way to end it.
        let _input = self.child.stdin.take();
        // One that is still starting has no handler for SIGTERM yet.
        self.exits(|status| status.success() || matches!(status.signal(), Some(SIGKILL | SIGTERM))).await?;
        sleep(pause).await;
        self.setup.seed = Rng::with_seed(self.setup.seed).u64(..);
        self.child = spawn(&self.setup)?;
        Ok(())
    }

    /// Ends the process for good. An error if it is not healthy.
    pub async fn retire(&mut self) -> Result<()> {
        // Waiting closes its input first.
        self.exits(|status| status.success()).await
    }

    async fn exits(&mut self, is_fine: fn(ExitStatus) -> bool) -> Result<()> {
        let exited = timeout(EXIT_DEADLINE, self.child.wait()).await;
        let status = exited.with_context(|| self.complaint(format!("did not stop within {EXIT_DEADLINE:?}")))??;
        ensure!(is_fine(status), self.complaint(format!("ended badly ({status})")));
        Ok(())
    }

    fn complaint(&self, what: String) -> String {
        format!("a replica {what}: see {}", self.setup.log.display())
    }
}

fn spawn(setup: &Setup) -> Result<Child> {
    let log = append_to(&setup.log)?;
    let mut command = Command::new(env::current_exe()?);
    command.env(SETUP, serde_json::to_string(setup)?).stdin(Stdio::piped()).stdout(log.try_clone()?).stderr(log);
    // In a group of its own, even a suspended replica is hung up on when the test dies.
    Ok(command.process_group(0).kill_on_drop(true).spawn()?)
}

fn append_to(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(path)
}
