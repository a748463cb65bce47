//! The choice of code generator, and the cache of compiled kernels.

use std::cell::{Cell, RefCell};
use std::num::NonZero;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use jounce_ir::{Control, Result};
use lru::LruCache;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::code::Code;
use super::vector::Function;
use super::wide::{self, Isa};
use super::{cranelift, schedule};
use crate::kernel::Kernel;

/// How many kernels stay compiled after the last program that uses them has gone.
const CACHED_KERNELS: NonZero<usize> = NonZero::new(1024).unwrap();

/// What turns kernels into machine code. All agree bit for bit on elementwise results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Generator {
    /// Cranelift, with 128-bit vectors, on any x86-64 or AArch64 CPU.
    Cranelift,
    /// 256-bit vectors, on x86-64 with AVX2 and FMA.
    Avx2,
    /// 512-bit vectors, on x86-64 with AVX-512.
    Avx512,
}

impl Generator {
    /// Every generator, from the narrowest vectors to the widest.
    pub const ALL: [Self; 3] = [Self::Cranelift, Self::Avx2, Self::Avx512];

    /// Whether this CPU can run its code.
    pub fn available(self) -> bool {
        self.isa().is_none_or(Isa::is_supported)
    }

    /// The generator that the variable `JOUNCE_CPU` names, or else the widest that is available.
    pub fn chosen() -> Result<Self> {
        static CHOSEN: LazyLock<Result<Generator>> = LazyLock::new(|| {
            let asked = std::env::var("JOUNCE_CPU").ok().filter(|name| !name.is_empty());
            let usable: Vec<_> = Generator::ALL.into_iter().filter(|g| g.available()).collect();
            let names: Vec<_> = usable.iter().map(|g| format!("{g:?}").to_lowercase()).collect();
            let found = names.iter().rposition(|name| asked.as_ref().is_none_or(|a| a == name));
            found.map(|position| usable[position]).ok_or_else(|| {
                let cause = format!(
                    "JOUNCE_CPU is {:?}, but this CPU runs {names:?}",
                    asked.unwrap_or_default()
                );
                jounce_ir::Error::new("compile", cause)
            })
        });
        CHOSEN.clone()
    }

    fn isa(self) -> Option<Isa> {
        match self {
            Self::Cranelift => None,
            Self::Avx2 => Some(Isa::Avx2),
            Self::Avx512 => Some(Isa::Avx512),
        }
    }

    /// Compiles a kernel, unless the same one is in the cache.
    pub(crate) fn compile(self, kernel: &Kernel) -> Result<Arc<Compiled>> {
        let compiled = self.cached(Source::Kernel(kernel.clone()), |bytes| {
            Some(schedule::schedule(kernel, bytes))
        })?;
        Ok(compiled.expect("every kernel has a schedule"))
    }

    /// The code of `source`. Unless it is in the cache, it is that of the function, if any, that
    /// `schedule` gives for vectors of so many bytes, with the bytes of its scratch memory.
    pub(crate) fn cached(
        self,
        source: Source,
        schedule: impl FnOnce(usize) -> Option<(Function, usize)>,
    ) -> Result<Option<Arc<Compiled>>> {
        let key = (self, source);
        if LISTING.with_borrow(Option::is_none)
            && let Some(compiled) = cache().get(&key)
        {
            return Ok(Some(compiled.clone()));
        }
        let Some((function, scratch)) = schedule(self.isa().map_or(cranelift::BYTES, Isa::bytes))
        else {
            return Ok(None);
        };
        LISTING.with_borrow_mut(|listing| {
            listing
                .as_mut()
                .map_or(Ok(()), |texts| cranelift::text(&function).map(|t| texts.push(t)))
        })?;
        let bytes = match self.isa() {
            Some(isa) => wide::compile(&function, isa)?,
            None => cranelift::compile(&function)?,
        };
        let compiled =
            Arc::new(Compiled { code: Code::load(&bytes)?, lanes: function.lanes, scratch });
        COMPILED.set(COMPILED.get() + 1);
        cache().put(key, compiled.clone());
        Ok(Some(compiled))
    }
}

/// What machine code is made from.
#[derive(PartialEq, Eq, Hash)]
pub enum Source {
    Kernel(Kernel),
    /// A whole loop, whatever its number of steps.
    Loop(Control),
}

/// A kernel as machine code.
pub struct Compiled {
    pub code: Code,
    /// The elements in each of its vectors.
    pub lanes: usize,
    /// The bytes of scratch memory that one call needs.
    pub scratch: usize,
}

type Cache = LruCache<(Generator, Source), Arc<Compiled>, FxBuildHasher>;

fn cache() -> MutexGuard<'static, Cache> {
    static CACHE: LazyLock<Mutex<Cache>> =
        LazyLock::new(|| Mutex::new(LruCache::with_hasher(CACHED_KERNELS, FxBuildHasher)));
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

thread_local! {
    static COMPILED: Cell<u64> = const { Cell::new(0) };
    /// The CLIF of each function that has been compiled, while [`list_clif`] is at work.
    static LISTING: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// The CLIF of each distinct function that `work` compiles, whether or not it is in the cache.
pub(crate) fn list_clif<T>(work: impl FnOnce() -> Result<T>) -> Result<String> {
    LISTING.set(Some(Vec::new()));
    let (done, texts) = (work(), LISTING.take().unwrap_or_default());
    let mut seen = FxHashSet::default();
    let distinct = texts.iter().filter(|&text| seen.insert(text)).enumerate();
    done.map(|_| distinct.map(|(i, text)| format!("; kernel {i}\n{text}\n")).collect())
}

/// The number of kernels that this thread has compiled.
pub fn kernels_compiled() -> u64 {
    COMPILED.get()
}

/// Frees the code of every kernel that no program uses.
pub fn clear_kernel_cache() {
    cache().clear();
}
