//! The run-time checks of indices that come from the user.

use rustc_hash::FxHashSet;

use super::Places;
use super::emitter::{Emitter, number};
use super::pattern::{Pattern, Stored};
use crate::{Binary, Compare, Dim, Entries, Op, Shape, Storage, Type, Value};

/// The entries `start + i * step` of an axis, for `i` in `0..len`. They all exist.
#[derive(Clone, Copy)]
pub(super) struct Span {
    start: Value,
    step: i64,
    len: i64,
}

impl Emitter {
    fn require(&mut self, x: Value, holds: Value, shown: Value, cause: String) -> Value {
        self.entries(Entries::Require(cause.into()), &[x, holds, shown])
    }

    /// A list of indices into an axis, with those that count from the end made positive. An error
    /// calls the one at fault `subject`.
    fn checked(&mut self, indices: Value, size: &Dim, subject: &str) -> Value {
        let (zero, len) = (self.int(0, indices), self.size(size, indices));
        let negative = self.compare(Compare::Lt, indices, zero);
        let wrapped = self.binary(Binary::Add, indices, len);
        let positive = self.select(negative, wrapped, indices);
        let above = self.compare(Compare::Le, zero, positive);
        let below = self.compare(Compare::Lt, positive, len);
        let holds = self.binary(Binary::And, above, below);
        self.require(positive, holds, indices, out_of_range(subject, size))
    }

    /// The indices of a gather or a scatter, as one list.
    pub fn checked_indices(&mut self, indices: Value, size: &Dim) -> Value {
        let list = self.merge(indices, self.ty(indices).rank());
        self.checked(list, size, "index {value}")
    }

    /// The places that the coordinates of an assembly or an extraction name.
    pub fn checked_coordinates(&mut self, lists: &[Value], shape: &Shape) -> Places {
        let names = if lists.len() == 1 { &["index"][..] } else { &["row", "column"] };
        let check = |((&list, size), name)| {
            self.checked(list, size, &format!("{name} {{value}} at position {{at}}"))
        };
        lists.iter().zip(shape.iter()).zip(names).map(check).collect()
    }

    /// The entries that a slice or a pad picks from an axis of length `size`.
    pub fn span(&mut self, mut start: Value, step: i64, len: i64, size: i64) -> Span {
        let reach = step.saturating_mul(len - 1);
        let fits =
            |first: i64| [first, first.saturating_add(reach)].map(|i| (0..size).contains(&i));
        if len > 0 && self.constant(start).is_none_or(|first| fits(first.to()) != [true; 2]) {
            let first = self.reshape(start, Shape::of(&[1]));
            let last = self.by(Binary::Add, first, reach);
            let ends = self.join(&[first, last]);
            let holds = self.within(ends, 0, size);
            start =
                self.require(start, holds, ends, out_of_range("index {value}", &Dim::int(size)));
        }
        Span { start, step, len }
    }

    /// Where some entries of a span lie on its axis.
    pub fn on_axis(&mut self, span: Span, entries: Value) -> Value {
        let (start, steps) =
            (self.spread(span.start, entries), self.by(Binary::Mul, entries, span.step));
        self.binary(Binary::Add, start, steps)
    }

    /// Which entry of a span each coordinate is, and whether it is one at all.
    pub fn in_span(&mut self, span: Span, coordinates: Value) -> (Value, Value) {
        let start = self.spread(span.start, coordinates);
        let distances = self.binary(Binary::Sub, coordinates, start);
        let entries = self.by(Binary::FloorDiv, distances, span.step);
        let (inside, back) =
            (self.within(entries, 0, span.len), self.by(Binary::Mul, entries, span.step));
        let exact = self.compare(Compare::Eq, back, distances);
        (entries, self.binary(Binary::And, inside, exact))
    }

