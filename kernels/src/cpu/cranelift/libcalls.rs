//! The functions that Cranelift calls on an x86-64 CPU without FMA, SSE4.1 or SSSE3.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::__m128i;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{ExternalName, LibCall};
use cranelift_codegen::{FinalizedMachReloc, FinalizedRelocTarget};
use jounce_ir::Result;

/// Writes a function's absolute address into the code, which stays free to move.
pub(super) fn resolve(code: &mut [u8], relocation: &FinalizedMachReloc) -> Result<()> {
    let address = match (&relocation.target, relocation.kind) {
        (FinalizedRelocTarget::ExternalName(ExternalName::LibCall(call)), Reloc::Abs8) => {
            address(*call)
        }
        _ => None,
    };
    let address = address.ok_or_else(|| super::failure(format!("cannot link {relocation:?}")))?;
    let word = (address.expose_provenance() as u64).wrapping_add_signed(relocation.addend);
    code[relocation.offset as usize..][..8].copy_from_slice(&word.to_ne_bytes());
    Ok(())
}

fn address(call: LibCall) -> Option<*const ()> {
    macro_rules! in_c {
        ($float:ident::$method:ident($($arg:ident),*)) => {{
            extern "C" fn call($($arg: $float),*) -> $float {
                $float::$method($($arg),*)
            }
            call as *const ()
        }};
    }
    Some(match call {
        LibCall::FmaF32 => in_c!(f32::mul_add(a, b, c)),
        LibCall::FmaF64 => in_c!(f64::mul_add(a, b, c)),
        LibCall::FloorF32 => in_c!(f32::floor(x)),
        LibCall::FloorF64 => in_c!(f64::floor(x)),
        LibCall::TruncF32 => in_c!(f32::trunc(x)),
        LibCall::TruncF64 => in_c!(f64::trunc(x)),
        #[cfg(target_arch = "x86_64")]
        LibCall::X86Pshufb => shuffle_bytes as *const (),
        _ => return None,
    })
}

/// SSSE3's `pshufb`: an index with its top bit set gives zero.
#[cfg(target_arch = "x86_64")]
#[allow(improper_ctypes_definitions)] // Both x86-64 conventions say how to pass an SSE vector.
extern "C" fn shuffle_bytes(bytes: __m128i, order: __m128i) -> __m128i {
    let [bytes, order]: [[u8; 16]; 2] = bytemuck::cast([bytes, order]);
    bytemuck::cast(order.map(|i| if i < 0x80 { bytes[usize::from(i % 16)] } else { 0 }))
}
