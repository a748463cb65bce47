//! The primitives. The interpreter defines exactly what each computes.

use std::sync::Arc;

use crate::{
    Axes, Binary, Collective, Compare, Control, Conv, DType, Dim, Entries, Fourier, Graph, Kind,
    Linalg, Scalar, Shape, Sparse, Unary, named_enum,
};

/// A primitive operation. Elementwise operands have one shape and one dtype: broadcasts and casts
/// are explicit.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// `()`: a 0-d constant.
    Const(Scalar),
    /// `()`: the value of a dimension, as a 0-d `i64`.
    Size(Dim),
    /// `()`: the `i64` values `0..len`.
    Iota(Dim),

    /// `(x)`: an elementwise function.
    Unary(Unary),
    /// `(a, b)`: an elementwise function.
    Binary(Binary),
    /// `(a, b)`: an elementwise comparison, giving `bool`.
    Compare(Compare),
    /// `(a, b, c)`: `a * b + c` on floats, rounded once. Half floats round to `f32` first.
    Fma,
    /// `(re, im)`: the complex numbers with these parts, which are `f32` or `f64`.
    Complex,
    /// `(condition, a, b)`: `a` where the condition holds, else `b`.
    Select,
    /// `(x)`: the elements as another dtype; see [`Scalar::cast`].
    Cast(DType),
    /// `(x)`: the same value, with no derivative.
    Detach,
    /// `(key0, key1, x0, x1)`: one word of the block `x` after [`threefry`](crate::threefry), on
    /// `u32`. As a composite it would be a hundred nodes for each random draw to record.
    Threefry(crate::Word),

    /// `(x)`: repeats `x` along new axes. `x` has the shape `shape.without(axes)`.
    Broadcast {
        /// The result's shape.
        shape: Shape,
        /// The axes of the result that `x` lacks.
        axes: Axes,
    },
    /// `(x)`: the same elements in the same row-major order.
    Reshape(Shape),
    /// `(x)`: axis `i` of the result is axis `order[i]` of `x`.
    Permute(Arc<[usize]>),
    /// `(x, start)`: the entries `start + i * step` along an axis, for `i` in `0..len`.
    ///
    /// `start` is a 0-d `i64`. An entry outside `0..size` is a run-time error.
    Slice {
        /// The axis to cut.
        axis: usize,
        /// The length of that axis in the result.
        len: Dim,
        /// The distance between entries. It is not zero, and may be negative.
        step: i64,
    },
    /// `(x, start)`: the transpose of [`Op::Slice`]. Entry `i` of `x` along an axis goes to
    /// `start + i * step` in an array of zeros.
    Pad {
        /// The axis to spread along.
        axis: usize,
        /// The length of that axis in the result.
        len: Dim,
        /// The distance between entries. It is not zero, and may be negative.
        step: i64,
    },
    /// `(x, ...)`: one or more arrays joined along an axis.
    Concat(usize),

    /// `(x)`: combines the elements along some axes, which the result lacks.
    Reduce(Reduction, Axes),
    /// `(a, b)`: `y[0] = b[0]` and `y[i] = a[i] * y[i - 1] + b[i]` along an axis.
    ///
    /// Running sums and products are both this, and so are its own derivatives, which is what
    /// makes every derivative of a product exact at zeros.
    Recurrence {
        /// The axis to run along.
        axis: usize,
        /// Whether to run from the last entry to the first.
        reverse: bool,
    },
    /// `(a: [B.., M, K], b: [B.., K, N]) -> [B.., M, N]`: matrix products.
    Matmul,
    /// `(a, b)`: a convolution, or one of its two transposes.
    Conv(Arc<Conv>),
    /// `(x: [B.., N, R..], indices: [B.., I..]) -> [B.., I.., R..]`: looks entries up along the
    /// axis that follows the batch axes.
    ///
    /// Indices are `i64`. A negative one counts from the end, and one outside `-N..N` is a
    /// run-time error.
    Gather {
        /// The number of batch axes `B`.
        batch: usize,
    },
    /// `(x: [B.., N, R..], indices: [B.., I..], updates: [B.., I.., R..])`: `x` with updates
    /// applied, in row-major order, where [`Op::Gather`] would read them.
    Scatter {
        /// The number of batch axes `B`.
        batch: usize,
        /// How an update meets the value in its place.
        mode: ScatterMode,
    },
    /// `(x: [B.., N])`: each row in ascending order. Equal elements keep their order.
    ///
    /// The two zeros are equal, and all NaNs are equal and greatest. Complex numbers go by their
    /// real and then their imaginary parts, as `x + yi`, `x + NaN i`, `NaN + yi`, `NaN + NaN i`.
    Sort,
    /// `(x: [B.., N]) -> [B.., len]`: the `i64` positions that [`Op::Sort`] takes its first
    /// elements from.
    Argsort {
        /// How many positions to give, at most `N`.
        len: Dim,
        /// Whether the order is descending. Equal elements keep their order still.
        reverse: bool,
    },
    /// `(sorted: [B.., N], values: [B.., M]) -> [B.., M]`: the `i64` place at which each value
    /// would keep its row in the order of [`Op::Sort`]. In a row that is not in that order, it is
    /// any place in `0..=N`.
    Search(Side),
    /// Factorises matrices, or solves with them.
    Linalg(Linalg),
    /// A Fourier transform along this axis.
    Fourier(Fourier, usize),
    /// Makes a sparse array, or takes one apart.
    Sparse(Sparse),
    /// Works on the parts of sparse arrays.
    Entries(Entries),
    /// Exchanges an array among the ranks of a job.
    Collective(Collective),
    /// `(x, y)`: `y`, which this collective has already made of `x`. It exchanges nothing, but has
    /// the collective's derivative in `x`.
    Replay(Collective),

    /// `(x, ...)`: the outputs of a closed region, given its inputs.
    Call(Arc<Graph>),
    /// A loop, a branch, or a function with its own way to be differentiated.
    Control(Arc<Control>),
}

