//! Arrays as text: `Display` is NumPy's `str` and `Debug` its `repr`.

mod entries;
mod numbers;

use std::fmt;

use jounce_ir::{DType, Error, Result, Scalar, Storage};

use crate::Array;

const LINE_WIDTH: usize = 75;
/// An array with more elements is summarised: each long axis shows only its ends.
const MAX_SHOWN: usize = 1000;
/// The entries shown at each end of such an axis.
const EDGE: usize = 3;
/// The most elements of a summary, which cannot shorten an array that has many short axes.
const MAX_SUMMARY: usize = 1 << 20;
/// The most digits after the point, unless the format states a precision.
const PRECISION: usize = 8;

/// Computes the array and prints it as NumPy's `str` does. `{:.3}` limits the digits after the
/// point. An array that cannot be read prints the reason. A sparse array of over 1,000 elements
/// lists its first and last stored ones, as in SciPy.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(format!("{:.2}", array([[0.5, -1.0], [3.14159, 10.0]])), "[[ 0.5  -1.  ]\n [ 3.14 10.  ]]");
/// ```
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print(self, f, Shown::str)
    }
}

/// Like `Display`, but as NumPy's `repr`.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(format!("{:?}", ones([2])), "array([1., 1.], dtype=float32)");
/// ```
impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print(self, f, Shown::repr)
    }
}

fn print(
    array: &Array,
    f: &mut fmt::Formatter<'_>,
    style: fn(&Shown, Option<usize>) -> String,
) -> fmt::Result {
    let text = if array.is_sparse() && array.try_size().is_ok_and(|size| size > MAX_SHOWN) {
        entries::summary(array, f.precision())
    } else {
        Shown::of(array).map(|shown| style(&shown, f.precision()))
    };
    match (text, array.ty()) {
        (Ok(text), _) => f.write_str(&text),
        (Err(error), Ok(ty)) => write!(f, "<{ty}: {error}>"),
        (Err(error), Err(_)) => write!(f, "<{error}>"),
    }
}

/// The part of an array that is printed.
struct Shown {
    dtype: DType,
    storage: Storage,
    sizes: Vec<usize>,
    summarised: bool,
    /// In row-major order, without those that the summary leaves out.
    elements: Vec<Scalar>,
}

impl Shown {
    fn of(array: &Array) -> Result<Self> {
        let dense = array.spelled_out()?;
        let bytes = dense.value()?.bytes()?;
        let (dtype, sizes) = (array.dtype(), array.shape());
        let shown: usize = sizes.iter().map(|&size| size.min(2 * EDGE)).product();
        if shown > MAX_SUMMARY {
            let cause = format!("a summary of {shown} elements is over the limit of 2^20");
            return Err(Error::new("print", cause));
        }
        let count: usize = sizes.iter().product();
        let summarised = count > MAX_SHOWN;
        let mut offsets = if count == 0 { vec![] } else { vec![0] };
        for &size in &sizes {
            let within =
                |row: usize| entries(size, summarised).flatten().map(move |i| row * size + i);
            offsets = offsets.into_iter().flat_map(within).collect();
        }
        let read =
            |at: usize| Scalar::from_bytes(dtype, &bytes[at * dtype.size()..][..dtype.size()]);
        let elements = offsets.into_iter().map(read).collect();
        Ok(Self { dtype, storage: array.storage(), sizes, summarised, elements })
    }

    fn str(&self, precision: Option<usize>) -> String {
        if self.sizes.is_empty() {
            return numbers::alone(self.elements[0], precision);
        }
        self.nested(precision, "", 0, LINE_WIDTH)
    }

    fn repr(&self, precision: Option<usize>) -> String {
        const PREFIX: &str = "array(";
        let text = PREFIX.to_owned() + &self.nested(precision, ",", PREFIX.len(), LINE_WIDTH - 1);
        let notes = self.notes();
        if notes.is_empty() {
            return text + ")";
        }
        let last_line = text.lines().last().map_or(0, str::len);
        let fits = last_line + ", ".len() + notes.len() + ")".len() <= LINE_WIDTH;
        let gap = if fits { " ".to_owned() } else { format!("\n{:1$}", "", PREFIX.len()) };
        format!("{text},{gap}{notes})")
    }

