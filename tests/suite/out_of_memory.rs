//! Under a memory cap, a routine that lacks working memory gives an error, and the right value once
//! there is room. The test starts itself again under `ulimit -v`.

use jounce::prelude::*;

use crate::capped::with_address_space;

/// The bytes that are given back at a time.
const UNIT: usize = 128 << 10;
const LEN: usize = 1 << 16;

/// Takes memory until none is left, or `most` blocks.
fn ballast(bytes: usize, most: usize) -> Vec<Vec<u8>> {
    let block = || {
        let mut block = Vec::new();
        block.try_reserve_exact(bytes).ok().map(|()| block)
    };
    let mut blocks = Vec::with_capacity(most);
    blocks.extend(std::iter::from_fn(block).take(most));
    blocks
}

/// Runs `work` with no room, then with more and more.
fn squeeze(name: &str, work: &dyn Fn() -> Array) -> Result<()> {
    // This makes the pool give up its free blocks.
    assert!(eval(&random::uniform([1usize << 34])).is_err());
    // Holes in the heap serve the small allocations that cannot report a failure.
    let mut holes = ballast(UNIT / 4, 256);
    let mut spare = ballast(UNIT, 2048);
    let rest = [64 << 20, 2 << 20, UNIT].map(|bytes| ballast(bytes, 1024));
    holes.iter_mut().step_by(2).for_each(|hole| *hole = Vec::new());
    let mut failures = 0;
    let squeezed = loop {
        let result = work();
        let Err(error) = eval(&result) else { break result };
        assert!(error.cause.contains("memory") && !spare.is_empty(), "{name}: {error}");
        failures += 1;
        spare.truncate(spare.len().saturating_sub(1 + (2048 - spare.len()) / 4));
    };
    drop((holes, spare, rest));
    assert!(failures > 0, "{name} needs no memory");
    let expected = work();
    let error = (&squeezed - &expected).abs().max(..).astype(DType::F64).item::<f64>()?;
    assert!(error < 1e-9, "{name} is off by {error}");
    Ok(())
}

fn squeeze_all() -> Result<()> {
    let noise = |len: usize| -> Vec<f64> {
        let mut rng = fastrand::Rng::with_seed(len as u64);
        (0..len).map(|_| rng.f64()).collect()
    };
    let x = array(noise(LEN));
    let keys = (&x * 1e12).astype(DType::I64);
    let places = (&x * LEN as f64).astype(DType::I64);
    let (tall, square) =
        (x.reshape([LEN / 32, 32]), x.reshape([256, 256]).astype(DType::Complex128));
    let a = sparse::from_triplets(&x, &places % 64, &places, [64, LEN]);
    let (rough, row) = (array(noise(16_411)), x.slice_axis(0, 0..64));
    // Starting the pool takes memory too.
    eval(&[&keys, &places, &tall, &square, &a, &row, &x.sort(0)].map(Array::clone))?;
    let cases: [(&str, &dyn Fn() -> Array); 8] = [
        ("topk", &|| x.topk(LEN / 8, 0).1),
        ("from_rows", &|| sparse::from_rows(&x, &keys, [1usize << 40]).data()),
        ("transposed product", &|| row.matmul(&a)),
        ("fft", &|| fft::fft(&rough)),
        ("fft of columns", &|| fft::options().axis(0).rfft(&x.reshape([LEN / 2, 2]))),
        ("complex product", &|| square.matmul(&square)),
        ("qr", &|| linalg::qr(&tall).r),
        ("svd", &|| linalg::svdvals(&tall)),
    ];
    cases.into_iter().try_for_each(|(name, work)| squeeze(name, work))
}

#[test]
fn routines_report_a_lack_of_working_memory() {
    with_address_space(4_000_000 * 1024, squeeze_all);
}
