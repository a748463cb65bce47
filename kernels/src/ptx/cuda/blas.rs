//! Matrix products by cuBLAS, if the machine has it.
//!
//! Only the types come from `cudarc`: its loader looks for no major version above its own.

use std::ffi::{CStr, c_char, c_int, c_longlong, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use cudarc::cublas::sys::{
    cublasComputeType_t as Compute, cublasGemmAlgo_t as Algorithm, cublasHandle_t as Handle,
    cublasMath_t as Math, cublasOperation_t as Operation, cudaDataType as Element,
};
use cudarc::driver::result;
use cudarc::driver::sys::{self, CUstream};
use jounce_ir::{DType, Result};
use libloading::Library;

use super::{error, explain};
use crate::gpu::script::Product;
use crate::layout::Layout;
use crate::ptx::driver::Pointer;

/// The libraries to try, each with the oldest driver and compute capability that it serves.
const LIBRARIES: [(&str, c_int, [usize; 2]); 4] = [
    ("libcublas.so.13", 13_000, [7, 5]),
    ("libcublas.so.12", 12_000, [5, 0]),
    ("cublas64_13.dll", 13_000, [7, 5]),
    ("cublas64_12.dll", 12_000, [5, 0]),
];

/// What NVIDIA recommends for its largest cards. With a workspace of ours, cuBLAS puts no
/// allocation in a captured graph.
const WORKSPACE_BYTES: usize = 32 << 20;

/// Zero for success.
type Status = c_int;

#[rustfmt::skip]
type Gemm = unsafe extern "C" fn(
    Handle, Operation, Operation, c_int, c_int, c_int,
    *const c_void, // alpha
    *const c_void, Element, c_int, c_longlong, // A
    *const c_void, Element, c_int, c_longlong, // B
    *const c_void, // beta
    *mut c_void, Element, c_int, c_longlong, // C
    c_int, Compute, Algorithm,
) -> Status;

/// The functions of one version of cuBLAS.
pub struct Api {
    create: unsafe extern "C" fn(*mut Handle) -> Status,
    destroy: unsafe extern "C" fn(Handle) -> Status,
    set_stream: unsafe extern "C" fn(Handle, CUstream) -> Status,
    set_workspace: unsafe extern "C" fn(Handle, *mut c_void, usize) -> Status,
    set_math: unsafe extern "C" fn(Handle, Math) -> Status,
    describe: unsafe extern "C" fn(Status) -> *const c_char,
    gemm: Gemm,
    _library: Library,
}

impl Api {
    /// The newest library that suits a driver and a card, unless `JOUNCE_CUBLAS` turns it off.
    pub fn find(driver: c_int, capability: [usize; 2]) -> Option<&'static Self> {
        static LOADED: [OnceLock<Option<Api>>; LIBRARIES.len()] =
            [const { OnceLock::new() }; LIBRARIES.len()];
        if std::env::var_os("JOUNCE_CUBLAS").is_some_and(|value| value == "0") {
            return None;
        }
        (LIBRARIES.iter().zip(&LOADED))
            .filter(|((_, oldest, least), _)| *oldest <= driver && *least <= capability)
            .find_map(|((name, ..), api)| api.get_or_init(|| Self::load(name)).as_ref())
    }

    fn load(name: &str) -> Option<Self> {
        // SAFETY: NVIDIA's initialisers ask nothing of us. Each field has the type that
        // `cublas_api.h` gives its function, and is kept beside the library.
        unsafe {
            let library = Library::new(name).ok()?;
            Some(Self {
                create: *library.get(b"cublasCreate_v2").ok()?,
                destroy: *library.get(b"cublasDestroy_v2").ok()?,
                set_stream: *library.get(b"cublasSetStream_v2").ok()?,
                set_workspace: *library.get(b"cublasSetWorkspace_v2").ok()?,
                set_math: *library.get(b"cublasSetMathMode").ok()?,
                describe: *library.get(b"cublasGetStatusString").ok()?,
                gemm: *library.get(b"cublasGemmStridedBatchedEx").ok()?,
                _library: library,
            })
        }
    }

    fn check(&self, doing: &str, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: every status has a static, terminated description.
        let reason = unsafe { CStr::from_ptr((self.describe)(status)) }.to_string_lossy();
        Err(error(format!("cuBLAS cannot {doing}: {reason}; JOUNCE_CUBLAS=0 does without it")))
    }
}

/// A handle on one stream. It is made, used and dropped with the stream's context current.
pub struct Blas {
    api: &'static Api,
    handle: Handle,
    workspace: Pointer,
}

/// A scalar of any type that cuBLAS computes in: it reads as much as it needs.
#[repr(C, align(16))]
union Factor {
    single: [f32; 2],
    double: [f64; 2],
}

