//! The format of LIBSVM and SVMlight: a line `LABEL [qid:N] INDEX:VALUE.. [# comment]` per example.

use std::ops::{Bound, Range, RangeBounds};
use std::path::Path;

use jounce_ir::{DType, Result};

use super::lines::Lines;
use super::{computed, expected, parse, push, vector};
use crate::array::caller;
use crate::io::{Fault, declared_type, fail, on_file};
use crate::{Array, sparse};

/// Reads a libsvm file into its features, a csr matrix with a row per example, and its labels. Both
/// are `f64`. Query ids are skipped.
///
/// `indices` is the range of feature indices that become columns, and any other is an error. It
/// starts at 1 and ends with the file's highest index, unless it says otherwise: `..` suits most
/// files, `0..` those that count from zero, and `..=n` gives `n` columns whichever are used.
///
/// ```
/// # use jounce::prelude::*;
/// let (features, labels) = sparse::read_libsvm("examples/data/heart_scale", ..)?;
/// assert_eq!((features.shape(), labels.shape()), (vec![270, 13], vec![270]));
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn read_libsvm(
    path: impl AsRef<Path>,
    indices: impl RangeBounds<usize>,
) -> Result<(Array, Array)> {
    let path = path.as_ref();
    let first = match indices.start_bound() {
        Bound::Included(&first) => first,
        Bound::Excluded(before) => before.saturating_add(1),
        Bound::Unbounded => 1,
    };
    let end = match indices.end_bound() {
        Bound::Included(last) => Some(last.saturating_add(1)),
        Bound::Excluded(&end) => Some(end),
        Bound::Unbounded => None,
    };
    on_file("read_libsvm", caller("read_libsvm"), path, || {
        let examples = Examples::read(path, &(first..end.unwrap_or(usize::MAX)))?;
        let end = end.unwrap_or_else(|| examples.end());
        examples.into_arrays(first..end)
    })
}

/// Reads libsvm files that belong together, such as a training set and a test set, so that they
/// get the same columns. As in scikit-learn's `load_svmlight_files`, they count from zero if any
/// of them has the index 0, and otherwise from one. See [`read_libsvm`].
///
/// ```
/// # use jounce::prelude::*;
/// let [(features, _labels)] = sparse::read_libsvm_files(["examples/data/heart_scale"])?;
/// assert_eq!(features.shape(), [270, 13]);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn read_libsvm_files<const N: usize>(
    paths: [impl AsRef<Path>; N],
) -> Result<[(Array, Array); N]> {
    const OP: &str = "read_libsvm_files";
    let origin = caller(OP);
    let (mut files, mut first, mut end) = (Vec::new(), 1, 0);
    for path in paths.iter().map(AsRef::as_ref) {
        let examples = on_file(OP, origin, path, || Examples::read(path, &(0..usize::MAX)))?;
        first = examples.indices.iter().copied().fold(first, usize::min);
        end = end.max(examples.end());
        files.push((path, examples));
    }
    let arrays = files
        .into_iter()
        .map(|(path, examples)| on_file(OP, origin, path, || examples.into_arrays(first..end)));
    let arrays = arrays.collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|i| arrays[i].clone()))
}

/// Labelled rows in csr form, with the indices as the file spells them.
#[derive(Default)]
struct Examples {
    labels: Vec<f64>,
    values: Vec<f64>,
    indices: Vec<usize>,
    indptr: Vec<i64>,
    /// The line in hand, which may come in any order.
    row: Vec<(usize, f64)>,
}

impl Examples {
    fn read(path: &Path, indices: &Range<usize>) -> Result<Self, Fault> {
        let mut lines = Lines::open(path)?;
        let mut examples = Self { indptr: vec![0], ..Self::default() };
        while lines.parse_next(Some(b'#'), |line| examples.add(line, indices))?.is_some() {}
        Ok(examples)
    }

    fn add(&mut self, line: &str, indices: &Range<usize>) -> Result<(), Fault> {
        let mut words = line.split_whitespace().peekable();
        push(&mut self.labels, parse(words.next(), "one number as the label")?)?;
        if let Some(query) = words.next_if(|word| word.starts_with("qid:")) {
            parse::<i64>(query.strip_prefix("qid:"), "an integer after qid:")?;
        }
        words.try_for_each(|word| push(&mut self.row, entry(word, indices)?))?;
        self.row.sort_unstable_by_key(|entry| entry.0);
        if let Some(pair) = self.row.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return fail(format!("the feature index {} comes twice", pair[0].0));
        }
        for (index, value) in self.row.drain(..) {
            push(&mut self.indices, index)?;
            push(&mut self.values, value)?;
        }
        push(&mut self.indptr, self.values.len() as i64)
    }

    /// One more than the highest index.
    fn end(&self) -> usize {
        self.indices.iter().max().map_or(0, |highest| highest + 1)
    }

    fn into_arrays(self, range: Range<usize>) -> Result<(Array, Array), Fault> {
        let shape = declared_type(DType::F64, &[self.labels.len(), range.len()])?.shape;
        // Items of one size are collected in place.
        let columns = self.indices.into_iter().map(|index| (index - range.start) as i64).collect();
        let features =
            sparse::csr(vector(self.values), vector(columns), vector(self.indptr), shape);
        Ok((computed(features)?, computed(vector(self.labels))?))
    }
}

fn entry(word: &str, indices: &Range<usize>) -> Result<(usize, f64), Fault> {
    let (index, value) = word.split_once(':').ok_or_else(|| expected("INDEX:VALUE", Some(word)))?;
    match parse(Some(index), "a feature index")? {
        index if indices.contains(&index) => Ok((index, parse(Some(value), "a feature's value")?)),
        0 if indices.start == 1 => fail(
            "the feature index is 0, but indices start at 1; pass `0..` \
             for this file and those that go with it, or use read_libsvm_files",
        ),
        index => fail(format!("the feature index {index} is out of the range {indices:?}")),
    }
}
