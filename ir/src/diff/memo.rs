//! What one transform has worked out about the regions that it has met.

use std::cell::{Cell, RefCell};
use std::hash::Hash;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::flow::{Flow, Sources};
use super::joint::{Joint, Plan};
use super::pullback::{Pullback, Request};
use crate::{Graph, Result};

/// Regions are shared, so without it the work could double with each level of nesting.
#[derive(Default)]
pub(super) struct Memo {
    /// Whether tangents are only a step towards reverse mode, and are never computed.
    pub will_transpose: Cell<bool>,
    pub sources: Table<Flow, Sources>,
    /// By the inputs and the outputs that are kept.
    pub pruned: Table<[Vec<bool>; 2], Arc<Graph>>,
    pub joint: Table<Plan, Result<Joint>>,
    pub pullbacks: Table<Request, Result<Rc<Pullback>>>,
}

/// Answers, by the region and the question about it.
pub(super) struct Table<Q, A>(RefCell<FxHashMap<(Arc<Graph>, Q), A>>);

impl<Q, A> Default for Table<Q, A> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<Q: Eq + Hash, A: Clone> Table<Q, A> {
    /// The answer that is known, or else a new one. `answer` may use this table.
    pub fn get_or(&self, key: (Arc<Graph>, Q), answer: impl FnOnce() -> A) -> A {
        if let Some(known) = self.0.borrow().get(&key) {
            return known.clone();
        }
        let answer = answer();
        self.0.borrow_mut().insert(key, answer.clone());
        answer
    }
}
