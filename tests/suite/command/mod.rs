//! The `jounce` command, run as a user would.

mod hub;
mod show;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use jounce::io;
use jounce::prelude::*;

/// A folder to run the command in.
struct Shell(tempfile::TempDir);

impl Shell {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With the graph `net.json` of `y = x w`, its weight `w`, and `x.npy`.
    fn with_net() -> Result<Self> {
        let shell = Self::new();
        let (x, w) = (var("x", dims!["batch", 2], DType::F32), var("w", dims![2], DType::F32));
        io::write(shell.path("net.json"), Graph::new([("y", x * w)])?.to_json())?;
        io::save(shell.path("net.safetensors"), &BTreeMap::from([("w", array([2.0f32, 3.0]))]))?;
        io::save_npy(shell.path("x.npy"), &array([[1.0f32, 10.0], [100.0, 1000.0]]))?;
        Ok(shell)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The command has a cache of its own, and is offline.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_jounce"));
        command.args(arguments.split(' ')).current_dir(&self.0);
        command.env("HF_HOME", self.path("cache")).env("HF_HUB_OFFLINE", "1");
        command.env_remove("HF_HUB_CACHE").env_remove("HF_TOKEN");
        command
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> String {
        succeeds(&mut self.command(arguments))
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, words: &str) {
        fails(&mut self.command(arguments), words);
    }

    fn output(&self, name: &str) -> Result<Vec<f32>> {
        io::load_npz(self.path("out.npz"))?[name].to_vec()
    }
}

#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn fails(command: &mut Command, words: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(message.starts_with("error: ") && message.contains(words), "{message}");
    assert!(matches!(output.status.code(), Some(1 | 2)) && output.stdout.is_empty());
}

/// An ONNX model of `y = Neg(x)`, for two floats.
fn onnx_negation() -> Vec<u8> {
    let field = |number: u8, bytes: &[u8]| [&[number << 3 | 2, bytes.len() as u8], bytes].concat();
    let tensor = [vec![8, 1], field(2, &field(1, &[8, 2]))].concat();
    let value = |name| [field(1, name), field(2, &field(1, &tensor))].concat();
    let node = [field(1, b"x"), field(2, b"y"), field(4, b"Neg")].concat();
    let graph = [field(1, &node), field(11, &value(b"x")), field(12, &value(b"y"))].concat();
    [vec![8, 8], field(7, &graph), field(8, &[16, 13])].concat()
}

#[test]
fn a_graph_runs_and_differentiates_twice() -> Result<()> {
    let shell = Shell::with_net()?;
    shell.run("run net.json --input x=x.npy -o out.npz --device cpu");
    assert_eq!(shell.output("y")?, [2.0, 30.0, 200.0, 3000.0]);

    shell.run("grad net.json --of y --wrt w x -o slope.json");
    shell.run("run slope.json --input x=x.npy -o out.npz");
    assert_eq!(shell.output("w_grad")?, [101.0, 1010.0]);
    assert_eq!(shell.output("x_grad")?, [2.0, 3.0, 2.0, 3.0]);

    shell.run("grad slope.json --of x_grad --wrt w -o curve.json");
    shell.run("run curve.json --input x=x.npy -o out.npz");
    assert_eq!(shell.output("w_grad")?, [2.0, 2.0]);

    io::save_npy(shell.path("w.npy"), &array([1.0f32, -1.0]))?;
    shell.run("run net.json --input x=x.npy w=w.npy -o y.npy");
    assert_eq!(io::load_npy(shell.path("y.npy"))?.to_vec::<f32>()?, [1.0, -10.0, 100.0, -1000.0]);
    Ok(())
}

