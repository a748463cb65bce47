//! The instructions that compute a register from others, each thread by itself.

use super::{Row, WARP};

/// Computes the given number of lanes of a row from three rows. It never panics, because it also
/// sees the stale registers of threads that are not active.
pub type Function = fn(&mut Row, &Row, &Row, &Row, usize);

/// A type that registers hold.
trait Value {
    fn read(bits: u64) -> Self;
    fn bits(self) -> u64;
}

macro_rules! values {
    ($($type:ty: |$bits:ident| $read:expr, |$value:ident| $write:expr;)*) => {$(
        impl Value for $type {
            #[inline(always)]
            fn read($bits: u64) -> Self {
                $read
            }

            #[inline(always)]
            fn bits(self) -> u64 {
                let $value = self;
                $write
            }
        }
    )*};
}

values! {
    bool: |bits| bits & 1 != 0, |value| value as u64;
    u32: |bits| bits as u32, |value| value as u64;
    i32: |bits| bits as i32, |value| value as u64;
    u64: |bits| bits, |value| value;
    i64: |bits| bits as i64, |value| value as u64;
    // Arithmetic on singles keeps neither the sign nor the payload of a NaN.
    f32: |bits| f32::from_bits(bits as u32),
        |value| if value.is_nan() { 0x7fff_ffff } else { value.to_bits() as u64 };
    f64: |bits| f64::from_bits(bits), |value| value.to_bits();
}

/// A closure on values as a [`Function`] with its number of operands.
macro_rules! lanes {
    (|$a:ident: $ta:ty| $body:expr) => { lanes!(1, $a: $ta, _b: u64, _c: u64, $body) };
    (|$a:ident: $ta:ty, $b:ident: $tb:ty| $body:expr) => {
        lanes!(2, $a: $ta, $b: $tb, _c: u64, $body)
    };
    (|$a:ident: $ta:ty, $b:ident: $tb:ty, $c:ident: $tc:ty| $body:expr) => {
        lanes!(3, $a: $ta, $b: $tb, $c: $tc, $body)
    };
    ($arity:literal, $a:ident: $ta:ty, $b:ident: $tb:ty, $c:ident: $tc:ty, $body:expr) => {{
        let function: Function = |out, a, b, c, lanes| {
            // Ranges are slow without optimisation, which is how tests are built.
            let (mut lane, end) = (0, lanes.min(WARP));
            while lane < end {
                let $a = <$ta>::read(a[lane]);
                let $b = <$tb>::read(b[lane]);
                let $c = <$tc>::read(c[lane]);
                out[lane] = Value::bits($body);
                lane += 1;
            }
        };
        (function, $arity)
    }};
}

/// Makes 64 bits of a low and a high half.
pub const JOIN: Function = lanes!(|low: u32, high: u64| low as u64 | high << 32).0;

/// The operations that all numbers share.
macro_rules! comparison {
    ($op:expr, $t:ty) => {
        match $op {
            "setp.eq" => lanes!(|a: $t, b: $t| a == b),
            "setp.ne" => lanes!(|a: $t, b: $t| a.partial_cmp(&b).is_some_and(|o| o.is_ne())),
            "setp.lt" => lanes!(|a: $t, b: $t| a < b),
            "setp.le" => lanes!(|a: $t, b: $t| a <= b),
            "setp.gt" => lanes!(|a: $t, b: $t| a > b),
            "setp.ge" => lanes!(|a: $t, b: $t| a >= b),
            _ => return None,
        }
    };
}

macro_rules! integer {
    ($op:expr, $t:ty, $wide:ty) => {
        match $op {
            "add" => lanes!(|a: $t, b: $t| a.wrapping_add(b)),
            "sub" => lanes!(|a: $t, b: $t| a.wrapping_sub(b)),
            "mul.lo" => lanes!(|a: $t, b: $t| a.wrapping_mul(b)),
            "mul.hi" => lanes!(|a: $t, b: $t| ((a as $wide * b as $wide) >> <$t>::BITS) as $t),
            "mad.lo" => lanes!(|a: $t, b: $t, c: $t| a.wrapping_mul(b).wrapping_add(c)),
            "div" => lanes!(|a: $t, b: $t| a.checked_div(b).unwrap_or(!0)),
            "neg" => lanes!(|a: $t| a.wrapping_neg()),
            "min" => lanes!(|a: $t, b: $t| a.min(b)),
            "max" => lanes!(|a: $t, b: $t| a.max(b)),
            "shr" => lanes!(|a: $t, b: u32| (a as $wide >> b.min(<$t>::BITS)) as $t),
            op => comparison!(op, $t),
        }
    };
}

macro_rules! float {
    ($op:expr, $t:ty) => {
        match $op {
            // Without `.rn` the assembler may contract these, so their results are not defined.
            "add.rn" => lanes!(|a: $t, b: $t| a + b),
            "sub.rn" => lanes!(|a: $t, b: $t| a - b),
            "mul.rn" => lanes!(|a: $t, b: $t| a * b),
            "div.rn" => lanes!(|a: $t, b: $t| a / b),
            "fma.rn" => lanes!(|a: $t, b: $t, c: $t| a.mul_add(b, c)),
            "sqrt.rn" => lanes!(|a: $t| a.sqrt()),
            "neg" => lanes!(|a: $t| -a),
            "setp.neu" => lanes!(|a: $t, b: $t| a != b),
            op => comparison!(op, $t),
        }
    };
}

