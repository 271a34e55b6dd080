//! The crash test: a bank on three replicas, under faults drawn from a seed. See `docs/crash-test.md`.

mod bank;
mod broker;
mod checker;
mod faults;
mod options;
mod replica;
mod schedule;
mod teller;
mod world;

use std::fs::File;
use std::path::Path;
use std::process::{self, ExitCode};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result};
use fastrand::Rng;

use crate::checker::Rule;
use crate::options::{Options, USAGE};
use crate::schedule::Strike;
use crate::world::World;

/// For starting, draining and checking, beyond the time of the faults.
const OVERTIME: Duration = Duration::from_secs(600);
const NO_VERDICT: u8 = 2;

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let outcome = match env::var(replica::SETUP) {
        Ok(setup) => replica::run(&setup).await.map(|()| true),
        Err(_) => test().await,
    };
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("chaos: {error:#}");
            NO_VERDICT.into()
        }
    }
}

/// Returns whether every rule held. The logs are kept unless so.
async fn test() -> Result<bool> {
    let arguments: Vec<String> = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    if arguments.iter().any(|word| word == "--help" || word == "-h") {
        println!("{USAGE}");
        return Ok(true);
    }
    let options = Options::parse(&arguments).map_err(|error| anyhow::anyhow!("{error}\n{USAGE}"))?;
    let Options { seed, duration, gap, ref transport, inbox } = options;
    // The servers and the replicas end with this process, however it ends.
    thread::spawn(move || {
        thread::sleep(duration + OVERTIME);
        eprintln!("chaos: no verdict within {OVERTIME:?} of the last fault");
        process::exit(NO_VERDICT.into());
    });
    let logs = tempfile::Builder::new().prefix("relayer-chaos-").tempdir()?.keep();
    tracing_subscriber::fmt().with_ansi(false).with_writer(File::create(logs.join("faults.log"))?).init();
    let inbox = if inbox { "on" } else { "off" };
    println!("seed {seed}, {duration:?} on {transport}, gap {gap:?}, inbox {inbox}, logs in {}", logs.display());

    let mut rng = Rng::with_seed(seed);
    let world = Arc::new(World::start(&options, &mut rng, &logs).await.context("cannot start")?);
    let passed = trial(&world, schedule::draw(&mut rng, duration, gap, world.broker.is_some())).await;
    tidy(&world, &logs, matches!(passed, Ok(true))).await?;
    passed
}

async fn trial(world: &Arc<World>, schedule: Vec<Strike>) -> Result<bool> {
    let scores = faults::inflict(world, schedule).await?;
    let calm = Instant::now();
    checker::drain(&world.pool).await?;
    let on_broker = match &world.broker {
        Some(broker) => Some(checker::stuck_on(&*broker.lock().await).await?),
        None => None,
    };
    println!("drained for {:.0?}", calm.elapsed());
    let mut complaints = Vec::new();
    for site in &world.sites {
        complaints.extend(site.replica.lock().await.retire().await.err().map(|error| error.to_string()));
    }
    let (counts, mut rules) = checker::check(&world.pool, &world.receipts).await?;
    rules.extend(on_broker);
    rules.push(Rule::with_cases("unhealthy replicas", complaints));

    counts.iter().for_each(|(name, count)| println!("{count:>9}  {name}"));
    println!("{:>9}  faults", scores.values().map(|score| score.hits).sum::<u64>());
    scores.iter().for_each(|(fault, score)| println!("{:>9}    {fault:?} ({} more missed)", score.hits, score.misses));
    for Rule { name, violations, examples } in &rules {
        println!("{:>9}  {name}: {violations}", if *violations == 0 { "ok" } else { "FAILED" });
        examples.iter().for_each(|example| println!("{:>13}{example}", ""));
    }
    Ok(rules.iter().all(|rule| rule.violations == 0))
}

async fn tidy(world: &World, logs: &Path, passed: bool) -> Result<()> {
    if passed { Ok(std::fs::remove_dir_all(logs)?) } else { world.copy_server_logs(logs).await }
}
