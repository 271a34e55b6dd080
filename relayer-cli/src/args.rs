//! The command line, and the values that several commands take.

use std::time::Duration;

use clap::{Parser, Subcommand};

use crate::database::Database;
use crate::{consumers, dashboard, dead, exit, find, migrate, send, status};

/// See and mend Relayer's queue, outbox and dead letters.
#[derive(Parser)]
#[command(name = "relayer", version, after_help = exit::HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print JSON for scripts
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    #[command(flatten, next_help_heading = "Global options")]
    pub database: Database,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Operation(Box<Operation>),
    /// Create or upgrade Relayer's tables
    Migrate(migrate::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// The commands that need the tables.
#[derive(Subcommand)]
pub enum Operation {
    /// Show what waits and what has failed
    Status(status::Args),
    /// List, show, replay and discard dead letters
    #[command(subcommand)]
    Dead(dead::Command),
    /// Show where a message is, and which consumers have processed it
    Find(find::Args),
    /// Send messages through the outbox, all or none
    Send(send::Args),
    /// List and remove consumers
    #[command(subcommand)]
    Consumers(consumers::Command),
    /// Serve the dashboard
    Dashboard(dashboard::Args),
}

/// An empty value is most often an unset shell variable, and must not widen a filter.
pub fn text(value: &str) -> Result<String, &'static str> {
    Some(value.trim().to_owned()).filter(|value| !value.is_empty()).ok_or("it is empty")
}

pub fn duration(value: &str) -> Result<Duration, String> {
    if value.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err("`M` could mean two things: write `min` or `months`".into());
    }
    // The parser panics when whole seconds and a fraction together overflow.
    if value.trim().len() > 60 || value.split(|c: char| !c.is_ascii_digit()).any(|number| number.len() > 9) {
        return Err("it is too long".into());
    }
    humantime::parse_duration(&value.trim().to_lowercase()).map_err(|error| format!("{error} (such as 90s, 2h or 7d)"))
}
