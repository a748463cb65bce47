//! Runs the expansions on one lane, by the reference meaning of each lane operation.

mod accuracy;
mod exact;
mod half;

use std::collections::HashMap;

use jounce_ir::{DType, Op, Scalar, Unary};

use crate::lanes::reference::apply;
use crate::lanes::{Body, Lane, LaneOp, Lanes, Reg};

/// What a register was made from.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Source {
    Input(usize),
    Constant(Lane, u64),
    Op(LaneOp, [Option<Reg>; 3]),
}

/// A target that computes each operation as it is emitted.
#[derive(Default)]
struct OneLane {
    regs: Vec<(Lane, u64, Source)>,
}

impl OneLane {
    fn push(&mut self, lane: Lane, bits: u64, source: Source) -> Reg {
        self.regs.push((lane, bits, source));
        Reg(self.regs.len() as u32 - 1)
    }

    fn bits(&self, reg: Reg) -> u64 {
        self.regs[reg.index()].1
    }

    /// A value that the expansion cannot see. A narrow integer has noise above its own bits.
    fn input(&mut self, value: Scalar) -> Reg {
        let (reg, size) = (super::constant(self, value), value.dtype().size());
        if self.lane(reg) == Lane::I32 && size < 4 {
            self.regs[reg.index()].1 ^= u64::from(0x5a5a_5a5a_u32 << (8 * size));
        }
        self.regs[reg.index()].2 = Source::Input(reg.index());
        reg
    }

    fn read(&self, reg: Reg) -> Scalar {
        let bits = self.bits(reg);
        match self.lane(reg) {
            Lane::Mask => Scalar::new(bits == 1),
            Lane::I32 => Scalar::new(bits as i32),
            Lane::I64 => Scalar::new(bits as i64),
            Lane::F32 => Scalar::new(f32::from_bits(bits as u32)),
            Lane::F64 => Scalar::new(f64::from_bits(bits)),
        }
    }

    /// The operations that are left once equal ones are merged. Bitcasts are free.
    fn cost(&self) -> usize {
        let mut distinct = HashMap::new();
        let mut merged: Vec<Reg> = Vec::new();
        for (.., source) in &self.regs {
            let mut source = source.clone();
            if let Source::Op(_, args) = &mut source {
                *args = args.map(|arg| Some(merged[arg?.index()]));
            }
            merged.push(*distinct.entry(source).or_insert(Reg(merged.len() as u32)));
        }
        let costs = |source: &&Source| matches!(source, Source::Op(op, _) if !matches!(op, LaneOp::Bitcast(_)));
        distinct.keys().filter(costs).count()
    }
}

impl Lanes for OneLane {
    fn lane(&self, reg: Reg) -> Lane {
        self.regs[reg.index()].0
    }

    fn constant(&mut self, lane: Lane, bits: u64) -> Reg {
        self.push(lane, bits, Source::Constant(lane, bits))
    }

    fn known(&self, reg: Reg) -> Option<u64> {
        matches!(self.regs[reg.index()].2, Source::Constant(..)).then(|| self.bits(reg))
    }

    fn op(&mut self, op: LaneOp, args: &[Reg]) -> Reg {
        let last = self.lane(args[args.len() - 1]);
        let mut bits = [0; 3];
        for (index, &arg) in args.iter().enumerate() {
            let expected = if (op, index) == (LaneOp::Select, 0) { Lane::Mask } else { last };
            assert_eq!(self.lane(arg), expected, "operand {index} of {op:?}");
            bits[index] = self.bits(arg);
        }
        let source = Source::Op(op, [0, 1, 2].map(|index| args.get(index).copied()));
        self.push(op.result(last), apply(op, last, &bits[..args.len()]), source)
    }

    fn repeat(&mut self, times: u32, values: &[Reg], body: Body) -> Vec<Reg> {
        (0..times).fold(values.to_vec(), |values, _| body(self, &values))
    }

    fn rarely(&mut self, mask: Reg, values: &[Reg], body: Body) -> Vec<Reg> {
        if self.bits(mask) == 1 { body(self, values) } else { values.to_vec() }
    }
}

