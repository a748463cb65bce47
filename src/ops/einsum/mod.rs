//! Einstein summation. Each operand is first cut down by itself, then they are multiplied in pairs.

mod order;
mod subscripts;

use std::collections::BTreeMap;

use jounce_ir::{Axes, DType, Dim, Reduction, Result, Shape};

use super::broadcast::{differ, is_one, merge};
use super::join::promoted;
use super::operand::Operand;
use super::products::contract;
use super::refusal;
use crate::array::{Array, named};
use order::{Labels, Network, set_of};
use subscripts::{Label, Subscripts, describe};

/// The length that a named dimension is taken to have when the order is chosen.
const NOMINAL_LENGTH: f64 = 128.0;

/// The time to choose an order grows with the cube of the number of operands.
const MAX_OPERANDS: usize = 512;

type Lengths = BTreeMap<Label, Dim>;

/// A sum of products, in NumPy's notation. A letter labels each axis of each operand, and those
/// that are missing after `->` are summed over.
///
/// - Without `->`, the result has the labels that occur once, in alphabetical order.
/// - A label that an operand has twice takes its diagonal.
/// - `...` stands for the remaining axes, which broadcast, as does any axis of length 1.
///
/// Operands are multiplied two at a time. For up to eight, the order is the one with the fewest
/// multiplications. For more it is chosen greedily.
///
/// ```
/// # use jounce::prelude::*;
/// let a = array([[1, 2], [3, 4]]);
/// assert_eq!(einsum("ij,jk->ik", [&a, &a]).to_string(), "[[ 7 10]\n [15 22]]");
/// assert_eq!(einsum("ii", [&a]).to_string(), "5");
/// assert_eq!(einsum("...i,...i", [&a, &a]).to_string(), "[ 5 25]");
/// ```
#[track_caller]
pub fn einsum(subscripts: &str, operands: impl IntoIterator<Item: Operand>) -> Array {
    // The iterator may be the user's code, whose errors are not this op's.
    let operands: Vec<_> = operands.into_iter().collect();
    named("einsum", || {
        let count = operands.len();
        ensure!(count > 0, "there is no operand");
        ensure!(count <= MAX_OPERANDS, "{count} operands are over the limit of {MAX_OPERANDS}");
        evaluate(subscripts, promoted(&operands)?)
    })
}

fn evaluate(subscripts: &str, operands: Vec<Array>) -> Result<Array> {
    let shapes = operands.iter().map(Array::try_dims).collect::<Result<Vec<_>>>()?;
    let Subscripts { inputs, output } = Subscripts::parse(subscripts, &shapes)?;
    let lengths = lengths(&inputs, &shapes)?;
    let factors = operands.iter().zip(inputs).map(|(x, labels)| Factor::new(x, labels, &lengths));
    let mut factors = factors.collect::<Result<Vec<_>>>()?;

    // The labels of each factor, and none once it has been used.
    let mut live: Vec<_> = factors.iter().map(|factor| set_of(&factor.labels)).collect();
    let needed = |live: &[Labels]| live.iter().fold(set_of(&output), |all, labels| all | labels);
    for (i, factor) in factors.iter_mut().enumerate() {
        live[i] = 0;
        factor.sum_all_but(needed(&live))?;
        live[i] = set_of(&factor.labels);
    }
    let mut network = Network { inputs: live.clone(), output: set_of(&output), lengths: [1.0; _] };
    for (&label, len) in &lengths {
        network.lengths[usize::from(label)] = len.fixed().map_or(NOMINAL_LENGTH, |len| len as f64);
    }
    for [a, b] in network.order() {
        (live[a], live[b]) = (0, 0);
        let product = factors[a].times(&factors[b], needed(&live))?;
        live.push(set_of(&product.labels));
        factors.push(product);
    }
    let result = &factors[factors.len() - 1];
    result.array.permuted(&output.iter().filter_map(|&l| result.axis(l)).collect::<Vec<_>>())
}

