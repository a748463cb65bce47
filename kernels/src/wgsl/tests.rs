//! Runs small shaders on the first adapter, with WebGPU's default limits unless stated.

use jounce_ir::{Binary, Compare, DType, Op, Scalar, Unary};

use super::aliases::Variants;
use super::backend::Gpu;
use super::bindings::{Bindings, Capacity};
use super::context::Block;
use super::legalise::{Dialect, Floats, Fma};
use super::pipeline::Compiler;
use crate::gpu::backend::{ALIGN, Backend, Place};
use crate::gpu::builder::{Num, Nums};
use crate::gpu::draft::Draft;
use crate::gpu::script::Command;
use crate::lanes::{Lane, LaneOp};
use crate::math::tests::{any_bits, edges, run};

const THREADS: usize = 64;

/// Opens the device, or skips the test.
macro_rules! gpu {
    ($is_portable:expr) => {
        match Gpu::open(0, $is_portable) {
            Err(error) if super::list().is_empty() => return eprintln!("skipped: {error}"),
            opened => opened.unwrap(),
        }
    };
}

/// Runs a command on arrays that each have an allocation, and returns what they then hold.
fn execute(gpu: &Gpu, command: Command, mut arrays: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    let place =
        |(allocation, array): (_, &Vec<u8>)| Place { allocation, offset: 0, bytes: array.len() };
    let places: Vec<_> = arrays.iter().enumerate().map(place).collect();
    launch(gpu, command, &places, &mut arrays);
    arrays
}

fn launch(gpu: &Gpu, command: Command, places: &[Place], contents: &mut [Vec<u8>]) {
    let upload = |bytes: &Vec<u8>| {
        let allocation = gpu.allocate(bytes.len().next_multiple_of(ALIGN)).unwrap();
        gpu.upload(bytes, &allocation).unwrap();
        allocation
    };
    let allocations: Vec<_> = contents.iter().map(upload).collect();
    let executable = gpu.prepare(&[command], places).unwrap_or_else(|error| panic!("{error}"));
    executable.launch(&allocations.iter().collect::<Vec<_>>()).unwrap();
    for (allocation, bytes) in allocations.iter().zip(contents) {
        gpu.download(allocation, bytes).unwrap();
    }
}

fn index(draft: &Draft, threads: usize) -> Num<'_> {
    draft.group() * threads + draft.thread()
}

fn words(values: impl IntoIterator<Item = i32>) -> Vec<u8> {
    values.into_iter().flat_map(i32::to_ne_bytes).collect()
}

/// Edges, any bits, and numbers of a moderate size.
fn samples(dtype: DType, arity: usize) -> Vec<Vec<Scalar>> {
    let (mut rng, edges) = (fastrand::Rng::with_seed(1), edges(dtype));
    let mut sample = |row: usize| match row % 4 {
        0 | 1 => edges[rng.usize(..edges.len())],
        2 => any_bits(&mut rng, dtype),
        _ => Scalar::of(dtype, (rng.f64() - 0.5) * 2f64.powi(rng.i32(-4..8))),
    };
    (0..32 * THREADS).map(|row| (0..arity).map(|_| sample(row)).collect()).collect()
}

/// Asserts that ops give the bits that the reference meaning of lane operations does.
fn check_ops(gpu: &Gpu, ops: &[Op], rows: &[Vec<Scalar>]) {
    let (dtype, arity, draft) = (rows[0][0].dtype(), rows[0].len(), Draft::new(THREADS));
    let at = index(&draft, THREADS);
    let args: Nums = (0..arity).map(|arg| draft.array(arg, dtype).load(at)).collect();
    let column = |arg: usize| rows.iter().flat_map(|row| row[arg].bytes()).copied().collect();
    let mut arrays: Vec<Vec<u8>> = (0..arity).map(column).collect();
    for op in ops {
        let result = run(op, &rows[0], None).dtype();
        draft.array(arrays.len(), result).store(at, draft.apply(op, dtype, &args));
        arrays.push(vec![0xa5; rows.len() * result.size()]);
    }
    let arrays = execute(gpu, draft.finish("ops", rows.len() / THREADS), arrays);
    for (op, results) in ops.iter().zip(&arrays[arity..]) {
        for (row, bytes) in rows.iter().zip(results.chunks(results.len() / rows.len())) {
            let expected = run(op, row, None);
            let found = Scalar::from_bytes(expected.dtype(), bytes);
            let are_nan = [found, expected].iter().all(|value| value.to::<f64>().is_nan());
            let is_emulated = dtype == DType::F64 && gpu.compiler.dialect.double.is_none();
            let may_flush = !is_emulated && row.iter().chain([&expected]).any(is_tiny);
            let is_right = found == expected || are_nan || may_flush;
            assert!(is_right, "{op:?} of {row:?} is {found:?}, not {expected:?}");
        }
    }
}

