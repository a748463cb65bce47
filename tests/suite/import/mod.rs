//! Models from other frameworks.

mod onnx;
