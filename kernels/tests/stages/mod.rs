//! Programs whose sizes are known only at run time, and scatters in place.

use jounce_ir::{DType, Graph, Scalar, Storage, Tensor, interpret};
use jounce_kernels::{Buffer, Device, Program, Target, emit, kernels_compiled};

use super::{buffers, device};

/// Parses a graph whose lines end in semicolons.
pub fn parse(text: &str) -> Graph {
    text.replace(';', "\n").parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

pub fn compile(text: &str) -> Program {
    Program::compile(&parse(text), device()).unwrap()
}

/// Whole numbers in `0..5`, so that sums are exact in any order.
pub fn numbers(dtype: DType, sizes: &[usize], seed: u64) -> Tensor {
    let mut rng = fastrand::Rng::with_seed(seed);
    let items = (0..sizes.iter().product()).map(|_: usize| Scalar::of(dtype, rng.u8(..5).into()));
    Tensor::collect(dtype, sizes, items)
}

pub fn list(items: &[i64]) -> Buffer {
    Buffer::from_slice(items).unwrap()
}

/// The bytes of each part of some values.
pub fn contents(values: &[Buffer]) -> Vec<Vec<u8>> {
    let parts = |value| match Buffer::parts(value) {
        [] => std::slice::from_ref(value),
        parts => parts,
    };
    values.iter().flat_map(parts).map(|part| part.bytes().unwrap().to_vec()).collect()
}

/// The buffers of inputs that are given as their parts.
pub fn values(inputs: &[Vec<Tensor>]) -> Vec<Buffer> {
    let value = |parts: &Vec<Tensor>| match &buffers(parts)[..] {
        [dense] => dense.clone(),
        parts => Buffer::from_parts(parts.to_vec()).unwrap(),
    };
    inputs.iter().map(value).collect()
}

/// Runs a program, and compares with the interpreter.
pub fn agree(graph: &Graph, program: &Program, inputs: &[Vec<Tensor>]) {
    let values = values(inputs);
    let actual = program.run(&values.iter().collect::<Vec<_>>());
    let expected = interpret(graph, &inputs.concat());
    let expected = expected.map(|all| all.iter().map(|x| x.bytes().to_vec()).collect::<Vec<_>>());
    let types: Vec<_> = inputs.concat().iter().map(Tensor::ty).collect();
    match (actual, expected) {
        (Ok(actual), Ok(expected)) => {
            let wrong = contents(&actual).iter().zip(&expected).position(|(a, b)| a != b);
            assert_eq!(wrong, None, "on {types:?}\n{graph}\n{}", program.dump().kernels);
        }
        (actual, expected) => assert_eq!(actual.err(), expected.err(), "on {types:?}\n{graph}"),
    }
}

/// Checks a graph of dense inputs for each `n`, with `m` at `n / 2`. Returns the kernels that the
/// runs compiled.
fn at_sizes(text: &str, counts: &[usize]) -> u64 {
    let (graph, program, before) = (parse(text), compile(text), kernels_compiled());
    for &n in counts {
        let input = |(seed, &value)| {
            let ty = graph.ty(value);
            let size = |name: &str| Some(if name == "n" { n } else { n / 2 }.into());
            let sizes = ty.shape.iter().map(|dim| dim.substitute(&size).fixed().unwrap());
            vec![numbers(ty.dtype, &sizes.collect::<Vec<_>>(), seed)]
        };
        agree(&graph, &program, &(0..).zip(graph.inputs()).map(input).collect::<Vec<_>>());
    }
    kernels_compiled() - before
}

const COUNTS: [usize; 4] = [37, 0, 1, 600];

const FUSED: &str = "x = input f32[n,3,5]; r = input f32[n]; w = input f32[5]
    a = broadcast r [n,3,5] axes=[1,2]; b = broadcast w [n,3,5] axes=[0,1]; y = fma x a b
    rows = reduce_sum y axes=[1,2]; columns = reduce_sum y axes=[0]; all = reduce_sum a axes=[0,1,2]
    middle = reduce_sum y axes=[0,2]; t = permute y [0,2,1]; flat = reshape t [n,15]
    one = const 1:i64; cut = slice flat one axis=1 len=3 step=2; short = reduce_max cut axes=[1]
    i = iota len=n; s = size len=2*n+1; ss = broadcast s [n] axes=[0]; j = sub ss i
    return rows columns all middle flat short j s";

const ROUTINES: &str = "x = input i64[n]; y = input i64[m]; t = input f32[5,4]; u = input f32[n,4]
    one = const 1:i64; z = broadcast one [1] axes=[0]; c = concat z x y axis=0
    tail = slice c one axis=0 len=n+m step=1; sorted = sort tail; at = search_left sorted x
    order = argsort x len=n reverse=false; picked = gather u order batch=0
    ones = broadcast one [n] axes=[0]; running = recurrence ones x axis=0 reverse=false
    rows = gather t x batch=0; sums = scatter_add t x u batch=0
    return at picked running rows sums";

#[test]
fn one_plan_serves_every_size() {
    let products = "x = input f32[n,4]; w = input f32[4,6]; y = matmul x w
        t = permute x [1,0]; g = matmul t y; return y g";
    let narrow = "h = input f16[n,2]; z = input complex64[n]; s = reduce_sum h axes=[0]
        q = mul z z; total = reduce_sum q axes=[0]; return s q total";
    for text in [FUSED, ROUTINES, products, narrow] {
        assert!(!compile(text).dump().kernels.contains("for each size"), "{text}");
        assert_eq!(at_sizes(text, &COUNTS), 0, "{text}");
    }
}

#[test]
fn what_holds_only_for_large_sizes_is_not_assumed() {
    for text in [
        "x = input i64[n]; y = input i64[2]; c = concat x y axis=0; o = const 0:i64
         first = slice c o axis=0 len=1 step=1; return first",
        "x = input i64[n]; o = const 0:i64; few = slice x o axis=0 len=min(n,2) step=1
         y = add few few; return y",
        "x = input i64[n]; o = const 1:i64; y = slice x o axis=0 len=1 step=1; return y",
        "x = input bool[]; y = input i64[n]; b = broadcast x [n] axes=[0]
         any = reduce_max b axes=[0]; return any",
        "x = input i64[n]; a = broadcast x [n,n] axes=[0]; s = reduce_sum a axes=[1]; return s",
    ] {
        at_sizes(text, &[0, 1, 3]);
    }
}

#[test]
fn shaders_take_lengths_as_arguments() {
    let fused = "x = input f32[n,6]; y = mul x x; rows = reduce_sum y axes=[1]
        columns = reduce_sum y axes=[0]; all = reduce_sum rows axes=[0]; return y rows columns all";
    let products = "x = input f32[n,64]; w = input f32[64,64]; v = input f32[64,2]
        y = matmul x w; z = matmul x v; return y z";
    for text in [fused, products, ROUTINES] {
        let shaders = |n: usize| {
            let graph = parse(text);
            let shape = |&input| {
                let size = |name: &str| Some(if name == "n" { n } else { 2 * n }.into());
                Some(graph.ty(input).shape.iter().map(|dim| dim.substitute(&size)).collect())
            };
            let shapes: Vec<_> = graph.inputs().iter().map(shape).collect();
            let sizes = jounce_ir::Sizes::solve(&graph, &shapes).unwrap();
            emit(&graph.specialize(&sizes).unwrap(), Target::Wgsl).unwrap()
        };
        let (a, b) = (shaders(5001), shaders(5003));
        let differing: Vec<_> = a.lines().zip(b.lines()).filter(|(a, b)| a != b).collect();
        assert_eq!(differing, [], "{text}");
    }
}

const SPARSE: &str = "a = input csr f32[40,30]; b = input csr f32[40,30]; x = input f32[30,3]
    s = add a b; y = matmul s x; t = permute a [1,0]; g = matmul t y
    p = mul a b; total = reduce_sum p axes=[0,1]; return y g s total";

/// The parts of a csr matrix of 40 by 30 that stores about one element in so many.
pub fn matrix(one_in: u32, seed: u64) -> Vec<Tensor> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let dense: Vec<f32> = (0..1200).map(|_| f32::from(rng.u32(..one_in) == 0)).collect();
    let convert = parse("x = input f32[40,30]; a = to_storage x storage=csr; return a");
    interpret(&convert, &[Tensor::new(&[40, 30], &dense)]).unwrap()
}

