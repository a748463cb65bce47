//! Winograd's F(2×2, 3×3): a square of 2×2 results from 16 products in place of 36.
//!
//! Along one axis, the inputs `d` and the weights `g` give four products:
//!
//! ```text
//! m0 = (d0 - d2) g0                    y0 = m0 + (m1 + m2) / 2
//! m1 = (d1 + d2) (g0 + g2 + g1)        y1 = m3 + (m1 - m2) / 2
//! m2 = (d2 - d1) (g0 + g2 - g1)
//! m3 = (d3 - d1) g2
//! ```
//!
//! Summed over the channels, each of the 16 is a matrix product. Only sums and halves are added, so
//! errors are about those of the plain sum, and a result depends on its own window alone. Larger
//! squares have neither property.

#![allow(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use jounce_ir::{Result, Role};

use super::Arrays;
use super::contraction::{Axis, Grid, even_runs, offsets};
use super::geometry::Geometry;
use super::pack::{Ahead, Strip, TERMS, pack};
use super::tile::{Block, HEIGHT, Offsets, width};
use crate::Buffer;
use crate::cpu::pool;
use crate::cpu::routines::number::Number;
use crate::cpu::routines::simd::{Vector, with_features};
use crate::cpu::routines::split;

/// The most squares that share one transform of the weights.
const SQUARES: usize = 12 * HEIGHT;
/// The channels that are summed at a time.
const DEPTH: usize = 64;
/// The channels whose windows fill a strip.
const PACKED: usize = TERMS / 9;
/// With fewer channels or columns, the transforms cost what the products save.
const MIN_CHANNELS: usize = 16;
/// The products, per channel and column, that take as long as the transform of their weights.
const WEIGHT_COST: usize = 100;

/// A convolution from `[batch, source.., channels]` to `[batch, target.., columns]`.
#[derive(Clone, Debug)]
pub(super) struct Winograd {
    batch: usize,
    source: [usize; 2],
    target: [usize; 2],
    padding: [isize; 2],
    channels: usize,
    columns: usize,
    /// The strides of the weights along the window's rows and columns, the channels and the columns.
    strides: [isize; 4],
    /// Whether the window is read backwards.
    is_mirrored: bool,
}

/// Sixteen matrices, one for each product of a square.
#[derive(Clone, Copy)]
struct Planes<T> {
    first: *mut T,
    pitch: usize,
}

impl<T> Planes<T> {
    /// The elements between planes of this size. The odd line spreads them over the cache's sets.
    fn pitch(elements: usize) -> usize {
        elements + 64 / size_of::<T>()
    }

    #[inline(always)]
    fn at(self, plane: usize, offset: usize) -> *mut T {
        self.first.wrapping_add(plane * self.pitch + offset)
    }
}

impl Winograd {
    /// `None` where it does not apply or would not pay.
    pub fn plan(geometry: &Geometry) -> Option<Self> {
        let [x, w, y] =
            [Role::Input, Role::Weights, Role::Output].map(|role| geometry.layout(role));
        let (&[3, 3, inputs, 1, outputs], [down, across]) = (&w.sizes[..], &geometry.slides[..])
        else {
            return None;
        };
        let is_plain = [down, across].iter().all(|slide| (slide.stride, slide.dilation) == (1, 1));
        let is_mirrored = geometry.result == Role::Input;
        let (source, target, sum, keep) = if is_mirrored { (y, x, 4, 2) } else { (x, y, 2, 4) };
        let padding = [down, across].map(|slide| slide.padding as isize);
        let this = Self {
            batch: x.sizes[0],
            source: [source.sizes[1], source.sizes[2]],
            target: [target.sizes[1], target.sizes[2]],
            padding: padding.map(|padding| if is_mirrored { 2 - padding } else { padding }),
            channels: w.sizes[sum],
            columns: w.sizes[keep],
            strides: [0, 1, sum, keep].map(|axis| w.strides[axis]),
            is_mirrored,
        };
        let direct = 9 * this.batch * this.target[0] * this.target[1];
        let pays =
            inputs.min(outputs) >= MIN_CHANNELS && 18 * this.squares() + WEIGHT_COST < direct;
        (geometry.result != Role::Weights && is_plain && pays).then_some(this)
    }

    fn squares(&self) -> usize {
        self.batch * self.target[0].div_ceil(2) * self.target[1].div_ceil(2)
    }

