//! Checks the printer's text: that NVIDIA's assembler takes it, and what it computes.

use std::process::Command as Process;

use expect_test::expect;
use jounce_ir::{Compare, DType};

use super::{open_interpreter, text};
use crate::gpu::backend::{ALIGN, Place};
use crate::gpu::builder::{Num, Nums};
use crate::gpu::draft::Draft;
use crate::gpu::script::Command;
use crate::lanes::Lane::{F32, F64, I32, I64, Mask};
use crate::lanes::{Lane, LaneOp};

const NUMBERS: [Lane; 4] = [I32, I64, F32, F64];

fn assemble(name: &str, commands: &[Command]) {
    let Some(ptxas) = std::env::var_os("PTXAS") else {
        return eprintln!("skipped: PTXAS does not name NVIDIA's assembler");
    };
    let source = std::env::temp_dir().join(format!("jounce-{}-{name}.ptx", std::process::id()));
    let binary = source.with_extension("cubin");
    std::fs::write(&source, text(commands)).unwrap();
    for arch in ["-arch=sm_80", "-arch=sm_90"] {
        let mut process = Process::new(&ptxas);
        let output =
            process.args([arch, "-Werror", "-o"]).args([&binary, &source]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    for path in [source, binary] {
        std::fs::remove_file(path).unwrap();
    }
}

fn width(lane: Lane) -> usize {
    if matches!(lane, I64 | F64) { 8 } else { 4 }
}

/// A value that the assembler cannot know.
fn unknown(draft: &Draft, lane: Lane) -> Num<'_> {
    match lane {
        Mask => unknown(draft, I32).lt(3),
        _ => draft.load(draft.port(lane, width(lane)), draft.thread()),
    }
}

/// Stores a value, so that the assembler cannot drop it.
fn keep<'a>(draft: &'a Draft, value: Num<'a>) {
    let value = if value.lane() == Mask { value.select(draft.int(I32, 1), 0) } else { value };
    draft.store(draft.port(value.lane(), width(value.lane())), draft.thread(), value);
}

/// The operations on a lane but for `Select`, each with its number of operands.
fn operations(lane: Lane) -> Vec<(LaneOp, usize)> {
    use LaneOp::*;
    let mut all = vec![(And, 2), (Or, 2), (Xor, 2)];
    if lane != Mask {
        all.extend([Add, Sub, Mul, Div, Min, Max].map(|op| (op, 2)));
        let tests = [self::Compare::Eq, self::Compare::Ne, self::Compare::Lt, self::Compare::Le];
        all.extend(tests.map(|test| (Compare(test), 2)));
        all.extend([(Neg, 1), (Abs, 1)]);
        all.extend(NUMBERS.map(|to| (Convert(to), 1)));
        let twins = NUMBERS.into_iter().filter(|&to| to != lane && width(to) == width(lane));
        all.extend(twins.map(|to| (Bitcast(to), 1)));
    }
    match lane {
        Mask => all.push((Not, 1)),
        I32 | I64 => all.extend([(Not, 1), (Shl, 2), (ShrUnsigned, 2), (ShrSigned, 2)]),
        F32 | F64 => all.extend([(Fma, 3), (Sqrt, 1), (Floor, 1), (Trunc, 1)]),
    }
    all.extend((lane == I32).then_some((MulHigh, 2)));
    all
}

#[test]
fn every_operation_assembles_on_registers_and_constants() {
    let mut commands = Vec::new();
    for lane in [Mask, I32, I64, F32, F64] {
        let lowest = if lane == Mask { 0 } else { -1 << (8 * width(lane) - 1) };
        for constants in 0..4 {
            let draft = Draft::new(32);
            let args = [(1, lowest), (2, 1), (1, 1)].map(|(bit, value)| match constants & bit {
                0 => unknown(&draft, lane),
                _ => draft.int(lane, value),
            });
            for (op, count) in operations(lane) {
                keep(&draft, args[0].op(op, &args[1..count]));
            }
            if matches!(lane, I32 | I64) {
                keep(&draft, args[0] / 7 + args[0] / 8);
            }
            keep(&draft, unknown(&draft, Mask).select(args[0], args[1]));
            commands.push(draft.finish("lane operations", 1));
        }
    }
    assemble("operations", &commands);
}

