//! The derivative and batching rules of collectives. Three ranks are written out as one ordinary
//! graph, and a transform must give the same before and after that.

use jounce::{distributed, prelude as np};
use jounce_ir::{Axes, Builder, Collective, DType, Dim, Exchange, Graph, Model, Op, Reduction};
use jounce_ir::{
    Scalar, Tensor, Value, batch, gradient, interpret, jvp, simplify, vjp, with_replay,
};

const RANKS: usize = 3;

/// `sin(exchange(x * x))`.
fn function(exchange: Exchange) -> Graph {
    let root = if exchange.has_root() { "root=1" } else { "" };
    let body = format!("s = mul x x\n y = {exchange} s ranks={RANKS} {root}\n z = sin y");
    format!("x = input f64[3,2]\n {body}\n return z").parse().unwrap()
}

/// The graph of all ranks. Each input and output is there once for each rank, rank by rank.
fn written_out(graph: &Graph) -> Graph {
    let graph = simplify(graph);
    let mut b = Builder::default();
    let mut values = vec![vec![graph.inputs()[0]; graph.value_count()]; RANKS];
    for own in &mut values {
        graph.inputs().iter().zip(b.inputs_like(&graph)).for_each(|(x, new)| own[x.index()] = new);
    }
    for node in graph.nodes() {
        let of = |own: &Vec<Value>| node.operands.iter().map(|x| own[x.index()]).collect();
        let x: Vec<Vec<_>> = values.iter().map(of).collect();
        for (rank, own) in values.iter_mut().enumerate() {
            own[node.result().index()] = match node.op {
                Op::Collective(op) => received(&mut b, op, &x.concat(), rank),
                _ => b.apply(node.op.clone(), &x[rank]),
            };
        }
    }
    b.finish(values.iter().flat_map(|own| graph.outputs().iter().map(|y| own[y.index()])))
}

fn received(b: &mut Builder, op: Collective, x: &[Value], rank: usize) -> Value {
    let shape = b.ty(x[0]).shape.clone();
    let row = Op::Reshape([Dim::int(1)].iter().chain(&shape[..]).cloned().collect());
    let rows: Vec<_> = x.iter().map(|&x| b.apply(row.clone(), &[x])).collect();
    let stack = b.apply(Op::Concat(0), &rows);
    let mut reduce = |reduction| b.apply(Op::Reduce(reduction, Axes::one(0)), &[stack]);
    match op.exchange {
        Exchange::Gather => stack,
        Exchange::FromRoot => x[op.root],
        Exchange::ToRoot if rank != op.root => b.full(Scalar::new(0.0f64), &shape),
        Exchange::Sum | Exchange::ToRoot => reduce(Reduction::Sum),
        Exchange::Max => reduce(Reduction::Max),
        Exchange::Min => reduce(Reduction::Min),
        Exchange::Scatter => {
            let sum = reduce(Reduction::Sum);
            let index = b.apply(Op::Const((rank as i64).into()), &[]);
            b.apply(Op::Gather { batch: 0 }, &[sum, index])
        }
    }
}

/// Checks that `own`, which is what each rank runs, agrees with `whole`. Each rank's inputs and
/// outputs are one for each of the groups in which `whole` has them.
fn assert_agree(own: &Graph, whole: &Graph, what: &str) {
    let tensor = |(i, &input): (usize, &Value)| {
        let sizes = whole.ty(input).shape.fixed().unwrap();
        // Squares of these tie between some ranks, and not between others.
        let element = |j: usize| ((i * i + 3 * j + i * j) % 5) as f64 * 0.25 - 0.5;
        let bytes = (0..sizes.iter().product()).flat_map(|j| element(j).to_le_bytes());
        Tensor::from_bytes(DType::F64, &sizes, bytes.collect())
    };
    let by_rank = |all: &[Tensor]| -> Vec<Tensor> {
        (0..RANKS).flat_map(|rank| all.iter().skip(rank).step_by(RANKS).cloned()).collect()
    };
    let inputs: Vec<_> = whole.inputs().iter().enumerate().map(tensor).collect();
    let got = interpret(&written_out(own), &by_rank(&inputs)).unwrap();
    let expected = by_rank(&interpret(whole, &inputs).unwrap());
    assert_eq!(got.len(), expected.len());
    for (got, expected) in got.iter().zip(&expected) {
        let is_close = |(a, b): (Scalar, Scalar)| (a.to::<f64>() - b.to::<f64>()).abs() < 1e-12;
        assert_eq!(got.sizes(), expected.sizes(), "{what}");
        assert!(got.iter().zip(expected.iter()).all(is_close), "{what}: {got:?}, not {expected:?}");
    }
}