impl Blas {
    pub fn new(api: &'static Api, stream: CUstream) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: the pointer is to a local.
        api.check("start", unsafe { (api.create)(&mut handle) })?;
        let mut blas = Self { api, handle, workspace: 0 };
        // SAFETY: the handle and the stream are valid, and the workspace has the stated size.
        unsafe {
            let workspace = result::malloc_sync(WORKSPACE_BYTES);
            blas.workspace = explain("allocate a workspace for cuBLAS", workspace)?;
            // Setting the stream resets the workspace, so it comes first.
            api.check("use the stream", (api.set_stream)(handle, stream))?;
            let status = (api.set_workspace)(handle, blas.workspace as _, WORKSPACE_BYTES);
            api.check("use its workspace", status)?;
            // The default mode has no TF32. This flag keeps partial sums of halves in `f32` too.
            let mode = Math::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
            api.check("keep full precision", (api.set_math)(handle, mode))?;
        }
        Ok(blas)
    }

    /// Queues a product. cuBLAS is column-major, so to it this is `cᵀ = bᵀ aᵀ`.
    pub fn multiply(&self, product: &Product, [a, b, c]: [Pointer; 3]) -> Result<()> {
        let Product { dtype, operands: [(_, left), (_, right)], .. } = product;
        let (element, compute) = types(*dtype)?;
        let (a, b) = (Matrices::new(a, left, *dtype)?, Matrices::new(b, right, *dtype)?);
        let (batch, m, k) = (int(left.sizes[0])?, int(left.sizes[1])?, int(left.sizes[2])?);
        let n = int(right.sizes[2])?;
        let one = match compute {
            Compute::CUBLAS_COMPUTE_64F => Factor { double: [1.0, 0.0] },
            _ => Factor { single: [1.0, 0.0] },
        };
        let zero = Factor { double: [0.0; 2] };
        // SAFETY: the layouts lie within their arrays, and the factors are read before it returns.
        #[rustfmt::skip]
        let status = unsafe {
            (self.api.gemm)(
                self.handle, b.operation, a.operation, n, m, k,
                (&raw const one).cast(),
                b.start as _, element, b.leading, b.stride,
                a.start as _, element, a.leading, a.stride,
                (&raw const zero).cast(),
                c as _, element, n, c_longlong::from(m) * c_longlong::from(n),
                batch, compute, Algorithm::CUBLAS_GEMM_DEFAULT,
            )
        };
        self.api.check("multiply matrices", status)
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: both are ours, and no queued work uses them. Freeing a null pointer does nothing.
        unsafe {
            (self.api.destroy)(self.handle);
            sys::cuMemFree_v2(self.workspace);
        }
    }
}

/// How cuBLAS finds the transposes of a batch of matrices.
#[derive(Debug, PartialEq)]
struct Matrices {
    start: Pointer,
    operation: Operation,
    leading: c_int,
    stride: c_longlong,
}

impl Matrices {
    fn new(array: Pointer, layout: &Layout, dtype: DType) -> Result<Self> {
        let Layout { sizes, strides, offset } = layout;
        let (operation, leading) = if strides[2] == 1 && strides[1] >= sizes[2] as isize {
            (Operation::CUBLAS_OP_N, strides[1])
        } else {
            (Operation::CUBLAS_OP_T, strides[2])
        };
        let start = array + (offset * dtype.size()) as Pointer;
        Ok(Self { start, operation, leading: int(leading as usize)?, stride: strides[0] as _ })
    }
}

fn int(value: usize) -> Result<c_int> {
    value.try_into().map_err(|_| {
        error(format!("cuBLAS takes no size or stride of {value}; JOUNCE_CUBLAS=0 does without it"))
    })
}

/// The type of the elements, and that of their sums.
fn types(dtype: DType) -> Result<(Element, Compute)> {
    Ok(match dtype {
        DType::F16 => (Element::CUDA_R_16F, Compute::CUBLAS_COMPUTE_32F),
        DType::BF16 => (Element::CUDA_R_16BF, Compute::CUBLAS_COMPUTE_32F),
        DType::F32 => (Element::CUDA_R_32F, Compute::CUBLAS_COMPUTE_32F),
        DType::F64 => (Element::CUDA_R_64F, Compute::CUBLAS_COMPUTE_64F),
        DType::Complex64 => (Element::CUDA_C_32F, Compute::CUBLAS_COMPUTE_32F),
        DType::Complex128 => (Element::CUDA_C_64F, Compute::CUBLAS_COMPUTE_64F),
        _ => return Err(error(format!("cuBLAS does not multiply {dtype}"))),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads each element as the cuBLAS manual says that it would be read.
    #[test]
    fn cublas_finds_each_element_of_the_transposes() {
        let cases = [
            [(2, 40), (3, 7), (5, 1)],
            [(2, 0), (3, 1), (5, 4)],
            [(1, 0), (1, 1), (5, 1)],
            [(1, 0), (5, 1), (1, 1)],
        ];
        for axes @ [(_, batch), (rows, down), (columns, across)] in cases {
            let found = Matrices::new(256, &Layout::from_axes(axes, 3), DType::F64).unwrap();
            assert_eq!((found.start, found.stride), (256 + 24, batch as i64));
            let leading = found.leading as isize;
            let is_plain = found.operation == Operation::CUBLAS_OP_N;
            assert!(leading as usize >= if is_plain { columns } else { rows });
            for (i, j) in
                (0..columns as isize).flat_map(|i| (0..rows as isize).map(move |j| (i, j)))
            {
                let place = if is_plain { i + j * leading } else { j + i * leading };
                assert_eq!(place, j * down + i * across, "{axes:?}");
            }
        }
    }
}
