//! The axis along which a step can be cut into blocks, and how it walks its arrays along that axis.

use jounce_ir::{DType, Op, Reduction};
use smallvec::{SmallVec, smallvec};

use crate::fusion::{Launch, Plan, Step};
use crate::kernel::Inst;
use crate::layout::Layout;

/// The largest result of a product that each thread may sum for itself.
const MAX_PARTIAL_BYTES: usize = 128 << 10;

/// A step, seen along one axis.
#[derive(Clone)]
pub struct Axis {
    /// The length of the axis. It is 1 if the step cannot be cut.
    pub extent: usize,
    /// One for each port of a kernel, or for each operand of a routine and then its result.
    pub accesses: SmallVec<[Access; 4]>,
    /// About how long the step takes on one thread.
    pub cycles: usize,
    pub product: Option<Box<Product>>,
}

/// The operands of a product. The axis is their first, or else the one that is summed.
#[derive(Clone)]
pub struct Product {
    pub dtype: DType,
    pub a: Layout,
    pub b: Layout,
    pub by_terms: bool,
}

#[derive(Clone, Copy)]
pub struct Access {
    /// The array, unless this only counts positions.
    pub array: Option<usize>,
    pub role: Role,
    /// The bytes to the first element, and from one entry of the axis to the next.
    pub offset: usize,
    pub stride: isize,
    /// Whether each fraction of the axis stays within the same fraction of the array.
    pub is_local: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Read,
    /// Reads a few rows of a table, which need not be in the cache.
    Pick,
    Write,
    /// Every entry of the axis is combined into the whole array.
    Sum(Reduction, DType),
}

impl Axis {
    pub fn of(step: &Step, plan: &Plan, threads: usize) -> Self {
        let mut axis = match step {
            Step::Kernel(launch) => Self::of_kernel(launch, plan),
            Step::Routine { op: Op::Matmul, operands, result, .. }
                if operands.iter().all(|operand| operand.2.elements() > 0) =>
            {
                Self::of_product(operands, *result, plan, threads)
            }
            Step::Routine { op, operands, result, .. } if is_lookup_by_rows(step, plan) => {
                Self::of_lookup(op, operands, *result, plan)
            }
            Step::Routine { operands, result, .. } => {
                Self::whole(operands.iter().map(|operand| operand.0), &[*result])
            }
            Step::Control { operands, results, .. } => {
                Self::whole(operands.iter().copied(), results)
            }
        };
        if axis.extent <= 1 {
            axis.accesses.iter_mut().for_each(|access| access.is_local = false);
        }
        axis
    }

    /// The arrays that it reads, each with whether it does so locally.
    pub fn reads(&self) -> impl Iterator<Item = (usize, bool)> {
        self.arrays().filter(|(_, x)| x.is_read()).map(|(array, x)| (array, x.is_local))
    }

    /// Likewise those that it writes.
    pub fn writes(&self) -> impl Iterator<Item = (usize, bool)> {
        self.arrays().filter(|(_, x)| !x.is_read()).map(|(array, x)| (array, x.is_local))
    }

    pub fn arrays(&self) -> impl Iterator<Item = (usize, &Access)> {
        self.accesses.iter().filter_map(|access| Some((access.array?, access)))
    }

    fn whole(reads: impl Iterator<Item = usize>, writes: &[usize]) -> Self {
        let access = |role, array| Access {
            array: Some(array),
            role,
            offset: 0,
            stride: 0,
            is_local: false,
        };
        let writes = writes.iter().map(|&array| access(Role::Write, array));
        let accesses = reads.map(|array| access(Role::Read, array)).chain(writes).collect();
        Self { extent: 1, accesses, cycles: 0, product: None }
    }

    fn of_kernel(Launch { kernel, outer, bindings, .. }: &Launch, plan: &Plan) -> Self {
        let ports = || kernel.ports.iter().zip(bindings);
        let access = ports().map(|(port, binding)| {
            let strides = binding.strides.iter().chain(&port.strides[1..]).copied();
            let axes = outer.iter().chain(&kernel.inner).copied().zip(strides);
            Access::read(plan, binding.array, port.dtype, binding.offset, axes)
        });
        let mut accesses: SmallVec<[Access; 4]> = access.collect();
        for inst in &kernel.body {
            match *inst {
                Inst::Store { port, .. } => accesses[port].role = Role::Write,
                Inst::Accumulate { op, port, .. } => {
                    accesses[port].role = Role::Sum(op, kernel.ports[port].dtype);
                }
                _ => {}
            }
        }
        // Staging may make another axis the first, to run along this one.
        let is_turned = outer.len() > 1
            && ports().any(|(port, binding)| {
                binding.strides[0] == 1 && port.strides[1..].iter().any(|stride| stride.abs() > 1)
            });
        let elements = outer.iter().product::<usize>() * kernel.row_len();
        let extent = if is_turned || elements == 0 { 1 } else { outer[0] };
        Self {
            extent,
            accesses,
            cycles: elements.saturating_mul(kernel.cost()) / 12,
            product: None,
        }
    }

    fn of_lookup(op: &Op, operands: &[(usize, DType, Layout)], result: usize, plan: &Plan) -> Self {
        let (extent, bytes) = (operands[1].2.sizes[0], plan.arrays[result]);
        let read = |(array, dtype, layout): &(usize, DType, Layout)| {
            Access::read(plan, Some(*array), *dtype, layout.offset, layout.axes())
        };
        let mut accesses: SmallVec<[Access; 4]> = operands.iter().map(read).collect();
        if *op == (Op::Gather { batch: 0 }) {
            accesses[0] = Access { role: Role::Pick, ..accesses[0].fixed() };
        }
        let (array, stride) = (Some(result), (bytes / extent) as isize);
        accesses.push(Access { array, role: Role::Write, offset: 0, stride, is_local: true });
        Self { extent, accesses, cycles: 3 * operands[1].2.elements() + bytes / 32, product: None }
    }

