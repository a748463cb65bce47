//! Builds vector IR, computing each value once and in the outermost loop that can.

use jounce_ir::Compare;
use rustc_hash::FxHashMap;

use super::vector::{Access, Expr, Function, Loop, MAX_LANES, Stmt, Ty};
use crate::lanes::{Body, Carry, Lane, LaneOp, Lanes, Reg, lane_of};

/// A function under construction.
pub struct Builder {
    lanes: usize,
    types: Vec<Ty>,
    /// How many loops each register is defined in.
    depths: Vec<usize>,
    constants: FxHashMap<Reg, u64>,
    /// The function's body, then the body of each open loop.
    scopes: Vec<Scope>,
}

#[derive(Default)]
struct Scope {
    body: Vec<Stmt>,
    known: FxHashMap<(Ty, Expr), Reg>,
    /// Nothing but constants moves out of this depth, which is that of the nearest branch.
    floor: usize,
}

/// A loop whose body is being built.
#[must_use]
pub struct OpenLoop(Loop);

impl OpenLoop {
    pub fn counter(&self) -> Reg {
        self.0.counter
    }

    /// The carried values as they stand at the top of an iteration.
    pub fn carried(&self) -> Vec<Reg> {
        self.0.carries.iter().map(|carry| carry.value).collect()
    }
}

impl Builder {
    pub fn new(lanes: usize) -> Self {
        let (types, depths, constants) = Default::default();
        Self { lanes, types, depths, constants, scopes: vec![Scope::default()] }
    }

    pub fn finish(mut self) -> Function {
        Function { lanes: self.lanes, types: self.types, body: self.scopes.remove(0).body }
    }

    /// The number of registers so far, which measures the code.
    pub fn size(&self) -> usize {
        self.types.len()
    }

    pub fn arg(&mut self, index: usize) -> Reg {
        self.pure(Ty::Word, Expr::Arg(index), &[])
    }

    pub fn word(&mut self, value: usize) -> Reg {
        let reg = self.pure(Ty::Word, Expr::Word(value as i64), &[]);
        self.constants.insert(reg, value as u64);
        reg
    }

    /// The word `a + b * scale`.
    pub fn add_scaled(&mut self, a: Reg, b: Reg, scale: isize) -> Reg {
        match (self.known(a), self.known(b)) {
            _ if scale == 0 => a,
            (_, Some(0)) => a,
            (Some(0), _) if scale == 1 => b,
            (Some(a), Some(b)) => self.word((a as usize).wrapping_add_signed(b as isize * scale)),
            _ => self.pure(Ty::Word, Expr::AddScaled(a, b, scale as i64), &[a, b]),
        }
    }

    /// A word rounded down to a multiple of a power of two.
    pub fn round_down(&mut self, word: Reg, multiple: usize) -> Reg {
        self.pure(Ty::Word, Expr::AndWord(word, -(multiple as i64)), &[word])
    }

    pub fn min_word(&mut self, a: Reg, b: Reg) -> Reg {
        self.pure(Ty::Word, Expr::MinWord(a, b), &[a, b])
    }

    /// `start + (offset + i) * stride` in lane `i`. Only the last addition depends on `start`.
    pub fn ramp(&mut self, start: Reg, offset: usize, stride: isize, lane: Lane) -> Reg {
        let bits = if lane == Lane::I32 { u32::MAX.into() } else { u64::MAX };
        let [offset, stride] =
            [offset as u64, stride as u64].map(|n| self.constant(lane, n & bits));
        let numbers = self.pure(Ty::Vector(lane), Expr::LaneNumbers, &[]);
        let numbers = self.op(LaneOp::Add, &[numbers, offset]);
        let steps = self.op(LaneOp::Mul, &[numbers, stride]);
        let start = self.pure(Ty::Vector(lane), Expr::Splat(start), &[start]);
        self.op(LaneOp::Add, &[start, steps])
    }