#[test]
fn every_access_assembles() {
    let draft = Draft::new(64);
    let indices =
        [draft.thread() * 4, draft.argument(I64, 0), draft.int(I32, 4), draft.int(I64, 8)];
    let ports = [(I32, 1), (I32, 2), (I32, 4), (I64, 8), (F32, 4), (F64, 8)];
    let ports = ports.map(|(lane, cell)| (draft.port(lane, cell), lane, cell));
    let shared = NUMBERS.map(|lane| (draft.shared(lane, 256), lane, width(lane)));
    for &(memory, lane, cell) in ports.iter().chain(&shared) {
        for count in [1, 2, 4].into_iter().filter(|count| count * cell <= 16) {
            for index in indices {
                let mut values = draft.load_cells(memory, index, count);
                draft.store_cells(memory, index + 4, &values);
                values[0] = draft.int(lane, -70_000);
                draft.store_cells(memory, index + 8, &values);
                draft.store_cells(memory, index + 12, &vec![values[0]; count]);
                draft.barrier();
            }
        }
    }
    assemble("accesses", &[draft.finish("accesses", 1)]);
}

#[test]
fn every_statement_assembles() {
    let draft = Draft::new(1024);
    let init: Nums = [Mask, I32, I64, F32, F64].map(|lane| unknown(&draft, lane)).into();
    for lane in [I32, I64] {
        let range = [draft.group().to(lane), draft.argument(lane, 9), draft.int(lane, 2)];
        let results = draft.fold(range, &init, |counter, now| {
            draft.when(now[0], now, || {
                let swapped = now[1..].iter().map(|&value| draft.swap(value, 16));
                std::iter::once(counter.lt(5)).chain(swapped).collect()
            })
        });
        results.into_iter().for_each(|value| keep(&draft, value));
        keep(&draft, draft.swap(draft.int(lane, 7), 1));
    }
    for (dtype, word) in [(DType::F16, init[1]), (DType::BF16, draft.int(I32, 0))] {
        let sums = draft.mma(dtype, [word; 4], [word, init[1]], [draft.int(F32, 0); 4]);
        sums.into_iter().for_each(|value| keep(&draft, value));
    }
    assemble("statements", &[draft.finish("statements", 1), Draft::new(32).finish("empty", 1)]);
}

