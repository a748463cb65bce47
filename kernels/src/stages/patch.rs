//! Scatters that write only their rows, into a table that nothing else can see.

use std::fmt;

use jounce_ir::{DType, Graph, Node, Op, Origin, Result, ScatterMode, Type, Value};

use super::ports::dense_places;
use super::varying::Recent;
use crate::Buffer;
use crate::dense::{Dense, Processor};
use crate::fusion::{Plan, Step};
use crate::layout::Layout;

/// A smaller table is copied in about the time that it takes to run more stages.
const MIN_BYTES: usize = 256 << 10;
/// The same goes for one that has fewer than so many elements for each that is written.
const MIN_RATIO: usize = 8;

/// Finds the outputs of `source` that are the inputs with their numbers, scattered into. Returns
/// each number with the scatters of `graph`, which is `source` lowered.
pub fn find(source: &Graph, graph: &Graph) -> Vec<(usize, Vec<Value>)> {
    let pairs = dense_places(source, source.inputs()).zip(dense_places(source, source.outputs()));
    let chain = |(number, (input, output)): (usize, (Option<usize>, Option<usize>))| {
        let (mut table, mut scatters) = (graph.outputs()[output?], Vec::new());
        while let Some(node) = graph.producer(table) {
            match node.op {
                Op::Reshape(_) => {}
                _ if is_worthwhile(graph, node) => scatters.push(table),
                _ => return None,
            }
            table = node.operands[0];
        }
        (table == graph.inputs()[input?] && !scatters.is_empty()).then_some((number, scatters))
    };
    pairs.enumerate().filter_map(chain).collect()
}

fn is_worthwhile(graph: &Graph, node: &Node) -> bool {
    let (Op::Scatter { .. }, &[table, _, updates]) = (&node.op, &node.operands[..]) else {
        return false;
    };
    let (dtype, elements) = (graph.ty(table).dtype, |x| graph.ty(x).shape.elements().fixed());
    // Half floats are summed in a wider table.
    let is_widened = dtype.is_half() && node.op.accumulates();
    !is_widened
        && match (elements(table), elements(updates)) {
            (None | Some(0), _) => false,
            (Some(_), None) => true,
            (Some(all), Some(some)) => all * dtype.size() >= MIN_BYTES && all / MIN_RATIO >= some,
        }
}

/// A scatter into a table of a fixed shape, with any number of indices.
pub struct Patch {
    processor: Processor,
    mode: ScatterMode,
    dtype: DType,
    /// The table's batches, their rows, and the elements of a row.
    sizes: [usize; 3],
    origin: Option<Origin>,
    codes: Recent<Dense>,
}

impl Patch {
    pub fn new(op: &Op, table: &Type, origin: Option<Origin>, processor: Processor) -> Self {
        let &Op::Scatter { batch, mode } = op else { unreachable!("a patch is a scatter") };
        let shape = table.shape.fixed().expect("a patched table has a fixed shape");
        let [batches, row] = [&shape[..batch], &shape[batch + 1..]].map(|s| s.iter().product());
        let sizes = [batches, shape[batch], row];
        Self { processor, mode, dtype: table.dtype, sizes, origin, codes: Recent::new() }
    }

    /// Returns an updated copy of the table. The indices are in range.
    pub fn copy(&self, operands: [&Buffer; 3]) -> Result<Buffer> {
        self.run(self.mode, false, operands)
    }

    /// Updates the table itself, which nothing outside the run can see, and returns it.
    pub fn overwrite(&self, operands: [&Buffer; 3]) -> Result<Buffer> {
        self.run(self.mode, true, operands)
    }

    /// Undoes [`Self::overwrite`], given the rows that the table had at the indices.
    pub fn restore(&self, operands: [&Buffer; 3]) -> Result<()> {
        self.run(ScatterMode::Set, true, operands).map(drop)
    }

    fn run(&self, mode: ScatterMode, in_place: bool, operands: [&Buffer; 3]) -> Result<Buffer> {
        let count = operands[1].len() / size_of::<i64>() / self.sizes[0];
        if count == 0 {
            return Ok(operands[0].clone());
        }
        let load = || self.processor.load(self.plan(mode, in_place, count), Vec::new());
        let code = self.codes.get(&[count, mode as usize, in_place.into()], load)?;
        Ok(code.run(&operands)?.remove(0))
    }

    fn plan(&self, mode: ScatterMode, in_place: bool, count: usize) -> Plan {
        let (dtype, [batches, _, row]) = (self.dtype, self.sizes);
        let operands = vec![
            (0, dtype, Layout::contiguous(&self.sizes)),
            (1, DType::I64, Layout::contiguous(&[batches, count])),
            (2, dtype, Layout::contiguous(&[batches, count, row])),
        ];
        let bytes = |i: usize| operands[i].2.elements() * operands[i].1.size();
        let (arrays, result) = ([0, 1, 2, 0].map(bytes).into(), if in_place { 0 } else { 3 });
        let op = Op::Scatter { batch: 1, mode };
        let steps = vec![Step::Routine { op, operands, result, origin: self.origin }];
        Plan { arrays, inputs: 3, steps, outputs: vec![result] }
    }
}

impl fmt::Display for Patch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {:?} in place", self.mode, self.dtype, self.sizes)
    }
}
