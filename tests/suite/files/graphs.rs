//! Graphs of format version 1, which must load for ever. `tools/graph_fixtures.py` wrote them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use jounce::io;
use jounce::prelude::*;
use jounce_ir::{Binary, Compare, Exchange, Linalg, Reduction, Role, ScatterMode, Side, Unary};
use jounce_ir::{Scalar, Word, with_element};
use serde_json::Value as Json;

use super::{assert_fails, fixture, scratch};

fn files() -> impl Iterator<Item = PathBuf> {
    let paths = fs::read_dir(fixture("graphs")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().unwrap() == "json")
}

/// `bf16` comes as `f32`, which is what an npz file has for it.
fn elements(x: &Array) -> Vec<Scalar> {
    let dtype = if x.dtype() == DType::BF16 { DType::F32 } else { x.dtype() };
    with_element!(x.dtype(), T => {
        x.to_vec::<T>().unwrap().into_iter().map(|x| Scalar::new(x).cast(dtype)).collect()
    })
}

/// Only computed values are `f64` or `complex128` arrays with axes. The rest must have every bit.
#[track_caller]
fn assert_close(got: &Array, want: &Array, name: &str) {
    let is_rounded = got.dtype() == want.dtype() && got.dtype().real() == DType::F64;
    let agree = |(a, b): (&Scalar, &Scalar)| {
        let (x, y) = (a.to::<Complex64>(), b.to::<Complex64>());
        a == b || (is_rounded && got.ndim() > 0 && (x - y).norm() < 1e-12 * (1.0 + y.norm()))
    };
    assert_eq!(got.shape(), want.shape(), "{name}");
    assert!(elements(got).iter().zip(&elements(want)).all(agree), "{name}: {got} is not {want}");
}

fn check(graph: &Graph, arrays: &BTreeMap<String, Array>) -> Result<()> {
    let declared = graph.infer::<[usize; 0]>([])?;
    let mut inputs = BTreeMap::new();
    for name in graph.inputs() {
        // The format is the same for every device.
        let value = arrays[&format!("in.{name}")].to(&Device::CPU);
        inputs.insert(name.as_str(), value.to_storage(declared.storage(name)?));
    }
    let run = |graph: &Graph| graph.run(inputs.iter().map(|(name, value)| (*name, value)));
    random::seed(7);
    for (name, got) in run(graph)?.iter() {
        assert_close(got, &arrays[&format!("out.{name}")], name);
        let storage = name.split(' ').next().and_then(Storage::from_name);
        assert_eq!(got.storage(), storage.unwrap_or(Storage::Dense), "{name}");
    }
    for (name, want) in arrays {
        let Some(input) = name.strip_prefix("grad.") else { continue };
        let slopes = run(&graph.gradient(&graph.outputs()[0], [input])?)?;
        assert_close(&slopes[format!("{input}_grad").as_str()], want, name);
    }
    Ok(())
}

#[test]
fn version_1_loads_and_gives_the_right_values() {
    for path in files() {
        let graph = Graph::from_json(&fs::read_to_string(&path).unwrap()).unwrap();
        let checked = check(&graph, &io::load_npz(path.with_extension("npz")).unwrap());
        assert_eq!(checked, Ok(()), "{path:?}");
        let saved = graph.to_json();
        assert_eq!(Graph::from_json(&saved).unwrap().to_json(), saved);
    }
}

/// For each key in the fixtures, the strings that are its values.
fn used_words() -> BTreeMap<String, BTreeSet<String>> {
    let parse = |path| serde_json::from_slice::<Json>(&fs::read(path).unwrap()).unwrap();
    let (mut open, mut words) = (Vec::from_iter(files().map(parse)), BTreeMap::new());
    while let Some(json) = open.pop() {
        match json {
            Json::Array(items) => open.extend(items),
            Json::Object(fields) => fields.into_iter().for_each(|(key, value)| {
                let strings: &mut BTreeSet<_> = words.entry(key).or_default();
                strings.extend(value.as_str().map(String::from));
                open.push(value);
            }),
            _ => {}
        }
    }
    words
}

/// The names of the ops that a file may have: the families, and each that the reader spells out.
fn op_names() -> BTreeSet<String> {
    macro_rules! names {
        ($($family:ident)*) => { [$(Vec::from_iter($family::ALL.iter().map(|op| op.name()))),*] };
    }
    let families =
        names!(Unary Binary Compare Reduction ScatterMode Side Role Linalg Exchange Word);
    let arms = include_str!("../../../ir/src/attributes.rs").lines();
    let stored = arms.filter(|arm| arm.contains("=>") && !arm.contains("Entries"));
    let spelled = stored.filter_map(|arm| arm.split('"').nth(1)).filter(|name| !name.contains(' '));
    spelled.chain(families.concat()).map(String::from).collect()
}

#[test]
fn the_fixtures_and_the_manual_cover_the_format() {
    let words = used_words();
    assert_eq!(words["op"], op_names());
    assert_eq!(words["dtype"], DType::ALL.iter().map(DType::to_string).collect());
    assert_eq!(words["storage"], Storage::ALL.iter().map(Storage::to_string).collect());
    let schema = include_str!("../../../ir/src/json/schema.rs").lines();
    let keys = schema.filter_map(|line| Some(line.strip_prefix("    pub ")?.split_once(':')?.0));
    assert_eq!(words.keys().map(String::as_str).collect::<BTreeSet<_>>(), keys.collect());

    let manual = include_str!("../../../docs/json-format.md");
    for word in words.keys().chain(&words["op"]).chain(&words["dtype"]).chain(&words["storage"]) {
        assert!(manual.contains(&format!("`{word}`")), "docs/json-format.md lacks `{word}`");
    }
}

#[test]
fn a_file_may_be_utf_16_but_is_never_misread() -> Result<()> {
    let (_folder, path) = scratch("graph.json");
    let text = Graph::new([("é", var("x", dims![2], DType::F32))])?.to_json();
    let wide = format!("\u{feff}{text}");
    io::write(&path, Vec::from_iter(wide.encode_utf16().flat_map(u16::to_be_bytes)))?;
    assert_eq!(io::load_graph(&path)?.outputs(), ["é"]);
    io::write(&path, Vec::from_iter(text.chars().map(|latin| latin as u8)))?;
    assert_fails(io::load_graph(&path), "invalid utf-8");
    Ok(())
}
