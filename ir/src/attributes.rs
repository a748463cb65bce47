//! An op taken apart into a name and attributes, as the text form and JSON have it.

use std::sync::Arc;

use crate::{
    Axes, Binary, Collective, Compare, Control, Conv, DType, Dim, Entries, Exchange, Fourier,
    Graph, Linalg, MAX_RANK, Op, Reduction, Role, Scalar, ScatterMode, Shape, Side, Slide, Sparse,
    Storage, Unary,
};

/// Every attribute that some op has.
#[derive(Default, PartialEq)]
pub(crate) struct Attributes {
    pub value: Option<Scalar>,
    pub dtype: Option<DType>,
    pub shape: Option<Shape>,
    pub order: Option<Vec<usize>>,
    pub axes: Option<Vec<usize>>,
    pub axis: Option<usize>,
    pub batch: Option<usize>,
    pub len: Option<Dim>,
    pub step: Option<i64>,
    pub slides: Option<Vec<Slide>>,
    pub reverse: Option<bool>,
    pub storage: Option<Storage>,
    pub bound: Option<usize>,
    pub cause: Option<Arc<str>>,
    pub fixed: Option<usize>,
    pub carries: Option<usize>,
    pub of: Option<Exchange>,
    pub ranks: Option<usize>,
    pub root: Option<usize>,
    pub packing: Option<u32>,
    pub region: Option<Arc<Graph>>,
    pub second: Option<Arc<Graph>>,
}

impl Attributes {
    pub fn of(op: &Op) -> Self {
        let mut a = Self::default();
        match op.clone() {
            Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Threefry(_) => {}
            Op::Fma | Op::Complex | Op::Select | Op::Detach | Op::Matmul => {}
            Op::Const(value) => a.value = Some(value),
            Op::Size(len) | Op::Iota(len) => a.len = Some(len),
            Op::Cast(dtype) => a.dtype = Some(dtype),
            Op::Broadcast { shape, axes } => {
                (a.shape, a.axes) = (Some(shape), Some(axes.iter().collect()));
            }
            Op::Reshape(shape) => a.shape = Some(shape),
            Op::Permute(order) => a.order = Some(order.to_vec()),
            Op::Slice { axis, len, step } | Op::Pad { axis, len, step } => {
                (a.axis, a.len, a.step) = (Some(axis), Some(len), Some(step));
            }
            Op::Conv(op) => (a.shape, a.slides) = (Some(op.shape.clone()), Some(op.slides.clone())),
            Op::Concat(axis) => a.axis = Some(axis),
            Op::Reduce(_, axes) => a.axes = Some(axes.iter().collect()),
            Op::Recurrence { axis, reverse } => (a.axis, a.reverse) = (Some(axis), Some(reverse)),
            Op::Gather { batch } | Op::Scatter { batch, .. } => a.batch = Some(batch),
            Op::Sort | Op::Search(_) | Op::Linalg(_) => {}
            Op::Fourier(Fourier::ToReal(len), axis) => (a.axis, a.len) = (Some(axis), Some(len)),
            Op::Fourier(_, axis) => a.axis = Some(axis),
            Op::Argsort { len, reverse } => (a.len, a.reverse) = (Some(len), Some(reverse)),
            Op::Sparse(Sparse::Mask | Sparse::Restrict) => {}
            Op::Sparse(Sparse::Convert(storage) | Sparse::Extract(storage)) => {
                a.storage = Some(storage);
            }
            Op::Sparse(Sparse::Wrap(storage, shape) | Sparse::Assemble(storage, shape))
            | Op::Entries(Entries::Pack(storage, shape)) => {
                (a.storage, a.shape) = (Some(storage), Some(shape));
            }
            Op::Entries(Entries::Product | Entries::SampledProduct | Entries::Indptr) => {}
            Op::Entries(
                Entries::Nonzero { len }
                | Entries::Count(len)
                | Entries::Rows(len)
                | Entries::Indices(len)
                | Entries::Values(len)
                | Entries::TransposedProduct(len),
            ) => a.len = Some(len),
            Op::Entries(Entries::Distinct { bound, len }) => {
                (a.bound, a.len) = (Some(bound), Some(len));
            }
            Op::Entries(Entries::Require(cause)) => a.cause = Some(cause),
            Op::Collective(collective) | Op::Replay(collective) => {
                let Collective { exchange, ranks, root, packing } = collective;
                a.packing = (packing != 0).then_some(packing);
                a.of = matches!(op, Op::Replay(_)).then_some(exchange);
                (a.ranks, a.root) = (Some(ranks), exchange.has_root().then_some(root));
            }
            Op::Call(_) => {}
            Op::Control(op) => match *op {
                Control::Scan { fixed, carries, ref len, reverse, .. } => {
                    (a.fixed, a.carries) = (Some(fixed), Some(carries));
                    (a.len, a.reverse) = (Some(len.clone()), Some(reverse));
                }
                Control::Custom { reverse, .. } => a.reverse = Some(reverse),
                Control::While { .. } | Control::Cond(_) | Control::Checkpoint(_) => {}
            },
        }
        let mut regions = op.regions().cloned();
        (a.region, a.second) = (regions.next(), regions.next());
        a
    }

    /// The op of this name, which must have exactly these attributes.
    pub fn into_op(mut self, name: &str) -> Result<Op, String> {
        let op = self.take_op(name)?;
        if self != Self::default() {
            return Err(format!("{name} has an attribute that it does not take"));
        }
        Ok(op)
    }

