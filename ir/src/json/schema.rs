//! The layout of a file. It is apart from the IR's types so that those can change freely.
//!
//! Files must stay loadable for ever. So a field is never renamed, removed or given another
//! meaning, and a new field is optional and left out where it has its default.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

/// The newest version, which is the one written.
pub const VERSION: u64 = 1;

/// The greatest integer that every JSON tool keeps exact. Greater ones are written as strings.
pub const MAX_EXACT: u64 = (1 << 53) - 1;

/// What all versions have in common.
#[derive(Deserialize)]
#[serde(expecting = "an object with a version")]
pub struct Header {
    pub version: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub version: u64,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub draws: Option<NonZeroU32>,
    pub graph: Graph,
    pub constants: Vec<Tensor>,
}

/// Values are numbered from 0: the inputs, then the results of each node.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Graph {
    pub inputs: Vec<Type>,
    pub nodes: Vec<Node>,
    pub constraints: Vec<[Json; 2]>,
    pub outputs: Vec<usize>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Type {
    pub dtype: String,
    pub shape: Vec<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Node {
    pub op: String,
    pub args: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dtype: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shape: Option<Vec<Json>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<Vec<usize>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub axes: Option<Vec<usize>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub axis: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub len: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slides: Option<Vec<Slide>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverse: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fixed: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub carries: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub of: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packing: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<Box<Graph>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub second: Option<Box<Graph>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slide {
    pub stride: usize,
    pub dilation: usize,
    pub padding: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tensor {
    pub dtype: String,
    pub shape: Vec<usize>,
    /// The elements in row-major order, little-endian, in Base64.
    pub data: String,
}
