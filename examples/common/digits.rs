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

    /// Reads lines of 64 pixels and a label, with commas, semicolons or tabs between them.
    pub fn parse(text: &[u8]) -> Outcome<Self> {
        let separator =
            text.iter().find(|byte| b",;\t".contains(byte)).ok_or("there is no table")?;
        let mut options = csv::ReaderBuilder::new();
        options.delimiter(*separator).has_headers(false).flexible(true);
        let mut rows = Vec::new();
        for record in options.from_reader(text).records() {
            let record = record?;
            let line = record.position().map_or(0, csv::Position::line);
            let cells = record.iter().map(str::trim).filter(|cell| !cell.is_empty());
            let row: Result<Vec<_>, _> = cells.map(level).collect();
            match row.map_err(|cause| format!("line {line}: {cause}"))? {
                row if row.len() == PIXELS + 1 => rows.push(row),
                row if row.is_empty() => {}
                row => return Err(format!("line {line} has {} numbers, not 65", row.len()).into()),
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

fn level(cell: &str) -> Result<i32, String> {
    let found = cell.parse().ok().and_then(|x: f64| (0..=16).find(|&level| x == f64::from(level)));
    found.ok_or_else(|| format!("{cell:?} is not a whole number from 0 to 16"))
}
