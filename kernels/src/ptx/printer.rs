//! Prints shaders as PTX.
//!
//! Registers are untyped: `%p` holds a mask, `%r` 32 bits and `%d` 64. Integer constants are
//! immediates. Every rounding is spelt out, which stops the assembler from contracting
//! a product and a sum.

use std::fmt::{self, Write};

use jounce_ir::{Compare, DType};

use crate::gpu::shader::{Block, Carry, Cells, Expr, Memory, Shader, Stmt};
use crate::lanes::{Lane, LaneOp, Reg};

/// The most parameters of an entry point before PTX 8.1, which came with CUDA 12.1: 4 KiB of them.
pub const MAX_PARAMS_BEFORE_8_1: usize = 512;

/// A module with an entry point of each name. Their parameters are the addresses of the ports,
/// then the shader's own, each as 64 bits.
pub fn module<'a>(entries: impl IntoIterator<Item = (&'a str, &'a Shader)>) -> String {
    let (mut text, mut version, mut target) = (String::new(), "7.8", "sm_70");
    for (name, shader) in entries {
        let mut printer = Printer::new(shader);
        printer.prologue();
        printer.statements(&shader.body);
        text += &printer.entry(name);
        if printer.has_mma {
            target = "sm_80";
        }
        if param_count(shader) > MAX_PARAMS_BEFORE_8_1 {
            version = "8.1";
        }
    }
    format!(".version {version}\n.target {target}\n.address_size 64\n{text}")
}

/// The number of parameters of a shader's entry point.
pub fn param_count(shader: &Shader) -> usize {
    shader.ports.len() + shader.params.len()
}

/// A name that is valid in PTX and unlike its keywords. `number` sets it apart in its module.
pub fn entry_name(name: &str, number: usize) -> String {
    format!("{}_{number}", name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

#[derive(Clone, Copy, PartialEq)]
enum Operand {
    Register(Lane, usize),
    Integer(i64),
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Register(Lane::Mask, number) => write!(f, "%p{number}"),
            Self::Register(Lane::I32 | Lane::F32, number) => write!(f, "%r{number}"),
            Self::Register(Lane::I64 | Lane::F64, number) => write!(f, "%d{number}"),
            Self::Integer(value) => write!(f, "{value}"),
        }
    }
}

/// The suffix of an instruction that computes with a lane's values.
fn number(lane: Lane) -> &'static str {
    match lane {
        Lane::Mask => "pred",
        Lane::I32 => "s32",
        Lane::I64 => "s64",
        Lane::F32 => "f32",
        Lane::F64 => "f64",
    }
}

/// The suffix of an instruction that only handles a lane's bits.
fn bits(lane: Lane) -> &'static str {
    match lane {
        Lane::Mask => "pred",
        Lane::I32 | Lane::F32 => "b32",
        Lane::I64 | Lane::F64 => "b64",
    }
}

fn bytes(lane: Lane) -> usize {
    if lane.is_wide() { 8 } else { 4 }
}

struct Printer<'a> {
    shader: &'a Shader,
    code: String,
    /// What stands for each of the shader's registers.
    operands: Vec<Operand>,
    /// The address of each port, then of each shared array.
    bases: Vec<Operand>,
    /// The registers in use, which are numbered together whatever their width.
    registers: usize,
    labels: usize,
    has_mma: bool,
}

/// Adds an instruction.
macro_rules! emit {
    ($printer:ident, $($format:tt)*) => {{
        let _ = writeln!($printer.code, "    {};", format_args!($($format)*));
    }};
}

impl<'a> Printer<'a> {
    fn new(shader: &'a Shader) -> Self {
        let types = shader.types.iter().enumerate();
        Self {
            shader,
            code: String::new(),
            operands: types.map(|(number, &lane)| Operand::Register(lane, number)).collect(),
            bases: Vec::new(),
            registers: shader.types.len(),
            labels: 0,
            has_mma: false,
        }
    }

