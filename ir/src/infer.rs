//! Shape and dtype inference: the typing rule of each primitive.

use std::fmt;

use smallvec::{SmallVec, smallvec};

use crate::sparse::storage_of;
use crate::{
    Axes, Binary, Compare, DType, Dim, Error, Kind, MAX_ELEMENTS, MAX_RANK, Op, Reduction, Result,
    Shape, Type,
};

/// Two dimensions that must turn out equal once their names have values.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Constraint(pub Dim, pub Dim);

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.0, self.1)
    }
}

/// Returns the types of an op's results, or says why it cannot take these operands.
///
/// Whatever depends on the values of names is pushed on `open`.
pub fn infer(op: &Op, types: &[&Type], open: &mut Vec<Constraint>) -> Result<SmallVec<[Type; 1]>> {
    let mut rules = Rules { open };
    let results = match op {
        Op::Call(region) => rules.call(region, types),
        Op::Control(control) => rules.control(control, types).and_then(|results| {
            // Passes know a node by its results.
            match results.is_empty() && op.communicates() {
                true => Err("has a collective in it, and so must have a result".into()),
                false => Ok(results),
            }
        }),
        _ => rules.result(op, types).map(|mut ty| {
            ty.storage = storage_of(op, types, &ty.shape);
            smallvec![ty]
        }),
    };
    results.map_err(|cause| Error::new(op.name(), cause))
}

macro_rules! require {
    ($holds:expr, $($cause:tt)*) => {
        if !$holds {
            return Err(format!($($cause)*));
        }
    };
}

// After the macro, which it uses.
mod collective;
mod control;
mod conv;
mod linalg;
mod sparse;

impl Shape {
    /// Says which limit of rank or size this shape breaks, if any.
    pub fn check_limits(&self) -> Result<(), String> {
        require!(self.rank() <= MAX_RANK, "{} axes are over the limit of {MAX_RANK}", self.rank());
        self.iter().try_for_each(Dim::check_limit)?;
        let mut elements = 1i64;
        for size in self.iter().filter_map(Dim::as_int) {
            require!(size >= 0, "the shape {self} has a negative size");
            elements = elements.saturating_mul(size.max(1));
        }
        require!(
            elements <= MAX_ELEMENTS as i64,
            "the shape {self} is over the limit of 2^48 elements"
        );
        Ok(())
    }
}

struct Rules<'a> {
    open: &'a mut Vec<Constraint>,
}

