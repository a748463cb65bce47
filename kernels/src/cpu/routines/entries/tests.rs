//! The sparse routines against plain loops, with every set of instructions that the CPU has.

use std::collections::BTreeSet;

use fastrand::Rng;
use jounce_ir::{Complex32, Complex64, DType, Op, Scalar};

use super::super::{Plan, Routine};
use super::*;
use crate::Buffer;

struct Operand(DType, Layout, Buffer);

fn operand<T: Number>(elements: &[T], sizes: &[usize]) -> Operand {
    Operand(T::DTYPE, Layout::contiguous(sizes), Buffer::from_slice(elements).unwrap())
}

fn list<T: Number>(elements: &[T]) -> Operand {
    operand(elements, &[elements.len()])
}

fn read<T: Number>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks(size_of::<T>()).map(|bytes| Scalar::from_bytes(T::DTYPE, bytes).to()).collect()
}

fn run<T: Number>(op: &Entries, isa: Isa, operands: &[Operand], len: usize) -> Result<Vec<T>> {
    let planned: Vec<_> = operands.iter().map(|x| (x.0, &x.1)).collect();
    let mut routine = Routine::plan(&Op::Entries(op.clone()), &planned);
    let Plan::Sparse(sparse) = &mut routine.plan else { panic!("{routine} is not sparse") };
    sparse.isa = isa;
    let firsts: Vec<_> = operands.iter().map(|x| x.2.as_ptr().cast_const()).collect();
    let result = Buffer::from_bytes(&vec![0x7f; len * size_of::<T>() + 64])?;
    // SAFETY: the routine is planned for these operands, and the result has room.
    unsafe { routine.run(&firsts, result.as_ptr())? };
    let (result, guard) = result.bytes()?.split_at(len * size_of::<T>());
    assert_eq!(guard, [0x7f; 64], "{routine}");
    Ok(read(result))
}

fn check<T: Number>(op: Entries, operands: &[Operand], expected: &[T]) {
    for isa in Isa::available() {
        let actual = run::<T>(&op, isa, operands, expected.len()).unwrap();
        let sizes: Vec<_> = operands.iter().map(|x| &x.1.sizes).collect();
        assert!(actual == expected, "{op:?} of {} {sizes:?} with {isa:?}", T::DTYPE);
    }
}

/// Small whole numbers, whose sums are exact in any order.
fn numbers<T: Number>(rng: &mut Rng, len: usize) -> Vec<T> {
    let mut part = || f64::from(rng.i8(-3..4));
    (0..len).map(|_| Scalar::new(Complex64::new(part(), part())).to()).collect()
}

fn check_products<T: Number>(rng: &mut Rng, lens: &[usize], columns: usize, width: usize) {
    let (mut indptr, mut rows) = (vec![0i64], Vec::new());
    for (row, &len) in lens.iter().enumerate() {
        rows.extend(std::iter::repeat_n(row as i64, len));
        indptr.push(rows.len() as i64);
    }
    // The first column is hot, so that its sums fill blocks.
    let column = |_| if rng.bool() { 0 } else { rng.i64(0..columns as i64) };
    let indices: Vec<_> = rows.iter().map(column).collect();
    let values = numbers::<T>(rng, rows.len());
    let [a, b] = [lens.len(), columns].map(|rows| numbers::<T>(rng, rows * width));

    let [mut product, mut transposed, mut sampled] =
        [a.len(), b.len(), rows.len()].map(|len| vec![T::ZERO; len]);
    for (e, c) in (0..rows.len()).flat_map(|e| (0..width).map(move |c| (e, c))) {
        let (i, j) = (rows[e] as usize * width + c, indices[e] as usize * width + c);
        product[i] = product[i].plus(values[e].times(b[j]));
        transposed[j] = transposed[j].plus(values[e].times(a[i]));
        sampled[e] = sampled[e].plus(a[i].times(b[j]));
    }

    let (a, b) = (|| operand(&a, &[lens.len(), width]), || operand(&b, &[columns, width]));
    let matrix_and = |x| [list(&values), list(&indices), list(&indptr), x];
    check(Entries::Rows(rows.len().into()), &[list(&indptr)], &rows);
    check(Entries::Product, &matrix_and(b()), &product);
    check(Entries::TransposedProduct(columns.into()), &matrix_and(a()), &transposed);
    check(Entries::SampledProduct, &[a(), b(), list(&rows), list(&indices)], &sampled);
}

fn check_dtype<T: Number>(widths: &[usize]) {
    let rng = &mut Rng::with_seed(1);
    for &width in widths {
        let mut lens: Vec<_> =
            (0..rng.usize(1..40)).map(|_| rng.usize(..40) / 2 * rng.usize(..2)).collect();
        if width < 20 || width == 129 {
            lens.extend([BLOCK, 0, BLOCK + 1, 3 * BLOCK]);
            rng.shuffle(&mut lens);
        }
        let columns = rng.usize(1..60);
        check_products::<T>(rng, &lens, columns, width);
    }
}

