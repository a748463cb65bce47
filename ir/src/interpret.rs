//! The reference interpreter, which defines what each primitive means. It is plain, not fast.

mod control;
mod conv;
mod entries;
mod fourier;
mod linalg;
mod order;

use rustc_hash::FxHashMap;

use crate::elementwise::binary;
use crate::{
    Axes, Binary, DType, Dim, Entries, Error, Graph, Kind, Op, Reduction, Result, Scalar,
    ScatterMode, Shape, Sizes, Tensor, Type, evaluate, lower_sparse,
};

/// The most elements that the interpreter computes of one value. It takes many bytes for each.
const MAX_INTERPRETED: usize = 1 << 24;

/// Runs a graph. Names in its dimensions take their values from the shapes of the inputs.
///
/// Only nodes that an output depends on are run, so only those can fail. Float reductions and
/// matrix products accumulate in `f64`. A result of over 2^24 elements is an error.
///
/// A sparse input or output is its [parts](crate::Storage::parts), one tensor each.
pub fn interpret(graph: &Graph, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let lowered = lower_sparse(graph)?;
    let graph = lowered.as_ref().map_or(graph, |lowered| &lowered.graph);
    let shapes: Vec<_> = inputs.iter().map(|input| Some(input.ty().shape)).collect();
    let sizes = Sizes::solve(graph, &shapes)?;
    // Ops on entries define names as they run, so their graphs cannot be specialized first.
    let has_entries = graph.nodes().iter().any(|node| matches!(node.op, Op::Entries(_)));
    let graph = if has_entries { graph.inlined() } else { graph.specialize(&sizes)?.inlined() }?;

    // The parts of each value. Only a packed one has several.
    let mut values = vec![Vec::new(); graph.value_count()];
    for (i, (&input, tensor)) in graph.inputs().iter().zip(inputs).enumerate() {
        let declared = Type::new(graph.ty(input).dtype, sizes.apply(&graph.ty(input).shape));
        if declared != tensor.ty() {
            let cause = format!("input {i} is {}, not {declared}", tensor.ty());
            return Err(Error::new("interpret", cause));
        }
        values[input.index()] = vec![tensor.clone()];
    }
    let mut defined = FxHashMap::<&str, Dim>::default();
    for node in graph.live_nodes() {
        let size = |dim: &Dim| sizes.dim(&dim.substitute(&|name| defined.get(name).cloned()));
        for ty in node.results().map(|y| graph.ty(y)).filter(|ty| !ty.storage.is_sparse()) {
            check_size(&node.op, &ty.shape.iter().map(size).collect())?;
        }
        let args: Vec<_> = node.operands.iter().flat_map(|v| &values[v.index()]).collect();
        if let Op::Control(op) = &node.op {
            let types: Vec<_> = node.results().map(|result| graph.ty(result)).collect();
            let mut results =
                control::run(op, args.into_iter().cloned().collect(), &types)?.into_iter();
            for (result, ty) in node.results().zip(types) {
                values[result.index()] = results.by_ref().take(ty.storage.part_count()).collect();
            }
            continue;
        }
        if let Op::Entries(Entries::Pack(..)) = node.op {
            values[node.result().index()] = args.into_iter().cloned().collect();
            continue;
        }
        let Type { dtype, shape, .. } = graph.ty(node.result());
        let ty = Type::new(*dtype, shape.iter().map(size).collect());
        let result = run(&node.op.map_dims(&size), &args, &ty).map_err(|e| e.at(node.origin))?;
        if ty.shape.fixed().is_none() {
            let len = Dim::from(result.sizes()[0]);
            defined.extend(shape[0].names().into_iter().map(|name| (name, len.clone())));
        }
        values[node.result().index()] = vec![result];
    }
    Ok(graph.outputs().iter().flat_map(|output| values[output.index()].clone()).collect())
}

fn check_size(op: &Op, shape: &Shape) -> Result<()> {
    if shape.elements().fixed() > Some(MAX_INTERPRETED) {
        let cause = format!("the shape {shape} is over the interpreter's limit of 2^24 elements");
        return Err(Error::new(op.name(), cause));
    }
    Ok(())
}

