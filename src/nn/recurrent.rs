//! Recurrent layers. Each is a [`scan`], so its graph does not grow with the number of steps.

use std::hash::Hasher;
use std::iter;

use jounce_ir::{Dim, Result};

use super::checks::{axes_of, real_dtype, require_shape};
use super::{init, linear};
use crate::array::{Array, named_parts};
use crate::ops::{ensure, promoted, refusal};
use crate::{Labeller, Tree, concatenate, s, scan, scan_reverse, stack};

/// The most layers that a constructor draws.
const MAX_LAYERS: usize = 4096;

/// The weights of one direction of one layer. The gates are stacked along the first axis in
/// PyTorch's order: input, forget, cell and output for an LSTM; reset, update and new for a GRU.
#[derive(Clone, Debug, Tree)]
pub struct RecurrentCell {
    /// Applies to the input: `[gates * hidden, in]`.
    pub weight_ih: Array,
    /// Applies to the hidden state: `[gates * hidden, hidden]`.
    pub weight_hh: Array,
    /// Of shape `[gates * hidden]`.
    pub bias_ih: Option<Array>,
    /// Of shape `[gates * hidden]`.
    pub bias_hh: Option<Array>,
}

/// The order in which the steps are visited. Either way, each output lines up with its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Tree)]
pub enum Direction {
    /// From the first step to the last.
    Forward,
    /// From the last step to the first.
    Reverse,
}

/// Runs one LSTM cell over `x`, which is `[steps, .., in]`. Returns the outputs
/// `[steps, .., hidden]` and the last state. A state is `(h, c)`, each `[.., hidden]`, and starts
/// at zero if there is none.
///
/// ```
/// # use jounce::prelude::*;
/// let cell = &nn::Lstm::new(3, 4).cells[0];
/// let (y, (h, _c)) = nn::lstm(&ones([5, 2, 3]), None, cell, nn::Direction::Reverse);
/// assert_eq!((y.shape(), h.shape()), (vec![5, 2, 4], vec![2, 4]));
/// ```
#[track_caller]
pub fn lstm(
    x: &Array,
    state: Option<&(Array, Array)>,
    cell: &RecurrentCell,
    direction: Direction,
) -> (Array, (Array, Array)) {
    let state = state.map(|(h, c)| vec![h.clone(), c.clone()]);
    let [y, h, c] = named_parts("lstm", || LSTM.run(x, state, cell, direction).map(parts));
    (y, (h, c))
}

/// Runs one GRU cell over `x`, which is `[steps, .., in]`. Returns the outputs
/// `[steps, .., hidden]` and the last state `[.., hidden]`, which starts at zero if there is none.
///
/// ```
/// # use jounce::prelude::*;
/// let cell = &nn::Gru::new(3, 4).cells[0];
/// let (y, h) = nn::gru(&ones([5, 2, 3]), None, cell, nn::Direction::Forward);
/// assert_eq!((y.shape(), h.shape()), (vec![5, 2, 4], vec![2, 4]));
/// ```
#[track_caller]
pub fn gru(
    x: &Array,
    state: Option<&Array>,
    cell: &RecurrentCell,
    direction: Direction,
) -> (Array, Array) {
    let state = state.map(|h| vec![h.clone()]);
    named_parts("gru", || GRU.run(x, state, cell, direction).map(parts)).into()
}

/// Defines a stack of cells. Its leaves are named as in PyTorch, such as `weight_ih_l1_reverse`.
macro_rules! stacked_layer {
    ($(#[$doc:meta])* $Layer:ident, $recurrence:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $Layer {
            /// The cell of each layer, followed by its reverse cell if there are two directions.
            pub cells: Vec<RecurrentCell>,
            /// Whether each layer runs both ways, and joins the two outputs along the last axis.
            pub bidirectional: bool,
        }

        impl $Layer {
            /// One layer in one direction, drawn evenly from `±1 / √hidden`.
            #[track_caller]
            pub fn new(inputs: usize, hidden: usize) -> Self {
                Self::stacked(inputs, hidden, 1, false)
            }

            /// Like [`new`](Self::new), with layers that each read the outputs of the one before.
            #[track_caller]
            pub fn stacked(inputs: usize, hidden: usize, layers: usize, bidirectional: bool) -> Self {
                let cells = $recurrence.draw(inputs, hidden, layers, directions(bidirectional));
                Self { cells, bidirectional }
            }
        }

        impl Tree for $Layer {
            fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Array)) {
                self.cells.visit(visit);
            }

            fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Array)) {
                self.cells.visit_mut(visit);
            }

            fn describe(&self, structure: &mut impl Hasher) {
                self.cells.describe(structure);
                self.bidirectional.describe(structure);
            }

            fn label_leaves(&self, labeller: &mut Labeller) {
                label_cells(&self.cells, directions(self.bidirectional), labeller);
            }
        }
    };
}