named_enum! {
    /// How a reduction combines elements. The order in which it does so is unspecified.
    pub enum Reduction {
        /// The sum, which is zero for no elements.
        Sum = "reduce_sum",
        /// The product, which is one for no elements.
        Prod = "reduce_prod",
        /// The greatest element, or NaN if there is one. Of no numbers it is an error.
        Max = "reduce_max",
        /// The least element, or NaN if there is one. Of no numbers it is an error.
        Min = "reduce_min",
    }
}

named_enum! {
    /// How a scattered update meets the value in its place.
    pub enum ScatterMode {
        /// It is added.
        Add = "scatter_add",
        /// It replaces the value, so the last update to one place wins.
        Set = "scatter_set",
    }
}

named_enum! {
    /// Where a search places a value among the elements that equal it.
    pub enum Side {
        /// Before them.
        Left = "search_left",
        /// After them.
        Right = "search_right",
    }
}

/// The pattern of the ops that have one length among their attributes.
macro_rules! with_length {
    ($len:ident) => {
        Op::Size($len)
            | Op::Iota($len)
            | Op::Slice { len: $len, .. }
            | Op::Pad { len: $len, .. }
            | Op::Entries(
                Entries::Nonzero { len: $len }
                    | Entries::Distinct { len: $len, .. }
                    | Entries::Count($len)
                    | Entries::Rows($len)
                    | Entries::Indices($len)
                    | Entries::Values($len)
                    | Entries::TransposedProduct($len),
            )
            | Op::Fourier(Fourier::ToReal($len), _)
            | Op::Argsort { len: $len, .. }
    };
}

/// The pattern of the ops that have a shape among their attributes.
macro_rules! with_shape {
    ($shape:ident) => {
        Op::Broadcast { shape: $shape, .. }
            | Op::Reshape($shape)
            | Op::Sparse(Sparse::Wrap(_, $shape) | Sparse::Assemble(_, $shape))
    };
}

impl Op {
    /// The value of a dimension, which is a constant if the dimension is a number.
    pub(crate) fn value_of(dim: &Dim) -> Self {
        dim.as_int().map_or_else(|| Self::Size(dim.clone()), |size| Self::Const(size.into()))
    }

