//! Convolutions and pools under transforms, in other dtypes and at special values.

use jounce::prelude::*;
use nn::Window;

/// Small whole numbers, whose sums are exact in any order.
fn sample(seed: usize, shape: &[usize]) -> Array {
    let element = |i| ((i * i * 7 + i * seed + seed) % 5) as f32 - 2.0;
    Array::from_vec((0..shape.iter().product()).map(element).collect(), shape)
}

fn assert_same(found: &impl Tree, expected: &impl Tree) {
    eval(found).and(eval(expected)).unwrap();
    for (found, expected) in found.leaves().into_iter().zip(expected.leaves()) {
        assert_eq!(found.shape(), expected.shape());
        assert_eq!(found.to_vec::<f32>().unwrap(), expected.to_vec::<f32>().unwrap());
    }
}

fn grouped(x: &Array, w: &Array) -> Array {
    nn::conv(x, w, &Window::new().stride([2]).uneven_padding([(2, 1)]).dilation([1, 2]), 2)
}

/// The convolution and both its transposes.
fn all_three((x, w, y): &(Array, Array, Array)) -> Vec<Array> {
    let (output, pull_back) = vjp(|(x, w): &(Array, Array)| grouped(x, w), &(x.clone(), w.clone()));
    let (input, weights) = pull_back(y);
    vec![output, input, weights]
}

const SHAPES: [&[usize]; 3] = [&[2, 4, 3, 4], &[6, 2, 2, 2], &[2, 6, 3, 3]];

#[test]
fn vmap_over_any_operands_is_a_loop() {
    let shared = [0, 1, 2].map(|i| sample(i, SHAPES[i]));
    let stacks = [0, 1, 2].map(|i| sample(3 + i, &[&[2], SHAPES[i]].concat()));
    let cases = |lane: &[Array; 3]| -> Vec<Array> {
        let case = |mapped: u8| {
            let pick = |i: usize| [&shared, lane][usize::from(mapped >> i & 1)][i].clone();
            all_three(&(pick(0), pick(1), pick(2)))
        };
        [1, 2, 4, 7].into_iter().flat_map(case).collect()
    };
    let lanes = [0, 1].map(|lane| cases(&stacks.each_ref().map(|x| x.slice(s![lane]))));
    let looped: Vec<_> = lanes[0].iter().zip(&lanes[1]).map(|(a, b)| stack([a, b], 0)).collect();
    assert_same(&vmap(cases)(&stacks), &looped);
}

#[test]
fn other_dtypes_agree_with_floats() {
    let [x, w, y] = [0, 1, 2].map(|i| sample(i, SHAPES[i]));
    let expected = all_three(&(x.clone(), w.clone(), y.clone()));
    let whole = grouped(&x.astype(DType::I32), &w.astype(DType::I32));
    assert_eq!(whole.dtype(), DType::I32);
    assert_same(&whole.astype(DType::F32), &expected[0]);

    // The weight's factor of i comes out of the output, and its conjugate out of the input's gradient.
    let real = |x: &Array| complex(x, zeros_like(x));
    let found = all_three(&(real(&x), complex(zeros_like(&w), &w), real(&y)));
    assert_same(&vec![found[0].imag(), -found[1].imag(), found[2].real()], &expected);
}

#[test]
fn a_stored_graph_takes_any_batch_and_size() -> Result<()> {
    let (w, pool) = (sample(1, SHAPES[1]), nn::MaxPool::new([2]));
    let model = |x: &Array| {
        let features = pool.forward(&grouped(x, &w).relu());
        nn::conv_transpose(&features, &w, &Window::new().stride([2]), 2, &[1])
    };
    let both = |x: &Array| [model(x), grad(|x: &Array| model(x).sum(..))(x)];
    let [y, slope] = both(&var("x", dims!["n", 4, "h", "w"], DType::F32));
    let graph = Graph::from_json(&Graph::new([("y", y), ("slope", slope)])?.to_json())?;
    for shape in [[1, 4, 3, 4], [2, 4, 6, 5]] {
        let x = sample(0, &shape);
        let outputs = graph.run([("x", &x)])?;
        assert_same(&[outputs["y"].clone(), outputs["slope"].clone()], &both(&x));
    }
    assert!(graph.run([("x", &sample(0, &[1, 4, 1, 1]))]).and_then(|y| eval(&y["y"])).is_err());
    Ok(())
}

/// This shape takes Winograd's algorithm on a CPU, in which infinities would cancel.
#[test]
fn an_infinity_reaches_only_its_own_windows() -> Result<()> {
    let (mut x, mut expected) = (ones([1, 16, 10, 10]), full([1, 16, 8, 8], 144.0f32));
    x.set(s![0, 3, 4, 5], f32::INFINITY);
    expected.set(s![0, .., 2..5, 3..6], f32::INFINITY);
    assert_same(&nn::conv(&x, &ones([16, 16, 3, 3]), &Window::new(), 1), &expected);
    Ok(())
}

#[test]
fn a_maximum_keeps_nans_and_ignores_padding() {
    let x = array([[[-3.0f32, f32::NAN, -1.0, -2.0]]]);
    let pooled = nn::max_pool(&x, &[2], &Window::new().padding([1]));
    assert_eq!(pooled.to_string(), "[[[-3. nan nan -1. -2.]]]");
}

#[test]
fn a_long_window_sees_each_of_its_entries_in_order() {
    let (size, x) = (603, sample(1, &[1, 1, 1212]));
    let window = Window::new().stride([3]).dilation([2]);
    let elements = x.to_vec::<f32>().unwrap();
    let entries = |place: usize| elements[3 * place..].iter().copied().step_by(2).take(size);
    let seen = array([[[0, 1, 2].map(|place| entries(place).collect::<Vec<_>>())]]);
    assert_same(&nn::windows(&x, &[size], &window, 0), &seen);
    assert_same(&nn::sum_pool(&x, &[size], &window), &seen.sum(-1));

    let mut firsts = vec![0.0f32; elements.len()];
    for place in 0..3 {
        let peak = entries(place).fold(f32::MIN, f32::max);
        firsts[3 * place + 2 * entries(place).position(|entry| entry == peak).unwrap()] += 1.0;
    }
    let slope = grad(|x: &Array| nn::max_pool(x, &[size], &window).sum(..))(&x);
    assert_same(&slope, &array([[firsts]]));
}

#[test]
fn many_adaptive_windows_have_their_own_means() {
    for len in [7, 253] {
        let x = sample(2, &[1, 1, len, 1]);
        let elements = x.to_vec::<f32>().unwrap();
        let mean = |i: usize| {
            let window = &elements[i * len / 100..((i + 1) * len).div_ceil(100)];
            [window.iter().sum::<f32>() / window.len() as f32]
        };
        let expected = array([[(0..100).map(mean).collect::<Vec<_>>()]]);
        crate::ops::ways::near([x], |[x]| nn::adaptive_avg_pool(x, &[100, 1]), expected);
    }
}