    /// The code so far, as an entry point.
    fn entry(&self, name: &str) -> String {
        let Self { shader, code, registers, .. } = self;
        let params = (0..param_count(shader))
            .map(|index| format!("\n    .param .u64 param{index}"))
            .collect::<Vec<_>>()
            .join(",");
        let (threads, registers) = (shader.threads, registers.max(&1));
        format!(
            "\n.visible .entry {name}({params}\n)\n.maxntid {threads}, 1, 1\n{{\n    \
             .reg .pred %p<{registers}>;\n    \
             .reg .b32 %r<{registers}>;\n    \
             .reg .b64 %d<{registers}>;\n{code}    ret;\n}}\n"
        )
    }

    /// Declares the shared arrays, and finds every address.
    fn prologue(&mut self) {
        for (index, &(lane, len)) in self.shader.shared.iter().enumerate() {
            emit!(self, ".shared .align 16 .b8 shared{index}[{}]", len.max(1) * bytes(lane));
        }
        for index in 0..self.shader.ports.len() {
            let base = self.temporary(Lane::I64);
            emit!(self, "ld.param.u64 {base}, [param{index}]");
            emit!(self, "cvta.to.global.u64 {base}, {base}");
            self.bases.push(base);
        }
        for index in 0..self.shader.shared.len() {
            let base = self.temporary(Lane::I32);
            emit!(self, "mov.u32 {base}, shared{index}");
            self.bases.push(base);
        }
    }

    fn temporary(&mut self, lane: Lane) -> Operand {
        self.registers += 1;
        Operand::Register(lane, self.registers - 1)
    }

    fn new_label(&mut self) -> String {
        self.labels += 1;
        format!("L{}", self.labels)
    }

    fn place_label(&mut self, label: &str) {
        let _ = writeln!(self.code, "{label}:");
    }

    fn lane(&self, reg: Reg) -> Lane {
        self.shader.types[reg.index()]
    }

    fn operand(&self, reg: Reg) -> Operand {
        self.operands[reg.index()]
    }

    fn list(&self, regs: &[Reg]) -> String {
        regs.iter().map(|&reg| self.operand(reg).to_string()).collect::<Vec<_>>().join(", ")
    }

    /// Like [`Self::list`], for where PTX takes only registers.
    fn register_list(&mut self, regs: &[Reg]) -> String {
        let names = regs.iter().map(|&reg| {
            let (lane, operand) = (self.lane(reg), self.operand(reg));
            let is_immediate = matches!(operand, Operand::Integer(_));
            let register = if is_immediate { self.temporary(lane) } else { operand };
            self.copy(lane, register, operand);
            register.to_string()
        });
        names.collect::<Vec<_>>().join(", ")
    }

    fn copy(&mut self, lane: Lane, to: Operand, from: Operand) {
        if to != from {
            emit!(self, "mov.{} {to}, {from}", bits(lane));
        }
    }

    fn statements(&mut self, body: &[Stmt]) {
        for stmt in body {
            match stmt {
                Stmt::Let(reg, expr) => self.define(*reg, expr),
                Stmt::Load(cells) => {
                    let (suffix, address, values) = self.access(cells);
                    emit!(self, "ld.{suffix} {values}, [{address}]");
                }
                Stmt::Store(cells) => {
                    let (suffix, address, values) = self.access(cells);
                    emit!(self, "st.{suffix} [{address}], {values}");
                }
                Stmt::Loop { counter, start, end, step, block } => {
                    self.repeat([*counter, *start, *end, *step], block);
                }
                Stmt::If(mask, block) => self.branch(*mask, block),
                Stmt::Barrier => emit!(self, "bar.sync 0"),
                Stmt::Mma { dtype, d, a, b, c } => self.mma(*dtype, [d, a, b, c]),
            }
        }
    }

