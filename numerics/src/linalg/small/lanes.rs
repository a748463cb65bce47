//! Vectors of real or complex numbers, whose lanes belong to different matrices.
//!
//! Everything is inlined, so that it takes on the CPU features of the function that dispatches.

use std::ops::{Add, Div, Mul, Neg, Sub};

use num_complex::Complex;
use pulp::Simd;

/// A number that vectors can hold.
pub(in crate::linalg) trait InLanes: Sized {
    type Lanes<S: Simd>: Lanes<Number = Self>;

    fn zeros<S: Simd>(simd: S) -> Self::Lanes<S>;
}

/// A choice of lanes.
pub(super) type Mask<V> = <<V as Lanes>::Real as Reals>::Mask;

pub(in crate::linalg) trait Lanes:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    type Number: Copy;
    type Real: Reals;

    const COUNT: usize;

    fn get(&self, lane: usize) -> Self::Number;
    fn set(&mut self, lane: usize, x: Self::Number);
    fn real(x: Self::Real) -> Self;
    fn re(self) -> Self::Real;
    fn conj(self) -> Self;
    fn scale(self, factor: Self::Real) -> Self;
    fn norm_sqr(self) -> Self::Real;
    /// The size of the imaginary part.
    fn abs_im(self) -> Self::Real;
    /// The sum of the sizes of the parts.
    fn abs1(self) -> Self::Real;
    /// NaN where a part is not finite, and zero elsewhere.
    fn taint(self) -> Self::Real;
    fn select(mask: Mask<Self>, yes: Self, no: Self) -> Self;

    /// A constant in every lane. Only a vector at hand proves that the CPU can make another.
    #[inline(always)]
    fn like(self, x: f64) -> Self {
        Self::real(self.re().splat(x))
    }
}

pub(in crate::linalg) trait Reals: Lanes<Real = Self> {
    type Mask: Copy;

    const EPSILON: f64;
    const MIN_POSITIVE: f64;

    fn splat(self, x: f64) -> Self;
    fn sqrt(self) -> Self;
    fn max(self, other: Self) -> Self;
    fn above(self, other: Self) -> Self::Mask;
    fn equals(self, other: Self) -> Self::Mask;
    /// Only the exponent's bits.
    fn exponent(self) -> Self;
    /// Whether a lane is positive.
    fn any(self) -> bool;
    fn is_positive(&self, lane: usize) -> bool;

    /// A power of two near a size, whose reciprocal is finite and normal.
    #[inline(always)]
    fn magnitude(self) -> Self {
        let most = self.splat(1.0 / Self::MIN_POSITIVE);
        Self::select(self.above(most), most, self.exponent().max(self.splat(Self::MIN_POSITIVE)))
    }

    /// One in the chosen lanes, and this in the others.
    #[inline(always)]
    fn flag(self, mask: Self::Mask) -> Self {
        Self::select(mask, self.splat(1.0), self)
    }

    /// Minus one where this is negative, and one elsewhere.
    #[inline(always)]
    fn sign(self) -> Self {
        Self::select(self.splat(0.0).above(self), self.splat(-1.0), self.splat(1.0))
    }
}

