//! NumPy's file of one array: a header that is a Python dictionary, then the elements.

use std::io::{Read, Write};
use std::path::Path;

use jounce_ir::{DType, Result};

use super::{ByteOrder, Fault, Input, MAX_FILE, atomic, byte_len, declared_type, fail, on_file};
use super::{read_elements, write_elements};
use crate::array::{Array, caller};

const MAGIC: &[u8; 6] = b"\x93NUMPY";

/// The elements start at a multiple of this.
const ALIGNMENT: usize = 64;

/// Far more than the header of any array of numbers needs.
const MAX_HEADER: u32 = 1 << 20;

const CODES: [(DType, &str); 14] = [
    (DType::Bool, "b1"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
    (DType::Complex64, "c8"),
    (DType::Complex128, "c16"),
];

/// Writes an array for `numpy.load`. The format has neither `bf16` nor sparse storage, so those
/// are written as `f32` and dense, with the same values.
///
/// ```
/// # use jounce::{io, prelude::*};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("x.npy");
/// io::save_npy(&path, &array([[1, 2], [3, 4]]))?;
/// assert_eq!(io::load_npy(&path)?.to_vec::<i32>()?, [1, 2, 3, 4]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[track_caller]
pub fn save_npy(path: impl AsRef<Path>, array: &Array) -> Result<()> {
    let (path, origin) = (path.as_ref(), caller("save_npy"));
    array.value().map_err(|error| error.at(origin))?;
    on_file("save_npy", origin, path, || atomic::replace(path, &mut |file| write(file, array)))
}

/// Reads what `numpy.save` wrote: an array of numbers, in C or Fortran order and either byte order.
#[track_caller]
pub fn load_npy(path: impl AsRef<Path>) -> Result<Array> {
    let path = path.as_ref();
    on_file("load_npy", caller("load_npy"), path, || {
        let mut file = Input::open(path, MAX_FILE)?;
        let len = file.len.unwrap_or(MAX_FILE);
        read(&mut file, len)
    })
}

pub(super) fn write(output: &mut dyn Write, array: &Array) -> Result<(), Fault> {
    let dense = array.spelled_out()?.bare_value()?;
    let array = if dense.try_dtype()? == DType::BF16 { dense.astype(DType::F32) } else { dense };
    output.write_all(&header(array.try_dtype()?, &array.try_shape()?))?;
    write_elements(output, &array)
}

/// A header of version 1, which has room for the longest shape.
fn header(dtype: DType, sizes: &[usize]) -> Vec<u8> {
    let (_, code) = CODES.iter().find(|known| known.0 == dtype).expect("only bf16 has no code");
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let shape = Vec::from_iter(sizes.iter().map(usize::to_string)).join(", ");
    let comma = if sizes.len() == 1 { "," } else { "" };
    let text = format!(
        "{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}{comma}), }}"
    );
    let before = MAGIC.len() + 4;
    let len = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
    let text = format!("{text:0$}\n", len - 1);
    [MAGIC, &[1, 0][..], &(len as u16).to_le_bytes(), text.as_bytes()].concat()
}

/// Reads an array from an input of at most `len` bytes.
pub(super) fn read(input: &mut dyn Read, len: u64) -> Result<Array, Fault> {
    let mut input = input.take(len);
    let text = read_header(&mut input)?;
    let Some(Header { descr, is_fortran, mut sizes }) = Header::parse(&text) else {
        let start: String = text.trim().chars().take(200).collect();
        return fail(format!("the header does not describe an array of numbers: {start:?}"));
    };
    let (dtype, order) = element_type(descr)?;
    let declared = declared_type(dtype, &sizes)?;
    let (need, have) = (byte_len(&declared) as u64, input.limit());
    if need > have {
        return fail(format!("truncated: {declared} takes {need} bytes, but there are {have}"));
    }
    if !is_fortran {
        return read_elements(&mut input, declared, order);
    }
    sizes.reverse();
    Ok(read_elements(&mut input, declared_type(dtype, &sizes)?, order)?.t())
}

fn read_header(input: &mut dyn Read) -> Result<String, Fault> {
    let mut start = [0; 8];
    input.read_exact(&mut start)?;
    let [magic @ .., major, minor] = start;
    if magic != *MAGIC {
        return fail(if magic.starts_with(b"PK") {
            "this is an npz archive, not an npy file"
        } else {
            "this is not an npy file"
        });
    }
    let width = match (major, minor) {
        (1, 0) => 2,
        (2 | 3, 0) => 4,
        _ => return fail(format!("npy version {major}.{minor} is not supported")),
    };
    let mut len = [0; 4];
    input.read_exact(&mut len[..width])?;
    let len = u32::from_le_bytes(len);
    if len > MAX_HEADER {
        return fail(format!("a header of {len} bytes is over the limit of {MAX_HEADER}"));
    }
    let mut text = vec![0; len as usize];
    input.read_exact(&mut text)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

fn element_type(descr: &str) -> Result<(DType, ByteOrder), Fault> {
    let (order, code) = match descr.split_at_checked(1) {
        Some(("<", code)) => (ByteOrder::Little, code),
        Some((">", code)) => (ByteOrder::Big, code),
        Some(("|" | "=", code)) => (ByteOrder::NATIVE, code),
        _ => (ByteOrder::NATIVE, descr),
    };
    match CODES.iter().find(|known| known.1 == code) {
        Some(&(dtype, _)) => Ok((dtype, order)),
        None => fail(format!("NumPy's dtype {descr:?} is not supported")),
    }
}

struct Header<'a> {
    descr: &'a str,
    is_fortran: bool,
    sizes: Vec<usize>,
}

impl<'a> Header<'a> {
    /// Parses `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`, in any order.
    fn parse(text: &'a str) -> Option<Self> {
        let mut rest = Literal(text);
        let (mut descr, mut is_fortran, mut sizes) = (None, None, None);
        rest.expect("{")?;
        while rest.expect("}").is_none() {
            let key = rest.string()?;
            rest.expect(":")?;
            match key {
                "descr" => descr = Some(rest.string()?),
                "fortran_order" => is_fortran = Some(rest.boolean()?),
                "shape" => sizes = Some(rest.sizes()?),
                _ => return None,
            }
            rest.expect(",");
        }
        Some(Self { descr: descr?, is_fortran: is_fortran?, sizes: sizes? })
    }
}

/// What is left of some Python text.
struct Literal<'a>(&'a str);

impl<'a> Literal<'a> {
    fn expect(&mut self, token: &str) -> Option<()> {
        self.0 = self.0.trim_start().strip_prefix(token)?;
        Some(())
    }

    fn enclosed(&mut self, open: &str, close: &str) -> Option<&'a str> {
        self.expect(open)?;
        let inside;
        (inside, self.0) = self.0.split_once(close)?;
        Some(inside)
    }

    fn string(&mut self) -> Option<&'a str> {
        self.enclosed("'", "'").or_else(|| self.enclosed("\"", "\""))
    }

    fn boolean(&mut self) -> Option<bool> {
        self.expect("True").map(|()| true).or_else(|| self.expect("False").map(|()| false))
    }

    fn sizes(&mut self) -> Option<Vec<usize>> {
        let sizes = self.enclosed("(", ")")?.trim().split_terminator(',');
        // Python 2 wrote `3L`.
        sizes.map(|size| size.trim().trim_end_matches('L').parse().ok()).collect()
    }
}