/// An op's result, where the operand at `known`, if any, is a constant.
pub(crate) fn run(op: &Op, args: &[Scalar], known: Option<usize>) -> Scalar {
    let mut target = OneLane { regs: Vec::with_capacity(128) };
    let load = |(index, &arg)| {
        if known == Some(index) { super::constant(&mut target, arg) } else { target.input(arg) }
    };
    let regs: Vec<Reg> = args.iter().enumerate().map(load).collect();
    let reg = super::emit(&mut target, op, args[args.len() - 1].dtype(), &regs);
    let dtype = match *op {
        Op::Cast(to) => to,
        Op::Compare(_) => DType::Bool,
        _ => args[args.len() - 1].dtype(),
    };
    let (held, result) = (target.read(reg), target.read(reg).cast(dtype));
    if dtype.is_half() && !held.to::<f32>().is_nan() {
        assert_eq!(held, result.cast(DType::F32), "{op:?} of {args:?} is not rounded");
    }
    if args.iter().chain([&result]).all(|value| value.dtype().size() < 8) {
        let wide = target.regs.iter().any(|(lane, ..)| lane.is_wide());
        assert!(!wide, "{op:?} of {args:?} uses a 64-bit lane");
    }
    result
}

/// Any bit pattern of a dtype.
pub(crate) fn any_bits(rng: &mut fastrand::Rng, dtype: DType) -> Scalar {
    match dtype {
        DType::Bool => Scalar::new(rng.bool()),
        _ => Scalar::from_bytes(dtype, &rng.u64(..).to_ne_bytes()[..dtype.size()]),
    }
}

/// The values at which something changes, in both signs.
pub(crate) fn edges(dtype: DType) -> Vec<Scalar> {
    let small = [0.0, 0.1, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 7.0, 9.0, 63.0, 64.0, 65.0, 1e4];
    let exp_limits = [44.0, 87.4, 88.7, 88.8, 103.9, 104.0, 176.0, 709.7, 709.8, 745.1, 745.2];
    let singles = [1e-45, f32::MIN_POSITIVE, 1.0f32.next_down(), 1.0f32.next_up(), f32::MAX];
    let doubles = [5e-324, f64::MIN_POSITIVE, 1.0f64.next_down(), 1.0f64.next_up(), f64::MAX];
    let powers = [7, 8, 15, 16, 23, 24, 31, 32, 52, 53, 63, 64].map(|exponent| 2f64.powi(exponent));
    (small.into_iter().chain(exp_limits).chain(singles.map(f64::from)).chain(doubles))
        .chain(powers.into_iter().flat_map(|power| [power - 1.0, power.next_down(), power]))
        .chain([f64::INFINITY, f64::NAN])
        .flat_map(|value| [value, -value].map(|value| Scalar::of(dtype, value)))
        .collect()
}

#[test]
fn fast_paths_stay_short() {
    let cost = |ops: &[Unary], dtype: DType| {
        let mut target = OneLane::default();
        let x = target.input(Scalar::of(dtype, 0.7));
        for &op in ops {
            super::emit(&mut target, &Op::Unary(op), dtype, &[x]);
        }
        target.cost()
    };
    let functions = Unary::ALL.iter().filter(|op| !op.is_exact()).map(std::slice::from_ref);
    let table: Vec<_> = (functions.chain([&[Unary::Sin, Unary::Cos][..]]))
        .map(|ops| format!("{ops:?}: {} {}\n", cost(ops, DType::F32), cost(ops, DType::F64)))
        .collect();
    expect_test::expect![[r#"
        [Exp]: 16 22
        [Log]: 18 22
        [Sin]: 20 26
        [Cos]: 21 27
        [Tanh]: 18 23
        [Expm1]: 19 24
        [Log1p]: 29 33
        [Exp2]: 18 23
        [Log2]: 21 25
        [Log10]: 22 26
        [Tan]: 21 27
        [Asin]: 19 26
        [Acos]: 23 30
        [Atan]: 20 31
        [Sinh]: 26 31
        [Cosh]: 22 27
        [Asinh]: 39 43
        [Acosh]: 53 57
        [Atanh]: 34 38
        [Cbrt]: 38 44
        [Erf]: 38 63
        [Erfc]: 40 59
        [Erfinv]: 34 51
        [Lgamma]: 60 79
        [Digamma]: 63 82
        [Sin, Cos]: 24 30
    "#]]
    .assert_eq(&table.concat());
}
