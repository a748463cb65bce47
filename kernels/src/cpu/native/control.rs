//! Loops and branches: the function's own, on memory, and those inside it.

use std::ops::Range;

use jounce_ir::{Control, DType, Graph, Value};

use super::cuts::Cuts;
use super::elements::{Array, Element, Emitter, Row, planes};
use super::region::{Layout, Region};
use super::{FIRST_OPERAND, STEPS, count};
use crate::cpu::vector::Function;
use crate::lanes::{LaneOp, Lanes, Reg, lane_of};

/// A loop as a function on vectors of so many bytes.
pub fn function(op: &Control, vector_bytes: usize) -> Option<Function> {
    let (body, carried) = body(op)?;
    let (wide, narrow) = (vector_bytes / 8, vector_bytes / 4);
    let has_wide_dtype = body.inputs().iter().any(|&x| body.ty(x).dtype.real().size() > 4);
    // Half a register has more units to run on, where it is enough.
    let half_is_enough =
        || Cuts::new(body, carried.clone(), wide).is_some_and(|cuts| cuts.fit(wide));
    if !has_wide_dtype && !half_is_enough() {
        let function = emit(op, narrow)?;
        if !function.is_wide() {
            return Some(function);
        }
    }
    emit(op, wide)
}

/// The body of a loop, and which of its inputs are carried.
fn body(op: &Control) -> Option<(&Graph, Range<usize>)> {
    let (Control::Scan { body, .. } | Control::While { body, .. }) = op else { return None };
    Some((body, op.carries(body.inputs().len())))
}

fn emit(op: &Control, lanes: usize) -> Option<Function> {
    let (mut e, (graph, carried)) = (Emitter::new(lanes), body(op)?);
    let whole = |i| e.load_row(graph, i, None);
    let operands: Vec<Array> = (0..carried.end).map(whole).collect::<Option<_>>()?;
    let (fixed, init) = operands.split_at(carried.start);
    let body = Region::new(&mut e, graph, fixed, init.len())?;
    let last = match op {
        Control::While { test, .. } => e.while_loop(test, &body, fixed, init)?,
        _ => {
            let steps = e.b.arg(STEPS);
            e.counted_loop(&body, fixed.len(), init, steps, |e, mut step, carries| {
                if matches!(op, Control::Scan { reverse: true, .. }) {
                    let one = e.b.word(1);
                    let last = e.b.add_scaled(steps, one, -1);
                    step = e.b.add_scaled(last, step, -1);
                }
                let xs =
                    (carried.end..graph.inputs().len()).map(|i| e.load_row(graph, i, Some(step)));
                let xs: Vec<Array> = xs.collect::<Option<_>>()?;
                let mut next = body.run(e, carries.into_iter().chain(xs))?;
                for (y, i) in next.split_off(init.len()).iter().zip(init.len()..) {
                    e.store_row(&body, i, Some(step), y)?;
                }
                Some(next)
            })?
        }
    };
    last.iter().enumerate().try_for_each(|(i, carry)| e.store_row(&body, i, None, carry))?;
    Some(e.b.finish())
}

impl Emitter {
    /// The `i`th operand of the function, or its slice for a step.
    fn load_row(&mut self, body: &Graph, i: usize, step: Option<Reg>) -> Option<Array> {
        let (value, ty) = (body.inputs()[i], body.ty(body.inputs()[i]));
        self.spend(count(ty)?)?;
        Some(self.row(body, value, FIRST_OPERAND + i, step)?.array(ty.dtype, count(ty)?))
    }

    /// Writes the `i`th result of the function, or its slice for a step.
    fn store_row(
        &mut self,
        body: &Region,
        i: usize,
        step: Option<Reg>,
        array: &Array,
    ) -> Option<()> {
        let (graph, value) = (body.graph, body.graph.outputs()[i]);
        let row = self.row(graph, value, FIRST_OPERAND + graph.inputs().len() + i, step)?;
        self.store(graph.ty(value).dtype, array, body.cuts.pieces(value, self.lanes), row);
        self.spend(array.len())
    }

    fn row(&mut self, body: &Graph, value: Value, arg: usize, step: Option<Reg>) -> Option<Row> {
        let (ty, zero) = (body.ty(value), self.b.word(0));
        let cells = count(ty)? * planes(ty.dtype);
        let index = step.map(|step| self.b.add_scaled(zero, step, cells as isize));
        Some(Row { base: self.b.arg(arg), index })
    }

    /// The results of a loop or a branch inside the body, where they are wanted in this layout.
    pub fn control(&mut self, op: &Control, x: &[Array], results: &Layout) -> Option<Vec<Array>> {
        if let Control::Cond(branches) = op {
            return self.cond([&branches[0], &branches[1]], x, results);
        }
        let (graph, carried) = body(op)?;
        let (fixed, init, xs) = (&x[..carried.start], &x[carried.clone()], &x[carried.end..]);
        let body = Region::new(self, graph, fixed, init.len())?;
        match op {
            Control::While { test, .. } => self.while_loop(test, &body, fixed, init),
            Control::Scan { len, .. } if xs.is_empty() && results.len() == init.len() => {
                let steps = self.b.word(len.fixed()?);
                self.counted_loop(&body, fixed.len(), init, steps, |e, _, carries| {
                    body.run(e, carries)
                })
            }
            Control::Scan { len, reverse, .. } => {
                self.unrolled_scan(&body, init, xs, len.fixed()?, *reverse)
            }
            _ => None,
        }
    }

