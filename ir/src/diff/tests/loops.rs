//! Loops, branches and checkpoints.

use std::panic::Location;
use std::sync::Arc;

use expect_test::expect;
use fastrand::Rng;

use super::{all, check, directions, numbers, parse, run};
use crate::{
    Axes, Binary, Builder, Control, DType, Graph, Node, Op, Origin, Reduction, Scalar, Tensor,
    Unary, derivatives, interpret, jvp, random, split, vjp,
};

/// Random inputs, in which every name is `n`. Integers are 1, and booleans true.
fn inputs(graph: &Graph, n: usize, rng: &mut Rng) -> Vec<Tensor> {
    let tensor = |&input| {
        let ty = graph.ty(input);
        let sizes: Vec<_> = ty.shape.iter().map(|len| len.fixed().unwrap_or(n)).collect();
        let element = |_| if ty.dtype == DType::F64 { rng.f64() - 0.4 } else { 1.0 };
        let elements = (0..sizes.iter().product()).map(element).map(Scalar::new);
        Tensor::collect(ty.dtype, &sizes, elements)
    };
    graph.inputs().iter().map(tensor).collect()
}

/// Checks the derivatives in all inputs up to `order`, and the first in each input alone.
fn check_text(text: &str, n: usize, order: usize) {
    let (graph, mut rng) = (parse(text), Rng::with_seed(6));
    let x = inputs(&graph, n, &mut rng);
    check(&graph, &x, &all(x.len()), order, &mut rng);
    for only in 0..x.len() {
        check(&graph, &x, &(0..x.len()).map(|i| i == only).collect::<Vec<_>>(), 1, &mut rng);
    }
}

fn assert_close(found: &[Tensor], expected: &[Tensor]) {
    assert!(found.iter().map(Tensor::ty).eq(expected.iter().map(Tensor::ty)));
    for (a, b) in found.iter().flat_map(numbers).zip(expected.iter().flat_map(numbers)) {
        assert!((a - b).abs() <= 1e-12 * b.abs().max(1.0), "{a} is not {b}");
    }
}

fn reverse(graph: &Graph) -> Graph {
    vjp(graph, &all(graph.inputs().len()), &all(graph.outputs().len())).unwrap()
}

/// The ops with regions and the types of their results, indented by depth, and the products and
/// scatters.
fn outline(graph: &Graph) -> String {
    let shown = |node: &&Node| matches!(node.op, Op::Control(_) | Op::Matmul | Op::Scatter { .. });
    let lines = |node: &Node| {
        let types: Vec<_> = node.results().map(|y| graph.ty(y).to_string()).collect();
        let inner: String = node.op.regions().map(|region| outline(region)).collect();
        let inner: String = inner.lines().map(|line| format!("  {line}\n")).collect();
        format!("{} {}\n{inner}", node.op.name(), types.join(" "))
    };
    graph.nodes().iter().filter(shown).map(lines).collect()
}

/// A scan with a fixed operand, two carries that swap, a counter, a flag, slices and stacks.
fn mixed(len: &str, reverse: bool) -> String {
    format!(
        "k = input f64[2]; a = input f64[2]; b = input f64[2]; i = input i64[]; f = input bool[2]
         xs = input f64[{len},2]
         c d j g ys zs = scan k a b i f xs {{
           k = input f64[2]; a = input f64[2]; b = input f64[2]; i = input i64[]
           f = input bool[2]; x = input f64[2]
           e = exp k; p = mul a e; q = add p x; s = sin q; t = mul b b; u = select f t b
           j = add i i; g = not f; return u s j g s x
         }} fixed=1 carries=4 len={len} reverse={reverse}
         w = mul c d; return w j ys zs"
    )
}

/// The same graph inside a checkpoint.
fn checkpointed(text: &str) -> String {
    let body = parse(text);
    let mut b = Builder::default();
    let x = b.inputs_like(&body);
    let y = b.try_apply(Control::Checkpoint(body.into()).into(), &x).unwrap();
    b.finish(y).to_string()
}

#[test]
fn scans_to_the_third_order() {
    check_text(&mixed("3", false), 0, 3);
    check_text(&mixed("n", true), 4, 2);
}

