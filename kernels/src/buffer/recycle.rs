//! Where free blocks wait, so that a loop in its steady state asks the system for nothing.
//!
//! Small blocks wait with the thread that freed them, and so do the last few of middling size. All
//! others wait in one shared pool.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::block::Block;
use super::guard;
use crate::room;

/// The capacities of small blocks are the powers of two from `SMALLEST` to `LARGEST_SMALL`.
const SMALLEST: usize = 64;
const LARGEST_SMALL: usize = 16 << 10;
const SHELVES: usize = shelf(LARGEST_SMALL) + 1;
/// The most blocks of one small capacity that a thread keeps.
const SHELF_DEPTH: usize = 32;

/// Filling a block up to this size takes so little time that callers would queue for the pool.
const LARGEST_RECENT: usize = 256 << 10;
/// The most such blocks that a thread keeps.
const MOST_RECENT: usize = 8;

/// A pool keeps up to twice the most bytes that were ever in use, within these bounds on the host.
const IDLE_BYTES: (usize, usize) = (32 << 20, 4 << 30);
/// A large block that has waited this long goes back to the system when the pool is next used.
const PATIENCE: Duration = Duration::from_secs(2);

thread_local! {
    static SMALL: RefCell<[Vec<Block>; SHELVES]> =
        const { RefCell::new([const { Vec::new() }; SHELVES]) };
    static RECENT: RefCell<Recent> = const { RefCell::new(Recent(VecDeque::new())) };
}

/// Blocks of the shared pool that a thread has freed, oldest first. The pool counts them as in use.
struct Recent(VecDeque<Block>);

impl Recent {
    fn take(&mut self, capacity: usize) -> Option<Block> {
        self.0.remove(self.0.iter().rposition(|block| block.header().capacity == capacity)?)
    }

    fn give(&mut self, block: Block) {
        if self.0.len() == MOST_RECENT {
            self.0.drain(..1).for_each(give_to_pool);
        }
        self.0.push_back(block);
    }
}

impl Drop for Recent {
    fn drop(&mut self) {
        self.0.drain(..).for_each(give_to_pool);
    }
}

static LARGE: Mutex<Pool<Block>> = Mutex::new(Pool::new(IDLE_BYTES.1));

/// A block of at least `len` bytes, if there is memory for one.
#[inline]
pub(super) fn take(len: usize) -> Option<Block> {
    if guard::IS_ON {
        return Block::new(len);
    }
    if len > LARGEST_SMALL {
        return take_large(len);
    }
    let capacity = len.max(SMALLEST).next_power_of_two();
    let waiting = SMALL.try_with(|shelves| shelves.borrow_mut()[shelf(capacity)].pop());
    waiting.ok().flatten().or_else(|| Block::new(capacity))
}

/// Keeps a block for reuse, or frees it.
#[inline]
pub(super) fn give(block: Block) {
    if guard::IS_ON {
        return;
    }
    let capacity = block.header().capacity;
    if capacity > LARGEST_SMALL {
        return give_large(block);
    }
    // On a thread that is ending the shelves are gone, and the block is freed with the closure.
    let _ = SMALL.try_with(|shelves| {
        let blocks = &mut shelves.borrow_mut()[shelf(capacity)];
        if blocks.len() < SHELF_DEPTH {
            blocks.push(block);
        }
    });
}

const fn shelf(capacity: usize) -> usize {
    (capacity / SMALLEST).trailing_zeros() as usize
}

/// Eight capacities per doubling let nearby sizes share blocks and waste at most an eighth.
pub(super) fn size_class(len: usize) -> Option<usize> {
    len.checked_next_multiple_of(1 << (len.ilog2() - 3))
}

fn take_large(len: usize) -> Option<Block> {
    let capacity = size_class(len)?;
    let recent = RECENT.try_with(|recent| recent.borrow_mut().take(capacity)).ok().flatten();
    let new = |held| if_there_is_room(len, held, || Block::new(capacity));
    recent.or_else(|| pool().take(capacity, new).ok())
}

/// Allocates `len` bytes by `new` and not from the pool, whose free blocks make way if need be.
pub(super) fn beside_pool<T>(len: usize, new: impl Fn() -> Option<T>) -> Option<T> {
    if len <= LARGEST_RECENT {
        return new();
    }
    pool().make(|held| if_there_is_room(len, held, &new)).ok()
}

fn if_there_is_room<T>(len: usize, held: usize, new: impl Fn() -> Option<T>) -> Result<T, ()> {
    if room::exceeded_limit(filled(held).saturating_add(len)).is_some() {
        return Err(());
    }
    new().ok_or(())
}

/// The fewest bytes that have been written in blocks of this capacity. The rest take no memory.
fn filled(capacity: usize) -> usize {
    capacity - capacity / 9
}

/// The fewest bytes that the large blocks in use take.
pub(super) fn bytes_in_use() -> usize {
    filled(pool().used_bytes)
}

fn give_large(block: Block) {
    // On a thread that is ending, the list may be gone.
    if block.header().capacity <= LARGEST_RECENT && RECENT.try_with(|_| ()).is_ok() {
        return RECENT.with_borrow_mut(|recent| recent.give(block));
    }
    give_to_pool(block);
}

