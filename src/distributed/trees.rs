//! Collectives on whole trees. Small leaves are joined into buckets, so that the ranks meet a few
//! times and not once for each.

use std::hash::{DefaultHasher, Hash, Hasher};

use jounce_ir::{Collective, DType, Exchange, Result, Type};
use jounce_kernels::{Device, collectively};

use super::{collectives, rank, size};
use crate::array::{Array, try_named};
use crate::{Storage, Tree, array, concatenate, sparse, tree};

/// The most bytes that are joined. A leaf of half as many goes alone, which spares it a copy.
const BUCKET_BYTES: usize = 32 << 20;

/// The mean over all ranks of each leaf, with the same bits on every rank.
///
/// A row-sparse leaf stays so, and stores each row that some rank does. Half floats are summed in
/// `f32`. Integers and truth values have no mean of their dtype, and stay as they are.
///
/// ```
/// # use jounce::prelude::*;
/// let mut model = nn::Linear::new(3, 1);
/// let mut adam = optim::Adam::new(&model, 1e-3);
/// let x = distributed::shard(&ones([8, 3]));
/// let slopes = grad(|model: &nn::Linear| model.forward(&x).square().mean(..))(&model);
/// adam.update(&mut model, &distributed::average(&slopes));
/// # eval(&model)?;
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn average<T: Tree>(tree: &T) -> T {
    tree::rebuild(tree, on_leaves("average", &tree::leaves(tree), &means))
}

/// The root's value of each leaf, on every rank. All ranks give trees of the same shapes and dtypes.
///
/// A sparse leaf gets the root's pattern. That takes a read, so it cannot be traced.
///
/// ```
/// # use jounce::prelude::*;
/// // No seed is set, so each rank has drawn other weights.
/// let model = distributed::replicate(&nn::Linear::new(3, 1), 0);
/// # eval(&model)?;
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn replicate<T: Tree>(tree: &T, root: usize) -> T {
    tree::rebuild(tree, on_leaves("replicate", &tree::leaves(tree), &|x| copies(x, root)))
}

type Leafwise<'a> = &'a dyn Fn(&[&Array]) -> Result<Vec<Array>>;

/// Applies `f` under a name. If it fails, each result carries the error.
#[track_caller]
fn on_leaves(name: &'static str, leaves: &[&Array], f: Leafwise) -> Vec<Array> {
    try_named(name, || collectively(|| f(leaves)))
        .unwrap_or_else(|error| vec![Array::failed(error); leaves.len()])
}

fn means(leaves: &[&Array]) -> Result<Vec<Array>> {
    let mut means: Vec<Array> = leaves.iter().copied().cloned().collect();
    if size() == 1 {
        return Ok(means);
    }
    leaves.iter().try_for_each(|leaf| leaf.check())?;
    let mut floats: Vec<_> = means.iter_mut().filter(|x| x.dtype().is_differentiable()).collect();
    let terms = floats.iter().map(|x| x.astype(x.dtype().working())).collect();
    let sums = in_buckets(terms, Exchange::Sum, 0)?;
    for (x, sum) in floats.iter_mut().zip(sums) {
        **x = (sum / size()).astype(x.dtype()).to_storage(x.storage());
    }
    Ok(means)
}

fn copies(leaves: &[&Array], root: usize) -> Result<Vec<Array>> {
    if (size(), root) == (1, 0) {
        return Ok(leaves.iter().copied().cloned().collect());
    }
    leaves.iter().try_for_each(|leaf| leaf.check())?;
    let is_dense = |leaf: &Array| leaf.storage() == Storage::Dense;
    let dense = leaves.iter().copied().filter(|leaf| is_dense(leaf)).cloned().collect();
    let mut dense = in_buckets(dense, Exchange::FromRoot, root)?.into_iter();
    let copy = |leaf: &&Array| {
        if is_dense(leaf) {
            return Ok(dense.next().expect("each dense leaf has a copy"));
        }
        sparse_copy(leaf, root)
    };
    leaves.iter().map(copy).collect()
}

