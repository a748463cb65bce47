//! What can be wrong with a graph or its data.

use std::fmt;
use std::panic::Location;

/// The user's call that built a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The name of the op that the user called, which may be a composite.
    pub op: &'static str,
    /// Where the user called it.
    pub at: &'static Location<'static>,
    /// Whether the node is part of a derivative of that call.
    pub derivative: bool,
}

impl Origin {
    /// The call of `op` at a line.
    pub fn new(op: &'static str, at: &'static Location<'static>) -> Self {
        Self { op, at, derivative: false }
    }

    /// The origin of the nodes that differentiate this call.
    pub fn differentiated(self) -> Self {
        Self { derivative: true, ..self }
    }
}

/// An error, with the op that met it and the user's line when those are known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The primitive or stage that failed. An origin's name takes its place in the message.
    pub op: &'static str,
    /// What is wrong, with the values at fault.
    pub cause: String,
    /// The user's call that is to blame.
    pub origin: Option<Origin>,
}

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An index that a graph looks up in order to fail, where an input contradicts a declared
    /// shape. Unlike a message, it survives in a stored graph and on every device.
    #[doc(hidden)]
    pub const CONTRADICTION: i32 = 0x7fff_c0de;

    /// An error with no origin yet.
    pub fn new(op: &'static str, cause: impl Into<String>) -> Self {
        Self { op, cause: cause.into(), origin: None }
    }

    /// The run-time fault of a slice, pad, gather or scatter on an axis of length `size`.
    pub fn index_out_of_range(op: &'static str, index: i64, size: usize) -> Self {
        if index == i64::from(Self::CONTRADICTION) {
            let cause = "an input that gives sizes or axes is out of range: its value contradicts \
                         the declared shape of the result";
            return Self::new(op, cause);
        }
        Self::new(op, format!("index {index} is out of range for an axis of length {size}"))
    }

    /// Blames `origin`, unless the error already has one.
    pub fn at(self, origin: Option<Origin>) -> Self {
        Self { origin: self.origin.or(origin), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.origin {
            Some(Origin { op, at, .. }) => write!(f, "{op}: {} (at {at})", self.cause),
            None => write!(f, "{}: {}", self.op, self.cause),
        }
    }
}

impl std::error::Error for Error {}
