//! Arithmetic that is written once for real and complex numbers.

use std::ops::{Add, Div, Mul, Sub};

use crate::gpu::builder::{Num, Nums};
use crate::lanes::LaneOp;

/// A real number, or the two parts of a complex number.
#[derive(Clone, Copy)]
pub struct Element<'a> {
    pub re: Num<'a>,
    pub im: Option<Num<'a>>,
}

impl<'a> Element<'a> {
    pub fn of(parts: &[Num<'a>]) -> Self {
        Self { re: parts[0], im: parts.get(1).copied() }
    }

    pub fn parts(self) -> Nums<'a> {
        std::iter::once(self.re).chain(self.im).collect()
    }

    pub fn map(self, map: impl Fn(Num<'a>) -> Num<'a>) -> Self {
        Self { re: map(self.re), im: self.im.map(map) }
    }

    pub fn conj(self) -> Self {
        Self { im: self.im.map(|im| im.op(LaneOp::Neg, &[])), ..self }
    }

    pub fn conj_if(self, mask: Num<'a>) -> Self {
        Self { im: self.im.map(|im| mask.select(im.op(LaneOp::Neg, &[]), im)), ..self }
    }

    /// The square of the modulus.
    pub fn norm(self) -> Num<'a> {
        self.im.map_or(self.re * self.re, |im| self.re * self.re + im * im)
    }

    /// Whether every part passes a test.
    pub fn all(self, test: impl Fn(Num<'a>) -> Num<'a>) -> Num<'a> {
        self.im.map_or(test(self.re), |im| test(self.re) & test(im))
    }

    /// Combines like parts.
    pub fn zip(self, other: Self, zip: impl Fn(Num<'a>, Num<'a>) -> Num<'a>) -> Self {
        Self { re: zip(self.re, other.re), im: self.im.zip(other.im).map(|(a, b)| zip(a, b)) }
    }
}

/// The sum of two elements, as lists of parts.
pub fn add<'a>(x: &[Num<'a>], y: &[Num<'a>]) -> Nums<'a> {
    (Element::of(x) + Element::of(y)).parts()
}

/// Likewise their product.
pub fn multiply<'a>(x: &[Num<'a>], y: &[Num<'a>]) -> Nums<'a> {
    (Element::of(x) * Element::of(y)).parts()
}

impl Add for Element<'_> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.zip(other, Num::add)
    }
}

impl Sub for Element<'_> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.zip(other, Num::sub)
    }
}

impl Mul for Element<'_> {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let (a, c) = (self.re, other.re);
        match self.im.zip(other.im) {
            Some((b, d)) => Self { re: a * c - b * d, im: Some(a * d + b * c) },
            None => Self { re: a * c, im: None },
        }
    }
}

impl Div for Element<'_> {
    type Output = Self;
    fn div(self, divisor: Self) -> Self {
        let Some(im) = divisor.im else { return self.map(|part| part / divisor.re) };
        // Scaling keeps the square of the divisor in range.
        let scale = divisor.re.op(LaneOp::Abs, &[]).max(im.op(LaneOp::Abs, &[]));
        let divisor = divisor.map(|part| part / scale);
        self.mul(divisor.conj()).map(|part| part / divisor.norm() / scale)
    }
}
