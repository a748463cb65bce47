//! One run of a staged program.

use std::cell::Cell;

use jounce_ir::{Error, Result};
use smallvec::{SmallVec, smallvec};

use super::patch::Patch;
use super::{Stage, Staged, Work};
use crate::cpu::routines::entries;
use crate::dense::Dense;
use crate::profile::{self, Call, ProfileRow};
use crate::{Buffer, Buffers, ranks};

thread_local!(static HOST_STEPS: Cell<u64> = const { Cell::new(0) });

/// The number of factorisations that this thread has run on the CPU for a GPU.
pub fn host_steps() -> u64 {
    HOST_STEPS.get()
}

struct Run<'a> {
    slots: SmallVec<[Option<Buffer>; 32]>,
    sizes: SmallVec<[Option<usize>; 8]>,
    /// The buffers of the state that may be overwritten.
    claimed: SmallVec<[&'a Buffer; 4]>,
    /// Those that the last stage replaces.
    replaced: Vec<&'a mut Buffer>,
    /// What has been done to the claimed ones: each patch with its table, indices and old rows.
    journal: SmallVec<[(&'a Patch, &'a Buffer, [Buffer; 2]); 2]>,
}

impl Staged {
    /// See [`Program::update`](crate::Program::update).
    pub fn update(&self, state: &mut [Buffer], inputs: &[&Buffer]) -> Result<Buffers> {
        let mut run = || self.outputs(state, inputs);
        let outputs = if self.graph.communicates() { ranks::collectively(run) } else { run() };
        let mut outputs = outputs?.into_iter();
        state.iter_mut().zip(&mut outputs).for_each(|(old, new)| *old = new);
        Ok(outputs.collect())
    }

    /// All the outputs, some of which may have taken the memory of the state.
    fn outputs(&self, state: &mut [Buffer], inputs: &[&Buffer]) -> Result<Buffers> {
        let is_claimed = |&i: &usize| state.get_mut(i).is_some_and(|old| old.claim(self.device));
        let claimed: SmallVec<[_; 4]> = self.patched.iter().copied().filter(is_claimed).collect();
        let mut run = Run {
            slots: SmallVec::with_capacity(self.slots),
            sizes: smallvec![None; self.sizes],
            claimed: SmallVec::new(),
            replaced: Vec::new(),
            journal: SmallVec::new(),
        };
        self.ports.open(state.iter().chain(inputs.iter().copied()), &mut run.sizes, |part| {
            run.slots.push(Some(part.on(self.device)?.clone()));
            Ok(())
        })?;
        run.slots.resize(self.slots, None);
        for (i, buffer) in state.iter_mut().enumerate() {
            if claimed.contains(&i) {
                run.claimed.push(buffer);
            } else if self.replaced.get(run.replaced.len()) == Some(&i) {
                run.replaced.push(buffer);
            }
        }
        let outputs = self.execute(&mut run);
        if outputs.is_err() {
            for (patch, table, [indices, old]) in run.journal.iter().rev() {
                patch.restore([table, indices, old])?;
            }
        }
        outputs
    }

    fn execute<'a>(&'a self, run: &mut Run<'a>) -> Result<Buffers> {
        let is_profiled = profile::is_on();
        for (number, stage) in (1..).zip(&self.stages) {
            let results = match &stage.work {
                Work::Fixed(dense) if number == self.stages.len() && !run.replaced.is_empty() => {
                    run.replace(dense, &stage.operands)
                }
                _ if is_profiled => run.profile(stage),
                _ => run.stage(stage),
            };
            let results = results.map_err(|error| error.at(stage.origin))?;
            stage.frees.iter().for_each(|&slot| run.slots[slot] = None);
            stage.results.iter().zip(results).for_each(|(&slot, new)| run.slots[slot] = Some(new));
        }
        self.ports.close(self.outputs.iter().map(|&slot| filled(&run.slots, slot).clone()))
    }
}

fn filled(slots: &[Option<Buffer>], slot: usize) -> &Buffer {
    slots[slot].as_ref().expect("a slot is full from its stage to its last reader")
}

impl<'a> Run<'a> {
    /// Runs a stage, and adds it to the profile unless it has steps of its own to report.
    #[cold]
    fn profile(&mut self, stage: &'a Stage) -> Result<Buffers> {
        let Some(name) = stage.work.on_host() else {
            return match stage.work {
                Work::Varying(_) | Work::Patch(_) => profile::at_any_size(|| self.stage(stage)),
                _ => self.stage(stage),
            };
        };
        let (results, time) = profile::timed(|| self.stage(stage));
        let results = results?;
        let len = |&slot: &usize| filled(&self.slots, slot).len();
        let bytes = match (&stage.work, &stage.operands[..]) {
            // A check that passes reads only its flags, or their summary.
            (Work::Require(_), [_, flags, _] | [_, _, _, flags]) => len(flags),
            (_, operands) => operands.iter().map(len).chain(results.iter().map(Buffer::len)).sum(),
        };
        let call = Call::new(ProfileRow {
            ops: name.into(),
            sizes: "on the host".into(),
            origins: stage.origin.into_iter().collect(),
            bytes: bytes as u64,
            ..ProfileRow::default()
        });
        profile::at_any_size(|| call.record(time));
        Ok(results)
    }

