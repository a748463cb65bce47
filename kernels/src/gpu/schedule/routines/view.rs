//! Arrays of any layout, seen as having a few axes.

use std::array;
use std::ops::Range;

use jounce_ir::DType;

use super::element::Element;
use crate::gpu::builder::{Num, Nums};
use crate::gpu::draft::{Array, Draft};
use crate::gpu::schedule::Operand;
use crate::lanes::{Lane, lane_of};
use crate::layout::Layout;

/// An array with `N` axes, each of which stands for any number of neighbouring ones.
#[derive(Clone)]
pub struct View<const N: usize> {
    array: usize,
    pub dtype: DType,
    offset: usize,
    axes: [Layout; N],
    lane: Lane,
}

/// A view that is connected to a shader. Each element is `parts` registers.
pub struct Bound<'a, const N: usize> {
    draft: &'a Draft,
    array: Array<'a>,
    parts: usize,
    offset: Num<'a>,
    axes: [Steps<'a>; N],
}

/// The size and stride of each axis that one stands for. The first needs no size.
type Steps<'a> = Vec<(Option<Num<'a>>, Num<'a>)>;

impl<const N: usize> View<N> {
    pub fn new((array, dtype, layout): &Operand, cuts: &[usize], lane: Lane) -> Self {
        let cuts = [&[0], cuts, &[layout.sizes.len()]].concat();
        let between = |i: usize| layout.axes().take(cuts[i + 1]).skip(cuts[i]);
        let axes = array::from_fn(|i| Layout::from_axes(between(i), 0).merged());
        Self { array: *array, dtype: *dtype, offset: layout.offset, axes, lane }
    }

    pub fn sizes(&self) -> [usize; N] {
        self.axes.each_ref().map(Layout::elements)
    }

    pub fn is_empty(&self) -> bool {
        self.sizes().contains(&0)
    }

    /// The view with one axis back to front.
    pub fn reversed(mut self, axis: usize) -> Self {
        let Layout { sizes, strides, .. } = &mut self.axes[axis];
        for (&size, stride) in sizes.iter().zip(strides) {
            self.offset = self.offset.wrapping_add_signed((size - 1) as isize * *stride);
            *stride = -*stride;
        }
        self
    }

    /// The same bytes as the widest elements that neighbours along the last axis make up. Only the
    /// size of its dtype means anything.
    pub fn packed(mut self) -> Self {
        while let Some(wider) = self.paired() {
            self = wider;
        }
        self
    }

    fn paired(&self) -> Option<Self> {
        let carriers = [DType::U16, DType::U32, DType::U64, DType::Complex128];
        let dtype = carriers.into_iter().find(|wide| wide.size() == 2 * self.dtype.size())?;
        let mut axes = self.axes.clone();
        let last = &mut axes[N - 1];
        let (size, stride) = (last.sizes.last_mut()?, last.strides.last_mut()?);
        if *stride != 1 || !size.is_multiple_of(2) || !self.offset.is_multiple_of(2) {
            return None;
        }
        (*size, *stride) = (*size / 2, 2);
        for stride in axes.iter_mut().flat_map(|axis| &mut axis.strides) {
            *stride = (*stride % 2 == 0).then_some(*stride / 2)?;
        }
        Some(Self { dtype, offset: self.offset / 2, axes, ..*self })
    }

