//! Shapes, sets of axes, and the types of values.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::{DType, Dim, Storage};

/// The most axes that an array may have.
pub const MAX_RANK: usize = 64;

/// The most elements that an array may have, not counting axes of length zero.
pub const MAX_ELEMENTS: usize = 1 << 48;

/// A list of dimensions that is cheap to clone. The default is the shape of a scalar.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Shape(Option<Arc<[Dim]>>);

impl Shape {
    /// The shape with these sizes.
    pub fn of(sizes: &[usize]) -> Self {
        sizes.iter().map(|&size| Dim::from(size)).collect()
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.len()
    }

    /// The sizes, if none has a name in it.
    pub fn fixed(&self) -> Option<Vec<usize>> {
        self.iter().map(Dim::fixed).collect()
    }

    /// Whether some length has a name in it.
    #[inline]
    pub fn has_names(&self) -> bool {
        self.iter().any(|dim| dim.as_int().is_none())
    }

    /// The number of elements.
    pub fn elements(&self) -> Dim {
        self.iter().fold(Dim::int(1), |product, dim| &product * dim)
    }

    /// This shape less the given axes.
    pub fn without(&self, axes: Axes) -> Self {
        (!axes).below(self.rank()).iter().map(|axis| self[axis].clone()).collect()
    }

    /// This shape with one axis of another length.
    pub fn with_dim(&self, axis: usize, dim: &Dim) -> Self {
        self.iter().enumerate().map(|(i, old)| if i == axis { dim } else { old }.clone()).collect()
    }
}

impl Deref for Shape {
    type Target = [Dim];

    fn deref(&self) -> &[Dim] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl FromIterator<Dim> for Shape {
    fn from_iter<I: IntoIterator<Item = Dim>>(dims: I) -> Self {
        Self(Some(dims.into_iter().collect::<Arc<[Dim]>>()).filter(|dims| !dims.is_empty()))
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &self[..])
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A set of axes, each below [`MAX_RANK`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Axes(u64);

impl Axes {
    /// Every axis of an array of this rank.
    pub fn all(rank: usize) -> Self {
        (!Self::default()).below(rank)
    }

    /// The set that holds just `axis`.
    pub fn one(axis: usize) -> Self {
        Self(1 << axis)
    }

    /// The members that an array of this rank has.
    pub fn below(self, rank: usize) -> Self {
        if rank >= MAX_RANK { self } else { Self(self.0 & ((1 << rank) - 1)) }
    }

    /// Whether `axis` is a member.
    pub fn contains(self, axis: usize) -> bool {
        axis < MAX_RANK && self.0 >> axis & 1 == 1
    }

    /// The number of members.
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// Whether there is no member.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The members, in increasing order.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = usize> + Clone {
        (0..MAX_RANK - self.0.leading_zeros() as usize).filter(move |&axis| self.contains(axis))
    }
}

impl std::ops::Not for Axes {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0)
    }
}

impl std::ops::BitAnd for Axes {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl std::ops::BitOr for Axes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<usize> for Axes {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> Self {
        Self(axes.into_iter().fold(0, |set, axis| set | Self::one(axis).0))
    }
}

impl fmt::Debug for Axes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.iter().collect::<Vec<_>>())
    }
}

/// The order of axes that undoes a permutation.
pub fn inverse_order(order: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
    inverse
}

/// What is known of a value before it is computed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Type {
    /// The type of the elements.
    pub dtype: DType,
    /// The length of each axis.
    pub shape: Shape,
    /// Which elements are stored.
    pub storage: Storage,
}

impl Type {
    /// The dense type with this dtype and shape.
    pub fn new(dtype: DType, shape: Shape) -> Self {
        Self { dtype, shape, storage: Storage::Dense }
    }

    /// The same dtype and shape in another storage.
    pub fn stored(&self, storage: Storage) -> Self {
        Self { storage, ..self.clone() }
    }

    /// The type of a 0-d value.
    pub fn scalar(dtype: DType) -> Self {
        Self::new(dtype, Shape::default())
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.rank()
    }

    /// Says why no array can have this type, if none can.
    pub fn check(&self) -> Result<(), String> {
        self.shape.check_limits().and_then(|()| self.storage.check(&self.shape))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.storage.is_sparse() {
            write!(f, "{} ", self.storage)?;
        }
        write!(f, "{}{}", self.dtype, self.shape)
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