/// Sends the root's components, so that its stored zeros stay in the pattern.
fn sparse_copy(leaf: &Array, root: usize) -> Result<Array> {
    let packing = digest(&[leaf.ty()?], &[]);
    let op = Collective { root, packing, ..collectives::among_all(Exchange::FromRoot) };
    let fetch = |x: &Array| collectives::exchange(op, x);
    let (data, indices) = (leaf.data(), leaf.indices());
    let count = fetch(&array(indices.try_size()? as i64))?.item::<i64>()? as usize;
    let fetch_entries = |part: Array| {
        let mut shape = part.try_shape()?.to_vec();
        shape[0] = count;
        fetch(&if rank() == root { part } else { Array::zeros(shape, part.dtype()) })
    };
    let (data, indices) = (fetch_entries(data)?, fetch_entries(indices)?);
    Ok(match leaf.storage() {
        Storage::Csr => sparse::csr(data, indices, fetch(&leaf.indptr())?, leaf.dims()),
        Storage::Csc => sparse::csc(data, indices, fetch(&leaf.indptr())?, leaf.dims()),
        _ => sparse::row_sparse(data, indices, leaf.dims()),
    })
}

/// Runs an exchange that keeps types on each of the arrays.
fn in_buckets(mut arrays: Vec<Array>, exchange: Exchange, root: usize) -> Result<Vec<Array>> {
    let types = arrays.iter().map(Array::ty).collect::<Result<Vec<_>>>()?;
    let buckets = buckets(&arrays);
    let packing = digest(&types, &buckets);
    let op = Collective { root, packing, ..collectives::among_all(exchange) };
    let run = |x: &Array| collectives::exchange(op, x);
    for bucket in buckets {
        if let [alone] = bucket[..] {
            arrays[alone] = run(&arrays[alone])?;
            continue;
        }
        let joined = run(&concatenate(bucket.iter().map(|&i| arrays[i].flatten()), 0))?;
        let mut start = 0;
        for i in bucket {
            let end = start + arrays[i].size();
            arrays[i] = joined.slice_axis(0, start..end).reshape_like(&arrays[i]);
            start = end;
        }
    }
    Ok(arrays)
}

/// A number that is not zero, and the same in every process.
fn digest(types: &[&Type], buckets: &[Vec<usize>]) -> u32 {
    let mut hasher = DefaultHasher::new();
    // They also depend on where the leaves are placed.
    buckets.hash(&mut hasher);
    types.iter().for_each(|ty| ty.to_string().hash(&mut hasher));
    (hasher.finish() as u32).max(1)
}

/// The positions of the arrays that travel together: dense ones of one dtype and device.
fn buckets(arrays: &[Array]) -> Vec<Vec<usize>> {
    struct Open {
        kind: (DType, Option<Device>),
        bucket: usize,
        room: usize,
    }
    let (mut buckets, mut open) = (Vec::<Vec<usize>>::new(), Vec::<Open>::new());
    for (i, x) in arrays.iter().enumerate() {
        let kind = (x.dtype(), x.placement());
        let bytes = x.try_size().ok().filter(|_| !x.is_sparse()).map(|len| len * kind.0.size());
        let Some(bytes) = bytes.filter(|&bytes| bytes < BUCKET_BYTES / 2) else {
            buckets.push(vec![i]);
            continue;
        };
        if let Some(open) = open.iter_mut().rfind(|open| open.kind == kind && open.room >= bytes) {
            buckets[open.bucket].push(i);
            open.room -= bytes;
        } else {
            open.push(Open { kind, bucket: buckets.len(), room: BUCKET_BYTES - bytes });
            buckets.push(vec![i]);
        }
    }
    buckets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_dense_leaves_of_one_dtype_share_a_bucket_until_it_is_full() {
        let mib = |count: usize| Array::zeros(count << 18, DType::F32);
        let double = || Array::zeros(3, DType::F64);
        let rows = sparse::zeros(Storage::RowSparse, [4, 2], DType::F32);
        let leaves = [mib(15), double(), mib(16), rows, mib(15), mib(3), double()];
        assert_eq!(buckets(&leaves), [vec![0, 4], vec![1, 6], vec![2], vec![3], vec![5]]);
    }
}
