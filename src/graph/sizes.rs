//! What a graph comes to for given input shapes, without running it: its types, steps and code.

use jounce_ir::{Result, Shape, Sizes, Type};
use jounce_kernels::{Outline, Target};

use super::{Graph, Inner, Shapes};
use crate::array::caller;

impl Graph {
    /// Works out the shapes and storages of the inputs and outputs from the shapes of some inputs.
    #[track_caller]
    pub fn infer<'a, S: AsRef<[usize]>>(
        &self,
        shapes: impl IntoIterator<Item = (&'a str, S)>,
    ) -> Result<Shapes> {
        let origin = caller("infer");
        let sizes = self.solve_named(shapes).map_err(|error| error.at(origin))?;
        let Inner { ir, inputs, outputs, .. } = &*self.0;
        let values = inputs.iter().zip(ir.inputs()).chain(outputs.iter().zip(ir.outputs()));
        let sized = |ty: &Type| Type { shape: sizes.apply(&ty.shape), ..*ty };
        Ok(Shapes::new(values.map(|(name, &v)| (name.clone(), sized(ir.ty(v))))))
    }

    /// The code of all the graph's kernels, for inputs of these shapes. It needs no device.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let graph = Graph::new([("y", var("x", dims!["n"], DType::F32).tanh())])?;
    /// assert!(graph.emit(jounce::Target::Wgsl, [("x", [1000])])?.contains("@compute"));
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[track_caller]
    pub fn emit<'a, S: AsRef<[usize]>>(
        &self,
        target: Target,
        shapes: impl IntoIterator<Item = (&'a str, S)>,
    ) -> Result<String> {
        let origin = caller("emit");
        let ir = self.sized(shapes);
        ir.and_then(|ir| jounce_kernels::emit(&ir, target)).map_err(|error| error.at(origin))
    }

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
        let ir = self.sized(shapes);
        ir.and_then(|ir| jounce_kernels::outline(&ir, self.inputs().len()))
            .map_err(|error| error.at(origin))
    }

    /// The graph for inputs of these shapes.
    fn sized<'a, S: AsRef<[usize]>>(
        &self,
        shapes: impl IntoIterator<Item = (&'a str, S)>,
    ) -> Result<jounce_ir::Graph> {
        self.0.ir.specialize(&self.solve_named(shapes)?)
    }

    fn solve_named<'a, S: AsRef<[usize]>>(
        &self,
        shapes: impl IntoIterator<Item = (&'a str, S)>,
    ) -> Result<Sizes> {
        let given = shapes.into_iter().map(|(name, sizes)| (name, Shape::of(sizes.as_ref())));
        self.solve(self.0.inputs.arrange(given)?)
    }

    pub(super) fn solve(&self, given: impl IntoIterator<Item = Option<Shape>>) -> Result<Sizes> {
        let mut given: Vec<_> = given.into_iter().collect();
        given.resize(self.0.ir.inputs().len(), None);
        Sizes::solve(&self.0.ir, &given).map_err(|mut error| {
            let numbered =
                self.inputs().iter().enumerate().map(|(i, name)| format!("{i} {name:?}"));
            error.cause += &format!("; the inputs are {}", numbered.collect::<Vec<_>>().join(", "));
            error
        })
    }
}
