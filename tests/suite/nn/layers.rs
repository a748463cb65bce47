//! Layers in training steps and graphs, at the edges of their dtypes, and as they are first drawn.

use jounce::prelude::*;
use nn::{init, loss};

#[test]
fn a_hybridized_step_moves_the_running_statistics() -> Result<()> {
    let step = hybridize_mut(|norm: &mut nn::BatchNorm, x: &Array| {
        let loss = |norm: &nn::BatchNorm| {
            let mut norm = norm.clone();
            (norm.forward(x, true).sum(..), norm)
        };
        let (slopes, moved) = grad_with_aux(loss)(norm);
        *norm = moved;
        slopes
    });
    let (mut norm, x) = (nn::BatchNorm::new(1), array([[10.0f32], [30.0]]));
    norm.momentum = 0.5;
    step(&mut norm, &x);
    let slopes = step(&mut norm, &x);
    assert_eq!(norm.running_mean.to_vec::<f32>()?, [15.0]);
    assert_eq!(norm.running_var.to_vec::<f32>()?, [150.25]);
    assert_eq!(norm.num_batches_tracked.item::<i64>()?, 2);
    assert_eq!((slopes.bias.item::<f32>()?, slopes.running_mean.item::<f32>()?), (2.0, 0.0));
    Ok(())
}

#[test]
fn an_embedding_has_a_row_sparse_gradient() {
    let total = |table: &nn::Embedding| table.forward(&array([7, 2])).sum(..);
    assert_eq!(grad(total)(&nn::Embedding::new(9, 2)).weight.storage(), Storage::RowSparse);
}

#[test]
fn dropout_draws_anew_and_its_gradient_sees_the_same_draw() -> Result<()> {
    random::seed(1);
    let both = hybridize(|x: &Array| {
        grad_with_aux(|x: &Array| {
            let y = nn::Dropout::new(0.75).forward(x, true);
            (y.sum(..), y)
        })(x)
    });
    let (slope, y) = both(&ones(4000));
    let y = y.to_vec::<f32>()?;
    assert_eq!(slope.to_vec::<f32>()?, y);
    assert!(y.iter().all(|&y| y == 0.0 || y == 4.0));
    assert!((900..1100).contains(&y.iter().filter(|&&y| y == 4.0).count()));
    assert_ne!(both(&ones(4000)).1.to_vec::<f32>()?, y);
    assert_eq!(nn::dropout(&array([f32::INFINITY]), 1.0).to_vec::<f32>()?, [0.0]);
    Ok(())
}

#[test]
fn a_graph_has_named_dimensions_and_keeps_its_initial_weights() -> Result<()> {
    let model = |x: &Array, labels: &Array| {
        random::seed(3);
        let x = nn::Gru::new(3, 4).forward(x, None).0;
        let x = nn::LayerNorm::new(4).forward(&x.swapaxes(0, 1));
        let causal = nn::Attention::default().causal();
        let x = nn::MultiheadAttention::new(4, 2).forward(&x, &x, &x, &causal).swapaxes(1, 2);
        let x = nn::BatchNorm::new(4).forward(&nn::GroupNorm::new(2, 4).forward(&x), true);
        loss::cross_entropy(&x.swapaxes(1, 2), labels)
    };
    let x = var("x", dims!["steps", "batch", 3], DType::F32);
    let labels = var("labels", dims!["batch", "steps"], DType::I32);
    let graph = Graph::new([("loss", model(&x, &labels))])?;

    let (x, labels) = (linspace(-2.0, 2.0, 18).reshape([3, 2, 3]), array([[0, 3, 1], [2, 2, 0]]));
    let found = graph.run([("x", &x), ("labels", &labels)])?.get("loss")?.to_vec::<f32>()?;
    let expected = model(&x, &labels).to_vec::<f32>()?;
    assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-4), "{found:?}");
    Ok(())
}

#[test]
fn half_floats_do_not_overflow_inside_a_layer() -> Result<()> {
    let x = array([[300.0f32, -300.0], [-300.0, 300.0]]).astype(DType::F16);
    let signs = [
        nn::layer_norm(&x, 1, None, None, 1e-5),
        nn::rms_norm(&x, 1, None, 1e-5),
        nn::BatchNorm::new(2).forward(&x, true),
        nn::scaled_dot_product_attention(&x, &x, &x, &nn::Attention::default()) / &x * x.sign(),
    ];
    let found = stack(signs, 0).to_vec::<f16>()?;
    assert_eq!(found, [1.0, -1.0, -1.0, 1.0].map(f16::from_f32).repeat(4));
    Ok(())
}

