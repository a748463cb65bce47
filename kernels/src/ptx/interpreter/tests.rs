//! The interpreter on PTX that does not come from the printer.

use super::*;

/// Runs `body`, whose first line is line 5, on an array of words, and returns the array. At the
/// start `%r0` is the thread's number and `%d0` the address of its word.
fn run(body: &str, groups: u32, threads: u32, words: &[u32]) -> Result<Vec<u32>> {
    let ptx = format!(
        ".visible .entry test(.param .u64 array) .maxntid 256, 1, 1 {{
        .reg .pred %p<4>; .reg .b32 %r<16>; .reg .b64 %d<4>; .shared .align 16 .b8 tile[256];
        ld.param.u64 %d1, [array]; mov.u32 %r0, %tid.x; // A comment.
        mad.wide.s32 %d0, %r0, 4, %d1;
        {body}
        }}"
    );
    let (driver, mut words) = (Interpreter::default(), words.to_vec());
    let (kernel, array) = (driver.load(&ptx, "test")?, driver.allocate(4 * words.len())?);
    driver.upload(bytemuck::cast_slice(&words), array)?;
    let calls = || vec![Call::Kernel { kernel: &kernel, groups, threads, args: vec![array] }];
    driver.launch(&mut (), &[array], &calls)?;
    driver.download(array, bytemuck::cast_slice_mut(&mut words))?;
    Ok(words)
}

/// What `body` leaves in `%r1` in each of 64 threads.
fn results(body: &str) -> Vec<u32> {
    run(&format!("{body}\nst.global.b32 [%d0], %r1;"), 1, 64, &[0; 64]).unwrap()
}

fn by_thread(value: impl Fn(u32) -> u32) -> Vec<u32> {
    (0..64).map(value).collect()
}

#[track_caller]
fn fails(body: &str, line: usize, cause: &str) {
    let message = run(body, 1, 64, &[0; 64]).unwrap_err().to_string();
    let place = format!("kernel test, line {line}: ");
    assert!(message.contains(&place) && message.contains(cause), "{message}");
}

/// Stores each thread's number at its word of the tile, whose address is left in `%r2`.
const FILL: &str = "mad.lo.s32 %r2, %r0, 4, tile; st.shared.b32 [%r2], %r0;";

#[test]
fn arithmetic_follows_the_isa() {
    for (body, expected) in [
        ("shl.b32 %r1, 1, 32;", 0),
        ("shr.s32 %r1, -8, 99;", u32::MAX),
        ("shr.u32 %r1, -8, 1;", 0x7fff_fffc),
        ("mul.hi.u32 %r1, -1, -1;", 0xffff_fffe),
        ("div.s32 %r1, -7, 2;", -3i32 as u32),
        ("min.s32 %r1, -1, 1;", u32::MAX),
        ("cvt.rzi.s32.f32 %r1, 0f7F800000;", 0x7fff_ffff),
        ("cvt.rzi.s32.f32 %r1, 0f7FC00000;", 0),
        ("cvt.rzi.s32.f64 %r1, 0d7FF8000000000000;", 0x8000_0000),
        ("cvt.rmi.f32.f32 %r1, 0fBF000000;", (-1f32).to_bits()),
        ("sub.rn.f32 %r1, 0f7F800000, 0f7F800000;", 0x7fff_ffff),
        ("abs.f64 %d2, 0dBFF0000000000000; mov.b64 {%r2, %r1}, %d2;", 0x3ff0_0000),
        ("abs.f64 %d2, 0dFFF8000000000000; mov.b64 {%r2, %r1}, %d2;", 0xfff8_0000),
        // (1 + 2^-23)^2 - (1 + 2^-22) is 2^-46 only if it is rounded once.
        ("fma.rn.f32 %r1, 0f3F800001, 0f3F800001, 0fBF800002;", (127 - 46) << 23),
        ("setp.ne.f32 %p0, 0f7FC00000, 0f00000000; selp.b32 %r1, 1, 2, %p0;", 2),
        ("setp.neu.f32 %p0, 0f7FC00000, 0f00000000; selp.b32 %r1, 1, 2, %p0;", 1),
        ("cvt.s64.s32 %d2, -2; mov.b64 {%r2, %r1}, %d2;", u32::MAX),
        ("mov.b64 %d2, {-1, 2}; shr.u64 %d2, %d2, 31; cvt.s32.s64 %r1, %d2;", 5),
    ] {
        assert_eq!(results(body), [expected; 64], "{body}");
    }
}

