//! Values, gradients and names against PyTorch's, from `tools/nn_cases.py`, and higher derivatives
//! against finite differences.

use jounce::prelude::*;
use nn::loss;

/// The array that `sample` in the script makes too.
fn sample(seed: usize, shape: &[usize]) -> Array {
    let element = |i| ((i * i * 7 + i * seed + seed * 5) % 23) as f64 / 16.0 - 0.65625;
    Array::from_vec((0..shape.iter().product()).map(element).collect(), shape)
}

/// The layers in `f64`, with samples as their parameters.
fn sampled<L: Tree>(layers: &L) -> L {
    let (mut labels, mut seeds) = (layers.labels().into_iter(), 0..);
    layers.map(|leaf| match labels.next().unwrap().is_frozen {
        true if leaf.dtype() == DType::I64 => leaf.clone(),
        true => leaf.astype(DType::F64),
        false => sample(seeds.next().unwrap(), &leaf.shape()),
    })
}

/// Compares the results, the gradients of their inner product with samples, and the names.
fn compare<L: Tree>(case: &str, f: impl Fn(&(Vec<Array>, L)) -> Vec<Array>, x: &(Vec<Array>, L)) {
    let cases: serde_json::Value = serde_json::from_str(include_str!("expected.json")).unwrap();
    let field = |name: &str| cases[case][name].clone();
    let names: Vec<String> = serde_json::from_value(field("names")).unwrap();
    let shapes: Vec<Vec<usize>> = serde_json::from_value(field("shapes")).unwrap();
    let values: Vec<Vec<f64>> = serde_json::from_value(field("values")).unwrap();
    let own_name = |label: jounce::Label| label.name.split_once('.').unwrap().1.to_owned();
    assert_eq!(x.1.labels().into_iter().map(own_name).collect::<Vec<_>>(), names);

    let (mut found, pull_back) = vjp(&f, x);
    let weights = found.iter().enumerate().map(|(seed, y)| sample(seed, &y.shape())).collect();
    let slopes = pull_back(&weights);
    let labelled = slopes.leaves().into_iter().zip(slopes.labels());
    let trained = labelled.filter(|(_, label)| !label.is_frozen);
    found.extend(trained.map(|(slope, _)| slope.to_storage(Storage::Dense)));
    eval(&found).unwrap();
    assert_eq!(found.iter().map(Array::shape).collect::<Vec<_>>(), shapes);
    for (i, (found, expected)) in found.iter().zip(values).enumerate() {
        let found = found.to_vec::<f64>().unwrap();
        // PyTorch's slope of `hardsigmoid` is 1/6 in `f32`.
        let tolerance = if case == "activations" { 1e-8 } else { 1e-9 };
        let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs().max(1.0);
        assert!(found.iter().zip(&expected).all(is_close), "array {i}: {found:?} {expected:?}");
    }

    let halves = x.map(|x| if x.dtype() == DType::F64 { x.astype(DType::F16) } else { x.clone() });
    assert!(f(&halves).iter().all(|y| y.dtype() == DType::F16));
}

/// Finite differences take many programs, and the rules that they check are the same everywhere.
fn check_orders<X: Tree, Y: Tree>(f: impl Fn(&X) -> Y, x: &X, order: usize) {
    if Device::chosen().unwrap().to_string().starts_with("cpu") {
        check_grads(f, x, order).unwrap();
    }
}

fn check<L: Tree>(
    case: &str,
    inputs: &[&[usize]],
    layers: L,
    f: impl Fn(&[Array], &L) -> Vec<Array>,
) {
    let inputs = inputs.iter().zip(1..).map(|(shape, seed)| sample(seed, shape)).collect();
    let x = (inputs, sampled(&layers));
    let f = |(inputs, layers): &(Vec<Array>, L)| f(inputs, layers);
    compare(case, f, &x);
    check_orders(f, &x, 2);
}

