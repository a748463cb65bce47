//! A program by plain loops, with no use of the library. Derivatives come from dual numbers.

use std::f64::consts::FRAC_PI_2;

use super::program::{Expr, Transform};
use super::{MIXER, WEIGHTS};

/// A polynomial in infinitesimals whose squares are zero. Bit `k` of a coefficient's position says
/// whether its term has the `k`th of them.
#[derive(Clone)]
pub struct Jet([f64; TERMS]);

const LEVELS: usize = 3;
const TERMS: usize = 1 << LEVELS;

type Vector = [Jet; 2];

impl From<f64> for Jet {
    fn from(value: f64) -> Self {
        Self(std::array::from_fn(|i| if i == 0 { value } else { 0.0 }))
    }
}

impl Jet {
    pub fn value(&self) -> f64 {
        self.0[0]
    }

    fn plus(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i] + other.0[i]))
    }

    fn times(&self, other: &Self) -> Self {
        let term =
            |k: usize| (0..=k).filter(|i| i & k == *i).map(|i| self.0[i] * other.0[k ^ i]).sum();
        Self(std::array::from_fn(term))
    }

    fn scaled(&self, factor: f64) -> Self {
        Self(self.0.map(|x| x * factor))
    }

    /// The Taylor series, which ends.
    fn sin(&self) -> Self {
        let small = self.plus(&Self::from(-self.value()));
        let (mut sum, mut power) = (Self::from(0.0), Self::from(1.0));
        for k in 0..=LEVELS {
            sum = sum.plus(&power.scaled((self.value() + k as f64 * FRAC_PI_2).sin()));
            power = power.times(&small).scaled(1.0 / (k + 1) as f64);
        }
        sum
    }
}

fn add(a: &Vector, b: &Vector) -> Vector {
    [0, 1].map(|i| a[i].plus(&b[i]))
}

fn multiply(a: &Vector, b: &Vector) -> Vector {
    [0, 1].map(|i| a[i].times(&b[i]))
}

fn dot(a: &Vector, b: &Vector) -> Jet {
    a[0].times(&b[0]).plus(&a[1].times(&b[1]))
}

/// The derivative of `f` at `x` along `v`, by the infinitesimal `level`, which they lack.
fn slope(f: impl Fn(&Vector) -> Vector, x: &Vector, v: &Vector, level: usize) -> Vector {
    let bit = 1 << level;
    let epsilon = Jet(std::array::from_fn(|i| f64::from(i == bit)));
    let y = f(&[0, 1].map(|i| x[i].plus(&v[i].times(&epsilon))));
    y.map(|y| Jet(std::array::from_fn(|i| if i & bit == 0 { y.0[i | bit] } else { 0.0 })))
}

/// The value of an expression, in which the first `level` infinitesimals are taken.
pub fn run(expr: &Expr, scope: &[Vector], level: usize) -> Vector {
    match expr {
        Expr::Var(i) => scope[*i].clone(),
        Expr::Blend(parts) => {
            let [a, b, c] = parts.each_ref().map(|part| run(part, scope, level));
            let mixed = MIXER.map(|row| dot(&row.map(Jet::from), &c));
            add(&multiply(&a, &b), &mixed).map(|x| x.sin())
        }
        Expr::Apply { transform, body, operands } => {
            let [a, b] = operands.each_ref().map(|operand| run(operand, scope, level));
            let both = |a: &Vector, b: &Vector, taken: usize| {
                run(body, &[scope, &[a.clone(), b.clone()]].concat(), level + taken)
            };
            apply(*transform, &both, &a, &b, level)
        }
    }
}

/// A body, given its parameters and how many infinitesimals its transform has taken.
type Body<'a> = &'a dyn Fn(&Vector, &Vector, usize) -> Vector;

fn apply(transform: Transform, body: Body, a: &Vector, b: &Vector, level: usize) -> Vector {
    let f = |a: &Vector| body(a, b, 0);
    let first = |v: &Vector| slope(|a| body(a, b, 1), a, v, level);
    let second =
        |u: &Vector, v: &Vector| slope(|a| slope(|a| body(a, b, 2), a, v, level + 1), a, u, level);
    let [x, y, ones] = [[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]].map(|v| v.map(Jet::from));
    let rows = [a.clone(), b.clone(), multiply(a, b)];
    let weighted = |i: usize, row: Vector| row.map(|x| x.scaled(WEIGHTS[i]));
    let scan = |order: [usize; 3]| {
        let (mut carry, mut sum) = (a.clone(), [0.0; 2].map(Jet::from));
        for i in order {
            sum = add(&sum, &weighted(i, multiply(&carry, &rows[i])));
            carry = body(&carry, &rows[i], 0);
        }
        add(&carry, &sum)
    };
    match transform {
        Transform::Grad => [x, y].map(|unit| dot(&first(&unit), &ones)),
        Transform::Jvp | Transform::Jacobian => first(b),
        Transform::Vjp => [x, y].map(|unit| dot(&first(&unit), b)),
        Transform::Derivatives => second(b, b),
        Transform::Hessian | Transform::Hvp => [x, y].map(|unit| dot(&second(&unit, b), &ones)),
        Transform::Laplacian => add(&second(&x, &x), &second(&y, &y)),
        Transform::Vmap => {
            (0..3).map(|i| weighted(i, f(&rows[i]))).reduce(|a, b| add(&a, &b)).unwrap()
        }
        Transform::Scan => scan([0, 1, 2]),
        Transform::ScanReverse => scan([2, 1, 0]),
        Transform::Cond if dot(a, &ones).value() > 0.0 => f(a),
        Transform::Cond => multiply(a, b),
        Transform::While => a.iter().filter(|x| x.value() > 0.0).fold(f(a), |a, _| f(&a)),
        Transform::CustomJvp | Transform::CustomVjp => multiply(&f(a).map(|x| x.sin()), b),
        Transform::Checkpoint | Transform::Hybridize | Transform::Json => f(a),
    }
}
