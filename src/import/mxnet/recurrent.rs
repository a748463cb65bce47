//! The fused `RNN` operator: layers of plain, LSTM or GRU cells, in one direction or both.

use super::Call;
use crate::Dim;
use crate::import::arrays::product;
use crate::import::budget;
use crate::prelude::*;

/// What one layer in one direction counts as.
const NODES_PER_RUN: usize = 32;

/// The next state, whose first array is the output. It comes from the gates' shares of the input
/// and of the last output, and from the last state.
type Cell = fn(&Array, &Array, &[Array]) -> Vec<Array>;

fn lstm(input: &Array, recurrent: &Array, state: &[Array]) -> Vec<Array> {
    let gates = (input + recurrent).split(4, -1);
    let cell = gates[1].sigmoid() * &state[1] + gates[0].sigmoid() * gates[2].tanh();
    vec![gates[3].sigmoid() * cell.tanh(), cell]
}

fn gru(input: &Array, recurrent: &Array, state: &[Array]) -> Vec<Array> {
    let (x, h) = (input.split(3, -1), recurrent.split(3, -1));
    let [reset, update] = [0, 1].map(|gate| (&x[gate] + &h[gate]).sigmoid());
    let new = (&x[2] + reset * &h[2]).tanh();
    vec![&new + update * (&state[0] - &new)]
}

/// How the operator's one vector of parameters is laid out: for each layer and direction the
/// matrices of the input and of the state, and after all those, their biases in the same order.
struct Layout {
    layers: usize,
    directions: usize,
    hidden: Dim,
    /// The rows of a matrix: those of all the gates.
    rows: Dim,
}

impl Layout {
    fn runs(&self) -> Dim {
        Dim::from(self.layers * self.directions)
    }

    /// The number of parameters for an input with this many features.
    fn len(&self, features: &Dim) -> Dim {
        let first = features * &self.directions.into();
        let later = &self.hidden * &((self.layers - 1) * self.directions * self.directions).into();
        let own = &(&self.hidden + &Dim::int(2)) * &self.runs();
        &self.rows * &(&(&first + &later) + &own)
    }

    /// The inverse of [`Self::len`].
    fn features(&self, len: &Dim) -> Dim {
        (len - &self.len(&Dim::int(0))).floor_div(&(&self.rows * &self.directions.into()))
    }
}

/// Cuts arrays from a vector, one after another.
struct Cursor<'a>(&'a Array, Dim);

impl Cursor<'_> {
    fn take(&mut self, shape: &[Dim]) -> Array {
        let end = &self.1 + &product(shape);
        let start = std::mem::replace(&mut self.1, end.clone());
        self.0.slice_axis(0, start..end).reshape(shape)
    }
}

pub(super) fn rnn(c: &mut Call) -> Result<Vec<Array>> {
    c.allow(&["p"]);
    c.forbid("lstm_state_clip_nan")?;
    c.forbid("use_sequence_length")?;
    let (cell, gates, states): (Cell, usize, usize) =
        match c.choice("mode", &["lstm", "gru", "rnn_tanh", "rnn_relu"])? {
            "lstm" => (lstm, 4, 2),
            "gru" => (gru, 3, 1),
            "rnn_tanh" => (|x, h, _| vec![(x + h).tanh()], 1, 1),
            _ => (|x, h, _| vec![(x + h).relu()], 1, 1),
        };
    let (layers, hidden) = (c.required::<usize>("num_layers")?, c.required::<usize>("state_size")?);
    let directions = 1 + usize::from(c.flag("bidirectional")?);
    ensure!(layers > 0 && hidden > 0, "it has no layers or no state");
    budget::add_nodes(layers * directions * NODES_PER_RUN)?;
    let layout =
        Layout { layers, directions, hidden: hidden.into(), rows: (gates * hidden).into() };

    let x = c.input(0)?;
    ensure!(x.ndim() == 3, "it takes the axes time, batch and features, not {}", x.dims());
    let parameters = c.weight(1, layout.len(&x.dims()[2]), &x)?;
    let features = layout.features(&parameters.dims()[0]);
    // With a name for the features, any number of parameters has passed so far.
    c.weight(1, layout.len(&features), &x)?;
    let shape = [layout.runs(), x.dims()[1].clone(), layout.hidden.clone()];
    let state = |i| Ok(c.input_or(2 + i, &shape, &x)?.broadcast_to(&shape).astype(x.dtype()));
    let first = (0..states).map(state).collect::<Result<Vec<_>>>()?;

    let x = x.broadcast_to(x.dims().with_dim(2, &features));
    let mut outputs = run(cell, &layout, &parameters, x, &first)?;
    outputs.truncate(if c.flag("state_outputs")? { 1 + states } else { 1 });
    Ok(outputs)
}

/// The outputs of the last layer, and then each array of the last states.
fn run(
    cell: Cell,
    layout: &Layout,
    parameters: &Array,
    mut x: Array,
    first: &[Array],
) -> Result<Vec<Array>> {
    let Layout { hidden, rows, .. } = layout;
    let biases = &(rows * &layout.runs()) * &Dim::int(2);
    let mut matrices = Cursor(parameters, Dim::int(0));
    let mut biases = Cursor(parameters, &parameters.dims()[0] - &biases);
    let mut last: Vec<Vec<Array>> = Vec::new();
    for _ in 0..layout.layers {
        let (mut outputs, features) = (Vec::new(), x.try_dims()?[2].clone());
        for direction in 0..layout.directions {
            let [w, u] = [&features, hidden].map(|n| matrices.take(&[rows.clone(), n.clone()]).t());
            let [b, d] = [(); 2].map(|()| biases.take(std::slice::from_ref(rows)));
            let step = |state: &Vec<Array>, input: &Array| {
                let next = cell(input, &(state[0].matmul(&u) + &d), state);
                (next.clone(), next[0].clone())
            };
            let state: Vec<_> = first.iter().map(|all| all.slice(s![last.len()])).collect();
            let inputs = x.matmul(w) + b;
            let (state, output) = match direction {
                0 => scan(step, &state, &inputs),
                _ => scan_reverse(step, &state, &inputs),
            };
            outputs.push(output);
            last.push(state);
        }
        x = concatenate(outputs, -1);
    }
    let states = (0..first.len()).map(|i| stack(last.iter().map(|state| &state[i]), 0));
    Ok([x].into_iter().chain(states).collect())
}