    /// The instruction suffix, address and values of a load or store. Loads never take the
    /// read-only path, because an update in place reads through one port what another writes.
    fn access(&mut self, cells: &Cells) -> (String, Operand, String) {
        let Shader { ports, shared, .. } = self.shader;
        let (space, width, base, cell) = match cells.memory {
            Memory::Port(port) => ("global", Lane::I64, port, ports[port].cell),
            Memory::Shared(array) => {
                ("shared", Lane::I32, ports.len() + array, bytes(shared[array].0))
            }
        };
        let (index, multiply) = match (width, self.lane(cells.index)) {
            (Lane::I32, _) => (self.low_word(cells.index), "lo.s32"),
            (_, Lane::I32) => (self.operand(cells.index), "wide.s32"),
            _ => (self.operand(cells.index), "lo.s64"),
        };
        let (address, base) = (self.temporary(width), self.bases[base]);
        emit!(self, "mad.{multiply} {address}, {index}, {cell}, {base}");
        let (values, bits) = (self.register_list(&cells.regs), 8 * cell);
        let kind = if cell < 4 { 'u' } else { 'b' };
        match cells.regs.len() {
            1 => (format!("{space}.{kind}{bits}"), address, values),
            count => (format!("{space}.v{count}.{kind}{bits}"), address, format!("{{{values}}}")),
        }
    }

    /// The low 32 bits of an integer.
    fn low_word(&mut self, reg: Reg) -> Operand {
        match self.operand(reg) {
            wide @ Operand::Register(Lane::I64, _) => {
                let low = self.temporary(Lane::I32);
                emit!(self, "cvt.s32.s64 {low}, {wide}");
                low
            }
            Operand::Integer(value) => Operand::Integer((value as i32).into()),
            narrow => narrow,
        }
    }

    fn mma(&mut self, dtype: DType, fragments: [&[Reg]; 4]) {
        let [d, a, b, c] = fragments.map(|regs| self.register_list(regs));
        let element = if dtype == DType::BF16 { "bf16" } else { "f16" };
        let shape = "sync.aligned.m16n8k16.row.col";
        emit!(self, "mma.{shape}.f32.{element}.{element}.f32 {{{d}}}, {{{a}}}, {{{b}}}, {{{c}}}");
        self.has_mma = true;
    }

    fn repeat(&mut self, range: [Reg; 4], block: &Block) {
        let lane = self.lane(range[0]);
        let [counter, start, end, step] = range.map(|reg| self.operand(reg));
        let (again, done) = (self.new_label(), self.new_label());
        let (more, ty) = (self.temporary(Lane::Mask), number(lane));
        self.start_carries(&block.carries);
        self.copy(lane, counter, start);
        emit!(self, "setp.lt.{ty} {more}, {counter}, {end}");
        emit!(self, "@!{more} bra {done}");
        self.place_label(&again);
        self.block(block);
        emit!(self, "add.{ty} {counter}, {counter}, {step}");
        emit!(self, "setp.lt.{ty} {more}, {counter}, {end}");
        emit!(self, "@{more} bra {again}");
        self.place_label(&done);
    }

    fn branch(&mut self, mask: Reg, block: &Block) {
        let (mask, done) = (self.operand(mask), self.new_label());
        self.start_carries(&block.carries);
        emit!(self, "@!{mask} bra {done}");
        self.block(block);
        self.place_label(&done);
    }

    fn start_carries(&mut self, carries: &[Carry]) {
        for &Carry { value, init, .. } in carries {
            self.copy(self.lane(value), self.operand(value), self.operand(init));
        }
    }

    /// A body, and the update of its carries. One carry may take another's value, which is
    /// therefore set aside first.
    fn block(&mut self, Block { carries, body }: &Block) {
        self.statements(body);
        let mut sources = Vec::with_capacity(carries.len());
        for &Carry { value, next, .. } in carries {
            let (lane, source) = (self.lane(next), self.operand(next));
            let is_carried = next != value && carries.iter().any(|other| other.value == next);
            let saved = if is_carried { self.temporary(lane) } else { source };
            self.copy(lane, saved, source);
            sources.push(saved);
        }
        for (carry, source) in carries.iter().zip(sources) {
            self.copy(self.lane(carry.value), self.operand(carry.value), source);
        }
    }

