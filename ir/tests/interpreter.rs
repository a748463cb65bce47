//! The interpreter against values from NumPy.

use std::panic::Location;

use jounce_ir::{
    Binary, Builder, Element, Graph, Op, Origin, Result, Scalar, Tensor, Unary, evaluate, interpret,
};

fn binary<T: Element>(op: Binary, a: T, b: T) -> T {
    evaluate(&Op::Binary(op), &[a.into(), b.into()]).to()
}

/// Runs lines that define `y` from the inputs `a`, `b` and `c`.
fn run(lines: &str, inputs: &[Tensor]) -> Result<Tensor> {
    let declare = |(name, input): (char, &Tensor)| format!("{name} = input {}\n", input.ty());
    let header: String = ('a'..).zip(inputs).map(declare).collect();
    let graph: Graph = format!("{header}{lines}\nreturn y").parse()?;
    Ok(interpret(&graph, inputs)?.remove(0))
}

fn ints(sizes: &[usize], elements: &[i64]) -> Tensor {
    Tensor::new(sizes, elements)
}

fn arange(sizes: &[usize]) -> Tensor {
    ints(sizes, &Vec::from_iter(0..sizes.iter().product::<usize>() as i64))
}

#[track_caller]
fn check(lines: &str, inputs: &[Tensor], sizes: &[usize], expected: &[i64]) {
    assert_eq!(run(lines, inputs), Ok(ints(sizes, expected)));
}

#[test]
fn float_division_floors() {
    let (inf, nan) = (f32::INFINITY, f32::NAN);
    for [a, b, quotient, remainder] in [
        [-9.0, 4.0, -3.0, 3.0],
        [9.0, -4.0, -3.0, -3.0],
        [1.0, 0.1, 9.0, 0.09999999],
        [-0.0, 3.0, -0.0, 0.0],
        [6.0, -3.0, -2.0, -0.0],
        [1.0, 0.0, inf, nan],
        [-1.0, inf, -1.0, inf],
        [inf, 2.0, nan, nan],
        [-1e-10, 1.0, -1.0, 1.0],
        [1e10, 0.7, 1.4285714e10, 0.69898796],
    ] {
        let actual = [Binary::FloorDiv, Binary::Mod].map(|op| binary(op, a, b));
        assert_eq!(format!("{actual:?}"), format!("{:?}", [quotient, remainder]), "{a} by {b}");
    }
}

#[test]
fn integer_arithmetic_never_traps() {
    for [a, b, quotient, remainder] in
        [[-9, 4, -3, 3], [9, -4, -3, -3], [7, 0, 0, 0], [i32::MIN, -1, i32::MIN, 0]]
    {
        assert_eq!(
            [Binary::FloorDiv, Binary::Mod].map(|op| binary(op, a, b)),
            [quotient, remainder]
        );
    }
    assert_eq!(binary(Binary::FloorDiv, i64::MIN, -1), i64::MIN);
    assert_eq!(binary(Binary::Pow, 3, 40), 689_956_897);
    assert_eq!(binary(Binary::Pow, 3i64, (1 << 40) + 1), -5_135_550_532_504_518_653);
    assert_eq!([-2, -1, 0, 1, 2].map(|base| binary(Binary::Pow, base, -3)), [0, -1, 0, 1, 0]);
    assert_eq!(evaluate(&Op::Unary(Unary::Abs), &[i32::MIN.into()]), i32::MIN.into());
}

#[test]
fn floats_round_once() {
    use Unary::{Cos, Exp, Log, Sin, Sqrt, Tanh};
    let at = |op| evaluate(&Op::Unary(op), &[2.5f32.into()]).to::<f32>();
    let expected = [12.182494, 0.91629076, 0.5984721, -0.8011436, 0.9866143, 1.5811388];
    assert_eq!([Exp, Log, Sin, Cos, Tanh, Sqrt].map(at), expected);
    // The product is 2²⁴ + 1, a tie that the addend breaks. Rounding through `f64` would lose it.
    let args = [97.0f32, 172_961.0, 1e-20].map(Scalar::new);
    assert_eq!(evaluate(&Op::Fma, &args), 16_777_218f32.into());

    let x = Tensor::new(&[1, 3], &[16_777_216f32, 1.0, 1.0]);
    let total = [16_777_218f32];
    let inputs = [x, Tensor::new(&[3, 1], &[1f32; 3])];
    assert_eq!(run("y = reduce_sum a axes=[1]", &inputs), Ok(Tensor::new(&[1], &total)));
    assert_eq!(run("y = matmul a b", &inputs), Ok(Tensor::new(&[1, 1], &total)));
}

