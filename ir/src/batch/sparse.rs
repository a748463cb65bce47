//! Sparse arrays that differ between lanes.
//!
//! No storage has an axis for lanes, so such an array is held in its dense form, beside flags for
//! the elements that it stores. Only masks and elementwise products read those.

use std::sync::Arc;

use super::{Batcher, Lanes};
use crate::{
    Axes, Binary, Collective, Compare, Control, DType, Dim, Exchange, Graph, Node, Op, Reduction,
    Result, Shape, Sparse, Storage, Type, Value, Values,
};

impl Batcher<'_> {
    /// The result of a node whose type is sparse, and of which some operand is mapped.
    pub(super) fn sparse_result(
        &mut self,
        graph: &Graph,
        node: &Node,
        x: &[Lanes],
    ) -> Result<Lanes> {
        let ty = graph.ty(node.result());
        let mut patterns = Vec::new();
        for (&old, &x) in node.operands.iter().zip(x) {
            let storage = graph.ty(old).storage;
            patterns.push(storage.is_sparse().then(|| self.pattern(x, storage)).transpose()?);
        }
        let (y, pattern) = match (&node.op, &patterns[..]) {
            (Op::Sparse(Sparse::Mask | Sparse::Restrict), &[_, Some(mut pattern)]) => {
                if ty.storage == Storage::RowSparse {
                    pattern = self.whole_rows(pattern, &ty.shape)?;
                }
                match node.op {
                    Op::Sparse(Sparse::Mask) => (self.only(pattern, x[0])?, pattern),
                    _ => (self.restrict(x[0], pattern)?, pattern),
                }
            }
            (Op::Sparse(Sparse::Convert(to)), &[pattern]) => {
                let from = graph.ty(node.operands[0]).storage;
                match pattern.filter(|_| from.is_compressed() == to.is_compressed()) {
                    Some(pattern) => (x[0], pattern),
                    None => (self.convert(x[0], *to)?, self.nonzero(x[0], *to)?),
                }
            }
            (Op::Sparse(Sparse::Assemble(..)), _) => {
                let (count, axes) = (self.shape(x[1]), x.len() - 1);
                let ones = self.full(DType::I64, 1.0, &count);
                let grid = ty.shape[..axes].iter().cloned().collect();
                let counts = self.assemble(ty.storage, &grid, ones, &x[1..])?;
                let sums = self.assemble(ty.storage, &ty.shape, x[0], &x[1..])?;
                (sums, self.nonzero(counts, Storage::Csr)?)
            }
            (Op::Sparse(Sparse::Wrap(..)), _) => self.wrap(ty, x[0], &x[1..])?,
            (&Op::Collective(op), &[Some(own)]) => {
                let any = Collective { exchange: Exchange::Max, ..op };
                (self.apply(op.into(), x)?, self.apply(any.into(), &[own])?)
            }
            (Op::Replay(_), &[_, Some(pattern)]) => (self.apply(node.op.clone(), x)?, pattern),
            (op, _) => {
                let y = self.apply(op.clone(), x)?;
                self.with_pattern(op, y, x, &patterns)?
            }
        };
        let pattern = self.extend(pattern, &ty.shape)?;
        Ok(Lanes { pattern: Some(self.spread(pattern)?), ..Lanes::mapped(self.spread(y)?) })
    }

    /// The dense result of an op that takes any storage, and the pattern of the sparse one.
    fn with_pattern(
        &mut self,
        op: &Op,
        y: Lanes,
        x: &[Lanes],
        patterns: &[Option<Lanes>],
    ) -> Result<(Lanes, Lanes)> {
        if *op == Op::Matmul {
            return Ok((y, self.nonzero(y, Storage::RowSparse)?));
        }
        if !op.is_elementwise() {
            // Every other op moves elements, and their flags with them.
            let operands: Vec<_> = patterns.iter().zip(x).map(|(p, &x)| p.unwrap_or(x)).collect();
            return Ok((y, self.apply(op.clone(), &operands)?));
        }
        let meets = matches!(op, Op::Binary(Binary::Mul | Binary::And));
        let combine = if meets { Binary::And } else { Binary::Or };
        let mut given = patterns.iter().flatten();
        let first = *given.next().expect("a sparse result has a sparse operand");
        let pattern = given.try_fold(first, |all, &more| self.binary(combine, all, more))?;
        let keeps_zero = !meets && patterns.iter().all(Option::is_some);
        Ok((if keeps_zero { y } else { self.restrict(y, pattern)? }, pattern))
    }

    /// Flags for the elements that a sparse array stores. One that has come in from outside its
    /// region stores what a conversion would.
    fn pattern(&mut self, x: Lanes, storage: Storage) -> Result<Lanes> {
        match x {
            Lanes { pattern: Some(pattern), .. } => Ok(Lanes::mapped(pattern)),
            Lanes { mapped: true, .. } => self.nonzero(x, storage),
            _ => {
                let all = self.full(DType::Bool, 1.0, &self.shape(x));
                self.apply(Op::Sparse(Sparse::Mask), &[all, x])
            }
        }
    }

    /// Flags for what converting `x` to this storage would store.
    fn nonzero(&mut self, x: Lanes, storage: Storage) -> Result<Lanes> {
        let shape = self.shape(x);
        let zeros = self.full(self.dtype(x), 0.0, &shape);
        let flags = self.apply(Op::Compare(Compare::Ne), &[x, zeros])?;
        if storage == Storage::RowSparse { self.whole_rows(flags, &shape) } else { Ok(flags) }
    }

    /// Flags in this shape for all of each row that has a flag.
    fn whole_rows(&mut self, flags: Lanes, shape: &Shape) -> Result<Lanes> {
        let others = (!Axes::one(0)).below(self.shape(flags).rank());
        let rows = self.apply(Op::Reduce(Reduction::Max, others), &[flags])?;
        self.extend(rows, shape)
    }

    fn only(&mut self, flags: Lanes, x: Lanes) -> Result<Lanes> {
        let zeros = self.full(self.dtype(x), 0.0, &self.shape(x));
        self.select(flags, x, zeros)
    }

    /// Clears what an absent zero has made of an infinity or a NaN. The zeros off the pattern are
    /// left alone, for they have derivatives.
    fn restrict(&mut self, x: Lanes, pattern: Lanes) -> Result<Lanes> {
        let zeros = self.full(self.dtype(x), 0.0, &self.shape(x));
        let is_zero = self.apply(Op::Compare(Compare::Eq), &[x, zeros])?;
        let kept = self.binary(Binary::Or, pattern, is_zero)?;
        self.only(kept, x)
    }

    /// Converts all lanes as one array, whose dense form is then a fallback.
    fn convert(&mut self, x: Lanes, to: Storage) -> Result<Lanes> {
        let tall = self.fold(x, 0)?;
        let stored = self.emit(Op::Sparse(Sparse::Convert(to)), &[tall])?;
        self.unfold(stored, 0, &self.shape(x)[0]).map(Lanes::mapped)
    }

    /// Assembles all lanes as one array, with the rows of each below those of the last.
    fn assemble(
        &mut self,
        storage: Storage,
        shape: &Shape,
        values: Lanes,
        lists: &[Lanes],
    ) -> Result<Lanes> {
        let mut operands = self.tall_coordinates(&shape[0], lists)?;
        operands.insert(0, self.fold(values, 0)?);
        let tall = shape.with_dim(0, &(self.size * &shape[0]));
        let stored = self.emit(Op::Sparse(Sparse::Assemble(storage, tall)), &operands)?;
        self.unfold(stored, 0, &shape[0]).map(Lanes::mapped)
    }

    /// One extraction for all lanes. From a shared array its gradient stays sparse.
    pub(super) fn extract(&mut self, storage: Storage, x: Lanes, lists: &[Lanes]) -> Result<Value> {
        let (table, mut operands) = if x.mapped {
            (self.fold(x, 0)?, self.tall_coordinates(&self.shape(x)[0], lists)?)
        } else {
            (x.value, lists.iter().map(|&list| self.fold(list, 0)).collect::<Result<_>>()?)
        };
        operands.insert(0, table);
        let picked = self.emit(Op::Sparse(Sparse::Extract(storage)), &operands)?;
        self.unfold(picked, 0, &self.shape(lists[0])[0])
    }

    /// The coordinates of all lanes, in an array that has the `rows` of each in turn.
    fn tall_coordinates(&mut self, rows: &Dim, lists: &[Lanes]) -> Result<Values> {
        // Looking a row up checks that it is the lane's own, and counts a negative one from the end.
        let all = Lanes::shared(self.emit(Op::Iota(rows.clone()), &[])?);
        let own = self.apply(Op::Gather { batch: 0 }, &[all, lists[0]])?;
        let lane = Lanes::mapped(self.emit(Op::Iota(self.size.clone()), &[])?);
        let height = Lanes::shared(self.emit(Op::Size(rows.clone()), &[])?);
        let first = self.binary(Binary::Mul, lane, height)?;
        let first = self.extend(first, &self.shape(own))?;
        let rows = self.binary(Binary::Add, first, own)?;
        std::iter::once(&rows).chain(&lists[1..]).map(|&list| self.fold(list, 0)).collect()
    }

    /// The dense form of the array that has these parts, and its pattern.
    fn wrap(&mut self, ty: &Type, values: Lanes, structure: &[Lanes]) -> Result<(Lanes, Lanes)> {
        let numbers = self.entry_numbers(ty, structure)?;
        let none = self.full(ty.dtype, 0.0, &self.shape(values).with_dim(0, &Dim::int(1)));
        let table = self.apply(Op::Concat(0), &[none, values])?;
        let dense = self.apply(Op::Gather { batch: 0 }, &[table, numbers])?;
        Ok((dense, self.nonzero(numbers, Storage::Csr)?))
    }

    /// For each place that a structure may store, the number of its entry from 1 on, or else zero.
    fn entry_numbers(&mut self, ty: &Type, structure: &[Lanes]) -> Result<Lanes> {
        let types: Vec<_> =
            structure.iter().map(|&x| Type::new(DType::I64, self.shape(x))).collect();
        let mut g = self.nested();
        let count = types[0].shape.clone();
        let mut parts: Values = types.into_iter().map(|part| g.b.input(part)).collect();
        let positions = Lanes::shared(g.emit(Op::Iota(count[0].clone()), &[])?);
        let ones = g.full(DType::I64, 1.0, &count);
        parts.insert(0, g.binary(Binary::Add, positions, ones)?.value);
        let grid = ty.shape[..structure.len()].iter().cloned().collect();
        let stored = g.emit(Op::Sparse(Sparse::Wrap(ty.storage, grid)), &parts)?;
        let numbers = g.fall_back(stored)?;
        let body = Arc::new(g.b.finish([numbers]));

        let mapped = structure.iter().any(|part| part.mapped);
        let operands = self.values(structure, &vec![mapped; structure.len()])?;
        let results = if mapped {
            // Each lane's structure must be checked on its own.
            let len = self.size.clone();
            self.run(Control::Scan { body, fixed: 0, carries: 0, len, reverse: false }, &operands)?
        } else {
            self.b.inline(&body, &operands)?
        };
        Ok(Lanes::new(results[0], mapped))
    }
}
