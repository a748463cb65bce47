//! The primitives that own regions and, unlike a call, are not inlined before a transform.

use std::ops::Range;
use std::sync::Arc;

use crate::{Dim, Graph, Op};

/// A loop, a branch, or a function with its own way to be differentiated. Regions are closed: all
/// that they use is among their inputs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Control {
    /// `(fixed.., carries.., xs..) -> (carries.., ys..)`: runs the body on each slice of the `xs`
    /// along their first axis, and stacks its `ys`. The `xs` and `ys` are dense.
    Scan {
        /// `(fixed.., carries.., slices..) -> (carries.., slices..)`.
        body: Arc<Graph>,
        /// The number of operands that are the same in each step.
        fixed: usize,
        /// The number of values that each step hands to the next.
        carries: usize,
        /// The number of steps.
        len: Dim,
        /// Whether to go from the last slice to the first. Each of `ys` lines up with its `xs`.
        reverse: bool,
    },
    /// `(fixed.., carries..) -> (carries..)`: runs the body for as long as the test holds.
    While {
        /// `(fixed.., carries..) -> bool[]`.
        test: Arc<Graph>,
        /// `(fixed.., carries..) -> (carries..)`.
        body: Arc<Graph>,
    },
    /// `(condition: bool[], x..)`: the first region's results if the condition holds, else the
    /// second's. Only that one runs, so only it can fault.
    Cond([Arc<Graph>; 2]),
    /// `(x..)`: the region's results. Reverse mode keeps only `x`, and computes the rest again.
    Checkpoint(Arc<Graph>),
    /// `(x.., captures..)`: the body's results. Their derivative in `x` is the rule's.
    Custom {
        /// `(x.., captures..) -> (y..)`.
        body: Arc<Graph>,
        /// Forward: `(x.., captures.., y.., dx..) -> (dy..)`. Reverse: `(x.., captures.., y..,
        /// cotangents of y..) -> (cotangents of x..)`. Values that have no derivative have their
        /// places too.
        rule: Arc<Graph>,
        /// Whether the rule is for reverse mode.
        reverse: bool,
    },
}

impl Control {
    /// The name in text, JSON and errors.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Scan { .. } => "scan",
            Self::While { .. } => "while_loop",
            Self::Cond(_) => "cond",
            Self::Checkpoint(_) => "checkpoint",
            Self::Custom { .. } => "custom",
        }
    }

    /// Which of its so many operands are the first values of carries.
    pub fn carries(&self, operands: usize) -> Range<usize> {
        match self {
            Self::Scan { fixed, carries, .. } => *fixed..fixed + carries,
            Self::While { body, .. } => operands - body.outputs().len()..operands,
            Self::Cond(_) | Self::Checkpoint(_) | Self::Custom { .. } => 0..0,
        }
    }

    /// The regions, in the order of the fields.
    pub(crate) fn regions(&self) -> impl Iterator<Item = &Arc<Graph>> {
        let (first, second) = match self {
            Self::Scan { body, .. } | Self::Checkpoint(body) => (body, None),
            Self::While { test: a, body: b }
            | Self::Cond([a, b])
            | Self::Custom { body: a, rule: b, .. } => (a, Some(b)),
        };
        [first].into_iter().chain(second)
    }
}

impl From<Control> for Op {
    fn from(control: Control) -> Self {
        Self::Control(control.into())
    }
}

impl Op {
    /// The regions that this op owns, in the order of its fields.
    pub fn regions(&self) -> impl Iterator<Item = &Arc<Graph>> {
        let (called, control) = match self {
            Self::Call(region) => (Some(region), None),
            Self::Control(control) => (None, Some(control)),
            _ => (None, None),
        };
        called.into_iter().chain(control.into_iter().flat_map(|control| control.regions()))
    }

    /// This op with each of its regions replaced.
    pub fn try_map_regions<E>(
        &self,
        mut map: impl FnMut(&Arc<Graph>) -> Result<Arc<Graph>, E>,
    ) -> Result<Self, E> {
        let mut op = self.clone();
        match &mut op {
            Self::Call(region) => *region = map(region)?,
            Self::Control(control) => match Arc::make_mut(control) {
                Control::Scan { body, .. } | Control::Checkpoint(body) => *body = map(body)?,
                Control::While { test: a, body: b }
                | Control::Cond([a, b])
                | Control::Custom { body: a, rule: b, .. } => (*a, *b) = (map(a)?, map(b)?),
            },
            _ => {}
        }
        Ok(op)
    }
}
