//! Recording nodes.

use std::sync::{Arc, OnceLock};

use jounce_ir::{DType, Error, Graph, Op, Result, Scalar, Shape, Tensor, Type, infer};
use jounce_kernels::{Buffer, Device};
use smallvec::SmallVec;

use super::node::{Lineage, Node, Source};
use super::{Array, origin};
use crate::placement::{Placement, common_device};
use crate::transforms::closure;
use crate::{eager, effects, nans, record, sparse};

/// The longest chain of pending ops. A loop that never reads is computed in pieces of this size.
const MAX_DEPTH: u16 = 512;

/// How many more ops a chain that ends in a NaN gets to discard it, while NaNs are debugged.
const GRACE: u16 = 32;

/// The most that one call adds to a chain, so that a step with a few large calls stays whole.
const MAX_CALL_DEPTH: usize = 96;

impl Array {
    #[inline]
    pub(crate) fn new(node: Node) -> Self {
        Self(Arc::new(node))
    }

    /// An array that carries an error to whatever reads it.
    #[cold]
    pub(crate) fn failed(error: Error) -> Self {
        Self::new(Node::new(no_type(), Source::Failed(Box::new(error))))
    }

    /// Data that is not placed. `buffer` holds exactly the elements of `ty`.
    #[inline]
    pub(crate) fn from_buffer(ty: Type, buffer: Buffer) -> Self {
        Self::computed(ty, buffer, None)
    }

    /// Like [`Self::from_buffer`], with a placement.
    #[inline]
    pub(crate) fn computed(ty: Type, buffer: Buffer, device: Option<Device>) -> Self {
        let mut node = Node::new(ty, Source::Data);
        node.lineage.device = device;
        node.value = OnceLock::from(buffer);
        Self::new(node)
    }

    pub(crate) fn from_tensor(tensor: &Tensor) -> Result<Self> {
        Ok(Self::from_buffer(tensor.ty(), Buffer::from_bytes(tensor.bytes())?))
    }

    /// An array whose elements are all `value`.
    pub(crate) fn constant(value: Scalar, shape: Shape) -> Self {
        if let Err(cause) = shape.check_limits() {
            return Self::failed(Error::new("full", cause).at(origin::current()));
        }
        let symbolic = shape.has_names();
        let mut node = Node::new(Type::new(value.dtype(), shape), Source::Constant(value));
        node.lineage.symbolic = symbolic;
        Self::new(node)
    }

    /// A dense array of this dtype and shape whose elements are all `value`.
    pub(crate) fn filled(ty: &Type, value: f64) -> Self {
        Self::constant(Scalar::of(ty.dtype, value), ty.shape.clone())
    }

    /// The result of a primitive, or the error of the first operand that has failed.
    pub(crate) fn apply(op: Op, operands: &[&Self]) -> Self {
        if let Err(error) = operands.iter().try_for_each(|operand| operand.check()) {
            return Self::failed(error);
        }
        let inferred;
        let ty = match (&op, operands) {
            // Most ops are these, and their type is their dense operands'.
            (Op::Unary(op), [Self(x)])
                if op.accepts(x.ty.dtype)
                    && !x.ty.dtype.is_complex()
                    && !x.ty.storage.is_sparse() =>
            {
                &x.ty
            }
            (Op::Binary(op), [Self(a), Self(b)])
                if op.accepts(a.ty.dtype) && a.ty == b.ty && !a.ty.storage.is_sparse() =>
            {
                &a.ty
            }
            _ => {
                inferred = result_types(&op, operands);
                match &inferred {
                    Ok(types) => &types[0],
                    Err(error) => return Self::failed(error.clone().at(origin::current())),
                }
            }
        };
        let device = match common_device(operands.iter().copied()) {
            Ok(device) => device,
            Err(error) => return Self::failed(error.at(origin::current())),
        };
        if let Some(view) = Self::beneath_transposition(&op, operands) {
            return view;
        }
        let mut lineage = Lineage::after(operands, 1, device);
        lineage.recorded &= ty.dtype.is_differentiable() && !matches!(op, Op::Detach);
        lineage.symbolic |=
            ty.shape.has_names() || matches!(&op, Op::Size(dim) if dim.as_int().is_none());

        // Computing a reshape would cut an assignment off from the value that it replaces.
        let waits = matches!(op, Op::Reshape(_));
        let array = Self::derived(ty.clone(), Source::Op(op), lineage, operands);
        if waits { array } else { array.computed_if_due() }
    }

