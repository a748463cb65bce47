//! Loops on every generator against the interpreter.

use std::cell::LazyCell;
use std::fmt::Write;
use std::sync::Arc;

use jounce_ir::random::{self, Expected};
use jounce_ir::{
    Builder, Control, DType, Dim, Graph, Kind, Op, Scalar, Tensor, interpret, simplify,
    split_complex,
};
use region::Protection;

use super::Loop;
use crate::Generator;
use crate::cpu::launch::Address;
use crate::cpu::region::Addresses;

const SEEDS: u64 = 120;

fn generators() -> impl Iterator<Item = Generator> {
    Generator::ALL.into_iter().filter(|generator| generator.available())
}

/// The loop that ends a graph whose inputs are its operands.
fn loop_of(graph: &Graph) -> &Control {
    match &graph.nodes().last().unwrap().op {
        Op::Control(op) => op,
        op => panic!("{} is not a loop", op.name()),
    }
}

/// The results of the loop in a graph, unless it is refused. It runs twice, with each array
/// against a page that may not be touched: first before it, and then after it with the carries in
/// place.
fn run(graph: &Graph, inputs: &[Tensor], generator: Generator) -> Option<Vec<Tensor>> {
    let code = Loop::new(loop_of(graph), generator).unwrap()?;
    let blank = |&value| {
        let (dtype, sizes) = (graph.ty(value).dtype, graph.ty(value).shape.fixed().unwrap());
        Tensor::from_bytes(dtype, &sizes, vec![1; sizes.iter().product::<usize>() * dtype.size()])
    };
    let arrays: Vec<_> = inputs.iter().cloned().chain(graph.outputs().iter().map(blank)).collect();
    let longest = arrays.iter().map(|x| x.bytes().len()).max().unwrap_or(0);
    let room = (longest + 1).next_multiple_of(region::page::size());
    let mut memory = region::alloc((2 * arrays.len() + 1) * room, Protection::NONE).unwrap();
    let list: Vec<_> = (0..arrays.len()).map(|base| Address { base, offset: 0 }).collect();
    let mut workspace = vec![0usize; code.workspace() / size_of::<usize>()];
    // SAFETY: each array is copied into a room of its own in the allocation, and is read back from
    // there or from the room of a carry, which has its size.
    let [apart, in_place] = [false, true].map(|second| unsafe {
        let place = |(i, array): (usize, &Tensor)| {
            let (start, bytes) = (memory.as_mut_ptr::<u8>().add((2 * i + 1) * room), array.bytes());
            region::protect(start, room, Protection::READ_WRITE).unwrap();
            let start = start.add(if second { room - bytes.len() } else { 0 });
            start.copy_from(bytes.as_ptr(), bytes.len());
            start as usize
        };
        let mut bases: Vec<_> = arrays.iter().enumerate().map(place).collect();
        if second {
            bases.copy_within(loop_of(graph).carries(inputs.len()), inputs.len());
        }
        let (x, y) = list.split_at(inputs.len());
        let [x, y] = [x, y].map(|list| Addresses { list, bases: &bases });
        code.run(x, y, workspace.as_mut_ptr() as usize);
        let read = |(array, &start): (&Tensor, &usize)| {
            let bytes = std::slice::from_raw_parts(start as *const u8, array.bytes().len());
            Tensor::from_bytes(array.dtype(), array.sizes(), bytes.to_vec())
        };
        arrays.iter().zip(&bases).map(read).collect::<Vec<_>>()
    });
    let expected = inputs.iter().chain(&in_place[inputs.len()..]);
    assert!(apart.iter().map(Tensor::bytes).eq(expected.map(Tensor::bytes)), "{graph}");
    Some(apart[inputs.len()..].to_vec())
}

/// A graph that scans `body` over inputs of the given types, with these counts and direction.
fn scan(body: &str, fixed: usize, carries: usize, len: usize, reverse: bool) -> Graph {
    let body: Graph = body.replace(';', "\n").parse().unwrap();
    let (body, len) = (Arc::new(body), Dim::int(len as i64));
    around(Control::Scan { body, fixed, carries, len, reverse })
}

fn while_loop(inputs: &str, test: &str, body: &str) -> Graph {
    let [test, body] = [test, body]
        .map(|rest| Arc::new(format!("{inputs};{rest}").replace(';', "\n").parse().unwrap()));
    around(Control::While { test, body })
}

/// The graph of just a loop.
fn around(op: Control) -> Graph {
    let mut b = Builder::default();
    let inputs = match &op {
        Control::Scan { body, fixed, carries, len, .. } => {
            let input = |(i, &value)| {
                let mut ty = body.ty(value).clone();
                if i >= fixed + carries {
                    ty.shape = [len].into_iter().chain(ty.shape.iter()).cloned().collect();
                }
                b.input(ty)
            };
            body.inputs().iter().enumerate().map(input).collect()
        }
        Control::While { body, .. } => b.inputs_like(body),
        _ => unreachable!(),
    };
    let results = b.try_apply(op.into(), &inputs).unwrap();
    b.finish(results)
}