/// The function of an opcode such as `add.rn.f32`, and its number of operands.
pub fn function(opcode: &str) -> Option<(Function, usize)> {
    if let Some(types) = opcode.strip_prefix("cvt.") {
        return conversion(types);
    }
    let (op, ty) = opcode.rsplit_once('.')?;
    let whole = matches!(ty, "b32" | "u32" | "s32" | "f32" | "b64" | "u64" | "s64" | "f64");
    Some(match (op, ty) {
        ("mov", _) if whole || ty == "pred" => lanes!(|a: u64| a),
        // Global addresses are generic ones too.
        ("cvta.to.global", "u64") | ("ld.param", "u64") => lanes!(|a: u64| a),
        ("ld.param", "u32") => lanes!(|a: u32| a),
        ("selp", _) if whole => lanes!(|a: u64, b: u64, c: bool| if c { a } else { b }),
        ("and", "pred" | "b32" | "b64") => lanes!(|a: u64, b: u64| a & b),
        ("or", "pred" | "b32" | "b64") => lanes!(|a: u64, b: u64| a | b),
        ("xor", "pred" | "b32" | "b64") => lanes!(|a: u64, b: u64| a ^ b),
        ("not", "pred" | "b32" | "b64") => lanes!(|a: u64| !a),
        ("shl", "b32" | "b64") => lanes!(|a: u64, b: u32| a.unbounded_shl(b)),
        ("abs", "s32") => lanes!(|a: i32| a.wrapping_abs()),
        ("abs", "s64") => lanes!(|a: i64| a.wrapping_abs()),
        ("abs", "f32") => lanes!(|a: f32| a.abs()),
        ("abs", "f64") => lanes!(|a: f64| if a.is_nan() { a } else { a.abs() }),
        ("mad.wide", "s32") => lanes!(|a: i32, b: i32, c: i64| c.wrapping_add(a as i64 * b as i64)),
        (_, "u32") | ("shr" | "setp.eq" | "setp.ne", "b32") => integer!(op, u32, u64),
        (_, "u64") | ("shr" | "setp.eq" | "setp.ne", "b64") => integer!(op, u64, u128),
        (_, "s32") => integer!(op, i32, i64),
        (_, "s64") => integer!(op, i64, i128),
        (_, "f32") => float!(op, f32),
        (_, "f64") => float!(op, f64),
        _ => return None,
    })
}

/// A `cvt`, by its rounding, its result's type and its operand's type.
fn conversion(types: &str) -> Option<(Function, usize)> {
    Some(match types {
        "s64.s32" | "u64.s32" => lanes!(|a: i32| a as i64),
        "s64.u32" | "u64.u32" | "u32.u64" | "u32.s64" => lanes!(|a: u32| a),
        "s32.s64" | "s32.u64" => lanes!(|a: i32| a),
        "f64.f32" => lanes!(|a: f32| a as f64),
        "rn.f32.f64" => lanes!(|a: f64| a as f32),
        "rn.f32.s32" => lanes!(|a: i32| a as f32),
        "rn.f32.s64" => lanes!(|a: i64| a as f32),
        "rn.f64.s32" => lanes!(|a: i32| a as f64),
        "rn.f64.s64" => lanes!(|a: i64| a as f64),
        // These saturate. A NaN gives the sign bit alone if either type has 64 bits, and else 0.
        "rzi.s32.f32" => lanes!(|a: f32| a as i32),
        "rzi.s32.f64" => lanes!(|a: f64| if a.is_nan() { i32::MIN } else { a as i32 }),
        "rzi.s64.f32" => lanes!(|a: f32| if a.is_nan() { i64::MIN } else { a as i64 }),
        "rzi.s64.f64" => lanes!(|a: f64| if a.is_nan() { i64::MIN } else { a as i64 }),
        "rzi.f32.f32" => lanes!(|a: f32| a.trunc()),
        "rzi.f64.f64" => lanes!(|a: f64| a.trunc()),
        "rmi.f32.f32" => lanes!(|a: f32| a.floor()),
        "rmi.f64.f64" => lanes!(|a: f64| a.floor()),
        _ => return None,
    })
}

/// `a b + c` on the fragments of `mma.m16n8k16.row.col`, where `widen` reads an element.
pub fn mma(widen: fn(u16) -> f32, a: [&Row; 4], b: [&Row; 2], c: [&Row; 4]) -> [Row; 4] {
    let (mut rows, mut columns) = ([[0.0; 16]; 16], [[0.0; 16]; 8]);
    for lane in 0..WARP {
        let (quad, pair) = (lane / 4, lane % 4 * 2);
        let unpack = |line: &mut [f32; 16], half: usize, reg: &Row| {
            line[8 * half + pair] = widen(reg[lane] as u16);
            line[8 * half + pair + 1] = widen((reg[lane] >> 16) as u16);
        };
        (0..4).for_each(|n| unpack(&mut rows[quad + 8 * (n % 2)], n / 2, a[n]));
        (0..2).for_each(|n| unpack(&mut columns[quad], n, b[n]));
    }
    std::array::from_fn(|n| {
        std::array::from_fn(|lane| {
            let (row, column) = (&rows[lane / 4 + 8 * (n / 2)], &columns[lane % 4 * 2 + n % 2]);
            (0..16).fold(f32::read(c[n][lane]), |sum, k| sum + row[k] * column[k]).bits()
        })
    })
}
