//! Sorting a row's elements.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jounce_ir::Result;

use super::key::{Key, Keyed};
use super::words::{self, Word};
use super::{Output, Team, positions};
use crate::buffer::vec_with_room;

pub(super) fn sort<T: Keyed>(
    row: &[T],
    output: &mut Output<T>,
    spare: &mut Vec<u64>,
    team: Team,
) -> Result<()> {
    if T::FROM_KEY.is_none() {
        let order = positions::sorted(row, T::key, room(spare, row.len())?, row.len(), team);
        team.map(order, output, |_, position| row[position as usize]);
        Ok(())
    } else if T::Key::BITS == 32 {
        by_keys::<T, u32>(row, output, spare, team)
    } else {
        by_keys::<T, u64>(row, output, spare, team)
    }
}

/// Empties `spare`, and makes room in it for `len` words.
pub(super) fn room<W: Word>(spare: &mut Vec<u64>, len: usize) -> Result<&mut Output<W>> {
    let needed = (len * size_of::<W>()).div_ceil(8);
    spare.clear();
    if spare.capacity() < needed {
        *spare = vec_with_room(needed)?;
    }
    // SAFETY: any bytes are a `MaybeUninit`.
    Ok(unsafe { &mut spare.spare_capacity_mut().align_to_mut().1[..len] })
}

fn by_keys<T: Keyed, W: Word>(
    row: &[T],
    output: &mut Output<T>,
    spare: &mut Vec<u64>,
    team: Team,
) -> Result<()> {
    let element = |key: W| T::FROM_KEY.expect("the dtype is real")(key.into());
    let sorted = if size_of::<T>() == size_of::<W>() {
        // SAFETY: any bytes are a `MaybeUninit`. A real dtype is aligned like a word of its size.
        let keys = unsafe { output.align_to_mut::<MaybeUninit<W>>().1 };
        assert_eq!(keys.len(), row.len());
        let (keys, ambiguous) = sorted_keys(row, keys, team);
        team.share(keys, |_, keys| {
            keys.iter_mut().for_each(|key| *key = bytemuck::cast(element(*key)));
        });
        // SAFETY: each place now holds the bits of an element.
        ambiguous.then(|| unsafe { output.assume_init_mut() })
    } else {
        let (keys, ambiguous) = sorted_keys(row, room(spare, row.len())?, team);
        Some(team.map(keys, output, |_, key| element(key))).filter(|_| ambiguous)
    };
    if let Some(sorted) = sorted {
        restore_bits(row, sorted);
    }
    Ok(())
}

/// The keys in order, and whether any element is ambiguous.
fn sorted_keys<'a, T: Keyed, W: Word>(
    row: &[T],
    keys: &'a mut Output<W>,
    team: Team,
) -> (&'a mut [W], bool) {
    let ambiguous = AtomicBool::new(false);
    team.share(keys, |start, keys| {
        let mut any = false;
        for (slot, x) in keys.iter_mut().zip(&row[start..]) {
            slot.write(W::cut(x.key().word()));
            any |= x.is_ambiguous();
        }
        if any {
            ambiguous.store(true, Relaxed);
        }
    });
    // SAFETY: there is a key for each element of the row, and each has just been written.
    let keys = unsafe { keys.assume_init_mut() };
    words::sort(keys, row.len(), team);
    (keys, ambiguous.into_inner())
}

/// Gives the zeros and the NaNs their own bits back, in their first order.
fn restore_bits<T: Keyed>(row: &[T], sorted: &mut [T]) {
    let mut restored = None;
    // There are at most two such keys.
    while let Some(x) = row.iter().find(|x| x.is_ambiguous() && restored != Some(x.key())) {
        let key = x.key();
        let start = sorted.partition_point(|y| y.key() < key);
        let equal = row.iter().filter(|y| y.key() == key);
        sorted[start..].iter_mut().zip(equal).for_each(|(slot, &y)| *slot = y);
        if restored.replace(key).is_some() {
            break;
        }
    }
}
