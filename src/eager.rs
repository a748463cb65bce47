//! Implicit hybridize: a read finds the program for the pending graph, or compiles it.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jounce_ir::{Error, Graph, Op, Result, Scalar};
use jounce_kernels::{Buffer, Program};
use smallvec::SmallVec;

use crate::array::{Array, Node, Source};
use crate::cache::Cache;
use crate::nans::{Watch, debugs_nans, has_nan};
use crate::tape::Tape;
use crate::{effects, inspect};

/// How many programs each thread keeps.
const CAPACITY: usize = 256;

thread_local! {
    static PROGRAMS: RefCell<Cache<Compiled>> = RefCell::new(Cache::new(CAPACITY));
    static VET: Cell<Option<Vet>> = const { Cell::new(None) };
}

/// Sees a graph before it is computed, and may refuse it.
type Vet = fn(&Graph) -> Result<()>;

/// Has `vet` approve all that this thread computes during `work`.
#[cfg(feature = "import")]
pub(crate) fn vetted<T>(vet: Vet, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Vet>);
    impl Drop for Restore {
        fn drop(&mut self) {
            VET.set(self.0);
        }
    }
    let _restore = Restore(VET.replace(Some(vet)));
    work()
}

/// The program for one structure.
struct Compiled {
    program: Program,
    /// The positions and values of the constants that are part of the code.
    fixed: Vec<(usize, Scalar)>,
    /// The positions of the constants that have been seen to vary, and are arguments.
    promoted: Vec<usize>,
    /// Their values in the last run, which a GPU still has.
    scalars: RefCell<Vec<Buffer>>,
    _regions: Vec<Arc<Graph>>,
}

pub(crate) fn clear() {
    PROGRAMS.with_borrow_mut(Cache::clear);
}

/// Gives each target its value, by one program for each device. On a GPU it does not wait.
pub(crate) fn compute<'a>(targets: impl IntoIterator<Item = &'a Array>) -> Result<()> {
    let mut pending = targets.into_iter().filter(|target| !target.0.is_computed()).peekable();
    if pending.peek().is_none() {
        return Ok(());
    }
    let (mut device, mut elsewhere) = (None, Vec::new());
    Tape::with(|tape| {
        for target in pending {
            target.check()?;
            match target.placement() {
                Some(own) if *device.get_or_insert(own) != own => elsewhere.push(target),
                _ => _ = tape.add(target),
            }
        }
        run(tape)
    })?;
    if elsewhere.is_empty() { Ok(()) } else { compute_elsewhere(&elsewhere) }
}

#[cold]
fn compute_elsewhere(targets: &[&Array]) -> Result<()> {
    compute(targets.iter().copied())
}

/// Computes the arrays that have been added to a tape.
fn run(tape: &mut Tape) -> Result<()> {
    let targets = tape.len();
    tape.walk(Node::is_computed)?;
    if let Some(step) = tape.steps[..targets].iter().find(|step| step.array.0.lineage.symbolic) {
        let cause = format!("the array ({}) depends on a named dimension", step.array.0.ty);
        return Err(Error::new("read", cause));
    }
    effects::require_untraced(tape)?;
    add_live_results(tape)?;
    choose_outputs(tape, targets);
    tape.key.add(&tape.device);
    if let Some(vet) = VET.get() {
        vet(&tape.graph(&[])?)?;
    }

    PROGRAMS.with_borrow_mut(|programs| {
        let earlier = programs.get(&tape.key);
        if let Some(compiled) = earlier.filter(|compiled| compiled.fits(tape)) {
            return compiled.run(tape, targets);
        }
        let compiled = Compiled::new(tape, earlier)?;
        let result = compiled.run(tape, targets);
        programs.insert(&tape.key, compiled);
        result
    })
}

/// Adds the other results of each call that someone still holds, so that the call runs once.
fn add_live_results(tape: &mut Tape) -> Result<()> {
    for position in 0..tape.len() {
        if let Source::Call { results, .. } = &tape.steps[position].array.0.source {
            let held = results.get().into_iter().flatten().filter_map(|result| result.upgrade());
            for result in held.filter(|result| !result.is_computed()).collect::<Vec<_>>() {
                tape.add(&Array(result));
            }
        }
    }
    tape.walk(Node::is_computed)
}

