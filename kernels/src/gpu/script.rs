//! A script: the commands that a GPU runs for one program.

use std::sync::Arc;

use jounce_ir::DType;

use super::backend::Limits;
use super::faults::Faults;
use super::shader::Shader;
use crate::layout::Layout;

/// The most groups in a dispatch. Shaders number them in an `I32`, and CUDA allows no more.
pub const MAX_GROUPS: usize = i32::MAX as usize;

/// Commands in order, on arrays that have no addresses yet.
pub struct Script<'a> {
    pub limits: &'a Limits,
    /// The bytes in each array: those of the fusion plan, then the schedules' temporaries.
    pub arrays: Vec<usize>,
    pub commands: Vec<Command>,
    /// Unless no matrix can fail.
    pub faults: Option<Faults>,
}

/// One step. It sees all that earlier ones have written.
#[derive(Clone, Debug)]
pub enum Command {
    Dispatch(Dispatch),
    /// Only for a back end that has [`Limits::library_products`].
    Product(Product),
}

/// A shader with its arguments.
#[derive(Clone, Debug)]
pub struct Dispatch {
    /// What it is for, such as `"rows"`. It names the kernel in dumps and errors.
    pub name: &'static str,
    pub shader: Arc<Shader>,
    /// The number of groups: from 1 to [`MAX_GROUPS`].
    pub groups: usize,
    /// The array at each port. None is empty.
    pub ports: Vec<usize>,
    pub params: Vec<i64>,
}

/// A batch of matrix products for the vendor's library, on floats or complex numbers.
#[derive(Clone, Debug)]
pub struct Product {
    pub dtype: DType,
    /// The array of each operand, and its layout as `[batch, rows, columns]`. Either rows or
    /// columns have the stride 1, and the other a stride no less than the length of those. The
    /// batch's stride is not negative.
    pub operands: [(usize, Layout); 2],
    /// The array of the results, which are contiguous.
    pub result: usize,
}

impl Script<'_> {
    /// Adds an array, and returns its number.
    pub fn temporary(&mut self, bytes: usize) -> usize {
        self.arrays.push(bytes);
        self.arrays.len() - 1
    }
}

impl Command {
    /// The arrays that it touches, each with whether it writes there.
    pub fn arrays(&self) -> Vec<(usize, bool)> {
        match self {
            Self::Dispatch(Dispatch { ports, shader, .. }) => ports
                .iter()
                .zip(&shader.ports)
                .map(|(&array, port)| (array, port.written))
                .collect(),
            Self::Product(Product { operands: [a, b], result, .. }) => {
                vec![(a.0, false), (b.0, false), (*result, true)]
            }
        }
    }
}
