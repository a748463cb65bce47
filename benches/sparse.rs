//! Times sparse products and the training step of an embedding, and prints a line of JSON for each.
//! `benches/peers/sparse.py` runs this beside SciPy and PyTorch.
//!
//! `cargo bench --bench sparse -- [--seconds S] [--scale K] [product|transposed|step|growth...]`

#[path = "workloads/data.rs"]
#[expect(dead_code, reason = "nothing here has layers")]
mod data;
#[path = "workloads/timing.rs"]
mod timing;

use std::time::Duration;

use data::fill;
use jounce::prelude::*;
use serde_json::json;

const NAMES: [&str; 4] = ["product", "transposed", "step", "growth"];
const LAWS: [Law; 2] = [Law::Uniform, Law::Power];
const WIDTHS: [usize; 3] = [8, 32, 128];
const SIDE: usize = 100_000;
const ENTRIES_PER_ROW: usize = 20;
const TABLE_ROWS: usize = 1_000_000;
const GROWTH_ROWS: [usize; 2] = [100_000, 10_000_000];
const GROWTH_WIDTH: usize = 32;
const BATCH: usize = 4096;
/// So many that the rows of a large table have left the caches when their batch comes again.
const BATCHES: usize = 256;
const RATE: f64 = 1e-3;

/// How often each index comes up.
#[derive(Clone, Copy, Debug)]
enum Law {
    Uniform,
    /// The `k`th most common one in proportion to `k^-0.75`. The common ones lie far apart.
    Power,
}

impl Law {
    fn draw(self, seed: u64, count: usize, bound: usize) -> Result<Vec<i64>> {
        let index = |x: f32| {
            let unit = (f64::from(x) + 1.0) / 2.0;
            match self {
                Self::Uniform => (unit * bound as f64) as usize,
                Self::Power => {
                    ((unit * unit) * (unit * unit) * bound as f64) as usize * 7919 % bound
                }
            }
        };
        Ok(fill(seed, &[count], 1.0).to_vec()?.into_iter().map(|x| index(x) as i64).collect())
    }
}

struct Bench {
    budget: Duration,
    scale: f64,
}

impl Bench {
    fn scaled(&self, size: usize) -> usize {
        (size as f64 * self.scale).ceil() as usize
    }

    fn products(&self, name: &str, law: Law) -> Result<()> {
        let side = self.scaled(SIDE);
        let count = side * ENTRIES_PER_ROW;
        let (rows, columns) = (array(law.draw(1, count, side)?), array(law.draw(2, count, side)?));
        let matrix = sparse::from_triplets(fill(3, &[count], 1.0), rows, columns, [side, side]);
        eval(&matrix)?;
        for width in WIDTHS {
            let x = fill(4, &[side, width], 1.0);
            let call = || {
                let y =
                    if name == "transposed" { matrix.t().matmul(&x) } else { matrix.matmul(&x) };
                eval(&y).map(|()| y)
            };
            let check = checksums(&call()?)?;
            let us = timing::median_us(self.budget, call)?;
            print(name, law, [side, width], "eager", us, check);
        }
        Ok(())
    }

    fn steps(&self, name: &str, law: Law, rows: usize, width: usize) -> Result<()> {
        let rows = self.scaled(rows);
        let batches: Vec<_> =
            law.draw(5, BATCHES * BATCH, rows)?.chunks(BATCH).map(array).collect();
        let targets = fill(6, &[BATCH, width], 1.0);
        let eager = |table: &mut Array, batch: &Array| {
            let loss = |table: &Array| (table.embedding(batch) - &targets).square().sum(..);
            let (loss, slope) = value_and_grad(loss)(table);
            *table -= slope * RATE;
            loss
        };
        let hybridized = hybridize_mut(eager);
        let modes: [(_, Step); 2] = [("eager", &eager), ("hybridized", &hybridized)];
        for (mode, step) in modes {
            let mut table = fill(7, &[rows, 1], 1.0) * fill(8, &[1, width], 1.0);
            eval(&table)?;
            let before = table.take(&batches[0], 0);
            eval(&before)?;
            let loss = step(&mut table, &batches[0]);
            eval(&table)?;
            let mut check = checksums(&(table.take(&batches[0], 0) - before))?;
            check.push(loss.item::<f32>()?.into());

            let mut turn = 0;
            let us = timing::median_us(self.budget, || {
                turn = (turn + 1) % BATCHES;
                let loss = step(&mut table, &batches[turn]);
                eval(&(table.clone(), loss))
            })?;
            print(name, law, [rows, width], mode, us, check);
        }
        Ok(())
    }

    fn run(&self, name: &str, law: Law) -> Result<()> {
        match name {
            "step" => WIDTHS.iter().try_for_each(|&width| self.steps(name, law, TABLE_ROWS, width)),
            "growth" => {
                GROWTH_ROWS.iter().try_for_each(|&rows| self.steps(name, law, rows, GROWTH_WIDTH))
            }
            _ => self.products(name, law),
        }
    }
}

/// Updates a table for a batch of indices, and returns the loss.
type Step<'a> = &'a dyn Fn(&mut Array, &Array) -> Array;

/// The sum of the magnitudes, and a sum of the positive elements that depends on their order.
fn checksums(result: &Array) -> Result<Vec<f64>> {
    let values = result.to_vec::<f32>()?.into_iter().map(f64::from);
    let weighted = values.clone().zip((0..7).cycle()).map(|(x, k)| x.max(0.0) * f64::from(k));
    Ok(vec![values.map(f64::abs).sum(), weighted.sum()])
}

fn print(name: &str, law: Law, [rows, width]: [usize; 2], mode: &str, us: f64, check: Vec<f64>) {
    let law = format!("{law:?}").to_lowercase();
    let row = json!({
        "name": name, "law": law, "rows": rows, "width": width, "mode": mode,
        "us": us, "check": check,
    });
    println!("{row}");
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let (mut bench, mut names) = (Bench { budget: Duration::from_millis(500), scale: 1.0 }, vec![]);
    let mut args = std::env::args().skip(1);
    while let Some(arg) = args.next() {
        let mut number = || {
            let number = args.next().and_then(|word| word.parse().ok()).filter(|&x: &f64| x > 0.0);
            number.ok_or(format!("{arg} takes a positive number"))
        };
        match arg.as_str() {
            "--bench" => {} // Cargo passes it to every benchmark.
            "--seconds" => bench.budget = Duration::try_from_secs_f64(number()?)?,
            "--scale" => bench.scale = number()?,
            name if NAMES.contains(&name) => names.push(arg),
            _ => return Err(format!("there is no case or option {arg}").into()),
        }
    }
    for name in NAMES.into_iter().filter(|name| names.is_empty() || names.iter().any(|n| n == name))
    {
        LAWS.into_iter().try_for_each(|law| bench.run(name, law))?;
    }
    Ok(())
}