#[test]
fn products_of_every_width() {
    check_dtype::<f32>(&[0, 1, 2, 7, 8, 16, 17, 32, 33, 64, 70, 96, 100, 128, 129, 2 * BLOCK + 3]);
    check_dtype::<f64>(&[1, 3, 8, 12, 17, 31, 40, 41, 56, 64, 65]);
    check_dtype::<i8>(&[1, 9]);
    check_dtype::<i64>(&[1, 5]);
    check_dtype::<Complex32>(&[1, 10]);
}

#[test]
fn products_that_are_empty_or_shared_among_threads() {
    let rng = &mut Rng::with_seed(2);
    let many: Vec<_> = (0..9000).map(|row| if row < 1500 { 0 } else { rng.usize(..6) }).collect();
    for width in [1, 9] {
        for (lens, columns) in [
            (&[][..], 0),
            (&[], 3),
            (&[0, 0], 0),
            (&[0, 0], 3),
            (&many, 700),
            (&many, 15_000),
            (&[0, 20_000, 0], 1),
        ] {
            check_products::<f32>(rng, lens, columns, width);
        }
    }
}

#[test]
fn long_sums_keep_their_small_terms() {
    // In `f32`, 2^24 + 1 rounds back to 2^24. Only the ones in the first block may be lost.
    let len = 8 * BLOCK;
    let mut values = vec![1f32; len];
    values[..BLOCK].fill(0.0);
    values[0] = 16_777_216.0;
    let total = 16_777_216.0 + (len - BLOCK) as f32;
    let (zeros, ones) = (vec![0i64; len], vec![1f32; len]);
    for width in [1, 3] {
        let x = operand(&ones[..width], &[1, width]);
        let operands = [list(&values), list(&zeros), list(&[0, len as i64]), x];
        check(Entries::Product, &operands, &vec![total; width]);
        check(Entries::TransposedProduct(1.into()), &operands, &vec![total; width]);
    }
    let [a, b] = [&values, &ones].map(|x| operand(x, &[1, len]));
    check(Entries::SampledProduct, &[a, b, list(&[0i64]), list(&[0i64])], &[total]);
}

#[test]
fn unsound_indices_stay_inside_the_arrays() {
    let wild = [i64::MIN, -1, 2, i64::MAX];
    for (isa, width) in Isa::available().flat_map(|isa| [(isa, 1), (isa, 5)]) {
        let x = || operand(&vec![1f32; 2 * width], &[2, width]);
        let with = |indptr: [i64; 3]| [list(&[1f32; 4]), list(&wild), list(&indptr), x()];
        for op in [Entries::Product, Entries::TransposedProduct(2.into())] {
            let result = run::<f32>(&op, isa, &with([0, 1, 4]), 2 * width).unwrap();
            assert!(result.iter().all(|sum| (0.0..=4.0).contains(sum)));
            for indptr in [[1, 2, 4], [0, 5, 4], [0, i64::MIN, 4], [0, 2, 5]] {
                let error = run::<f32>(&op, isa, &with(indptr), 2 * width).unwrap_err();
                assert_eq!(error.cause, "the indptr does not rise from 0 to 4");
            }
        }
        check(Entries::SampledProduct, &[x(), x(), list(&wild), list(&wild)], &[width as f32; 4]);
    }
}

#[test]
fn nonzero_lists_the_set_flags() {
    let rng = &mut Rng::with_seed(3);
    for (len, most) in [(0, 1), (1, 1), (63, 255), (64, 1), (65, 0), (1000, 1), (1001, 255)] {
        let flags: Vec<_> = (0..len).map(|_| rng.u8(..=most)).collect();
        let expected: Vec<_> = (0..len).filter(|&i| flags[i as usize] != 0).collect();
        assert_eq!(read::<i64>(nonzero(&flags).unwrap().bytes().unwrap()), expected);
    }
}

#[test]
fn distinct_sorts_and_drops_repeats() {
    let rng = &mut Rng::with_seed(4);
    for (len, bound) in [(0, 0), (1, 9), (300, 70), (300, 9000), (300, 1 << 40), (20_000, 5000)] {
        let mut keys: Vec<_> = (0..len).map(|_| rng.i64(0..bound)).collect();
        keys.extend_from_within(..len / 2);
        let expected = Vec::from_iter(BTreeSet::from_iter(keys.iter().copied()));
        for _ in 0..2 {
            let actual = distinct(&keys, bound as usize).unwrap();
            assert_eq!(read::<i64>(actual.bytes().unwrap()), expected, "{len} below {bound}");
            keys.sort();
        }
    }
}
