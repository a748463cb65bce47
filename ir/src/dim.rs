//! Dimensions: integer expressions over names.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::{Add, Mul, Sub};
use std::sync::Arc;

/// The most terms and factors that a dimension may have, with its products multiplied out.
pub const MAX_DIM_SIZE: usize = 1000;

/// The length of an axis: a number, or an expression over names with `+`, `×`, floor division,
/// `min` and `max`.
///
/// Expressions are kept as polynomials in normal form, so `2 * (n + 1)` equals `n + n + 2`.
/// Arithmetic saturates, both in value and at [`MAX_DIM_SIZE`], and inference refuses the result.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Dim(Repr);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Repr {
    Fixed(i64),
    /// Has at least one term that is not constant, and no zero coefficient.
    Sum(Arc<Terms>),
    /// Stands for any expression over [`MAX_DIM_SIZE`], and spreads as NaN does.
    TooLarge,
}

/// Maps each product of atoms, sorted, to its coefficient.
pub(crate) type Terms = BTreeMap<Vec<Atom>, i64>;

/// A factor that polynomial arithmetic cannot look into.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Atom {
    Name(Arc<str>),
    FloorDiv(Dim, Dim),
    Min(Dim, Dim),
    Max(Dim, Dim),
}

impl Dim {
    /// A number. It may be negative inside an expression or as a slice's start, not in a shape.
    pub const fn int(value: i64) -> Self {
        Self(Repr::Fixed(value))
    }

    /// A name, which stands for a size that is not negative.
    pub fn named(name: &str) -> Self {
        Self::atom(Atom::Name(name.into()))
    }

    /// The value, if this is a number.
    pub fn as_int(&self) -> Option<i64> {
        match self.0 {
            Repr::Fixed(value) => Some(value),
            Repr::Sum(_) | Repr::TooLarge => None,
        }
    }

    /// The value, if this is a number that is not negative.
    pub fn fixed(&self) -> Option<usize> {
        self.as_int().and_then(|value| value.try_into().ok())
    }

    /// Says so if this grew beyond [`MAX_DIM_SIZE`].
    pub(crate) fn check_limit(&self) -> Result<(), String> {
        if self.0 == Repr::TooLarge { Err(Self::over_limit()) } else { Ok(()) }
    }

    pub(crate) fn over_limit() -> String {
        format!("a dimension is over the limit of {MAX_DIM_SIZE} terms and factors")
    }

    /// The names in this expression.
    pub fn names(&self) -> BTreeSet<&str> {
        let mut names = BTreeSet::new();
        if let Repr::Sum(terms) = &self.0 {
            for atom in terms.keys().flatten() {
                match atom {
                    Atom::Name(name) => names.extend([&**name]),
                    Atom::FloorDiv(a, b) | Atom::Min(a, b) | Atom::Max(a, b) => {
                        names.extend(a.names().into_iter().chain(b.names()));
                    }
                }
            }
        }
        names
    }

    /// The number of terms and factors, at every depth.
    pub(crate) fn size(&self) -> usize {
        let factor = |atom: &Atom| match atom {
            Atom::Name(_) => 1,
            Atom::FloorDiv(a, b) | Atom::Min(a, b) | Atom::Max(a, b) => 1 + a.size() + b.size(),
        };
        match &self.0 {
            Repr::Fixed(_) => 1,
            Repr::Sum(terms) => terms.len() + terms.keys().flatten().map(factor).sum::<usize>(),
            Repr::TooLarge => MAX_DIM_SIZE + 1,
        }
    }

    /// The quotient, rounded down. Division by zero gives zero.
    pub fn floor_div(&self, divisor: &Self) -> Self {
        match (self.as_int(), divisor.as_int()) {
            _ if self.0 == Repr::TooLarge => self.clone(),
            (_, Some(0)) => Self::int(0),
            (Some(a), Some(b)) if b > 0 => Self::int(a.div_euclid(b)),
            (Some(a), Some(b)) => Self::int(a.saturating_neg().div_euclid(b.saturating_neg())),
            _ => self
                .exact_div(divisor)
                .unwrap_or_else(|| Self::atom(Atom::FloorDiv(self.clone(), divisor.clone()))),
        }
    }

    /// The quotient, if the divisor is one term that divides each term of `self`.
    fn exact_div(&self, divisor: &Self) -> Option<Self> {
        let divisor = divisor.terms();
        let (factors, &scale) = divisor.first_key_value().filter(|_| divisor.len() == 1)?;
        let divide = |(mut atoms, coefficient): (Vec<Atom>, i64)| {
            for factor in factors {
                atoms.remove(atoms.binary_search(factor).ok()?);
            }
            (coefficient.checked_rem(scale)? == 0).then(|| (atoms, coefficient / scale))
        };
        self.terms().into_iter().map(divide).collect::<Option<Vec<_>>>().map(Self::from_terms)
    }

    /// The smaller of two dimensions.
    pub fn minimum(&self, other: &Self) -> Self {
        match self.ordered(other) {
            Some((low, _)) => low.clone(),
            None => Self::atom(Atom::Min(self.clone(), other.clone())),
        }
    }

    /// The larger of two dimensions.
    pub fn maximum(&self, other: &Self) -> Self {
        match self.ordered(other) {
            Some((_, high)) => high.clone(),
            None => Self::atom(Atom::Max(self.clone(), other.clone())),
        }
    }