#[test]
fn transforms_agree_with_those_of_all_ranks_written_out() {
    let (one, all, lanes) = ([true], [true; RANKS], Dim::int(2));
    for &exchange in Exchange::ALL {
        let own = function(exchange);
        let whole = written_out(&own);
        let check = |own, whole, what| assert_agree(own, whole, &format!("{what} of {exchange}"));
        let forward = [jvp(&own, &one), jvp(&whole, &all)].map(Result::unwrap);
        check(&forward[0], &forward[1], "jvp");
        let reverse = [vjp(&own, &one, &one), vjp(&whole, &all, &all)].map(Result::unwrap);
        check(&reverse[0], &reverse[1], "vjp");
        let (two, six) = ([true; 2], [true; 2 * RANKS]);
        let twice =
            [vjp(&reverse[0], &two, &two), vjp(&reverse[1], &six, &six)].map(Result::unwrap);
        check(&twice[0], &twice[1], "vjp of vjp");
        let mapped = [batch(&own, &lanes, &one), batch(&whole, &lanes, &all)].map(Result::unwrap);
        check(&mapped[0], &mapped[1], "vmap");

        let (first, replay) = with_replay(&own).unwrap();
        let mut b = Builder::default();
        let x = b.inputs_like(&own)[0];
        let known = b.inline(&first, &[x]).unwrap()[1];
        let y = b.inline(&replay, &[x, known]).unwrap();
        let replayed = b.finish(y);
        let again =
            [vjp(&replayed, &one, &one), batch(&replayed, &lanes, &one)].map(Result::unwrap);
        check(&again[0], &reverse[1], "vjp of a replay");
        check(&again[1], &mapped[1], "vmap of a replay");
    }
}

#[test]
fn the_gradient_in_a_scalar_is_not_taken_in_forward_mode() {
    let text = "x = input f64[]\n y = all_reduce_sum x ranks=3\n z = mul x y\n return z";
    let own = gradient(&text.parse().unwrap(), &[true], 0).unwrap();
    let x = [1.0f64, 2.0, 4.0].map(|x| Tensor::from_bytes(DType::F64, &[], x.to_le_bytes().into()));
    let results = interpret(&written_out(&own), &x).unwrap();
    // The losses add up to the square of the sum.
    assert!(results.iter().skip(1).step_by(2).all(|slope| slope.get(0).to::<f64>() == 14.0));
}

#[test]
fn text_and_json_keep_equal_and_unused_collectives() {
    let text = "x = input f32[2]\n a = from_root x ranks=4 root=3\n b = from_root x ranks=4 root=3
        c = replay x a of=from_root ranks=4 root=3\n return c";
    let graph: Graph = text.parse().unwrap();
    assert_eq!(graph.nodes().len(), 3);
    assert_eq!(graph.to_string().parse::<Graph>().unwrap(), graph);
    let (inputs, outputs) = (vec!["x".into()], vec!["c".into()]);
    let model = Model { graph: graph.clone(), inputs, draws: 0, constants: Vec::new(), outputs };
    assert_eq!(Model::from_json(&model.to_json()).unwrap().graph.to_string(), graph.to_string());
    let outside = text.replace("root=3", "root=4").parse::<Graph>().unwrap_err();
    assert!(outside.to_string().contains("the root is rank 4, but the ranks are 0..4"));
}

/// It holds under a launcher too, for any number of ranks.
#[test]
fn the_functions_give_each_rank_its_part() {
    use distributed::{all_gather, all_reduce, all_reduce_max, broadcast, reduce_scatter};
    let (rank, n) = (distributed::rank() as f32, distributed::size());
    let (count, read) = (n as f32, |x: &np::Array| x.to_vec::<f32>().unwrap());
    let x = np::array([rank + 1.0, 0.0]);
    let joined: Vec<_> = (1..=n).flat_map(|r| [r as f32, 0.0]).collect();
    let all = all_gather(&x);
    assert_eq!((all.shape(), read(&all)), (vec![2 * n], joined));
    assert_eq!(read(&reduce_scatter(&all)), [count * (rank + 1.0), 0.0]);
    assert_eq!(read(&broadcast(&x, n - 1)), [count, 0.0]);
    assert!(broadcast(&x, n).check().unwrap_err().to_string().contains("the root is rank"));
    assert!(reduce_scatter(&np::array(1.0f32)).check().is_err());

    let slope = np::grad(|x: &np::Array| all_reduce_max(x).sum(..))(&x);
    assert_eq!(read(&slope), [if rank + 1.0 == count { count } else { 0.0 }, 1.0]);

    let sum_rows = |x: &np::Array| all_reduce(&x.to_storage(np::Storage::RowSparse));
    let sum = [count * (count + 1.0) / 2.0, 0.0];
    assert_eq!(read(&np::vmap(sum_rows)(&x.reshape([1, 2]))), sum);
    let leaf = x.with_grad();
    let y = np::record(|| sum_rows(&leaf));
    y.backward().unwrap();
    assert_eq!((y.storage(), read(&y)), (np::Storage::RowSparse, sum.into()));
    assert_eq!(read(&leaf.grad())[0], count);
}
