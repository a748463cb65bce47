//! Recovers a complex signal from the magnitudes of its coded diffraction patterns.
//!
//! A detector sees `|fft(mask * signal)|` for a few random masks, and no phases. Gradient descent
//! on the complex signal, from a random guess, finds it up to one phase that no magnitude shows.

use std::env;
use std::f64::consts::TAU;
use std::path::Path;

use jounce::fft::Norm;
use jounce::prelude::*;
use plotters::prelude::*;

const POINTS: usize = 256;
const MASKS: usize = 8;
const STEPS: usize = 500;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// `exp(2πi turns)`.
fn phasor(turns: &Array) -> Array {
    complex(0.0, TAU * turns).exp()
}

/// What the detector sees: a row of magnitudes for each mask.
fn patterns(signal: &Array, masks: &Array) -> Array {
    fft::options().norm(Norm::Ortho).fft(&(masks * signal)).abs()
}

fn recover(seen: &Array, masks: &Array) -> Array {
    let misfit = |guess: &Array| (patterns(guess, masks) - seen).square().mean(0).sum(..) / 2.0;
    // The gradient is ∂L/∂Re + i ∂L/∂Im, so a step against it goes downhill.
    let descend = |guess: &Array| guess - grad(misfit)(guess);
    iterate(STEPS, descend, &phasor(&random::uniform(POINTS)))
}

fn draw(times: &Array, signal: &Array, found: &Array, path: &Path) -> Outcome {
    let canvas = SVGBackend::new(path, (800, 500)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&canvas)
        .caption("Phase retrieval: true (lines) and recovered (dots)", ("sans-serif", 22))
        .margin(20)
        .x_label_area_size(40)
        .y_label_area_size(55)
        .build_cartesian_2d(-1.0f32..1.0, -1.1f32..1.1)?;
    let tick = |y: &f32| format!("{y:.1}").replace("-0.0", "0.0");
    let mut mesh = chart.configure_mesh();
    mesh.disable_mesh().x_desc("t").x_label_formatter(&tick).y_label_formatter(&tick).draw()?;

    let curve = |y: Array| Result::<_>::Ok(times.to_vec::<f32>()?.into_iter().zip(y.to_vec()?));
    let parts = [
        ("real", BLUE, signal.real(), found.real()),
        ("imaginary", RED, signal.imag(), found.imag()),
    ];
    for (name, colour, line, dots) in parts {
        chart
            .draw_series(LineSeries::new(curve(line)?, colour))?
            .label(name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour));
        chart.draw_series(curve(dots)?.map(|point| Circle::new(point, 2, colour.filled())))?;
    }
    chart.configure_series_labels().position(SeriesLabelPosition::UpperRight).draw()?;
    Ok(canvas.present()?)
}

fn main() -> Outcome {
    random::seed(0);
    let times = linspace(-1.0, 1.0, POINTS);
    let chirp = phasor(&(2.0 * (&times + 1.0).square()));
    let signal = (-2.0 * times.square()).exp() * chirp;
    let masks = phasor(&random::uniform([MASKS, POINTS]));

    let found = recover(&patterns(&signal, &masks), &masks);
    let found = &found * (found.conj() * &signal).sum(..).sign();

    let path = env::temp_dir().join("jounce-phase-retrieval.svg");
    draw(&times, &signal, &found, &path)?;
    println!("drew both signals in {}", path.display());
    println!("error {:.1e}", ((found - &signal).norm(..) / signal.norm(..)).item::<f32>()?);
    Ok(())
}
