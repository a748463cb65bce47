use expect_test::{Expect, expect};
use jounce_ir::{DType, Scalar, Tensor, interpret};

use super::{Plan, Step, cut_into_pieces, fuse, fuse_for_vectors};

fn check(text: &str, expected: Expect) {
    compare(&fuse(&jounce_ir::simplify(&text.parse().unwrap()), |_, _, _| true), expected);
}

fn check_for_vectors(text: &str, expected: Expect) {
    let graph = jounce_ir::simplify(&text.parse().unwrap());
    let graph = cut_into_pieces(&graph).unwrap_or(graph);
    compare(&fuse_for_vectors(&graph, |_, _, _| true), expected);
}

/// One line per step: a kernel's outer and inner axes, and its traffic.
fn compare(plan: &Plan, expected: Expect) {
    let line = |step: &Step| match step {
        Step::Routine { op, .. } => format!("{}\n", op.name()),
        Step::Control { op, .. } => format!("{}\n", op.name()),
        Step::Kernel(launch) => {
            let text = launch.kernel.to_string();
            let [loads, stores, sums] =
                [" load ", " store ", " into "].map(|s| text.matches(s).count());
            let (outer, inner) = (&launch.outer, &launch.kernel.inner);
            format!("{outer:?} x {inner:?}: {loads} loads, {stores} stores, {sums} accumulators\n")
        }
    };
    expected.assert_eq(&plan.steps.iter().map(line).collect::<String>());
}