/// Floats from 0.1 to 0.6, and small integers.
fn inputs(graph: &Graph) -> Vec<Tensor> {
    let mut rng = fastrand::Rng::with_seed(1);
    let input = |&value| {
        let (dtype, sizes) = (graph.ty(value).dtype, graph.ty(value).shape.fixed().unwrap());
        let mut real = || match dtype.kind() {
            Kind::Bool => Scalar::new(rng.bool()),
            Kind::Int => Scalar::of(dtype, rng.u8(..9).into()),
            _ => Scalar::of(dtype.real(), 0.1 + rng.f64() / 2.0),
        };
        let element =
            |_| if dtype.is_complex() { Scalar::from_parts([real(), real()]) } else { real() };
        Tensor::collect(dtype, &sizes, (0..sizes.iter().product()).map(element))
    };
    graph.inputs().iter().map(input).collect()
}

/// Checks a loop to a relative tolerance, or bit for bit if that is zero.
fn check(graph: &Graph, tolerance: f64) {
    let inputs = inputs(graph);
    let expected = interpret(graph, &inputs).unwrap();
    for generator in generators() {
        let results = run(graph, &inputs, generator).expect("the loop is small");
        for (actual, expected) in results.iter().zip(&expected) {
            if tolerance == 0.0 {
                assert_eq!(actual.bytes(), expected.bytes(), "{generator:?}\n{graph}");
                continue;
            }
            for (a, e) in actual.iter().zip(expected.iter()) {
                let (a, e) = (a.to::<f64>(), e.to::<f64>());
                assert!(
                    (a - e).abs() <= tolerance * e.abs().max(1.0),
                    "{generator:?}: {a}, not {e}\n{graph}"
                );
            }
        }
    }
}

/// A random graph as a body: its inputs are fixed, carried or sliced, and its outputs are stacked.
#[test]
fn random_bodies_agree_with_the_interpreter() {
    let mut taken = 0;
    for seed in 0..SEEDS {
        let (graph, given) = random::graph(seed);
        let simple = simplify(&graph);
        let simple = split_complex(&simple).unwrap_or(simple);
        let mut rng = fastrand::Rng::with_seed(seed);
        let (fixed, len) = (rng.usize(..=given.len()), rng.usize(1..4));
        let carries = rng.usize(..=given.len() - fixed);
        let mut b = Builder::default();
        let x = b.inputs_like(&simple);
        let ys = b.inline(&simple, &x).unwrap();
        let body = Arc::new(b.finish(x[fixed..][..carries].iter().copied().chain(ys)));
        let op =
            Control::Scan { body, fixed, carries, len: Dim::int(len as i64), reverse: rng.bool() };
        let mut inputs = given.clone();
        for x in &mut inputs[fixed + carries..] {
            *x =
                Tensor::from_bytes(x.dtype(), &[&[len], x.sizes()].concat(), x.bytes().repeat(len));
        }
        let (scan, expected) =
            (around(op), LazyCell::new(|| Expected::of(&graph, &given).unwrap()));
        for generator in generators() {
            let Some(results) = run(&scan, &inputs, generator) else { continue };
            taken += 1;
            for step in 0..len {
                let slice = |y: &Tensor| {
                    let size = y.bytes().len() / len;
                    Tensor::from_bytes(
                        y.dtype(),
                        &y.sizes()[1..],
                        y.bytes()[step * size..][..size].to_vec(),
                    )
                };
                let ys: Vec<_> = results[carries..].iter().map(slice).collect();
                assert_eq!(expected.check(&ys), Ok(()), "seed {seed}, {generator:?}\n{simple}");
            }
        }
    }
    assert!(taken >= SEEDS as usize / 8 * generators().count(), "only {taken} loops were compiled");
}

#[test]
fn state_moves_between_lanes_and_slices_line_up() {
    use DType::*;
    for (dtype, n) in
        [(F32, 3), (F32, 19), (F64, 9), (F16, 7), (BF16, 16), (I8, 33), (U64, 5), (Bool, 6)]
    {
        let (op, rest) = (if dtype == Bool { "xor" } else { "sub" }, n - 1);
        let body = format!(
            "s = input {dtype}[{n}]; t = input {dtype}[{n}]; x = input {dtype}[{n}]
             zero = const 0:i64; one = const 1:i64; last = const {rest}:i64
             head = slice s zero axis=0 len=1 step=1; tail = slice s one axis=0 len={rest} step=1
             turned = concat tail head axis=0; back = slice x last axis=0 len={n} step=-1
             next = {op} turned back; return t next tail x"
        );
        for (len, reverse) in [(0, false), (0, true), (1, true), (5, false), (5, true)] {
            check(&scan(&body, 0, 2, len, reverse), 0.0);
        }
    }
}

