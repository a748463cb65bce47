//! Mapping a function over an axis of its argument.

use jounce_ir::{
    Axes, Builder, Constraint, DType, Dim, Error, Graph, Op, Origin, Result, Shape, Type, Value,
};

use super::finish;
use crate::array::{Array, caller, site};
use crate::ops::{Integer, differ, random};
use crate::region::Region;
use crate::stream::Draws;
use crate::trace::Trace;
use crate::tree::{self, Tree};

/// Returns the function that applies `f` to each slice of its argument along the first axis, and
/// stacks the results. Each slice is a *lane*.
///
/// `f` is traced once, on arrays that have no values, and each op in it then works on all lanes at
/// once. What `f` captures is the same in every lane. Each lane draws its own random numbers.
///
/// ```
/// # use jounce::prelude::*;
/// let w = array([1.0f32, 10.0]);
/// let scores = vmap(|x: &Array| x.dot(&w))(&array([[1.0f32, 2.0], [3.0, 4.0]]));
/// assert_eq!(scores.to_vec::<f32>()?, [21.0, 43.0]);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn vmap<X: Tree, Y: Tree>(f: impl Fn(&X) -> Y) -> impl Fn(&X) -> Y {
    let origin = caller("vmap");
    move |x| map(&f, x, &0, &0, origin)
}

/// Like [`vmap`], along `in_axes` of the argument, with the lanes at `out_axes` of the result.
///
/// ```
/// # use jounce::prelude::*;
/// let scale = vmap_axes(|(k, x): &(Array, Array)| k * x, [None, Some(-1)], 0);
/// let rows = scale(&(array([1, 10]), array([[1, 2, 3], [4, 5, 6]])));
/// assert_eq!(rows.to_string(), "[[ 1 40]\n [ 2 50]\n [ 3 60]]");
/// ```
#[track_caller]
pub fn vmap_axes<X: Tree, Y: Tree>(
    f: impl Fn(&X) -> Y,
    in_axes: impl MappedAxes,
    out_axes: impl MappedAxes,
) -> impl Fn(&X) -> Y {
    let origin = caller("vmap_axes");
    move |x| map(&f, x, &in_axes, &out_axes, origin)
}

/// The axis of each leaf that [`vmap_axes`] maps: an integer for all leaves, or an array, slice or
/// `Vec` with an entry for each, in their order.
///
/// An entry is an integer or an `Option` of one. A negative axis counts from the end. `None` is a
/// leaf that all lanes share: an argument that `f` gets as it is, or a result that is not stacked.
pub trait MappedAxes {
    #[doc(hidden)]
    fn of_leaves(&self, count: usize) -> Vec<Option<i64>>;
}

impl<T: Integer> MappedAxes for T {
    fn of_leaves(&self, count: usize) -> Vec<Option<i64>> {
        vec![Some(self.to_i64()); count]
    }
}

macro_rules! lists_of_axes {
    ($([$($generics:tt)*] $plain:ty, $optional:ty;)*) => {$(
        impl<$($generics)*> MappedAxes for $plain {
            fn of_leaves(&self, _: usize) -> Vec<Option<i64>> {
                self.iter().map(|axis| Some(axis.to_i64())).collect()
            }
        }

        impl<$($generics)*> MappedAxes for $optional {
            fn of_leaves(&self, _: usize) -> Vec<Option<i64>> {
                self.iter().map(|axis| axis.map(Integer::to_i64)).collect()
            }
        }
    )*};
}

lists_of_axes! {
    [T: Integer, const N: usize] [T; N], [Option<T>; N];
    [T: Integer] &[T], &[Option<T>];
    [T: Integer] Vec<T>, Vec<Option<T>>;
}