    /// The image of a square, and the row and column of its first result.
    #[inline(always)]
    fn corner(&self, square: usize) -> [usize; 3] {
        let [down, across] = self.target.map(|len| len.div_ceil(2));
        [square / across / down, square / across % down * 2, square % across * 2]
    }

    /// Returns whether every result is finite. If not, they must be computed again as plain sums,
    /// because differences of infinities are NaN.
    ///
    /// # Safety
    /// The arrays must be the planned ones, and the CPU have the vectors.
    pub unsafe fn run<V: Vector>(&self, arrays: Arrays<V::Element>) -> Result<bool> {
        let (squares, strips) = (self.squares(), self.columns.div_ceil(width::<V>()));
        let cycles = 8 * squares * self.channels * self.columns.div_ceil(V::LANES);
        let grid =
            Grid::new(split::parts(usize::MAX, cycles), squares, strips, squares < self.columns);
        let room = self.pitches::<V>().into_iter().zip([1, 1, self.channels.div_ceil(DEPTH)]);
        let room: usize = room.map(|(pitch, count)| 16 * pitch * count).sum();
        let buffer = Buffer::uninit(grid.parts() * room * size_of::<V::Element>())?;
        let rooms = Arrays { result: buffer.as_ptr().cast(), ..arrays };
        let is_finite = AtomicBool::new(true);
        pool::run(grid.parts(), &|part| {
            let (squares, strips) = grid.share(part);
            let room = rooms.offset([0, 0, (part * room) as isize]).result;
            // SAFETY: the caller's promise. Parts write different results, and have their own room.
            if !unsafe { self.run_part::<V>(&arrays, squares, strips, room) } {
                is_finite.store(false, Ordering::Relaxed);
            }
        });
        Ok(is_finite.into_inner())
    }

    /// Between the planes of the weights, of the sums and of the inputs.
    fn pitches<V: Vector>(&self) -> [usize; 3] {
        let squares = SQUARES.min(self.squares());
        [DEPTH * width::<V>(), squares * width::<V>(), squares * DEPTH]
            .map(Planes::<V::Element>::pitch)
    }

    /// # Safety
    /// As for [`Self::run`]. `room` must hold the planes of one thread, and no other thread may
    /// write the results of these squares and strips.
    unsafe fn run_part<V: Vector>(
        &self,
        arrays: &Arrays<V::Element>,
        squares: Range<usize>,
        strips: Range<usize>,
        room: *mut V::Element,
    ) -> bool {
        let pitches = self.pitches::<V>();
        let weights = Planes { first: room, pitch: pitches[0] };
        let sums = Planes { first: weights.at(16, 0), pitch: pitches[1] };
        let inputs = Planes { first: sums.at(16, 0), pitch: pitches[2] };
        let list = |len: usize, left: usize| -> Vec<_> {
            let at = |i| Offsets { left: (i * left) as isize, other: (i * width::<V>()) as isize };
            (0..len).map(at).collect()
        };
        let (rows, terms) = (list(SQUARES, DEPTH), list(DEPTH, 1));
        let [.., along, step] = self.strides;
        let run = if along == 9 { 9 * DEPTH } else { 0 };
        let mut ahead = Ahead::new::<V::Element>(run, step, self.columns.min(width::<V>()));
        let (mut is_finite, mut transformed) = (true, None);
        for squares in even_runs(squares, SQUARES, HEIGHT) {
            for strip in strips.clone() {
                let first = strip * width::<V>();
                let columns = width::<V>().min(self.columns - first);
                for start in (0..self.channels).step_by(DEPTH) {
                    let channels = start..self.channels.min(start + DEPTH);
                    let inputs = Planes { first: inputs.at(start / DEPTH * 16, 0), ..inputs };
                    let (rows, terms) = (&rows[..squares.len()], &terms[..channels.len()]);
                    let is_last = channels.end == self.channels;
                    let [column, channel] =
                        if is_last { [first + columns, 0] } else { [first, channels.end] };
                    ahead.aim(
                        arrays
                            .right
                            .wrapping_offset(column as isize * step + channel as isize * along),
                    );
                    // SAFETY: the caller's promise, and the planes have room for a block.
                    unsafe {
                        if strip == strips.start {
                            self.transform_inputs::<V>(arrays.left, &squares, &channels, inputs);
                        }
                        if transformed.replace((strip, start)) != Some((strip, start)) {
                            let right = arrays.right.offset(first as isize * step);
                            self.transform_weights::<V>(right, &channels, columns, weights);
                        }
                        for plane in 0..16 {
                            let [left, packed, result] =
                                [inputs, weights, sums].map(|x| x.at(plane, 0));
                            // Whole vectors keep every lane of the sums defined.
                            let (columns, add) = (columns.next_multiple_of(V::LANES), start > 0);
                            Block { left, rows, terms, packed, result, columns, add }
                                .run::<V>(false, &mut ahead);
                        }
                    }
                }
                // SAFETY: the caller's promise, and the sums are complete.
                is_finite &= unsafe {
                    self.transform_sums::<V>(sums, &squares, columns, arrays.result.add(first))
                };
            }
        }
        is_finite
    }

