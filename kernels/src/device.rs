//! Where arrays live and programs run.

use std::fmt;
use std::num::NonZero;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use jounce_ir::{Error, Result};

use crate::buffer::Heap;
use crate::gpu::backend::Backend;

/// A processor with its memory: a handle to a device that stays open until the process ends.
///
/// The CPU comes first in their order, and GPUs follow in the order in which they were opened.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Device(NonZero<u8>);

/// An open GPU.
pub(crate) struct Gpu {
    pub device: Device,
    name: String,
    pub backend: Box<dyn Backend>,
    pub heap: Heap,
}

/// The number of the device that is the first of [`GPUS`].
const FIRST_GPU: NonZero<u8> = NonZero::new(2).unwrap();

static GPUS: [OnceLock<Gpu>; 64] = [const { OnceLock::new() }; 64];

/// A family of devices, which are numbered from zero.
struct Family {
    name: &'static str,
    list: fn() -> Vec<String>,
    open: fn(usize) -> Result<Box<dyn Backend>>,
}

const FAMILIES: &[Family] = &[
    #[cfg(feature = "cuda")]
    Family { name: "cuda", list: crate::ptx::list, open: crate::ptx::open },
    #[cfg(feature = "wgpu")]
    Family { name: "wgpu", list: crate::wgsl::list, open: crate::wgsl::open },
    #[cfg(feature = "ptx-interpreter")]
    Family {
        name: "ptx",
        list: Vec::new,
        open: |number| match number {
            0 => crate::ptx::open_interpreter(),
            _ => Err(Error::new("device", "there is only one interpreter")),
        },
    },
];

impl Device {
    /// The host's processor.
    pub const CPU: Self = Self(NonZero::<u8>::MIN);

    /// Opens `"cpu"`, `"cuda"` or `"wgpu"`. A number picks a GPU other than the first, as in
    /// `"cuda:1"`. Opening a device again gives the same one.
    pub fn open(name: &str) -> Result<Self> {
        if name == "cpu" {
            return Ok(Self::CPU);
        }
        let (family, number) = name.split_once(':').unwrap_or((name, "0"));
        let (Some(family), Ok(number)) =
            (FAMILIES.iter().find(|f| f.name == family), number.parse())
        else {
            let names: Vec<_> =
                ["cpu"].into_iter().chain(FAMILIES.iter().map(|f| f.name)).collect();
            let cause = format!("there is no device {name:?}; this build has {names:?}");
            return Err(Error::new("device", cause));
        };
        let failed = |error: Error| format!("cannot open {name:?}: {}", error.cause);
        family.device(number).map_err(|error| Error::new("device", failed(error)))
    }

    /// The name and a description of each device of this machine. It opens none of them.
    pub fn list() -> Vec<(String, String)> {
        let gpus = FAMILIES.iter().flat_map(|family| {
            (family.list)().into_iter().enumerate().map(|(i, model)| (family.member(i), model))
        });
        [(Self::CPU.to_string(), Self::CPU.description())].into_iter().chain(gpus).collect()
    }

    /// The default device: the one that the variable `JOUNCE_DEVICE` names, or else the CPU.
    pub fn chosen() -> Result<Self> {
        static CHOSEN: LazyLock<Result<Device>> = LazyLock::new(|| {
            let name = std::env::var_os("JOUNCE_DEVICE").filter(|name| !name.is_empty());
            name.map_or(Ok(Device::CPU), |name| Device::open(&name.to_string_lossy()))
                .map_err(|error| Error::new("device", format!("JOUNCE_DEVICE: {}", error.cause)))
        });
        CHOSEN.clone()
    }

    /// What hardware this is.
    pub fn description(self) -> String {
        match self.gpu() {
            Some(gpu) => gpu.backend.description(),
            None => format!("{} with {} threads", std::env::consts::ARCH, crate::threads()),
        }
    }

    /// Waits for all the work that has been launched here, and reports any failure of it.
    #[inline]
    pub fn wait(self) -> Result<()> {
        self.gpu().map_or(Ok(()), |gpu| gpu.backend.wait())
    }

    #[inline]
    pub(crate) fn gpu(self) -> Option<&'static Gpu> {
        GPUS[usize::from(self.0.get().checked_sub(FIRST_GPU.get())?)].get()
    }
}

impl Family {
    fn member(&self, number: usize) -> String {
        if number == 0 { self.name.into() } else { format!("{}:{number}", self.name) }
    }

    fn device(&self, number: usize) -> Result<Device> {
        static OPENING: Mutex<()> = Mutex::new(());
        let _alone = OPENING.lock().unwrap_or_else(PoisonError::into_inner);
        let name = self.member(number);
        let place = GPUS.iter().position(|slot| slot.get().is_none_or(|gpu| gpu.name == name));
        let place = place.ok_or_else(|| {
            Error::new("device", format!("at most {} GPUs can be open", GPUS.len()))
        })?;
        let device = Device(FIRST_GPU.saturating_add(place as u8));
        if GPUS[place].get().is_none() {
            let backend = (self.open)(number)?;
            GPUS[place].get_or_init(|| Gpu { device, name, backend, heap: Heap::new() });
        }
        Ok(device)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.gpu().map_or("cpu", |gpu| &gpu.name))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
