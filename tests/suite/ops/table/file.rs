//! Reads `expected.txt`, which `tools/op_table` writes.
//!
//! A line is `operand NAME -> ARRAY`, `row NAME PRECISION`, or a case of the last row:
//! `value OPERANDS -> ARRAY ; ARRAY`, `value OPERANDS -> error`, or
//! `gradient OPERANDS WEIGHTS -> ARRAY ; ARRAY`.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use jounce::prelude::*;
use jounce_ir::{Kind, Scalar, with_element};

use crate::ops::agree::Precision;

/// The cases of each row, by its name.
pub static CASES: LazyLock<BTreeMap<&str, Vec<Case>>> =
    LazyLock::new(|| parse(include_str!("expected.txt")));

pub struct Case {
    /// The left side of the line.
    pub label: &'static str,
    /// Whether the last operands weigh the results, and the gradients are expected.
    pub is_gradient: bool,
    pub operands: Vec<Array>,
    /// `None` if the op must fail.
    pub expected: Option<Vec<Array>>,
    pub precision: Precision,
}

fn parse(text: &'static str) -> BTreeMap<&'static str, Vec<Case>> {
    let mut operands = HashMap::new();
    let mut rows: Vec<(&str, Precision, Vec<Case>)> = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (label, right) = line.split_once(" -> ").unwrap_or((line, ""));
        match label.split(' ').collect::<Vec<_>>()[..] {
            ["operand", name] => drop(operands.insert(name, parse_array(right))),
            ["row", name, precision] => rows.push((name, parse_precision(precision), Vec::new())),
            [kind @ ("value" | "gradient"), ref names @ ..] => {
                let (_, precision, cases) = rows.last_mut().unwrap();
                let is_gradient = kind == "gradient";
                let arrays = || right.split(" ; ").map(parse_array).collect();
                cases.push(Case {
                    label,
                    is_gradient,
                    operands: names.iter().map(|name| operands[name].clone()).collect(),
                    expected: (right != "error").then(arrays),
                    precision: if is_gradient { Precision::Gradient } else { *precision },
                });
            }
            _ => panic!("cannot read {line:?}"),
        }
    }
    rows.into_iter().map(|(name, _, cases)| (name, cases)).collect()
}

fn parse_precision(word: &str) -> Precision {
    match word {
        "exact" => Precision::Exact,
        "rounded" => Precision::Rounded,
        "near" => Precision::Near,
        "summed" => Precision::Summed,
        _ => panic!("{word} is not a precision"),
    }
}

/// Reads `f32[2,1] 0.5 nan`.
pub fn parse_array(text: &str) -> Array {
    let (dtype, rest) = text.split_once('[').unwrap();
    let (shape, elements) = rest.split_once(']').unwrap();
    let dtype = *DType::ALL.iter().find(|known| known.to_string() == dtype).unwrap();
    let shape: Vec<usize> = shape.split_terminator(',').map(|size| size.parse().unwrap()).collect();
    let elements = elements.split_whitespace().map(|word| parse_element(word, dtype));
    with_element!(dtype, T => Array::from_vec(elements.map(Scalar::to::<T>).collect(), shape))
}

fn parse_element(word: &str, dtype: DType) -> Scalar {
    if dtype.kind() < Kind::Float {
        return Scalar::new(word.parse::<i128>().unwrap() as i64);
    }
    let (re, im) = word.split_once(',').unwrap_or((word, "0"));
    Scalar::new(Complex64::new(re.parse().unwrap(), im.parse().unwrap()))
}
