//! Finds the length and the friction of a pendulum from noisy readings of its angle, by
//! differentiating through the solver of its equation, `θ'' = -(g / length) sin θ - friction θ'`.

use jounce::prelude::*;

const GRAVITY: f64 = 9.81;
const TIME_STEP: f64 = 0.01;
const READINGS: usize = 60;
const STEPS_PER_READING: usize = 5;
/// The length in metres, and the friction per second.
const TRUTH: [f64; 2] = [1.3, 0.25];
const NOISE: f64 = 0.005;

/// One step of the classical Runge–Kutta method.
fn rk4(rate: impl Fn(&Array) -> Array, y: &Array) -> Array {
    let k1 = rate(y);
    let k2 = rate(&(y + TIME_STEP / 2.0 * &k1));
    let k3 = rate(&(y + TIME_STEP / 2.0 * &k2));
    let k4 = rate(&(y + TIME_STEP * &k3));
    y + TIME_STEP / 6.0 * (k1 + 2.0 * (k2 + k3) + k4)
}

fn pair(x: &Array) -> [Array; 2] {
    [x.slice(s![0]), x.slice(s![1])]
}

/// The angle at each reading, after a release from rest at one radian.
fn angles(parameters: &Array) -> Array {
    let [length, friction] = pair(parameters);
    let rate = |state: &Array| {
        let [angle, speed] = pair(state);
        stack([&speed, &(-GRAVITY / &length * angle.sin() - &friction * &speed)], 0)
    };
    let advance = |state: &Array, _: &Array| {
        let state = iterate(STEPS_PER_READING, |state| rk4(rate, state), state);
        (state.clone(), state.slice(s![0]))
    };
    scan(advance, &array([1.0, 0.0f64]), &zeros([READINGS])).1
}

fn main() -> Result<()> {
    random::seed(0);
    let noise = NOISE * random::normal(READINGS).astype(DType::F64);
    let readings = angles(&array(TRUTH)) + noise;

    let loss = |parameters: &Array| (angles(parameters) - &readings).square().mean(..);
    let descend = hybridize_mut(|(parameters, velocity): &mut (Array, Array), (): &()| {
        let (value, slope) = value_and_grad(loss)(parameters);
        *velocity = 0.8 * &*velocity - 0.1 * slope;
        *parameters += &*velocity;
        value
    });
    let mut state = (array([1.0, 0.0f64]), array([0.0, 0.0f64]));
    for step in 0..=150 {
        let value = descend(&mut state, &()).item::<f64>()?;
        if step % 25 == 0 {
            println!("step {step:3}: loss {value:.2e}");
        }
    }
    let found = state.0.to_vec::<f64>()?;
    println!(
        "length {:.3} (truly {}), friction {:.3} (truly {})",
        found[0], TRUTH[0], found[1], TRUTH[1]
    );
    println!("error {:.4}", (&state.0 - array(TRUTH)).abs().max(..).item::<f64>()?);
    Ok(())
}
