//! Layers, activations, losses and initialisers.

mod errors;
mod layers;
mod pytorch;
