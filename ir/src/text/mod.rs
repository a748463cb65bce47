//! The text form of a graph, for tests and dumps.
//!
//! ```
//! let graph: jounce_ir::Graph = "
//!     x = input f32[n,3]
//!     w = input f32[k,2]
//!     y = matmul x w           # adds the constraint 3 = k
//!     a b = call y {
//!       p = input f32[n,2]
//!       s = reduce_sum p axes=[1]
//!       return p s
//!     }
//!     c = const -0.5:f32
//!     require n = 2*m+1
//!     return b c"
//!     .parse()?;
//! assert_eq!(graph.to_string().parse::<jounce_ir::Graph>()?.outputs().len(), 2);
//! # Ok::<(), jounce_ir::Error>(())
//! ```
//!
//! A line names its results, then has the op, its operands and its attributes. A constant, shape,
//! permutation or region stands bare, and any other attribute is `key=value`. The type of a
//! sparse input begins with its storage, as in `x = input csr f32[3,4]`.

pub(crate) mod literal;
mod parse;
mod print;
pub(crate) mod scanner;

#[cfg(test)]
pub(crate) mod tests;
