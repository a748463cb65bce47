//! Emits the nodes of a region.

use std::ops::Range;

use jounce_ir::{DType, Graph, Node, Op, Unary, Value};
use smallvec::SmallVec;

use super::count;
use super::cuts::Cuts;
use super::elements::{Array, Element, Emitter, planes};
use super::views::{Shaped, view};

/// A region, and those of its values that are the same each time it runs.
pub struct Region<'a> {
    pub graph: &'a Graph,
    pub cuts: Cuts<'a>,
    fixed: usize,
    known: Vec<Option<Array>>,
}

impl<'a> Region<'a> {
    /// Emits all that depends only on the first inputs, `fixed`. The next `carries` inputs are the
    /// first outputs of the run before.
    pub fn new(e: &mut Emitter, graph: &'a Graph, fixed: &[Array], carries: usize) -> Option<Self> {
        let cuts = Cuts::new(graph, fixed.len()..fixed.len() + carries, e.lanes)?;
        let mut region = Self { graph, cuts, fixed: fixed.len(), known: Vec::new() };
        let mut known = vec![None; graph.value_count()];
        for (input, array) in graph.inputs().iter().zip(fixed) {
            known[input.index()] = Some(array.clone());
        }
        for node in graph.nodes() {
            // A loop in a region that never runs may never end.
            let is_ready = node.operands.iter().all(|operand| known[operand.index()].is_some());
            if is_ready && !matches!(node.op, Op::Control(_)) {
                region.node(e, node, &mut known)?;
            }
        }
        region.known = known;
        Some(region)
    }

    /// Emits the rest, given the other inputs, and returns the outputs.
    pub fn run(
        &self,
        e: &mut Emitter,
        inputs: impl IntoIterator<Item = Array>,
    ) -> Option<Vec<Array>> {
        e.spend(self.known.iter().map(|array| 1 + array.as_ref().map_or(0, Vec::len)).sum())?;
        let mut known = self.known.clone();
        for (input, array) in self.graph.inputs()[self.fixed..].iter().zip(inputs) {
            known[input.index()] = Some(array);
        }
        for node in self.graph.nodes() {
            if node.results().any(|result| known[result.index()].is_none()) {
                self.node(e, node, &mut known)?;
            }
        }
        self.graph.outputs().iter().map(|output| known[output.index()].clone()).collect()
    }

    /// The real dtype and the elements of each register that holds some of these values.
    pub fn registers(&self, values: impl IntoIterator<Item = Value>, lanes: usize) -> Layout {
        let of = |value| {
            let (dtype, pieces) = (self.graph.ty(value).dtype, self.cuts.pieces(value, lanes));
            let len = pieces.last().map_or(0, |piece| piece.end);
            let plane = |part| pieces.iter().map(move |p| part * len + p.start..part * len + p.end);
            (dtype.real(), (0..planes(dtype)).flat_map(plane).collect())
        };
        values.into_iter().map(of).collect()
    }

    fn node(&self, e: &mut Emitter, node: &Node, known: &mut [Option<Array>]) -> Option<()> {
        let operands = node.operands.iter().map(|operand| known[operand.index()].as_deref());
        let operands: SmallVec<[&[Element]; 4]> = operands.collect::<Option<_>>()?;
        let results = match &node.op {
            Op::Control(op) => {
                let operands: Vec<Array> = operands.iter().map(|x| x.to_vec()).collect();
                e.control(op, &operands, &self.registers(node.results(), e.lanes))?
            }
            Op::Call(_) => return None,
            _ => vec![self.primitive(e, node, &operands)?],
        };
        drop(operands);
        for (result, array) in node.results().zip(results) {
            e.spend(array.len())?;
            known[result.index()] = Some(array);
        }
        Some(())
    }

    fn primitive(&self, e: &mut Emitter, node: &Node, x: &[&[Element]]) -> Option<Array> {
        let result = node.results().next()?;
        let (ty, operand) = (self.graph.ty(result), |i: usize| self.graph.ty(node.operands[i]));
        let is_real =
            !ty.dtype.is_complex() && (0..x.len()).all(|i| !operand(i).dtype.is_complex());
        let pieces = self.cuts.pieces(result, e.lanes);
        match node.op {
            Op::Const(value) if is_real => return Some(vec![Element::constant(value)]),
            Op::Const(value) => return Some(value.parts().map(Element::constant).into()),
            Op::Iota(_) => {
                return Some((0..count(ty)? as i64).map(|i| Element::constant(i.into())).collect());
            }
            Op::Complex => return Some(x.concat()),
            Op::Unary(Unary::Real) => return Some(x[0][..count(ty)?].to_vec()),
            Op::Unary(Unary::Imag) => return Some(x[0][count(ty)?..].to_vec()),
            ref op if op.is_elementwise() && is_real => {
                let typed = x.iter().enumerate().map(|(i, &x)| (operand(i).dtype, x));
                return e.map(op, &typed.collect::<SmallVec<[_; 4]>>(), &pieces);
            }
            _ => {}
        }
        let sizes: Vec<_> =
            (0..x.len()).map(|i| operand(i).shape.fixed()).collect::<Option<_>>()?;
        let shaped = |i: usize, part: usize| -> Shaped {
            let (planes, len) = (planes(operand(i).dtype), sizes[i].iter().product());
            (&sizes[i], &x[i][part % planes * len..][..len])
        };
        match node.op {
            Op::Reduce(op, axes) if is_real => e.reduce(op, axes, ty.dtype, shaped(0, 0)),
            Op::Recurrence { axis, reverse } if is_real => {
                e.recurrence(axis, reverse, ty.dtype, [shaped(0, 0), shaped(1, 0)])
            }
            Op::Matmul if is_real => e.matmul(ty.dtype, [shaped(0, 0), shaped(1, 0)], &pieces),
            _ => {
                let plane = |part| {
                    let operands: Vec<_> = (0..x.len()).map(|i| shaped(i, part)).collect();
                    view(&node.op, &operands, &ty.shape.fixed()?)
                };
                Some((0..planes(ty.dtype)).map(plane).collect::<Option<Vec<_>>>()?.concat())
            }
        }
    }
}

/// How some arrays lie in registers: the real dtype of each, and its elements in each register.
pub type Layout = Vec<(DType, Vec<Range<usize>>)>;
