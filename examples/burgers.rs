//! Solves Burgers' equation with a physics-informed network, and checks it against the exact
//! solution.
//!
//! The equation is `u_t + u u_x = ν u_xx` for `x` in [-1, 1] and `t` in [0, 1], with
//! `u(x, 0) = -sin πx` and `u(±1, t) = 0`. The loss holds a second derivative of the network, so
//! its gradient takes a third.
//!
//! Adam alone solves it for ν = 0.1. For the ν = 0.01/π of Raissi, Perdikaris and Karniadakis
//! (2019) the solution forms a shock a hundredth as wide as the domain, and L-BFGS takes over.
//! An argument, if there is one, is the random seed.

mod common;

use std::env;
use std::f64::consts::PI;
use std::path::Path;
use std::time::Instant;

use common::{Outcome, forward, layers, train};
use jounce::prelude::*;
use plotters::prelude::*;

const ADAM_STEPS: u64 = 4000;
/// The random points at which each step of Adam tests the equation.
const ADAM_POINTS: usize = 512;

/// L-BFGS needs the same points in each step, and gets new ones for each round.
const ROUNDS: usize = 6;
const ROUND_STEPS: usize = 2500;
const ROUND_POINTS: usize = 4096;

/// A column of places and one of times.
type Points = (Array, Array);

/// A network, with the viscosity ν of the equation that it is to solve.
#[derive(Clone, Tree)]
struct Model {
    layers: Vec<nn::Linear>,
    viscosity: f64,
}

impl Model {
    /// The network's solution. Its form meets the initial and boundary conditions whatever the
    /// weights are, so the loss needs only the equation.
    fn solution(&self, x: &Array, t: &Array) -> Array {
        t * (1.0 - x.square()) * forward(&self.layers, &concatenate([x, t], 1)) - (PI * x).sin()
    }

    /// The amount by which the network misses the equation at each point.
    fn residual(&self, (x, t): &Points) -> Array {
        // Each point's value depends on that point alone, so the gradient of a sum holds every slope.
        let u_t = grad(|t: &Array| self.solution(x, t).sum(..));
        let u_x = grad(|x: &Array| self.solution(x, t).sum(..));
        let u_xx = grad(|x: &Array| u_x(x).sum(..));
        u_t(t) + self.solution(x, t) * u_x(x) - self.viscosity * u_xx(x)
    }

    fn loss(&self, points: &Points) -> Array {
        self.residual(points).square().mean(..)
    }
}

fn random_points(count: usize, dtype: DType) -> Points {
    (2.0 * Array::uniform([count, 1], dtype) - 1.0, Array::uniform([count, 1], dtype))
}

/// Trains a new network with Adam.
fn fit(viscosity: f64, widths: &[usize]) -> Outcome<Model> {
    let schedule = optim::Schedule::cosine(1e-2, ADAM_STEPS, 1e-4);
    let step = hybridize_mut(|(model, adam): &mut (Model, optim::Adam), (): &()| {
        let points = random_points(ADAM_POINTS, DType::F32);
        let (loss, slopes) = value_and_grad(|model: &Model| model.loss(&points))(model);
        adam.set_rate(schedule.at(adam.steps()));
        adam.update(model, &slopes);
        loss
    });
    let model = Model { layers: layers(widths), viscosity };
    let adam = optim::Adam::new(&model, 0.0);
    let mut state = (model, adam);
    train(ADAM_STEPS, || step(&mut state, &()))?;
    Ok(state.0)
}

/// Random points, about half of them spread evenly and half in proportion to the residual. Few of
/// an even spread would fall in the shock.
fn hard_points(model: &Model) -> Points {
    let candidates = random_points(16 * ROUND_POINTS, DType::F64);
    let miss = model.residual(&candidates).abs().flatten();
    let weights = &miss / miss.mean(..) + 1.0;
    // The winners of a race with exponential times are a weighted sample without repeats.
    let speeds = &weights / -Array::uniform(weights.dims(), DType::F64).log();
    let (_, rows) = speeds.topk(ROUND_POINTS, 0);
    candidates.map(|column| column.take(&rows, 0))
}