    /// Runs `step` from the counter and the carries to the next carries, `steps` times.
    fn counted_loop(
        &mut self,
        body: &Region,
        fixed: usize,
        init: &[Array],
        steps: Reg,
        step: impl FnOnce(&mut Self, Reg, Vec<Array>) -> Option<Vec<Array>>,
    ) -> Option<Vec<Array>> {
        let layout =
            body.registers(body.graph.inputs()[fixed..][..init.len()].to_vec(), self.lanes);
        let (zero, init) = (self.b.word(0), self.pack(&layout, init)?);
        let open = self.b.begin(zero, steps, 1, &init);
        let next = step(self, open.counter(), unpack(&layout, open.carried()))?;
        let next = self.pack(&layout, &next)?;
        Some(unpack(&layout, self.b.end(open, &next)))
    }

    fn while_loop(
        &mut self,
        test: &Graph,
        body: &Region,
        fixed: &[Array],
        init: &[Array],
    ) -> Option<Vec<Array>> {
        let test = Region::new(self, test, fixed, 0)?;
        let holds = |e: &mut Self, carries: &[Array]| {
            let verdict = test.run(e, carries.to_vec())?;
            Some(e.gather(DType::Bool, &verdict[0]))
        };
        let layout = body.registers(body.graph.inputs()[fixed.len()..].to_vec(), self.lanes);
        let (enter, init) = (holds(self, init)?, self.pack(&layout, init)?);
        let open = self.b.begin_while(enter, &init);
        let next = body.run(self, unpack(&layout, open.carried()))?;
        let (again, next) = (holds(self, &next)?, self.pack(&layout, &next)?);
        Some(unpack(&layout, self.b.end_while(open, &next, again)))
    }

    /// Each branch is a loop of at most one step, which replaces what it carries.
    fn cond(&mut self, branches: [&Graph; 2], x: &[Array], layout: &Layout) -> Option<Vec<Array>> {
        let holds = self.gather(DType::Bool, &x[0]);
        let masks = [holds, self.b.op(LaneOp::Not, &[holds])];
        let lanes =
            layout.iter().flat_map(|(dtype, pieces)| pieces.iter().map(|_| lane_of(*dtype)));
        let mut results: Vec<Reg> = lanes.map(|lane| self.b.constant(lane, 0)).collect();
        for (branch, mask) in branches.into_iter().zip(masks) {
            let open = self.b.begin_if(mask, &results);
            let outputs = Region::new(self, branch, &x[1..], 0)?.run(self, [])?;
            let next = self.pack(layout, &outputs)?;
            results = self.b.end(open, &next);
        }
        Some(unpack(layout, results))
    }

    /// A counter cannot choose among registers, so each step that takes or gives a slice has code
    /// of its own.
    fn unrolled_scan(
        &mut self,
        body: &Region,
        init: &[Array],
        xs: &[Array],
        len: usize,
        reverse: bool,
    ) -> Option<Vec<Array>> {
        let (graph, mut carries, mut steps) = (body.graph, init.to_vec(), Vec::new());
        let planes_of = |&value: &Value| planes(graph.ty(value).dtype);
        let sliced = &graph.inputs()[graph.inputs().len() - xs.len()..];
        for step in (0..len).map(|i| if reverse { len - 1 - i } else { i }) {
            let slice = |(x, value): (&Array, &Value)| {
                let rows = (0..planes_of(value)).map(|part| part * len + step);
                rows.flat_map(|row| part_of(x, row, planes_of(value) * len)).collect()
            };
            carries =
                body.run(self, carries.into_iter().chain(xs.iter().zip(sliced).map(slice)))?;
            steps.push(carries.split_off(init.len()));
        }
        if reverse {
            steps.reverse();
        }
        for (i, planes) in graph.outputs()[init.len()..].iter().map(planes_of).enumerate() {
            let plane = |part| steps.iter().flat_map(move |ys| part_of(&ys[i], part, planes));
            carries.push((0..planes).flat_map(plane).collect());
        }
        Some(carries)
    }

    /// The registers that hold some arrays.
    fn pack(&mut self, layout: &Layout, arrays: &[Array]) -> Option<Vec<Reg>> {
        let mut regs = Vec::new();
        for ((dtype, pieces), array) in layout.iter().zip(arrays) {
            regs.extend(pieces.iter().map(|piece| self.gather(*dtype, &array[piece.clone()])));
            self.spend(array.len())?;
        }
        Some(regs)
    }
}

/// The arrays that some registers hold.
fn unpack(layout: &Layout, regs: Vec<Reg>) -> Vec<Array> {
    let mut regs = regs.into_iter();
    let array = |(_, pieces): &(DType, Vec<Range<usize>>)| {
        pieces
            .iter()
            .zip(&mut regs)
            .flat_map(|(piece, reg)| Element::all_in(reg, piece.len()))
            .collect()
    };
    layout.iter().map(array).collect()
}

/// The `i`th of so many equal parts of an array.
fn part_of(array: &Array, i: usize, parts: usize) -> impl Iterator<Item = Element> {
    array[i * array.len() / parts..][..array.len() / parts].iter().copied()
}