    /// Connects it for arithmetic: an element is a number, or the two parts of a complex one.
    pub fn numbers<'a>(&self, draft: &'a Draft) -> Bound<'a, N> {
        self.bind(draft, self.dtype.real())
    }

    /// Like [`Self::numbers`], with the layout as arguments, so that one shader serves most layouts.
    pub fn anywhere<'a>(&self, draft: &'a Draft) -> Bound<'a, N> {
        let argument = |value: isize| draft.argument(self.lane, value as usize);
        let axes = self.axes.each_ref().map(|layout| steps(&at_least_one_axis(layout), argument));
        self.bound(draft, self.dtype.real(), argument(self.offset as isize), axes)
    }

    /// Like [`Self::numbers`], with each as an integer of the same bits.
    pub fn bits<'a>(&self, draft: &'a Draft) -> Bound<'a, N> {
        self.bind(draft, unsigned(self.dtype.real().size()))
    }

    /// Connects it for moving elements, as cells that every device has.
    pub fn cells<'a>(&self, draft: &'a Draft) -> Bound<'a, N> {
        self.bind(draft, unsigned(self.dtype.size().min(4)))
    }

    fn bind<'a>(&self, draft: &'a Draft, part: DType) -> Bound<'a, N> {
        let constant = |value: isize| draft.int(self.lane, value as i64);
        let axes = self.axes.each_ref().map(|layout| steps(layout, constant));
        self.bound(draft, part, draft.offset(self.lane, self.offset), axes)
    }

    fn bound<'a>(
        &self,
        draft: &'a Draft,
        part: DType,
        offset: Num<'a>,
        axes: [Steps<'a>; N],
    ) -> Bound<'a, N> {
        let (array, parts) = (draft.array(self.array, part), self.dtype.size() / part.size());
        Bound { draft, array, parts, offset, axes }
    }

    /// The array with the axes that these stand for, and at least one for each.
    pub fn operand(&self) -> Operand {
        let axes = self.axes.each_ref().map(at_least_one_axis);
        (self.array, self.dtype, Layout::from_axes(axes.iter().flat_map(Layout::axes), self.offset))
    }
}

/// A stack of matrices, whose rows and columns stand for one axis each.
impl View<3> {
    pub fn transposed(&self) -> Self {
        let mut view = self.clone();
        view.axes.swap(1, 2);
        view
    }

    pub fn block(&self, rows: &Range<usize>, columns: &Range<usize>) -> Self {
        let mut view = self.clone();
        for (axis, range) in view.axes[1..].iter_mut().zip([rows, columns]) {
            let stride = at_least_one_axis(axis).strides[0];
            view.offset = view.offset.wrapping_add_signed(range.start as isize * stride);
            *axis = Layout::from_axes([(range.len(), stride)], 0);
        }
        view
    }
}

fn at_least_one_axis(layout: &Layout) -> Layout {
    if layout.sizes.is_empty() { Layout::from_axes([(1, 0)], 0) } else { layout.clone() }
}

fn steps<'a>(layout: &Layout, number: impl Fn(isize) -> Num<'a>) -> Steps<'a> {
    let step = |(axis, (size, stride))| ((axis > 0).then(|| number(size as isize)), number(stride));
    layout.axes().enumerate().map(step).collect()
}

fn unsigned(bytes: usize) -> DType {
    [DType::U8, DType::U16, DType::U32, DType::U64][bytes.ilog2() as usize]
}

/// The dtype that fills an integer register.
pub fn integers(lane: Lane) -> DType {
    if lane == Lane::I64 { DType::I64 } else { DType::I32 }
}

impl<'a, const N: usize> Bound<'a, N> {
    pub fn load(&self, index: [Num<'a>; N]) -> Nums<'a> {
        self.array.load_run(self.cell(index), self.parts)
    }

    /// Loads an element that is one register.
    pub fn get(&self, index: [Num<'a>; N]) -> Num<'a> {
        self.load(index)[0]
    }

    pub fn store(&self, index: [Num<'a>; N], element: &[Num<'a>]) {
        self.array.store_run(self.cell(index), element);
    }

    pub fn read(&self, index: [Num<'a>; N]) -> Element<'a> {
        Element::of(&self.load(index))
    }

    /// Stores a float, with an imaginary part of zero or without its own if the array needs that.
    pub fn write(&self, index: [Num<'a>; N], element: Element<'a>) {
        self.store(index, &[element.parts(), self.zero()].concat()[..self.parts]);
    }

    pub fn zero(&self) -> Nums<'a> {
        vec![self.draft.int(lane_of(self.array.dtype), 0); self.parts]
    }

    fn cell(&self, index: [Num<'a>; N]) -> Num<'a> {
        let mut place = self.offset;
        for (steps, mut number) in self.axes.iter().zip(index) {
            for &(size, stride) in steps.iter().rev() {
                (place, number) = match size {
                    Some(size) => (place + number % size * stride, number / size),
                    None => (place + number * stride, number),
                };
            }
        }
        place * self.parts
    }
}
