//! The handwritten digits.

use jounce::prelude::*;

use super::common::Outcome;

pub const PIXELS: usize = 64;
pub const CLASSES: usize = 10;

/// Images of 8×8 pixels from 0 to 1, a row each, and their labels.
#[derive(Clone, Tree)]
pub struct Digits {
    pub images: Array,
    pub labels: Array,
}

impl Digits {
    pub fn load() -> Outcome<Self> {
        Self::parse(include_bytes!("../data/digits.csv"))
    }

    /// Reads lines of pixels from 0 to 16 and then a label, with commas between them.
    pub fn parse(text: &[u8]) -> Outcome<Self> {
        let mut options = csv::ReaderBuilder::new();
        options.has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut rows: Vec<Vec<i32>> = Vec::new();
        for record in options.from_reader(text).records() {
            match record? {
                blank if blank.as_slice().is_empty() => {}
                row if row.len() == PIXELS + 1 => rows.push(row.deserialize(None)?),
                row => {
                    let (line, count) = (row.position().map_or(0, csv::Position::line), row.len());
                    return Err(
                        format!("line {line} needs {PIXELS} commas, not {}", count - 1).into()
                    );
                }
            }
        }
        let table = array(rows);
        Ok(Self { images: table.slice(s![.., ..PIXELS]) / 16, labels: table.slice(s![.., PIXELS]) })
    }

    pub fn rows(&self, rows: &Array) -> Self {
        self.map(|column| column.take(rows, 0))
    }

    /// A random four fifths to train on, and the rest to test on.
    pub fn split(&self) -> (Self, Self) {
        let count = self.labels.size();
        let rows = random::permutation(count);
        (self.rows(&rows.slice(s![count / 5..])), self.rows(&rows.slice(s![..count / 5])))
    }
}