/// Decides what to store: the first `targets` steps, and the live values that reach memory anyway.
///
/// Storing every live value would defeat fusion, since Rust keeps temporaries to the end of a
/// statement. Never storing them would make a loop recompute its whole past. So a live value is
/// passed over once, and stored when a read finds it, or work built on it, pending again.
fn choose_outputs(tape: &mut Tape, targets: usize) {
    let repeated = repeated_work(tape);
    for position in 0..tape.len() {
        let step = &tape.steps[position];
        let node = &step.array.0;
        let is_view_of_input = || {
            matches!(node.source, Source::Op(Op::Permute(_)))
                && tape.operands(position).all(|operand| tape.steps[operand].is_input)
        };
        let is_passing = || node.is_free() || !tape.is_live(position) || is_view_of_input();
        if step.is_input || position >= targets && is_passing() {
            continue;
        }
        if position < targets || node.reaches_memory() || repeated.get(position) == Some(&true) {
            tape.outputs.push(position as u32);
        } else {
            node.passed.store(true, Relaxed);
        }
    }
    tape.outputs.iter().for_each(|position| tape.key.add(position));
    tape.key.add(&tape.outputs.len());
}

/// For each position, whether an earlier read computed it or an ancestor. Empty if there is none.
fn repeated_work(tape: &Tape) -> Vec<bool> {
    let was_passed = |position: usize| {
        let step = &tape.steps[position];
        !step.is_input && step.array.0.passed.load(Relaxed)
    };
    if !(0..tape.len()).any(was_passed) {
        return Vec::new();
    }
    let mut repeated = vec![false; tape.len()];
    for position in tape.topological_order() {
        repeated[position] = was_passed(position) || tape.operands(position).any(|p| repeated[p]);
    }
    repeated
}

/// The value of the constant at a position, if there is one.
#[inline]
fn constant_at(tape: &Tape, position: usize) -> Option<Scalar> {
    let step = &tape.steps[position];
    match step.array.0.source {
        Source::Constant(value) if !step.is_input => Some(value),
        _ => None,
    }
}

impl Compiled {
    /// Compiles a tape. The constants that differ from those of `earlier` become arguments.
    fn new(tape: &Tape, earlier: Option<&Self>) -> Result<Self> {
        let (mut fixed, mut promoted) = match earlier {
            Some(earlier) => (earlier.fixed.clone(), earlier.promoted.clone()),
            None => {
                let constant = |position| Some((position, constant_at(tape, position)?));
                ((0..tape.len()).filter_map(constant).collect(), Vec::new())
            }
        };
        let changed = fixed.extract_if(.., |&mut (at, value)| constant_at(tape, at) != Some(value));
        promoted.extend(changed.map(|(position, _)| position));
        let program = inspect::compile(&tape.graph(&promoted)?, tape.device)?;
        Ok(Self { program, fixed, promoted, scalars: RefCell::default(), _regions: tape.regions() })
    }

    fn fits(&self, tape: &Tape) -> bool {
        self.fixed.iter().all(|&(position, value)| constant_at(tape, position) == Some(value))
    }

    fn run(&self, tape: &Tape, targets: usize) -> Result<()> {
        let mut scalars = self.scalars.borrow_mut();
        for (i, value) in self.promoted.iter().filter_map(|&at| constant_at(tape, at)).enumerate() {
            match scalars.get_mut(i) {
                Some(last) if last.bytes()? == value.bytes() => {}
                Some(last) => *last = Buffer::from_bytes(value.bytes())?,
                None => scalars.push(Buffer::from_bytes(value.bytes())?),
            }
        }
        let mut inputs = SmallVec::<[&Buffer; 8]>::new();
        for buffer in tape.inputs().filter_map(|input| input.0.value.get()).chain(&*scalars) {
            inputs.push(buffer);
        }
        let results = inspect::running(&self.program)?.run(&inputs)?;
        let debugs = debugs_nans();
        if debugs {
            let wanted = tape.outputs.partition_point(|&position| (position as usize) < targets);
            let (graph, device) = (tape.graph(&self.promoted)?, self.program.device());
            Watch::First(wanted).check(&graph, device, inputs, &results)?;
        }
        for (&position, result) in tape.outputs.iter().zip(results) {
            let node = &tape.steps[position as usize].array.0;
            // A value with a NaN that these targets discard keeps its history, for a later read.
            if !(debugs && has_nan(&node.ty, &result)?) {
                node.store(result);
            }
        }
        Ok(())
    }
}
