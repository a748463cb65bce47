//! Readers of text files that hold sparse matrices.

mod libsvm;
mod matrix_market;

use std::fmt::Display;
use std::fs;
use std::path::Path;
use std::str::FromStr;

use jounce_ir::{Error, Origin, Result};

pub use libsvm::{read_libsvm, read_libsvm_files};
pub use matrix_market::read_matrix_market;

use crate::{Array, eval};

/// A file's text, with what an error has to say about where it came from.
struct Text<'a> {
    path: &'a Path,
    content: String,
    origin: Option<Origin>,
}

impl<'a> Text<'a> {
    fn read(path: &'a Path, origin: Option<Origin>) -> Result<Self> {
        let text = Self { path, content: String::new(), origin };
        let bytes = fs::read(path).map_err(|cause| text.error(cause))?;
        // Only comments can hold anything but ASCII, so their encoding does not matter.
        Ok(Self { content: String::from_utf8_lossy(&bytes).into_owned(), ..text })
    }

    /// The lines that are not blank, trimmed, with their numbers.
    fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        let lines = self.content.trim_start_matches('\u{feff}').lines();
        let lines = lines.flat_map(|line| line.split('\r')).map(str::trim);
        (1..).zip(lines).filter(|(_, line)| !line.is_empty())
    }

    fn error(&self, cause: impl Display) -> Error {
        Error::new("read", format!("{}: {cause}", self.path.display())).at(self.origin)
    }

    fn error_at(&self, line: usize, cause: impl Display) -> Error {
        self.error(format!("line {line}: {cause}"))
    }

    /// Computes an array made from this file, so that a failure can name the file.
    fn finish(&self, array: Array) -> Result<Array> {
        eval(&array).map(|()| array).map_err(|error| self.error(error.cause))
    }
}

/// Parses a word that has to be there, and has to be `what`.
fn parse<T: FromStr>(word: Option<&str>, what: &str) -> Result<T, String> {
    word.and_then(|word| word.parse().ok()).ok_or_else(|| expected(what, word))
}

fn expected(what: &str, found: Option<&str>) -> String {
    // A file of another kind may have no white space for megabytes.
    const SHOWN: usize = 40;
    match found {
        Some(word) => {
            format!("expected {what}, found {:?}", String::from_iter(word.chars().take(SHOWN)))
        }
        None => format!("expected {what}, found the end of the line"),
    }
}
