//! The geometry of the two charts, in a box that the page stretches.

use std::fmt::Write;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::monitor::WINDOW;
use crate::admin::{Throughput, display};

const WIDTH: f64 = 600.0;
const HEIGHT: f64 = 100.0;
const BAR_SECONDS: u64 = 10;

pub(super) struct Chart {
    /// The labels of the top and middle lines.
    pub(super) top: String,
    pub(super) middle: String,
    pub(super) minutes: u64,
    /// Explains a chart that has little to show.
    pub(super) note: &'static str,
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

struct Bar {
    start: SystemTime,
    seconds: usize,
    processed: u64,
    dead_letters: u64,
}

impl Bar {
    fn over(seconds: &[Throughput]) -> Self {
        Self {
            start: seconds[0].start,
            seconds: seconds.len(),
            processed: seconds.iter().map(|second| second.processed).sum(),
            dead_letters: seconds.iter().map(|second| second.dead_letters).sum(),
        }
    }

    fn rate(&self, messages: u64) -> f64 {
        messages as f64 / self.seconds as f64
    }
}

impl Chart {
    /// Bars of messages a second, with dead letters on top of those processed.
    pub(super) fn throughput(seconds: &[Throughput]) -> Self {
        // Bars keep to the clock, so that they slide along and do not change shape.
        let bar_of =
            |second: &Throughput| second.start.duration_since(UNIX_EPOCH).map_or(0, |t| t.as_secs() / BAR_SECONDS);
        let bars: Vec<_> = seconds.chunk_by(|a, b| bar_of(a) == bar_of(b)).map(Bar::over).collect();
        let top = round_up(bars.iter().map(|bar| bar.rate(bar.processed + bar.dead_letters)).fold(1.0, f64::max));
        let (mut processed, mut dead, mut hints, mut x) = (String::new(), String::new(), Vec::new(), 0.0);
        for bar in bars {
            let (width, mut base) = (WIDTH * bar.seconds as f64 / seconds.len() as f64, HEIGHT);
            for (outline, messages) in [(&mut processed, bar.processed), (&mut dead, bar.dead_letters)] {
                if messages > 0 {
                    // One failure among thousands must still show.
                    let height = (bar.rate(messages) / top * HEIGHT).max(1.2);
                    let _ = write!(outline, "M{x:.1} {base:.1}v-{height:.1}h{:.1}V{base:.1}z", width * 0.8);
                    base -= height;
                }
            }
            let (done, failed) = (display::count(bar.processed), display::counted(bar.dead_letters, "dead letter"));
            let text = format!("{}: {done} processed and {failed} in {}s", display::time(bar.start), bar.seconds);
            hints.push(Hint { x, width, text });
            x += width;
        }
        let is_empty = processed.is_empty() && dead.is_empty();
        let note = if is_empty { "Nothing was processed in this time" } else { "" };
        let paths = vec![Path { class: "processed", outline: processed }, Path { class: "dead", outline: dead }];
        Self { top: label(top), middle: label(top / 2.0), minutes: WINDOW.as_secs() / 60, note, paths, hints }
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
        let note = match samples.iter().all(|&(_, waiting)| waiting == 0) {
            true => "Nothing waits",
            false if oldest < 15 => "Recording has just begun",
            false => "",
        };
        Self { top: label(top), middle: label(top / 2.0), minutes, note, paths: paths.collect(), hints }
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
