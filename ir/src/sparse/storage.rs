//! The kinds of storage, and the table that gives each op's.

use super::{Entries, Sparse};
use crate::{Binary, DType, Dim, MAX_ELEMENTS, Op, Scalar, Shape, Type, evaluate, named_enum};

named_enum! {
    /// Which elements of an array are stored. The others are zero.
    pub enum Storage {
        /// All of them.
        Dense = "dense",
        /// Some entries of a matrix, row by row.
        Csr = "csr",
        /// Some entries of a matrix, column by column: the transpose of a csr matrix.
        Csc = "csc",
        /// Some whole slices along the first axis.
        RowSparse = "row_sparse",
    }
}

impl Storage {
    /// Whether it may leave elements out.
    pub fn is_sparse(self) -> bool {
        self != Self::Dense
    }

    /// Whether it is csr or csc.
    pub fn is_compressed(self) -> bool {
        matches!(self, Self::Csr | Self::Csc)
    }

    /// The dense arrays that hold an array with `count` stored entries or rows: `values`, `indices`
    /// and `indptr` for csr and csc, and the first two for row-sparse.
    ///
    /// In canonical form `indptr` rises from 0 to `count`, and `indices` are in range and rise
    /// strictly between its marks.
    pub fn parts(self, dtype: DType, shape: &Shape, count: &Dim) -> Vec<Type> {
        let list = |dtype, len: &Dim| Type::new(dtype, Shape::from_iter([len.clone()]));
        match self {
            Self::Dense => vec![Type::new(dtype, shape.clone())],
            Self::RowSparse => {
                vec![Type::new(dtype, shape.with_dim(0, count)), list(DType::I64, count)]
            }
            Self::Csr | Self::Csc => {
                let marks = &shape[usize::from(self == Self::Csc)] + &Dim::int(1);
                vec![list(dtype, count), list(DType::I64, count), list(DType::I64, &marks)]
            }
        }
    }

    /// The number of its [parts](Self::parts).
    pub fn part_count(self) -> usize {
        match self {
            Self::Dense => 1,
            Self::RowSparse => 2,
            Self::Csr | Self::Csc => 3,
        }
    }

    /// Says why an array of this shape cannot be stored so, if it cannot.
    pub fn check(self, shape: &Shape) -> Result<(), String> {
        match self {
            Self::Csr | Self::Csc if shape.rank() != 2 => {
                Err(format!("{self} storage needs two axes, but the shape is {shape}"))
            }
            Self::RowSparse if shape.is_empty() => Err(format!("{self} storage needs an axis")),
            // Lowering adds a row of zeros, and `indptr` has a mark more than there are lines.
            _ if self.is_sparse() && shape.iter().any(|len| len.fixed() == Some(MAX_ELEMENTS)) => {
                Err(format!("{self} storage needs each axis to be under the limit of 2^48"))
            }
            _ => Ok(()),
        }
    }
}

/// The storage of an op's result, given its well-typed operands and its shape.
///
/// An op with a sparse operand and a dense result makes the operand dense, which is a
/// [fallback](super::Fallback). These do not: a sum over any axes, the sum or difference of a
/// sparse and a dense array, a gather of rows from a row-sparse array, a conversion, and a
/// product of two matrices of which one is dense, where the other may also be the transpose of a
/// row-sparse one. Of two sparse factors only the right falls back, and not even that in csr or
/// csc times row-sparse. Nor does any op whose result is needed only on a pattern, if it can be
/// computed there.
pub(crate) fn storage_of(op: &Op, operands: &[&Type], shape: &Shape) -> Storage {
    use Storage::{Csc, Csr, Dense, RowSparse};
    let first = operands.first().map_or(Dense, |x| x.storage);
    match (op, first) {
        (Op::Sparse(op), _) => match op {
            Sparse::Convert(to) | Sparse::Wrap(to, _) | Sparse::Assemble(to, _) => *to,
            Sparse::Mask | Sparse::Restrict => operands[1].storage,
            Sparse::Extract(_) => Dense,
        },
        (Op::Entries(Entries::Pack(storage, _)), _) => *storage,
        _ if operands.iter().all(|x| x.storage == Dense) => Dense,
        _ if op.is_elementwise() => elementwise(op, operands),
        (Op::Collective(_), RowSparse) => RowSparse,
        (Op::Replay(_), _) => operands[1].storage,
        (Op::Permute(order), Csr | Csc) if order[0] == 0 => first,
        (Op::Permute(_), Csr) => Csc,
        (Op::Permute(_), Csc) => Csr,
        (Op::Permute(order), RowSparse) if order[0] == 0 => RowSparse,
        (Op::Reshape(_), _) if *shape == operands[0].shape => first,
        (Op::Reshape(_), RowSparse) if shape.first() == operands[0].shape.first() => RowSparse,
        (Op::Slice { .. } | Op::Pad { .. }, _) => first,
        (Op::Gather { batch: 0 }, Csr) if operands[1].rank() == 1 => Csr,
        (Op::Concat(0), Csr | RowSparse) if operands.iter().all(|x| x.storage == first) => first,
        (Op::Matmul, Csc | RowSparse) if shape.rank() == 2 => RowSparse,
        _ => Dense,
    }
}

/// An absent entry takes no part in a product, nor in a quotient or a shift of which it is the
/// left. Any other op is sparse if all its operands are and it keeps zero at zero.
fn elementwise(op: &Op, operands: &[&Type]) -> Storage {
    use Binary::{And, CopySign, Div, FloorDiv, Mod, Mul, Shl, Shr};
    let is_sparse = |x: &&Type| x.storage.is_sparse();
    let stays_sparse = match op {
        Op::Binary(Mul | And) => true,
        Op::Binary(Div | FloorDiv | Mod | Shl | Shr | CopySign) if !is_sparse(&operands[1]) => true,
        _ => operands.iter().all(is_sparse) && keeps_zero(op, operands),
    };
    let compressed = operands.iter().map(|x| x.storage).find(|x| x.is_compressed());
    if stays_sparse { compressed.unwrap_or(Storage::RowSparse) } else { Storage::Dense }
}

fn keeps_zero(op: &Op, operands: &[&Type]) -> bool {
    let zeros: Vec<_> = operands.iter().map(|x| Scalar::of(x.dtype, 0.0)).collect();
    !evaluate(op, &zeros).to::<bool>()
}