#[test]
fn scans_of_no_steps() {
    check_text(&mixed("0", false), 0, 2);
    check_text(&mixed("n", false), 0, 2);
    // The index is out of range, but no step looks it up.
    let text = "t = input f64[1]; i = input i64[]; c = input f64[]; xs = input f64[n]
        y = scan t i c xs {
          t = input f64[1]; i = input i64[]; c = input f64[]; x = input f64[]
          k = gather t i batch=0; e = exp k; y = mul c e; return y
        } fixed=2 carries=1 len=n reverse=false; return y";
    check_text(text, 0, 2);
}

#[test]
fn a_complex_scan_has_the_derivatives_of_its_unrolled_form() {
    let head = "k = input complex128[2]; c = input complex128[2]";
    let step = |from: &str, to: &str| format!("{to}1 = mul {from} k; {to} = sin {to}1");
    let looped = parse(&format!(
        "{head}; y = scan k c {{ {head}; {}; return y }} fixed=1 carries=1 len=2 reverse=false
         return y",
        step("c", "y")
    ));
    let unrolled = parse(&format!("{head}; {}; {}; return y", step("c", "a"), step("a", "y")));
    let number = |i: usize| crate::Complex64::new(0.1 * i as f64, 0.7 - 0.2 * i as f64);
    let x: Vec<_> = (0..3).map(|i| Tensor::new(&[2], &[number(i), number(i + 3)])).collect();
    let [found, expected] = [looped, unrolled].map(|graph| run(&reverse(&graph), &x));
    for (a, b) in found.iter().flat_map(Tensor::iter).zip(expected.iter().flat_map(Tensor::iter)) {
        assert!((a.to::<crate::Complex64>() - b.to::<crate::Complex64>()).norm() < 1e-14);
    }
}

const NESTED: &str = "k = input f64[]; c = input f64[]; xs = input f64[2,3]
    y ys = scan k c xs {
      k = input f64[]; c = input f64[]; xs = input f64[3]
      y ys = scan k c xs {
        k = input f64[]; c = input f64[]; x = input f64[]; low = lt x c
        y = cond low k c x {
          k = input f64[]; c = input f64[]; x = input f64[]; p = mul k c; y = cos p; return y
        } {
          k = input f64[]; c = input f64[]; x = input f64[]; y = mul c x; return y
        }
        return y c
      } fixed=1 carries=1 len=3 reverse=true
      s = sin y; return s ys
    } fixed=1 carries=1 len=2 reverse=false
    return y ys";

#[test]
fn nested_loops_and_branches() {
    check_text(NESTED, 0, 3);
    check_text(&checkpointed(NESTED), 0, 2);
}

#[test]
fn only_the_branch_taken_is_differentiated() {
    let graph = parse(
        "p = input bool[]; x = input f64[]
         y = cond p x { x = input f64[]; y = mul x x; return y } { x = input f64[]; y = sqrt x; return y }
         return y",
    );
    let x = [Tensor::new(&[], &[true]), Tensor::new(&[], &[-3.0]), Tensor::new(&[], &[1.0])];
    for derivative in [jvp(&graph, &[false, true]), vjp(&graph, &[false, true], &[true])] {
        assert_eq!(numbers(&run(&derivative.unwrap(), &x)[1]), [-6.0]);
    }
}

#[test]
fn a_while_loop_has_forward_derivatives_only() {
    let head = "k = input f64[]; x = input f64[]; z = input f64[]";
    let looped = parse(
        &format!(
            "{head}; y w = while_loop k x z {{ {head}; t = const 9.0:f64; p = lt x t; return p }}
         {{ {head}; y = mul x k; w = add z z; return y w }}; s = mul w k; return y s"
        )
        .replace("}\n", "} "),
    );
    let mut b = Builder::default();
    let x = b.inputs_like(&looped);
    b.origin = Some(Origin::new("while_loop", Location::caller()));
    let y = b.inline(&looped, &x).unwrap();
    let (graph, wrt) = (b.finish(y), [true, false, false]);

    // Four steps give k⁴, and 16 k.
    let x = [2.0, 1.0, 1.0, 1.0, 1.0].map(|number| Tensor::new(&[], &[number]));
    let second = jvp(&jvp(&graph, &wrt).unwrap(), &[true, false, false, false]).unwrap();
    let found: Vec<_> = run(&second, &x).iter().flat_map(numbers).collect();
    assert_eq!(found, [16.0, 32.0, 32.0, 16.0, 32.0, 16.0, 48.0, 0.0]);

    assert_eq!(numbers(&run(&vjp(&graph, &wrt, &[false, true]).unwrap(), &x[..4])[2]), [16.0]);
    let message = vjp(&graph, &wrt, &[true, false]).unwrap_err().to_string();
    assert!(message.starts_with("while_loop: has no derivative in reverse mode"), "{message}");
    assert!(message.contains("loops.rs"), "{message}");
}

