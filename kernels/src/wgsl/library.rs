//! The WGSL functions that legalised operations call. A module holds only those that it needs.

use crate::lanes::Lane;

/// Each function's name, the functions that it calls, and its text after the name, in which there
/// are [`PLACEHOLDERS`].
const FUNCTIONS: [(&str, &[&str], &str); 18] = [
    // The compiler cannot see through this, so it neither reassociates nor contracts across it.
    ("hide", &[], "(x: $T) -> $T { return bitcast<$T>(bitcast<$U>(x) ^ $U(zero)); }"),
    // Keeps `x - x` and `x / x` from becoming constants. A second `hide` would undo one.
    ("copy", &[], "(x: $T) -> $T { return bitcast<$T>(bitcast<$U>(x) + $U(zero)); }"),
    // Likewise for `x + -x`.
    (
        "negate",
        &[],
        "(x: $T) -> $T { return bitcast<$T>(bitcast<$U>(x) + ($U(zero) | ~$MAGNITUDE)); }",
    ),
    ("nan", &[], "(x: $T) -> bool { return (bitcast<$U>(x) & $MAGNITUDE) > $INFINITY; }"),
    ("finite", &[], "(x: $T) -> bool { return (bitcast<$U>(x) & $MAGNITUDE) < $INFINITY; }"),
    // What rounding took from `sum = a + b`: Knuth's two-sum.
    (
        "lost",
        &["hide"],
        "(a: $T, b: $T, sum: $T) -> $T {
  let part = hide_$T(sum - a);
  return hide_$T(hide_$T(a - hide_$T(sum - part)) + hide_$T(b - part));
}",
    ),
    // `a + b`, rounded to odd if it is finite: a later rounding takes no inexact sum for a tie.
    (
        "odd_sum",
        &["hide", "lost", "finite"],
        "(a: $T, b: $T) -> $T {
  let sum = hide_$T(a + b);
  let error = lost_$T(a, b, sum);
  let bits = bitcast<$U>(sum);
  let truncated = bits - ((bits ^ bitcast<$U>(error)) >> $SIGN);
  return bitcast<$T>(select(bits, truncated | 1, (error != 0) & finite_$T(sum)));
}",
    ),
    // `x` rounded to half of its digits.
    (
        "upper",
        &[],
        "(x: $T) -> $T { return bitcast<$T>((bitcast<$U>(x) + $HALF) & ~(2 * $HALF - 1)); }",
    ),
    // Dekker's exact product, added as Boldo and Melquiond do.
    (
        "small_fma",
        &["hide", "upper", "lost", "odd_sum", "finite"],
        "(a: $T, b: $T, c: $T) -> $T {
  let a1 = upper_$T(a);
  let b1 = upper_$T(b);
  let a0 = hide_$T(a - a1);
  let b0 = hide_$T(b - b1);
  let high = hide_$T(a * b);
  let low = hide_$T(hide_$T(hide_$T(hide_$T(a1 * b1 - high) + a1 * b0) + a0 * b1) + a0 * b0);
  let sum = hide_$T(high + c);
  let rest = odd_sum_$T(lost_$T(high, c, sum), low);
  return hide_$T(select(sum, sum + rest, (rest != 0) & finite_$T(rest)));
}",
    ),
    // The same, scaled down where a part of it could overflow though the result does not.
    (
        "split_fma",
        &["hide", "upper", "finite", "small_fma"],
        "(a: $T, b: $T, c: $T) -> $T {
  let fits = finite_$T(hide_$T(upper_$T(a) * upper_$T(b)) * 4) & finite_$T(c * 4);
  let scale = hide_$T(select($T(0.25), $T(1), fits));
  let a_leads = abs(a) > abs(b);
  let large = hide_$T(select(b, a, a_leads) * scale);
  return hide_$T(small_fma_$T(large, select(a, b, a_leads), hide_$T(c * scale)) / scale);
}",
    ),
    // The product of two singles is an exact double.
    (
        "wide_fma",
        &["odd_sum"],
        "(a: f32, b: f32, c: f32) -> f32 { return f32(odd_sum_f64(f64(a) * f64(b), f64(c))); }",
    ),
    ("exponent", &[], "(x: $T) -> i32 { return i32((bitcast<$U>(x) & $MAGNITUDE) >> $FRACTION); }"),
    ("digits", &[], "(x: $T) -> $U { return (bitcast<$U>(x) & ($LEADING - 1)) | $LEADING; }"),
    (
        "normal",
        &["exponent", "finite"],
        "(x: $T) -> bool { return (exponent_$T(x) > 0) & finite_$T(x); }",
    ),
    // `x` rounded to a whole number: down, or else towards zero.
    (
        "whole",
        &["exponent"],
        "(x: $T, down: bool) -> $T {
  let bits = bitcast<$U>(x);
  let exponent = exponent_$T(x) - $BIAS;
  let fraction = ($U(1) << u32(clamp($FRACTION - exponent, 0, $FRACTION))) - 1;
  let away = $U(down & (bits > ~$MAGNITUDE));
  let small = (bits & ~$MAGNITUDE) | ((away * $BIAS) << $FRACTION);
  return bitcast<$T>(select((bits + away * fraction) & ~fraction, small, exponent < 0));
}",
    ),
    // Rounds correctly where the driver is off by up to 30 units. The remainder of a near quotient
    // is small, so integers that wrap find it exactly. A large divisor's reciprocal is flushed to
    // zero, which must not meet an infinity.
    (
        "divide",
        &["exponent", "digits", "normal", "finite"],
        "(a: $T, b: $T) -> $T {
  let bottom = digits_$T(b);
  let is_less = digits_$T(a) < bottom;
  let top = digits_$T(a) << u32(is_less);
  let inverse = 1 / $T(bottom);
  let rough = $U($T(top) * $SCALE * inverse);
  let near = rough + $U($INT($T($INT((top << $FRACTION) - rough * bottom)) * inverse));
  let rest = 2 * $INT((top << $FRACTION) - near * bottom);
  let digits = near + $U(rest > $INT(bottom)) - $U(-rest > $INT(bottom));
  let exponent = exponent_$T(a) - exponent_$T(b) + $BIAS - i32(is_less);
  let magnitude = min(($U(exponent - 1) << $FRACTION) + digits, $INFINITY);
  let quotient = bitcast<$T>(((bitcast<$U>(a) ^ bitcast<$U>(b)) & ~$MAGNITUDE) | magnitude);
  let special = select(a / b, a * b, normal_$T(b) & !finite_$T(a));
  return select(special, quotient, normal_$T(a) & normal_$T(b) & (exponent > 0));
}",
    ),
    // Likewise for the square root.
    (
        "root",
        &["exponent", "digits", "normal"],
        "(x: $T) -> $T {
  let exponent = exponent_$T(x) + $BIAS;
  let top = digits_$T(x) << u32(exponent & 1);
  let square = $T(top) * $SCALE;
  let inverse = 1 / sqrt(square);
  let rough = $U(square * inverse);
  let near = rough + $U($INT($T($INT((top << $FRACTION) - rough * rough)) * inverse * 0.5));
  let rest = $INT((top << $FRACTION) - near * near);
  let digits = near + $U(rest > $INT(near)) - $U(-rest >= $INT(near));
  let root = bitcast<$T>(($U((exponent >> 1) - 1) << $FRACTION) + digits);
  return select(sqrt(x), root, normal_$T(x) & (x > 0));
}",
    ),
    (
        "swap",
        &[],
        "(x: u64, distance: u32) -> u64 {
  let high = subgroupShuffleXor(u32(x >> 32), distance);
  return (u64(high) << 32) | u64(subgroupShuffleXor(u32(x), distance));
}",
    ),
];

