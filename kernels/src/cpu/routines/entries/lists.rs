//! The lists whose length depends on the data.

use std::sync::Mutex;

use jounce_ir::Result;

use crate::Buffer;
use crate::buffer::scratch;
use crate::cpu::pool;
use crate::cpu::routines::operand::output;
use crate::cpu::routines::sort::{Word, sort_words};
use crate::cpu::routines::split;

/// Marking keys beats sorting them while there are at most so many flags for each.
const FLAGS_PER_KEY: usize = 8;

/// The positions of the flags that are not zero, in order, as `i64`s.
pub fn nonzero(flags: &[u8]) -> Result<Buffer> {
    let words = scratch::collect(flags.chunks(64).map(bits))?;
    let count = words.iter().map(|word| word.count_ones() as usize).sum();
    let buffer = Buffer::uninit(count * size_of::<i64>())?;
    // SAFETY: the buffer has this length, and nothing else can see it yet.
    let mut rest = unsafe { output(buffer.as_ptr().cast::<i64>(), count) };
    for (start, mut word) in (0..).step_by(64).zip(words) {
        for slot in rest.split_off_mut(..word.count_ones() as usize).expect("they were counted") {
            slot.write(start + i64::from(word.trailing_zeros()));
            word &= word - 1;
        }
    }
    Ok(buffer)
}

/// A bit for each of up to 64 flags.
fn bits(flags: &[u8]) -> u64 {
    let mut ones = [0; 64];
    ones.iter_mut().zip(flags).for_each(|(one, &flag)| *one = u8::from(flag != 0));
    // The product collects the lowest bit of every byte in its highest byte.
    let pack = |eight| (u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    u64::from_le_bytes(std::array::from_fn(|i| pack(ones.as_chunks().0[i])))
}

/// The distinct keys, in order, as `i64`s. A key outside `0..bound` gives an unspecified list.
pub fn distinct(keys: &[i64], bound: usize) -> Result<Buffer> {
    if keys.is_sorted() {
        without_repeats(&mut scratch::collect(keys.iter().copied())?, |key| key)
    } else if bound / FLAGS_PER_KEY <= keys.len() {
        nonzero(&marked(keys, bound)?)
    } else if u32::try_from(bound).is_ok() {
        by_sorting::<u32>(keys)
    } else {
        by_sorting::<u64>(keys)
    }
}

/// A flag for each number below `bound`, set if it is a key. Each thread marks flags of its own.
fn marked(keys: &[i64], bound: usize) -> Result<Vec<u8>> {
    let (all, parts) =
        (Mutex::new(Vec::new()), split::parts(keys.len() / bound.max(1), keys.len()));
    pool::try_run(parts, |part| {
        let mut flags = scratch::zeros::<u8>(bound)?;
        for &key in &keys[split::share(keys.len(), parts, part)] {
            if let Some(flag) = flags.get_mut(key as usize) {
                *flag = 1;
            }
        }
        let mut all = all.lock().expect("no part panics");
        flags.iter_mut().zip(&*all).for_each(|(flag, other)| *flag |= other);
        *all = flags;
        Ok(())
    })?;
    Ok(all.into_inner().expect("no part panics"))
}

fn by_sorting<W: Word>(keys: &[i64]) -> Result<Buffer> {
    let mut words = scratch::collect(keys.iter().map(|&key| W::cut(key as u64)))?;
    sort_words(&mut words);
    without_repeats(&mut words, |word| word.into() as i64)
}

/// Unlike `Vec::dedup`, this has no branch on the data.
fn without_repeats<W: Copy + Eq>(sorted: &mut [W], key: impl Fn(W) -> i64) -> Result<Buffer> {
    let Some(&(mut last)) = sorted.first() else { return Buffer::uninit(0) };
    let mut count = 1;
    for i in 1..sorted.len() {
        let word = sorted[i];
        sorted[count] = word;
        count += usize::from(word != last);
        last = word;
    }
    let buffer = Buffer::uninit(count * size_of::<i64>())?;
    // SAFETY: the buffer has this length, and nothing else can see it yet.
    let slots = unsafe { output(buffer.as_ptr().cast(), count) };
    slots.iter_mut().zip(sorted).for_each(|(slot, word)| _ = slot.write(key(*word)));
    Ok(buffer)
}
