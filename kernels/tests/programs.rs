//! Compiled programs against the interpreter: on the GPU that `JOUNCE_DEVICE` names, or else on
//! every generator that this CPU runs.

mod control;
mod large;
mod numerics;
mod products;
mod rearranged;
mod routines;
mod sparse;
mod stages;

use std::panic::{AssertUnwindSafe, catch_unwind};

use jounce_ir::{Binary, DType, Graph, Result, Scalar, Tensor, Unary, random};
use jounce_kernels::{Buffer, Device, Generator, Program};

fn generators() -> Vec<Generator> {
    let (usable, lacking): (Vec<_>, Vec<_>) = Generator::ALL.iter().partition(|g| g.available());
    lacking.iter().for_each(|generator| eprintln!("skipped: this CPU cannot run {generator:?}"));
    usable
}

fn device() -> Device {
    Device::chosen().unwrap()
}

/// A way to compile.
#[derive(Clone, Copy, Debug)]
enum Way {
    Cpu(Generator),
    Gpu(Device),
}

fn ways() -> Vec<Way> {
    match device() {
        Device::CPU => generators().into_iter().map(Way::Cpu).collect(),
        gpu => vec![Way::Gpu(gpu)],
    }
}

impl Way {
    fn compile(self, graph: &Graph) -> Result<Program> {
        match self {
            Self::Cpu(generator) => Program::compile_with(graph, generator),
            Self::Gpu(device) => Program::compile(graph, device),
        }
    }
}

fn buffers(tensors: &[Tensor]) -> Vec<Buffer> {
    let buffer = |tensor: &Tensor| Buffer::from_bytes(tensor.bytes())?.to(device());
    tensors.iter().map(|tensor| buffer(tensor).unwrap()).collect()
}

fn tensors(graph: &Graph, outputs: &[Buffer]) -> Vec<Tensor> {
    let tensor = |(&value, buffer): (_, &Buffer)| {
        let ty = graph.ty(value);
        Tensor::from_bytes(ty.dtype, &ty.shape.fixed().unwrap(), buffer.bytes().unwrap().to_vec())
    };
    graph.outputs().iter().zip(outputs).map(tensor).collect()
}

/// Runs a graph plainly and with its state updated in place.
fn check(graph: &Graph, inputs: &[Tensor], ways: &[Way], name: &str) {
    // WGSL lets a driver flush subnormal numbers.
    let flushes = device().to_string().starts_with("wgpu");
    let expect = if flushes { random::Expected::flushing } else { random::Expected::of };
    let expected = expect(graph, inputs).unwrap();
    for way in ways {
        let program = way.compile(graph).unwrap_or_else(|error| panic!("{name}: {error}"));
        let mut state = buffers(inputs);
        let plain = program.run(&state.iter().collect::<Vec<_>>()).unwrap().into_vec();
        let plain = tensors(graph, &plain);
        let rest = state.split_off(inputs.len().min(graph.outputs().len()));
        let others = program.update(&mut state, &rest.iter().collect::<Vec<_>>()).unwrap();
        state.extend(others);
        for (how, actual) in [("run", plain), ("update", tensors(graph, &state))] {
            if let Err(fault) = expected.check(&actual) {
                let dump = program.dump();
                panic!("{name}, {how} by {way:?}: {fault}\n{}\n{}", dump.graph, dump.kernels);
            }
        }
    }
}