#[test]
fn sums_and_views_take_any_axis() {
    let cases = [
        ("i32", [2, 3, 5, 3], 0.0),
        ("u8", [1, 1, 19, 1], 0.0),
        ("i64", [2, 2, 0, 3], 0.0),
        ("f32", [1, 3, 7, 6], 1e-5),
        ("f32", [1, 1, 37, 2], 1e-5),
        ("f64", [3, 2, 3, 1], 1e-13),
        ("bf16", [1, 2, 9, 2], 8e-3),
    ];
    for (dtype, [b, m, k, n], tolerance) in cases {
        let body = format!(
            "w = input {dtype}[{b},{k},{n}]; s = input {dtype}[{b},{m},{k}]; x = input {dtype}[{k},{b},{m}]
             t = permute x [1,2,0]; p = matmul s w; q = matmul t w
             r = reduce_sum s axes=[2]; u = reduce_prod t axes=[0,2]; v = reduce_min p axes=[1]
             c = recurrence s t axis=2 reverse=true; d = recurrence t s axis=1 reverse=false
             six = const 6:i64; e = pad p six axis=1 len=8 step=-2; f = concat p s q axis=2
             g = broadcast r [{b},2,{m}] axes=[1]; i = iota len={k}; j = cast i dtype={dtype}
             return t p q r u v c d e f g j"
        );
        check(&scan(&body, 1, 1, 2, false), tolerance);
    }
}

/// RK4 steps of the slope whose nodes give `k$` from `s$`.
fn rk4(dtype: &str, n: usize, inputs: &str, slope: &str) -> String {
    let mut body = format!(
        "{inputs} s0 = input {dtype}[{n}]; c = const 0.005:{dtype}; h = broadcast c [{n}] axes=[0];"
    );
    for i in 0..4 {
        body += &slope.replace('$', &i.to_string());
        write!(body, "; d{i} = mul h k{i}; s{} = add s0 d{i};", i + 1).unwrap();
    }
    body + "u = add d0 d1; v = add d2 d3; w = add u v; next = add s0 w; return next s0"
}

fn pendulums(steps: usize) -> Graph {
    let inputs = "p = input f32[8]; q = input f32[8]; i = const 0:i64; j = const 8:i64;";
    let slope = "x$ = slice s$ i axis=0 len=8 step=1; v$ = slice s$ j axis=0 len=8 step=1
        a$ = sin x$; b$ = mul p a$; c$ = sub q b$; e$ = mul q v$; f$ = sub c$ e$; k$ = concat v$ f$ axis=0";
    scan(&rk4("f32", 16, inputs, slope), 2, 1, steps, false)
}

fn lorenz(steps: usize) -> Graph {
    let inputs =
        "p = input f64[1]; q = input f64[1]; i = const 0:i64; j = const 1:i64; l = const 2:i64;";
    let slope = "x$ = slice s$ i axis=0 len=1 step=1; y$ = slice s$ j axis=0 len=1 step=1
        z$ = slice s$ l axis=0 len=1 step=1; a$ = sub y$ x$; dx$ = mul p a$
        b$ = sub q z$; c$ = mul x$ b$; dy$ = sub c$ y$; e$ = mul x$ y$; dz$ = sub e$ z$
        k$ = concat dx$ dy$ dz$ axis=0";
    scan(&rk4("f64", 3, inputs, slope), 2, 1, steps, false)
}

fn rnn(n: usize, steps: usize) -> Graph {
    let body = format!(
        "w = input f32[{n},{n}]; h = input f32[{n},1]; x = input f32[{n},1]
         p = matmul w h; q = sub x p; next = tanh q; return next next"
    );
    scan(&body, 1, 1, steps, false)
}

fn kalman(steps: usize) -> Graph {
    let body = "f = input f64[2,2]; h = input f64[1,2]; x = input f64[2,1]; p = input f64[2,2]; z = input f64[1,1]
        ft = permute f [1,0]; ht = permute h [1,0]; q = matmul f ft; r = matmul h ht
        x1 = matmul f x; fp = matmul f p; fpf = matmul fp ft; p1 = add fpf q
        ph = matmul p1 ht; hph = matmul h ph; s = add hph r; s1 = reshape s [1]; s2 = broadcast s1 [2,1] axes=[0]
        k = div ph s2; hx = matmul h x1; y = sub z hx; ky = matmul k y; x2 = add x1 ky
        hp = matmul h p1; khp = matmul k hp; p2 = sub p1 khp; return x2 p2 x2";
    scan(body, 2, 2, steps, false)
}

