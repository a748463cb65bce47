//! Where random draws get their key and counter.
//!
//! Each draw takes the next counter of its thread's stream. A function that is traced once and
//! run many times counts its draws from a hidden parameter instead, and each call takes that many.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};

use jounce_ir::{Error, Model, Result};
use jounce_kernels::Buffer;

use crate::array::{Array, Node, Source, caller, named};
use crate::ops::ensure;
use crate::trace::{Trace, next_serial};

thread_local! {
    static STREAM: RefCell<Stream> = RefCell::default();
}

#[derive(Default)]
struct Stream {
    /// Unknown before a thread's first draw, and in a traced function that has not set a seed.
    position: Option<Position>,
    /// In a traced function, its hidden parameter and how many counters it has taken.
    traced: Option<Counter>,
    /// Whether draws keep their values from one run of a graph to the next.
    is_once: bool,
}

#[derive(Clone, Copy)]
struct Position {
    key: u64,
    counter: u64,
}

/// A place in a stream: `offset` draws after `state`.
#[derive(Clone)]
pub(crate) struct Counter {
    /// A `u32[4]`: the upper and lower words of a key, then those of a counter.
    pub(crate) state: Array,
    /// What to add to the last word. It never carries.
    pub(crate) offset: u32,
}

/// What one call of a traced function does to its caller's stream.
#[derive(Clone, Copy)]
pub(crate) struct Draws {
    count: u32,
    /// Where the function leaves the stream, if it sets a seed.
    end: Option<Position>,
}

/// Starts this thread's draws anew, from a seed. Other threads are not affected, and one that sets
/// no seed gets a key of its own from the operating system.
///
/// ```
/// # use jounce::prelude::*;
/// random::seed(7);
/// let first = random::uniform(3).to_vec::<f32>()?;
/// random::seed(7);
/// assert_eq!(random::uniform(3).to_vec::<f32>()?, first);
/// # Ok::<(), jounce::Error>(())
/// ```
pub fn seed(seed: u64) {
    move_to(Position { key: seed, counter: 0 });
}

/// Where this thread's stream stands, as a `u32[4]` that can be saved and given to [`restore`].
///
/// ```
/// # use jounce::prelude::*;
/// let state = random::state();
/// let first = random::uniform(3).to_vec::<f32>()?;
/// random::restore(&state)?;
/// assert_eq!(random::uniform(3).to_vec::<f32>()?, first);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn state() -> Array {
    named("random::state", || {
        require_untraced()?;
        Ok(take(0)?.state)
    })
}

/// Makes this thread's draws go on from where [`state`] was called, in any thread or process.
#[track_caller]
pub fn restore(state: &Array) -> Result<()> {
    let origin = caller("random::restore");
    let position = require_untraced().and_then(|()| Position::read(state));
    position.map(move_to).map_err(|error| error.at(origin))
}

/// Moves this thread's stream to a key of its own for each `branch`. Branch 0 stays where it is.
pub(crate) fn fork(branch: u64) -> Result<()> {
    // An odd step keeps the keys distinct, and this one keeps them far from those of small seeds.
    const STEP: u64 = 0x9e37_79b9_7f4a_7c15;
    require_untraced()?;
    let Position { key, counter } = Position::read(&take(0)?.state)?;
    move_to(Position { key: key.wrapping_add(branch.wrapping_mul(STEP)), counter });
    Ok(())
}

/// A traced function runs once, and its program could neither report nor move the stream.
fn require_untraced() -> Result<()> {
    let is_traced = STREAM.with_borrow(|stream| stream.traced.is_some());
    ensure!(!is_traced, "a traced function has no stream of its own; call this outside it");
    Ok(())
}

fn move_to(position: Position) {
    STREAM.with_borrow_mut(|stream| stream.position = Some(position));
}

/// Takes `count` counters in a row, and returns the first.
pub(crate) fn take(count: u32) -> Result<Counter> {
    STREAM.with_borrow_mut(|Stream { position, traced, is_once }| {
        if let (None, Some(next)) = (&position, traced.as_mut()) {
            let first = next.clone();
            next.offset = add_draws(next.offset, count)?;
            return Ok(first);
        }
        let unseeded = || Position { key: RandomState::new().hash_one(()), counter: 0 };
        let words = position.get_or_insert_with(unseeded).take(count);
        let mut node = Node::new(Model::counter_type(), Source::Data);
        node.value = Buffer::from_slice(&words)?.into();
        // After a seed inside a traced function, no graph may draw anew.
        if traced.is_none() && count > 0 && !*is_once {
            node.source = Source::Counter { serial: next_serial(), count };
            node.lineage.draws = true;
        }
        Ok(Counter { state: Array::new(node), offset: 0 })
    })
}