    fn define(&mut self, reg: Reg, expr: &Expr) {
        let (lane, to) = (self.lane(reg), self.operand(reg));
        match *expr {
            Expr::Const(bits) => match lane {
                Lane::Mask => emit!(self, "setp.ne.s32 {to}, {bits}, 0"),
                Lane::I32 => self.operands[reg.index()] = Operand::Integer((bits as i32).into()),
                Lane::I64 => self.operands[reg.index()] = Operand::Integer(bits as i64),
                Lane::F32 => emit!(self, "mov.f32 {to}, 0f{:08X}", bits as u32),
                Lane::F64 => emit!(self, "mov.f64 {to}, 0d{bits:016X}"),
            },
            Expr::Param(index) => {
                let index = self.shader.ports.len() + index;
                emit!(self, "ld.param.u{} {to}, [param{index}]", 8 * bytes(lane));
            }
            Expr::Thread => emit!(self, "mov.u32 {to}, %tid.x"),
            Expr::Group => emit!(self, "mov.u32 {to}, %ctaid.x"),
            Expr::Lanes(op, ref args) => self.apply(op, to, args),
            Expr::Swap(value, distance) => self.swap(lane, to, self.operand(value), distance),
        }
    }

    fn swap(&mut self, lane: Lane, to: Operand, from: Operand, distance: usize) {
        if let Operand::Integer(_) = from {
            self.copy(lane, to, from);
        } else if bytes(lane) == 8 {
            let [low, high] = [(); 2].map(|()| self.temporary(Lane::I32));
            emit!(self, "mov.b64 {{{low}, {high}}}, {from}");
            self.swap(Lane::I32, low, low, distance);
            self.swap(Lane::I32, high, high, distance);
            emit!(self, "mov.b64 {to}, {{{low}, {high}}}");
        } else {
            emit!(self, "shfl.sync.bfly.b32 {to}, {from}, {distance}, 31, -1");
        }
    }

    fn apply(&mut self, op: LaneOp, to: Operand, regs: &[Reg]) {
        let lane = self.lane(regs[regs.len() - 1]);
        let (ty, raw, width, float) = (number(lane), bits(lane), 8 * bytes(lane), lane.is_float());
        let rounded = if float { ".rn" } else { "" };
        let args = self.list(regs);
        match op {
            LaneOp::Add => emit!(self, "add{rounded}.{ty} {to}, {args}"),
            LaneOp::Sub => emit!(self, "sub{rounded}.{ty} {to}, {args}"),
            LaneOp::Mul if float => emit!(self, "mul.rn.{ty} {to}, {args}"),
            LaneOp::Mul => emit!(self, "mul.lo.{ty} {to}, {args}"),
            LaneOp::MulHigh => emit!(self, "mul.hi.u32 {to}, {args}"),
            LaneOp::Div => match self.operand(regs[1]) {
                Operand::Integer(divisor @ 2..) => self.divide(regs[0], divisor as u64, to),
                _ => emit!(self, "div{rounded}.{ty} {to}, {args}"),
            },
            LaneOp::Fma => emit!(self, "fma.rn.{ty} {to}, {args}"),
            LaneOp::Sqrt => emit!(self, "sqrt.rn.{ty} {to}, {args}"),
            LaneOp::Neg => emit!(self, "neg.{ty} {to}, {args}"),
            // `abs.f64` leaves a NaN its sign, which would then show through `copysign`.
            LaneOp::Abs if lane == Lane::F64 => emit!(self, "and.b64 {to}, {args}, {}", i64::MAX),
            LaneOp::Abs => emit!(self, "abs.{ty} {to}, {args}"),
            // PTX's own minimum and maximum drop NaNs, and put the two zeros in order.
            LaneOp::Min | LaneOp::Max if float => {
                let first = self.temporary(Lane::Mask);
                let test = if op == LaneOp::Min { "lt" } else { "gt" };
                emit!(self, "setp.{test}.{ty} {first}, {args}");
                emit!(self, "selp.{raw} {to}, {args}, {first}");
            }
            LaneOp::Min => emit!(self, "min.{ty} {to}, {args}"),
            LaneOp::Max => emit!(self, "max.{ty} {to}, {args}"),
            LaneOp::Floor => emit!(self, "cvt.rmi.{ty}.{ty} {to}, {args}"),
            LaneOp::Trunc => emit!(self, "cvt.rzi.{ty}.{ty} {to}, {args}"),
            LaneOp::And => emit!(self, "and.{raw} {to}, {args}"),
            LaneOp::Or => emit!(self, "or.{raw} {to}, {args}"),
            LaneOp::Xor => emit!(self, "xor.{raw} {to}, {args}"),
            LaneOp::Not => emit!(self, "not.{raw} {to}, {args}"),
            LaneOp::Shl => self.shift("shl.b", width, to, regs),
            LaneOp::ShrUnsigned => self.shift("shr.u", width, to, regs),
            LaneOp::ShrSigned => self.shift("shr.s", width, to, regs),
            LaneOp::Compare(compare) => {
                emit!(self, "setp.{}.{ty} {to}, {args}", comparison(compare, lane));
            }
            LaneOp::Select => self.select(lane, to, regs),
            LaneOp::Convert(target) if target != lane => {
                emit!(self, "cvt{}.{}.{ty} {to}, {args}", rounding(lane, target), number(target));
            }
            LaneOp::Convert(_) | LaneOp::Bitcast(_) => emit!(self, "mov.{raw} {to}, {args}"),
        }
    }

