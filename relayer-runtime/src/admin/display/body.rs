use std::fmt::Write;

use serde::de::IgnoredAny;

use super::{block, mask_passwords};

const TEXT_BYTES: usize = 64 * 1024;
const BINARY_BYTES: usize = 2048;
/// Deeper levels of JSON are indented no further, so that the text grows no faster than the body.
const DEEPEST_INDENT: usize = 16;

/// The start of a message's body, fit to be shown.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Body {
    /// `JSON`, which is indented, `text`, or `binary`, which is a hex dump.
    pub format: &'static str,
    /// The lines to show.
    pub text: String,
    /// Whether the body goes on.
    pub cut: bool,
}

/// Lays out the first 64 KiB of a body, or the first 2 KiB if it is not UTF-8.
pub fn body(bytes: &[u8]) -> Body {
    let Ok(text) = std::str::from_utf8(bytes) else {
        let shown = &bytes[..bytes.len().min(BINARY_BYTES)];
        return Body { format: "binary", text: hex_dump(shown), cut: shown.len() < bytes.len() };
    };
    let is_json = serde_json::from_str::<IgnoredAny>(text).is_ok();
    // Masking looks past the cut, which may fall inside a password.
    let window = &text[..text.floor_char_boundary(2 * TEXT_BYTES)];
    let masked = mask_passwords(window);
    let shown = &masked[..masked.floor_char_boundary(TEXT_BYTES)];
    Body {
        format: if is_json { "JSON" } else { "text" },
        text: if is_json { block(&indent(shown)) } else { block(shown) },
        cut: window.len() < text.len() || shown.len() < masked.len(),
    }
}

/// Changes only white space. Parsing would round numbers and drop repeated names, which may be the fault.
fn indent(json: &str) -> String {
    let (mut out, mut depth, mut in_string, mut escaped, mut previous) = (String::new(), 0_usize, false, false, ' ');
    for c in json.chars() {
        if in_string {
            (in_string, escaped) = (escaped || c != '"', !escaped && c == '\\');
        } else if c.is_whitespace() {
            continue;
        } else {
            let (opened, closes) = (matches!(previous, '{' | '['), matches!(c, '}' | ']'));
            depth = (depth + usize::from(opened)).saturating_sub(usize::from(closes));
            if previous == ',' || opened != closes {
                out.push('\n');
                out.extend(std::iter::repeat_n("  ", depth.min(DEEPEST_INDENT)));
            } else if previous == ':' {
                out.push(' ');
            }
            (in_string, previous) = (c == '"', c);
        }
        out.push(c);
    }
    out
}

fn hex_dump(bytes: &[u8]) -> String {
    // Passwords inside binary formats are plain text too, and the dump would spell them out.
    let latin_1: String = bytes.iter().copied().map(char::from).collect();
    let bytes: Vec<u8> = mask_passwords(&latin_1).chars().map(|c| c as u8).collect();
    let mut out = String::new();
    for (row, bytes) in bytes.chunks(16).enumerate() {
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x} ")).collect();
        let text: String = bytes.iter().map(|&byte| if byte.is_ascii_graphic() { byte.into() } else { '.' }).collect();
        let _ = writeln!(out, "{:04x}  {hex:48} {text}", row * 16);
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_indented_and_otherwise_kept() {
        let shown = body(br#"{"z": 1.10, "z":[], "a":[12345678901234567890123,"x\\",",{\" "]}"#);
        let lines = ["{", r#"  "z": 1.10,"#, r#"  "z": [],"#, r#"  "a": ["#, "    12345678901234567890123,"];
        let rest = [r#"    "x\\","#, r#"    ",{\" ""#, "  ]", "}"];
        assert_eq!((shown.format, shown.text), ("JSON", [&lines[..], &rest].concat().join("\n")));
    }

    #[test]
    fn huge_and_deep_bodies_are_cut() {
        let deep = "[".repeat(1 << 20) + &"]".repeat(1 << 20);
        for bytes in [deep.into_bytes(), "é".repeat(1 << 20).into_bytes(), vec![0xff; 1 << 20]] {
            let shown = body(&bytes);
            assert!(shown.cut && shown.text.len() < 3 << 20, "{} bytes of {}", shown.text.len(), shown.format);
        }
    }

    #[test]
    fn no_body_panics_or_shows_a_control_character() {
        let pieces = "://|:\\/\\/|password|PWD|=|@|:|/|\"|\\|'|&| |[|]|{|}|,|1|é|İ|\u{a0}|\n|\x1b|\0|http";
        let pieces: Vec<&[u8]> = pieces.split('|').map(str::as_bytes).chain([&b"\xff"[..]]).collect();
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let bytes: Vec<u8> =
                (0..rng.usize(..24)).flat_map(|_| pieces[rng.usize(..pieces.len())]).copied().collect();
            let shown = body(&bytes).text;
            assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{shown:?}");
        }
    }

    #[test]
    fn other_bytes_are_dumped() {
        assert_eq!(body(b"\xffa\x1b").text, format!("0000  {:48} .a.\n", "ff 61 1b"));
    }
}
