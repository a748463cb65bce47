//! Fourier transforms.
//!
//! A length whose factors are all small takes one pass of Stockham's algorithm for each factor.
//! Any other becomes a convolution of a power of two, by Bluestein's algorithm. Real sequences are
//! transformed as complex ones. Arrays are seen as `[outer, length, inner]`, and only the dtype and
//! the radix are compiled in.

use std::f64::consts::{FRAC_PI_2, TAU};

use jounce_ir::{DType, Fourier, Op, Unary};

use super::Job;
use super::element::Element;
use super::view::View;
use crate::gpu::builder::Num;
use crate::gpu::draft::Draft;
use crate::gpu::schedule::Operand;
use crate::lanes::{Lane, lane_of};

/// The factors that a pass takes, in order of preference.
const RADICES: [usize; 6] = [8, 4, 2, 3, 5, 7];

/// At most so many times as many cells as in the result are in a temporary: a real number becomes
/// a complex one, and a convolution is under four times as long.
pub const GROWTH: usize = 8;

pub fn schedule(job: &mut Job, op: &Fourier, axis: usize, x: &Operand) {
    let x: View<3> = job.view(x, &[axis, axis + 1]);
    let [outer, given, inner] = x.sizes();
    match op {
        Fourier::Forward | Fourier::Backward => {
            transform(job, &x, &job.output(x.dtype, x.sizes()), *op == Fourier::Backward);
        }
        Fourier::FromReal => {
            let [z, spectrum] = [(); 2].map(|()| job.temporary(x.dtype.complex(), x.sizes()));
            job.copy(&x, &z);
            transform(job, &z, &spectrum, false);
            job.copy(&spectrum, &job.output(z.dtype, [outer, given / 2 + 1, inner]));
        }
        Fourier::ToReal(len) => {
            let sizes = [outer, len.fixed().expect("shapes are concrete"), inner];
            let [spectrum, z] = [(); 2].map(|()| job.temporary(x.dtype, sizes));
            mirror(job, &x, &spectrum);
            transform(job, &spectrum, &z, true);
            job.copy(&z, &job.output(x.dtype.real(), sizes));
        }
    }
}

fn transform(job: &mut Job, from: &View<3>, to: &View<3>, backward: bool) {
    match Passes::new(job, from.dtype, from.sizes()[1]) {
        Some(passes) => passes.schedule(job, from, to, backward),
        None => convolve(job, from, to, backward),
    }
}

/// Fills in the Hermitian sequence that starts with `half`.
fn mirror(job: &mut Job, half: &View<3>, whole: &View<3>) {
    job.each_at_any_size("mirror", whole.sizes(), |draft, at @ [outer, k, inner]| {
        let opposite = draft.argument(k.lane(), whole.sizes()[1]) - k;
        let z = half.anywhere(draft).read([outer, k.min(opposite), inner]).conj_if(opposite.lt(k));
        let is_real = k.eq(0) | k.eq(opposite);
        let im = z.im.map(|im| is_real.select(draft.float(im.lane(), 0.0), im));
        whole.anywhere(draft).write(at, Element { im, ..z });
    });
}

/// The table of `exp(-2πi k / order)` for each `k` below `len`, or for its square.
fn roots(job: &mut Job, dtype: DType, len: usize, order: usize, squares: bool) -> View<1> {
    let table = job.temporary(dtype, [len]);
    job.each_at_any_size("roots", [len], |draft, at @ [k]| {
        // Whole quarter turns come off in integers, so the angle is as accurate at any order.
        let (k, order) = (k.to(Lane::I64), draft.argument(Lane::I64, order));
        let power = draft.flag(squares).select(k * k, k) % order;
        let quarters = (power * 8 + order) / (order * 2);
        let lane = lane_of(dtype.real());
        let fraction = (quarters * order - power * 4).to(lane) / order.to(lane);
        let angle = fraction * draft.float(lane, FRAC_PI_2);
        let part = |op| draft.apply(&Op::Unary(op), dtype.real(), &[angle]);
        let mut root = Element::of(&[Unary::Cos, Unary::Sin].map(part));
        for turn in 1..4 {
            root = root.zip(quarter_turn(root), |a, b| (quarters & 3).lt(turn).select(a, b));
        }
        table.anywhere(draft).write(at, root);
    });
    table
}

/// The product with `-i`.
fn quarter_turn(z: Element) -> Element {
    Element::of(&[z.im.expect("it is complex"), z.re]).conj()
}

/// A transform whose length is a product of [`RADICES`].
struct Passes {
    radices: Vec<usize>,
    roots: View<1>,
}

impl Passes {
    fn new(job: &mut Job, dtype: DType, len: usize) -> Option<Self> {
        let (mut radices, mut rest) = (Vec::new(), len);
        while rest > 1 {
            let radix = RADICES.into_iter().find(|&radix| rest.is_multiple_of(radix))?;
            radices.push(radix);
            rest /= radix;
        }
        Some(Self { radices, roots: roots(job, dtype, len, len, false) })
    }

