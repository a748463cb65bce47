use std::fs;

use jounce::io;
use jounce::prelude::*;

use super::{assert_fails, assert_same, fixture, patched, sample, scratch};

#[test]
fn every_dtype_loads_in_either_byte_order_and_saves() -> Result<()> {
    let (_folder, path) = scratch("again.npz");
    io::save_npz(&path, &io::load_npz(fixture("big.npz"))?)?;
    for file in [fixture("little.npz"), fixture("big.npz"), path] {
        let arrays = io::load_npz(file)?;
        assert_eq!(arrays.len(), 14);
        for (name, array) in &arrays {
            assert_same(array, &sample(DType::from_name(name).unwrap()));
        }
    }
    Ok(())
}

#[test]
fn every_layout_of_an_archive_loads() -> Result<()> {
    for file in ["zip64.npz", "piped.npz"] {
        let arrays = io::load_npz(fixture(file))?;
        assert_eq!(Vec::from_iter(arrays.keys()), ["größe/a.npy", "images"]);
        assert_same(&arrays["images"], &sample(DType::F64));
        assert_same(&arrays["größe/a.npy"], &sample(DType::U8));
    }
    assert!(io::load_npz(fixture("nothing.npz"))?.is_empty());
    Ok(())
}

#[test]
fn a_truncated_archive_is_not_taken_for_one_that_it_holds() -> Result<()> {
    let (_folder, path) = scratch("x.npz");
    let inner = fs::read(fixture("little.npz")).unwrap();
    io::save_npz(&path, &Array::from_vec(inner.clone(), [inner.len()]))?;
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..whole.len() - 30]).unwrap();
    assert_fails(io::load_npz(&path), "truncated");
    Ok(())
}

#[test]
fn every_version_and_order_loads() -> Result<()> {
    for version in 1..=3 {
        assert_same(
            &io::load_npy(fixture(&format!("version-{version}.npy")))?,
            &sample(DType::F32),
        );
    }
    let cube = io::load_npy(fixture("fortran.npy"))?;
    assert_eq!((cube.shape(), cube.to_vec::<i16>()?), (vec![2, 3, 4], (0..24).collect()));
    Ok(())
}

#[test]
fn our_bytes_are_numpys() -> Result<()> {
    let (_folder, path) = scratch("x.npy");
    let empty = Array::from_vec(Vec::<f32>::new(), [0]);
    let cases = [
        ("version-1.npy", sample(DType::F32)),
        ("version-1.npy", sample(DType::BF16)),
        ("version-1.npy", sample(DType::F32).to_storage(Storage::Csr)),
        ("scalar.npy", array(2.5f64)),
        ("empty.npy", empty),
    ];
    for (file, array) in cases {
        io::save_npy(&path, &array)?;
        assert_eq!(fs::read(&path).unwrap(), fs::read(fixture(file)).unwrap(), "{file}");
        assert_eq!(io::load_npy(&path)?.shape(), array.shape());
    }
    Ok(())
}

#[test]
fn a_large_array_is_swapped_throughout() -> Result<()> {
    let (_folder, path) = scratch("x.npy");
    io::save_npy(&path, &Array::from_vec((0..100_001).map(u64::swap_bytes).collect(), [100_001]))?;
    fs::write(&path, patched(&fs::read(&path).unwrap(), "<u8", ">u8")).unwrap();
    assert!(io::load_npy(&path)?.to_vec::<u64>()?.into_iter().eq(0..100_001));
    Ok(())
}

#[test]
fn a_bad_npy_file_is_an_error() {
    let (_folder, path) = scratch("x.npy");
    let good = fs::read(fixture("version-1.npy")).unwrap();
    let load = |bytes: &[u8]| fs::write(&path, bytes).map(|()| io::load_npy(&path)).unwrap();
    (0..good.len()).for_each(|len| assert_fails(load(&good[..len]), "truncated"));
    let reshaped = |shape: &str| {
        load(&patched(
            &good,
            &format!("{:40}", "(2, 3), }"),
            &format!("{:40}", format!("{shape}}}")),
        ))
    };
    assert_fails(reshaped("(1000000, 1000000)"), "takes 4000000000000 bytes, but there are 24");
    assert_fails(reshaped("(4294967296, 4294967296)"), "over the limit");
    assert_fails(reshaped("(18446744073709551615,)"), "too large");
    assert_fails(reshaped("(-1, 3)"), "does not describe");
    assert_fails(load(&patched(&good, "<f4", "<U4")), "\"<U4\" is not supported");
    assert_fails(io::load_npy(fixture("records.npy")), "does not describe");
    assert_fails(io::load_npy(fixture("big.npz")), "is an npz archive");
}

#[test]
fn the_entries_of_an_archive_cannot_share_their_bytes() -> Result<()> {
    let (_folder, path) = scratch("x.npz");
    io::save_npz(&path, &[Array::from_vec(vec![0u8; 1000], [1000]), array(1)])?;
    let mut bytes = fs::read(&path).unwrap();
    let is_entry = |at: &usize| bytes[*at..].starts_with(b"PK\x01\x02");
    let [first, second] = (0..bytes.len()).filter(is_entry).collect::<Vec<_>>()[..] else {
        panic!()
    };
    // All of the first entry of the directory but its name.
    bytes.copy_within(first..first + 46, second);
    fs::write(&path, bytes).unwrap();
    assert_fails(io::load_npz(&path), "the entries overlap");
    Ok(())
}

#[test]
fn a_bad_npz_file_is_an_error_that_names_the_array() -> Result<()> {
    let (_folder, path) = scratch("x.npz");
    io::save_npz(&path, &Array::from_vec(b"some data".to_vec(), [9]))?;
    let good = fs::read(&path).unwrap();
    let load = |bytes: &[u8]| fs::write(&path, bytes).map(|()| io::load_npz(&path)).unwrap();
    assert_fails(load(&good[..good.len() - 30]), "truncated");
    assert_fails(load(&patched(&good, "some data", "same data")), "tensor \"arr_0\"");
    // A zip64 end record that claims a million and one entries.
    let end = [&b"PK\x06\x06"[..], &[0; 28], &1_000_001u64.to_le_bytes(), &[0; 58]].concat();
    assert_fails(load(&end), "over the limit of 1000000");
    assert_fails(load(&patched(&good, "(9,), }    ", "(99999,), }")), "\"arr_0\": truncated");
    Ok(())
}
