//! The readers. The values are those of scikit-learn's `load_svmlight_file` and SciPy's `mmread`,
//! which however drops Fortran's exponents and those of integers.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use jounce::prelude::*;

fn file(content: impl AsRef<[u8]>) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (content.as_ref(), std::process::id(), std::thread::current().id()).hash(&mut hasher);
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{:x}.txt", hasher.finish()));
    fs::write(&path, content).unwrap();
    path
}

fn market(rest: &str) -> Result<Array> {
    sparse::read_matrix_market(file(format!("%%MatrixMarket matrix {rest}")))
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, cause: &str) {
    let message = result.err().expect("the file was read").to_string();
    assert!(message.contains(&format!(".txt: {cause}")), "{message}");
}

#[test]
fn libsvm_is_read_however_it_is_spelled() -> Result<()> {
    let utf16 = "\u{feff}1 1:0.5 3:-2\r\n-1\r\n2.5 2:0.001".encode_utf16();
    let utf16: Vec<_> = utf16.flat_map(u16::to_le_bytes).collect();
    let spellings: [&[u8]; 5] = [
        &utf16,
        b"1 1:0.5 3:-2\n-1\n2.5 2:0.001\n",
        b"\xef\xbb\xbf+1\t3:-2\t1:.5 \r\n\r\n-1.0\r\n2.5  2:1E-3",
        b"# caf\xe9\n1 qid:7 1:+0.5 3:-2 # 2:9\n  # more\n-1 qid:7#\n2.5 qid:8 2:1e-3\n\n",
        b"# old\r1 1:0.5 3:-2\r-1\r2.5 2:0.001\r",
    ];
    for text in spellings {
        let (x, labels) = sparse::read_libsvm(file(text), ..)?;
        assert_eq!((x.storage(), x.nnz()?, x.shape()), (Storage::Csr, 3, vec![3, 3]));
        assert_eq!(x.to_vec::<f64>()?, [0.5, 0.0, -2.0, 0.0, 0.0, 0.0, 0.0, 0.001, 0.0]);
        assert_eq!(labels.to_vec::<f64>()?, [1.0, -1.0, 2.5]);
    }
    assert_eq!(sparse::read_libsvm(file(""), ..=3)?.0.shape(), [0, 3]);
    Ok(())
}

#[test]
fn libsvm_files_never_count_from_different_starts_unasked() -> Result<()> {
    let (training, test) = (file("1 0:4 2:5\n"), file("1 1:6\n"));
    let row = |(x, _): (Array, Array)| x.to_vec::<f64>().unwrap();
    assert_fails(sparse::read_libsvm(&training, ..), "line 1: the feature index is 0");
    assert_eq!(row(sparse::read_libsvm(&training, 0..)?), [4.0, 0.0, 5.0]);
    assert_eq!(row(sparse::read_libsvm(&test, 0..3)?), [0.0, 6.0, 0.0]);
    assert_eq!(row(sparse::read_libsvm(&test, ..=3)?), [6.0, 0.0, 0.0]);
    let together = sparse::read_libsvm_files([&test, &training])?;
    assert_eq!(together.map(row), [[0.0, 6.0, 0.0], [4.0, 0.0, 5.0]]);
    let together = sparse::read_libsvm_files([test, file("1 3:7\n")])?;
    assert_eq!(together.map(row), [[6.0, 0.0, 0.0], [0.0, 0.0, 7.0]]);
    Ok(())
}

#[test]
fn a_bad_libsvm_line_is_named() {
    for (line, cause) in [
        ("1:2 2:3", "expected one number as the label, found \"1:2\""),
        ("1,2 2:3", "expected one number as the label"),
        ("1 2", "expected INDEX:VALUE, found \"2\""),
        ("1 2:", "expected a feature's value"),
        ("1 2:0,5", "expected a feature's value"),
        ("1 -2:1", "expected a feature index"),
        ("1 99999999999999999999:1", "expected a feature index"),
        ("1 qid:x 2:1", "expected an integer after qid:"),
        ("1 2:1 1:1 2:1", "the feature index 2 comes twice"),
        ("1 4:1", "the feature index 4 is out of the range 1..4"),
    ] {
        let path = file(format!("1 1:1\r\n\r\n{line}\r\n"));
        assert_fails(sparse::read_libsvm(path, ..=3), &format!("line 3: {cause}"));
    }
    assert_fails(sparse::read_libsvm(file("1 18446744073709551614:1"), ..), "");
    assert_fails(sparse::read_libsvm(file(b"\x1f\x8b\x08"), ..), "line 1: this is not UTF-8");
    assert_fails(sparse::read_libsvm("no/such.txt", ..), "");
}

