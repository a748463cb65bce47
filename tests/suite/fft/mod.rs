//! Fourier transforms.

mod table;

use std::f64::consts::TAU;

use jounce::Dim;
use jounce::prelude::*;
use jounce_ir::{Scalar, with_element};

use crate::transforms::assert_fails;

/// An array of these elements, made on the host so that it costs no program.
fn of(shape: &[usize], dtype: DType, element: impl Fn(usize) -> Complex64) -> Array {
    let elements = (0..shape.iter().product()).map(|i| Scalar::new(element(i)));
    with_element!(dtype, T => Array::from_vec(elements.map(Scalar::to::<T>).collect(), shape))
}

/// The array that `sample` in `tools/fft_cases.py` makes too.
fn sample(shape: &[usize], dtype: DType) -> Array {
    let eighths = |count: usize| count as f64 / 8.0;
    let element =
        |i| Complex64::new(eighths((i * i * 7 + 3) % 23) - 1.25, eighths((i * 5 + 1) % 17) - 0.75);
    of(shape, dtype, element)
}

fn elements(x: &Array) -> Vec<Complex64> {
    with_element!(x.dtype(), T => {
        x.to_vec::<T>().unwrap().into_iter().map(|z| Scalar::new(z).to()).collect()
    })
}

/// Rounding errors spread over a transform, so they are measured against its largest element.
#[track_caller]
fn assert_near(found: &Array, expected: &Array, what: &str) {
    assert_eq!(found.shape(), expected.shape(), "{what}");
    let epsilon =
        if found.dtype().real() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let (found, expected) = (elements(found), elements(expected));
    let allowed = 16.0 * epsilon * expected.iter().fold(0.0, |peak, z| z.norm().max(peak));
    for (i, (a, b)) in found.iter().zip(expected).enumerate() {
        assert!((a - b).norm() <= allowed, "{what}: [{i}] is {a}, not {b}");
    }
}

#[test]
fn long_transforms_find_their_tones() {
    // Interpreted GPU code is slow, and a GPU has no other path for greater lengths.
    let is_cpu = Device::chosen().unwrap().to_string().starts_with("cpu");
    let lengths: &[usize] = if is_cpu { &[1 << 17, 2 * 255 * 263, 65537] } else { &[4096, 1009] };
    for &n in lengths {
        let tones = [(1, Complex64::new(1.0, 0.5)), (n / 3, Complex64::new(-0.25, 1.0))];
        let wave = |j: usize| -> Complex64 {
            let tone = |&(k, a): &(usize, Complex64)| {
                a * Complex64::cis(TAU * (j * k % n) as f64 / n as f64)
            };
            (2.0 * tones.iter().map(tone).sum::<Complex64>().re).into()
        };
        let term = |k: usize| {
            let term = tones.iter().find(|tone| tone.0 == k.min(n - k));
            term.map_or(0.0.into(), |&(at, a)| if at == k { a } else { a.conj() } * n as f64)
        };
        let x = of(&[n], DType::F32, wave);
        let [whole, half] = [n, n / 2 + 1].map(|len| of(&[len], DType::Complex64, term));
        let found =
            [fft::fft(&x), fft::ifft(&whole), fft::rfft(&x), fft::options().n(n).irfft(&half)];
        eval(&found).unwrap();
        for (found, expected) in found.iter().zip([&whole, &x, &half, &x]) {
            assert_near(found, expected, &format!("{n} points"));
        }
    }
}

#[test]
fn one_graph_serves_odd_and_even_lengths_and_empty_batches() {
    let x = var("x", dims!["b", "n"], DType::F64);
    let n = x.dims()[1].clone();
    let round_trip = |x: &Array| fft::options().n(&n).irfft(&fft::rfft(x));
    let slope = grad(|x: &Array| round_trip(x).square().sum(..) / 2.0)(&x);
    let frequencies = fft::ifftshift(&fft::fftshift(&fft::fftfreq(&n, 0.5), ..), ..);
    let graph = Graph::new([("slope", slope), ("frequencies", frequencies)]).unwrap();
    let graph = Graph::from_json(&graph.to_json()).unwrap();
    let frequencies: [&[f64]; 3] = [&[0.0, 0.4, 0.8, -0.8, -0.4], &[0.0, 0.5, -1.0, -0.5], &[0.0]];
    for (batch, frequencies) in [2, 1, 0].into_iter().zip(frequencies) {
        let x = sample(&[batch, frequencies.len()], DType::F64);
        let found = graph.run([("x", &x)]).unwrap();
        assert_near(&found["slope"], &x, "the slope");
        assert_near(&found["frequencies"], &array(frequencies.to_vec()), "the frequencies");
    }
    assert!(graph.run([("x", &sample(&[2, 0], DType::F64))]).is_err());
}

