use std::time::Duration;

use relayer_runtime::admin::DeadLetterFilter;

use crate::args::{duration, text};

#[derive(clap::Args)]
#[group(id = "choice")]
pub struct Choice {
    /// Dead letters' numbers, or message ids
    #[arg(value_parser = text, value_name = "ID")]
    pub ids: Vec<String>,
    /// Only this consumer's
    #[arg(long, value_parser = text, value_name = "NAME")]
    consumer: Option<String>,
    /// Only this message type
    #[arg(long = "type", value_parser = text, value_name = "NAME")]
    message_type: Option<String>,
    /// Only this key
    #[arg(long)]
    key: Option<String>,
    /// Only those whose cause holds this text, in any letter case
    #[arg(long, value_parser = text, value_name = "TEXT")]
    error: Option<String>,
    /// Only this group from `relayer dead causes`
    #[arg(long, value_parser = text)]
    group: Option<String>,
    /// Only those that failed at least this long ago, such as 7d
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    older_than: Option<Duration>,
    /// Only those that failed at most this long ago, such as 90m
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    newer_than: Option<Duration>,
}

impl Choice {
    pub fn filter(&self) -> DeadLetterFilter {
        let filter = self.ids.iter().map(String::as_str).fold(DeadLetterFilter::all(), with_id);
        let filter = self.consumer.iter().fold(filter, DeadLetterFilter::consumer);
        let filter = self.message_type.iter().fold(filter, DeadLetterFilter::message_type);
        let filter = self.key.iter().fold(filter, DeadLetterFilter::key);
        let filter = self.error.iter().fold(filter, DeadLetterFilter::error_contains);
        let filter = self.group.iter().map(|group| group.to_lowercase()).fold(filter, DeadLetterFilter::cause_group);
        let filter = self.older_than.into_iter().fold(filter, DeadLetterFilter::older_than);
        self.newer_than.into_iter().fold(filter, DeadLetterFilter::newer_than)
    }
}

/// A number, also as the dashboard writes it (`#12`), is a letter's own. Anything else is a message id.
pub fn with_id(filter: DeadLetterFilter, id: &str) -> DeadLetterFilter {
    match id.trim_start_matches('#').parse() {
        Ok(number) => filter.ids([number]),
        Err(_) => filter.message_id(id),
    }
}
