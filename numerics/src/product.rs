//! faer's matrix product, on one thread.
//!
//! At its first large product on a thread, faer allocates twice the machine's L3 cache to pack
//! operands in, and aborts if it cannot. So that is asked for beforehand.

use std::cell::Cell;
use std::fs;
use std::sync::{LazyLock, Mutex};

use faer::linalg::matmul::{matmul, matmul_with_conj};
use faer::traits::ComplexField;
use faer::{Accum, Conj, Mat, MatMut, MatRef, Par};

use crate::memory::{self, OutOfMemory};

/// faer packs nothing for a product of at most this side cubed.
const SIDE: usize = 16;

/// A factor of a product.
#[derive(Clone, Copy)]
pub struct Factor<'a, T>(pub MatRef<'a, T>, pub Conj);

impl<'a, T> Factor<'a, T> {
    /// The matrix itself.
    pub fn plain(a: MatRef<'a, T>) -> Self {
        Self(a, Conj::No)
    }

    /// Its conjugate transpose.
    pub(crate) fn adjoint(a: MatRef<'a, T>) -> Self {
        Self(a.transpose(), Conj::Yes)
    }
}

/// Replaces `c` with `scale a b`, or adds that to it. Without memory to pack in, it works in pieces
/// that need none.
pub fn product<T: ComplexField + Copy>(
    mut c: MatMut<T>,
    accum: Accum,
    Factor(a, a_conj): Factor<T>,
    Factor(b, b_conj): Factor<T>,
    scale: T,
) {
    let ((m, n), k) = (c.shape(), a.ncols());
    let packs = m.min(n).min(k) > 1 && (m * n).saturating_mul(k) > SIDE.pow(3);
    if !packs || claim_packing_memory().is_ok() {
        return matmul_with_conj(c, accum, a, a_conj, b, b_conj, scale, Par::Seq);
    }
    let runs = |len: usize| (0..len).step_by(SIDE).map(move |start| start..len.min(start + SIDE));
    for (rows, columns) in runs(m).flat_map(|rows| runs(n).map(move |run| (rows.clone(), run))) {
        for terms in runs(k) {
            let accum = if terms.start == 0 { accum } else { Accum::Add };
            let (a, b) = (a.get(rows.clone(), terms.clone()), b.get(terms, columns.clone()));
            let c = c.as_mut().get_mut(rows.clone(), columns.clone());
            matmul_with_conj(c, accum, a, a_conj, b, b_conj, scale, Par::Seq);
        }
    }
}

/// Has faer allocate this thread's memory, unless it has done so or there is no room.
pub(crate) fn claim_packing_memory() -> Result<(), OutOfMemory> {
    thread_local!(static IS_CLAIMED: Cell<bool> = const { Cell::new(false) });
    static BYTES: LazyLock<usize> = LazyLock::new(|| 2 * third_level_caches().unwrap_or(0));
    // Two threads must not count on the same room.
    static TURN: Mutex<()> = Mutex::new(());
    if !IS_CLAIMED.get() {
        let [a, mut c] = [(); 2].map(|()| Mat::<f32>::zeros(SIDE + 1, SIDE + 1));
        let _turn = TURN.lock();
        memory::check::<u8>(*BYTES)?;
        matmul(c.as_mut(), Accum::Replace, a.as_ref(), a.as_ref(), 1.0, Par::Seq);
        IS_CLAIMED.set(true);
    }
    Ok(())
}

/// The bytes in all the L3 caches of a Linux machine.
fn third_level_caches() -> Option<usize> {
    let read = |name: &str| fs::read_to_string(format!("/sys/devices/system/cpu/{name}")).ok();
    let count = |list: String| -> Option<usize> {
        let run = |run: &str| {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            (last.parse::<usize>().ok()? + 1).checked_sub(first.parse().ok()?)
        };
        list.trim().split(',').map(run).sum()
    };
    let one: usize = read("cpu0/cache/index3/size")?.trim().strip_suffix('K')?.parse().ok()?;
    let sharers = count(read("cpu0/cache/index3/shared_cpu_list")?)?;
    ((one << 10) * count(read("online")?)?).checked_div(sharers)
}