/// Whether a value's last place is subnormal, so that a device may flush what is computed with it.
/// An `f16` is held as an `f32`, where none is.
fn is_tiny(value: &Scalar) -> bool {
    let bound = match value.dtype() {
        DType::BF16 | DType::F32 => (f32::MIN_POSITIVE / f32::EPSILON).into(),
        DType::F64 => f64::MIN_POSITIVE / f64::EPSILON,
        _ => 0.0,
    };
    value.to::<f64>() != 0.0 && value.to::<f64>().abs() < bound
}

fn check_functions(dtype: DType) {
    let gpu = gpu!(true);
    let is_real = |op: &&Unary| !matches!(op, Unary::Not | Unary::Real | Unary::Imag | Unary::Conj);
    for &op in Unary::ALL.iter().filter(is_real) {
        check_ops(&gpu, &[Op::Unary(op)], &samples(dtype, 1));
    }
    use Binary::*;
    for op in [Add, Sub, Mul, Div, Min, Max, CopySign, FloorDiv, Mod, Pow, Atan2, Hypot] {
        check_ops(&gpu, &[Op::Binary(op)], &samples(dtype, 2));
    }
    let comparisons: Vec<_> = Compare::ALL.iter().copied().map(Op::Compare).collect();
    check_ops(&gpu, &comparisons, &samples(dtype, 2));
}

#[test]
fn functions_of_singles_give_the_reference_bits() {
    check_functions(DType::F32);
}

#[test]
fn functions_of_doubles_give_the_reference_bits() {
    check_functions(DType::F64);
}

#[test]
fn doubles_of_every_size_round_to_whole_numbers() {
    let mut rng = fastrand::Rng::with_seed(3);
    let row = |row: usize| {
        let x = (rng.f64() - 0.5) * 2f64.powi(row as i32 % 64);
        vec![Scalar::new(if row.is_multiple_of(3) { x.round() } else { x })]
    };
    let rows: Vec<_> = (0..32 * THREADS).map(row).collect();
    let (native, ops) = (gpu!(true), [Unary::Floor, Unary::Trunc].map(Op::Unary));
    check_ops(&speaking(&native, |dialect| dialect.double = None), &ops, &rows);
    check_ops(&native, &ops, &rows);
}

#[test]
fn integers_give_the_reference_bits() {
    use Binary::*;
    let gpu = gpu!(true);
    let ops = [Add, Sub, Mul, Min, Max, FloorDiv, Mod, Shl, Shr, And, Or, Xor].map(Op::Binary);
    for dtype in [DType::I8, DType::U16, DType::I32, DType::U32, DType::I64, DType::U64] {
        check_ops(&gpu, &ops, &samples(dtype, 2));
        check_ops(&gpu, &[Unary::Neg, Unary::Abs, Unary::Not].map(Op::Unary), &samples(dtype, 1));
    }
}

#[test]
fn casts_give_the_reference_bits() {
    use DType::*;
    let gpu = gpu!(true);
    let dtypes = [Bool, U8, I16, I32, U32, I64, U64, F16, BF16, F32, F64];
    for from in dtypes {
        check_ops(
            &gpu,
            &dtypes.iter().copied().map(Op::Cast).collect::<Vec<_>>(),
            &samples(from, 1),
        );
    }
}