/// What each placeholder stands for in the functions of singles, and in those of doubles.
const PLACEHOLDERS: [(&str, &str, &str); 11] = [
    ("$T", "f32", "f64"),
    ("$U", "u32", "u64"),
    ("$INT", "i32", "i64"),
    ("$MAGNITUDE", "0x7fffffffu", "0x7ffffffffffffffflu"),
    ("$INFINITY", "0x7f800000u", "0x7ff0000000000000lu"),
    ("$LEADING", "0x800000u", "0x10000000000000lu"),
    ("$SCALE", "0x1p23", "0x1p52"),
    ("$HALF", "0x800u", "0x4000000lu"),
    ("$SIGN", "31", "63"),
    ("$FRACTION", "23", "52"),
    ("$BIAS", "127", "1023"),
];

/// The functions that a module calls.
#[derive(Default)]
pub struct Library(Vec<(&'static str, Lane)>);

impl Library {
    /// A call of the version of a function for one float.
    pub fn call(&mut self, name: &'static str, float: Lane, args: &str) -> String {
        self.include(name, float);
        format!("{name}_{}({args})", type_name(float))
    }

    fn include(&mut self, name: &'static str, float: Lane) {
        if !self.0.contains(&(name, float)) {
            function(name).0.iter().for_each(|callee| self.include(callee, float));
            self.0.push((name, float));
        }
    }

    pub fn uses_f64(&self) -> bool {
        self.0.iter().any(|&(name, float)| float == Lane::F64 && name != "swap")
    }

    pub fn text(&self) -> String {
        let definition = |&(name, float): &(&str, Lane)| {
            let text = format!("fn {name}_$T{}\n", function(name).1);
            PLACEHOLDERS.iter().fold(text, |text, &(placeholder, single, double)| {
                text.replace(placeholder, if float == Lane::F32 { single } else { double })
            })
        };
        self.0.iter().map(definition).collect()
    }
}

fn function(name: &str) -> (&'static [&'static str], &'static str) {
    let found = FUNCTIONS.iter().find(|function| function.0 == name);
    found.map(|&(_, callees, text)| (callees, text)).expect("the library has the function")
}

pub fn type_name(lane: Lane) -> &'static str {
    match lane {
        Lane::Mask => "bool",
        Lane::I32 => "i32",
        Lane::I64 => "i64",
        Lane::F32 => "f32",
        Lane::F64 => "f64",
    }
}

/// The unsigned integer that is as wide as a number.
pub fn unsigned_name(lane: Lane) -> &'static str {
    if lane.is_wide() { "u64" } else { "u32" }
}
