//! Stored text and figures, made fit for a terminal or a page.
//!
//! Bodies, headers, keys and errors come from outside. Here, characters that could move a cursor,
//! reorder text or hide in it become escapes such as `\u{1b}`, and passwords in URLs become `***`.
//! A page must still escape the result as HTML.

mod body;
mod passwords;

use std::time::{Duration, SystemTime};

pub use body::{Body, body};
pub use passwords::mask_passwords;

/// One line of at most about `width` characters. What is cut off ends in `…`.
pub fn line(text: &str, width: usize) -> String {
    let masked = mask_passwords(text);
    let mut chars = masked.chars();
    let mut shown = escape(chars.by_ref().take(width), &[]);
    if chars.next().is_some() {
        shown.push('…');
    }
    shown
}

/// Text that keeps its line breaks and tabs.
pub fn block(text: &str) -> String {
    escape(mask_passwords(text).replace("\r\n", "\n").chars(), &['\n', '\t'])
}

/// Whether a character controls a terminal, changes the direction of text, or is invisible.
pub fn is_deceptive(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{fff9}'..='\u{fffb}')
        || matches!(c, '\u{e0000}'..='\u{e007f}')
}

fn escape(chars: impl Iterator<Item = char>, kept: &[char]) -> String {
    let mut shown = String::new();
    for c in chars {
        if is_deceptive(c) && !kept.contains(&c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// A count such as `1,234,567`.
pub fn count(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", self::count(count / 1000), count % 1000) }
}

/// A count with its noun, such as `1 message` or `2,000 messages`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A span of time in its two largest units, such as `3h 20m`.
pub fn span(span: Duration) -> String {
    match span.as_secs() {
        0 => "<1s".to_owned(),
        s @ ..60 => format!("{s}s"),
        s @ ..3600 => format!("{}m {}s", s / 60, s % 60),
        s @ ..86_400 => format!("{}h {}m", s / 3600, s % 3600 / 60),
        s => format!("{}d {}h", s / 86_400, s % 86_400 / 3600),
    }
}

/// A time from [`Admin`](super::Admin), such as `2026-03-01 14:05:09 UTC`.
pub fn time(time: SystemTime) -> String {
    let in_range = super::columns::time(super::columns::epoch_seconds(time));
    humantime::format_rfc3339_seconds(in_range).to_string().replace('T', " ").replace('Z', " UTC")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_and_direction_characters_become_escapes() {
        assert_eq!(line("a\x1b[2J\r\n\u{9b}\u{202e}é\u{2066}", 99), r"a\u{1b}[2J\r\n\u{9b}\u{202e}é\u{2066}");
        assert_eq!(block("a\r\n\tb\rc\0"), "a\n\tb\\rc\\u{0}");
    }

    #[test]
    fn a_line_is_masked_before_it_is_cut() {
        assert_eq!(line("amqp://app:hunter2@broker", 14), "amqp://app:***…");
    }

    #[test]
    fn figures_read_as_people_write_them() {
        assert_eq!([count(0), count(1000), count(12_034_005)], ["0", "1,000", "12,034,005"]);
        assert_eq!([59, 60, 3660, 90_000].map(|s| span(Duration::from_secs(s))), ["59s", "1m 0s", "1h 1m", "1d 1h"]);
    }
}