stacked_layer! {
    /// Long short-term memory. See [`lstm`].
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let layer = nn::Lstm::stacked(3, 4, 2, true);
    /// assert_eq!(layer.forward(&ones([5, 2, 3]), None).0.shape(), [5, 2, 8]);
    /// assert_eq!(layer.labels()[4].name, "weight_ih_l0_reverse");
    /// ```
    Lstm, LSTM
}

stacked_layer! {
    /// Gated recurrent units. See [`gru`].
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let (y, h) = nn::Gru::new(3, 4).forward(&ones([5, 2, 3]), None);
    /// assert_eq!((y.shape(), h.shape()), (vec![5, 2, 4], vec![1, 2, 4]));
    /// ```
    Gru, GRU
}

impl Lstm {
    /// Maps `[steps, .., in]` to the last layer's outputs and the last state. A state is `(h, c)`,
    /// each `[cells, .., hidden]`, and starts at zero if there is none.
    #[track_caller]
    pub fn forward(&self, x: &Array, state: Option<&(Array, Array)>) -> (Array, (Array, Array)) {
        let state = state.map(|(h, c)| vec![h.clone(), c.clone()]);
        let [y, h, c] = named_parts("Lstm", || {
            LSTM.run_stack(x, state, &self.cells, directions(self.bidirectional)).map(parts)
        });
        (y, (h, c))
    }
}

impl Gru {
    /// Maps `[steps, .., in]` to the last layer's outputs and the last state. A state is
    /// `[cells, .., hidden]`, and starts at zero if there is none.
    #[track_caller]
    pub fn forward(&self, x: &Array, state: Option<&Array>) -> (Array, Array) {
        let state = state.map(|h| vec![h.clone()]);
        let results = named_parts("Gru", || {
            GRU.run_stack(x, state, &self.cells, directions(self.bidirectional)).map(parts)
        });
        results.into()
    }
}

/// The arrays that pass from step to step. The first is the step's output too.
type State = Vec<Array>;

/// What tells one kind of cell from another.
struct Recurrence {
    gates: usize,
    state_len: usize,
    /// The next state, from the projections of the input and of the output before.
    step: fn(input: &Array, recurrent: &Array, state: &State) -> State,
}

const LSTM: Recurrence = Recurrence {
    gates: 4,
    state_len: 2,
    step: |input, recurrent, state| {
        let [admit, forget, candidate, emit] = gates(&(input + recurrent));
        let c = forget.sigmoid() * &state[1] + admit.sigmoid() * candidate.tanh();
        vec![emit.sigmoid() * c.tanh(), c]
    },
};

const GRU: Recurrence = Recurrence {
    gates: 3,
    state_len: 1,
    step: |input, recurrent, state| {
        let ([reset_x, update_x, new_x], [reset_h, update_h, new_h]) =
            (gates(input), gates(recurrent));
        let new = (new_x + (reset_x + reset_h).sigmoid() * new_h).tanh();
        vec![(update_x + update_h).sigmoid() * (&state[0] - &new) + new]
    },
};

impl Recurrence {
    #[track_caller]
    fn draw(
        &self,
        inputs: usize,
        hidden: usize,
        layers: usize,
        directions: &[Direction],
    ) -> Vec<RecurrentCell> {
        if layers > MAX_LAYERS {
            let cause = format!("{layers} layers are over the limit of {MAX_LAYERS}");
            let [weight_ih, weight_hh] = named_parts("stacked", || Err(refusal(cause)));
            let failed = RecurrentCell { weight_ih, weight_hh, bias_ih: None, bias_hh: None };
            return vec![failed; directions.len()];
        }
        let (rows, mut cells) = (hidden.saturating_mul(self.gates), Vec::new());
        for i in 0..layers * directions.len() {
            let is_first = i < directions.len();
            let inputs = if is_first { inputs } else { hidden.saturating_mul(directions.len()) };
            cells.push(RecurrentCell {
                weight_ih: init::fan_in_uniform([rows, inputs], hidden),
                weight_hh: init::fan_in_uniform([rows, hidden], hidden),
                bias_ih: Some(init::fan_in_uniform(rows, hidden)),
                bias_hh: Some(init::fan_in_uniform(rows, hidden)),
            });
        }
        cells
    }