    /// The mask of the first `count` lanes.
    pub fn first_lanes(&mut self, count: Reg) -> Reg {
        let count = self.pure(Ty::Vector(Lane::I32), Expr::Splat(count), &[count]);
        let numbers = self.pure(Ty::Vector(Lane::I32), Expr::LaneNumbers, &[]);
        self.op(LaneOp::Compare(Compare::Lt), &[numbers, count])
    }

    /// Each lane exchanged with the one whose number differs by the bit `distance`.
    pub fn swap(&mut self, value: Reg, distance: usize) -> Reg {
        self.move_lanes([value], |[value]| Expr::Swap(value, distance))
    }

    /// See [`Expr::Shuffle`].
    pub fn shuffle(&mut self, pair: [Reg; 2], order: [u8; MAX_LANES]) -> Reg {
        self.move_lanes(pair, |pair| Expr::Shuffle(pair, order))
    }

    /// Masks have no moves of their own, so they go as numbers.
    fn move_lanes<const N: usize>(
        &mut self,
        values: [Reg; N],
        expr: impl Fn([Reg; N]) -> Expr,
    ) -> Reg {
        if self.lane(values[0]) != Lane::Mask {
            return self.pure(self.types[values[0].index()], expr(values), &values);
        }
        let [zero, one] = [0, 1].map(|bits| self.constant(Lane::I32, bits));
        let numbers = values.map(|value| self.op(LaneOp::Select, &[value, one, zero]));
        let moved = self.move_lanes(numbers, expr);
        self.op(LaneOp::Compare(Compare::Ne), &[moved, zero])
    }

    /// Reads memory that the function does not write before this load's last use in an iteration.
    pub fn load(&mut self, access: Access) -> Reg {
        let words: Vec<Reg> =
            [Some(access.base), access.index, access.count].into_iter().flatten().collect();
        self.pure(Ty::Vector(lane_of(access.cell)), Expr::Load(access), &words)
    }

    /// Reads memory that the function writes, just here.
    pub fn reload(&mut self, access: Access) -> Reg {
        self.define(Ty::Vector(lane_of(access.cell)), Expr::Load(access), self.depth())
    }

    pub fn store(&mut self, access: Access, value: Reg) {
        self.push(Stmt::Store(access, value));
    }

    /// The number of statements so far in the innermost loop.
    pub fn statements(&self) -> usize {
        self.scopes[self.depth()].body.len()
    }

    /// Takes turns between the runs of statements that end at `ends`, the first of which starts
    /// at `start`. No run may read what another defines.
    pub fn interleave(&mut self, start: usize, ends: &[usize]) {
        let depth = self.depth();
        let body = &mut self.scopes[depth].body;
        let starts = std::iter::once(&start).chain(ends);
        let turns = starts.zip(ends).flat_map(|(start, end)| 0..end - start);
        let mut numbered: Vec<_> = turns.zip(body.drain(start..)).collect();
        numbered.sort_by_key(|&(turn, _)| turn);
        body.extend(numbered.into_iter().map(|(_, stmt)| stmt));
    }

    /// Starts a loop over `start..end` that carries some vectors from `init` on.
    pub fn begin(&mut self, start: Reg, end: Reg, step: usize, init: &[Reg]) -> OpenLoop {
        self.scopes.push(Scope { floor: self.scopes[self.depth()].floor, ..Scope::default() });
        let counter = self.fresh(Ty::Word, self.depth());
        let carry = |&init: &Reg| Carry {
            value: self.fresh(self.types[init.index()], self.depth()),
            init,
            next: init,
        };
        let carries = init.iter().map(carry).collect();
        OpenLoop(Loop {
            counter,
            start,
            end,
            step: step as i32,
            carries,
            cold: false,
            again: None,
            body: Vec::new(),
        })
    }

    /// Starts a body that runs if any lane of a mask is set, and is skipped otherwise.
    pub fn begin_if(&mut self, mask: Reg, init: &[Reg]) -> OpenLoop {
        let open = self.begin_while(mask, init);
        let depth = self.depth();
        self.scopes[depth].floor = depth;
        open
    }

