//! The place of each key among the distinct keys. Unlike a search, it knows that each is there.

use jounce_ir::Result;

use crate::Buffer;
use crate::buffer::scratch;
use crate::cpu::routines::operand::output;
use crate::cpu::routines::split;

/// A table with a cell for every number beats hashing while it has so few cells for each key.
const CELLS_PER_KEY: usize = 4;

/// The places of `keys` in `distinct`, as `i64`s. Keys that are not there get any place.
pub fn ranks(distinct: &Buffer, keys: &Buffer) -> Result<Buffer> {
    let distinct: &[i64] = bytemuck::cast_slice(distinct.bytes()?);
    let bound = distinct.last().map_or(0, |&last| (last as usize).saturating_add(1));
    if bound == distinct.len() {
        return Ok(keys.clone());
    }
    let keys: &[i64] = bytemuck::cast_slice(keys.bytes()?);
    if bound / CELLS_PER_KEY > keys.len() {
        let table = Hashed::new(distinct)?;
        return collect(keys, |key| table.place(key));
    }
    let mut table = scratch::zeros::<usize>(bound)?;
    for (place, &key) in distinct.iter().enumerate() {
        if let Some(cell) = table.get_mut(key as usize) {
            *cell = place;
        }
    }
    collect(keys, |key| table.get(key as usize).copied().unwrap_or(0))
}

fn collect(keys: &[i64], place: impl Fn(i64) -> usize + Sync) -> Result<Buffer> {
    let buffer = Buffer::uninit(size_of_val(keys))?;
    // SAFETY: the buffer has this length, and nothing else can see it yet.
    let slots = unsafe { output(buffer.as_ptr().cast::<i64>(), keys.len()) };
    split::by_rows(slots, 1, 2 * keys.len(), |range, slots| {
        slots
            .iter_mut()
            .zip(&keys[range])
            .for_each(|(slot, &key)| _ = slot.write(place(key) as i64));
    });
    Ok(buffer)
}

/// Guesses at places by hash. A wrong guess, which is rare, is put right by a binary search, so no
/// choice of keys can make this slow.
struct Hashed<'a> {
    distinct: &'a [i64],
    guesses: Vec<u32>,
    shift: u32,
}

impl<'a> Hashed<'a> {
    const CELLS_PER_KEY: usize = 8;

    fn new(distinct: &'a [i64]) -> Result<Self> {
        let cells = (distinct.len() * Self::CELLS_PER_KEY).next_power_of_two();
        let guesses = scratch::zeros(cells)?;
        let mut this = Self { distinct, guesses, shift: 64 - cells.ilog2() };
        for (place, &key) in distinct.iter().enumerate() {
            let cell = this.cell(key);
            this.guesses[cell] = place as u32;
        }
        Ok(this)
    }

    #[inline]
    fn cell(&self, key: i64) -> usize {
        ((key as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> self.shift) as usize
    }

    #[inline]
    fn place(&self, key: i64) -> usize {
        let guess = self.guesses[self.cell(key)] as usize;
        if self.distinct[guess] == key {
            return guess;
        }
        self.distinct.binary_search(&key).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_finds_itself() {
        let mut rng = fastrand::Rng::with_seed(5);
        for (count, bound) in [(0, 1), (500, 7), (500, 900), (3000, 1 << 40)] {
            let keys: Vec<i64> = (0..count).map(|_| rng.i64(0..bound)).collect();
            let distinct = super::super::distinct(&keys, bound as usize).unwrap();
            let places = ranks(&distinct, &Buffer::from_slice(&keys).unwrap()).unwrap();
            let [distinct, places] = [&distinct, &places]
                .map(|list| bytemuck::cast_slice::<_, i64>(list.bytes().unwrap()));
            assert!(places.iter().map(|&place| distinct[place as usize]).eq(keys));
        }
    }
}
