//! Each rule, and random compositions of them, at generic points.

use fastrand::Rng;

use super::{all, check, parse, run};
use crate::{DType, Dim, Graph, Scalar, Tensor, Type, jvp, random, vjp};

/// Floats between 0.5 and 2 in magnitude, and small indices that repeat. Every name stands for 3.
fn sample(rng: &mut Rng, ty: &Type, positive: bool) -> Tensor {
    let size = |dim: &Dim| dim.substitute(&|_| Some(Dim::int(3))).fixed().unwrap();
    let sizes: Vec<_> = ty.shape.iter().map(size).collect();
    let element = |_| match ty.dtype {
        DType::Bool => Scalar::new(rng.bool()),
        DType::I32 | DType::I64 => Scalar::new(if sizes.is_empty() { 1 } else { rng.i64(-2..2) }),
        _ => Scalar::new((0.5 + 1.5 * rng.f64()) * if positive || rng.bool() { 1.0 } else { -1.0 }),
    };
    Tensor::collect(ty.dtype, &sizes, (0..sizes.iter().product()).map(element))
}

/// Checks to order 3 in all inputs, and to order 2 in each alone.
fn check_graph(graph: &Graph, positive: bool) {
    let rng = &mut Rng::with_seed(1);
    let inputs: Vec<_> =
        graph.inputs().iter().map(|&x| sample(rng, graph.ty(x), positive)).collect();
    check(graph, &inputs, &all(inputs.len()), 3, rng);
    for alone in 0..inputs.len() {
        let wrt: Vec<_> = (0..inputs.len()).map(|i| i == alone).collect();
        check(graph, &inputs, &wrt, 2, rng);
    }
}

/// Checks each body, which makes `y` from inputs named `a`, `b` and `c` of the given types.
fn check_each(types: &[&str], bodies: &[&str], positive: bool) {
    let declare = |(name, ty)| format!("{name} = input {ty};");
    let inputs: String = ["a", "b", "c"].iter().zip(types).map(declare).collect();
    for body in bodies {
        // The sine gives linear ops derivatives of every order.
        check_graph(&parse(&format!("{inputs} {body}; z = sin y; return y z")), positive);
    }
}

#[test]
fn unary_ops() {
    let anywhere = ["y = neg a", "y = abs a", "y = exp a", "y = sin a", "y = cos a", "y = tanh a"];
    check_each(&["f64[2,3]"], &anywhere, false);
    check_each(&["f64[n]"], &["y = sqrt a", "y = log a"], true);
}

#[test]
fn elementary_and_special_functions() {
    let check_at = |ops: &str, argument: &str, positive| {
        for op in ops.split(' ') {
            check_each(&["f64[]"], &[&format!("{argument}; y = {op} x")], positive);
        }
    };
    check_at("floor trunc rint expm1 exp2 atan sinh cosh asinh cbrt erf erfc", "x = neg a", false);
    check_at("tan asin acos atanh erfinv log1p", "k = const 0.4:f64; x = mul a k", false);
    check_at("log2 log10 acosh lgamma digamma", "x = exp a", true);
    check_at("lgamma digamma", "k = const -0.3:f64; x = mul a k", true);
    check_each(&["f64[]"], &["k = const 3.0:f64; y = zeta k a"], true);
    check_each(
        &["f64[6]", "f64[6]"],
        &["y = atan2 a b", "y = hypot a b", "y = copysign a b"],
        false,
    );
}

#[test]
fn binary_ops() {
    for op in ["add", "sub", "mul", "div", "floor_div", "mod", "max", "min"] {
        check_each(&["f64[6]", "f64[6]"], &[&format!("y = {op} a b")], false);
    }
    check_each(
        &["f64[4]", "f64[4]"],
        &["y = pow a b", "y = pow a a", "s = sqrt b; y = div a s"],
        true,
    );
    check_each(&["f64[]"], &["y = mul a a", "y = add a a", "y = sub a a", "y = max a a"], false);
}

#[test]
fn constant_operands() {
    for number in ["0.0", "1.0", "2.0", "3.0", "4.0", "-1.0", "0.5"] {
        let body = |op: &str| format!("k = const {number}:f64; y = {op}");
        check_each(&["f64[]"], &[&body("pow a k"), &body("div k a"), &body("mul k a")], true);
    }
    check_each(
        &["f64[]"],
        &["k = const 2.5:f64; y = pow k a", "k = const 0.0:f64; y = pow k a"],
        true,
    );
}

#[test]
fn ternary_ops() {
    check_each(
        &["f64[3]"; 3],
        &["y = fma a b c", "y = fma a a c", "m = lt a b; y = select m a c"],
        false,
    );
    check_each(&["bool[5]", "f64[5]", "f64[5]"], &["y = select a b c"], false);
}

#[test]
fn casts_carry_derivatives_between_floats_only() {
    let graph = parse(
        "x = input f32[]; y = cast x dtype=f64; z = mul y y
        i = cast x dtype=i32; w = cast i dtype=f32; return z w i",
    );
    let x = Tensor::new(&[], &[1.5f32]);
    let pushed = run(&jvp(&graph, &[true]).unwrap(), &[x.clone(), x.clone()]);
    let zeros = [Tensor::new(&[], &[0f32]), Tensor::new(&[], &[0i32])];
    assert_eq!(pushed[3..], [&[Tensor::new(&[], &[4.5])], &zeros[..]].concat());
    let seeds = [x.clone(), Tensor::new(&[], &[1.0]), x, Tensor::new(&[], &[1i32])];
    assert_eq!(run(&vjp(&graph, &[true], &all(3)).unwrap(), &seeds)[3], Tensor::new(&[], &[3f32]));
}