fn every_activation(x: &Array) -> Vec<Array> {
    use nn::*;
    let plain = [relu, relu6, selu, gelu, silu, mish, sigmoid, tanh, log_sigmoid, softsign];
    let mut results = Vec::from(plain.map(|f| f(x)));
    results.extend([hard_sigmoid(x), hard_swish(x), glu(x, -1), gelu_tanh(x), softplus(x)]);
    results.extend([leaky_relu(x, 0.2), elu(x, 0.5), celu(x, 2.0)]);
    results
}

#[test]
fn activations() {
    let points = array([-30.0, -5.0, -3.0, -1.25, -0.25, 0.0, 0.5, 3.0, 6.0, 30.0]);
    compare("activations", |(x, ())| every_activation(&x[0]), &(vec![points], ()));
    check_orders(every_activation, &array([-4.0, -0.5, 1.0, 7.0]), 2);
    let smooth = [nn::gelu, nn::gelu_tanh, nn::silu, nn::mish, nn::log_sigmoid];
    check_orders(|x: &Array| smooth.map(|f| f(x)), &array([-2.0, 0.0, 1.5]), 3);
}

#[test]
fn activations_are_straight_far_from_zero() -> Result<()> {
    let all = |x: &Array| {
        let rising = [nn::gelu, nn::gelu_tanh, nn::silu, nn::mish, nn::hard_swish, nn::softplus];
        stack(rising.map(|f| f(x)).into_iter().chain([nn::elu(x, 1.0) + x.lt(0)]), 0)
    };
    let x = array([f32::NEG_INFINITY, -3e38, -200.0, 200.0, 3e38]);
    let found = stack(derivatives(all, &x, &ones(5), 3), 1).to_vec::<f32>()?;
    let expected = [[0.0, 0.0, 0.0, 200.0, 3e38], [0.0, 0.0, 0.0, 1.0, 1.0], [0.0; 5], [0.0; 5]];
    assert_eq!(found, expected.concat().repeat(7));
    Ok(())
}

#[test]
fn losses() {
    check("losses", &[&[2, 3], &[2, 3]], (), |inputs, ()| {
        let (x, target) = (&inputs[0], &inputs[1]);
        let (labels, p) = (&array([2, 0]), &target.softmax(-1));
        vec![
            loss::mse(x, target),
            loss::l1(x, target),
            loss::huber(x, target, 0.3),
            loss::binary_cross_entropy_with_logits(x, p),
            loss::cross_entropy(x, labels),
            loss::cross_entropy(x, p),
            loss::smoothed_cross_entropy(x, labels, 0.1),
            loss::smoothed_cross_entropy(x, p, 0.1),
            loss::nll(x, labels),
            loss::kl_div(x, p),
        ]
    });
}

#[test]
fn embedding_and_linear() {
    let layers = (nn::Embedding::new(4, 3), nn::Linear::new(3, 2));
    check("dense", &[&[2, 2, 3]], layers, |x, (table, linear)| {
        vec![linear.forward(&(table.forward(&array([[3, 0], [3, 1]])) + &x[0]))]
    });
}

#[test]
fn norms() {
    let layers = (nn::LayerNorm::new([4, 3]), nn::RmsNorm::new(3), nn::GroupNorm::new(2, 4));
    check("norms", &[&[2, 4, 3]], layers, |x, (layer, rms, group)| {
        vec![layer.forward(&x[0]), rms.forward(&x[0]), group.forward(&x[0])]
    });
}

#[test]
fn batch_norm() {
    let x = (vec![sample(1, &[3, 2, 1, 2])], sampled(&(nn::BatchNorm::new(2),)));
    let train_then_infer = |(x, (norm,)): &(Vec<Array>, (nn::BatchNorm,))| {
        let mut norm = norm.clone();
        let results = [norm.forward(&x[0], true), norm.forward(&x[0], false)];
        results.into_iter().chain([norm.running_mean.0, norm.running_var.0]).collect()
    };
    compare("batch_norm", train_then_infer, &x);
    check_orders(|(x, (norm,))| [true, false].map(|mode| norm.clone().forward(&x[0], mode)), &x, 2);
}

