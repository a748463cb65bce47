//! Threads that share arrays, graphs and functions, and threads with small stacks.

use std::sync::Barrier;
use std::thread;

use jounce::clear_caches;
use jounce::prelude::*;

const THREADS: usize = 8;

#[test]
fn eight_threads_share_arrays_graphs_and_functions() -> Result<()> {
    let v = var("v", dims!["n"], DType::F32);
    let graph = Graph::new([("y", (&v * &v).sum(..))])?;
    let cube = hybridize(|x: &Array| x * x * x);
    let add = hybridize_mut(|total: &mut Array, x: &Array| *total += x);
    let leaf = array([1.0f32, 2.0]).with_grad();
    // Each round has arrays that are still pending, one with a history and one without.
    let pending = |r: f32| (array([r, 1.0]) * 2.0, record(|| (&leaf * &leaf * r).sum(..)));
    let rounds = [1.0, 2.0, 3.0].map(|r| (r, pending(r)));

    let round = |k: f32, r: f32, x: &Array, tracked: &Array| -> Result<Vec<[Vec<f32>; 2]>> {
        let own = array([k, r]);
        let mut total = x.clone();
        add(&mut total, &own);
        add(&mut total, &own);
        let mut executor = graph.bind([("v", &own)])?.with_grads(["v"])?;
        let through_both = |x: &Array| graph.run([("v", &cube(x))]).unwrap()["y"].clone();
        let cases = [
            (total, vec![2.0 * (r + k), 2.0 + 2.0 * r]),
            (x.clone(), vec![2.0 * r, 2.0]),
            (tracked.clone(), vec![5.0 * r]),
            (gradients(tracked, &leaf), vec![2.0 * r, 4.0 * r]),
            (cube(&own), vec![k * k * k, r * r * r]),
            (graph.run([("v", x)])?["y"].clone(), vec![4.0 * r * r + 4.0]),
            (executor.forward()?["y"].clone(), vec![k * k + r * r]),
            (executor.backward([])?["v"].clone(), vec![2.0 * k, 2.0 * r]),
            (grad(through_both)(&own), vec![6.0 * k * k * k * k * k, 6.0 * r * r * r * r * r]),
        ];
        cases.into_iter().map(|(found, expected)| Ok([found.to_vec()?, expected])).collect()
    };
    let start = Barrier::new(THREADS);
    thread::scope(|scope| {
        for k in 0..THREADS {
            let (round, rounds, start) = (&round, &rounds, &start);
            scope.spawn(move || {
                start.wait();
                for (r, (x, tracked)) in rounds {
                    for (i, [found, expected]) in
                        round(k as f32, *r, x, tracked).unwrap().iter().enumerate()
                    {
                        assert_eq!(found, expected, "case {i} of round {r} on thread {k}");
                    }
                    if k % 4 == 0 {
                        clear_caches();
                    }
                }
            });
        }
    });
    Ok(())
}

/// Runs `work` on the stack that Rust gives a new thread by default.
pub fn on_small_stack(work: impl FnOnce() + Send + 'static) {
    thread::Builder::new().stack_size(2 << 20).spawn(work).unwrap().join().unwrap();
}

type Wrap = fn(&dyn Fn(&Array) -> Array, &Array) -> Array;

/// `3x`, inside so many levels of a transform that keeps its value.
fn nested(wrap: Wrap, levels: usize, x: &Array) -> Array {
    if levels == 0 { x * 3.0 } else { wrap(&|x| nested(wrap, levels - 1, x), x) }
}

#[test]
fn deeply_nested_transforms_fit_on_a_small_stack() {
    let wraps: [(Wrap, usize); 8] = [
        (|f, x| iterate(1, f, x), 32),
        (|f, x| cond(&x.gt(0.0), f, Array::clone, x), 32),
        (|f, x| checkpoint(f)(x), 32),
        (|f, x| custom_vjp(f, |_, _, c| c * 3.0)(x), 32),
        (|f, x| hybridize(f)(x), 100),
        (|f, x| vmap(f)(&x.reshape([1])).sum(..), 63),
        (|f, x| vjp(f, x).0, 100),
        (|f, x| value_and_grad(f)(x).0, 100),
    ];
    on_small_stack(move || {
        for (i, (wrap, levels)) in wraps.into_iter().enumerate() {
            let (y, slope) = value_and_grad(|x: &Array| nested(wrap, levels, x))(&array(2.0f32));
            assert_eq!(stack([y, slope], 0).to_vec(), Ok(vec![6.0f32, 3.0]), "transform {i}");
        }
    });
}

#[test]
fn a_deep_tree_fits_on_a_small_stack() {
    #[derive(Clone, Tree)]
    struct List {
        weight: Array,
        rest: Option<Box<List>>,
    }
    on_small_stack(|| {
        let link = |rest| Some(Box::new(List { weight: array(2.0f32), rest }));
        let list = (0..1000).fold(None, |rest, _| link(rest));
        let slopes = grad(|list: &Option<Box<List>>| list.leaves()[999].square())(&list);
        assert_eq!(slopes.leaves()[999].item(), Ok(4.0f32));
        assert_eq!(slopes.labels()[999].name, "rest.".repeat(999) + "weight");
    });
}