    /// What `repr` must add because the elements do not show it.
    fn notes(&self) -> String {
        let is_empty = self.elements.is_empty();
        let mut notes = Vec::new();
        if self.summarised || is_empty && self.sizes != [0] {
            let sizes: Vec<_> = self.sizes.iter().map(usize::to_string).collect();
            let comma = if sizes.len() == 1 { "," } else { "" };
            notes.push(format!("shape=({}{comma})", sizes.join(", ")));
        }
        if is_empty
            || !matches!(self.dtype, DType::Bool | DType::I64 | DType::F64 | DType::Complex128)
        {
            notes.push(format!("dtype={}", numpy_name(self.dtype)));
        }
        if self.storage.is_sparse() {
            notes.push(format!("storage={}", self.storage));
        }
        notes.join(", ")
    }

    /// The elements in brackets, for text that starts at `column` and may reach `width`.
    fn nested(&self, precision: Option<usize>, comma: &str, column: usize, width: usize) -> String {
        if self.elements.is_empty() {
            return "[]".to_owned();
        }
        let mut words =
            numbers::aligned(&self.elements, precision.unwrap_or(PRECISION)).into_iter();
        if self.sizes.is_empty() {
            return words.collect::<String>().trim_start().to_owned();
        }
        let mut layout = Layout { words: &mut words, summarised: self.summarised, comma };
        layout.block(&self.sizes, column, width)
    }
}

/// The entries that are shown of an axis, with `None` in the place of those left out.
fn entries(size: usize, summarised: bool) -> impl Iterator<Item = Option<usize>> {
    let (head, tail) =
        if summarised && size > 2 * EDGE { (EDGE, size - EDGE) } else { (size, size) };
    (0..head).map(Some).chain((head < tail).then_some(None)).chain((tail..size).map(Some))
}

fn numpy_name(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "bool",
        DType::I8 => "int8",
        DType::I16 => "int16",
        DType::I32 => "int32",
        DType::I64 => "int64",
        DType::U8 => "uint8",
        DType::U16 => "uint16",
        DType::U32 => "uint32",
        DType::U64 => "uint64",
        DType::F16 => "float16",
        DType::BF16 => "bfloat16",
        DType::F32 => "float32",
        DType::F64 => "float64",
        DType::Complex64 | DType::Complex128 => dtype.name(),
    }
}

/// Sets words in nested brackets and wraps the lines.
struct Layout<'a> {
    words: &'a mut dyn Iterator<Item = String>,
    summarised: bool,
    /// What follows each entry but the last.
    comma: &'a str,
}

impl Layout<'_> {
    /// The next block of these sizes, whose opening bracket is at `column`.
    fn block(&mut self, sizes: &[usize], column: usize, width: usize) -> String {
        // Each level takes a column on either side for its brackets.
        let (column, width) = (column + 1, width.saturating_sub(1));
        let inner = &sizes[1..];
        let items: Vec<String> = entries(sizes[0], self.summarised)
            .map(|entry| match entry {
                None => "...".to_owned(),
                Some(_) if inner.is_empty() => self.words.next().unwrap_or_default(),
                Some(_) => self.block(inner, column, width),
            })
            .collect();
        if inner.is_empty() {
            return format!("[{}]", self.wrapped(&items, column, width));
        }
        let gap = format!("{}{}{:column$}", self.comma, "\n".repeat(inner.len()), "");
        format!("[{}]", items.join(&gap))
    }

    fn wrapped(&self, words: &[String], column: usize, width: usize) -> String {
        let (mut text, mut end) = (words[0].clone(), column + words[0].len());
        for word in &words[1..] {
            text += self.comma;
            end += self.comma.len() + 1 + word.len();
            if end > width {
                text = format!("{}\n{:column$}", text.trim_end(), "");
                end = column + word.len();
            } else {
                text.push(' ');
            }
            text += word;
        }
        text
    }
}
