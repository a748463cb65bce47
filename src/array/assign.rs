//! Assignment, which never loses the value that it fails to replace.

use std::iter::successors;
use std::sync::Arc;

use jounce_ir::{Error, Op};

use super::{Array, Lineage, Source};
use crate::cache::lock;
use crate::eager;

impl Array {
    /// The last good value of an array whose update has failed: by `+=` and its kin,
    /// [`set`](Self::set), or a step of [`hybridize_mut`](crate::hybridize_mut). That is the value
    /// before the first failure, however many updates followed.
    ///
    /// This is a read, since only computing an update shows an index out of range. An array that
    /// is sound, or never had a good value, comes back as it is. For a whole tree, use
    /// `state.map(Array::recover)`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let mut w = array([1.0f32, 2.0]);
    /// w += ones([3]);
    /// assert!(w.check().is_err());
    /// assert_eq!(w.recover().to_vec::<f32>()?, [1.0, 2.0]);
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[must_use]
    pub fn recover(&self) -> Self {
        if self.is_sound() {
            return self.clone();
        }
        // Each value depends on the one before, so the bad ones come first.
        let past: Vec<_> = successors(self.previous(), Self::previous).collect();
        past.get(past.partition_point(|value| !value.is_sound())).unwrap_or(self).clone()
    }

    /// Rebinds the handle to `new`, which is an error, or a fresh node of the same type that
    /// reaches the old value through [`Self::updated_operand`].
    #[inline]
    pub(crate) fn assign(&mut self, mut new: Self) {
        if let Err(error) = new.check() {
            return self.fail(error);
        }
        if new.is_patch_of(self) {
            return self.overwrite(new).unwrap_or_else(|error| self.fail(error));
        }
        new.mark_as_assignment();
        *self = new;
    }

    /// The update of a transposed array may lie beneath the transposition.
    fn mark_as_assignment(&mut self) {
        let is_transposed = self.as_transposed().is_some();
        match Arc::get_mut(&mut self.0) {
            Some(node) if is_transposed => node.operands_mut()[0].mark_as_assignment(),
            Some(node) => node.is_assignment = true,
            None => {}
        }
    }

    /// Makes the handle carry an error, with its value set aside. An earlier error stays.
    #[cold]
    pub(crate) fn fail(&mut self, error: Error) {
        if let Ok(ty) = self.ty() {
            let source = Source::Failed(Box::new(error));
            *self = Self::derived(ty.clone(), source, Lineage::default(), &[self]);
        }
    }

    /// Whether the array can be read, or stands for a value that only a later run will have.
    fn is_sound(&self) -> bool {
        let Lineage { trace, symbolic, .. } = self.0.lineage;
        trace != 0 || symbolic || eager::compute([self]).is_ok()
    }

    /// The value that this one was assigned over.
    fn previous(&self) -> Option<Self> {
        if let Some((permute, base)) = self.as_transposed() {
            return Some(Self::apply(permute.clone(), &[&base.previous()?]));
        }
        if !self.0.is_assignment && self.check().is_ok() {
            return None;
        }
        // An update in a wider dtype has casts on the way. The storage may have changed.
        let ty = &self.0.ty;
        let is_old = |Self(old): &Self| !old.is_sampled && old.ty == ty.stored(old.ty.storage);
        successors(self.updated_operand(), Self::updated_operand).find(is_old)
    }

    /// The left side of an operator, or the array that `set` writes in.
    fn updated_operand(&self) -> Option<Self> {
        let position = if matches!(self.0.source, Source::Op(Op::Select)) { 2 } else { 0 };
        lock(&self.0.operands).get(position).cloned()
    }
}
