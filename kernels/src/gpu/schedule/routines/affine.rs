//! The maps `y -> a * y + b`, whose composition is what a parallel recurrence scans.
//!
//! The product of many `a` can overflow or vanish although no `y` does, as when one of the first
//! is zero. So a product of floats keeps its exponent apart, in an integer.

use super::element::{add, multiply};
use super::select;
use crate::gpu::builder::{Builder, Num, Nums};
use crate::lanes::Lane;

/// Exponents stop here, far outside the range of floats, so that two can be added.
const LARGEST_EXPONENT: i32 = 1 << 29;

/// The map `y -> factor * 2^exponent * y + term`.
#[derive(Clone)]
pub struct Affine<'a> {
    pub factor: Nums<'a>,
    /// An `I32`. There is none in a map as the operands give it.
    pub exponent: Option<Num<'a>>,
    pub term: Nums<'a>,
}

impl<'a> Affine<'a> {
    /// The registers of a map that has an exponent.
    pub fn registers(&self) -> Nums<'a> {
        self.factor.iter().chain(&self.term).chain(&self.exponent).copied().collect()
    }

    /// The inverse of [`Self::registers`].
    pub fn from_registers(registers: &[Num<'a>]) -> Self {
        let (factor, rest) = registers.split_at(registers.len() / 2);
        let (term, exponent) = rest.split_at(factor.len());
        Self { factor: factor.to_vec(), exponent: Some(exponent[0]), term: term.to_vec() }
    }

    pub fn apply(&self, b: &'a Builder, y: &[Num<'a>]) -> Nums<'a> {
        add(&self.scale(b, y), &self.term)
    }

    /// This map and then `next`. If this one `is_first` in its line, its term is the value of the
    /// recurrence, and its factor means nothing.
    pub fn then(&self, b: &'a Builder, next: &Self, is_first: Num<'a>) -> Self {
        let (scaled, format) = (next.scale(b, &self.term), Format::of(b, self.term[0]));
        let mut term = add(&scaled, &next.term);
        if let Some(format) = format {
            // A term that adds nothing to `y` must not meet an infinite factor alone, nor turn
            // the negative zeros of a running product into positive ones.
            let is_nothing = all(&self.term, |part| format.bits(part).eq(format.sign()));
            let is_zero = all(&self.term, |part| format.magnitude(part).eq(0));
            let is_spoilt = is_zero & !all(&scaled, |part| part.eq(part));
            term = select(!is_first & (is_nothing | is_spoilt), &next.term, &term);
        }
        let [first, next] = [self, next].map(|map| map.clone().with_exponent(b));
        let exponent = first.exponent.zip(next.exponent).map(|(first, next)| first + next);
        Self { factor: multiply(&next.factor, &first.factor), exponent, term }.normalized(b)
    }

    pub fn with_exponent(self, b: &'a Builder) -> Self {
        if self.exponent.is_some() { self } else { self.normalized(b) }
    }

    /// The same map with a factor near one, unless that is zero or not finite.
    fn normalized(self, b: &'a Builder) -> Self {
        let zero = b.int(Lane::I32, 0);
        let Some(format) = Format::of(b, self.factor[0]) else {
            return Self { exponent: Some(zero), ..self };
        };
        let magnitudes = self.factor.iter().map(|&part| format.magnitude(part));
        let largest = magnitudes.reduce(Num::max).expect("a number has parts");
        let own = (largest >> format.fraction_bits).to(Lane::I32) - format.bias;
        let (shift, is_ordinary) = (format.clamp(own), !largest.eq(0) & own.le(format.bias));
        let exponent = self.exponent.unwrap_or(zero) + shift;
        let exponent = exponent.max(-LARGEST_EXPONENT).min(LARGEST_EXPONENT);
        Self {
            factor: format.shift(&self.factor, zero - shift),
            exponent: Some(is_ordinary.select(exponent, 0)),
            term: self.term,
        }
    }

    /// The map without its term, applied to `y`.
    fn scale(&self, b: &'a Builder, y: &[Num<'a>]) -> Nums<'a> {
        let mut y = y.to_vec();
        if let Some((mut exponent, format)) = self.exponent.zip(Format::of(b, y[0])) {
            // Three steps lead from the least float to the greatest.
            for _ in 0..3 {
                let step = format.clamp(exponent);
                (y, exponent) = (format.shift(&y, step), exponent - step);
            }
        }
        multiply(&self.factor, &y)
    }
}

fn all<'a>(parts: &[Num<'a>], test: impl Fn(Num<'a>) -> Num<'a>) -> Num<'a> {
    parts[1..].iter().fold(test(parts[0]), |all, &part| all & test(part))
}

/// How a float is laid out.
#[derive(Clone, Copy)]
struct Format<'a> {
    b: &'a Builder,
    integer: Lane,
    fraction_bits: i32,
    bias: i32,
}

impl<'a> Format<'a> {
    fn of(b: &'a Builder, x: Num) -> Option<Self> {
        match x.lane() {
            Lane::F32 => Some(Self { b, integer: Lane::I32, fraction_bits: 23, bias: 127 }),
            Lane::F64 => Some(Self { b, integer: Lane::I64, fraction_bits: 52, bias: 1023 }),
            Lane::Mask | Lane::I32 | Lane::I64 => None,
        }
    }

    fn sign(self) -> Num<'a> {
        self.b.int(self.integer, if self.integer == Lane::I64 { i64::MIN } else { i32::MIN.into() })
    }

    fn bits(self, x: Num<'a>) -> Num<'a> {
        x.bitcast(self.integer)
    }

    fn magnitude(self, x: Num<'a>) -> Num<'a> {
        self.bits(x) & !self.sign()
    }

    /// The nearest exponent that [`Self::shift`] takes in either direction.
    fn clamp(self, exponent: Num<'a>) -> Num<'a> {
        exponent.max(1 - self.bias).min(self.bias - 1)
    }

    /// `x * 2^exponent`.
    fn shift(self, x: &[Num<'a>], exponent: Num<'a>) -> Nums<'a> {
        let power = (exponent + self.bias).to(self.integer) << self.fraction_bits;
        x.iter().map(|&part| part * power.bitcast(part.lane())).collect()
    }
}
