use expect_test::expect;

use super::{assert_same_results, check};
use crate::{DType, Graph, Op, Scalar, Tensor, Value, simplify};

#[test]
fn constants_move_in_and_invariant_work_moves_out() {
    check(
        "w = input f32[3]
         x = input f32[3]
         xs = input f32[4,3]
         two = const 2:f32
         twos = broadcast two [4,3] axes=[0,1]
         a b dead same ys unused = scan x w x xs twos {
           a = input f32[3]
           w = input f32[3]
           dead = input f32[3]
           x = input f32[3]
           k = input f32[3]
           e = exp w
           p = mul a e
           q = add p k
           d = add dead x
           return q w d x a d
         } fixed=0 carries=3 len=4 reverse=false
         return a b same ys",
        expect![[r#"
            x0 = input f32[3]
            x1 = input f32[3]
            x2 = input f32[4,3]
            v0 = exp x0
            v1 v2 = scan v0 x1 {
              x0 = input f32[3]
              x1 = input f32[3]
              v0 = const 2.0:f32
              v1 = broadcast v0 [3] axes=[0]
              v2 = mul x0 x1
              v3 = add v2 v1
              return v3 x1
            } fixed=1 carries=1 len=4 reverse=false
            return v1 x0 x2 v2
        "#]],
    );
}

#[test]
fn work_that_can_fault_stays_in_a_loop_that_may_not_run() {
    let inputs = "t = input f32[3]\n i = input i64[]\n x = input f32[]";
    let graph = format!(
        "{inputs}\n y = while_loop t i x {{ {inputs}\n z = neg x\n c = lt x z\n return c }}\
         {{ {inputs}\n g = gather t i batch=0\n y = add x g\n return y }}\n return y"
    );
    let graph = simplify(&graph.parse().unwrap());
    assert_eq!(graph.nodes().iter().map(|node| node.op.name()).collect::<Vec<_>>(), ["while_loop"]);
}

#[test]
fn known_conditions_and_short_loops_leave_no_region() {
    let [sin, cos] =
        ["sin", "cos"].map(|f| format!("{{ x = input f32[]\n y = {f} x\n return y }}"));
    let body = "{ x = input f32[]\n y = exp x\n return y x } fixed=0 carries=1 reverse=false";
    check(
        &format!(
            "x = input f32[]\n no = const false:bool\n a = cond no x {sin} {cos}
             b bs = scan a {body} len=1\n c cs = scan b {body} len=0
             d = while_loop c {{ x = input f32[]\n no = const false:bool\n return no }} {sin}
             e = checkpoint d {sin}\n dead = checkpoint e {cos}\n return e bs cs"
        ),
        expect![[r#"
            x0 = input f32[]
            v0 = cos x0
            v1 = exp v0
            v2 = reshape v0 [1]
            v3 = const 0.0:f32
            v4 = broadcast v3 [0] axes=[0]
            v5 = sin v1
            return v5 v2 v4
        "#]],
    );
}

#[test]
fn checkpoints_stay_apart_from_the_work_that_they_repeat() {
    let sin = "{ x = input f32[]\n y = sin x\n return y }";
    let text = format!(
        "x = input f32[]\n a = sin x\n b = checkpoint a {sin}\n c = checkpoint x {sin}\n return b c"
    );
    let graph = simplify(&text.parse().unwrap());
    let ops: Vec<_> = graph.nodes().iter().map(|node| node.op.name()).collect();
    assert_eq!(ops, ["sin", "checkpoint", "checkpoint"]);
}

/// Each loop needs three rounds to find its live carries, so a search at each level would not end.
#[test]
fn deep_nests_are_pruned_in_one_sweep() {
    let inputs = ["a", "b", "c", "d"].map(|x| format!("{x} = input f32[]\n")).concat();
    let mut body = format!("{inputs} e = sin a\n f = sin d\n return b c e f");
    for _ in 0..30 {
        let attributes = "fixed=0 carries=4 len=2 reverse=false";
        body =
            format!("{inputs} e f g h = scan a b c d {{ {body} }} {attributes}\n return f g e h");
    }
    let graph: Graph = format!("{} e", body.strip_suffix(" f g e h").unwrap()).parse().unwrap();
    let (simplified, mut depth) = (simplify(&graph), 0);
    let mut graph = &simplified;
    while let Some(body) = graph.nodes().iter().map(|node| &node.op).flat_map(Op::regions).next() {
        assert_eq!(body.inputs().len(), 3);
        (graph, depth) = (body, depth + 1);
    }
    assert_eq!(depth, 30);
}

#[test]
fn slices_meet_a_fixed_matrix_in_one_product() {
    let text = "w = input f32[32,40]\n h = input f32[1,32]\n xs = input f32[3,40]
        g = scan w h xs {
          w = input f32[32,40]\n h = input f32[1,32]\n x = input f32[40]
          t = permute w [1,0]\n row = reshape x [1,40]\n a = matmul row t
          column = reshape x [40,1]\n c = matmul w column\n b = reshape c [1,32]
          p = matmul h w\n q = matmul p t\n s = add a b\n g = sub s q\n return g
        } fixed=1 carries=1 len=3 reverse=true
        return g";
    let graph: Graph = text.parse().unwrap();
    let simplified = simplify(&graph);
    let products =
        |graph: &Graph| graph.nodes().iter().filter(|node| node.op == Op::Matmul).count();
    let body = simplified.nodes().iter().flat_map(|node| node.op.regions()).next().unwrap();
    assert_eq!([products(&simplified), products(body)], [1, 2]);
    let input = |&input: &Value| {
        let sizes = graph.ty(input).shape.fixed().unwrap();
        let numbers = (0..sizes.iter().product()).map(|i: usize| Scalar::new((i % 7) as f32));
        Tensor::collect(DType::F32, &sizes, numbers)
    };
    assert_same_results(&graph, &graph.inputs().iter().map(input).collect::<Vec<_>>());
}