    /// The array with these parts, which must be in canonical form.
    pub fn wrap(&mut self, ty: &Type, parts: &[Value]) -> Stored {
        let count = self.len(parts[1]);
        let indptr = parts.get(2).map(|&indptr| self.checked_indptr(indptr, &count));
        let mut pattern = Pattern::new(ty, parts[1], indptr);

        let size = &ty.shape[usize::from(ty.storage == Storage::Csr)];
        let holds = self.within(parts[1], 0, number(size));
        let cause =
            format!("indices[{{at}}] is {{value}}, which {}", out_of_range("", size).trim());
        pattern.indices = self.require(parts[1], holds, parts[1], cause);

        // Keys rise from one line to the next whatever the indices are.
        let places = self.places(pattern);
        let keys = self.keys(pattern.layout, &places);
        let before = self.shifted(keys, -1);
        let holds = self.compare(Compare::Lt, before, keys);
        let scope = match ty.storage {
            Storage::Csr => " within each row",
            Storage::Csc => " within each column",
            Storage::RowSparse | Storage::Dense => "",
        };
        let cause = format!("indices[{{at}}] is {{value}}, but indices must rise strictly{scope}");
        pattern.indices = self.require(pattern.indices, holds, parts[1], cause);
        pattern.with(parts[0])
    }

    fn checked_indptr(&mut self, marks: Value, count: &Dim) -> Value {
        let (len, zero) = (self.len(marks), self.int(0, marks));
        let positions = self.iota(len.clone());
        let (last, count) = (self.size(&(&len - &Dim::int(1)), marks), self.size(count, marks));
        let [starts, ends] = [(zero, zero), (last, count)].map(|(position, mark)| {
            let elsewhere = self.compare(Compare::Ne, positions, position);
            let agrees = self.compare(Compare::Eq, marks, mark);
            self.binary(Binary::Or, elsewhere, agrees)
        });
        let before = self.shifted(marks, 0);
        let rules = [
            (starts, "start at 0"),
            (self.compare(Compare::Le, before, marks), "never decrease"),
            (ends, "end at the number of entries"),
        ];
        rules.into_iter().fold(marks, |checked, (holds, rule)| {
            let cause = format!("indptr[{{at}}] is {{value}}, but indptr must {rule}");
            self.require(checked, holds, marks, cause)
        })
    }

    /// The entry before each of a list, which for the first is `first`.
    fn shifted(&mut self, list: Value, first: i64) -> Value {
        let first = self.full(first.into(), &Shape::of(&[1]));
        let longer = self.join(&[first, list]);
        self.head(longer, self.len(list))
    }

    /// Makes the first output depend on the nodes that matter though nothing reads their results:
    /// checks, and ops that define a name which is in use.
    pub fn keep_alive(&mut self, outputs: &mut [Value]) {
        let mut needed = vec![false; self.value_count()];
        outputs.iter().for_each(|output| needed[output.index()] = true);
        let (mut names, mut unread) = (FxHashSet::default(), Vec::new());
        for node in self.nodes().iter().rev() {
            let own = || node.op.dims().iter().flat_map(Dim::names);
            let is_read = node.results().any(|result| needed[result.index()]);
            let matters = match &node.op {
                Op::Entries(Entries::Require(_)) => true,
                Op::Entries(op) => op.defines().is_some() && own().any(|name| names.contains(name)),
                _ => false,
            };
            if matters && !is_read {
                unread.push(node.clone());
            }
            if matters || is_read {
                node.operands.iter().for_each(|operand| needed[operand.index()] = true);
                names.extend(own());
            }
        }
        let Some(output) = outputs.first_mut() else { return };
        for node in unread.into_iter().rev() {
            self.origin = node.origin;
            // Each gives indices that are not negative, so this check only ties it in.
            let rank = self.ty(node.result()).rank();
            let list = self.merge(node.result(), rank);
            let zero = self.int(0, list);
            let holds = self.compare(Compare::Le, zero, list);
            *output = self.require(*output, holds, list, "index {value} is negative".into());
        }
    }
}

fn out_of_range(subject: &str, size: &Dim) -> String {
    match size.as_int() {
        Some(size) => format!("{subject} is out of range for an axis of length {size}"),
        None => format!("{subject} is out of range"),
    }
}