#[test]
fn threads_meet_again_after_loops_of_different_lengths() {
    let body = "mov.b32 %r1, 0; mov.b32 %r2, 0; setp.lt.s32 %p0, %r2, %r0; @!%p0 bra done;
        again: add.s32 %r1, %r1, %r2; add.s32 %r2, %r2, 1; setp.lt.s32 %p0, %r2, %r0;
        @%p0 bra again;
        done: shfl.sync.bfly.b32 %r1, %r1, 5, 31, -1;";
    assert_eq!(results(body), by_thread(|thread| (0..thread ^ 5).sum()));
}

#[test]
fn warps_share_memory_across_a_barrier() {
    let body = format!("{FILL} bar.sync 0; xor.b32 %r2, %r2, 252; ld.shared.b32 %r1, [%r2];");
    assert_eq!(results(&body), by_thread(|thread| 63 - thread));
}

#[test]
fn narrow_cells_and_vectors_leave_their_neighbours() {
    let body = "setp.ne.s32 %p0, %r0, 0; @%p0 ret;
        ld.global.v4.u8 {%r1, %r2, %r3, %r4}, [%d1]; st.global.v2.u16 [%d1+4], {%r4, %r1};
        mov.u32 %r5, %ctaid.x; mad.wide.s32 %d2, %r5, 1, %d1; st.global.u8 [%d2+8], %r5;";
    let words = run(body, 3, 32, &[0xf4f3_f2f1, 0, u32::MAX]).unwrap();
    assert_eq!(words, [0xf4f3_f2f1, 0x00f1_00f4, 0xff02_0100]);
}

#[test]
fn mma_multiplies_the_fragments_of_the_isa() {
    let a = |row: usize, k: usize| ((3 * row + 5 * k) % 11) as f32 - 4.0;
    let b = |k: usize, column: usize| ((k * k + 7 * column) % 13) as f32;
    let f16: fn(f32) -> u16 = |x| jounce_ir::f16::from_f32(x).to_bits();
    for (ty, narrow) in [("f16", f16), ("bf16", |x| jounce_ir::bf16::from_f32(x).to_bits())] {
        // Register `n` of a thread is word `32 n + lane`, and element `i` lies where the ISA says.
        let (mut words, mut expected) = (vec![0; 6 * WARP], vec![0; 4 * WARP]);
        for (lane, i) in (0..WARP).flat_map(|lane| (0..8).map(move |i| (lane, i))) {
            let (group, low) = (lane >> 2, lane % 4 * 2 + (i & 1));
            let row = if i < 2 || (4..6).contains(&i) { group } else { group + 8 };
            let mut put = |n, x| words[WARP * n + lane] |= u32::from(narrow(x)) << (16 * (i & 1));
            put(i / 2, a(row, if i < 4 { low } else { low + 8 }));
            if i < 4 {
                put(4 + i / 2, b(if i < 2 { low } else { low + 8 }, group));
                let sum: f32 = (0..16).map(|k| a(row, k) * b(k, low)).sum();
                expected[WARP * i + lane] = (sum + 1.0).to_bits();
            }
        }
        let loads = (0..6).map(|n| format!("ld.global.b32 %r{n}, [%d0+{}];", 128 * n));
        let product = format!(
            "mov.f32 %r6, 0f3F800000; mma.sync.aligned.m16n8k16.row.col.f32.{ty}.{ty}.f32
            {{%r0, %r1, %r2, %r3}}, {{%r0, %r1, %r2, %r3}}, {{%r4, %r5}}, {{%r6, %r6, %r6, %r6}};"
        );
        let stores = (0..4).map(|n| format!("st.global.b32 [%d0+{}], %r{n};", 128 * n));
        let body: String = loads.chain([product]).chain(stores).collect();
        assert_eq!(run(&body, 1, 32, &words).unwrap()[..4 * WARP], expected, "{ty}");
    }
}

