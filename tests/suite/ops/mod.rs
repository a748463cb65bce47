//! NumPy's surface.

mod agree;
mod cases;
mod dtypes;
mod einsum;
mod errors;
mod functions;
mod indexing;
mod printing;
mod promotion;
mod shapes;
pub mod table;
pub mod ways;
