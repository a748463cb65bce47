//! Every code generator against an interpreter of the vector IR, bit for bit, on random functions.
#![allow(unsafe_code)] // Calls generated code on memory between guard pages.

mod generate;
mod interpret;

use std::ops::Range;

use fastrand::Rng;
use jounce_ir::{DType, Result};
use region::{Allocation, Protection};

use self::generate::{MAX_ARGS, Recipe};
use self::interpret::{Argument, Cell, Touched};
use super::builder::Builder;
use super::code::Code;
use super::vector::{Access, Function};
use super::wide::Isa;
use super::{cranelift, wide};

/// Few statements, so that each form of access and operation meets the ends of its buffers.
const SHORT: Recipe = Recipe { steps: 6, loops: 0, accesses: 50, max_carries: 0, reach: 4 };
const LOOPS: Recipe = Recipe { steps: 10, loops: 20, accesses: 20, max_carries: 5, reach: 10 };
/// More live values and carries than there are registers of any class.
const CROWDED: Recipe = Recipe { steps: 150, loops: 1, accesses: 10, max_carries: 45, reach: 120 };

/// The bytes that a buffer may span: a whole number of pages on every system.
const ROOM: usize = 1 << 16;
/// What lies between a buffer's cells.
const FILLER: u8 = 0xa5;

/// A room for each argument, with pages that may not be touched on both sides.
struct Rooms(Allocation);

impl Rooms {
    fn new() -> Self {
        let mut rooms = Self(region::alloc((2 * MAX_ARGS + 1) * ROOM, Protection::NONE).unwrap());
        for index in 0..MAX_ARGS {
            // SAFETY: the room is part of the allocation, and nothing refers to it yet.
            unsafe { region::protect(rooms.start(index), ROOM, Protection::READ_WRITE).unwrap() };
        }
        rooms
    }

    fn start(&mut self, index: usize) -> *mut u8 {
        self.0.as_mut_ptr::<u8>().wrapping_add((2 * index + 1) * ROOM)
    }

    fn room(&mut self, index: usize) -> &mut [u8] {
        assert!(index < MAX_ARGS);
        // SAFETY: the room is mapped for reading and writing, and `self` is borrowed for as long.
        unsafe { std::slice::from_raw_parts_mut(self.start(index), ROOM) }
    }
}

/// A buffer's touched cells, placed against one end of a room.
struct Placed<'a> {
    cells: &'a Touched,
    dtype: DType,
    /// Where the buffer's base is, from the start of the room.
    base: i64,
    /// The part of the room to watch: the cells, and a margin on the side that has no guard.
    watched: Range<usize>,
}

impl<'a> Placed<'a> {
    fn new(cells: &'a Touched, dtype: DType, at_end: bool) -> Self {
        let low = cells.keys().next().copied().unwrap_or(0);
        let high = cells.keys().next_back().map_or(0, |last| last + dtype.size() as i64);
        let length = (high - low) as usize + 128;
        let (base, watched) =
            if at_end { (ROOM as i64 - high, ROOM - length..ROOM) } else { (-low, 0..length) };
        Self { cells, dtype, base, watched }
    }

    /// The watched bytes, with each cell as it is at some time.
    fn image(&self, when: fn(&Cell) -> u64) -> Vec<u8> {
        let (mut bytes, size) = (vec![FILLER; self.watched.len()], self.dtype.size());
        for (offset, cell) in self.cells {
            let at = (self.base + offset) as usize - self.watched.start;
            bytes[at..at + size].copy_from_slice(&when(cell).to_le_bytes()[..size]);
        }
        bytes
    }

    /// Describes the first cell that is not what the interpreter left.
    fn mismatch(&self, room: &[u8]) -> Option<String> {
        let is_nan = |bytes: &[u8]| match self.dtype {
            DType::F32 => bytemuck::pod_read_unaligned::<f32>(bytes).is_nan(),
            DType::F64 => bytemuck::pod_read_unaligned::<f64>(bytes).is_nan(),
            _ => false,
        };
        let (expected, size) = (self.image(|cell| cell.after), self.dtype.size());
        let pairs = room[self.watched.clone()].chunks(size).zip(expected.chunks(size));
        let (index, (got, expected)) =
            pairs.enumerate().find(|(_, (a, b))| a != b && !(is_nan(a) && is_nan(b)))?;
        let offset = (self.watched.start + index * size) as i64 - self.base;
        Some(format!("the {:?} at byte {offset} is {got:02x?}, not {expected:02x?}", self.dtype))
    }
}