    /// Truncating division by a constant above 1, by Granlund and Montgomery's method. `ptxas`
    /// would use its general sequence of 18 instructions or more, even for a power of two.
    fn divide(&mut self, dividend: Reg, divisor: u64, to: Operand) {
        let (lane, dividend) = (self.lane(dividend), self.operand(dividend));
        let (width, log) = (8 * bytes(lane) as u32, divisor.next_power_of_two().ilog2());
        let [sign, sum] = [(); 2].map(|()| self.temporary(lane));
        emit!(self, "shr.s{width} {sign}, {dividend}, {}", width - 1);
        if divisor.is_power_of_two() {
            emit!(self, "and.b{width} {sum}, {sign}, {}", divisor - 1);
            emit!(self, "add.s{width} {sum}, {sum}, {dividend}");
            emit!(self, "shr.s{width} {to}, {sum}, {log}");
        } else {
            let reciprocal = (1i128 << (width + log - 1)) / i128::from(divisor) + 1;
            emit!(self, "mul.hi.s{width} {sum}, {dividend}, {}", reciprocal - (1 << width));
            emit!(self, "add.s{width} {sum}, {sum}, {dividend}");
            emit!(self, "shr.s{width} {sum}, {sum}, {}", log - 1);
            emit!(self, "sub.s{width} {to}, {sum}, {sign}");
        }
    }

    /// The amount has 32 bits, whatever the width of what is shifted.
    fn shift(&mut self, opcode: &str, width: usize, to: Operand, regs: &[Reg]) {
        let (value, amount) = (self.operand(regs[0]), self.low_word(regs[1]));
        emit!(self, "{opcode}{width} {to}, {value}, {amount}");
    }

    fn select(&mut self, lane: Lane, to: Operand, regs: &[Reg]) {
        let [mask, a, b] = [0, 1, 2].map(|index| self.operand(regs[index]));
        if lane == Lane::Mask {
            // There is no `selp.pred`.
            emit!(self, "xor.pred {to}, {a}, {b}");
            emit!(self, "and.pred {to}, {to}, {mask}");
            emit!(self, "xor.pred {to}, {to}, {b}");
        } else {
            emit!(self, "selp.{} {to}, {a}, {b}, {mask}", bits(lane));
        }
    }
}

fn comparison(compare: Compare, lane: Lane) -> &'static str {
    match compare {
        Compare::Eq => "eq",
        Compare::Ne if lane.is_float() => "neu",
        Compare::Ne => "ne",
        Compare::Lt => "lt",
        Compare::Le => "le",
    }
}

/// The modifier of a conversion between different types. PTX forbids one where nothing is lost.
fn rounding(from: Lane, to: Lane) -> &'static str {
    match (from, to) {
        (Lane::F32, Lane::F64) => "",
        (_, Lane::F32 | Lane::F64) => ".rn",
        (Lane::F32 | Lane::F64, _) => ".rzi",
        _ => "",
    }
}
