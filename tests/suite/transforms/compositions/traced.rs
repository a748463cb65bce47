//! A program by the library's transforms.

use jounce::prelude::*;

use super::program::{Expr, Transform};
use super::{MIXER, WEIGHTS};

pub fn run(expr: &Expr, scope: &[Array]) -> Array {
    match expr {
        Expr::Var(i) => scope[*i].clone(),
        Expr::Blend(parts) => {
            let [a, b, c] = parts.each_ref().map(|part| run(part, scope));
            (a * b + array(MIXER).matmul(c)).sin()
        }
        Expr::Apply { transform, body, operands } => {
            let [a, b] = operands.each_ref().map(|operand| run(operand, scope));
            apply(*transform, body, scope, &a, &b)
        }
    }
}

fn apply(transform: Transform, body: &Expr, scope: &[Array], a: &Array, b: &Array) -> Array {
    let both = |a: &Array, b: &Array| run(body, &[scope, &[a.clone(), b.clone()]].concat());
    let f = |a: &Array| both(a, b);
    let total = |a: &Array| f(a).sum(..);
    let rows = || stack([a.clone(), b.clone(), a * b], 0);
    let weighted = |rows: Array| array(WEIGHTS).matmul(rows);
    let step = |carry: &Array, row: &Array| (both(carry, row), carry * row);
    let product = |(a, b): &(Array, Array)| a.sin() * b;
    match transform {
        Transform::Grad => grad(total)(a),
        Transform::Jvp => jvp(f, a, b).1,
        Transform::Vjp => vjp(f, a).1(b),
        Transform::Derivatives => derivatives(f, a, b, 2).remove(2),
        Transform::Jacobian => jacobian(f)(a).matmul(b),
        Transform::Hessian => hessian(total)(a).matmul(b),
        Transform::Hvp => hvp(total, a, b),
        Transform::Laplacian => laplacian(f)(a),
        Transform::Vmap => weighted(vmap(f)(&rows())),
        Transform::Scan => {
            let (last, ys) = scan(step, a, &rows());
            last + weighted(ys)
        }
        Transform::ScanReverse => {
            let (last, ys) = scan_reverse(step, a, &rows());
            last + weighted(ys)
        }
        Transform::Cond => cond(&a.sum(..).gt(0.0), f, |a| a * b, a),
        Transform::While => {
            let steps = 1 + a.gt(0.0).sum(..);
            while_loop(|(i, _)| i.lt(&steps), |(i, a)| (i + 1, f(a)), &(array(0i64), a.clone())).1
        }
        Transform::Checkpoint => checkpoint(f)(a),
        Transform::CustomJvp => {
            let rule = |(a, b): &(Array, Array), _: &Array, (da, db): &(Array, Array)| {
                a.cos() * b * da + a.sin() * db
            };
            custom_jvp(product, rule)(&(f(a), b.clone()))
        }
        Transform::CustomVjp => {
            let rule =
                |(a, b): &(Array, Array), _: &Array, dy: &Array| (a.cos() * b * dy, a.sin() * dy);
            custom_vjp(product, rule)(&(f(a), b.clone()))
        }
        Transform::Hybridize => hybridize(f)(a),
        Transform::Json => through_json(body, &[scope, &[a.clone(), b.clone()]].concat()).unwrap(),
    }
}

fn through_json(expr: &Expr, scope: &[Array]) -> Result<Array> {
    let variables: Vec<_> =
        (0..scope.len()).map(|i| var(&i.to_string(), dims![2], DType::F64)).collect();
    let graph = Graph::from_json(&Graph::new([("y", run(expr, &variables))])?.to_json())?;
    let inputs =
        graph.inputs().iter().map(|name| (&**name, &scope[name.parse::<usize>().unwrap()]));
    Ok(graph.run(inputs)?["y"].clone())
}
