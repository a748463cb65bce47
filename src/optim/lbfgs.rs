//! The limited-memory BFGS method.

use std::collections::VecDeque;
use std::fmt;
use std::ops::ControlFlow;

use jounce_ir::Result;

use super::line_search::{Sample, search};
use super::objective::{Point, check, dot, flatten, prober, read, unflatten};
use super::{Parameters, number};
use crate::array::caller;
use crate::ops::ensure;
use crate::{Array, Tree, eval, hybridize, hybridize_mut, stack, zeros_like};

/// L-BFGS with a strong Wolfe line search, for a smooth loss that gives the same value each time.
///
/// ```
/// # use jounce::prelude::*;
/// let rosenbrock = |(x, y): &(Array, Array)| (1.0 - x).square() + 100.0 * (y - x * x).square();
/// let mut point = (array(-1.2f64), array(1.0f64));
/// let minimum = optim::Lbfgs::default().minimise(&mut point, rosenbrock)?;
/// assert_eq!(minimum.stop, optim::Stop::Gradient);
/// assert!((point.0.item::<f64>()? - 1.0).abs() < 1e-6);
/// # Ok::<(), jounce::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Lbfgs {
    history: usize,
    iterations: usize,
    gradient_tolerance: f64,
    loss_tolerance: f64,
}

/// How far [`Lbfgs`] has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The lowest loss so far.
    pub loss: f64,
    /// The steps taken.
    pub iterations: usize,
    /// How often the loss and its gradient have been computed.
    pub evaluations: usize,
}

/// Where [`Lbfgs`] ended, and why.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Minimum {
    /// The loss at the parameters that it left.
    pub loss: f64,
    /// The steps taken.
    pub iterations: usize,
    /// How often the loss and its gradient were computed.
    pub evaluations: usize,
    /// Why it went no further.
    pub stop: Stop,
}

/// A reason for [`Lbfgs`] to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// No element of the gradient exceeds the tolerance.
    Gradient,
    /// A step lowered the loss by no more than the tolerance.
    Loss,
    /// No step along the gradient lowers the loss, as happens at the limit of its precision.
    LineSearch,
    /// The limit of iterations was reached.
    Iterations,
    /// The observer asked for it.
    Observer,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gradient => "the gradient is within the tolerance",
            Self::Loss => "the loss has stopped falling",
            Self::LineSearch => "no step along the gradient lowers the loss",
            Self::Iterations => "the limit of iterations was reached",
            Self::Observer => "the observer asked to stop",
        })
    }
}

impl Default for Lbfgs {
    fn default() -> Self {
        Self { history: 20, iterations: 1000, gradient_tolerance: 1e-7, loss_tolerance: 0.0 }
    }
}

impl Lbfgs {
    /// Sets how many past steps shape the next; 20 by default. Each takes twice the memory of the
    /// parameters.
    pub fn history(self, history: usize) -> Self {
        Self { history, ..self }
    }

    /// Sets the most steps to take; 1,000 by default.
    pub fn iterations(self, iterations: usize) -> Self {
        Self { iterations, ..self }
    }

    /// Stops when no element of the gradient is larger than this; 1e-7 by default.
    pub fn gradient_tolerance(self, gradient_tolerance: f64) -> Self {
        Self { gradient_tolerance, ..self }
    }

    /// Stops when a step lowers the loss by no more than this part of it; 0 by default.
    pub fn loss_tolerance(self, loss_tolerance: f64) -> Self {
        Self { loss_tolerance, ..self }
    }

    /// Moves the parameters of `model` to a local minimum of `loss`, which is traced once.
    /// [`Frozen`](crate::Frozen) and integer leaves stay as they are.
    ///
    /// It is an error if the loss or its gradient is not finite at the start. A trial step at
    /// which they are not is shortened. After an error the model is as it was.
    #[track_caller]
    pub fn minimise<T: Tree>(&self, model: &mut T, loss: impl Fn(&T) -> Array) -> Result<Minimum> {
        self.minimise_observed(model, loss, |_| ControlFlow::Continue(()))
    }

