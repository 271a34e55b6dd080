//! Results go to standard output. Notes, questions and progress go to standard error.

use std::fmt::{Display, Write as _};
use std::io::{ErrorKind, IsTerminal, Write, stderr, stdin, stdout};
use std::time::Duration;

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use relayer_runtime::admin::display;
use serde::Serialize;
use serde_json::Value;

use crate::exit::Exit;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` for a script, or else what `text` makes, which must be safe for a terminal.
    pub fn show(self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        let text = if self.json { json(value)? } else { text() };
        self.bytes(format!("{}\n", text.trim_end()).as_bytes())
    }

    pub fn bytes(self, bytes: &[u8]) -> Result<()> {
        let mut stdout = stdout().lock();
        match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            // Whoever pipes into `head` has seen enough.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => Ok(result?),
        }
    }
}

/// JSON is read in terminals too, and serde escapes only the ASCII controls.
fn json(value: &impl Serialize) -> Result<String> {
    let mut safe = String::new();
    for c in serde_json::to_string_pretty(&masked(serde_json::to_value(value)?))?.chars() {
        if c != '\n' && display::is_deceptive(c) {
            c.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(safe, "\\u{unit:04x}"))?;
        } else {
            safe.push(c);
        }
    }
    Ok(safe)
}

fn masked(value: Value) -> Value {
    match value {
        Value::String(text) => display::mask_passwords(&text).into(),
        Value::Array(items) => items.into_iter().map(masked).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(name, value)| (display::mask_passwords(&name), masked(value))).collect()
        }
        other => other,
    }
}

pub fn note(text: impl Display) {
    let _ = writeln!(stderr(), "{text}");
}

/// A heading that ends in `>` marks a column of figures.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    if headings.iter().any(|heading| !heading.is_empty()) {
        table.set_header(headings.map(|heading| heading.trim_end_matches('>')));
    }
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        column.set_cell_alignment(if heading.ends_with('>') { CellAlignment::Right } else { CellAlignment::Left });
    }
    table.trim_fmt() + "\n"
}

pub fn name(text: &str) -> String {
    display::line(text, 200)
}

pub fn or_dash<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| "-".to_owned(), show)
}

/// Shown only on a terminal, and cleared when it is dropped.
pub fn progress(template: &str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(template)?.progress_chars("=> ");
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    Ok(bar)
}

pub fn confirm(question: &str) -> Result<()> {
    if !stdin().is_terminal() {
        return Err(Exit::NotConfirmed.because(format!("{question} There is no terminal to ask on: pass --yes")));
    }
    write!(stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    match &*answer.trim().to_lowercase() {
        "y" | "yes" => Ok(()),
        _ => Err(Exit::NotConfirmed.because("nothing was changed")),
    }
}
