//! Random graphs after derivatives and maps.

use fastrand::Rng;

use super::generator::{Generator, Style};
use crate::{Graph, Tensor, batch, interpret, jvp, vjp};

/// A random graph after one or two of `jvp`, `vjp` and `batch`, with inputs that it accepts.
pub fn transformed_graph(seed: u64) -> (Graph, Vec<Tensor>) {
    let mut rng = Rng::with_seed(!seed);
    let style = if rng.bool() { Style::Harsh } else { Style::Smooth };
    let (mut graph, mut inputs) = Generator::new(seed, style).with_lengths_up_to(17).generate();
    for _ in 0..rng.usize(1..=2) {
        let chosen: Vec<_> = inputs.iter().map(|_| rng.u8(..4) > 0).collect();
        let transformed = match rng.u8(..3) {
            0 => {
                let varied = inputs.iter().zip(&chosen).filter(|(_, chosen)| **chosen);
                inputs.extend(varied.map(|(x, _)| rotated(x, 1)).collect::<Vec<_>>());
                jvp(&graph, &chosen)
            }
            1 => {
                inputs.extend(interpret(&graph, &inputs).expect("the graph accepts its inputs"));
                vjp(&graph, &chosen, &vec![true; graph.outputs().len()])
            }
            _ => {
                let size = rng.usize(..4);
                inputs = in_lanes(&inputs, &chosen, size);
                batch(&graph, &size.into(), &chosen)
            }
        };
        graph = transformed.expect("every primitive has every transform");
    }
    (graph, inputs)
}

/// Gives the `mapped` inputs a first axis of this size. Each lane has the same elements in other
/// places, so that indices stay in range.
pub(crate) fn in_lanes(inputs: &[Tensor], mapped: &[bool], size: usize) -> Vec<Tensor> {
    let spread = |x: &Tensor| {
        let lanes: Vec<_> = (0..size).map(|lane| rotated(x, lane)).collect();
        let sizes = [&[size], x.sizes()].concat();
        Tensor::collect(x.dtype(), &sizes, lanes.iter().flat_map(Tensor::iter))
    };
    inputs
        .iter()
        .zip(mapped)
        .map(|(x, &mapped)| if mapped { spread(x) } else { x.clone() })
        .collect()
}

fn rotated(x: &Tensor, by: usize) -> Tensor {
    let len = x.iter().len();
    Tensor::collect(x.dtype(), x.sizes(), (0..len).map(|i| x.get((i + by) % len)))
}