#[test]
fn fresh_memory_is_poisoned() {
    let (driver, mut bytes) = (Interpreter::default(), [0; 5000]);
    driver.download(driver.allocate(5000).unwrap(), &mut bytes).unwrap();
    assert_eq!(bytes, [0xff; 5000]);
    // The second group must not find what the first has left.
    let body = format!("ld.shared.b32 %r1, [tile]; st.global.b32 [%d0], %r1; bar.sync 0; {FILL}");
    assert_eq!(run(&body, 2, 64, &[0; 64]).unwrap(), [u32::MAX; 64]);
}

#[test]
fn stray_and_misaligned_accesses_are_errors() {
    fails("ld.global.b32 %r1, [%d0+4];", 5, "offset 256 is out of bounds of 256 bytes");
    fails("\nst.global.b32 [%d0+-4], 0;", 6, "out of bounds of every allocation");
    fails("ld.global.v2.b32 {%r1, %r2}, [%d0];", 5, "8 bytes at offset 4 is misaligned");
    fails("ld.shared.b32 %r1, [tile+256];", 5, "out of bounds of 256 bytes");
    fails("ld.shared.b32 %r1, [tile+-4];", 5, "out of bounds of every allocation");
    fails("ld.shared.b64 %d2, [tile+4];", 5, "misaligned");
}

#[test]
fn a_missing_barrier_is_an_error() {
    fails(&format!("{FILL}\nld.shared.b32 %r1, [tile];"), 6, "a barrier is missing");
    fails(&format!("ld.shared.b32 %r1, [tile+252];\n{FILL}"), 6, "a barrier is missing");
    fails("st.shared.b32 [tile], %r0;", 5, "a barrier is missing");
}

#[test]
fn all_threads_must_reach_a_barrier_or_shuffle() {
    let below = |end, rest| format!("setp.lt.s32 %p0, %r0, {end}; @!%p0 bra done;\n{rest} done:");
    fails(&below(8, "bar.sync 0;"), 6, "only the threads 0x000000ff do");
    fails(&below(32, "bar.sync 0;"), 6, "not all warps reach this barrier");
    fails(&below(40, "shfl.sync.bfly.b32 %r1, %r0, 1, 31, -1;"), 6, "all of warp 1");
}

#[test]
fn unknown_text_is_refused() {
    fails("\n\nex2.approx.f32 %r1, %r1;", 7, "`ex2.approx.f32` is not known");
    fails("add.f32 %r1, %r1, %r1;", 5, "`add.f32` is not known");
    fails("add.s32 %r1, %r1;", 5, "`add.s32` is not known");
    fails("mov.b32 %r16, 0;", 5, "`%r16` is not a declared register");
    fails("bra nowhere;", 5, "no label `nowhere`");
    fails("mov.b32 %r1 0;", 5, "expected `,`");
    fails(".shared .align 16 .b8 more[49000];", 5, "more than 49152 bytes");
    assert!(Interpreter::default().load("", "test").is_err());
}

#[test]
fn bad_launches_and_allocations_are_errors() {
    for (groups, threads) in [(0, 32), (1, 512)] {
        assert!(run("", groups, threads, &[0]).unwrap_err().cause.contains("cannot run"));
    }
    let driver = Interpreter::default();
    let array = driver.allocate(256).unwrap();
    assert!(driver.allocate(CAPACITY).unwrap_err().cause.contains("out of memory"));
    assert!(driver.upload(&[0; 257], array).is_err());
    driver.free(array);
    assert!(driver.upload(&[0], array).is_err());
}