macro_rules! inlined {
    ($(fn $name:ident($($arguments:tt)*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        fn $name($($arguments)*) $(-> $result)? $body
    )*};
}

macro_rules! reals {
    ($name:ident, $float:ident, $vector:ident, $mask:ident: $($trait:ident $op:ident $by:ident),*;
     $splat:ident $neg:ident $abs:ident $sqrt:ident $max:ident $above:ident $equals:ident
     $and:ident $select:ident $greatest:ident) => {
        #[derive(Clone, Copy)]
        pub(in crate::linalg) struct $name<S: Simd>(S, S::$vector);

        impl InLanes for $float {
            type Lanes<S: Simd> = $name<S>;

            #[inline(always)]
            fn zeros<S: Simd>(simd: S) -> $name<S> {
                $name(simd, simd.$splat(0.0))
            }
        }

        $(impl<S: Simd> $trait for $name<S> {
            type Output = Self;

            inlined! { fn $op(self, other: Self) -> Self { Self(self.0, self.0.$by(self.1, other.1)) } }
        })*

        impl<S: Simd> Neg for $name<S> {
            type Output = Self;

            inlined! { fn neg(self) -> Self { Self(self.0, self.0.$neg(self.1)) } }
        }

        impl<S: Simd> Lanes for $name<S> {
            type Number = $float;
            type Real = Self;

            const COUNT: usize = size_of::<S::$vector>() / size_of::<$float>();

            inlined! {
                fn get(&self, lane: usize) -> $float {
                    bytemuck::cast_slice(std::slice::from_ref(&self.1))[lane]
                }
                fn set(&mut self, lane: usize, x: $float) {
                    bytemuck::cast_slice_mut(std::slice::from_mut(&mut self.1))[lane] = x;
                }
                fn real(x: Self) -> Self { x }
                fn re(self) -> Self { self }
                fn conj(self) -> Self { self }
                fn scale(self, factor: Self) -> Self { self * factor }
                fn norm_sqr(self) -> Self { self * self }
                fn abs_im(self) -> Self { self.splat(0.0) }
                fn abs1(self) -> Self { Self(self.0, self.0.$abs(self.1)) }
                fn taint(self) -> Self { self * self.splat(0.0) }
                fn select(mask: S::$mask, yes: Self, no: Self) -> Self {
                    Self(yes.0, yes.0.$select(mask, yes.1, no.1))
                }
            }
        }

        impl<S: Simd> Reals for $name<S> {
            type Mask = S::$mask;

            const EPSILON: f64 = $float::EPSILON as f64;
            const MIN_POSITIVE: f64 = $float::MIN_POSITIVE as f64;

            inlined! {
                fn splat(self, x: f64) -> Self { Self(self.0, self.0.$splat(x as $float)) }
                fn sqrt(self) -> Self { Self(self.0, self.0.$sqrt(self.1)) }
                fn max(self, other: Self) -> Self { Self(self.0, self.0.$max(self.1, other.1)) }
                fn above(self, other: Self) -> S::$mask { self.0.$above(self.1, other.1) }
                fn equals(self, other: Self) -> S::$mask { self.0.$equals(self.1, other.1) }
                fn exponent(self) -> Self {
                    Self(self.0, self.0.$and(self.1, self.0.$splat($float::INFINITY)))
                }
                fn any(self) -> bool { self.0.$greatest(self.1) > 0.0 }
                fn is_positive(&self, lane: usize) -> bool { self.get(lane) > 0.0 }
            }
        }
    };
}

reals! {
    Singles, f32, f32s, m32s: Add add add_f32s, Sub sub sub_f32s, Mul mul mul_f32s, Div div div_f32s;
    splat_f32s neg_f32s abs_f32s sqrt_f32s max_f32s greater_than_f32s equal_f32s
    and_f32s select_f32s reduce_max_f32s
}

reals! {
    Doubles, f64, f64s, m64s: Add add add_f64s, Sub sub sub_f64s, Mul mul mul_f64s, Div div div_f64s;
    splat_f64s neg_f64s abs_f64s sqrt_f64s max_f64s greater_than_f64s equal_f64s
    and_f64s select_f64s reduce_max_f64s
}

/// Real and imaginary parts.
#[derive(Clone, Copy)]
pub(in crate::linalg) struct Pairs<R>(R, R);

macro_rules! pairs {
    ($($float:ident in $name:ident),*) => {$(
        impl InLanes for Complex<$float> {
            type Lanes<S: Simd> = Pairs<$name<S>>;

            #[inline(always)]
            fn zeros<S: Simd>(simd: S) -> Pairs<$name<S>> {
                Pairs::real($float::zeros(simd))
            }
        }
    )*};
}

pairs!(f32 in Singles, f64 in Doubles);

impl<R: Reals> Add for Pairs<R> {
    type Output = Self;

    inlined! { fn add(self, other: Self) -> Self { Self(self.0 + other.0, self.1 + other.1) } }
}

impl<R: Reals> Sub for Pairs<R> {
    type Output = Self;

    inlined! { fn sub(self, other: Self) -> Self { Self(self.0 - other.0, self.1 - other.1) } }
}

impl<R: Reals> Neg for Pairs<R> {
    type Output = Self;

    inlined! { fn neg(self) -> Self { Self(-self.0, -self.1) } }
}

impl<R: Reals> Mul for Pairs<R> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(self.0 * other.0 - self.1 * other.1, self.0 * other.1 + self.1 * other.0)
    }
}

impl<R: Reals> Div for Pairs<R> {
    type Output = Self;

    /// The divisor is scaled first, so that its square neither overflows nor vanishes.
    #[inline(always)]
    fn div(self, other: Self) -> Self {
        let shrink = self.0.splat(1.0) / other.abs1().magnitude();
        let divisor = other.scale(shrink);
        let (product, size) = (self * divisor.conj(), divisor.norm_sqr());
        Self(product.0 / size, product.1 / size).scale(shrink)
    }
}

impl<R: Reals> Lanes for Pairs<R> {
    type Number = Complex<R::Number>;
    type Real = R;

    const COUNT: usize = R::COUNT;

    inlined! {
        fn get(&self, lane: usize) -> Self::Number { Complex::new(self.0.get(lane), self.1.get(lane)) }
        fn set(&mut self, lane: usize, x: Self::Number) {
            self.0.set(lane, x.re);
            self.1.set(lane, x.im);
        }
        fn real(x: R) -> Self { Self(x, x.splat(0.0)) }
        fn re(self) -> R { self.0 }
        fn conj(self) -> Self { Self(self.0, -self.1) }
        fn scale(self, factor: R) -> Self { Self(self.0 * factor, self.1 * factor) }
        fn norm_sqr(self) -> R { self.0 * self.0 + self.1 * self.1 }
        fn abs_im(self) -> R { self.1.abs1() }
        fn abs1(self) -> R { self.0.abs1() + self.1.abs1() }
        fn taint(self) -> R { self.0.taint() + self.1.taint() }
        fn select(mask: R::Mask, yes: Self, no: Self) -> Self {
            Self(R::select(mask, yes.0, no.0), R::select(mask, yes.1, no.1))
        }
    }
}
