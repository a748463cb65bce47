//! Doubles on a device that has none, as on all of Metal and DirectX 12.
//!
//! Ops such as `linspace` work in `f64` on the way to a narrower result. A register then holds
//! the bits of its double in a `u64`.

use super::library::type_name;
use crate::lanes::{Lane, LaneOp};

/// The functions that [`op`] and [`key`] call.
pub const TEXT: &str = include_str!("doubles.wgsl");

/// The expression for an op that computes with doubles or makes one. `lane` is that of its last
/// operand.
pub fn op(op: LaneOp, lane: Lane, [a, b, c]: [&str; 3]) -> Option<String> {
    Some(match (op, lane) {
        (LaneOp::Convert(Lane::F64), Lane::F32) => format!("from_single({a})"),
        (LaneOp::Convert(Lane::F64), Lane::I32 | Lane::I64) => format!("from_integer(i64({a}))"),
        (LaneOp::Convert(Lane::F32), Lane::F64) => format!("to_single({a})"),
        (LaneOp::Convert(to @ (Lane::I32 | Lane::I64)), Lane::F64) => {
            format!("{}(to_integer({a}))", type_name(to))
        }
        (LaneOp::Add, Lane::F64) => format!("fused({a}, ONE, {b})"),
        (LaneOp::Sub, Lane::F64) => format!("fused({b}, SIGN | ONE, {a})"),
        (LaneOp::Mul, Lane::F64) => format!("fused({a}, {b}, SIGN)"),
        (LaneOp::Fma, Lane::F64) => format!("fused({a}, {b}, {c})"),
        (LaneOp::Div, Lane::F64) => format!("long_division({a}, {b})"),
        (LaneOp::Sqrt, Lane::F64) => format!("long_root({a})"),
        (LaneOp::Abs, Lane::F64) => format!("{a} & ~SIGN"),
        _ => return None,
    })
}

/// An integer that compares as a double does, unless that is NaN.
pub fn key(value: &str) -> String {
    format!("key({value})")
}
