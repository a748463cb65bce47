//! A text file, of which one line at a time is in memory.

use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

use crate::io::{Fault, Input, MAX_FILE, fail};

/// The most bytes in a line, which is room for ten million features.
const MAX_LINE: usize = 256 << 20;

/// Lines may end in `\n`, `\r\n` or `\r`.
pub(super) struct Lines {
    input: BufReader<Box<dyn Read>>,
    line: Vec<u8>,
    /// The number of the line read last, from 1.
    pub(super) number: usize,
    ended_in_return: bool,
}

impl Lines {
    pub(super) fn open(path: &Path) -> Result<Self, Fault> {
        let input = BufReader::new(Input::open(path, MAX_FILE)?.into_text());
        Ok(Self { input, line: Vec::new(), number: 0, ended_in_return: false })
    }

    /// Parses what comes before the `comment` sign in the next line that has anything there, unless
    /// the file ends. An error names the line.
    pub(super) fn parse_next<T>(
        &mut self,
        comment: Option<u8>,
        parse: impl FnOnce(&str) -> Result<T, Fault>,
    ) -> Result<Option<T>, Fault> {
        while self.advance().map_err(|fault| at_line(self.number, fault))? {
            // A comment is never decoded, so its encoding does not matter.
            let end = self.line.iter().position(|&byte| Some(byte) == comment);
            let parsed = match str::from_utf8(&self.line[..end.unwrap_or(self.line.len())]) {
                Ok(text) if text.trim().is_empty() => continue,
                Ok(text) => parse(text).map(Some),
                Err(_) => fail("this is not UTF-8 text; if the file is compressed, unpack it"),
            };
            return parsed.map_err(|fault| at_line(self.number, fault));
        }
        Ok(None)
    }

    /// Reads a line, and returns whether there was one.
    fn advance(&mut self) -> Result<bool, Fault> {
        self.line.clear();
        self.number += 1;
        loop {
            let ahead = match self.input.fill_buf() {
                Ok([]) => return Ok(!self.line.is_empty()),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                ahead => ahead?,
            };
            if std::mem::take(&mut self.ended_in_return) && ahead[0] == b'\n' {
                self.input.consume(1);
                continue;
            }
            let end = ahead.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let len = end.unwrap_or(ahead.len());
            if self.line.len() + len > MAX_LINE {
                return fail(format!("the line is over the limit of {} MiB", MAX_LINE >> 20));
            }
            self.line.try_reserve(len)?;
            self.line.extend_from_slice(&ahead[..len]);
            self.ended_in_return = ahead.get(len) == Some(&b'\r');
            self.input.consume(len + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(true);
            }
        }
    }
}

pub(super) fn at_line(number: usize, Fault(cause): Fault) -> Fault {
    Fault(format!("line {number}: {cause}"))
}
