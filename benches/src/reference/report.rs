use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Contender, Network, name};
use crate::lab::{Lab, usage};
use crate::race::Figures;
use crate::table::{self, Spread, median};

type Each<T> = BTreeMap<Contender, BTreeMap<Network, T>>;

/// What `--json` prints.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// Relayer's rate divided by the contender's in the same round: the median of the rounds.
    pub ratios: Each<f64>,
    /// The same, with the lowest and the highest round.
    pub spread: Each<Spread>,
    /// Messages a second.
    pub rates: Each<Spread>,
    pub networks: BTreeMap<Network, Conditions>,
    pub hardware: String,
    pub postgres: String,
    pub pools_ping: bool,
    pub rounds: Each<Vec<Figures>>,
}

#[derive(Serialize, Deserialize)]
pub struct Conditions {
    pub workers: usize,
    pub rounds: u64,
    /// In each run, unless runs were sized by time.
    pub messages: Option<u64>,
    /// The median ping to the idle database.
    pub round_trip_ms: f64,
}

impl Report {
    pub fn new(lab: &Lab) -> Result<Self> {
        let (hardware, postgres) = (usage::hardware()?, lab.postgres_version.clone());
        Ok(Self { hardware, postgres, pools_ping: !lab.options.no_ping, ..Self::default() })
    }

    pub fn add(&mut self, network: Network, conditions: Conditions, runs: BTreeMap<Contender, Vec<Figures>>) {
        self.networks.insert(network, conditions);
        for (&contender, own) in &runs {
            self.rates.entry(contender).or_default().insert(network, Spread::of(own.iter().map(|run| run.rate)));
            self.rounds.entry(contender).or_default().insert(network, own.clone());
            if let Some(relayers) = contender.rival().and_then(|rival| runs.get(&rival)) {
                let ratio = Spread::of(relayers.iter().zip(own).map(|(relayer, own)| relayer.rate / own.rate));
                self.ratios.entry(contender).or_default().insert(network, ratio.median);
                self.spread.entry(contender).or_default().insert(network, ratio);
            }
        }
    }

    pub fn print(&self) {
        println!("{}, PostgreSQL {}. Medians, with the lowest and highest round.", self.hardware, self.postgres);
        for (network, Conditions { workers, rounds, round_trip_ms, .. }) in &self.networks {
            table::start(
                &format!("{}: {workers} workers, {rounds} rounds, {round_trip_ms:.3} ms a ping", name(*network)),
                "Contender | msg/s | Relayer ÷ it | Client CPU, µs | PostgreSQL CPU, µs | WAL bytes | Round trips | Held, ms",
            );
            for (contender, runs) in &self.rounds {
                let cell = |digits: usize, figure: fn(&Figures) -> Option<f64>| {
                    let values: Option<Vec<f64>> = runs[network].iter().map(figure).collect();
                    values.map(|values| format!("{:.digits$}", median(values))).unwrap_or_default()
                };
                println!(
                    "| {} | {} | {} | {} | {} | {} | {} | {} |",
                    name(*contender),
                    self.rates[contender][network],
                    self.spread.get(contender).map(|ratio| format!("{:.2}", ratio[network])).unwrap_or_default(),
                    cell(0, |run| Some(run.client_cpu_us)),
                    cell(0, |run| run.server_cpu_us),
                    cell(0, |run| Some(run.wal_bytes)),
                    cell(2, |run| run.round_trips),
                    cell(3, |run| run.held_ms),
                );
            }
        }
    }
}
