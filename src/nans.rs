//! Making it an error for a run to give a NaN.

use std::cell::Cell;

use jounce_ir::{DType, Element, Error, Graph, NanSearch, Result, Type, bf16, f16};
use jounce_kernels::{Buffer, Device, Program};

thread_local! {
    static ON: Cell<bool> =
        Cell::new(std::env::var_os("JOUNCE_DEBUG_NANS").is_some_and(|value| value == "1"));
    static NODES: Cell<u32> = const { Cell::new(0) };
}

/// Runs `work`, in which a program whose results hold a NaN fails. The error names the first op
/// that made one of those NaNs and its line, or says that it came in by an input.
///
/// It covers what this thread computes within `work`, so build and read the results there. A NaN
/// that is discarded on the way is no error. `JOUNCE_DEBUG_NANS=1` turns this on for all threads.
///
/// ```
/// # use jounce::prelude::*;
/// let x = array([4.0f32, -1.0]);
/// let error = debug_nans(|| eval(&x.sqrt().sum(..))).unwrap_err();
/// assert!(error.to_string().starts_with("sqrt: it made a NaN"));
/// assert!(debug_nans(|| eval(&select(x.gt(0.0), x.sqrt(), 0.0))).is_ok());
/// ```
pub fn debug_nans<T>(work: impl FnOnce() -> T) -> T {
    crate::sparse::with_flag(&ON, work)
}

#[inline]
pub(crate) fn debugs_nans() -> bool {
    ON.get()
}

/// The place of a new node in program order, which is kept only while NaNs are debugged.
#[inline]
pub(crate) fn next_place() -> u32 {
    if debugs_nans() { take_place() } else { 0 }
}

/// Like [`next_place`], even if NaNs are not debugged.
pub(crate) fn take_place() -> u32 {
    NODES.replace(NODES.get().wrapping_add(1))
}

/// Which NaNs in the outputs of a program are errors.
#[derive(Clone, Copy)]
pub(crate) enum Watch {
    /// Those in so many outputs, from the first. The others are values on the way to a result.
    First(usize),
    /// Those that an op made. The program only rearranges or updates the user's data.
    Made,
}

impl Watch {
    pub(crate) const ALL: Self = Self::First(usize::MAX);

    /// Checks one run of a graph.
    #[cold]
    pub(crate) fn check<'a>(
        self,
        graph: &Graph,
        device: Device,
        inputs: impl IntoIterator<Item = &'a Buffer>,
        outputs: impl IntoIterator<Item = &'a Buffer>,
    ) -> Result<()> {
        let count = if let Self::First(count) = self { count } else { usize::MAX };
        let mut found = false;
        for (&output, buffer) in graph.outputs().iter().zip(outputs).take(count) {
            found = found || has_nan(graph.ty(output), buffer)?;
        }
        if !found {
            return Ok(());
        }
        // The search runs the graph again, and other ranks may have no NaN to look for.
        if graph.communicates() {
            let cause = "a result has a NaN, whose source cannot be sought in a program with \
                         collectives";
            return Err(Error::new("debug_nans", cause));
        }
        let search = NanSearch::new(graph, count)?;
        let inputs: Vec<_> = inputs.into_iter().flat_map(parts).collect();
        let mut verdict = 0;
        for shadow in Program::compile(&search.shadows, device)?.run(&inputs)? {
            verdict = i64::all_in(shadow.bytes()?).iter().copied().fold(verdict, i64::max);
        }
        match self {
            Self::Made if !NanSearch::blames_an_op(verdict) => Ok(()),
            _ => Err(search.error(verdict)),
        }
    }
}

pub(crate) fn has_nan(ty: &Type, buffer: &Buffer) -> Result<bool> {
    if !ty.dtype.is_differentiable() {
        return Ok(false);
    }
    let bytes = parts(buffer)[0].bytes()?;
    Ok(match ty.dtype.real() {
        DType::F16 => f16::all_in(bytes).iter().any(|x| x.is_nan()),
        DType::BF16 => bf16::all_in(bytes).iter().any(|x| x.is_nan()),
        DType::F32 => f32::all_in(bytes).iter().any(|x| x.is_nan()),
        _ => f64::all_in(bytes).iter().any(|x| x.is_nan()),
    })
}

/// A dense array, or the parts of a sparse one, of which the first has the values.
fn parts(buffer: &Buffer) -> &[Buffer] {
    if buffer.parts().is_empty() { std::slice::from_ref(buffer) } else { buffer.parts() }
}
