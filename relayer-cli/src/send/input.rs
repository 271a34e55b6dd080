//! Bodies, one at a time, from wherever they were given.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::exit::Exit;

/// Only stops a runaway read. The limit of a body is lower, and is checked by the send.
const MOST_BYTES: u64 = 32 * 1024 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// One JSON body a line.
    Lines,
    /// One JSON body.
    Json,
    /// One body, byte for byte.
    Raw,
}

pub struct Input {
    reader: BufReader<Box<dyn Read>>,
    format: Format,
    reads: u64,
}

impl Input {
    pub fn new(source: Box<dyn Read>, format: Format) -> Self {
        let source = match format {
            Format::Raw => source,
            // Windows tools begin a file with a byte order mark, and PowerShell writes UTF-16.
            _ => Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)),
        };
        Self { reader: BufReader::with_capacity(64 * 1024, source), format, reads: 0 }
    }

    /// The next body, or `None` at the end.
    pub fn next_body(&mut self) -> Result<Option<Vec<u8>>> {
        loop {
            self.reads += 1;
            let (mut bytes, mut bounded) = (Vec::new(), self.reader.by_ref().take(MOST_BYTES + 1));
            let read = match self.format {
                Format::Lines => bounded.read_until(b'\n', &mut bytes),
                _ if self.reads > 1 => return Ok(None),
                _ => bounded.read_to_end(&mut bytes),
            };
            if read.context("cannot read the input")? as u64 > MOST_BYTES {
                return Err(Exit::BadInput.because("it is too large for one message"));
            }
            match self.format {
                Format::Raw => return Ok(Some(bytes)),
                Format::Lines if bytes.is_empty() => return Ok(None),
                Format::Lines | Format::Json => {}
            }
            let text = str::from_utf8(&bytes).map_err(|_| Exit::BadInput.because("it is not UTF-8"))?;
            // Files that were joined have a mark at each seam.
            let text = text.trim_start_matches('\u{feff}');
            if self.format == Format::Json || !text.trim().is_empty() {
                self.check(text)?;
                return Ok(Some(text.trim().replace("\r\n", "\n").into_bytes()));
            }
        }
    }

    /// Names the body that was read last.
    pub fn place(&self) -> String {
        if self.format == Format::Lines { format!("line {}", self.reads) } else { "the body".into() }
    }

    fn check(&self, text: &str) -> Result<()> {
        let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(text.trim_end()) else { return Ok(()) };
        let reason = match self.format {
            Format::Lines => error.to_string().replace(" at line 1 column", " at column"),
            _ => format!("{error} (JSON Lines go on standard input, and other formats need --content-type)"),
        };
        Err(Exit::BadInput.because(format!("it is not JSON: {reason}")))
    }
}
