//! A program that takes and gives arrays, and may overwrite some of them.

use std::sync::{Arc, OnceLock};

use jounce_ir::{Graph, Result, Type};
use jounce_kernels::{Buffer, Buffers, Device, Program};
use smallvec::SmallVec;

use crate::array::{Array, Source};
use crate::nans::{Watch, debugs_nans};
use crate::placement::Placement;
use crate::shared::Replicate;
use crate::tree::{self, Tree};
use crate::{eager, inspect};

/// A program, with the values of its last inputs.
#[derive(Clone)]
pub(crate) struct Compiled {
    program: Arc<Program>,
    /// What the program was compiled from, in which to look for the source of a NaN.
    pub(crate) graph: Arc<Graph>,
    watch: Watch,
    captures: Vec<Buffer>,
    outputs: Vec<(Type, Option<Device>)>,
}

impl Replicate for Compiled {
    fn replicate(&self) -> Self {
        let mut copy = self.clone();
        // Every result holds on to its shape.
        for (ty, _) in &mut copy.outputs {
            ty.shape = ty.shape.iter().cloned().collect();
        }
        copy
    }
}

impl Compiled {
    pub(crate) fn new(
        graph: &Arc<Graph>,
        captures: &[Array],
        placement: &Placement,
    ) -> Result<Self> {
        let output = |(i, &value)| (graph.ty(value).clone(), placement.result(i));
        Ok(Self {
            program: inspect::compile(graph, placement.device)?.into(),
            graph: graph.clone(),
            watch: Watch::ALL,
            captures: captures.iter().map(Array::buffer).collect::<Result<_>>()?,
            outputs: graph.outputs().iter().enumerate().map(output).collect(),
        })
    }

    /// The same program, of which only some NaNs are errors.
    pub(crate) fn watching(self, watch: Watch) -> Self {
        Self { watch, ..self }
    }

    #[inline]
    fn inputs<'a>(&'a self, arguments: &[&'a Array]) -> Result<SmallVec<[&'a Buffer; 8]>> {
        eager::compute(arguments.iter().copied())?;
        let mut inputs = SmallVec::new();
        for argument in arguments {
            inputs.push(argument.value()?);
        }
        self.captures.iter().for_each(|capture| inputs.push(capture));
        Ok(inputs)
    }

    #[inline]
    pub(crate) fn run(&self, arguments: &[&Array]) -> Result<impl Iterator<Item = Array>> {
        let inputs = self.inputs(arguments)?;
        let results = inspect::running(&self.program)?.run(&inputs)?;
        if debugs_nans() {
            self.watch.check(&self.graph, self.program.device(), inputs, &results)?;
        }
        Ok(self.arrays(0, results))
    }

    /// The outputs from `first` on, given their buffers.
    #[inline]
    fn arrays(&self, first: usize, buffers: Buffers) -> impl Iterator<Item = Array> {
        let outputs = self.outputs[first..].iter().zip(buffers);
        outputs.map(|((ty, device), data)| Array::computed(ty.clone(), data, *device))
    }

    /// Runs a program whose first inputs and outputs are the leaves of `state`, and returns its
    /// other outputs. After an error the state is as it was.
    pub(crate) fn update(&self, state: &mut impl Tree, arguments: &[&Array]) -> Result<Vec<Array>> {
        eager::compute(tree::leaves(state).into_iter().chain(arguments.iter().copied()))?;
        let inputs = self.inputs(arguments)?;
        let program = inspect::running(&self.program)?;
        let mut buffers = SmallVec::<[Buffer; 8]>::new();
        state.visit_mut(&mut |leaf| buffers.extend(take_value(leaf)));
        let results = match debugs_nans() {
            true => self.update_unless_nan(&mut buffers, &inputs),
            false => program.update(&mut buffers, &inputs),
        };

        let count = buffers.len();
        let mut values = buffers.into_iter().zip(&self.outputs);
        state.visit_mut(&mut |leaf| {
            let (value, &(_, device)) = values.next().expect("each leaf gave one");
            if results.is_ok() {
                put_value(leaf, value, device)
            } else {
                restore_value(leaf, value)
            }
        });
        Ok(self.arrays(count, results?).collect())
    }

    /// Updates a copy of the state, so that a NaN can be traced and leaves the state as it was.
    #[cold]
    fn update_unless_nan(&self, state: &mut [Buffer], inputs: &[&Buffer]) -> Result<Buffers> {
        let mut new = state.to_vec();
        let results = self.program.update(&mut new, inputs)?;
        let inputs = state.iter().chain(inputs.iter().copied());
        self.watch.check(&self.graph, self.program.device(), inputs, new.iter().chain(&results))?;
        state.swap_with_slice(&mut new);
        Ok(results)
    }
}

/// The buffer of a computed array. It is moved out if no other handle can see the node, which
/// lets the program overwrite it.
fn take_value(array: &mut Array) -> Option<Buffer> {
    match Arc::get_mut(&mut array.0) {
        Some(node) => node.value.take(),
        None => array.0.value.get().cloned(),
    }
}

/// Undoes [`take_value`].
#[cold]
fn restore_value(array: &mut Array, value: Buffer) {
    array.0.value.get_or_init(|| value);
}

/// Rebinds an array to a new value of its type, reusing the node if it is plain and unshared.
fn put_value(array: &mut Array, value: Buffer, device: Option<Device>) {
    match Arc::get_mut(&mut array.0) {
        Some(node) if matches!(node.source, Source::Data) => {
            (node.value, node.lineage.device) = (OnceLock::from(value), device);
        }
        _ => *array = Array::computed(array.0.ty.clone(), value, device),
    }
}

#[cfg(test)]
mod tests {
    use crate::prelude::*;

    #[test]
    fn results_on_two_threads_share_no_shape() {
        let hybridized = hybridize(|x: &Array| x.exp());
        let graph = Graph::new([("y", var("x", dims![3], DType::F32).exp())]).unwrap();
        let x = zeros([3]);
        let results = || [hybridized(&x), graph.run([("x", &x)]).unwrap()["y"].clone()];
        let address = |y: &Array| y.0.ty.shape.as_ptr();
        let (mine, again) = (results(), results());
        assert_eq!(mine.each_ref().map(address), again.each_ref().map(address));
        // Other tests' threads take seats too, so one of these might share this thread's.
        let theirs = [(); 3].map(|()| std::thread::scope(|s| s.spawn(results).join().unwrap()));
        for (i, y) in mine.iter().enumerate() {
            assert!(theirs.iter().any(|ys| address(&ys[i]) != address(y)));
        }
    }

    #[test]
    fn unshared_state_keeps_its_address() {
        let address = |array: &Array| array.value().unwrap().bytes().unwrap().as_ptr();
        let halve = hybridize_mut(|w: &mut Array, (): &()| *w *= 0.5);
        let mut w = Array::from_vec(vec![8.0f32; 1000], [1000]).to(&Device::CPU);
        let start = address(&w);
        for _ in 0..3 {
            halve(&mut w, &());
            assert_eq!(address(&w), start);
        }
        assert_eq!(w.to_vec::<f32>().unwrap(), [1.0; 1000]);
    }
}
