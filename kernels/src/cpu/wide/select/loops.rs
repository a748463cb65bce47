//! Loops and branches, and the values that they hand on.

use iced_x86::Code;
use rustc_hash::FxHashSet;

use super::{Binding, Selector};
use crate::cpu::vector::{self, Ty};
use crate::cpu::wide::machine::Operand::Imm;
use crate::cpu::wide::machine::{Carry, Condition, Form, Heat, Inst, Loop, Size, Step, Value};
use crate::lanes::{Lane, Reg};

impl Selector<'_> {
    pub(super) fn vector_loop(&mut self, info: &vector::Loop) {
        let heat = if info.cold { Heat::Cold } else { Heat::Hot };
        let inits: Vec<Value> = info.carries.iter().map(|carry| self.carried(carry.init)).collect();
        let body = |this: &mut Self, counter: Value, currents: &[Value]| {
            this.bindings[info.counter.index()] = Binding::Value(counter);
            this.bind_carries(info, currents);
            this.block(&info.body);
            info.carries.iter().map(|carry| this.carried(carry.next)).collect()
        };
        let results = match (self.bindings[info.start.index()], self.bindings[info.end.index()]) {
            (Binding::Constant(0), Binding::Any(mask)) => {
                let (zero, currents) = (self.word(0), self.copies(&inits));
                self.test_any(mask);
                let conditions = (Some(Condition::NotZero), info.again.map(|_| Condition::NotZero));
                let heat = if info.cold || info.again.is_some() { heat } else { Heat::Usual };
                self.enclose(heat, conditions, currents, |this, currents| {
                    let nexts = body(this, zero, currents);
                    if let Some(again) = info.again {
                        let again = this.value(again);
                        this.test_any(again);
                    }
                    nexts
                })
            }
            _ => {
                let range = (self.value(info.start), self.value(info.end));
                self.counted_loop(range, info.step, heat, &inits, body)
            }
        };
        self.bind_carries(info, &results);
    }

    /// Emits a loop whose body maps the counter and the carries to the next carries.
    pub(super) fn counted_loop(
        &mut self,
        (start, end): (Value, Value),
        step: i32,
        heat: Heat,
        inits: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let mut currents = self.copies(inits);
        let counter = self.copy(start);
        currents.push(counter);
        let may_skip = !matches!((self.known(start), self.known(end)), (Some(a), Some(b)) if a < b);
        if may_skip {
            self.compare_words(counter, end);
        }
        let conditions = (may_skip.then_some(Condition::Less), Some(Condition::Less));
        self.enclose(heat, conditions, currents, |this, currents| {
            let mut nexts = body(this, counter, &currents[..inits.len()]);
            let add = Inst::new(Code::Add_rm64_imm32, &[Imm(step)]).form(Form::Tied(counter));
            let advanced = this.define(Size::Word, add);
            this.compare_words(advanced, end);
            nexts.push(advanced);
            nexts
        })
    }

    /// Emits `body` twice: with the constant lane count for when a run-time `count` is that, and
    /// out of line with `count` itself. It returns a vector of some size, or nothing.
    pub(super) fn whole_or_partial(
        &mut self,
        count: Value,
        size: Option<Size>,
        body: impl Fn(&mut Self, Value) -> Option<Value>,
    ) -> Option<Value> {
        let whole = self.word(self.lanes as i64);
        let mut result = size.map(|size| self.pattern(size, 0));
        let cases =
            [(Heat::Usual, Condition::NotLess, whole), (Heat::Cold, Condition::Less, count)];
        for (heat, condition, case) in cases {
            let currents = self.copies(result.as_slice());
            self.compare_words(count, whole);
            let body = |this: &mut Self, _: &[Value]| Vec::from_iter(body(this, case));
            result = self.enclose(heat, (Some(condition), None), currents, body).pop();
        }
        result
    }

    /// Emits a body between the bounds of a loop, and returns the final values of its carries.
    /// The flags decide whether it is entered and whether it repeats.
    fn enclose(
        &mut self,
        heat: Heat,
        (enter_if, repeat_if): (Option<Condition>, Option<Condition>),
        currents: Vec<Value>,
        body: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let (index, first_local) = (self.program.loops.len(), self.program.values.len());
        self.program.loops.push(Loop { enter_if, repeat_if, heat, carries: Vec::new(), end: 0 });
        self.program.steps.push(Step::Enter(index));
        let masks_in_scope = self.count_masks.len();
        let nexts = body(self, &currents);
        self.count_masks.truncate(masks_in_scope);

        let mut taken = FxHashSet::default();
        let mut carries = Vec::with_capacity(nexts.len());
        for (current, next) in currents.into_iter().zip(nexts) {
            let declared = self.program.values[next.index()];
            let is_local = next.index() >= first_local && declared.home.is_none();
            let is_own = is_local && declared.size == current.size && taken.insert(next.id);
            let next = if is_own { next } else { self.copy(next) };
            carries.push(Carry { current, next, result: self.declare(current.size, None) });
        }
        let results = carries.iter().map(|carry| carry.result).collect();
        let info = &mut self.program.loops[index];
        (info.carries, info.end) = (carries, self.program.steps.len());
        self.program.steps.push(Step::Leave(index));
        results
    }

    fn bind_carries(&mut self, info: &vector::Loop, values: &[Value]) {
        for (carry, &value) in info.carries.iter().zip(values) {
            self.bindings[carry.value.index()] = Binding::Value(value);
        }
    }

    /// A value in the form that is the same on every iteration.
    fn carried(&mut self, reg: Reg) -> Value {
        let value = self.value(reg);
        match self.function.types[reg.index()] {
            Ty::Vector(Lane::Mask) => self.mask_for(value, self.widest),
            _ => value,
        }
    }

    /// A value of its own, which costs nothing if the original dies here.
    fn copy(&mut self, value: Value) -> Value {
        self.define(value.size, Inst::new(Code::INVALID, &[]).form(Form::Copy(value)))
    }

    fn copies(&mut self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|&value| self.copy(value)).collect()
    }
}