    /// # Safety
    /// `first` must be the planned input, `to` have room for the squares, and the CPU have the
    /// vectors. There are at most [`DEPTH`] channels.
    unsafe fn transform_inputs<V: Vector>(
        &self,
        first: *const V::Element,
        squares: &Range<usize>,
        channels: &Range<usize>,
        to: Planes<V::Element>,
    ) {
        let (zeros, [height, breadth]) = ([V::Element::ZERO; DEPTH], self.source);
        // SAFETY: a pixel outside the image is read from `zeros`, and the mask ends with the channels.
        unsafe {
            with_features::<V, _>(
                #[inline(always)]
                || {
                    for (row, square) in squares.clone().enumerate() {
                        let [image, top, left] = self.corner(square);
                        let mut pixels = [zeros.as_ptr(); 16];
                        for i in 0..16 {
                            let y = (top + i / 4).wrapping_add_signed(-self.padding[0]);
                            let x = (left + i % 4).wrapping_add_signed(-self.padding[1]);
                            if y < height && x < breadth {
                                let pixel = (image * height + y) * breadth + x;
                                pixels[i] = first.add(pixel * self.channels + channels.start);
                            }
                        }
                        for channel in (0..channels.len()).step_by(V::LANES) {
                            let mask = V::mask(V::LANES.min(channels.len() - channel));
                            let mut d = [[V::splat(V::Element::ZERO); 4]; 4];
                            for i in 0..16 {
                                d[i / 4][i % 4] = V::load_some(pixels[i].add(channel), mask);
                            }
                            let d: [[V; 4]; 4] = on_both_axes::<V, Inputs, 4, 4>(d);
                            for i in 0..16 {
                                V::store(to.at(i, row * DEPTH + channel), d[i / 4][i % 4]);
                            }
                        }
                    }
                },
            )
        }
    }

    /// # Safety
    /// `first` must be the weights of these columns, which are at most one strip, `to` have room
    /// for the channels, and the CPU have the vectors.
    unsafe fn transform_weights<V: Vector>(
        &self,
        first: *const V::Element,
        channels: &Range<usize>,
        columns: usize,
        to: Planes<V::Element>,
    ) {
        let ([down, across, along, step], mut room) = (self.strides, Strip::uninit());
        let (packed, mut terms) =
            (room.as_mut_ptr().cast::<V::Element>(), Vec::with_capacity(TERMS));
        for start in (0..channels.len()).step_by(PACKED) {
            let count = PACKED.min(channels.len() - start);
            let mut axes = [(3, down), (3, across), (count, along)].map(|(len, other)| Axis {
                len,
                left: 0,
                other,
            });
            // The terms follow the weights through memory.
            let [mut per_tap, mut per_channel] = [count, 1];
            if along.abs() > across.abs() {
                axes.rotate_right(1);
                [per_tap, per_channel] = [1, 9];
            }
            // All chunks but the last have the same offsets.
            if terms.len() != 9 * count {
                offsets(&axes, 0..9 * count, &mut terms);
            }
            let taps: [usize; 9] = std::array::from_fn(|i| {
                per_tap * width::<V>() * if self.is_mirrored { 8 - i } else { i }
            });
            // SAFETY: the caller's promise. The strip holds whole vectors for each term.
            unsafe {
                let first = first.offset((channels.start + start) as isize * along);
                pack::<V>(first, &terms, step, columns, packed);
                with_features::<V, _>(
                    #[inline(always)]
                    || {
                        for channel in 0..count {
                            for column in (0..columns).step_by(V::LANES) {
                                let from =
                                    packed.add(channel * per_channel * width::<V>() + column);
                                let mut g = [[V::splat(V::Element::ZERO); 3]; 3];
                                for i in 0..9 {
                                    g[i / 3][i % 3] = V::load(from.add(taps[i]));
                                }
                                let g = on_both_axes::<V, Weights, 3, 4>(g);
                                for i in 0..16 {
                                    let place = (start + channel) * width::<V>() + column;
                                    V::store(to.at(i, place), g[i / 4][i % 4]);
                                }
                            }
                        }
                    },
                )
            }
        }
    }

