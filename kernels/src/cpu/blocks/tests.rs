//! Blocks of a few rows, forced on small graphs, against the interpreter.

use std::cell::Cell;

use jounce_ir::{Axes, Binary, Builder, DType, Graph, Op, Reduction, Scalar, Shape};
use jounce_ir::{Tensor, Type, Unary, Value, random};

use super::schedule_with;
use super::size::{Demand, Machine, Size};
use crate::cpu::routines::Routine;
use crate::fusion::fuse;
use crate::{Buffer, Device, Program};

type Sizer = fn(&Demand) -> Option<Size>;

thread_local! {
    /// Stands in for the cost model on this thread.
    pub static FORCED: Cell<Option<Sizer>> = const { Cell::new(None) };
}

fn sized<const PARTS: usize, const BLOCK: usize>(&Demand { units, .. }: &Demand) -> Option<Size> {
    let share = units.div_ceil(PARTS);
    Some(Size { units, parts: units.div_ceil(share), share, block: BLOCK.min(share) })
}

const SIZERS: [Sizer; 3] = [sized::<1, 1>, sized::<2, 2>, sized::<3, 5>];

fn buffers(tensors: &[Tensor]) -> Vec<Buffer> {
    tensors.iter().map(|tensor| Buffer::from_bytes(tensor.bytes()).unwrap()).collect()
}

/// Runs a graph plainly and with its state updated in place. Returns the dump of its steps.
fn check(graph: &Graph, inputs: &[Tensor], sizer: Sizer) -> String {
    FORCED.set(Some(sizer));
    let program = Program::compile(graph, Device::CPU).unwrap();
    let mut state = buffers(inputs);
    let plain = program.run(&state.iter().collect::<Vec<_>>()).unwrap().into_vec();
    let rest = state.split_off(inputs.len().min(graph.outputs().len()));
    let others = program.update(&mut state, &rest.iter().collect::<Vec<_>>()).unwrap();
    state.extend(others);

    let (expected, dump) = (random::Expected::of(graph, inputs).unwrap(), program.dump());
    for buffers in [plain, state] {
        let tensor = |(&value, buffer): (_, &Buffer)| {
            let (ty, bytes) = (graph.ty(value), buffer.bytes().unwrap().to_vec());
            Tensor::from_bytes(ty.dtype, &ty.shape.fixed().unwrap(), bytes)
        };
        let actual: Vec<_> = graph.outputs().iter().zip(&buffers).map(tensor).collect();
        if let Err(fault) = expected.check(&actual) {
            panic!("{fault}\n{}\n{}", dump.graph, dump.kernels);
        }
    }
    dump.kernels
}

fn gradient(graph: &Graph) -> Graph {
    let all = |values: &[_]| vec![true; values.len()];
    jounce_ir::vjp(graph, &all(graph.inputs()), &all(graph.outputs())).unwrap()
}

fn inputs(graph: &Graph) -> Vec<Tensor> {
    let mut rng = fastrand::Rng::with_seed(1);
    let input = |&value| {
        let (dtype, sizes) = (graph.ty(value).dtype, graph.ty(value).shape.fixed().unwrap());
        let items = (0..sizes.iter().product()).map(|_: usize| Scalar::new(rng.f64() - 0.5));
        Tensor::collect(dtype, &sizes, items)
    };
    graph.inputs().iter().map(input).collect()
}

/// Checks a graph at every size of block, and returns the number of its runs.
fn runs(graph: &Graph) -> usize {
    let counts =
        SIZERS.map(|sizer| check(graph, &inputs(graph), sizer).matches("blocks of").count());
    counts[0]
}

#[test]
fn random_graphs_agree_with_the_interpreter() {
    let blocked = (0..80).filter(|&seed| {
        let (graph, inputs) = random::graph(seed);
        check(&graph, &inputs, SIZERS[seed as usize % 3]).contains("blocks of")
    });
    assert!(blocked.count() > 2);
}

