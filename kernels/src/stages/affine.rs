//! A plan for all sizes.
//!
//! A kernel takes its number of rows as an argument. So when only first axes vary, plans for
//! different sizes differ only in extents, offsets and lengths, and those are affine in the sizes.
//! Fusing at a few large sizes finds the coefficients, and fusion itself needs no symbols.

use jounce_ir::Dim;

use crate::fusion::{Plan, Step};

pub struct AffinePlan {
    /// The plan with zero for each number.
    skeleton: Plan,
    /// For each number, its constant term and then its factor for each size.
    coefficients: Vec<i64>,
}

impl AffinePlan {
    /// Fits the plans that `probe` makes for `count` sizes, if they are affine. It may return more
    /// numbers to fit, which must be so too.
    pub fn fit(count: usize, probe: impl Fn(&[usize]) -> Option<(Plan, Vec<i64>)>) -> Option<Self> {
        let measure = |sizes: &[usize]| {
            let (mut plan, extra) = probe(sizes)?;
            let mut numbers = Vec::new();
            map_numbers(&mut plan, |number| {
                numbers.push(number);
                0
            });
            numbers.extend(extra);
            Some((plan, numbers))
        };
        let (base, other) = (unrelated(0..count), unrelated(count..2 * count));
        let (skeleton, numbers) = measure(&base)?;
        let alike = |sizes: &[usize]| Some(measure(sizes).filter(|(plan, _)| *plan == skeleton)?.1);
        let mut coefficients = vec![0; numbers.len() * (count + 1)];
        coefficients.chunks_mut(count + 1).zip(&numbers).for_each(|(row, &number)| row[0] = number);
        for size in 0..count {
            let mut moved = base.clone();
            moved[size] += 1;
            let rows = coefficients.chunks_mut(count + 1);
            for ((row, before), after) in rows.zip(&numbers).zip(alike(&moved)?) {
                row[size + 1] = after - before;
                row[0] = row[0].checked_sub(row[size + 1].checked_mul(base[size] as i64)?)?;
            }
        }
        let expected = alike(&other)?;
        let fitted = Self { skeleton, coefficients };
        let holds = fitted.numbers(&other).eq(expected);
        holds.then_some(fitted)
    }

    /// The plan for some sizes, and the further numbers.
    pub fn at(&self, sizes: &[usize]) -> (Plan, impl Iterator<Item = i64>) {
        let (mut plan, mut numbers) = (self.skeleton.clone(), self.numbers(sizes));
        map_numbers(&mut plan, |_| numbers.next().expect("each number has been fitted"));
        let Plan { steps, arrays, .. } = &mut plan;
        steps.retain(|step| match step {
            Step::Kernel(launch) => !launch.outer.contains(&0) || launch.totals().next().is_some(),
            Step::Routine { op, result, .. } => arrays[*result] > 0 || op.can_fault(),
            Step::Control { .. } => true,
        });
        (plan, numbers)
    }

    fn numbers(&self, sizes: &[usize]) -> impl Iterator<Item = i64> {
        self.coefficients.chunks(sizes.len() + 1).map(move |row| {
            let terms = row[1..].iter().zip(sizes).map(|(&a, &size)| a.saturating_mul(size as i64));
            terms.fold(row[0], i64::saturating_add)
        })
    }
}

/// Sizes of a million or two, with no simple relation that fusion could take for a rule.
fn unrelated(seeds: std::ops::Range<usize>) -> Vec<usize> {
    let scatter = |seed: usize| (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = |x: u64| (x ^ x >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 44;
    seeds.map(|seed| bits(scatter(seed)) as usize | 1 << 20 | 1).collect()
}

/// Replaces each number of a plan that is not part of a kernel's code.
fn map_numbers(plan: &mut Plan, mut map: impl FnMut(i64) -> i64) {
    let mut all = |sizes: &mut [usize], strides: &mut [isize]| {
        sizes.iter_mut().for_each(|size| *size = map(*size as i64) as usize);
        strides.iter_mut().for_each(|stride| *stride = map(*stride as i64) as isize);
    };
    all(&mut plan.arrays, &mut []);
    for step in &mut plan.steps {
        match step {
            Step::Kernel(launch) => {
                all(&mut launch.outer, &mut []);
                for binding in &mut launch.bindings {
                    all(std::slice::from_mut(&mut binding.offset), &mut binding.strides);
                }
            }
            Step::Control { .. } => unreachable!("it is a stage of its own"),
            Step::Routine { op, operands, .. } => {
                for (.., layout) in operands {
                    all(&mut layout.sizes, &mut layout.strides);
                    all(std::slice::from_mut(&mut layout.offset), &mut []);
                }
                if let [len] = op.dims() {
                    let mut len = [len.fixed().expect("a plan's sizes are numbers")];
                    all(&mut len, &mut []);
                    *op = op.map_dims(&|_| Dim::from(len[0]));
                }
            }
        }
    }
}
