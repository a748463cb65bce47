//! What a graph compiles to, as data.

use jounce_ir::Result;
use jounce_kernels::Outline;

use super::Graph;
use crate::array::caller;

impl Graph {
    /// The fused kernels and routines that the CPU runs for inputs of these shapes, with the flow
    /// of data between them. It generates no code.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let graph = Graph::new([("y", (var("x", dims!["n"], DType::F32) * 2.0).tanh())])?;
    /// let outline = graph.outline([("x", [1000])])?;
    /// assert_eq!(outline.steps[0].ops, "mul, tanh");
    /// assert_eq!(outline.steps[0].reads, [jounce::Producer::Input(0)]);
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[track_caller]
    pub fn outline<'a, S: AsRef<[usize]>>(
        &self,
        shapes: impl IntoIterator<Item = (&'a str, S)>,
    ) -> Result<Outline> {
        let origin = caller("outline");
        let ir = self.solve_named(shapes).and_then(|sizes| self.0.ir.specialize(&sizes));
        ir.and_then(|ir| jounce_kernels::outline(&ir, self.inputs().len()))
            .map_err(|error| error.at(origin))
    }
}
