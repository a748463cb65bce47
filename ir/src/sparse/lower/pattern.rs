//! Patterns: the places at which a sparse array stores something.
//!
//! A place's *key* is its offset in the order of storage, so a pattern is a rising list of keys.

use smallvec::smallvec;

use super::Places;
use super::emitter::{Emitter, listed, number};
use crate::{Binary, Dim, Entries, Op, Storage, Type, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Pattern {
    pub layout: Layout,
    pub indices: Value,
    pub indptr: Option<Value>,
}

/// How places map to keys. The *lines* are the rows, except that for csc they are the columns.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    pub storage: Storage,
    pub lines: i64,
    /// The number of keys in a line.
    pub width: i64,
}

/// The parts of a sparse array.
#[derive(Clone, Copy)]
pub(super) struct Stored {
    pub values: Value,
    pub pattern: Pattern,
}

impl Layout {
    pub fn of(ty: &Type) -> Self {
        let size = |axis: usize| number(&ty.shape[axis]);
        let (lines, width) = match ty.storage {
            Storage::Csr => (size(0), size(1)),
            Storage::Csc => (size(1), size(0)),
            Storage::RowSparse | Storage::Dense => (size(0), 1),
        };
        Self { storage: ty.storage, lines, width }
    }

    /// The number of keys.
    pub fn bound(self) -> usize {
        (self.lines * self.width) as usize
    }
}

impl Pattern {
    pub fn new(ty: &Type, indices: Value, indptr: Option<Value>) -> Self {
        Self { layout: Layout::of(ty), indices, indptr }
    }

    pub fn with(self, values: Value) -> Stored {
        Stored { values, pattern: self }
    }
}

impl Stored {
    pub fn parts(self) -> impl Iterator<Item = Value> {
        [self.values, self.pattern.indices].into_iter().chain(self.pattern.indptr)
    }

    /// The values, indices and `indptr` of a csr or csc matrix.
    pub fn compressed(self) -> [Value; 3] {
        [self.values, self.pattern.indices, self.pattern.indptr.expect("it is csr or csc")]
    }
}

impl Emitter {
    /// The places of a pattern, in the order of storage.
    pub fn places(&mut self, pattern: Pattern) -> Places {
        let Some(indptr) = pattern.indptr else {
            self.rising.insert(pattern.indices);
            return smallvec![pattern.indices];
        };
        let lines = self.entries(Entries::Rows(self.len(pattern.indices)), &[indptr]);
        match pattern.layout.storage {
            Storage::Csc => smallvec![pattern.indices, lines],
            _ => smallvec![lines, pattern.indices],
        }
    }

    /// Every place in some rows of a matrix.
    pub fn fill_rows(&mut self, rows: Value, columns: &Dim) -> Places {
        let all = self.iota(&self.len(rows) * columns);
        let owners = self.by(Binary::FloorDiv, all, number(columns));
        smallvec![self.gather(rows, owners), self.by(Binary::Mod, all, number(columns))]
    }

    pub fn keys(&mut self, layout: Layout, places: &[Value]) -> Value {
        let sizes = [layout.lines, layout.width].map(Dim::int);
        match layout.storage {
            Storage::Csr => self.offsets(places, &sizes),
            Storage::Csc => self.offsets(&[places[1], places[0]], &sizes),
            Storage::RowSparse | Storage::Dense => places[0],
        }
    }

    /// The pattern with these keys, which rise strictly.
    pub fn pattern(&mut self, layout: Layout, keys: Value) -> Pattern {
        if !layout.storage.is_compressed() {
            return Pattern { layout, indices: keys, indptr: None };
        }
        let lines = self.iota(Dim::int(layout.lines + 1));
        let firsts = self.by(Binary::Mul, lines, layout.width);
        let indices = self.by(Binary::Mod, keys, layout.width);
        Pattern { layout, indices, indptr: Some(self.search(keys, firsts)) }
    }

