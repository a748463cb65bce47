//! The format of LIBSVM and SVMlight: a line `LABEL [qid:N] INDEX:VALUE.. [# comment]` per example.

use std::ops::{Bound, Range, RangeBounds};
use std::path::Path;

use jounce_ir::Result;

use super::{Text, expected, parse};
use crate::array::caller;
use crate::{Array, array, sparse};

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
    let text = Text::read(path.as_ref(), caller("read_libsvm"))?;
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
    let examples = Examples::parse(&text, &(first..end.unwrap_or(usize::MAX)))?;
    let end = end.unwrap_or_else(|| examples.end());
    examples.into_arrays(&text, first..end)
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
    let origin = caller("read_libsvm_files");
    let (mut files, mut first, mut end) = (Vec::new(), 1, 0);
    for path in &paths {
        let text = Text::read(path.as_ref(), origin)?;
        let examples = Examples::parse(&text, &(0..usize::MAX))?;
        first = examples.entries.iter().fold(first, |first, entry| first.min(entry.0));
        end = end.max(examples.end());
        files.push((text, examples));
    }
    let arrays = files.into_iter().map(|(text, examples)| examples.into_arrays(&text, first..end));
    let arrays = arrays.collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|i| arrays[i].clone()))
}

/// Labelled rows in csr form, with the indices as the file spells them.
struct Examples {
    labels: Vec<f64>,
    entries: Vec<(usize, f64)>,
    indptr: Vec<i64>,
}

impl Examples {
    fn parse(text: &Text, indices: &Range<usize>) -> Result<Self> {
        let mut examples = Self { labels: Vec::new(), entries: Vec::new(), indptr: vec![0] };
        for (number, line) in text.lines().filter(|(_, line)| !line.starts_with('#')) {
            examples.push(line, indices).map_err(|cause| text.error_at(number, cause))?;
        }
        Ok(examples)
    }

    fn push(&mut self, line: &str, indices: &Range<usize>) -> Result<(), String> {
        let line = line.split_once('#').map_or(line, |(data, _comment)| data);
        let mut words = line.split_whitespace().peekable();
        self.labels.push(parse(words.next(), "one number as the label")?);
        if let Some(query) = words.next_if(|word| word.starts_with("qid:")) {
            parse::<i64>(query.strip_prefix("qid:"), "an integer after qid:")?;
        }
        let start = self.entries.len();
        for word in words {
            self.entries.push(entry(word, indices)?);
        }
        let row = &mut self.entries[start..];
        row.sort_unstable_by_key(|entry| entry.0);
        if let Some(pair) = row.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(format!("the feature index {} comes twice", pair[0].0));
        }
        self.indptr.push(self.entries.len() as i64);
        Ok(())
    }

    /// One more than the highest index.
    fn end(&self) -> usize {
        self.entries.iter().map(|entry| entry.0 + 1).max().unwrap_or(0)
    }

    fn into_arrays(self, text: &Text, indices: Range<usize>) -> Result<(Array, Array)> {
        let column = |(index, value): (usize, f64)| ((index - indices.start) as i64, value);
        let (columns, values): (Vec<_>, Vec<_>) = self.entries.into_iter().map(column).unzip();
        let shape = [self.labels.len(), indices.len()];
        let features = sparse::csr(array(values), array(columns), array(self.indptr), shape);
        Ok((text.finish(features)?, text.finish(array(self.labels))?))
    }
}

fn entry(word: &str, indices: &Range<usize>) -> Result<(usize, f64), String> {
    let (index, value) = word.split_once(':').ok_or_else(|| expected("INDEX:VALUE", Some(word)))?;
    match parse(Some(index), "a feature index")? {
        index if indices.contains(&index) => Ok((index, parse(Some(value), "a feature's value")?)),
        0 if indices.start == 1 => {
            Err("the feature index is 0, but indices start at 1; pass `0..` \
             for this file and those that go with it, or use read_libsvm_files"
                .to_owned())
        }
        index => Err(format!("the feature index {index} is out of the range {indices:?}")),
    }
}