fn run(op: &Op, args: &[&Tensor], ty: &Type) -> Result<Tensor> {
    if ty.dtype.is_half() && op.accumulates() {
        let widen = |x: &&Tensor| x.cast(x.dtype().working());
        let args: Vec<_> = args.iter().map(widen).collect();
        let wide = Type::new(DType::F32, ty.shape.clone());
        return Ok(run(op, &args.iter().collect::<Vec<_>>(), &wide)?.cast(ty.dtype));
    }
    if let Op::Entries(op) = op {
        return entries::run(op, args);
    }
    let sizes = &ty.shape.fixed().expect("every name has a value");
    let each = |element: &dyn Fn(&[usize]) -> Scalar| {
        Tensor::collect(ty.dtype, sizes, indices(sizes).map(|index| element(&index)))
    };
    Ok(match op {
        Op::Linalg(op) => linalg::run(*op, args, sizes)?,
        Op::Fourier(op, axis) => each(&|index| fourier::element(op, *axis, args[0], index)),
        Op::Collective(op) if op.ranks > 1 => {
            let cause = format!("the interpreter is one process, not {} ranks", op.ranks);
            return Err(Error::new(op.exchange.name(), cause));
        }
        Op::Collective(_) => Tensor::collect(ty.dtype, sizes, args[0].iter()),
        Op::Replay(_) => args[1].clone(),
        Op::Const(value) => each(&|_| *value),
        Op::Size(dim) => each(&|_| Dim::as_int(dim).expect("every name has a value").into()),
        Op::Iota(_) => each(&|index| Scalar::new(index[0] as i64)),
        Op::Unary(_)
        | Op::Binary(_)
        | Op::Compare(_)
        | Op::Fma
        | Op::Complex
        | Op::Threefry(_)
        | Op::Select
        | Op::Cast(_)
        | Op::Detach => {
            each(&|index| evaluate(op, &args.iter().map(|x| at(x, index)).collect::<Vec<_>>()))
        }
        Op::Broadcast { axes, .. } => each(&|index| at(args[0], &pick(index, !*axes))),
        Op::Reshape(_) => Tensor::collect(ty.dtype, sizes, args[0].iter()),
        Op::Permute(order) => each(&|index| {
            let mut source = vec![0; index.len()];
            order.iter().zip(index).for_each(|(&axis, &i)| source[axis] = i);
            at(args[0], &source)
        }),
        &Op::Slice { axis, step, .. } => {
            let entry = entries(op, args[1], step, sizes[axis], args[0].sizes()[axis])?;
            each(&|index| at(args[0], &with(index, axis, entry(index[axis]))))
        }
        &Op::Pad { axis, step, .. } => {
            let entry = entries(op, args[1], step, args[0].sizes()[axis], sizes[axis])?;
            let mut result = vec![Scalar::of(ty.dtype, 0.0); sizes.iter().product()];
            for (index, value) in indices(args[0].sizes()).zip(args[0].iter()) {
                result[position(sizes, &with(&index, axis, entry(index[axis])))] = value;
            }
            Tensor::collect(ty.dtype, sizes, result)
        }
        Op::Concat(axis) => each(&|index| concat(args, *axis, index)),
        Op::Reduce(reduction, axes) => each(&|index| reduce(*reduction, args[0], *axes, index)),
        Op::Recurrence { axis, reverse } => recurrence(args[0], args[1], *axis, *reverse),
        Op::Conv(op) => conv::run(op, [args[0], args[1]], ty.dtype, sizes),
        Op::Matmul => each(&|index| matmul(args[0], args[1], index)),
        Op::Gather { batch } => {
            let places = places(op, args[0], args[1], *batch)?;
            Tensor::collect(ty.dtype, sizes, places.into_iter().map(|place| args[0].get(place)))
        }
        Op::Scatter { batch, mode } => {
            let mut result: Vec<_> = args[0].iter().collect();
            for (place, update) in places(op, args[0], args[1], *batch)?.iter().zip(args[2].iter())
            {
                result[*place] = match mode {
                    ScatterMode::Add => binary(Binary::Add, result[*place], update),
                    ScatterMode::Set => update,
                };
            }
            Tensor::collect(ty.dtype, sizes, result)
        }
        Op::Sort => Tensor::collect(ty.dtype, sizes, order::sort(args[0])),
        Op::Argsort { reverse, .. } => {
            let positions = order::argsort(args[0], *reverse);
            each(&|index| positions[position(args[0].sizes(), index)])
        }
        Op::Search(side) => {
            Tensor::collect(ty.dtype, sizes, order::search(args[0], args[1], *side))
        }
        Op::Call(_) | Op::Control(_) | Op::Sparse(_) | Op::Entries(_) => {
            unreachable!("{} is dealt with before", op.name())
        }
    })
}

/// Maps `0..len` to the entries of a slice of an axis of length `size`. If they do not all exist,
/// the error has the first if that is out of range, and otherwise the last.
fn entries(
    op: &Op,
    start: &Tensor,
    step: i64,
    len: usize,
    size: usize,
) -> Result<impl Fn(usize) -> usize> {
    let start: i64 = start.get(0).to();
    let entry = move |i: usize| start.saturating_add(step.saturating_mul(i as i64));
    let mut ends = len.checked_sub(1).into_iter().flat_map(|last| [start, entry(last)]);
    match ends.find(|end| !(0..size as i64).contains(end)) {
        Some(end) => Err(Error::index_out_of_range(op.name(), end, size)),
        None => Ok(move |i| entry(i) as usize),
    }
}

