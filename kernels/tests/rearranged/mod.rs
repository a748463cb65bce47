//! Graphs that fusion unrolls, reorients or cuts into pieces. They work on whole numbers, so every
//! result is exact in any order.

use fastrand::Rng;
use jounce_ir::{Axes, Binary, Builder, DType, Graph, Op, Reduction, Scalar, Shape, Tensor, Value};

use crate::{check, check_text, for_seeds};

const SIZES: [[usize; 3]; 8] = [
    [1, 130, 131],
    [5, 19, 173],
    [470, 3, 3],
    [110, 7, 6],
    [9, 13, 13],
    [3, 40, 17],
    [830, 1, 5],
    [6, 700, 1],
];

struct Draw {
    rng: Rng,
    b: Builder,
    sizes: [usize; 3],
}

impl Draw {
    fn slice(&mut self, x: Value, axis: usize, start: usize, len: usize) -> Value {
        let start = self.b.apply(Op::Const((start as i64).into()), &[]);
        self.b.apply(Op::Slice { axis, len: len.into(), step: 1 }, &[x, start])
    }

    fn roll(&mut self, x: Value, axis: usize) -> Value {
        let len = self.sizes[axis];
        let by = [1, len - 1, len / 2][self.rng.usize(..3)];
        let parts =
            [self.slice(x, axis, by % len, len - by % len), self.slice(x, axis, 0, by % len)];
        self.b.apply(Op::Concat(axis), &parts)
    }

    /// Pads two axes, and takes a window of the old shape.
    fn shift(&mut self, x: Value, axis: usize) -> Value {
        let (axes, one) = ([axis, (axis + 1) % 3], self.b.apply(Op::Const(1i64.into()), &[]));
        let pad = |axis: usize| Op::Pad { axis, len: (self.sizes[axis] + 2).into(), step: 1 };
        let padded = axes.map(pad).into_iter().fold(x, |x, pad| self.b.apply(pad, &[x, one]));
        axes.into_iter().fold(padded, |x, axis| {
            let start = self.rng.usize(..3);
            self.slice(x, axis, start, self.sizes[axis])
        })
    }

    fn reduce(&mut self, x: Value) -> (Value, Axes) {
        let bits = self.rng.u8(1..8);
        let axes = (0..3).filter(|axis| bits >> axis & 1 == 1).collect();
        let op = if self.rng.bool() { Reduction::Sum } else { Reduction::Max };
        (self.b.apply(Op::Reduce(op, axes), &[x]), axes)
    }

    fn change(&mut self, x: Value, joins: bool) -> Value {
        let axis = self.rng.usize(..3);
        match self.rng.u8(..3) {
            0 if joins => self.roll(x, axis),
            1 if joins => self.shift(x, axis),
            0 => {
                let (reduced, axes) = self.reduce(x);
                self.b.apply(Op::Broadcast { shape: Shape::of(&self.sizes), axes }, &[reduced])
            }
            _ => x,
        }
    }
}

fn graph(seed: u64) -> (Graph, Vec<Tensor>) {
    let mut rng = Rng::with_seed(seed);
    let sizes = SIZES[seed as usize % SIZES.len()];
    let joins = sizes[2] > 100 || rng.u8(..4) == 0;
    let dtype = [DType::I16, DType::I32, DType::I64][rng.usize(..3)];
    let order = [[0, 1, 2], [0, 1, 2], [1, 2, 0], [2, 1, 0]][rng.usize(..4)];
    let mut stored = sizes;
    order.iter().zip(sizes).for_each(|(&axis, size)| stored[axis] = size);
    let items = (0..sizes.iter().product()).map(|_: usize| Scalar::new(rng.i16(..)));
    let input = Tensor::collect(dtype, &stored, items);

    let mut draw = Draw { rng, b: Builder::default(), sizes };
    let x = draw.b.input(input.ty());
    let mut pool = vec![draw.b.apply(Op::Permute(order.into_iter().collect()), &[x])];
    for _ in 0..draw.rng.usize(1..5) {
        let x = pool[draw.rng.usize(..pool.len())];
        let (x, op) = (draw.change(x, joins), [Binary::Add, Binary::Mul][draw.rng.usize(..2)]);
        pool.push(draw.b.binary(op, pool[pool.len() - 1], x));
    }
    let last = pool[pool.len() - 1];
    let output = if draw.rng.bool() { last } else { draw.reduce(last).0 };
    (draw.b.finish([output]), vec![input])
}

#[test]
fn rearranged_graphs_agree_with_the_interpreter() {
    for_seeds(64, |seed, ways| {
        let (graph, inputs) = graph(seed);
        check(&graph, &inputs, ways, &format!("seed {seed}"));
    });
}

#[test]
fn tiny_products_are_written_out() {
    for (left, right) in [("470,3,2", "470,2,3"), ("1,1400,4", "1,4,3")] {
        check_text(&format!(
            "a = input f32[{left}]
             b = input f32[{right}]
             product = matmul a b
             return product"
        ));
    }
}

#[test]
fn a_long_body_keeps_its_results_when_reordered() {
    check_text(
        "x = input f32[90,6]
         c = input f32[8,6]
         points = broadcast x [90,8,6] axes=[1]
         centres = broadcast c [90,8,6] axes=[0]
         gap = sub points centres
         square = mul gap gap
         distance = reduce_sum square axes=[2]
         fourth = mul distance distance
         total = reduce_sum fourth axes=[1]
         return total",
    );
}

#[test]
fn a_running_sum_drops_only_its_unused_factor() {
    for (start, reverse) in [(1, false), (0, true), (0, false), (1, true)] {
        check_text(&format!(
            "b = input f32[11,9]
             one = const 1.0:f32
             ones = broadcast one [11,8] axes=[0,1]
             start = const {start}:i64
             a = pad ones start axis=1 len=9 step=1
             y = recurrence a b axis=1 reverse={reverse}
             return y"
        ));
    }
}
