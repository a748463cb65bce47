//! The derivatives of the sparse primitives, and the storage of derivatives.
//!
//! A tangent or cotangent may have any storage, whatever that of its value. It stays sparse for as
//! long as the ops allow. Where they do not, it is converted outright, so that only the function's
//! own ops are reported as fallbacks.

use smallvec::SmallVec;

use super::{Algebra, Tangent};
use crate::{
    Binary, Dim, Node, Op, Reduction, Result, Scalar, Shape, Side, Sparse, Storage, Type, Value,
    Values,
};

/// The tangent of a sparse primitive's result, given that of its first operand.
pub(super) fn tangent(g: &mut Algebra, op: &Sparse, x: &[Value], dx: Value) -> Result<Value> {
    let first = match op {
        Sparse::Convert(to) if g.storage(dx).is_sparse() => return g.convert(dx, *to),
        Sparse::Convert(_) | Sparse::Restrict => return Ok(dx),
        Sparse::Mask | Sparse::Extract(_) => dx,
        Sparse::Wrap(..) | Sparse::Assemble(..) => g.dense(dx)?,
    };
    g.sparse(op.clone(), first, &x[1..])
}

/// The cotangent of a sparse primitive's first operand, given `c`, that of its result.
pub(super) fn cotangent(g: &mut Algebra, op: &Sparse, x: &[Value], c: Value) -> Result<Value> {
    match *op {
        Sparse::Convert(_) | Sparse::Restrict => Ok(c),
        Sparse::Mask => g.mask(c, x[1]),
        Sparse::Wrap(storage, _) if storage.is_compressed() => {
            let (major, minor) = (major_coordinates(g, x[1], x[2])?, x[1]);
            let coordinates = if storage == Storage::Csr { [major, minor] } else { [minor, major] };
            g.sparse(Sparse::Extract(storage), c, &coordinates)
        }
        Sparse::Wrap(storage, _) | Sparse::Assemble(storage, _) => {
            g.sparse(Sparse::Extract(storage), c, &x[1..])
        }
        Sparse::Extract(storage) => {
            let values = g.dense(c)?;
            g.sparse(Sparse::Assemble(storage, g.shape(x[0])), values, &x[1..])
        }
    }
}

/// For each entry, the last mark of `indptr` that is not past it.
fn major_coordinates(g: &mut Algebra, indices: Value, indptr: Value) -> Result<Value> {
    let entries = g.emit(Op::Iota(g.shape(indices)[0].clone()), &[])?;
    let after = g.emit(Op::Search(Side::Right), &[indptr, entries])?;
    let one = g.number(1.0, after);
    g.emit(Op::Binary(Binary::Sub), &[after, one])
}

/// Applies a node's JVP rule to tangents of any storage.
pub(super) fn with_any_storage(
    g: &mut Algebra,
    node: &Node,
    d: &[Tangent],
    rule: impl Fn(&mut Algebra, &[Tangent]) -> Result<Tangent>,
) -> Result<Tangent> {
    let given: Values = d.iter().flatten().copied().collect();
    let sparse = given.iter().filter(|&&tangent| g.storage(tangent).is_sparse()).count();
    match node.op {
        _ if sparse == 0 => rule(g, d),
        Op::Matmul | Op::Reduce(Reduction::Sum, _) | Op::Sparse(_) => rule(g, d),
        _ if !node.op.is_elementwise() => {
            // What the op makes of a sparse operand, it may make of the tangent too.
            let takes_sparse = node.operands.iter().any(|&x| g.storage(x).is_sparse());
            if takes_sparse { rule(g, d) } else { sparse_if_possible(g, d, rule) }
        }
        _ => match rule(g, d)? {
            // A result does not move where none of its operands does.
            Some(tangent) if sparse == given.len() && !g.storage(tangent).is_sparse() => {
                let support =
                    given[1..].iter().try_fold(given[0], |sum, &more| g.add(sum, more))?;
                g.within(tangent, support).map(Some)
            }
            tangent => Ok(tangent),
        },
    }
}

/// Applies a linear map, to dense forms of its operands unless its result is sparse.
pub(super) fn sparse_if_possible(
    g: &mut Algebra,
    operands: &[Tangent],
    map: impl Fn(&mut Algebra, &[Tangent]) -> Result<Tangent>,
) -> Result<Tangent> {
    let result = map(g, operands)?;
    let is_sparse = |tangent: &Tangent| tangent.is_some_and(|value| g.storage(value).is_sparse());
    if is_sparse(&result) || !operands.iter().any(is_sparse) {
        return Ok(result);
    }
    let dense = operands.iter().map(|operand| operand.map(|x| g.dense(x)).transpose());
    let dense = dense.collect::<Result<SmallVec<[_; 4]>>>()?;
    map(g, &dense)
}

