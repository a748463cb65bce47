//! Batched matrix products.
//!
//! A large one goes to the vendor's library, a thin or tiny one is [`direct`], and any other is
//! [`tiled`]. Either schedule may split long sums among groups; a second dispatch then adds up the
//! partial results in a fixed order.

mod blocking;
mod direct;
mod epilogue;
mod factors;
mod library;
mod panel;
mod target;
#[cfg(test)]
mod tests;
mod tiled;
mod unit;

use self::blocking::Blocking;
use self::direct::Direct;
pub use self::epilogue::Epilogues;
use self::factors::Product;
use self::target::Target;
use super::Operand;
use crate::gpu::builder::{Builder, Num, Nums};
use crate::gpu::script::{Command, Script};
use crate::lanes::Lane;

/// Schedules a batch of products whose result is not empty.
pub fn schedule(script: &mut Script, operands: &[Operand], result: usize) {
    let product = Product::new(operands);
    match library::call(&product, result, script.limits) {
        Some(call) => script.commands.push(Command::Product(call)),
        None => generate(script, &product, Target::Array(result, product.dtype.real())),
    }
}

fn generate(script: &mut Script, product: &Product, target: Target) {
    if direct::suits(product) {
        let direct = Direct::new(product, script.limits);
        in_splits(script, product, target, direct.splits, |s, to| direct.command(s, product, to));
    } else {
        let blocking = Blocking::choose(product, script.limits);
        in_splits(script, product, target, blocking.splits, |script, to| {
            tiled::command(script, product, &blocking, to)
        });
    }
}

/// Adds a command that leaves so many partial results one after another, and one that sums them.
fn in_splits(
    script: &mut Script,
    product: &Product,
    target: Target,
    splits: usize,
    command: impl FnOnce(&Script, Target) -> Command,
) {
    if splits == 1 {
        return script.commands.push(command(script, target));
    }
    let (dtype, cells) = (product.sum_dtype(), product.results() * product.parts());
    let partials = script.temporary(splits * cells * dtype.size());
    script.commands.push(command(script, Target::Array(partials, dtype)));
    generate(script, &Product::column_sums(partials, dtype, [splits, cells]), target);
}

/// The quotient and remainder of a number that is not negative.
fn divide(number: Num, divisor: usize) -> (Num, Num) {
    match divisor {
        2.. if divisor.is_power_of_two() => {
            (number >> divisor.ilog2() as usize, number & (divisor - 1))
        }
        _ => (number / divisor, number % divisor),
    }
}

/// Like [`divide`], for a quotient below `count`. With one, the divisor stays out of the shader.
fn divide_among<'a>(
    b: &'a Builder,
    number: Num<'a>,
    count: usize,
    divisor: usize,
) -> (Num<'a>, Num<'a>) {
    if count == 1 { (b.int(number.lane(), 0), number) } else { divide(number, divisor) }
}

/// Folds `body(counter, values)` over `0..times`.
fn repeat<'a>(
    b: &'a Builder,
    lane: Lane,
    times: usize,
    init: &[Num<'a>],
    body: impl FnOnce(Num<'a>, &[Num<'a>]) -> Nums<'a>,
) -> Nums<'a> {
    match times {
        0 => init.to_vec(),
        1 => body(b.int(lane, 0), init),
        _ => b.fold([0, times as i64, 1].map(|bound| b.int(lane, bound)), init, body),
    }
}