#[test]
fn arithmetic_is_not_simplified_or_contracted() {
    let (gpu, draft) = (gpu!(true), Draft::new(THREADS));
    let (at, constant) = (draft.thread(), |value: f32| draft.scalar(Scalar::new(value)));
    let (x, big) = (draft.array(0, DType::F32).load(at), constant(1e8));
    let (minus, square) = (x.op(LaneOp::Neg, &[]), x * x);
    let results = [
        x - x,
        x + minus,
        minus / x,
        x + big - big,
        x + constant(0.0),
        x * constant(0.0),
        square - x,
    ];
    let expected = |x: f32| {
        let same = std::hint::black_box(x);
        [x - same, x + -x, -x / x, x + 1e8 - 1e8, x + 0.0, x * 0.0, x * x - x]
    };
    let output = draft.array(1, DType::F32);
    for (i, &result) in results.iter().enumerate() {
        output.store(at * results.len() + i, result);
    }
    let inputs = [-0.0, -2.0, 1.0 + 1.0 / 4096.0, f32::INFINITY, f32::NAN, 0.0, 1.0, 4.0].repeat(8);
    let arrays = vec![bytemuck::cast_slice(&inputs).to_vec(), vec![0; 4 * results.len() * THREADS]];
    let found = execute(&gpu, draft.finish("algebra", 1), arrays).remove(1);
    let found = found.chunks(4).map(bytemuck::pod_read_unaligned::<f32>);
    for (i, (found, expected)) in found.zip(inputs.into_iter().flat_map(expected)).enumerate() {
        assert_eq!(format!("{found:?}"), format!("{expected:?}"), "result {i}");
    }
}

/// The same device, with another dialect.
fn speaking(gpu: &Gpu, change: impl FnOnce(&mut Dialect)) -> Gpu {
    let (mut gpu, mut dialect) = (gpu.clone(), gpu.compiler.dialect);
    change(&mut dialect);
    gpu.compiler = Compiler::new(dialect).into();
    gpu
}

