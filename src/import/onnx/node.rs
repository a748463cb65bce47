//! What a translation sees of a node. Whatever it does not read is refused, so that no attribute
//! or input can be ignored by mistake.

use std::cell::Cell;

use super::scope::Scope;
use super::sizes::Value;
use super::{GIVE_SHAPES, budget, error, proto, tensor, unsupported};
use crate::import::arrays::is_constant;
use crate::{Array, DType, Dim, Graph, Result};

/// The most entries that are read from an input that decides a shape.
const MAX_LISTED: usize = 1 << 16;

pub struct Node<'a, 'm> {
    pub scope: &'a Scope<'a, 'm>,
    source: &'m proto::Node,
    /// Each with whether it has been read.
    inputs: Vec<(Option<Value>, Cell<bool>)>,
    attributes: Vec<(&'m str, &'m proto::Attribute, Cell<bool>)>,
}

impl<'a, 'm> Node<'a, 'm> {
    pub fn new(
        scope: &'a Scope<'a, 'm>,
        source: &'m proto::Node,
        inputs: Vec<Option<Value>>,
        attributes: Vec<(&'m str, &'m proto::Attribute)>,
    ) -> Self {
        let inputs = inputs.into_iter().map(|input| (input, Cell::new(false))).collect();
        let attributes = attributes.into_iter().map(|(n, a)| (n, a, Cell::new(false))).collect();
        Self { scope, source, inputs, attributes }
    }

    pub fn refuse_unread(&self) -> Result<()> {
        if let Some((name, ..)) = self.attributes.iter().find(|(.., is_read)| !is_read.get()) {
            return Err(unsupported(format!("the attribute {name}")));
        }
        match self.inputs.iter().position(|(input, is_read)| input.is_some() && !is_read.get()) {
            Some(i) => Err(unsupported(format!("input {i}"))),
            None => Ok(()),
        }
    }

    pub fn operator(&self) -> &str {
        &self.source.operator
    }

    pub fn opset(&self) -> i64 {
        self.scope.opset
    }

    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub fn output_count(&self) -> usize {
        self.source.outputs.len()
    }

    /// Whether the model uses output `i`.
    pub fn has_output(&self, i: usize) -> bool {
        self.source.outputs.get(i).is_some_and(|name| !name.is_empty())
    }

    pub fn optional_value(&self, i: usize) -> Option<&Value> {
        let (input, is_read) = self.inputs.get(i)?;
        is_read.set(true);
        input.as_ref()
    }

    pub fn value(&self, i: usize) -> Result<&Value> {
        self.optional_value(i).ok_or_else(|| error(format!("input {i} is missing")))
    }

    /// Input `i`. It carries no error, so its dtype and dimensions can be asked for.
    pub fn input(&self, i: usize) -> Result<&Array> {
        Ok(&self.value(i)?.array)
    }

    pub fn optional(&self, i: usize) -> Option<&Array> {
        self.optional_value(i).map(|value| &value.array)
    }

    /// The inputs from `first` on.
    pub fn inputs_from(&self, first: usize) -> Result<Vec<Array>> {
        (first..self.inputs.len()).map(|i| self.input(i).cloned()).collect()
    }

    /// The entries of an input that decides a shape, in numbers or names.
    pub fn sizes(&self, i: usize) -> Result<Vec<Dim>> {
        match self.value(i)?.entries() {
            Some(entries) => Ok(entries),
            None => Ok(self.known(i, DType::I64)?.to_vec()?.into_iter().map(Dim::int).collect()),
        }
    }

    /// The entries of an input that must be numbers at import.
    pub fn ints(&self, i: usize) -> Result<Vec<i64>> {
        let number = |dim: &Dim| dim.as_int().ok_or_else(|| self.needs_shapes(i));
        self.sizes(i)?.iter().map(number).collect()
    }

    /// Like [`Self::ints`], for floats.
    pub fn floats(&self, i: usize) -> Result<Vec<f64>> {
        let known = self.known(i, self.input(i)?.dtype())?;
        match known.as_slice::<f32>() {
            Ok(floats) => Ok(floats.iter().map(|&x| x.into()).collect()),
            Err(_) => known.astype(DType::F64).to_vec(),
        }
    }

    /// Reads an optional input with one of the methods above.
    pub fn given<T>(&self, i: usize, read: fn(&Self, usize) -> Result<T>) -> Result<Option<T>> {
        self.optional(i).map(|_| read(self, i)).transpose()
    }

    /// Integers that are an attribute before the opset `since`, and input `i` from then on.
    pub fn moved(&self, name: &str, since: i64, i: usize) -> Result<Option<Vec<i64>>> {
        if self.opset() < since { self.attribute(name) } else { self.given(i, Self::ints) }
    }

