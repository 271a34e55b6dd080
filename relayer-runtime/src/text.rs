//! Outside text, made safe to store and to log.

use std::error::Error;

const MAX_ERROR_BYTES: usize = 2048;

/// PostgreSQL's `text` cannot hold NUL.
pub(crate) fn storable(text: String) -> String {
    if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text }
}

/// One line of bounded length, with no control characters.
pub(crate) fn printable(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(MAX_ERROR_BYTES)];
    let mut line = kept.replace(char::is_control, " ");
    if kept.len() < text.len() {
        line.push('…');
    }
    line
}

/// An error and its sources, outermost first.
pub(crate) fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source()).take(32)
}

/// An error and its sources as one printable line.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let mut parts: Vec<String> = Vec::new();
    for part in chain(error).map(|error| printable(&error.to_string())) {
        // Many errors repeat their source in their own text.
        if !parts.iter().any(|earlier| earlier.contains(&part)) {
            parts.push(part);
        }
    }
    printable(&parts.join(": "))
}
