use super::batch;
use crate::random::{self, Expected};
use crate::{Dim, Graph, Op, Tensor, interpret, verify, vjp};

fn lane(x: &Tensor, index: usize) -> Tensor {
    let len = x.sizes()[1..].iter().product();
    Tensor::collect(x.dtype(), &x.sizes()[1..], x.iter().skip(index * len).take(len))
}

fn rotations(x: &Tensor, count: usize) -> Tensor {
    random::in_lanes(std::slice::from_ref(x), &[true], count).remove(0)
}

fn inputs_of(index: usize, inputs: &[Tensor], mapped: &[bool]) -> Vec<Tensor> {
    let own = |(x, &mapped): (&Tensor, _)| if mapped { lane(x, index) } else { x.clone() };
    inputs.iter().zip(mapped).map(own).collect()
}

fn batched(graph: &str, size: usize, mapped: &[bool]) -> Graph {
    batch(&graph.parse().unwrap(), &size.into(), mapped).unwrap()
}

/// Checks that the batched graph gives the bits of a loop, and returns it.
#[track_caller]
fn assert_like_a_loop(text: &str, inputs: &[Tensor], mapped: &[bool]) -> Graph {
    let size = inputs[mapped.iter().position(|&mapped| mapped).unwrap()].sizes()[0];
    let (graph, all) = (text.parse().unwrap(), batched(text, size, mapped));
    verify(&all).unwrap();
    let actual = interpret(&all, inputs).unwrap();
    for index in 0..size {
        let expected = interpret(&graph, &inputs_of(index, inputs, mapped)).unwrap();
        assert_eq!(actual.iter().map(|y| lane(y, index)).collect::<Vec<_>>(), expected, "{index}");
    }
    all
}

fn list<T: crate::Element>(elements: &[T]) -> Tensor {
    Tensor::new(&[elements.len()], elements)
}

#[test]
fn random_graphs_agree_with_a_loop() {
    for seed in random::seeds(150) {
        let (graph, first) = random::graph(seed);
        let mut rng = fastrand::Rng::with_seed(seed);
        let size = [0, 1, 2, 3, 3][rng.usize(..5)];
        let mapped: Vec<_> = first.iter().map(|_| rng.u8(..3) > 0).collect();
        let inputs = random::in_lanes(&first, &mapped, size);
        let is_named = mapped.contains(&true) && rng.bool();
        let len = if is_named { Dim::named("lanes") } else { size.into() };
        let all = batch(&graph, &len, &mapped).unwrap();
        verify(&all).unwrap();
        let actual = interpret(&all, &inputs).unwrap_or_else(|error| panic!("{seed}: {error}"));
        assert!(actual.iter().all(|y| y.sizes()[0] == size), "seed {seed}");
        for index in 0..size {
            let expected = Expected::of(&graph, &inputs_of(index, &inputs, &mapped)).unwrap();
            let own: Vec<_> = actual.iter().map(|y| lane(y, index)).collect();
            assert_eq!(expected.check(&own), Ok(()), "seed {seed}, lane {index}");
        }
    }
}

#[test]
fn shared_operands_are_not_repeated() {
    let text = "
        a = input f32[4,3]
        b = input f32[3,2]
        v = input f32[3,1]
        i = input i64[6]
        e = exp a
        ab = matmul e b
        av = matmul e v
        rows = gather e i batch=0
        return ab av rows";
    for (mapped, products) in [
        ([true, false, false, false], ["f32[20, 2]", "f32[20, 1]"]),
        ([false, true, true, true], ["f32[4, 10]", "f32[5, 4]"]),
    ] {
        let graph = batched(text, 5, &mapped);
        let nodes = |name| graph.nodes().iter().filter(move |node| node.op.name() == name);
        let types: Vec<_> = nodes("matmul").map(|n| graph.ty(n.result()).to_string()).collect();
        assert_eq!(types, products);
        assert!(mapped[0] || nodes("broadcast").count() == 0, "{graph}");
    }
}