    /// The shape of each array of a cell's state, if its weights and the input fit together.
    fn state_shape(&self, x: &Array, cell: &RecurrentCell) -> Result<Vec<Dim>> {
        let shape = &x.ty()?.shape;
        ensure!(shape.rank() >= 2, "the input has the shape {shape}, but must be [steps, .., in]");
        let [_, hidden] = axes_of("weight_hh", &cell.weight_hh, "[gates * hidden, hidden]")?;
        let [_, inputs] = axes_of("weight_ih", &cell.weight_ih, "[gates * hidden, in]")?;
        let rows = hidden * &Dim::from(self.gates);
        require_shape("weight_hh", &cell.weight_hh, &[rows.clone(), hidden.clone()])?;
        require_shape("weight_ih", &cell.weight_ih, &[rows, inputs.clone()])?;
        Ok(shape[1..shape.rank() - 1].iter().chain([hidden]).cloned().collect())
    }

    fn run(
        &self,
        x: &Array,
        state: Option<State>,
        cell: &RecurrentCell,
        direction: Direction,
    ) -> Result<(Array, State)> {
        let shape = self.state_shape(x, cell)?;
        state.iter().flatten().try_for_each(|part| require_shape("state", part, &shape))?;
        let operands = (x.clone(), state, cell.clone());
        let dtype = real_dtype(&promoted(&operands.leaves())?[0])?;
        // A state of 16 bits would lose the small updates that it is there to gather.
        let wide = dtype.working();
        let (x, state, cell) = operands.map(|leaf| leaf.astype(wide));
        let first = state.unwrap_or_else(|| vec![Array::zeros(&shape, wide); self.state_len]);

        // One large product serves the inputs of all steps.
        let inputs = linear(&x, &cell.weight_ih, cell.bias_ih.as_ref());
        inputs.check()?;
        let step = |state: &State, input: &Array| {
            let recurrent = linear(&state[0], &cell.weight_hh, cell.bias_hh.as_ref());
            let next = (self.step)(input, &recurrent, state);
            let output = next[0].clone();
            (next, output)
        };
        let (last, outputs) = match direction {
            Direction::Forward => scan(step, &first, &inputs),
            Direction::Reverse => scan_reverse(step, &first, &inputs),
        };
        Ok((outputs, last).map(|leaf| leaf.astype(dtype)))
    }

    fn run_stack(
        &self,
        x: &Array,
        state: Option<State>,
        cells: &[RecurrentCell],
        directions: &[Direction],
    ) -> Result<(Array, State)> {
        let (count, ways) = (cells.len(), directions.len());
        ensure!(count > 0 && count % ways == 0, "{count} cells do not make layers of {ways}");
        let shape = [vec![count.into()], self.state_shape(x, &cells[0])?].concat();
        state.iter().flatten().try_for_each(|part| require_shape("state", part, &shape))?;

        let (mut x, mut lasts) = (x.clone(), Vec::new());
        for layer in cells.chunks(ways) {
            let mut outputs = Vec::new();
            for (cell, &direction) in layer.iter().zip(directions) {
                let first = Tree::map(&state, |part| part.slice(s![lasts.len()]));
                let (output, last) = self.run(&x, first, cell, direction)?;
                outputs.push(output);
                lasts.push(last);
            }
            x = concatenate(outputs, -1);
        }
        let stacked = |part| stack(lasts.iter().map(|last: &State| &last[part]), 0);
        Ok((x, (0..self.state_len).map(stacked).collect()))
    }
}

fn directions(bidirectional: bool) -> &'static [Direction] {
    if bidirectional { &[Direction::Forward, Direction::Reverse] } else { &[Direction::Forward] }
}

fn label_cells(cells: &[RecurrentCell], directions: &[Direction], labeller: &mut Labeller) {
    for (i, (cell, direction)) in cells.iter().zip(directions.iter().cycle()).enumerate() {
        let layer = i / directions.len();
        let suffix = if *direction == Direction::Reverse { "_reverse" } else { "" };
        for (label, leaf) in cell.labels().iter().zip(cell.leaves()) {
            labeller.field(format_args!("{}_l{layer}{suffix}", label.name), leaf);
        }
    }
}

fn gates<const N: usize>(stacked: &Array) -> [Array; N] {
    stacked.split(N, -1).try_into().expect("there is a part for each gate")
}

/// The outputs, then the arrays of the state.
fn parts<const N: usize>((outputs, state): (Array, State)) -> [Array; N] {
    let parts: Vec<_> = iter::once(outputs).chain(state).collect();
    parts.try_into().expect("a state keeps its length")
}
