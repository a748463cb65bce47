//! Eager evaluation: what a read compiles, runs and stores.

use std::thread;

use jounce::prelude::*;
use jounce::{clear_caches, dump, stats};

use crate::threads::on_small_stack;

/// How many programs `work` compiles, and how many it runs.
pub fn compilations_and_runs(work: impl FnOnce() -> Result<()>) -> (u64, u64) {
    let before = stats();
    work().unwrap();
    (stats().compilations - before.compilations, stats().runs - before.runs)
}

#[test]
fn accessors_describe_the_array_without_computing_it() {
    let work = || {
        let x = ones([2, 3]) + 1.0;
        assert_eq!((x.shape(), x.ndim(), x.size(), x.dtype()), (vec![2, 3], 2, 6, DType::F32));
        assert_eq!(x.dims(), &dims![2, 3]);
        assert_eq!(x.device(), Device::chosen()?);
        x.check()
    };
    assert_eq!(compilations_and_runs(work), (0, 0));
}

#[test]
fn a_structure_compiles_once_and_a_value_is_computed_once() {
    let work = || {
        for i in 0..5 {
            let y = (array([i as f32, 1.0]) * 2.0).sum(..);
            assert_eq!(y.item::<f32>()?, 2.0 * i as f32 + 2.0);
            eval(&y)?;
        }
        Ok(())
    };
    assert_eq!(compilations_and_runs(work), (1, 5));
}

#[test]
fn the_key_tells_near_misses_apart() -> Result<()> {
    let (x, y) = (array([1.0f32, 2.0]), array([5.0f32, 7.0]));
    assert_eq!((&x * &x).to_vec::<f32>()?, [1.0, 4.0]);
    assert_eq!((&x * &y).to_vec::<f32>()?, [5.0, 14.0]);
    assert_eq!((&x - &y - &x).to_vec::<f32>()?, [-5.0, -7.0]);
    assert_eq!((&x - &y - &y).to_vec::<f32>()?, [-9.0, -12.0]);
    assert_eq!((1.0 / (&x * 0.0)).to_vec::<f32>()?, [f32::INFINITY; 2]);
    assert_eq!((1.0 / (&x * -0.0)).to_vec::<f32>()?, [f32::NEG_INFINITY; 2]);

    let table = array([1i32, 2, 4, 8]);
    for (n, sum) in [(1, 1.0), (3, 7.0), (2, 3.0)] {
        let picked = table.take(Array::from_vec((0..n).collect::<Vec<i64>>(), [n]), 0);
        assert_eq!(picked.sum(..).astype(DType::F64).item::<f64>()?, sum);
    }
    Ok(())
}

#[test]
fn a_varying_scalar_costs_one_more_compilation() {
    let (mut w, g) = (array(0.0f64), array(1.0f64));
    let work = || {
        (1..=1000).try_for_each(|t| {
            w = &w - (1.0 / f64::from(t)) * &g;
            eval(&w)
        })
    };
    assert_eq!(compilations_and_runs(work), (2, 1000));
    assert_eq!(w.item::<f64>().unwrap(), -7.485470860550343);
}

#[test]
fn a_varying_slice_start_costs_one_more_compilation() {
    let x = Array::from_vec((0..20).collect::<Vec<i64>>(), [20]);
    let work = || {
        for i in 1..15i64 {
            assert_eq!(x.slice(s![i..i + 2]).to_vec::<i64>()?, [i, i + 1]);
        }
        Ok(())
    };
    assert_eq!(compilations_and_runs(work).0, 2);
}

#[test]
fn a_scalar_that_varies_inside_nested_grads_is_differentiated_once() {
    let x = array(2.0f64);
    let curvature = |k: f64| grad(grad(|x: &Array| x * x * x * k))(&x).item::<f64>();
    assert_eq!((curvature(0.5), curvature(1.5)), (Ok(6.0), Ok(18.0)));
    let warm = stats();
    for k in 2..20 {
        assert_eq!(curvature(f64::from(k)), Ok(12.0 * f64::from(k)));
    }
    assert_eq!(stats().compilations, warm.compilations);
    assert_eq!(stats().differentiations, warm.differentiations);
}

#[test]
fn a_training_step_with_nested_grads_only_runs_once_it_is_warm() -> Result<()> {
    let x = array([[-0.5f32], [0.25], [1.0]]);
    let residual = |[first, second]: &[Array; 2]| {
        let u = |x: &Array| x.matmul(first).tanh().matmul(second);
        let slope = grad(|x: &Array| u(x).sum(..));
        let curvature = grad(|x: &Array| slope(x).sum(..));
        (u(&x) * slope(&x) - curvature(&x) * 0.1 - 1.0).square().mean(..)
    };
    let mut weights = [array([[0.5f32, -1.0]]), array([[1.0f32], [0.5]])];
    let mut step = |t: i32| {
        let (loss, slopes) = value_and_grad(residual)(&weights);
        weights = weights.zip_map(&slopes, |w, g| w - g * (0.1 / f64::from(t)));
        eval(&(loss.clone(), weights.clone())).and_then(|()| loss.item::<f32>())
    };
    let (first, _) = (step(1)?, step(2)?);
    let warm = stats();
    let last = (3..23).try_fold(first, |_, t| step(t))?;
    assert!(last < first, "the loss went from {first} to {last}");
    assert_eq!(stats().compilations, warm.compilations);
    assert_eq!(stats().differentiations, warm.differentiations);
    assert_eq!(stats().runs, warm.runs + 20);
    Ok(())
}