#[test]
fn frequencies_and_shifts_are_numpys() {
    let grid = arange(6).reshape([2, 3]);
    let pairs = [
        (fft::rfftfreq(5, array(0.1f64)), array([0.0, 2.0, 4.0])),
        (fft::rfftfreq(4, 2), array([0.0, 0.125, 0.25])),
        (fft::fftshift(&grid, ..), array([[5, 3, 4], [2, 0, 1]])),
        (fft::ifftshift(&grid, -1), array([[1, 2, 0], [4, 5, 3]])),
    ];
    eval(&pairs).unwrap();
    assert_eq!([pairs[0].0.dtype(), pairs[1].0.dtype()], [DType::F64, DType::F32]);
    pairs.iter().for_each(|(found, expected)| assert_near(found, expected, "a helper"));
}

#[test]
fn any_dtype_layout_and_storage_is_taken() {
    let x = array([[1.0f32, 0.0], [2.0, 4.0]]);
    let rows = array([[1.0, 1.0], [6.0, -2.0]]);
    let pairs = [
        (fft::fft(&x.astype(DType::I64)), rows.clone()),
        (fft::rfft(&x.astype(DType::BF16)), rows.clone()),
        (fft::rfft(&x.to_storage(Storage::Csr)), rows.clone()),
        (fft::ifft(&x.to_storage(Storage::Csr)), &rows / 2),
        (fft::rfft(&x.t()), array([[3.0, -1.0], [4.0, -4.0]])),
        (fft::rfft(&ones([2, 2])), array([[2, 0], [2, 0]])),
        (fft::options().n(2).fft(&zeros([1, 0])), zeros([1, 2])),
        (fft::fft2(&zeros([0, 2, 3])), zeros([0, 2, 3])),
        (fft::fftn(&array(3.0f32)), array(3.0)),
    ];
    eval(&pairs).unwrap();
    for (i, (found, expected)) in pairs.iter().enumerate() {
        assert_eq!(found.dtype(), DType::Complex64);
        assert_near(found, expected, &format!("case {i}"));
    }
}

#[test]
fn a_gradient_passes_through_a_loop_and_a_laplacian() {
    // Each step moves the points along by one.
    let turns = of(&[3], DType::Complex128, |k| Complex64::cis(-TAU * k as f64 / 5.0));
    let moved = |x: &Array| fft::options().n(5).irfft(&(fft::rfft(x) * &turns));
    let (x, weights) = (sample(&[5], DType::F64), array([1.0, 2.0, 3.0, 4.0, 5.0]));
    let slope = grad(|x: &Array| iterate(2, moved, x).dot(&weights))(&x);
    assert_near(&slope, &array([3.0, 4.0, 5.0, 1.0, 2.0]), "the slope");

    let curvature = laplacian(|x: &Array| moved(x).square().dot(&weights))(&x);
    assert_near(&curvature, &array(30.0), "the Laplacian");
}

#[test]
fn a_nan_stays_in_its_line_and_is_traced() {
    let x = array([[1.0f32, 2.0], [f32::NAN, 0.0]]);
    let terms = elements(&fft::rfft(&x));
    assert_eq!(terms[..2], [3.0.into(), (-1.0).into()]);
    assert!(terms[2..].iter().all(|z| z.is_nan()));
    let infinite = array([f32::INFINITY; 2]);
    debug_nans(|| assert_fails(eval(&fft::fft(&infinite)), &["fft: it made a NaN"]));
}

#[test]
fn bad_arguments_name_the_transform_and_the_cause() {
    let (x, with) = (ones([2, 3]), fft::options);
    let cases = [
        (fft::fft(&array(1.0)), "fft: axis -1 is out of range"),
        (fft::ifft2(&ones(3)), "ifft2: axis -2 is out of range"),
        (fft::rfftn(&array(1.0)), "rfftn: needs an axis"),
        (fft::rfft(&complex(&x, &x)), "rfft: needs a real array, not complex64[2, 3]"),
        (fft::fft(&zeros([2, 0])), "fft: cannot transform 0 points along axis 1"),
        (fft::irfft(&ones(1)), "irfft: cannot transform 0 points"),
        (with().n(-1).ifft(&x), "ifft: cannot transform -1 points"),
        (with().n(Dim::int(1 << 60)).fft(&x), "over the limit"),
        (with().s([1i64 << 40, 1 << 40]).ifft2(&x), "ifft2: "),
        (with().axes([0, 1]).fft(&x), "fft: takes one axis"),
        (with().axes([1, -1]).fftn(&x), "fftn: [1, -1] names an axis of [2, 3] twice"),
        (with().n(4).fft2(&x), "fft2: needs one length for each of the axes [-2, -1]"),
        (fft::fftfreq(0, 1.0), "fftfreq: needs at least one point"),
        (fft::rfftfreq(4, &x), "rfftfreq: the spacing must be one real number"),
        (fft::fftshift(&x, 2), "fftshift: axis 2 is out of range"),
    ];
    for (result, text) in cases {
        assert_fails(result.check(), &[text, "mod.rs:"]);
    }
}
