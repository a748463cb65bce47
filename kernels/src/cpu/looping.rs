//! Loops, branches and checkpoints on dense arrays, as one step of a program.
//!
//! The memory of their regions is part of the program's workspace, so a step of a loop only moves
//! some addresses and calls its kernels.

#![allow(unsafe_code)] // Works on raw addresses.

use jounce_ir::{Control, Graph, Result, Value};

use super::generator::Generator;
use super::native;
use super::region::{Addresses, Frame, Region, copy};
use crate::memory::ALIGN;

/// A compiled op that owns regions.
pub struct Looping {
    pub name: &'static str,
    kind: Kind,
    /// The pairs `(operand, result)` that save a copy by having one address.
    pub continued: Vec<(usize, usize)>,
}

enum Kind {
    Native(native::Loop),
    Scan(Scan),
    While { test: Region, body: Body },
    Cond([Region; 2]),
    Checkpoint(Region),
}

struct Scan {
    body: Body,
    len: usize,
    reverse: bool,
    /// The bytes in a slice of each of the `xs`, and of the `ys`.
    xs: Vec<usize>,
    ys: Vec<usize>,
}

/// The body of a loop. Each carry lives in its result.
struct Body {
    region: Region,
    fixed: usize,
    /// The bytes in each carry.
    carries: Vec<usize>,
    /// The carries that a step cannot overwrite, each with the offset of the spare array that it
    /// alternates with.
    spares: Vec<(usize, usize)>,
    /// The bytes of the frame and the spares.
    scratch: usize,
}

impl Looping {
    /// Compiles a simplified op whose regions have only dense arrays of known sizes.
    pub fn new(op: &Control, operands: usize, generator: Generator) -> Result<Self> {
        let carries = op.carries(operands);
        let mut continued: Vec<_> = carries.clone().zip(0..).collect();
        let plain = |graph| Ok(Region::new(graph, &[], generator)?.0);
        let kind = match op {
            _ if let Some(whole) = native::Loop::new(op, generator)? => Kind::Native(whole),
            Control::Scan { body, len, reverse, .. } => Kind::Scan(Scan {
                len: len.fixed().expect("shapes are concrete"),
                reverse: *reverse,
                xs: bytes(body, &body.inputs()[carries.end..]),
                ys: bytes(body, &body.outputs()[carries.len()..]),
                body: Body::new(body, carries.start, &continued, generator)?,
            }),
            Control::While { test, body } => Kind::While {
                test: plain(test)?,
                body: Body::new(body, carries.start, &continued, generator)?,
            },
            Control::Cond([yes, no]) => {
                let pairs = handed_on([yes, no]);
                let (yes, first) = Region::new(yes, &pairs, generator)?;
                let (no, second) = Region::new(no, &pairs, generator)?;
                let shared = pairs.iter().enumerate().filter(|&(i, _)| first[i] && second[i]);
                continued.extend(shared.map(|(_, &(input, output))| (1 + input, output)));
                Kind::Cond([yes, no])
            }
            Control::Checkpoint(body) | Control::Custom { body, .. } => {
                Kind::Checkpoint(plain(body)?)
            }
        };
        Ok(Self { name: op.name(), kind, continued })
    }

    /// Whether it is one function, and has no steps of its own.
    pub fn is_native(&self) -> bool {
        matches!(self.kind, Kind::Native(_))
    }

    pub fn kernel_count(&self) -> usize {
        match &self.kind {
            Kind::Native(_) => 1,
            _ => self.regions().map(|region| region.code.kernel_count()).sum(),
        }
    }

    /// The steps of its regions, and their machine code.
    pub fn dump(&self) -> (String, String) {
        match &self.kind {
            Kind::Native(whole) => ("one function\n".into(), whole.disassemble()),
            _ => self.regions().map(|region| region.code.dump()).collect(),
        }
    }

    fn regions(&self) -> impl Iterator<Item = &Region> {
        let regions = match &self.kind {
            Kind::Native(_) => [None, None],
            Kind::Scan(Scan { body, .. }) => [Some(&body.region), None],
            Kind::While { test, body } => [Some(test), Some(&body.region)],
            Kind::Cond([yes, no]) => [Some(yes), Some(no)],
            Kind::Checkpoint(region) => [Some(region), None],
        };
        regions.into_iter().flatten()
    }

    /// The bytes of working memory that a run needs.
    pub fn workspace(&self) -> usize {
        match &self.kind {
            Kind::Native(whole) => whole.workspace(),
            Kind::Scan(scan) => scan.body.scratch,
            Kind::While { test, body } => (ALIGN + test.scratch()).saturating_add(body.scratch),
            Kind::Cond([yes, no]) => yes.scratch().max(no.scratch()),
            Kind::Checkpoint(region) => region.scratch(),
        }
    }

