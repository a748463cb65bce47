//! A picture in Graphviz's language.

use super::Picture;

pub fn draw(picture: &Picture) -> String {
    let mut text = String::from("digraph {\n");
    text += "  node [shape=box, style=\"rounded,filled\", fontname=monospace, fontsize=11]\n";
    if let Some(caption) = &picture.caption {
        text += &format!("  label=\"{}\"\n", escape(caption));
    }
    for (i, (kind, lines)) in picture.boxes.iter().enumerate() {
        let [fill, border] = kind.colours();
        let label = lines.iter().map(|line| escape(line)).collect::<Vec<_>>().join("\\n");
        text += &format!("  n{i} [label=\"{label}\", fillcolor=\"{fill}\", color=\"{border}\"]\n");
    }
    text.extend(picture.arrows.iter().map(|(from, to)| format!("  n{from} -> n{to}\n")));
    text + "}\n"
}

/// In a quoted label of a plain box, Graphviz interprets only backslashes and entities.
fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