#[test]
fn mistakes_are_explained_and_no_input_is_replaced() -> Result<()> {
    let shell = Shell::with_net()?;
    io::save_npy(shell.path("wide.npy"), &array([[1.0f64, 2.0]]))?;
    io::save_npy(shell.path("flat.npy"), &array([1.0f32, 2.0]))?;
    fs::write(shell.path("m.onnx"), onnx_negation()).unwrap();
    fs::write(shell.path("m.safetensors"), "another program's").unwrap();
    for (arguments, words) in [
        ("import m.onnx --value x=a.npy --value x=b.npy -o m.json", "twice with --value"),
        ("emit net.json --target clif --shape x=1,2 --shape x=3,2", "twice with --shape"),
        ("run net.json -o o.npz", "no value for \"x\" (f32[batch, 2])"),
        ("run net.json --input z=x.npy -o o.npz", "no input \"z\"; the graph takes \"x\""),
        ("run net.json --input x=x.npy --input x=x.npy -o o.npz", "given twice"),
        ("run net.json --input x=wide.npy -o o.npz", "astype(\"float32\")"),
        ("run net.json --input x=flat.npy -o o.npz", "f32[2], but the graph takes f32[batch, 2]"),
        ("run net.json --input x=absent.npy -o o.npz", "absent.npy"),
        ("run net.json --input x.npy -o o.npz", "NAME=FILE.npy"),
        ("run net.json --input x=x.npy -o o.npz --device tpu", "no device \"tpu\""),
        ("run net.json --input x=x.npy -o ./x.npy", "would replace the input x.npy"),
        ("run net.json --input x=x.npy -o net.safetensors", "would replace"),
        ("run m.onnx -o o.npz", "jounce import"),
        ("grad net.json --of z --wrt w -o g.json", "no output \"z\""),
        ("grad net.json --of y --wrt w -o net.json", "would replace"),
        ("emit net.json --target ptx", "give --shape x="),
        ("emit net.json --target ptx --shape x=-1,2", "neither a size nor a name"),
        ("import models/absent.onnx -o g.json", "no file or folder"),
        ("import m.onnx -o m.onnx", "would replace"),
        ("import m.onnx -o x.npy", "would replace x.npy, which is not one"),
        ("import m.onnx -o m.json", "the weights would replace m.safetensors"),
    ] {
        shell.refuses(arguments, words);
    }
    assert_eq!(fs::read_dir(&shell.0).unwrap().count(), 7);
    Ok(())
}

#[test]
fn an_import_runs_and_leaves_no_stale_weights() -> Result<()> {
    let shell = Shell::with_net()?;
    fs::write(shell.path("model.onnx"), onnx_negation()).unwrap();
    io::save_npy(shell.path("x.npy"), &array([1.0f32, -2.0]))?;
    shell.run("import . -o net.json");
    shell.run("run net.json --input x=x.npy -o out.npz");
    assert_eq!(shell.output("y")?, [-1.0, 2.0]);
    assert!(io::load(shell.path("net.safetensors"))?.is_empty());
    Ok(())
}

#[test]
fn an_mxnet_symbol_finds_its_parameters() -> Result<()> {
    let shell = Shell::new();
    let symbol = r#"{"nodes": [
        {"op": "null", "name": "x", "inputs": []},
        {"op": "null", "name": "w", "inputs": []},
        {"op": "broadcast_mul", "name": "y", "inputs": [[0, 0, 0], [1, 0, 0]]}
    ], "arg_nodes": [0, 1], "heads": [[2, 0, 0]]}"#;
    // A list of one dense array, [3.0] on the CPU, then its name.
    let words =
        [0x112, 0, 0, 0, 1, 0, 0xf993_fac9, 0, 1, 1, 0, 1, 0, 0, 3f32.to_bits(), 1, 0, 5, 0];
    let params = [words.map(u32::to_le_bytes).as_flattened(), b"arg:w"].concat();
    fs::write(shell.path("m-symbol.json"), symbol).unwrap();
    fs::write(shell.path("m-0007.params"), &params).unwrap();
    io::save_npy(shell.path("x.npy"), &array([1.0f32, 2.0]))?;
    shell.run("import m-symbol.json --shape x=batch -o m.json");
    shell.run("run m.json --input x=x.npy -o y.npy");
    assert_eq!(io::load_npy(shell.path("y.npy"))?.to_vec::<f32>()?, [3.0, 6.0]);

    fs::write(shell.path("m-0008.params"), &params).unwrap();
    shell.refuses("import m-symbol.json --shape x=2 -o m.json", "choose one of");
    shell.run("import m-symbol.json --params m-0007.params --shape x=2 -o m.json");
    shell.refuses(
        "import m-symbol.json --params m-0007.params --shape x=2 -o m-symbol.json",
        "replace",
    );
    Ok(())
}

