//! The ops on entries that a GPU has no routine for, in terms of those that it has.

use jounce_ir::{Axes, Builder, Compare, DType, Dim, Entries, Op, Reduction, Side, Value};

/// The running count of some flags, and their total.
pub fn counts(b: &mut Builder, flags: Value) -> (Value, Value) {
    let terms = b.apply(Op::Cast(DType::I64), &[flags]);
    let ones = b.full(1i64.into(), &b.ty(flags).shape.clone());
    let running = b.apply(Op::Recurrence { axis: 0, reverse: false }, &[ones, terms]);
    (running, b.apply(Op::Reduce(Reduction::Sum, Axes::one(0)), &[terms]))
}

/// The `len` positions at which a running count rises.
pub fn rises(b: &mut Builder, running: Value, len: &Dim) -> Value {
    let ranks = b.apply(Op::Iota(len.clone()), &[]);
    b.apply(Op::Search(Side::Right), &[running, ranks])
}

/// Keys in order, and whether each is the first of its value.
pub fn runs(b: &mut Builder, keys: Value) -> (Value, Value) {
    let sorted = b.apply(Op::Sort, &[keys]);
    let firsts = b.apply(Op::Search(Side::Left), &[sorted, sorted]);
    let positions = b.apply(Op::Iota(b.ty(keys).shape[0].clone()), &[]);
    (sorted, b.apply(Op::Compare(Compare::Eq), &[firsts, positions]))
}

/// A product with the entries sorted by column, so that each row of the result has one writer.
pub fn transposed_product(b: &mut Builder, columns: &Dim, operands: &[Value]) -> Value {
    let &[values, indices, indptr, x] = operands else { unreachable!("it has four operands") };
    let len = b.ty(indices).shape[0].clone();
    let rows = b.apply(Op::Entries(Entries::Rows(len.clone())), &[indptr]);
    let order = b.apply(Op::Argsort { len, reverse: false }, &[indices]);
    let [values, rows, sorted] =
        [values, rows, indices].map(|list| b.apply(Op::Gather { batch: 0 }, &[list, order]));
    let marks = b.apply(Op::Iota(columns + &Dim::int(1)), &[]);
    let indptr = b.apply(Op::Search(Side::Left), &[sorted, marks]);
    b.apply(Op::Entries(Entries::Product), &[values, rows, indptr, x])
}