#[test]
fn an_impossible_class_costs_nothing() -> Result<()> {
    let p = array([0.0f32, 1.0]);
    let total = |x: &Array| {
        let binary = loss::binary_cross_entropy_with_logits(x, &zeros(2)).slice(s![0]);
        loss::cross_entropy(x, &p) + loss::kl_div(x, &p) + binary
    };
    let (value, slope) = value_and_grad(total)(&array([f32::NEG_INFINITY, 0.0]));
    assert_eq!((value.item::<f32>()?, slope.to_vec::<f32>()?), (0.0, vec![0.0, -1.0]));
    Ok(())
}

#[test]
fn initialisers_have_their_variances_and_bounds() -> Result<()> {
    random::seed(2);
    let (shape, fan_in, fan_out) = ([60, 20, 5], 100.0, 300.0);
    // Each with its variance, and its greatest magnitude in deviations if it has one.
    let (even, cut) = (Some(3f64.sqrt()), Some(2.0 / 0.879_625_66));
    let drawn = [
        (init::fan_in_uniform(shape, 100), 1.0 / (3.0 * fan_in), even),
        (init::xavier_uniform(shape, 2.0), 8.0 / (fan_in + fan_out), even),
        (init::xavier_normal(shape, 2.0), 8.0 / (fan_in + fan_out), None),
        (init::kaiming_uniform(shape), 2.0 / fan_in, even),
        (init::kaiming_normal(shape), 2.0 / fan_in, None),
        (init::lecun_uniform(shape), 1.0 / fan_in, even),
        (init::lecun_normal(shape), 1.0 / fan_in, cut),
    ];
    for (i, (weights, variance, bound)) in drawn.into_iter().enumerate() {
        let standard = |w| f64::from(w) / f64::sqrt(variance);
        let z: Vec<_> = weights.to_vec::<f32>()?.into_iter().map(standard).collect();
        let moment = |order| z.iter().map(|z| z.powi(order)).sum::<f64>() / z.len() as f64;
        assert!(moment(1).abs() < 0.05 && (moment(2) - 1.0).abs() < 0.06, "initialiser {i}");
        let greatest = z.iter().fold(0.0, |greatest, z| z.abs().max(greatest));
        let range = bound.map_or(3.0..6.0, |bound| bound * 0.98..bound * 1.000_01);
        assert!(range.contains(&greatest), "initialiser {i} reaches {greatest}");
    }
    Ok(())
}

#[test]
fn orthogonal_weights_are_orthogonal_along_their_shorter_side() -> Result<()> {
    let wide = init::orthogonal([3, 2, 2], 2.0).reshape([3, 4]);
    let tall = init::orthogonal([4, 3], 2.0);
    let products = stack([wide.matmul(wide.t()), tall.t().matmul(&tall)], 0);
    assert!(products.allclose_within(eye(3) * 4.0, 0.0, 1e-5).item::<bool>()?);
    Ok(())
}

#[test]
fn no_steps_keys_or_examples_give_empty_results_or_zeros() -> Result<()> {
    let (none, one) = (ones([0, 2]), ones([1, 2]));
    let (outputs, state) = nn::Gru::new(2, 2).forward(&none, Some(&one));
    let masked = nn::Attention::default().mask(&ones([1, 0]));
    let results = [
        outputs,
        state,
        nn::scaled_dot_product_attention(&one, &none, &none, &masked),
        nn::LayerNorm::new(2).forward(&none),
        loss::cross_entropy(&none, &arange(0)),
    ];
    assert_eq!(concatenate(results.map(|y| y.flatten()), 0).to_vec::<f32>()?, [1.0, 1.0, 0.0, 0.0]);
    Ok(())
}

/// PyTorch gives the same.
#[test]
fn attention_without_features_takes_the_mean() {
    let plain = nn::Attention::default();
    let attend = |[x, v]: [&Array; 2]| nn::scaled_dot_product_attention(x, x, v, &plain);
    crate::ops::ways::near([ones([2, 0]), array([[1.0f32], [3.0]])], attend, full([2, 1], 2.0));
}