#[test]
fn a_label_may_be_left_out_to_predict() -> Result<()> {
    let shell = Shell::with_net()?;
    let symbol = r#"{"nodes": [
        {"op": "null", "name": "x", "inputs": []},
        {"op": "null", "name": "label", "inputs": []},
        {"op": "LinearRegressionOutput", "name": "y", "inputs": [[0, 0], [1, 0]]}
    ], "heads": [[2, 0]]}"#;
    fs::write(shell.path("m-symbol.json"), format!("\u{feff}{symbol}")).unwrap();
    shell.run("import m-symbol.json --shape x=batch,2 -o m.json");
    shell.run("run m.json --input x=x.npy -o out.npz");
    assert_eq!(shell.output("y_output")?, [1.0, 10.0, 100.0, 1000.0]);
    shell.run("grad m.json --of y_output --wrt x -o slope.json");
    shell.refuses("run slope.json --input x=x.npy -o out.npz", "no value for \"label\"");
    Ok(())
}

#[test]
fn a_file_cannot_command_the_terminal() {
    let shell = Shell::new();
    let symbol = r#"{"nodes": [{"op": "\u001b[2J\n\u009b\u202e", "name": "", "inputs": []}],
        "heads": [[0, 0]]}"#;
    fs::write(shell.path("m.json"), symbol).unwrap();
    shell.refuses("import m.json -o g.json", r"operator: \u{1b}[2J\n\u{9b}\u{202e}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_model_that_outgrows_the_memory_is_an_error() {
    let shell = Shell::new();
    let capped = |model: &str, words: &str| {
        let script = format!("ulimit -v 600000; exec \"$0\" import {model} -o g.json");
        let mut command = Command::new("sh");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_jounce")]).current_dir(&shell.0);
        fails(&mut command, words);
    };
    for (gibibytes, words) in [(1, "out of memory"), (3, "over the limit of 2 GiB")] {
        fs::File::create(shell.path("large.onnx")).unwrap().set_len(gibibytes << 30).unwrap();
        capped("large.onnx", words);
    }
    // A graph of 2^21 + 5 bytes, with a node of 2^21: its attributes are all empty.
    let heads = [7 << 3 | 2, 0x85, 0x80, 0x80, 1, 1 << 3 | 2, 0x80, 0x80, 0x80, 1];
    let model = [heads.to_vec(), [5 << 3 | 2, 0].repeat(1 << 20)].concat();
    fs::write(shell.path("dense.onnx"), model).unwrap();
    capped("dense.onnx", "out of memory");
}

#[test]
fn code_timings_and_devices_are_printed() -> Result<()> {
    let shell = Shell::with_net()?;
    for (target, word) in [("clif", "fmul"), ("ptx", ".entry"), ("wgsl", "@compute")] {
        assert!(
            shell.run(&format!("emit net.json --target {target} --shape x=9,2")).contains(word)
        );
    }
    // Only the CPU's profile names the ops of each step.
    let report = shell.run("bench net.json --shape x=9,2 --seconds 0 --device cpu");
    assert!(report.contains("of 3 calls") && report.contains("mul"), "{report}");
    let devices = shell.command("devices").output().unwrap();
    assert!(devices.status.success() && devices.stdout.starts_with(b"cpu "));

    let (_, closed) = std::io::pipe().unwrap();
    succeeds(shell.command("emit net.json --target ptx --shape x=9,2").stdout(closed));
    Ok(())
}
