//! The builder of the lowered graph, with the arithmetic of lists whose length may be a name.

use std::ops::{Deref, DerefMut};

use rustc_hash::{FxHashMap, FxHashSet};

use super::pattern::Pattern;
use crate::{
    Axes, Binary, Builder, Compare, DType, Dim, Entries, Graph, Op, Reduction, Scalar, ScatterMode,
    Shape, Side, Type, Value,
};

/// The most lengths that are added up in one dimension, which keeps it within its limit.
const MAX_TERMS: usize = 64;

pub(super) struct Emitter {
    builder: Builder,
    /// What no name of the source starts with.
    prefix: String,
    names: usize,
    /// The results of the ops that define a name, by the kind of op and its operand.
    counted: FxHashMap<(&'static str, Value), Value>,
    /// The lists that are known to rise strictly.
    pub rising: FxHashSet<Value>,
    /// Pairs of patterns, of which the first has every place of the second.
    pub covers: FxHashSet<[Pattern; 2]>,
}

impl Emitter {
    pub fn new(source: &Graph) -> Self {
        let inputs = source.inputs().iter().flat_map(|&input| source.ty(input).shape.iter());
        let taken: Vec<_> = inputs.flat_map(Dim::names).collect();
        let mut prefix = String::from("nnz");
        while taken.iter().any(|name| name.starts_with(&prefix)) {
            prefix.push('_');
        }
        let mut builder = Builder::default();
        source.constraints().iter().for_each(|constraint| builder.constrain(constraint.clone()));
        let (counted, rising, covers) = Default::default();
        Self { builder, prefix, names: 0, counted, rising, covers }
    }

    pub fn finish(mut self, mut outputs: Vec<Value>) -> Graph {
        self.keep_alive(&mut outputs);
        self.builder.finish(outputs).without_dead_nodes()
    }

    pub fn fresh_name(&mut self) -> Dim {
        self.names += 1;
        Dim::named(&format!("{}{}", self.prefix, self.names))
    }

    /// Adds an op that defines a name, unless it is there under another.
    fn count(&mut self, op: impl Fn(Dim) -> Entries, operand: Value) -> Value {
        let key = (op(Dim::int(0)).name(), operand);
        if let Some(&known) = self.counted.get(&key) {
            return known;
        }
        let op = op(self.fresh_name());
        let result = self.entries(op, &[operand]);
        self.counted.insert(key, result);
        result
    }

    pub fn entries(&mut self, op: Entries, operands: &[Value]) -> Value {
        self.apply(Op::Entries(op), operands)
    }

    /// The positions that hold true.
    pub fn nonzero(&mut self, flags: Value) -> Value {
        let positions = self.count(|len| Entries::Nonzero { len }, flags);
        self.rising.insert(positions);
        positions
    }

    /// The distinct keys in order. Each is below `bound`.
    pub fn distinct(&mut self, keys: Value, bound: usize) -> Value {
        if self.rising.contains(&keys) {
            return keys;
        }
        let distinct = self.count(|len| Entries::Distinct { bound, len }, keys);
        self.rising.insert(distinct);
        distinct
    }

    /// Lays the ranges `starts[i]..ends[i]` end to end. Returns where each begins there, as an
    /// `indptr`, and for each entry its range and the number that it is.
    pub fn ranges(&mut self, starts: Value, ends: Value) -> [Value; 3] {
        let (lengths, ones) = (self.binary(Binary::Sub, ends, starts), self.int(1, starts));
        let totals = self.apply(Op::Recurrence { axis: 0, reverse: false }, &[ones, lengths]);
        let zero = self.full(0i64.into(), &Shape::of(&[1]));
        let indptr = self.apply(Op::Concat(0), &[zero, totals]);
        let total = self.reduce(Reduction::Sum, lengths, Axes::one(0));
        let positions = self.count(Entries::Count, total);
        let owners = self.entries(Entries::Rows(self.len(positions)), &[indptr]);
        let shifts = self.binary(Binary::Sub, ends, totals);
        let shifts = self.gather(shifts, owners);
        [indptr, owners, self.binary(Binary::Add, positions, shifts)]
    }

    pub fn shape(&self, x: Value) -> Shape {
        self.ty(x).shape.clone()
    }

    /// The length of the first axis.
    pub fn len(&self, x: Value) -> Dim {
        self.ty(x).shape[0].clone()
    }

    pub fn iota(&mut self, len: Dim) -> Value {
        self.apply(Op::Iota(len), &[])
    }

    /// An index in every element of the shape of `like`.
    pub fn int(&mut self, value: i64, like: Value) -> Value {
        let shape = self.shape(like);
        self.full(value.into(), &shape)
    }

