//! What layers and losses refuse.

use expect_test::expect;
use jounce::prelude::*;
use nn::{Attention, loss};

/// The message of each array's error, which must blame this file.
fn messages(arrays: &[Array]) -> String {
    let line = |array: &Array| {
        let error = eval(array).unwrap_err();
        let origin = error.origin.unwrap();
        assert_eq!(origin.at.file(), file!(), "{error}");
        format!("{}: {}\n", origin.op, error.cause)
    };
    arrays.iter().map(line).collect()
}

#[test]
fn convolutions_and_pools_name_the_cause() {
    use nn::{Conv, ConvTranspose, MaxPool, Window};
    let x = ones([2, 4, 5, 5]);
    let refused = [
        Conv::new(3, 2, [3, 3]).forward(&x),
        Conv::new(4, 2, [3]).forward(&x),
        Conv::new(4, 2, [3, 6]).forward(&x),
        Conv::grouped(4, 3, [3, 3], 2).forward(&x),
        Conv { bias: Some(ones(1)), ..Conv::new(4, 2, [1, 1]) }.forward(&x),
        nn::conv(&x, &ones([2, 4, 1, 1]), &Window::new(), 0),
        nn::conv(&x, &ones([2, 4, 1, 1]), &Window::new().stride([0]), 1),
        ConvTranspose::new(2, 4, [3, 3]).forward(&x),
        ConvTranspose::new(4, 2, [2, 2]).window(Window::new().padding([3])).forward(&x),
        MaxPool::new([2, 2, 2]).forward(&x),
        MaxPool::new([2]).window(Window::new().padding([usize::MAX])).forward(&x),
        nn::adaptive_avg_pool(&ones([4, 5]), &[1]),
    ];
    expect![[r#"
        Conv: the input [2, 4, 5, 5] has 4 channels, but the weight [2, 3, 3, 3] takes 3 in each of 1 groups
        Conv: the input [2, 4, 5, 5] and the weight [2, 4, 3] need two axes for batch and channels, and then equally many spatial ones
        Conv: the window covers 6 entries, but axis 3 of [2, 4, 5, 5] has 5 with its padding
        Conv: 3 and 4 channels do not both divide into 2 groups
        Conv: the bias has the shape [1], but must have the shape [2]
        conv: the first axis of the weight [2, 4, 1, 1] does not divide into 0 groups
        conv: the stride is [0], but must lie between 1 and 16777216
        ConvTranspose: the input [2, 4, 5, 5] has 4 channels, but the weight [2, 4, 3, 3] takes 2
        ConvTranspose: the padding leaves nothing of axis 2 of [2, 4, 5, 5]
        MaxPool: the size has 3 entries, but the input has 2 spatial axes
        MaxPool: the padding is [18446744073709551615], but must lie between 0 and 16777216
        adaptive_avg_pool: the input is [4, 5], but needs [batch, channels, length, ..]
    "#]].assert_eq(&messages(&refused));
}

#[test]
fn layers_name_themselves_and_the_shapes() {
    let (x, plain) = (ones([2, 5, 4]), Attention::default());
    let masked = |mask| Attention::default().mask(&mask);
    let attend = |options| nn::scaled_dot_product_attention(&x, &x, &x, &options);
    let refused = [
        nn::Linear::new(3, 2).forward(&x),
        nn::linear(&x, &ones([2, 4]), Some(&ones(1))),
        nn::Embedding::new(3, 2).forward(&x),
        nn::Embedding::new(3, 2).forward(&array(-1)),
        nn::LayerNorm::new(1).forward(&x),
        nn::RmsNorm::new([1, 2, 5, 4]).forward(&x),
        nn::GroupNorm::new(2, 5).forward(&x),
        nn::BatchNorm::new(1).infer(&x),
        nn::BatchNorm::new(4).forward(&ones([1, 4]), true),
        nn::Dropout::new(1.5).forward(&x, true),
        nn::scaled_dot_product_attention(&x, &x, &ones([2, 4, 4]), &plain),
        attend(masked(ones([3, 2, 5, 5]))),
        attend(masked(arange(5))),
        nn::MultiheadAttention::new(4, 3).forward(&x, &x, &x, &plain),
        nn::MultiheadAttention::new(4, 2).forward(&x, &x, &x, &masked(ones([2, 5, 5]))),
        nn::Lstm::new(3, 2).forward(&x, None).0,
        nn::Gru::new(4, 2).forward(&x, Some(&ones([5, 2]))).1,
        nn::gru(&x, None, &nn::Lstm::new(4, 3).cells[0], nn::Direction::Forward).0,
        nn::glu(&x, 1),
        nn::gelu(&complex(&x, &x)),
        nn::init::xavier_uniform(3, 1.0),
        nn::init::normal(3, f64::NAN),
    ];
    expect![[r#"
        Linear: the input has the shape [2, 5, 4], but the weight [2, 3] needs a last axis of 3
        linear: the bias has the shape [1], but must have the shape [2]
        Embedding: the indices are f32, not integers
        Embedding: index -1 is out of range for an axis of length 3
        LayerNorm: the weight for the input [2, 5, 4] has the shape [1], but must have the shape [4]
        RmsNorm: cannot normalise the last 4 axes of the input [2, 5, 4]
        GroupNorm: the 5 channels of the input [2, 5, 4] do not divide into 2 groups
        BatchNorm: the input [2, 5, 4] has 5 channels, but the mean has the shape [1]
        BatchNorm: training needs more than one value in each channel, but the input is [1, 4]
        Dropout: the probability 1.5 is not in [0, 1]
        scaled_dot_product_attention: the query [2, 5, 4], the key [2, 5, 4] and the value [2, 4, 4] must be [.., queries, features], [.., keys, features] and [.., keys, outputs]
        scaled_dot_product_attention: the mask [3, 2, 5, 5] does not broadcast to the scores [2, 5, 5], which are [.., queries, keys]
        scaled_dot_product_attention: the mask is i64, but must be bool or float
        MultiheadAttention: 4 features do not divide into 3 heads
        MultiheadAttention: the mask [2, 5, 5] must be [queries, keys], or have all 4 axes of [.., heads, queries, keys]
        Lstm: the input has the shape [2, 5, 4], but the weight [8, 3] needs a last axis of 3
        Gru: the state has the shape [5, 2], but must have the shape [1, 5, 2]
        gru: the weight_hh has the shape [12, 3], but must have the shape [9, 3]
        glu: axis 1 of [2, 5, 4] does not divide into 2 equal parts
        gelu: the input is complex64, but must be real
        xavier_uniform: the shape [3] must be [out, in, ..], in numbers
        normal: the deviation NaN is negative or not finite
    "#]].assert_eq(&messages(&refused));
}

#[test]
fn losses_never_broadcast_or_wrap() {
    let (logits, column) = (ones([2, 3]), ones([2, 1]));
    let slope = |labels| grad(|x: &Array| loss::cross_entropy(x, &labels).mean(..))(&logits);
    let refused = [
        loss::mse(&column, &ones(2)),
        loss::l1(&column, &var("target", dims![2, "n"], DType::F32)),
        loss::huber(&column, &column, 0.0),
        loss::cross_entropy(&logits, &array([[0], [1]])),
        loss::cross_entropy(&logits, &ones(2)),
        loss::smoothed_cross_entropy(&logits, &logits, -0.1),
        loss::cross_entropy(&logits, &array([0, 3])),
        loss::cross_entropy(&logits, &array([0, -1])),
        vmap(|(x, label): &(Array, Array)| loss::nll(x, label))(&(logits.clone(), array([0, -1]))),
        slope(array([3, 0])),
        slope(array([-1, 0])),
    ];
    expect![[r#"
        mse: the target has the shape [2], but must have the shape [2, 1]
        l1: the target has the shape [2, n], but must have the shape [2, 1]
        huber: delta is 0, but must be positive
        cross_entropy: the array of labels for [2, 3] has the shape [2, 1], but must have the shape [2]
        cross_entropy: the target has the shape [2], but must have the shape [2, 3]
        smoothed_cross_entropy: the smoothing -0.1 is not in [0, 1]
        cross_entropy: index 3 is out of range for an axis of length 3
        cross_entropy: index -1 is out of range for an axis of length 3
        nll: index -1 is out of range for an axis of length 3
        cross_entropy: index 3 is out of range for an axis of length 3
        cross_entropy: index -1 is out of range for an axis of length 3
    "#]].assert_eq(&messages(&refused));
}

#[test]
fn a_refused_batch_leaves_the_statistics() -> Result<()> {
    let mut norm = nn::BatchNorm { weight: ones(3), ..nn::BatchNorm::new(2) };
    assert!(norm.forward(&ones([4, 2]), true).check().is_err());
    assert_eq!(norm.running_mean.to_vec::<f32>()?, [0.0, 0.0]);
    Ok(())
}

#[test]
fn the_label_that_pytorch_ignores_is_no_class() {
    let step =
        |[x, labels]: [&Array; 2]| grad(|x: &Array| loss::cross_entropy(x, labels).sum(..))(x);
    crate::ops::ways::fails([ones([2, 101]), array([0, -100])], step, "index -100 is out of range");
}
