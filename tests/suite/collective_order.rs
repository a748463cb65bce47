//! Which collectives a program issues, and when. This process plays rank 0 of two, whose twin sends
//! whatever it does, so a sum over the ranks doubles.

use std::cell::RefCell;
use std::sync::LazyLock;

use jounce::prelude::*;
use jounce_ir::Model;
use jounce_kernels::{Ranks, join_ranks};

thread_local! {
    static SENT: RefCell<Vec<f32>> = RefCell::default();
}

struct Twins;

impl Ranks for Twins {
    fn rank(&self) -> usize {
        0
    }

    fn count(&self) -> usize {
        2
    }

    fn all_gather(&self, own: &[u8], all: &mut [u8]) {
        all.copy_from_slice(&own.repeat(2));
    }

    fn all_to_all(&self, sent: &[u8], received: &mut [u8]) {
        SENT.with_borrow_mut(|log| log.push(f32::from_ne_bytes(sent[..4].try_into().unwrap())));
        self.all_gather(&sent[..sent.len() / 2], received);
    }

    fn broadcast(&self, _: usize, _: &mut [u8]) {}

    fn abort(&self, cause: &str) -> ! {
        panic!("{cause}")
    }
}

/// The sum of a 0-d `f32` over the two ranks.
fn total(x: &Array) -> Array {
    static GRAPH: LazyLock<Graph> = LazyLock::new(|| {
        join_ranks(&Twins);
        let graph = "x = input f32[]\n y = all_reduce_sum x ranks=2\n return y".parse().unwrap();
        let (inputs, outputs) = (vec!["x".into()], vec!["y".into()]);
        let model = Model { graph, inputs, draws: 0, constants: Vec::new(), outputs };
        Graph::from_json(&model.to_json()).unwrap()
    });
    GRAPH.run([("x", x)]).unwrap()["y"].clone()
}

/// The operands of the collectives since the last call.
fn sent() -> Vec<f32> {
    SENT.take()
}

fn number(x: f32) -> Array {
    array(x)
}

fn read(x: &Array) -> f32 {
    x.item().unwrap()
}

fn refusal(x: &Array) -> String {
    x.item::<f32>().unwrap_err().to_string()
}

/// Sends `x`, 7, `x` and `3x`, which is not the order in which its result, `12x²`, needs them.
fn chatty(x: &Array) -> Array {
    let first = total(x);
    total(&number(7.0));
    total(x);
    total(&(x * 3.0)) * first
}

#[test]
fn outside_a_trace_they_run_at_once_and_reads_add_none() {
    let y = chatty(&number(1.0));
    assert_eq!(sent(), [1.0, 7.0, 1.0, 3.0]);
    assert_eq!((read(&(&y + 1.0)), read(&y), sent()), (13.0, 12.0, vec![]));
}

#[test]
fn each_call_of_a_hybridized_function_runs_all_in_order() {
    let step = hybridize_mut(|w: &mut Array, (): &()| *w = chatty(w));
    let mut w = number(1.0);
    (0..2).for_each(|_| step(&mut w, &()));
    assert_eq!(sent(), [1.0, 7.0, 1.0, 3.0, 12.0, 7.0, 12.0, 36.0]);

    // Neither a result nor a traced argument is needed for that.
    let inner = hybridize(|x: &Array| drop(total(x)));
    let outer = hybridize(|(): &()| inner(&number(5.0)));
    (0..2).for_each(|_| outer(&()));
    inner(&number(6.0));
    vmap(|_: &Array| inner(&number(8.0)))(&zeros([3]));
    assert_eq!(sent(), [5.0, 5.0, 6.0, 8.0]);
}

