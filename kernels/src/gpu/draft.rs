//! A dispatch under construction: a shader, with the arrays and numbers that it is handed.

use std::cell::RefCell;
use std::ops::Deref;
use std::sync::Arc;

use jounce_ir::DType;

use super::builder::{Builder, Num, Nums};
use super::script::{Command, Dispatch};
use super::shader::Memory;
use crate::lanes::{Lane, cell_of, lane_of};
use crate::math;

/// It dereferences to the builder of its shader.
pub struct Draft {
    builder: Builder,
    ports: RefCell<Vec<usize>>,
    params: RefCell<Vec<i64>>,
}

/// An array in device memory, read and written as values of a real dtype.
#[derive(Clone, Copy)]
pub struct Array<'a> {
    b: &'a Builder,
    pub memory: Memory,
    pub dtype: DType,
}

/// The narrowest integers that count this far, with room for a loop to step past the end.
pub fn index_lane(extent: usize) -> Lane {
    if extent <= 1 << 30 { Lane::I32 } else { Lane::I64 }
}

impl Draft {
    pub fn new(threads: usize) -> Self {
        Self {
            builder: Builder::new(threads),
            ports: RefCell::default(),
            params: RefCell::default(),
        }
    }

    /// Hands the shader an array of the script.
    pub fn array(&self, array: usize, dtype: DType) -> Array<'_> {
        self.ports.borrow_mut().push(array);
        let lane = if dtype == DType::Bool { Lane::I32 } else { lane_of(cell_of(dtype)) };
        Array { b: &self.builder, memory: self.builder.port(lane, dtype.size()), dtype }
    }

    /// Hands the shader a number at run time, so that one compilation serves all its values.
    pub fn argument(&self, lane: Lane, value: usize) -> Num<'_> {
        self.params.borrow_mut().push(value as i64);
        self.builder.param(lane)
    }

    /// Likewise the place of an array's first element, unless that is zero.
    pub fn offset(&self, lane: Lane, value: usize) -> Num<'_> {
        if value == 0 { self.int(lane, 0) } else { self.argument(lane, value) }
    }

    /// Likewise a truth value, as a mask.
    pub fn flag(&self, value: bool) -> Num<'_> {
        self.argument(Lane::I32, value.into()).eq(1)
    }

    pub fn finish(&self, name: &'static str, groups: usize) -> Command {
        let (shader, ports, params) =
            (self.builder.finish(), self.ports.take(), self.params.take());
        Command::Dispatch(Dispatch { name, shader: Arc::new(shader), groups, ports, params })
    }
}

impl Deref for Draft {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl<'a> Array<'a> {
    pub fn load(self, index: Num<'a>) -> Num<'a> {
        self.load_run(index, 1)[0]
    }

    pub fn store(self, index: Num<'a>, value: Num<'a>) {
        self.store_run(index, &[value]);
    }

    /// Reads consecutive elements at once; see [`Cells`](super::shader::Cells).
    pub fn load_run(self, index: Num<'a>, count: usize) -> Nums<'a> {
        let decode = |cell: Num<'a>| match self.dtype {
            DType::Bool => !cell.eq(0),
            dtype => self.b.num(math::decode(&mut { self.b }, dtype, cell.reg)),
        };
        self.b.load_cells(self.memory, index, count).into_iter().map(decode).collect()
    }

    /// Writes consecutive elements at once.
    pub fn store_run(self, index: Num<'a>, values: &[Num<'a>]) {
        let encode = |value: &Num<'a>| match self.dtype {
            DType::Bool => value.select(self.b.int(Lane::I32, 1), 0),
            dtype => self.b.num(math::encode(&mut { self.b }, dtype, value.reg)),
        };
        self.b.store_cells(self.memory, index, &values.iter().map(encode).collect::<Nums>());
    }
}