fn map<X: Tree, Y: Tree>(
    f: impl FnOnce(&X) -> Y,
    x: &X,
    in_axes: &impl MappedAxes,
    out_axes: &impl MappedAxes,
    origin: Option<Origin>,
) -> Y {
    let leaves = tree::leaves(x);
    let axes = resolve(&leaves, in_axes, "argument", 0);
    let mut trace = Trace::without_values(origin);
    let (y, draws) = Draws::of(&mut trace, |trace| match &axes {
        Ok(axes) => f(&tree::rebuild(x, parameters(&leaves, axes, trace))),
        // Only `f` knows the structure of the result that is to carry the error.
        Err(error) => f(&tree::failed(x, error.clone().at(origin))),
    });
    let results = axes.and_then(|axes| {
        let mapping = Mapping::new(&leaves, axes, origin)?;
        let outputs = tree::leaves(&y);
        let axes = result_axes(&outputs, out_axes, &trace)?;
        let stacked = mapping.record(&trace, &leaves, draws, &mapped(&outputs, &axes))?;
        let mut stacked = stacked.into_iter();
        let result = |(&y, axis): (&&Array, Option<_>)| {
            axis.and_then(|_| stacked.next()).unwrap_or_else(|| y.clone())
        };
        Ok(outputs.iter().zip(axes).map(result).collect())
    });
    finish(&y, results, origin)
}

/// The leaves as one lane sees them.
fn parameters(leaves: &[&Array], axes: &[Option<usize>], trace: &mut Trace) -> Vec<Array> {
    let parameter = |(&leaf, axis): (&&Array, &Option<usize>)| {
        let &Some(axis) = axis else { return leaf.clone() };
        let lane = Type::new(leaf.0.ty.dtype, leaf.0.ty.shape.without(Axes::one(axis)));
        trace.parameters(&leaf.beside(Array::filled(&lane, 0.0)))
    };
    leaves.iter().zip(axes).map(parameter).collect()
}

/// How the leaves of an argument are divided into lanes.
struct Mapping {
    size: Dim,
    axes: Vec<Option<usize>>,
    origin: Option<Origin>,
}

impl Mapping {
    fn new(leaves: &[&Array], axes: Vec<Option<usize>>, origin: Option<Origin>) -> Result<Self> {
        let mut known: Option<(usize, &Type, &Dim)> = None;
        for (i, (leaf, axis)) in leaves.iter().zip(&axes).enumerate() {
            let (ty, &Some(axis)) = (leaf.ty()?, axis) else { continue };
            let own = &ty.shape[axis];
            let (first, other, size) = *known.get_or_insert((i, ty, own));
            if differ(size, own) {
                return Err(refusal(format!(
                    "the mapped sizes differ: leaf {first} ({other}) has {size}, but leaf {i} \
                     ({ty}) has {own}"
                )));
            }
            if size.as_int().is_none() && own.as_int().is_some() {
                known = Some((i, ty, own));
            }
        }
        let (.., size) = known.ok_or_else(|| refusal("no leaf of the argument is mapped"))?;
        Ok(Self { size: size.clone(), axes, origin })
    }

    /// Records the call that gives these outputs of a trace, each with its lanes at its axis.
    fn record(
        &self,
        trace: &Trace,
        leaves: &[&Array],
        draws: Option<Draws>,
        outputs: &[(&Array, usize)],
    ) -> Result<Vec<Array>> {
        let (outputs, out_axes): (Vec<_>, Vec<_>) = outputs.iter().copied().unzip();
        let Region { graph, mut operands, placement } = trace.region(&outputs)?;
        let states = draws.map(|draws| self.states(draws)).transpose()?;
        let mut arguments = mapped(leaves, &self.axes);
        arguments.extend(states.iter().map(|states| (states, 0)));
        let mut in_axes = Vec::new();
        for (operand, (argument, axis)) in operands.iter_mut().zip(arguments) {
            *operand = argument.clone();
            in_axes.push(axis);
        }

        let mut region = Region { graph, operands, placement };
        let types: Vec<_> = region.operands.iter().map(Array::ty).collect::<Result<_>>()?;
        let description = ("vmap", &types[..in_axes.len()], &in_axes, &out_axes, site(self.origin));
        region.graph = region
            .derived(&description, || self.graph(&region.graph, &types, &in_axes, &out_axes))?;
        region.call()
    }

