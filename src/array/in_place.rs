//! Assignments that change a small part of an array, and so overwrite it instead of copying it.
//!
//! A pending update holds the old value, for `recover`. So these run at the assignment, where the
//! handle is borrowed mutably and may be the only one.

use std::sync::Arc;

use jounce_ir::{Binary, Builder, Op, Result, Storage};

use super::{Array, Source};
use crate::cache::lock;
use crate::{eager, immediate};

/// From this many elements on, a copy costs more than running a scatter by itself.
const LARGE: usize = 1 << 16;

/// The most that a scatter may write, as one part in so many.
const SMALL_PART: usize = 8;

impl Array {
    /// Whether this is pending work that changes little of its first operand, which is `old`.
    #[inline]
    pub(super) fn is_patch_of(&self, old: &Self) -> bool {
        match self.0.source {
            Source::Op(Op::Binary(Binary::Add | Binary::Sub) | Op::Scatter { .. })
                if !self.0.lineage.is_tracked() && self.0.closure == 0 && !old.is_sparse() =>
            {
                let size = |x: &Self| x.0.ty.shape.elements().fixed().unwrap_or(0);
                match &lock(&self.0.operands)[..] {
                    [first, ..] if !Arc::ptr_eq(&first.0, &old.0) => false,
                    [_, term] => term.0.ty.storage == Storage::RowSparse,
                    [_, _, updates] if old.0.is_computed() => {
                        size(old) >= LARGE.max(size(updates) * SMALL_PART)
                    }
                    _ => false,
                }
            }
            _ => false,
        }
    }

    /// Becomes `patch`, in the same memory if nothing else holds it. After an error the value is
    /// as it was.
    #[cold]
    pub(super) fn overwrite(&mut self, patch: Self) -> Result<()> {
        let Source::Op(op) = &patch.0.source else { unreachable!("a patch is a primitive") };
        let (op, origin, device) = (op.clone(), patch.0.origin, patch.placement());
        let others = lock(&patch.0.operands)[1..].to_vec();
        drop(patch);

        let operands = || [&*self].into_iter().chain(&others);
        // This also computes the live results of a gradient's call, which then lets go of `self`.
        eager::compute(operands()).map_err(|error| error.at(origin))?;
        let types: Vec<_> = operands().map(|operand| &operand.0.ty).collect();
        let line = origin.filter(|_| op.can_fault() || jounce_kernels::profile::is_on());
        let program = immediate::program(&("patch", &op, &types, line), device, || {
            let mut builder = Builder::default();
            builder.origin = line;
            let inputs: Vec<_> = types.iter().map(|&ty| builder.input(ty.clone())).collect();
            let outputs = builder.try_apply(op.clone(), &inputs)?;
            Ok(builder.finish(outputs))
        });
        let others: Vec<_> = others.iter().collect();
        let updated = program.and_then(|program| program.update(self, &others));
        updated.map(drop).map_err(|error| error.at(origin))
    }
}
