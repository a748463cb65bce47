//! `jounce show`: a graph's inputs, outputs and fused kernels, as text or as a picture.

mod dot;
mod svg;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use jounce::{Dim, Graph, Outline, Producer, Shapes, Storage, io};

use crate::arguments::ShapeArgs;
use crate::stored::{self, Stored};
use crate::terminal::printable;
use crate::{Result, print};

/// The most characters that are shown of a name, and of a formula for a size.
const MAX_NAME: usize = 200;
const MAX_FORMULA: usize = 32;

#[derive(Args)]
pub struct Show {
    /// The graph
    #[arg(value_name = "NAME.json")]
    graph: PathBuf,
    /// What to write [default: that of the output's extension, or else text]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    shapes: ShapeArgs,
    /// Where to write, in place of the standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Dot,
    Svg,
}

impl Show {
    pub fn execute(self) -> Result {
        let stored = Stored::read(&self.graph)?;
        let view = View::new(&stored, &self.shapes)?;
        let implied = || Format::from_str(self.output.as_ref()?.extension()?.to_str()?, true).ok();
        let text = match self.format.or_else(implied).unwrap_or(Format::Text) {
            Format::Text => view.text(),
            Format::Dot => dot::draw(&view.picture()),
            Format::Svg => svg::draw(&view.picture()),
        };
        let Some(output) = &self.output else { return print(&text) };
        stored::refuse_to_overwrite(output, &stored.files())?;
        Ok(io::write(output, text)?)
    }
}

/// All that is shown. Its text is printable.
struct View {
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    outline: Outline,
    /// The sizes that were taken for names, in words, unless there were none.
    assumed: Option<String>,
}

/// An input or an output.
struct Port {
    name: String,
    ty: String,
    is_weight: bool,
}

impl View {
    fn new(Stored { graph, weights, .. }: &Stored, shapes: &ShapeArgs) -> Result<Self> {
        let given = shapes.known(weights)?;
        let known = graph.infer(given.clone())?;
        let (sizes, mut outline) = outline_at_some_sizes(graph, &known)?;
        for step in &mut outline.steps {
            (step.ops, step.sizes) = (printable(&step.ops), printable(&step.sizes));
        }
        let sized = graph.infer(sized_inputs(graph, &known, &sizes)?)?;
        let port = |name: &String, is_weight| -> Result<_> {
            let dims = known.dims(name)?.iter().zip(sized.dims(name)?.iter());
            let dims: Vec<_> = dims.map(|(dim, size)| describe(dim, size)).collect();
            let mut ty = format!("{}[{}]", known.dtype(name)?, dims.join(", "));
            if known.storage(name)? != Storage::Dense {
                ty += &format!(" {}", known.storage(name)?);
            }
            Ok(Port { name: shortened(name), ty, is_weight })
        };
        let inputs = graph.inputs().iter().map(|name| port(name, weights.contains_key(name)));
        let assumed = sizes.iter().map(|(name, size)| format!("{} = {size}", shortened(name)));
        let assumed: Vec<_> = assumed.collect();
        Ok(Self {
            inputs: inputs.collect::<Result<_>>()?,
            outputs: graph.outputs().iter().map(|name| port(name, false)).collect::<Result<_>>()?,
            outline,
            assumed: (!assumed.is_empty()).then(|| format!("assuming {}", assumed.join(", "))),
        })
    }

    fn sources(&self, producers: &[Producer]) -> String {
        let name = |producer: &Producer| match *producer {
            Producer::Input(i) => self.inputs[i].name.clone(),
            Producer::Step(i) => format!("%{i}"),
        };
        let names: Vec<_> = producers.iter().map(name).collect();
        if names.is_empty() { String::new() } else { format!("<- {}", names.join(", ")) }
    }

    fn text(&self) -> String {
        let inputs = |are_weights: bool| {
            let ports = self.inputs.iter().filter(|port| port.is_weight == are_weights);
            ports.map(|port| vec![port.name.clone(), port.ty.clone()]).collect()
        };
        let steps = self.outline.steps.iter().enumerate().map(|(i, step)| {
            let ops =
                if step.is_kernel { format!("kernel({})", step.ops) } else { step.ops.clone() };
            let work = [ops, step.sizes.clone(), self.sources(&step.reads)];
            let work: Vec<_> = work.into_iter().filter(|part| !part.is_empty()).collect();
            vec![format!("%{i}"), work.join("  ")]
        });
        let outputs = self.outputs.iter().zip(&self.outline.outputs);
        let outputs =
            outputs.map(|(y, from)| vec![y.name.clone(), y.ty.clone(), self.sources(from)]);
        let title = match &self.assumed {
            Some(assumed) => format!("steps, {assumed} (--shape gives others)"),
            None => "steps".into(),
        };
        let tables = [
            table("inputs", inputs(false)),
            table("weights", inputs(true)),
            table(&title, steps.collect()),
            table("outputs", outputs.collect()),
        ];
        tables.concat()
    }

