//! What all GPU back ends share: the schedules, the shader IR, and programs that run them.

pub mod backend;
pub mod builder;
pub mod checks;
pub mod draft;
pub mod program;
mod schedule;
pub mod script;
pub mod shader;