    /// Writes the results, and returns whether all are finite.
    ///
    /// # Safety
    /// `sums` must be complete, `result` be the first of these columns in the planned result, and
    /// the CPU have the vectors.
    unsafe fn transform_sums<V: Vector>(
        &self,
        sums: Planes<V::Element>,
        squares: &Range<usize>,
        columns: usize,
        result: *mut V::Element,
    ) -> bool {
        let [height, breadth] = self.target;
        // SAFETY: only results inside the image are written, and the mask ends with the columns.
        unsafe {
            with_features::<V, _>(
                #[inline(always)]
                || {
                    let zero = V::splat(V::Element::ZERO);
                    let mut nothings = [zero; 4];
                    for (row, square) in squares.clone().enumerate() {
                        let [image, top, left] = self.corner(square);
                        for column in (0..columns).step_by(V::LANES) {
                            let mut m = [[zero; 4]; 4];
                            for i in 0..16 {
                                m[i / 4][i % 4] = V::load(sums.at(i, row * width::<V>() + column));
                            }
                            let results = on_both_axes::<V, Sums, 4, 2>(m);
                            for i in 0..4 {
                                let (y, x, value) =
                                    (top + i / 2, left + i % 2, results[i / 2][i % 2]);
                                if y < height && x < breadth {
                                    let to = result.add(
                                        ((image * height + y) * breadth + x) * self.columns
                                            + column,
                                    );
                                    if column + V::LANES <= columns {
                                        V::store(to, value);
                                    } else {
                                        V::store_some(to, V::mask(columns - column), value);
                                    }
                                    nothings[i] = V::fma(value, zero, nothings[i]);
                                }
                            }
                        }
                    }
                    let [a, b, c, d] = nothings;
                    V::sum(V::add(V::add(a, b), V::add(c, d))) == V::Element::ZERO
                },
            )
        }
    }
}

/// A transform of `N` values to `M` along one axis. It is no closure, which would lack the CPU's
/// features.
trait Transform<const N: usize, const M: usize> {
    /// # Safety
    /// The CPU must have the vectors.
    unsafe fn apply<V: Vector>(x: [V; N]) -> [V; M];
}

struct Inputs;
struct Weights;
struct Sums;

impl Transform<4, 4> for Inputs {
    #[inline(always)]
    unsafe fn apply<V: Vector>([d0, d1, d2, d3]: [V; 4]) -> [V; 4] {
        // SAFETY: the caller vouches for the CPU.
        unsafe { [V::sub(d0, d2), V::add(d1, d2), V::sub(d2, d1), V::sub(d3, d1)] }
    }
}

impl Transform<3, 4> for Weights {
    #[inline(always)]
    unsafe fn apply<V: Vector>([g0, g1, g2]: [V; 3]) -> [V; 4] {
        // SAFETY: the caller vouches for the CPU.
        unsafe { [g0, V::add(V::add(g0, g2), g1), V::sub(V::add(g0, g2), g1), g2] }
    }
}

impl Transform<4, 2> for Sums {
    #[inline(always)]
    unsafe fn apply<V: Vector>([m0, m1, m2, m3]: [V; 4]) -> [V; 2] {
        // SAFETY: the caller vouches for the CPU.
        unsafe {
            let half = V::half();
            [V::fma(half, V::add(m1, m2), m0), V::fma(half, V::sub(m1, m2), m3)]
        }
    }
}

/// # Safety
/// The CPU must have the vectors.
#[inline(always)]
unsafe fn on_both_axes<V: Vector, F: Transform<N, M>, const N: usize, const M: usize>(
    square: [[V; N]; N],
) -> [[V; M]; M] {
    // SAFETY: the caller vouches for the CPU.
    unsafe {
        let (mut columns, mut result) = ([square[0]; M], [[square[0][0]; M]; M]);
        for i in 0..N {
            let row = F::apply(square[i]);
            for j in 0..M {
                columns[j][i] = row[j];
            }
        }
        for j in 0..M {
            let column = F::apply(columns[j]);
            for i in 0..M {
                result[i][j] = column[i];
            }
        }
        result
    }
}