    /// Like [`minimise`](Self::minimise), with a call of `observe` after each step, which may end
    /// the search.
    #[track_caller]
    pub fn minimise_observed<T: Tree>(
        &self,
        model: &mut T,
        loss: impl Fn(&T) -> Array,
        mut observe: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Minimum> {
        let (chosen, origin) = (Parameters::of(model), caller("minimise"));
        let loss = |parameters: &Vec<Array>| {
            let mut trial = model.clone();
            chosen.set(&mut trial, parameters.clone());
            loss(&trial)
        };
        let outcome = self.run(&chosen.get(model), &loss, &mut observe);
        let (parameters, minimum) = outcome.map_err(|error| error.at(origin))?;
        chosen.set(model, parameters);
        Ok(minimum)
    }

    fn run(
        &self,
        start: &[Array],
        loss: &dyn Fn(&Vec<Array>) -> Array,
        observe: &mut dyn FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<(Vec<Array>, Minimum)> {
        check(start)?;
        let (probe, mut memory) = (prober(loss, start), Memory::new(self.history));
        let x = flatten(start).detach();
        let mut here = probe(&x, 0.0, &x.beside(zeros_like(&x)))?;
        ensure!(here.loss.is_finite(), "the loss is {} at the start", here.loss);
        ensure!(here.steepest.is_finite(), "the gradient holds {} at the start", here.steepest);

        let (mut iterations, mut evaluations, mut reason) = (0, 1, None);
        let stop = loop {
            match reason {
                _ if here.steepest <= self.gradient_tolerance.max(0.0) => break Stop::Gradient,
                Some(reason) => break reason,
                None if iterations == self.iterations => break Stop::Iterations,
                None => {}
            }
            let (direction, slope) = memory.direction(&here)?;
            let along = |step| {
                evaluations += 1;
                let point = probe(&here.x, step, &direction)?;
                Ok((Sample { step, loss: point.loss, slope: point.slope }, point))
            };
            let start = Sample { step: 0.0, loss: here.loss, slope };
            let next = if slope < 0.0 { search(start, 1.0, along)? } else { None };
            let Some(next) = next else {
                // Past steps can mislead, so the gradient alone has the last word.
                reason = (!memory.forget()).then_some(Stop::LineSearch);
                continue;
            };
            memory.remember(&here, &next)?;
            if here.loss - next.loss <= self.loss_tolerance * here.loss.abs() {
                reason = Some(Stop::Loss);
            }
            (here, iterations) = (next, iterations + 1);
            if observe(Progress { loss: here.loss, iterations, evaluations }).is_break() {
                reason = Some(Stop::Observer);
            }
        };
        let parameters = unflatten(&here.x, start);
        eval(&parameters)?;
        Ok((parameters, Minimum { loss: here.loss, iterations, evaluations, stop }))
    }
}

/// A past step, how the gradient changed over it, and their inner product.
#[derive(Clone, Tree)]
struct Pair {
    step: Array,
    change: Array,
    product: Array,
}

/// The last few steps, which stand for the inverse of the Hessian. Each program works on one of
/// them, so that their number is not compiled in.
struct Memory {
    capacity: usize,
    pairs: VecDeque<Pair>,
    /// The inverse of the curvature along the last step.
    scale: Option<f64>,
    pair: Program<[Array; 4], (Pair, Array)>,
    remove: Update<Pair, Array>,
    restore: Update<(Pair, Array), ()>,
    rescale: Update<Array, ()>,
    slope: Program<[Array; 2], Array>,
}

type Program<X, Y> = Box<dyn Fn(&X) -> Y>;

/// A program that overwrites a vector.
type Update<X, Y> = Box<dyn Fn(&mut Array, &X) -> Y>;

impl Memory {
    fn new(capacity: usize) -> Self {
        let pair = hybridize(|[x, gradient, next_x, next_gradient]: &[Array; 4]| {
            let (step, change) = (next_x - x, next_gradient - gradient);
            let product = dot(&step, &change);
            let figures = stack([&product, &dot(&change, &change)], 0);
            (Pair { step, change, product }, figures)
        });
        let remove = hybridize_mut(|q: &mut Array, pair: &Pair| {
            let share = dot(&pair.step, q) / &pair.product;
            *q -= &share * &pair.change;
            share
        });
        let restore = hybridize_mut(|q: &mut Array, (pair, share): &(Pair, Array)| {
            *q += (share - dot(&pair.change, q) / &pair.product) * &pair.step;
        });
        Self {
            capacity,
            pairs: VecDeque::new(),
            scale: None,
            pair: Box::new(pair),
            remove: Box::new(remove),
            restore: Box::new(restore),
            rescale: Box::new(hybridize_mut(|q: &mut Array, factor: &Array| *q *= factor)),
            slope: Box::new(hybridize(|[a, b]: &[Array; 2]| dot(a, b))),
        }
    }

    /// The step to the minimum of the quadratic model, by the two-loop recursion, and the slope of
    /// the loss along it. With nothing to go by, no parameter moves by more than 1.
    fn direction(&self, here: &Point) -> Result<(Array, f64)> {
        let mut q = here.gradient.clone();
        (self.rescale)(&mut q, &number(-1.0, &here.x));
        let shares: Vec<_> =
            self.pairs.iter().rev().map(|pair| (self.remove)(&mut q, pair)).collect();
        (self.rescale)(&mut q, &number(self.scale.unwrap_or(1.0 / here.steepest), &here.x));
        for (pair, share) in self.pairs.iter().zip(shares.into_iter().rev()) {
            (self.restore)(&mut q, &(pair.clone(), share));
        }
        let [slope] = read(&(self.slope)(&[here.gradient.clone(), q.clone()]))?;
        Ok((q, slope))
    }

    fn remember(&mut self, from: &Point, to: &Point) -> Result<()> {
        let (pair, figures) =
            (self.pair)(&[&from.x, &from.gradient, &to.x, &to.gradient].map(Array::clone));
        let [product, square] = read(&figures)?;
        let scale = product / square;
        // Only a positive curvature keeps later directions pointing downhill.
        if scale > 0.0 && scale.is_finite() {
            self.scale = Some(scale);
            self.pairs.push_back(pair);
            if self.pairs.len() > self.capacity {
                self.pairs.pop_front();
            }
        }
        Ok(())
    }

    /// Returns whether there was anything to forget.
    fn forget(&mut self) -> bool {
        self.pairs.clear();
        self.scale.take().is_some()
    }
}
