//! How the command ends.

use std::process::ExitCode;

use relayer_runtime::Error;
use relayer_runtime::admin::display;
use relayer_runtime::migrations::SchemaError;
use serde_json::json;

use crate::output::{self, Output};

pub const HELP: &str = "Exit codes:
  0  done
  1  the database or the system failed
  2  bad arguments or input
  3  no such message, dead letter or consumer
  4  the tables are missing or of another version
  5  `status --check` found something stuck
  6  the change was not confirmed";

#[derive(Clone, Copy, Debug)]
pub enum Exit {
    Failed = 1,
    BadInput = 2,
    NotFound = 3,
    WrongSchema = 4,
    Stuck = 5,
    NotConfirmed = 6,
}

#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
struct Stop {
    exit: Exit,
    reason: String,
}

impl Exit {
    pub fn because(self, reason: impl ToString) -> anyhow::Error {
        Stop { exit: self, reason: reason.to_string() }.into()
    }

    fn of(error: &anyhow::Error) -> Self {
        match (error.downcast_ref::<Stop>(), error.downcast_ref::<Error>()) {
            (Some(stop), _) => stop.exit,
            (_, Some(Error::Schema(SchemaError::Database(_)))) => Self::Failed,
            (_, Some(Error::Schema(_))) => Self::WrongSchema,
            (_, Some(Error::Location(_) | Error::Send(_) | Error::Refused(_))) => Self::BadInput,
            _ => Self::Failed,
        }
    }
}

/// Clap repeats a misplaced argument, which may be the database's URL.
pub fn after_parsing(error: &clap::Error) -> ExitCode {
    if error.use_stderr() {
        output::note(display::block(error.render().to_string().trim_end()));
        return ExitCode::from(Exit::BadInput as u8);
    }
    error.print().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

pub fn after_failure(error: &anyhow::Error, out: Output) -> ExitCode {
    let mut text = String::new();
    for cause in error.chain().map(ToString::to_string) {
        // Many errors repeat their source in their own text.
        if !text.contains(&cause) {
            text = if text.is_empty() { cause } else { format!("{text}: {cause}") };
        }
    }
    let (text, code) = (display::line(&text, 2000), Exit::of(error) as u8);
    let line =
        if out.json { json!({ "error": text, "exit_code": code }).to_string() } else { format!("error: {text}") };
    output::note(line);
    ExitCode::from(code)
}
