//! The geometry of the two charts, in a box that the page stretches.

use std::fmt::Write;
use std::time::Duration;

use super::monitor::{STEP, WINDOW};
use crate::admin::{Throughput, display};

const WIDTH: f64 = 600.0;
const HEIGHT: f64 = 100.0;

pub(super) struct Chart {
    /// The labels of the top and middle lines.
    pub(super) top: String,
    pub(super) middle: String,
    pub(super) minutes: u64,
    pub(super) paths: Vec<Path>,
    pub(super) hints: Vec<Hint>,
}

pub(super) struct Path {
    pub(super) class: &'static str,
    pub(super) outline: String,
}

/// A strip that shows its figures under the pointer.
pub(super) struct Hint {
    pub(super) x: f64,
    pub(super) width: f64,
    pub(super) text: String,
}

impl Chart {
    /// Bars of messages a second, with dead letters on top of those processed.
    pub(super) fn throughput(steps: &[Throughput]) -> Self {
        let rate = |messages: u64| messages as f64 / STEP.as_secs_f64();
        let top = round_up(steps.iter().map(|step| rate(step.processed + step.dead_letters)).fold(1.0, f64::max));
        let width = WIDTH / steps.len() as f64;
        let (mut processed, mut dead, mut hints) = (String::new(), String::new(), Vec::new());
        for (place, step) in steps.iter().enumerate() {
            let (x, mut base) = (place as f64 * width, HEIGHT);
            for (outline, messages) in [(&mut processed, step.processed), (&mut dead, step.dead_letters)] {
                if messages > 0 {
                    // One failure among thousands must still show.
                    let height = (rate(messages) / top * HEIGHT).max(1.2);
                    let _ = write!(outline, "M{:.1} {base:.1}v-{height:.1}h{:.1}V{base:.1}z", x + 1.0, width - 2.0);
                    base -= height;
                }
            }
            let (time, seconds) = (display::time(step.start), STEP.as_secs());
            let (done, failed) = (display::count(step.processed), display::counted(step.dead_letters, "dead letter"));
            hints.push(Hint { x, width, text: format!("{time}: {done} processed and {failed} in {seconds}s") });
        }
        let paths = vec![Path { class: "processed", outline: processed }, Path { class: "dead", outline: dead }];
        Self { top: label(top), middle: label(top / 2.0), minutes: WINDOW.as_secs() / 60, paths, hints }
    }

    /// A line of waiting messages. The time axis grows with the samples.
    pub(super) fn backlog(samples: &[(Duration, u64)]) -> Self {
        let top = round_up(samples.iter().map(|&(_, waiting)| waiting as f64).fold(10.0, f64::max));
        let oldest = samples.first().map_or(0, |(age, _)| age.as_secs());
        let minutes = (oldest / 60 + 1).min(WINDOW.as_secs() / 60);
        // A lone sample is drawn a little wide, so that it can be seen.
        let x_of = |age: Duration| (WIDTH - age.as_secs_f64() / (minutes * 60) as f64 * WIDTH).clamp(0.0, WIDTH - 6.0);
        let (mut line, mut hints) = (String::new(), Vec::new());
        for (place, &(age, waiting)) in samples.iter().enumerate() {
            let (x, next) = (x_of(age), samples.get(place + 1).map(|&(age, _)| x_of(age)));
            let _ = write!(line, "{x:.1},{:.1} ", HEIGHT - waiting as f64 / top * HEIGHT);
            let text = format!("{} ago: {} waiting", display::span(age), display::count(waiting));
            hints.push(Hint { x, width: next.unwrap_or(WIDTH) - x, text });
        }
        let paths = samples.first().into_iter().flat_map(|&(age, _)| {
            let area = format!("M{line}H{WIDTH}V{HEIGHT}H{:.1}z", x_of(age));
            [Path { class: "area", outline: area }, Path { class: "line", outline: format!("M{line}H{WIDTH}") }]
        });
        Self { top: label(top), middle: label(top / 2.0), minutes, paths: paths.collect(), hints }
    }
}

/// The next round number whose half is round too.
fn round_up(value: f64) -> f64 {
    let unit = 10_f64.powf(value.log10().floor());
    [1.0, 2.0, 3.0, 4.0, 6.0, 8.0].map(|n| n * unit).into_iter().find(|&round| round >= value).unwrap_or(10.0 * unit)
}

fn label(value: f64) -> String {
    match value {
        1e6.. => format!("{}M", value / 1e6),
        1e3.. => format!("{}k", value / 1e3),
        _ => value.to_string(),
    }
}
