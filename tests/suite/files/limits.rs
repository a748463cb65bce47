//! Files that are too large for a limit, or for the memory that a process may have.

#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use jounce::io;
use jounce::prelude::*;

use super::{assert_fails, scratch};

/// A file of zeros that takes no room on the disk.
fn make_hollow(path: &Path, len: u64) {
    File::create(path).unwrap().set_len(len).unwrap();
}

#[test]
fn a_file_over_its_limit_is_refused_unread() {
    let (_folder, path) = scratch("huge");
    make_hollow(&path, (1 << 40) + 1);
    let cause = "the file is over the limit of 1024 GiB";
    assert_fails(io::load(&path), cause);
    assert_fails(io::load_npy(&path), cause);
    assert_fails(io::load_npz(&path), cause);
    assert_fails(sparse::read_libsvm(&path, ..), cause);
    assert_fails(sparse::read_matrix_market(&path), cause);
    assert_fails(io::load_graph(&path), "the file is over the limit of 4 GiB");
    assert_fails(io::load_npy("/dev/zero"), "not an npy file");
}

#[test]
fn a_graph_too_large_for_memory_is_an_error() {
    let (folder, many) = scratch("many.json");
    let nodes = vec![r#"{"op":"neg","args":[0]}"#; 300_000].join(",");
    fs::write(&many, format!(r#"{{"version":1,"graph":{{"nodes":[{nodes}]}}}}"#)).unwrap();
    let long = folder.path().join("long.json");
    make_hollow(&long, 1 << 30);
    for path in [&many, &long, Path::new("/dev/zero")] {
        let mut command = Command::new("sh");
        command.args(["-c", r#"ulimit -v 250000 && exec "$0" show "$1""#]);
        let output = command.arg(env!("CARGO_BIN_EXE_jounce")).arg(path).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && log.contains("out of memory"), "{log}");
    }
}
