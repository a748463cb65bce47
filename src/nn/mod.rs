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
pub use attention::{Attention, MultiheadAttention};
pub use attention::{join_heads, scaled_dot_product_attention, split_heads};
pub use convolution::{Conv, ConvTranspose, conv, conv_transpose};
pub use dropout::{Dropout, dropout};
pub use linear::{Embedding, Linear, linear};
pub use norms::{BatchNorm, GroupNorm, LayerNorm, RmsNorm};
pub use norms::{batch_moments, batch_norm, group_norm, layer_norm, rms_norm};
pub use pooling::{AvgPool, MaxPool, adaptive_avg_pool, avg_pool, max_pool, sum_pool};
pub use recurrent::{Direction, Gru, Lstm, RecurrentCell, gru, lstm};
pub use window::{Window, windows};
