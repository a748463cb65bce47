//! Each rank's part of the data and of the random draws.

use std::ops::Range;

use jounce_ir::Result;

use super::{rank, size};
use crate::array::{Array, caller, named};
use crate::ops::ensure;
use crate::{Tree, stream, tree};

/// This rank's rows of each leaf of a batch.
///
/// The ranks must divide the number of rows, or the [`average`](super::average) of their means
/// would not be the mean of the batch. For any number of rows, see [`shard_range`].
///
/// ```
/// # use jounce::prelude::*;
/// let (images, labels) = distributed::shard(&(ones([64, 8]), arange(64)));
/// assert_eq!(images.shape(), [64 / distributed::size(), 8]);
/// assert_eq!(labels.size(), 64 / distributed::size());
/// ```
#[track_caller]
pub fn shard<T: Tree>(batch: &T) -> T {
    let mut parts = Vec::new();
    for leaf in tree::leaves(batch) {
        parts.push(named("shard", || own_rows(leaf)));
    }
    tree::rebuild(batch, parts)
}

fn own_rows(x: &Array) -> Result<Array> {
    let (ty, ranks) = (x.ty()?, size());
    ensure!(ty.rank() > 0, "a scalar ({ty}) has no rows to share out");
    if ranks == 1 {
        return Ok(x.clone());
    }
    let rows = ty.shape[0].fixed().filter(|rows| rows % ranks == 0);
    ensure!(rows.is_some(), "{ranks} ranks cannot have equal parts of {ty}; see shard_range");
    Ok(x.slice_axis(0, shard_range(rows.unwrap_or(0))))
}

/// This rank's part of `0..len`. The parts follow each other, and differ in length by one at most.
///
/// ```
/// # use jounce::prelude::*;
/// let files = ["a.npy", "b.npy", "c.npy"];
/// let own = &files[distributed::shard_range(files.len())];
/// assert!(own.len() <= 3_usize.div_ceil(distributed::size()));
/// ```
pub fn shard_range(len: usize) -> Range<usize> {
    let start = |rank: usize| rank * (len / size()) + rank.min(len % size());
    start(rank())..start(rank() + 1)
}

/// Gives this thread draws that differ from rank to rank, as dropout needs. Rank 0 keeps its stream.
///
/// Call it after drawing what the ranks share, such as the first weights. If all ranks draw equally
/// often, [restoring](crate::random::restore) rank 0's state and calling this resumes each of them.
///
/// ```
/// # use jounce::prelude::*;
/// random::seed(0);
/// let shared = nn::Linear::new(3, 1);
/// distributed::shard_random()?;
/// let own = random::normal([8, 3]);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn shard_random() -> Result<()> {
    let origin = caller("shard_random");
    stream::fork(rank() as u64).map_err(|error| error.at(origin))
}
