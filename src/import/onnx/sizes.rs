//! Following a model's arithmetic on shapes.
//!
//! Exported models work out shapes with ordinary operators on short integer vectors. Their entries
//! are tracked as [`Dim`]s, so that a `Reshape` at the end of such a chain can keep named sizes.

use super::node::Node;
use crate::import::arrays::is_constant;
use crate::{Array, DType, Dim, stack};

/// The longest vector that is followed.
const MAX_ENTRIES: usize = 64;

/// An array, and its entries if they are known at import. Truth values count as 0 and 1.
#[derive(Clone)]
pub struct Value {
    pub array: Array,
    entries: Option<Vec<Dim>>,
}

impl From<Array> for Value {
    fn from(array: Array) -> Self {
        Self { array, entries: None }
    }
}

impl Value {
    /// The first result of a node. If its entries follow from the inputs', it is rebuilt from them.
    pub fn follow(node: &Node, array: Array) -> Self {
        let fits = |entries: &Vec<Dim>| {
            let is_wrapped = |x| array.dtype() == DType::I32 && i32::try_from(x).is_err();
            // Dimensions saturate where integers wrap.
            let is_saturated = |x: i64| x.unsigned_abs() >= i64::MAX.unsigned_abs();
            let is_arithmetic = matches!(node.operator(), "Add" | "Sub" | "Mul" | "Div" | "Neg");
            let mut numbers = entries.iter().filter_map(Dim::as_int);
            length(&array) == Some(entries.len())
                && !numbers.any(|x| is_wrapped(x) || is_arithmetic && is_saturated(x))
        };
        let Some(entries) = length(&array).and_then(|len| derive(node, len)).filter(fits) else {
            return array.into();
        };
        let numbers: Option<Vec<_>> = entries.iter().map(Dim::as_int).collect();
        let vector = numbers.map_or_else(|| stack(&entries, 0), crate::array);
        let rebuilt = vector.reshape(array.dims()).astype(array.dtype());
        // A formula can outgrow what a dimension may hold.
        match rebuilt.check() {
            Ok(()) => Self { array: rebuilt, entries: Some(entries) },
            Err(_) => array.into(),
        }
    }

    pub fn entries(&self) -> Option<Vec<Dim>> {
        let array = &self.array;
        self.entries.clone().or_else(|| {
            length(array).filter(|_| is_constant(array))?;
            let numbers = match array.dtype() {
                DType::I64 => array.to_vec().ok()?,
                DType::I32 => array.to_vec::<i32>().ok()?.into_iter().map(i64::from).collect(),
                _ => array.to_vec::<bool>().ok()?.into_iter().map(i64::from).collect::<Vec<_>>(),
            };
            Some(numbers.into_iter().map(Dim::int).collect())
        })
    }

    /// The truth of a condition, if it is known.
    pub fn truth(&self) -> Option<bool> {
        let [entry] = &self.entries()?[..] else { return None };
        Some(entry.as_int()? != 0)
    }
}

/// The number of entries, if the array is of the kind that is followed.
fn length(array: &Array) -> Option<usize> {
    let is_followed = matches!(array.dtype(), DType::I64 | DType::I32 | DType::Bool);
    let len = array.dims().elements().fixed()?;
    (is_followed && array.ndim() <= 1 && len <= MAX_ENTRIES).then_some(len)
}

/// The `len` entries of a node's result. Its translation has checked the node already.
fn derive(node: &Node, len: usize) -> Option<Vec<Dim>> {
    let entries = |i| node.optional_value(i)?.entries();
    let zip = |rule: fn(&Dim, &Dim) -> Option<Dim>| -> Option<Vec<Dim>> {
        let (a, b) = (entries(0)?, entries(1).filter(|_| node.input_count() == 2)?);
        a.iter().cycle().zip(b.iter().cycle()).take(len).map(|(a, b)| rule(a, b)).collect()
    };
    let map = |rule: fn(&Dim) -> Option<Dim>| entries(0)?.iter().map(rule).collect();
    let at = |positions: Vec<i64>| {
        let all = entries(0)?;
        let wrap = |i: i64| usize::try_from(if i < 0 { i + all.len() as i64 } else { i }).ok();
        positions.into_iter().map(|i| all.get(wrap(i)?).cloned()).collect()
    };
    match node.operator() {
        "Shape" => super::ops::shape_entries(node).ok(),
        "Size" => Some(vec![node.input(0).ok()?.dims().elements()]),
        "Cast" if node.dtype("to").ok()? == Some(DType::Bool) => map(|x| equal(x, &ZERO).map(not)),
        "Cast" | "Identity" | "Reshape" | "Squeeze" | "Unsqueeze" => entries(0),
        "Expand" => Some(entries(0)?.into_iter().cycle().take(len).collect()),
        "Concat" => {
            Some((0..node.input_count()).map(entries).collect::<Option<Vec<_>>>()?.concat())
        }
        "Gather" => at(entries(1)?.iter().map(Dim::as_int).collect::<Option<_>>()?),
        "Slice" => {
            let all = entries(0)?;
            let (start, step) = super::ops::slice_of_vector(node, all.len())?;
            at((0..len as i64).map(|i| start + i * step).collect())
        }
        "ReduceProd" => {
            let all = entries(0).filter(|_| len == 1)?;
            Some(vec![all.iter().fold(ONE, |product, x| &product * x)])
        }
        "Where" => {
            let [which, a, b] = [entries(0)?, entries(1)?, entries(2)?];
            let pick = |i: usize| {
                let side = if which[i % which.len()].as_int()? != 0 { &a } else { &b };
                Some(side[i % side.len()].clone())
            };
            (0..len).map(pick).collect()
        }
        "Neg" => map(|x| Some(&ZERO - x)),
        "Abs" => map(|x| Some(x.maximum(&(&ZERO - x)))),
        "Not" => map(|x| Some(not(x.clone()))),
        "Add" => zip(|a, b| Some(a + b)),
        "Sub" => zip(|a, b| Some(a - b)),
        "Mul" | "And" => zip(|a, b| Some(a * b)),
        "Div" => zip(quotient),
        "Mod" => zip(|a, b| Some(a - &(&quotient(a, b)? * b))),
        "Min" => zip(|a, b| Some(a.minimum(b))),
        "Max" | "Or" => zip(|a, b| Some(a.maximum(b))),
        "Equal" => zip(equal),
        "Less" => zip(less),
        "Greater" => zip(|a, b| less(b, a)),
        "LessOrEqual" => zip(|a, b| less(b, a).map(not)),
        "GreaterOrEqual" => zip(|a, b| less(a, b).map(not)),
        _ => None,
    }
}

const ZERO: Dim = Dim::int(0);
const ONE: Dim = Dim::int(1);

fn not(truth: Dim) -> Dim {
    &ONE - &truth
}

/// Without negative numbers, the ways to round a quotient agree.
fn quotient(a: &Dim, b: &Dim) -> Option<Dim> {
    (a.never_negative() && b.never_negative() && *b != ZERO).then(|| a.floor_div(b))
}

/// Whether `a < b`, if that is the same for all sizes.
fn less(a: &Dim, b: &Dim) -> Option<Dim> {
    if (a - b).never_negative() {
        return Some(ZERO);
    }
    (&(b - a) - &ONE).never_negative().then_some(ONE)
}

fn equal(a: &Dim, b: &Dim) -> Option<Dim> {
    if a == b {
        return Some(ONE);
    }
    [less(a, b), less(b, a)].contains(&Some(ONE)).then_some(ZERO)
}
