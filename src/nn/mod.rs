//! Layers of neural networks, and the functions that they are made of.

mod convolution;
mod pooling;
mod window;

pub use convolution::{conv, conv_transpose};
pub use pooling::{adaptive_avg_pool, avg_pool, max_pool, sum_pool};
pub use window::{Window, windows};