/// Square roots by Newton's iteration, for as long as any is further off than `error`.
fn newton(error: &str) -> Graph {
    let test = format!(
        "y = mul x x; d = sub y a; e = abs d; m = reduce_max e axes=[0]; t = const {error}:f64; go = lt t m; return go"
    );
    let body =
        "q = div a x; s = add x q; c = const 0.5:f64; h = broadcast c [5] axes=[0]; y = mul s h
        one = const 1:i32; m = add n one; return y m";
    while_loop("a = input f64[5]; x = input f64[5]; n = input i32[]", &test, body)
}

#[test]
fn common_loops_agree_with_the_interpreter() {
    check(&pendulums(7), 1e-6);
    check(&lorenz(7), 0.0);
    check(&rnn(16, 3), 1e-5);
    check(&rnn(5, 3), 1e-5);
    check(&kalman(7), 1e-13);
    check(&newton("1e-12"), 0.0);
    check(&newton("10.0"), 0.0);
}

#[test]
fn parts_of_a_state_need_no_shuffles() {
    for graph in [pendulums(1), lorenz(1)] {
        let function = super::control::function(loop_of(&graph), 64).unwrap();
        assert!(!format!("{function:?}").contains("Shuffle"));
    }
}

#[test]
fn loops_and_branches_nest() {
    // The steps of Collatz's sequence from each `x`, whose loop would never end from zero.
    let collatz = "total = input i32[]; x = input i32[]; zero = const 0:i32; positive = lt zero x
        steps = cond positive x {
          x = input i32[]; zero = const 0:i32
          last n = while_loop x zero {
            x = input i32[]; n = input i32[]; one = const 1:i32; go = ne x one; return go
          } {
            x = input i32[]; n = input i32[]; one = const 1:i32; bit = and x one; odd = eq bit one
            y = cond odd x {
              x = input i32[]; three = const 3:i32; one = const 1:i32; p = mul x three; y = add p one; return y
            } {
              x = input i32[]; one = const 1:i32; y = shr x one; return y
            }
            m = add n one; return y m
          }
          return n
        } {
          x = input i32[]; y = const -1:i32; return y
        }
        next = add total steps; return next steps";
    check(&scan(collatz, 0, 1, 30, false), 0.0);
    for len in [0, 3] {
        let scans = format!(
            "s = input f32[5]; z = input complex64[{len},5]
             t ys = scan s z {{
               s = input f32[5]; z = input complex64[5]; re = real z; im = imag z
               t = sub re s; y = complex im t; return t y
             }} fixed=0 carries=1 len={len} reverse=true
             u = scan s t {{
               s = input f32[5]; t = input f32[5]; u = sub s t; v = mul u s; return v
             }} fixed=1 carries=1 len={len} reverse=false
             return u ys"
        );
        check(&scan(&scans, 0, 1, 4, false), 0.0);
    }
}

#[test]
fn a_product_of_negative_zeros_is_positive() {
    let graph =
        scan("w = input f32[3,3]; s = input f32[3,3]; t = matmul s w; return t", 1, 1, 1, false);
    let inputs =
        [-1.0, 0.0].map(|x| Tensor::collect(DType::F32, &[3, 3], [Scalar::of(DType::F32, x); 9]));
    for generator in generators() {
        assert_eq!(run(&graph, &inputs, generator).unwrap()[0].bytes(), [0; 36]);
    }
}

#[test]
fn one_compilation_serves_every_length() {
    let [short, long] = [3, 3000]
        .map(|len| Loop::new(loop_of(&lorenz(len)), Generator::Cranelift).unwrap().unwrap());
    assert!(Arc::ptr_eq(&short.compiled, &long.compiled));
}

#[test]
fn large_bodies_and_those_that_may_fault_are_refused() {
    let slice = "y = slice s i axis=0 len=2 step=1; return s y";
    let refused = [
        rnn(64, 2),
        scan(
            "s = input f32[0,1000,1000,1000,1000]; t = reduce_sum s axes=[0,1,2,3,4]; return s t",
            0,
            1,
            2,
            false,
        ),
        scan("s = input f32[1000]; t = lgamma s; return t", 0, 1, 2, false),
        scan(&format!("s = input f32[4]; i = input i64[]; {slice}"), 0, 1, 2, false),
        scan(&format!("s = input f32[4]; i = const 3:i64; {slice}"), 0, 1, 2, false),
    ];
    for (graph, generator) in refused.iter().flat_map(|graph| generators().map(move |g| (graph, g)))
    {
        assert!(Loop::new(loop_of(graph), generator).unwrap().is_none(), "{graph}");
    }
}