/// Operands of a fused multiply-add that tell one rounding from two.
fn hard_sums(dtype: DType, digits: i32) -> Vec<Vec<Scalar>> {
    let mut rng = fastrand::Rng::with_seed(2);
    let row = |row: usize| {
        let [a, b, c] = [(); 3].map(|()| rng.f64() * 8.0 - 4.0);
        let odd = f64::from(rng.u16(..1024)) * 2.0 + 1.0;
        let special = [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
        let values = match row % 4 {
            0 => [a, b, c * 2f64.powi(rng.i32(-60..60))],
            1 => [a, b, -a * b],
            // The product is a tie, which a tiny addend breaks.
            2 => [1.5, 1.0 + odd * 2f64.powi(1 - digits), c * 2f64.powi(-2 * digits - 20)],
            _ => [(); 3].map(|()| special[rng.usize(..special.len())]),
        };
        values.map(|value| Scalar::of(dtype, value)).to_vec()
    };
    (0..32 * THREADS).map(row).collect()
}

#[test]
fn each_emulation_of_fma_rounds_once() {
    let native = gpu!(true);
    for (single, dtype, digits) in
        [(Fma::Split, DType::F32, 24), (Fma::Wide, DType::F32, 24), (Fma::Split, DType::F64, 53)]
    {
        if single == Fma::Wide && !native.limits().f64 {
            continue;
        }
        let gpu = speaking(&native, |dialect| {
            dialect.single.fma = single;
            dialect.double.iter_mut().for_each(|double| double.fma = Fma::Split);
        });
        check_ops(&gpu, &[Op::Fma], &hard_sums(dtype, digits));
    }
}

#[test]
fn rough_quotients_and_roots_are_mended() {
    let gpu = speaking(&gpu!(true), |dialect| {
        let rough = |floats: &mut Floats| floats.divides_well = false;
        [&mut dialect.single].into_iter().chain(&mut dialect.double).for_each(rough);
    });
    for dtype in [DType::F32, DType::F64] {
        let multiples =
            (1..=32 * THREADS).map(|i| [i * (i % 7), i].map(|n| Scalar::of(dtype, n as f64)));
        let rows = [samples(dtype, 2), multiples.map(Vec::from).collect()].concat();
        check_ops(&gpu, &[Binary::Div, Binary::Mod].map(Op::Binary), &rows);
        check_ops(&gpu, &[Op::Unary(Unary::Sqrt)], &samples(dtype, 1));
    }
}

#[test]
fn a_driver_that_rounds_correctly_is_left_alone() {
    let gpu = gpu!(true);
    let Dialect { single, double, .. } = gpu.compiler.dialect;
    let divides_well = [single].into_iter().chain(double).all(|floats| floats.divides_well);
    assert!(divides_well || !gpu.description().contains("llvmpipe"));
}

#[test]
fn emulated_doubles_give_the_reference_bits() {
    use {Binary::*, DType::*};
    let gpu = speaking(&gpu!(true), |dialect| {
        dialect.double = None;
        dialect.single.fma = Fma::Split;
    });
    let binary = [Add, Sub, Mul, Div, Max].map(Op::Binary).into_iter();
    let binary: Vec<_> = binary.chain(Compare::ALL.iter().copied().map(Op::Compare)).collect();
    check_ops(&gpu, &binary, &samples(F64, 2));
    check_ops(&gpu, &[Op::Fma], &[samples(F64, 3), hard_sums(F64, 53)].concat());
    let unary = [Unary::Sqrt, Unary::Abs, Unary::Neg, Unary::Floor, Unary::Trunc].map(Op::Unary);
    check_ops(&gpu, &[unary, [I32, I64, U64, BF16, F32].map(Op::Cast)].concat(), &samples(F64, 1));
    for from in [U32, I64, F32] {
        check_ops(&gpu, &[F64, BF16].map(Op::Cast), &samples(from, 1));
    }
}

#[test]
fn an_array_that_is_overwritten_has_one_binding() {
    let (gpu, draft) = (gpu!(true), Draft::new(THREADS));
    let [old, step, new] = [0, 1, 2].map(|array| draft.array(array, DType::I32));
    new.store(draft.thread(), old.load(draft.thread()) + step.load(draft.thread()));
    let places = [0, 1, 2].map(|allocation| Place { allocation, offset: 0, bytes: ALIGN });
    let variants = Variants::new(&gpu, &[draft.finish("update", 1)], &places).unwrap();
    let memory = [(); 3].map(|()| gpu.allocate(ALIGN).unwrap());
    let bindings = |chosen: [usize; 3]| {
        let blocks = chosen.map(|at| Block::of(&memory[at]).unwrap());
        variants.steps(&blocks).unwrap().code().matches("read_write> b").count()
    };
    assert_eq!([[0, 1, 2], [0, 0, 2], [0, 1, 0], [0, 0, 0]].map(bindings), [3, 3, 2, 1]);
}

#[test]
fn runs_of_cells_leave_their_neighbours_alone() {
    let gpu = gpu!(true);
    for dtype in [DType::U8, DType::U16, DType::I32, DType::I64] {
        for count in [1, 2, 4].into_iter().filter(|count| count * dtype.size() <= 16) {
            let (draft, run) = (Draft::new(THREADS), count * dtype.size());
            let (from, to) = (draft.array(0, dtype), draft.array(1, dtype));
            let at = draft.thread() * count;
            to.store_run(at * 3, &from.load_run(at, count));
            let source: Vec<u8> = (0..THREADS * run).map(|byte| (byte % 251) as u8).collect();
            let spread = |run: &[u8]| [run, &vec![255; 2 * run.len()]].concat();
            let expected: Vec<u8> = source.chunks(run).flat_map(spread).collect();
            let arrays = vec![source, vec![255; expected.len()]];
            assert_eq!(execute(&gpu, draft.finish("spread", 1), arrays)[1], expected, "{dtype}");
        }
    }
}

/// Writes the sum of the first 40 arrays to each of the next 3.
fn sum_of_forty() -> Command {
    let draft = Draft::new(THREADS);
    let at = draft.thread();
    let sum = (0..40).map(|array| draft.array(array, DType::I32).load(at)).reduce(|a, b| a + b);
    (40..43).for_each(|array| draft.array(array, DType::I32).store(at, sum.unwrap()));
    draft.finish("sum", 1)
}

#[test]
fn arrays_may_outnumber_bindings() {
    let gpu = gpu!(true);
    let arrays: Vec<_> = (1..=43).map(|array| words((0..64).map(|i| array * i))).collect();
    let sums = vec![words((0..64).map(|i| 820 * i)); 3];
    assert_eq!(execute(&gpu, sum_of_forty(), arrays.clone())[40..], sums);

    let place = |array| Place { allocation: 0, offset: array * ALIGN, bytes: ALIGN };
    let (places, mut arena): (Vec<_>, _) = ((0..43).map(place).collect(), [arrays.concat()]);
    launch(&gpu, sum_of_forty(), &places, &mut arena);
    assert_eq!(arena[0][40 * ALIGN..], sums.concat());
}

#[test]
fn arrays_that_cannot_be_bound_name_the_limit() {
    let Command::Dispatch(dispatch) = sum_of_forty() else { unreachable!() };
    let places: Vec<_> =
        (0..43).map(|allocation| Place { allocation, offset: 0, bytes: 512 }).collect();
    let bind = |bytes| Bindings::new(&dispatch, &places, Capacity { bindings: 8, bytes });
    assert_eq!(bind(6 * 512).unwrap().windows.len(), 8);
    assert!(bind(5 * 512).err().unwrap().cause.contains("limit of 8 bindings of 2560 bytes"));
    assert!(bind(256).err().unwrap().cause.contains("limit of 256 bytes in a binding"));
}

#[test]
fn a_folded_grid_runs_each_group_once() {
    let (gpu, draft, groups) = (gpu!(true), Draft::new(32), 65_537);
    let (array, group) = (draft.array(0, DType::I32), draft.group());
    draft.only_if(Some(draft.thread().eq(0)), || array.store(group, array.load(group) + group));
    let found = execute(&gpu, draft.finish("count", groups), vec![words(vec![1; groups + 1])]);
    assert!(found[0] == words((1..=groups as i32).chain([1])));
}

#[test]
fn a_long_loop_runs_to_its_end_or_fails() {
    let (gpu, draft) = (gpu!(true), Draft::new(THREADS));
    let [zero, one] = [0, 1].map(|value| draft.int(Lane::I32, value));
    let range = [zero, draft.argument(Lane::I32, 200_000), one];
    let hash = draft.fold(range, &[zero], |i, hash| vec![(hash[0] * 3) ^ i])[0];
    draft.array(0, DType::I32).store(draft.thread(), hash);
    let (memory, mut found) = (gpu.allocate(ALIGN).unwrap(), [0; 4]);
    let place = Place { allocation: 0, offset: 0, bytes: ALIGN };
    gpu.prepare(&[draft.finish("hash", 1)], &[place]).unwrap().launch(&[&memory]).unwrap();
    let outcome = gpu.download(&memory, &mut found);
    if gpu.compiler.dialect.cuts_loops {
        assert!(outcome.unwrap_err().cause.contains("ended a long loop early"));
    } else {
        let expected = (0..200_000).fold(0i32, |hash, i| hash.wrapping_mul(3) ^ i);
        assert_eq!((outcome, i32::from_ne_bytes(found)), (Ok(()), expected));
    }
}

#[test]
fn wide_registers_swap_within_a_subgroup() {
    let (gpu, draft) = (gpu!(false), Draft::new(THREADS));
    let distance = gpu.limits().subgroup / 2;
    if distance == 0 {
        return eprintln!("skipped: the device has no subgroups of a fixed size");
    }
    let value = draft.thread().to(Lane::I64) * draft.argument(Lane::I64, (3 << 32) + 1);
    draft.array(0, DType::I64).store(draft.thread(), draft.swap(value, distance));
    let expected = words((0..THREADS).flat_map(|i| [1, 3].map(|k| k * (i ^ distance) as i32)));
    assert_eq!(execute(&gpu, draft.finish("swap", 1), vec![vec![0; 8 * THREADS]]), [expected]);
}

#[test]
fn threads_move_any_number_of_bytes() {
    let gpu = &gpu!(true);
    let round_trips = |seed: u8| {
        for len in (0..40).chain([(1 << 20) + 3]) {
            let bytes: Vec<u8> = (0..len).map(|i: usize| i as u8 ^ seed).collect();
            let allocation = gpu.allocate((len + 1).next_multiple_of(ALIGN)).unwrap();
            let mut found = vec![0; len];
            gpu.upload(&bytes, &allocation).unwrap();
            gpu.download(&allocation, &mut found).unwrap();
            assert!(found == bytes, "{len} bytes");
        }
    };
    std::thread::scope(|scope| {
        for seed in 1..5 {
            scope.spawn(move || round_trips(seed));
        }
    });
}

#[test]
fn failures_are_errors_that_name_the_cause() {
    let gpu = gpu!(true);
    let too_large = gpu.allocate(512 << 20).unwrap_err();
    assert!(too_large.cause.contains("limit for a buffer is 268435456"), "{too_large}");

    let allocation = gpu.allocate(ALIGN).unwrap();
    let overrun = gpu.download(&allocation, &mut [0; 2 * ALIGN]).unwrap_err();
    assert!(overrun.cause.starts_with("cannot read an array"), "{overrun}");
    gpu.wait().unwrap();

    gpu.context.device.destroy();
    assert!(gpu.download(&allocation, &mut [0; 4]).is_err());
    assert!(gpu.wait().is_err());
}
