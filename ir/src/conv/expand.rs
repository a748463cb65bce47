//! Convolutions as products with a matrix of patches, for devices that have no routine for them.

use super::{Conv, Role, Slide};
use crate::{Binary, Builder, DType, Dim, Graph, Node, Op, Scalar, Shape, Value, simplify_outside};

/// Writes out the convolutions of a simplified graph, apart from those in dtypes that `is_native`.
pub fn expand_convolutions(graph: Graph, is_native: impl Fn(DType) -> bool) -> Graph {
    let is_due =
        |node: &Node| matches!(node.op, Op::Conv(_)) && !is_native(graph.ty(node.result()).dtype);
    if !graph.nodes().iter().any(is_due) {
        return graph;
    }
    simplify_outside(&graph.rewrite(|b, node, x| match &node.op {
        Op::Conv(conv) if is_due(node) => expand(b, conv, [x[0], x[1]]),
        op => b.apply(op.clone(), x),
    }))
}

fn expand(b: &mut Builder, conv: &Conv, operands: [Value; 2]) -> Value {
    let given = operands.map(|x| b.ty(x).shape.clone());
    let result = conv.result_shape(&given[0], &given[1]);
    let shapes = conv.by_role(given, result.clone());
    if shapes.iter().any(|shape| shape.elements().fixed() == Some(0)) {
        return b.full(Scalar::of(b.ty(operands[0]).dtype, 0.0), &result);
    }
    let [input, weights, output] = &shapes;
    let count = conv.slides.len();
    let axis = |(i, &slide): (usize, &Slide)| Axis {
        slide,
        index: i + 1,
        len: input[i + 1].clone(),
        size: weights[i].fixed().expect("the typing rule demands it"),
        places: output[i + 1].clone(),
    };
    let axes: Vec<_> = conv.slides.iter().enumerate().map(axis).collect();
    let (groups, channels) = (&input[count + 1], &input[count + 2]);
    let mut matrices = Matrices { b, groups };
    // Each is `[rows, G, columns]`. A row of patches has the channels for each entry of a window.
    let rows = product(&output[..=count]);
    let terms = &product(&weights[..count]) * channels;
    let patches = |m: &mut Matrices, x| {
        let x = m.b.apply(Op::Reshape(with_window(input, &Dim::int(1))), &[x]);
        let patches = axes.iter().rfold(x, |x, axis| axis.unfold(m.b, x));
        m.of(patches, &rows, &terms)
    };
    let [first, second] = operands;
    let outputs = &output[count + 2];
    match conv.result {
        Role::Output => {
            let factors = [patches(&mut matrices, first), matrices.of(second, &terms, outputs)];
            matrices.multiply(factors, result)
        }
        Role::Weights => {
            let patches = patches(&mut matrices, first);
            let factors =
                [matrices.b.move_axis(patches, 1, 2), matrices.of(second, &rows, outputs)];
            matrices.multiply(factors, result)
        }
        Role::Input => {
            let kernels = matrices.of(first, &terms, outputs);
            let factors =
                [matrices.of(second, &rows, outputs), matrices.b.move_axis(kernels, 1, 2)];
            let shape = output.with_dim(count + 2, channels);
            let patches =
                matrices.multiply(factors, with_window(&shape, &product(&weights[..count])));
            let sums = axes.iter().fold(patches, |x, axis| axis.fold(b, x));
            b.apply(Op::Reshape(result), &[sums])
        }
    }
}

fn product(dims: &[Dim]) -> Dim {
    dims.iter().cloned().collect::<Shape>().elements()
}

/// `[.., C]` as `[.., entries, C]`.
fn with_window(shape: &Shape, entries: &Dim) -> Shape {
    let mut dims = shape.to_vec();
    dims.insert(dims.len() - 1, entries.clone());
    dims.into_iter().collect()
}

/// Arrays as a matrix for each group.
struct Matrices<'a> {
    b: &'a mut Builder,
    groups: &'a Dim,
}

impl Matrices<'_> {
    fn of(&mut self, x: Value, rows: &Dim, columns: &Dim) -> Value {
        let shape = [rows, self.groups, columns].into_iter().cloned().collect();
        let x = self.b.apply(Op::Reshape(shape), &[x]);
        self.b.move_axis(x, 1, 0)
    }

    fn multiply(&mut self, factors: [Value; 2], shape: Shape) -> Value {
        let products = self.b.apply(Op::Matmul, &factors);
        let products = self.b.move_axis(products, 0, 1);
        self.b.apply(Op::Reshape(shape), &[products])
    }
}

/// A spatial axis of patches, which are `[N, .., G, entries, C]`.
struct Axis {
    slide: Slide,
    index: usize,
    len: Dim,
    size: usize,
    places: Dim,
}

impl Axis {
    /// A length that holds the padded input and every window.
    fn padded(&self) -> Dim {
        let reach = self.slide.reach(&self.places, &Dim::from(self.size));
        (&self.len + &Dim::from(self.slide.padding)).maximum(&reach)
    }

    /// Joins what each entry of the window sees along this axis.
    fn unfold(&self, b: &mut Builder, x: Value) -> Value {
        let (axis, Slide { stride, dilation, padding }) = (self.index, self.slide);
        let x = from(b, Op::Pad { axis, len: self.padded(), step: 1 }, x, padding);
        let slice = Op::Slice { axis, len: self.places.clone(), step: stride as i64 };
        let taps: Vec<_> =
            (0..self.size).map(|k| from(b, slice.clone(), x, k * dilation)).collect();
        b.apply(Op::Concat(b.ty(x).rank() - 2), &taps)
    }

    /// The transpose of [`Self::unfold`].
    fn fold(&self, b: &mut Builder, x: Value) -> Value {
        let (axis, Slide { stride, dilation, padding }) = (self.index, self.slide);
        let entries = b.ty(x).rank() - 2;
        let each = b.ty(x).shape[entries].fixed().expect("windows have fixed sizes") / self.size;
        let spread = |k: usize| {
            let tap = from(b, Op::Slice { axis: entries, len: each.into(), step: 1 }, x, k * each);
            from(b, Op::Pad { axis, len: self.padded(), step: stride as i64 }, tap, k * dilation)
        };
        let taps: Vec<_> = (0..self.size).map(spread).collect();
        let sum = taps.into_iter().reduce(|x, y| b.binary(Binary::Add, x, y));
        let inside = Op::Slice { axis, len: self.len.clone(), step: 1 };
        from(b, inside, sum.expect("the window is not empty"), padding)
    }
}

/// Applies a slice or a pad.
fn from(b: &mut Builder, op: Op, x: Value, start: usize) -> Value {
    let start = b.apply(Op::Const((start as i64).into()), &[]);
    b.apply(op, &[x, start])
}
