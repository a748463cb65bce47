//! Recurrent layers, each as a scan over time.

use super::Rule::Many;
use super::{Node, Table, along};
use crate::import::onnx::node::dims;
use crate::import::onnx::unsupported;
use crate::{Array, Dim, Result, arange, scan, scan_reverse, select, stack};

pub const TABLE: Table = &[
    ("RNN", Many(|n| layer(n, &Kind { gates: 1, states: 1, activations: &["Tanh"], step: rnn }))),
    ("GRU", Many(gru_layer)),
    ("LSTM", Many(lstm_layer)),
];

struct Kind {
    gates: usize,
    /// How many arrays a step hands on. The first is also its output.
    states: usize,
    /// The defaults.
    activations: &'static [&'static str],
    /// The next states, from the input's share of the gates and the last states.
    step: fn(&Cell, &Array, &[Array]) -> Vec<Array>,
}

/// What one direction needs at every step.
struct Cell {
    hidden: Dim,
    /// `[hidden, gates * hidden]`.
    recurrence: Array,
    bias: Array,
    peepholes: Option<Array>,
    activations: Vec<fn(&Array) -> Array>,
    clip: Option<f64>,
}

impl Cell {
    /// Gate `i`'s part of the last axis.
    fn gate(&self, x: &Array, i: usize) -> Array {
        x.slice_axis(-1, &self.hidden * &i.into()..&self.hidden * &(i + 1).into())
    }

    fn activate(&self, i: usize, x: Array) -> Array {
        self.activations[i](&self.clip.map_or(x.clone(), |limit| x.clip(-limit, limit)))
    }

    fn recur(&self, h: &Array) -> Array {
        h.matmul(&self.recurrence) + &self.bias
    }
}

fn gru_layer(n: &Node) -> Result<Vec<Array>> {
    let step = if n.get("linear_before_reset", false)? { gru::<true> } else { gru::<false> };
    layer(n, &Kind { gates: 3, states: 1, activations: &["Sigmoid", "Tanh"], step })
}

fn lstm_layer(n: &Node) -> Result<Vec<Array>> {
    supported!(!n.get("input_forget", false)?, "input_forget = 1");
    layer(n, &Kind { gates: 4, states: 2, activations: &["Sigmoid", "Tanh", "Tanh"], step: lstm })
}

fn rnn(cell: &Cell, x: &Array, states: &[Array]) -> Vec<Array> {
    vec![cell.activate(0, x + cell.recur(&states[0]))]
}

fn gru<const RESETS_LAST: bool>(cell: &Cell, x: &Array, states: &[Array]) -> Vec<Array> {
    let (h, recurred) = (&states[0], cell.recur(&states[0]));
    let [update, reset] =
        [0, 1].map(|i| cell.activate(0, cell.gate(x, i) + cell.gate(&recurred, i)));
    let past = match RESETS_LAST {
        true => reset * cell.gate(&recurred, 2),
        false => (reset * h).matmul(cell.gate(&cell.recurrence, 2)) + cell.gate(&cell.bias, 2),
    };
    vec![(1.0 - &update) * cell.activate(1, cell.gate(x, 2) + past) + update * h]
}

fn lstm(cell: &Cell, x: &Array, states: &[Array]) -> Vec<Array> {
    let (gates, c) = (x + cell.recur(&states[0]), &states[1]);
    let gate = |i, c: &Array| {
        let peep = cell.peepholes.iter().map(|peepholes| cell.gate(peepholes, i) * c);
        cell.activate(0, peep.fold(cell.gate(&gates, i), |sum, term| sum + term))
    };
    let c = gate(2, c) * c + gate(0, c) * cell.activate(1, cell.gate(&gates, 3));
    vec![gate(1, &c) * cell.activations[2](&c), c]
}

fn activation(name: &str) -> Result<fn(&Array) -> Array> {
    match name {
        "Sigmoid" => Ok(Array::sigmoid),
        "Tanh" => Ok(Array::tanh),
        "Relu" => Ok(Array::relu),
        _ => Err(unsupported(format!("the activation {name}"))),
    }
}

fn layer(n: &Node, kind: &Kind) -> Result<Vec<Array>> {
    let reversals: &[bool] =
        match n.choice("direction", &["forward", "reverse", "bidirectional"])? {
            "forward" => &[false],
            "reverse" => &[true],
            _ => &[false, true],
        };
    let [directions, rows, hidden] = dims(n.input(2)?)?;
    ensure!(
        directions.fixed() == Some(reversals.len())
            && *rows == hidden * &kind.gates.into()
            && n.attribute::<usize>("hidden_size")?.is_none_or(|size| hidden.fixed() == Some(size)),
        "its recurrence weights, {}, do not fit its attributes",
        n.input(2)?.dims()
    );
    let runs = reversals.iter().enumerate().map(|(d, &reverse)| direction(n, kind, d, reverse));
    let runs = runs.collect::<Result<Vec<_>>>()?;
    let is_batch_first = n.get("layout", false)?;
    let output = |i: usize| {
        let joined = stack(runs.iter().map(|run| &run[i]), if i == 0 { 1 } else { 0 });
        if is_batch_first { joined.moveaxis(-2, 0) } else { joined }
    };
    Ok((0..=kind.states).map(output).collect())
}

/// The outputs of direction `d` at every step, and its last states.
fn direction(n: &Node, kind: &Kind, d: usize, is_reversed: bool) -> Result<Vec<Array>> {
    let is_batch_first = n.get("layout", false)?;
    let batch_second = |x: &Array| if is_batch_first { x.swapaxes(0, 1) } else { x.clone() };
    let (x, [_, rows, hidden]) = (batch_second(n.input(0)?), dims(n.input(2)?)?);
    let [steps, batch, _] = dims(&x)?;
    let own = |x: &Array| x.slice(crate::s![d]);
    let biases = n.optional(3).map_or_else(|| Array::zeros(rows + rows, x.dtype()), own);

    let count = kind.activations.len();
    let names = n.get("activations", kind.activations.repeat(2))?;
    ensure!(names.len() >= (d + 1) * count, "it has too few activations");
    let cell = Cell {
        hidden: hidden.clone(),
        recurrence: own(n.input(2)?).t(),
        bias: biases.slice_axis(0, rows..),
        peepholes: if kind.states == 2 { n.optional(7).map(own) } else { None },
        activations: names[d * count..][..count]
            .iter()
            .map(|x| activation(x))
            .collect::<Result<_>>()?,
        clip: n.attribute("clip")?,
    };
    let first = |i| match n.optional(5 + i) {
        Some(state) => own(&batch_second(state)).reshape([batch, hidden]),
        None => Array::zeros([batch, hidden], x.dtype()),
    };
    let lengths = n.optional(4).map(|lengths| along(lengths, 0, 2));
    let body = |states: &Vec<Array>, (x, time): &(Array, Array)| {
        let next = (kind.step)(&cell, x, states);
        let Some(is_running) = lengths.as_ref().map(|lengths| time.lt(lengths)) else {
            return (next.clone(), next[0].clone());
        };
        let kept = next.iter().zip(states).map(|(new, old)| select(&is_running, new, old));
        (kept.collect(), select(&is_running, &next[0], 0))
    };
    let inputs = (x.matmul(own(n.input(1)?).t()) + biases.slice_axis(0, ..rows), arange(steps));
    let first: Vec<_> = (0..kind.states).map(first).collect();
    let (last, all) =
        if is_reversed { scan_reverse(body, &first, &inputs) } else { scan(body, &first, &inputs) };
    Ok([all].into_iter().chain(last).collect())
}
