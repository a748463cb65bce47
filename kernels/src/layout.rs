//! Strided views of a buffer.

use std::fmt;

use jounce_ir::Axes;
use smallvec::SmallVec;

/// The length of each axis.
pub type Sizes = SmallVec<[usize; 4]>;

/// Where each element of an array lies in a buffer, counted in elements.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The length of each axis.
    pub sizes: Sizes,
    /// The distance between neighbours along each axis. Zero repeats an element.
    pub strides: SmallVec<[isize; 4]>,
    /// The place of the first element.
    pub offset: usize,
}

impl Layout {
    /// Row-major order from the start of a buffer.
    pub fn contiguous(sizes: &[usize]) -> Self {
        let mut strides = SmallVec::from_elem(1, sizes.len());
        for axis in (1..sizes.len()).rev() {
            strides[axis - 1] = strides[axis] * sizes[axis] as isize;
        }
        Self { sizes: sizes.into(), strides, offset: 0 }
    }

    /// The layout with these sizes and strides.
    pub fn from_axes(axes: impl IntoIterator<Item = (usize, isize)>, offset: usize) -> Self {
        let (sizes, strides) = axes.into_iter().unzip();
        Self { sizes, strides, offset }
    }

    /// The size and stride of each axis.
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + '_ {
        self.sizes.iter().copied().zip(self.strides.iter().copied())
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.sizes.iter().product()
    }

    /// Whether the elements follow one another in row-major order, from any offset.
    pub fn is_contiguous(&self) -> bool {
        self.repeats() == Some(1)
    }

    /// `n`, if this reads consecutive elements in order, each `n` times in a row.
    pub fn repeats(&self) -> Option<usize> {
        match self.merged().axes().collect::<SmallVec<[_; 4]>>()[..] {
            [] | [(_, 1)] => Some(1),
            [(n, 0)] | [(_, 1), (n, 0)] => Some(n),
            _ => None,
        }
    }

    /// The same elements in the same order, on as few axes as possible.
    pub fn merged(&self) -> Self {
        let mut axes: SmallVec<[(usize, isize); 4]> = SmallVec::new();
        for (size, stride) in self.axes().filter(|&(size, _)| size != 1) {
            match axes.last_mut() {
                Some(outer) if outer.1 == stride * size as isize => {
                    *outer = (outer.0 * size, stride)
                }
                _ => axes.push((size, stride)),
            }
        }
        Self::from_axes(axes, self.offset)
    }

    /// The same elements in the same order on other axes, if strides can express that. The array
    /// is not empty.
    pub fn reshape(&self, sizes: &[usize]) -> Option<Self> {
        let mut source: SmallVec<[_; 4]> = self.merged().axes().collect();
        let mut strides = SmallVec::from_elem(0, sizes.len());
        for (axis, &size) in sizes.iter().enumerate().rev().filter(|&(_, &size)| size != 1) {
            let (left, stride) = source.pop().filter(|(left, _)| left.is_multiple_of(size))?;
            strides[axis] = stride;
            if left != size {
                source.push((left / size, stride * size as isize));
            }
        }
        Some(Self { sizes: sizes.into(), strides, offset: self.offset })
    }

    /// The view whose axis `i` is axis `order[i]` of this one.
    pub fn permute(&self, order: &[usize]) -> Self {
        Self::from_axes(order.iter().map(|&i| (self.sizes[i], self.strides[i])), self.offset)
    }

    /// The view of shape `sizes` that repeats this one along the `new` axes.
    pub fn broadcast(&self, sizes: &[usize], new: Axes) -> Self {
        let mut strides = self.strides.clone();
        new.iter().for_each(|axis| strides.insert(axis, 0));
        Self { sizes: sizes.into(), strides, offset: self.offset }
    }

    /// Where the real (0) or imaginary (1) parts of complex elements lie, counted in parts.
    pub fn part(&self, part: usize) -> Self {
        Self::from_axes(
            self.axes().map(|(size, stride)| (size, 2 * stride)),
            2 * self.offset + part,
        )
    }

    /// The entries `start + i * step` along an axis, for `i` in `0..len`. They are all in range.
    pub fn slice(&self, axis: usize, start: usize, len: usize, step: isize) -> Self {
        let mut view = self.clone();
        view.offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
        view.sizes[axis] = len;
        view.strides[axis] = if len > 1 { self.strides[axis] * step } else { 0 };
        view
    }
}

/// A contiguous array as three axes: one of its own, and those before and after it merged.
#[derive(Clone, Copy, Debug)]
pub struct Along {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
}

impl Along {
    pub fn new(sizes: &[usize], axis: usize) -> Self {
        let (outer, inner) = (sizes[..axis].iter().product(), sizes[axis + 1..].iter().product());
        Self { outer, len: sizes[axis], inner }
    }

    pub fn elements(self) -> usize {
        self.outer * self.len * self.inner
    }
}

impl fmt::Display for Along {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{},{},{}]", self.outer, self.len, self.inner)
    }
}
