//! The memory that reading takes. Parsers and collections abort the process when an allocation
//! fails, so a reader first checks that there is room for all of them.

use rustc_hash::FxHashSet;

use crate::{Dim, Type};

/// The most bytes that it takes to parse this JSON and to build what it describes.
pub fn room_for_json(text: &[u8]) -> usize {
    // What each sign may bring with it, with a margin for lists that double.
    let cost = |byte: &u8| match byte {
        b'{' => 1024,
        b'"' | b'(' => 384,
        b'[' | b'+' | b'-' | b'*' => 160,
        b',' => 96,
        _ => 2,
    };
    text.iter().map(cost).fold(0, usize::saturating_add)
}

/// Says so if the system would not grant this many more bytes.
fn require(bytes: usize) -> Result<(), String> {
    let mut trial = Vec::<u8>::new();
    let granted = trial.try_reserve_exact(bytes);
    // The optimiser would remove an allocation that nothing looks at.
    std::hint::black_box(&trial);
    granted.map_err(|_| format!("out of memory: reading it takes up to {bytes} more bytes"))
}

/// The long dimensions that inference has derived, which no length of the text accounts for.
#[derive(Default)]
pub(super) struct LongDims {
    seen: FxHashSet<Dim>,
    terms: usize,
    /// There was room for so many.
    checked: usize,
}

impl LongDims {
    const SHORT: usize = 8;
    /// This covers the copies that checking a graph makes.
    const BYTES_PER_TERM: usize = 256;

    pub(super) fn add(&mut self, ty: &Type) -> Result<(), String> {
        for dim in ty.shape.iter().filter(|dim| dim.size() > Self::SHORT) {
            // One that was seen before is nearly always shared.
            if self.seen.insert(dim.clone()) {
                self.terms += dim.size();
            }
        }
        if self.terms <= self.checked {
            return Ok(());
        }
        self.checked = 2 * self.terms;
        require(self.checked * Self::BYTES_PER_TERM)
    }
}
