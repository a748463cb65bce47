//! Sorting unsigned words in place.

use std::sync::Mutex;

use super::Team;
#[cfg(target_arch = "x86_64")]
use super::avx512;
use crate::cpu::pool;

/// `u32` or `u64`.
pub(in super::super) trait Word:
    bytemuck::Pod + Ord + Into<u64> + Send + Sync
{
    /// The lowest bits of `word`.
    fn cut(word: u64) -> Self;
}

impl Word for u32 {
    #[inline]
    fn cut(word: u64) -> Self {
        word as Self
    }
}

impl Word for u64 {
    #[inline]
    fn cut(word: u64) -> Self {
        word
    }
}

/// Fewer words than this are not worth splitting between threads.
const SHARED: usize = 1 << 14;

/// Brings the least `keep` words to the front, in order.
pub(super) fn sort<W: Word>(words: &mut [W], keep: usize, team: Team) {
    if team == Team::One || words.len() < SHARED {
        return sort_alone(words, keep);
    }
    // Each piece comes with how many of its words are wanted.
    let mut pieces = vec![(words, keep)];
    for _ in 0..pool::threads().next_power_of_two().ilog2() + 2 {
        let halves = Mutex::new(Vec::new());
        in_parallel(pieces, |(words, keep)| {
            let middle = if words.len() < SHARED { 0 } else { halve(words) };
            let (low, high) = words.split_at_mut(middle);
            let both = [(low, keep.min(middle)), (high, keep.saturating_sub(middle))];
            let wanted = both.into_iter().filter(|&(_, keep)| keep > 0);
            halves.lock().expect("no part has panicked").extend(wanted);
        });
        pieces = halves.into_inner().expect("no part has panicked");
    }
    in_parallel(pieces, |(words, keep)| sort_alone(words, keep));
}

/// Hands each item to one thread.
pub(super) fn in_parallel<T: Send>(items: Vec<T>, job: impl Fn(T) + Sync) {
    let (parts, items) = (items.len().min(pool::threads()), Mutex::new(items));
    let next = || items.lock().expect("no part has panicked").pop();
    pool::run(parts, &|_| std::iter::from_fn(next).for_each(&job));
}

fn sort_alone<W: Word>(words: &mut [W], keep: usize) {
    #[cfg(target_arch = "x86_64")]
    if avx512::is_available() {
        // SAFETY: the CPU has the features.
        return unsafe { avx512::sort(words, keep, 2 * usize::BITS) };
    }
    sort_portably(words, keep);
}

pub(super) fn sort_portably<W: Word>(words: &mut [W], keep: usize) {
    if keep < words.len() {
        words.select_nth_unstable(keep).0.sort_unstable();
    } else {
        words.sort_unstable();
    }
}

/// Moves about the lesser half of many words to the front, and returns their number.
fn halve<W: Word>(words: &mut [W]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if avx512::is_available() {
        let mut sample: [W; 255] = std::array::from_fn(|i| words[i * (words.len() / 255)]);
        let median = *sample.select_nth_unstable(127).1;
        // SAFETY: the CPU has the features.
        return unsafe { avx512::partition(words, median) };
    }
    words.select_nth_unstable(words.len() / 2).0.len()
}
