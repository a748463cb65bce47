//! The symbol file: operators in topological order, with attributes in Python's syntax.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::Result;
use crate::import::{budget, error};

pub(super) struct Symbol {
    pub nodes: Vec<Node>,
    pub heads: Vec<Entry>,
}

pub(super) struct Node {
    pub op: String,
    pub name: String,
    pub attributes: Attributes,
    /// Each is an earlier node's.
    pub inputs: Vec<Entry>,
}

/// One result of a node.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub node: usize,
    pub output: usize,
}

type Attributes = BTreeMap<String, String>;

#[derive(Deserialize)]
struct StoredSymbol {
    nodes: Vec<StoredNode>,
    heads: Vec<Vec<usize>>,
}

#[derive(Deserialize)]
struct StoredNode {
    op: String,
    name: String,
    inputs: Vec<Vec<usize>>,
    #[serde(default, alias = "attr")]
    attrs: Attributes,
    /// Before version 0.9 an operator's own attributes lay here, apart from the user's.
    param: Option<Attributes>,
}

impl Symbol {
    pub fn parse(json: &[u8]) -> Result<Self> {
        jounce_kernels::require_room(jounce_ir::room_for_json(json))?;
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let stored: StoredSymbol = serde_json::from_slice(json)
            .map_err(|cause| error(format!("this is not an MXNet symbol: {cause}")))?;
        let weights = stored.nodes.iter().map(|node| budget::weight_of_node(node.inputs.len()));
        budget::add_nodes(weights.sum::<usize>() + stored.heads.len())?;
        let (mut nodes, mut places) = (Vec::new(), Vec::new());
        for StoredNode { op, name, inputs, attrs, param } in stored.nodes {
            budget::check_name(&name)?;
            let mut inputs = entries(&inputs, &places)
                .ok_or_else(|| error(format!("an input of {name:?} is not an earlier node")))?;
            // Nor were the moving statistics inputs at that time.
            if op == "BatchNorm" && inputs.len() == 3 {
                for statistic in ["mean", "var"] {
                    inputs.push(Entry { node: nodes.len(), output: 0 });
                    nodes.push(Node::variable(format!("{name}_moving_{statistic}")));
                }
            }
            let mut attributes = param.filter(|_| op != "null").unwrap_or(attrs);
            attributes.retain(|_, value| value != "None");
            places.push(nodes.len());
            nodes.push(Node { op, name, attributes, inputs });
        }
        let heads = entries(&stored.heads, &places).filter(|heads| !heads.is_empty());
        Ok(Self { nodes, heads: heads.ok_or_else(|| error("the heads do not name nodes"))? })
    }
}

/// `places` has the position of each stored node so far.
fn entries(stored: &[Vec<usize>], places: &[usize]) -> Option<Vec<Entry>> {
    let entry = |entry: &Vec<usize>| {
        Some(Entry { node: *places.get(*entry.first()?)?, output: *entry.get(1)? })
    };
    stored.iter().map(entry).collect()
}

impl Node {
    fn variable(name: String) -> Self {
        Self { op: "null".into(), name, attributes: Attributes::new(), inputs: Vec::new() }
    }

    pub fn is_variable(&self) -> bool {
        self.op == "null"
    }

    /// The value of an attribute, if the node has it.
    pub fn get<T: Attribute>(&self, key: &str) -> Result<Option<T>> {
        let parse = |text: &String| {
            let invalid = || error(format!("{key} = {text:?} is not {}", T::WHAT));
            T::parse(text.trim()).ok_or_else(invalid)
        };
        self.attributes.get(key).map(parse).transpose()
    }
}

/// What an attribute's text may stand for.
pub(super) trait Attribute: Sized {
    const WHAT: &str;

    fn parse(text: &str) -> Option<Self>;
}

/// Integers have 32 bits in MXNet, which also keeps arithmetic on them from overflowing here.
impl Attribute for i64 {
    const WHAT: &str = "an integer";

    fn parse(text: &str) -> Option<Self> {
        text.trim_end_matches('L').parse::<i32>().ok().map(Self::from)
    }
}

impl Attribute for usize {
    const WHAT: &str = "a count";

    fn parse(text: &str) -> Option<Self> {
        i64::parse(text)?.try_into().ok()
    }
}

impl Attribute for f64 {
    const WHAT: &str = "a number";

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

impl Attribute for bool {
    const WHAT: &str = "a boolean";

    fn parse(text: &str) -> Option<Self> {
        match text {
            "True" | "true" | "1" => Some(true),
            "False" | "false" | "0" => Some(false),
            _ => None,
        }
    }
}

impl Attribute for String {
    const WHAT: &str = "text";

    fn parse(text: &str) -> Option<Self> {
        Some(text.into())
    }
}

impl Attribute for crate::DType {
    const WHAT: &str = "a dtype";

    fn parse(text: &str) -> Option<Self> {
        let mut dtypes = super::params::DTYPES.iter().enumerate();
        dtypes.find(|(code, row)| row.0 == text || code.to_string() == text).map(|(_, row)| row.1)
    }
}

impl Attribute for crate::Storage {
    const WHAT: &str = "a storage type";

    fn parse(text: &str) -> Option<Self> {
        match text {
            "default" | "0" => Some(Self::Dense),
            "row_sparse" | "1" => Some(Self::RowSparse),
            "csr" | "2" => Some(Self::Csr),
            _ => None,
        }
    }
}

impl<T: Attribute> Attribute for Option<T> {
    const WHAT: &str = T::WHAT;

    fn parse(text: &str) -> Option<Self> {
        if text == "None" { Some(None) } else { T::parse(text).map(Some) }
    }
}

/// A tuple, a list, or one item alone.
impl<T: Attribute> Attribute for Vec<T> {
    const WHAT: &str = "a valid tuple";

    fn parse(text: &str) -> Option<Self> {
        let items = text.trim_matches(['(', ')', '[', ']']).split(',').map(str::trim);
        items.filter(|item| !item.is_empty()).map(T::parse).collect()
    }
}
