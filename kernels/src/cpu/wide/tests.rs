//! The shape of the code, and the calling conventions. Values are checked by `cpu::conformance`.
#![allow(unsafe_code)] // Calls generated code from assembly.

use std::arch::asm;

use expect_test::{Expect, expect};
use jounce_ir::{Compare, DType};
use memmap2::MmapMut;

use super::assemble::Convention;
use super::{Isa, compile, generate};
use crate::cpu::code::Code;
use crate::cpu::vector::{Access, Expr, Function, Loop, Stmt, Ty};
use crate::lanes::{Carry, Lane, LaneOp, Reg};

/// Writes a function on `f32`, statement by statement.
struct Writer(Function);

impl Writer {
    fn new(isa: Isa) -> Self {
        Self(Function { lanes: isa.bytes() / 4, ..Function::default() })
    }

    fn reg(&mut self, ty: Ty) -> Reg {
        self.0.types.push(ty);
        Reg(self.0.types.len() as u32 - 1)
    }

    fn define(&mut self, ty: Ty, expr: Expr) -> Reg {
        let reg = self.reg(ty);
        self.0.body.push(Stmt::Let(reg, expr));
        reg
    }

    fn word(&mut self, expr: Expr) -> Reg {
        self.define(Ty::Word, expr)
    }

    fn constant(&mut self, value: f32) -> Reg {
        self.define(Ty::Vector(Lane::F32), Expr::Const(value.to_bits().into()))
    }

    fn op(&mut self, op: LaneOp, args: &[Reg]) -> Reg {
        self.define(Ty::Vector(op.result(Lane::F32)), Expr::Lanes(op, args.into()))
    }

    fn access(&mut self, arg: usize, index: Option<Reg>) -> Access {
        let base = self.word(Expr::Arg(arg));
        Access { cell: DType::F32, base, index, offset: 0, stride: 1, count: None }
    }

    fn load(&mut self, arg: usize, index: Option<Reg>) -> Reg {
        let access = self.access(arg, index);
        self.define(Ty::Vector(Lane::F32), Expr::Load(access))
    }

    fn store(&mut self, arg: usize, index: Option<Reg>, value: Reg) {
        let access = self.access(arg, index);
        self.0.body.push(Stmt::Store(access, value));
    }

    /// A loop by vectors up to `end`, whose body maps the counter and one carry to its next value.
    fn fold(&mut self, end: Expr, init: Reg, body: impl FnOnce(&mut Self, Reg, Reg) -> Reg) -> Reg {
        let cold = matches!(end, Expr::Any(_));
        let (start, end) = (self.word(Expr::Word(0)), self.word(end));
        let (counter, value) = (self.reg(Ty::Word), self.reg(Ty::Vector(Lane::F32)));
        let outer = std::mem::take(&mut self.0.body);
        let carries = vec![Carry { value, init, next: body(self, counter, value) }];
        let (body, step) = (std::mem::replace(&mut self.0.body, outer), self.0.lanes as i32);
        self.0.body.push(Stmt::Loop(Loop {
            counter,
            start,
            end,
            step,
            carries,
            cold,
            again: None,
            body,
        }));
        value
    }
}

/// Checks the instructions from the top of the first hot loop to its jump back.
fn check_loop(writer: Writer, isa: Isa, expected: Expect) {
    let text = Code::load(&compile(&writer.0, isa).unwrap()).unwrap().disassemble();
    let lines: Vec<_> = text.lines().filter_map(|line| line.split_once("  ")).collect();
    let bottom = lines.iter().position(|line| line.1.starts_with("jl ")).unwrap();
    let top = format!("{:0>4}", &lines[bottom].1["jl 0x".len()..]);
    let mut body = String::new();
    for (_, line) in lines[..=bottom].iter().skip_while(|line| line.0 != top) {
        // A jump's target depends on the prologue, and so on the platform.
        body += if line.starts_with('j') { line.split_once(' ').unwrap().0 } else { line };
        body.push('\n');
    }
    expected.assert_eq(&body);
}

/// The sum of `(2 (x + 3) + 3) y`.
fn weighted_sum(isa: Isa) -> Writer {
    let mut w = Writer::new(isa);
    let [zero, two, three] = [0.0, 2.0, 3.0].map(|value| w.constant(value));
    let total = w.fold(Expr::Arg(0), zero, |w, i, total| {
        let (x, y) = (w.load(1, Some(i)), w.load(2, Some(i)));
        let weight = w.op(LaneOp::Add, &[x, three]);
        let weight = w.op(LaneOp::Fma, &[weight, two, three]);
        w.op(LaneOp::Fma, &[weight, y, total])
    });
    w.store(3, None, total);
    w
}

