//! The reference job: take a message of 256 bytes from a full queue; in one durable transaction
//! deduplicate it, insert a row and send a message; acknowledge.

mod report;

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{ValueEnum, value_parser};
pub use report::{Conditions, Report};
use serde::{Deserialize, Serialize};
use sqlx::{Connection, PgConnection};

use crate::lab::{Broker, Lab};
use crate::race::{self, Entrant, Job};
use crate::table::median;

#[derive(clap::Args)]
pub struct Options {
    /// Print only JSON on standard output
    #[arg(long)]
    json: bool,
    /// Fewer and shorter rounds
    #[arg(long)]
    quick: bool,
    /// Run only these contenders
    #[arg(long, value_delimiter = ',', value_name = "CONTENDER")]
    only: Vec<Contender>,
    /// Run only on this network
    #[arg(long)]
    network: Option<Network>,
    /// Rounds on each network
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    rounds: Option<u64>,
    /// Messages in each run
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    messages: Option<u64>,
    /// Make each run last about this long, judging by a short one before it
    #[arg(long, conflicts_with = "messages")]
    seconds: Option<f64>,
    /// Handlers that run at once [default: 16 on loopback, 8 at 1ms]
    #[arg(long, value_parser = value_parser!(u16).range(1..=256))]
    workers: Option<u16>,
}

/// In the order of a round, which puts each peer beside the Relayer that it is compared with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contender {
    RuststreamSqlx,
    Relayer,
    Pgmq,
    Floor,
    BackboneOutbox,
    RelayerNats,
    PlainSqlx,
}

impl Contender {
    fn entrant(self) -> Entrant {
        match self {
            Self::RuststreamSqlx => Entrant::Ruststream,
            Self::Relayer => Entrant::Relayer(None),
            Self::Pgmq => Entrant::Pgmq,
            Self::Floor => Entrant::Floor,
            Self::BackboneOutbox => Entrant::Backbone(Broker::Nats),
            Self::RelayerNats => Entrant::Relayer(Some(Broker::Nats)),
            Self::PlainSqlx => Entrant::Plain(Broker::Nats),
        }
    }

    /// The Relayer on the same transport.
    fn rival(self) -> Option<Self> {
        match self {
            Self::RuststreamSqlx | Self::Pgmq | Self::Floor => Some(Self::Relayer),
            Self::BackboneOutbox | Self::PlainSqlx => Some(Self::RelayerNats),
            Self::Relayer | Self::RelayerNats => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
pub enum Network {
    #[serde(rename = "loopback")]
    Loopback,
    #[serde(rename = "1ms")]
    #[value(name = "1ms")]
    Millisecond,
}

/// As it is spelled on the command line.
pub fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

pub async fn run(options: Options, lab: &Lab) -> Result<()> {
    let mut report = Report::new(lab)?;
    for &network in Network::value_variants().iter().filter(|all| options.network.is_none_or(|one| one == **all)) {
        let (workers, rounds, messages) = match (network, options.quick) {
            (Network::Loopback, false) => (16, 7, 12_000),
            (Network::Loopback, true) => (16, 3, 8_000),
            (Network::Millisecond, false) => (8, 5, 4_000),
            (Network::Millisecond, true) => (8, 3, 2_500),
        };
        let (workers, rounds) = (options.workers.map_or(workers, usize::from), options.rounds.unwrap_or(rounds));
        let delay = if network == Network::Loopback { None } else { Some(calibrate(lab).await?) };
        let round_trip_ms = round_trip(lab, delay).await?.as_secs_f64() * 1e3;
        let job = Job { workers, delay, ..Job::of(options.messages.unwrap_or(messages)) };

        let mut field = Vec::new();
        for &contender in Contender::value_variants() {
            if options.only.is_empty() || options.only.contains(&contender) {
                field.push((contender, sized(lab, contender, job, options.seconds).await?, Vec::new()));
            }
        }
        for round in 1..=rounds {
            for (contender, job, runs) in &mut field {
                eprint!("{}, round {round} of {rounds}, {}: ", name(network), name(*contender));
                let figures = race::run(lab, contender.entrant(), job).await?;
                eprintln!("{:.0} msg/s", figures.rate);
                runs.push(figures);
            }
            // A machine that drifts then favours nobody.
            field.reverse();
        }
        let messages = options.seconds.is_none().then_some(job.messages);
        let runs = field.into_iter().map(|(contender, _, runs)| (contender, runs)).collect();
        report.add(network, Conditions { workers, rounds, messages, round_trip_ms }, runs);
    }
    if options.json {
        println!("{}", serde_json::to_string_pretty(&report)?);
    } else {
        report.print();
    }
    Ok(())
}

async fn sized(lab: &Lab, contender: Contender, job: Job, seconds: Option<f64>) -> Result<Job> {
    let Some(seconds) = seconds else { return Ok(job) };
    let pilot = race::run(lab, contender.entrant(), &Job { messages: 2000, ..job }).await?;
    Ok(Job { messages: ((pilot.rate * seconds) as u64).max(1), ..job })
}

/// How long the proxy must sleep, so that with its own overhead it adds a millisecond.
async fn calibrate(lab: &Lab) -> Result<Duration> {
    let wanted = Duration::from_millis(1);
    let added = round_trip(lab, Some(wanted)).await?.saturating_sub(round_trip(lab, None).await?);
    Ok(wanted - added.saturating_sub(wanted).min(wanted / 4))
}

/// The median time of a ping to an idle server.
async fn round_trip(lab: &Lab, delay: Option<Duration>) -> Result<Duration> {
    let database = lab.database(delay).await?;
    let mut conn = PgConnection::connect(database.url.as_str()).await?;
    let mut times = Vec::new();
    for _ in 0..300 {
        let started = Instant::now();
        conn.ping().await?;
        times.push(started.elapsed().as_secs_f64());
    }
    Ok(Duration::from_secs_f64(median(times)))
}
