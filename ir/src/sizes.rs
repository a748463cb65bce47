//! Finding the values of named dimensions, and putting them into a graph.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::dim::Atom;
use crate::{Builder, Constraint, Dim, Error, Graph, Op, Result, Shape, Type, Value, Values};

/// The most names that may be left to follow from each other, once each equation has been tried.
/// The work grows with their square.
const MAX_TIED_NAMES: usize = 1000;

/// What is known of the names in a graph's dimensions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sizes {
    /// Each value is a number, or an expression over names that have no value.
    values: BTreeMap<Arc<str>, Dim>,
}

/// Two dimensions that must be equal.
struct Equation<'a> {
    sides: [&'a Dim; 2],
    /// The input and axis whose declared and given lengths these are, unless it is a constraint.
    place: Option<(usize, usize)>,
}

impl Sizes {
    /// Works out as many names as follow from the shapes given for some inputs and from the
    /// graph's constraints. It is an error if no values can satisfy them.
    pub fn solve(graph: &Graph, given: &[Option<Shape>]) -> Result<Self> {
        let mut sizes = Self::default();
        let mut open = sizes.sweep(equations(graph, given)?, false)?;
        let sides = open.iter().flat_map(|equation| equation.sides);
        let tied: BTreeSet<_> = sides.flat_map(Dim::names).collect();
        let tied = tied.into_iter().filter(|&name| !sizes.values.contains_key(name)).count();
        if tied > MAX_TIED_NAMES {
            let cause =
                format!("{tied} sizes depend on each other, over the limit of {MAX_TIED_NAMES}");
            return Err(error(cause));
        }
        // Names are expressed by other names only as a last resort, so that an error can nearly
        // always quote numbers.
        let mut eliminate = false;
        while !open.is_empty() {
            let before = open.len();
            open = sizes.sweep(open, eliminate)?;
            if open.len() == before && std::mem::replace(&mut eliminate, true) {
                break;
            }
        }
        match sizes.values.iter().find(|(_, value)| value.as_int().is_some_and(|size| size < 0)) {
            Some((name, value)) => Err(error(format!("the dimension {name} would be {value}"))),
            None => Ok(sizes),
        }
    }

    /// The shape with what is known put in place of its names.
    pub fn apply(&self, shape: &Shape) -> Shape {
        shape.iter().map(|dim| self.dim(dim)).collect()
    }

    pub(crate) fn dim(&self, dim: &Dim) -> Dim {
        dim.substitute(&|name| self.values.get(name).cloned())
    }

    /// Tries each equation in turn, and returns those that have more to say.
    fn sweep<'a>(&mut self, open: Vec<Equation<'a>>, eliminate: bool) -> Result<Vec<Equation<'a>>> {
        let mut rest = Vec::new();
        for equation in open {
            if !self.settle(&equation, eliminate)? {
                rest.push(equation);
            }
        }
        Ok(rest)
    }

    /// Learns what the equation says, and returns whether that is all it has to say.
    fn settle(&mut self, equation: &Equation, eliminate: bool) -> Result<bool> {
        let [left, right] = equation.sides.map(|side| self.dim(side));
        let difference = &left - &right;
        difference.check_limit().map_err(error)?;
        if let Some(gap) = difference.as_int() {
            return if gap == 0 { Ok(true) } else { Err(self.conflict(equation)) };
        }
        if !eliminate && difference.names().len() > 1 {
            return Ok(false);
        }
        // The last name goes first, so that of two equal names the earlier one stays.
        for (name, scale, rest) in linear_names(&difference).rev() {
            let value = rest.floor_div(&Dim::int(scale.saturating_neg()));
            let exact = &(&value * &Dim::int(scale)) + &rest == Dim::int(0);
            match value.as_int() {
                Some(size) if !exact || size < 0 => return Err(self.conflict(equation)),
                None if !exact => continue,
                _ => {}
            }
            if eliminate {
                for known in self.values.values_mut() {
                    *known = known.substitute(&|other| (*other == *name).then(|| value.clone()));
                }
            }
            self.values.insert(name, value);
            return Ok(true);
        }
        Ok(false)
    }

    fn conflict(&self, equation: &Equation) -> Error {
        let [left, right] = equation.sides;
        let mut cause = match equation.place {
            Some((input, axis)) => {
                format!(
                    "axis {axis} of input {input} has length {right}, but is declared as {left}"
                )
            }
            None => format!("the dimensions {left} and {right} must be equal"),
        };
        let mut names = left.names();
        names.extend(right.names());
        let known: Vec<_> = names
            .into_iter()
            .filter_map(|name| Some(format!("{name} is {}", self.values.get(name)?)))
            .collect();
        if !known.is_empty() {
            cause += &format!(", and {}", known.join(" while "));
        } else if left.as_int().is_none() || right.as_int().is_none() {
            cause += ", and no size makes them agree";
        }
        error(cause)
    }

    /// The number that a dimension stands for.
    fn number(&self, dim: &Dim) -> Result<Dim> {
        let value = self.dim(dim);
        if value.as_int().is_some() {
            return Ok(value);
        }
        let is_open = |name: &&str| self.dim(&Dim::named(name)).as_int().is_none();
        let name = dim.names().into_iter().find(is_open).unwrap_or("?");
        Err(error(format!("the dimension {name} does not follow from the shapes given")))
    }
}