#[test]
fn a_small_loop_has_no_moves_and_folds_its_loads() {
    check_loop(
        weighted_sum(Isa::Avx2),
        Isa::Avx2,
        expect![[r#"
        vaddps ymm3, ymm1, [rcx+rax*4]
        vfmadd213ps ymm3, ymm2, ymm1
        vfmadd231ps ymm0, ymm3, [rdx+rax*4]
        add rax, 8
        cmp rax, rsi
        jl
    "#]],
    );
    check_loop(
        weighted_sum(Isa::Avx512),
        Isa::Avx512,
        expect![[r#"
        vaddps zmm3, zmm1, [rcx+rax*4]
        vfmadd213ps zmm3, zmm2, zmm1
        vfmadd231ps zmm0, zmm3, [rdx+rax*4]
        add rax, 0x10
        cmp rax, rsi
        jl
    "#]],
    );
}

#[test]
fn values_that_pass_through_a_loop_are_spilled_outside_it() {
    let mut w = Writer::new(Isa::Avx2);
    let passing: Vec<Reg> = (0..40).map(|_| w.load(1, None)).collect();
    let total = w.fold(Expr::Arg(0), passing[0], |w, i, total| {
        let x = w.load(2, Some(i));
        let square = w.op(LaneOp::Mul, &[x, x]);
        w.op(LaneOp::Fma, &[square, passing[1], total])
    });
    let total = passing.into_iter().fold(total, |total, x| w.op(LaneOp::Add, &[total, x]));
    w.store(3, None, total);
    check_loop(
        w,
        Isa::Avx2,
        expect![[r#"
        vmovups ymm13, [rcx+rax*4]
        vmulps ymm13, ymm13, ymm13
        vfmadd231ps ymm15, ymm13, ymm1
        add rax, 8
        cmp rax, rdx
        jl
    "#]],
    );
}

#[test]
fn a_crowded_cold_loop_costs_a_test_and_a_branch() {
    let mut w = Writer::new(Isa::Avx512);
    let (zero, limit) = (w.constant(0.0), w.constant(1e9));
    let total = w.fold(Expr::Arg(0), zero, |w, i, total| {
        let x = w.load(1, Some(i));
        let is_huge = w.op(LaneOp::Compare(Compare::Lt), &[limit, x]);
        let x = w.fold(Expr::Any(is_huge), x, |w, _, x| {
            let roots: Vec<Reg> = (0..50).map(|_| w.op(LaneOp::Sqrt, &[x])).collect();
            roots.into_iter().fold(x, |sum, root| w.op(LaneOp::Add, &[sum, root]))
        });
        w.op(LaneOp::Add, &[total, x])
    });
    w.store(2, None, total);
    check_loop(
        w,
        Isa::Avx512,
        expect![[r#"
        vmovups zmm2, [rcx+rax*4]
        vcmpgtps k1, zmm2, zmm1
        kortestw k1, k1
        jne
        vaddps zmm0, zmm0, zmm2
        add rax, 0x10
        cmp rax, rdx
        jl
    "#]],
    );
}

#[test]
fn lanes_that_fill_no_register_are_refused() {
    let error = compile(&Writer::new(Isa::Avx512).0, Isa::Avx2).unwrap_err();
    assert_eq!(error.cause, "16 lanes of the widest type do not fill an Avx2 register");
}

/// The function uses every register, and a frame of several pages.
#[test]
fn the_windows_convention_preserves_the_callers_registers() {
    const TERMS: usize = 400;
    if !Isa::Avx2.is_supported() {
        return eprintln!("skipped: this CPU lacks AVX2");
    }
    let mut w = Writer::new(Isa::Avx2);
    let number = w.word(Expr::Arg(2));
    let indices: Vec<Reg> = (0..TERMS).map(|_| w.word(Expr::AndWord(number, 8))).collect();
    let terms: Vec<Reg> = indices.into_iter().map(|index| w.load(0, Some(index))).collect();
    w.store(1, None, terms[0]);
    let total = terms.into_iter().reduce(|a, b| w.op(LaneOp::Add, &[a, b])).unwrap();
    w.store(1, None, total);

    let bytes = generate(&w.0, Isa::Avx2, &Convention::WINDOWS).unwrap();
    let mut pages = MmapMut::map_anon(bytes.len()).unwrap();
    pages.copy_from_slice(&bytes);
    let pages = pages.make_exec().unwrap();

    let input: [f32; 16] = std::array::from_fn(|i| i as f32);
    let mut output = [0.0_f32; 8];
    let args = [input.as_ptr() as usize, output.as_mut_ptr() as usize, 8];
    let (mut words, mut vectors) = ([1_u64, 2, 3, 4], [5.0_f64, 6.0, 7.0]);
    // SAFETY: the code keeps to the convention named here, and touches only `input` and `output`.
    unsafe {
        asm!(
            "call rax",
            in("rax") pages.as_ptr(),
            in("rcx") args.as_ptr(),
            inout("rsi") words[0],
            inout("rdi") words[1],
            inout("r12") words[2],
            inout("r15") words[3],
            inout("xmm6") vectors[0],
            inout("xmm10") vectors[1],
            inout("xmm15") vectors[2],
            clobber_abi("win64"),
        );
    }
    assert_eq!((words, vectors), ([1, 2, 3, 4], [5.0, 6.0, 7.0]));
    assert_eq!(output, std::array::from_fn(|i| (TERMS * (8 + i)) as f32));
}
