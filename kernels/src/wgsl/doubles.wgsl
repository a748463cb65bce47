// IEEE 754 doubles in integers, rounded to nearest.
alias f64 = u64;
const SIGN = 0x8000000000000000lu;
const INFINITE = 0x7ff0000000000000lu;
const ONE = 0x3ff0000000000000lu;

// The magnitude `digits * 2^exponent`.
struct Parts { digits: u64, exponent: i32 }

fn leading_zeros(x: u64) -> i32 {
  let high = u32(x >> 32);
  return i32(select(countLeadingZeros(high), 32 + countLeadingZeros(u32(x)), high == 0));
}

// Shifts right, and sets the last bit if any that are lost were set.
fn jam(x: u64, distance: i32) -> u64 {
  let kept = u32(min(distance, 63));
  return (x >> kept) | u64(((x >> kept) << kept) != x);
}

// The same on 128 bits, the low half first.
fn jam_wide(x: vec2<u64>, distance: i32) -> vec2<u64> {
  if distance == 0 { return x; }
  if distance >= 64 { return vec2<u64>(jam(x.y, distance - 64) | u64(x.x != 0), 0); }
  return vec2<u64>(jam(x.x, distance) | (x.y << u32(64 - distance)), x.y >> u32(distance));
}

fn add_wide(x: vec2<u64>, y: vec2<u64>) -> vec2<u64> {
  let low = x.x + y.x;
  return vec2<u64>(low, x.y + y.y + u64(low < x.x));
}

fn negate_wide(x: vec2<u64>) -> vec2<u64> { return add_wide(~x, vec2<u64>(1, 0)); }

// The product of two numbers of 63 bits.
fn multiply_wide(x: u64, y: u64) -> vec2<u64> {
  let x0 = u64(u32(x));
  let y0 = u64(u32(y));
  let middle = (x >> 32) * y0 + x0 * (y >> 32);
  return add_wide(vec2<u64>(x0 * y0, (x >> 32) * (y >> 32)), vec2<u64>(middle << 32, middle >> 32));
}

// The magnitude of a finite float of some format, with 53 digits. Zero has the least exponent.
fn unpack(magnitude: u64, fraction: u32, bias: i32) -> Parts {
  if magnitude == 0 { return Parts(0, -10000); }
  let biased = max(i32(magnitude >> fraction), 1);
  let digits = magnitude - (u64(biased - 1) << fraction);
  let shift = leading_zeros(digits) - 11;
  return Parts(digits << u32(shift), biased - bias - i32(fraction) - shift);
}

// The nearest float of some format. Digits that are not exact are jammed, and number at least 55.
fn pack(x: Parts, fraction: u32, bias: i32) -> u64 {
  if x.digits == 0 { return 0; }
  let zeros = leading_zeros(x.digits);
  let biased = x.exponent + 63 - zeros + bias;
  if biased > 2 * bias { return u64(2 * bias + 1) << fraction; }
  let kept = jam(x.digits << u32(zeros), 61 - i32(fraction) + max(1 - biased, 0));
  return (u64(max(biased - 1, 0)) << fraction) + ((kept + 1 + ((kept >> 2) & 1)) >> 2);
}

fn parts(x: f64) -> Parts { return unpack(x & ~SIGN, 52, 1023); }
fn nearest(digits: u64, exponent: i32) -> f64 { return pack(Parts(digits, exponent), 52, 1023); }
fn is_finite(x: f64) -> bool { return (x & ~SIGN) < INFINITE; }
fn is_ordinary(x: f64) -> bool { return is_finite(x) & ((x & ~SIGN) != 0); }
fn key(x: f64) -> i64 { return select(i64(x & ~SIGN), -i64(x & ~SIGN), x >= SIGN); }

