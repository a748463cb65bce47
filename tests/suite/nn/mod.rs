//! Layers, activations, losses and initialisers.

mod convolution;
mod errors;
mod layers;
mod pytorch;