#[test]
fn a_read_stores_live_products_but_not_live_elementwise_values() -> Result<()> {
    let x = array([[1.0f32, 2.0], [3.0, 4.0]]);
    let product = x.matmul(&x);
    let doubled = &product * 2.0;
    assert_eq!(doubled.sum(..).item::<f32>()?, 108.0);
    assert_eq!(compilations_and_runs(|| eval(&product)).1, 0);
    assert_eq!(compilations_and_runs(|| eval(&doubled)).1, 1);
    assert_eq!(product.to_vec::<f32>()?, [7.0, 10.0, 15.0, 22.0]);
    Ok(())
}

#[test]
fn reading_one_result_of_a_call_computes_the_others() {
    let work = || {
        let (value, slope) = value_and_grad(|x: &Array| (x * x).sum(..))(&array([1.0f32, 2.0]));
        assert_eq!(value.item::<f32>()?, 5.0);
        assert_eq!(slope.to_vec::<f32>()?, [2.0, 4.0]);
        Ok(())
    };
    assert_eq!(compilations_and_runs(work), (1, 1));
}

#[test]
fn state_that_is_never_read_itself_does_not_pile_up() {
    let mut w = array([0.0f32, 1.0]);
    let work = || {
        for step in 1..=200 {
            w = &w + 1.0;
            assert_eq!(w.sum(..).item::<f32>()?, 2.0 * step as f32 + 1.0);
        }
        Ok(())
    };
    assert!(compilations_and_runs(work).0 <= 3);
}

#[test]
fn a_loop_that_never_reads_is_flushed_by_one_program() {
    let mut y = array(0.0f32);
    let (compilations, runs) = compilations_and_runs(|| {
        (0..100_000).for_each(|_| y += 1.0);
        Ok(())
    });
    assert!(compilations == 1 && runs > 100, "{compilations} compilations, {runs} runs");
    assert_eq!(y.item::<f32>().unwrap(), 100_000.0);
}

#[test]
fn a_fault_in_a_flush_reaches_the_read() {
    let mut y = ones([3]).take(array([7i64]), 0);
    (0..2000).for_each(|_| y += 1.0);
    let message = y.to_vec::<f32>().unwrap_err().to_string();
    assert!(message.starts_with("take") && message.contains('7'), "{message}");
}

#[test]
fn a_long_chain_is_dropped_without_recursion() {
    on_small_stack(|| {
        let starts = [array(0.0f32), array(0.0f32).with_grad(), var("y", dims![], DType::F32)];
        for start in starts.into_iter().chain([zeros(())]) {
            let end = record(|| (0..1_000_000).fold(start, |y, _| y + 1.0));
            assert_eq!(end.check(), Ok(()));
        }
    });
}

#[test]
fn a_long_chain_is_differentiated_without_recursion() {
    on_small_stack(|| {
        let count = |x: &Array| (0..100_000).fold(x.clone(), |y, _| y + 1.0);
        let (value, slope) = value_and_grad(count)(&array(0.0f32));
        assert_eq!((value.item::<f32>(), slope.item::<f32>()), (Ok(100_000.0), Ok(1.0)));
    });
}

#[test]
fn an_overlapping_assignment_reads_the_old_values() -> Result<()> {
    for n in [4, 1 << 21] {
        let mut x = Array::from_vec((1..=n).collect::<Vec<i32>>(), [n]);
        let shifted = x.slice(s![..-1]);
        x.set(s![1..], shifted);
        assert!(x.to_vec::<i32>()?.into_iter().eq([1].into_iter().chain(1..n)));
    }
    Ok(())
}

#[test]
fn a_fault_names_its_own_line_though_another_line_has_the_same_structure() {
    let (x, outside) = (array([1.0f32, 2.0]), array([5i64]));
    let first = (x.take(&outside, 0), line!());
    let second = (x.take(&outside, 0), line!());
    let traced = (grad(|x: &Array| x.take(&outside, 0).sum(..))(&x), line!());
    let again = (grad(|x: &Array| x.take(&outside, 0).sum(..))(&x), line!());
    for (bad, line) in [first, second, traced, again] {
        let message = eval(&bad).unwrap_err().to_string();
        assert!(message.contains(&format!("{}:{line}:", file!())), "{message}");
    }
}

