//! The sparse routines against plain loops.
