//! The ops that own regions. A region keeps its sparse values, and is lowered when it is compiled,
//! so that a carry may have another count of entries in each step.

use super::pattern::{Pattern, Stored};
use super::{Lowering, Step, Whole};
use crate::{Builder, Control, Entries, Graph, Node, Op, Result, Type, Value, Values};

impl Lowering<'_> {
    /// Builds all the results of a node that takes sparse arrays packed: a control op or a collective.
    pub(super) fn build_control(&mut self, node: &Node) -> Step<()> {
        let wholes = self.each(&node.operands, |pass, &x| pass.whole(x))?;
        let pack = |(&x, whole): (&Value, Whole)| match whole {
            Whole::Dense(dense) => dense,
            Whole::Stored(stored) => {
                let Type { storage, shape, .. } = self.source.ty(x);
                let parts: Values = stored.parts().collect();
                self.out.entries(Entries::Pack(*storage, shape.clone()), &parts)
            }
        };
        let operands: Values = node.operands.iter().zip(wholes).map(pack).collect();
        let results = self.out.apply_all(node.op.clone(), &operands);
        for (old, new) in node.results().zip(results) {
            self.wholes[old.index()] = Some(match self.source.ty(old) {
                ty if ty.storage.is_sparse() => Whole::Stored(self.unpack(new, ty)),
                _ => Whole::Dense(new),
            });
        }
        Ok(())
    }

    fn unpack(&mut self, packed: Value, ty: &Type) -> Stored {
        let count = self.out.fresh_name();
        let mut part = |op| self.out.entries(op, &[packed]);
        let indices = part(Entries::Indices(count.clone()));
        let indptr = ty.storage.is_compressed().then(|| part(Entries::Indptr));
        Pattern::new(ty, indices, indptr).with(part(Entries::Values(count)))
    }
}

/// The same function without calls, custom rules and replays, so that samples pass through them.
pub(super) fn flatten(graph: &Graph) -> Result<Graph> {
    fn rule(b: &mut Builder, node: &Node, operands: &[Value]) -> Result<Values> {
        match &node.op {
            Op::Control(op) if let Control::Custom { body, .. } = &**op => {
                Ok(b.splice(body, operands, &mut rule)?.into())
            }
            Op::Replay(_) => Ok(operands[1..].into()),
            op => b.try_apply(op.clone(), operands),
        }
    }
    let mut b = Builder::default();
    let inputs = b.inputs_like(graph);
    let outputs = b.splice(graph, &inputs, &mut rule)?;
    Ok(b.finish(outputs))
}
