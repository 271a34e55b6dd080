//! Markdown tables, and the statistics in them.

use serde::{Deserialize, Serialize};

/// Prints a title and the head of a table. `columns` has `|` between the names.
pub fn start(title: &str, columns: &str) {
    println!("\n{title}\n\n| {columns} |\n|{}", "---|".repeat(columns.split('|').count()));
}

/// The value that `share` of the others lie below, interpolated. There must be at least one.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let place = share * (values.len() - 1) as f64;
    values[place.floor() as usize] * (1.0 - place.fract()) + values[place.ceil() as usize] * place.fract()
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// A figure over several rounds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let values = Vec::from_iter(values);
        let [min, median, max] = [0.0, 0.5, 1.0].map(|share| quantile(values.iter().copied(), share));
        Self { median, min, max }
    }
}

impl std::fmt::Display for Spread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let digits = f.precision().unwrap_or(0);
        write!(f, "{:.digits$} ({:.digits$}–{:.digits$})", self.median, self.min, self.max)
    }
}
