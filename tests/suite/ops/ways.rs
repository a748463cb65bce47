//! Runs one formula through every front end, with its operands as data and as constants.

use jounce::prelude::*;
use jounce::{Dim, SliceItem};
use jounce_ir::{Model, Scalar, Tensor, interpret, with_element};

use super::agree::{Precision, difference};

/// Operands with more elements are not spelled out as scalars.
const MAX_LITERAL: usize = 16;

/// A way to run a formula.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Eager,
    Hybridized,
    Json,
    JsonWithNamedDimensions,
    EagerOnConstants,
    HybridizedOnConstants,
    JsonOnConstants,
}

impl Way {
    const ALL: [Self; 7] = [
        Self::Eager,
        Self::Hybridized,
        Self::Json,
        Self::JsonWithNamedDimensions,
        Self::EagerOnConstants,
        Self::HybridizedOnConstants,
        Self::JsonOnConstants,
    ];

    /// The results of `f`, computed as one program. The operands are computed already.
    pub fn run(self, operands: &[Array], f: &dyn Fn(&[Array]) -> Vec<Array>) -> Result<Vec<Array>> {
        let on_constants = || f(&operands.iter().map(constant).collect::<Vec<_>>());
        let results = match self {
            Self::Eager => f(operands),
            Self::Hybridized => hybridize(|operands: &Vec<Array>| f(operands))(&operands.to_vec()),
            Self::Json => through_json(operands, f, Dim::from)?,
            Self::JsonWithNamedDimensions => through_json(operands, f, named_dim)?,
            Self::EagerOnConstants => on_constants(),
            Self::HybridizedOnConstants => hybridize(|(): &()| on_constants())(&()),
            Self::JsonOnConstants => through_json(&[], &|_| on_constants(), Dim::from)?,
        };
        eval(&results).map(|()| results)
    }
}

/// A copy that the compiler knows nothing about.
fn data(x: &Array) -> Array {
    let dense = with_element!(x.dtype(), T => Array::from_vec(x.to_vec::<T>().unwrap(), x.dims()));
    let copy = dense.to_storage(x.storage());
    eval(&copy).unwrap();
    copy
}

/// A copy made of scalars, which the compiler can see and fold.
fn constant(x: &Array) -> Array {
    let dense = with_element!(x.dtype(), T => {
        let elements = x.to_vec::<T>().unwrap();
        let scalar = |&element: &T| Array::full((), element, x.dtype());
        match elements.len() {
            0 => zeros_like(x),
            1 => scalar(&elements[0]).broadcast_to(x.dims()),
            2..=MAX_LITERAL => stack(elements.iter().map(scalar), 0).reshape(x.dims()),
            _ => x.clone(),
        }
    });
    dense.to_storage(x.storage())
}

/// Equal lengths share a name. A 1 stays, because only a literal 1 broadcasts.
fn named_dim(size: usize) -> Dim {
    if size == 1 { Dim::from(size) } else { Dim::named(&format!("n{size}")) }
}

fn numbered(stem: &str, count: usize) -> Vec<String> {
    (0..count).map(|i| format!("{stem}{i}")).collect()
}

/// A graph from `x0`, `x1`... to `y0`, `y1`..., and the number of results among its outputs.
fn exported(
    operands: &[Array],
    f: &dyn Fn(&[Array]) -> Vec<Array>,
    dim: fn(usize) -> Dim,
) -> Result<(String, usize)> {
    let inputs = numbered("x", operands.len());
    let variable = |(name, x): (&String, &Array)| {
        sparse::var(name, x.shape().into_iter().map(dim).collect(), x.dtype(), x.storage())
    };
    let variables: Vec<_> = inputs.iter().zip(operands).map(variable).collect();
    let results = f(&variables);
    let count = results.len();
    // Returning the variables keeps even an unused one among the graph's inputs.
    let outputs = numbered("y", count + variables.len());
    let named = outputs.iter().map(String::as_str).zip(results.into_iter().chain(variables));
    Ok((Graph::new(named)?.to_json(), count))
}

fn through_json(
    operands: &[Array],
    f: &dyn Fn(&[Array]) -> Vec<Array>,
    dim: fn(usize) -> Dim,
) -> Result<Vec<Array>> {
    let ((json, count), inputs) = (exported(operands, f, dim)?, numbered("x", operands.len()));
    let found = Graph::from_json(&json)?.run(inputs.iter().map(String::as_str).zip(operands))?;
    Ok(numbered("y", count).iter().map(|name| found[name.as_str()].clone()).collect())
}