    fn of_product(
        operands: &[(usize, DType, Layout)],
        result: usize,
        plan: &Plan,
        threads: usize,
    ) -> Self {
        let (dtype, [a, b]) = (operands[0].1, fewest_batch_axes(&operands[0].2, &operands[1].2));
        let rank = a.sizes.len();
        let (k, n) = (b.sizes[rank - 2], b.sizes[rank - 1]);
        let m = a.elements() / k;
        let read = |operand: usize, layout: &Layout| {
            Access::read(plan, Some(operands[operand].0), dtype, layout.offset, layout.axes())
        };
        let written = |sizes: &[usize], role| Access {
            role,
            ..Access::read(plan, Some(result), dtype, 0, Layout::contiguous(sizes).axes())
        };
        let along_terms = (rank == 2).then(|| [read(0, &a.permute(&[1, 0])), read(1, &b)]);
        let partials_are_small = plan.arrays[result] <= MAX_PARTIAL_BYTES
            && k.saturating_mul(m + n) >= 2 * threads * m * n
            && matches!(dtype, DType::F32 | DType::F64);
        let along_terms =
            along_terms.filter(|both| partials_are_small && both.iter().all(|x| x.is_local));
        let (extent, accesses) = if let Some([left, right]) = along_terms {
            let sum = written(&[m, n], Role::Sum(Reduction::Sum, dtype));
            (k, smallvec![left, right, sum.fixed()])
        } else {
            let right = if rank > 2 { read(1, &b) } else { read(1, &b).fixed() };
            let extent = a.sizes[0];
            (extent, smallvec![read(0, &a), right, written(&[extent, m / extent * n], Role::Write)])
        };
        let computed = (m * n).saturating_mul(k).saturating_mul(dtype.size()) / 128;
        let cycles = computed + (a.elements() + m * n).saturating_mul(dtype.size()) / 32;
        let product = Product { dtype, a, b, by_terms: along_terms.is_some() };
        Self { extent, accesses, cycles, product: Some(product.into()) }
    }
}

impl Access {
    /// A read along the first of some axes, which are sizes with strides in elements.
    fn read(
        plan: &Plan,
        array: Option<usize>,
        dtype: DType,
        offset: usize,
        mut axes: impl Iterator<Item = (usize, isize)>,
    ) -> Self {
        let cell = array.map_or(1, |_| dtype.size());
        let (extent, stride) = axes.next().expect("there is an axis");
        let (mut low, mut high) = (offset as isize, offset as isize);
        for (size, stride) in axes {
            let reach = (size as isize - 1) * stride;
            (low, high) = (low + reach.min(0), high + reach.max(0));
        }
        let spans = |array: usize| extent * stride as usize * cell == plan.arrays[array];
        let is_local = 0 <= low && (0..stride).contains(&high) && array.is_some_and(spans);
        let (offset, stride) = (offset * cell, stride * cell as isize);
        Self { array, role: Role::Read, offset, stride, is_local }
    }

    fn is_read(&self) -> bool {
        matches!(self.role, Role::Read | Role::Pick)
    }

    fn fixed(self) -> Self {
        Self { stride: 0, is_local: false, ..self }
    }
}

impl Product {
    /// The rows of the result, or the terms, that one entry of the axis stands for.
    pub fn rows_per_entry(&self) -> usize {
        self.a.sizes[1..self.a.sizes.len() - 1].iter().product()
    }

    /// The operands for the first `entries` of the axis.
    pub fn first(&self, entries: usize) -> [Layout; 2] {
        let (mut a, mut b) = (self.a.clone(), self.b.clone());
        a.sizes[usize::from(self.by_terms)] = entries;
        if self.by_terms || a.sizes.len() > 2 {
            b.sizes[0] = entries;
        }
        [a, b]
    }
}

/// Whether a step is a gather along its indices or batches, or a scatter along its batches that
/// could not have worked in place.
pub fn is_lookup_by_rows(step: &Step, plan: &Plan) -> bool {
    let Step::Routine { op, operands, result, .. } = step else { return false };
    let copies = |table: usize| table >= plan.inputs && table != *result;
    let has_rows = match *op {
        Op::Gather { .. } => !operands[1].2.sizes.is_empty(),
        Op::Scatter { batch, .. } => batch > 0 && copies(operands[0].0),
        _ => false,
    };
    has_rows && operands.iter().all(|operand| operand.2.elements() > 0)
}

/// The same product with its first axis as long as can be: batch axes are merged, and become rows
/// if they share the right operand.
fn fewest_batch_axes(a: &Layout, b: &Layout) -> [Layout; 2] {
    let (mut a, mut b) = (a.clone(), b.clone());
    while a.sizes.len() > 2 {
        let follows = |x: &Layout| x.strides[0] == x.strides[1] * x.sizes[1] as isize;
        let is_last = a.sizes.len() == 3;
        if a.sizes[0] > 1 {
            if !follows(&a) || !(if is_last { b.strides[0] == 0 } else { follows(&b) }) {
                break;
            }
            a.sizes[1] *= a.sizes[0];
            if !is_last {
                b.sizes[1] *= b.sizes[0];
            }
        }
        for x in [&mut a, &mut b] {
            x.sizes.remove(0);
            x.strides.remove(0);
        }
    }
    [a, b]
}