#[test]
fn a_chain_with_views_and_two_outputs_is_one_kernel() {
    check(
        "x = input f32[50,60]
         y = input f32[60,50]
         t = permute y [1,0]
         a = add x t
         r = reshape a [3000]
         b = tanh r
         return a b",
        expect![[r#"
            [50] x [60]: 2 loads, 2 stores, 0 accumulators
        "#]],
    );
}

#[test]
fn rows_columns_and_totals_reduce_in_one_kernel() {
    check(
        "x = input f32[100,200]
         m = reduce_max x axes=[1]
         wide = broadcast m [100,200] axes=[1]
         y = sub x wide
         c = reduce_sum y axes=[0]
         t = reduce_sum y axes=[0,1]
         return y c t",
        expect![[r#"
            [100] x [200]: 1 loads, 1 stores, 2 accumulators
        "#]],
    );
}

#[test]
fn a_column_result_is_read_by_a_later_kernel() {
    check(
        "x = input f32[100,200]
         m = reduce_max x axes=[0]
         wide = broadcast m [100,200] axes=[0]
         y = sub x wide
         return y",
        expect![[r#"
            [100] x [200]: 1 loads, 0 stores, 1 accumulators
            [100] x [200]: 2 loads, 1 stores, 0 accumulators
        "#]],
    );
}

#[test]
fn cheap_values_are_recomputed_and_costly_ones_stored() {
    let graph = |op: &str| {
        format!(
            "x = input f32[100,100]
             a = {op} x
             b = sin a
             p = matmul b x
             y = mul p a
             return y"
        )
    };
    check(
        &graph("abs"),
        expect![[r#"
        [10000] x []: 1 loads, 1 stores, 0 accumulators
        matmul
        [10000] x []: 2 loads, 1 stores, 0 accumulators
    "#]],
    );
    check(
        &graph("exp"),
        expect![[r#"
        [10000] x []: 1 loads, 2 stores, 0 accumulators
        matmul
        [10000] x []: 2 loads, 1 stores, 0 accumulators
    "#]],
    );
}

#[test]
fn a_short_axis_is_unrolled_and_the_long_one_vectorised() {
    check(
        "x = input f32[500,3]
         a = broadcast x [500,500,3] axes=[0]
         b = broadcast x [500,500,3] axes=[1]
         gap = sub a b
         square = mul gap gap
         distance = reduce_sum square axes=[2]
         nearest = reduce_min distance axes=[1]
         return nearest",
        expect![[r#"
            [500] x []: 3 loads, 3 stores, 0 accumulators
            [500] x [500]: 6 loads, 1 stores, 0 accumulators
        "#]],
    );
}

#[test]
fn parts_are_written_straight_into_a_concatenation() {
    check(
        "x = input f32[10,20]
         a = exp x
         b = sin x
         y = concat a b axis=1
         return y",
        expect![[r#"
            [10] x [20]: 1 loads, 2 stores, 0 accumulators
        "#]],
    );
}

#[test]
fn a_long_chain_is_cut_into_kernels_of_bounded_size() {
    let links: String = (0..5000).map(|i| format!("x{} = add x{i} x0\n", i + 1)).collect();
    check(
        &format!("x0 = input f32[8]\n{links}return x5000"),
        expect![[r#"
        [8] x []: 1 loads, 1 stores, 0 accumulators
        [8] x []: 2 loads, 1 stores, 0 accumulators
        [8] x []: 2 loads, 1 stores, 0 accumulators
    "#]],
    );
}

#[test]
fn nested_concatenations_are_written_once() {
    check(
        "x = input f32[10,20]
         y = input f32[5,40]
         row = concat x x axis=1
         all = concat row y axis=0
         return all",
        expect![[r#"
            [200] x []: 1 loads, 1 stores, 0 accumulators
            [10] x [20]: 1 loads, 2 stores, 0 accumulators
        "#]],
    );
}

#[test]
fn shifted_operands_are_read_in_place_and_edges_join_the_rows() {
    check_for_vectors(
        "x = input f32[200,99]
         edge = input f32[200,1]
         y = input f32[200,100]
         shifted = concat edge x axis=1
         sum = add shifted y
         return sum",
        expect![[r#"
            [200] x [99]: 4 loads, 2 stores, 0 accumulators
        "#]],
    );
}

#[test]
fn a_short_middle_axis_is_reduced_as_it_is_computed() {
    check_for_vectors(
        "x = input f32[64,5,40]
         e = exp x
         s = reduce_sum e axes=[1]
         y = log s
         return y",
        expect![[r#"
            [64] x [40]: 5 loads, 1 stores, 0 accumulators
        "#]],
    );
}

#[test]
fn a_long_middle_axis_is_moved_to_the_front() {
    check_for_vectors(
        "x = input f32[8,50,40]
         e = exp x
         s = reduce_sum e axes=[1]
         return s",
        expect![[r#"
            [50] x [8, 40]: 1 loads, 0 stores, 1 accumulators
        "#]],
    );
}

#[test]
fn work_follows_a_transposed_input_through_memory() {
    check_for_vectors(
        "x = input f32[40,300]
         t = permute x [1,0]
         e = exp t
         s = reduce_sum e axes=[0]
         return s",
        expect![[r#"
            [40] x [300]: 1 loads, 1 stores, 0 accumulators
        "#]],
    );
}

#[test]
fn tiny_products_are_vectorised_along_the_batch() {
    check_for_vectors(
        "a = input f32[2000,2,2]
         b = input f32[2000,2,2]
         p = matmul a b
         return p",
        expect![[r#"
            [2000] x []: 8 loads, 4 stores, 0 accumulators
        "#]],
    );
}

#[test]
fn a_tiny_product_of_negative_zeros_is_positive() {
    let text = "a = input f32[2048,2]; b = input f32[2,2]; c = matmul a b; return c";
    let graph = super::unroll::tiny_products(&text.replace(';', "\n").parse().unwrap()).unwrap();
    let inputs = [([2048, 2], 0.0), ([2, 2], -1.0)].map(|(sizes, value)| {
        let value = Scalar::of(DType::F32, value);
        Tensor::collect(DType::F32, &sizes, std::iter::repeat_n(value, 2 * sizes[0]))
    });
    assert!(interpret(&graph, &inputs).unwrap()[0].bytes().iter().all(|&byte| byte == 0));
}
