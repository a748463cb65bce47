//! NumPy's values and PyTorch's gradients, which `tools/fft_cases.py` writes.

use jounce::fft::{Norm, Options};
use jounce::prelude::*;
use serde_json::Value;

use super::{assert_near, sample};
use crate::ops::ways::{Way, curved};

struct Case {
    transform: fn(&Options, &Array) -> Array,
    options: Options,
    value: Array,
    /// Of the value's inner product with a sample. It has the type of the input.
    gradient: Array,
}

impl Case {
    fn read(json: &Value) -> Self {
        let integers = |key: &str| serde_json::from_value::<Vec<i64>>(json[key].clone()).ok();
        let mut options = fft::options().norm(match json["norm"].as_str() {
            Some("ortho") => Norm::Ortho,
            Some("forward") => Norm::Forward,
            _ => Norm::Backward,
        });
        options = integers("s").into_iter().fold(options, Options::s);
        options = integers("axes").into_iter().fold(options, Options::axes);
        macro_rules! by_name {
            ($($name:ident)*) => {
                match json["name"].as_str().unwrap() {
                    $(stringify!($name) => Options::$name,)*
                    other => panic!("{other} is not a transform"),
                }
            };
        }
        Self {
            transform: by_name!(fft ifft rfft irfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn),
            options,
            value: read_array(&json["value"]),
            gradient: read_array(&json["gradient"]),
        }
    }

    fn apply(&self, x: &Array) -> Array {
        (self.transform)(&self.options, x)
    }
}

fn read_array(json: &Value) -> Array {
    let shape: Vec<usize> = serde_json::from_value(json["shape"].clone()).unwrap();
    let part = |key: &str| serde_json::from_value::<Vec<f64>>(json[key].clone()).ok();
    match (part("re").unwrap(), part("im")) {
        (re, None) => Array::from_vec(re, shape),
        (re, Some(im)) => {
            let elements = re.into_iter().zip(im).map(|(re, im)| Complex64::new(re, im));
            Array::from_vec(elements.collect(), shape)
        }
    }
}

fn cases() -> Vec<Case> {
    let json: Vec<Value> = serde_json::from_str(include_str!("expected.json")).unwrap();
    json.iter().map(Case::read).collect()
}

/// A sample with the shape and the kind of `model`, made of `real` numbers.
fn sample_like(model: &Array, real: DType) -> Array {
    sample(&model.shape(), if model.dtype().is_complex() { real.complex() } else { real })
}

fn check(way: Way, real: DType) {
    let cases = cases();
    let both = |case: &Case| [&case.gradient, &case.value].map(|model| sample_like(model, real));
    let operands: Vec<_> = cases.iter().flat_map(both).collect();
    let results = |(case, operands): (&Case, &[Array])| {
        let (value, pull_back) = vjp(|x: &Array| case.apply(x), &operands[0]);
        [pull_back(&operands[1]), value]
    };
    let all = |operands: &[Array]| cases.iter().zip(operands.chunks(2)).flat_map(results).collect();
    let found = way.run(&operands, &all).unwrap();
    let expected = cases.iter().flat_map(|case| [&case.gradient, &case.value]);
    for (i, ((found, expected), like)) in found.iter().zip(expected).zip(&operands).enumerate() {
        assert_eq!(found.dtype(), like.dtype(), "case {}", i / 2);
        assert_near(
            found,
            expected,
            &format!("the {} of case {}", ["gradient", "value"][i % 2], i / 2),
        );
    }
}

#[test]
fn values_and_gradients_match_in_single_precision() {
    check(Way::Hybridized, DType::F32);
}

#[test]
fn values_and_gradients_match_with_named_dimensions_through_json() {
    check(Way::JsonWithNamedDimensions, DType::F64);
}

#[test]
fn the_interpreter_gives_the_same_values() {
    use jounce_ir::{Builder, Fourier, Op, Tensor, interpret};
    let cases = cases();
    let plain = [
        (0, Fourier::Forward, 1.0),
        (4, Fourier::Backward, 7.0),
        (6, Fourier::FromReal, 1.0),
        (10, Fourier::ToReal(6.into()), 6.0),
    ];
    for (case, op, points) in plain.map(|(i, op, points)| (&cases[i], op, points)) {
        let x = sample_like(&case.gradient, DType::F64);
        let x = jounce_ir::with_element!(x.dtype(), T => Tensor::new(&x.shape(), &x.to_vec::<T>().unwrap()));
        let mut b = Builder::default();
        let input = b.input(x.ty());
        let y = b.apply(Op::Fourier(op.clone(), 1), &[input]);
        let y = interpret(&b.finish([y]), &[x]).unwrap().remove(0);
        let scaled = y.iter().map(|z| z.to::<Complex64>() / points).collect();
        assert_near(&Array::from_vec(scaled, y.sizes()), &case.value, op.name());
    }
}

#[test]
fn derivatives_hold_to_order_2() {
    // Each primitive, with odd and even lengths, padded and cut, and along two axes.
    let cases: Vec<_> = cases()
        .into_iter()
        .enumerate()
        .filter(|(i, _)| [3, 5, 6, 8, 10, 12, 17, 19].contains(i))
        .map(|(_, case)| case)
        .collect();
    let x: Vec<_> = cases.iter().map(|case| sample_like(&case.gradient, DType::F64)).collect();
    let f = |x: &Vec<Array>| -> Vec<_> {
        cases.iter().zip(x).map(|(case, x)| curved(&case.apply(x))).collect()
    };
    check_grads(f, &x, 2).unwrap();
}

#[test]
fn values_and_gradients_match_under_vmap() {
    let cases: Vec<_> = cases().into_iter().step_by(3).collect();
    let lanes = |x: &Array| stack([x, &(x * -2.0)], 0);
    let mapped = |case: &Case| {
        let weights = sample_like(&case.value, DType::F64);
        let both = |x: &Array| {
            let (value, pull_back) = vjp(|x: &Array| case.apply(x), x);
            [pull_back(&weights), value]
        };
        let x = lanes(&sample_like(&case.gradient, DType::F64));
        let [gradients, values] = vmap_axes(both, -1, 0)(&x.moveaxis(0, -1));
        [gradients.slice(s![1]), case.gradient.clone(), values, lanes(&case.value)]
    };
    let all: Vec<_> = cases.iter().flat_map(mapped).collect();
    eval(&all).unwrap();
    for (i, pair) in all.chunks(2).enumerate() {
        assert_near(&pair[0], &pair[1], &format!("result {i}"));
    }
}
