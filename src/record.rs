//! Derivatives of values: `with_grad`, `record`, `backward` and `gradients`.

use std::cell::Cell;
use std::sync::Mutex;

use jounce_ir::{Error, Result, Storage};

use crate::array::{Array, Lineage, Node, Source, caller, named};
use crate::cache::lock;
use crate::region::{Derivative, Region};
use crate::tape::Tape;
use crate::transforms::{finish, is_differentiable, seeds};
use crate::tree::{self, Tree};
use crate::{eager, sparse};

thread_local! {
    static RECORDING: Cell<bool> = const { Cell::new(false) };
}

#[inline]
pub(crate) fn is_recording() -> bool {
    RECORDING.get()
}

/// Runs `work`, keeping the history of all that it builds on this thread from arrays marked by
/// [`Array::with_grad`], for [`Array::backward`] and [`gradients`].
///
/// ```
/// # use jounce::prelude::*;
/// let x = array([1.0f32, 2.0]).with_grad();
/// record(|| (&x * &x).sum(..)).backward()?;
/// assert_eq!(x.grad().to_vec::<f32>()?, [2.0, 4.0]);
/// # Ok::<(), jounce::Error>(())
/// ```
pub fn record<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            RECORDING.set(self.0);
        }
    }
    let _restore = Restore(RECORDING.replace(true));
    work()
}

/// The gradient of the sum of `y` with respect to each leaf of `wrt`, as pending arrays.
///
/// `y` must have been built inside [`record`], and the float leaves of `wrt` must come from
/// [`Array::with_grad`]. Called inside `record`, the result can be differentiated again.
#[track_caller]
pub fn gradients<X: Tree>(y: &Array, wrt: &X) -> X {
    finish(wrt, pending_gradients(y, &tree::leaves(wrt)), caller("gradients"))
}

fn pending_gradients(y: &Array, wrt: &[&Array]) -> Result<Vec<Array>> {
    let (region, places, count) = Tape::with(|tape| {
        let mut places = Vec::new();
        for (i, &x) in wrt.iter().enumerate() {
            if x.ty()?.dtype.is_differentiable() && !x.0.is_leaf() {
                let cause = format!("leaf {i} of the variables does not come from with_grad");
                return Err(Error::new("gradients", cause));
            }
            places.push(is_differentiable(x).then(|| tape.add(x) as usize));
        }
        let count = tape.len();
        Ok((history(tape, y)?, places, count))
    })?;
    let flags = region.first_operands(count);
    let (_, slopes) =
        region.differentiate(&Derivative::Gradient { wrt: &flags, output: 0 }, &[])?;
    let slope = |(place, x): (Option<usize>, &&Array)| {
        place.map_or_else(|| x.zero_gradient(), |place| x.stored_as_asked(&slopes[place]))
    };
    Ok(places.into_iter().zip(wrt).map(slope).collect())
}

/// The recorded history of `y`, as a function of what is on the tape and whatever else it used.
fn history(tape: &mut Tape, y: &Array) -> Result<Region> {
    tape.add_output(y)?;
    if !y.0.starts_history() {
        let cause = format!(
            "the array ({}) has no recorded history; it must be a float computed inside record \
             from an array marked by with_grad",
            y.0.ty
        );
        return Err(Error::new("backward", cause));
    }
    tape.walk(|node| !node.lineage.recorded)?;
    Region::of(tape)
}

impl Array {
    /// The same value as a new leaf of [`record`], with room for a gradient.
    #[track_caller]
    pub fn with_grad(&self) -> Self {
        named("with_grad", || self.leaf(None))
    }

    /// Like [`Self::with_grad`], with the gradient converted to a storage.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let w = array([-1.0f32, 2.0, -3.0]).with_grad_as(Storage::RowSparse);
    /// record(|| w.relu()).backward()?;
    /// assert_eq!(w.grad().indices().to_vec::<i64>()?, [1]);
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[track_caller]
    pub fn with_grad_as(&self, storage: Storage) -> Self {
        named("with_grad_as", || {
            storage.check(&self.ty()?.shape).map_err(|cause| Error::new("with_grad", cause))?;
            self.leaf(Some(storage))
        })
    }

    pub(crate) fn leaf(&self, gradient: Option<Storage>) -> Result<Self> {
        let ty = self.ty()?;
        if !ty.dtype.is_differentiable() {
            return Err(Error::new("with_grad", format!("{ty} has no gradient; cast it first")));
        }
        let source = Source::Leaf(Mutex::default(), gradient);
        let lineage = Lineage { recorded: false, ..self.0.lineage };
        if self.0.is_computed() && !lineage.is_tracked() {
            let mut node = Node::new(ty.clone(), source);
            (node.value, node.lineage.device) = (self.0.value.clone(), lineage.device);
            return Ok(Self::new(node));
        }
        Ok(Self::derived(ty.clone(), source, lineage, &[self]))
    }

    /// A gradient of this leaf, in the storage that was asked for if one was.
    fn stored_as_asked(&self, slope: &Self) -> Self {
        match self.0.source {
            Source::Leaf(_, Some(storage)) => slope.to_storage(storage),
            _ => slope.clone(),
        }
    }

    /// The gradient that [`Self::backward`] last stored for this leaf, which starts as zeros.
    #[track_caller]
    pub fn grad(&self) -> Self {
        named("grad", || {
            let ty = self.ty()?;
            let Source::Leaf(slot, storage) = &self.0.source else {
                return Err(Error::new("grad", "the array does not come from with_grad"));
            };
            let zeros =
                || self.beside(sparse::zeros(storage.unwrap_or(ty.storage), &ty.shape, ty.dtype));
            Ok(lock(slot).clone().unwrap_or_else(zeros))
        })
    }

    /// Computes the gradient of the sum of this array, and stores it in each leaf of its recorded
    /// history, in place of the gradient that was there. See [`record`].
    #[track_caller]
    pub fn backward(&self) -> Result<()> {
        let origin = caller("backward");
        self.store_gradients(None).map_err(|error| error.at(origin))
    }

    /// Like [`Self::backward`], with `head` as the gradient of this array in place of ones.
    #[track_caller]
    pub fn backward_with(&self, head: &Self) -> Result<()> {
        let origin = caller("backward_with");
        self.store_gradients(Some(head)).map_err(|error| error.at(origin))
    }

    fn store_gradients(&self, head: Option<&Self>) -> Result<()> {
        let region = Tape::with(|tape| history(tape, self))?;
        let wrt: Vec<_> = region.operands.iter().map(|operand| operand.0.is_leaf()).collect();
        let (_, slopes) = match head {
            None => region.differentiate(&Derivative::Gradient { wrt: &wrt, output: 0 }, &[])?,
            Some(head) => {
                let reverse = Derivative::Reverse { wrt: &wrt, seeded: &[true] };
                region.differentiate(&reverse, &seeds(self, head, "head gradient")?)?
            }
        };
        let leaves = || region.operands.iter().filter(|operand| operand.0.is_leaf());
        let slopes: Vec<_> =
            leaves().zip(slopes).map(|(x, slope)| x.stored_as_asked(&slope)).collect();
        // The value shares its work with the gradients, and is usually read next.
        eager::compute(slopes.iter().chain([self]))?;
        let slots = leaves().filter_map(|leaf| match &leaf.0.source {
            Source::Leaf(slot, _) => Some(slot),
            _ => None,
        });
        for (slot, slope) in slots.zip(&slopes) {
            // With its history it would point back at its leaf and never be freed.
            *lock(slot) = Some(slope.bare_value()?);
        }
        Ok(())
    }
}
