//! Each operation and access by itself, for this CPU and for the oldest of its family.

#![allow(unsafe_code)] // Calls generated code.

use fastrand::Rng;
use jounce_ir::{DType, Kind, Scalar, Tensor};

use super::*;
use crate::Buffer;
use crate::cpu::code::Code;
use crate::cpu::vector::{Access, Expr, Loop, Stmt, Ty};
use crate::lanes::{Lane, LaneOp, Reg, lane_of, reference};

const LEN: usize = 127;

/// Where the lanes of a loop over `0..LEN` lie in each array.
#[derive(Clone, Copy, Debug)]
struct Walk {
    lanes: usize,
    stride: usize,
}

fn define(types: &mut Vec<Ty>, body: &mut Vec<Stmt>, ty: Ty, expr: Expr) -> Reg {
    types.push(ty);
    body.push(Stmt::Let(Reg(types.len() as u32 - 1), expr));
    Reg(types.len() as u32 - 1)
}

/// `arrays[last][i] = op(arrays[0][i], ..)`, in whole vectors and then one that is partial.
fn elementwise(op: LaneOp, cells: &[DType], Walk { lanes, stride }: Walk) -> Function {
    let (mut types, mut top) = (Vec::new(), Vec::new());
    let mut word = |expr| define(&mut types, &mut top, Ty::Word, expr);
    let bases: Vec<_> = (0..cells.len()).map(|i| word(Expr::Arg(i))).collect();
    let [zero, whole, len] = [0, LEN - LEN % lanes, LEN].map(|n| word(Expr::Word(n as i64)));
    let rest = word(Expr::AddScaled(len, whole, -1));
    for (start, end, count) in [(zero, whole, None), (whole, len, Some(rest))] {
        let (counter, mut body) = (Reg(types.len() as u32), Vec::new());
        types.push(Ty::Word);
        let mut define = |ty, expr| define(&mut types, &mut body, ty, expr);
        let (stride, last) = (stride as i64, cells.len() - 1);
        let index = Some(define(Ty::Word, Expr::AddScaled(zero, counter, stride)));
        let access =
            |i: usize| Access { cell: cells[i], base: bases[i], index, offset: 0, stride, count };
        let ty = |i: usize| Ty::Vector(lane_of(cells[i]));
        let args = (0..last).map(|i| define(ty(i), Expr::Load(access(i)))).collect();
        let result = define(ty(last), Expr::Lanes(op, args));
        body.push(Stmt::Store(access(last), result));
        let step = lanes as i32;
        top.push(Stmt::Loop(Loop {
            counter,
            start,
            end,
            step,
            carries: vec![],
            cold: false,
            again: None,
            body,
        }));
    }
    Function { lanes, types, body: top }
}

/// Each operation on a last operand of this dtype, with the dtypes of its operands and result.
fn operations(x: DType) -> Vec<(LaneOp, Vec<DType>)> {
    use LaneOp::*;
    let mut all = vec![(Select, vec![DType::Bool, x, x, x])];
    let mut add =
        |arity: usize, ops: &[LaneOp]| all.extend(ops.iter().map(|&op| (op, vec![x; arity + 1])));
    add(2, &[And, Or, Xor]);
    match x.kind() {
        Kind::Bool => add(1, &[Not]),
        Kind::Int => {
            add(1, &[Not, Neg, Abs]);
            add(2, &[Add, Sub, Mul, Min, Max, Shl, ShrSigned, ShrUnsigned]);
            add(2, if x == DType::I32 { &[MulHigh] } else { &[] });
        }
        Kind::Float => {
            add(1, &[Neg, Abs, Sqrt, Floor, Trunc]);
            add(2, &[Add, Sub, Mul, Div, Min, Max]);
            add(3, &[Fma]);
        }
        Kind::Complex => unreachable!("no kernel holds a complex value"),
    }
    if x != DType::Bool {
        all.extend(jounce_ir::Compare::ALL.iter().map(|&c| (Compare(c), vec![x, x, DType::Bool])));
        for to in [DType::I32, DType::I64, DType::F32, DType::F64].into_iter().filter(|&to| to != x)
        {
            all.push((Convert(lane_of(to)), vec![x, to]));
            all.extend((to.size() == x.size()).then(|| (Bitcast(lane_of(to)), vec![x, to])));
        }
    }
    all
}

