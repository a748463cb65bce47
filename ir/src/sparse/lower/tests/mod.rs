//! Lowered graphs are run against the same graphs on dense types.

mod cost;
mod edges;
mod meaning;

use fastrand::Rng;

use crate::{
    Axes, Binary, Builder, Compare, DType, Graph, Lowered, Op, Reduction, Scalar, ScatterMode,
    Shape, Sparse, Storage, Tensor, Type, Value, interpret, lower_sparse, verify, vjp,
};

/// Parses a graph whose lines end in semicolons.
fn parse(text: &str) -> Graph {
    text.replace(';', "\n").parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// Lowers a graph, and checks that the result has the form that is promised.
fn lowered(graph: &Graph) -> Lowered {
    let lowered = lower_sparse(graph).unwrap().expect("the graph is sparse");
    let dense = &lowered.graph;
    verify(dense).unwrap();
    assert_eq!(dense.constraints(), [], "{dense}");
    for node in dense.nodes() {
        let ty = dense.ty(node.result());
        assert!(
            ty.storage == Storage::Dense && ty.shape.iter().skip(1).all(|d| d.fixed().is_some())
        );
    }
    lowered
}

/// The gradients in every input, for cotangents that are inputs too.
fn gradients(graph: &Graph) -> Graph {
    let (wrt, seeded) = (vec![true; graph.inputs().len()], vec![true; graph.outputs().len()]);
    vjp(graph, &wrt, &seeded).unwrap()
}

/// The same function on dense types, for patterns that store no zero.
fn dense_twin(graph: &Graph) -> Graph {
    let mut b = Builder::default();
    let dense = |&input: &Value| b.input(graph.ty(input).stored(Storage::Dense));
    let inputs: Vec<_> = graph.inputs().iter().map(dense).collect();
    let outputs = b.splice(graph, &inputs, &mut |b, node, x| {
        let ty = graph.ty(node.result());
        let zeros = |b: &mut Builder, ty: &Type| b.full(Scalar::of(ty.dtype, 0.0), &ty.shape);
        let result = match &node.op {
            Op::Sparse(Sparse::Mask) => {
                let pattern = b.ty(x[1]).clone();
                let absent = zeros(b, &pattern);
                let mut stored = b.apply(Op::Compare(Compare::Ne), &[x[1], absent]);
                if ty.storage == Storage::RowSparse {
                    let rest = |rank| (1..rank).collect::<Axes>();
                    stored = b.apply(Op::Reduce(Reduction::Max, rest(pattern.rank())), &[stored]);
                    let spread = Op::Broadcast { shape: ty.shape.clone(), axes: rest(ty.rank()) };
                    stored = b.apply(spread, &[stored]);
                }
                let absent = zeros(b, ty);
                b.apply(Op::Select, &[stored, x[0], absent])
            }
            Op::Sparse(Sparse::Extract(_)) => {
                let (table, offsets) = flattened(b, x[0], &x[1..]);
                b.apply(Op::Gather { batch: 0 }, &[table, offsets])
            }
            Op::Sparse(Sparse::Assemble(..)) => {
                let empty = zeros(b, ty);
                let (table, offsets) = flattened(b, empty, &x[1..]);
                let add = Op::Scatter { batch: 0, mode: ScatterMode::Add };
                let sums = b.apply(add, &[table, offsets, x[0]]);
                b.apply(Op::Reshape(ty.shape.clone()), &[sums])
            }
            Op::Sparse(_) => x[0],
            op => b.apply(op.clone(), x),
        };
        Ok([result].into_iter().collect())
    });
    b.finish(outputs.unwrap())
}

fn flattened(b: &mut Builder, x: Value, coordinates: &[Value]) -> (Value, Value) {
    let &[rows, columns] = coordinates else { return (x, coordinates[0]) };
    let (shape, list) = (b.ty(x).shape.clone(), b.ty(rows).shape.clone());
    let width = b.full(shape[1].as_int().unwrap().into(), &list);
    let (firsts, columns) =
        (b.binary(Binary::Mul, rows, width), b.binary(Binary::Mod, columns, width));
    let flat = b.apply(Op::Reshape(Shape::from_iter([shape.elements()])), &[x]);
    (flat, b.binary(Binary::Add, firsts, columns))
}

/// Small whole numbers. An `i64` is an index in `-3..3`.
fn random_array(ty: &Type, density: f64, rng: &mut Rng) -> Tensor {
    let sizes = ty.shape.fixed().unwrap();
    let run = if ty.storage == Storage::RowSparse { sizes[1..].iter().product() } else { 1 };
    let mut stored = true;
    let elements = (0..sizes.iter().product()).map(|i: usize| {
        if i.is_multiple_of(run) && ty.storage.is_sparse() {
            stored = rng.f64() < density;
        }
        let mut number =
            || f64::from(u8::from(stored)) * [-2.0, -1.0, 1.0, 2.0, 3.0][rng.usize(..5)];
        match ty.dtype {
            DType::I64 => Scalar::new(rng.i64(-3..3)),
            dtype if dtype.is_complex() => Scalar::from_parts([number().into(), number().into()]),
            _ => number().into(),
        }
    });
    Tensor::collect(ty.dtype, &sizes, elements)
}

/// The row-major position of each element, by line and by index within the line.
fn lines(ty: &Type) -> Vec<Vec<Vec<usize>>> {
    let sizes = ty.shape.fixed().unwrap();
    let (rows, run) = (sizes[0], sizes[1..].iter().product::<usize>());
    match ty.storage {
        Storage::Csr => (0..rows).map(|i| (0..run).map(|j| vec![i * run + j]).collect()).collect(),
        Storage::Csc => (0..run).map(|j| (0..rows).map(|i| vec![i * run + j]).collect()).collect(),
        _ => vec![(0..rows).map(|i| (i * run..(i + 1) * run).collect()).collect()],
    }
}

fn list(items: &[i64]) -> Tensor {
    Tensor::new(&[items.len()], items)
}

fn to_parts(x: &Tensor, ty: &Type) -> Vec<Tensor> {
    if ty.storage == Storage::Dense {
        return vec![x.clone()];
    }
    let (mut values, mut indices, mut indptr) = (Vec::new(), Vec::new(), vec![0]);
    for line in lines(ty) {
        for (index, slot) in line.iter().enumerate() {
            if slot.iter().any(|&at| x.get(at).to()) {
                indices.push(index as i64);
                values.extend(slot.iter().map(|&at| x.get(at)));
            }
        }
        indptr.push(indices.len() as i64);
    }
    let types = ty.storage.parts(ty.dtype, &ty.shape, &indices.len().into());
    let values = Tensor::collect(ty.dtype, &types[0].shape.fixed().unwrap(), values);
    [values, list(&indices), list(&indptr)][..types.len()].to_vec()
}

/// Takes the parts of one array, which must be in canonical form.
fn from_parts(parts: &mut impl Iterator<Item = Tensor>, ty: &Type) -> Tensor {
    let values = parts.next().unwrap();
    if ty.storage == Storage::Dense {
        return values;
    }
    let mut next =
        || parts.next().unwrap().iter().map(|i| i.to::<i64>() as usize).collect::<Vec<_>>();
    let (indices, lines) = (next(), lines(ty));
    let indptr = if ty.storage.is_compressed() { next() } else { vec![0, indices.len()] };
    assert_eq!((indptr.len(), indptr[0]), (lines.len() + 1, 0));
    assert_eq!([indptr[lines.len()], values.sizes()[0]], [indices.len(); 2]);
    let sizes = ty.shape.fixed().unwrap();
    let (mut dense, mut values) = (vec![Scalar::new(0.0); sizes.iter().product()], values.iter());
    for (line, ends) in lines.iter().zip(indptr.windows(2)) {
        let indices = &indices[ends[0]..ends[1]];
        assert!(indices.is_sorted_by(|a, b| a < b));
        indices.iter().flat_map(|&i| &line[i]).for_each(|&at| dense[at] = values.next().unwrap());
    }
    Tensor::collect(ty.dtype, &sizes, dense)
}

/// Runs a sparse graph on dense forms of its inputs, and gives those of its outputs.
fn run(graph: &Graph, inputs: &[Tensor]) -> Vec<Tensor> {
    let parts = inputs.iter().zip(graph.inputs()).flat_map(|(x, &at)| to_parts(x, graph.ty(at)));
    let parts = interpret(graph, &parts.collect::<Vec<_>>());
    let mut parts = parts.unwrap_or_else(|error| panic!("{graph}{error}")).into_iter();
    graph.outputs().iter().map(|&output| from_parts(&mut parts, graph.ty(output))).collect()
}

fn assert_means_the_same(graph: &Graph) {
    let (twin, mut rng) = (dense_twin(graph), Rng::with_seed(5));
    for density in [0.0, 0.4, 1.0] {
        let input = |&input: &Value| random_array(graph.ty(input), density, &mut rng);
        let inputs: Vec<_> = graph.inputs().iter().map(input).collect();
        let expected = interpret(&twin, &inputs).unwrap();
        for (i, (got, want)) in run(graph, &inputs).iter().zip(&expected).enumerate() {
            assert_eq!(got.ty(), want.ty());
            let parts = |x: &Tensor| x.iter().flat_map(Scalar::parts).map(Scalar::to).collect();
            let [got, want]: [Vec<f64>; 2] = [got, want].map(parts);
            let near = got.iter().zip(&want).all(|(a, b)| (a - b).abs() <= 1e-12 * (1.0 + b.abs()));
            assert!(near, "{graph}output {i} at density {density}: {got:?}, not {want:?}");
        }
    }
}
