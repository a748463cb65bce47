mod control;

use expect_test::{Expect, expect};

use crate::{
    Axes, Binary, Builder, DType, Graph, Op, Reduction, Result, Scalar, Shape, Tensor, Type, Value,
    Values,
};
use crate::{interpret, random, simplify, verify};

/// Simplifies a graph, compares the text, and has the interpreter compare the values.
fn check(text: &str, expected: Expect) {
    let graph: Graph = text.parse().unwrap();
    expected.assert_eq(&simplify(&graph).to_string());
    for seed in 0..20 {
        let inputs = awkward_inputs(&graph, seed);
        interpret(&graph, &inputs).unwrap();
        assert_same_results(&graph, &inputs);
    }
}

/// Inputs that are mostly special values. Every name has the size 3.
fn awkward_inputs(graph: &Graph, seed: u64) -> Vec<Tensor> {
    const VALUES: [f64; 7] = [0.0, 1.0, 0.3, 1e-45, 3e38, f64::INFINITY, f64::NAN];
    let mut rng = fastrand::Rng::with_seed(seed);
    let tensor = |ty: &Type| {
        let sizes: Vec<_> = ty.shape.iter().map(|dim| dim.fixed().unwrap_or(3)).collect();
        let element = |_| rng.choice(VALUES).unwrap() * rng.choice([1.0, -1.0]).unwrap();
        let elements = (0..sizes.iter().product::<usize>()).map(element).map(Scalar::new);
        Tensor::collect(ty.dtype, &sizes, elements)
    };
    graph.inputs().iter().map(|&input| graph.ty(input)).map(tensor).collect()
}

fn assert_same_results(graph: &Graph, inputs: &[Tensor]) {
    let simplified = simplify(graph);
    verify(&simplified).unwrap();
    assert_eq!(simplified.live_nodes().len(), simplified.nodes().len());
    // Decimal text tells all values apart, but for NaNs.
    let show = |x: &Tensor| (x.ty(), x.iter().map(|x| x.to_string()).collect::<Vec<_>>());
    let run = |graph| interpret(graph, inputs).ok().map(|x| x.iter().map(show).collect::<Vec<_>>());
    assert_eq!(run(graph), run(&simplified), "{graph}became\n{simplified}");
}

