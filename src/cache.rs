//! Bounded caches, and the keys that they compare in full.

use std::hash::{Hash, Hasher};
use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

/// A description of some structure as a list of words.
///
/// As a [`Hasher`] it loses nothing: it keeps whatever it is fed, so two keys are equal only if
/// the same was written to both.
#[derive(Default, PartialEq, Eq)]
pub(crate) struct Key(SmallVec<[u64; 32]>);

impl Key {
    #[inline]
    pub(crate) fn add(&mut self, part: &(impl Hash + ?Sized)) {
        part.hash(self);
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}

macro_rules! write_words {
    ($($method:ident: $int:ty),*) => {
        $(#[inline]
        fn $method(&mut self, value: $int) {
            self.0.push(value as u64);
        })*
    };
}

impl Hasher for Key {
    write_words!(write_u8: u8, write_u32: u32, write_u64: u64, write_usize: usize);

    fn write(&mut self, bytes: &[u8]) {
        self.write_usize(bytes.len());
        for chunk in bytes.chunks(8) {
            self.write_u64(chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
    }

    fn finish(&self) -> u64 {
        std::hash::BuildHasher::hash_one(&FxBuildHasher, &self.0)
    }
}

/// A map that forgets its least recently used entry when it is full.
pub(crate) struct Cache<V>(LruCache<Box<[u64]>, V, FxBuildHasher>);

impl<V> Cache<V> {
    pub(crate) fn new(capacity: usize) -> Self {
        let capacity = NonZeroUsize::new(capacity).expect("a cache holds something");
        Self(LruCache::with_hasher(capacity, FxBuildHasher))
    }

    #[inline]
    pub(crate) fn get(&mut self, key: &Key) -> Option<&V> {
        self.0.get(&key.0[..])
    }

    /// Makes the entry for a key the latest, if there is one. A repeated key is not even hashed.
    #[inline]
    pub(crate) fn select(&mut self, key: &Key) -> bool {
        self.0.peek_mru().is_some_and(|(latest, _)| **latest == *key.0) || self.get(key).is_some()
    }

    /// The entry that was last used or inserted.
    #[inline]
    pub(crate) fn latest(&self) -> Option<&V> {
        self.0.peek_mru().map(|(_, value)| value)
    }

    /// Returns the entry that had to go, so that the caller can drop it outside any lock.
    pub(crate) fn insert(&mut self, key: &Key, value: V) -> Option<V> {
        self.0.push(key.0[..].into(), value).map(|(_, old)| old)
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}

/// Locks a mutex. No user code runs under this crate's locks, so a panic cannot leave one of them
/// half updated.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Forgets the programs and derivatives that this thread has cached, and the CPU's kernels.
///
/// Caches are bounded, so this is needed only to time a first call. A hybridized function or a
/// [`Graph`](crate::Graph) keeps its own programs until it is dropped.
pub fn clear_caches() {
    crate::eager::clear();
    crate::immediate::clear();
    crate::region::clear();
    jounce_kernels::clear_kernel_cache();
}