#[test]
fn carries_are_updated_at_once() {
    let draft = Draft::new(32);
    let range = [draft.int(I32, 0), draft.argument(I32, 9), draft.int(I32, 1)];
    let pair = draft.fold(range, &[range[0], range[2]], |_, now| vec![now[0] + now[1], now[0]]);
    keep(&draft, pair[1]);
    let command = draft.finish("fibonacci", 1);
    expect![[r#"
        .version 7.8
        .target sm_70
        .address_size 64

        .visible .entry fibonacci_0(
            .param .u64 param0,
            .param .u64 param1
        )
        .maxntid 32, 1, 1
        {
            .reg .pred %p<12>;
            .reg .b32 %r<12>;
            .reg .b64 %d<12>;
            ld.param.u64 %d8, [param0];
            cvta.to.global.u64 %d8, %d8;
            ld.param.u32 %r1, [param1];
            mov.b32 %r4, 0;
            mov.b32 %r5, 1;
            mov.b32 %r3, 0;
            setp.lt.s32 %p9, %r3, %r1;
            @!%p9 bra L2;
        L1:
            add.s32 %r6, %r4, %r5;
            mov.b32 %r10, %r4;
            mov.b32 %r4, %r6;
            mov.b32 %r5, %r10;
            add.s32 %r3, %r3, 1;
            setp.lt.s32 %p9, %r3, %r1;
            @%p9 bra L1;
        L2:
            mov.u32 %r7, %tid.x;
            mad.wide.s32 %d11, %r7, 4, %d8;
            st.global.b32 [%d11], %r5;
            ret;
        }
    "#]]
    .assert_eq(&text(&[command.clone(), command]));
}

/// One program divides by many constants, and by some twice, so it also covers how the back end
/// pairs kernels with their arguments.
#[test]
fn division_by_a_constant_truncates() {
    const COUNT: usize = 64;
    let backend = open_interpreter().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for (lane, most) in [(I32, i64::from(i32::MAX)), (I64, i64::MAX)] {
        let mut divisors = vec![-7, 2, 3, 7, 2, 641, 1000, 1024, most / 2 + 1, most / 2 + 2, most];
        divisors.extend((2..8 * width(lane) - 1).map(|bits| random.i64(2..1 << bits)));
        let (mut commands, mut places, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for (array, &divisor) in divisors.iter().enumerate() {
            let draft = Draft::new(COUNT);
            let (cells, index) = (draft.array(array, DType::I64), draft.thread());
            cells.store(index, (cells.load(index).to(lane) / draft.int(lane, divisor)).to(I64));
            commands.push(draft.finish("divide", 1));
            places.push(Place { allocation: 0, offset: 8 * values.len(), bytes: 8 * COUNT });
            let top = most / divisor * divisor;
            values.extend([0, 1, -1, most, -most - 1, top, top - 1, -top, 1 - top, divisor - 1]);
            values.resize_with((array + 1) * COUNT, || random.i64(-most..most));
        }
        let memory = backend.allocate((8 * values.len()).next_multiple_of(ALIGN)).unwrap();
        backend.upload(bytemuck::cast_slice(&values), &memory).unwrap();
        backend.prepare(&commands, &places).unwrap().launch(&[&memory]).unwrap();
        let mut quotients = vec![0i64; values.len()];
        backend.download(&memory, bytemuck::cast_slice_mut(&mut quotients)).unwrap();
        for (at, (value, quotient)) in values.into_iter().zip(quotients).enumerate() {
            let divisor = divisors[at / COUNT];
            assert_eq!(quotient, value / divisor, "{value} / {divisor} in {lane:?}");
        }
    }
}

#[test]
fn the_magnitude_of_a_double_has_no_sign_even_if_it_is_a_nan() {
    const COUNT: usize = 32;
    let draft = Draft::new(COUNT);
    let (cells, index) = (draft.array(0, DType::I64), draft.thread());
    cells.store(index, cells.load(index).bitcast(F64).op(LaneOp::Abs, &[]).bitcast(I64));
    let commands = [draft.finish("magnitude", 1)];
    let places = [Place { allocation: 0, offset: 0, bytes: 8 * COUNT }];

    let mut values = [-f64::NAN, -1.5, -0.0, 2.0].repeat(COUNT / 4);
    let expected: Vec<_> = values.iter().map(|value| value.abs().to_bits()).collect();
    let backend = open_interpreter().unwrap();
    let memory = backend.allocate(ALIGN).unwrap();
    backend.upload(bytemuck::cast_slice(&values), &memory).unwrap();
    backend.prepare(&commands, &places).unwrap().launch(&[&memory]).unwrap();
    backend.download(&memory, bytemuck::cast_slice_mut(&mut values)).unwrap();
    assert_eq!(bytemuck::cast_slice::<f64, u64>(&values), expected);
}

#[test]
fn parameters_may_pass_4_kib_and_the_real_limit_is_named() {
    let with_params = |count: usize| {
        let draft = Draft::new(32);
        let terms = (1..count).map(|value| draft.argument(I64, value));
        let sum = terms.reduce(|a, b| a + b).unwrap();
        draft.array(0, DType::I64).store(draft.thread(), sum);
        [draft.finish("sum", 1)]
    };
    assert!(text(&with_params(512)).starts_with(".version 7.8\n"));
    assert!(text(&with_params(513)).starts_with(".version 8.1\n"));
    assemble("parameters", &with_params(513));

    let places = [Place { allocation: 0, offset: 0, bytes: 8 * 32 }];
    let failure = open_interpreter().unwrap().prepare(&with_params(4096), &places).err().unwrap();
    assert!(failure.cause.contains("4096 arrays and offsets, but the driver allows 4095"));
}
