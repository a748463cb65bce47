//! A walk over a model's bytes before they are decoded. Two bytes can stand for a message of
//! hundreds, and the decoder aborts when memory runs out, so it must know what it will need.

use prost::decode_length_delimiter as varint;

use super::proto;
use super::scope::{MAX_DEPTH, too_deep};
use crate::Result;
use crate::import::budget::{MAX_NODES, too_many_nodes};

/// The messages that can hold a node or a tensor.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    SparseTensor,
    Tensor,
}

impl Kind {
    /// The kind and the size of the message in a field.
    fn inner(self, tag: usize) -> Option<(Self, usize)> {
        use Kind::*;
        Some(match (self, tag) {
            (Model, 7) | (Attribute, 6) => (Graph, 0),
            (Model, 25) => (Function, size_of::<proto::Function>()),
            (Function, 7) | (Graph, 1) => (Node, size_of::<proto::Node>()),
            (Function, 11) | (Node, 5) => (Attribute, size_of::<proto::Attribute>()),
            (Graph, 15) => (SparseTensor, size_of::<proto::SparseTensor>()),
            (Graph | Attribute, 5) | (SparseTensor, 1) => (Tensor, size_of::<proto::Tensor>()),
            _ => return None,
        })
    }

    /// The most memory that a byte of any other field turns into.
    fn growth(self, tag: usize) -> usize {
        match (self, tag) {
            // Raw data stays where it is.
            (Self::Tensor, 9) => 0,
            (Self::Tensor, 4 | 10) => 2,
            (Self::Tensor, 5 | 7 | 11) => 16,
            // Shapes, and lists that a translation copies.
            (Self::Tensor, 1) | (Self::Attribute, 7 | 8) | (Self::Graph, 11 | 12) => 64,
            _ => 1,
        }
    }
}

/// Refuses a model that is past a limit, or that there is no memory to decode. One that is
/// malformed is left to the decoder.
pub fn check(model: &[u8]) -> Result<()> {
    /// A list has room for up to twice its items, and at least four.
    const SLACK: usize = 4;
    const FIELD_BYTES: usize = 128;
    let (mut memory, mut nodes) = (0usize, 0);
    // Each with the number of nodes around it.
    let mut open = vec![(Kind::Model, model, 0)];
    while let Some((kind, rest, depth)) = open.last_mut() {
        let Some((tag, bytes)) = field(rest) else {
            open.pop();
            continue;
        };
        let Some((inner, size)) = kind.inner(tag) else {
            memory = memory.saturating_add(FIELD_BYTES + bytes.len() * kind.growth(tag));
            continue;
        };
        memory = memory.saturating_add(size * SLACK);
        let is_node = usize::from(inner == Kind::Node);
        nodes += is_node;
        ensure!(nodes <= MAX_NODES, "{}", too_many_nodes());
        ensure!(inner != Kind::Graph || *depth <= MAX_DEPTH, "{}", too_deep());
        let depth = *depth + is_node;
        open.push((inner, bytes, depth));
    }
    jounce_kernels::require_room(memory)
}

/// Takes the next field from a message: its tag, and its bytes unless it is a number.
fn field<'a>(message: &mut &'a [u8]) -> Option<(usize, &'a [u8])> {
    let key = varint(&mut *message).ok()?;
    let len = match key & 7 {
        0 => return varint(message).ok().map(|_| (key >> 3, &[][..])),
        1 => return message.split_off(..8).map(|_| (key >> 3, &[][..])),
        5 => return message.split_off(..4).map(|_| (key >> 3, &[][..])),
        2 => varint(&mut *message).ok()?,
        // The ends of a group, whose fields count as the message's own.
        _ => 0,
    };
    Some((key >> 3, message.split_off(..len)?))
}
