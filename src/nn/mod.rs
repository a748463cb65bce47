//! Layers of neural networks.
//!
//! A layer is a plain [`Tree`](crate::Tree) whose fields have PyTorch's names and layouts, so that
//! its checkpoints load by name. Each calls a function that takes the weights as arguments.
//! Constructors draw `f32` weights, and [`Tree::map`](crate::Tree::map) casts or moves them.

mod activations;
mod attention;
mod checks;
mod convolution;
mod dropout;
pub mod init;
mod linear;
pub mod loss;
mod norms;
mod pooling;
mod recurrent;
mod window;

pub use activations::*;
pub use attention::*;
pub use convolution::*;
pub use dropout::*;
pub use linear::*;
pub use norms::*;
pub use pooling::*;
pub use recurrent::*;
pub use window::*;
