//! The limits on a text, and the memory that reading and writing it take. Parsers and collections
//! abort the process when an allocation fails, so a caller first checks that there is room for all.

use rustc_hash::FxHashSet;

use crate::{Dim, Error, Model, Type};

/// The most objects in a text. Each node, input and constant is one.
const MAX_OBJECTS: usize = 10_000_000;

impl Model {
    /// The most bytes of JSON that are loaded.
    pub const MAX_JSON: u64 = 4 << 30;

    /// Refuses a text that is over a limit of size.
    pub fn check_json_size(text: &str) -> Result<(), Error> {
        let limit = if text.len() as u64 > Self::MAX_JSON {
            format!("{} GiB", Self::MAX_JSON >> 30)
        } else if text.matches('{').nth(MAX_OBJECTS).is_some() {
            format!("{MAX_OBJECTS} nodes, inputs and constants")
        } else {
            return Ok(());
        };
        Err(Error::new("from_json", format!("the text is over the limit of {limit} for loading")))
    }

    /// The most bytes that [`Self::to_json`] takes. It writes a region out for each use.
    pub fn room_to_write(&self) -> usize {
        const PER_NODE: usize = 2048;
        /// A constant's base64, and that again in a text that grows by doubling.
        const PER_BYTE: usize = 4;
        let bytes: usize = self.constants.iter().map(|constant| constant.bytes().len()).sum();
        PER_NODE * self.graph.weight + PER_BYTE * bytes
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DType;

    #[test]
    fn each_long_dimension_asks_for_room_once() {
        let vector = |names: usize| {
            let len = (0..names).fold(Dim::int(0), |sum, i| &sum + &Dim::named(&format!("n{i}")));
            Type::new(DType::F32, [len].into_iter().collect())
        };
        let mut dims = LongDims::default();
        assert_eq!((dims.add(&vector(1)), dims.terms), (Ok(()), 0));
        assert_eq!(dims.add(&vector(20)), Ok(()));

        // No machine has room for more than these.
        (dims.terms, dims.checked) = (1 << 52, 1 << 52);
        assert_eq!(dims.add(&vector(20)), Ok(()));
        assert!(dims.add(&vector(21)).unwrap_err().starts_with("out of memory"));
    }
}
