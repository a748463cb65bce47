//! What is multiplied, and how a shader reads it.
//!
//! A shader holds some elements as a list of cells, where a complex element takes two.

use jounce_ir::{DType, Scalar};

use super::divide;
use crate::gpu::builder::{Num, Nums};
use crate::gpu::draft::{Array, Draft};
use crate::gpu::schedule::Operand;
use crate::lanes::LaneOp;
use crate::layout::Layout;

/// The axis that numbers a factor's lines: the rows of the left one, the columns of the right.
pub const LINES: usize = 0;
/// The axis that is summed over.
pub const TERMS: usize = 1;

/// A batch of products. Each result is the dot product of one line from each factor.
pub struct Product {
    pub dtype: DType,
    pub factors: [Factor; 2],
}

/// One operand.
pub struct Factor {
    /// Without an array, every element is one.
    pub array: Option<usize>,
    /// Where each matrix starts.
    pub batch: Layout,
    /// Along [`LINES`] and [`TERMS`].
    pub sizes: [usize; 2],
    pub strides: [isize; 2],
}

impl Product {
    /// Products that share their right factor become one, if their left ones stack evenly.
    pub fn new(operands: &[Operand]) -> Self {
        let [(a, dtype, left), (b, _, right)] = operands else { unreachable!("two operands") };
        let rank = left.sizes.len() - 2;
        let leading =
            |layout: &Layout, axes| Layout::from_axes(layout.axes().take(axes), layout.offset);
        let factor = |array: usize, layout: &Layout, axes: [usize; 2]| Factor {
            array: Some(array),
            batch: leading(layout, rank).merged(),
            sizes: axes.map(|axis| layout.sizes[axis]),
            strides: axes.map(|axis| if layout.sizes[axis] > 1 { layout.strides[axis] } else { 0 }),
        };
        let mut factors = [factor(*a, left, [rank, rank + 1]), factor(*b, right, [rank + 1, rank])];
        let stacked = leading(left, rank + 1).merged();
        if stacked.sizes.len() == 1 && factors[1].batch.strides.iter().all(|&stride| stride == 0) {
            factors[0].sizes[LINES] = stacked.sizes[0];
            factors[0].strides[LINES] = stacked.strides[0];
            factors.iter_mut().for_each(|factor| factor.batch = leading(&factor.batch, 0));
        }
        Self { dtype: *dtype, factors }
    }

    /// A row of ones times a contiguous matrix of a real dtype.
    pub fn column_sums(array: usize, dtype: DType, [rows, columns]: [usize; 2]) -> Self {
        let factor = |array, lines, strides| Factor {
            array,
            batch: Layout::default(),
            sizes: [lines, rows],
            strides,
        };
        let factors =
            [factor(None, 1, [0, 0]), factor(Some(array), columns, [1, columns as isize])];
        Self { dtype, factors }
    }

    /// The number of products in the batch.
    pub fn count(&self) -> usize {
        self.factors[0].batch.elements()
    }

    /// The rows and columns of each result.
    pub fn sides(&self) -> [usize; 2] {
        self.factors.each_ref().map(|factor| factor.sizes[LINES])
    }

    pub fn terms(&self) -> usize {
        self.factors[0].sizes[TERMS]
    }

    /// The number of sums.
    pub fn results(&self) -> usize {
        self.count() * self.sides()[0] * self.sides()[1]
    }

    /// The number of multiplications.
    pub fn work(&self) -> usize {
        self.results().saturating_mul(self.terms())
    }

    /// The cells in an element.
    pub fn parts(&self) -> usize {
        1 + usize::from(self.dtype.is_complex())
    }

    /// The dtype of the cells of a running sum.
    pub fn sum_dtype(&self) -> DType {
        self.dtype.working().real()
    }

    /// How many running sums fill 16 bytes, which is the most that one instruction moves.
    pub fn vector(&self) -> usize {
        16 / self.dtype.size().max(4)
    }

