//! The Matrix Market exchange format: a banner, a line of sizes, and then a line per entry.

use std::path::Path;
use std::str::SplitWhitespace as Words;

use jounce_ir::{Complex64, Element, Result};

use super::{Text, expected, parse};
use crate::array::caller;
use crate::{Array, array, sparse};

/// Each row of a csr matrix takes memory, so a file of a few bytes could ask for any amount.
const MAX_EMPTY_ROWS: usize = 100_000_000;

/// Reads a Matrix Market file, like SciPy's `mmread`.
///
/// A `coordinate` file gives a csr matrix, with duplicates summed, and an `array` file a dense one.
/// The dtype is `f64` for `real` and `pattern`, `i64` for `integer`, `u64` for `unsigned-integer`
/// and `complex128` for `complex`. The other half of a `symmetric`, `skew-symmetric` or `hermitian`
/// matrix is filled in.
///
/// ```
/// # use jounce::prelude::*;
/// let path = std::env::temp_dir().join("jounce-example.mtx");
/// std::fs::write(&path, "%%MatrixMarket matrix coordinate real symmetric\n2 2 1\n2 1 0.5\n")?;
/// assert_eq!(sparse::read_matrix_market(&path)?.to_vec::<f64>()?, [0.0, 0.5, 0.5, 0.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[track_caller]
pub fn read_matrix_market(path: impl AsRef<Path>) -> Result<Array> {
    let text = Text::read(path.as_ref(), caller("read_matrix_market"))?;
    let mut lines = text.lines();
    let (number, line) = lines.next().ok_or_else(|| text.error("the file is empty"))?;
    let banner = Banner::parse(line).map_err(|cause| text.error_at(number, cause))?;

    let mut lines = lines.filter(|(_, line)| !line.starts_with('%'));
    let (number, line) = lines.next().ok_or_else(|| text.error("the line of sizes is missing"))?;
    let header = Header::parse(banner, line).map_err(|cause| text.error_at(number, cause))?;

    let body = Body { text: &text, header, sizes_line: number };
    text.finish(match banner.field {
        Field::Real | Field::Pattern => body.read::<f64>(lines)?,
        Field::Integer => body.read::<i64>(lines)?,
        Field::Unsigned => body.read::<u64>(lines)?,
        Field::Complex => body.read::<Complex64>(lines)?,
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Coordinate,
    Array,
}

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Real,
    Integer,
    Unsigned,
    Complex,
    Pattern,
}

#[derive(Clone, Copy, PartialEq)]
enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

const FORMATS: &[(&str, Format)] = &[("coordinate", Format::Coordinate), ("array", Format::Array)];

const FIELDS: &[(&str, Field)] = &[
    ("real", Field::Real),
    ("double", Field::Real),
    ("integer", Field::Integer),
    ("unsigned-integer", Field::Unsigned),
    ("complex", Field::Complex),
    ("pattern", Field::Pattern),
];

const SYMMETRIES: &[(&str, Symmetry)] = &[
    ("general", Symmetry::General),
    ("symmetric", Symmetry::Symmetric),
    ("skew-symmetric", Symmetry::Skew),
    ("hermitian", Symmetry::Hermitian),
];

/// The first line.
#[derive(Clone, Copy)]
struct Banner {
    format: Format,
    field: Field,
    symmetry: Symmetry,
}

impl Banner {
    fn parse(line: &str) -> Result<Self, String> {
        let words = &mut line.split_whitespace();
        // Some collections of graphs have a single percent sign.
        keyword(words, &[("%%MatrixMarket", ()), ("%MatrixMarket", ())])?;
        keyword(words, &[("matrix", ())])?;
        let (format, field) = (keyword(words, FORMATS)?, keyword(words, FIELDS)?);
        if (format, field) == (Format::Array, Field::Pattern) {
            return Err("a pattern needs the coordinate format".to_owned());
        }
        Ok(Self { format, field, symmetry: keyword(words, SYMMETRIES)? })
    }
}

/// The banner and the line of sizes.
struct Header {
    banner: Banner,
    shape: [usize; 2],
    /// How many entries the file claims to list. Nothing is allocated on its word.
    count: usize,
}

impl Header {
    fn parse(banner: Banner, line: &str) -> Result<Self, String> {
        let words = &mut line.split_whitespace();
        let rows: usize = parse(words.next(), "the number of rows")?;
        let columns: usize = parse(words.next(), "the number of columns")?;
        if banner.symmetry != Symmetry::General && rows != columns {
            return Err(format!("a matrix with a symmetry is square, not {rows} by {columns}"));
        }
        let Some(size) = rows.checked_mul(columns) else {
            return Err(format!("a matrix of {rows} by {columns} is too large"));
        };
        let count = match (banner.format, banner.symmetry) {
            (Format::Coordinate, _) => parse(words.next(), "the number of entries")?,
            (Format::Array, Symmetry::General) => size,
            (Format::Array, Symmetry::Skew) => (size - rows) / 2,
            (Format::Array, _) => (size - rows) / 2 + rows,
        };
        if banner.format == Format::Coordinate && rows.saturating_sub(count) > MAX_EMPTY_ROWS {
            return Err(format!(
                "{rows} rows are too many for {count} entries: each takes memory, and at most \
                 {MAX_EMPTY_ROWS} may be empty"
            ));
        }
        end_of_line(words).map(|()| Self { banner, shape: [rows, columns], count })
    }

    /// The place of each line of an `array` file: by columns, and of a symmetric matrix only the
    /// lower triangle.
    fn places(&self) -> impl Iterator<Item = [usize; 2]> {
        let ([rows, columns], symmetry) = (self.shape, self.banner.symmetry);
        let top = move |column| match symmetry {
            Symmetry::General => 0,
            Symmetry::Skew => column + 1,
            Symmetry::Symmetric | Symmetry::Hermitian => column,
        };
        (0..columns).flat_map(move |column| (top(column)..rows).map(move |row| [row, column]))
    }
}

/// The lines after the header.
struct Body<'a> {
    text: &'a Text<'a>,
    header: Header,
    sizes_line: usize,
}

