//! Finds the loads that can wait for their user, and become its memory operand.

use crate::cpu::vector::{Expr, Function, Stmt};
use crate::lanes::Reg;

/// Per register: whether one lane operation reads it, with no store or loop since its definition.
pub fn foldable(function: &Function) -> Vec<bool> {
    let mut scan = Scan { stretch: 0, states: vec![State::Shared; function.types.len()] };
    scan.block(&function.body);
    scan.states.into_iter().map(|state| state == State::Foldable).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unread { stretch: u32 },
    Foldable,
    Shared,
}

struct Scan {
    /// Numbers the runs of statements over which memory cannot change.
    stretch: u32,
    states: Vec<State>,
}

impl Scan {
    fn block(&mut self, body: &[Stmt]) {
        for stmt in body {
            match stmt {
                Stmt::Let(reg, Expr::Load(_)) => {
                    self.states[reg.index()] = State::Unread { stretch: self.stretch };
                }
                Stmt::Let(_, Expr::Lanes(_, args)) => args.iter().for_each(|&arg| self.read(arg)),
                Stmt::Let(_, Expr::Swap(reg, _)) => self.states[reg.index()] = State::Shared,
                Stmt::Let(_, Expr::Shuffle(pair, _)) => {
                    pair.iter().for_each(|reg| self.states[reg.index()] = State::Shared);
                }
                Stmt::Let(..) => {}
                Stmt::Store(_, reg) => {
                    self.states[reg.index()] = State::Shared;
                    self.stretch += 1;
                }
                Stmt::Loop(info) => {
                    self.stretch += 1;
                    self.block(&info.body);
                    self.stretch += 1;
                    for reg in info.carries.iter().flat_map(|carry| [carry.init, carry.next]) {
                        self.states[reg.index()] = State::Shared;
                    }
                }
            }
        }
    }

    fn read(&mut self, reg: Reg) {
        let state = &mut self.states[reg.index()];
        let is_first = *state == State::Unread { stretch: self.stretch };
        *state = if is_first { State::Foldable } else { State::Shared };
    }
}
