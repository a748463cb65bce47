use jounce::optim::{Adagrad, Adam, AdamW, Sgd};
use jounce::prelude::*;
use jounce::{Frozen, dump, stats};

use super::{assert_near, cause, complex_wave, expected, numbers, wave};

type Model = (Array, Array);

#[track_caller]
fn check_dense<O: Optimiser>(name: &str, new: impl Fn(&Model) -> O) {
    let mut model = (wave(-1), complex_wave(-1));
    let mut optimiser = new(&model);
    (0..5).for_each(|step| optimiser.update(&mut model, &(wave(step), complex_wave(step))));
    assert_near(&model, &expected(name), 1e-13);
    assert_eq!(optimiser.steps().item(), Ok(5i64));
}

#[test]
fn real_and_complex_steps_are_pytorchs() {
    check_dense("sgd", |m| Sgd::new(m, 0.1).weight_decay(0.2));
    check_dense("momentum", |m| Sgd::with_momentum(m, 0.1, 0.8));
    check_dense("nesterov", |m| Sgd::with_momentum(m, 0.1, 0.8).nesterov().weight_decay(0.2));
    check_dense("adam", |m| Adam::new(m, 0.1));
    check_dense("tuned adam", |m| Adam::new(m, 0.1).betas(0.0, 0.5).eps(0.1).weight_decay(0.2));
    check_dense("adamw", |m| AdamW::new(m, 0.1));
    check_dense("adagrad", |m| Adagrad::new(m, 0.1).weight_decay(0.2));
}

/// Each step's gradient, on a few rows.
fn sparse_slopes() -> impl Iterator<Item = Array> {
    let rows: [&[i64]; 5] = [&[0, 2], &[2], &[1, 3], &[], &[0, 1, 2]];
    (0..).zip(rows).map(|(step, rows)| {
        let all = numbers(&wave(step));
        let stored = rows.iter().flat_map(|&row| &all[2 * row as usize..][..2]).copied();
        sparse::row_sparse(Array::from_vec(stored.collect(), [rows.len(), 2]), array(rows), [4, 2])
    })
}

#[track_caller]
fn check_sparse<O: Optimiser>(name: &str, new: impl Fn(&Array) -> O) {
    let mut table = wave(-1);
    let mut optimiser = new(&table);
    sparse::forbid_fallbacks(|| sparse_slopes().for_each(|g| optimiser.update(&mut table, &g)));
    assert_near(&table, &expected(name), 1e-13);
}

#[test]
fn row_sparse_steps_skip_the_other_rows() {
    check_sparse("sparse adam", |m| Adam::new(m, 0.1).eps(0.0));
    check_sparse("sparse adagrad", |m| Adagrad::new(m, 0.1));
    check_sparse("sparse nesterov", |m| {
        Sgd::with_momentum(m, 0.1, 0.8).nesterov().weight_decay(0.2)
    });
}

#[test]
fn half_floats_have_their_moments_in_f32() {
    let halves = |x: Array| [DType::F16, DType::BF16].map(|dtype| x.astype(dtype));
    let mut model = halves(wave(-1));
    let mut adam = Adam::new(&model, 0.1);
    (0..5).for_each(|step| adam.update(&mut model, &halves(wave(step) * 1e-4)));
    assert_eq!(model.each_ref().map(Array::dtype), [DType::F16, DType::BF16]);
    assert_near(&model, &[expected("f16"), expected("bf16")].concat(), 0.0);
}

#[test]
fn frozen_and_integer_leaves_do_not_even_decay() {
    let mut model = (Frozen(array([2.0f32])), array([3i32]), array([4.0f32]));
    let mut sgd = Sgd::with_momentum(&model, 0.5, 0.9).weight_decay(0.5);
    let slopes = model.clone();
    sgd.update(&mut model, &slopes);
    assert_near(&model, &[2.0, 3.0, 1.0], 0.0);
    assert_eq!(sgd.leaves().len(), 3);
}

#[test]
fn a_csr_parameter_keeps_its_pattern() {
    let mut w = array([[0.0f32, 2.0], [4.0, 0.0]]).to_storage(Storage::Csr);
    let mut sgd = Sgd::with_momentum(&w, 0.5, 0.5);
    (0..2).for_each(|_| sgd.update(&mut w, &ones([2, 2])));
    assert_eq!((w.storage(), w.nnz()), (Storage::Csr, Ok(2)));
    assert_near(&w, &[0.0, 0.75, 2.75, 0.0], 0.0);
}

/// Where the large leaves lie.
fn addresses(tree: &impl Tree) -> Vec<*const f32> {
    let large = tree.leaves().into_iter().filter(|leaf| leaf.ndim() > 0);
    large.map(|leaf| leaf.as_slice::<f32>().unwrap().as_ptr()).collect()
}