#[test]
fn unsafe_float_algebra_is_left_alone() {
    check(
        "x = input f32[40]
         z0 = const 0.0:f32
         z = broadcast z0 [40] axes=[0]
         n0 = const -0.0:f32
         n = broadcast n0 [40] axes=[0]
         three0 = const 3.0:f32
         three = broadcast three0 [40] axes=[0]
         a = mul x z
         b = add x z
         c = sub x n
         d = sub z x
         e = div x three
         f = max z x
         g = sub x x
         return a b c d e f g",
        expect![[r#"
            x0 = input f32[40]
            v0 = const 0.0:f32
            v1 = broadcast v0 [40] axes=[0]
            v2 = const -0.0:f32
            v3 = broadcast v2 [40] axes=[0]
            v4 = const 3.0:f32
            v5 = broadcast v4 [40] axes=[0]
            v6 = mul x0 v1
            v7 = add x0 v1
            v8 = sub x0 v3
            v9 = sub v1 x0
            v10 = div x0 v5
            v11 = max v1 x0
            v12 = sub x0 x0
            return v6 v7 v8 v9 v10 v11 v12
        "#]],
    );
}

#[test]
fn neutral_constants_go() {
    check(
        "x = input f32[40]
         one0 = const 1.0:f32
         one = broadcast one0 [40] axes=[0]
         z0 = const 0.0:f32
         z = broadcast z0 [40] axes=[0]
         n0 = const -0.0:f32
         n = broadcast n0 [40] axes=[0]
         a = mul one x
         b = div a one
         c = add n b
         d = sub c z
         e = detach d
         f = cast e dtype=f32
         return f",
        expect![[r#"
            x0 = input f32[40]
            return x0
        "#]],
    );
}

#[test]
fn integer_and_boolean_identities() {
    check(
        "x = input i32[8]
         p = input bool[8]
         z0 = const 0:i32
         z = broadcast z0 [8] axes=[0]
         yes0 = const true:bool
         yes = broadcast yes0 [8] axes=[0]
         a = add z x
         b = mul x z
         c = and yes p
         d = not c
         e = not d
         return a b e",
        expect![[r#"
            x0 = input i32[8]
            x1 = input bool[8]
            v0 = const 0:i32
            v1 = broadcast v0 [8] axes=[0]
            return x0 v1 x1
        "#]],
    );
}

#[test]
fn division_by_a_power_of_two_is_a_product() {
    check(
        "x = input f32[40]
         c0 = const -0.25:f32
         c = broadcast c0 [40] axes=[0]
         tiny0 = const 1e-45:f32
         tiny = broadcast tiny0 [40] axes=[0]
         a = div x c
         b = div x tiny
         return a b",
        expect![[r#"
            x0 = input f32[40]
            v0 = const 1e-45:f32
            v1 = broadcast v0 [40] axes=[0]
            v2 = const -4.0:f32
            v3 = broadcast v2 [40] axes=[0]
            v4 = mul x0 v3
            v5 = div x0 v1
            return v4 v5
        "#]],
    );
}

#[test]
fn negations_are_absorbed() {
    check(
        "x = input f64[90]
         y = input f64[90]
         m0 = const -1.0:f64
         m = broadcast m0 [90] axes=[0]
         c0 = const 3.0:f64
         c = broadcast c0 [90] axes=[0]
         nx = mul m x
         ny = neg y
         a = add nx y
         b = sub x ny
         p = mul nx ny
         q = div c nx
         r = neg q
         s = abs nx
         t = neg ny
         u = fma nx ny x
         return a b p r s t u",
        expect![[r#"
            x0 = input f64[90]
            x1 = input f64[90]
            v0 = const 3.0:f64
            v1 = broadcast v0 [90] axes=[0]
            v2 = sub x1 x0
            v3 = add x0 x1
            v4 = mul x0 x1
            v5 = div v1 x0
            v6 = abs x0
            v7 = fma x0 x1 x0
            return v2 v3 v4 v5 v6 x1 v7
        "#]],
    );
}

#[test]
fn commutative_operands_are_ordered() {
    check(
        "x = input f32[9]
         y = input f32[9]
         a = add x y
         b = add y x
         c = max x y
         d = max y x
         return a b c d",
        expect![[r#"
            x0 = input f32[9]
            x1 = input f32[9]
            v0 = add x0 x1
            v1 = max x0 x1
            v2 = max x1 x0
            return v0 v0 v1 v2
        "#]],
    );
}

#[test]
fn only_exact_ops_are_folded() {
    check(
        "n = size len=9
         a = cast n dtype=f32
         b = broadcast a [2,3] axes=[0,1]
         c = permute b [1,0]
         d = sqrt c
         e = reshape d [6]
         f = exp e
         return e f",
        expect![[r#"
            v0 = const 3.0:f32
            v1 = broadcast v0 [6] axes=[0]
            v2 = exp v0
            v3 = broadcast v2 [6] axes=[0]
            return v1 v3
        "#]],
    );
}

#[test]
fn selects_and_casts() {
    check(
        "p = input bool[9]
         x = input f32[9]
         y = input f32[9]
         no0 = const false:bool
         no = broadcast no0 [9] axes=[0]
         a = select no x y
         q = not p
         b = select q x y
         c = select p x x
         wide = cast x dtype=f64
         d = cast wide dtype=f32
         int = cast x dtype=i32
         e = cast int dtype=f32
         return a b c d e",
        expect![[r#"
            x0 = input bool[9]
            x1 = input f32[9]
            x2 = input f32[9]
            v0 = select x0 x2 x1
            v1 = cast x1 dtype=i32
            v2 = cast v1 dtype=f32
            return x2 v0 x1 x1 v2
        "#]],
    );
}

#[test]
fn calls_are_inlined() {
    check(
        "x = input f32[n]
         a b = call x {
           p = input f32[n]
           q = sin p
           r = cos p
           return q r
         }
         return b",
        expect![[r#"
            x0 = input f32[n]
            v0 = cos x0
            return v0
        "#]],
    );
}

#[test]
fn inverse_permutations_cancel() {
    check(
        "x = input f32[2,3,4]
         y = permute x [1,2,0]
         z = permute y [2,0,1]
         return z",
        expect![[r#"
            x0 = input f32[2,3,4]
            return x0
        "#]],
    );
}

#[test]
fn chains_of_views_merge() {
    check(
        "x = input f32[2,3]
         a = reshape x [6]
         b = reshape a [3,2]
         c = broadcast b [3,4,2] axes=[1]
         d = broadcast c [5,3,4,2] axes=[0]
         e = permute d [2,0,3,1]
         f = reshape e [20,1,6]
         return f",
        expect![[r#"
            x0 = input f32[2,3]
            v0 = reshape x0 [3,2]
            v1 = permute v0 [1,0]
            v2 = reshape v1 [6]
            v3 = broadcast v2 [20,1,6] axes=[0,1]
            return v3
        "#]],
    );
}

#[test]
fn a_reshape_that_mixes_repeated_axes_stays() {
    check(
        "x = input f32[2]
         a = broadcast x [3,2] axes=[0]
         b = reshape a [2,3]
         return b",
        expect![[r#"
            x0 = input f32[2]
            v0 = broadcast x0 [3,2] axes=[0]
            v1 = reshape v0 [2,3]
            return v1
        "#]],
    );
}

#[test]
fn work_is_done_before_a_broadcast() {
    check(
        "x = input f32[4,5]
         s = reduce_sum x axes=[1]
         kept = reshape s [4,1]
         five0 = const 5.0:f32
         five = broadcast five0 [4,1] axes=[0,1]
         mean = div kept five
         flat = reshape mean [4]
         wide = broadcast flat [4,5] axes=[1]
         e = exp wide
         y = sub x e
         return y",
        expect![[r#"
            x0 = input f32[4,5]
            v0 = reduce_sum x0 axes=[1]
            v1 = const 5.0:f32
            v2 = broadcast v1 [4] axes=[0]
            v3 = div v0 v2
            v4 = exp v3
            v5 = broadcast v4 [4,5] axes=[1]
            v6 = sub x0 v5
            return v6
        "#]],
    );
}

#[test]
fn reductions_skip_needless_axes() {
    check(
        "x = input f32[9,1]
         a = reduce_sum x axes=[]
         b = reduce_sum a axes=[1]
         c = broadcast b [2,9,3] axes=[0,2]
         d = reduce_max c axes=[1,2]
         e = reduce_sum c axes=[2]
         return b d e",
        expect![[r#"
            x0 = input f32[9,1]
            v0 = reshape x0 [9]
            v1 = reduce_max v0 axes=[0]
            v2 = broadcast v1 [2] axes=[0]
            v3 = broadcast v0 [9,3] axes=[1]
            v4 = reduce_sum v3 axes=[1]
            v5 = broadcast v4 [2,9] axes=[0]
            return v0 v2 v5
        "#]],
    );
}

#[test]
fn slices_merge() {
    check(
        "x = input i32[10]
         nine = const 9:i64
         one = const 1:i64
         a = slice x nine axis=0 len=10 step=-1
         b = slice a one axis=0 len=3 step=2
         c = slice a nine axis=0 len=10 step=-1
         return b c",
        expect![[r#"
            x0 = input i32[10]
            v0 = const 8:i64
            v1 = slice x0 v0 axis=0 len=3 step=-2
            return v1 x0
        "#]],
    );
}

#[test]
fn slices_see_through_pads_and_concatenations() {
    check(
        "x = input f32[3]
         y = input f32[4]
         zero = const 0:i64
         two = const 2:i64
         four = const 4:i64
         p = pad x two axis=0 len=9 step=2
         a = slice p four axis=0 len=2 step=2
         b = slice p zero axis=0 len=2 step=1
         j = concat x y axis=0
         c = slice j four axis=0 len=3 step=1
         d = slice j two axis=0 len=2 step=1
         return a b c d",
        expect![[r#"
            x0 = input f32[3]
            x1 = input f32[4]
            v0 = const 2:i64
            v1 = const 1:i64
            v2 = slice x0 v1 axis=0 len=2 step=1
            v3 = const 0.0:f32
            v4 = broadcast v3 [2] axes=[0]
            v5 = concat x0 x1 axis=0
            v6 = slice x1 v1 axis=0 len=3 step=1
            v7 = slice v5 v0 axis=0 len=2 step=1
            return v2 v4 v6 v7
        "#]],
    );
}

#[test]
fn empty_results_are_constants() {
    check(
        "x = input f32[2,0]
         y = input f32[0,3]
         z = input f32[2,2]
         a = exp x
         b = matmul a y
         c = reduce_prod a axes=[1]
         d = concat a z axis=1
         return a b c d",
        expect![[r#"
            x0 = input f32[2,0]
            x1 = input f32[0,3]
            x2 = input f32[2,2]
            v0 = const 0.0:f32
            v1 = broadcast v0 [2,0] axes=[0,1]
            v2 = broadcast v0 [2,3] axes=[0,1]
            v3 = const 1.0:f32
            v4 = broadcast v3 [2] axes=[0]
            return v1 v2 v4 x2
        "#]],
    );
}

#[test]
fn an_outer_product_is_elementwise() {
    check(
        "x = input f32[2,9,1]
         y = input f32[2,1,8]
         z = matmul x y
         return z",
        expect![[r#"
            x0 = input f32[2,9,1]
            x1 = input f32[2,1,8]
            v0 = reshape x0 [2,9]
            v1 = broadcast v0 [2,9,8] axes=[2]
            v2 = reshape x1 [2,8]
            v3 = broadcast v2 [2,9,8] axes=[1]
            v4 = mul v1 v3
            return v4
        "#]],
    );
}

#[test]
fn a_transposed_product_is_swapped() {
    check(
        "x = input i32[4,2]
         y = input i32[4,3]
         t = permute x [1,0]
         p = matmul t y
         z = permute p [1,0]
         return z",
        expect![[r#"
            x0 = input i32[4,2]
            x1 = input i32[4,3]
            v0 = permute x1 [1,0]
            v1 = matmul v0 x0
            return v1
        "#]],
    );
}

#[test]
fn a_shared_product_is_not_swapped() {
    check(
        "x = input i32[4,2]
         y = input i32[4,3]
         t = permute x [1,0]
         p = matmul t y
         z = permute p [1,0]
         return z p",
        expect![[r#"
            x0 = input i32[4,2]
            x1 = input i32[4,3]
            v0 = permute x0 [1,0]
            v1 = matmul v0 x1
            v2 = permute v1 [1,0]
            return v2 v1
        "#]],
    );
}

#[test]
fn open_constraints_keep_the_types() {
    check(
        "x = input f32[n]
         one0 = const 1.0:f32
         one = broadcast one0 [3] axes=[0]
         y = mul one x
         z = detach y
         return z",
        expect![[r#"
            x0 = input f32[n]
            v0 = const 1.0:f32
            v1 = broadcast v0 [3] axes=[0]
            v2 = mul v1 x0
            require 3 = n
            return v2
        "#]],
    );
}

#[test]
fn index_errors_are_not_hidden() {
    let start = "x = input i32[3]
        zero = const 0:i64
        seven = const 7:i64
        no = const false:bool
        never = broadcast no [3] axes=[0]
        z = const 0:i32
        zeros = broadcast z [3] axes=[0]
        sevens = broadcast seven [3] axes=[0]";
    let faults = [
        "gather x sevens batch=0",
        "slice zeros seven axis=0 len=3 step=1",
        "pad zeros seven axis=0 len=3 step=1",
        "scatter_add x sevens x batch=0",
    ];
    let uses = [
        "y = select never bad x",
        "y = mul bad zeros",
        "c = lt bad x \n y = select c x x",
        "y = broadcast bad [0,3] axes=[0]",
        "c = concat x bad axis=0 \n y = slice c zero axis=0 len=3 step=1",
        "p = pad bad zero axis=0 len=9 step=1 \n y = slice p seven axis=0 len=1 step=1",
        "e = slice bad zero axis=0 len=0 step=1 \n y = concat x e axis=0",
        "e = slice bad zero axis=0 len=0 step=1 \n y = reduce_sum e axes=[0]",
        "e = slice bad zero axis=0 len=0 step=1 \n y = pad e zero axis=0 len=2 step=1",
        "e = broadcast bad [3,0] axes=[1] \n t = permute e [1,0] \n y = matmul e t",
    ];
    for (fault, usage) in faults.iter().flat_map(|fault| uses.map(|usage| (fault, usage))) {
        let graph: Graph = format!("{start}\nbad = {fault}\n{usage}\nreturn y").parse().unwrap();
        let error = interpret(&simplify(&graph), &[Tensor::new(&[3], &[1, 2, 3])]).unwrap_err();
        assert_eq!(error.cause, "index 7 is out of range for an axis of length 3", "{graph}");
    }
}

#[test]
fn long_chains_do_not_recurse() {
    let mut b = Builder::default();
    let x = b.input(Type::new(DType::F32, Shape::of(&[1])));
    let joined = (0..50_000).fold(x, |y, _| b.apply(Op::Concat(0), &[y, x]));
    let start = b.apply(Op::Const(0i64.into()), &[]);
    let first = b.apply(Op::Slice { axis: 0, len: 1.into(), step: 1 }, &[joined, start]);
    let sum = (0..50_000).fold(first, |y, _| b.binary(Binary::Add, y, x));
    let simplified = simplify(&b.finish([sum]));
    verify(&simplified).unwrap();
    assert!(simplified.nodes().len() > 50_000);
}

#[test]
fn random_graphs_keep_their_bits() {
    for seed in random::seeds(1000) {
        let (graph, inputs) = random::graph(seed);
        assert_same_results(&graph, &inputs);
    }
}

/// A step in a chain of views of a small array. Its indices may be out of range, and its other
/// attributes may not fit.
fn random_view(b: &mut Builder, x: Value, rng: &mut fastrand::Rng) -> Result<Values> {
    let shape = b.ty(x).shape.clone();
    let (mut dims, rank) = (shape.to_vec(), shape.rank());
    let (axis, size) = (rng.usize(..rank.max(1)), rng.choice([0, 1, 1, 1, 2, 2, 2, 3, 3]).unwrap());
    let step = rng.choice([1, 1, 2, -1]).unwrap();
    let start = b.apply(Op::Const(rng.choice([0i64, 0, 1, 2]).unwrap().into()), &[]);
    let other = rng.choice(b.nodes()).unwrap().result();
    match rng.u8(..10) {
        0 | 1 => {
            dims.insert(axis, size.into());
            b.try_apply(
                Op::Broadcast { shape: Shape::from_iter(dims), axes: Axes::one(axis) },
                &[x],
            )
        }
        2 => {
            let merged = dims.drain(axis..rank.min(axis + 2)).collect::<Shape>().elements();
            let parts = [merged.floor_div(&size.into()), size.into()];
            dims.splice(axis..axis, if rng.bool() { parts.to_vec() } else { vec![merged] });
            b.try_apply(Op::Reshape(Shape::from_iter(dims)), &[x])
        }
        3 => {
            let mut order: Vec<_> = (0..rank).collect();
            rng.shuffle(&mut order);
            b.try_apply(Op::Permute(order.into()), &[x])
        }
        4 | 5 => b.try_apply(Op::Slice { axis, len: size.into(), step }, &[x, start]),
        6 => b.try_apply(Op::Pad { axis, len: (size + 3).into(), step }, &[x, start]),
        7 => b.try_apply(Op::Concat(axis), &[x, other]),
        8 => {
            let axes = (0..rank).filter(|_| rng.bool()).collect();
            b.try_apply(Op::Reduce(*rng.choice(Reduction::ALL).unwrap(), axes), &[x])
        }
        _ => b.try_apply(Op::Binary(Binary::Mul), &[x, other]),
    }
}

#[test]
fn random_chains_of_views_keep_their_bits_and_their_faults() {
    for seed in random::seeds(10_000) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let input = Tensor::new(&[2, 3], &[-0.0f32, 1.0, 2.0, -3.0, 5.0, 7.0]);
        let mut b = Builder::default();
        let mut x = b.input(input.ty());
        for _ in 0..rng.usize(2..9) {
            x = random_view(&mut b, x, &mut rng).map_or(x, |results| results[0]);
        }
        assert_same_results(&b.finish([x]), &[input]);
    }
}