/// Tests the first `count` seeds on two threads, or a tenth as many on a GPU, and lists all that
/// fail.
fn for_seeds(count: u64, test: impl Fn(u64, &[Way]) + Sync) {
    let count = if device() == Device::CPU { count } else { count / 10 };
    let (seeds, ways) = (random::seeds(count), ways());
    let fails = |&seed: &u64| catch_unwind(AssertUnwindSafe(|| test(seed, &ways))).is_err();
    let half = |n| seeds.clone().skip(n).step_by(2).filter(fails).collect::<Vec<_>>();
    let failed = std::thread::scope(|scope| {
        let odd = scope.spawn(|| half(1));
        [half(0), odd.join().unwrap()].concat()
    });
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

fn gradient(graph: &Graph) -> Graph {
    let all = |values: &[_]| vec![true; values.len()];
    jounce_ir::vjp(graph, &all(graph.inputs()), &all(graph.outputs())).unwrap()
}

#[test]
fn random_graphs_agree_with_the_interpreter() {
    for_seeds(1500, |seed, ways| {
        let (graph, inputs) = random::graph(seed);
        check(&graph, &inputs, ways, &format!("seed {seed}"));
    });
}

#[test]
fn random_derivatives_and_maps_agree_with_the_interpreter() {
    for_seeds(200, |seed, ways| {
        let (graph, inputs) = random::transformed_graph(seed);
        check(&graph, &inputs, ways, &format!("seed {seed}"));
    });
}

#[test]
fn large_random_graphs_agree_with_the_interpreter() {
    for_seeds(100, |seed, ways| {
        let (graph, inputs) = large::graph(seed);
        check(&graph, &inputs, ways, &format!("seed {seed}"));
    });
}

#[test]
fn wide_random_graphs_agree_with_the_interpreter() {
    for_seeds(200, |seed, ways| {
        let (graph, inputs) = large::wide_graph(seed);
        check(&graph, &inputs, ways, &format!("seed {seed}"));
    });
}

/// Random bits reach every exponent, and the numbers mixed in reach the ordinary paths.
fn any_floats(rng: &mut fastrand::Rng, dtype: DType, len: usize) -> Tensor {
    const SPECIAL: [f64; 8] = [0.0, 1.0, 0.5, 2.0, 1e-42, 1e-320, f64::INFINITY, f64::NAN];
    let draw = |_| {
        let sign = if rng.bool() { 1.0 } else { -1.0 };
        Scalar::new(match rng.u8(..8) {
            0 => sign * SPECIAL[rng.usize(..SPECIAL.len())],
            1 => sign * f64::from(rng.u8(..)),
            2..5 => sign * (rng.f64() * 20.0 - 10.0).exp2(),
            _ if dtype == DType::F32 => f32::from_bits(rng.u32(..)).into(),
            _ => f64::from_bits(rng.u64(..)),
        })
    };
    Tensor::collect(dtype, &[len], (0..len).map(draw))
}

#[test]
fn generators_agree_bit_for_bit_on_elementwise_results() {
    const LEN: usize = 50_003;
    let (mut rng, generators) = (fastrand::Rng::with_seed(1), generators());
    for dtype in [DType::F32, DType::F64] {
        let inputs = [(); 3].map(|()| any_floats(&mut rng, dtype, LEN));
        let unary = Unary::ALL.iter().filter(|op| op.accepts(dtype)).map(|op| format!("{op} a"));
        let binary = Binary::ALL.iter().filter(|op| op.accepts(dtype));
        for op in unary.chain(binary.map(|op| format!("{op} a b"))).chain(["fma a b c".into()]) {
            let head = ["a", "b", "c"].map(|x| format!("{x} = input {dtype}[{LEN}]\n")).concat();
            let graph: Graph = format!("{head}y = {op}\nreturn y").parse().unwrap();
            let [a, b, c] = &buffers(&inputs)[..] else { unreachable!() };
            let bits = |&generator: &Generator| -> Vec<_> {
                let outputs =
                    Program::compile_with(&graph, generator).unwrap().run(&[a, b, c]).unwrap();
                let y = tensors(&graph, &outputs).remove(0);
                y.iter()
                    .map(|y| y.to::<f64>())
                    .map(|y| (!y.is_nan()).then(|| y.to_bits()))
                    .collect()
            };
            let expected = bits(&generators[0]);
            for generator in &generators[1..] {
                if let Some(i) = bits(generator).iter().zip(&expected).position(|(x, y)| x != y) {
                    let args = inputs.each_ref().map(|x| x.iter().nth(i));
                    panic!("{generator:?} differs on {op} at {args:?}");
                }
            }
        }
    }
}

#[test]
fn a_short_row_computes_each_value_once_however_many_passes_it_takes() {
    let code_len = |rounds: usize, generator| {
        let round = |i| {
            format!(
                "s{i} = sin x{i}
                 m{i} = reduce_max s{i} axes=[1]
                 w{i} = broadcast m{i} [9,2] axes=[1]
                 x{} = sub s{i} w{i}\n",
                i + 1
            )
        };
        let body: String = (0..rounds).map(round).collect();
        let graph = format!("x0 = input f64[9,2]\n{body}return x{rounds}").parse().unwrap();
        Program::compile_with(&graph, generator).unwrap().dump().code.lines().count()
    };
    for generator in generators() {
        assert!(code_len(12, generator) < 6 * code_len(3, generator), "{generator:?}");
    }
}

#[test]
fn shapes_beyond_memory_are_errors() {
    const HUGE: usize = 1 << 47;
    let huge =
        format!("x = input f64[]\nwide = broadcast x [{HUGE}] axes=[0]\ni = iota len={HUGE}\n");
    let huge = format!("{huge}f = cast i dtype=f64\ny0 = add f wide\n");
    let run = |rest: String| {
        let graph: Graph = format!("{huge}{rest}").parse().unwrap();
        let program = Program::compile(&graph, device())?;
        program.run(&[&Buffer::from_slice(&[1.0f64]).unwrap()])
    };
    assert!(run("return y0".into()).is_err());

    let one_repeated = format!(
        "start = const 3:i64
         r = recurrence y0 y0 axis=0 reverse=false
         part = slice r start axis=0 len=2 step=1
         again = broadcast part [2,{}] axes=[1]
         z = neg again
         return z",
        HUGE / 2
    );
    assert!(run(one_repeated).is_err());

    let link = |i| format!("y{} = recurrence y{i} y{i} axis=0 reverse=false\n", i + 1);
    let sum =
        |i| format!("y{} = recurrence y{} y{i} axis=0 reverse=true\n", i + 20_001, i + 20_000);
    let body: String = (0..20_000).map(link).chain((0..20_000).map(sum)).collect();
    let error = run(format!("{body}return y40000")).unwrap_err();
    match device() {
        Device::CPU => assert_eq!(error.cause, "the temporaries need more than 2^60 bytes"),
        gpu => assert!(error.cause.ends_with(&format!("bytes on {gpu}")), "{error}"),
    }
}

/// Checks a graph, and its gradient, on small whole numbers, whose sums hide no dropped term.
fn check_text(text: &str) {
    let graph: Graph = text.parse().unwrap();
    let gradient = gradient(&graph);
    let mut rng = fastrand::Rng::with_seed(1);
    for graph in [graph, gradient] {
        let fill = |&input| {
            let (dtype, sizes) = (graph.ty(input).dtype, graph.ty(input).shape.fixed().unwrap());
            let items = (0..sizes.iter().product()).map(|_: usize| Scalar::new(rng.i32(-3..4)));
            Tensor::collect(dtype, &sizes, items)
        };
        let inputs: Vec<_> = graph.inputs().iter().map(fill).collect();
        check(&graph, &inputs, &ways(), text);
    }
}

/// Sizes that reach each schedule: short, unrolled, looped and blocked rows, on several threads.
const SIZES: [(usize, usize); 7] =
    [(30_001, 2), (9_000, 3), (5_003, 10), (700, 64), (301, 333), (2, 40_001), (17, 4_099)];

#[test]
fn large_rows_and_columns_reduce_in_one_kernel() {
    for (rows, cols) in SIZES {
        check_text(&format!(
            "x = input f64[{rows},{cols}]
             w = input f64[{cols}]
             wide = broadcast w [{rows},{cols}] axes=[0]
             y = mul x wide
             peak = reduce_max y axes=[1]
             peaks = broadcast peak [{rows},{cols}] axes=[1]
             gap = sub y peaks
             e = exp gap
             total = reduce_sum e axes=[1]
             totals = broadcast total [{rows},{cols}] axes=[1]
             p = div e totals
             columns = reduce_sum y axes=[0]
             all = reduce_sum gap axes=[0,1]
             return p columns all"
        ));
    }
}

#[test]
fn large_integer_reductions_are_exact() {
    for (rows, cols) in SIZES {
        check_text(&format!(
            "x = input i32[2,{rows},{cols}]
             t = permute x [0,2,1]
             a = reduce_sum x axes=[1]
             b = reduce_sum x axes=[0,2]
             c = reduce_sum t axes=[1]
             d = reduce_sum t axes=[0,1,2]
             e = reduce_sum x axes=[0,1]
             u = add t t
             return a b c d e u"
        ));
    }
}

#[test]
fn large_values_are_recomputed_across_products() {
    check_text(
        "x = input f32[300,40]
         w = input f32[40,40]
         b = input f32[40]
         bias = broadcast b [300,40] axes=[0]
         p = matmul x w
         z = add p bias
         s = mul z z
         h = sub s z
         q = matmul h w
         r = mul q s
         u = matmul r w
         v = add u h
         y = mul v z
         return y",
    );
}

#[test]
fn long_float_sums_stay_accurate_along_every_axis() {
    for (shape, axes) in [
        ("[4000000,2]", "[0]"),
        ("[4000000,5]", "[0]"),
        ("[2,4000000]", "[1]"),
        ("[4000000]", "[0]"),
    ] {
        let text = format!(
            "x = input f32[]\nwide = broadcast x {shape} axes={}\n",
            if shape.contains(',') { "[0,1]" } else { "[0]" }
        );
        let graph: Graph =
            format!("{text}y = reduce_sum wide axes={axes}\nreturn y").parse().unwrap();
        for way in ways() {
            let input = Buffer::from_slice(&[0.1f32]).unwrap();
            let outputs = way.compile(&graph).unwrap().run(&[&input]).unwrap();
            for sum in tensors(&graph, &outputs)[0].iter() {
                assert!((sum.to::<f64>() / 400_000.0 - 1.0).abs() < 1e-5, "{shape} gave {sum}");
            }
        }
    }
}

#[test]
fn state_is_overwritten_only_when_nothing_else_sees_it() {
    let graph = "w = input f32[100]\ny = add w w\nreturn y".parse().unwrap();
    let program = Program::compile(&graph, device()).unwrap();
    let mut state = [Buffer::from_slice(&[1.0f32; 100]).unwrap()];
    state[0] = state[0].to(device()).unwrap();
    let place = state[0].bytes().unwrap().as_ptr();
    program.update(&mut state, &[]).unwrap();
    // Bytes that come from a GPU are a copy, whose address says nothing.
    assert!(state[0].bytes().unwrap().as_ptr() == place || device() != Device::CPU);

    let kept = state[0].clone();
    program.update(&mut state, &[]).unwrap();
    let [kept, new] = [&kept, &state[0]]
        .map(|b| Tensor::from_bytes(DType::F32, &[100], b.bytes().unwrap().into()));
    assert_eq!(
        (kept, new),
        (Tensor::new(&[100], &[2.0f32; 100]), Tensor::new(&[100], &[4.0f32; 100]))
    );
}

#[test]
fn a_fault_leaves_the_state_whole() {
    let graph =
        "w = input f32[3]\ni = input i64[1]\ny = add w w\nz = gather y i batch=0\nreturn y z";
    let program = Program::compile(&graph.parse().unwrap(), device()).unwrap();
    let mut state = buffers(&[Tensor::new(&[3], &[1.0f32, 2.0, 3.0])]);
    let error = program.update(&mut state, &[&Buffer::from_slice(&[3i64]).unwrap()]).unwrap_err();
    assert!(error.to_string().contains("index 3"), "{error}");
    assert_eq!(state[0].bytes().unwrap(), Tensor::new(&[3], &[1.0f32, 2.0, 3.0]).bytes());
}

#[test]
fn inputs_of_the_wrong_size_are_refused() {
    let graph = "x = input f32[3]\ny = neg x\nreturn y".parse().unwrap();
    let program = Program::compile(&graph, device()).unwrap();
    let error = program.run(&[&Buffer::from_slice(&[1.0f32]).unwrap()]).unwrap_err();
    assert_eq!(error.to_string(), "run: expected inputs of [12] bytes, not [4]");
}

#[test]
fn transposed_inputs_are_staged_in_blocks_of_rows() {
    for dtype in ["i32", "f64"] {
        for (rows, cols) in [(8, 600), (37, 131), (301, 333), (70, 4_099)] {
            check_text(&format!(
                "x = input {dtype}[{cols},3,{rows}]
                 y = input {dtype}[{rows},3,{cols}]
                 t = permute x [2,1,0]
                 product = mul t y
                 rows = reduce_sum product axes=[2]
                 columns = reduce_sum product axes=[0,1]
                 return product rows columns"
            ));
        }
    }
}
