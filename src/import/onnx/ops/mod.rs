//! The translation of each operator, in a table for each topic.

mod attention;
mod control;
mod create;
mod elementwise;
mod index;
mod layers;
mod quantize;
mod recurrent;
mod reduce;
mod resize;
mod shape;
mod signal;
mod window;

pub use create::shape_entries;
pub use index::slice_of_vector;

use super::node::Node;
use super::sizes::Value;
use crate::import::arrays::{along, product};
use crate::{Array, DType, Dim, Result, arange};

/// How an operator's outputs are made.
#[derive(Clone, Copy)]
pub enum Rule {
    /// From the only input.
    Unary(fn(&Array) -> Array),
    /// From the two inputs.
    Binary(fn(&Array, &Array) -> Array),
    One(fn(&Node) -> Result<Array>),
    /// Like `One`, for a result that is computed in a wider dtype than input 0's, and cast back.
    Like(fn(&Node) -> Result<Array>),
    Many(fn(&Node) -> Result<Vec<Array>>),
    /// Like `Many`, and keeps what is known of the entries.
    Values(fn(&Node) -> Result<Vec<Value>>),
}

/// The most entries of a window along an axis, which keeps its arithmetic from overflowing.
const MAX_WINDOW: usize = 1 << 16;

type Table = &'static [(&'static str, Rule)];

const TABLES: &[Table] = &[
    elementwise::TABLE,
    shape::TABLE,
    create::TABLE,
    index::TABLE,
    reduce::TABLE,
    layers::TABLE,
    window::TABLE,
    attention::TABLE,
    recurrent::TABLE,
    resize::TABLE,
    signal::TABLE,
    quantize::TABLE,
    control::TABLE,
];

pub fn find(operator: &str) -> Option<Rule> {
    TABLES.iter().copied().flatten().find(|(name, _)| *name == operator).map(|&(_, rule)| rule)
}

impl Rule {
    /// The outputs of a node, none of which carries an error.
    pub fn apply(self, n: &Node) -> Result<Vec<Value>> {
        let array = match self {
            Self::Unary(rule) => rule(n.input(0)?),
            Self::Binary(rule) => rule(n.input(0)?, n.input(1)?),
            Self::One(rule) => rule(n)?,
            Self::Like(rule) => rule(n)?.astype(n.input(0)?.dtype()),
            Self::Many(rule) => {
                return rule(n)?.into_iter().map(|x| x.check().map(|()| x.into())).collect();
            }
            Self::Values(rule) => {
                return rule(n)?.into_iter().map(|x| x.array.check().map(|()| x)).collect();
            }
        };
        array.check()?;
        Ok(vec![Value::follow(n, array)])
    }
}

/// Input `i`, with halves as `f32` so that a formula rounds only once.
fn wide(n: &Node, i: usize) -> Result<Array> {
    let x = n.input(i)?;
    Ok(if x.dtype().is_half() { x.astype(DType::F32) } else { x.clone() })
}

/// The position along `axis` of each entry of an array of `rank` axes.
fn positions(len: &Dim, axis: usize, rank: usize) -> Array {
    along(&arange(len), axis, rank)
}
