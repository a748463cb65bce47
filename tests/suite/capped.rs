//! Running a test under a limit on memory.

use std::process::Command;
use std::{env, thread};

/// Runs the current test again, in a process with this much address space, where it calls `test`.
pub fn with_address_space(bytes: usize, test: impl FnOnce() -> jounce::Result<()>) {
    const IS_CHILD: &str = "JOUNCE_TEST_IS_CAPPED";
    if env::var_os(IS_CHILD).is_some() {
        return test().unwrap();
    }
    let output = Command::new("sh")
        .args(["-c", &format!(r#"ulimit -v {} && exec "$0" "$@""#, bytes / 1024)])
        .arg(env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), "--exact", "--nocapture"])
        // Each thread takes address space, and much more with a heap of its own.
        .envs([("JOUNCE_THREADS", "2"), ("MALLOC_ARENA_MAX", "1")])
        // A large block that is freed leaves the address space at once.
        .env("MALLOC_MMAP_THRESHOLD_", "65536")
        .envs([(IS_CHILD, "1"), ("JOUNCE_DEVICE", "cpu"), ("RUST_BACKTRACE", "0")])
        .output()
        .unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(out.contains("1 passed"), "{}\n{out}\n{errors}", output.status);
}
