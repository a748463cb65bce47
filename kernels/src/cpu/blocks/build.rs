//! Compiles the steps of a run, and lays out the memory of each thread.

use jounce_ir::Result;
use rustc_hash::FxHashMap;

use super::axis::{Access, Axis, Product, Role};
use super::run::{BLOCKS_PER_SET, Blocks, Lookup, Member, Pack, Place, Sum, Work};
use super::size::Size;
use super::{Run, place};
use crate::cpu::generator::Generator;
use crate::cpu::launch::{self, Address, KernelStep};
use crate::cpu::program::padded;
use crate::cpu::routines::Piece;
use crate::fusion::Step;
use crate::layout::Layout;
use crate::memory::ALIGN;
use crate::profile::Label;

struct Builder<'a> {
    size: Size,
    arrays: &'a [usize],
    generator: Generator,
    address: &'a dyn Fn(Option<usize>) -> Address,
    /// Where the block of each private array lies in a thread's memory, and the bytes taken so far.
    private: FxHashMap<usize, usize>,
    end: usize,
    packs: Vec<Pack>,
    /// Where each array has been packed, for products with these operands.
    packed: FxHashMap<(Option<usize>, [Layout; 2]), usize>,
    sums: Vec<Sum>,
    set_bytes: usize,
}

impl Blocks {
    /// `steps` are those of the run, `arrays` the plan's, and `address` gives the home of each.
    pub fn new(
        run: &Run,
        steps: Vec<Step>,
        arrays: &[usize],
        generator: Generator,
        address: &dyn Fn(Option<usize>) -> Address,
    ) -> Result<Self> {
        let size = run.size;
        let block_bytes = |array: usize| arrays[array] / size.units * size.block;
        let (private, end) = place(run.axes.iter(), &run.private, block_bytes, padded);
        let (packs, packed, sums, set_bytes) = Default::default();
        let mut builder = Builder {
            size,
            arrays,
            generator,
            address,
            private,
            end,
            packs,
            packed,
            sums,
            set_bytes,
        };
        let members =
            steps.into_iter().zip(&run.axes).map(|(step, axis)| builder.member(step, axis));
        let members = members.collect::<Result<Vec<_>>>()?;

        let Builder { end, packs, sums, set_bytes, .. } = builder;
        let workspace = members.iter().filter_map(Member::kernel).map(KernelStep::workspace).max();
        let first_set = end + workspace.unwrap_or(0).next_multiple_of(ALIGN);
        let leaves = size.share.div_ceil(size.block * BLOCKS_PER_SET);
        let sets = 1 + leaves.next_power_of_two().ilog2() as usize;
        let part_bytes = first_set + sets * set_bytes;
        Ok(Self { size, members, packs, sums, workspace: end, first_set, set_bytes, part_bytes })
    }
}

impl Builder<'_> {
    fn member(&mut self, step: Step, axis: &Axis) -> Result<Member> {
        let (entries, label) = (axis.extent / self.size.units, Label::new(&step, self.arrays));
        let places = axis.accesses.iter().map(|access| self.place(access, entries));
        let mut places = places.collect::<Result<Vec<_>>>()?;
        let (rows, work) = match (step, &axis.product) {
            (Step::Kernel(launch), _) => (
                launch.outer[1..].iter().product(),
                Work::Kernel(KernelStep::for_blocks(launch, self.generator)?.into()),
            ),
            (_, Some(product)) => {
                let right = (axis.accesses[1].array, &mut places[1]);
                (product.rows_per_entry(), self.product(product, entries, right))
            }
            (Step::Routine { op, operands, origin, .. }, None) => {
                let operands = operands.into_iter().map(|(_, dtype, layout)| (dtype, layout));
                (1, Work::Lookup(Lookup { op, operands: operands.collect(), origin }.into()))
            }
            (Step::Control { .. }, None) => unreachable!("a region is never cut"),
        };
        Ok(Member { work, rows: entries * rows, places, label })
    }

    /// A unit has so many `entries` of the step's axis.
    fn place(&mut self, access: &Access, entries: usize) -> Result<Place> {
        let &Access { array, role, offset, stride, .. } = access;
        if let Some(block) = array.and_then(|array| self.private.get(&array)) {
            return Ok(Place::Own(block + offset));
        }
        let home = (self.address)(array);
        let first = Address { offset: home.offset + offset, ..home };
        let (Role::Sum(op, dtype), Some(array)) = (role, array) else {
            return Ok(Place::Shared(first, stride * entries as isize));
        };
        let (offset, bytes, cell) = (self.set_bytes, self.arrays[array], dtype.size());
        let merge = self.generator.compile(&launch::merge_kernel(op, dtype))?;
        self.sums.push(Sum { result: first, offset, len: bytes / cell, cell, merge });
        self.set_bytes += padded(bytes);
        Ok(Place::Sum(offset))
    }

    /// Points the place of the `right` operand at its packed copy, if all blocks can share one.
    fn product(
        &mut self,
        product: &Product,
        entries: usize,
        (array, right): (Option<usize>, &mut Place),
    ) -> Work {
        let [a, b] = product.first(entries * self.size.block);
        let piece = Piece::plan(product.dtype, &a, &b);
        let bytes = piece.packed_bytes();
        let mut take = || {
            self.end += padded(bytes);
            self.end - padded(bytes)
        };
        match *right {
            _ if product.by_terms => Work::Terms(piece),
            _ if bytes == 0 => Work::Rows(piece, None),
            Place::Shared(from, 0) => {
                *right = Place::Own(*self.packed.entry((array, [a, b])).or_insert_with(|| {
                    let to = take();
                    self.packs.push(Pack { piece: piece.clone(), from, to });
                    to
                }));
                Work::Rows(piece, None)
            }
            _ => Work::Rows(piece, Some(take())),
        }
    }
}