    /// The array with values at distinct places, which may be in the order of storage already.
    pub fn arrange(&mut self, ty: &Type, places: &[Value], values: Value, sorted: bool) -> Stored {
        let layout = Layout::of(ty);
        let keys = self.keys(layout, places);
        if sorted {
            return self.pattern(layout, keys).with(values);
        }
        let order = self.argsort(keys);
        let keys = self.gather(keys, order);
        self.pattern(layout, keys).with(self.gather(values, order))
    }

    pub fn argsort(&mut self, keys: Value) -> Value {
        let len = self.len(keys);
        self.apply(Op::Argsort { len, reverse: false }, &[keys])
    }

    /// Where a pattern stores each of some places, as [`Self::find`] says it.
    pub fn locate(&mut self, pattern: Pattern, places: &[Value]) -> (Value, Value) {
        let own = self.places(pattern);
        let (keys, wanted) = (self.keys(pattern.layout, &own), self.keys(pattern.layout, places));
        self.find(keys, wanted)
    }

    /// The sample of a sparse array.
    pub fn look_up(&mut self, x: Stored, ty: &Type, places: &[Value]) -> Value {
        let own = self.places(x.pattern);
        if own[..] == *places {
            return x.values;
        }
        if places.len() < own.len() {
            let all = self.fill_rows(places[0], &ty.shape[1]);
            let flat = self.look_up(x, ty, &all);
            return self.reshape(flat, listed(self.len(places[0]), &ty.shape[1..]));
        }
        let mut inner = Places::from(&places[own.len() - 1..]);
        inner[0] = self.locate(x.pattern, places).0;
        let table = self.padded(x.values);
        self.gather_at(table, &inner)
    }

    fn has_all(&self, pattern: Pattern, other: Pattern) -> bool {
        pattern == other || self.covers.contains(&[pattern, other])
    }

    /// The places that any of the patterns has, for an array of this type.
    pub fn union(&mut self, ty: &Type, patterns: &[Pattern]) -> Pattern {
        let layout = Layout::of(ty);
        let has_all = |&&a: &&Pattern| patterns.iter().all(|&b| self.has_all(a, b));
        if let Some(&widest) = patterns.iter().filter(has_all).find(|a| a.layout == layout) {
            return widest;
        }
        let keys = |&pattern: &Pattern| {
            let mut places = self.places(pattern);
            if layout.storage.is_compressed() && places.len() == 1 {
                places = self.fill_rows(places[0], &ty.shape[1]);
            }
            self.keys(layout, &places)
        };
        let mut lists: Vec<_> = patterns.iter().map(keys).collect();
        // In one order, so that `a + b` and `b - a` share their pattern.
        lists.sort();
        let keys = self.join(&lists);
        let keys = self.distinct(keys, layout.bound());
        let union = self.pattern(layout, keys);
        self.covers.extend(patterns.iter().map(|&pattern| [union, pattern]));
        union
    }

    /// The places of `base` that `other` has too.
    pub fn intersection(&mut self, base: Pattern, other: Pattern) -> Pattern {
        if self.has_all(other, base) {
            return base;
        }
        if base.layout == other.layout && self.has_all(base, other) {
            return other;
        }
        let places = self.places(base);
        let (_, found) = self.locate(other, &places);
        let kept = self.nonzero(found);
        let indptr = base.indptr.map(|indptr| self.search(kept, indptr));
        let both = Pattern { indices: self.gather(base.indices, kept), indptr, ..base };
        self.covers.extend([[base, both], [other, both]]);
        both
    }

    /// The values, indices and `indptr` of some lines of a csr or csc matrix.
    pub fn lines(&mut self, x: Stored, lines: Value) -> [Value; 3] {
        let [values, indices, indptr] = x.compressed();
        let next = self.by(Binary::Add, lines, 1);
        let (starts, ends) = (self.gather(indptr, lines), self.gather(indptr, next));
        let [indptr, _, sources] = self.ranges(starts, ends);
        [self.gather(values, sources), self.gather(indices, sources), indptr]
    }
}
