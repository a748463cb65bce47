//! The layout of a file. It is apart from the IR's types so that those can change freely.
//!
//! Files must stay loadable for ever. So a field is never renamed, removed or given another
//! meaning, and a new field is optional and left out where it has its default.

use std::num::NonZeroU32;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value as Json;

/// The newest version, which is the one written.
pub const VERSION: u64 = 1;

/// The greatest integer that every JSON tool keeps exact. Greater ones are written as strings.
pub const MAX_EXACT: u64 = (1 << 53) - 1;

/// What all versions have in common.
#[derive(Deserialize)]
#[serde(expecting = "an object with a version")]
pub struct Header {
    #[serde(deserialize_with = "whole")]
    pub version: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    #[serde(deserialize_with = "whole")]
    pub version: u64,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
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
    #[serde(deserialize_with = "whole")]
    pub constraints: Vec<[Json; 2]>,
    #[serde(deserialize_with = "whole")]
    pub outputs: Vec<usize>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Type {
    pub dtype: String,
    #[serde(deserialize_with = "whole")]
    pub shape: Vec<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Node {
    pub op: String,
    #[serde(deserialize_with = "whole")]
    pub args: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dtype: Option<String>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub shape: Option<Vec<Json>>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub order: Option<Vec<usize>>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub axes: Option<Vec<usize>>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub axis: Option<usize>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub batch: Option<usize>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub len: Option<Json>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub step: Option<Json>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub slides: Option<Vec<Slide>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverse: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<String>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub fixed: Option<usize>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub carries: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub of: Option<String>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub ranks: Option<usize>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub root: Option<usize>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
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
    #[serde(deserialize_with = "whole")]
    pub shape: Vec<usize>,
    /// The elements in row-major order, little-endian, in Base64.
    pub data: String,
}

/// Reads `1.0` as `1`. JSON has one kind of number, and some tools write every one with a point.
fn whole<'de, D: Deserializer<'de>, T: DeserializeOwned>(from: D) -> Result<T, D::Error> {
    let mut json = Json::deserialize(from)?;
    drop_points(&mut json);
    T::deserialize(json).map_err(D::Error::custom)
}

fn drop_points(json: &mut Json) {
    // The bits are compared so that `-0.0` stays.
    let is_whole =
        |x: &f64| x.abs() <= MAX_EXACT as f64 && (*x as i64 as f64).to_bits() == x.to_bits();
    match json {
        Json::Array(items) => items.iter_mut().for_each(drop_points),
        Json::Object(fields) => fields.values_mut().for_each(drop_points),
        _ if let Some(x) = json.as_f64().filter(is_whole) => *json = Json::from(x as i64),
        _ => {}
    }
}
