//! Bad input, absent entries, and lengths that are known only at run time.

use super::{list, lowered, parse, run};
use crate::{Tensor, interpret};

fn cause(text: &str, inputs: &[Tensor]) -> String {
    interpret(&parse(text), inputs).unwrap_err().cause
}

#[test]
fn parts_that_are_not_canonical_are_refused() {
    // The sum reads neither the indices nor `indptr`.
    let text = "v = input f32[n]; i = input i64[n]; p = input i64[3]
                a = wrap v i p [2,4] storage=csr; s = reduce_sum a axes=[0,1]; return s";
    let parts = |indices, indptr| [Tensor::new(&[3], &[1f32; 3]), list(indices), list(indptr)];
    let sum = interpret(&parse(text), &parts(&[1, 3, 0], &[0, 2, 3])).unwrap();
    assert_eq!(sum, [Tensor::new(&[], &[3f32])]);
    for (indices, indptr, want) in [
        (&[1, 3, 0], &[1, 2, 3], "indptr[0] is 1, but indptr must start at 0"),
        (&[1, 3, 0], &[0, 4, 3], "indptr[2] is 3, but indptr must never decrease"),
        (&[1, 3, 0], &[0, 2, 2], "indptr[2] is 2, but indptr must end at the number of entries"),
        (&[1, 4, 0], &[0, 2, 3], "indices[1] is 4, which is out of range for an axis of length 4"),
        (
            &[1, 2, -1],
            &[0, 2, 3],
            "indices[2] is -1, which is out of range for an axis of length 4",
        ),
        (&[1, 1, 0], &[0, 2, 3], "indices[1] is 1, but indices must rise strictly within each row"),
    ] {
        assert_eq!(cause(text, &parts(indices, indptr)), want);
    }
    let rows = "v = input f32[2]; i = input i64[2]; a = wrap v i [4] storage=row_sparse; return a";
    let want = "indices[1] is 0, but indices must rise strictly";
    assert_eq!(cause(rows, &[Tensor::new(&[2], &[1f32; 2]), list(&[2, 0])]), want);
}

#[test]
fn an_index_out_of_range_is_an_error_even_if_nothing_reads_it() {
    let ones = "o = const 1:f32; x = broadcast o [4,3] axes=[0,1]";
    let text = format!("i = input i64[2]; {ones}; e = extract x i i storage=csr; return e");
    let want = "column 3 at position 1 is out of range for an axis of length 3";
    assert_eq!(cause(&text, &[list(&[-3, 3])]), want);
    let text = "i = input i64[2]; a = assemble i i [4] storage=row_sparse; return a";
    let want = "index -5 at position 0 is out of range for an axis of length 4";
    assert_eq!(cause(text, &[list(&[-5, 3])]), want);
    for storage in ["csr", "csc", "row_sparse"] {
        let text = format!(
            "i = input i64[]; {ones}; a = to_storage x storage={storage}
             s = slice a i axis=0 len=2 step=2; t = reduce_sum s axes=[0,1]; return t"
        );
        let want = "index 4 is out of range for an axis of length 4";
        assert_eq!(cause(&text, &[Tensor::new(&[], &[2i64])]), want);
    }
}

#[test]
fn an_absent_entry_takes_no_part_in_a_product() {
    let (a, b) = (Tensor::new(&[2, 1], &[0f32, 2.0]), Tensor::new(&[2, 1], &[f32::NAN, 3.0]));
    for left in ["csr", "csc", "row_sparse"] {
        for right in ["csr", "csc", "row_sparse", ""] {
            let inputs = format!("a = input {left} f32[2,1]; b = input {right} f32[2,1]");
            let graph = parse(&format!("{inputs}; p = mul a b; q = mul b a; return p q"));
            let product = Tensor::new(&[2, 1], &[0f32, 6.0]);
            assert_eq!(run(&graph, &[a.clone(), b.clone()]), [product.clone(), product]);
            if matches!(right, "row_sparse" | "") {
                let dot =
                    "t = permute a [1,0]; p = matmul t b; u = permute b [1,0]; q = matmul u a";
                let wanted = if left == "row_sparse" || right.is_empty() { "p q" } else { "p" };
                let graph = parse(&format!("{inputs}; {dot}; return {wanted}"));
                let dots = run(&graph, &[a.clone(), b.clone()]);
                assert!(dots.iter().all(|dot| *dot == Tensor::new(&[1, 1], &[6f32])), "{graph}");
            }
        }
    }
}

#[test]
fn a_length_is_defined_even_if_nothing_else_of_its_pattern_is_read() {
    let graph = parse(
        "x = input f32[2,2]; a = to_storage x storage=csr; o = const 1:f32
         ones = broadcast o [2,2] axes=[0,1]; m = mask ones a; n = reduce_sum m axes=[0,1]; return n",
    );
    let x = Tensor::new(&[2, 2], &[5f32, 0.0, 6.0, 7.0]);
    assert_eq!(run(&graph, &[x]), [Tensor::new(&[], &[3f32])]);
}

#[test]
fn names_do_not_clash_with_the_callers() {
    let graph = parse(
        "i = input i64[nnz2]; a = input row_sparse f32[4]; e = extract a i storage=row_sparse
         return e",
    );
    let inputs = [list(&[3, 0, -1]), Tensor::new(&[1], &[5f32]), list(&[3])];
    let got = interpret(&lowered(&graph).graph, &inputs).unwrap();
    assert_eq!(got, [Tensor::new(&[3], &[5f32, 0.0, 5.0])]);
}
