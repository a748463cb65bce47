//! A program's inputs and outputs as dense parts, and the sizes that the inputs define.

use jounce_ir::{Dim, Error, Graph, Result, Storage, Type, Value};
use rustc_hash::FxHashMap;

use crate::{Buffer, Buffers};

/// The place of each name in a run's table of sizes.
#[derive(Default)]
pub struct Names(FxHashMap<Dim, usize>);

impl Names {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Gives a place to a dimension that is just a name.
    pub fn define(&mut self, dim: &Dim) -> Result<usize> {
        if !is_name(dim) {
            return Err(unknown(dim));
        }
        let next = self.len();
        Ok(*self.0.entry(dim.clone()).or_insert(next))
    }

    pub fn find(&self, name: &str) -> Result<usize> {
        let dim = Dim::named(name);
        self.0.get(&dim).copied().ok_or_else(|| unknown(&dim))
    }
}

pub fn is_name(dim: &Dim) -> bool {
    dim.names().first().is_some_and(|name| Dim::named(name) == *dim)
}

fn unknown(dim: &Dim) -> Error {
    Error::new("compile", format!("the size {dim} is not known"))
}

/// What a program takes and gives.
pub struct Ports {
    inputs: Vec<Type>,
    /// The length of each part of each input.
    lengths: Vec<Length>,
    outputs: Vec<Storage>,
}

enum Length {
    Bytes(usize),
    /// Rows of so many bytes, whose count has this place in the table of sizes.
    Rows {
        bytes: usize,
        size: usize,
    },
}

impl Ports {
    /// `graph` is `source` lowered. The first axes of its inputs define their names.
    pub fn new(source: &Graph, graph: &Graph, names: &mut Names) -> Result<Self> {
        let length = |&input: &Value| {
            let ty = graph.ty(input);
            let times = |bytes: usize, dim: &Dim| Some(bytes * dim.fixed()?);
            let bytes = |skipped| ty.shape.iter().skip(skipped).try_fold(ty.dtype.size(), times);
            match (bytes(0), bytes(1)) {
                (Some(bytes), _) | (_, Some(bytes @ 0)) => Ok(Length::Bytes(bytes)),
                (_, Some(bytes)) => Ok(Length::Rows { bytes, size: names.define(&ty.shape[0])? }),
                _ => Err(Error::new("compile", format!("the sizes of {ty} are not all known"))),
            }
        };
        Ok(Self {
            inputs: source.inputs().iter().map(|&input| source.ty(input).clone()).collect(),
            lengths: graph.inputs().iter().map(length).collect::<Result<_>>()?,
            outputs: source.outputs().iter().map(|&output| source.ty(output).storage).collect(),
        })
    }

    /// Checks the inputs, notes the sizes that they define, and hands each of their parts to `take`.
    pub fn open<'a>(
        &self,
        inputs: impl Iterator<Item = &'a Buffer> + Clone,
        sizes: &mut [Option<usize>],
        mut take: impl FnMut(&Buffer) -> Result<()>,
    ) -> Result<()> {
        let (given, expected) = (inputs.clone().count(), self.inputs.len());
        if given != expected {
            return Err(Error::new("run", format!("expected {expected} inputs, not {given}")));
        }
        let mut lengths = self.lengths.iter();
        for (i, (input, ty)) in inputs.zip(&self.inputs).enumerate() {
            let parts = match input.parts() {
                [] => std::slice::from_ref(input),
                parts => parts,
            };
            let fits = |(part, length): (&Buffer, &Length)| match *length {
                Length::Bytes(bytes) => part.len() == bytes,
                Length::Rows { bytes, size } => {
                    sizes[size].get_or_insert(part.len() / bytes).checked_mul(bytes)
                        == Some(part.len())
                }
            };
            if parts.len() != ty.storage.part_count() || !parts.iter().zip(&mut lengths).all(fits) {
                let given: Vec<_> = parts.iter().map(Buffer::len).collect();
                let cause = format!("input {i} is {ty}, which cannot have {given:?} bytes");
                return Err(Error::new("run", cause));
            }
            parts.iter().try_for_each(&mut take)?;
        }
        Ok(())
    }

    /// The outputs that have these parts.
    pub fn close(&self, mut parts: impl Iterator<Item = Buffer>) -> Result<Buffers> {
        let output = |&storage: &Storage| match storage {
            Storage::Dense => Ok(parts.next().expect("each output has a part")),
            _ => Buffer::from_parts(parts.by_ref().take(storage.part_count()).collect()),
        };
        self.outputs.iter().map(output).collect()
    }
}

/// For each of some values of `source`, its place among their parts if it is dense.
pub fn dense_places(source: &Graph, values: &[Value]) -> impl Iterator<Item = Option<usize>> {
    values.iter().map(|&value| source.ty(value).storage).scan(0, |next, storage| {
        *next += storage.part_count();
        Some((!storage.is_sparse()).then_some(*next - 1))
    })
}