    /// The batched form of `lane` for operands of these types, of which the first are mapped.
    fn graph(
        &self,
        lane: &Graph,
        types: &[&Type],
        in_axes: &[usize],
        out_axes: &[usize],
    ) -> Result<Graph> {
        let flags: Vec<_> = (0..types.len()).map(|i| i < in_axes.len()).collect();
        let batched = jounce_ir::batch(lane, &self.size, &flags)?;
        let mut builder = Builder::default();
        builder.origin = self.origin;
        let mut inputs: Vec<_> = types.iter().map(|&ty| builder.input(ty.clone())).collect();
        for (input, &axis) in inputs.iter_mut().zip(in_axes) {
            let Type { shape, storage, .. } = builder.ty(*input).clone();
            if shape[axis] != self.size {
                builder.constrain(Constraint(shape[axis].clone(), self.size.clone()));
            }
            if storage.is_sparse() {
                // Unlike a conversion, this is reported as a fallback.
                *input = builder.apply(Op::Broadcast { shape, axes: Axes::default() }, &[*input]);
            }
            *input = builder.move_axis(*input, axis, 0);
        }
        let results = builder.inline(&batched, &inputs)?;
        let moved =
            results.into_iter().zip(out_axes).map(|(y, &axis)| builder.move_axis(y, 0, axis));
        let results: Vec<Value> = moved.collect();
        Ok(builder.finish(results))
    }

    /// The state that each lane draws from. A known number of lanes takes the counters that a plain
    /// loop would. Any other takes one, as the key of a new stream.
    fn states(&self, draws: Draws) -> Result<Array> {
        let column = Shape::from_iter([self.size.clone(), Dim::int(1)]);
        let lane = Array::apply(Op::Iota(self.size.clone()), &[]).reshape(&column);
        let times = |lane: &Array, words: [u32; 4]| lane.astype(DType::U32) * crate::array(words);
        if let Some(all) = self.size.fixed().and_then(|lanes| draws.repeated(lanes)) {
            return Ok(all.operand()? + times(&lane, [0, 0, 0, draws.count()]));
        }
        let stream = random::fork()?;
        if draws.sets_seed() {
            draws.operand()?;
        }
        // Each lane has an upper word of its own, and counts its draws in the lower one.
        Ok(stream + times(&lane, [0, 0, 1, 0]) + times(&(&lane >> 32), [0, 1, 0, 0]))
    }
}

/// The axis of each leaf of the result. Only one that is the same in every lane may have none.
fn result_axes(
    leaves: &[&Array],
    axes: &impl MappedAxes,
    trace: &Trace,
) -> Result<Vec<Option<usize>>> {
    let axes = resolve(leaves, axes, "result", 1)?;
    let varies = |&i: &usize| axes[i].is_none() && leaves[i].0.lineage.trace == trace.serial();
    match (0..leaves.len()).find(varies) {
        None => Ok(axes),
        Some(i) => Err(refusal(format!(
            "leaf {i} of the result ({}) depends on what is mapped, so it needs an axis, not None",
            leaves[i].ty()?
        ))),
    }
}

/// The axis of each leaf, among its own and `added` more.
fn resolve(
    leaves: &[&Array],
    axes: &impl MappedAxes,
    whose: &str,
    added: usize,
) -> Result<Vec<Option<usize>>> {
    let axes = axes.of_leaves(leaves.len());
    if axes.len() != leaves.len() {
        let (axes, leaves) = (axes.len(), leaves.len());
        return Err(refusal(format!("got {axes} axes for the {leaves} leaves of the {whose}")));
    }
    let resolve = |(i, (leaf, axis)): (usize, (&&Array, Option<i64>))| {
        let (ty, Some(axis)) = (leaf.ty()?, axis) else { return Ok(None) };
        let places = (ty.rank() + added) as i64;
        if !(-places..places).contains(&axis) {
            return Err(refusal(format!(
                "axis {axis} is out of range for leaf {i} of the {whose}, which is {ty}"
            )));
        }
        Ok(Some(axis.rem_euclid(places) as usize))
    };
    leaves.iter().zip(axes).enumerate().map(resolve).collect()
}

/// The leaves that have an axis, with it.
fn mapped<'a>(leaves: &[&'a Array], axes: &[Option<usize>]) -> Vec<(&'a Array, usize)> {
    leaves.iter().zip(axes).filter_map(|(&leaf, &axis)| Some((leaf, axis?))).collect()
}

fn refusal(cause: impl Into<String>) -> Error {
    Error::new("vmap", cause)
}