#[test]
fn bad_reads_say_what_is_wrong() {
    let cause = |error: jounce::Error| error.cause;
    let x = ones([2]);
    assert_eq!(
        x.item::<f32>().map_err(cause),
        Err("the array has the shape [2], not just one element".into())
    );
    assert_eq!(
        x.to_vec::<f64>().map_err(cause),
        Err("the elements are f32, not f64; convert them with astype".into())
    );
    let bad = &x + ones([3]);
    let error = bad.check().unwrap_err();
    assert_eq!(bad.try_shape(), Err(error.clone()));
    assert_eq!(bad.try_dtype(), Err(error.clone()));
    assert_eq!(eval(&(x, bad.tanh())), Err(error));
}

#[test]
#[should_panic(expected = "matmul: cannot multiply [2, 3] by [2, 3]")]
fn the_shape_of_a_failed_array_panics_with_its_error() {
    ones([2, 3]).matmul(ones([2, 3])).shape();
}

#[test]
fn threads_differentiate_at_once_on_cold_caches() {
    let x = array([1.0f32, 2.0]);
    thread::scope(|scope| {
        for k in 1..=8u8 {
            let x = &x;
            scope.spawn(move || {
                let slope = grad(|x: &Array| (f64::from(k) * x * x).sum(..))(x);
                assert_eq!(slope.to_vec::<f32>(), Ok(vec![2.0 * f32::from(k), 4.0 * f32::from(k)]));
            });
        }
    });
}

#[test]
fn threads_read_one_pending_graph_at_once() {
    let chains: Vec<Vec<Array>> = (0..300)
        .map(|i| std::iter::successors(Some(array(i)), |y| Some(y + 1)).take(4).collect())
        .collect();
    thread::scope(|scope| {
        for link in [3, 2, 1, 3] {
            let chains = &chains;
            scope.spawn(move || {
                for (i, chain) in chains.iter().enumerate() {
                    assert_eq!(chain[link].item::<i32>(), Ok((i + link) as i32));
                }
            });
        }
    });
}

#[test]
fn clearing_the_caches_makes_the_next_read_compile() {
    let read = || eval(&grad(|x: &Array| x.sin())(&array(1.0f32)));
    assert_eq!(compilations_and_runs(read).0, 1);
    assert_eq!(compilations_and_runs(read).0, 0);
    clear_caches();
    assert_eq!(compilations_and_runs(read).0, 1);
    assert_eq!(stats().differentiations, 2);
}

#[test]
fn a_dump_shows_the_programs_of_every_front_end() -> Result<()> {
    let x = array([1.0f32, 2.0]);
    let cosine = hybridize(|x: &Array| x.cos());
    let graph = Graph::new([("y", var("x", dims!["n"], DType::F32).exp())])?;
    let dumps = dump(|| (eval(&x.sin()), cosine(&x), graph.run([("x", &x)])));
    assert_eq!(dumps.len(), 3);
    for (dump, op) in dumps.iter().zip(["sin", "cos", "exp"]) {
        assert!(dump.graph.contains(op), "{}", dump.graph);
        assert!(!dump.kernels.is_empty() && !dump.code.is_empty());
    }
    Ok(())
}

#[test]
fn transposed_arrays_stay_views_until_their_elements_are_read() -> Result<()> {
    let x = array([[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]]).t();
    let y = (&x * 2.0 + &x).gt(7.0);
    let programs = dump(|| eval(&(x.clone(), y.clone())));
    assert!(programs.len() == 1 && !programs[0].graph.contains("permute"));
    assert_eq!(y.to_vec::<bool>()?, [false, true, false, true, true, true]);
    assert_eq!((&x + x.reshape([2, 3]).t()).to_vec::<f32>()?, [2.0, 9.0, 6.0, 8.0, 5.0, 12.0]);
    Ok(())
}

#[test]
fn ops_beneath_a_transposition_give_what_they_give_on_a_copy() -> Result<()> {
    let x = arange(24).reshape([2, 3, 4]).transpose([2, 0, 1]);
    let copy = Array::from_vec(
        arange(24).reshape([2, 3, 4]).transpose([2, 0, 1]).to_vec::<i64>()?,
        [4, 2, 3],
    );
    let f = |x: &Array| {
        let shifted = concatenate([x + arange(3), x.flip(0), x.roll(1, 2) * 2], 1);
        shifted.cumsum(0).slice(s![1.., ..;2]) - arange(3).broadcast_to([3, 3, 3]).t()
    };
    assert_eq!(f(&x).to_vec::<i64>()?, f(&copy).to_vec::<i64>()?);
    Ok(())
}

#[test]
fn a_transposition_made_outside_record_stops_gradients() {
    let x = ones([2, 3]).with_grad();
    let outside = x.t();
    assert!(record(|| (&outside * 2.0).sum(..)).backward().is_err());
}

#[test]
fn updates_of_a_transposed_array_can_be_recovered() -> Result<()> {
    let table = array([[1.0f32, 2.0], [3.0, 4.0]]);
    let mut w = table.t();
    w += table.t();
    w += table.take(array([0i64, 9]), 0).t();
    w *= 2.0;
    assert!(eval(&w).is_err());
    assert_eq!(w.recover().to_vec::<f32>()?, [2.0, 6.0, 4.0, 8.0]);
    Ok(())
}
