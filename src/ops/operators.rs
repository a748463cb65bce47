//! Rust's operators on arrays.
//!
//! The left of an operator may be an array, an `f64` or an `i64`. With more scalar types there,
//! `(2.0 * &x).tanh()` would not compile: the literal's type would be open at the method call.

use std::ops;

use jounce_ir::{Binary, DType, Kind, Op, Result, Unary};

use super::operand::{Arg, Operand, pairwise};
use super::promote::inexact;
use crate::array::{Array, named};

/// The primitive behind an operator, and the dtype that it computes in.
fn primitive(op: Binary, promoted: DType) -> (Op, DType) {
    match (op, promoted.kind()) {
        (Binary::Add, Kind::Bool) => (Op::Binary(Binary::Or), promoted),
        (Binary::Mul, Kind::Bool) => (Op::Binary(Binary::And), promoted),
        (Binary::Shl | Binary::Shr, Kind::Bool) => (Op::Binary(op), DType::I8),
        _ if !op.accepts(DType::I64) => (Op::Binary(op), inexact(promoted)),
        _ => (Op::Binary(op), promoted),
    }
}

/// The body of an op that is one binary primitive.
#[track_caller]
pub(super) fn binary(name: &'static str, op: Binary, a: Arg, b: Arg) -> Array {
    named(name, || pairwise(a, b, |dtype| primitive(op, dtype)))
}

/// The body of an op that is one unary primitive.
#[track_caller]
pub(super) fn unary(name: &'static str, op: Unary, x: &Array) -> Array {
    named(name, || Ok(Array::apply(Op::Unary(op), &[x])))
}

/// The new value of `target` after an operator's assign form. As in NumPy, its type stays.
fn assigned(op: Binary, target: &Array, other: Arg) -> Result<Array> {
    let result = pairwise(target.arg(), other, |dtype| primitive(op, dtype))?;
    let (old, new) = (target.ty()?, result.ty()?);
    if (old.dtype, &old.shape) == (new.dtype, &new.shape) {
        return Ok(result);
    }
    ensure!(new.dtype.kind() == old.dtype.kind(), "cannot assign {new} to {old}");
    Ok(result.arg().conform(old.dtype, &old.shape)?.into_owned())
}

macro_rules! operators {
    ($($name:literal $op:ident $Trait:ident $method:ident $Assign:ident $assign:ident;)*) => {$(
        operators!(@impl $name $op $Trait $method [T: Operand] Array, T);
        operators!(@impl $name $op $Trait $method [T: Operand] &Array, T);
        operators!(@impl $name $op $Trait $method [] f64, Array);
        operators!(@impl $name $op $Trait $method [] f64, &Array);
        operators!(@impl $name $op $Trait $method [] i64, Array);
        operators!(@impl $name $op $Trait $method [] i64, &Array);

        /// Rebinds the handle to a result of the same shape and dtype. Clones keep their value.
        /// After an error, [`Array::recover`] gives the old value back.
        impl<T: Operand> ops::$Assign<T> for Array {
            #[track_caller]
            fn $assign(&mut self, other: T) {
                self.assign(named($name, || assigned(Binary::$op, self, other.arg())));
            }
        }
    )*};
    (@impl $name:literal $op:ident $Trait:ident $method:ident [$($generic:tt)*] $left:ty, $right:ty) => {
        impl<$($generic)*> ops::$Trait<$right> for $left {
            type Output = Array;

            #[track_caller]
            fn $method(self, other: $right) -> Array {
                binary($name, Binary::$op, self.arg(), other.arg())
            }
        }
    };
}

operators! {
    "add" Add Add add AddAssign add_assign;
    "subtract" Sub Sub sub SubAssign sub_assign;
    "multiply" Mul Mul mul MulAssign mul_assign;
    "divide" Div Div div DivAssign div_assign;
    "remainder" Mod Rem rem RemAssign rem_assign;
    "bitwise_and" And BitAnd bitand BitAndAssign bitand_assign;
    "bitwise_or" Or BitOr bitor BitOrAssign bitor_assign;
    "bitwise_xor" Xor BitXor bitxor BitXorAssign bitxor_assign;
    "left_shift" Shl Shl shl ShlAssign shl_assign;
    "right_shift" Shr Shr shr ShrAssign shr_assign;
}

macro_rules! prefix_operators {
    ($($name:literal $op:ident $method:ident;)*) => {$(
        impl ops::$op for &Array {
            type Output = Array;

            #[track_caller]
            fn $method(self) -> Array {
                unary($name, Unary::$op, self)
            }
        }

        impl ops::$op for Array {
            type Output = Array;

            #[track_caller]
            fn $method(self) -> Array {
                unary($name, Unary::$op, &self)
            }
        }
    )*};
}

prefix_operators! {
    "negative" Neg neg;
    "invert" Not not;
}
