//! What the ops on the parts of sparse arrays compute.

use std::collections::BTreeSet;

use super::{at, combine, indices, widen};
use crate::elementwise::binary;
use crate::{Binary, Entries, Error, Reduction, Result, Scalar, Tensor};

pub(super) fn run(op: &Entries, args: &[&Tensor]) -> Result<Tensor> {
    let list =
        |i: usize| args[i].iter().map(|index| index.to::<i64>() as usize).collect::<Vec<_>>();
    Ok(match op {
        Entries::Nonzero { .. } => {
            index_list(args[0].iter().enumerate().filter(|(_, flag)| flag.to()).map(|(i, _)| i))
        }
        Entries::Distinct { .. } => index_list(BTreeSet::from_iter(list(0))),
        Entries::Count(_) => index_list(0..list(0)[0]),
        Entries::Require(cause) => match args[1].iter().position(|holds| !holds.to::<bool>()) {
            None => args[0].clone(),
            Some(at) => {
                let value = args[2].get(at).to::<i64>().to_string();
                let cause = cause.replace("{at}", &at.to_string()).replace("{value}", &value);
                return Err(Error::new(op.name(), cause));
            }
        },
        Entries::Rows(_) => index_list(rows(&list(0))),
        Entries::Product => {
            product(args[0], &rows(&list(2)), &list(1), args[3], args[2].sizes()[0] - 1)
        }
        Entries::TransposedProduct(len) => {
            let len = len.fixed().expect("every name has a value");
            product(args[0], &list(1), &rows(&list(2)), args[3], len)
        }
        Entries::SampledProduct => {
            let (a, b) = (args[0], args[1]);
            let sums = list(2).into_iter().zip(list(3)).map(|(i, j)| {
                let terms = (0..a.sizes()[1]).map(|k| times(at(a, &[i, k]), at(b, &[j, k])));
                combine(Reduction::Sum, a.dtype(), terms)
            });
            Tensor::collect(a.dtype(), args[2].sizes(), sums)
        }
        Entries::Values(_) => args[0].clone(),
        Entries::Indices(_) => args[1].clone(),
        Entries::Indptr => args[2].clone(),
        Entries::Pack(..) => unreachable!("its result is several tensors"),
    })
}

fn index_list(items: impl IntoIterator<Item = usize>) -> Tensor {
    let items: Vec<_> = items.into_iter().map(|item| item as i64).collect();
    Tensor::new(&[items.len()], &items)
}

fn rows(indptr: &[usize]) -> Vec<usize> {
    indptr.windows(2).enumerate().flat_map(|(row, ends)| vec![row; ends[1] - ends[0]]).collect()
}

/// `x` multiplied by the matrix with `len` rows that has these entries.
fn product(values: &Tensor, rows: &[usize], columns: &[usize], x: &Tensor, len: usize) -> Tensor {
    let mut entries = vec![Vec::new(); len];
    rows.iter().enumerate().for_each(|(entry, &row)| entries[row].push(entry));
    let sizes = [len, x.sizes()[1]];
    let sums = indices(&sizes).map(|index| {
        let term = |&entry: &usize| times(values.get(entry), at(x, &[columns[entry], index[1]]));
        combine(Reduction::Sum, x.dtype(), entries[index[0]].iter().map(term))
    });
    Tensor::collect(x.dtype(), &sizes, sums)
}

fn times(a: Scalar, b: Scalar) -> Scalar {
    binary(Binary::Mul, widen(a), widen(b))
}