/// Products of square matrices, between views that mix up their rows but keep their shape.
fn squares(seed: u64) -> Graph {
    let (mut rng, mut b) = (fastrand::Rng::with_seed(seed), Builder::default());
    let side = [6, 9, 20][rng.usize(..3)];
    let sizes = &[side; 3][..if side == 6 { 3 } else { 2 }];
    let mut pool: Vec<_> =
        (0..3).map(|_| b.input(Type::new(DType::F64, Shape::of(sizes)))).collect();
    for _ in 0..rng.usize(3..9) {
        let picked = [pool[pool.len() - 1], pool[rng.usize(..pool.len())]];
        let mut operands = picked.map(|x| view(&mut b, &mut rng, x, sizes));
        rng.shuffle(&mut operands);
        let op = if rng.u8(..3) == 0 { Op::Binary(Binary::Add) } else { Op::Matmul };
        let result = b.apply(op, &operands);
        pool.push(if rng.bool() { b.apply(Op::Unary(Unary::Tanh), &[result]) } else { result });
    }
    let last = pool[pool.len() - 1];
    let mut outputs = [last, pool[rng.usize(..pool.len())], view(&mut b, &mut rng, last, sizes)];
    rng.shuffle(&mut outputs);
    b.finish(outputs)
}

fn view(b: &mut Builder, rng: &mut fastrand::Rng, x: Value, sizes: &[usize]) -> Value {
    let (axis, side) = (rng.usize(..sizes.len()), sizes[0]);
    let mut slice = |start: usize, len: usize, step| {
        let start = b.apply(Op::Const((start as i64).into()), &[]);
        b.apply(Op::Slice { axis, len: len.into(), step }, &[x, start])
    };
    match rng.u8(..9) {
        0 => slice(side - 1, side, -1),
        1 => {
            let by = rng.usize(1..side);
            let parts = [slice(by, side - by, 1), slice(0, by, 1)];
            b.apply(Op::Concat(axis), &parts)
        }
        2 | 3 => {
            let mut order: Vec<_> = (0..sizes.len()).collect();
            rng.shuffle(&mut order);
            b.apply(Op::Permute(order.into_iter().collect()), &[x])
        }
        4 => {
            let top = b.apply(Op::Reduce(Reduction::Max, Axes::one(axis)), &[x]);
            let axes = Axes::one(rng.usize(..sizes.len()));
            b.apply(Op::Broadcast { shape: Shape::of(sizes), axes }, &[top])
        }
        _ => x,
    }
}

#[test]
fn rows_that_are_flipped_rolled_or_transposed_stay_apart() {
    let blocked = (0..32).filter(|&seed| {
        let graph = if seed % 4 == 0 { gradient(&squares(seed)) } else { squares(seed) };
        check(&graph, &inputs(&graph), SIZERS[seed as usize % 3]).contains("blocks of")
    });
    assert!(blocked.count() > 8);
}

#[test]
fn a_network_goes_forward_and_back_in_one_run() {
    let graph = "x = input f32[103,7]
         v = input f32[7,9]
         b = input f32[9]
         w = input f32[9,5]
         p = matmul x v
         bias = broadcast b [103,9] axes=[0]
         q = add p bias
         h = tanh q
         y = matmul h w
         square = mul y y
         loss = reduce_sum square axes=[0,1]
         return loss";
    assert_eq!(runs(&gradient(&graph.parse().unwrap())), 1);
}

#[test]
fn batches_of_permuted_heads_are_rows() {
    let graph = "x = input f64[7,6,10]
         y = input f64[7,6,10]
         t = tanh x
         heads = reshape t [7,6,2,5]
         q = permute heads [0,2,1,3]
         k = permute heads [0,2,3,1]
         scores = matmul q k
         weights = exp scores
         mixed = matmul weights q
         turned = permute mixed [0,2,1,3]
         joined = reshape turned [7,6,10]
         z = mul joined y
         return z";
    assert_eq!(runs(&gradient(&graph.parse().unwrap())), 1);
}

