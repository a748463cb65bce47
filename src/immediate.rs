//! Small programs that an op runs at once, instead of leaving its work pending.

use std::cell::RefCell;
use std::hash::Hash;
use std::rc::Rc;

use jounce_ir::{Graph, Result};
use jounce_kernels::{Device, profile};

use crate::array;
use crate::cache::{Cache, Key};
use crate::compiled::Compiled;
use crate::nans::Watch;
use crate::placement::Placement;

/// How many programs each thread keeps.
const CAPACITY: usize = 128;

thread_local! {
    static PROGRAMS: RefCell<Cache<Rc<Compiled>>> = RefCell::new(Cache::new(CAPACITY));
}

pub(crate) fn clear() {
    PROGRAMS.with_borrow_mut(Cache::clear);
}

/// The program of a graph, which is built only if `description`, all that it depends on, is new.
/// Each user starts its descriptions with a name of its own.
pub(crate) fn program(
    description: &impl Hash,
    device: Option<Device>,
    graph: impl FnOnce() -> Result<Graph>,
) -> Result<Rc<Compiled>> {
    let mut key = Key::default();
    // A profile names lines, so each needs a program of its own.
    key.add(&(description, device, profile::is_on().then(array::current)));
    if let Some(known) = PROGRAMS.with_borrow_mut(|programs| programs.get(&key).cloned()) {
        return Ok(known);
    }
    let compiled = Compiled::new(&graph()?.into(), &[], &Placement::on(device))?;
    let compiled = Rc::new(compiled.watching(Watch::Made));
    PROGRAMS.with_borrow_mut(|programs| programs.insert(&key, compiled.clone()));
    Ok(compiled)
}