/// Trains a network further with L-BFGS, in `f64`: the rounding of `f32` would stop it early.
fn refine(model: &Model) -> Outcome<Model> {
    let mut model = model.map(|leaf| leaf.astype(DType::F64));
    let (lbfgs, start) =
        (optim::Lbfgs::default().history(200).iterations(ROUND_STEPS), Instant::now());
    for round in 1..=ROUNDS {
        let points = hard_points(&model);
        let loss = lbfgs.minimise(&mut model, |model| model.loss(&points))?.loss;
        println!("L-BFGS round {round} of {ROUNDS}: loss {loss:.2e} after {:.1?}", start.elapsed());
    }
    Ok(model)
}

/// The Cole–Hopf solution: a weighted mean of the initial values around each place. The weights
/// fall off like a Gaussian, so a plain sum integrates them to the precision of `f64`.
fn exact(viscosity: f64, x: &Array, t: &Array) -> Array {
    // The Gaussian must outweigh the other factor, which varies by exp(1 / πν).
    let reach = (36.0 + 1.0 / (PI * viscosity)).sqrt();
    let z = Array::linspace(-reach, reach, 241, DType::F64);
    let angle = PI * (x - (4.0 * viscosity * t).sqrt() * &z);
    let weights = (-angle.cos() / (2.0 * PI * viscosity) - z.square()).softmax(-1);
    -(angle.sin() * weights).sum(keep(-1))
}

/// The relative L2 error on the published grid of 256 places and 100 times.
fn error(model: &Model) -> Outcome<f64> {
    let places = Array::linspace(-1.0, 1.0, 256, DType::F64);
    let times = Array::linspace(0.0, 0.99, 100, DType::F64).expand_dims(1);
    let [x, t] = [places, times].map(|axis| axis.broadcast_to([100, 256]).reshape([-1, 1]));
    let truth = exact(model.viscosity, &x, &t);
    Ok(((model.solution(&x, &t) - &truth).norm(..) / truth.norm(..)).item()?)
}

/// Draws the exact solution as lines and the network's as dots, at a few times.
fn draw(model: &Model, path: &Path) -> Outcome {
    let canvas = SVGBackend::new(path, (800, 500)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let caption =
        format!("Burgers' equation, ν = {:.4}: exact (lines) and learned (dots)", model.viscosity);
    let mut chart = ChartBuilder::on(&canvas)
        .caption(caption, ("sans-serif", 22))
        .margin(20)
        .x_label_area_size(40)
        .y_label_area_size(55)
        .build_cartesian_2d(-1.0..1.0, -1.1..1.1)?;
    let tick = |y: &f64| format!("{y:.1}").replace("-0.0", "0.0");
    chart
        .configure_mesh()
        .disable_mesh()
        .x_desc("x")
        .y_desc("u")
        .y_label_formatter(&tick)
        .draw()?;

    // The places crowd towards the shock in the middle.
    let x = Array::linspace(-1.0, 1.0, 401, DType::F64).expand_dims(1);
    let x = &x * x.abs();
    let curve = |u: &Array| Result::<_>::Ok(x.to_vec::<f64>()?.into_iter().zip(u.to_vec::<f64>()?));
    for (time, colour) in [(0.0, BLACK), (0.25, BLUE), (0.5, MAGENTA), (1.0, RED)] {
        let t = full_like(&x, time);
        chart
            .draw_series(LineSeries::new(curve(&exact(model.viscosity, &x, &t))?, colour))?
            .label(format!("t = {time}"))
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour));
        let dots = curve(&model.solution(&x, &t))?.step_by(5);
        chart.draw_series(dots.map(|point| Circle::new(point, 3, colour.filled())))?;
    }
    chart.configure_series_labels().position(SeriesLabelPosition::UpperRight).draw()?;
    Ok(canvas.present()?)
}

fn report(model: &Model, file: &str) -> Outcome {
    let (model, path) = (model.map(|leaf| leaf.astype(DType::F64)), env::temp_dir().join(file));
    draw(&model, &path)?;
    println!("drew both solutions in {}", path.display());
    println!("error {:.4}", error(&model)?);
    Ok(())
}

fn main() -> Outcome {
    random::seed(env::args().nth(1).map_or(Ok(0), |seed| seed.parse())?);
    println!("ν = 0.1");
    report(&fit(0.1, &[2, 32, 32, 32, 1])?, "jounce-burgers.svg")?;
    println!("\nν = 0.01/π");
    let rough = fit(0.01 / PI, &[2, 16, 16, 16, 16, 16, 1])?;
    report(&refine(&rough)?, "jounce-burgers-shock.svg")
}