const RNN: &str =
    "w = input f64[16,16]; t = input f64[40,16]; h = input f64[1,16]; is = input i64[n,1]
    y hs = scan w t h is {
      w = input f64[16,16]; t = input f64[40,16]; h = input f64[1,16]; i = input i64[1]
      x = gather t i batch=0; p = matmul h w; s = add p x; y = tanh s; return y y
    } fixed=2 carries=1 len=n reverse=false
    return y hs";

#[test]
fn weights_and_tables_get_one_product_and_one_scatter_after_the_loop() {
    check_text(RNN, 3, 2);
    check_text(RNN, 0, 1);
    expect![[r#"
        scan f64[1, 16] f64[n, 1, 16] f64[n, 1, 16]
          matmul f64[1, 16]
        scan f64[1, 16] f64[n, 1, 16]
          matmul f64[1, 16]
        matmul f64[16, 16]
        scatter_add f64[40, 16]
    "#]]
    .assert_eq(&outline(&reverse(&parse(RNN))));
}

#[test]
fn a_sparse_matrix_keeps_a_sparse_cotangent() {
    let head = "a = input csr f64[20,20]; x = input f64[20,1]";
    let product = "p = matmul a x; y = sin p; return y";
    let branch = format!(
        "t = const true:bool; y = cond t a x {{ {head}; {product} }} {{ {head}; return x }}; return y"
    );
    let mut outlines = String::new();
    for body in [product, &branch] {
        let looped = format!(
            "y = scan a x {{ {head}; {body} }} fixed=1 carries=1 len=3 reverse=false; return y"
        );
        outlines += &outline(&reverse(&parse(&format!("{head}; {looped}"))));
        let sparse = "x = input f64[20,1]; v = input f64[20]; i = iota len=20
            a = assemble v i i [20,20] storage=csr";
        check_text(&format!("{sparse}; {looped}"), 0, 2);
        let converted = "d = input f64[20,20]; x = input f64[20,1]; a = to_storage d storage=csr";
        let graph = parse(&format!("{converted}; {looped}"));
        let (zeros, mut rng) = (Tensor::new(&[20, 20], &[0.0; 400]), Rng::with_seed(1));
        let x = [zeros, inputs(&graph, 0, &mut rng).remove(1)];
        check(&graph, &x, &all(2), 1, &mut rng);
    }
    expect![[r#"
        scan f64[20, 1] f64[3, 20, 1] f64[3, 20, 1]
          matmul f64[20, 1]
        scan f64[20, 1] f64[3, 20, 1]
          matmul row_sparse f64[20, 1]
        matmul f64[20, 20]
        scan f64[20, 1] f64[3, 20, 1]
          cond f64[20, 1]
            matmul f64[20, 1]
        scan f64[20, 1] csr f64[20, 20]
          cond csr f64[20, 20] f64[20, 1]
            matmul f64[20, 1]
            matmul row_sparse f64[20, 1]
            matmul f64[20, 20]
    "#]]
    .assert_eq(&outlines);
}

#[test]
fn a_sparse_carry() {
    let text = "v = input f64[3]; i = iota len=3; a = assemble v i i [3,3] storage=csr
        b = scan a { a = input csr f64[3,3]; s = sin a; b = mul s a; return b } fixed=0 carries=1 len=2 reverse=false
        y = to_storage b storage=dense; return y";
    check_text(text, 0, 2);
}

/// A step of the midpoint rule for a pendulum, whose parameters are `exp(p)`.
fn pendulum(len: usize) -> String {
    format!(
        "p = input f64[8]; s = input f64[16]
         y = scan p s {{
           p = input f64[8]; s = input f64[16]; k = exp p; i = const 0:i64; j = const 8:i64
           c = const 0.01:f64; h = broadcast c [16] axes=[0]
           q = slice s i axis=0 len=8 step=1; v = slice s j axis=0 len=8 step=1
           a = sin q; f = mul k a; g = mul k v; b = add f g; d = concat v b axis=0
           e = mul h d; y = sub s e; return y
         }} fixed=1 carries=1 len={len} reverse=false
         z = mul y y; return z"
    )
}

#[test]
fn the_forward_loop_runs_once_and_stacks_only_what_varies() {
    check_text(&pendulum(3), 0, 2);
    let graph = reverse(&parse(&pendulum(1000)));
    expect![[r#"
        scan f64[16] f64[1000, 8] f64[1000, 8]
        scan f64[16] f64[8]
    "#]]
    .assert_eq(&outline(&graph));
    let (first, second) = split(&graph, 2, 1);
    assert_eq!(outline(&first) + &outline(&second), outline(&graph));
    let forward = jvp(&parse(&pendulum(1000)), &all(2)).unwrap();
    assert_eq!(outline(&forward), "scan f64[16] f64[16]\n");
}

#[test]
fn a_checkpoint_around_a_scan_keeps_blocks() {
    for (len, n, reverse) in [("16", 0, false), ("19", 0, true), ("19", 0, false), ("n", 3, true)] {
        check_text(&checkpointed(&mixed(len, reverse)), n, if len == "19" { 2 } else { 1 });
    }
    let (plain, mut rng) = (parse(&mixed("n", true)), Rng::with_seed(2));
    let mut x = inputs(&plain, 515, &mut rng);
    x.extend(directions(&mut rng, &run(&plain, &x), &all(4)));
    let found = run(&reverse(&parse(&checkpointed(&mixed("n", true)))), &x);
    let expected = run(&reverse(&plain), &x);
    assert_close(&found, &expected);
    expect![[r#"
        checkpoint f64[16]
          scan f64[16]
        checkpoint f64[8] f64[16]
          scan f64[16] f64[316, 16]
            scan f64[16]
          scan f64[16] f64[144, 16]
          scan f64[16] f64[8]
          scan f64[16] f64[8]
            scan f64[16] f64[316, 8] f64[316, 8]
            scan f64[16] f64[8]
    "#]]
    .assert_eq(&outline(&reverse(&parse(&checkpointed(&pendulum(100_000))))));
}

#[test]
fn a_checkpoint_around_a_body_keeps_the_carries() {
    let head = "k = input f64[4]; c = input f64[4]";
    let text = format!(
        "{head}; y = scan k c {{
           {head}; y = checkpoint k c {{ {head}; p = mul k c; s = sin p; y = exp s; return y }}
           return y
         }} fixed=1 carries=1 len=5 reverse=false; return y"
    );
    check_text(&text, 0, 3);
    expect![[r#"
        scan f64[4] f64[5, 4]
          checkpoint f64[4]
        scan f64[4] f64[4]
          checkpoint f64[4] f64[4]
    "#]]
    .assert_eq(&outline(&reverse(&parse(&text))));
}

#[test]
fn shared_regions_are_differentiated_once() {
    let mut graph = parse("p = input bool[]; x = input f64[]; y = sin x; return y");
    // Written out, it has two million branches.
    for _ in 0..20 {
        let (region, mut b) = (Arc::new(graph), Builder::default());
        let x = b.inputs_like(&region);
        let op = Control::Cond([region.clone(), region]);
        let y = b.try_apply(op.into(), &[x[0], x[0], x[1]]).unwrap();
        graph = b.finish(y);
    }
    let reverse = vjp(&graph, &[false, true], &[true]).unwrap();
    let x = [Tensor::new(&[], &[true]), Tensor::new(&[], &[0.0]), Tensor::new(&[], &[3.0])];
    assert_eq!(numbers(&interpret(&reverse, &x).unwrap()[1]), [3.0]);
}

#[test]
fn high_orders_through_loops_cost_a_polynomial() {
    let head = "k = input f64[]; c = input f64[]";
    let scan = |body: &str, len| {
        format!(
            "{head}; y = scan k c {{ {body} }} fixed=1 carries=1 len={len} reverse=false; return y"
        )
    };
    let power = parse(&scan(&scan(&format!("{head}; y = mul c k; return y"), 3), 2));
    let x = [2.0, 3.0, 1.0].map(|number| Tensor::new(&[], &[number]));
    let found = run(&derivatives(&power, &[true, false], 7, &[]).unwrap(), &x);
    // The derivatives of k⁶ c in k.
    let expected = [192.0, 576.0, 1440.0, 2880.0, 4320.0, 4320.0, 2160.0, 0.0];
    assert_eq!(found.iter().flat_map(numbers).collect::<Vec<_>>(), expected);

    fn size(graph: &Graph) -> usize {
        let regions = graph.nodes().iter().flat_map(|node| node.op.regions());
        graph.value_count() + regions.map(|region| size(region)).sum::<usize>()
    }
    let step = format!("{head}; p = mul c k; s = sin p; e = exp c; y = div s e; return y");
    for text in [scan(&step, 2), scan(&scan(&step, 2), 2), checkpointed(NESTED)] {
        let (graph, mut rng) = (parse(&text), Rng::with_seed(3));
        let (x, wrt) = (inputs(&graph, 0, &mut rng), all(graph.inputs().len()));
        let [low, high] = [6, 12].map(|order| derivatives(&graph, &wrt, order, &[]).unwrap());
        assert!(size(&high) <= 5 * size(&low), "{} and then {}", size(&low), size(&high));

        // The third order is what three separate rounds give.
        let (v, mut nested, mut all_inputs) =
            (directions(&mut rng, &x, &wrt), graph.clone(), x.clone());
        for _ in 0..3 {
            let first: Vec<_> = (0..all_inputs.len()).map(|i| i < x.len()).collect();
            nested = jvp(&nested, &first).unwrap();
            all_inputs.extend(v.iter().cloned());
        }
        let count = graph.outputs().len();
        let (found, expected) = (run(&low, &[x, v].concat()), run(&nested, &all_inputs));
        assert_close(&found[3 * count..4 * count], &expected[7 * count..]);
    }
}

/// A scan of two steps whose body is `step`, perhaps in a branch or a checkpoint. Each input is
/// fixed, sliced, or carried and nudged by the first output. Returns it with its inputs.
fn around(step: Graph, given: &[Tensor], rng: &mut Rng) -> (Graph, Vec<Tensor>) {
    let role =
        |x: &Tensor| if x.dtype() == DType::F64 { rng.usize(..3) } else { 2 * rng.usize(..2) };
    let roles: Vec<_> = given.iter().map(role).collect();
    let mut order: Vec<_> = (0..given.len()).collect();
    order.sort_by_key(|&i| roles[i]);

    let mut b = Builder::default();
    let mut x = step.inputs().to_vec();
    order.iter().for_each(|&i| x[i] = b.input(given[i].ty()));
    let (step, yes) = (Arc::new(step), b.apply(Op::Const(true.into()), &[]));
    let y = match rng.usize(..4) {
        0 => b.try_apply(Control::Checkpoint(step).into(), &x),
        1 => b.try_apply(Control::Cond([step.clone(), step]).into(), &[&[yes], &x[..]].concat()),
        _ => b.try_apply(Op::Call(step), &x),
    }
    .unwrap();
    let total = b.apply(Op::Reduce(Reduction::Sum, Axes::all(b.ty(y[0]).rank())), &y[..1]);
    let (wave, small) =
        (b.apply(Op::Unary(Unary::Sin), &[total]), b.apply(Op::Const(1e-4.into()), &[]));
    let nudge = b.binary(Binary::Mul, wave, small);
    let mut next = Vec::new();
    for &i in order.iter().filter(|&&i| roles[i] == 1) {
        let shape = b.ty(x[i]).shape.clone();
        let nudge = b.apply(Op::Broadcast { axes: Axes::all(shape.rank()), shape }, &[nudge]);
        next.push(b.binary(Binary::Add, x[i], nudge));
    }
    let (fixed, carries) = (roles.iter().filter(|&&role| role == 0).count(), next.len());
    let body = b.finish(next.into_iter().chain(y)).into();

    let twice = |x: &Tensor| {
        Tensor::collect(x.dtype(), &[&[2], x.sizes()].concat(), x.iter().chain(x.iter()))
    };
    let operand = |&i: &usize| if roles[i] == 2 { twice(&given[i]) } else { given[i].clone() };
    let operands: Vec<_> = order.iter().map(operand).collect();
    let mut b = Builder::default();
    let x: Vec<_> = operands.iter().map(|x| b.input(x.ty())).collect();
    let scan = Control::Scan { body, fixed, carries, len: 2.into(), reverse: rng.bool() };
    let y = b.try_apply(scan.into(), &x).unwrap();
    (b.finish(y), operands)
}

#[test]
fn random_bodies() {
    for seed in random::seeds(60) {
        let ((step, given), rng) = (random::smooth_graph(seed), &mut Rng::with_seed(seed));
        if step.outputs().is_empty() {
            continue;
        }
        let (graph, x) = around(step, &given, rng);
        let wrt: Vec<_> = x.iter().map(|_| rng.u8(..4) > 0).collect();
        check(&graph, &x, &wrt, if seed % 4 == 0 { 2 } else { 1 }, rng);
    }
}
