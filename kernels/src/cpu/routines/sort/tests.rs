//! Sorts and searches against the interpreter, bit for bit, and words against the standard sort.

use fastrand::Rng;
use jounce_ir::{Builder, Complex64, Scalar, Tensor, interpret};

use super::super::Routine;
use super::words::Word;
use super::*;
use crate::Buffer;
use crate::layout::Layout;

/// Elements that are wild, often equal, or equal in all but their last bits.
fn elements(rng: &mut Rng, dtype: DType, sizes: &[usize]) -> Tensor {
    let special = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1.0, -1.0];
    let style = rng.u8(..4);
    let element = |_| {
        let mut bytes = rng.u128(..).to_le_bytes();
        if style == 0 || rng.u8(..16) == 0 || dtype == DType::Bool {
            let [re, im] = [(); 2].map(|()| rng.choice(special).unwrap());
            return Scalar::new(Complex64::new(re, im));
        }
        if style == 1 {
            bytes[1..].fill(0x3c);
        }
        Scalar::from_bytes(dtype, &bytes[..dtype.size()])
    };
    Tensor::collect(dtype, sizes, (0..sizes.iter().product()).map(element))
}

/// Returns the interpreter's result, having compared the routine's with it.
fn check(op: Op, operands: &[Tensor]) -> Tensor {
    let mut builder = Builder::default();
    let inputs: Vec<_> = operands.iter().map(|x| builder.input(x.ty())).collect();
    let result = builder.apply(op.clone(), &inputs);
    let expected = interpret(&builder.finish([result]), operands).unwrap().remove(0);

    let layouts: Vec<_> = operands.iter().map(|x| Layout::contiguous(x.sizes())).collect();
    let planned: Vec<_> = operands.iter().map(Tensor::dtype).zip(&layouts).collect();
    let buffers: Vec<_> = operands.iter().map(|x| Buffer::from_bytes(x.bytes()).unwrap()).collect();
    let firsts: Vec<_> = buffers.iter().map(|buffer| buffer.as_ptr().cast_const()).collect();
    // The bytes past the result must stay as they are.
    let guarded = [expected.bytes(), &[0x7f; 64]].concat();
    let result = Buffer::from_bytes(&vec![0x7f; guarded.len()]).unwrap();
    // SAFETY: the routine is planned for these operands, and the result has the interpreter's size.
    unsafe { Routine::plan(&op, &planned).run(&firsts, result.as_ptr()).unwrap() };
    assert!(result.bytes().unwrap() == guarded, "{op:?} of {}", operands[0].ty());
    expected
}

#[test]
fn every_dtype_sorts_as_the_interpreter_does() {
    let rng = &mut Rng::with_seed(1);
    for &dtype in DType::ALL {
        for round in 0..24 {
            let (rows, len) = match round {
                0 if dtype.size() >= 4 || dtype == DType::Bool => (1, 33_000),
                0..4 => (rng.usize(1..3), rng.usize(500..1500)),
                4..8 => (rng.usize(..9), round - 4),
                _ => (rng.usize(..4), rng.usize(..150)),
            };
            let x = [elements(rng, dtype, &[rows, len])];
            let sorted = check(Op::Sort, &x);
            for keep in [len, rng.usize(..=len), rng.usize(..=len / 30)] {
                check(Op::Argsort { len: keep.into(), reverse: rng.bool() }, &x);
            }
            let values = elements(rng, dtype, &[rows, if len > 150 { 3 } else { 20 }]);
            check(Op::Search(rng.choice(Side::ALL).copied().unwrap()), &[sorted, values]);
        }
    }
}

#[test]
fn searches_for_many_values() {
    let rng = &mut Rng::with_seed(3);
    let mut cases = Vec::new();
    for &dtype in DType::ALL {
        cases.push([40, 300].map(|len| elements(rng, dtype, &[len])));
    }
    // Ranges in which each key has a bucket, and in which keys share them.
    for reach in [1, 50, 3000] {
        cases.push([(60, reach), (400, reach + 20)].map(|(len, reach)| {
            let integers = (0..len).map(|_| Scalar::new(rng.i64(-reach..reach)));
            Tensor::collect(DType::I64, &[len], integers)
        }));
    }
    for [x, values] in cases {
        let operands = [check(Op::Sort, &[x]), values];
        for &side in Side::ALL {
            check(Op::Search(side), &operands);
        }
    }
}

fn check_words<W: Word + std::fmt::Debug>(rng: &mut Rng, len: usize) {
    let patterns: [&dyn Fn(u64, u64) -> u64; 6] = [
        &|_, noise| noise,
        &|_, noise| noise % 3,
        &|_, noise| !(noise % 2),
        &|i, _| i,
        &|i, _| !i,
        &|i, _| i.min(len as u64 - i),
    ];
    for pattern in patterns {
        let words: Vec<_> = (0..len as u64).map(|i| W::cut(pattern(i, rng.u64(..)))).collect();
        let mut expected = words.clone();
        expected.sort();
        let sorts: [fn(&mut [W], usize); 3] = [
            |words, keep| words::sort(words, keep, Team::One),
            |words, keep| words::sort(words, keep, Team::All),
            words::sort_portably,
        ];
        for sort in sorts {
            let (mut words, keep) = (words.clone(), rng.usize(..=2 * len).min(len));
            sort(&mut words, keep);
            words[keep..].sort();
            assert!(words == expected, "{keep} of {len}");
        }
    }
}

#[test]
fn words_of_any_number_and_pattern_sort() {
    let rng = &mut Rng::with_seed(2);
    for len in (0..400).chain([1000, 4097, 70_000]) {
        check_words::<u32>(rng, len);
        check_words::<u64>(rng, len);
    }
}
