//! A cache that threads share, and whose hits write to nothing that another thread reads.

use std::ops::Deref;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, TryLockError};

use crate::cache::{Cache, Key, lock};

/// How many signatures one function or graph keeps programs for.
const CAPACITY: usize = 64;

/// Threads take the seats in turn, so more threads than this share some.
const SEATS: usize = 64;

thread_local! {
    static SEAT: usize = {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        NEXT.fetch_add(1, Relaxed) % SEATS
    };
}

/// Each entry is made once for all threads, and each thread works on a copy of it. A lock or a
/// reference count that two cores pass back and forth would cost more than a small program does.
pub(crate) struct SharedCache<V> {
    originals: Mutex<Cache<Arc<V>>>,
    seats: Box<[OnceLock<Box<Seat<V>>>; SEATS]>,
}

/// The copies of one thread, on cache lines of their own.
#[repr(align(128))]
struct Seat<V>(Mutex<Cache<V>>);

/// What a [`SharedCache`] keeps.
pub(crate) trait Replicate {
    /// An equal value that shares none of the reference counts that using it changes.
    fn replicate(&self) -> Self;
}

/// An entry in use.
pub(crate) enum Entry<'a, V> {
    /// The latest of this thread's copies.
    Copy(MutexGuard<'a, Cache<V>>),
    /// The seat is taken, by a call further up the stack or by another thread.
    Original(Arc<V>),
}

impl<V: Replicate> SharedCache<V> {
    pub(crate) fn new() -> Self {
        let seats = Box::new([const { OnceLock::new() }; SEATS]);
        Self { originals: Mutex::new(Cache::new(CAPACITY)), seats }
    }

    /// The entry for a key, which is made if there is none. Nobody waits while `make` runs.
    #[inline]
    pub(crate) fn get<E>(
        &self,
        key: &Key,
        make: impl FnOnce() -> Result<V, E>,
    ) -> Result<Entry<'_, V>, E> {
        let seat = self.seats[SEAT.with(|&seat| seat)]
            .get_or_init(|| Box::new(Seat(Mutex::new(Cache::new(CAPACITY)))));
        let mut copies = match seat.0.try_lock() {
            Ok(copies) => copies,
            // The user's code may panic while an entry is made or in use, but not while the cache changes.
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return self.original(key, make).map(Entry::Original),
        };
        if !copies.select(key) {
            copies.insert(key, self.original(key, make)?.replicate());
        }
        Ok(Entry::Copy(copies))
    }

    #[cold]
    fn original<E>(&self, key: &Key, make: impl FnOnce() -> Result<V, E>) -> Result<Arc<V>, E> {
        if let Some(original) = lock(&self.originals).get(key) {
            return Ok(original.clone());
        }
        let original = Arc::new(make()?);
        let _evicted = lock(&self.originals).insert(key, original.clone());
        Ok(original)
    }
}

impl<V> Deref for Entry<'_, V> {
    type Target = V;

    #[inline]
    fn deref(&self) -> &V {
        match self {
            Self::Copy(copies) => copies.latest().expect("one has just been used"),
            Self::Original(original) => original,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Replicate for u32 {
        fn replicate(&self) -> Self {
            *self
        }
    }

    fn get(cache: &SharedCache<u32>, name: u32, value: Result<u32, ()>) -> Entry<'_, u32> {
        let mut key = Key::default();
        key.add(&name);
        cache.get(&key, || value).unwrap()
    }

    #[test]
    fn an_entry_is_made_once_for_every_thread_and_every_nested_call() {
        let cache = SharedCache::new();
        let outer = get(&cache, 1, Ok(10));
        assert_eq!((*get(&cache, 1, Err(())), *get(&cache, 2, Ok(20)), *outer), (10, 20, 10));
        let check = || assert_eq!([1, 2, 1].map(|name| *get(&cache, name, Err(()))), [10, 20, 10]);
        std::thread::scope(|scope| (0..=SEATS).for_each(|_| drop(scope.spawn(check))));
    }
}