#[test]
fn matrix_market_has_every_format_and_symmetry() -> Result<()> {
    for (text, elements) in [
        ("coordinate real general\n2 2 3\n2 1 1.5\n1 2 3\n2 1 .5", [0.0, 3.0, 2.0, 0.0]),
        ("Coordinate REAL General\r\n% c\r\n\r\n 2\t2 1 \r\n2 2 1e1\r\n", [0.0, 0.0, 0.0, 10.0]),
        ("coordinate real general\n2 2 0\n", [0.0; 4]),
        ("coordinate pattern symmetric\n2 2 2\n1 1\n2 1\n", [1.0, 1.0, 1.0, 0.0]),
        ("coordinate real skew-symmetric\n2 2 1\n2 1 3\n", [0.0, -3.0, 3.0, 0.0]),
        ("array real general\n2 2\n1\n2\n3\n4\n", [1.0, 3.0, 2.0, 4.0]),
        ("array real general\n2 2\n1.5D+03\n-2d-1\n3.\n4E0\n", [1500.0, 3.0, -0.2, 4.0]),
        ("coordinate real symmetric\n2 2 3\n1 2 3\n1 1 1\n1 2 2\n", [1.0, 5.0, 5.0, 0.0]),
        ("array real general\n2 2\n-Infinity\n1E-320\n0\n+1\n", [-f64::INFINITY, 0.0, 1e-320, 1.0]),
        // NIST's `mm_is_valid` refuses this banner, but SciPy writes it.
        ("coordinate pattern skew-symmetric\n%\n2 2 1\n2 1\n", [0.0, -1.0, 1.0, 0.0]),
        ("array real symmetric\n2 2\n1\n2\n3\n", [1.0, 2.0, 2.0, 3.0]),
        ("array real skew-symmetric\n2 2\n5\n", [0.0, -5.0, 5.0, 0.0]),
    ] {
        let x = market(text)?;
        assert_eq!(x.storage() == Storage::Dense, text.starts_with("array"));
        assert_eq!(x.to_vec::<f64>()?, elements, "{text}");
    }
    let x = market("coordinate integer general\n1 2 1\n1 2 -9007199254740993\n")?;
    assert_eq!(x.to_vec::<i64>()?, [0, -9_007_199_254_740_993]);
    assert_eq!(market("array integer general\n1 2\n1e+05\n-2.0")?.to_vec::<i64>()?, [100_000, -2]);
    let x = market("array complex hermitian\n2 2\n1 0\n2 3\n4 0\n")?;
    let elements = [(1.0, 0.0), (2.0, -3.0), (2.0, 3.0), (4.0, 0.0)];
    assert_eq!(x.to_vec::<Complex64>()?, elements.map(|(re, im)| Complex64::new(re, im)));
    Ok(())
}

#[test]
fn a_bad_matrix_market_line_is_named() {
    for (text, cause) in [
        ("sparse real general\n", "line 1: expected coordinate or array, found \"sparse\""),
        ("array pattern general\n", "line 1: a pattern needs the coordinate format"),
        ("array real general\n% c\n", "the line of sizes is missing"),
        ("array real symmetric\n2 3\n", "line 2: a matrix with a symmetry is square"),
        ("coordinate real general\n2 2\n", "line 2: expected the number of entries"),
        ("coordinate real general\n2 2 1\n0 1 1", "line 3: expected a row from 1 to 2, found 0"),
        ("coordinate real general\n2 2 1\n1 3 1", "line 3: expected a column from 1 to 2"),
        ("coordinate real general\n2 2 1\n1 1", "line 3: expected a number, found the end"),
        ("coordinate real general\n2 2 1\n1 1 1 2", "line 3: expected the end of the line"),
        ("coordinate integer general\n2 2 1\n1 1 1.5", "line 3: expected a 64-bit integer"),
        ("coordinate real general\n2 2 1\n1 1 1\n2 2 2", "line 4: the header promises only 1"),
        ("coordinate integer general\n1 1 1\n1 1 1e17", "line 3: expected a 64-bit integer"),
        ("coordinate real symmetric\n2 2 3\n1 1 1\n1 2 3\n2 1 3", "both (2, 1) and (1, 2) are"),
        ("array unsigned-integer skew-symmetric\n2 2\n1", "line 3: the value's negative"),
        ("coordinate real general\n2 2 999999999999999\n", "line 2: the header promises 9999"),
        ("coordinate real general\n5000000000 1 0\n", "line 2: 5000000000 rows are too many"),
        ("array real general\n1000000 1000000\n1\n", "line 2: the header promises 1000"),
        ("array real general\n9999999999 9999999999\n", "line 2: the shape [9999999999, 9"),
        ("array real general\n0 99999999999999\n1\n", "line 3: the header promises only 0"),
    ] {
        assert_fails(market(text), cause);
    }
    assert_fails(sparse::read_matrix_market(file("2 2 0\n")), "line 1: expected %%MatrixMarket");
    assert_fails(sparse::read_matrix_market(file("")), "the file is empty");
}