#[test]
fn other_counts_of_entries_compile_nothing() {
    let (graph, program, before) = (parse(SPARSE), compile(SPARSE), kernels_compiled());
    for (a, b) in [(3, 2), (u32::MAX, u32::MAX), (600, u32::MAX), (1, 20)] {
        let x = vec![numbers(DType::F32, &[30, 3], 0)];
        agree(&graph, &program, &[matrix(a, 1), matrix(b, 2), x]);
    }
    assert_eq!(kernels_compiled(), before);
    assert!(program.kernel_count() > 0 && program.fallbacks().is_empty());
    assert!(program.dump().kernels.contains("sparse_product"));
    assert_eq!(emit(&graph, Target::Ptx).unwrap().matches(".version").count(), 1);
    assert!(emit(&graph, Target::Wgsl).unwrap().contains("@compute"));
}

#[test]
fn a_requirement_names_the_first_place_that_fails() {
    let text = "x = input i64[n]; o = const 4:i64; b = broadcast o [n] axes=[0]; ok = lt x b
        y = require x ok x cause=\"{value} at {at}\"; return y";
    let run = |x: &[i64]| compile(text).run(&[&list(x)]).map(drop).map_err(|error| error.cause);
    assert_eq!(run(&[1, 7, 9]), Err("7 at 1".into()));
    assert_eq!((run(&[3]), run(&[])), (Ok(()), Ok(())));
}

