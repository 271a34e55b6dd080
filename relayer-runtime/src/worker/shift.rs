use std::sync::Arc;
use std::time::{Duration, Instant};

use super::crashes::{self, Pass, Suspicion};
use super::{Crew, Job};
use crate::boundary::{Faults, Outcome, Session};
use crate::pipeline::Prepared;
use crate::store::Database;
use crate::text::describe;

/// How long an idle worker keeps its connection.
const LINGER: Duration = Duration::from_millis(20);

/// One worker, from its first job until there are no more.
pub(super) struct Shift {
    crew: Arc<Crew>,
    session: Option<Session>,
    connected_at: Instant,
    is_over: bool,
}

struct Started {
    job: Job,
    prepared: Prepared,
    pass: Pass,
}

impl Shift {
    pub(super) fn new(crew: Arc<Crew>) -> Self {
        Self { crew, session: None, connected_at: Instant::now(), is_over: false }
    }

    pub(super) async fn work(mut self, first: Job) {
        let mut next = Some(first);
        while let Some(job) = next {
            let mut started = self.start(job).await;
            while let Some(current) = started {
                started = self.run(current).await;
            }
            let database = self.crew.database();
            self.session.take_if(|_| !database.may_keep(self.connected_at));
            let lingers = self.session.is_some() && !database.is_contended();
            next = self.crew.roster.next_within(if lingers { LINGER } else { Duration::ZERO }).await;
        }
        self.is_over = true;
    }

    async fn start(&mut self, job: Job) -> Option<Started> {
        let crew = &self.crew;
        let pass = match crew.gate.try_together().filter(|_| job.suspicion != Suspicion::Suspect) {
            Some(pass) => pass,
            None => {
                // Whoever has the gate may need this connection.
                self.session = None;
                crew.tasks.stop.run_until_cancelled(crew.gate.enter(job.suspicion)).await?
            }
        };
        if let (Suspicion::Suspect, Some(row)) = (job.suspicion, job.ticket.handle.row())
            && let Err(error) = crew.processor.runner.context.home.presume_crash(row).await
        {
            crew.wait_out(job, pass, &error).await;
            return None;
        }
        crew.prepare(job, pass)
    }

    /// Runs one attempt. Returns the next job if the commit has opened its transaction too.
    async fn run(&mut self, Started { job, prepared, pass }: Started) -> Option<Started> {
        let crew = &self.crew;
        let session = match self.session.take() {
            Some(session) => session,
            None => match crew.tasks.stop.run_until_cancelled(crew.processor.runner.connect()).await {
                Some(Ok(session)) if !job.ticket.is_stale() => {
                    self.connected_at = Instant::now();
                    session
                }
                Some(Err(error)) => {
                    crew.wait_out(job, pass, &error).await;
                    return None;
                }
                _ => {
                    crew.let_go(job, pass);
                    return None;
                }
            },
        };

        let mut chained = None;
        let connected_at = self.connected_at;
        let chain = || {
            let pass = crew.gate.try_together().filter(|_| crew.database().may_keep(connected_at))?;
            chained = crew.prepare(crew.roster.next_unsuspected()?, pass);
            chained.as_ref().map(|next| next.prepared.delivery.id())
        };
        let (session, ended) =
            crew.processor.attempt(session, prepared, Faults::default(), &crew.tasks.abort, chain).await;
        if let Outcome::Unavailable(error) = &ended.outcome {
            drop(session);
            crew.wait_out(job, pass, error).await;
        } else {
            self.session = session;
            crew.vitals.recovered(&crew.task);
            crew.conclude(job, pass, ended);
        }
        chained
    }
}

impl Drop for Shift {
    fn drop(&mut self) {
        self.session = None;
        // A job that came meanwhile gets a new worker, unless the app or its runtime is going away.
        if let Some(job) = self.crew.roster.sign_off().filter(|_| self.is_over || std::thread::panicking()) {
            self.crew.resume(job);
        }
    }
}

impl Crew {
    fn database(&self) -> &Database {
        &self.processor.runner.context.database
    }

    /// Decodes a job, or ends it if it cannot run.
    fn prepare(self: &Arc<Self>, mut job: Job, pass: Pass) -> Option<Started> {
        if self.tasks.stop.is_cancelled() || job.ticket.is_stale() {
            self.let_go(job, pass);
            return None;
        }
        let prepared = match job.suspicion {
            Suspicion::Guilty => Err(crashes::failure()),
            _ => self.processor.prepare(&job.envelope, &mut job.progress),
        };
        match prepared {
            Ok(prepared) => return Some(Started { job, prepared, pass }),
            Err(failure) => self.decide(job, pass, Outcome::Failed(failure)),
        }
        None
    }

    /// Holds a job, and with it this worker, while the database is away. No attempt is spent.
    async fn wait_out(self: &Arc<Self>, job: Job, pass: Pass, error: &sqlx::Error) {
        let pause = self.vitals.failed(&self.task, describe(error));
        self.tasks.stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        match pass {
            Pass::Together { .. } => self.resume(job),
            Pass::Alone { .. } => self.let_go(job, pass),
        }
    }
}