    fn take_op(&mut self, name: &str) -> Result<Op, String> {
        macro_rules! take {
            ($key:ident) => {
                self.$key.take().ok_or_else(|| format!("{name} needs `{}`", stringify!($key)))?
            };
        }
        Ok(match name {
            "const" => Op::Const(take!(value)),
            "size" => Op::Size(take!(len)),
            "iota" => Op::Iota(take!(len)),
            "fma" => Op::Fma,
            "complex" => Op::Complex,
            "select" => Op::Select,
            "cast" => Op::Cast(take!(dtype)),
            "detach" => Op::Detach,
            "broadcast" => Op::Broadcast { shape: take!(shape), axes: axis_set(take!(axes))? },
            "reshape" => Op::Reshape(take!(shape)),
            "permute" => Op::Permute(take!(order).into()),
            "slice" => Op::Slice { axis: take!(axis), len: take!(len), step: take!(step) },
            "pad" => Op::Pad { axis: take!(axis), len: take!(len), step: take!(step) },
            "concat" => Op::Concat(take!(axis)),
            "recurrence" => Op::Recurrence { axis: take!(axis), reverse: take!(reverse) },
            "matmul" => Op::Matmul,
            _ if let Some(result) = Role::from_name(name) => {
                Conv { result, shape: take!(shape), slides: take!(slides) }.into()
            }
            "gather" => Op::Gather { batch: take!(batch) },
            "sort" => Op::Sort,
            "argsort" => Op::Argsort { len: take!(len), reverse: take!(reverse) },
            _ if let Some(side) = Side::from_name(name) => Op::Search(side),
            _ if let Some(op) = Linalg::from_name(name) => Op::Linalg(op),
            "fft" => Op::Fourier(Fourier::Forward, take!(axis)),
            "ifft" => Op::Fourier(Fourier::Backward, take!(axis)),
            "rfft" => Op::Fourier(Fourier::FromReal, take!(axis)),
            "irfft" => Op::Fourier(Fourier::ToReal(take!(len)), take!(axis)),
            "to_storage" => Op::Sparse(Sparse::Convert(take!(storage))),
            "mask" => Op::Sparse(Sparse::Mask),
            "restrict" => Op::Sparse(Sparse::Restrict),
            "wrap" => Op::Sparse(Sparse::Wrap(take!(storage), take!(shape))),
            "assemble" => Op::Sparse(Sparse::Assemble(take!(storage), take!(shape))),
            "extract" => Op::Sparse(Sparse::Extract(take!(storage))),
            "nonzero" => Op::Entries(Entries::Nonzero { len: take!(len) }),
            "distinct" => Op::Entries(Entries::Distinct { bound: take!(bound), len: take!(len) }),
            "count" => Op::Entries(Entries::Count(take!(len))),
            "require" => Op::Entries(Entries::Require(take!(cause))),
            "entry_rows" => Op::Entries(Entries::Rows(take!(len))),
            "sparse_product" => Op::Entries(Entries::Product),
            "transposed_product" => Op::Entries(Entries::TransposedProduct(take!(len))),
            "sampled_product" => Op::Entries(Entries::SampledProduct),
            "pack" => Op::Entries(Entries::Pack(take!(storage), take!(shape))),
            "packed_indices" => Op::Entries(Entries::Indices(take!(len))),
            "packed_values" => Op::Entries(Entries::Values(take!(len))),
            "packed_indptr" => Op::Entries(Entries::Indptr),
            _ if name == "replay" || Exchange::from_name(name).is_some() => {
                let own = Exchange::from_name(name);
                let exchange = if let Some(own) = own { own } else { take!(of) };
                let root = if exchange.has_root() { take!(root) } else { 0 };
                let packing = self.packing.take().unwrap_or(0);
                let op = Collective { exchange, ranks: take!(ranks), root, packing };
                if own.is_some() { Op::Collective(op) } else { Op::Replay(op) }
            }
            "call" => Op::Call(take!(region)),
            "scan" => Op::from(Control::Scan {
                body: take!(region),
                fixed: take!(fixed),
                carries: take!(carries),
                len: take!(len),
                reverse: take!(reverse),
            }),
            "while_loop" => Control::While { test: take!(region), body: take!(second) }.into(),
            "cond" => Control::Cond([take!(region), take!(second)]).into(),
            "checkpoint" => Control::Checkpoint(take!(region)).into(),
            "custom" => Op::from(Control::Custom {
                body: take!(region),
                rule: take!(second),
                reverse: take!(reverse),
            }),
            _ if let Some(op) = Unary::from_name(name) => Op::Unary(op),
            _ if let Some(op) = Binary::from_name(name) => Op::Binary(op),
            _ if let Some(op) = Compare::from_name(name) => Op::Compare(op),
            _ if let Some(word) = crate::Word::from_name(name) => Op::Threefry(word),
            _ if let Some(op) = Reduction::from_name(name) => {
                Op::Reduce(op, axis_set(take!(axes))?)
            }
            _ if let Some(mode) = ScatterMode::from_name(name) => {
                Op::Scatter { batch: take!(batch), mode }
            }
            _ => return Err(format!("there is no primitive named {name:?}")),
        })
    }
}

fn axis_set(axes: Vec<usize>) -> Result<Axes, String> {
    if !axes.is_sorted_by(|a, b| a < b) || axes.last() >= Some(&MAX_RANK) {
        return Err(format!("the axes {axes:?} must increase, and stay below {MAX_RANK}"));
    }
    Ok(axes.into_iter().collect())
}