    /// # Safety
    /// Each address is that of a whole array of its type, and `workspace` starts a cache line and
    /// has [`Self::workspace`] bytes. Neither that nor a result overlaps anything else, but for the
    /// pairs that are `continued`.
    pub unsafe fn run(&self, x: Addresses, y: Addresses, workspace: usize) -> Result<()> {
        // SAFETY: the caller's promise. The parts of the workspace are those that were counted.
        unsafe {
            match &self.kind {
                Kind::Native(whole) => {
                    whole.run(x, y, workspace);
                    Ok(())
                }
                Kind::Scan(scan) => scan.run(x, y, workspace),
                Kind::While { test, body } => {
                    let (verdict, mut test) =
                        (workspace, test.frame(workspace + ALIGN + body.scratch));
                    let mut frame = body.enter(x, y, workspace + ALIGN);
                    *test.output(0) = verdict;
                    (0..body.fixed).for_each(|i| *test.input(i) = x.get(i));
                    loop {
                        (body.fixed..body.inputs()).for_each(|i| *test.input(i) = *frame.input(i));
                        test.run()?;
                        if !holds(verdict) {
                            body.leave(&mut frame, y);
                            return Ok(());
                        }
                        body.step(&mut frame)?;
                    }
                }
                Kind::Cond([yes, no]) => {
                    (if holds(x.get(0)) { yes } else { no }).call(x.skip(1), y, workspace)
                }
                Kind::Checkpoint(region) => region.call(x, y, workspace),
            }
        }
    }
}

impl Scan {
    /// # Safety
    /// As for [`Looping::run`].
    unsafe fn run(&self, x: Addresses, y: Addresses, workspace: usize) -> Result<()> {
        let Self { body, len, reverse, xs, ys } = self;
        // SAFETY: the caller's promise.
        let mut frame = unsafe { body.enter(x, y, workspace) };
        for step in 0..*len {
            let row = if *reverse { len - 1 - step } else { step };
            for (bytes, i) in xs.iter().zip(body.inputs()..) {
                *frame.input(i) = x.get(i) + row * bytes;
            }
            for (bytes, i) in ys.iter().zip(body.carries.len()..) {
                *frame.output(i) = y.get(i) + row * bytes;
            }
            // SAFETY: each slice is a row of its array. Code needs no more than a row's alignment,
            // which is that of its dtype.
            unsafe { body.step(&mut frame) }?;
        }
        // SAFETY: the caller's promise.
        unsafe { body.leave(&mut frame, y) };
        Ok(())
    }
}

impl Body {
    /// `pairs` has the input and the output of each carry.
    fn new(
        graph: &Graph,
        fixed: usize,
        pairs: &[(usize, usize)],
        generator: Generator,
    ) -> Result<Self> {
        let (region, in_place) = Region::new(graph, pairs, generator)?;
        let carries = bytes(graph, &graph.outputs()[..pairs.len()]);
        let (mut spares, mut scratch) = (Vec::new(), region.scratch());
        for (carry, bytes) in carries.iter().enumerate().filter(|&(carry, _)| !in_place[carry]) {
            spares.push((carry, scratch));
            scratch = scratch.saturating_add(bytes.next_multiple_of(ALIGN));
        }
        Ok(Self { region, fixed, carries, spares, scratch })
    }

    /// The number of fixed operands and carries.
    fn inputs(&self) -> usize {
        self.fixed + self.carries.len()
    }

    /// Readies the fixed operands and the carries for the first step.
    ///
    /// # Safety
    /// As for [`Looping::run`], with `scratch` bytes of `memory`.
    unsafe fn enter(&self, x: Addresses, y: Addresses, memory: usize) -> Frame<'_> {
        // SAFETY: the caller's promise.
        let mut frame = unsafe { self.region.frame(memory) };
        (0..self.fixed).for_each(|i| *frame.input(i) = x.get(i));
        for (carry, &bytes) in self.carries.iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { copy(x.get(self.fixed + carry), y.get(carry), bytes) };
            *frame.input(self.fixed + carry) = y.get(carry);
            *frame.output(carry) = y.get(carry);
        }
        self.spares.iter().for_each(|&(carry, offset)| *frame.output(carry) = memory + offset);
        frame
    }

    /// # Safety
    /// The frame is from [`Self::enter`], and has been given its slices.
    #[inline]
    unsafe fn step(&self, frame: &mut Frame) -> Result<()> {
        // SAFETY: the caller's promise. Only a carry that the region may overwrite has no spare.
        unsafe { frame.run() }?;
        self.spares.iter().for_each(|&(carry, _)| frame.swap(self.fixed + carry, carry));
        Ok(())
    }

    /// Brings home the carries that the last step left in their spares.
    ///
    /// # Safety
    /// The frame is from [`Self::enter`], with these results.
    unsafe fn leave(&self, frame: &mut Frame, y: Addresses) {
        for &(carry, _) in &self.spares {
            // SAFETY: the carry is in its result or in its spare.
            unsafe { copy(*frame.input(self.fixed + carry), y.get(carry), self.carries[carry]) };
        }
    }
}

/// The pairs `(input, output)` that one of the branches hands on unchanged. No two have either in
/// common.
fn handed_on(branches: [&Graph; 2]) -> Vec<(usize, usize)> {
    let mut is_taken = vec![false; branches[0].inputs().len()];
    let pair = |output: usize| {
        let source =
            |branch: &&Graph| branch.inputs().binary_search(&branch.outputs()[output]).ok();
        let input = branches.iter().filter_map(source).find(|&input| !is_taken[input])?;
        is_taken[input] = true;
        Some((input, output))
    };
    (0..branches[0].outputs().len()).filter_map(pair).collect()
}

fn bytes(graph: &Graph, values: &[Value]) -> Vec<usize> {
    let bytes = |&value: &Value| {
        let ty = graph.ty(value);
        ty.shape.elements().fixed().expect("shapes are concrete") * ty.dtype.size()
    };
    values.iter().map(bytes).collect()
}

/// # Safety
/// The address is that of a `bool`.
unsafe fn holds(address: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { (address as *const u8).read() != 0 }
}
