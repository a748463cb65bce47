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
        let text = include_bytes!("../data/digits.csv").as_slice();
        let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text);
        let table = array(reader.deserialize().collect::<Result<Vec<Vec<i32>>, _>>()?);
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