impl Rules<'_> {
    fn result(&mut self, op: &Op, types: &[&Type]) -> Result<Type, String> {
        let (dtype, shape) = match (op, types) {
            (Op::Const(value), []) => (value.dtype(), Shape::default()),
            (Op::Size(dim), []) => return dim.check_limit().map(|()| Type::scalar(DType::I64)),
            (Op::Iota(len), []) => (DType::I64, Shape::from_iter([len.clone()])),
            (Op::Unary(unary), [x]) => {
                let Type { dtype, shape, .. } = accepted(unary.accepts(x.dtype), Type::clone(x))?;
                return Ok(Type::new(unary.result(dtype), shape));
            }
            (Op::Binary(binary), [a, _]) => {
                return accepted(binary.accepts(a.dtype), self.alike(types)?);
            }
            (Op::Compare(compare), [a, _]) => {
                let orders = matches!(compare, Compare::Lt | Compare::Le);
                require!(
                    !orders || !a.dtype.is_complex(),
                    "complex numbers have no order; compare their real parts or their moduli"
                );
                return Ok(Type::new(DType::Bool, self.alike(types)?.shape));
            }
            (Op::Fma, [a, _, _]) => {
                return accepted(a.dtype.kind() == Kind::Float, self.alike(types)?);
            }
            (Op::Complex, [re, _]) => {
                let parts =
                    accepted(matches!(re.dtype, DType::F32 | DType::F64), self.alike(types)?)?;
                return Ok(Type::new(parts.dtype.complex(), parts.shape));
            }
            (Op::Select, [condition, a, b]) => {
                self.alike(&[&Type::new(DType::Bool, a.shape.clone()), condition])?;
                return self.alike(&[a, b]);
            }
            (Op::Cast(to), [x]) => return Ok(Type::new(*to, x.shape.clone())),
            (Op::Threefry(_), [key, _, _, _]) => {
                return accepted(key.dtype == DType::U32, self.alike(types)?);
            }
            (Op::Detach, [x]) => return Ok(Type::clone(x)),
            (Op::Broadcast { shape, axes }, [x]) => {
                shape.check_limits()?;
                has_axes(shape, *axes)?;
                let fits = self.same(&shape.without(*axes), &x.shape);
                require!(fits, "cannot repeat {} along the axes {axes:?} of {shape}", x.shape);
                (x.dtype, shape.clone())
            }
            (Op::Reshape(shape), [x]) => {
                shape.check_limits()?;
                let (have, need) = (x.shape.elements(), shape.elements());
                [&have, &need].into_iter().try_for_each(Dim::check_limit)?;
                require!(
                    self.equal(&have, &need),
                    "cannot reshape {} to {shape}: one has {have} elements and the other {need}",
                    x.shape
                );
                (x.dtype, shape.clone())
            }
            (Op::Permute(order), [x]) => {
                let complete = (0..x.rank()).all(|axis| order.contains(&axis));
                require!(
                    complete && order.len() == x.rank(),
                    "{order:?} does not name each axis of {} once",
                    x.shape
                );
                (x.dtype, order.iter().map(|&axis| x.shape[axis].clone()).collect())
            }
            (Op::Slice { axis, len, step } | Op::Pad { axis, len, step }, [x, start]) => {
                has_axis(&x.shape, *axis)?;
                require!(*step != 0, "the step is zero");
                require!(**start == Type::scalar(DType::I64), "the start is {start}, not i64[]");
                (x.dtype, x.shape.with_dim(*axis, len))
            }
            (Op::Concat(axis), [first, rest @ ..]) => {
                (first.dtype, self.concat(*axis, first, rest)?)
            }
            (Op::Reduce(reduction, axes), [x]) => {
                has_axes(&x.shape, *axes)?;
                let total = matches!(reduction, Reduction::Sum | Reduction::Prod);
                let empty = axes.iter().any(|axis| x.shape[axis].fixed() == Some(0));
                require!(
                    total || !empty || x.dtype == DType::Bool,
                    "there are no elements to choose from along the axes {axes:?} of {}",
                    x.shape
                );
                let ty = Type::new(x.dtype, x.shape.without(*axes));
                return accepted(reduction.combiner().accepts(x.dtype), ty);
            }
            (Op::Recurrence { axis, .. }, [a, _]) => {
                has_axis(&a.shape, *axis)?;
                return accepted(Binary::Mul.accepts(a.dtype), self.alike(types)?);
            }
            (Op::Matmul, [a, b]) => (a.dtype, self.matmul(a, b)?),
            (Op::Conv(op), [a, b]) => (a.dtype, self.conv(op, a, b)?),
            (Op::Gather { batch }, [x, indices]) => (x.dtype, self.gather(*batch, x, indices)?),
            (Op::Scatter { batch, mode }, [x, indices, updates]) => {
                let needed = Type::new(x.dtype, self.gather(*batch, x, indices)?);
                let fits = updates.dtype == x.dtype && self.same(&updates.shape, &needed.shape);
                require!(fits, "the updates are {updates}, but the indices pick {needed}");
                let adds = *mode == crate::ScatterMode::Add;
                return accepted(!adds || Binary::Add.accepts(x.dtype), Type::clone(x));
            }
            (Op::Sort, [x]) => return has_axis(&x.shape, 0).map(|()| Type::clone(x)),
            (Op::Argsort { len, .. }, [x]) => {
                has_axis(&x.shape, 0)?;
                let last = x.rank() - 1;
                let fits = self.equal(&len.minimum(&x.shape[last]), len);
                require!(
                    fits,
                    "cannot take {len} entries from an axis of length {}",
                    x.shape[last]
                );
                (DType::I64, x.shape.with_dim(last, len))
            }
            (Op::Search(_), [sorted, values]) => {
                has_axis(&sorted.shape, 0)?;
                let last = sorted.rank() - 1;
                let fits = (sorted.dtype, sorted.rank()) == (values.dtype, values.rank())
                    && self.same(&sorted.shape[..last], &values.shape[..last]);
                require!(fits, "cannot search the rows of {sorted} for those of {values}");
                (DType::I64, values.shape.clone())
            }
            (Op::Linalg(op), [a, rest @ ..]) => (a.dtype, self.linalg(*op, a, rest)?),
            (Op::Fourier(op, axis), [x]) => self.fourier(op, *axis, x)?,
            (Op::Collective(op), [x]) => (x.dtype, self.collective(*op, x)?),
            (Op::Replay(op), [x, y]) => {
                let result = Type::new(x.dtype, self.collective(*op, x)?);
                return self.alike(&[y, &result]);
            }
            (Op::Sparse(op), [x, rest @ ..]) => (x.dtype, self.sparse(op, x, rest)?),
            (Op::Entries(op), _) => return self.entries(op, types),
            _ => return Err(format!("cannot take {} operands", types.len())),
        };
        shape.check_limits()?;
        Ok(Type::new(dtype, shape))
    }

    fn arguments(&mut self, inputs: &[&Type], given: &[&Type]) -> Result<(), String> {
        let stored_alike = inputs.iter().map(|x| x.storage).eq(given.iter().map(|x| x.storage));
        require!(stored_alike, "expected {inputs:?}, but got {given:?}");
        inputs.iter().zip(given).try_for_each(|(a, b)| self.alike(&[a, b]).map(drop))
    }

    fn concat(&mut self, axis: usize, first: &Type, rest: &[&Type]) -> Result<Shape, String> {
        has_axis(&first.shape, axis)?;
        let others = first.shape.without(Axes::one(axis));
        let mut len = first.shape[axis].clone();
        for part in rest {
            let fits = (part.dtype, part.rank()) == (first.dtype, first.rank())
                && self.same(&part.shape.without(Axes::one(axis)), &others);
            require!(fits, "cannot join {first} and {part} along axis {axis}: the rest must agree");
            len = &len + &part.shape[axis];
        }
        Ok(first.shape.with_dim(axis, &len))
    }

    fn matmul(&mut self, a: &Type, b: &Type) -> Result<Shape, String> {
        let (lhs, rhs) = (&a.shape, &b.shape);
        require!(a.dtype == b.dtype && Binary::Mul.accepts(a.dtype), "cannot multiply {a} by {b}");
        let ([left @ .., _, cols], [right @ .., rows, n]) = (&lhs[..], &rhs[..]) else {
            return Err(format!("cannot multiply {lhs} by {rhs}: each needs two axes or more"));
        };
        require!(
            self.equal(cols, rows),
            "cannot multiply {lhs} by {rhs}: the left has {cols} columns but the right has \
             {rows} rows; transpose or reshape one so they agree"
        );
        require!(self.same(left, right), "cannot multiply {lhs} by {rhs}: the batch axes differ");
        Ok(lhs.with_dim(lhs.rank() - 1, n))
    }

    fn gather(&mut self, batch: usize, x: &Type, indices: &Type) -> Result<Shape, String> {
        require!(indices.dtype == DType::I64, "the indices are {}, not i64", indices.dtype);
        has_axis(&x.shape, batch)?;
        require!(
            batch <= indices.rank() && self.same(&x.shape[..batch], &indices.shape[..batch]),
            "the first {batch} axes of {} and of the indices {} differ",
            x.shape,
            indices.shape
        );
        Ok(indices.shape.iter().chain(&x.shape[batch + 1..]).cloned().collect())
    }

    /// The one type that all operands must have.
    fn alike(&mut self, types: &[&Type]) -> Result<Type, String> {
        let first = types[0];
        for other in &types[1..] {
            let fits = first == *other
                || first.dtype == other.dtype && self.same(&first.shape, &other.shape);
            require!(fits, "expected {first}, but got {other}");
        }
        Ok(first.clone())
    }

    fn same(&mut self, a: &[Dim], b: &[Dim]) -> bool {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.equal(a, b))
    }

    /// False only if the two can never be equal.
    fn equal(&mut self, a: &Dim, b: &Dim) -> bool {
        if a == b {
            return true;
        }
        let undecided = (a - b).as_int().is_none();
        if undecided {
            self.open.push(Constraint(a.clone(), b.clone()));
        }
        undecided
    }
}

fn accepted(defined: bool, ty: Type) -> Result<Type, String> {
    require!(defined, "is not defined for {}", ty.dtype);
    Ok(ty)
}

fn has_axis(shape: &Shape, axis: usize) -> Result<(), String> {
    require!(axis < shape.rank(), "axis {axis} is out of range for the shape {shape}");
    Ok(())
}

fn has_axes(shape: &Shape, axes: Axes) -> Result<(), String> {
    axes.iter().next_back().map_or(Ok(()), |last| has_axis(shape, last))
}