#[test]
fn no_derivative_repeats_the_forward_pass() {
    let (x, forward, backward) = (number(1.0), [1.0, 7.0, 1.0, 3.0], [2.0, 6.0]);
    let both = [&forward[..], &backward].concat();
    let (y, slope) = value_and_grad(chatty)(&x);
    assert_eq!(sent(), both);
    assert_eq!((read(&slope), read(&y), sent()), (24.0, 12.0, vec![]));
    assert_eq!((read(&hybridize(grad(chatty))(&x)), sent()), (24.0, both.clone()));
    let recorded = hybridize(|x: &Array| {
        let leaf = x.with_grad();
        jounce::gradients(&record(|| chatty(&leaf)), &leaf)
    });
    assert_eq!((read(&recorded(&x)), sent()), (24.0, both));

    let (_, pullback) = vjp(chatty, &x);
    assert_eq!(sent(), forward);
    assert_eq!((read(&pullback(&x)), sent()), (24.0, backward.into()));

    let functions: [&dyn Fn(&Array) -> Array; 2] = [&chatty, &hybridize(chatty)];
    for f in functions {
        let leaf = x.with_grad();
        let y = record(|| f(&leaf));
        assert_eq!((read(&y), sent()), (12.0, forward.into()));
        y.backward().unwrap();
        assert_eq!((read(&leaf.grad()), sent()), (24.0, backward.into()));
    }

    let (_, tangent) = jvp(chatty, &x, &number(0.5));
    assert_eq!((sent(), read(&tangent)), ([&forward[..], &[0.5, 1.5]].concat(), 12.0));
}

#[test]
fn a_scan_runs_them_in_every_step() {
    let looped = |x: &Array| {
        let body = |carry: &Array| {
            total(&number(7.0));
            total(carry)
        };
        iterate(2, body, x);
        total(&(x * 9.0))
    };
    let expected = [7.0, 1.0, 7.0, 2.0, 9.0];
    looped(&number(1.0));
    assert_eq!(sent(), expected);
    hybridize(looped)(&number(1.0));
    assert_eq!(sent(), expected);
    assert_eq!(read(&grad(looped)(&number(1.0))), 18.0);
    assert_eq!(sent(), [&expected[..], &[1.0]].concat());
}

#[test]
fn sparse_work_keeps_their_order() {
    let f = hybridize(|(x, rows): &(Array, Array)| {
        let y = chatty(x);
        (rows.to_storage(Storage::RowSparse), y)
    });
    f(&(number(1.0), ones([2, 2])));
    assert_eq!(sent(), [1.0, 7.0, 1.0, 3.0]);
}

#[test]
fn a_graph_runs_those_that_its_outputs_need_in_the_order_of_their_calls() {
    let x = var("x", dims![], DType::F32);
    let graph = Graph::new([("y", chatty(&x))]).unwrap();
    assert_eq!(sent(), [7.0]);
    let x = number(1.0);
    graph.run([("x", &x)]).unwrap();
    assert_eq!(sent(), [1.0, 3.0]);
    let mut executor = graph.bind([("x", &x)]).unwrap().with_grads(["x"]).unwrap();
    executor.forward().unwrap();
    assert_eq!(sent(), [1.0, 3.0]);
    assert_eq!((read(&executor.backward([]).unwrap()["x"]), sent()), (24.0, vec![2.0, 6.0]));
}

#[test]
fn what_could_repeat_or_skip_one_is_refused() {
    let x = number(1.0);
    let peeks = |x: &Array| {
        let y = total(x);
        assert!(refusal(&y).contains("depends on a collective in a traced function"));
        assert_eq!((read(x), sent()), (1.0, vec![]));
        y
    };
    assert_eq!((read(&grad(peeks)(&x)), sent()), (2.0, vec![1.0, 1.0]));

    let may_not_run = [
        cond(&x.gt(0.0), total, Array::clone, &x),
        while_loop(|x: &Array| x.lt(9.0), total, &x),
        checkpoint(total)(&x),
    ];
    assert!(may_not_run.iter().all(|y| refusal(y).contains("a collective cannot be in code")));
    let through_a_loop = grad(|x: &Array| iterate(2, total, x))(&x);
    assert!(refusal(&through_a_loop).contains("has a collective in it, and so no derivative"));
    assert!(refusal(&jacobian(total)(&x)).contains("use grad, vjp or jvp"));
    assert_eq!(sent(), [0.0; 0]);

    let nan = debug_nans(|| hybridize(|x: &Array| (-total(x)).sqrt())(&x));
    assert!(refusal(&nan).contains("a result has a NaN"));
    assert_eq!(sent(), [1.0]);
}
