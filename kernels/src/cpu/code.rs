//! Machine code in executable memory.
#![allow(unsafe_code)] // Calls generated code, and flushes the instruction cache.

use jounce_ir::{Error, Result};
use memmap2::{Mmap, MmapMut};

/// A loaded function, whose pages are never writable and executable at once.
///
/// The entry is at the first byte and is `extern "C" fn(args: *const usize)`: every generator
/// keeps to the platform's own calling convention. Constants may follow the instructions.
#[derive(Debug)]
pub struct Code {
    pages: Mmap,
}

impl Code {
    /// Copies position-independent code into pages of its own, which are freed on drop.
    pub fn load(bytes: &[u8]) -> Result<Self> {
        let refused = |cause| Error::new("compile", format!("no executable memory: {cause}"));
        let mut pages = MmapMut::map_anon(bytes.len()).map_err(refused)?;
        pages.copy_from_slice(bytes);
        let pages = pages.make_exec().map_err(refused)?;
        #[cfg(not(target_arch = "x86_64"))]
        flush_instruction_cache(&pages);
        Ok(Self { pages })
    }

    /// Runs the function.
    ///
    /// # Safety
    ///
    /// The bytes must be a generator's output for this CPU, `args` must hold every word that the
    /// function reads, and all the memory that it touches through them must be valid for that.
    pub unsafe fn call(&self, args: *const usize) {
        type Entry = unsafe extern "C" fn(*const usize);
        // Flushing the cache does not empty the pipeline of another core, which may have fetched
        // from the code that was at this address before.
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a barrier changes no register and no memory.
        unsafe {
            std::arch::asm!("isb", options(nostack, preserves_flags));
        }
        // SAFETY: the pages are executable, and the caller vouches for the code and its arguments.
        unsafe { std::mem::transmute::<*const u8, Entry>(self.pages.as_ptr())(args) }
    }

    /// The code as text: assembly on x86-64, and hexadecimal words elsewhere.
    pub fn disassemble(&self) -> String {
        let mut text = String::new();
        let data = write_instructions(&mut text, &self.pages);
        for (line, bytes) in self.pages[data..].chunks(32).enumerate() {
            text += &format!("{:04x} ", data + 32 * line);
            for word in bytes.chunks(4) {
                text.push(' ');
                text.extend(word.iter().rev().map(|byte| format!("{byte:02x}")));
            }
            text.push('\n');
        }
        text
    }
}

/// Writes a line per instruction, and returns the offset at which the constants begin.
#[cfg(target_arch = "x86_64")]
fn write_instructions(text: &mut String, bytes: &[u8]) -> usize {
    use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter, Mnemonic};

    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_space_after_operand_separator(true);
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);

    let mut furthest_target = 0;
    for instruction in Decoder::new(64, bytes, DecoderOptions::NONE) {
        *text += &format!("{:04x}  ", instruction.ip());
        formatter.format(&instruction, text);
        text.push('\n');
        furthest_target = furthest_target.max(instruction.near_branch_target());
        let leaves = matches!(instruction.mnemonic(), Mnemonic::Ret | Mnemonic::Jmp);
        if leaves && furthest_target < instruction.next_ip() {
            return instruction.next_ip() as usize;
        }
    }
    bytes.len()
}

#[cfg(not(target_arch = "x86_64"))]
fn write_instructions(_text: &mut String, _bytes: &[u8]) -> usize {
    0
}

/// Only x86 keeps its instruction cache coherent with stores.
#[cfg(not(target_arch = "x86_64"))]
fn flush_instruction_cache(code: &[u8]) {
    cfg_select! {
        target_vendor = "apple" => {
            unsafe extern "C" {
                fn sys_icache_invalidate(start: *const u8, len: usize);
            }
            // SAFETY: the range is mapped.
            unsafe { sys_icache_invalidate(code.as_ptr(), code.len()) };
        }
        windows => {
            #[link(name = "kernel32")]
            unsafe extern "system" {
                fn GetCurrentProcess() -> isize;
                fn FlushInstructionCache(process: isize, start: *const u8, len: usize) -> i32;
            }
            // SAFETY: the range is mapped in this process.
            unsafe { FlushInstructionCache(GetCurrentProcess(), code.as_ptr(), code.len()) };
        }
        _ => {
            unsafe extern "C" {
                fn __clear_cache(start: *const u8, end: *const u8);
            }
            let range = code.as_ptr_range();
            // SAFETY: the range is mapped.
            unsafe { __clear_cache(range.start, range.end) };
        }
    }
}
