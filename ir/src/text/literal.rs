//! Constants as text that keeps every bit.

use crate::{DType, Exchange, Kind, Scalar, Storage, bf16, f16, with_element};

/// The shortest decimal that reads back the same, `inf`, `-inf` or `nan`. A NaN with a sign or a
/// payload is written as its bits, such as `0xffc00000`.
pub fn print(value: Scalar) -> String {
    if value.dtype().is_complex() {
        return complex(value.parts().map(print));
    }
    if !value.to::<f64>().is_nan() {
        return value.to_string();
    }
    if value == plain_nan(value.dtype()) {
        return "nan".into();
    }
    let mut bytes = value.bytes().to_vec();
    swap_little_endian(&mut bytes, value.dtype());
    format!("{:#x}", bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
}

/// A complex number such as `1.0-2.5j`, given the text of its parts.
pub fn complex([re, im]: [String; 2]) -> String {
    format!("{re}{}{im}j", if im.starts_with('-') { "" } else { "+" })
}

/// The inverse of [`print()`].
pub fn parse(text: &str, dtype: DType) -> Result<Scalar, String> {
    let value = match (dtype.kind(), text.strip_prefix("0x")) {
        (Kind::Complex, _) => parse_complex(text, dtype.real()),
        (Kind::Float, Some(digits)) => from_bits(digits, dtype),
        (Kind::Float, None) if text == "nan" => Some(plain_nan(dtype)),
        _ => decimal(text, dtype)
            .filter(|value| value.to::<f64>().is_finite() || matches!(text, "inf" | "-inf")),
    };
    value.ok_or_else(|| format!("{text:?} is not a value of {dtype}"))
}

fn decimal(text: &str, dtype: DType) -> Option<Scalar> {
    if dtype.is_half() {
        // Their own parsers go through `f32`, which would round twice.
        return text.parse().ok().map(|wide| Scalar::of(dtype, wide));
    }
    with_element!(dtype, T => text.parse::<T>().ok().map(Scalar::new))
}

/// The dtype of this name.
pub fn dtype(name: &str) -> Result<DType, String> {
    DType::from_name(name).ok_or_else(|| format!("there is no dtype named {name:?}"))
}

/// The storage of this name.
pub fn storage(name: &str) -> Result<Storage, String> {
    Storage::from_name(name).ok_or_else(|| format!("there is no storage named {name:?}"))
}

/// The collective of this name.
pub fn exchange(name: &str) -> Result<Exchange, String> {
    Exchange::from_name(name).ok_or_else(|| format!("there is no collective named {name:?}"))
}

/// Turns elements from the machine's byte order to little-endian, or back.
pub fn swap_little_endian(bytes: &mut [u8], dtype: DType) {
    if cfg!(target_endian = "big") {
        bytes.chunks_mut(dtype.real().size()).for_each(<[u8]>::reverse);
    }
}

/// The quiet NaN with no sign or payload. Rust does not promise that `f64::NAN` is this one.
fn plain_nan(dtype: DType) -> Scalar {
    match dtype {
        DType::F16 => Scalar::new(f16::from_bits(0x7e00)),
        DType::BF16 => Scalar::new(bf16::from_bits(0x7fc0)),
        DType::F32 => Scalar::new(f32::from_bits(0x7fc0_0000)),
        _ => Scalar::of(dtype, f64::from_bits(0x7ff8_0000_0000_0000)),
    }
}

fn parse_complex(text: &str, part: DType) -> Option<Scalar> {
    let text = text.strip_suffix('j')?;
    // The real part may hold two signs: its own and its exponent's.
    text.match_indices(['+', '-']).take(3).find_map(|(sign, _)| {
        let (re, im) = text.split_at(sign);
        let im = im.strip_prefix('+').unwrap_or(im);
        Some(Scalar::from_parts([parse(re, part).ok()?, parse(im, part).ok()?]))
    })
}

fn from_bits(digits: &str, dtype: DType) -> Option<Scalar> {
    let bits = u64::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 2 * dtype.size())?;
    let bytes = &mut bits.to_le_bytes()[..dtype.size()];
    swap_little_endian(bytes, dtype);
    Some(Scalar::from_bytes(dtype, bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_half_float_reads_back() {
        for dtype in [DType::F16, DType::BF16] {
            for bits in 0..=u16::MAX {
                let value = Scalar::from_bytes(dtype, &bits.to_ne_bytes());
                assert_eq!(parse(&print(value), dtype), Ok(value), "{bits:#x}");
            }
        }
    }

    #[test]
    fn a_number_is_rounded_once_or_refused() {
        assert_eq!(parse("2049.00001", DType::F16), Ok(Scalar::of(DType::F16, 2050.0)));
        assert_eq!(parse("18446744073709551615", DType::U64), Ok(u64::MAX.into()));
        for (text, dtype) in [("65520", DType::F16), ("-1", DType::U8), ("128", DType::I8)] {
            assert_eq!(parse(text, dtype), Err(format!("{text:?} is not a value of {dtype}")));
        }
    }
}