impl Body<'_> {
    fn read<'a, T: Number>(&self, lines: impl Iterator<Item = (usize, &'a str)>) -> Result<Array> {
        let Header { banner, shape, count } = self.header;
        let (mut entries, mut places, mut found) = (Vec::new(), self.header.places(), 0);
        for (number, line) in lines {
            found += 1;
            let pushed = match banner.format {
                _ if found > count => Err(format!("the header promises only {count} entries")),
                Format::Coordinate => self.push::<T>(line, None, &mut entries),
                Format::Array => self.push(line, places.next(), &mut entries),
            };
            pushed.map_err(|cause| self.text.error_at(number, cause))?;
        }
        if found < count {
            let cause = format!("the header promises {count} entries, but {found} follow");
            return Err(self.text.error_at(self.sizes_line, cause));
        }
        Ok(match banner.format {
            Format::Coordinate => compressed(&entries, shape),
            Format::Array => dense(&entries, shape),
        })
    }

    /// Adds a line's entry and its mirror image. The line starts with its place, unless that is given.
    fn push<T: Number>(
        &self,
        line: &str,
        place: Option<[usize; 2]>,
        entries: &mut Vec<([usize; 2], T)>,
    ) -> Result<(), String> {
        let Header { banner, shape: [rows, columns], .. } = self.header;
        let words = &mut line.split_whitespace();
        let [row, column] = match place {
            Some(place) => place,
            None => [index(words, "a row", rows)?, index(words, "a column", columns)?],
        };
        let value = if banner.field == Field::Pattern { T::ONE } else { T::parse(words)? };
        entries.push(([row, column], value));
        let mirrored = match banner.symmetry {
            _ if row == column => None,
            Symmetry::General => None,
            Symmetry::Symmetric => Some(value),
            Symmetry::Skew => Some(value.negated().ok_or("the value's negative does not fit")?),
            Symmetry::Hermitian => Some(value.conjugate()),
        };
        entries.extend(mirrored.map(|value| ([column, row], value)));
        end_of_line(words)
    }
}

fn compressed<T: Number>(entries: &[([usize; 2], T)], shape: [usize; 2]) -> Array {
    let along = |axis: usize| array(Vec::from_iter(entries.iter().map(|e| e.0[axis] as i64)));
    let values = Array::from_vec(entries.iter().map(|e| e.1).collect(), [entries.len()]);
    sparse::from_triplets(values, along(0), along(1), shape)
}

fn dense<T: Number>(entries: &[([usize; 2], T)], [rows, columns]: [usize; 2]) -> Array {
    let mut elements = vec![T::default(); rows * columns];
    entries.iter().for_each(|&([row, column], value)| elements[row * columns + column] = value);
    Array::from_vec(elements, [rows, columns])
}

fn keyword<T: Copy>(words: &mut Words, known: &[(&str, T)]) -> Result<T, String> {
    let word = words.next();
    let found = known.iter().find(|(name, _)| word.is_some_and(|w| w.eq_ignore_ascii_case(name)));
    let names = || known.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" or ");
    found.map(|(_, meaning)| *meaning).ok_or_else(|| expected(&names(), word))
}

/// Reads an index that counts from one, and returns it counted from zero.
fn index(words: &mut Words, what: &str, size: usize) -> Result<usize, String> {
    match parse(words.next(), what)? {
        index if (1..=size).contains(&index) => Ok(index - 1),
        index => Err(format!("expected {what} from 1 to {size}, found {index}")),
    }
}

fn end_of_line(words: &mut Words) -> Result<(), String> {
    words.next().map_or(Ok(()), |word| Err(expected("the end of the line", Some(word))))
}

/// The type of a file's values.
trait Number: Element + Default {
    const ONE: Self;

    fn parse(words: &mut Words) -> Result<Self, String>;

    fn negated(self) -> Option<Self>;

    fn conjugate(self) -> Self {
        self
    }
}

macro_rules! real_number {
    ($type:ty, $what:literal, $negate:expr) => {
        impl Number for $type {
            const ONE: Self = 1 as Self;

            fn parse(words: &mut Words) -> Result<Self, String> {
                parse(words.next(), $what)
            }

            fn negated(self) -> Option<Self> {
                $negate(self)
            }
        }
    };
}

real_number!(f64, "a number", |x: f64| Some(-x));
real_number!(i64, "a 64-bit integer", i64::checked_neg);
real_number!(u64, "an unsigned 64-bit integer", u64::checked_neg);

impl Number for Complex64 {
    const ONE: Self = Self::new(1.0, 0.0);

    fn parse(words: &mut Words) -> Result<Self, String> {
        let re = parse(words.next(), "a real part")?;
        Ok(Self::new(re, parse(words.next(), "an imaginary part")?))
    }

    fn negated(self) -> Option<Self> {
        Some(-self)
    }

    fn conjugate(self) -> Self {
        self.conj()
    }
}