/// A value within the contract of `op`.
fn draw(rng: &mut Rng, op: LaneOp, dtype: DType) -> Scalar {
    let special = [0.0, -0.0, 2.5, -0.5, f64::NAN, f64::INFINITY, 1e-40];
    match (op, dtype.kind()) {
        (_, Kind::Bool) => Scalar::new(rng.bool()),
        (_, Kind::Int) => Scalar::new(rng.i64(..) >> rng.u32(..64)).cast(dtype),
        (LaneOp::Convert(Lane::I32 | Lane::I64), _) => Scalar::of(dtype, (rng.f64() - 0.5) * 1e9),
        _ if rng.bool() => Scalar::of(dtype, rng.choice(special).unwrap()),
        _ => Scalar::of(dtype, (rng.f64() - 0.5) * 100.0),
    }
}

fn bits(value: Scalar) -> u64 {
    value.bytes().iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

fn check(rng: &mut Rng, isa: &dyn TargetIsa, op: LaneOp, cells: &[DType], walk: Walk) {
    let code = Code::load(&compile_for(&elementwise(op, cells, walk), isa).unwrap()).unwrap();
    let (size, last) = ((LEN + BYTES) * walk.stride, cells.len() - 1);
    let shifts = matches!(op, LaneOp::Shl | LaneOp::ShrSigned | LaneOp::ShrUnsigned);
    let array = |(i, &cell): (usize, &DType)| {
        let value = |_| match shifts && i == 1 {
            true => Scalar::new(rng.i64(0..8 * cell.size() as i64)),
            false => draw(rng, op, cell),
        };
        Tensor::collect(cell, &[size], (0..size).map(value))
    };
    let before: Vec<_> = cells.iter().enumerate().map(array).collect();
    let buffers: Vec<_> = before.iter().map(|x| Buffer::from_bytes(x.bytes()).unwrap()).collect();
    let args: Vec<_> = buffers.iter().map(|buffer| buffer.as_ptr() as usize).collect();
    // SAFETY: there is an array per argument, longer than the walk.
    unsafe { code.call(args.as_ptr()) };

    let after = Tensor::from_bytes(cells[last], &[size], buffers[last].bytes().unwrap().to_vec());
    for (i, actual) in after.iter().enumerate() {
        let args: Vec<_> = before.iter().map(|x| bits(x.get(i))).collect();
        let written = i % walk.stride == 0 && i / walk.stride < LEN;
        let lane = lane_of(cells[last - 1]);
        let expected = if written { reference::apply(op, lane, &args[..last]) } else { args[last] };
        let expected =
            Scalar::from_bytes(cells[last], &expected.to_le_bytes()[..cells[last].size()]);
        let nans = [actual, expected].iter().all(|value| value.to::<f64>().is_nan());
        assert!(
            nans || actual == expected,
            "{op:?} {cells:?} {walk:?} at {i}: {args:x?} gave {actual:?}"
        );
    }
}

#[test]
fn operations_match_the_reference() {
    let rng = &mut Rng::with_seed(1);
    for isa in [host().unwrap(), &*oldest()] {
        for (op, cells) in [DType::Bool, DType::I32, DType::I64, DType::F32, DType::F64]
            .iter()
            .flat_map(|&dtype| operations(dtype))
        {
            let fits = |lanes: &usize| cells.iter().all(|cell| lanes * cell.size() <= BYTES);
            for lanes in [2, 4, 16].into_iter().filter(fits) {
                for stride in [1, 3] {
                    check(rng, isa, op, &cells, Walk { lanes, stride });
                }
            }
        }
    }
}