#[test]
fn mapped_starts_move_each_lane_and_fault_as_a_slice_does() {
    let x = Tensor::new(&[2, 5], &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
    for (step, starts, faulty) in [(2, [2i64, 0, 1], [-1i64, 3]), (-2, [2, 4, 3], [1, 5])] {
        let slice = format!("y = slice x s axis=1 len=2 step={step}");
        let pad = format!("z = permute x [1,0]\n y = pad z s axis=1 len=5 step={step}");
        for op in [slice, pad] {
            let text = format!("x = input i32[2,5]\n s = input i64[]\n {op}\n return y");
            let all = assert_like_a_loop(&text, &[x.clone(), list(&starts)], &[false, true]);
            let lanes = rotations(&x, 3);
            assert_like_a_loop(&text, &[lanes, list(&starts)], &[true, true]);
            assert_like_a_loop(&text, &[x.clone(), list::<i64>(&[])], &[false, true]);
            for start in faulty {
                let alone = [x.clone(), Tensor::new(&[], &[start])];
                let expected = interpret(&text.parse().unwrap(), &alone).unwrap_err();
                let actual = interpret(&all, &[x.clone(), list(&[2, start, 2])]).unwrap_err();
                assert_eq!(actual.cause, expected.cause);
            }
        }
    }
}

#[test]
fn a_scan_maps_only_the_carries_that_lanes_reach() {
    let text = "
        first = input f64[]
        xs = input f64[4]
        a b n ys = scan first first first xs {
          a = input f64[]
          b = input f64[]
          n = input f64[]
          x = input f64[]
          a2 = mul a b
          b2 = add b x
          n2 = add n n
          return a2 b2 n2 a
        } fixed=0 carries=3 len=4 reverse=true
        return a b n ys";
    let xs = Tensor::new(&[2, 4], &[1.0, 2.0, 3.0, 4.0, -5.0, 0.5, 7.0, 8.0]);
    let all = assert_like_a_loop(text, &[Tensor::new(&[], &[1.5]), xs.clone()], &[false, true]);
    let scan = all.nodes().iter().find(|node| node.op.name() == "scan").unwrap();
    assert_eq!(scan.results().map(|y| all.ty(y).rank()).collect::<Vec<_>>(), [1, 1, 0, 2]);
    assert_like_a_loop(text, &[list(&[1.0, 2.0]), lane(&xs, 0)], &[true, false]);
}

#[test]
fn nested_scans_take_time_in_proportion_to_their_depth() {
    // Each level adds a carry that starts out shared, and hands all carries to the next.
    let depth = 24;
    let names = |count| (0..count).map(|i| format!("c{i} ")).collect::<String>();
    let inputs = |count| (0..count).map(|i| format!("c{i} = input f32[]\n")).collect::<String>();
    let sums: String = (1..=depth).map(|i| format!("s{i} = add s{} c{i}\n", i - 1)).collect();
    let mut text = format!("{}s0 = neg c0\n{sums}return s{depth}", inputs(depth + 1));
    for level in (1..=depth).rev() {
        text = format!(
            "{}z = const 0.0:f32\ny = scan {}z {{\n{text}\n}} fixed={level} carries=1 len=1 \
             reverse=false\nreturn y",
            inputs(level),
            names(level)
        );
    }
    assert_eq!(batched(&text, 2, &[true]).nodes().len(), 3);
}

#[test]
fn lanes_that_have_left_a_while_loop_neither_change_nor_fault() {
    let text = "
        table = input f64[4]
        start = input i64[]
        zero = const 0.0:f64
        i total = while_loop table start zero {
          table = input f64[4]
          i = input i64[]
          total = input f64[]
          end = const 4:i64
          more = lt i end
          return more
        } {
          table = input f64[4]
          i = input i64[]
          total = input f64[]
          one = const 1:i64
          next = add i one
          entry = gather table i batch=0
          sum = add total entry
          return next sum
        }
        return i total";
    let table = list(&[1.0, 10.0, 100.0, 1000.0]);
    for starts in [&[3i64, 0, 9, 2][..], &[7], &[]] {
        assert_like_a_loop(text, &[table.clone(), list(starts)], &[false, true]);
    }
    let tables = rotations(&table, 2);
    assert_like_a_loop(text, &[tables.clone(), list(&[3i64, 1])], &[true, true]);
    let all = assert_like_a_loop(text, &[tables, Tensor::new(&[], &[1i64])], &[true, false]);
    assert!(!all.to_string().contains("select"), "{all}");
}

const BRANCH: &str = "
    c = input bool[]
    x = input f64[]
    i = input i64[]
    table = input f64[2]
    y = cond c x i table {
      x = input f64[]
      i = input i64[]
      table = input f64[2]
      root = sqrt x
      entry = gather table i batch=0
      y = mul root entry
      return y
    } {
      x = input f64[]
      i = input i64[]
      table = input f64[2]
      y = neg x
      return y
    }
    return y";

#[test]
fn a_lane_meets_no_fault_of_the_branch_that_it_does_not_take() {
    let (x, table) = (list(&[4.0, -1.0, 9.0]), list(&[3.0, 5.0]));
    let inputs = |c: Tensor, i: Tensor| [c, x.clone(), i, table.clone()];
    let some = inputs(list(&[true, false, true]), list(&[0i64, 7, 1]));
    assert_like_a_loop(BRANCH, &some, &[true, true, true, false]);
    let none = inputs(list(&[false; 3]), Tensor::new(&[], &[7i64]));
    assert_like_a_loop(BRANCH, &none, &[true, true, false, false]);

    let shared = inputs(Tensor::new(&[], &[false]), list(&[7i64; 3]));
    let all = assert_like_a_loop(BRANCH, &shared, &[false, true, true, false]);
    assert!(matches!(all.nodes(), [node] if matches!(node.op, Op::Control(_))), "{all}");
}

#[test]
fn a_lane_gets_no_nan_from_the_branch_that_it_does_not_take() {
    let all = batched(BRANCH, 3, &[true, true, true, false]);
    let reverse = vjp(&all, &[false, true, false, true], &[true]).unwrap();
    let (c, i) = (list(&[true, false, false]), list(&[1i64, 7, 0]));
    let inputs = [c, list(&[4.0, -1.0, 0.0]), i, list(&[3.0, 5.0]), list(&[1.0; 3])];
    let slopes = interpret(&reverse, &inputs).unwrap();
    assert_eq!(slopes[1..], [list(&[1.25, -1.0, -1.0]), list(&[0.0, 2.0])]);
}

#[test]
fn a_shared_array_keeps_an_infinite_gradient_from_a_branch() {
    let inputs = "x = input f64[1,1]\n w = input f64[1,1]\n t = input bool[]\n";
    let other = format!("{{\n{inputs} return x\n}}");
    for product in ["mul", "matmul"] {
        let root = format!("{{\n{inputs} p = {product} x w\n y = sqrt p\n return y\n}}");
        let owned = |op: &str, rest: &str| {
            format!("{{\n{inputs} y = {op} x w t {root} {rest}\n return y\n}}")
        };
        let each_step = format!(
            "{{\n{inputs} ys = scan x w t {root} fixed=3 carries=0 len=1 reverse=false
             y = reshape ys [1,1]\n return y\n}}"
        );
        for branch in [owned("checkpoint", ""), owned("cond t", &other), each_step, root] {
            let text =
                format!("c = input bool[]\n{inputs} y = cond c x w t {branch} {other}\n return y");
            let (x, w) = (Tensor::new(&[2, 1, 1], &[4.0, 9.0]), Tensor::new(&[1, 1], &[0.0]));
            for t in [Tensor::new(&[], &[true]), list(&[true, true])] {
                let all = batched(&text, 2, &[true, true, false, t.sizes() == [2]]);
                let reverse = vjp(&all, &[false, false, true, false], &[true]).unwrap();
                let given = [list(&[true, false]), x.clone(), w.clone(), t, x.clone()];
                let slope = interpret(&reverse, &given).unwrap().remove(1);
                assert_eq!(slope, Tensor::new(&[1, 1], &[f64::INFINITY]), "{text}");
            }
        }
    }
}