// A zero, one, infinity or NaN like `x`, so that singles can settle the special cases.
fn proxy(x: f64) -> f32 {
  let finite = select(0u, 0x3f800000u, is_ordinary(x));
  let other = select(0x7fc00000u, 0x7f800000u, (x & ~SIGN) == INFINITE);
  return bitcast<f32>((u32((x & SIGN) >> 32) | select(other, finite, is_finite(x))) ^ zero);
}

fn from_single(x: f32) -> f64 {
  let bits = u64(bitcast<u32>(x) ^ zero);
  let magnitude = bits & 0x7fffffff;
  let sign_bit = (bits << 32) & SIGN;
  if magnitude >= 0x7f800000 { return sign_bit | INFINITE | (magnitude << 29); }
  return sign_bit | pack(unpack(magnitude, 23, 127), 52, 1023);
}

fn to_single(x: f64) -> f32 {
  if !is_finite(x) { return proxy(x); }
  return bitcast<f32>((u32((x & SIGN) >> 32) | u32(pack(parts(x), 23, 127))) ^ zero);
}

fn from_integer(x: i64) -> f64 {
  return (u64(x) & SIGN) | nearest(select(u64(x), 0 - u64(x), x < 0), 0);
}

fn to_integer(x: f64) -> i64 {
  let p = parts(x);
  let shift = u32(min(abs(p.exponent), 63));
  let magnitude = select(p.digits >> shift, p.digits << shift, p.exponent > 0);
  return i64(select(magnitude, 0 - magnitude, x >= SIGN));
}

// `a * b + c`, rounded once.
fn fused(a: f64, b: f64, c: f64) -> f64 {
  if !(is_finite(a) & is_finite(b) & is_finite(c)) {
    return from_single(proxy(a) * proxy(b) + proxy(c));
  }
  let x = parts(a);
  let y = parts(b);
  let z = parts(c);
  // Both terms end near bit 125, which leaves room for a carry and a sign.
  let exponents = vec2(x.exponent + y.exponent - 20, z.exponent - 73);
  let exponent = max(exponents.x, exponents.y);
  let product = jam_wide(multiply_wide(x.digits << 10, y.digits << 10), exponent - exponents.x);
  let addend = jam_wide(vec2<u64>(0, z.digits << 9), exponent - exponents.y);
  let sign_bit = (a ^ b) & SIGN;
  let sum = add_wide(product, select(addend, negate_wide(addend), (sign_bit ^ c) >= SIGN));
  if (sum.x | sum.y) == 0 { return sign_bit & c; }
  let magnitude = select(sum, negate_wide(sum), sum.y >= SIGN);
  let excess = 64 - leading_zeros(magnitude.y);
  return (sign_bit ^ (sum.y & SIGN)) | nearest(jam_wide(magnitude, excess).x, exponent + excess);
}

fn long_division(a: f64, b: f64) -> f64 {
  if !(is_ordinary(a) & is_ordinary(b)) { return from_single(proxy(a) / proxy(b)); }
  let x = parts(a);
  let y = parts(b);
  var rest = x.digits;
  var quotient = 0lu;
  for (var i = 0; i < 57; i++) {
    let fits = rest >= y.digits;
    quotient = 2 * quotient + u64(fits);
    rest = 2 * select(rest, rest - y.digits, fits);
  }
  return ((a ^ b) & SIGN) | nearest(quotient | u64(rest != 0), x.exponent - y.exponent - 56);
}

fn long_root(a: f64) -> f64 {
  if !is_ordinary(a) | (a >= SIGN) { return from_single(sqrt(proxy(a))); }
  let x = parts(a);
  var unread = x.digits << u32(10 + (x.exponent & 1));
  var rest = 0lu;
  var root = 0lu;
  for (var i = 0; i < 56; i++) {
    rest = (rest << 2) | (unread >> 62);
    unread <<= 2;
    let fits = rest > 4 * root;
    rest = select(rest, rest - 4 * root - 1, fits);
    root = 2 * root + u64(fits);
  }
  return nearest(root | u64(rest != 0), (x.exponent >> 1) - 29);
}
