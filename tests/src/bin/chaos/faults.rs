//! Carries out a schedule. Each fault mends what it broke before it ends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use relayer_servers::{Cut, Proxy};
use sqlx::{Connection, Executor, PgConnection};
use tokio::sync::Mutex;
use tokio::task::{JoinSet, block_in_place};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::bank::{self, BankDb, LEASE};
use crate::schedule::{Fault, Strike};
use crate::world::World;

/// Only the commit of an attempt or of a teller has this text.
const COMMIT: &str = "relayer_guard; commit";
/// Only a published message has this text, among all that a replica says to a broker.
const PUBLISH: &str = "\"cents\"";
/// How long a fault waits for its moment before it counts as missed.
const AMBUSH: Duration = Duration::from_secs(3);
/// A fault that misses this often, and never hits, is broken.
const MOST_MISSES: u64 = 8;

#[derive(Default)]
pub struct Score {
    pub hits: u64,
    pub misses: u64,
}

/// Returns once the last fault is over.
pub async fn inflict(world: &Arc<World>, schedule: Vec<Strike>) -> Result<BTreeMap<Fault, Score>> {
    rehearse_ambushes(world).await?;
    let started = Instant::now();
    let mut strikes = JoinSet::new();
    for strike in schedule {
        let world = world.clone();
        strikes.spawn(async move {
            sleep_until(started + strike.at).await;
            tracing::info!(?strike, "begins");
            let hit = strike.land(&world).await;
            tracing::info!(?strike, ?hit, "ends");
            (strike.fault, hit)
        });
    }
    let mut scores = BTreeMap::<Fault, Score>::new();
    while let Some(ended) = strikes.join_next().await {
        let (fault, hit) = ended?;
        let score = scores.entry(fault).or_default();
        *(if hit? { &mut score.hits } else { &mut score.misses }) += 1;
    }
    for (fault, score) in &scores {
        ensure!(score.hits > 0 || score.misses < MOST_MISSES, "the fault {fault:?} never hit anything");
    }
    Ok(scores)
}

/// A short run cannot tell bad luck from a text that the replicas no longer send.
async fn rehearse_ambushes(world: &World) -> Result<()> {
    let site = &world.sites[0];
    let to_broker = site.to_broker.as_ref().map(|proxy| (proxy, PUBLISH));
    for (proxy, text) in [(&site.to_database, COMMIT)].into_iter().chain(to_broker) {
        let mut misses = 0;
        while !ambush(Some(proxy), text, Cut::BeforeReply).await? {
            misses += 1;
            ensure!(misses < MOST_MISSES, "no replica sends {text:?}, so no connection can be cut there");
        }
    }
    Ok(())
}

impl Strike {
    /// Returns whether it hit. It misses when another fault has its target, or its moment never comes.
    async fn land(self, world: &World) -> Result<bool> {
        let site = &world.sites[self.replica];
        let (database, broker) = (Some(&site.to_database), site.to_broker.as_ref());
        // Some stalls end before any deadline, and some outlast the lease.
        let (stall, downtime) = (LEASE.mul_f64(2.0 * self.force), Duration::from_secs_f64(self.force));
        match self.fault {
            Fault::KillReplica => with(Some(&site.replica), async |it| hit(it.replace("KILL", downtime).await)).await,
            Fault::StopReplica => with(Some(&site.replica), async |it| hit(it.replace("TERM", downtime).await)).await,
            Fault::SuspendReplica => {
                with(Some(&site.replica), async |replica| {
                    replica.signal("STOP").await?;
                    sleep(stall).await;
                    hit(replica.signal("CONT").await)
                })
                .await
            }
            Fault::TerminateBackends => Ok(terminate_backends(world, 1 + (self.force * 8.0) as i32).await),
            Fault::CrashPostgres => {
                with(Some(&world.postgres), async |it| crash(|| it.crash(), downtime, || it.resume())).await
            }
            Fault::CrashBroker => {
                with(world.broker.as_ref(), async |it| crash(|| it.crash(), downtime, || it.resume())).await
            }
            Fault::CutDatabase => cut(database, Duration::ZERO).await,
            Fault::CutBroker => cut(broker, Duration::ZERO).await,
            Fault::StallDatabase => cut(database, stall).await,
            Fault::StallBroker => cut(broker, stall).await,
            Fault::CutBeforeCommit => ambush(database, COMMIT, Cut::BeforeRequest).await,
            Fault::CutCommitReply => ambush(database, COMMIT, Cut::BeforeReply).await,
            Fault::CutPublishReply => ambush(broker, PUBLISH, Cut::BeforeReply).await,
            Fault::StallCommitReply => {
                with(Some(&world.postgres), async |it| stall_commits(&it.url(), stall).await).await
            }
            Fault::SendDuplicates => Ok(matches!(timeout(AMBUSH, send_duplicates(world)).await, Ok(Ok(true)))),
        }
    }
}

