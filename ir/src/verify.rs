//! The verifier.

use crate::{Error, Graph, Node, NodeId, Result, infer};

/// Checks, in a graph and its regions, that:
///
/// - each value is defined once, and before it is used;
/// - the shapes of the inputs are within the limits, and suit their storages;
/// - each node's results have the types that inference gives them;
/// - the graph has every constraint that its nodes need.
pub fn verify(graph: &Graph) -> Result<()> {
    check(graph).map_err(|cause| Error::new("verify", cause))
}

fn check(graph: &Graph) -> Result<(), String> {
    let mut defined = vec![false; graph.value_count()];
    for (i, input) in graph.inputs().iter().enumerate() {
        let Some((ty, None)) = graph.values.get(input.index()) else {
            return Err(format!("input {i} is not a parameter"));
        };
        ty.check().map_err(|cause| format!("input {i}: {cause}"))?;
        if std::mem::replace(&mut defined[input.index()], true) {
            return Err(format!("input {i} is listed twice"));
        }
    }
    for (i, node) in graph.nodes().iter().enumerate() {
        check_node(graph, NodeId(i as u32), node, &mut defined)
            .map_err(|cause| format!("node {i} ({}): {cause}", node.op.name()))?;
    }
    match graph.outputs().iter().position(|output| defined.get(output.index()) != Some(&true)) {
        Some(i) => Err(format!("output {i} is not defined")),
        None => Ok(()),
    }
}

fn check_node(graph: &Graph, id: NodeId, node: &Node, defined: &mut [bool]) -> Result<(), String> {
    if let Some(i) = node.operands.iter().position(|v| defined.get(v.index()) != Some(&true)) {
        return Err(format!("operand {i} is not defined before it"));
    }
    node.op.regions().try_for_each(|region| check(region))?;
    let operands: Vec<_> = node.operands.iter().map(|&operand| graph.ty(operand)).collect();
    let mut open = Vec::new();
    let types = infer(&node.op, &operands, &mut open).map_err(|error| error.cause)?;
    let stored = graph.values.get(node.results.start as usize..node.results.end as usize);
    if !stored.unwrap_or_default().iter().cloned().eq(types.iter().map(|t| (t.clone(), Some(id)))) {
        return Err(format!("its results should be {types:?}"));
    }
    node.results().for_each(|result| defined[result.index()] = true);
    match open.iter().find(|needed| graph.constraints().binary_search(needed).is_err()) {
        Some(needed) => Err(format!("the constraint {needed} is missing")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use crate::{DType, Graph, Value, verify};

    #[test]
    fn each_kind_of_damage_is_found() {
        let text = "x = input f32[n]\n y = input f32[3]\n s = add x y\n t = neg s\n return t";
        let sound: Graph = text.parse().unwrap();
        let cause = |damage: fn(&mut Graph)| {
            let mut graph = sound.clone();
            damage(&mut graph);
            verify(&graph).unwrap_err().cause
        };
        assert_eq!(verify(&sound), Ok(()));
        assert_eq!(cause(|g| g.inputs[1] = Value(0)), "input 1 is listed twice");
        assert_eq!(cause(|g| g.outputs[0] = Value(9)), "output 0 is not defined");
        assert_eq!(
            cause(|g| g.constraints.clear()),
            "node 0 (add): the constraint n = 3 is missing"
        );
        assert_eq!(
            cause(|g| g.nodes.reverse()),
            "node 0 (neg): operand 0 is not defined before it"
        );
        assert_eq!(
            cause(|g| g.values[3].0.dtype = DType::I32),
            "node 1 (neg): its results should be [f32[n]]"
        );
    }
}
