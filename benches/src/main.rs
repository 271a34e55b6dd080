//! Relayer's benchmarks. `scripts/bench` builds and runs them. They need Linux.

mod chart;
mod lab;
mod race;
mod reference;
mod relayer;
mod table;
mod wide;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

/// Without a command, runs the reference job on Relayer and its peers.
#[derive(Parser)]
#[command(name = "scripts/bench", args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    reference: reference::Options,
    #[command(flatten)]
    lab: lab::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Times each feature, small and large
    Wide(wide::Options),
    /// Prints the headline chart as an SVG
    Chart {
        /// A file with the output of --json
        json: PathBuf,
    },
}

#[tokio::main]
async fn main() -> Result<()> {
    tracing_subscriber::fmt().with_env_filter(EnvFilter::from_default_env()).with_writer(std::io::stderr).init();
    let arguments = Arguments::parse();
    match arguments.command {
        None => reference::run(arguments.reference, &lab::Lab::start(arguments.lab).await?).await,
        Some(Command::Wide(options)) => wide::run(options).await,
        Some(Command::Chart { json }) => {
            print!("{}", chart::draw(&serde_json::from_slice(&std::fs::read(json)?)?));
            Ok(())
        }
    }
}