async fn with<T>(target: Option<&Mutex<T>>, fault: impl AsyncFnOnce(&mut T) -> Result<bool>) -> Result<bool> {
    let Some(target) = target else { return Ok(false) };
    let Ok(mut target) = timeout(AMBUSH, target.lock()).await else { return Ok(false) };
    fault(&mut target).await
}

fn hit(done: Result<()>) -> Result<bool> {
    done.map(|()| true)
}

fn crash(
    end: impl Fn() -> std::io::Result<()>,
    downtime: Duration,
    resume: impl Fn() -> std::io::Result<()>,
) -> Result<bool> {
    block_in_place(|| {
        end()?;
        std::thread::sleep(downtime);
        resume()?;
        Ok(true)
    })
}

/// Closes all connections, after they have swallowed every byte for `silence`.
async fn cut(proxy: Option<&Mutex<Proxy>>, silence: Duration) -> Result<bool> {
    with(proxy, async |proxy| {
        if !silence.is_zero() {
            proxy.silence_all();
            sleep(silence).await;
        }
        Ok(proxy.cut_all())
    })
    .await
}

async fn ambush(proxy: Option<&Mutex<Proxy>>, text: &'static str, when: Cut) -> Result<bool> {
    with(proxy, async |proxy| {
        proxy.cut_at(text, when);
        let deadline = Instant::now() + AMBUSH;
        while proxy.is_armed() && Instant::now() < deadline {
            sleep(Duration::from_millis(10)).await;
        }
        Ok(!proxy.disarm())
    })
    .await
}

/// Prefers those in a transaction. It misses while the server is down.
async fn terminate_backends(world: &World, count: i32) -> bool {
    let terminate = sqlx::query_scalar(include_str!("sql/terminate.sql")).bind(count).fetch_all(&world.pool);
    matches!(timeout(AMBUSH, terminate).await, Ok(Ok(ended)) if ended.contains(&true))
}

/// A server that waits for a standby writes each commit, and holds back the reply.
async fn stall_commits(url: &str, stall: Duration) -> Result<bool> {
    let mut conn = PgConnection::connect(url).await?;
    conn.execute("alter system set synchronous_standby_names = 'absent'").await?;
    conn.execute("select pg_reload_conf()").await?;
    sleep(stall).await;
    let held = sqlx::query_scalar(include_str!("sql/held_commits.sql")).fetch_one(&mut conn).await?;
    conn.execute("alter system reset synchronous_standby_names").await?;
    conn.execute("select pg_reload_conf()").await?;
    Ok(held)
}

/// Places the latest transfers again under their ids, as a producer does that is unsure of them.
async fn send_duplicates(world: &World) -> Result<bool> {
    let mut tx = world.app.begin::<BankDb>().await?;
    let transfers = sqlx::query(include_str!("sql/recent.sql")).fetch_all(tx.conn()).await?;
    transfers.iter().try_for_each(|transfer| bank::place(&mut tx, transfer))?;
    tx.commit().await?;
    Ok(!transfers.is_empty())
}