    /// The value of an input, which may depend on constants and weights alone.
    fn known(&self, i: usize, dtype: DType) -> Result<Array> {
        let array = self.input(i)?.astype(dtype);
        let size = array.try_size().map_err(|_| self.needs_shapes(i))?;
        ensure!(size <= MAX_LISTED, "input {i} has {size} entries, over the limit of {MAX_LISTED}");
        budget::add_bytes(size)?;
        if size == 0 {
            return Ok(Array::zeros(array.dims(), dtype));
        }
        if is_constant(&array) && crate::eval(&array).is_ok() {
            return Ok(array);
        }
        let varies = |_| unsupported(format!("input {i} varies in a loop or a branch"));
        let graph = Graph::new([("value", array)]).map_err(varies)?;
        budget::add_copy(graph.ir())?;
        let weights = &self.scope.importer.weights;
        let open: Vec<_> = graph.inputs().iter().filter(|&x| !weights.contains_key(x)).collect();
        supported!(
            open.is_empty(),
            "input {i} must be known at import: fix the value of {open:?} with --value or \
             Options::value"
        );
        budget::compute(graph.ir())?;
        let outputs = graph.run(graph.inputs().iter().map(|name| (name.as_str(), &weights[name])));
        Ok(outputs.map_err(|_| self.needs_shapes(i))?["value"].clone())
    }

    fn needs_shapes(&self, i: usize) -> crate::Error {
        unsupported(format!("input {i} depends on a named size: {GIVE_SHAPES}"))
    }

    pub fn attribute<T: FromAttribute<'m>>(&self, name: &str) -> Result<Option<T>> {
        let Some((_, attribute, is_read)) = self.attributes.iter().find(|a| a.0 == name) else {
            return Ok(None);
        };
        is_read.set(true);
        let wrong = || error(format!("the attribute {name} is not {}", T::DESCRIPTION));
        T::read(attribute).map(Some).ok_or_else(wrong)
    }

    pub fn required<T: FromAttribute<'m>>(&self, name: &str) -> Result<T> {
        self.attribute(name)?.ok_or_else(|| error(format!("the attribute {name} is missing")))
    }

    pub fn get<T: FromAttribute<'m>>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.attribute(name)?.unwrap_or(default))
    }

    /// A string attribute that is one of `choices`. The first is the default.
    pub fn choice(&self, name: &str, choices: &[&'static str]) -> Result<&'static str> {
        let value: &str = self.get(name, choices[0])?;
        let found = choices.iter().find(|&&choice| choice == value);
        found.copied().ok_or_else(|| unsupported(format!("{name} = {value}")))
    }

    /// The attribute `axis`, as an axis of input 0.
    pub fn axis(&self, default: i64) -> Result<usize> {
        axis(self.get("axis", default)?, self.input(0)?.ndim())
    }

    pub fn dtype(&self, name: &str) -> Result<Option<DType>> {
        self.attribute(name)?.map(tensor::dtype).transpose()
    }

    pub fn tensor(&self, name: &str) -> Result<Option<Array>> {
        self.attribute(name)?.map(|t| self.scope.importer.tensors.read(t)).transpose()
    }

    /// Accepts attributes that make no difference to the result.
    pub fn ignore(&self, names: &[&str]) {
        self.attributes.iter().filter(|a| names.contains(&a.0)).for_each(|a| a.2.set(true));
    }
}

/// An axis that may count from the end.
pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    ensure!((-rank..rank).contains(&axis), "axis {axis} is out of range for {rank} axes");
    Ok(axis.rem_euclid(rank) as usize)
}

/// The only item of a list.
pub fn only<T>(mut items: Vec<T>) -> Result<T> {
    ensure!(items.len() == 1, "an input has {} entries where one is needed", items.len());
    Ok(items.remove(0))
}

/// The dimensions of an array that must have `N` axes.
pub fn dims<const N: usize>(x: &Array) -> Result<&[Dim; N]> {
    let dims = x.try_dims()?;
    dims.as_array().ok_or_else(|| error(format!("the shape {dims} does not have {N} axes")))
}

/// A length that must be a number.
pub fn fixed(dim: &Dim) -> Result<usize> {
    dim.fixed().ok_or_else(|| unsupported(format!("the named size {dim}: {GIVE_SHAPES}")))
}

/// A type that an attribute can be read as.
pub trait FromAttribute<'m>: Sized {
    const DESCRIPTION: &'static str;

    fn read(attribute: &'m proto::Attribute) -> Option<Self>;
}

macro_rules! attribute_types {
    ($($Type:ty, $kind:literal, $description:literal, |$a:ident| $read:expr;)*) => {$(
        impl<'m> FromAttribute<'m> for $Type {
            const DESCRIPTION: &'static str = $description;

            fn read($a: &'m proto::Attribute) -> Option<Self> {
                if $a.kind == $kind { $read } else { None }
            }
        }
    )*};
}

attribute_types! {
    f64, 1, "a float", |a| Some(a.float.into());
    i64, 2, "an integer", |a| Some(a.int);
    bool, 2, "an integer", |a| Some(a.int != 0);
    usize, 2, "a count", |a| count(a.int);
    &'m str, 3, "a string", |a| str::from_utf8(&a.string).ok();
    &'m proto::Tensor, 4, "a tensor", |a| a.tensor.as_ref();
    &'m proto::Graph, 5, "a graph", |a| a.graph.as_ref();
    Vec<f64>, 6, "a list of floats", |a| Some(a.floats.iter().map(|&x| x.into()).collect());
    Vec<i64>, 7, "a list of integers", |a| Some(a.ints.clone());
    Vec<usize>, 7, "a list of counts", |a| a.ints.iter().map(|&int| count(int)).collect();
    Vec<&'m str>, 8, "a list of strings",
        |a| a.strings.iter().map(|s| str::from_utf8(s).ok()).collect();
}

/// Counts are small enough that sums and products of two cannot overflow.
fn count(int: i64) -> Option<usize> {
    i32::try_from(int).ok()?.try_into().ok()
}
