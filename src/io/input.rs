//! Opening a file or a pipe, within a limit of size.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Fault;

/// The most bytes in a file of arrays.
pub(crate) const MAX_FILE: u64 = 1 << 40;

/// The most bytes in a pipe that has to be held in memory.
const MAX_HELD: u64 = 4 << 30;

pub(super) trait Seekable: Read + Seek {}

impl<T: Read + Seek> Seekable for T {}

/// A file or a pipe, which it is an error to read past a limit.
pub(crate) struct Input {
    file: File,
    /// A pipe has none.
    pub(super) len: Option<u64>,
    limit: u64,
    position: u64,
}

impl Input {
    pub(crate) fn open(path: &Path, limit: u64) -> Result<Self, Fault> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let len = metadata.is_file().then_some(metadata.len());
        let input = Self { file, len, limit, position: 0 };
        input.check(len.unwrap_or(0))?;
        Ok(input)
    }

    fn check(&self, len: u64) -> io::Result<()> {
        if len <= self.limit {
            return Ok(());
        }
        let kind = if self.len.is_some() { "file" } else { "pipe" };
        Err(io::Error::other(format!("the {kind} is over the limit of {} GiB", self.limit >> 30)))
    }

    /// The same bytes in any order, and their number. A pipe is read to its end first.
    pub(super) fn into_seekable(self) -> Result<(Box<dyn Seekable>, u64), Fault> {
        if let Some(len) = self.len {
            return Ok((Box::new(self.file), len));
        }
        let mut bytes = Vec::new();
        let len = Self { limit: MAX_HELD, ..self }.read_to_end(&mut bytes)?;
        Ok((Box::new(Cursor::new(bytes)), len as u64))
    }

    /// The text as UTF-8, without a byte order mark. Bytes that are not valid stay as they are.
    pub(crate) fn into_text(self) -> Box<dyn Read> {
        Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(self))
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.position += count as u64;
        self.check(self.position).map(|()| count)
    }
}