/// Makes draws that are constants of a graph even if they follow its first `var`.
pub(crate) fn once<T>(draw: impl FnOnce() -> T) -> T {
    let set = |is_once| STREAM.with_borrow_mut(|s| std::mem::replace(&mut s.is_once, is_once));
    let outer = set(true);
    let drawn = draw();
    set(outer);
    drawn
}

/// The sum of two numbers of draws, which must fit in one word.
pub(crate) fn add_draws(a: u32, b: u32) -> Result<u32> {
    a.checked_add(b).ok_or_else(|| Error::new("random", "one call makes 2^32 draws or more"))
}

/// What to add to a state to move it on by `count` draws.
pub(crate) fn advance(count: u32) -> Array {
    crate::array([0, 0, 0, count])
}

impl Position {
    fn read(state: &Array) -> Result<Self> {
        let (have, want) = (state.ty()?, Model::counter_type());
        ensure!(*have == want, "the state is {have}, but random::state gives {want}");
        let words = state.as_slice::<u32>()?;
        let join = |at: usize| u64::from(words[at]) << 32 | u64::from(words[at + 1]);
        Ok(Self { key: join(0), counter: join(2) })
    }

    fn take(&mut self, count: u32) -> [u32; 4] {
        // Generated code adds to the lower word alone, so the counters must share the upper one.
        if (self.counter as u32).checked_add(count.saturating_sub(1)).is_none() {
            self.counter = (self.counter | u64::from(u32::MAX)).wrapping_add(1);
        }
        let Self { key, counter } = *self;
        self.counter = counter.wrapping_add(count.into());
        [key >> 32, key, counter >> 32, counter].map(|word| word as u32)
    }
}

impl Counter {
    /// The state at this place, as the hidden operand of a call.
    pub(crate) fn into_operand(self) -> Array {
        if self.offset == 0 { self.state } else { self.state + advance(self.offset) }
    }
}

impl Draws {
    /// Traces a function. If it draws, the trace gets the state as its last parameter.
    pub(crate) fn of<Y>(trace: &mut Trace, f: impl FnOnce(&mut Trace) -> Y) -> (Y, Option<Self>) {
        struct Restore(Stream);
        impl Drop for Restore {
            fn drop(&mut self) {
                STREAM.set(std::mem::take(&mut self.0));
            }
        }
        let argument = Array::filled(&Model::counter_type(), 0.0);
        let state = trace.stand_in(&argument);
        let traced = Some(Counter { state: state.clone(), offset: 0 });
        let _restore = Restore(STREAM.replace(Stream { traced, ..Stream::default() }));
        let y = f(trace);

        let Stream { position: end, traced, .. } = STREAM.take();
        let count = traced.map_or(0, |next| next.offset);
        if count == 0 && end.is_none() {
            return (y, None);
        }
        trace.adopt(argument, state);
        (y, Some(Self { count, end }))
    }

    /// How many counters a call takes.
    pub(crate) fn count(self) -> u32 {
        self.count
    }

    pub(crate) fn sets_seed(self) -> bool {
        self.end.is_some()
    }

    /// What this many calls in a row do, unless their draws do not fit in one word.
    pub(crate) fn repeated(self, calls: usize) -> Option<Self> {
        // After a seed, a call takes nothing from the stream that the first one started on.
        let takers = if self.sets_seed() { calls.min(1) } else { calls };
        let count = self.count.checked_mul(takers.try_into().ok()?)?;
        Some(Self { count, end: self.end.filter(|_| calls > 0) })
    }

    /// Moves the stream past one call, and returns that call's hidden operand.
    pub(crate) fn operand(self) -> Result<Array> {
        let first = take(self.count)?;
        self.end.into_iter().for_each(move_to);
        Ok(first.into_operand())
    }
}

#[cfg(test)]
mod tests {
    use super::Position;

    #[test]
    fn the_counters_of_one_call_share_their_upper_word() {
        let mut position = Position { key: 5 << 32 | 6, counter: (1 << 32) - 3 };
        assert_eq!(position.take(1), [5, 6, 0, u32::MAX - 2]);
        assert_eq!(position.take(3), [5, 6, 1, 0]);
        assert_eq!(position.take(1), [5, 6, 1, 3]);
    }
}
