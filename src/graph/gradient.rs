//! The graph of a graph's gradient.

use std::collections::BTreeMap;

use jounce_ir::{Builder, Error, Op, Result, Sparse, Storage};

use super::var::Lifted;
use super::{Graph, Inner};
use crate::array::caller;
use crate::region::Derivative;

impl Graph {
    /// The graph of the gradient of the sum of `output`. It has the same inputs, and for each
    /// input `w` in `wrt` an output `w_grad`.
    #[track_caller]
    pub fn gradient<'a>(
        &self,
        output: &str,
        wrt: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self> {
        let origin = caller("gradient");
        self.differentiate(output, wrt.into_iter().map(|name| (name, None)))
            .map_err(|error| error.at(origin))
    }

    /// Like [`Self::gradient`], with each gradient converted to a storage.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let graph = Graph::new([("y", var("w", dims![3], DType::F32).relu())])?;
    /// let derived = graph.gradient_as("y", [("w", Storage::RowSparse)])?;
    /// let slopes = derived.run([("w", &array([-1.0f32, 2.0, -3.0]))])?;
    /// assert_eq!(slopes["w_grad"].indices().to_vec::<i64>()?, [1]);
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[track_caller]
    pub fn gradient_as<'a>(
        &self,
        output: &str,
        wrt: impl IntoIterator<Item = (&'a str, Storage)>,
    ) -> Result<Self> {
        let origin = caller("gradient_as");
        let wrt = wrt.into_iter().map(|(name, storage)| (name, Some(storage)));
        self.differentiate(output, wrt).map_err(|error| error.at(origin))
    }

    fn differentiate<'a>(
        &self,
        output: &str,
        wrt: impl IntoIterator<Item = (&'a str, Option<Storage>)>,
    ) -> Result<Self> {
        let Inner { ir, inputs, draws, constants, outputs, .. } = &*self.0;
        let (output, requests) = (outputs.position(output)?, self.requests(wrt)?);
        let wrt: Vec<_> = (0..ir.inputs().len()).map(|i| requests.contains_key(&i)).collect();
        self.require_float("output", &outputs[output], ir.outputs()[output])?;
        let derived = Derivative::Gradient { wrt: &wrt, output }.of(ir, &[])?;

        let mut builder = Builder::default();
        let parameters = builder.inputs_like(&derived);
        let mut slopes = builder.inline(&derived, &parameters)?.split_off(outputs.len());
        for (slope, storage) in slopes.iter_mut().zip(requests.into_values()) {
            if let Some(storage) = storage.filter(|&storage| storage != builder.ty(*slope).storage)
            {
                *slope = builder.apply(Op::Sparse(Sparse::Convert(storage)), &[*slope]);
            }
        }
        let names = inputs.flagged(&wrt).map(|name| format!("{name}_grad")).collect();
        let (ir, inputs, constants) = (builder.finish(slopes), inputs.to_vec(), constants.clone());
        Self::from_parts(
            Lifted { ir, inputs, draws: *draws, constants, device: self.0.device },
            names,
        )
    }

    /// Checks requests for gradients, and files each one's storage by the position of its input.
    pub(super) fn requests<'a>(
        &self,
        wrt: impl IntoIterator<Item = (&'a str, Option<Storage>)>,
    ) -> Result<BTreeMap<usize, Option<Storage>>> {
        let request = |(name, storage): (&str, Option<Storage>)| {
            let position = self.0.inputs.position(name)?;
            let input = self.0.ir.inputs()[position];
            self.require_float("input", name, input)?;
            let fits = storage.map_or(Ok(()), |storage| storage.check(&self.0.ir.ty(input).shape));
            fits.map_err(|cause| {
                Error::new("gradient", format!("for the input {name:?}, {cause}"))
            })?;
            Ok((position, storage))
        };
        wrt.into_iter().map(request).collect()
    }

    fn require_float(&self, role: &str, name: &str, value: jounce_ir::Value) -> Result<()> {
        let ty = self.0.ir.ty(value);
        if ty.dtype.is_differentiable() {
            return Ok(());
        }
        Err(Error::new("gradient", format!("the {role} {name:?} is {ty}, which has no gradient")))
    }
}
