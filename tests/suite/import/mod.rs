//! Models from other frameworks.

mod mxnet;
mod onnx;