#[test]
fn nan_wins_a_maximum() {
    assert!(binary(Binary::Max, f32::NAN, 0.0).is_nan());
    assert!(binary(Binary::Min, 0.0, f32::NAN).is_nan());
    let greatest = run("y = reduce_max a axes=[0]", &[Tensor::new(&[3], &[2.0, f32::NAN, 9.0])]);
    assert!(greatest.unwrap().get(0).to::<f32>().is_nan());
}

#[test]
fn views_move_elements() {
    let x = [arange(&[2, 3]), ints(&[], &[2])];
    check(
        "y = broadcast a [2,2,3] axes=[1]",
        &x,
        &[2, 2, 3],
        &[0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5],
    );
    check("y = slice a b axis=1 len=2 step=-2", &x, &[2, 2], &[2, 0, 5, 3]);
    check("y = pad a b axis=0 len=3 step=-2", &x, &[3, 3], &[3, 4, 5, 0, 0, 0, 0, 1, 2]);
    check(
        "y = concat a b axis=1",
        &[arange(&[2, 1]), arange(&[2, 2])],
        &[2, 3],
        &[0, 0, 1, 1, 2, 3],
    );
    check("y = permute a [1,2,0]", &[arange(&[2, 2, 2])], &[2, 2, 2], &[0, 4, 1, 5, 2, 6, 3, 7]);
}

#[test]
fn elements_combine() {
    check("y = reduce_sum a axes=[0,2]", &[arange(&[2, 3, 2])], &[3], &[14, 22, 30]);
    check("y = reduce_prod a axes=[1]", &[arange(&[2, 0])], &[2], &[1, 1]);
    check("y = matmul a b", &[arange(&[2, 1, 2]), arange(&[2, 2, 2])], &[2, 1, 2], &[2, 3, 26, 31]);
    check("y = matmul a b", &[arange(&[2, 0]), arange(&[0, 1])], &[2, 1], &[0, 0]);
    let x = [ints(&[3], &[2, 3, 4]), ints(&[3], &[1, 10, 100])];
    check("y = recurrence a b axis=0 reverse=false", &x, &[3], &[1, 13, 152]);
    check("y = recurrence a b axis=0 reverse=true", &x, &[3], &[621, 310, 100]);
}

#[test]
fn indices_wrap_once() {
    let x = [arange(&[2, 3]), ints(&[2, 2], &[-1, 2, 0, -2]), ints(&[2, 2], &[10, 20, 30, 40])];
    check("y = gather a b batch=1", &x, &[2, 2], &[2, 2, 3, 4]);
    check("y = scatter_add a b c batch=1", &x, &[2, 3], &[0, 1, 32, 33, 44, 5]);
    check("y = scatter_set a b c batch=1", &x, &[2, 3], &[0, 1, 20, 30, 40, 5]);
    check("y = gather a b batch=0", &[arange(&[2, 3]), ints(&[], &[-1])], &[3], &[3, 4, 5]);
}

#[test]
fn an_index_out_of_range_is_an_error_even_for_an_empty_result() {
    for (line, start, index) in [
        ("y = gather a b batch=0", 3, 3),
        ("y = gather a b batch=0", -4, -4),
        ("y = slice a b axis=0 len=1 step=1", -1, -1),
        ("y = slice a b axis=0 len=2 step=2", 1, 3),
        ("y = slice a b axis=0 len=3 step=9223372036854775807", 1, i64::MAX),
        ("y = pad a b axis=0 len=3 step=-1", 1, -1),
    ] {
        let error = run(line, &[arange(&[3, 0]), ints(&[], &[start])]).unwrap_err();
        assert_eq!(error.cause, format!("index {index} is out of range for an axis of length 3"));
    }
    check("y = slice a b axis=0 len=0 step=1", &[arange(&[3]), ints(&[], &[9])], &[0], &[]);
}

#[test]
fn a_fault_has_the_origin_of_its_node() {
    let inputs = [arange(&[0]), ints(&[1], &[0])];
    let mut builder = Builder::default();
    builder.origin = Some(Origin::new("take", Location::caller()));
    let (origin, operands) = (builder.origin, inputs.each_ref().map(|x| builder.input(x.ty())));
    let y = builder.apply(Op::Gather { batch: 0 }, &operands);
    assert_eq!(interpret(&builder.finish([y]), &inputs).unwrap_err().origin, origin);
}

#[test]
fn inputs_must_fit() {
    let graph: Graph = "x = input f32[n]\n return x".parse().unwrap();
    let cause = |inputs: &[Tensor]| interpret(&graph, inputs).unwrap_err().cause;
    assert_eq!(cause(&[]), "the graph has 1 inputs, but got 0");
    assert_eq!(cause(&[arange(&[2])]), "input 0 is i64[2], not f32[2]");
}
