//! The `relayer` command.

mod args;
mod consumers;
mod dashboard;
mod database;
mod dead;
mod exit;
mod find;
mod migrate;
mod output;
mod send;
mod status;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use crate::args::{Cli, Command, Operation};
use crate::output::Output;

#[tokio::main]
async fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return exit::after_parsing(&error),
    };
    let out = Output { json: cli.json };
    run(cli, out).await.map_or_else(|error| exit::after_failure(&error, out), |()| ExitCode::SUCCESS)
}

async fn run(Cli { command, database, .. }: Cli, out: Output) -> Result<()> {
    let operation = match command {
        Command::Migrate(args) => return migrate::run(args, &database, out).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "relayer", &mut script);
            return out.bytes(&script);
        }
        Command::Operation(operation) => *operation,
    };
    let admin = database.admin().await?;
    let result = match operation {
        Operation::Status(args) => status::run(args, &admin, out).await,
        Operation::Dead(command) => dead::run(command, &admin, out).await,
        Operation::Find(args) => find::run(args, &admin, out).await,
        Operation::Send(args) => send::run(args, &admin, out).await,
        Operation::Consumers(command) => consumers::run(command, &admin, out).await,
        Operation::Dashboard(args) => dashboard::run(args, &admin, &database, out).await,
    };
    admin.close().await;
    result
}