    /// The value of a dimension in every element of the shape of `like`.
    pub fn size(&mut self, dim: &Dim, like: Value) -> Value {
        let size = self.apply(Op::value_of(dim), &[]);
        self.spread(size, like)
    }

    pub fn zeros(&mut self, dtype: DType, shape: &Shape) -> Value {
        self.full(Scalar::of(dtype, 0.0), shape)
    }

    pub fn zeros_like(&mut self, x: Value) -> Value {
        let Type { dtype, shape, .. } = self.ty(x).clone();
        self.zeros(dtype, &shape)
    }

    /// Zeros like `x`, with a first axis of this length.
    pub fn zero_rows(&mut self, x: Value, len: &Dim) -> Value {
        let Type { dtype, shape, .. } = self.ty(x).clone();
        self.zeros(dtype, &shape.with_dim(0, len))
    }

    pub fn broadcast(&mut self, x: Value, shape: Shape, axes: Axes) -> Value {
        if axes.is_empty() { x } else { self.apply(Op::Broadcast { shape, axes }, &[x]) }
    }

    /// `x` repeated along the last axes of `like`, which it lacks.
    pub fn spread(&mut self, x: Value, like: Value) -> Value {
        let shape = self.shape(like);
        let axes = (self.ty(x).rank()..shape.rank()).collect();
        self.broadcast(x, shape, axes)
    }

    /// `x op number`, on indices.
    pub fn by(&mut self, op: Binary, x: Value, number: i64) -> Value {
        if let (Binary::Add, 0) | (Binary::Mul | Binary::FloorDiv, 1) = (op, number) {
            return x;
        }
        let number = self.int(number, x);
        self.binary(op, x, number)
    }

    pub fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        self.apply(Op::Compare(op), &[a, b])
    }

    /// Whether each index is in `low..high`.
    pub fn within(&mut self, x: Value, low: i64, high: i64) -> Value {
        let (low, high) = (self.int(low, x), self.int(high, x));
        let (above, below) =
            (self.compare(Compare::Le, low, x), self.compare(Compare::Lt, x, high));
        self.binary(Binary::And, above, below)
    }

