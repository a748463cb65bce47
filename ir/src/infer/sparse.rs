//! The typing rules of the sparse primitives.

use super::{Rules, has_axis};
use crate::{DType, Dim, Entries, Shape, Sparse, Storage, Type};

impl Rules<'_> {
    pub(super) fn sparse(
        &mut self,
        op: &Sparse,
        x: &Type,
        rest: &[&Type],
    ) -> Result<Shape, String> {
        let count = || x.shape.first().ok_or_else(|| format!("the values are {x}, with no axis"));
        Ok(match (op, rest) {
            (Sparse::Convert(storage), []) => storage.check(&x.shape).map(|()| x.shape.clone())?,
            (Sparse::Mask | Sparse::Restrict, [pattern]) => {
                require!(pattern.storage.is_sparse(), "the pattern {pattern} is not sparse");
                let fits = match pattern.storage {
                    Storage::RowSparse => self.equal(count()?, &pattern.shape[0]),
                    _ => self.same(&x.shape, &pattern.shape),
                };
                require!(fits, "the pattern {pattern} does not fit {x}");
                x.shape.clone()
            }
            (Sparse::Wrap(storage, shape), _) => {
                sparse_shape(*storage, shape)?;
                let parts = storage.parts(x.dtype, shape, count()?);
                require!(parts.len() == rest.len() + 1, "{storage} has {} parts", parts.len());
                let given = std::iter::once(x).chain(rest.iter().copied());
                for ((want, have), name) in
                    parts.iter().zip(given).zip(["data", "indices", "indptr"])
                {
                    let fits = self.alike(&[want, have]).is_ok();
                    require!(fits, "{name} is {have}, but {storage} of shape {shape} needs {want}");
                }
                shape.clone()
            }
            (Sparse::Assemble(storage, shape), _) => {
                let want = self.picked(*storage, shape, rest)?;
                let fits = self.same(&want, &x.shape);
                require!(
                    fits,
                    "the values have the shape {}, but the indices pick {want}",
                    x.shape
                );
                require!(x.dtype != DType::Bool, "is not defined for bool");
                shape.clone()
            }
            (Sparse::Extract(storage), _) => self.picked(*storage, &x.shape, rest)?,
            _ => return Err(format!("cannot take {} operands", rest.len() + 1)),
        })
    }

    /// The shape of what some coordinates pick from an array.
    fn picked(
        &mut self,
        storage: Storage,
        shape: &Shape,
        lists: &[&Type],
    ) -> Result<Shape, String> {
        sparse_shape(storage, shape)?;
        let axes = if storage.is_compressed() { 2 } else { 1 };
        require!(lists.len() == axes, "{storage} takes {axes} lists of coordinates");
        let list = self.alike(lists)?;
        require!(
            list.dtype == DType::I64 && list.rank() == 1,
            "the coordinates are {list}, not i64[n]"
        );
        Ok(list.shape.iter().chain(&shape[axes..]).cloned().collect())
    }

    /// Only lowering builds these ops, so their operands are checked only as far as the type of
    /// the result needs.
    pub(super) fn entries(&mut self, op: &Entries, types: &[&Type]) -> Result<Type, String> {
        let list = |dtype, len: &Dim| Type::new(dtype, Shape::from_iter([len.clone()]));
        let ty = match (op, types) {
            (
                Entries::Nonzero { len }
                | Entries::Distinct { len, .. }
                | Entries::Count(len)
                | Entries::Rows(len)
                | Entries::Indices(len),
                [_],
            ) => list(DType::I64, len),
            (Entries::Require(_), [x, _, _]) => Type::clone(x),
            (Entries::Product, [_, _, indptr, x]) => {
                has_axis(&indptr.shape, 0)?;
                Type::new(x.dtype, x.shape.with_dim(0, &(&indptr.shape[0] - &Dim::int(1))))
            }
            (Entries::TransposedProduct(len), [_, _, _, x]) => {
                Type::new(x.dtype, x.shape.with_dim(0, len))
            }
            (Entries::SampledProduct, [a, _, rows, _]) => {
                has_axis(&rows.shape, 0).map(|()| list(a.dtype, &rows.shape[0]))?
            }
            (Entries::Pack(storage, shape), [values, ..]) => {
                sparse_shape(*storage, shape).map(|()| Type::new(values.dtype, shape.clone()))?
            }
            (Entries::Values(len), [x]) => x.storage.parts(x.dtype, &x.shape, len).remove(0),
            (Entries::Indptr, [x]) if x.storage.is_compressed() => {
                x.storage.parts(x.dtype, &x.shape, &Dim::int(0)).remove(2)
            }
            _ => return Err(format!("cannot take {} operands", types.len())),
        };
        ty.shape.check_limits().map(|()| ty)
    }
}

fn sparse_shape(storage: Storage, shape: &Shape) -> Result<(), String> {
    require!(storage.is_sparse(), "needs a sparse storage");
    shape.check_limits().and_then(|()| storage.check(shape))
}