impl Algebra {
    pub fn storage(&self, value: Value) -> Storage {
        self.ty(value).storage
    }

    fn sparse(&mut self, op: Sparse, first: Value, rest: &[Value]) -> Result<Value> {
        self.emit(Op::Sparse(op), &[&[first], rest].concat())
    }

    fn convert(&mut self, x: Value, to: Storage) -> Result<Value> {
        if self.storage(x) == to { Ok(x) } else { self.sparse(Sparse::Convert(to), x, &[]) }
    }

    /// A tangent in the storage of `ty`, for a region whose types are set. Zeros have that type.
    pub fn stored_as(&mut self, tangent: Tangent, ty: &Type) -> Result<Value> {
        let zero = Scalar::of(ty.dtype, 0.0);
        match tangent {
            Some(tangent) => self.convert(tangent, ty.storage),
            None if !ty.storage.is_sparse() => Ok(self.full(zero, &ty.shape)),
            None => {
                let axes = 1 + usize::from(ty.storage.is_compressed());
                let shape = [Dim::int(0)].into_iter().chain(ty.shape[axes..].iter().cloned());
                let values = self.full(zero, &shape.collect());
                let nowhere = self.emit(Op::Iota(Dim::int(0)), &[])?;
                let op = Sparse::Assemble(ty.storage, ty.shape.clone());
                self.sparse(op, values, &[nowhere; 2][..axes])
            }
        }
    }

    pub fn dense(&mut self, x: Value) -> Result<Value> {
        self.convert(x, Storage::Dense)
    }

    /// Adds a node. The gradient of a row-sparse array is dense wherever a slope at zero is not
    /// zero, so an elementwise step towards it converts its operands outright.
    pub fn without_fallback(&mut self, op: Op, operands: &[Value]) -> Result<Value> {
        let result = self.try_apply(op.clone(), operands)?[0];
        let works_on_entries = matches!(op, Op::Binary(Binary::Add | Binary::Sub));
        if !op.is_elementwise() || works_on_entries || self.storage(result).is_sparse() {
            return Ok(result);
        }
        let mut converted = Values::from(operands);
        for x in &mut converted {
            if self.storage(*x) == Storage::RowSparse {
                *x = self.dense(*x)?;
            }
        }
        if converted[..] == *operands { Ok(result) } else { Ok(self.try_apply(op, &converted)?[0]) }
    }

    /// The condition of a `select`, made again [without a fallback](Self::without_fallback). In a
    /// formula like `relu` it is only sampled, but the derivative needs all of it.
    pub fn whole_condition(&mut self, condition: Value) -> Result<Value> {
        match self.producer(condition) {
            Some(node @ Node { op: Op::Compare(_), .. }) => {
                let (op, operands) = (node.op.clone(), node.operands.clone());
                self.without_fallback(op, &operands)
            }
            _ => Ok(condition),
        }
    }

    pub fn mask(&mut self, x: Value, pattern: Value) -> Result<Value> {
        self.sparse(Sparse::Mask, x, &[pattern])
    }

    /// `x`, an elementwise multiple of `source`, left absent wherever `source` is.
    pub fn within(&mut self, x: Value, source: Value) -> Result<Value> {
        if self.storage(x).is_sparse() || !self.storage(source).is_sparse() {
            return Ok(x);
        }
        self.sparse(Sparse::Restrict, x, &[source])
    }

    /// `x` under other names for its lengths, in the same storage.
    pub fn relabel(&mut self, mut x: Value, shape: Shape) -> Result<Value> {
        if !self.storage(x).is_sparse() {
            return self.reshape(x, shape);
        }
        // Inference cannot tell that a reshape would keep the axes.
        for (axis, len) in shape.iter().enumerate() {
            if self.ty(x).shape[axis] != *len {
                x = self.slice(x, axis, &Dim::int(0), len.clone())?;
            }
        }
        Ok(x)
    }

    /// Reshapes `x`, whose shape is `from` under some names. Those decide whether it stays sparse.
    pub fn reshape_from(&mut self, x: Value, from: Shape, to: Shape) -> Result<Value> {
        let x = if self.storage(x).is_sparse() { self.relabel(x, from)? } else { x };
        self.reshape(x, to)
    }
}