    /// The name in text, JSON and errors.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Const(_) => "const",
            Self::Size(_) => "size",
            Self::Iota(_) => "iota",
            Self::Unary(op) => op.name(),
            Self::Binary(op) => op.name(),
            Self::Compare(op) => op.name(),
            Self::Fma => "fma",
            Self::Complex => "complex",
            Self::Select => "select",
            Self::Cast(_) => "cast",
            Self::Detach => "detach",
            Self::Threefry(word) => word.name(),
            Self::Broadcast { .. } => "broadcast",
            Self::Reshape(_) => "reshape",
            Self::Permute(_) => "permute",
            Self::Slice { .. } => "slice",
            Self::Pad { .. } => "pad",
            Self::Concat(_) => "concat",
            Self::Reduce(op, _) => op.name(),
            Self::Recurrence { .. } => "recurrence",
            Self::Matmul => "matmul",
            Self::Conv(op) => op.result.name(),
            Self::Gather { .. } => "gather",
            Self::Scatter { mode, .. } => mode.name(),
            Self::Sort => "sort",
            Self::Argsort { .. } => "argsort",
            Self::Search(side) => side.name(),
            Self::Linalg(op) => op.name(),
            Self::Fourier(op, _) => op.name(),
            Self::Sparse(op) => op.name(),
            Self::Entries(op) => op.name(),
            Self::Collective(op) => op.exchange.name(),
            Self::Replay(_) => "replay",
            Self::Call(_) => "call",
            Self::Control(op) => op.name(),
        }
    }

    /// Whether each element of the result depends only on the operands' elements at its index.
    pub fn is_elementwise(&self) -> bool {
        use Op::{Binary, Cast, Compare, Complex, Detach, Fma, Select, Threefry, Unary};
        matches!(
            self,
            Unary(_)
                | Binary(_)
                | Compare(_)
                | Fma
                | Complex
                | Select
                | Cast(_)
                | Detach
                | Threefry(_)
        )
    }

    /// Whether each element of the result is an element of an operand, or a zero.
    pub(crate) fn only_moves(&self) -> bool {
        use Op::{Broadcast, Concat, Gather, Pad, Permute, Reshape, Scatter, Select, Slice};
        matches!(self, Broadcast { .. } | Reshape(_) | Permute(_) | Slice { .. } | Pad { .. })
            || matches!(self, Concat(_) | Select | Gather { .. })
            || matches!(self, Scatter { mode: ScatterMode::Set, .. })
    }

    /// Whether the result is linear, over the reals, in all the operands together, apart from the
    /// one that [steers](Self::steering_operand).
    pub(crate) fn is_linear(&self) -> bool {
        match self {
            Self::Unary(op) => matches!(op, Unary::Neg | Unary::Real | Unary::Imag | Unary::Conj),
            Self::Binary(op) => matches!(op, Binary::Add | Binary::Sub),
            Self::Reduce(op, _) => *op == Reduction::Sum,
            Self::Complex | Self::Cast(_) | Self::Fourier(..) | Self::Scatter { .. } => true,
            _ => self.only_moves(),
        }
    }

    /// The position of the condition, start or indices that say where the elements go.
    pub(crate) fn steering_operand(&self) -> Option<usize> {
        match self {
            Self::Select => Some(0),
            Self::Slice { .. } | Self::Pad { .. } => Some(1),
            Self::Gather { .. } | Self::Scatter { .. } => Some(1),
            _ => None,
        }
    }

    /// Whether this op adds or multiplies many terms. On half floats it does so in `f32`, and
    /// rounds each result once.
    pub fn accumulates(&self) -> bool {
        matches!(
            self,
            Self::Reduce(Reduction::Sum | Reduction::Prod, _)
                | Self::Recurrence { .. }
                | Self::Matmul
                | Self::Conv(_)
                | Self::Entries(
                    Entries::Product | Entries::TransposedProduct(_) | Entries::SampledProduct
                )
                | Self::Scatter { mode: ScatterMode::Add, .. }
        )
    }

    /// Whether every back end gives the interpreter's bits for an elementwise op on this dtype.
    pub fn is_exact(&self, dtype: DType) -> bool {
        match self {
            Self::Unary(Unary::Abs | Unary::Sqrt) if dtype.is_complex() => false,
            Self::Unary(op) => op.is_exact(),
            Self::Binary(op) => op.is_exact(dtype),
            _ => true,
        }
    }

    /// Whether the values of the operands can make this op fail at run time.
    pub fn can_fault(&self) -> bool {
        use Op::{Call, Gather, Pad, Scatter, Slice};
        matches!(self, Slice { .. } | Pad { .. } | Gather { .. } | Scatter { .. } | Call(_))
            || matches!(self, Self::Collective(_))
            || matches!(self, Self::Linalg(op) if op.can_fault())
            || matches!(
                self,
                Self::Control(_) | Self::Sparse(_) | Self::Entries(Entries::Require(_))
            )
    }

    /// The dimensions among this op's attributes, leaving out those of a region.
    pub fn dims(&self) -> &[Dim] {
        match self {
            with_length!(len) => std::slice::from_ref(len),
            with_shape!(shape) => shape,
            Self::Conv(op) => &op.shape,
            Self::Control(op) if let Control::Scan { len, .. } = &**op => std::slice::from_ref(len),
            _ => &[],
        }
    }

    /// The name to which this op gives a value as it runs.
    pub fn defines(&self) -> Option<&Dim> {
        if let Self::Entries(op) = self { op.defines() } else { None }
    }

    /// Whether one of [`Self::dims`] has a name in it.
    pub fn has_names(&self) -> bool {
        self.dims().iter().any(|dim| dim.as_int().is_none())
    }

    /// This op with each of its dimensions replaced. A region is left as it is.
    pub fn map_dims(&self, map: &impl Fn(&Dim) -> Dim) -> Self {
        let mut op = self.clone();
        match &mut op {
            with_length!(len) => *len = map(len),
            with_shape!(shape) => *shape = shape.iter().map(map).collect(),
            Self::Conv(op) => Arc::make_mut(op).shape = op.shape.iter().map(map).collect(),
            Self::Control(op) => {
                if let Control::Scan { len, .. } = Arc::make_mut(op) {
                    *len = map(len);
                }
            }
            _ => {}
        }
        op
    }
}

impl Reduction {
    /// The function that combines two elements.
    pub fn combiner(self) -> Binary {
        match self {
            Self::Sum => Binary::Add,
            Self::Prod => Binary::Mul,
            Self::Max => Binary::Max,
            Self::Min => Binary::Min,
        }
    }

    /// Whether the identity must take part even where there are elements: a sum of negative zeros
    /// is `0.0`.
    pub fn needs_identity(self, dtype: DType) -> bool {
        self == Self::Sum && dtype.kind() >= Kind::Float
    }

    /// The value that an accumulator starts from.
    pub fn identity(self, dtype: DType) -> Scalar {
        match self {
            Self::Sum => Scalar::of(dtype, 0.0),
            Self::Prod => Scalar::of(dtype, 1.0),
            Self::Max => Scalar::lowest(dtype),
            Self::Min => Scalar::highest(dtype),
        }
    }
}