    /// The array, computed if it ends a long chain of pending work.
    #[inline]
    pub(crate) fn computed_if_due(self) -> Self {
        if is_due(self.0.lineage) && !self.0.is_free() {
            let may_wait = || nans::debugs_nans() && self.0.lineage.depth < MAX_DEPTH + GRACE;
            match eager::compute([&self]) {
                Err(error) if !may_wait() => return Self::failed(error),
                _ => {}
            }
        }
        self
    }

    /// The results of a closed region, as one call. It is pending unless it [communicates](effects).
    pub(crate) fn call(
        region: &Arc<Graph>,
        operands: &[&Self],
        placement: &Placement,
    ) -> Result<Vec<Self>> {
        if region.communicates() {
            return effects::call(region, operands, placement);
        }
        let (call, results) = Self::pending_call(region, operands, placement, 0)?;
        if is_due(call.0.lineage) {
            eager::compute(&results)?;
        }
        Ok(results)
    }

    /// A call and its results. They count as depending on the parameters of `trace`.
    pub(crate) fn pending_call(
        region: &Arc<Graph>,
        operands: &[&Self],
        placement: &Placement,
        trace: u64,
    ) -> Result<(Self, Vec<Self>)> {
        operands.iter().try_for_each(|operand| operand.check())?;
        let types = result_types(&Op::Call(region.clone()), operands)?;
        let work = region.nodes().len().clamp(1, MAX_CALL_DEPTH) as u16;
        let mut lineage = Lineage::after(operands, work, placement.device);
        lineage.trace = lineage.trace.max(trace);
        let source = Source::Call { region: region.clone(), results: OnceLock::new() };
        let mut call = Self::derived(no_type(), source, lineage, operands);
        if region.communicates() {
            Arc::get_mut(&mut call.0).expect("it is new").place = nans::take_place();
        }

        let result = |(index, ty): (usize, Type)| {
            let recorded = lineage.recorded && ty.dtype.is_differentiable();
            let lineage = Lineage { recorded, device: placement.result(index), ..lineage };
            Self::derived(ty, Source::Result(index), lineage, &[&call])
        };
        let arrays: Vec<_> = types.into_iter().enumerate().map(result).collect();
        if let Source::Call { results, .. } = &call.0.source {
            results.get_or_init(|| arrays.iter().map(|array| Arc::downgrade(&array.0)).collect());
        }
        Ok((call, arrays))
    }

    /// A pending node with operands.
    #[inline(always)]
    pub(crate) fn derived(ty: Type, source: Source, lineage: Lineage, operands: &[&Self]) -> Self {
        let height = operands.iter().map(|x| x.0.lineage.height.saturating_add(1)).max();
        let mut node = Node::new(ty, source);
        node.lineage = Lineage { height: height.unwrap_or(0), ..lineage };
        (node.origin, node.place) = (origin::current(), nans::next_place());
        node.closure = closure::innermost();
        node.is_sampled = sparse::is_sampling() && !node.ty.storage.is_sparse();
        let slots = node.operands_mut();
        operands.iter().for_each(|&operand| slots.push(operand.clone()));
        Self::new(node)
    }
}

#[inline(never)]
fn result_types(op: &Op, operands: &[&Array]) -> Result<SmallVec<[Type; 1]>> {
    let types: SmallVec<[&Type; 4]> = operands.iter().map(|operand| &operand.0.ty).collect();
    infer(op, &types, &mut Vec::new())
}

/// The type of a node that is not a value, at which nobody looks.
fn no_type() -> Type {
    Type::scalar(DType::Bool)
}

impl Lineage {
    /// The lineage of a node that adds `work` to the pending work of its operands.
    #[inline]
    pub(crate) fn after(operands: &[&Array], work: u16, device: Option<Device>) -> Self {
        let mut sum = Self { device, ..Self::default() };
        for Array(node) in operands {
            sum.trace = sum.trace.max(node.lineage.trace);
            sum.symbolic |= node.lineage.symbolic;
            sum.draws |= node.is_drawing();
            sum.recorded |= node.starts_history();
            if !node.is_computed() {
                sum.depth = sum.depth.max(node.lineage.depth);
            }
        }
        sum.depth = sum.depth.saturating_add(work);
        sum.recorded = sum.recorded && record::is_recording();
        sum
    }
}

/// Computing a tracked node early would free nothing, because its history must stay.
fn is_due(lineage: Lineage) -> bool {
    lineage.depth >= MAX_DEPTH && !lineage.is_tracked() && closure::innermost() == 0
}