    /// Starts a loop that is entered if any lane of a mask is set.
    pub fn begin_while(&mut self, mask: Reg, init: &[Reg]) -> OpenLoop {
        let (start, any) = (self.word(0), self.pure(Ty::Word, Expr::Any(mask), &[mask]));
        self.begin(start, any, 1, init)
    }

    /// Ends such a loop, which repeats if any lane of `again` is set.
    pub fn end_while(&mut self, mut open: OpenLoop, next: &[Reg], again: Reg) -> Vec<Reg> {
        open.0.again = Some(again);
        self.end(open, next)
    }

    /// Ends the innermost loop, and returns the final values of what it carries.
    pub fn end(&mut self, open: OpenLoop, next: &[Reg]) -> Vec<Reg> {
        let (values, OpenLoop(mut done)) = (open.carried(), open);
        done.body = self.scopes.pop().expect("a loop is open").body;
        for (carry, &next) in done.carries.iter_mut().zip(next) {
            carry.next = next;
            self.depths[carry.value.index()] -= 1;
        }
        self.push(Stmt::Loop(done));
        values
    }

    fn pure(&mut self, ty: Ty, expr: Expr, operands: &[Reg]) -> Reg {
        let floor = if operands.is_empty() { 0 } else { self.scopes[self.depth()].floor };
        let earliest = operands.iter().map(|reg| self.depths[reg.index()]).max().unwrap_or(0);
        let (depth, key) = (earliest.max(floor), (ty, expr));
        if let Some(&reg) = self.scopes[earliest..=depth].iter().find_map(|s| s.known.get(&key)) {
            return reg;
        }
        let reg = self.define(ty, key.1.clone(), depth);
        self.scopes[depth].known.insert(key, reg);
        reg
    }

    fn define(&mut self, ty: Ty, expr: Expr, depth: usize) -> Reg {
        let reg = self.fresh(ty, depth);
        self.scopes[depth].body.push(Stmt::Let(reg, expr));
        reg
    }

    fn fresh(&mut self, ty: Ty, depth: usize) -> Reg {
        self.types.push(ty);
        self.depths.push(depth);
        Reg(self.types.len() as u32 - 1)
    }

    fn push(&mut self, stmt: Stmt) {
        let depth = self.depth();
        self.scopes[depth].body.push(stmt);
    }

    fn depth(&self) -> usize {
        self.scopes.len() - 1
    }
}

impl Lanes for Builder {
    fn lane(&self, reg: Reg) -> Lane {
        match self.types[reg.index()] {
            Ty::Vector(lane) => lane,
            Ty::Word => unreachable!("a word has no lanes"),
        }
    }

    fn constant(&mut self, lane: Lane, bits: u64) -> Reg {
        let reg = self.pure(Ty::Vector(lane), Expr::Const(bits), &[]);
        self.constants.insert(reg, bits);
        reg
    }

    fn known(&self, reg: Reg) -> Option<u64> {
        self.constants.get(&reg).copied()
    }

    fn op(&mut self, op: LaneOp, args: &[Reg]) -> Reg {
        let lane = op.result(self.lane(args[args.len() - 1]));
        self.pure(Ty::Vector(lane), Expr::Lanes(op, args.into()), args)
    }

    fn repeat(&mut self, times: u32, values: &[Reg], body: Body) -> Vec<Reg> {
        let (start, end) = (self.word(0), self.word(times as usize));
        let open = self.begin(start, end, 1, values);
        let next = body(self, &open.carried());
        self.end(open, &next)
    }

    fn rarely(&mut self, mask: Reg, values: &[Reg], body: Body) -> Vec<Reg> {
        let mut open = self.begin_if(mask, values);
        open.0.cold = true;
        let usual = open.carried();
        let rare = body(self, &usual);
        let choose = |(&rare, &usual)| self.op(LaneOp::Select, &[mask, rare, usual]);
        let next: Vec<Reg> = rare.iter().zip(&usual).map(choose).collect();
        self.end(open, &next)
    }
}
