//! Random nests of loops, branches and checkpoints. They compute on integers, which are exact, and
//! hand values on, swap and repeat them so often that every way to share memory is tried.

use std::sync::Arc;

use fastrand::Rng;
use jounce_ir::{
    Axes, Binary, Builder, Compare, Control, DType, Dim, Graph, Op, Reduction, ScatterMode, Shape,
    Type, Value,
};

/// The shape of each rank. Each is a slice of the next.
const SHAPES: [&[usize]; 3] = [&[], &[3], &[4, 3]];

pub fn graph(seed: u64) -> Graph {
    let (mut rng, ranks) = (Rng::with_seed(seed), [2, 1, 0, 2, 1]);
    let mut scope = Scope::new(&mut rng, &ranks, 0);
    scope.control();
    scope.finish(&ranks)
}

struct Scope<'a> {
    b: Builder,
    rng: &'a mut Rng,
    /// By rank.
    values: [Vec<Value>; 3],
    depth: usize,
}

impl<'a> Scope<'a> {
    fn new(rng: &'a mut Rng, inputs: &[usize], depth: usize) -> Self {
        let mut scope = Self { b: Builder::default(), rng, values: Default::default(), depth };
        for &rank in inputs {
            let input = scope.b.input(Type::new(DType::I64, Shape::of(SHAPES[rank])));
            scope.values[rank].push(input);
        }
        scope
    }

    fn finish(mut self, outputs: &[usize]) -> Graph {
        let outputs = self.outputs(outputs);
        self.b.finish(outputs)
    }

    fn outputs(&mut self, ranks: &[usize]) -> Vec<Value> {
        for _ in 0..self.rng.usize(..7) {
            if self.depth < 3 && self.rng.u8(..6) == 0 { self.control() } else { self.op() }
        }
        self.pick_all(ranks)
    }

    fn pick(&mut self, rank: usize) -> Value {
        let values = &self.values[rank];
        match self.rng.u8(..12) {
            1..6 if let Some(&last) = values.last() => last,
            6.. if let Some(&any) = self.rng.choice(values) => any,
            _ => self.b.full(self.rng.i64(0..3).into(), &Shape::of(SHAPES[rank])),
        }
    }

    fn pick_all(&mut self, ranks: &[usize]) -> Vec<Value> {
        ranks.iter().map(|&rank| self.pick(rank)).collect()
    }

    fn ranks(&mut self, count: std::ops::Range<usize>, below: usize) -> Vec<usize> {
        (0..self.rng.usize(count)).map(|_| self.rng.usize(..below)).collect()
    }

    fn by(&mut self, op: Binary, x: Value, number: i64) -> Value {
        let number = self.b.apply(Op::Const(number.into()), &[]);
        self.b.binary(op, x, number)
    }

    /// A scalar below `len`.
    fn index(&mut self, len: usize) -> Value {
        let scalar = self.pick(0);
        self.by(Binary::Mod, scalar, len as i64)
    }

    fn op(&mut self) {
        let rank = self.rng.usize(1..3);
        let (x, slice, len) = (self.pick(rank), self.pick(rank - 1), SHAPES[rank][0]);
        let (op, operands) = match self.rng.u8(..9) {
            0 => (Op::Reduce(Reduction::Sum, Axes::one(0)), vec![x]),
            1 => {
                (Op::Broadcast { shape: Shape::of(SHAPES[rank]), axes: Axes::one(0) }, vec![slice])
            }
            2 => (Op::Gather { batch: 0 }, vec![x, self.index(len)]),
            3 => {
                (Op::Scatter { batch: 0, mode: ScatterMode::Add }, vec![x, self.index(len), slice])
            }
            4 => {
                (Op::Scatter { batch: 0, mode: ScatterMode::Set }, vec![x, self.index(len), slice])
            }
            5 => {
                let last = self.b.apply(Op::Const((len as i64 - 1).into()), &[]);
                (Op::Slice { axis: 0, len: len.into(), step: -1 }, vec![x, last])
            }
            6 => (Op::Binary(Binary::Sub), vec![slice, self.pick(rank - 1)]),
            _ => (Op::Binary(Binary::Add), vec![x, self.pick(rank)]),
        };
        self.push(op, &operands);
    }

    fn push(&mut self, op: impl Into<Op>, operands: &[Value]) {
        for mut value in self.b.try_apply(op.into(), operands).unwrap() {
            if !SHAPES.contains(&&self.b.ty(value).shape.fixed().unwrap()[..]) {
                value = self.b.apply(Op::Reduce(Reduction::Sum, Axes::one(0)), &[value]);
            }
            self.values[self.b.ty(value).rank()].push(value);
        }
    }

    fn region(&mut self, inputs: &[usize], outputs: &[usize]) -> Arc<Graph> {
        Scope::new(self.rng, inputs, self.depth + 1).finish(outputs).into()
    }

    fn control(&mut self) {
        let (fixed, own) = (self.ranks(0..3, 3), self.ranks(1..5, 3));
        let inputs = [&fixed[..], &own].concat();
        let mut operands = self.pick_all(&inputs);
        let op = match self.rng.u8(..7) {
            0 => Control::Checkpoint(self.region(&inputs, &own)),
            1 | 2 => {
                let bit = self.index(2);
                operands.insert(0, self.b.apply(Op::Cast(DType::Bool), &[bit]));
                Control::Cond([(); 2].map(|()| self.region(&inputs, &own)))
            }
            3 => {
                operands.push(self.index(4));
                self.countdown(&inputs, &own)
            }
            _ => {
                let len = self.rng.choice([0, 1, 3, 3, 4, 4]).unwrap();
                let whole = SHAPES.iter().position(|shape| shape.first() == Some(&len));
                let xs: Vec<_> = whole.into_iter().cycle().take(self.rng.usize(..3)).collect();
                operands.extend(self.pick_all(&xs));
                let inputs: Vec<_> = inputs.into_iter().chain(xs.iter().map(|x| x - 1)).collect();
                let outputs = [own.clone(), self.ranks(0..3, 2)].concat();
                let (body, len) = (self.region(&inputs, &outputs), Dim::from(len));
                let reverse = self.rng.bool();
                Control::Scan { body, fixed: fixed.len(), carries: own.len(), len, reverse }
            }
        };
        self.push(op, &operands);
    }

    /// A while loop with one more carry, which counts down to zero.
    fn countdown(&mut self, inputs: &[usize], carries: &[usize]) -> Control {
        let inputs = [inputs, &[0]].concat();
        let mut test = Scope::new(self.rng, &inputs, 0).b;
        let operands = [test.apply(Op::Const(0i64.into()), &[]), test.inputs()[inputs.len() - 1]];
        let goes_on = test.apply(Op::Compare(Compare::Lt), &operands);

        let mut body = Scope::new(self.rng, &inputs, self.depth + 1);
        let mut outputs = body.outputs(carries);
        outputs.push(body.by(Binary::Sub, body.b.inputs()[inputs.len() - 1], 1));
        Control::While { test: test.finish([goes_on]).into(), body: body.b.finish(outputs).into() }
    }
}