    /// Runs the last stage on the state's own handles, which can then be the only ones.
    fn replace(&mut self, dense: &Dense, operands: &[usize]) -> Result<Buffers> {
        let (olds, rest) = operands.split_at(self.replaced.len());
        olds.iter().for_each(|&slot| self.slots[slot] = None);
        let rest: SmallVec<[_; 16]> = rest.iter().map(|&slot| filled(&self.slots, slot)).collect();
        let gap = Buffer::uninit(0)?;
        let mut state: Buffers =
            self.replaced.iter_mut().map(|old| std::mem::replace(*old, gap.clone())).collect();
        let others = dense.update(&mut state, &rest);
        self.replaced.iter_mut().zip(&state).for_each(|(old, new)| **old = new.clone());
        state.extend(others?);
        Ok(state)
    }

    fn stage(&mut self, stage: &'a Stage) -> Result<Buffers> {
        if let Work::Drive(driver) = &stage.work {
            let x = stage.operands.iter().map(|&slot| filled(&self.slots, slot).clone()).collect();
            // A loop can overwrite the first value of a carry only if the table has let go of it.
            stage.frees.iter().for_each(|&slot| self.slots[slot] = None);
            return driver.run(x);
        }
        let x: SmallVec<[_; 16]> =
            stage.operands.iter().map(|&slot| filled(&self.slots, slot)).collect();
        let mut define = |size: usize, list: Buffer| {
            self.sizes[size] = Some(list.len() / size_of::<i64>());
            Ok(smallvec![list])
        };
        match stage.work {
            Work::Fixed(_) | Work::Varying(_) => stage.work.compute(&x, &self.sizes),
            Work::Factorise(ref work, device) => {
                HOST_STEPS.set(HOST_STEPS.get() + 1);
                work.compute(&x, &self.sizes)?.iter().map(|result| result.to(device)).collect()
            }
            Work::Require(ref text) => require(text, &x).map(|()| smallvec![x[0].clone()]),
            Work::Nonzero { size } => define(size, entries::nonzero(x[0].bytes()?)?),
            Work::Distinct { bound, size } => {
                define(size, entries::distinct(integers(x[0])?, bound)?)
            }
            Work::Pack => Ok(smallvec![Buffer::from_parts(x.into_iter().cloned().collect())?]),
            Work::Part(part) => Ok(smallvec![x[0].parts()[part].clone()]),
            Work::Indices { size } => define(size, x[0].parts()[1].clone()),
            Work::Collective(ref exchanger) => Ok(smallvec![exchanger.run(x[0])?]),
            Work::Drive(_) => unreachable!("it has taken its operands"),
            Work::Ranks => Ok(smallvec![entries::ranks(x[0], x[1])?]),
            Work::Count { size } => {
                self.sizes[size] = Some(integers(x[0])?[0] as usize);
                Ok(Buffers::new())
            }
            Work::Patch(ref patch) => {
                let (table, operands) = (x[0], [x[0], x[1], x[2]]);
                let owner = self.claimed.iter().find(|owner| owner.is(table));
                let is_last_reader = stage.frees.contains(&stage.operands[0]);
                if !is_last_reader || table.handles() > 1 + usize::from(owner.is_some()) {
                    return Ok(smallvec![patch.copy(operands)?]);
                }
                let table = patch.overwrite(operands)?;
                self.journal.extend(owner.map(|&o| (patch, o, [x[1].clone(), x[3].clone()])));
                Ok(smallvec![table])
            }
        }
    }
}

impl Work {
    /// Runs compiled code, which fetches the operands that lie on another device.
    fn compute(&self, operands: &[&Buffer], sizes: &[Option<usize>]) -> Result<Buffers> {
        match self {
            Self::Fixed(dense) => dense.run(operands),
            Self::Varying(varying) => varying.run(operands, sizes),
            _ => unreachable!("it has no code"),
        }
    }
}

fn integers(buffer: &Buffer) -> Result<&[i64]> {
    Ok(bytemuck::cast_slice(buffer.bytes()?))
}

/// Reports the first place at which a condition fails.
fn require(text: &str, operands: &[&Buffer]) -> Result<()> {
    let (holds, shown, summary) = (operands[1], operands[2], operands.get(3));
    if !summary.unwrap_or(&holds).bytes()?.contains(&0) {
        return Ok(());
    }
    let Some(at) = holds.bytes()?.iter().position(|&holds| holds == 0) else { return Ok(()) };
    let value = integers(shown)?[at];
    let cause = text.replace("{at}", &at.to_string()).replace("{value}", &value.to_string());
    Err(Error::new("require", cause))
}