    /// The rows of `a` for which the condition holds, and otherwise those of `b`.
    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        let condition = self.spread(condition, a);
        self.apply(Op::Select, &[condition, a, b])
    }

    /// The rows of `x` for which the condition holds, and otherwise zeros.
    pub fn only(&mut self, condition: Value, x: Value) -> Value {
        let zeros = self.zeros_like(x);
        self.select(condition, x, zeros)
    }

    pub fn cast(&mut self, x: Value, dtype: DType) -> Value {
        if self.ty(x).dtype == dtype { x } else { self.apply(Op::Cast(dtype), &[x]) }
    }

    pub fn reduce(&mut self, reduction: Reduction, x: Value, axes: Axes) -> Value {
        if axes.is_empty() { x } else { self.apply(Op::Reduce(reduction, axes), &[x]) }
    }

    /// The positions of the rows that are not all zero.
    pub fn nonzero_rows(&mut self, x: Value) -> Value {
        let zeros = self.zeros_like(x);
        let differs = self.compare(Compare::Ne, x, zeros);
        let flags = self.reduce(Reduction::Max, differs, (1..self.ty(x).rank()).collect());
        self.nonzero(flags)
    }

    pub fn permute(&mut self, x: Value, order: &[usize]) -> Value {
        if order.is_sorted() { x } else { self.apply(Op::Permute(order.into()), &[x]) }
    }

    pub fn transposed(&mut self, matrix: Value) -> Value {
        match self.producer(matrix) {
            Some(node) if is_transpose(&node.op) => node.operands[0],
            _ => self.permute(matrix, &[1, 0]),
        }
    }

    /// The same elements in another shape.
    ///
    /// A reshape must keep a first axis whose length is a name. To merge such an axis with others
    /// or to split it, the elements are moved by their indices.
    pub fn reshape(&mut self, x: Value, shape: Shape) -> Value {
        let from = self.shape(x);
        if from == shape {
            return x;
        }
        if from.first() == shape.first() || from.fixed().is_some() && shape.fixed().is_some() {
            return self.apply(Op::Reshape(shape), &[x]);
        }
        let mut flat = x;
        if from.rank() != 1 {
            let zeros = self.zeros(self.ty(x).dtype, &Shape::from_iter([from.elements()]));
            let positions = self.positions(&from);
            flat = self.scatter(ScatterMode::Set, zeros, positions, x);
        }
        if shape.rank() == 1 {
            return flat;
        }
        let positions = self.positions(&shape);
        self.gather(flat, positions)
    }

    /// The row-major position of each element of an array.
    fn positions(&mut self, shape: &Shape) -> Value {
        let mut positions = self.zeros(DType::I64, shape);
        for (axis, len) in shape.iter().enumerate() {
            let (steps, size) = (self.iota(len.clone()), self.size(len, positions));
            let others = (!Axes::one(axis)).below(shape.rank());
            let steps = self.broadcast(steps, shape.clone(), others);
            let before = self.binary(Binary::Mul, positions, size);
            positions = self.binary(Binary::Add, before, steps);
        }
        positions
    }

    /// `x` with its first axes as one.
    pub fn merge(&mut self, x: Value, axes: usize) -> Value {
        let shape = self.shape(x);
        let len = shape[..axes].iter().fold(Dim::int(1), |len, dim| &len * dim);
        self.reshape(x, listed(len, &shape[axes..]))
    }

    /// Where places lie once their axes of `shape` are [merged](Self::merge).
    pub fn offsets(&mut self, places: &[Value], shape: &[Dim]) -> Value {
        places.iter().zip(shape).skip(1).fold(places[0], |offsets, (&list, len)| {
            let len = self.size(len, list);
            let before = self.binary(Binary::Mul, offsets, len);
            self.binary(Binary::Add, before, list)
        })
    }

    pub fn gather(&mut self, x: Value, indices: Value) -> Value {
        self.apply(Op::Gather { batch: 0 }, &[x, indices])
    }

    /// The sample of a dense array.
    pub fn gather_at(&mut self, x: Value, places: &[Value]) -> Value {
        let offsets = self.offsets(places, &self.shape(x));
        let table = self.merge(x, places.len());
        self.gather(table, offsets)
    }

    pub fn scatter(&mut self, mode: ScatterMode, x: Value, indices: Value, new: Value) -> Value {
        self.apply(Op::Scatter { batch: 0, mode }, &[x, indices, new])
    }

    /// A dense array with other elements at some places.
    pub fn set_at(&mut self, x: Value, places: &[Value], new: Value) -> Value {
        let shape = self.shape(x);
        let (table, offsets) = (self.merge(x, places.len()), self.offsets(places, &shape));
        let table = self.scatter(ScatterMode::Set, table, offsets, new);
        self.reshape(table, shape)
    }

    pub fn search(&mut self, sorted: Value, wanted: Value) -> Value {
        self.apply(Op::Search(Side::Left), &[sorted, wanted])
    }

    /// The position of each wanted key among rising keys, and whether it is there. One that is not
    /// gets the position after the last, which is the zeros of a [padded](Self::padded) table.
    pub fn find(&mut self, keys: Value, wanted: Value) -> (Value, Value) {
        let positions = self.search(keys, wanted);
        let none = self.full((-1i64).into(), &Shape::of(&[1]));
        let table = self.apply(Op::Concat(0), &[keys, none]);
        let there = self.gather(table, positions);
        let found = self.compare(Compare::Eq, there, wanted);
        let end = self.size(&self.len(keys), wanted);
        (self.select(found, positions, end), found)
    }

    /// `x` and then a row of zeros. Such a table is never empty.
    pub fn padded(&mut self, x: Value) -> Value {
        let zeros = self.zero_rows(x, &Dim::int(1));
        self.apply(Op::Concat(0), &[x, zeros])
    }

    /// The first rows of `x`.
    pub fn head(&mut self, x: Value, len: Dim) -> Value {
        let start = self.apply(Op::Const(0i64.into()), &[]);
        self.apply(Op::Slice { axis: 0, len, step: 1 }, &[x, start])
    }

    /// Any number of lists end to end.
    pub fn join(&mut self, lists: &[Value]) -> Value {
        match lists {
            [only] => *only,
            _ if lists.len() <= MAX_TERMS => self.apply(Op::Concat(0), lists),
            _ => {
                let renamed = |chunk| {
                    let joined = self.join(chunk);
                    let shape = listed(self.len(joined), &[]);
                    let all = self.full(true.into(), &shape);
                    let all = self.nonzero(all);
                    self.gather(joined, all)
                };
                let chunks: Vec<_> = lists.chunks(MAX_TERMS).map(renamed).collect();
                self.join(&chunks)
            }
        }
    }
}

impl Deref for Emitter {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl DerefMut for Emitter {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.builder
    }
}

/// The shape of a list of arrays.
pub(super) fn listed(len: Dim, each: &[Dim]) -> Shape {
    std::iter::once(len).chain(each.iter().cloned()).collect()
}

/// A dimension that is known to be a number.
pub(super) fn number(dim: &Dim) -> i64 {
    dim.as_int().expect("only the first axis of a dense value has a name")
}

pub(super) fn is_transpose(op: &Op) -> bool {
    matches!(op, Op::Permute(order) if **order == [1, 0])
}
