//! Programs on vectors of two numbers, and how to draw one.

use fastrand::Rng;

/// The most derivatives that are nested in a program.
const MAX_ORDER: usize = 3;

#[derive(Debug)]
pub enum Expr {
    /// The argument, or the parameter of a body around this, counted from the outside.
    Var(usize),
    /// `sin(a * b + MIXER c)`.
    Blend(Box<[Expr; 3]>),
    /// A transform of a body with two more parameters, at two operands. A transform of one argument
    /// varies the first, and leaves the second to be captured.
    Apply { transform: Transform, body: Box<Expr>, operands: Box<[Expr; 2]> },
}

#[derive(Clone, Copy, Debug)]
pub enum Transform {
    Grad,
    Jvp,
    Vjp,
    Derivatives,
    Jacobian,
    Hessian,
    Hvp,
    Laplacian,
    Vmap,
    Scan,
    ScanReverse,
    Cond,
    While,
    Checkpoint,
    CustomJvp,
    CustomVjp,
    Hybridize,
    Json,
}

/// What is around an expression.
#[derive(Clone, Copy)]
struct Scope {
    variables: usize,
    order: usize,
    /// Whether it will be differentiated in forward mode, and whether in reverse.
    forward: bool,
    reverse: bool,
}

/// A program of one argument, which has a derivative in some mode, and that argument.
pub fn random(seed: u64) -> (Expr, [f64; 2]) {
    let mut rng = Rng::with_seed(seed);
    let forward = rng.bool();
    let scope = Scope { variables: 1, order: 0, forward, reverse: !forward };
    let depth = rng.usize(2..=4);
    (application(&mut rng, scope, depth), [(); 2].map(|()| 2.0 * rng.f64() - 1.0))
}

fn application(rng: &mut Rng, scope: Scope, depth: usize) -> Expr {
    if depth == 0 {
        return Expr::Var(scope.variables - 1);
    }
    let (transform, inner) =
        std::iter::repeat_with(|| transform(rng, scope)).flatten().next().unwrap();
    let first = Expr::Var(scope.variables);
    let parts = [application(rng, inner, depth - 1), variable(rng, inner), first];
    let operands = [0, 1].map(|_| match rng.u8(..8) {
        0 => application(rng, scope, 1.min(depth - 1)),
        1..4 => variable(rng, scope),
        _ => Expr::Blend(Box::new([(); 3].map(|()| variable(rng, scope)))),
    });
    Expr::Apply { transform, body: Box::new(Expr::Blend(parts.into())), operands: operands.into() }
}

fn variable(rng: &mut Rng, scope: Scope) -> Expr {
    Expr::Var(rng.usize(..scope.variables))
}

/// A transform and the scope of its body, unless the one that is drawn cannot stand here.
fn transform(rng: &mut Rng, scope: Scope) -> Option<(Transform, Scope)> {
    use Transform::*;
    // Some transforms take whichever mode works.
    let either = rng.bool();
    let (transform, order, forward, reverse) = rng.choice([
        (Grad, 1, false, true),
        (Jvp, 1, true, false),
        (Vjp, 1, false, true),
        (Derivatives, 2, true, false),
        (Jacobian, 1, either, !either),
        (Hessian, 2, either, !either),
        (Hvp, 2, either, !either),
        (Laplacian, 2, either, !either),
        (Vmap, 0, false, false),
        (Vmap, 0, false, false),
        (Scan, 0, false, false),
        (ScanReverse, 0, false, false),
        (Cond, 0, false, false),
        (While, 0, false, false),
        (While, 0, false, false),
        (Checkpoint, 0, false, false),
        (CustomJvp, 0, false, false),
        (CustomVjp, 0, false, false),
        (Hybridize, 0, false, false),
        (Json, 0, false, false),
    ])?;
    let inner = Scope {
        variables: scope.variables + 2,
        order: scope.order + order,
        forward: scope.forward || forward,
        reverse: scope.reverse || reverse,
    };
    let fits = match transform {
        While => !scope.reverse,
        CustomVjp => !scope.forward,
        _ => inner.order <= MAX_ORDER,
    };
    fits.then_some((transform, inner))
}