#[test]
fn a_branch_on_tangents_in_a_mapped_rule_is_transposed() {
    let branch = |op| format!("{{\n d = input f64[]\n y = {op}\n return y\n}}");
    let text = format!(
        "x = input f64[]\n y = custom x {{\n x = input f64[]\n return x\n}} {{
           x = input f64[]\n y = input f64[]\n d = input f64[]\n z = const 0.0:f64\n c = lt x z
           dy = cond c d {} {}\n return dy
         }} reverse=false\n return y",
        branch("neg d"),
        branch("add d d")
    );
    let reverse = vjp(&batched(&text, 2, &[true]), &[true], &[true]).unwrap();
    let slopes = interpret(&reverse, &[list(&[-1.0, 1.0]), list(&[3.0, 5.0])]).unwrap();
    assert_eq!(slopes[1], list(&[-3.0, 10.0]));
}

#[test]
fn bad_requests_are_errors() {
    let full = format!("x = input f32[{}]\n return x", ["1"; 64].join(","));
    let graph: Graph = full.parse().unwrap();
    for mapped in [true, false] {
        let error = batch(&graph, &2.into(), &[mapped]).unwrap_err().to_string();
        assert_eq!(error, "vmap: with the mapped axis, 65 axes are over the limit of 64");
    }
    assert!(batch(&graph, &2.into(), &[]).is_err());
}