fn error(cause: String) -> Error {
    Error::new("infer", cause)
}

fn equations<'a>(graph: &'a Graph, given: &'a [Option<Shape>]) -> Result<Vec<Equation<'a>>> {
    let count = graph.inputs().len();
    if given.len() != count {
        return Err(error(format!("the graph has {count} inputs, but got {}", given.len())));
    }
    let mut equations = Vec::new();
    for (input, (&value, shape)) in graph.inputs().iter().zip(given).enumerate() {
        let (declared, Some(shape)) = (&graph.ty(value).shape, shape) else { continue };
        if declared.rank() != shape.rank() {
            let cause =
                format!("input {input} has the shape {shape}, but is declared as {declared}");
            return Err(error(cause));
        }
        for (axis, sides) in declared.iter().zip(shape.iter()).enumerate() {
            equations.push(Equation { sides: sides.into(), place: Some((input, axis)) });
        }
    }
    let constraints = graph.constraints().iter();
    equations.extend(constraints.map(|Constraint(a, b)| Equation { sides: [a, b], place: None }));
    Ok(equations)
}

/// Each way to write `dim` as `name * scale + rest`, where `rest` does not have the name.
fn linear_names(dim: &Dim) -> impl DoubleEndedIterator<Item = (Arc<str>, i64, Dim)> {
    dim.terms().into_iter().filter_map(move |(atoms, scale)| {
        let [Atom::Name(name)] = &atoms[..] else { return None };
        let rest = dim - &(&Dim::named(name) * &Dim::int(scale));
        let alone = !rest.names().contains(&**name);
        alone.then(|| (name.clone(), scale, rest))
    })
}

impl Graph {
    /// This graph with a number in place of every dimension, in its regions too.
    ///
    /// It is an error if a name has no value, or an op cannot take the sizes that result.
    pub fn specialize(&self, sizes: &Sizes) -> Result<Self> {
        Specializer { sizes, regions: FxHashMap::default() }.graph(self)
    }

    /// This graph with each dimension replaced and each call inlined, in its regions too.
    pub fn with_dims(&self, replace: &impl Fn(&Dim) -> Dim) -> Result<Self> {
        self.replace_dims(replace, &mut FxHashMap::default())
    }

    /// `done` has the regions met so far, so that those which were shared stay shared.
    fn replace_dims(
        &self,
        replace: &impl Fn(&Dim) -> Dim,
        done: &mut FxHashMap<*const Self, Arc<Self>>,
    ) -> Result<Self> {
        let flat = self.inlined()?;
        let mut builder = Builder::default();
        let mut map = vec![Value(u32::MAX); flat.value_count()];
        for &input in flat.inputs() {
            let ty = flat.ty(input);
            map[input.index()] =
                builder.input(Type { shape: ty.shape.iter().map(replace).collect(), ..*ty });
        }
        for Constraint(a, b) in flat.constraints() {
            builder.constrain(Constraint(replace(a), replace(b)));
        }
        for node in flat.live_nodes() {
            builder.origin = node.origin;
            let op = node.op.map_dims(replace).try_map_regions(|region| -> Result<_> {
                let key = Arc::as_ptr(region);
                if !done.contains_key(&key) {
                    let replaced = Arc::new(region.replace_dims(replace, done)?);
                    done.insert(key, replaced);
                }
                Ok(done[&key].clone())
            })?;
            let operands: Values = node.operands.iter().map(|old| map[old.index()]).collect();
            for (old, new) in node.results().zip(builder.reapply(op, &operands, &flat, node)?) {
                map[old.index()] = new;
            }
        }
        Ok(builder.finish(flat.outputs().iter().map(|old| map[old.index()])))
    }
}

struct Specializer<'a> {
    sizes: &'a Sizes,
    /// The regions met so far, so that those which were shared stay shared.
    regions: FxHashMap<*const Graph, Arc<Graph>>,
}

impl Specializer<'_> {
    fn graph(&mut self, graph: &Graph) -> Result<Graph> {
        let mut builder = Builder::default();
        let mut map = vec![Value(u32::MAX); graph.value_count()];
        for &input in graph.inputs() {
            let Type { dtype, shape, storage } = graph.ty(input);
            let shape: Shape = shape.iter().map(|d| self.sizes.number(d)).collect::<Result<_>>()?;
            shape.check_limits().map_err(error)?;
            map[input.index()] = builder.input(Type { dtype: *dtype, shape, storage: *storage });
        }
        for node in graph.live_nodes() {
            builder.origin = node.origin;
            let op = self.op(&node.op).map_err(|error| error.at(node.origin))?;
            let operands: Values = node.operands.iter().map(|old| map[old.index()]).collect();
            for (old, new) in node.results().zip(builder.reapply(op, &operands, graph, node)?) {
                map[old.index()] = new;
            }
        }
        Ok(builder.finish(graph.outputs().iter().map(|old| map[old.index()])))
    }

    fn op(&mut self, op: &Op) -> Result<Op> {
        op.dims().iter().try_for_each(|dim| self.sizes.number(dim).map(drop))?;
        op.map_dims(&|dim| self.sizes.dim(dim)).try_map_regions(|region| {
            let key = Arc::as_ptr(region);
            if !self.regions.contains_key(&key) {
                let specialized = Arc::new(self.graph(region)?);
                self.regions.insert(key, specialized);
            }
            Ok(self.regions[&key].clone())
        })
    }
}
