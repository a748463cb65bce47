//! Loops, branches and checkpoints.

mod random;

use jounce_ir::{DType, Graph, Tensor, interpret};
use jounce_kernels::{Device, Program, Target, emit};

use super::stages::{agree, compile, contents, list, matrix, numbers, parse};
use super::{buffers, device, for_seeds};

/// The parts of each input: a csr one is 40 by 30.
fn inputs(graph: &Graph) -> Vec<Vec<Tensor>> {
    let input = |(seed, &value)| match graph.ty(value) {
        ty if ty.storage.is_sparse() => matrix(9, seed),
        ty => vec![numbers(ty.dtype, &ty.shape.fixed().unwrap(), seed)],
    };
    (0..).zip(graph.inputs()).map(input).collect()
}

fn check(text: &str) -> Program {
    let (graph, program) = (parse(text), compile(text));
    agree(&graph, &program, &inputs(&graph));
    program
}

#[test]
fn random_nests_agree_with_the_interpreter() {
    for_seeds(if device() == Device::CPU { 600 } else { 150 }, |seed, ways| {
        let graph = random::graph(seed);
        let inputs = inputs(&graph);
        let program = ways[seed as usize % ways.len()].compile(&graph).unwrap();
        agree(&graph, &program, &inputs);

        let mut state = buffers(&inputs.concat());
        program.update(&mut state, &[]).unwrap();
        let expected = buffers(&interpret(&graph, &inputs.concat()).unwrap());
        assert_eq!(contents(&state), contents(&expected), "{graph}");
    });
}

/// A recurrent network, whose rows start at odd addresses.
fn network(dtype: &str, steps: usize) -> String {
    format!(
        "w = input {dtype}[5,5]; h = input {dtype}[1,5]; xs = input {dtype}[{steps},1,5]
         last ys = scan w h xs {{
           w = input {dtype}[5,5]; h = input {dtype}[1,5]; x = input {dtype}[1,5]
           u = sub w w; v = add u w; p = matmul x v; n = add p h; return n h
         }} fixed=1 carries=1 len={steps} reverse=true
         return last ys"
    )
}

#[test]
fn half_and_complex_numbers_pass_through_loops() {
    for dtype in [DType::F16, DType::F32.complex()] {
        check(&network(&dtype.to_string(), 3));
    }
}

#[test]
fn the_code_does_not_grow_with_the_steps() {
    let [short, long] = [3, 300].map(|steps| network("f32", steps));
    let (program, other) = (check(&short), compile(&long));
    assert!(program.kernel_count() > 0 && program.kernel_count() == other.kernel_count());
    assert!(program.dump().kernels.contains("scan") && !program.dump().code.is_empty());
    for target in [Target::Ptx, Target::Wgsl] {
        let lines = [&short, &long].map(|text| emit(&parse(text), target).unwrap().lines().count());
        assert!(lines[0] > 50 && lines[1] < 2 * lines[0], "{lines:?}");
    }
}

/// Each step adds one to the row of a table that its index names, and stacks that row.
const HISTORY: &str = "t = input f32[16,4096]; is = input i64[16]
    u ys = scan t is {
      t = input f32[16,4096]; i = input i64[]
      one = const 1:f32; ones = broadcast one [4096] axes=[0]
      u = scatter_add t i ones batch=0; y = gather u i batch=0; return u y
    } fixed=0 carries=1 len=16 reverse=false
    return u ys";

#[test]
fn a_fault_in_a_late_step_leaves_the_state_whole() {
    let program = check(HISTORY);
    if device() != Device::CPU {
        assert_eq!(program.dump().kernels.matches("in place").count(), 2);
    }
    let mut state = buffers(&inputs(&parse(HISTORY))[0]);
    let (before, mut indices) = (contents(&state), [1; 16]);
    indices[2] = 16;
    let error = program.update(&mut state, &[&list(&indices)]).unwrap_err();
    assert_eq!(error.cause, "index 16 is out of range for an axis of length 16");
    assert!(contents(&state) == before);
}

/// With a copy of the table in each step, this would move terabytes.
#[test]
fn a_table_is_overwritten_through_branches_and_inner_loops() {
    let table = "t = input i64[1000000]; i = input i64[]";
    let text = format!(
        "{table}
         u j = scan t i {{ {table}
           a = scatter_add t i i batch=0
           b k = scan a i {{ {table}
             one = const 1:i64; j = add i one; low = and j one; odd = cast low dtype=bool
             u = cond odd t i {{ {table}; u = scatter_add t i i batch=0; return u }} {{ {table}; return t }}
             return u j
           }} fixed=0 carries=2 len=2 reverse=false
           c = scatter_add b i i batch=0; return c k
         }} fixed=0 carries=2 len=200000 reverse=false
         return u"
    );
    let program = Program::compile(&parse(&text), Device::CPU).unwrap();
    let table = program.run(&[&list(&vec![0; 1_000_000]), &list(&[0])]).unwrap().remove(0);
    let expected = (0..1_000_000).map(|i| if i % 2 == 0 && i < 400_000 { 3 * i } else { 0 });
    assert!(table.bytes().unwrap() == list(&expected.collect::<Vec<_>>()).bytes().unwrap());
}

const CSR: &str = "input csr f32[40,30]";

#[test]
fn a_loop_reads_a_sparse_matrix_and_holds_a_dense_one() {
    let inputs = format!("a = {CSR}; x = input f32[30,1]; n = input i64[]");
    let program = check(&format!(
        "{inputs}; two = const 2:i64
         y m = while_loop a x two {{ {inputs}; zero = const 0:i64; go = lt zero n; return go }} {{
           {inputs}; t = permute a [1,0]; p = matmul a x; rows = matmul t p; q = to_storage rows storage=dense
           r = scan q {{ q = input f32[30,1]; s = add q q; return s }} fixed=0 carries=1 len=2 reverse=false
           one = const 1:i64; m = sub n one; return r m
         }}
         return y"
    ));
    assert_eq!(program.fallbacks(), []);
}

#[test]
fn sparse_carries_and_results_change_their_counts() {
    let inputs = format!("a = {CSR}; b = {CSR}");
    let text = format!(
        "{inputs}; c = input bool[]
         s ys = scan a b {{ {inputs}; s = add a b; y = reduce_sum b axes=[0]; return s y }} fixed=1 carries=1 len=2 reverse=false
         r = cond c a s {{ {inputs}; p = mul a b; return p }} {{ {inputs}; return b }}
         t = permute r [1,0]; total = reduce_sum s axes=[1]; return t ys total"
    );
    let (graph, program) = (parse(&text), check(&text));
    let mut inputs = self::inputs(&graph);
    inputs[2] =
        vec![Tensor::collect(DType::Bool, &[], [(!inputs[2][0].get(0).to::<bool>()).into()])];
    agree(&graph, &program, &inputs);
    assert!(emit(&graph, Target::Ptx).unwrap().contains(".entry"));
}

#[test]
fn a_fallback_inside_a_region_is_reported() {
    let program = compile(&format!(
        "a = {CSR}; c = input bool[]
         y = cond c a {{ a = {CSR}; e = exp a; return e }} {{ a = {CSR}; d = to_storage a storage=dense; return d }}
         return y"
    ));
    assert_eq!(program.fallbacks().iter().map(|fallback| fallback.op).collect::<Vec<_>>(), ["exp"]);
}