    /// The pair as `(low, high)`, if their order is the same for all values of the names.
    fn ordered<'a>(&'a self, other: &'a Self) -> Option<(&'a Self, &'a Self)> {
        [(self, other), (other, self)]
            .into_iter()
            .find(|&(low, high)| (high - low).never_negative())
    }

    /// True only if no values of the names make this negative.
    pub fn never_negative(&self) -> bool {
        let atom = |atom: &Atom| match atom {
            Atom::Name(_) => true,
            Atom::FloorDiv(a, b) | Atom::Min(a, b) => a.never_negative() && b.never_negative(),
            Atom::Max(a, b) => a.never_negative() || b.never_negative(),
        };
        match &self.0 {
            Repr::Fixed(value) => *value >= 0,
            Repr::Sum(terms) => terms.iter().all(|(atoms, &c)| c > 0 && atoms.iter().all(atom)),
            Repr::TooLarge => false,
        }
    }

    /// Replaces each name for which `value_of` has a value.
    pub fn substitute(&self, value_of: &impl Fn(&str) -> Option<Self>) -> Self {
        let Repr::Sum(terms) = &self.0 else { return self.clone() };
        let factor = |atom: &Atom| match atom {
            Atom::Name(name) => value_of(name).unwrap_or_else(|| Self::atom(atom.clone())),
            Atom::FloorDiv(a, b) => a.substitute(value_of).floor_div(&b.substitute(value_of)),
            Atom::Min(a, b) => a.substitute(value_of).minimum(&b.substitute(value_of)),
            Atom::Max(a, b) => a.substitute(value_of).maximum(&b.substitute(value_of)),
        };
        terms.iter().fold(Self::int(0), |sum, (atoms, &coefficient)| {
            &sum + &atoms.iter().fold(Self::int(coefficient), |term, atom| &term * &factor(atom))
        })
    }

    fn atom(atom: Atom) -> Self {
        Self::from_terms([(vec![atom], 1)])
    }

    /// The polynomial, which has no terms if it is too large.
    pub(crate) fn terms(&self) -> Terms {
        match &self.0 {
            Repr::Fixed(0) | Repr::TooLarge => Terms::new(),
            Repr::Fixed(value) => Terms::from([(Vec::new(), *value)]),
            Repr::Sum(terms) => Terms::clone(terms),
        }
    }

    pub(crate) fn from_terms(parts: impl IntoIterator<Item = (Vec<Atom>, i64)>) -> Self {
        let mut terms = Terms::new();
        for (atoms, coefficient) in parts {
            let sum = terms.entry(atoms).or_default();
            *sum = sum.saturating_add(coefficient);
        }
        terms.retain(|_, coefficient| *coefficient != 0);
        if terms.keys().all(Vec::is_empty) {
            return Self::int(terms.values().sum());
        }
        let dim = Self(Repr::Sum(Arc::new(terms)));
        if dim.size() > MAX_DIM_SIZE { Self(Repr::TooLarge) } else { dim }
    }
}

impl Add for &Dim {
    type Output = Dim;

    fn add(self, other: Self) -> Dim {
        match (&self.0, &other.0) {
            (Repr::Fixed(a), Repr::Fixed(b)) => Dim::int(a.saturating_add(*b)),
            (Repr::TooLarge, _) | (_, Repr::TooLarge) => Dim(Repr::TooLarge),
            _ => Dim::from_terms(self.terms().into_iter().chain(other.terms())),
        }
    }
}

impl Sub for &Dim {
    type Output = Dim;

    fn sub(self, other: Self) -> Dim {
        self.add(&other.mul(&Dim::int(-1)))
    }
}

impl Mul for &Dim {
    type Output = Dim;

    fn mul(self, other: Self) -> Dim {
        if let (Some(a), Some(b)) = (self.as_int(), other.as_int()) {
            return Dim::int(a.saturating_mul(b));
        }
        let (left, right) = (self.terms(), other.terms());
        // Like terms may yet merge, hence the margin. It bounds the work of one product.
        let expanded = self.size() * right.len() + other.size() * left.len();
        if self.size().max(other.size()) > MAX_DIM_SIZE || expanded > 4 * MAX_DIM_SIZE {
            return Dim(Repr::TooLarge);
        }
        Dim::from_terms(left.iter().flat_map(|(x, a)| {
            right.iter().map(move |(y, b)| {
                let mut atoms = [&x[..], y].concat();
                atoms.sort();
                (atoms, a.saturating_mul(*b))
            })
        }))
    }
}

impl From<usize> for Dim {
    fn from(size: usize) -> Self {
        Self::int(size.try_into().unwrap_or(i64::MAX))
    }
}

impl From<&str> for Dim {
    fn from(name: &str) -> Self {
        Self::named(name)
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = match &self.0 {
            Repr::Fixed(value) => return write!(f, "{value}"),
            Repr::Sum(terms) => terms,
            Repr::TooLarge => return f.write_str("<too large>"),
        };
        let (constant, varying): (Vec<_>, Vec<_>) = terms.iter().partition(|t| t.0.is_empty());
        for (i, (atoms, &coefficient)) in varying.into_iter().chain(constant).enumerate() {
            let sign = if coefficient < 0 {
                "-"
            } else if i > 0 {
                "+"
            } else {
                ""
            };
            let scale = Some(coefficient.unsigned_abs()).filter(|&c| c != 1 || atoms.is_empty());
            let factors = scale.iter().map(u64::to_string).chain(atoms.iter().map(Atom::to_string));
            write!(f, "{sign}{}", factors.collect::<Vec<_>>().join("*"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Atom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_word = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        match self {
            Self::Name(name) if is_word(name) => f.write_str(name),
            Self::Name(name) => write!(f, "{}", serde_json::Value::from(&**name)),
            Self::FloorDiv(a, b) => write!(f, "floordiv({a},{b})"),
            Self::Min(a, b) => write!(f, "min({a},{b})"),
            Self::Max(a, b) => write!(f, "max({a},{b})"),
        }
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
