//! The Matrix Market exchange format: a banner, a line of sizes, and then a line per entry.

use std::path::Path;
use std::str::{FromStr, SplitWhitespace as Words};

use jounce_ir::{Complex64, DType, Element, Result};

use super::lines::{Lines, at_line};
use super::{computed, expected, parse, push, vector};
use crate::array::caller;
use crate::io::{Fault, declared_type, fail, on_file};
use crate::{Array, sparse};

/// Each row of a csr matrix takes memory, so a file of a few bytes could ask for any amount.
const MAX_EMPTY_ROWS: usize = 100_000_000;

const COMMENT: Option<u8> = Some(b'%');

/// Reads a Matrix Market file, like SciPy's `mmread`.
///
/// A `coordinate` file gives a csr matrix, with duplicates summed, and an `array` file a dense one.
/// The dtype is `f64` for `real` and `pattern`, `i64` for `integer`, `u64` for `unsigned-integer`
/// and `complex128` for `complex`. The other half of a `symmetric`, `skew-symmetric` or `hermitian`
/// matrix is filled in, so it is an error to list an entry and also its mirror image.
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
    let path = path.as_ref();
    on_file("read_matrix_market", caller("read_matrix_market"), path, || read(path))
}

fn read(path: &Path) -> Result<Array, Fault> {
    let mut lines = Lines::open(path)?;
    let Some(banner) = lines.parse_next(None, Banner::parse)? else {
        return fail("the file is empty");
    };
    let Some(header) = lines.parse_next(COMMENT, |line| Header::parse(banner, line))? else {
        return fail("the line of sizes is missing");
    };
    computed(match banner.field {
        Field::Real | Field::Pattern => Entries::<f64>::read(&header, lines)?.into_array(),
        Field::Integer => Entries::<i64>::read(&header, lines)?.into_array(),
        Field::Unsigned => Entries::<u64>::read(&header, lines)?.into_array(),
        Field::Complex => Entries::<Complex64>::read(&header, lines)?.into_array(),
    }?)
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
    fn parse(line: &str) -> Result<Self, Fault> {
        let words = &mut line.split_whitespace();
        // Some collections of graphs have a single percent sign.
        keyword(words, &[("%%MatrixMarket", ()), ("%MatrixMarket", ())])?;
        keyword(words, &[("matrix", ())])?;
        let (format, field) = (keyword(words, FORMATS)?, keyword(words, FIELDS)?);
        if (format, field) == (Format::Array, Field::Pattern) {
            return fail("a pattern needs the coordinate format");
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
    fn parse(banner: Banner, line: &str) -> Result<Self, Fault> {
        let words = &mut line.split_whitespace();
        let rows: usize = parse(words.next(), "the number of rows")?;
        let columns: usize = parse(words.next(), "the number of columns")?;
        if banner.symmetry != Symmetry::General && rows != columns {
            return fail(format!("a matrix with a symmetry is square, not {rows} by {columns}"));
        }
        declared_type(DType::F64, &[rows, columns])?;
        let size = rows * columns;
        let count = match (banner.format, banner.symmetry) {
            (Format::Coordinate, _) => parse(words.next(), "the number of entries")?,
            (Format::Array, Symmetry::General) => size,
            (Format::Array, Symmetry::Skew) => (size - rows) / 2,
            (Format::Array, _) => (size - rows) / 2 + rows,
        };
        if banner.format == Format::Coordinate && rows.saturating_sub(count) > MAX_EMPTY_ROWS {
            return fail(format!(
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

/// What the lines after the header list, with the mirror image of each entry that has one.
struct Entries<'a, T> {
    header: &'a Header,
    rows: Vec<i64>,
    columns: Vec<i64>,
    values: Vec<T>,
}

impl<'a, T: Number> Entries<'a, T> {
    fn read(header: &'a Header, mut lines: Lines) -> Result<Self, Fault> {
        let mut entries =
            Self { header, rows: Vec::new(), columns: Vec::new(), values: Vec::new() };
        let (count, sizes_line, mut places) = (header.count, lines.number, header.places());
        for found in 0..count {
            let place = if header.banner.format == Format::Array { places.next() } else { None };
            if lines.parse_next(COMMENT, |line| entries.add(line, place))?.is_none() {
                let cause = format!("the header promises {count} entries, but {found} follow");
                return Err(at_line(sizes_line, Fault(cause)));
            }
        }
        let extra = |_: &str| fail::<()>(format!("the header promises only {count} entries"));
        lines.parse_next(COMMENT, extra).map(|_| entries)
    }

    /// Adds a line's entry and its mirror image. The line starts with its place, unless that is given.
    fn add(&mut self, line: &str, place: Option<[usize; 2]>) -> Result<(), Fault> {
        let Header { banner, shape: [rows, columns], .. } = *self.header;
        let words = &mut line.split_whitespace();
        let [row, column] = match place {
            Some(place) => place,
            None => [index(words, "a row", rows)?, index(words, "a column", columns)?],
        };
        let value = if banner.field == Field::Pattern { T::ONE } else { T::parse(words)? };
        end_of_line(words)?;
        self.push(row, column, value)?;
        match (banner.symmetry, value.negated()) {
            _ if row == column => Ok(()),
            (Symmetry::General, _) => Ok(()),
            (Symmetry::Symmetric, _) => self.push(column, row, value),
            (Symmetry::Skew, Some(negated)) => self.push(column, row, negated),
            (Symmetry::Skew, None) => fail("the value's negative does not fit"),
            (Symmetry::Hermitian, _) => self.push(column, row, value.conjugate()),
        }
    }

    fn push(&mut self, row: usize, column: usize, value: T) -> Result<(), Fault> {
        push(&mut self.rows, row as i64)?;
        push(&mut self.columns, column as i64)?;
        push(&mut self.values, value)
    }

    fn places(&self) -> impl Iterator<Item = (i64, i64)> {
        self.rows.iter().copied().zip(self.columns.iter().copied())
    }

    /// A file that lists a whole matrix under a symmetric banner would be read as twice its values.
    fn refuse_both_halves(&self) -> Result<(), Fault> {
        // Off the diagonal, each listed entry is followed by its mirror image.
        let listed = || self.places().filter(|(row, column)| row != column).step_by(2);
        let mut upper = Vec::new();
        listed().filter(|(row, column)| row < column).try_for_each(|at| push(&mut upper, at))?;
        upper.sort_unstable();
        match listed().find(|&(row, column)| upper.binary_search(&(column, row)).is_ok()) {
            Some((row, column)) => fail(format!(
                "both ({0}, {1}) and ({1}, {0}) are listed; list one half of the matrix, or call \
                 it general in the first line",
                row + 1,
                column + 1
            )),
            None => Ok(()),
        }
    }

    fn into_array(self) -> Result<Array, Fault> {
        let Header { banner, shape: shape @ [rows, columns], .. } = *self.header;
        if banner.format == Format::Coordinate {
            if banner.symmetry != Symmetry::General {
                self.refuse_both_halves()?;
            }
            let values = vector(self.values);
            return Ok(sparse::from_triplets(
                values,
                vector(self.rows),
                vector(self.columns),
                shape,
            ));
        }
        let mut elements = Vec::new();
        elements.try_reserve_exact(rows * columns)?;
        elements.resize(rows * columns, T::default());
        for ((row, column), &value) in self.places().zip(&self.values) {
            elements[row as usize * columns + column as usize] = value;
        }
        Ok(Array::from_vec(elements, shape))
    }
}

fn keyword<T: Copy>(words: &mut Words, known: &[(&str, T)]) -> Result<T, Fault> {
    let word = words.next();
    let found = known.iter().find(|(name, _)| word.is_some_and(|w| w.eq_ignore_ascii_case(name)));
    let names = || known.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" or ");
    found.map(|(_, meaning)| *meaning).ok_or_else(|| expected(&names(), word))
}

/// Reads an index that counts from one, and returns it counted from zero.
fn index(words: &mut Words, what: &str, size: usize) -> Result<usize, Fault> {
    match parse(words.next(), what)? {
        index if (1..=size).contains(&index) => Ok(index - 1),
        index => fail(format!("expected {what} from 1 to {size}, found {index}")),
    }
}

fn end_of_line(words: &mut Words) -> Result<(), Fault> {
    words.next().map_or(Ok(()), |word| Err(expected("the end of the line", Some(word))))
}

/// The type of a file's values.
trait Number: Element + Default {
    const ONE: Self;

    fn parse(words: &mut Words) -> Result<Self, Fault>;

    fn negated(self) -> Option<Self>;

    fn conjugate(self) -> Self {
        self
    }
}

/// A float, whose exponent Fortran may have marked with a `D`.
fn real(word: Option<&str>, what: &str) -> Result<f64, Fault> {
    const LONGEST: usize = 100;
    let fortran = |word: &str| word.replace(['d', 'D'], "e").parse().ok();
    let value = word.and_then(|word| match word.parse() {
        Ok(value) => Some(value),
        Err(_) => (word.len() <= LONGEST).then(|| fortran(word))?,
    });
    value.ok_or_else(|| expected(what, word))
}

/// An integer, which may be written as a float that holds it exactly, such as `1e+05`.
fn whole<T: FromStr + TryFrom<i64>>(word: Option<&str>, what: &str) -> Result<T, Fault> {
    const EXACT_BELOW: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    parse(word, what).or_else(|fault| {
        let value = real(word, what).ok().filter(|x| x.fract() == 0.0 && x.abs() < EXACT_BELOW);
        value.and_then(|x| T::try_from(x as i64).ok()).ok_or(fault)
    })
}

macro_rules! real_number {
    ($type:ty, $parse:ident, $what:literal, $negate:expr) => {
        impl Number for $type {
            const ONE: Self = 1 as Self;

            fn parse(words: &mut Words) -> Result<Self, Fault> {
                $parse(words.next(), $what)
            }

            fn negated(self) -> Option<Self> {
                $negate(self)
            }
        }
    };
}

real_number!(f64, real, "a number", |x: f64| Some(-x));
real_number!(i64, whole, "a 64-bit integer", i64::checked_neg);
real_number!(u64, whole, "an unsigned 64-bit integer", u64::checked_neg);

impl Number for Complex64 {
    const ONE: Self = Self::new(1.0, 0.0);

    fn parse(words: &mut Words) -> Result<Self, Fault> {
        let re = real(words.next(), "a real part")?;
        Ok(Self::new(re, real(words.next(), "an imaginary part")?))
    }

    fn negated(self) -> Option<Self> {
        Some(-self)
    }

    fn conjugate(self) -> Self {
        self.conj()
    }
}
