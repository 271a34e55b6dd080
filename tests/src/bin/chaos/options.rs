//! The command line.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

pub const USAGE: &str =
    "usage: chaos [--seed N] [--seconds S] [--transport postgres|nats|rabbitmq] [--gap MILLISECONDS] [--inbox on|off]";

pub struct Options {
    pub seed: u64,
    /// How long faults strike.
    pub duration: Duration,
    /// The mean time between two faults.
    pub gap: Duration,
    pub transport: String,
    pub inbox: bool,
}

impl Options {
    pub fn parse(arguments: &[String]) -> Result<Self> {
        let mut options = Self {
            seed: 1,
            duration: Duration::from_secs(60),
            gap: Duration::from_millis(800),
            transport: "postgres".into(),
            inbox: true,
        };
        let mut words = arguments.iter().flat_map(|argument| argument.splitn(2, '=')).map(str::to_lowercase);
        while let Some(name) = words.next() {
            let value = words.next().unwrap_or_default();
            let number = || value.parse::<u64>().with_context(|| format!("{name} takes a whole number, not {value:?}"));
            match (&*name, &*value) {
                ("--seed", _) => options.seed = number()?,
                ("--seconds", _) => options.duration = Duration::from_secs(number()?),
                ("--gap", _) => options.gap = Duration::from_millis(number()?),
                ("--transport", "postgres" | "nats" | "rabbitmq") => options.transport = value,
                ("--inbox", "on" | "off") => options.inbox = value == "on",
                ("--transport" | "--inbox", _) => bail!("{name} cannot be {value:?}"),
                _ => bail!("there is no option {name:?}"),
            }
        }
        ensure!((1..=86_400).contains(&options.duration.as_secs()), "--seconds must be between 1 and 86400");
        ensure!((100..=60_000).contains(&options.gap.as_millis()), "--gap must be between 100 and 60000");
        Ok(options)
    }
}
