//! Sorting a row's positions. Each shares a word with the leading bits of its key, so that a sort
//! of plain words is stable.

use jounce_ir::Result;

use super::key::{Key, Keyed};
use super::values::room;
use super::{Output, Team, widest, words};

/// The elements that are tested at once against the worst of the best so far.
const CHUNK: usize = 64;

/// Fills `output` with the first positions of the sorted row.
pub(super) fn argsort<T: Keyed>(
    row: &[T],
    reverse: bool,
    output: &mut Output<u64>,
    spare: &mut Vec<u64>,
    team: Team,
) -> Result<()> {
    let key = move |x: T| if reverse { !x.key() } else { x.key() };
    let keep = output.len();
    if keep == row.len() {
        sorted(row, key, output, keep, team);
    } else if row.len() >= 8 * CHUNK.max(4 * keep) {
        output.write_copy_of_slice(least(row, key, keep, spare)?);
    } else {
        output.write_copy_of_slice(sorted(row, key, room(spare, row.len())?, keep, team));
    }
    Ok(())
}

/// The first `keep` positions in the order of their keys. `room` has a place for each element.
pub(super) fn sorted<'a, T: Keyed>(
    row: &[T],
    key: impl Fn(T) -> T::Key + Copy + Sync,
    room: &'a mut Output<u64>,
    keep: usize,
    team: Team,
) -> &'a [u64] {
    let packing = widest(|| Packing::new(row.len(), row.iter().map(|&x| key(x))));
    let words = team.map(row, room, |position, x| packing.pack(key(x), position as u64));
    finish(words, packing, &|position| key(row[position as usize]), keep, team);
    &words[..keep]
}

/// The same for a few positions of a long row. Most elements lose to the best so far at a glance.
fn least<'a, T: Keyed>(
    row: &[T],
    key: impl Fn(T) -> T::Key + Copy + Sync,
    keep: usize,
    best: &'a mut Vec<u64>,
) -> Result<&'a [u64]> {
    let key_at = |position: u64| key(row[position as usize]);
    let prune = |best: &mut Vec<u64>| {
        sort_again(best, row.len(), &key_at, keep);
        best.truncate(keep);
        key_at(best[keep - 1])
    };
    let enough = CHUNK.max(4 * keep);
    room::<u64>(best, enough + CHUNK)?;
    best.extend(0..enough as u64);
    let mut worst = prune(best);
    widest(
        #[inline(always)]
        || {
            for (start, chunk) in (enough..).step_by(CHUNK).zip(row[enough..].chunks(CHUNK)) {
                let better = |mask, (i, &x)| mask | u64::from(key(x) < worst) << i;
                let mut mask = chunk.iter().enumerate().fold(0u64, better);
                while mask != 0 {
                    best.push(start as u64 + u64::from(mask.trailing_zeros()));
                    mask &= mask - 1;
                }
                if best.len() >= enough {
                    worst = prune(best);
                }
            }
        },
    );
    prune(best);
    Ok(best)
}

/// How a key and a position share a word.
#[derive(Clone, Copy)]
struct Packing<K> {
    len: usize,
    position_bits: u32,
    least: K,
    /// How many of a key's lowest bits do not fit.
    dropped: u32,
}

impl<K: Key> Packing<K> {
    /// For some keys of a row of `len` elements.
    #[inline]
    fn new(len: usize, keys: impl Iterator<Item = K>) -> Self {
        let position_bits = len.next_power_of_two().ilog2();
        if K::BITS + position_bits <= 64 {
            return Self { len, position_bits, least: !K::MAX, dropped: 0 };
        }
        let (least, most) = keys.fold((K::MAX, !K::MAX), |(a, b), key| (a.min(key), b.max(key)));
        let dropped = (most.span(least) + position_bits).saturating_sub(64);
        Self { len, position_bits, least, dropped }
    }

    #[inline]
    fn pack(self, key: K, position: u64) -> u64 {
        key.above(self.least, self.dropped) << self.position_bits | position
    }
}

/// Sorts packed words, and turns the first `keep` into positions.
fn finish<K: Key>(
    words: &mut [u64],
    packing: Packing<K>,
    key_at: &dyn Fn(u64) -> K,
    keep: usize,
    team: Team,
) {
    let mask = (1 << packing.position_bits) - 1;
    let unpack = |_, words: &mut [u64]| words.iter_mut().for_each(|word| *word &= mask);
    words::sort(words, keep, team);
    if packing.dropped == 0 {
        return team.share(&mut words[..keep], unpack);
    }
    // Words that tie with the last one wanted may yet overtake it.
    let (mut end, last) = (keep, words[keep - 1]);
    for i in keep..words.len() {
        if words[i] ^ last <= mask {
            words.swap(i, end);
            end += 1;
        }
    }
    for ties in words[..end].chunk_by_mut(|a, b| a ^ b <= mask) {
        unpack(0, ties);
        if ties.len() > 1 {
            sort_again(ties, packing.len, key_at, ties.len());
        }
    }
}

/// Sorts some positions of a row of `len` elements. The closer their keys, the more bits fit, so
/// this recurses only a few times.
fn sort_again<K: Key>(positions: &mut [u64], len: usize, key_at: &dyn Fn(u64) -> K, keep: usize) {
    let packing = Packing::new(len, positions.iter().map(|&position| key_at(position)));
    positions.iter_mut().for_each(|word| *word = packing.pack(key_at(*word), *word));
    finish(positions, packing, key_at, keep, Team::One);
}