/// Runs code with its buffers against one end of their rooms, and describes the first difference.
fn run(
    code: &Code,
    args: &[Argument],
    touched: &[Touched],
    rooms: &mut Rooms,
    at_end: bool,
) -> Option<String> {
    let mut buffers = Vec::new();
    let mut words = Vec::new();
    for (index, arg) in args.iter().enumerate() {
        words.push(match *arg {
            Argument::Word(word) => word as usize,
            Argument::Buffer(dtype) => {
                let placed = Placed::new(&touched[index], dtype, at_end);
                let image = placed.image(|cell| cell.before);
                rooms.room(index)[placed.watched.clone()].copy_from_slice(&image);
                let base = rooms.start(index).wrapping_offset(placed.base as isize);
                buffers.push((index, placed));
                base as usize
            }
        });
    }
    // SAFETY: the code is for this CPU, and every cell that the interpreter touched is mapped.
    unsafe { code.call(words.as_ptr()) };
    buffers.iter().find_map(|(index, placed)| {
        Some(format!("in argument {index}, {}", placed.mismatch(rooms.room(*index))?))
    })
}

/// Checks a generator for registers of so many bytes. `scale` multiplies the number of functions.
fn conforms(bytes: usize, scale: u64, compile: impl Fn(&Function) -> Result<Vec<u8>>) {
    let mut rooms = Rooms::new();
    for (name, recipe, count) in
        [("short", SHORT, 100), ("loops", LOOPS, 25), ("crowded", CROWDED, 2)]
    {
        for seed in 0..count * scale {
            let mut rng = Rng::with_seed(seed);
            let (function, args) = generate::generate(&mut rng, bytes, recipe);
            let fresh = &mut |dtype| generate::bits(&mut rng, dtype);
            let touched = interpret::interpret(&function, &args, fresh);
            let code = compile(&function).and_then(|bytes| Code::load(&bytes));
            let code = code.unwrap_or_else(|error| panic!("{name} {seed}: {error}\n{function:?}"));
            for at_end in [false, true] {
                if let Some(fault) = run(&code, &args, &touched, &mut rooms, at_end) {
                    panic!("{name} {seed}: {fault}\n{function:?}\n{}", code.disassemble());
                }
            }
        }
    }
}

fn wide_conforms(isa: Isa) {
    if isa.is_supported() {
        conforms(isa.bytes(), 40, |function| wide::compile(function, isa));
    } else {
        eprintln!("skipped: this CPU lacks {isa:?}");
    }
}

#[test]
fn avx2_matches_the_interpreter() {
    wide_conforms(Isa::Avx2);
}

#[test]
fn avx512_matches_the_interpreter() {
    wide_conforms(Isa::Avx512);
}

#[test]
fn cranelift_matches_the_interpreter() {
    conforms(cranelift::BYTES, 10, cranelift::compile);
}

#[test]
fn cranelift_matches_the_interpreter_on_the_oldest_cpu() {
    let isa = cranelift::oldest();
    conforms(cranelift::BYTES, 2, |function| cranelift::compile_for(function, &*isa));
}

/// Exchanges two cells that are further apart than an instruction's displacement reaches.
#[test]
fn strides_may_pass_32_bits() {
    const STRIDE: usize = (1 << 31) / 4 + 1;
    let mut memory = region::alloc(4 * STRIDE + ROOM, Protection::NONE).unwrap();
    let ends = [0, STRIDE].map(|cells| memory.as_mut_ptr::<u32>().wrapping_add(cells));
    let isas = [Isa::Avx2, Isa::Avx512].into_iter().filter(|isa| isa.is_supported());
    for isa in isas.map(Some).chain([None]) {
        for count_is_known in [false, true] {
            let mut b = Builder::new(isa.map_or(cranelift::BYTES, Isa::bytes) / 4);
            let (base, last) = (b.arg(0), b.word(STRIDE));
            let count = Some(if count_is_known { b.word(2) } else { b.arg(1) });
            let stride = STRIDE as i64;
            let forwards = Access { cell: DType::I32, base, index: None, offset: 0, stride, count };
            let pair = b.reload(forwards);
            b.store(Access { index: Some(last), stride: -stride, ..forwards }, pair);
            let bytes = match isa {
                Some(isa) => wide::compile(&b.finish(), isa),
                None => cranelift::compile(&b.finish()),
            };
            let code = Code::load(&bytes.unwrap()).unwrap();
            // SAFETY: both cells are in the allocation, and their pages are opened before any use.
            unsafe {
                for (end, value) in ends.into_iter().zip([1, 2]) {
                    region::protect(end, 4, Protection::READ_WRITE).unwrap();
                    end.write(value);
                }
                code.call([ends[0] as usize, 2].as_ptr());
                assert_eq!(ends.map(|end| end.read()), [2, 1], "{isa:?}");
            }
        }
    }
}