/// The length of each label's axis, after broadcasting.
fn lengths(inputs: &[Vec<Label>], shapes: &[&Shape]) -> Result<Lengths> {
    let mut lengths = Lengths::new();
    for (labels, shape) in inputs.iter().zip(shapes) {
        for (axis, &label) in labels.iter().enumerate() {
            let (len, known) = (&shape[axis], lengths.entry(label).or_insert(Dim::int(1)));
            let clash = |other: &Dim| {
                refusal(format!("{} has the lengths {other} and {len}", describe(label)))
            };
            // The two axes of a diagonal do not broadcast.
            if let Some(twin) = (0..axis).find(|&i| labels[i] == label && differ(&shape[i], len)) {
                return Err(clash(&shape[twin]));
            }
            let merged = merge(std::slice::from_ref(known), std::slice::from_ref(len));
            *known = merged.ok_or_else(|| clash(known))?[0].clone();
        }
    }
    Ok(lengths)
}

/// An array with a different label on each axis.
struct Factor {
    array: Array,
    labels: Vec<Label>,
}

impl Factor {
    /// Drops the axes that broadcast, and takes the diagonal of those with one label.
    fn new(x: &Array, mut labels: Vec<Label>, lengths: &Lengths) -> Result<Self> {
        let shape = &x.ty()?.shape;
        let broadcasts = |&axis: &usize| is_one(&shape[axis]) && !is_one(&lengths[&labels[axis]]);
        let dropped: Axes = (0..shape.rank()).filter(broadcasts).collect();
        labels = without(&labels, dropped);
        // On named axes, the broadcast leaves the constraint that each has its label's length.
        let expected: Shape = labels.iter().map(|label| lengths[label].clone()).collect();
        let mut array = x.with_shape(shape.without(dropped))?.broadcast_to(expected);
        while let Some([i, j]) = repeated(&labels) {
            array = array.diagonal(0, i, j);
            labels = [without(&labels, Axes::from_iter([i, j])), vec![labels[i]]].concat();
        }
        Ok(Self { array, labels })
    }

    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    /// Sums in the array's own dtype, as NumPy does here.
    fn sum_all_but(&mut self, needed: Labels) -> Result<()> {
        let is_spare = |&axis: &usize| !has(needed, self.labels[axis]);
        let axes: Axes = (0..self.labels.len()).filter(is_spare).collect();
        if !axes.is_empty() {
            let is_bool = self.array.ty()?.dtype == DType::Bool;
            self.array =
                self.array.fold(if is_bool { Reduction::Max } else { Reduction::Sum }, axes);
            self.labels = without(&self.labels, axes);
        }
        Ok(())
    }

    /// The product, summed over the labels that the two share and that are not `needed` later.
    fn times(&self, other: &Self, needed: Labels) -> Result<Self> {
        let shared = (0..self.labels.len()).filter_map(|i| Some([i, other.axis(self.labels[i])?]));
        let (batch, summed): (Vec<_>, Vec<_>) =
            shared.partition(|&[i, _]| has(needed, self.labels[i]));
        let single = set_of(&self.labels) ^ set_of(&other.labels);
        let free = self.labels.iter().chain(&other.labels).filter(|&&label| has(single, label));
        Ok(Self {
            array: contract([&self.array, &other.array], &batch, &summed)?,
            labels: batch.iter().map(|&[i, _]| &self.labels[i]).chain(free).copied().collect(),
        })
    }
}

fn has(labels: Labels, label: Label) -> bool {
    labels & set_of(&[label]) != 0
}

fn without(labels: &[Label], axes: Axes) -> Vec<Label> {
    (!axes).below(labels.len()).iter().map(|axis| labels[axis]).collect()
}

/// Two axes with the same label, if there are any.
fn repeated(labels: &[Label]) -> Option<[usize; 2]> {
    (0..labels.len()).find_map(|j| Some([(0..j).find(|&i| labels[i] == labels[j])?, j]))
}