    /// Adds the outer product of two lists of elements to row-major sums.
    pub fn accumulate<'a>(&self, sums: &mut [Num<'a>], left: &[Num<'a>], right: &[Num<'a>]) {
        let add_product = |sum: &mut Num<'a>, x: Num<'a>, y: Num<'a>| {
            *sum = if x.lane().is_float() { x.op(LaneOp::Fma, &[y, *sum]) } else { x * y + *sum };
        };
        let parts = self.parts();
        let pairs = left.chunks(parts).flat_map(|x| right.chunks(parts).map(move |y| (x, y)));
        for (sum, (x, y)) in sums.chunks_mut(parts).zip(pairs) {
            add_product(&mut sum[0], x[0], y[0]);
            if parts == 2 {
                add_product(&mut sum[0], x[1].op(LaneOp::Neg, &[]), y[1]);
                add_product(&mut sum[1], x[0], y[1]);
                add_product(&mut sum[1], x[1], y[0]);
            }
        }
    }
}

impl Factor {
    /// The axis along which neighbours are nearest in memory.
    pub fn dense_axis(&self) -> usize {
        let distance = |axis: usize| self.strides[axis].unsigned_abs().wrapping_sub(1);
        if distance(TERMS) < distance(LINES) { TERMS } else { LINES }
    }

    /// The most elements, up to `len`, that are consecutive and aligned all along an axis.
    fn width(&self, axis: usize, len: usize) -> usize {
        if self.strides[axis] != 1 {
            return 1;
        }
        let others = self.batch.strides.iter().chain([&self.strides[1 - axis]]);
        let starts = others.fold(self.batch.offset, |bits, stride| bits | stride.unsigned_abs());
        1 << (starts | self.sizes[axis] | len).trailing_zeros()
    }
}

/// One matrix of a factor, connected to a shader.
pub struct Reader<'a> {
    b: &'a Draft,
    product: &'a Product,
    pub factor: &'a Factor,
    array: Option<Array<'a>>,
    first: Num<'a>,
    /// The number of lines, as an argument, so that a shader serves more than one batch size.
    lines: Num<'a>,
    /// Along which axes it may be asked for elements past the end. It gives others in their place.
    pub overshoots: [bool; 2],
}

impl<'a> Reader<'a> {
    /// Reads the cells of the left (0) or right (1) factor of product `number` as `dtype`.
    pub fn new(
        b: &'a Draft,
        product: &'a Product,
        side: usize,
        dtype: DType,
        mut number: Num<'a>,
        overshoots: [bool; 2],
    ) -> Self {
        let factor = &product.factors[side];
        let mut first = b.offset(number.lane(), factor.batch.offset);
        for (size, stride) in factor.batch.axes().rev() {
            let (outer, place) = divide(number, size);
            (number, first) = (outer, first + place * stride);
        }
        let array = factor.array.map(|array| b.array(array, dtype));
        let lines = b.argument(first.lane(), factor.sizes[LINES]);
        Self { b, product, factor, array, first, lines, overshoots }
    }

    /// Reads `len` elements along an axis, from a multiple of `len`, which is a power of two.
    pub fn read(&self, start: [Num<'a>; 2], axis: usize, len: usize) -> Nums<'a> {
        let Some(array) = self.array else {
            return vec![self.b.scalar(Scalar::of(self.product.dtype, 1.0)); len];
        };
        let (factor, parts) = (self.factor, self.product.parts());
        let width = factor.width(axis, len.min(self.product.vector()));
        let load = |skip: usize| {
            let distance = |along: usize| {
                let (skip, width) = if along == axis { (skip, width) } else { (0, 1) };
                let place = start[along] + skip;
                let place = match (self.overshoots[along], along) {
                    (false, _) => place,
                    (true, LINES) => place.min(self.lines - width),
                    (true, _) => place.min(factor.sizes[along] - width),
                };
                place * factor.strides[along]
            };
            array.load_run((self.first + distance(LINES) + distance(TERMS)) * parts, width * parts)
        };
        (0..len).step_by(width).flat_map(load).collect()
    }
}