    /// An input comes just before its first reader, and an output just after its last writer. A
    /// weight is written inside the steps that read it, as a box for each would hide the flow.
    fn picture(&self) -> Picture {
        let steps = self.outline.steps.iter().enumerate().map(|(i, step)| {
            let kind = if step.is_kernel { Kind::Kernel } else { Kind::Routine };
            (Some(Producer::Step(i)), kind, [&step.ops, &step.sizes], &step.reads)
        });
        let outputs = self.outputs.iter().zip(&self.outline.outputs);
        let outputs = outputs.map(|(y, from)| (None, Kind::Output, [&y.name, &y.ty], from));
        let mut items: Vec<_> = steps.chain(outputs).collect();
        items.sort_by_key(|(own, _, _, reads)| own.or(reads.last().copied()));

        let mut picture = Picture { caption: self.assumed.clone(), ..Picture::default() };
        let mut places = BTreeMap::new();
        for (own, kind, lines, reads) in items {
            let (mut lines, mut sources) = (lines.map(String::clone).to_vec(), Vec::new());
            for &read in reads {
                match read {
                    Producer::Input(i) if self.inputs[i].is_weight => {
                        lines.push(self.inputs[i].name.clone());
                    }
                    Producer::Input(i) => sources.push(
                        *places.entry(read).or_insert_with(|| picture.add_input(&self.inputs[i])),
                    ),
                    Producer::Step(_) => sources.push(places[&read]),
                }
            }
            let place = picture.boxes.len();
            picture.boxes.push((kind, lines));
            picture.arrows.extend(sources.into_iter().map(|source| (source, place)));
            places.extend(own.map(|own| (own, place)));
        }
        for (i, input) in self.inputs.iter().enumerate() {
            if !input.is_weight && !places.contains_key(&Producer::Input(i)) {
                picture.add_input(input);
            }
        }
        picture
    }
}

/// Boxes of text, whose first line is a title, and arrows from earlier boxes to later ones.
#[derive(Default)]
struct Picture {
    boxes: Vec<(Kind, Vec<String>)>,
    arrows: Vec<(usize, usize)>,
    caption: Option<String>,
}

impl Picture {
    fn add_input(&mut self, input: &Port) -> usize {
        self.boxes.push((Kind::Input, vec![input.name.clone(), input.ty.clone()]));
        self.boxes.len() - 1
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Input,
    Kernel,
    Routine,
    Output,
}

impl Kind {
    /// Its fill and its border.
    fn colours(self) -> [&'static str; 2] {
        match self {
            Self::Input => ["#e3f4e1", "#4c9a52"],
            Self::Kernel => ["#e4eefb", "#4a7fc1"],
            Self::Routine => ["#fdf0d9", "#cf9435"],
            Self::Output => ["#f3e5f6", "#9a5aa8"],
        }
    }
}

type Sizes = BTreeMap<String, usize>;

/// Outlines a graph at the first sizes for its names that it accepts. Those of first axes are
/// usually batches. The others share a size, which the weights may fix, as they do an image's.
fn outline_at_some_sizes(graph: &Graph, known: &Shapes) -> Result<(Sizes, Outline)> {
    const BATCH: usize = 8;
    let (mut batches, mut others) = (BTreeSet::new(), BTreeSet::new());
    for input in graph.inputs() {
        for (axis, dim) in known.dims(input)?.iter().enumerate() {
            if axis == 0 { &mut batches } else { &mut others }.extend(dim.names());
        }
    }
    let attempt = |size: usize| -> Result<_> {
        let sizes = batches.iter().map(|&name| (name, BATCH));
        let sizes = sizes.chain(others.iter().map(|&name| (name, size)));
        let sizes: Sizes = sizes.map(|(name, size)| (name.to_owned(), size)).collect();
        let outline = graph.outline(sized_inputs(graph, known, &sizes)?)?;
        Ok((sizes, outline))
    };
    let mut sizes = [224].into_iter().chain(1..=1024).filter(|_| !others.is_empty());
    attempt(32).or_else(|failure| match failure {
        crate::Failure::Message(cause) if !(batches.is_empty() && others.is_empty()) => {
            let hint = || format!("{cause}; give the inputs' shapes with --shape NAME=3,5").into();
            sizes.find_map(|size| attempt(size).ok()).ok_or_else(hint)
        }
        failure => Err(failure),
    })
}

fn sized_inputs<'g>(
    graph: &'g Graph,
    known: &Shapes,
    sizes: &Sizes,
) -> Result<Vec<(&'g str, Vec<usize>)>> {
    let size = |dim: &Dim| dim.substitute(&|name| Some(Dim::from(*sizes.get(name)?))).fixed();
    let input = |name: &'g String| -> Result<_> {
        let shape: Option<_> = known.dims(name)?.iter().map(size).collect();
        Ok((name.as_str(), shape.ok_or_else(|| format!("{name:?} has a negative size"))?))
    };
    graph.inputs().iter().map(input).collect()
}

/// A dimension, or if its formula is long, the `size` that it has at the assumed ones.
fn describe(dim: &Dim, size: &Dim) -> String {
    let formula = dim.to_string();
    let is_name = dim.names().first().is_some_and(|name| Dim::named(name) == *dim);
    if is_name || formula.len() <= MAX_FORMULA { shortened(&formula) } else { format!("~{size}") }
}

/// A name as it is shown, which is once for each step that reads it.
fn shortened(name: &str) -> String {
    match name.char_indices().nth(MAX_NAME) {
        Some((end, _)) => printable(&name[..end]) + "…",
        None => printable(name),
    }
}

/// Rows in aligned columns under a title, or nothing if there are none.
fn table(title: &str, rows: Vec<Vec<String>>) -> String {
    let Some(first) = rows.first() else { return String::new() };
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    // The last column can be very wide, and needs no padding.
    let widths: Vec<_> = (0..first.len() - 1).filter_map(width).chain([0]).collect();
    let mut text = format!("{title}\n");
    for row in &rows {
        for (cell, width) in row.iter().zip(&widths) {
            text += &format!("  {cell}{}", " ".repeat(width.saturating_sub(cell.chars().count())));
        }
        text.truncate(text.trim_end().len());
        text.push('\n');
    }
    text
}