#[test]
fn a_compiled_step_is_one_pass_in_place_at_any_rate() {
    let step = hybridize_mut(|(w, adam): &mut (Array, AdamW), target: &Array| {
        adam.update(w, &grad(|w: &Array| (w - target).square().sum(..))(w));
    });
    let (w, target) = (zeros([1000]).to(&Device::CPU), ones([1000]));
    let mut state = (w.clone(), AdamW::new(&w, 0.5));
    (0..2).for_each(|_| step(&mut state, &target));
    let (start, before) = (addresses(&state), stats());
    state.1.set_rate(0.0);
    let weights = numbers(&state.0);
    let kernels = dump(|| step(&mut state, &target)).pop().unwrap().kernels;
    assert_eq!((addresses(&state), numbers(&state.0)), (start, weights));
    assert_eq!(stats().compilations, before.compilations);
    let large = kernels.matches("kernel on [1000]").count();
    assert!(large == 1 && kernels.matches("kernel on").count() <= 3, "{kernels}");
}

#[test]
fn a_large_table_is_patched_in_place_traced_or_not() {
    let update = |(table, adam): &mut (Array, AdamW), words: &Array| {
        let slope = grad(|table: &Array| table.embedding(words).sum(..))(table);
        adam.update(table, &optim::clip_by_norm(&slope, 1.0));
    };
    let compiled = hybridize_mut(update);
    for step in [&update as &dyn Fn(&mut _, &_), &compiled] {
        let table = Array::from_vec(vec![1.0f32; 1 << 17], [1 << 15, 4]).to(&Device::CPU);
        let adam = AdamW::new(&table, 0.25).weight_decay(1.0);
        let mut state = (table, adam);
        step(&mut state, &array([3, 3]));
        let start = addresses(&state);
        let kernels = dump(|| step(&mut state, &array([7, 9]))).pop().unwrap().kernels;
        assert_eq!(addresses(&state), start);
        assert_eq!(kernels.matches("[1, 32768, 4] in place").count(), 3, "{kernels}");
        let table = state.0.as_slice::<f32>().unwrap();
        assert_eq!(table.iter().filter(|&&x| x != 1.0).count(), 12);
        assert!((table[12] - 0.5).abs() < 1e-6);
    }
}

#[test]
fn recorded_parameters_stay_marked() {
    let mut w = array([4.0f32]).with_grad();
    let mut sgd = Sgd::new(&w, 0.25);
    for _ in 0..2 {
        record(|| w.square()).backward().unwrap();
        let slope = w.grad();
        sgd.update(&mut w, &slope);
    }
    assert_near(&w, &[1.0], 0.0);
}

#[test]
fn a_step_can_be_differentiated() {
    let after_a_step = |rate: &Array| {
        let mut w = array(3.0f32);
        let mut sgd = Sgd::new(&w, 0.0);
        sgd.set_rate(rate);
        sgd.update(&mut w, &array(2.0f32));
        w
    };
    assert_eq!(grad(after_a_step)(&array(0.1f32)).item(), Ok(-2.0f32));
}

#[test]
fn mistakes_are_named_and_can_be_undone() {
    let model = vec![array([1.0f32, 2.0])];
    let fail = |mut adam: Adam, slopes: Vec<Array>| {
        let mut model = model.clone();
        adam.update(&mut model, &slopes);
        assert_eq!(numbers(&model.map(Array::recover)), [1.0, 2.0]);
        assert_eq!(cause(&adam), cause(&model));
        cause(&model)
    };
    let adam = || Adam::new(&model, 0.1);
    let mut bad_rate = adam();
    bad_rate.set_rate(ones([2]));
    let causes = [
        fail(adam(), vec![]),
        fail(adam(), vec![ones([3])]),
        fail(Adam::new(&(), 0.1), model.clone()),
        fail(Adam::new(&ones([3]), 0.1), model.clone()),
        fail(Adam::new(&model, -1.0), model.clone()),
        fail(adam().betas(0.9, 1.0), model.clone()),
        fail(adam().eps(f64::NAN), model.clone()),
        fail(bad_rate, model.clone()),
    ];
    expect_test::expect![[r#"
        the gradients differ from the model in a length, a key, a variant or a plain field
        0 is f32[2], but its gradient is f32[3]
        the optimiser was made for 0 parameters, but the model has 1
        0 is f32[2], but the optimiser was made for f32[3]
        the rate is -1, not 0 or more
        the betas are 0.9 and 1, but must be in [0, 1)
        the eps is NaN, not 0 or more
        the rate is f32[2], not one number"#]]
    .assert_eq(&causes.join("\n"));
}