#[test]
fn views() {
    let fixed = [
        "y = broadcast a [2,2,3,4,2] axes=[1,4]",
        "y = reshape a [4,6]",
        "y = permute a [1,2,0]",
        "p = permute a [1,2,0]; y = permute p [0,2,1]",
        "y = slice a b axis=2 len=2 step=2",
        "y = slice a b axis=1 len=2 step=-1",
        "y = slice a b axis=1 len=0 step=1",
        "y = pad a b axis=1 len=7 step=2",
        "y = pad a b axis=0 len=3 step=-1",
    ];
    check_each(&["f64[2,3,4]", "i64[]"], &fixed, false);
    let named = ["y = reshape a [2*n]", "y = slice a b axis=0 len=n-1 step=1"];
    check_each(&["f64[n,2]", "i64[]"], &named, false);
    check_each(&["f64[2,n]", "f64[2,0]", "f64[2,m]"], &["y = concat a b c a axis=1"], false);
}

#[test]
fn reductions() {
    for op in ["sum", "prod", "max", "min"] {
        let bodies = ["[]", "[1]", "[0,2]"].map(|axes| format!("y = reduce_{op} a axes={axes}"));
        check_each(&["f64[2,n,2]"], &bodies.each_ref().map(String::as_str), false);
    }
    for ty in ["f64[2,0]", "f64[2,1]", "f64[0,2]"] {
        check_each(&[ty], &["y = reduce_sum a axes=[1]", "y = reduce_prod a axes=[1]"], false);
    }
}

#[test]
fn recurrences() {
    let bodies =
        ["y = recurrence a b axis=0 reverse=false", "y = recurrence a b axis=1 reverse=true"];
    for ty in ["f64[n,4]", "f64[1,1]", "f64[0,0]"] {
        check_each(&[ty, ty], &bodies, false);
    }
    let running_sum =
        "k = const 1.0:f64; o = broadcast k [4] axes=[0]; y = recurrence o a axis=0 reverse=false";
    check_each(&["f64[4]"], &[running_sum], false);
}

#[test]
fn matrix_products() {
    check_each(&["f64[2,2,n]", "f64[2,k,4]"], &["y = matmul a b"], false);
    check_each(&["f64[2,0]", "f64[0,3]"], &["y = matmul a b"], false);
    let shared = [
        "y = matmul a a",
        "p = matmul a c; q = matmul b c; r = matmul a b; s = sub p q; y = add s r",
    ];
    check_each(&["f64[2,2]"; 3], &shared, false);
}

#[test]
fn gathers_and_scatters() {
    for (batch, types) in [
        (0, ["f64[3,2]", "i64[2,3]", "f64[2,3,2]"]),
        (1, ["f64[2,n]", "i64[2,2*m]", "f64[2,2*m]"]),
        (0, ["f64[3,2]", "i64[]", "f64[2]"]),
        (0, ["f64[3]", "i64[0]", "f64[0]"]),
    ] {
        let ops = ["gather a b", "scatter_add a b c", "scatter_set a b c"];
        let bodies = ops.map(|op| format!("y = {op} batch={batch}"));
        check_each(&types, &bodies.each_ref().map(String::as_str), false);
    }
}

#[test]
fn operands_whose_types_differ_by_a_constraint() {
    let bodies = [
        "y = fma a b c",
        "p = div c b; y = max a p",
        "p = concat a b axis=0; q = concat c a axis=0; y = mul p q",
    ];
    check_each(&["f64[n]", "f64[3]", "f64[m]"], &bodies, false);
}

#[test]
fn calls() {
    let body = "s t = call a b {; p = input f64[2]; q = input f64[2]; r = mul p q; return r q; }; y = div s t";
    check_each(&["f64[2]", "f64[2]"], &[body], false);
}

#[test]
fn random_graphs() {
    for seed in random::seeds(400) {
        let (graph, inputs) = random::smooth_graph(seed);
        let rng = &mut Rng::with_seed(seed);
        let wrt: Vec<_> = inputs.iter().map(|_| rng.u8(..4) > 0).collect();
        let order = [3, 2, 2, 2].get(seed as usize % 20).unwrap_or(&1);
        check(&graph, &inputs, &wrt, *order, rng);
    }
}

#[test]
fn any_graph_has_valid_derivatives() {
    for seed in 0..100 {
        let (graph, inputs) = random::short_graph(seed);
        let (wrt, outputs) = (all(inputs.len()), run(&graph, &inputs));
        let pushed = run(&jvp(&graph, &wrt).unwrap(), &[&inputs[..], &inputs].concat());
        let pulled = run(
            &vjp(&graph, &wrt, &all(outputs.len())).unwrap(),
            &[&inputs[..], &outputs].concat(),
        );
        for (results, like) in [(pushed, &outputs), (pulled, &inputs)] {
            let (primals, derivatives) = results.split_at(outputs.len());
            assert_eq!(primals, outputs, "seed {seed}");
            assert!(
                derivatives.iter().map(Tensor::ty).eq(like.iter().map(Tensor::ty)),
                "seed {seed}"
            );
        }
    }
}
