//! Writing the text form.

use std::fmt::{self, Display, Formatter};

use super::literal;
use crate::attributes::Attributes;
use crate::{Graph, Node, Value};

/// One line per input (`x0`, `x1`, ...), node (`v0`, `v1`, ...) and constraint, then the outputs.
/// Constants are exact, and `FromStr` reads it all back.
impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_graph(f, self, "")
    }
}

fn write_graph(f: &mut Formatter<'_>, graph: &Graph, indent: &str) -> fmt::Result {
    let mut names = vec![String::new(); graph.value_count()];
    for (i, &input) in graph.inputs().iter().enumerate() {
        names[input.index()] = format!("x{i}");
        let ty = graph.ty(input);
        let storage =
            if ty.storage.is_sparse() { format!("{} ", ty.storage) } else { String::new() };
        writeln!(f, "{indent}x{i} = input {storage}{}{}", ty.dtype, list(&ty.shape))?;
    }
    for (i, result) in graph.nodes().iter().flat_map(Node::results).enumerate() {
        names[result.index()] = format!("v{i}");
    }
    let spaced = |values: &[Value]| -> String {
        values.iter().flat_map(|value| [" ", &names[value.index()]]).collect()
    };
    for node in graph.nodes() {
        let results = spaced(&node.results().collect::<Vec<_>>());
        let results = results.strip_prefix(' ').unwrap_or("_");
        write!(f, "{indent}{results} = {}{}", node.op.name(), spaced(&node.operands))?;
        write_attributes(f, Attributes::of(&node.op), indent)?;
        writeln!(f)?;
    }
    for constraint in graph.constraints() {
        writeln!(f, "{indent}require {constraint}")?;
    }
    writeln!(f, "{indent}return{}", spaced(graph.outputs()))
}

fn write_attributes(f: &mut Formatter<'_>, attributes: Attributes, indent: &str) -> fmt::Result {
    let Attributes {
        value,
        dtype,
        shape,
        order,
        axes,
        axis,
        batch,
        len,
        step,
        slides,
        reverse,
        storage,
        bound,
        cause,
        fixed,
        carries,
        of,
        ranks,
        root,
        packing,
        region,
        second,
    } = attributes;
    for region in [region, second].into_iter().flatten() {
        writeln!(f, " {{")?;
        write_graph(f, &region, &format!("{indent}  "))?;
        write!(f, "{indent}}}")?;
    }
    let parts = [
        value.map(|value| format!("{}:{}", literal::print(value), value.dtype())),
        shape.map(|shape| list(&shape)),
        order.map(|order| list(&order)),
        dtype.map(|dtype| format!("dtype={dtype}")),
        axes.map(|axes| format!("axes={}", list(&axes))),
        axis.map(|axis| format!("axis={axis}")),
        batch.map(|batch| format!("batch={batch}")),
        fixed.map(|fixed| format!("fixed={fixed}")),
        carries.map(|carries| format!("carries={carries}")),
        of.map(|exchange| format!("of={exchange}")),
        ranks.map(|ranks| format!("ranks={ranks}")),
        root.map(|root| format!("root={root}")),
        packing.map(|packing| format!("packing={packing}")),
        len.map(|len| format!("len={len}")),
        step.map(|step| format!("step={step}")),
        slides.map(|slides| {
            let each = slides.iter().map(|s| list(&[s.stride, s.dilation, s.padding]));
            format!("slides={}", list(&each.collect::<Vec<_>>()))
        }),
        reverse.map(|reverse| format!("reverse={reverse}")),
        storage.map(|storage| format!("storage={storage}")),
        bound.map(|bound| format!("bound={bound}")),
        cause.map(|cause| format!("cause={}", serde_json::Value::from(&*cause))),
    ];
    parts.iter().flatten().try_for_each(|part| write!(f, " {part}"))
}

fn list(items: &[impl ToString]) -> String {
    format!("[{}]", items.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
}