fn give_to_pool(block: Block) {
    let capacity = block.header().capacity;
    pool().give(block, capacity, Instant::now());
}

/// Gives the free blocks of the shared pool back to the system.
pub(super) fn release() {
    pool().clear();
}

fn pool() -> MutexGuard<'static, Pool<Block>> {
    LARGE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Free blocks of host or GPU memory.
pub(super) struct Pool<T> {
    /// Free blocks by capacity, oldest first, with the time that each was freed.
    idle: BTreeMap<usize, VecDeque<(Instant, T)>>,
    idle_bytes: usize,
    most_idle: usize,
    used_bytes: usize,
    peak_bytes: usize,
    /// No block is stale before this time.
    next_expiry: Option<Instant>,
}

impl<T> Pool<T> {
    pub const fn new(most_idle: usize) -> Self {
        let idle = BTreeMap::new();
        Self { idle, idle_bytes: 0, most_idle, used_bytes: 0, peak_bytes: 0, next_expiry: None }
    }

    /// A free block, or one that is [made](Self::make).
    pub fn take<E>(
        &mut self,
        capacity: usize,
        new: impl Fn(usize) -> Result<T, E>,
    ) -> Result<T, E> {
        // The newest block is the likeliest to be in a cache.
        let block = match self.idle.get_mut(&capacity).and_then(VecDeque::pop_back) {
            Some((_, block)) => {
                self.idle_bytes -= capacity;
                block
            }
            None => self.make(new)?,
        };
        self.used_bytes += capacity;
        self.peak_bytes = self.peak_bytes.max(self.used_bytes);
        Ok(block)
    }

    /// Calls `new` with the bytes of all blocks. If memory has run out, the free ones make way.
    fn make<U, E>(&mut self, new: impl Fn(usize) -> Result<U, E>) -> Result<U, E> {
        new(self.used_bytes + self.idle_bytes).or_else(|_| {
            self.clear();
            new(self.used_bytes)
        })
    }

    fn clear(&mut self) {
        (self.idle, self.idle_bytes) = Default::default();
    }

    pub fn give(&mut self, block: T, capacity: usize, now: Instant) {
        self.used_bytes -= capacity;
        self.idle_bytes += capacity;
        self.idle.entry(capacity).or_default().push_back((now, block));
        let bound = (2 * self.peak_bytes).clamp(IDLE_BYTES.0, self.most_idle);
        while self.idle_bytes > bound || self.next_expiry.is_none_or(|expiry| expiry <= now) {
            let fronts = self.idle.iter_mut().filter_map(|(size, q)| Some((q.front()?.0, size, q)));
            let Some((freed, size, queue)) = fronts.min_by_key(|front| front.0) else { return };
            let expiry = *self.next_expiry.insert(freed + PATIENCE);
            if self.idle_bytes > bound || expiry <= now {
                queue.pop_front();
                self.idle_bytes -= size;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cycle(pool: &mut Pool<Block>, capacity: usize, now: Instant) {
        let block = pool.take(capacity, |_| Block::new(capacity).ok_or(())).unwrap();
        pool.give(block, capacity, now);
    }

    #[test]
    fn free_blocks_make_way_when_memory_runs_out() {
        let (mut pool, memory) = (Pool::new(IDLE_BYTES.1), std::rc::Rc::new(()));
        let only_one = |_| match std::rc::Rc::strong_count(&memory) {
            1 => Ok(memory.clone()),
            _ => Err("full"),
        };
        let first = pool.take(256, only_one).unwrap();
        assert_eq!(pool.take(512, only_one), Err("full"));
        pool.give(first, 256, Instant::now());
        assert!(pool.take(512, only_one).is_ok());
    }

    #[test]
    #[cfg_attr(feature = "guard-pages", ignore = "guarded blocks are neither aligned nor kept")]
    fn a_thread_keeps_only_its_last_few_blocks_of_middling_size() {
        let blocks: Vec<_> = (0..2 * MOST_RECENT).map(|_| take(LARGEST_RECENT).unwrap()).collect();
        let last = blocks[blocks.len() - 1].data();
        blocks.into_iter().for_each(give);
        assert_eq!(RECENT.with_borrow(|recent| recent.0.len()), MOST_RECENT);
        assert_eq!(take(LARGEST_RECENT).unwrap().data(), last);
    }

    #[test]
    fn ever_new_sizes_stay_within_the_bound() {
        let (mut pool, now) = (Pool::new(IDLE_BYTES.1), Instant::now());
        for step in 0..200 {
            cycle(&mut pool, (1 << 20) + 4096 * step, now);
            assert!(pool.idle_bytes <= IDLE_BYTES.0);
        }
        assert!(pool.idle_bytes > IDLE_BYTES.0 / 2);
    }

    #[test]
    fn only_unused_blocks_are_released() {
        let (mut pool, start) = (Pool::new(IDLE_BYTES.1), Instant::now());
        cycle(&mut pool, 1 << 20, start);
        cycle(&mut pool, 1 << 16, start + PATIENCE / 2);
        assert_eq!(pool.idle_bytes, (1 << 20) + (1 << 16));
        cycle(&mut pool, 1 << 16, start + PATIENCE);
        assert_eq!(pool.idle_bytes, 1 << 16);
    }
}