/// The result of `f` with no op fused or simplified, unless it is huge, draws or has sparse ends.
fn unfused(operands: &[Array], f: &dyn Fn(&[Array]) -> Vec<Array>) -> Option<Array> {
    let model = Model::from_json(&exported(operands, f, Dim::from).unwrap().0).unwrap();
    let graph = &model.graph;
    let mut ends = graph.inputs().iter().chain(graph.outputs());
    if model.draws > 0 || ends.any(|&value| graph.ty(value).storage != Storage::Dense) {
        return None;
    }
    let input = |name: &String| {
        let x = &operands[name[1..].parse::<usize>().unwrap()];
        with_element!(x.dtype(), T => Tensor::new(&x.shape(), &x.to_vec::<T>().unwrap()))
    };
    let inputs: Vec<_> = model.inputs.iter().map(input).chain(model.constants).collect();
    let y = match interpret(graph, &inputs) {
        Err(error) if error.cause.contains("over the interpreter's limit") => return None,
        outputs => outputs.unwrap().remove(0),
    };
    with_element!(y.dtype(), T => Some(Array::from_vec(y.iter().map(Scalar::to::<T>).collect(), y.sizes())))
}

/// The result of `f` by each way of running it.
fn each_way<const N: usize>(
    operands: &[Array; N],
    f: &dyn Fn([&Array; N]) -> Array,
) -> [(Way, Result<Array>); 7] {
    let operands = operands.each_ref().map(data);
    let on = |operands: &[Array]| vec![f(std::array::from_fn(|i| &operands[i]))];
    Way::ALL.map(|way| (way, way.run(&operands, &on).map(|mut results| results.remove(0))))
}

#[track_caller]
fn compare<const N: usize>(
    operands: &[Array; N],
    f: &dyn Fn([&Array; N]) -> Array,
    expected: &Array,
    precision: Precision,
) {
    for (way, result) in each_way(operands, f) {
        let fault = match result {
            Ok(found) => difference(&found, expected, &[], precision),
            Err(error) => Some(error.to_string()),
        };
        assert_eq!(fault, None, "{way:?}");
    }
    if let Some(found) = unfused(operands, &|x| vec![f(std::array::from_fn(|i| &x[i]))]) {
        assert_eq!(difference(&found, expected, &[], precision), None, "unfused");
    }
}

/// Asserts that `f` gives the type and the bits of `expected`, every way.
#[track_caller]
pub fn exact<const N: usize>(
    operands: [Array; N],
    f: impl Fn([&Array; N]) -> Array,
    expected: Array,
) {
    compare(&operands, &f, &expected, Precision::Exact);
}

/// Like [`exact`], but allows for rounding.
#[track_caller]
pub fn near<const N: usize>(
    operands: [Array; N],
    f: impl Fn([&Array; N]) -> Array,
    expected: Array,
) {
    compare(&operands, &f, &expected, Precision::Near);
}

/// Asserts that the result of `f` passes a check, every way.
#[track_caller]
pub fn satisfies<const N: usize>(
    operands: [Array; N],
    f: impl Fn([&Array; N]) -> Array,
    check: impl Fn(&Array) -> bool,
) {
    for (way, result) in each_way(&operands, &f) {
        assert!(result.as_ref().is_ok_and(&check), "{way:?}: {result:?}");
    }
}

/// Like [`near`], and checks the derivatives to order 3.
#[track_caller]
pub fn conforms<const N: usize>(
    operands: [Array; N],
    f: impl Fn([&Array; N]) -> Array,
    expected: Array,
) {
    compare(&operands, &f, &expected, Precision::Near);
    if expected.dtype() == DType::F64 && operands.iter().any(|x| x.dtype() == DType::F64) {
        check_grads(|x: &[Array; N]| curved(&f(x.each_ref())), &operands, 3).unwrap();
    }
}

/// Under a sine even a linear op has higher derivatives, which go through its rules.
pub fn curved(y: &Array) -> Array {
    (y * 0.125).sin()
}

/// Asserts that `f` fails every way, with an error that holds `text`.
#[track_caller]
pub fn fails<const N: usize>(operands: [Array; N], f: impl Fn([&Array; N]) -> Array, text: &str) {
    for (way, result) in each_way(&operands, &f) {
        match result {
            Ok(found) => panic!("{way:?}: {found:?} is not an error"),
            Err(error) => assert!(error.to_string().contains(text), "{way:?}: {error}"),
        }
    }
}

/// [`Array::set`] as an expression.
pub fn assigned(x: &Array, items: &[SliceItem], value: impl jounce::Operand) -> Array {
    changed(x, |x| x.set(items, value))
}

/// Any assignment as an expression.
pub fn changed(x: &Array, change: impl FnOnce(&mut Array)) -> Array {
    let mut x = x.clone();
    change(&mut x);
    x
}