#[test]
fn a_sum_over_rows_ends_a_run() {
    let graph = "x = input f32[41,6]
         w = input f32[6,6]
         p = matmul x w
         top = reduce_max p axes=[0]
         wide = broadcast top [41,6] axes=[0]
         q = sub p wide
         y = matmul q w
         return y";
    assert_eq!(runs(&graph.parse().unwrap()), 2);
}

#[test]
fn state_that_other_rows_read_is_not_overwritten() {
    let graph = "h = input f32[12,12]
         p = matmul h h
         next = tanh p
         return next";
    assert_eq!(runs(&graph.parse().unwrap()), 1);
}

#[test]
fn lookups_join_a_run_and_report_the_first_bad_index() {
    let graph = "table = input f32[9,6]
         w = input f32[6,5]
         tokens = input i64[37]
         labels = input i64[37,1]
         x = gather table tokens batch=0
         logits = matmul x w
         squashed = tanh logits
         picked = gather squashed labels batch=1
         square = mul picked picked
         loss = reduce_sum square axes=[0,1]
         return loss";
    let graph: Graph = graph.parse().unwrap();
    let graph = jounce_ir::vjp(&graph, &[false, true, false, false], &[true]).unwrap();
    let mut inputs = inputs(&graph);
    let indices = |sizes: &[usize], index: fn(i64) -> i64| {
        Tensor::collect(DType::I64, sizes, (0..37).map(|i| Scalar::new(index(i))))
    };
    (inputs[2], inputs[3]) = (indices(&[37], |i| i * i % 18 - 9), indices(&[37, 1], |i| i % 5));
    for sizer in SIZERS {
        let dump = check(&graph, &inputs, sizer);
        assert!(dump.contains("  step 0: gather") && dump.contains(": scatter"), "{dump}");
        assert_eq!(dump.matches("blocks of").count(), 1, "{dump}");
    }

    inputs[3] = indices(&[37, 1], |i| if i < 17 { 0 } else { i });
    let (program, inputs) = (Program::compile(&graph, Device::CPU).unwrap(), buffers(&inputs));
    let fault = program.run(&inputs.iter().collect::<Vec<_>>()).err().unwrap().to_string();
    assert!(fault.contains("17"), "{fault}");
}

#[test]
fn weights_that_do_not_fit_the_cache_together_part_runs() {
    let graph = "x = input f32[64,64]
         v = input f32[64,64]
         w = input f32[64,64]
         p = matmul x v
         h = tanh p
         q = matmul h w
         y = tanh q
         return y";
    let plan = fuse(&graph.parse().unwrap(), Routine::accepts);
    let lengths = |cache| {
        let items = schedule_with(&plan, Machine { threads: 1, cache }, SIZERS[0]);
        items.iter().map(|item| item.steps().len()).collect::<Vec<_>>()
    };
    assert_eq!([64 << 10, 32 << 10, 16 << 10].map(lengths), [&[4][..], &[2, 2], &[1; 4]]);
}

#[test]
fn the_model_fills_the_cache_and_keeps_threads_busy() {
    let size = |threads, units, fixed_bytes| {
        let demand = Demand {
            units,
            steps: 50,
            cycles: 4000 * units,
            fixed_bytes,
            unit_bytes: 4096,
            product_rows: Some(1),
        };
        Machine { threads, cache: 1 << 20 }.size(&demand).map(|size| (size.parts, size.block))
    };
    assert_eq!(size(2, 2048, 200 << 10), Some((2, 96)));
    assert_eq!(size(64, 2048, 200 << 10), Some((64, 32)));
    assert_eq!(size(64, 256, 200 << 10), None, "too few rows for each thread");
    assert_eq!(size(1, 64, 200 << 10), None, "one block");
}
