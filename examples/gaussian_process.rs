//! Fits a Gaussian process to noisy readings of a curve, and draws its prediction. The length
//! scale, the amplitude and the noise maximise the marginal likelihood, by Newton's method, which
//! takes second derivatives through a Cholesky factorisation.

use std::env;
use std::f64::consts::TAU;
use std::path::Path;

use jounce::linalg::{self, Eigh, Triangle};
use jounce::prelude::*;
use plotters::prelude::*;

const READINGS: usize = 80;
const NOISE: f64 = 0.15;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn truth(x: &Array) -> Array {
    x.sin() + 0.5 * (2.3 * x).cos()
}

/// A process with a squared-exponential covariance, conditioned on readings.
struct Process {
    length: Array,
    amplitude: Array,
    places: Array,
    /// The Cholesky factor of the covariance of the readings.
    factor: Array,
    /// The readings, in the basis where they are independent with variance one.
    whitened: Array,
}

fn covariance(a: &Array, b: &Array, length: &Array, amplitude: &Array) -> Array {
    amplitude.square() * (-0.5 * ((a.expand_dims(1) - b) / length).square()).exp()
}

impl Process {
    /// `logs` has the logarithms of the length scale, the amplitude and the noise.
    fn new(logs: &Array, places: &Array, readings: &Array) -> Self {
        let [length, amplitude, noise] = [0, 1, 2].map(|i| logs.slice(s![i]).exp());
        let noise = noise.square() * ones_like(places).diag(0);
        let factor = linalg::cholesky(&(covariance(places, places, &length, &amplitude) + noise));
        let whitened = linalg::solve_triangular(&factor, readings, Triangle::Lower);
        Self { length, amplitude, places: places.clone(), factor, whitened }
    }

    /// Minus the logarithm of the marginal likelihood.
    fn surprise(&self) -> Array {
        (0.5 * (self.whitened.square() + TAU.ln()) + self.factor.diag(0).log()).sum(..)
    }

    /// The mean and the standard deviation of the curve at some places.
    fn predict(&self, x: &Array) -> (Array, Array) {
        let across = covariance(&self.places, x, &self.length, &self.amplitude);
        let shared = linalg::solve_triangular(&self.factor, &across, Triangle::Lower);
        (self.whitened.matmul(&shared), (self.amplitude.square() - shared.square().sum(0)).sqrt())
    }
}

fn fit(places: &Array, readings: &Array) -> Result<Array> {
    let loss = |logs: &Array| Process::new(logs, places, readings).surprise();
    let step = hybridize_mut(|logs: &mut Array, (): &()| {
        let (value, slope) = value_and_grad(loss)(logs);
        // With its curvatures made positive, Newton's step leads downhill even from a saddle.
        let Eigh { values, vectors } = linalg::eigh(&hessian(loss)(logs));
        let change = vectors.matmul(slope.matmul(&vectors) / values.abs().maximum(1.0));
        *logs -= &change / (2.0 * change.norm(..)).maximum(1.0);
        value
    });
    let mut logs = array([0.0, 0.0, 0.0f64]);
    for i in 0..=12 {
        let value = step(&mut logs, &()).item::<f64>()?;
        if i % 2 == 0 {
            println!("step {i:2}: log likelihood {:.4}", -value);
        }
    }
    Ok(logs)
}

fn draw(process: &Process, readings: &Array, path: &Path) -> Outcome {
    let canvas = SVGBackend::new(path, (800, 500)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&canvas)
        .caption("A Gaussian process, within two standard deviations", ("sans-serif", 22))
        .margin(20)
        .x_label_area_size(40)
        .y_label_area_size(55)
        .build_cartesian_2d(-7.0..7.0, -3.5..3.5)?;
    chart.configure_mesh().disable_mesh().x_desc("x").y_desc("y").draw()?;

    let points = |x: &Array, y: &Array| -> Result<Vec<(f64, f64)>> {
        Ok(x.to_vec()?.into_iter().zip(y.to_vec()?).collect())
    };
    let x = Array::linspace(-7.0, 7.0, 281, DType::F64);
    let (mean, deviation) = process.predict(&x);
    let mut band = points(&x, &(&mean + 2.0 * &deviation))?;
    band.extend(points(&x, &(&mean - 2.0 * &deviation))?.iter().rev());
    chart.draw_series([Polygon::new(band, BLUE.mix(0.15))])?;
    for (name, y, colour) in [("truth", truth(&x), RED), ("prediction", mean, BLUE)] {
        chart
            .draw_series(LineSeries::new(points(&x, &y)?, colour))?
            .label(name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour));
    }
    let dots = points(&process.places, readings)?;
    chart.draw_series(dots.into_iter().map(|point| Circle::new(point, 2, BLACK.filled())))?;
    chart.configure_series_labels().position(SeriesLabelPosition::UpperMiddle).draw()?;
    Ok(canvas.present()?)
}

fn main() -> Outcome {
    random::seed(0);
    let places = 10.0 * random::uniform(READINGS).astype(DType::F64) - 5.0;
    let readings = truth(&places) + NOISE * random::normal(READINGS).astype(DType::F64);

    let logs = fit(&places, &readings)?;
    let found = logs.exp().to_vec::<f64>()?;
    println!(
        "length scale {:.3}, amplitude {:.3}, noise {:.3} (truly {NOISE})",
        found[0], found[1], found[2]
    );

    let process = Process::new(&logs, &places, &readings);
    let path = env::temp_dir().join("jounce-gaussian-process.svg");
    draw(&process, &readings, &path)?;
    println!("drew the prediction in {}", path.display());

    let x = Array::linspace(-5.0, 5.0, 201, DType::F64);
    let error = (process.predict(&x).0 - truth(&x)).square().mean(..).sqrt();
    println!("error {:.4}", error.item::<f64>()?);
    Ok(())
}