#[test]
fn inputs_that_do_not_fit_are_errors() {
    let program = compile("a = input row_sparse i64[9]; b = add a a; return b");
    let cause = |inputs: &[&Buffer]| program.run(inputs).unwrap_err().cause;
    let uneven = Buffer::from_parts(vec![list(&[1, 2]), list(&[0])]).unwrap();
    let ty = format!("input 0 is {} i64[9]", Storage::RowSparse);
    assert_eq!(cause(&[&uneven]), format!("{ty}, which cannot have [16, 8] bytes"));
    assert_eq!(cause(&[&list(&[1])]), format!("{ty}, which cannot have [8] bytes"));
    assert_eq!(cause(&[]), "expected 1 inputs, not 0");
    let unknown = Program::compile(&parse("i = iota len=k; return i"), device());
    assert_eq!(unknown.err().unwrap().cause, "the size k is not known");
}

#[test]
fn a_fallback_that_cannot_fit_is_refused() {
    let graph = parse("a = input csr f64[1000000,1000000]; e = exp a; return e");
    let error = Program::compile(&graph, device()).err().unwrap();
    assert_eq!(error.op, "exp");
    assert!(error.cause.contains("dense needs 8000000000000 bytes"), "{error}");
}

/// Two scatters into one table, the second of which reads the first's result, and a late lookup.
const PATCHES: &str = "w = input f32[2,5,3]; i = input i64[n]; j = input i64[1]; u = input f32[n,3]
    t = reshape w [10,3]; a = scatter_add t i u batch=0; rows = gather a i batch=0
    more = add rows u; b = scatter_set a i more batch=0; new = reshape b [2,5,3]
    late = gather b j batch=0; before = gather t i batch=0; return new late before";

#[test]
fn scatters_overwrite_the_state_and_an_error_puts_it_back() {
    let (graph, program) = (parse(PATCHES), compile(PATCHES));
    for n in [3, 0, 50] {
        let inputs = [
            numbers(DType::F32, &[2, 5, 3], 0),
            numbers(DType::I64, &[n], 1),
            Tensor::new(&[1], &[-8i64]),
            numbers(DType::F32, &[n, 3], 2),
        ];
        let expected = interpret(&graph, &inputs).unwrap();
        let mut state = buffers(&inputs);
        let [i, j, u] = &state.split_off(1)[..] else { unreachable!() };
        let error = program.update(&mut state, &[i, &list(&[10]), u]).unwrap_err();
        assert_eq!(error.cause, "index 10 is out of range for an axis of length 10");
        assert_eq!(contents(&state), [inputs[0].bytes()]);

        let (mut shared, address) = (state.clone(), state[0].bytes().unwrap().as_ptr());
        program.update(&mut shared, &[i, j, u]).unwrap();
        assert_eq!(contents(&state), [inputs[0].bytes()]);
        assert_eq!(contents(&shared), [expected[0].bytes()]);
        drop(shared);

        let others = program.update(&mut state, &[i, j, u]).unwrap();
        assert!(device() != Device::CPU || state[0].bytes().unwrap().as_ptr() == address);
        state.extend(others);
        assert_eq!(contents(&state), expected.iter().map(Tensor::bytes).collect::<Vec<_>>());
    }
}

#[test]
fn a_dense_cache_is_overwritten_and_then_read() {
    let text = "cache = input i32[2,4096,8]; at = input i64[2,1]; row = input i32[2,1,8]
        new = scatter_set cache at row batch=1; total = reduce_sum new axes=[1]; return new total";
    let (graph, program) = (parse(text), compile(text));
    assert!(program.dump().kernels.contains("in place"));
    let inputs = [
        numbers(DType::I32, &[2, 4096, 8], 0),
        Tensor::new(&[2, 1], &[7i64, -1]),
        numbers(DType::I32, &[2, 1, 8], 1),
    ];
    let mut state = buffers(&inputs);
    let (rest, address) = (state.split_off(1), state[0].bytes().unwrap().as_ptr());
    let others = program.update(&mut state, &[&rest[0], &rest[1]]).unwrap();
    assert!(device() != Device::CPU || state[0].bytes().unwrap().as_ptr() == address);
    state.extend(others);
    let expected = interpret(&graph, &inputs).unwrap();
    assert!(contents(&state).iter().eq(expected.iter().map(Tensor::bytes)));
}