    fn schedule(&self, job: &mut Job, from: &View<3>, to: &View<3>, backward: bool) {
        let Some((&last, others)) = self.radices.split_last() else { return job.copy(from, to) };
        let (mut from, mut span) = (from.clone(), 1);
        for &radix in others {
            let next = job.temporary(from.dtype, from.sizes());
            self.pass(job, [&from, &next], radix, span, backward);
            (from, span) = (next, span * radix);
        }
        self.pass(job, [&from, to], last, span, backward);
    }

    /// Joins transforms of the length `span`, `radix` at a time. The backward transform is the
    /// forward one between two conjugations.
    fn pass(&self, job: &mut Job, views: [&View<3>; 2], radix: usize, span: usize, backward: bool) {
        let [outer, len, inner] = views[0].sizes();
        job.each_at_any_size("fourier", [outer, len / radix, inner], |draft, [outer, j, inner]| {
            let [from, to] = views.map(|view| view.anywhere(draft));
            let (roots, backward) = (self.roots.anywhere(draft), draft.flag(backward));
            let [gap, step, span] =
                [len / radix, len / radix / span, span].map(|n| draft.argument(j.lane(), n));
            let k = j % span;
            let term = |r: usize| {
                let x = from.read([outer, j + gap * r, inner]).conj_if(backward);
                if r == 0 { x } else { x * roots.read([k * step * r]) }
            };
            let terms: Vec<_> = (0..radix).map(term).collect();
            for (r, y) in butterfly(draft, &terms).into_iter().enumerate() {
                to.write([outer, (j - k) * radix + k + span * r, inner], y.conj_if(backward));
            }
        });
    }
}

/// The forward transform of a few numbers in registers.
fn butterfly<'a>(draft: &'a Draft, x: &[Element<'a>]) -> Vec<Element<'a>> {
    let len = x.len();
    let turn = |z: Element<'a>, power: usize| match power % len {
        0 => z,
        power if power * 4 == len => quarter_turn(z),
        power => {
            let (sin, cos) = (-TAU * power as f64 / len as f64).sin_cos();
            z * Element::of(&[cos, sin].map(|part| draft.float(z.re.lane(), part)))
        }
    };
    if !len.is_multiple_of(2) {
        return (0..len).map(|k| (1..len).fold(x[0], |sum, j| sum + turn(x[j], j * k))).collect();
    }
    let half = |first| Vec::from_iter(x.iter().copied().skip(first).step_by(2));
    let [even, odd] = [0, 1].map(|first| butterfly(draft, &half(first)));
    let pairs = (0..len / 2).map(|k| (even[k], turn(odd[k], k)));
    pairs.clone().map(|(a, b)| a + b).chain(pairs.map(|(a, b)| a - b)).collect()
}

/// With the chirp `c[j] = exp(-πi j² / n)`, the transform is `c[k] Σ x[j] c[j] conj(c[k - j])`.
fn convolve(job: &mut Job, from: &View<3>, to: &View<3>, backward: bool) {
    let (dtype, [outer, len, inner]) = (from.dtype, from.sizes());
    let padded = (2 * len - 1).next_power_of_two();
    let passes = Passes::new(job, dtype, padded).expect("two is a radix");
    let chirp = roots(job, dtype, len, 2 * len, true);
    let (taps, filter) = (filter(job, &chirp, padded), job.temporary(dtype, [1, padded, 1]));
    passes.schedule(job, &taps, &filter, false);

    let [a, b, c, d] = [(); 4].map(|()| job.temporary(dtype, [outer, padded, inner]));
    weigh(job, [from, &a], &chirp, [backward, false]);
    passes.schedule(job, &a, &b, false);
    weigh(job, [&b, &c], &job.view(&filter.operand(), &[]), [false; 2]);
    passes.schedule(job, &c, &d, true);
    weigh(job, [&d, to], &chirp, [false, backward]);
}

/// The conjugate of the chirp on both sides of zero, scaled for a backward transform.
fn filter(job: &mut Job, chirp: &View<1>, padded: usize) -> View<3> {
    let taps = job.temporary(chirp.dtype, [1, padded, 1]);
    job.each_at_any_size("chirp", taps.sizes(), |draft, at @ [_, j, _]| {
        let [len, padded] = [chirp.sizes()[0], padded].map(|n| draft.argument(j.lane(), n));
        let (chirp, distance) = (chirp.anywhere(draft), j.min(padded - j));
        let tap = draft.when(distance.lt(len), &chirp.zero(), || chirp.load([distance]));
        let tap = Element::of(&tap).conj().map(|part| part / padded.to(part.lane()));
        taps.anywhere(draft).write(at, tap);
    });
    taps
}

/// Multiplies each sequence by some weights, and gives zeros past their end. The flags say whether
/// to conjugate before and after.
fn weigh(job: &mut Job, [from, to]: [&View<3>; 2], weights: &View<1>, conjugates: [bool; 2]) {
    job.each_at_any_size("weigh", to.sizes(), |draft, at: [Num; 3]| {
        let [before, after] = conjugates.map(|flag| draft.flag(flag));
        let exists = at[1].lt(draft.argument(at[1].lane(), weights.sizes()[0]));
        let (from, weights) = (from.anywhere(draft), weights.anywhere(draft));
        let product = draft.when(exists, &from.zero(), || {
            (from.read(at).conj_if(before) * weights.read([at[1]])).conj_if(after).parts()
        });
        to.anywhere(draft).store(at, &product);
    });
}
