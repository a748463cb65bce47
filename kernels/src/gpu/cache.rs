//! The kernels that a device has compiled lately.

use std::hash::Hash;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;

use jounce_ir::Result;
use lru::LruCache;
use rustc_hash::{FxBuildHasher, FxHashMap};

pub struct Cache<K, V>(Mutex<LruCache<K, V, FxBuildHasher>>);

impl<K: Clone + Eq + Hash + Send + Sync, V: Clone + Send + Sync> Cache<K, V> {
    pub fn new(capacity: NonZeroUsize) -> Self {
        Self(Mutex::new(LruCache::with_hasher(capacity, FxBuildHasher)))
    }

    /// The kernel of each key. `compile` gets the position of each distinct key that is not cached.
    /// It runs on several threads, with the cache unlocked.
    pub fn get_all(
        &self,
        keys: &[K],
        compile: impl Fn(usize) -> Result<V> + Sync,
    ) -> Result<Vec<V>> {
        let mut slots: FxHashMap<&K, OnceLock<Result<V>>> = FxHashMap::default();
        let mut missing = Vec::new();
        for (at, key) in keys.iter().enumerate() {
            slots.entry(key).or_insert_with(|| match lock(&self.0).get(key) {
                Some(kernel) => OnceLock::from(Ok(kernel.clone())),
                None => {
                    missing.push(at);
                    OnceLock::new()
                }
            });
        }
        let get = |at: usize| {
            let keep = |kernel: &V| drop(lock(&self.0).put(keys[at].clone(), kernel.clone()));
            slots[&keys[at]].get_or_init(|| compile(at).inspect(keep))
        };
        let next = AtomicUsize::new(0);
        let work = || {
            while let Some(&at) = missing.get(next.fetch_add(1, Ordering::Relaxed)) {
                get(at);
            }
        };
        thread::scope(|scope| {
            for _ in 1..missing.len().min(crate::threads()) {
                // This thread does the work of any that cannot start.
                let _ = thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        (0..keys.len()).map(|at| get(at).clone()).collect()
    }
}

/// Takes a lock even after a panic: all that the back ends guard is valid at every step.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