fn concat(parts: &[&Tensor], axis: usize, index: &[usize]) -> Scalar {
    let (mut part, mut entry) = (0, index[axis]);
    while entry >= parts[part].sizes()[axis] {
        entry -= parts[part].sizes()[axis];
        part += 1;
    }
    at(parts[part], &with(index, axis, entry))
}

fn reduce(reduction: Reduction, x: &Tensor, axes: Axes, kept: &[usize]) -> Scalar {
    let sizes = pick(x.sizes(), axes);
    let elements = indices(&sizes).map(|reduced| {
        let mut index = kept.to_vec();
        axes.iter().zip(reduced).for_each(|(axis, i)| index.insert(axis, i));
        widen(at(x, &index))
    });
    combine(reduction, x.dtype(), elements)
}

fn matmul(a: &Tensor, b: &Tensor, index: &[usize]) -> Scalar {
    let last = index.len() - 1;
    let products = (0..a.sizes()[last]).map(|k| {
        let (left, right) = (at(a, &with(index, last, k)), at(b, &with(index, last - 1, k)));
        // A lone product is the elementwise one, whose complex form rounds at each step.
        let [left, right] = [left, right].map(|x| if a.sizes()[last] == 1 { x } else { widen(x) });
        binary(Binary::Mul, left, right)
    });
    combine(Reduction::Sum, a.dtype(), products)
}

/// Reduces widened terms. A lone term is the result as it stands, even if it is `-0.0`.
fn combine(
    reduction: Reduction,
    dtype: DType,
    terms: impl ExactSizeIterator<Item = Scalar>,
) -> Scalar {
    let start = (terms.len() != 1).then(|| widen(reduction.identity(dtype)));
    let total = start.into_iter().chain(terms).reduce(|a, b| binary(reduction.combiner(), a, b));
    total.expect("there is a start or a term")
}

fn widen(value: Scalar) -> Scalar {
    match value.dtype().kind() {
        Kind::Float => value.cast(DType::F64),
        Kind::Complex => value.cast(DType::Complex128),
        Kind::Bool | Kind::Int => value,
    }
}

fn recurrence(a: &Tensor, b: &Tensor, axis: usize, reverse: bool) -> Tensor {
    let sizes = b.sizes();
    let mut y: Vec<_> = b.iter().collect();
    let mut order: Vec<_> = indices(sizes).collect();
    if reverse {
        order.reverse();
    }
    for index in order {
        let before = index[axis].wrapping_add_signed(if reverse { 1 } else { -1 });
        if before < sizes[axis] {
            let carried = y[position(sizes, &with(&index, axis, before))];
            let scaled = binary(Binary::Mul, at(a, &index), carried);
            y[position(sizes, &index)] = binary(Binary::Add, scaled, at(b, &index));
        }
    }
    Tensor::collect(b.dtype(), sizes, y)
}

/// The position in `x` of each element that a gather reads, in the order of its result.
fn places(op: &Op, x: &Tensor, entries: &Tensor, batch: usize) -> Result<Vec<usize>> {
    let size = x.sizes()[batch];
    let row: usize = x.sizes()[batch + 1..].iter().product();
    let per_batch: usize = entries.sizes()[batch..].iter().product();
    let mut places = Vec::new();
    for (i, entry) in entries.iter().map(Scalar::to::<i64>).enumerate() {
        if !(-(size as i64)..size as i64).contains(&entry) {
            return Err(Error::index_out_of_range(op.name(), entry, size));
        }
        let first = (i / per_batch * size + entry.rem_euclid(size as i64) as usize) * row;
        places.extend(first..first + row);
    }
    Ok(places)
}

/// Every index of an array, in row-major order.
fn indices(sizes: &[usize]) -> impl ExactSizeIterator<Item = Vec<usize>> {
    (0..sizes.iter().product()).map(move |mut rest: usize| {
        let mut index = sizes.to_vec();
        for i in index.iter_mut().rev() {
            (*i, rest) = (rest % *i, rest / *i);
        }
        index
    })
}

fn position(sizes: &[usize], index: &[usize]) -> usize {
    sizes.iter().zip(index).fold(0, |position, (size, i)| position * size + i)
}

fn at(x: &Tensor, index: &[usize]) -> Scalar {
    x.get(position(x.sizes(), index))
}

fn with(index: &[usize], axis: usize, entry: usize) -> Vec<usize> {
    let mut index = index.to_vec();
    index[axis] = entry;
    index
}

fn pick(items: &[usize], axes: Axes) -> Vec<usize> {
    axes.below(items.len()).iter().map(|axis| items[axis]).collect()
}