#[test]
fn attention() {
    check("attention", &[&[2, 3, 2], &[2, 4, 2], &[2, 4, 3], &[3, 4]], (), |x, ()| {
        let seen = array([[0, 0, 0, 0], [0, 0, 1, 1], [1, 0, 1, 1]]).astype(DType::Bool);
        let options = [
            nn::Attention::default().causal(),
            nn::Attention::default().causal().mask(&seen).scale(0.3),
            nn::Attention::default().mask(&select(&seen, &x[3], f64::NEG_INFINITY)),
        ];
        options.map(|given| nn::scaled_dot_product_attention(&x[0], &x[1], &x[2], &given)).into()
    });
}

#[test]
fn multihead_attention() {
    let layer = nn::MultiheadAttention::new(4, 2);
    let seen = array([[true, true, false], [false, true, true]]).reshape([2, 1, 1, 3]);
    check("multihead", &[&[2, 2, 4], &[2, 3, 4], &[2, 3, 4]], (layer,), |x, (layer,)| {
        vec![layer.forward(&x[0], &x[1], &x[2], &nn::Attention::default().mask(&seen))]
    });
}

#[test]
fn lstm() {
    let layer = nn::Lstm::stacked(3, 2, 1, true);
    check("lstm", &[&[3, 2, 3], &[2, 2, 2], &[2, 2, 2]], (layer,), |x, (layer,)| {
        let (y, (h, c)) = layer.forward(&x[0], Some(&(x[1].clone(), x[2].clone())));
        vec![y, h, c]
    });
}

#[test]
fn gru() {
    check("gru", &[&[3, 3]], (nn::Gru::stacked(3, 2, 2, false),), |x, (layer,)| {
        <[Array; 2]>::from(layer.forward(&x[0], None)).into()
    });
}

#[test]
fn convolutions() {
    use nn::{Conv, ConvTranspose, Window};
    let strides = |stride: &[usize]| Window::new().stride(stride);
    let layers = (
        Conv::new(2, 3, [3]).window(strides(&[2]).dilation([2]).uneven_padding([(3, 1)])),
        ConvTranspose::new(2, 2, [2])
            .window(strides(&[3]).padding([2]))
            .output_padding([1])
            .without_bias(),
        Conv::grouped(4, 2, [2, 3], 2).window(strides(&[1, 2]).padding([1, 2])),
        Conv::grouped(4, 4, [3, 3], 4).window(Window::new().padding([1])),
        ConvTranspose::grouped(4, 2, [3, 2], 2)
            .window(strides(&[2, 1]).padding([1, 0]).dilation([1, 2]))
            .output_padding([1]),
        Conv::new(1, 2, [2, 2, 2]).window(strides(&[1, 1, 2])),
    );
    check("convolutions", &[&[2, 2, 4], &[2, 4, 2, 3], &[1, 1, 2, 3, 5]], layers, |x, layers| {
        let (a, b, c, d, e, f) = layers;
        let [line, image, volume] = [&x[0], &x[1], &x[2]];
        vec![
            a.forward(line),
            b.forward(line),
            c.forward(image),
            d.forward(image),
            e.forward(image),
            f.forward(volume),
        ]
    });
}

#[test]
fn pooling() {
    use nn::{AvgPool, MaxPool, Window};
    let pools = |x: &Array, tied: &Array| {
        vec![
            MaxPool::new([2]).forward(tied),
            MaxPool::new([3]).window(Window::new().stride([2]).padding([1])).forward(tied),
            nn::max_pool(tied, &[2, 3], &Window::new().dilation([3, 1])),
            AvgPool::new([3, 2]).window(Window::new().padding([1, 0])).forward(x),
            nn::adaptive_avg_pool(x, &[2, 3]),
            nn::adaptive_avg_pool(x, &[1]),
            nn::windows(x, &[2, 3], &Window::new().stride([2]), 0),
        ]
    };
    let tie = |x: &Array| x + ((x * 2).floor() - x).detach();
    let x = (vec![sample(1, &[1, 2, 4, 5])], ());
    compare("pooling", |(x, ())| pools(&x[0], &tie(&x[0])), &x);
    let distinct = Array::arange(20, DType::F64).sin().reshape([1, 1, 4, 5]);
    check_orders(|x: &Array| pools(&x.square(), &x.exp()), &distinct, 2);
}
